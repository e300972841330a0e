//! Why a revision does not begin, and when it is looked at again. It is kept so that a repair repeats no check.

use crate::{
    api::{Plan, Reason},
    cluster::Tripwires,
    controller::installation::schedule::delays,
    problem::Problem,
    runtime::{backoff::Backoff, workers::timer_towards},
    store::Resolved,
};
use jiff::Timestamp;
use std::time::{Duration, Instant};

pub(super) struct Hold {
    pub problem: Problem,
    /// Since when it has had this reason.
    pub since: Instant,
    pub plan: Option<Plan>,
    pub version: Option<String>,
    pub resolved: Option<Resolved>,
    backoff: Backoff,
    retry_at: Option<Instant>,
    /// When the window opens that it waits for.
    opening: Option<Timestamp>,
    /// They watch what holds it.
    _tripwires: Option<Tripwires>,
}

impl Hold {
    pub fn new(
        problem: Problem,
        opening: Option<Timestamp>,
        tripwires: Option<Tripwires>,
        previous: Option<Box<Self>>,
        timeout: Duration,
    ) -> Box<Self> {
        let reason = problem.reason;
        let previous = previous.filter(|previous| previous.problem.reason == reason);
        let (since, mut backoff) =
            previous.map_or_else(|| (Instant::now(), Backoff::default()), |held| (held.since, held.backoff));
        let is_watched = reason == Reason::Conflict && tripwires.as_ref().is_some_and(Tripwires::is_armed);
        let retry = delays(reason).filter(|_| !is_watched).map(|(first, most)| backoff.next(first, most));
        let deadline = timeout.checked_sub(since.elapsed()).filter(|_| reason.times_out());
        let retry_at = retry.into_iter().chain(deadline).min().map(|delay| Instant::now() + delay);
        Box::new(Self {
            problem,
            since,
            plan: None,
            version: None,
            resolved: None,
            backoff,
            retry_at,
            opening,
            _tripwires: tripwires,
        })
    }

    pub fn is_due(&self) -> bool {
        self.retry_at.is_some_and(|at| at <= Instant::now()) || self.opening.is_some_and(|at| at <= Timestamp::now())
    }

    pub fn stop_timers(&mut self) {
        (self.retry_at, self.opening) = (None, None);
    }

    pub fn timers(&self) -> impl Iterator<Item = Duration> {
        let retry = self.retry_at.map(|at| at.saturating_duration_since(Instant::now()));
        retry.into_iter().chain(self.opening.map(|opening| timer_towards(opening, Timestamp::now())))
    }
}
