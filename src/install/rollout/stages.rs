//! Bringing the objects of one stage to their declared state, a few at a time.

use super::{
    gates::Gates,
    left_behind::LeftBehind,
    steps::Writes,
    webhooks::{self, Opened},
};
use crate::{
    api::Reason,
    apply::{Entry, Failure, Intent, Variant},
    install::{
        installation::Installation,
        ledger::Ledger,
        object::{
            declared::Object,
            seal::Seals,
            sync::{self, Relocation, Synced},
        },
        resolve::current::CurrentRevision,
    },
    manifest::{
        Class, Declared, ObjectId, Stage,
        kinds::{ca_bundle, crd::service_of},
    },
    memory::BODIES,
    problem::{Problem, Result},
    progress::Progress,
    runtime::{
        concurrently,
        jobs::{Activity, Jobs},
    },
    store::Inventory,
};
use futures::FutureExt;
use std::{collections::BTreeSet, time::Instant};

/// The changes of CRDs that check or move stored objects.
pub type Transitions = Jobs<(ObjectId, Variant), Synced>;

pub struct StageWriter<'w> {
    pub installation: &'w Installation,
    pub revision: &'w CurrentRevision,
    pub transitions: &'w Transitions,
    pub opened: &'w mut Opened,
    pub gates: &'w mut Gates,
    pub left_behind: &'w mut LeftBehind,
}

/// What has come of one object.
type SyncResult = Result<Synced, Failure>;

impl StageWriter<'_> {
    /// One object that cannot be written holds up no other of its stage.
    pub async fn write(
        &mut self,
        ledger: &mut Ledger<'_>,
        stage: Stage,
        variant: Variant,
        writes: Writes,
    ) -> Result<Progress> {
        let intent =
            if matches!(writes, Writes::Repair | Writes::RepairSoFar) { Intent::Repair } else { Intent::Rollout };
        let (mut outcomes, mut unsettled) = (Vec::new(), Vec::new());
        let seals = Seals { installation: self.installation, inventory: ledger, opened: &self.opened.0 };
        for entry in ledger.declared().filter(|entry| stage_of(entry, ledger) == stage && writes.includes(entry)) {
            let variant = variant_of(entry, variant);
            // The earlier steps must pass during a migration, or they would repair nothing.
            if variant == Variant::Interim && self.is_migrating(entry) {
                continue;
            }
            if let Some(outcome) = self.transition(entry, variant) {
                outcomes.push((entry.clone(), outcome));
                continue;
            }
            match self.installation.engine.seen(entry).await {
                Ok(seen) if seals.is_settled(entry, seen.as_deref(), variant) => {}
                Ok(_) => match self.installation.memory.engine.contests.standing_refusal(&entry.id, Instant::now()) {
                    Some(refusal) => outcomes.push((entry.clone(), Err(refusal.into()))),
                    None => unsettled.push((entry, variant)),
                },
                // Only a custom resource can be unreadable while the cluster is well.
                Err(problem) if entry.id.class() == Class::Custom => {
                    outcomes.push((entry.clone(), Err(problem.into())))
                }
                Err(problem) => return Err(problem),
            }
        }
        if !unsettled.is_empty() {
            let synced = self.sync_all(ledger, &unsettled, intent).await;
            outcomes.extend(unsettled.into_iter().map(|(entry, _)| entry.clone()).zip(synced));
        }
        self.record(ledger, outcomes, variant, intent).await
    }

    /// Enters what has come of each object, and returns the first failure or else the waits.
    async fn record(
        &mut self,
        ledger: &mut Ledger<'_>,
        outcomes: Vec<(Entry, SyncResult)>,
        variant: Variant,
        intent: Intent,
    ) -> Result<Progress> {
        let (mut problem, mut waits) = (None, Vec::new());
        for (entry, outcome) in outcomes {
            match outcome {
                Ok(Synced::Done { entry, created }) => {
                    self.gates.note_creation(&entry, created);
                    ledger.update(entry);
                }
                Ok(Synced::Unmarked(entry, lost)) => {
                    ledger.update(entry);
                    problem = problem.or(Some(lost));
                }
                Ok(Synced::Waiting(wait)) => waits.push(wait),
                Ok(Synced::Slow) => {}
                Err(failure) => {
                    let (refusal, is_curable) = self.opened.after_write(ledger, &entry, failure);
                    // It is written again once the workloads are up.
                    if is_curable && (intent, variant_of(&entry, variant)) == (Intent::Rollout, Variant::Interim) {
                        continue;
                    }
                    // While a job runs, the failure is that of the one before.
                    let is_new =
                        intent == Intent::Rollout && !self.transitions.is_running(&(entry.id.clone(), variant));
                    if is_new && self.left_behind.gives_way(ledger, &entry, variant, &refusal).await? {
                        waits.push(Problem::progressing(format!("going on without {}", entry.id)));
                    } else {
                        problem = problem.or(Some(refusal));
                    }
                }
            }
        }
        problem.map_or(Ok(Progress::after(waits)), Err)
    }

    fn is_migrating(&self, entry: &Entry) -> bool {
        entry.id.class() == Class::Crd && self.transitions.is_running(&(entry.id.clone(), Variant::Final))
    }

    /// How the job stands that gives a CRD this variant, if there is one.
    fn transition(&self, entry: &Entry, variant: Variant) -> Option<SyncResult> {
        let polled =
            (entry.id.class() == Class::Crd).then(|| self.transitions.poll(&(entry.id.clone(), variant)))??;
        Some(match polled {
            Ok(Progress::Done(synced)) => Ok(synced),
            Ok(Progress::Waiting(wait)) => Ok(Synced::Waiting(wait)),
            Err(problem) => Err(problem.into()),
        })
    }

    async fn sync_all(
        &self,
        inventory: &Inventory,
        unsettled: &[(&Entry, Variant)],
        intent: Intent,
    ) -> Vec<SyncResult> {
        let (installation, opened) = (self.installation, &self.opened.0);
        // The objects are read while the revision loads, which is a round trip less for a repair.
        let revision = self.revision.get(installation, inventory).shared();
        let syncs = unsettled.iter().map(|&(entry, variant)| {
            let (revision, relocation) = (revision.clone(), relocation_of(entry, inventory));
            async move {
                let (revision, found) = tokio::join!(revision, sync::observe(installation, entry, relocation));
                let revision = match revision? {
                    Progress::Done(revision) => revision,
                    Progress::Waiting(wait) => return Ok(Synced::Waiting(wait)),
                };
                let lost = || Problem::new(Reason::RepairFailed, format!("the stored revision lacks {}", entry.id));
                let (declared, direction) = (revision.get(&entry.id).ok_or_else(lost)?, inventory.direction());
                let stays_open = intent == Intent::Repair
                    && !webhooks::is_served(installation, inventory, &revision, declared).await?;
                let variant = if stays_open { Variant::Interim } else { variant };
                let object = Object { installation, inventory, declared, variant, intent, direction, opened };
                let _memory = BODIES.take(object.declared.parsed_size()).await;
                let found = found?;
                if intent == Intent::Repair
                    && found.1.is_none()
                    && let Some(missing) = missing_backend(installation, inventory, declared).await?
                {
                    let wait = Problem::progressing(format!("{} is restored once {missing} is", entry.id));
                    return Ok(Synced::Waiting(wait));
                }
                match sync::sync(object, found, &Activity::default()).await? {
                    Synced::Slow => Ok(Synced::Waiting(self.start_transition(object, entry)?)),
                    synced => Ok(synced),
                }
            }
        });
        concurrently(syncs.collect()).await
    }

    fn start_transition(&self, object: Object, entry: &Entry) -> Result<Problem> {
        // A clone, since the job must not hold the memory of the whole revision.
        let (Object { variant, intent, direction, .. }, declared) = (object, object.declared.clone());
        let (job, inventory, entry) = (object.installation.for_job(), object.inventory.clone(), entry.clone());
        let key = (entry.id.clone(), variant);
        let doing = Problem::progressing(format!("{}: checking its objects", entry.id));
        self.transitions.start(key, &object.installation.view.trigger, doing, |activity| async move {
            let (installation, inventory, declared, opened) = (&job, &inventory, &declared, &BTreeSet::new());
            let found = sync::observe(installation, &entry, Relocation::Stay).await?;
            let object = Object { installation, inventory, declared, variant, intent, direction, opened };
            sync::sync(object, found, &activity).await.map_err(|failure| failure.about(&entry.id))
        })
    }
}

