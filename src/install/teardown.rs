//! Taking objects out, for a prune or an uninstall.

use super::{Installation, Ledger, crd_removal::CrdRemoval, retreat::Retreat, webhooks::Opened};
use crate::{
    api::{DeletionPolicy, Reason},
    apply::{
        self, Doomed, Entry, Failure, Fate, Sparing, Standing, Timing, Variant,
        removal::{self, Removal},
    },
    cluster::{Detail, Purpose, unless_missing},
    manifest::{Class, Json, ObjectId, crd::Crd},
    problem::{Result, some_of},
    progress::{Progress, Wait, done},
    runtime::{concurrently, jobs::Jobs},
    store::Inventory,
};
use serde_json::Value;
use std::time::Duration;

/// How long an aggregation into a ClusterRole may take to land after the role has been deleted.
const AGGREGATION_LAG: Duration = Duration::from_millis(100);

/// How often a removal is decided anew because the object has changed since it was read.
const ATTEMPTS: usize = 10;

/// The work on a CRD's objects that must come before its removal.
pub(super) type Chores = Jobs<ObjectId, ()>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    Prune,
    Uninstall(DeletionPolicy),
}

impl Occasion {
    pub fn policy(self) -> DeletionPolicy {
        match self {
            Self::Prune => DeletionPolicy::IfUnused,
            Self::Uninstall(policy) => policy,
        }
    }
}

/// What has become of an entry.
enum Removed {
    Gone,
    Kept,
}

pub(super) struct Remover<'r> {
    pub installation: &'r Installation,
    pub chores: &'r Chores,
    pub occasion: Occasion,
}

impl Remover<'_> {
    /// Removes the entries that are on their way out and due, and waits until they are gone.
    pub async fn remove_all(
        &self,
        ledger: &mut Ledger<'_>,
        is_due: impl Fn(&Entry) -> bool,
        opened: &mut Opened,
        retreat: &mut Retreat,
    ) -> Result<Progress> {
        let is_leaving = |entry: &&Entry| entry.digest().is_none() && !entry.is_kept() && is_due(entry);
        let leaving: Vec<Entry> = ledger.entries.iter().filter(is_leaving).cloned().collect();
        let outcomes = concurrently(leaving.iter().map(|entry| self.remove(entry, ledger)).collect()).await;
        let (mut problem, mut waits) = (None, Vec::new());
        for (entry, outcome) in leaving.into_iter().zip(outcomes) {
            match outcome {
                Ok(Progress::Done(Removed::Gone)) => ledger.remove(&entry),
                Ok(Progress::Done(Removed::Kept)) => {
                    ledger.update(Entry { standing: Standing::Dropped(Fate::Kept), ..entry })
                }
                Ok(Progress::Waiting(wait)) => waits.push(wait),
                Err(failure) => {
                    let failed = opened.after_removal(self.installation, ledger, &entry, failure);
                    let stays = self.occasion == Occasion::Prune
                        && retreat.gives_way(self.installation, ledger, (&entry, Variant::Final), &failed).await?;
                    problem = problem.or((!stays).then_some(failed));
                }
            }
        }
        problem.map_or(Ok(Progress::after(waits)), Err)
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
        let (engine, chore) = (&self.installation.engine, self.chores.poll(&entry.id));
        let after_chore = chore.is_some();
        if let Some(chore) = chore {
            done!(chore?);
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
            let crd = CrdRemoval { remover: self, entry: &entry, crd: Crd(&live), after_chore };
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
        let sparing = sparing(self.installation, self.occasion.policy());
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
                    apply::finish_deletion(engine, &Doomed::of(entry, &live), sparing(self.installation, policy))
                        .await?
                );
                return Ok(Progress::Done(Removed::Gone));
            }
            let windlass = engine.identity.client(Purpose::SpareDependents).await?;
            let released = apply::remove_finalizer(&windlass, &entry.path(), &live).await?;
            live.put(&["metadata", "resourceVersion"], released["metadata"]["resourceVersion"].clone());
        }
        if removal != Removal::Forget {
            let patch = removal::unlabelling(&engine.owner, entry, &live, removal);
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

pub(super) fn await_reprieve(installation: &Installation, inventory: &Inventory) -> Progress {
    match inventory.reprieve.as_ref().is_some_and(|reprieve| reprieve.uid == installation.summary.meta.uid) {
        true => Progress::Waiting(Wait::new(Reason::Undeleting, "`windlass undelete` has stopped the uninstall")),
        false => Progress::DONE,
    }
}

pub(super) fn await_dependents(installation: &Installation, inventory: &Inventory) -> Progress {
    let dependents = installation.neighbours().dependents(&installation.as_peer(inventory));
    if dependents.is_empty() {
        return Progress::DONE;
    }
    let message = format!("required by {}; uninstall those first", some_of(&dependents, 10, ", "));
    Progress::Waiting(Wait::new(Reason::DependentsRemain, message))
}

pub(super) fn sparing(installation: &Installation, policy: DeletionPolicy) -> Sparing<'_> {
    match policy {
        DeletionPolicy::Cascade => Sparing::Nothing,
        _ => Sparing::Data { disposable: &installation.spec().disposable_crds },
    }
}

/// A CRD that has not gone back may still convert through a Service of the revision that it came with.
pub(super) async fn keep_conversion_services(installation: &Installation, ledger: &mut Ledger<'_>) -> Result<()> {
    let is_dropped = |entry: &&Entry| {
        entry.id.class() == Class::Service && (entry.has_fate(Fate::Delete) || entry.has_fate(Fate::Postponed))
    };
    let dropped: Vec<Entry> = ledger.entries.iter().filter(is_dropped).cloned().collect();
    let mut needed = Vec::new();
    for crd in ledger
        .declared()
        .filter(|entry| entry.id.class() == Class::Crd && (entry.is_kept() || entry.is_due(Timing::AfterWorkloads)))
    {
        let live = if dropped.is_empty() { None } else { installation.engine.read(Purpose::Observe, crd).await? };
        needed.extend(live.and_then(|live| Crd(&live).conversion_service()));
    }
    for service in dropped {
        let fate = if needed.contains(&service.id) { Fate::Postponed } else { Fate::Delete };
        ledger.update(Entry { standing: Standing::Dropped(fate), ..service });
    }
    Ok(())
}
