//! The snapshot before an uninstall.

use super::UninstallPlan;
use crate::{
    api::DeletionPolicy,
    apply::Entry,
    install::{installation::Installation, ledger::Ledger, removal::heirs::Heirs, snapshots::Due},
    manifest::{Class, Digest},
    problem::{Problem, Result},
    progress::{Progress, done},
    runtime::jobs::Jobs,
    snapshot::Cause,
    store::Inventory,
};

/// Only `Cascade` deletes data, but a delete hook may.
pub fn due(installation: &Installation, inventory: &Inventory, plan: &UninstallPlan) -> Option<Due> {
    let (erases, engine) = (plan.policy == DeletionPolicy::Cascade, &installation.engine);
    if !installation.spec().takes_snapshots() || !(erases || plan.runs_hooks) {
        return None;
    }
    let mut due = Due::new(&installation.for_job(), inventory, Cause::Uninstall, Some(Digest::of(&plan.policy)));
    let heirs = Heirs::of(installation);
    let is_shared = |entry: &Entry| {
        entry.id.class() == Class::Crd
            && engine.cluster.crds.get(&entry.id.name).is_some_and(|seen| engine.owner.shares(&seen))
    };
    due.entries.retain(|entry| !entry.is_borrowed() && !is_shared(entry) && heirs.of_object(&entry.id).is_none());
    due.erases = erases;
    (!due.entries.is_empty() && inventory.snapshotted != due.header.step).then_some(due)
}

pub async fn take(ledger: &mut Ledger<'_>, jobs: &Jobs<(), ()>, plan: &UninstallPlan) -> Result<Progress> {
    let installation = ledger.installation;
    let Some(due) = due(installation, ledger, plan) else { return Ok(Progress::DONE) };
    let snapshotted = due.header.step;
    let Some(outcome) = jobs.poll(&()) else {
        let work = |activity| async move { due.take(&activity).await };
        return jobs
            .start((), &installation.view.trigger, Problem::progressing("taking a snapshot"), work)
            .map(Progress::Waiting);
    };
    done!(outcome?);
    ledger.commit(Inventory { snapshotted, ..ledger.clone() }).await.map(Progress::Done)
}
