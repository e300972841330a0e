//! Bringing the current revision in, stage by stage, and keeping it so afterwards.

use super::{Install, body::Variant, concurrently, sync::Task};
use crate::{
    api::{Counts, DeletionPolicy, OnFailure, Outcome, Reason},
    cluster::key_of,
    manifest::{Class, Injection, ObjectId, Stage, Teardown},
    problem::{Problem, Result, clip},
    store::{Entry, Inventory, RolledBack},
};
use futures::FutureExt;
use std::collections::HashSet;

const BEFORE_READINESS: [Stage; 5] =
    [Stage::Foundations, Stage::Roles, Stage::Configuration, Stage::Workloads, Stage::Registrations];

/// Where the current revision stands after a pass.
pub struct Progress {
    /// Why it is not, or no longer, Ready.
    pub problem: Option<Problem>,
    pub objects: Counts,
}

impl Install<'_> {
    /// Does what can be done now for the current revision. With nothing to do, it makes no request.
    pub async fn converge(&self, inventory: &mut Inventory) -> Progress {
        let rolling = inventory.time_left(self.spec.timeout()).is_some() && !self.summary.meta.deleting;
        let before = inventory.clone();
        let mut outcome = match self.renew_certificates(inventory).await {
            Ok(()) if rolling => self.roll_out(inventory).await,
            Ok(()) => self.repair(inventory).await,
            failed => failed,
        };
        if rolling && outcome.is_ok() || !rolling && *inventory != before {
            let mut next = if rolling { completed(inventory) } else { inventory.clone() };
            let saved = self.context.store.save(self.name, &mut next).await;
            if saved.is_ok() {
                *inventory = next;
            }
            outcome = outcome.and(saved);
        }
        if *inventory != before {
            self.context.store.stash(self.name, inventory);
        }
        let in_use: HashSet<_> = inventory.declared().map(Entry::resource).collect();
        let mut remembered = self.remembered();
        remembered.watches.retain(|resource, _| in_use.contains(resource) || rolling && !inventory.is_complete());
        if inventory.time_left(self.spec.timeout()).is_none_or(|left| left.is_zero()) {
            remembered.revision = None;
            remembered.checked.clear();
        }
        drop(remembered);
        Progress { problem: outcome.err(), objects: self.count(inventory) }
    }

    async fn roll_out(&self, inventory: &mut Inventory) -> Result<()> {
        if !self.remembered().opened.is_empty() {
            self.remove_all(inventory, Teardown::Registrations, DeletionPolicy::IfUnused).await?;
            self.stage(inventory, Stage::Registrations, Variant::Interim, false).await?;
        }
        for stage in BEFORE_READINESS {
            self.stage(inventory, stage, Variant::Interim, false).await?;
            match stage {
                Stage::Foundations => self.await_crds(inventory, false).await?,
                Stage::Configuration => {
                    // A pod may mount what another operator makes of these, such as a Certificate's Secret. One that
                    // is refused now is tried again with the other custom resources.
                    let _ = self.stage(inventory, Stage::ForeignResources, Variant::Final, false).await;
                    self.await_aggregation(inventory).await?;
                }
                _ => {}
            }
        }
        self.await_workloads(inventory).await?;
        self.await_crds(inventory, true).await?;
        // The new workloads no longer serve the webhooks that the revision drops.
        self.remove_all(inventory, Teardown::Registrations, DeletionPolicy::IfUnused).await?;
        if !self.remembered().opened.is_empty() {
            // It may be the prune that they were opened for.
            self.prune(inventory).await?;
            self.remembered().opened.clear();
        }
        // Webhooks get their declared policy first, so that it holds for the revision's own objects.
        for stage in [
            Stage::Registrations,
            Stage::Roles,
            Stage::Configuration,
            Stage::Workloads,
            Stage::ForeignResources,
            Stage::CustomResources,
        ] {
            self.stage(inventory, stage, Variant::Final, false).await?;
        }
        self.prune(inventory).await?;
        self.stage(inventory, Stage::Foundations, Variant::Final, false).await?;
        self.await_crds(inventory, true).await
    }

    /// Restores whatever has drifted. One object that cannot be restored holds up no other.
    async fn repair(&self, inventory: &mut Inventory) -> Result<()> {
        // An uninstall that interrupts a rollout neither migrates nor closes webhooks.
        let unfinished = !inventory.is_complete();
        let mut outcome = Ok(());
        for stage in BEFORE_READINESS.into_iter().chain([Stage::ForeignResources, Stage::CustomResources]) {
            let open = stage == Stage::Registrations && !self.remembered().opened.is_empty();
            outcome = outcome.and(
                self.stage(inventory, stage, if unfinished || open { Variant::Interim } else { Variant::Final }, true)
                    .await,
            );
        }
        let ready = self.await_workloads(inventory).await;
        if ready.is_ok()
            && outcome.is_ok()
            && !self.summary.meta.deleting
            && !std::mem::take(&mut self.remembered().opened).is_empty()
        {
            self.memory.trigger.wake();
        }
        if ready.is_err() && outcome.is_ok() && self.recheck_pull_secrets(inventory).await {
            self.memory.trigger.wake();
        }
        let ready = ready.map_err(|problem| match problem.reason {
            Reason::Progressing => Problem::new(Reason::WorkloadUnavailable, problem.message),
            _ => problem,
        });
        outcome.and(self.await_crds(inventory, true).await).and(ready)
    }

    /// A borrowed pull secret is not watched, so it is looked for when pods are in trouble. Returns whether one is gone.
    async fn recheck_pull_secrets(&self, inventory: &mut Inventory) -> bool {
        let mut any = false;
        for entry in inventory
            .entries
            .iter_mut()
            .filter(|entry| entry.borrowed && entry.injection == Some(Injection::CopiedSecret))
        {
            entry.borrowed = !matches!(self.read(&self.admin, entry).await, Ok(None));
            any |= !entry.borrowed;
        }
        any
    }

    /// Brings the objects of one stage to `form`, a few at a time.
    async fn stage(&self, inventory: &mut Inventory, stage: Stage, form: Variant, repairing: bool) -> Result<()> {
        let mut unsettled = Vec::new();
        let in_stage = inventory
            .entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| entry.digest.is_some() && stage_of(entry, inventory) == stage);
        for (index, entry) in in_stage {
            let form =
                if entry.id.is_job() { if entry.done { Variant::Final } else { Variant::Interim } } else { form };
            if !(entry.borrowed || self.is_settled(entry, self.seen(entry).await?.as_deref(), form, inventory)) {
                unsettled.push((index, entry, form));
            }
        }
        if unsettled.is_empty() {
            return Ok(());
        }
        let outcomes = {
            let inventory = &*inventory;
            // The objects are read while the revision loads, which is a round trip less for a repair.
            let revision = self.current_revision(inventory).shared();
            let syncs = unsettled.iter().map(|&(_, entry, form)| {
                let revision = revision.clone();
                async move {
                    let (revision, found) = tokio::join!(revision, self.look(entry));
                    let lost = || Problem::new(Reason::RepairFailed, format!("the stored revision lacks {}", entry.id));
                    let revision = revision?;
                    let declared = revision.get(&entry.id).ok_or_else(lost)?;
                    self.sync(entry, Task { declared, inventory, form, repairing }, found?).await
                }
            });
            concurrently(syncs.collect()).await
        };
        let indices: Vec<usize> = unsettled.into_iter().map(|(index, ..)| index).collect();
        let mut problems = Vec::new();
        for (index, outcome) in indices.into_iter().zip(outcomes) {
            match outcome {
                Ok(entry) => inventory.entries[index] = entry,
                Err(failure) => problems.extend(self.defer(
                    failure,
                    &inventory.entries[index],
                    inventory,
                    form == Variant::Interim && !repairing,
                )),
            }
        }
        // A failure says more than a wait.
        problems.sort_by_key(|problem| problem.reason == Reason::Progressing);
        problems.into_iter().next().map_or(Ok(()), Err)
    }

    fn count(&self, inventory: &Inventory) -> Counts {
        let watches = self.remembered().watches.clone();
        let is_ready = |entry: &&Entry| {
            let seen = watches.get(&entry.resource()).and_then(|watch| watch.get(&key_of(&entry.id)));
            let in_place = seen.as_ref().is_some_and(|seen| seen.owned_by(self.name) && !seen.deleting)
                && (entry.seal.is_some() || inventory.is_complete());
            match entry.id.class() {
                _ if entry.borrowed || entry.id.is_job() && entry.done => true,
                Class::Crd => in_place && entry.done,
                _ => in_place && seen.is_some_and(|seen| seen.is_ready()),
            }
        };
        Counts {
            total: inventory.declared().count() as i64,
            ready: inventory.declared().filter(is_ready).count() as i64,
        }
    }

    /// Marks a revision that has timed out for a rollback, if the spec asks for one and there is a way back.
    pub async fn abandon(&self, inventory: &mut Inventory, cause: &Problem) -> Result<bool> {
        let Some(revision) = inventory.revision() else { return Ok(false) };
        let has_fallback = inventory.applied().is_some_and(|past| past.revision != revision);
        if self.spec.on_failure != OnFailure::Rollback
            || !has_fallback
            || inventory.rolled_back.as_ref().is_some_and(|failed| failed.revision == revision)
        {
            return Ok(false);
        }
        let mut marked = Inventory {
            rolled_back: Some(RolledBack { revision, cause: clip(&cause.message, 2000) }),
            ..inventory.clone()
        };
        marked.history.iter_mut().take(1).for_each(|past| past.outcome = Outcome::RolledBack);
        self.context.store.save(self.name, &mut marked).await?;
        *inventory = marked;
        Ok(true)
    }
}

fn stage_of(entry: &Entry, inventory: &Inventory) -> Stage {
    let crd = || ObjectId::crd(&entry.resource().to_string());
    match Stage::of(entry.id.class()) {
        Stage::CustomResources if inventory.entry(&crd()).is_none() => Stage::ForeignResources,
        stage => stage,
    }
}

fn completed(inventory: &Inventory) -> Inventory {
    let mut done = inventory.clone();
    done.entries.iter_mut().for_each(|entry| entry.action = None);
    done.history.iter_mut().take(1).for_each(|past| past.outcome = Outcome::Applied);
    if let Some(current) = &mut done.current {
        current.complete = true;
        current.permissions = Default::default();
    }
    done
}
