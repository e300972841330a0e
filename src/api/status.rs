//! What Windlass reports about an installation.

use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::fmt;

const MAX_STEPS: usize = 200;
const MAX_RIGHTS: usize = 100;
const MAX_FINDINGS: usize = 50;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstallationStatus {
    /// The generation of the spec that this status describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// Pending, AwaitingApproval, Installing, Upgrading, Ready, Degraded, Failed, Suspended or Terminating.
    #[schemars(with = "Option<String>")]
    pub phase: Option<Phase>,
    /// The version of the revision that was last applied in full.
    pub version: Option<String>,
    /// The revision that was last applied in full.
    pub revision: Option<String>,
    /// The version that is waiting, refused, under way or rolled back, if it is known.
    pub attempted_version: Option<String>,
    /// The newest version of the chart, if the spec does not take it.
    pub available: Option<String>,
    /// The digests that the sources resolved to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<ResolvedSource>,
    /// Ready, Reconciling and Stalled, and Degraded, DataLost and Unguarded while they are true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The two parts of the Ready message, while it ends with a next step.
    pub advice: Option<Advice>,
    /// How many objects the running revision has, and how many are ready.
    pub objects: Option<Counts>,
    /// The revision that is waiting, refused or under way.
    pub plan: Option<Plan>,
    /// The last five revisions, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PastRevision>,
    /// The ID of the newest snapshot in the cluster.
    pub snapshot: Option<String>,
    /// Set while `spec.pinRevision` is.
    pub pin: Option<PinStatus>,
    /// The value of the annotation windlass.dev/retry that this status describes.
    pub observed_retry: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "camelCase")]
#[display("{revision:.10}{}", if *holds_back_change { ", which holds back a changed spec" } else { "" })]
pub struct PinStatus {
    /// The revision that runs in place of the spec's.
    pub revision: String,
    /// A digest of the spec's content when it was first pinned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// The spec's content has changed since, to no effect.
    #[serde(default)]
    pub holds_back_change: bool,
}

