//! ControllerInstallation: one operator, as an admin declares it.

use super::{
    Calendar, Check, Freeze, HealthRule, HelmSource, ImageRule, InstallationStatus, Named, PackageSource, Patch, Pods,
    Resources, Source, Target, Window, names, schema,
};
use k8s_openapi::api::{core::v1::EnvVar, rbac::v1::PolicyRule};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::{collections::BTreeMap, ops::Not, time::Duration};

/// The operator to install and how to look after it.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1",
    kind = "ControllerInstallation",
    doc = "An operator that Windlass installs, upgrades, repairs and removes.",
    shortname = "cinst",
    category = "windlass",
    status = "InstallationStatus",
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Pinned","type":"string","jsonPath":".spec.pinRevision"}"#,
    printcolumn = r#"{"name":"Cluster","type":"string","priority":1,"jsonPath":".spec.cluster"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[x_kube(
    validation = Rule::new("has(self.cluster) == has(oldSelf.cluster) && (!has(self.cluster) || self.cluster == oldSelf.cluster)")
        .message("cluster is immutable"),
    validation = Rule::new("!has(self.sources) || size(self.sources.filter(s, has(s.__package__))) <= 1")
        .message("at most one source may be a package"),
    validation = Rule::new("!has(self.sources) || size(self.sources.filter(s, has(s.helm))) <= 1")
        .message("at most one source may be a chart"),
    validation = Rule::new("!has(self.checks) || !self.checks.exists(c, has(c.helmTests) && c.helmTests) || has(self.hooks) && self.hooks == 'Run' || has(self.sources) && self.sources.exists(s, has(s.helm))")
        .message("helmTests needs a chart, or hooks: Run").field_path(".checks"),
    validation = Rule::new("!has(self.checks) || !has(self.serviceAccount) || !self.checks.exists(c, has(c.prometheus) && has(c.prometheus.url))")
        .message("with a serviceAccount, a query needs prometheus.service: a url would be asked as Windlass").field_path(".checks")
)]
#[serde(rename_all = "camelCase")]
pub struct InstallationSpec {
    /// The operator's namespace. It is created if missing, and given to objects that name none. Immutable.
    #[x_kube(validation = Rule::new("self == oldSelf").message("namespace is immutable"))]
    #[schemars(length(max = 63), regex(pattern = schema::DNS_LABEL))]
    pub namespace: String,
    /// The operator's version, shown in status and matched by other installations' `requires`.
    #[schemars(length(max = 128))]
    pub version: Option<String>,
    /// Whole CustomResourceDefinitions. The controllers get every right on their resources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::objects")]
    pub crds: Vec<Value>,
    /// Controllers to run, each as a Deployment under the set's account.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "atomic"))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))")
        .message("controller names must be unique"))]
    pub controllers: Vec<Controller>,
    /// The rights of the controllers.
    pub rbac: Option<Rbac>,
    /// Pull secrets for the controllers. One that the namespace lacks is copied from Windlass's namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<Named>,
    /// Release files, whose objects are installed as they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024), extend("x-kubernetes-list-type" = "atomic"))]
    pub sources: Vec<Source>,
    /// The namespaces that a bundle's operator watches. By default it watches all if it can, and otherwise its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 63), regex(pattern = schema::DNS_LABEL)))]
    pub watch_namespaces: Vec<String>,
    /// Helm hooks in release files: Flatten (the default) installs those for an install or upgrade as ordinary objects, and Run runs all as Helm does. A chart's hooks always run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Hooks,
    /// Any new text makes a new revision from the same inputs, and so renders a chart and runs the hooks again.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 256))]
    pub rerender: String,
    /// By the name of a Secret, a text. Each new text lets that Secret take new values for those that the chart makes up.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256))]
    pub regenerate: BTreeMap<String, String>,
    /// Objects that the release declares and this installation leaves out. In a name, `*` stands for any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub exclude: Vec<Target>,
    /// What is added to every pod template, hooks included. The release's own entries stay.
    pub pods: Option<Box<Pods>>,
    /// Where images are pulled from instead. The longest prefix that matches counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub images: Vec<ImageRule>,
    /// Changes to rendered objects, in order. A target that matches nothing is an error, unless it is optional.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
    /// Fields that are set at creation and then left to others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<Ignore>,
    /// What makes objects ready. Without a rule, the release's own custom resource is ready once it exists, and a user's by its Ready condition.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "atomic"))]
    pub health: Vec<HealthRule>,
    /// Users' resources that were Ready before an upgrade must be so after it. This says how many may not, and when.
    pub resources: Option<Box<Resources>>,
    /// What a new revision must pass before it is Ready, and before anything is pruned or migrated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "atomic"))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))").message("check names must be unique"))]
    #[x_kube(validation = Rule::new("size(self.filter(c, has(c.helmTests) && c.helmTests)) <= 1")
        .message("at most one check may have helmTests"))]
    pub checks: Vec<Check>,
    /// What must be there first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub requires: Vec<Requirement>,
    /// Take over objects that exist and have no owner.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub adopt: bool,
    /// Automatic (the default), or Manual: a revision waits until `approvedRevision` names it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: Approval,
    /// The revision that may be installed under Manual approval. Its first ten digits are enough.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(regex(pattern = schema::REVISION))]
    pub approved_revision: String,
    /// Set by a fleet on its installations. Their sources are then read from the fleet's copies.
    pub release: Option<Box<ReleaseRef>>,
    /// If there are any, an upgrade starts only inside one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub windows: Vec<Window>,
    /// Times in which no upgrade starts, whatever the windows say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub freezes: Vec<Freeze>,
    /// Accepts, once, the findings that were reported for this revision. This can lose data. Its first ten digits are enough.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(regex(pattern = schema::REVISION))]
    pub force_revision: String,
    /// A stored revision to run instead of what the spec renders. Its first ten digits are enough.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(regex(pattern = schema::REVISION))]
    pub pin_revision: String,
    /// What follows when an upgrade times out, or a hook or a check fails: Stay (the default) or Rollback.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// How long a revision may take before the phase is Failed, such as `90s` or `1h30m`. The default is `10m`.
    #[schemars(length(max = 32), regex(pattern = schema::DURATION))]
    pub timeout: Option<String>,
    /// Neither upgrade nor repair. Deleting a suspended installation still uninstalls it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub suspend: bool,
    /// The account that Windlass acts as for this installation.
    pub service_account: Option<Account>,
    /// What an uninstall removes. IfUnused (the default) waits while custom resources remain, Cascade deletes them, KeepCRDs leaves them and their CRDs, and Orphan leaves everything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: DeletionPolicy,
    /// Whether a snapshot of the data is taken before a CRD changes and before an uninstall deletes data. True by default.
    pub snapshots: Option<bool>,
    /// Names of CRDs whose objects only the operator makes. They never hold up an uninstall or a prune, and are deleted with their CRD.
    #[serde(default, rename = "disposableCRDs", skip_serializing_if = "Vec::is_empty")]
    pub disposable_crds: Vec<String>,
    /// API groups whose CRDs the operator installs itself. Windlass protects these and their objects, and never writes or deletes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 253), regex(pattern = schema::GROUP)))]
    #[x_kube(validation = Rule::new(r"self.all(g, g != 'windlass.dev' && !g.matches('^(admissionregistration|apiextensions|apiregistration|authentication|(rbac[.])?authorization|certificates|coordination|discovery|events|(flowcontrol|internal)[.]apiserver|networking|node|resource|scheduling|storage)[.]k8s[.]io$'))")
        .message("a group of Kubernetes or of Windlass has no operator's CRDs"))]
    pub claims: Vec<String>,
    /// The MemberCluster to install into; by default, the cluster that Windlass runs in. Immutable.
    #[schemars(length(max = 63), regex(pattern = schema::DNS_NAME))]
    pub cluster: Option<String>,
}

