//! The metadata that Windlass uses of its own resources.

use crate::{
    api::names,
    manifest::{Digest, Json, version_of},
};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Meta {
    pub uid: String,
    pub version: u64,
    pub generation: i64,
    pub deleting: bool,
    pub finalizers: Vec<String>,
    pub labels: BTreeMap<String, String>,
    /// On a fleet's child, the digest of the spec that the fleet last gave it.
    pub template: Option<Digest>,
}

impl Meta {
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self {
            uid: metadata["uid"].text().into(),
            version: version_of(object),
            generation: metadata["generation"].as_i64().unwrap_or(0),
            deleting: !metadata["deletionTimestamp"].is_null(),
            finalizers: metadata["finalizers"].strings().map(String::from).collect(),
            labels: metadata["labels"].fields().map(|(key, value)| (key.clone(), value.text().to_owned())).collect(),
            template: metadata["annotations"][names::DIGEST].text().parse().ok(),
        }
    }

    pub fn finalized(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == names::FINALIZER)
    }
}
