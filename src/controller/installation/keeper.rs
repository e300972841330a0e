//! Which revision runs, what holds the next one back, and when that is decided anew.

use super::{
    retry::{delays, times_out},
    status::{Report, Subject},
};
use crate::{
    api::{Counts, Phase, Reason},
    apply::Entry,
    install::{
        self, Admission, Hold, Installation, Ledger, Outcome, Work, rebuild,
        resolve::request,
        rollout::Runner,
        state::{self, Departure, clock::Attention},
        uninstall,
    },
    manifest::Injection,
    problem::{Problem, Result},
    progress::Progress,
    resources::State,
    runtime::{backoff::Backoff, workers::timer_towards},
    store::Inventory,
};
use jiff::Timestamp;
use std::time::{Duration, Instant};

/// How long a job that says what it is doing may run before status shows that.
const REPORT_ACTIVITY: Duration = Duration::from_secs(1);
/// The same for a job that does not. Most checks end sooner, and cost no status write of their own.
const REPORT_ANY_JOB: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Keeper {
    admission: Admission,
    runner: Runner,
    /// The generation that was last looked at. `None` has the spec looked at anew.
    decided: Option<i64>,
    held: Option<Refusal>,
    /// The rollout had timed out at the end of the last pass.
    overdue: bool,
    attention: Attention,
}

/// A refusal, kept so that a repair does not repeat the checks behind it.
struct Refusal {
    hold: Box<Hold>,
    since: Instant,
    backoff: Backoff,
    retry_at: Option<Instant>,
}

impl Keeper {
    /// Begins the spec's revision if it may, and converges on whichever revision is then current.
    pub async fn keep(&mut self, installation: &Installation, ledger: &mut Ledger<'_>) -> Result<Report> {
        ledger.tick(self.attention).await?;
        self.attention = Attention::Unbroken;
        let is_due = self.is_due(installation);
        if (is_due || self.admission.work().is_some())
            && let Some(wait) = self.runner.await_hook(installation, ledger).await
        {
            (self.decided, self.admission, self.held) = Default::default();
            return Ok(self.report(installation, ledger, Some(wait.into())));
        }
        if is_due {
            if installation.is_unneeded(ledger) {
                self.decided = None;
                installation.view.installations().delete(&installation.name, &installation.summary.meta).await?;
                return Ok(Report::default());
            }
            self.decide(installation, ledger).await;
        } else {
            let outcome = self.admission.advance(installation, ledger).await;
            self.accept(installation, outcome);
        }
        self.runner.follow_spec(installation, self.admission.checked_inputs());
        let (was_complete, had_failure) = (ledger.is_complete(), ledger.abandoned.is_some());
        let trouble = self.converge(installation, ledger).await?;
        if had_failure && ledger.abandoned.is_none() {
            self.admission = Admission::default();
        }
        // The next step along a channel, the report of a rollback and the end of an announcement all wait for this.
        let awaited = had_failure || installation.spec().package().is_some() || !ledger.announced.is_empty();
        if !was_complete && ledger.is_complete() && awaited {
            self.decide(installation, ledger).await;
        }
        // Only a repair looks at whether the objects of a CRD that was left behind can be read.
        if !was_complete && ledger.is_complete() && ledger.declared().any(Entry::is_left_behind) {
            installation.view.trigger.wake();
        }
        if ledger.is_complete() && self.admission.work().is_none() {
            installation.rest(ledger);
        }
        let mut report = self.report(installation, ledger, trouble);
        if !installation.spec().pin_revision.is_empty() {
            report.pinned_content = request::declared_inputs(installation).await.ok();
        }
        Ok(report)
    }

    /// For a pass that could do nothing.
    pub fn interrupt(&mut self) {
        self.attention = Attention::Interrupted;
    }

    pub async fn uninstall(
        &mut self,
        installation: &Installation,
        ledger: &mut Ledger<'_>,
        departure: Departure,
    ) -> Result<Progress> {
        (self.admission, self.held) = Default::default();
        self.runner.follow_spec(installation, None);
        if ledger.current.is_none() && ledger.entries.is_empty() {
            let entries = rebuild::rebuild(installation).await?;
            ledger.warn_if_moved();
            ledger.commit(Inventory { entries, ..ledger.clone() }).await?;
        }
        let outcome = uninstall::perform(installation, ledger, &mut self.runner, departure).await;
        // What is still declared stays under repair: finalizers need their controller.
        if let Ok(Progress::Waiting(wait)) | Err(wait) = &outcome
            && ledger.current.is_some()
            && ledger.declared().next().is_some()
            && !installation.spec().suspend
            && !state::hooks::pauses_repair(ledger, wait.reason, Timestamp::now())
        {
            match ledger.awaits_first_hooks() {
                true => self.runner.repair_so_far(installation, ledger).await,
                false => drop(self.runner.repair(installation, ledger).await),
            }
        }
        self.runner.end_pass(installation, ledger, &outcome);
        outcome
    }

