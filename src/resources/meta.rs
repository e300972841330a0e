//! The metadata that Windlass uses of its own resources.

use crate::{
    api::names,
    manifest::{Digest, Json, marks::managed_fields, version_of},
    problem::clip,
};
use jiff::Timestamp;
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
    /// On a fleet's child, the revision that it ran under each earlier release.
    pub ran: BTreeMap<String, String>,
    pub suspended_with_fleet: bool,
    /// Someone other than its fleet has set its deletionPolicy.
    pub has_own_policy: bool,
    /// `windlass uninstall` has deleted it.
    pub uninstalls_now: bool,
    /// When a snapshot was last written to a file.
    pub snapshot_saved: Option<Timestamp>,
    /// The latest request to try again.
    pub retry: Option<String>,
    /// Who has last written what shapes the objects, and when.
    pub editor: Option<(Box<str>, Timestamp)>,
    /// Who has set `pinRevision` or `pinRelease`, and who `forceRevision`.
    pub pinner: Option<Box<str>>,
    pub forcer: Option<Box<str>>,
}

/// The fields of an installation's or a fleet's spec that shape objects.
const CONTENT: [&str; 17] = [
    "checks",
    "controllers",
    "crds",
    "exclude",
    "hooks",
    "imagePullSecrets",
    "images",
    "overrides",
    "patches",
    "pods",
    "rbac",
    "regenerate",
    "release",
    "rerender",
    "sources",
    "template",
    "watchNamespaces",
];

impl Meta {
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let sets_policy = |entry: &Value| {
            entry["manager"] != names::FIELD_MANAGER && entry["fieldsV1"]["f:spec"].get("f:deletionPolicy").is_some()
        };
        let last_writer = |fields: &[&str]| {
            let holds = |entry: &&Value| {
                entry["fieldsV1"]["f:spec"].fields().any(|(key, _)| fields.contains(&key.trim_start_matches("f:")))
            };
            managed_fields::newest(managed_fields::entries(metadata).filter(holds))
        };
        Self {
            editor: last_writer(&CONTENT),
            pinner: last_writer(&["pinRevision", "pinRelease"]).map(|(manager, _)| manager),
            forcer: last_writer(&["forceRevision"]).map(|(manager, _)| manager),
            uid: metadata["uid"].text().into(),
            version: version_of(object),
            generation: metadata["generation"].as_i64().unwrap_or(0),
            deleting: !metadata["deletionTimestamp"].is_null(),
            finalizers: metadata["finalizers"].strings().map(String::from).collect(),
            labels: metadata["labels"].fields().map(|(key, value)| (key.clone(), value.text().to_owned())).collect(),
            template: metadata["annotations"][names::DIGEST].text().parse().ok(),
            ran: serde_json::from_str(metadata["annotations"][names::RAN].text()).unwrap_or_default(),
            suspended_with_fleet: metadata["annotations"].get(names::SUSPENDED_WITH_FLEET).is_some(),
            has_own_policy: metadata["annotations"].get(names::OWN_DELETION_POLICY).is_some()
                || metadata["managedFields"].items().iter().any(sets_policy),
            uninstalls_now: metadata["annotations"].get(names::UNINSTALL_NOW) == Some(&metadata["uid"]),
            snapshot_saved: metadata["annotations"][names::SNAPSHOT_SAVED].text().parse().ok(),
            retry: retry_of(object),
        }
    }

    pub fn finalized(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == names::FINALIZER)
    }
}

/// Anyone who may edit an installation can set the annotation, so only so much of it is kept.
pub fn retry_of(object: &Value) -> Option<String> {
    object["metadata"]["annotations"][names::RETRY].as_str().map(|request| clip(request, 100))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_that_counts_as_an_edit_is_in_a_spec() {
        let crds = crate::api::crds();
        let specs =
            crds.iter().map(|crd| &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
        for field in CONTENT {
            assert!(specs.clone().any(|spec| spec["properties"].get(field).is_some()), "{field}");
        }
    }
}
