//! Performing the actions that `next_action` chooses, for one installation on one connection to its cluster.

mod attempt;
mod hold;
mod report;

use super::status::build::Report;
use crate::{
    api::{DATA_LOST, EventReason, UNGUARDED},
    cluster::{Cluster, guard::Lapse},
    install::{
        Installation, Ledger, Memory, guard, losses, ranges, rebuild,
        resolve::request::{self, Request},
        rollout::{Runner, retry},
        state::{self, Action, Candidacy, Departure, Extent, Facts, RecordState, Route, Track, Try, clock::Attention},
        uninstall,
    },
    manifest::Digest,
    problem::Result,
    progress::Progress,
    runtime::subscriptions::Trigger,
    store::Inventory,
};
use jiff::Timestamp;
use std::{
    mem::{replace, take},
    sync::{Arc, Weak},
    time::Instant,
};

/// What is remembered between passes. Dropping it cancels the jobs and ends the watches.
pub(super) struct Life {
    cluster: Weak<Cluster>,
    pub memory: Arc<Memory>,
    facts: Facts,
    /// By `Track`.
    attempts: [attempt::Attempt; 2],
    runner: Runner,
    last: LastPass,
}

#[derive(Default)]
struct LastPass {
    generation: Option<i64>,
    /// The inventory's resourceVersion at its end.
    inventory: Option<u64>,
    /// The last retry that everything has started over for.
    retry: Option<String>,
    /// The inputs of the last check that was started.
    checked: Option<Digest>,
    was_overdue: bool,
    attention: Attention,
}

pub(super) enum Ending {
    Report(Box<Report>),
    Suspended,
    Uninstalled,
}

impl Life {
    pub fn new(cluster: &Arc<Cluster>, trigger: Arc<Trigger>) -> Box<Self> {
        let (facts, attempts, runner, last) = Default::default();
        Box::new(Self { cluster: Arc::downgrade(cluster), memory: Memory::new(trigger), facts, attempts, runner, last })
    }

    pub fn is_on(&self, cluster: &Arc<Cluster>) -> bool {
        self.cluster.as_ptr() == Arc::as_ptr(cluster)
    }

    /// For a pass that could do nothing.
    pub fn interrupt(&mut self) {
        self.last.attention = Attention::Interrupted;
    }

    pub async fn pass(&mut self, installation: &Installation, departure: Option<Departure>) -> Result<Ending> {
        let meta = &installation.summary.meta;
        self.facts.start_pass();
        (self.facts.departure, self.facts.retry) = (departure, meta.retry.clone());
        if self.last.generation.replace(meta.generation) != Some(meta.generation) || departure.is_some() {
            self.start_over();
        }
        self.facts.is_stale |=
            installation.view.trigger.take_stale() || self.attempts.iter().any(attempt::Attempt::is_due);
        self.runner.follow_spec(installation, self.last.checked);
        if self.memory.engine.autoscalers.take_news() {
            self.memory.forget_verified();
        }
        let mut ledger = Ledger::new(installation);
        let ending = loop {
            self.collect_jobs(installation, &ledger).await;
            let action = state::next_action(installation.spec(), &ledger, &self.facts, Timestamp::now());
            if let Some(ending) = self.perform(action, &mut ledger).await.transpose() {
                break ending;
            }
        };
        if self.facts.record == RecordState::Sound {
            self.end_pass(installation, &ledger);
        }
        ending
    }

