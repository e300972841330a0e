//! Taking the steps of a rollout, a repair or an uninstall. With nothing to do, it makes no request.

use super::{
    gates::Gates,
    left_behind::{self, LeftBehind},
    stages::{StageWriter, Transitions},
    steps::{self, Checks, Gate, Step, Webhooks, Writes},
    webhooks::Opened,
};
use crate::{
    api::{Counts, Reason},
    apply::{Entry, Fate, Standing, Variant},
    cluster::Purpose,
    install::{
        guard,
        hooks::HookRunner,
        inject::{ca_bundles, certificates},
        installation::Installation,
        ledger::Ledger,
        proof::CheckRunner,
        removal::{
            objects,
            occasion::{CrdJobs, Occasion},
            registered,
        },
        resolve::current::CurrentRevision,
        state,
    },
    manifest::{Class, Digest, Injection, Moment, Revision, Stage, Teardown},
    memory::Reserved,
    problem::Result,
    progress::{Progress, done},
    runtime::jobs::Jobs,
    store::{CheckStage, Inventory},
};
use jiff::Timestamp;

/// What the steps of one revision remember between passes. All of it can be learned again after a restart.
#[derive(Default)]
pub struct Runner {
    revision: CurrentRevision,
    gates: Gates,
    opened: Opened,
    left_behind: LeftBehind,
    /// The generation of the spec, and the inputs last checked, that the jobs were started under.
    spec: (i64, Option<Digest>),
    /// A job that waits for a snapshot in a file does not learn of one.
    snapshot_saved: Option<Timestamp>,
    transitions: Transitions,
    crd_jobs: CrdJobs,
    checks: CheckRunner,
    pub snapshot_job: Jobs<(), ()>,
}

impl Runner {
    /// A newer spec cancels the jobs, and so does the check of newer content. Each starts again if it is still due.
    pub fn follow_spec(&mut self, installation: &Installation, checked_inputs: Option<Digest>) {
        let spec = (installation.summary.meta.generation, checked_inputs);
        if std::mem::replace(&mut self.spec, spec) != spec {
            (self.transitions, self.crd_jobs, self.snapshot_job) = Default::default();
            installation.memory.engine.contests.clear();
        }
        let saved = installation.summary.meta.snapshot_saved;
        if std::mem::replace(&mut self.snapshot_saved, saved) != saved {
            (self.transitions, self.snapshot_job) = Default::default();
        }
    }

    /// Turns to a revision that has just begun. The webhooks stay open, since it may be the fix.
    pub fn begin(&mut self, installation: &Installation, revision: Reserved<Revision>) {
        *self = Self {
            opened: std::mem::take(&mut self.opened),
            spec: self.spec,
            snapshot_saved: self.snapshot_saved,
            ..Self::default()
        };
        self.revision.set(revision);
        installation.memory.engine.contests.clear();
        installation.memory.tripwires.clear();

        // A rebuilt inventory learns its yielded fields only from a read.
        installation.memory.forget_verified();
    }

    pub fn count(&self, installation: &Installation, inventory: &Inventory) -> Counts {
        self.gates.count(installation, inventory)
    }

    /// Takes the current revision as far as it can go now.
    pub async fn roll_out(&mut self, ledger: &mut Ledger<'_>) -> Result<Progress> {
        ledger.add_finalizer().await?;
        let is_due = ledger.check_run().is_some_and(|run| run.stage != CheckStage::Passed);
        let checks = if is_due { Checks::Due } else { Checks::Clear };
        done!(self.take_in_order(ledger, steps::rollout(self.webhooks(), checks)).await?);
        ledger.commit(state::complete(ledger)).await.map(Progress::Done)
    }

    /// Restores whatever has drifted, and tells whether all is in place and ready.
    pub async fn repair(&mut self, ledger: &mut Ledger<'_>) -> Result<Progress> {
        let installation = ledger.installation;
        ledger.add_finalizer().await?;
        let variant = if ledger.is_complete() { Variant::Final } else { Variant::Interim };
        let restored = self.take_all(ledger, steps::repair(variant, self.webhooks())).await;
        let ready = self.take(ledger, Step::Await(Gate::Workloads)).await;
        let again = match (&restored, &ready) {
            (Ok(Progress::Done(())), Ok(Progress::Done(()))) => {
                !installation.summary.meta.deleting && !std::mem::take(&mut self.opened.0).is_empty()
            }
            (Ok(Progress::Done(())), _) => forget_lost_pull_secrets(ledger).await,
            _ => false,
        };
        if again {
            installation.view.trigger.wake();
        }
        let saved = ledger.commit_edits().await;
        done!(restored?);
        done!(ready?.because(Reason::WorkloadUnavailable));
        let healthy = self.take(ledger, Step::Await(Gate::Health)).await;
        saved.and(healthy).map(|healthy| healthy.because(Reason::Unhealthy))
    }

