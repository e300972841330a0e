//! The plan for a revision, which status and `windlass plan` both show, and which its rollout is bound by.

use super::permissions;
use crate::{
    api::{Action, Finding, Plan, StepState},
    apply::{Entry, Fate, diff::FieldChange},
    manifest::{ObjectId, Package, RevisionId, Stage},
    problem::Problem,
    store::HookRun,
};

/// The plan for a revision, and what stands in its way.
#[derive(Default)]
pub struct Review {
    pub revision: RevisionId,
    pub version: Option<String>,
    pub steps: Vec<PlannedStep>,
    pub permissions: permissions::PermissionChanges,
    pub findings: Vec<Finding>,
    /// Any one of these refuses it; the first is the reason.
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    /// Some object could not be checked for drift.
    pub is_partial: bool,
    /// The other packages that it was solved with.
    pub solution: Vec<Package>,
    /// The inventory's entries once the revision has begun.
    pub entries: Vec<Entry>,
    /// The objects on which it conflicts with an owner that this Windlass does not know.
    pub contested: Vec<Entry>,
    pub hook_runs: Vec<HookRun>,
    /// The objects that were declared, and are hooks from now on.
    pub hook_objects: Vec<Entry>,
    pub adopted_hooks: Vec<ObjectId>,
    /// Some object already carries the owner label, though the inventory does not list it.
    pub unlisted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedStep {
    pub id: ObjectId,
    pub action: Action,
    pub note: Option<String>,
    /// Only filled in for `windlass plan`.
    pub changes: Vec<FieldChange>,
    pub shortcut: Option<Shortcut>,
}

/// What lets a short plan say less of a step's changes, and lose nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortcut {
    /// The revision grants this role, so its rules show among the rights.
    RulesAreRights,
    /// The workload has one container, so that needs no name.
    SoleContainer,
}

impl PlannedStep {
    pub fn new(id: &ObjectId, action: Action, note: Option<String>) -> Self {
        Self { id: id.clone(), action, note, changes: Vec::new(), shortcut: None }
    }
}

impl Review {
    /// Sorts the steps as the rollout takes them. Hooks stay at their end of it.
    pub fn put_in_order(&mut self) {
        let first = Vec::from_iter(
            self.entries.iter().filter(|entry| entry.has_fate(Fate::DeleteFirst)).map(|entry| &entry.id),
        );
        let is_hook = |step: &&PlannedStep| step.action == Action::Hook;
        let start = self.steps.iter().take_while(is_hook).count();
        let end = self.steps.len() - self.steps[start..].iter().rev().take_while(is_hook).count();
        self.steps[start..end].sort_by_key(|step| {
            let goes_first = first.contains(&&step.id);
            (
                matches!(step.action, Action::Delete | Action::Keep) && !goes_first,
                Stage::of(step.id.class()),
                !goes_first,
            )
        });
    }

    /// The whole plan, of which no step has been taken.
    pub fn plan(&self) -> Plan {
        let steps = self.steps.iter().map(|step| step.id.step(step.action, StepState::Pending, step.note.clone()));
        Plan {
            revision: self.revision.to_string(),
            steps: steps.collect(),
            permissions: self.permissions.lines(),
            findings: self.findings.clone(),
            omitted: None,
        }
    }
}
