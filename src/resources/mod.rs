//! Windlass's own resources: watching them, and writing their finalizers and status.

mod conditions;
mod meta;
mod roster;

pub use conditions::{Standing, State, condition, conditions};
pub use meta::{Meta, retry_of};
pub use roster::{Listed, Roster};

use crate::{
    api::{ControllerInstallation, Reason, names},
    cluster::{Client, Detail, ErrorKind, Path},
    manifest::Resource,
    problem::{Problem, Result},
};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Finalizer {
    Present,
    Absent,
}

fn failed(what: &str, error: crate::cluster::Error) -> Problem {
    // A conflict only means that the watch is behind.
    Problem::new(
        if error.kind() == ErrorKind::Conflict { Reason::Progressing } else { Reason::ApplyFailed },
        format!("cannot {what}: {error}"),
    )
}

pub async fn set_finalizer<K: kube::Resource<DynamicType = ()>>(
    client: &Client,
    name: &str,
    meta: &Meta,
    finalizer: Finalizer,
) -> Result<Meta> {
    let others = meta.finalizers.iter().map(String::as_str).filter(|finalizer| *finalizer != names::FINALIZER);
    let finalizers: Vec<&str> = others.chain((finalizer == Finalizer::Present).then_some(names::FINALIZER)).collect();
    let patch = json!({"metadata": {"resourceVersion": meta.version.to_string(), "finalizers": finalizers}});
    let patched = client.merge(&Path::own::<K>(name), patch, Detail::Metadata).await;
    Ok(Meta::of(&patched.map_err(|error| failed("update the finalizer", error))?))
}

/// Replaces the status, and returns the whole object as that leaves it.
pub async fn set_status<K: kube::Resource<DynamicType = ()>>(
    client: &Client,
    name: &str,
    meta: &Meta,
    status: &impl Serialize,
    detail: Detail,
) -> Result<Value> {
    let operations = json!([{"op": "test", "path": "/metadata/uid", "value": meta.uid}, {"op": "add", "path": "/status", "value": status}]);
    client
        .patch(&Path::own::<K>(name).then("status"), operations, detail)
        .await
        .map_err(|error| failed("write status", error))
}

/// Whether the CRD of `K` is being deleted, or is gone. It is read, since a watch could lag behind the deletions.
pub async fn is_being_removed<K: kube::Resource<DynamicType = ()>>(client: &Client) -> Result<bool> {
    let crd =
        client.get(&Path::named(&Resource::crds(), "", &Resource::of::<K>().to_string()), Detail::Metadata).await?;
    Ok(crd.is_none_or(|crd| Meta::of(&crd).deleting))
}

/// Whether Windlass is being removed, as far as a resource of kind `K` can tell.
pub async fn is_leaving<K: kube::Resource<DynamicType = ()>>(client: &Client) -> Result<bool> {
    Ok(is_being_removed::<K>(client).await? || is_being_removed::<ControllerInstallation>(client).await?)
}