    /// Keeps what a rollout has brought in so far, and takes it no further.
    pub async fn repair_so_far(&mut self, ledger: &mut Ledger<'_>) {
        // The rollout reports a failure when it comes to that object.
        if let Err(problem) = self.take_all(ledger, steps::repair_so_far()).await {
            let problem = ledger.installation.engine.notes.secrets.hide(&problem.message);
            tracing::warn!(%problem, "cannot repair an object during a rollout");
        }
    }

    fn webhooks(&self) -> Webhooks {
        if self.opened.0.is_empty() { Webhooks::AsDeclared } else { Webhooks::Opened }
    }

    /// Frees what the next pass does not need.
    pub fn end_pass(&mut self, installation: &Installation, inventory: &Inventory, is_done: bool) {
        let memory = &installation.memory;
        let time_left = inventory.time_left(installation.spec().timeout(), Timestamp::now());
        if time_left.is_some_and(|left| !left.is_zero()) {
            self.revision.put_aside()
        } else {
            self.revision.unload()
        }
        memory.engine.censuses.forget_old();
        if is_done {
            memory.engine.censuses.clear();
            memory.tripwires.clear();
            (self.transitions, self.crd_jobs) = Default::default();
        }
    }

    pub async fn take_in_order(&mut self, ledger: &mut Ledger<'_>, steps: Vec<Step>) -> Result<Progress> {
        for step in steps {
            done!(self.take(ledger, step).await?);
        }
        Ok(Progress::DONE)
    }

    /// Reports the first failure, or else the first wait.
    async fn take_all(&mut self, ledger: &mut Ledger<'_>, steps: Vec<Step>) -> Result<Progress> {
        let mut worst = Ok(Progress::DONE);
        for step in steps {
            match (self.take(ledger, step).await, &worst) {
                (outcome @ Err(_), Ok(_)) | (outcome, Ok(Progress::Done(()))) => worst = outcome,
                _ => {}
            }
        }
        worst
    }

    async fn take(&mut self, ledger: &mut Ledger<'_>, step: Step) -> Result<Progress> {
        let installation = ledger.installation;
        match step {
            Step::RenewCertificates => certificates::renew(ledger).await.map(Progress::Done),
            Step::RestoreGuard => guard::restore(installation, ledger).await.map(Progress::Done),
            Step::Apply(stage, variant, writes) => {
                let is_beside_hooks = writes == Writes::Rollout && ledger.hooks_under_way().is_some();
                let writes = if is_beside_hooks { Writes::BesideHooks } else { writes };
                self.writer(installation).write(ledger, stage, variant, writes).await
            }
            Step::TryForeignResources => {
                let mut writer = self.writer(installation);
                drop(writer.write(ledger, Stage::ForeignResources, Variant::Final, Writes::Rollout).await);
                Ok(Progress::DONE)
            }
            Step::EndDeferral(direction) => left_behind::end_deferral(ledger, direction).await,
            Step::Await(Gate::Aggregation) => self.gates.aggregation(installation, ledger, &self.revision).await,
            Step::Await(Gate::Workloads) => self.gates.workloads(ledger).await,
            Step::Await(Gate::Health) => self.gates.answers.await_rules(installation, ledger).await,
            Step::Await(Gate::Readable) => self.left_behind.check_readable(installation, ledger).await,
            Step::Await(gate @ (Gate::CrdsAccepted | Gate::CrdsOfHooks | Gate::CrdsEstablished)) => {
                self.gates.crds(ledger, gate).await
            }
            Step::ResumeHooks => match ledger.hooks_under_way() {
                Some(moment) if state::hooks::may_await_resources(ledger) => {
                    self.hooks(installation).advance(ledger, moment).await.map(|_| Progress::DONE)
                }
                Some(moment) => self.hooks(installation).advance(ledger, moment).await,
                None => Ok(Progress::DONE),
            },
            Step::Hooks(moment) => self.run_hooks(ledger, moment).await,
            Step::OverdueHooks => self.start_overdue_hooks(ledger).await,
            Step::Check => self.checks.advance(ledger, self.hooks(installation)).await,
            Step::RecordCaBundles => ca_bundles::record(ledger, &self.revision).await,
            Step::GiveUpHookObjects => ledger.commit(state::give_up_hook_objects(ledger)).await.map(Progress::Done),
            Step::KeepConversionServices => left_behind::keep_conversion_services(ledger).await.map(Progress::Done),
            Step::MakeWay => self.remove(ledger, |entry| entry.has_fate(Fate::DeleteFirst), Occasion::Prune).await,
            Step::Prune(phase) => self.remove(ledger, in_phase(phase), Occasion::Prune).await,
            Step::CloseWebhooks => {
                self.opened.0.clear();
                Ok(Progress::DONE)
            }
            Step::GiveUp(last) => ledger.commit(state::give_up(ledger, last)).await.map(Progress::Done),
            Step::Remove(phase, policy) => self.remove(ledger, in_phase(phase), Occasion::Uninstall(policy)).await,
            Step::RemoveRegisteredWebhooks(policy) => registered::remove(installation, ledger, policy).await,
        }
    }

