//! What a PersistentVolumeClaim cannot give back. It is never replaced, so an apply that asked for that would never pass.

use crate::manifest::{
    Json,
    kinds::quantity,
    marks::managed_fields::{self, is_installer, is_kubectl, is_windlass},
};
use serde_json::Value;

const SIZE: [&str; 4] = ["spec", "resources", "requests", "storage"];

/// Gives a claim's body the live size if that is larger, and the class and volume that it no longer names.
pub fn keep_granted(body: &mut Value, live: &Value) {
    if live["kind"] != "PersistentVolumeClaim" || live["apiVersion"] != "v1" {
        return;
    }
    let size = |claim: &Value| SIZE.iter().fold(claim, |node, key| &node[key]).clone();
    if quantity::parse(&size(body)).zip(quantity::parse(&size(live))).is_some_and(|(declared, now)| declared < now) {
        body.put(&SIZE, size(live));
    }
    for field in ["storageClassName", "volumeName", "volumeAttributesClassName"] {
        let would_be_removed = managed_fields::entries(&live["metadata"])
            .filter(|entry| is_windlass(entry) || is_kubectl(entry) || is_installer(entry))
            .any(|entry| entry["fieldsV1"]["f:spec"].get(format!("f:{field}")).is_some());
        if body["spec"][field].is_null() && would_be_removed && !live["spec"][field].is_null() {
            body.put(&["spec", field], live["spec"][field].clone());
        }
    }
}