impl PinStatus {
    /// `pinned` is the spec's field, and `content` a digest of the rest of the spec, if that could be taken.
    pub fn of(pinned: &str, content: Option<String>, old: Option<&Self>) -> Option<Self> {
        let first = old.and_then(|old| old.content.clone()).or(content.clone());
        let holds_back_change =
            if content.is_some() { content != first } else { old.is_some_and(|old| old.holds_back_change) };
        (!pinned.is_empty()).then(|| Self { revision: pinned.into(), content: first, holds_back_change })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    /// What is the matter.
    pub cause: String,
    /// What to do about it.
    pub next_step: String,
}

/// A condition that is only there while it is true.
pub const DEGRADED: &str = "Degraded";

/// Likewise: a CRD was deleted, and nothing has been restored since.
pub const DATA_LOST: &str = "DataLost";
/// Likewise: the guard is not in place.
pub const UNGUARDED: &str = "Unguarded";

pub fn is_degraded(status: &InstallationStatus) -> bool {
    degraded_condition(&status.conditions).is_some()
}

pub fn degraded_condition(conditions: &[Condition]) -> Option<&Condition> {
    conditions.iter().find(|condition| condition.type_ == DEGRADED)
}

pub fn ready_condition(conditions: &[Condition]) -> Option<&Condition> {
    conditions.iter().find(|condition| condition.type_ == "Ready")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
pub enum Phase {
    Pending,
    AwaitingApproval,
    Installing,
    Upgrading,
    Ready,
    Degraded,
    Failed,
    Suspended,
    Terminating,
    /// Written by a later release.
    #[serde(other)]
    Unknown,
}

/// The reason on the Ready condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Reason {
    /// A source, or the pinned revision, cannot be fetched.
    SourceUnavailable,
    /// A required installation, a kind, a namespace, a pull secret, `helm` or `kustomize` is missing.
    RequirementMissing,
    /// The member is not registered, or does not answer.
    ClusterUnreachable,
    /// The revision, or a wave, waits for approval.
    ApprovalRequired,
    /// Work is under way.
    Progressing,
    /// Objects are being moved to their CRD's storage version.
    MigratingStorage,
    /// A write has failed, and is tried again.
    ApplyFailed,
    /// A request failed because a conversion webhook did. Users see `ApplyFailed`.
    #[display("ApplyFailed")]
    ConversionFailed,
    /// A right is missing, or a quota or an admission policy refuses a write.
    Forbidden,
    /// Every object is in place and healthy.
    Installed,
    /// A workload that was ready no longer is.
    WorkloadUnavailable,
    /// Something keeps changing a declared field, or deleting an object.
    Contested,
    /// Drift cannot be undone, or a watch is down.
    RepairFailed,
    /// The content does not render, is past a limit, or is invalid to the API server.
    InvalidManifest,
    /// An object exists with no owner, or another owner declares it differently.
    Conflict,
    /// Stored objects would be harmed, or cannot be checked.
    UnsafeCRDChange,
    /// An address, a claim or a password would be lost.
    DataAtRisk,
    /// `requires` leads back to this installation.
    RequirementCycle,
    /// No release fits, a minor on the way is missing, or the version would leave a dependent's range.
    Unresolvable,
    /// `timeout` has passed, and Windlass goes on trying. Time in which it is suspended or cannot work does not count.
    TimedOut,
    /// A hook has failed.
    HookFailed,
    /// A Job, a test or a query in `checks` has failed.
    CheckFailed,
    /// Custom resources that were Ready have turned unready.
    ResourcesRegressed,
    /// The revision has failed, and the one before runs again.
    RolledBack,
    /// `suspend` is set.
    Suspended,
    /// An uninstall waits for users' objects.
    CustomResourcesRemain,
    /// A deletion waits for the installations that rely on it.
    DependentsRemain,
    /// A Catalog is in use.
    Loaded,
    /// A member's API server answers.
    Connected,
    /// A member's kubeconfig is refused, or its token has ended.
    InvalidKubeconfig,
    /// A fleet's release has failed on more clusters than `maxFailures` allows.
    RolloutHalted,
    /// A fleet's release has failed on some clusters, within `maxFailures`.
    ClustersFailed,
    /// A rule in `health` no longer holds.
    Unhealthy,
    /// `windlass undelete` has stopped the uninstall.
    Undeleting,
    /// An upgrade waits for its window, or for a freeze to end.
    OutsideWindow,
    /// The content is not signed by the key.
    VerificationFailed,
    /// Data would be erased, and must be written to a file first.
    SnapshotTooLarge,
}

impl Reason {
    /// Whether a hook or a check has failed. That stands until a retry.
    pub fn is_final(self) -> bool {
        matches!(self, Self::HookFailed | Self::CheckFailed | Self::ResourcesRegressed)
    }

