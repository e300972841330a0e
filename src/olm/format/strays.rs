//! Fields that an object's kind does not have.
//!
//! OLM decodes a bundle's objects into Go's types, which drops such fields. An apply would refuse them.

use crate::{
    manifest::{Json, ObjectId},
    problem::{clip, some_of},
};
use k8s_openapi::{
    api::{apps, core, networking, policy, rbac, scheduling},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::Value;

/// Returns a warning if there were any.
pub fn remove(object: &mut Value) -> Option<String> {
    let id = ObjectId::of(object);
    let find = match (object["apiVersion"].text(), id.kind.as_str()) {
        ("v1", "ConfigMap") => unknown_to::<core::v1::ConfigMap>,
        ("v1", "Secret") => unknown_to::<core::v1::Secret>,
        ("v1", "Service") => unknown_to::<core::v1::Service>,
        ("v1", "ServiceAccount") => unknown_to::<core::v1::ServiceAccount>,
        ("apps/v1", "Deployment") => unknown_to::<apps::v1::Deployment>,
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition") => unknown_to::<CustomResourceDefinition>,
        ("networking.k8s.io/v1", "NetworkPolicy") => unknown_to::<networking::v1::NetworkPolicy>,
        ("policy/v1", "PodDisruptionBudget") => unknown_to::<policy::v1::PodDisruptionBudget>,
        ("rbac.authorization.k8s.io/v1", "ClusterRole") => unknown_to::<rbac::v1::ClusterRole>,
        ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding") => unknown_to::<rbac::v1::ClusterRoleBinding>,
        ("rbac.authorization.k8s.io/v1", "Role") => unknown_to::<rbac::v1::Role>,
        ("rbac.authorization.k8s.io/v1", "RoleBinding") => unknown_to::<rbac::v1::RoleBinding>,
        ("scheduling.k8s.io/v1", "PriorityClass") => unknown_to::<scheduling::v1::PriorityClass>,
        _ => return None,
    };
    let mut removed = Vec::new();
    for (parent, key) in find(object) {
        if object.remove_at(&parent, &key).is_some_and(|value| !value.is_null()) {
            removed.push(clip(&format!("{parent}/{key}"), 300));
        }
    }
    warning(&id, removed)
}

pub fn warning(id: &ObjectId, removed: Vec<String>) -> Option<String> {
    (!removed.is_empty()).then(|| format!("{id} loses fields that its kind lacks: {}", some_of(removed, 5, ", ")))
}

/// Each as a JSON pointer to its map, and its key. The search ends at a value of the wrong type, which the API server names.
fn unknown_to<K: DeserializeOwned>(object: &Value) -> Vec<(String, String)> {
    let mut unknown = Vec::new();
    // As a closure of its own type, it would have the decoders of every nested type compiled again for each kind.
    let note: &mut dyn FnMut(Path) = &mut |path| {
        if let Path::Map { parent, key } = path {
            unknown.push((pointer(parent), key));
        }
    };
    let _ = serde_ignored::deserialize::<_, _, K>(object, note);
    unknown
}

fn pointer(path: &Path) -> String {
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}/{index}", pointer(parent)),
        Path::Map { parent, key } => format!("{}/{}", pointer(parent), key.replace('~', "~0").replace('/', "~1")),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => pointer(parent),
    }
}