impl InstallationSpec {
    pub fn timeout(&self) -> Duration {
        schema::duration(self.timeout.as_deref()).unwrap_or(Duration::from_secs(600))
    }

    pub fn resources(&self) -> Resources {
        self.resources.as_deref().cloned().unwrap_or_default()
    }

    pub fn runs_tests(&self) -> bool {
        self.checks.iter().any(|check| check.helm_tests)
    }

    pub fn calendar(&self) -> Calendar {
        Calendar { windows: self.windows.clone(), freezes: self.freezes.clone() }
    }

    pub fn set(&self) -> &str {
        self.rbac.as_ref().and_then(|rbac| rbac.set.as_deref()).unwrap_or(names::DEFAULT_SET)
    }

    pub fn helm(&self) -> Option<&HelmSource> {
        self.sources.iter().find_map(|source| source.helm.as_ref())
    }

    /// The name of its chart's release, if it has a chart. `name` is the installation's.
    pub fn release_name<'s>(&'s self, name: &'s str) -> Option<&'s str> {
        Some(self.helm()?.release_name.as_deref().unwrap_or(name))
    }

    /// Puts one version in the place of a range.
    pub fn set_chart_version(&mut self, version: &str) {
        for helm in self.sources.iter_mut().filter_map(|source| source.helm.as_mut()) {
            helm.version = version.into();
        }
    }

