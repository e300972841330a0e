//! The plan for a revision, which status and `windlass plan` both show, and which its rollout is bound by.

use super::{
    Installation, companions, hooks, lockout, permissions,
    preflight::preflight,
    rebuild::rebuild,
    requirements,
    state::{self, Route},
};
use crate::{
    api::{Action, Finding, Plan, StepState},
    apply::{Entry, Fate, diff::FieldChange},
    cluster::{Detail, Tripwires},
    manifest::{Class, Moment, ObjectId, Package, Revision, RevisionId, Stage},
    problem::{Problem, Result},
    runtime::jobs::Activity,
    store::{HookRun, Inventory},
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
    pub(super) entries: Vec<Entry>,
    /// The objects on which it conflicts with an owner that this Windlass does not know.
    pub(super) contested: Vec<Entry>,
    pub(super) hook_runs: Vec<HookRun>,
    /// The objects that were declared, and are hooks from now on.
    pub(super) hook_objects: Vec<Entry>,
    pub(super) adopted_hooks: Vec<ObjectId>,
    /// Some object already carries the owner label, though the inventory does not list it.
    pub(super) unlisted: bool,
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
    pub(super) fn put_in_order(&mut self) {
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

/// The circumstances of one review.
#[derive(Clone, Copy)]
pub(super) struct Setting<'s> {
    pub installation: &'s Installation,
    pub route: Route,
    /// `Full` adds field diffs to the steps.
    pub detail: Detail,
    pub activity: &'s Activity,
    /// Gets a tripwire on whatever refuses the revision, where that can be watched.
    pub tripwires: &'s Tripwires,
}

pub(super) async fn review(
    setting: Setting<'_>,
    revision: &mut Revision,
    mut inventory: Inventory,
    solution: Vec<Package>,
) -> Review {
    let installation = setting.installation;
    installation.engine.notes.secrets.learn(revision.chart.iter().flat_map(|chart| &chart.secrets));
    let version = version(setting, revision, &inventory);
    let checked = check(setting, revision, &mut inventory, version.as_deref()).await;
    let mut review = checked.unwrap_or_else(|problem| Review { problems: vec![problem], ..Review::default() });
    review.put_in_order();
    let [before, after] =
        [Moment::BeforeRollout, Moment::AfterRollout].map(|moment| hooks::plan::steps(&review, moment));
    review.steps = [before, std::mem::take(&mut review.steps), after].concat();
    if review.entries.is_empty()
        || review.steps.iter().any(|step| matches!(step.id.class(), Class::Role | Class::Binding))
    {
        let old = match inventory.revision() {
            Some(current) => installation.view.store().inspect(&installation.name, current, permissions::grants).await,
            None => Ok(None),
        };
        review.permissions =
            permissions::between(&old.unwrap_or_default().unwrap_or_default(), &permissions::grants(revision));
    }
    review.warnings.extend(revision.warnings.iter().cloned());
    Review { revision: revision.id, version, solution, ..review }
}

pub(super) fn version(setting: Setting<'_>, revision: &Revision, inventory: &Inventory) -> Option<String> {
    match inventory.history.iter().find(|past| past.revision == revision.id && setting.route.returns()) {
        Some(stored) => stored.version.clone(),
        None => {
            state::release_version(setting.installation.spec(), revision.package.as_ref(), revision.chart_release())
        }
    }
}

async fn check(
    setting: Setting<'_>,
    revision: &mut Revision,
    inventory: &mut Inventory,
    version: Option<&str>,
) -> Result<Review> {
    // The way back to what ran before is never barred by what the new spec requires.
    if !setting.route.returns() && inventory.revision() != Some(revision.id) {
        if inventory.is_windlass_itself() {
            lockout::check(revision, &setting.installation.summary.meta.labels)?;
        }
        requirements::check(setting.installation, inventory, revision, version).await?;
        companions::drop_unknown_fields(setting.installation, revision).await?;
    }
    let checked = preflight(setting, revision, inventory).await?;
    if checked.unlisted && inventory.current.is_none() && inventory.entries.is_empty() {
        inventory.entries = rebuild(setting.installation).await?;
        return preflight(setting, revision, inventory).await;
    }
    Ok(checked)
}
