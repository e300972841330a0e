//! Checking one object of a revision: the engine's decision, tried as a dry run.

use super::{
    report::{ObjectReport, ownership_fingerprint},
    rules::crds,
    setting::{Preflight, STAND_IN_NAMESPACE},
    stake::Stake,
};
use crate::{
    api::{Reason, StepAction},
    apply::{
        self, Change, Claim, Decision, Desired, DryRun, Entry, Failure, Intent, Live, Obstacle, Standing, Variant,
    },
    cluster::{Detail, Error, ErrorKind, Purpose},
    install::{
        object::declared::Object,
        plan::{PlannedStep, permissions},
        rollout::webhooks::is_own_webhook,
        sharing::voters,
    },
    manifest::{Class, Declared, Injection, Json, kinds::crd::Crd},
    memory::{BODIES, Share},
    problem::{Problem, Result},
};
use parking_lot::Mutex;
use std::collections::BTreeSet;

pub(super) struct ObjectCheck<'c, 'p> {
    pub preflight: &'c Preflight<'p>,
    pub declared: &'p Declared,
    pub entry: Entry,
    /// What the revision does to the CRD of a custom resource.
    pub crd_step: Option<StepAction>,
    /// Pays for the parsed object.
    pub memory: Mutex<Option<Share>>,
}

impl ObjectCheck<'_, '_> {
    pub async fn run(self) -> ObjectReport {
        let blank = || ObjectReport::new(&self.entry);
        let share = BODIES.take(self.declared.parsed_size()).await;
        *self.memory.lock() = Some(share);
        let mut checked = blank();
        let mut outcome = async { self.check(self.observe().await?, &mut checked).await }.await;
        if let Err(Failure::Raced(_)) = outcome {
            checked = blank();
            outcome = async { self.check(self.read().await?, &mut checked).await }.await;
        }
        if let Err(failure) = outcome {
            let problem = failure.about(&self.entry.id);
            let action = if self.entry.applied { StepAction::Update } else { StepAction::Create };
            if crds::may_wait_for_controller(self.preflight, &self.entry, &problem) {
                checked = blank();
                checked.plan(action, Some(crds::CHECKED_LATER.into()));
                return checked;
            }
            checked.step = Some(PlannedStep::new(&self.entry.id, action, Some(format!("refused: {}", problem.reason))));
            (checked.entry, checked.problem) = (self.entry.clone(), Some(problem));
        }
        checked
    }

    fn lacks_namespace(&self) -> bool {
        self.preflight.lacks_namespace(&self.entry.id)
    }

    async fn observe(&self) -> Result<Option<Live>> {
        let (entry, engine) = (&self.entry, &self.preflight.installation.engine);
        let namespace = || self.preflight.namespaces.get(entry.id.name.as_str()).cloned().flatten();
        let is_plan = self.preflight.setting.detail == Detail::Full;
        match entry.id.class() {
            Class::Namespace => Ok(namespace().map(|object| Live::of(&entry.id, object))),
            _ if self.lacks_namespace() || self.crd_step == Some(StepAction::Create) => Ok(None),
            Class::Custom => self.read().await,
            _ => match engine.seen(entry).await?.map(|seen| Live::unread(entry, &seen)) {
                Some(Some(unread)) if !entry.is_only_used() => Ok(Some(unread)),
                // The dry run of a creation also tells whether the object exists, but a plan may lack the right to it.
                None if entry.injection != Some(Injection::CopiedSecret) && !is_plan => Ok(None),
                _ => self.read().await,
            },
        }
    }

    async fn read(&self) -> Result<Option<Live>> {
        let purpose = if self.entry.id.class() == Class::Crd { Purpose::Observe } else { self.entry.purpose() };
        let object = self.preflight.installation.engine.read(purpose, &self.entry).await?;
        Ok(object.map(|object| Live::of(&self.entry.id, object)))
    }