/// A Job keeps its interim variant until it has finished, whatever the rollout does.
pub fn variant_of(entry: &Entry, asked: Variant) -> Variant {
    match (entry.id.is_job(), entry.done) {
        (true, true) => Variant::Final,
        (true, false) => Variant::Interim,
        (false, _) => asked,
    }
}

fn stage_of(entry: &Entry, inventory: &Inventory) -> Stage {
    match Stage::of(entry.id.class()) {
        Stage::CustomResources if inventory.crd_of(entry).is_none() => Stage::ForeignResources,
        stage => stage,
    }
}

pub fn relocation_of(entry: &Entry, inventory: &Inventory) -> Relocation {
    if inventory.crd_of(entry).is_some() { Relocation::Stay } else { Relocation::Follow }
}

/// The Service that a webhook configuration or APIService calls, or its namespace, if that is gone or going. Restored
/// without it, the registration would block requests, and with them the deletion of any namespace.
async fn missing_backend(
    installation: &Installation,
    inventory: &Inventory,
    declared: &Declared,
) -> Result<Option<ObjectId>> {
    if Stage::of(declared.id.class()) != Stage::Registrations {
        return Ok(None);
    }
    let body = declared.body();
    let services =
        ca_bundle::holders(&body).into_iter().filter_map(|holder| service_of(body.pointer(&holder.pointer)?));
    let needed = BTreeSet::from_iter(
        services.flat_map(|service| [ObjectId::new("", "Namespace", "", &service.namespace), service]),
    );
    for entry in
        inventory.declared().filter(|entry| entry.applied && !entry.is_borrowed() && needed.contains(&entry.id))
    {
        if installation.engine.seen(entry).await?.is_none_or(|seen| seen.deleting) {
            return Ok(Some(entry.id.clone()));
        }
    }
    Ok(None)
}
