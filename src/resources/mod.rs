//! Windlass's own resources: watching them, and writing their finalizers and status.

mod cache;
mod conditions;
mod meta;
mod nulls;

pub use cache::{Cached, ResourceCache};
pub use conditions::{KStatus, condition, conditions};
pub use meta::{Meta, retry_of};
pub use nulls::{LAST_APPLIED, restore_nulls};

use crate::{
    api::{ControllerInstallation, Reason, names},
    cluster::{Client, Detail, Error, ErrorKind, Path},
    manifest::Resource,
    problem::{Problem, Result},
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, ApiResource, PartialObjectMeta, Patch, PatchParams};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Finalizer {
    Present,
    Absent,
}

/// An error names the field at fault.
pub fn decode<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

fn failed(what: &str, error: Error) -> Problem {
    // A conflict only means that the watch is behind.
    let reason = if error.kind() == ErrorKind::Conflict { Reason::Progressing } else { Reason::ApplyFailed };
    Problem::new(reason, format!("cannot {what}: {error}"))
}

/// The type is the same for all kinds, so that the program has its code only once.
fn metadata_of<K: kube::Resource<DynamicType = ()>>(client: &Client) -> Api<PartialObjectMeta> {
    Api::all_with(client.kube(), &ApiResource::erase::<K>(&()))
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
    let patched = metadata_of::<K>(client).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await;
    Ok(Meta::of(&json!(patched.map_err(|error| failed("update the finalizer", error.into()))?)))
}

/// Replaces the status. `Api::patch_status` would always fetch the whole object, and an installation can be 1.5 MiB.
pub async fn set_status<K: kube::Resource<DynamicType = ()>>(
    client: &Client,
    name: &str,
    meta: &Meta,
    status: &impl Serialize,
    detail: Detail,
) -> Result<Value> {
    let operations = json!([{"op": "test", "path": "/metadata/uid", "value": meta.uid}, {"op": "add", "path": "/status", "value": status}]);
    let path = Path::own::<K>(name).then("status");
    client.patch(&path, operations, detail).await.map_err(|error| failed("write status", error))
}

/// Whether the CRD of `K` is being deleted, or is gone. It is read, since a watch could lag behind the deletions.
pub async fn is_being_removed<K: kube::Resource<DynamicType = ()>>(client: &Client) -> Result<bool> {
    let crds = metadata_of::<CustomResourceDefinition>(client);
    let crd = crds.get_opt(&Resource::of::<K>().to_string()).await?;
    Ok(crd.is_none_or(|crd| crd.metadata.deletion_timestamp.is_some()))
}

/// Whether Windlass is being removed, as far as a resource of kind `K` can tell.
pub async fn is_leaving<K: kube::Resource<DynamicType = ()>>(client: &Client) -> Result<bool> {
    Ok(is_being_removed::<K>(client).await? || is_being_removed::<ControllerInstallation>(client).await?)
}
