//! FleetInstallation: one declaration for many clusters.

use super::{
    Advice, Approval, Counts, InstallationSpec, PastRevision, Patch, Phase, PinStatus, ValuesSource, Window, schema,
};
use k8s_openapi::apimachinery::pkg::{
    apis::meta::v1::{Condition, LabelSelector},
    util::intstr::IntOrString,
};
use kube::{
    CustomResource, KubeSchema,
    core::{Selector, SelectorExt},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::collections::BTreeMap;

/// What to install, and where.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1",
    kind = "FleetInstallation",
    doc = "An operator that Windlass keeps on many member clusters, through one ControllerInstallation each.",
    category = "windlass",
    status = "FleetStatus",
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Ready","type":"integer","jsonPath":".status.counts.ready"}"#,
    printcolumn = r#"{"name":"Clusters","type":"integer","jsonPath":".status.counts.total"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version","priority":1}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[x_kube(validation = Rule::new("!has(self.template.cluster)").message("placement chooses the clusters; leave template.cluster out"))]
#[x_kube(validation = Rule::new("!has(self.template.release)").message("the fleet makes its own releases; leave template.release out"))]
#[x_kube(validation = Rule::new("!has(self.rollout) || !has(self.rollout.waves) || size(self.rollout.waves) == 0 || !has(self.rollout.waves[0].maxFailures) || string(self.rollout.waves[0].maxFailures) in ['0', '0%']")
    .message("the first wave tries a release out, and allows no failure; remove its maxFailures"))]
#[serde(rename_all = "camelCase")]
pub struct FleetSpec {
    /// The spec of each cluster's ControllerInstallation.
    pub template: InstallationSpec,
    /// The clusters: the union of the named and the selected.
    pub placement: Placement,
    /// What differs on some clusters. All that match a cluster apply, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
    /// How changes spread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<FleetRollout>,
    /// Suspend each of the fleet's installations, and create, change or delete none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
    /// The release that may enter the waves which need approval. Its first ten digits are enough.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(regex(pattern = schema::REVISION))]
    pub approved_release: String,
    /// The last wave that it may enter; by default, all.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub approved_wave: String,
    /// A stored release that every cluster returns to at once, instead of what the template gives. Its first ten digits are enough.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(regex(pattern = schema::REVISION))]
    pub pin_release: String,
}

impl FleetSpec {
    pub fn waves(&self) -> &[Wave] {
        self.rollout.as_ref().map_or(&[], |rollout| &rollout.waves)
    }

