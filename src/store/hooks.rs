//! How far a revision's hooks have come. This is a stored format: add fields, or add a migration.

use crate::{
    api::InstallationSpec,
    apply::Entry,
    manifest::{Deletion, Digest, HookPhase},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The hooks of one phase, in the order in which they run. It is planned with the revision, and no hook is added later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookRun {
    pub phase: HookPhase,
    pub hooks: Vec<PlannedHook>,
    pub started: Option<Timestamp>,
    /// When the hook before the present one ended. Each hook has the whole timeout.
    #[serde(default)]
    pub advanced: Option<Timestamp>,
    /// When the delete policies had been carried out, after a success or a failure.
    pub ended: Option<Timestamp>,
    pub failure: Option<HookFailure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedHook {
    /// Its place among the revision's hooks.
    pub index: usize,
    pub entry: Entry,
    /// Its `generateName`, if it has no name. The entry gets a name when the run starts.
    pub prefix: Option<String>,
    pub deletion: Deletion,
    pub state: HookState,
    /// The check that it runs for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HookState {
    Pending,
    Succeeded,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookFailure {
    pub message: String,
    /// The digest of the spec fields whose change starts the run again.
    pub retry_key: Digest,
}

impl HookRun {
    pub fn new(phase: HookPhase, hooks: Vec<PlannedHook>) -> Self {
        Self { phase, hooks, started: None, advanced: None, ended: None, failure: None }
    }

    /// Its failure, once the delete policies have been carried out.
    pub fn final_failure(&self) -> Option<&HookFailure> {
        self.ended.and(self.failure.as_ref())
    }

    pub fn is_under_way(&self) -> bool {
        self.started.is_some() && self.ended.is_none()
    }

    pub fn has_succeeded(&self) -> bool {
        self.ended.is_some() && self.failure.is_none()
    }

    /// Such as "the pre-upgrade hook Job a/b", or "the check smoke (Job a/b)".
    pub fn describe(&self, hook: &PlannedHook) -> String {
        match &hook.check {
            Some(check) => format!("the check {check} ({})", hook.entry.id),
            None => format!("the {} hook {}", self.phase, hook.entry.id),
        }
    }

    /// Marks a hook's object as made by this very run, so that it is neither made again after a crash nor taken for an
    /// earlier run's.
    pub fn token(&self, hook: &PlannedHook) -> String {
        Digest::of(&(self.phase, self.started, hook.index)).short()
    }
}

impl PlannedHook {
    pub fn is_skipped_by(&self, spec: &InstallationSpec) -> bool {
        spec.skipped_hooks().iter().any(|name| name == self.name())
    }

    /// The name by which `skipHooks` knows it.
    pub fn name(&self) -> &str {
        self.prefix.as_deref().unwrap_or(&self.entry.id.name)
    }
}
