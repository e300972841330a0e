//! The snapshot before an uninstall.

use super::UninstallPlan;
use crate::{
    api::DeletionPolicy,
    apply::Entry,
    install::{
        installation::Installation,
        ledger::Ledger,
        removal::heirs::Heirs,
        snapshots::{Due, is_recent},
    },
    manifest::{Class, Digest, Moment},
    problem::{Problem, Result},
    progress::{Progress, done},
    runtime::jobs::Jobs,
    snapshot::Cause,
    store::Inventory,
};
use jiff::Timestamp;

/// Only `Cascade` deletes data, but a delete hook may.
pub fn due(installation: &Installation, inventory: &Inventory, plan: &UninstallPlan) -> Option<Due> {
    let is_cascade = plan.policy == DeletionPolicy::Cascade;
    if !installation.spec().takes_snapshots() || !(is_cascade || plan.runs_hooks) {
        return None;
    }
    let mut due = Due::new(&installation.for_job(), inventory, Cause::Uninstall, Some(Digest::of(&plan.policy)));
    // What others declare too is in it, since they may leave at the same time.
    due.entries.retain(|entry| !entry.is_borrowed());
    let heirs = Heirs::of(installation);
    let may_go =
        |entry: &Entry| (entry.id.class() == Class::Crd || entry.id.has_keys()) && heirs.of_object(&entry.id).is_none();
    let going =
        Vec::from_iter(due.entries.iter().filter(|entry| is_cascade && may_go(entry)).map(|entry| entry.id.clone()));
    due.erases = !going.is_empty();
    due.emptied = going.into_iter().filter(|id| id.class() == Class::Crd).map(|id| id.name.into()).collect();
    // Until something is deleted, as while a failed hook waits, users go on writing.
    let has_begun = inventory.is_dismantled()
        || inventory.hook_run(Moment::BeforeUninstall).is_some_and(|run| run.started.is_some());
    let is_taken = inventory
        .snapshotted
        .is_some_and(|(step, time)| Some(step) == due.header.step && (has_begun || is_recent(time)));
    (!due.entries.is_empty() && !is_taken).then_some(due)
}

pub async fn take(ledger: &mut Ledger<'_>, jobs: &Jobs<(), ()>, plan: &UninstallPlan) -> Result<Progress> {
    let installation = ledger.installation;
    let Some(due) = due(installation, ledger, plan) else { return Ok(Progress::DONE) };
    let snapshotted = due.header.step.zip(Some(Timestamp::now()));
    let Some(outcome) = jobs.poll(&()) else {
        let work = |activity| async move { due.take(&activity).await };
        return jobs
            .start((), &installation.view.trigger, Problem::progressing("taking a snapshot"), work)
            .map(Progress::Waiting);
    };
    done!(outcome?);
    ledger.commit(Inventory { snapshotted, ..ledger.clone() }).await.map(Progress::Done)
}
