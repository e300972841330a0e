//! The plan for a revision, which status and `windlass plan` both show, and which its rollout is bound by.

use super::permissions;
use crate::{
    api::{Calendar, Finding, InstallationSpec, Plan, PlanSnapshot, PlanStep, StepAction, StepState},
    apply::{Entry, Fate, diff::FieldChange},
    manifest::{Class, Declared, Digest, Json, Moment, ObjectId, Package, Revision, RevisionId, Stage},
    problem::Problem,
    snapshot::Snapshot,
    store::{ApprovedPath, CheckRun, HookRun, HookState, history::Authorship},
};
use jiff::Timestamp;

/// The plan for a revision, and what stands in its way.
#[derive(Default)]
pub struct Review {
    pub revision: RevisionId,
    pub version: Option<String>,
    /// Only if its chart has `steps` or `through`.
    pub path: Option<UpgradePath>,
    pub approved_path: Option<Box<ApprovedPath>>,
    pub author: Option<Box<Authorship>>,
    /// The chart's values that differ from those that run. Only filled in for a command.
    pub values: Vec<FieldChange>,
    pub steps: Vec<PlannedStep>,
    pub permissions: permissions::PermissionChanges,
    pub findings: Vec<Finding>,
    /// Any one of these refuses it; the first is the reason.
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    pub snapshot: Option<PlannedSnapshot>,
    /// What a command could not find out, mostly for lack of rights.
    pub unchecked: Vec<String>,
    /// Some object could not be checked for drift.
    pub is_partial: bool,
    /// For an automatic dependency, an installation that needs it and has `approval: Manual`.
    pub approver: Option<String>,
    /// For an automatic dependency, the installations that need it and have windows or freezes.
    pub calendars: Vec<(String, Calendar)>,
    /// The other packages that it was solved with.
    pub solution: Vec<Package>,
    /// The inventory's entries once the revision has begun.
    pub entries: Vec<Entry>,
    /// The objects on which it conflicts with an owner that this Windlass does not know.
    pub contested: Vec<Entry>,
    /// The objects that it declares, and that only other installations own.
    pub takes: Vec<ObjectId>,
    pub hook_runs: Vec<HookRun>,
    pub checks: Option<CheckRun>,
    /// Why some check cannot be made.
    pub skipped_checks: Vec<String>,
    /// The objects that were declared, and are hooks from now on.
    pub hook_objects: Vec<Entry>,
    pub adopted_hooks: Vec<ObjectId>,
    /// The spec's `forceRevision` names it.
    pub is_forced: bool,
    /// When a certificate that its chart made up is due.
    pub renew_at: Option<Timestamp>,
    /// The texts to hide while it runs.
    pub secrets: Vec<String>,
    /// The check has changed the revision, so a stored copy of it is out of date.
    pub is_amended: bool,
    /// No revision is current, and yet the objects of one are in the cluster.
    pub finds_operator: bool,
    /// Some object already carries the owner label, though the inventory does not list it.
    pub unlisted: bool,
}

#[derive(Clone)]
pub struct UpgradePath {
    /// The version that runs, if any does.
    pub from: Option<String>,
    /// From the revision's own to the spec's.
    pub versions: Vec<String>,
    /// A digest of the spec's content.
    pub content: Digest,
}

/// The snapshot before a revision or an uninstall.
pub struct PlannedSnapshot {
    pub shown: PlanSnapshot,
    /// `None` if it is skipped, or stored already.
    pub content: Option<Snapshot>,
    /// The step erases data, and so cannot do without it.
    pub is_needed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedStep {
    pub id: ObjectId,
    pub action: StepAction,
    pub note: Option<String>,
    /// Only filled in for `windlass plan`.
    pub changes: Vec<FieldChange>,
    pub shortcut: Option<Shortcut>,
    /// When a hook runs.
    pub moment: Option<Moment>,
}

/// What lets a short plan say less of a step's changes, and lose nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortcut {
    /// The revision grants this role, so its rules show among the rights.
    RulesAreRights,
    /// The workload has one container, so that needs no name.
    SoleContainer,
}

