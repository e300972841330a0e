//! What Windlass may delete or take, and what one installation may do to another.

mod clusters;
mod data;
mod dependents;
mod peers;
mod proof;
mod replacement;
mod tenants;
mod versions;

use crate::support::*;

/// Asserts that each object exists and is not being deleted.
#[track_caller]
fn assert_alive(api: &Api, references: &[&str]) {
    let is_lost = |reference: &&&str| {
        let object = api.get(reference);
        object.is_null() || !object["metadata"]["deletionTimestamp"].is_null()
    };
    assert_eq!(Vec::from_iter(references.iter().filter(is_lost)), [&""; 0], "these were deleted");
}

/// Asserts that each object is alive and has no owner, so that the garbage collector cannot take it later either.
#[track_caller]
fn assert_detached(api: &Api, references: &[&str]) {
    assert_alive(api, references);
    let has_owner = |reference: &&&str| !items(&api.get(reference)["metadata"]["ownerReferences"]).is_empty();
    assert_eq!(Vec::from_iter(references.iter().filter(has_owner)), [&""; 0], "these still have an owner");
}

fn kept(object: Value) -> Value {
    with(object, json!({"metadata": {"annotations": {"windlass.dev/keep": "true"}}}))
}

fn pod(name: &str, labels: &Value) -> Value {
    with(object("v1", "Pod", name), json!({"metadata": {"labels": labels}, "spec": pod_template("app", "a:1")["spec"]}))
}

fn replica_set(name: &str, labels: &Value) -> Value {
    let template = json!({"metadata": {"labels": labels}, "spec": pod_template("app", "a:1")["spec"]});
    with(
        object("apps/v1", "ReplicaSet", name),
        json!({"metadata": {"labels": labels}, "spec": {"selector": {"matchLabels": labels}, "template": template}}),
    )
}