    async fn start_overdue_hooks(&mut self, ledger: &mut Ledger<'_>) -> Result<Progress> {
        let installation = ledger.installation;
        if ledger.post_hooks_due().is_none()
            || !self.gates.unready.as_ref().is_some_and(|pods| pods.are_hooks_overdue(installation.spec().timeout()))
        {
            return Ok(Progress::DONE);
        }
        // Under Helm the hooks would find these. But none may slip past a webhook that still fails open.
        if ledger.declared().all(|entry| entry.id.class() != Class::Webhook) {
            drop(
                self.writer(installation).write(ledger, Stage::CustomResources, Variant::Final, Writes::Rollout).await,
            );
        }
        self.run_hooks(ledger, Moment::AfterRollout).await
    }

    async fn run_hooks(&self, ledger: &mut Ledger<'_>, moment: Moment) -> Result<Progress> {
        let installation = ledger.installation;
        let is_due = ledger.hook_run(moment).is_some_and(|run| run.ended.is_none());
        done!(self.hooks(installation).advance(ledger, moment).await?);
        if is_due && moment == Moment::AfterRollout {
            // The earlier steps restore what these hooks have changed or deleted.
            installation.view.trigger.wake();
            return Ok(Progress::waiting("the hooks have run"));
        }
        Ok(Progress::DONE)
    }

    pub fn hooks<'h>(&'h self, installation: &'h Installation) -> HookRunner<'h> {
        HookRunner { installation, revision: &self.revision }
    }

    fn writer<'w>(&'w mut self, installation: &'w Installation) -> StageWriter<'w> {
        let Self { revision, transitions, opened, gates, left_behind, .. } = self;
        StageWriter { installation, revision, transitions, opened, gates, left_behind }
    }

    async fn remove(
        &mut self,
        ledger: &mut Ledger<'_>,
        is_due: impl Fn(&Entry) -> bool,
        occasion: Occasion,
    ) -> Result<Progress> {
        let (progress, failures) = done!(objects::remove_all(ledger, &self.crd_jobs, occasion, is_due).await?);
        let mut first = None;
        for (entry, failure) in failures {
            let problem = self.opened.after_removal(ledger, &entry, failure);
            let stays = occasion == Occasion::Prune
                && self.left_behind.gives_way(ledger, &entry, Variant::Final, &problem).await?;
            first = first.or((!stays).then_some(problem));
        }
        first.map_or(Ok(progress), Err)
    }
}

fn in_phase(phase: Teardown) -> impl Fn(&Entry) -> bool {
    move |entry| entry.teardown() == phase
}

/// A borrowed pull secret is not watched, so it is looked for when pods are in trouble. Returns whether one is gone.
async fn forget_lost_pull_secrets(ledger: &mut Ledger<'_>) -> bool {
    let is_borrowed = |entry: &&Entry| entry.is_borrowed() && entry.injection == Some(Injection::CopiedSecret);
    let mut any = false;
    for mut entry in ledger.entries.iter().filter(is_borrowed).cloned().collect::<Vec<_>>() {
        if let Ok(None) = ledger.installation.engine.read(Purpose::Observe, &entry).await {
            entry.turn(Standing::Settled);
            ledger.update(entry);
            any = true;
        }
    }
    any
}