    /// `None` asks for the next action.
    async fn perform(&mut self, action: Action, ledger: &mut Ledger<'_>) -> Result<Option<Ending>> {
        let installation = ledger.installation;
        match action {
            Action::Suspend => return Ok(Some(Ending::Suspended)),
            Action::Open => self.open(ledger).await?,
            Action::Recover => {
                ledger.commit(rebuild::recover(installation, ledger).await?).await?;
                ledger.warn_if_moved();
                self.start_over();
                self.facts.record = RecordState::Sound;
            }
            Action::Retry => return self.retry(ledger).await,
            Action::Uninstall(departure) => {
                self.facts.steps = uninstall::perform(ledger, &mut self.runner, departure).await.into()
            }
            Action::FinishHooks => {
                self.facts.hooks =
                    self.runner.hooks(installation).await_work(ledger).await.map_or(Try::Done, Try::Stopped);
                if self.facts.hooks != Try::Done {
                    self.start_over();
                }
            }
            Action::Resolve => self.resolve(installation, ledger).await,
            Action::Retire => {
                self.start_over();
                installation.view.installations().delete(&installation.name, &installation.summary.meta).await?;
                return Ok(Some(Ending::Report(Box::default())));
            }
            Action::RollBack(id) => {
                self.facts.fallback = self.attempt(Track::Fallback).aim(Request::stored(id, Route::Fallback), ledger)
            }
            Action::Build(track) => self.facts[track] = self.attempt(track).build(installation, ledger),
            Action::Check(track) => self.check(track, installation, ledger),
            Action::Settle => {
                let candidacy = take(&mut self.facts.wanted);
                self.facts.wanted =
                    self.attempt(Track::Wanted).settle(ledger, candidacy).await.unwrap_or_else(Candidacy::Failed);
            }
            Action::Hold(track, verdict) => {
                let candidacy = take(&mut self.facts[track]);
                self.facts[track] =
                    self.attempt(track).hold(ledger, track, candidacy, verdict).await.unwrap_or_else(Candidacy::Failed);
            }
            Action::Begin(track) => self.begin(track, ledger).await,
            Action::Continue => {
                // Before the first CRD exists. The end of the pass reports a lapse.
                drop(guard::keep(installation, ledger).await);
                self.facts.steps = self.runner.roll_out(ledger).await.into();
                // The next step along a channel waits for a rollout to end or to time out, and so does an announcement.
                let is_overdue = ledger.is_overdue(installation.spec().timeout(), Timestamp::now());
                self.facts.is_stale |=
                    !replace(&mut self.last.was_overdue, is_overdue) && is_overdue || ledger.is_complete();
            }
            Action::Repair(Extent::Whole) => self.facts.repair = self.runner.repair(ledger).await.into(),
            Action::Repair(Extent::Written) => {
                self.runner.repair_so_far(ledger).await;
                self.facts.repair = Try::Done;
            }
            Action::Abandon(abandoned) => ledger.commit(state::abandon(ledger, abandoned)).await?,
            Action::Rest => return Ok(Some(self.rest(installation, ledger).await)),
        }
        Ok(None)
    }

    fn attempt(&mut self, track: Track) -> &mut attempt::Attempt {
        &mut self.attempts[track as usize]
    }

    /// Cancels the jobs and drops the holds of both tracks.
    fn start_over(&mut self) {
        (self.facts.wanted, self.facts.fallback) = Default::default();
        self.attempts.iter_mut().for_each(attempt::Attempt::cancel);
    }

    /// A job is taken up once the spec has been looked at, which may cancel it, and before the pass's first step.
    async fn collect_jobs(&mut self, installation: &Installation, inventory: &Inventory) {
        let Facts { record, is_stale, steps, repair, .. } = &self.facts;
        if (*record, *is_stale, steps, repair) == (RecordState::Sound, false, &Try::Untried, &Try::Untried) {
            for track in [Track::Wanted, Track::Fallback] {
                if let Some(candidacy) = self.attempt(track).collect(installation, inventory).await {
                    self.facts[track] = candidacy;
                }
            }
        }
    }

    async fn open(&mut self, ledger: &mut Ledger<'_>) -> Result<()> {
        ledger.open().await?;
        let is_leaving = self.facts.departure.is_some();
        let state = rebuild::judge(ledger.installation, ledger, self.last.inventory, is_leaving).await;
        if !is_leaving {
            ledger.tick(self.last.attention).await?;
        }
        (self.facts.record, self.last.attention) = (state, Attention::Unbroken);
        Ok(())
    }