    async fn check(&self, live: Option<Live>, checked: &mut ObjectReport) -> Result<(), Failure> {
        let Preflight { setting, installation, revision, inventory, ref addresses, .. } = *self.preflight;
        let (declared, live, direction) = (self.declared, live.as_ref(), setting.route.direction());
        let owner = &installation.engine.owner;
        checked.is_others = self.entry.id.class() != Class::Namespace
            && live.is_some_and(|live| owner.shares(&live.seen) && !owner.owns(&live.seen));
        // A CRD's interim variant is the first that is written, and the only one that the API server accepts by now.
        let variant = if self.entry.id.class() == Class::Crd { Variant::Interim } else { Variant::Final };
        let (intent, opened) = (Intent::Rollout, &BTreeSet::new());
        let object = Object { installation, inventory, declared, variant, intent, direction, opened };
        let (mut desired, decision) = match object.decide(&self.entry, live).await {
            Err(problem) if problem.reason == Reason::Conflict => return self.conflict(problem, live, checked).await,
            decided => decided?,
        };
        self.plan(&decision, live, checked);
        checked.stake = live
            .and_then(|live| live.object.as_ref())
            .map(|object| Stake::of(&self.entry.id, object))
            .unwrap_or_default();
        desired.entry.privileged = checked.entry.privileged;
        let mut decision = Decision { privileged: checked.entry.privileged, ..decision };
        let is_written = matches!(decision.claim, Claim::Create | Claim::Adopt | Claim::Change);
        if !is_written && !matches!(decision.change, Change::Label(_)) {
            return Ok(());
        }
        if self.crd_step.is_some() {
            let object = live.and_then(|live| live.object.as_ref()).filter(|_| setting.detail == Detail::Full);
            if let (Some(step), Some(object)) = (&mut checked.step, object) {
                step.changes = apply::untried_changes(&installation.engine, &desired, object);
            }
            return Ok(());
        }
        if let Some(crd) = live.and_then(|live| live.object.as_ref()).filter(|_| decision.alters_crd(&self.entry)) {
            // The check may take minutes, and passes wait for this memory.
            *self.memory.lock() = None;
            crds::check_data(self.preflight, &desired, Crd(crd), checked).await?;
        }
        addresses.check(installation, revision, &self.entry, live, &mut decision.change).await?;
        match checked.entry.is_left_behind() {
            true => Ok(()),
            false if matches!(decision.change, Change::Create(_)) && self.preflight.is_cleared(&self.entry.id) => {
                Ok(())
            }
            false if self.lacks_namespace() => self.try_elsewhere(desired, decision).await,
            false => self.try_out(&desired, live, decision, checked).await,
        }
    }

    fn plan(&self, decision: &Decision, live: Option<&Live>, checked: &mut ObjectReport) {
        let (entry, owner) = (&self.entry, &self.preflight.installation.engine.owner);
        let is_crd = entry.id.class() == Class::Crd;
        checked.unlisted = live.is_some_and(|live| owner.owns(&live.seen))
            && decision.claim != Claim::Adopt
            && self.preflight.inventory.entry(&entry.id).is_none();
        // Only the inventory proves that an installation made a CRD.
        checked.entry.privileged = decision.privileged && (!is_crd || decision.claim == Claim::Create || entry.applied);
        match (&decision.change, decision.claim) {
            (Change::Borrow, _) => {
                if is_crd && !entry.is_borrowed() {
                    checked.plan(StepAction::Keep, Some("the cluster's copy is newer, and is used as it is".into()));
                }
                checked.entry.turn(Standing::Borrowed)
            }
            (_, Claim::Yield) => checked
                .plan(StepAction::Keep, Some("another owner's copy covers this one, and is used as it is".into())),
            (_, Claim::Outvoted) => checked.plan(StepAction::Keep, Some("its other owners keep it as it is".into())),
            (Change::Label(_), _) => checked.plan(StepAction::Update, None),
            (_, Claim::Join) => checked.plan(StepAction::Update, Some("only gains this owner's label".into())),
            (_, claim) => {
                if let Some(action) = claim.action() {
                    checked.plan(action, None);
                }
            }
        }
    }