    fn is_due(&self, installation: &Installation) -> bool {
        let retry = self.held.as_ref().and_then(|held| held.retry_at).is_some_and(|at| at <= Instant::now());
        let opening = self.held.as_ref().and_then(|held| held.hold.opening);
        let retry = retry || opening.is_some_and(|opening| opening <= Timestamp::now());
        installation.view.trigger.take_stale() || retry || self.decided != Some(installation.summary.meta.generation)
    }

    async fn decide(&mut self, installation: &Installation, ledger: &mut Ledger<'_>) {
        let generation = installation.summary.meta.generation;
        let same_spec = self.decided.replace(generation) == Some(generation);
        // A refusal that is being checked again stands until the check ends.
        self.held = self.held.take().filter(|_| same_spec);
        if let Some(held) = &mut self.held {
            (held.retry_at, held.hold.opening) = (None, None);
        }
        let outcome = self.admission.restart(installation, ledger).await;
        self.accept(installation, outcome);
    }

    fn accept(&mut self, installation: &Installation, outcome: Option<Outcome>) {
        match outcome {
            None => {}
            Some(Outcome::Current) => self.held = None,
            Some(Outcome::Begun(revision)) => {
                self.held = None;
                self.runner.begin(installation, *revision);
            }
            Some(Outcome::Held(hold)) => {
                self.held = Some(Refusal::after(self.held.take(), hold, installation.spec().timeout()))
            }
        }
    }

    /// Returns why the current revision is not, or no longer, Ready.
    async fn converge(&mut self, installation: &Installation, ledger: &mut Ledger<'_>) -> Result<Option<State>> {
        if ledger.current.is_none() {
            return Ok(None);
        }
        ledger.add_finalizer().await?;
        let outcome = if ledger.is_complete() {
            self.runner.repair(installation, ledger).await
        } else if self.admission.work().is_some_and(|work| work.checks) {
            self.runner.pause(installation, ledger).await;
            return Ok(None);
        } else {
            self.runner.roll_out(installation, ledger).await
        };
        let trouble = match outcome {
            Ok(Progress::Done(())) => None,
            Ok(Progress::Waiting(wait)) => Some(State::from(wait)),
            Err(problem) => Some(State::from(problem)),
        };
        self.enforce_timeout(installation, ledger, trouble).await
    }

    async fn enforce_timeout(
        &mut self,
        installation: &Installation,
        ledger: &mut Ledger<'_>,
        trouble: Option<State>,
    ) -> Result<Option<State>> {
        let (spec, trigger) = (installation.spec(), &installation.view.trigger);
        let overdue = ledger.time_left(spec.timeout(), Timestamp::now()).is_some_and(|left| left.is_zero());
        // A release that came out during a rollout may be taken once that has timed out.
        if !std::mem::replace(&mut self.overdue, overdue) && overdue {
            trigger.invalidate();
        }
        let is_final = |trouble: &&State| match trouble.reason {
            Reason::HookFailed => true,
            Reason::UnsafeCRDChange | Reason::InvalidManifest => overdue,
            reason => overdue && times_out(reason),
        };
        let Some(last) = trouble.as_ref().filter(is_final) else {
            return Ok(trouble);
        };
        if let Some(abandoned) = state::abandon(ledger, spec, &last.message) {
            ledger.commit(abandoned).await?;
            trigger.invalidate();
        }
        // Whoever waits for the outcome must not take the failure for the last word.
        Ok(Some(match ledger.revision().and_then(|current| state::abandonment(ledger, spec, current)) {
            Some(failed) if !failed.is_stopped() => {
                State::new(Reason::Progressing, format!("rolling back revision {}: {}", failed.revision, last.message))
            }
            _ if times_out(last.reason) => timed_out(last, spec.timeout()),
            _ => last.clone(),
        }))
    }

