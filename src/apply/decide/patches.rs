//! The changes that an apply cannot make, as merge patches.

use crate::{
    api::names,
    manifest::{Json, kinds::crd::Crd, marks::managed_fields},
};
use serde_json::{Value, json};

/// The patch that gives a live namespace what it lacks, and the declared labels that someone has set otherwise.
pub fn namespace_patch(installation: &str, declared: &Value, live: &Value) -> (Value, Vec<String>) {
    let (mut patch, mut overruled) = (json!({}), Vec::new());
    let shared = live["metadata"]["labels"]
        .fields()
        .any(|(key, _)| key.strip_prefix(names::OWNER_PREFIX).is_some_and(|owner| owner != installation));
    for map in ["labels", "annotations"] {
        for (key, value) in declared["metadata"][map].fields() {
            let now = &live["metadata"][map][key];
            let set_by_others = managed_fields::is_set_by_others(&live["metadata"], map, key);
            if now.is_null() || now != value && !shared && !set_by_others {
                patch.put(&["metadata", map, key], value.clone());
            } else if now != value {
                overruled.push(format!("{key}={}", now.text()));
            }
        }
    }
    for label in [names::MANAGED.to_owned(), names::owner_label(installation)] {
        if live["metadata"]["labels"][&label] != "true" {
            patch.put(&["metadata", "labels", &label], "true");
        }
    }
    (patch, overruled)
}

/// The merge patch that must precede the removal of a conversion webhook: an injected `caBundle` would block it.
pub fn conversion_patch(body: &Value, live: &Value) -> Option<Value> {
    let removes = body["kind"].text() == "CustomResourceDefinition"
        && Crd(live).converts_by_webhook()
        && !Crd(body).converts_by_webhook();
    removes.then(|| json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}))
}
