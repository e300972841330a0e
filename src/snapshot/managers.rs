//! Which field managers a snapshot keeps, so that a restored object still belongs to whoever applies it.
//!
//! Most objects need no more than one manager's name, under which they are created again in one request.

use crate::manifest::{Json, ObjectId, marks::managed_fields};
use serde_json::Value;

/// Whether it matters who holds which field: several managers have a part, and one of them applies.
pub fn are_needed_in_full(object: &Value) -> bool {
    let all = object["metadata"]["managedFields"].items();
    all.len() > 1 && all.iter().any(|entry| entry["operation"] == "Apply")
}

/// The entry of the manager that most likely made the object.
pub fn author(object: &Value) -> Option<&Value> {
    let entries = || managed_fields::entries(&object["metadata"]);
    entries().find(|entry| entry["fieldsV1"].get("f:spec").is_some()).or(entries().next())
}

/// Leaves what a restore needs. Of a Secret or a ConfigMap that is all, since it tells which keys are data.
pub fn abridge(object: &mut Value) {
    if !are_needed_in_full(object) && !ObjectId::of(object).has_keys() {
        let name = |entry: &Value| serde_json::json!([{"manager": entry["manager"], "operation": entry["operation"]}]);
        match author(object).map(name) {
            Some(named) => object.put(&["metadata", "managedFields"], named),
            None => drop(object.remove_at("/metadata", "managedFields")),
        }
    }
}