impl Shortcut {
    pub fn of(revision: &Revision, declared: &Declared) -> Option<Self> {
        match declared.id.class() {
            Class::Role => permissions::is_granted(revision, declared).then_some(Self::RulesAreRights),
            Class::Workload => (declared.body()["spec"]["template"]["spec"]["containers"].items().len() == 1)
                .then_some(Self::SoleContainer),
            _ => None,
        }
    }
}

impl PlannedStep {
    pub fn new(id: &ObjectId, action: StepAction, note: Option<String>) -> Self {
        Self { id: id.clone(), action, note, changes: Vec::new(), shortcut: None, moment: None }
    }

    /// A step for each hook of a run that is not skipped, with how far it has come.
    pub fn hooks(run: &HookRun, spec: &InstallationSpec) -> impl Iterator<Item = (Self, StepState)> {
        run.hooks.iter().filter_map(|hook| {
            let state = match hook.state {
                HookState::Succeeded => StepState::Done,
                state if state == HookState::Skipped || hook.is_skipped_by(spec) => return None,
                _ => StepState::Pending,
            };
            let note = hook.check.as_ref().map_or(run.phase.to_string(), |check| format!("check {check}"));
            let step = Self::new(&hook.entry.id, StepAction::Hook, Some(note));
            Some((Self { moment: Some(run.phase.moment()), ..step }, state))
        })
    }

    pub fn pending_hooks(run: &HookRun, spec: &InstallationSpec) -> impl Iterator<Item = Self> {
        Self::hooks(run, spec).filter_map(|(step, state)| (state == StepState::Pending).then_some(step))
    }

    pub fn shown(&self, state: StepState) -> PlanStep {
        self.id.step(self.action, state, self.note.clone())
    }
}

impl Review {
    pub fn may_change_something(&self) -> bool {
        self.is_partial || self.steps.iter().any(|step| step.action != StepAction::Keep)
    }

    /// The versions from this one on, if others follow.
    pub fn stops(&self) -> &[String] {
        self.path.as_ref().map(|path| &path.versions[..]).filter(|versions| versions.len() > 1).unwrap_or_default()
    }

    /// Sorts the steps as the rollout takes them. The last hooks come after the prune, unless there are checks.
    pub fn put_in_order(&mut self) {
        let first = Vec::from_iter(
            self.entries.iter().filter(|entry| entry.has_fate(Fate::DeleteFirst)).map(|entry| &entry.id),
        );
        self.steps.sort_by_key(|step| {
            let goes_first = first.contains(&&step.id);
            let goes_last = matches!(step.action, StepAction::Delete | StepAction::Keep) && !goes_first;
            let place = step.moment.is_none().then(|| (goes_last, Stage::of(step.id.class()), !goes_first));
            let [is_post_hook, is_check] =
                [Moment::AfterRollout, Moment::Check].map(|moment| step.moment == Some(moment));
            (goes_last && self.checks.is_some(), is_check, is_post_hook, place)
        });
    }

    /// Adds the hooks of a rollout that have yet to run.
    pub fn add_hooks(&mut self, runs: &[HookRun], spec: &InstallationSpec) {
        let due = runs.iter().filter(|run| run.phase.is_of_rollout() && run.failure.is_none());
        for mut step in due.flat_map(|run| PlannedStep::pending_hooks(run, spec)) {
            let listed = self.entries.iter().find(|entry| entry.id == step.id);
            if listed.is_some_and(Entry::is_only_used) {
                self.steps.retain(|other| other.id != step.id || other.action == StepAction::Hook);
            } else if listed.is_some_and(|entry| entry.applied) {
                step.note.get_or_insert_default().push_str("; takes the place of the object of this name");
            }
            self.steps.push(step);
        }
        self.put_in_order();
    }

    /// The whole plan, of which no step has been taken.
    pub fn plan(&self) -> Plan {
        let steps = self.steps.iter().map(|step| step.shown(StepState::Pending));
        Plan {
            revision: self.revision.to_string(),
            path: self.stops().into(),
            steps: steps.collect(),
            permissions: self.permissions.lines(),
            findings: self.findings.clone(),
            checks: self.checks.iter().flat_map(CheckRun::lines).collect(),
            snapshot: self.snapshot.as_ref().map(|planned| planned.shown.clone()),
            omitted: None,
        }
    }
}