    async fn conflict(&self, problem: Problem, live: Option<&Live>, checked: &mut ObjectReport) -> Result<(), Failure> {
        let Preflight { setting, installation, inventory, .. } = *self.preflight;
        let Some((live, object)) = live.and_then(|live| Some((live, live.object.as_ref()?))) else {
            return Err(problem.into());
        };
        if setting.route.returns() && self.entry.id.class() == Class::Crd && !live.seen.owners.is_empty() {
            checked.entry.privileged = false;
            checked.keep_live();
            return Ok(());
        }
        let voters = voters::owners(installation, inventory, &self.entry, Some(live)).await?.voters;
        // A newcomer has nothing to announce: it has no vote until it owns the object.
        checked.has_stranger = installation.engine.owner.owns(&live.seen) && voters.iter().any(|voter| !voter.known);
        checked.conflict = Some(ownership_fingerprint(object));
        Err(problem.into())
    }

    async fn try_out(
        &self,
        desired: &Desired<'_>,
        live: Option<&Live>,
        decision: Decision,
        checked: &mut ObjectReport,
    ) -> Result<(), Failure> {
        let (setting, id) = (self.preflight.setting, &self.entry.id);
        let preview = apply::dry_run(&setting.installation.engine, desired, live, decision, setting.detail).await?;
        match preview.obstacle {
            Some(Obstacle::Irreplaceable(_)) if setting.route.returns() && id.class() == Class::Crd => {
                checked.keep_live();
                return Ok(());
            }
            Some(Obstacle::Irreplaceable(why)) => {
                let way_out = "patch the field back, or delete the object yourself";
                let message = format!("{id}: {why}, and this object is never replaced; {way_out}");
                return Err(Problem::invalid(message).into());
            }
            Some(Obstacle::Refused(error)) if !self.is_cured_by_revision(&error) => {
                return Err(Failure::Refused(error));
            }
            _ => {}
        }
        checked.entry.leftovers = preview.leftovers.map(Box::new);
        if let Some(why) = preview.replaced_for {
            checked.plan(StepAction::Replace, Some(why));
            checked.entry.done = false;
        }
        if let Some(step) = &mut checked.step {
            step.note = step.note.take().into_iter().chain(preview.notes).reduce(|a, b| format!("{a}; {b}"));
            step.changes = preview.changes;
        }
        Ok(())
    }

    /// In a stand-in for a namespace that does not exist yet, only the object's shape and an escalation can be judged.
    async fn try_elsewhere(&self, mut desired: Desired<'_>, mut decision: Decision) -> Result<(), Failure> {
        let setting = self.preflight.setting;
        // Many webhooks look at Deployments, and one that is down would refuse it in any namespace.
        let is_unopposed = self.entry.id.class() != Class::Workload
            || self.preflight.clearance.as_ref().is_some_and(|given| given.is_given());
        if self.declared.routine && is_unopposed && !setting.installation.engine.owner.scoped {
            return Ok(());
        }
        desired.entry.id.namespace = STAND_IN_NAMESPACE.into();
        if let Change::Create(body) = &mut decision.change {
            body.put(&["metadata", "namespace"], STAND_IN_NAMESPACE);
        }
        use ErrorKind::*;
        let is_excused = |error: &Error| {
            matches!(error.kind(), Forbidden | Denied | OverQuota | AccountMissing | NotFound | Refused)
                || self.is_cured_by_revision(error)
        };
        match apply::dry_run(&setting.installation.engine, &desired, None, decision, setting.detail).await {
            Ok(DryRun { obstacle: Some(Obstacle::Refused(error)), .. }) if !is_excused(&error) => {
                Err(Failure::Refused(error))
            }
            Ok(_) | Err(Failure::Raced(_)) => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    /// Whether a dry run failed only for lack of something that the revision itself brings.
    fn is_cured_by_revision(&self, error: &Error) -> bool {
        let (Preflight { revision, inventory, .. }, id) = (self.preflight, &self.entry.id);
        let binds_own_role = || revision.get(&permissions::role_of(id, &self.declared.body())).is_some();
        let known =
            revision.objects.iter().map(|object| &object.id).chain(inventory.entries.iter().map(|entry| &entry.id));
        is_own_webhook(error, known)
            || id.class() == Class::Binding && error.kind() == ErrorKind::NotFound && binds_own_role()
            || error.kind() == ErrorKind::AccountMissing
    }
}
