//! Fitting a release to a site: its images, its pods, patches, and the times for its upgrades.

use super::{Named, schema};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{EnvVar, Toleration},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::{collections::BTreeMap, ops::Not};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ImageRule {
    /// A registry, or a path in one, such as `quay.io/jetstack`. `nginx` is `docker.io/library/nginx`.
    #[schemars(length(min = 1, max = 255))]
    pub from: String,
    /// What takes the place of that prefix.
    #[schemars(length(min = 1, max = 255))]
    pub to: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pods {
    /// Pull secrets. One that a pod's namespace lacks is copied from Windlass's namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub image_pull_secrets: Vec<Named>,
    /// More tolerations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// More labels that a node must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// A pod's affinity. It must hold together with the release's own.
    #[serde(default)]
    #[schemars(schema_with = "schema::free_map")]
    pub affinity: Option<Value>,
    /// The priority class of pods that have none.
    pub priority_class_name: Option<String>,
    /// More labels for the pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// More annotations for the pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// More environment variables for every container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
    /// Requests and limits for every container that lacks them.
    #[serde(default)]
    #[schemars(schema_with = "schema::resources")]
    pub resources: Option<Value>,
}

/// Exactly one of `patch` and `merge` is set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("oneOf" = [{"required": ["patch"]}, {"required": ["merge"]}]))]
pub struct Patch {
    /// The objects to change.
    pub target: PatchTarget,
    /// JSON Patch operations (RFC 6902).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::json_patch")]
    pub patch: Vec<Value>,
    /// Part of an object, which is merged into the target. Containers, variables, volumes and ports merge by their keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::free_map")]
    pub merge: Option<Value>,
    /// The target may match nothing.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub optional: bool,
}

impl Patch {
    /// Whether an object that has been patched stays as it is if it is patched again.
    pub fn is_repeatable(&self) -> bool {
        self.patch.iter().all(|operation| {
            let last = operation["path"].as_str().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
            operation["op"] == "replace" || operation["op"] == "add" && last != "-" && last.parse::<usize>().is_err()
        })
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PatchTarget {
    /// The objects' kind.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// Only objects with this name.
    pub name: Option<String>,
    /// Only objects of this API group.
    pub group: Option<String>,
    /// Only objects in this namespace.
    pub namespace: Option<String>,
    /// Only objects with these labels, as for `kubectl -l`.
    #[schemars(length(max = 1024))]
    pub label_selector: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    /// The objects' kind.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// Only objects with this name.
    pub name: Option<String>,
    /// Only objects of this API group.
    pub group: Option<String>,
    /// Only objects in this namespace.
    pub namespace: Option<String>,
}

impl PatchTarget {
    pub fn without_labels(&self) -> Target {
        let Self { kind, name, group, namespace, .. } = self.clone();
        Target { kind, name, group, namespace }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// When it opens, in the five fields of cron, such as `0 2 * * SAT`.
    #[schemars(length(min = 1, max = 128))]
    pub schedule: String,
    /// How long it stays open, such as `4h`.
    #[schemars(length(max = 32), regex(pattern = schema::DURATION))]
    pub duration: String,
    /// The schedule's time zone, such as `Europe/Berlin`; UTC by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("self.from < self.until").message("must be later than from").field_path(".until"))]
pub struct Freeze {
    /// When it begins, such as `2027-11-24T00:00:00Z`.
    pub from: Time,
    /// When it ends.
    pub until: Time,
}

/// When an installation's upgrades may start. An empty one is always open.
#[derive(Default, PartialEq)]
pub struct Calendar {
    pub windows: Vec<Window>,
    pub freezes: Vec<Freeze>,
}

impl Calendar {
    /// The end of the freeze that holds at this time, if one does.
    pub fn frozen_until(&self, time: Timestamp) -> Option<Timestamp> {
        let holding = self.freezes.iter().filter(|freeze| (freeze.from.0..freeze.until.0).contains(&time));
        holding.map(|freeze| freeze.until.0).max()
    }
}
