//! Keeping the newest release in the record equal to what the spec asks for. A job does the fetching.

use super::{
    children,
    ledger::{FleetStore, Ledger},
};
use crate::{
    api::{FleetSpec, Outcome, ResolvedSource},
    context::{Follower, View},
    fleet::resolve::{self, Basis, CopyStore, Request},
    install::ranges,
    manifest::Digest,
    problem::{Problem, Result},
    runtime::{backoff::Backoff, jobs::Job},
    source::copies::Copy,
    store::{FleetRecord, PastRelease, Resolution},
};
use jiff::Timestamp;
use serde_json::json;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

#[derive(Default)]
pub struct Releaser {
    follower: Option<Arc<Follower>>,
    attempt: Option<Attempt>,
}

/// At making the release for some inputs.
struct Attempt {
    inputs: Digest,
    job: Option<Job<(PastRelease, Resolution)>>,
    /// It is reported while the next job runs, or status would flap at every retry.
    failure: Option<Problem>,
    retry_at: Option<Instant>,
    backoff: Backoff,
}

impl Releaser {
    /// Fails, with what to report, until the newest release is the spec's.
    pub async fn keep(&mut self, view: &View, spec: &FleetSpec, ledger: &mut Ledger) -> Result<()> {
        self.follower = resolve::follow(view, spec, self.follower.take())?;
        let resolved = ledger.record.resolved.clone().unwrap_or_default();
        let request = Request::of(view, spec, self.follower.as_deref(), &resolved).await;
        let request = request.inspect_err(|_| self.attempt = None)?;
        let is_whole =
            |past: &PastRelease| past.copies.iter().chain([&past.stored.into()]).all(|copy| ledger.store.has(copy));
        if resolved.inputs == request.inputs && ledger.record.history.first().is_some_and(is_whole) {
            self.attempt = None;
            return Ok(());
        }
        let inputs = request.inputs;
        let attempt = self.attempt.take().filter(|attempt| attempt.inputs == inputs);
        let fresh = || Attempt { inputs, job: None, failure: None, retry_at: None, backoff: Backoff::default() };
        let attempt = self.attempt.insert(attempt.unwrap_or_else(fresh));
        match attempt.job.as_mut().map(Job::take) {
            Some(Some(Ok((release, resolved)))) => {
                self.attempt = None;
                let mut next = FleetRecord { resolved: Some(resolved), ..ledger.record.clone() };
                next.begin(release);
                ledger.commit(next).await?;
                return ledger.prune().await;
            }
            Some(Some(Err(problem))) => {
                let delay = attempt.backoff.next(Duration::from_secs(1), Duration::from_secs(60));
                (attempt.job, attempt.failure, attempt.retry_at) = (None, Some(problem), Some(Instant::now() + delay));
            }
            None if attempt.retry_at.is_none_or(|at| at <= Instant::now()) => {
                let make =
                    make_release(request, Basis { adopted: adopted_sources(ledger), resolved }, ledger.store.clone());
                (attempt.job, attempt.retry_at) = (Some(Job::spawn(&view.trigger, |_| make)), None);
            }
            _ => {}
        }
        Err(attempt.failure.clone().unwrap_or_else(|| Problem::progressing("fetching its sources")))
    }

    pub fn retry_in(&self) -> Option<Duration> {
        Some(self.attempt.as_ref()?.retry_at?.saturating_duration_since(Instant::now()))
    }

    /// Tries again now, and asks the repository too.
    pub fn hurry(&mut self) {
        self.attempt.iter_mut().for_each(|attempt| attempt.retry_at = None);
        self.follower.iter().for_each(|follower| follower.hurry());
    }

    /// A version of the chart past `taken`. `None` until the repository has answered.
    pub fn available(&self, taken: Option<&str>) -> Option<Option<String>> {
        self.follower.as_ref().map_or(Some(None), |follower| Some(ranges::newer(&follower.versions()?, taken)))
    }

    pub fn repository_failure(&self) -> Option<String> {
        Some(format!("new versions cannot be looked for: {}", self.follower.as_ref()?.failure()?))
    }
}

/// What the sources resolved to for an installation that the fleet made before it had releases.
fn adopted_sources(ledger: &Ledger) -> Option<Vec<ResolvedSource>> {
    if ledger.record.resolved.is_some() {
        return None;
    }
    let children = children::of(&ledger.store.context, &ledger.store.fleet);
    children.values().find(|(_, child)| child.release().is_none()).map(|(_, child)| child.status.sources.clone())
}

/// Fetches and stores a release.
async fn make_release(request: Request, basis: Basis, mut store: FleetStore) -> Result<(PastRelease, Resolution)> {
    let (release, resolved) = request.resolve(&store.fleet.clone(), &basis, &mut store).await?;
    let stored = Copy::of_bytes(json!(release).to_string().into_bytes());
    store.put(&stored).await?;
    let past = PastRelease {
        id: release.id,
        stored: stored.content,
        copies: release.copies.iter().map(|copy| copy.content.clone()).collect(),
        version: release.version(),
        started: Timestamp::now(),
        outcome: Outcome::Started,
    };
    Ok((past, resolved))
}