    pub fn reads_config_maps(&self) -> bool {
        let mut values = self.helm().into_iter().flat_map(|helm| &helm.values_from);
        self.sources.iter().any(|source| source.config_map.is_some())
            || self.sources.iter().filter_map(Source::verify).any(|verify| verify.key.config_map.is_some())
            || values.any(|from| from.config_map.is_some())
    }

    pub fn helm_mut(&mut self) -> Option<&mut HelmSource> {
        self.sources.iter_mut().find_map(|source| source.helm.as_mut())
    }

    pub fn takes_snapshots(&self) -> bool {
        self.snapshots != Some(false)
    }

    pub fn runs_hooks(&self) -> bool {
        self.hooks == Hooks::Run || self.helm().is_some()
    }

    pub fn skipped_hooks(&self) -> &[String] {
        self.helm().map_or(&[], |helm| &helm.skip_hooks)
    }

    pub fn package(&self) -> Option<&PackageSource> {
        self.sources.iter().find_map(|source| source.package.as_ref())
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Controller {
    /// The Deployment's name.
    #[schemars(length(max = 63), regex(pattern = schema::DNS_LABEL))]
    pub name: String,
    /// The container image. It runs with no capabilities, as user 65532 or the one that OpenShift assigns.
    #[schemars(length(min = 1))]
    pub image: String,
    /// The value of RUST_LOG.
    pub log_level: Option<String>,
    /// Replaces the image's entrypoint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Arguments to the entrypoint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Environment variables, beside NAMESPACE, POD_NAME and RUST_LOG, which they may replace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
    /// The container's requests and limits.
    #[serde(default)]
    #[schemars(schema_with = "schema::resources")]
    pub resources: Option<Value>,
    /// The number of pods; one by default.
    #[schemars(range(min = 0, max = i32::MAX))]
    pub replicas: Option<i32>,
    /// When the image is pulled.
    #[schemars(extend("enum" = ["Always", "IfNotPresent", "Never"]))]
    pub image_pull_policy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("!has(self.base) || self.base != 'Workloads' || has(self.set)")
    .message("base Workloads needs an explicit set, because members of a set hold each other's rights"))]
pub struct Rbac {
    /// The shared ClusterRole and ServiceAccount to join; `windlass-common` by default. Members of a set hold each other's rights.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = schema::DNS_LABEL))]
    pub set: Option<String>,
    /// Minimal (the default) reads CRDs and records events. Workloads also manages namespaces, Secrets, ConfigMaps, Deployments and DaemonSets, and creates CRDs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Base,
    /// More rights.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<PolicyRule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Base {
    #[default]
    Minimal,
    Workloads,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ignore {
    /// The objects that have such fields.
    pub target: Target,
    /// JSON pointers to the fields, such as `/spec/replicas`.
    #[schemars(length(min = 1), inner(regex(pattern = "^/.")))]
    pub paths: Vec<String>,
}

/// Exactly one of `installation` and `crd` is set.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.installation) != has(self.crd)").message("name either an installation or a crd"))]
pub struct Requirement {
    /// An installation or fleet on the same cluster that must be Ready.
    #[schemars(length(max = 63), regex(pattern = schema::DNS_NAME))]
    pub installation: Option<String>,
    /// A CRD that must be established.
    #[schemars(length(max = 253), regex(pattern = schema::DNS_NAME))]
    pub crd: Option<String>,
    /// For an installation, a version range such as `>=1.14 <2`, `^1.4`, `1.x` or `>1 !=1.2.3`. For a CRD, a version that it must serve.
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Account {
    /// The ServiceAccount's namespace.
    #[schemars(length(max = 63), regex(pattern = schema::DNS_LABEL))]
    pub namespace: String,
    /// The ServiceAccount's name.
    #[schemars(length(max = 253), regex(pattern = schema::DNS_NAME))]
    pub name: String,
}

/// What a fleet has fixed for one of its installations, so that no change reaches that but through the rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseRef {
    /// The fleet.
    #[schemars(length(max = 63), regex(pattern = schema::DNS_NAME))]
    pub fleet: String,
    /// Its release.
    pub id: String,
    /// The fleet's copies of the sources and of the values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<CopyRef>,
    /// The highest version of the package that may be installed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub highest: Option<String>,
    /// The same for the packages that it depends on, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dependencies: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CopyRef {
    /// A digest of the place that it was read from.
    pub key: String,
    /// A digest of the content, which names the Secrets that hold it.
    #[schemars(regex(pattern = schema::REVISION))]
    pub content: String,
    /// It changes with the content. For a ConfigMap or a Secret, it is the resourceVersion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Hooks {
    #[default]
    Flatten,
    Run,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    #[default]
    Automatic,
    Manual,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Stay,
    Rollback,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum DeletionPolicy {
    #[default]
    IfUnused,
    Cascade,
    KeepCRDs,
    Orphan,
}
