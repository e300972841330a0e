//! Deleting or releasing the objects that are no longer declared.

use super::{
    crds::CrdRemoval,
    occasion::{CrdJobs, Occasion},
};
use crate::{
    api::DeletionPolicy,
    apply::{
        self, Doomed, Entry, Failure, Fate, Standing,
        removal::{self, Removal},
    },
    cluster::{Detail, Purpose, unless_missing},
    install::{installation::Installation, ledger::Ledger},
    manifest::{Class, Json, crd::Crd},
    problem::Result,
    progress::{Progress, done},
    runtime::concurrently,
    store::Inventory,
};
use serde_json::Value;
use std::time::Duration;

/// How long an aggregation into a ClusterRole may take to land after the role has been deleted.
const AGGREGATION_LAG: Duration = Duration::from_millis(100);

/// How often a removal is decided anew because the object has changed since it was read.
const ATTEMPTS: usize = 10;

/// What has become of an entry.
enum Removed {
    Gone,
    Kept,
}

pub struct Remover<'r> {
    pub installation: &'r Installation,
    pub crd_jobs: &'r CrdJobs,
    pub occasion: Occasion,
}

impl Remover<'_> {
    /// Removes the entries that are on their way out and due. Returns the wait until they are gone, and those that failed.
    pub async fn remove_all(
        &self,
        ledger: &mut Ledger<'_>,
        is_due: impl Fn(&Entry) -> bool,
    ) -> (Progress, Vec<(Entry, Failure)>) {
        let is_leaving = |entry: &&Entry| entry.digest().is_none() && !entry.is_kept() && is_due(entry);
        let leaving: Vec<Entry> = ledger.entries.iter().filter(is_leaving).cloned().collect();
        let outcomes = concurrently(leaving.iter().map(|entry| self.remove(entry, ledger)).collect()).await;
        let (mut failures, mut waits) = (Vec::new(), Vec::new());
        for (entry, outcome) in leaving.into_iter().zip(outcomes) {
            match outcome {
                Ok(Progress::Done(Removed::Gone)) => ledger.remove(&entry),
                Ok(Progress::Done(Removed::Kept)) => {
                    ledger.update(Entry { standing: Standing::Dropped(Fate::Kept), ..entry })
                }
                Ok(Progress::Waiting(wait)) => waits.push(wait),
                Err(failure) => failures.push((entry, failure)),
            }
        }
        (Progress::after(waits), failures)
    }

    async fn remove(&self, entry: &Entry, inventory: &Inventory) -> Result<Progress<Removed>, Failure> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            match self.try_remove(entry, inventory).await {
                Err(Failure::Raced(_)) if attempts < ATTEMPTS => {}
                outcome => return outcome,
            }
        }
    }

    async fn try_remove(&self, entry: &Entry, inventory: &Inventory) -> Result<Progress<Removed>, Failure> {
        let (engine, job) = (&self.installation.engine, self.crd_jobs.poll(&entry.id));
        let after_job = job.is_some();
        if let Some(job) = job {
            done!(job?);
        }
        let (entry, Some(live)) = engine.locate(Purpose::Observe, entry).await? else {
            return Ok(Progress::Done(Removed::Gone));
        };
        if entry.id.class() != Class::Custom {
            // The watch tells when an object that is being deleted has gone.
            engine.watch(&entry);
        }
        let mut removal = removal::decide(&engine.owner, &entry, &live, self.occasion.policy());
        if self.occasion == Occasion::Prune {
            removal = removal::within_plan(removal, &entry);
        }
        if entry.id.class() == Class::Crd && removal != Removal::Forget {
            let Self { installation, crd_jobs, occasion } = *self;
            let crd = CrdRemoval { installation, crd_jobs, occasion, entry: &entry, crd: Crd(&live), after_job };
            removal = done!(crd.prepare(removal, inventory).await?);
        }
        match removal {
            Removal::Delete => self.delete(&entry, &live).await,
            Removal::Keep => {
                let message = format!("{} is no longer declared but still has objects, so it stays", entry.id);
                engine.notes.warn("CRDKept", message);
                Ok(Progress::Done(Removed::Kept))
            }
            Removal::Forget if !apply::has_finalizer(&live) => Ok(Progress::Done(Removed::Gone)),
            Removal::Forget | Removal::Leave | Removal::Release(_) => self.let_stay(&entry, live, removal).await,
        }
    }

    async fn delete(&self, entry: &Entry, live: &Value) -> Result<Progress<Removed>, Failure> {
        let sparing = self.installation.sparing(self.occasion.policy());
        done!(apply::delete(&self.installation.engine, Doomed::of(entry, live), sparing).await?);
        if live.get("aggregationRule").is_none() {
            return Ok(Progress::Done(Removed::Gone));
        }
        // The next pass looks for a remnant.
        tokio::time::sleep(AGGREGATION_LAG).await;
        Ok(Progress::waiting(format!("{} is being deleted", entry.id)))
    }

    async fn let_stay(&self, entry: &Entry, mut live: Value, removal: Removal) -> Result<Progress<Removed>, Failure> {
        let (engine, policy) = (&self.installation.engine, self.occasion.policy());
        let purpose = if policy == DeletionPolicy::Orphan { Purpose::Orphan } else { entry.purpose() };
        if apply::has_finalizer(&live) {
            // The policy has changed since its deletion began, and a deletion cannot be taken back.
            if !live["metadata"]["deletionTimestamp"].is_null() {
                done!(
                    apply::finish_deletion(engine, &Doomed::of(entry, &live), self.installation.sparing(policy))
                        .await?
                );
                return Ok(Progress::Done(Removed::Gone));
            }
            let windlass = engine.identity.client(Purpose::SpareDependents).await?;
            let released = apply::remove_finalizer(&windlass, &entry.path(), &live).await?;
            live.put(&["metadata", "resourceVersion"], released["metadata"]["resourceVersion"].clone());
        }
        if removal != Removal::Forget {
            let patch = removal::unlabelling(&engine.owner, entry, &live, removal, self.occasion == Occasion::Prune);
            unless_missing(engine.identity.client(purpose).await?.merge(&entry.path(), patch, Detail::Metadata).await)?;
        }
        if let Removal::Release(why) = removal
            && policy != DeletionPolicy::Orphan
            && entry.id.class() != Class::Namespace
        {
            engine.notes.tell("Released", format!("{} stays, because {why}", entry.id));
        }
        Ok(Progress::Done(Removed::Gone))
    }
}
