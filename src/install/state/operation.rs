//! Which of Helm's operations a change of revision is. That decides which hooks it runs.

use super::candidate::Route;
use crate::{
    api::{Outcome, StepAction},
    install::plan::Review,
    manifest::{Class, Moment, Predecessor, Revision},
    store::{HookRun, Inventory},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Install,
    /// It supersedes a first install that is past its first hooks. Those must not run twice: one may generate a password.
    MendInstall,
    Upgrade,
    Rollback,
    /// The revision runs already, and is only being recorded.
    Nothing,
}

impl Operation {
    pub fn is_checked(self) -> bool {
        matches!(self, Self::Install | Self::MendInstall | Self::Upgrade)
    }
}

pub fn operation(inventory: &Inventory, route: Route, revision: &Revision, review: &Review) -> Operation {
    let (steps, entries, predecessor) =
        (&review.steps, &review.entries, revision.chart.as_ref().and_then(|chart| chart.predecessor));
    let is_stopped = inventory
        .abandoned
        .as_ref()
        .is_some_and(|failed| failed.is_stopped() && inventory.revision() == Some(failed.revision));
    // The inventory was lost, and has been rebuilt from the objects' labels. Only the history can tell that hooks are due.
    let rebuilt =
        inventory.current.is_none() && inventory.entries.iter().any(|entry| entry.id.class() != Class::Namespace);
    let has_run = inventory.has_run() || rebuilt && (inventory.history.is_empty() || inventory.last_applied.is_some());
    let was_applied =
        inventory.history.first().is_none_or(|last| (last.revision, last.outcome) == (revision.id, Outcome::Applied));
    let writes = steps.iter().any(|step| !matches!(step.action, StepAction::Delete | StepAction::Keep));
    // Helm's record outlives an uninstall by Windlass.
    let mut workloads = entries.iter().filter(|entry| entry.id.class() == Class::Workload).peekable();
    let is_gone = workloads.peek().is_some() && workloads.all(|entry| entry.action() == Some(StepAction::Create));
    let is_set_up =
        inventory.has_objects() || inventory.hook_run(Moment::BeforeRollout).is_some_and(HookRun::has_succeeded);
    match (route, predecessor.filter(|_| !is_gone)) {
        // Only `windlass plan` reviews the current revision, and applying it would run nothing.
        _ if inventory.revision() == Some(revision.id) => Operation::Nothing,
        _ if is_stopped && inventory.last_applied == Some(revision.id) => Operation::Nothing,
        _ if rebuilt && was_applied && !writes => Operation::Nothing,
        (Route::Fallback | Route::Pinned, _) if has_run => Operation::Rollback,
        _ if has_run => Operation::Upgrade,
        _ if review.finds_operator => Operation::MendInstall,
        (_, Some(Predecessor::Same)) => Operation::Nothing,
        (_, Some(Predecessor::Other)) => Operation::Upgrade,
        _ if inventory.current.is_some() && is_set_up => Operation::MendInstall,
        _ => Operation::Install,
    }
}
