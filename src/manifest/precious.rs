//! The objects that outlive their installation, because they hold users' data.

use super::{Class, Json, ObjectId, managed_fields};
use crate::api::names;
use serde_json::Value;

/// Why an object is precious, if it is.
pub fn why(id: &ObjectId, live: &Value) -> Option<&'static str> {
    match id.class() {
        _ if is_annotated_to_keep(live) => Some("it is annotated to be kept"),
        Class::Volume => Some("it holds data"),
        Class::Secret if has_foreign_keys(live) => Some("it has keys that the revision did not declare"),
        _ => None,
    }
}

pub fn is_annotated_to_keep(object: &Value) -> bool {
    let annotations = &object["metadata"]["annotations"];
    annotations.get(names::KEEP).is_some_and(|value| value != "false")
        || annotations["helm.sh/resource-policy"] == "keep"
}

fn has_foreign_keys(secret: &Value) -> bool {
    secret["data"].fields().any(|(key, _)| {
        let member = format!("f:{key}");
        let mut holders = managed_fields::entries(&secret["metadata"])
            .filter(|entry| entry["fieldsV1"]["f:data"].get(&member).is_some())
            .peekable();
        holders.peek().is_none() || holders.any(|entry| !managed_fields::is_windlass(entry))
    })
}
