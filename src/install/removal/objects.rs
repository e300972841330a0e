//! Deleting, releasing or handing over the objects that are no longer declared.

use super::{
    crds::CrdRemoval,
    heirs,
    occasion::{CrdJobs, Occasion},
    ties::{Leaving, Ties},
};
use crate::{
    api::{DeletionPolicy, EventReason},
    apply::{
        self, Doomed, Entry, Failure, Fate, Owner, Standing,
        removal::{self, Removal},
    },
    cluster::{Detail, Purpose, unless_missing},
    install::{guard, installation::Installation, ledger::Ledger},
    manifest::{Class, Json, kinds::crd::Crd},
    problem::Result,
    progress::{Progress, done},
    runtime::concurrently,
    store::Inventory,
};
use jiff::Timestamp;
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

struct Remover<'r> {
    installation: &'r Installation,
    ties: &'r Ties<'r>,
    crd_jobs: &'r CrdJobs,
    occasion: Occasion,
}

/// Removes the entries that are on their way out and due. Returns the wait until they are gone, and those that failed.
pub async fn remove_all(
    ledger: &mut Ledger<'_>,
    crd_jobs: &CrdJobs,
    occasion: Occasion,
    is_due: impl Fn(&Entry) -> bool,
) -> Result<Progress<(Progress, Vec<(Entry, Failure)>)>> {
    let installation = ledger.installation;
    let is_leaving = |entry: &&Entry| entry.digest().is_none() && !entry.is_kept() && is_due(entry);
    let entries: Vec<Entry> = ledger.entries.iter().filter(is_leaving).cloned().collect();
    let leaving = match (occasion, &ledger.current) {
        (Occasion::Uninstall(policy), _) => Leaving::All(policy),
        (Occasion::Prune, Some(current)) if entries.iter().any(|entry| entry.has_fate(Fate::Delete)) => {
            done!(heirs::wait(installation, current.age(Timestamp::now())));
            Leaving::Dropped
        }
        (Occasion::Prune, _) => Leaving::Dropped,
    };
    let ties = done!(Ties::gather(installation, ledger, leaving, entries.iter()).await?);
    let remover = Remover { installation, ties: &ties, crd_jobs, occasion };
    let outcomes = concurrently(entries.iter().map(|entry| remover.remove(entry, ledger)).collect()).await;
    let (mut failures, mut waits) = (Vec::new(), Vec::new());
    for (entry, outcome) in entries.into_iter().zip(outcomes) {
        match outcome {
            Ok(Progress::Done(Removed::Gone)) => ledger.remove(&entry),
            Ok(Progress::Done(Removed::Kept)) => {
                ledger.update(Entry { standing: Standing::Dropped(Fate::Kept), ..entry })
            }
            Ok(Progress::Waiting(wait)) => waits.push(wait),
            Err(failure) => failures.push((entry, failure)),
        }
    }
    Ok(Progress::Done((Progress::after(waits), failures)))
}

impl Remover<'_> {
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
        let mut removal = self.ties.removal(&entry, &live);
        if self.occasion == Occasion::Prune {
            removal = removal::within_plan(removal, &entry);
        }
        if entry.id.class() == Class::Crd && removal != Removal::Forget {
            let Self { installation, ties, crd_jobs, occasion } = *self;
            let crd = CrdRemoval { installation, ties, crd_jobs, occasion, entry: &entry, crd: Crd(&live), after_job };
            removal = done!(crd.prepare(removal, inventory).await?);
        }
        match removal {
            Removal::Delete => self.delete(&entry, &live).await,
            Removal::Keep => {
                let message = format!("{} is no longer declared but still has objects, so it stays", entry.id);
                engine.notes.warn(EventReason::CRDKept, message);
                Ok(Progress::Done(Removed::Kept))
            }
            Removal::Forget if !apply::has_finalizer(&live) => Ok(Progress::Done(Removed::Gone)),
            Removal::Forget | Removal::Leave | Removal::HandOver | Removal::Release(_) => {
                self.let_stay(&entry, live, removal).await
            }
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
        let is_guarded = removal != Removal::Forget && matches!(entry.id.class(), Class::Crd | Class::Namespace);
        if is_guarded && guard::drop_dead_owners(self.installation, &entry.path(), &live).await? {
            return Ok(Progress::waiting(format!("{} is freed from owners that are gone", entry.id)));
        }
        let heir = self.ties.heirs.of_object(&entry.id).filter(|_| removal == Removal::HandOver);
        if removal != Removal::Forget {
            // What a hook has left is of use to the same release under a new name, which may not list it.
            let renamed = || self.ties.heirs.iter().find(|peer| self.installation.has_release_of(peer));
            let successor = heir.or_else(renamed).map(|heir| Owner::new(&heir.name, &heir.summary.spec));
            let patch =
                removal::unlabelling(&engine.owner, successor.as_ref().unwrap_or(&engine.owner), entry, &live, removal);
            unless_missing(engine.identity.client(purpose).await?.merge(&entry.path(), patch, Detail::Metadata).await)?;
        }
        match (removal, heir) {
            (_, Some(heir)) => {
                engine.notes.tell(EventReason::HandedOver, format!("{} passes to installation {}", entry.id, heir.name))
            }
            (Removal::Release(why), _) if policy != DeletionPolicy::Orphan && entry.id.class() != Class::Namespace => {
                engine.notes.tell(EventReason::Released, format!("{} stays, because {why}", entry.id))
            }
            _ => {}
        }
        Ok(Progress::Done(Removed::Gone))
    }
}
