//! The objects of the current revision, which are loaded only when one of them is to be written or compared.

use super::{amend::amend, basis::Basis, locate::locate, request::Request, unknown_fields};
use crate::{
    api::Reason,
    install::{installation::Installation, state::Route},
    manifest::{Revision, RevisionId},
    memory::{KEPT, Reserved},
    problem::{Problem, Result},
    progress::{Progress, done},
    runtime::jobs::Jobs,
    store::Inventory,
};
use parking_lot::Mutex;
use std::sync::Arc;

pub type Loaded = Arc<Reserved<Revision>>;

#[derive(Default)]
pub struct CurrentRevision {
    loaded: Mutex<Option<Loaded>>,
    renders: Jobs<RevisionId, ()>,
}

impl CurrentRevision {
    pub fn set(&self, revision: Reserved<Revision>) {
        *self.loaded.lock() = Some(Arc::new(revision));
    }

    /// Ends a pass. A rollout keeps the revision for its next one, if the memory for that is free.
    pub fn put_aside(&self) {
        let mut loaded = self.loaded.lock();
        *loaded = loaded.take().and_then(Arc::into_inner).and_then(|revision| revision.move_to(&KEPT)).map(Arc::new);
    }

    pub fn unload(&self) {
        *self.loaded.lock() = None;
    }

    /// Waits while a stored revision that is gone or corrupt is rendered again.
    pub async fn get(&self, installation: &Installation, inventory: &Inventory) -> Result<Progress<Loaded>> {
        let id = inventory.revision().unwrap_or_default();
        if let Some(revision) = self.loaded.lock().clone().filter(|revision| revision.id == id) {
            return Ok(Progress::Done(revision));
        }
        self.unload();
        if let Some(rendering) = self.renders.poll(&id) {
            done!(rendering?);
        }
        let cause = match installation.stored_revision(id).await {
            Ok(Some(revision)) => return Ok(Progress::Done(self.loaded.lock().insert(Arc::new(revision)).clone())),
            Ok(None) => Problem::new(
                Reason::RepairFailed,
                format!(
                    "the stored revision {} is gone, and the spec no longer renders to it; change spec.rerender to make a new one",
                    id.short()
                ),
            ),
            Err(problem) if problem.reason == Reason::RepairFailed => problem,
            Err(problem) => return Err(problem),
        };
        let doing =
            Problem::progressing(format!("rendering revision {} again, since its stored copy is lost", id.short()));
        let (job, inventory) = (installation.for_job(), inventory.clone());
        let work = |_| async move { render_again(&job, &inventory).await?.then_some(()).ok_or(cause) };
        self.renders.start(id, &installation.view.trigger, doing, work).map(Progress::Waiting)
    }
}

/// Returns whether the spec still renders to the current revision.
async fn render_again(installation: &Installation, inventory: &Inventory) -> Result<bool> {
    let request = Request::of(installation, inventory).await?;
    if request.is_pinned() {
        return Ok(false);
    }
    let number = inventory.chart_release().map_or(1, |chart| chart.number);
    let basis = Basis { has_run: inventory.follows_applied(), number, ..Basis::of(inventory) };
    let built = request.build(installation, &basis, None, &Default::default()).await?;
    let Some(mut revision) = built.revision.filter(|revision| Some(revision.id) == inventory.revision()) else {
        return Ok(false);
    };
    unknown_fields::drop_unknown_fields(installation, &mut revision).await?;
    locate(installation, &mut revision).await?;
    amend(&mut revision, installation, inventory, Route::Fallback).await?;
    // A chart may look things up, and an earlier release added less to a bundle. A repair must change neither.
    if (revision.chart.is_some() || revision.package.is_some())
        && inventory.declared().any(|entry| revision.get(&entry.id).map(|new| new.digest) != entry.digest())
    {
        return Ok(false);
    }
    // It shares nothing, since a pack may be what is corrupt.
    installation.view.store().save_revision(&installation.name, &revision, None).await?;
    Ok(true)
}
