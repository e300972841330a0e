//! What becomes of an object that its installation no longer declares.

use crate::{
    api::{DeletionPolicy, names},
    manifest::{Class, Json, ObjectId, managed_fields},
};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removal {
    /// It is not, or no longer, this installation's.
    Forget,
    /// Other installations own it; only this owner's label goes.
    Leave,
    /// It stays, without Windlass's labels, for this reason.
    Release(&'static str),
    /// A CRD that has objects stays in the inventory.
    Keep,
    Delete,
}

/// `in_use` says whether a CRD has objects that are not the installation's to delete. A prune passes `IfUnused`.
pub fn decide(installation: &str, id: &ObjectId, live: &Value, policy: DeletionPolicy, in_use: bool) -> Removal {
    let labels = &live["metadata"]["labels"];
    let own_label = names::owner_label(installation);
    if managed_fields::is_aggregation_remnant(&live["metadata"]) && policy != DeletionPolicy::Orphan {
        return Removal::Delete;
    }
    if labels.get(&own_label).is_none() {
        return Removal::Forget;
    }
    if labels.fields().any(|(key, _)| key.starts_with(names::OWNER_PREFIX) && *key != own_label) {
        return Removal::Leave;
    }
    match (policy, id.class(), precious(id, live)) {
        (DeletionPolicy::Orphan, ..) => Removal::Release("the policy is Orphan"),
        (_, Class::Namespace, _) => Removal::Release("namespaces are never deleted"),
        (DeletionPolicy::Cascade, ..) => Removal::Delete,
        (DeletionPolicy::KeepCRDs, Class::Crd, _) => Removal::Release("the policy is KeepCRDs"),
        (_, _, Some(why)) => Removal::Release(why),
        (_, Class::Crd, _) if in_use => Removal::Keep,
        _ => Removal::Delete,
    }
}

/// Why an object must outlive its installation, if it must.
pub fn precious(id: &ObjectId, live: &Value) -> Option<&'static str> {
    let annotations = &live["metadata"]["annotations"];
    if annotations.get(names::KEEP).is_some_and(|value| value != "false")
        || annotations["helm.sh/resource-policy"] == "keep"
    {
        return Some("it is annotated to be kept");
    }
    match id.class() {
        Class::Volume => Some("it holds data"),
        Class::Secret if has_foreign_keys(live) => Some("it has keys that the revision did not declare"),
        _ => None,
    }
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

/// Whether an object may be deleted and made anew when an immutable field changes.
pub fn replaceable(id: &ObjectId, live: &Value) -> bool {
    !matches!(id.class(), Class::Crd | Class::Custom | Class::Namespace) && precious(id, live).is_none()
}