    pub fn reads_config_maps(&self) -> bool {
        let mut values = self.overrides.iter().flat_map(|entry| &entry.values_from);
        self.template.reads_config_maps() || values.any(|from| from.config_map.is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    /// MemberClusters by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(length(max = 63), regex(pattern = schema::DNS_NAME)))]
    pub clusters: Vec<String>,
    /// MemberClusters by label. An empty selector matches all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// What becomes of a cluster that stops matching: Keep (the default) leaves its installation, and Uninstall removes that after five minutes, wave by wave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmatched: Option<Unmatched>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Unmatched {
    Keep,
    Uninstall,
}

impl Placement {
    /// A named cluster counts even before it is registered, so that status says what is missing.
    pub fn has(&self, cluster: &str, labels: Option<&BTreeMap<String, String>>) -> Result<bool, String> {
        let is_selected =
            selects(self.selector.as_ref(), labels).map_err(|why| format!("placement.selector: {why}"))?;
        Ok(is_selected || self.clusters.iter().any(|named| named == cluster))
    }
}

/// A cluster that is not registered has no labels, and no selector matches it.
pub fn selects(selector: Option<&LabelSelector>, labels: Option<&BTreeMap<String, String>>) -> Result<bool, String> {
    let selector = selector.cloned().map(Selector::try_from).transpose().map_err(|error| error.to_string())?;
    Ok(selector.zip(labels).is_some_and(|(selector, labels)| selector.matches(labels)))
}

/// Exactly one of `cluster` and `selector` is set.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("oneOf" = [{"required": ["cluster"]}, {"required": ["selector"]}]))]
#[serde(rename_all = "camelCase")]
pub struct Override {
    /// A MemberCluster's name.
    pub cluster: Option<String>,
    /// MemberClusters by label.
    pub selector: Option<LabelSelector>,
    /// The version of the chart or the package, or a range.
    #[schemars(length(min = 1, max = 128))]
    pub version: Option<String>,
    /// Values that are merged over the chart's values in the template.
    #[serde(default)]
    #[schemars(schema_with = "schema::free_map")]
    pub values: Option<Value>,
    /// Further entries of the chart's `valuesFrom`, after the template's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "atomic"))]
    pub values_from: Vec<ValuesSource>,
    /// Changes to rendered objects, after the template's.
    #[serde(default)]
    #[schemars(skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
    /// Maintenance windows, in place of the template's.
    #[schemars(length(max = 32))]
    pub windows: Option<Vec<Window>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetRollout {
    /// How many clusters upgrade at once; one by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX))]
    pub max_concurrent: Option<i32>,
    /// How many clusters may fail before the rollout halts, as a number or a percentage; none by default, and none in the first of several waves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::share")]
    pub max_failures: Option<IntOrString>,
    /// Groups of clusters that get a release one after the other. A cluster is in the first that matches; the rest go last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub waves: Vec<Wave>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wave {
    /// Its name in status and in `approvedWave`.
    #[schemars(length(max = 63), regex(pattern = schema::DNS_NAME))]
    pub name: String,
    /// Its clusters, by label. An empty selector matches all that are left.
    pub selector: LabelSelector,
    /// How long all its clusters must be Ready on a release before the next wave starts, such as `30m`.
    #[schemars(length(max = 32), regex(pattern = schema::DURATION))]
    pub soak: Option<String>,
    /// Automatic (the default), or Manual: a release enters the wave only once `approvedRelease` names it.
    #[serde(default)]
    #[schemars(skip_serializing_if = "super::installation::is_default")]
    pub approval: Approval,
    /// How many of its clusters upgrade at once; by default, as many as the rollout says.
    #[schemars(range(min = 1, max = i32::MAX))]
    pub max_concurrent: Option<i32>,
    /// How many of its clusters may fail, as a number or a percentage. Without it, they count towards the rollout's limit.
    #[serde(default)]
    #[schemars(schema_with = "schema::share")]
    pub max_failures: Option<IntOrString>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetStatus {
    /// The generation of the spec that this status describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// The phase of the fleet as a whole.
    #[schemars(with = "Option<String>")]
    pub phase: Option<Phase>,
    /// The release that is being rolled out, or that runs.
    pub release: Option<String>,
    /// The template's version in it.
    pub version: Option<String>,
    /// A newer version of the chart, which the template's range does not take.
    pub available: Option<String>,
    /// True while the spec's latest change gives no release, and so has reached no cluster.
    pub refused: Option<bool>,
    /// Set while `pinRelease` is.
    pub pin: Option<PinStatus>,
    /// The waves in their order, if the rollout has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<WaveStatus>,
    /// The stored releases, newest first. `revision` is the release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PastRevision>,
    /// How many clusters are placed, and how many are Ready on the release.
    pub counts: Option<Counts>,
    /// Each cluster that is placed, or has an installation of this fleet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterStatus>,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The two parts of the Ready message, while it ends with a next step.
    pub advice: Option<Advice>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterStatus {
    /// The MemberCluster's name.
    pub name: String,
    /// Its installation's phase.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// The reason on its installation's Ready condition.
    pub reason: Option<String>,
    /// The revision that was last applied there in full.
    pub revision: Option<String>,
    /// The operator's version in that.
    pub version: Option<String>,
    /// Its wave, if the rollout has any.
    pub wave: Option<String>,
    /// Why it is not Ready on the release.
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WaveStatus {
    /// Its name, or `(rest)` for the clusters that are in no wave.
    pub name: String,
    /// Waiting, AwaitingApproval, Rolling, Halted, Soaking, Passed or Empty.
    pub state: String,
    /// How many clusters it has, and how many are Ready on the release.
    pub counts: Counts,
}