    async fn retry(&mut self, ledger: &mut Ledger<'_>) -> Result<Option<Ending>> {
        let installation = ledger.installation;
        if let Progress::Waiting(wait) = retry::carry_out(ledger).await? {
            return Ok(Some(Ending::Report(Box::new(wait.into()))));
        }
        if replace(&mut self.last.retry, ledger.retried.clone()) != ledger.retried {
            self.start_over();
            (self.attempts, self.runner) = Default::default();
            ranges::hurry(installation);
            installation.engine.notes.tell(EventReason::Retrying, "asked to try again, with a fresh timeout".into());
        }
        Ok(None)
    }

    async fn resolve(&mut self, installation: &Installation, inventory: &Inventory) {
        self.facts.is_stale = false;
        self.attempts.iter_mut().for_each(attempt::Attempt::outdate);
        if matches!(self.facts.fallback, Candidacy::Held) {
            self.facts.fallback = Candidacy::Unknown;
        }
        let candidacy = match installation.is_unneeded(inventory) {
            true => Ok(Some(Candidacy::Unneeded)),
            false => Request::of(installation, inventory)
                .await
                .map(|request| self.attempt(Track::Wanted).renew(request, inventory)),
        };
        if let Some(candidacy) = candidacy.unwrap_or_else(|problem| Some(Candidacy::Failed(problem))) {
            self.facts.wanted = candidacy;
        }
    }

    fn check(&mut self, track: Track, installation: &Installation, inventory: &Inventory) {
        let candidacy = take(&mut self.facts[track]);
        self.facts[track] = self.attempt(track).check(installation, inventory, candidacy);
        self.last.checked = self.attempt(Track::Wanted).inputs().or(self.last.checked);
        self.runner.follow_spec(installation, self.last.checked);
    }

    async fn begin(&mut self, track: Track, ledger: &mut Ledger<'_>) {
        let candidacy = take(&mut self.facts[track]);
        match self.attempt(track).begin(ledger, candidacy).await {
            Ok(revision) => {
                self.facts.begun(track, revision.id);
                self.runner.begin(ledger.installation, revision);
                *self.attempt(Track::Fallback) = Default::default();
                self.attempt(Track::Wanted).end_job();
            }
            Err(problem) => self.facts[track] = Candidacy::Failed(problem),
        }
    }

    async fn rest(&mut self, installation: &Installation, inventory: &Inventory) -> Ending {
        let mut report = match (self.facts.departure, self.facts.steps.problem()) {
            (Some(_), None) => return Ending::Uninstalled,
            (Some(_), Some(wait)) => wait.clone().into(),
            (None, _) => self.report(installation, inventory).await,
        };
        report.snapshot =
            installation.view.newest_snapshot(&installation.name, &installation.engine.cluster, None).await.ok();
        report.alarms.extend(losses::review(installation, inventory).await.map(|message| (DATA_LOST, message)));
        if !inventory.entries.is_empty()
            && let Err(Lapse { cause, retry_at }) = guard::keep(installation, inventory).await
        {
            report.timers.push(retry_at.saturating_duration_since(Instant::now()));
            report
                .alarms
                .push((UNGUARDED, format!("nothing keeps its CRDs and namespace from being deleted: {cause}")));
        }
        Ending::Report(Box::new(report))
    }

    async fn report(&mut self, installation: &Installation, inventory: &Inventory) -> Report {
        let mut report = report::build(installation, inventory, &self.facts, &self.attempts);
        report.objects =
            report.objects.or(inventory.current.as_ref().map(|_| self.runner.count(installation, inventory)));
        if !installation.spec().pin_revision.is_empty() {
            report.pinned_content = request::declared_inputs(installation).await.ok();
        }
        report
    }

    /// Lets go of all that the next pass does not need.
    fn end_pass(&mut self, installation: &Installation, inventory: &Inventory) {
        self.last.inventory = Some(inventory.version);
        if state::fallback(installation.spec(), inventory, &self.facts, Timestamp::now()).is_none() {
            (self.facts.fallback, self.attempts[Track::Fallback as usize]) = Default::default();
        }
        let is_settled = inventory.is_complete() && self.facts.departure.is_none();
        self.runner.end_pass(installation, inventory, is_settled && self.facts.repair.problem().is_none());
        if is_settled && self.attempts.iter().all(|attempt| attempt.job().is_none()) {
            installation.rest(inventory);
        }
    }
}
