//! The label and annotations by which Helm, and a chart's `lookup`, tell that an object belongs to a release.
//!
//! They are added when an object is written, and are outside its digest, so that two releases can still share one.

use crate::manifest::Json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const NAME: &str = "meta.helm.sh/release-name";
const NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// Part of a stored revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HelmMarks {
    pub name: String,
    pub namespace: String,
}

impl HelmMarks {
    pub fn on(object: &Value) -> Option<Self> {
        let annotation = |key: &str| object["metadata"]["annotations"][key].as_str().map(String::from);
        Some(Self { name: annotation(NAME)?, namespace: annotation(NAMESPACE)? })
    }

    pub fn put_on(&self, object: &mut Value) {
        object.put(&["metadata", "labels", "app.kubernetes.io/managed-by"], "Helm");
        object.put(&["metadata", "annotations", NAME], self.name.as_str());
        object.put(&["metadata", "annotations", NAMESPACE], self.namespace.as_str());
    }
}