    fn report(&self, installation: &Installation, inventory: &Inventory, trouble: Option<State>) -> Report {
        let (timeout, now) = (installation.spec().timeout(), Timestamp::now());
        let serves = inventory.declared().any(|entry| entry.injection == Some(Injection::Serves));
        let renewal = inventory
            .certificates
            .as_ref()
            .filter(|_| serves)
            .and_then(|issued| issued.renew_at.duration_since(now).try_into().ok());
        let mut report = Report {
            retry: trouble.as_ref().map(|trouble| trouble.reason),
            timers: [renewal, inventory.time_left(timeout, now).filter(|left| !left.is_zero())]
                .into_iter()
                .flatten()
                .collect(),
            objects: inventory.current.as_ref().map(|_| self.runner.count(installation, inventory)),
            inventory: Some(inventory.clone()),
            news: install::ranges::news(installation, inventory),
            degradation: trouble.clone().filter(|_| inventory.is_complete()),
            ..Report::default()
        };
        let besides = |state: State| match (&trouble, inventory.revision()) {
            (Some(trouble), Some(current)) => State::new(
                state.reason,
                format!("{}; meanwhile, revision {current}: {}", state.message, trouble.message),
            ),
            _ => state,
        };
        if let Some(Refusal { hold, since, retry_at, .. }) = &self.held {
            report.state = Some(besides(within(timeout, *since, hold.state.clone())));
            if let Some(lapse) = lapse_of_repair(inventory) {
                (report.objects, report.degradation) = (Some(Counts::default()), Some(lapse));
            }
            report.attempted = hold.version.clone().or_else(|| state::release_version(installation.spec(), None, None));
            (report.plan, report.resolved) = (hold.plan.clone(), hold.resolved.clone());
            report.timers.extend(retry_at.map(|at| at.saturating_duration_since(Instant::now())));
            report.timers.extend(hold.opening.map(|opening| timer_towards(opening, now)));
        } else if let Some(work) = self.admission.work() {
            report.state = activity(installation, work).map(|doing| besides(within(timeout, work.since, doing.into())));
            report.subject = Subject::Work;
            report.timers.push(REPORT_ACTIVITY);
        } else {
            let state = trouble.unwrap_or_else(|| installed(installation, inventory));
            (report.state, report.subject) = (Some(state), Subject::Current);
        }
        report
    }
}

impl Refusal {
    fn after(previous: Option<Self>, hold: Box<Hold>, timeout: Duration) -> Self {
        let reason = hold.state.reason;
        let previous = previous.filter(|previous| previous.hold.state.reason == reason);
        let (since, mut backoff) =
            previous.map_or_else(|| (Instant::now(), Backoff::default()), |held| (held.since, held.backoff));
        let watched =
            reason == Reason::Conflict && hold.tripwires.as_ref().is_some_and(|tripwires| tripwires.is_armed());
        let retry = delays(reason).filter(|_| !watched).map(|(first, most)| backoff.next(first, most));
        let deadline = timeout.checked_sub(since.elapsed()).filter(|_| times_out(reason));
        Self {
            hold,
            since,
            backoff,
            retry_at: retry.into_iter().chain(deadline).min().map(|delay| Instant::now() + delay),
        }
    }
}

/// What status says while the spec's revision is built and checked. `None` leaves it as it is.
fn activity(installation: &Installation, work: &Work) -> Option<Problem> {
    // After a restart, a refusal of this very spec stands until the check ends.
    let refused =
        matches!(installation.summary.phase(), Some(Phase::Failed | Phase::Pending | Phase::AwaitingApproval));
    let age = work.since.elapsed();
    let doing = work.activity().filter(|_| age >= REPORT_ACTIVITY);
    doing
        .or_else(|| (age >= REPORT_ANY_JOB).then(|| Problem::progressing("checking the new revision")))
        .filter(|_| !refused)
}

/// After its inventory was lost or restored, an installation repairs nothing until some revision begins.
fn lapse_of_repair(inventory: &Inventory) -> Option<State> {
    let last = inventory.history.first().filter(|_| inventory.current.is_none())?;
    let message = format!(
        "revision {} is not repaired, since its inventory is lost, out of date or for another cluster",
        last.revision
    );
    Some(State::new(Reason::RepairFailed, message))
}

fn within(timeout: Duration, since: Instant, state: State) -> State {
    if since.elapsed() > timeout && times_out(state.reason) { timed_out(&state, timeout) } else { state }
}

fn timed_out(last: &State, timeout: Duration) -> State {
    let message =
        format!("not finished after {}, and still retrying: {}", humantime::format_duration(timeout), last.message);
    State::new(Reason::TimedOut, message)
}

fn installed(installation: &Installation, inventory: &Inventory) -> State {
    let mut message =
        format!("{} objects are in place{}", inventory.declared().count(), state::remarks_on_kept(inventory));
    for (index, rule) in installation.spec().health.iter().enumerate() {
        if !inventory.declared().any(|entry| entry.id.matches(&rule.target)) {
            message += &format!("; health[{index}] matches no object");
        }
    }
    State::new(Reason::Installed, message)
}
