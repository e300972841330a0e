//! Making and reading objects, for both seeded tests.

use crate::support::*;
use std::collections::BTreeSet;

pub const KEEP: &str = "windlass.dev/keep";
/// An object that is released keeps it, so that its former owner can take it back.
pub const SIGNATURE: &str = "windlass.dev/applied-by";

pub fn plain_secret(name: &str) -> Value {
    with(object("v1", "Secret", name), json!({"data": {"password": base64(name)}}))
}

pub fn custom_resource(kind: &str, name: &str, size: usize) -> Value {
    with(object("$.test/v1", kind, name), json!({"spec": {"size": size}}))
}

pub fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

pub fn reference_to(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]})
}

/// The UIDs in an object's ownerReferences.
pub fn owner_uids(live: &Value) -> BTreeSet<&str> {
    items(&live["metadata"]["ownerReferences"]).iter().map(|owner| text(&owner["uid"])).collect()
}

pub fn is_terminating(live: &Value) -> bool {
    live["metadata"]["deletionTimestamp"].is_string()
}

/// What must stay the same for an object to count as not lost.
pub fn substance(live: &Value) -> Value {
    json!({
        "uid": live["metadata"]["uid"],
        "terminating": is_terminating(live),
        "spec": live["spec"],
        "data": live["data"],
        "keep": live["metadata"]["annotations"][KEEP],
    })
}

/// The installations whose owner label an object has.
pub fn installations_of(live: &Value) -> BTreeSet<String> {
    marks(live).filter_map(|key| key.strip_prefix("owner.windlass.dev/")).map(String::from).collect()
}

/// The labels, annotations and finalizers that Windlass keeps on an object for its own use.
///
/// `keep` is the user's. A set's labels are content: an orphaned controller still gets its rights through them.
pub fn marks(live: &Value) -> impl Iterator<Item = &str> {
    let keys = |field: &str| live["metadata"][field].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    let finalizers = items(&live["metadata"]["finalizers"]).iter().map(text);
    keys("labels")
        .chain(keys("annotations"))
        .chain(finalizers)
        .filter(|key| key.contains("windlass.dev/"))
        .filter(|key| ![KEEP, "windlass.dev/set", "windlass.dev/member-of"].contains(key))
}