    /// Whether `timeout` applies. A refusal or a missing requirement says more than "timed out" would.
    pub fn times_out(self) -> bool {
        matches!(self, Self::Progressing | Self::ApplyFailed | Self::ConversionFailed | Self::Forbidden)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResolvedSource {
    /// The source, in short.
    pub source: String,
    /// A chart's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The digest of its content, or of its OCI manifest.
    pub digest: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// All of them.
    pub total: i64,
    /// The ones that are in place and healthy.
    pub ready: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The revision that the plan leads to.
    pub revision: String,
    /// For a stepped upgrade, this revision's version and those that follow it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    /// What changes. Unchanged objects are not listed.
    #[serde(default)]
    pub steps: Vec<PlanStep>,
    /// The rights that accounts gain and lose.
    #[serde(default)]
    pub permissions: Permissions,
    /// Stored objects that the revision would harm.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// What must hold once the workloads run, beside the Jobs and tests among the steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    /// The snapshot that is taken before the first step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<PlanSnapshot>,
    /// How many steps, rights and findings were left out to bound the size of status. `windlass plan` shows more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<i64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanSnapshot {
    /// The ID that it gets, unless another is taken first.
    pub id: Option<String>,
    /// How many objects it holds.
    pub objects: Option<i64>,
    /// Which objects it does not hold.
    pub lacks: Option<String>,
    /// Why none is taken.
    pub skipped: Option<String>,
}

impl fmt::Display for PlanSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.id, self.objects) {
            (Some(id), Some(1)) => write!(f, "{id} is taken first, with 1 object"),
            (Some(id), Some(objects)) => write!(f, "{id} is taken first, with {objects} objects"),
            (Some(id), None) => write!(f, "{id} comes first"),
            (None, _) => write!(f, "none is taken, because {}", self.skipped.as_deref().unwrap_or_default()),
        }?;
        self.lacks.iter().try_for_each(|lacks| write!(f, "; it lacks {lacks}"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanStep {
    /// Create, Update, Replace, Adopt, Delete, Keep or Hook.
    #[schemars(with = "String")]
    pub action: StepAction,
    /// The object's API group.
    #[serde(default)]
    pub group: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// Pending or Done.
    #[schemars(with = "String")]
    pub state: StepState,
    /// Why, where the action alone does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
pub enum StepAction {
    Create,
    Update,
    Replace,
    Adopt,
    Delete,
    Keep,
    Hook,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum StepState {
    Pending,
    Done,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Permissions {
    /// Rights gained.
    #[serde(default)]
    pub added: Vec<String>,
    /// Rights lost.
    #[serde(default)]
    pub removed: Vec<String>,
}

impl Permissions {
    /// Cuts both lists to what status holds, and returns how many rights that drops.
    pub fn abridge(&mut self) -> usize {
        abridge(&mut self.added, MAX_RIGHTS) + abridge(&mut self.removed, MAX_RIGHTS)
    }
}

impl Plan {
    /// Cut to what status holds, with the rest counted in `omitted`.
    pub fn abridged(mut self) -> Self {
        let dropped = abridge(&mut self.steps, MAX_STEPS)
            + self.permissions.abridge()
            + abridge(&mut self.findings, MAX_FINDINGS);
        Self { omitted: Some(self.omitted.unwrap_or(0) + dropped as i64).filter(|omitted| *omitted > 0), ..self }
    }
}

fn abridge<T>(list: &mut Vec<T>, most: usize) -> usize {
    let dropped = list.len().saturating_sub(most);
    list.truncate(most);
    list.shrink_to_fit();
    dropped
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Error, which refuses the revision, or Warning.
    #[schemars(with = "String")]
    pub severity: Severity,
    /// The object that would be harmed.
    pub object: String,
    /// The API version at which it would be harmed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The path of the field.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub field: String,
    /// What would happen.
    pub message: String,
}

impl Finding {
    pub fn error(object: &impl fmt::Display, field: &str, message: &str) -> Self {
        let (object, version) = (object.to_string(), String::new());
        Self { severity: Severity::Error, object, version, field: field.into(), message: message.into() }
    }

    pub fn warning(object: &impl fmt::Display, message: &str) -> Self {
        Self { severity: Severity::Warning, ..Self::error(object, "", message) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.object)?;
        if !self.version.is_empty() {
            write!(f, " at {}", self.version)?;
        }
        if !self.field.is_empty() {
            write!(f, ", {}", self.field)?;
        }
        write!(f, ": {}", self.message)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastRevision {
    /// The revision.
    pub revision: String,
    /// The operator's version in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// When its first write was made.
    pub started_at: Time,
    /// Started, Applied or RolledBack.
    #[schemars(with = "String")]
    pub outcome: Outcome,
    /// Its latest rollout has not applied it in full, but an earlier one has.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub applied_before: bool,
    /// The revision that it took the place of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<String>,
    /// The field manager whose change brought it about, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_by: Option<String>,
    /// The field manager whose `forceRevision` accepted harm to data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forced_by: Option<String>,
    /// What the change came through, unless it was an edit of the spec: a ConfigMap, a Secret, a fleet, a new version, a rollback or a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display)]
pub enum Outcome {
    Started,
    Applied,
    RolledBack,
}
