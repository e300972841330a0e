//! Making the release that the spec asks for, whenever that is not the newest in the record. A job does the fetching.

use crate::{
    api::FleetSpec,
    context::{Follower, View},
    fleet::{
        FleetMember, FleetStore,
        releases::resolve::{self, ReleaseRequest},
    },
    install::{author, ranges},
    manifest::Digest,
    problem::{Problem, Result},
    resources::Meta,
    runtime::{backoff::Backoff, jobs::Job},
    source::copies::Copy,
    store::{FleetRecord, PastRelease, Resolution, history::Authorship},
};
use serde_json::json;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

#[derive(Default)]
pub struct Releaser {
    follower: Option<Arc<Follower>>,
    attempt: ReleaseAttempt,
}

/// At making the release for some inputs.
#[derive(Default)]
struct ReleaseAttempt {
    inputs: Digest,
    job: Option<Job<(PastRelease, Resolution)>>,
    /// It is reported while the next job runs, or status would flap at every retry.
    failure: Option<Problem>,
    retry_at: Option<Instant>,
    backoff: Backoff,
}

impl Releaser {
    /// The record to store once a new release is made, or `None` if the newest is the spec's. Fails meanwhile, with what to report.
    pub async fn poll(
        &mut self,
        view: &View,
        (meta, spec): (&Meta, &FleetSpec),
        placed: impl Iterator<Item = FleetMember>,
        store: &FleetStore,
    ) -> Result<Option<FleetRecord>> {
        self.follower = resolve::follow(view, spec, self.follower.take())?;
        let (record, follower) = (&store.record, self.follower.as_deref());
        // Every return but the last ends the attempt.
        let mut attempt = std::mem::take(&mut self.attempt);
        let request = ReleaseRequest::of(view, spec, placed, follower, store).await?;
        let is_whole = record.history.first().is_some_and(|newest| newest.contents().all(|copy| store.has(&copy)));
        if is_whole && record.resolved.as_ref().is_some_and(|resolved| resolved.inputs == request.inputs) {
            return Ok(None);
        }
        if attempt.inputs != request.inputs {
            attempt = ReleaseAttempt { inputs: request.inputs, ..ReleaseAttempt::default() };
        }
        match attempt.job.as_mut().map(Job::take) {
            Some(Some(Ok((release, resolved)))) => {
                let mut next = FleetRecord { resolved: Some(resolved), ..record.clone() };
                let last = record.history.first().map(|past| Authorship::of(past.author.as_deref(), past.started));
                let has_other_version = record.history.first().is_some_and(|past| past.version != release.version);
                let content = Digest::of(&(&spec.template, &spec.overrides));
                let author =
                    author::of_change(view, meta, content, &spec.template, last.as_ref(), has_other_version).await;
                next.begin(PastRelease { author: Some(Box::new(author)), ..release });
                return Ok(Some(next));
            }
            Some(Some(Err(problem))) => {
                let delay = attempt.backoff.next(Duration::from_secs(1), Duration::from_secs(60));
                (attempt.job, attempt.failure, attempt.retry_at) = (None, Some(problem), Some(Instant::now() + delay));
            }
            None if attempt.retry_at.is_none_or(|at| at <= Instant::now()) => {
                let make = make_release(request, store.clone());
                (attempt.job, attempt.retry_at) = (Some(Job::spawn(&view.trigger, |_| make)), None);
            }
            _ => {}
        }
        self.attempt = attempt;
        Err(self.attempt.failure.clone().unwrap_or_else(|| Problem::progressing("fetching its sources")))
    }

    pub fn retry_in(&self) -> Option<Duration> {
        Some(self.attempt.retry_at?.saturating_duration_since(Instant::now()))
    }

    /// Tries again now, and asks the repository too.
    pub fn hurry(&mut self) {
        self.attempt.retry_at = None;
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

/// Fetches and stores a release.
async fn make_release(request: ReleaseRequest, mut store: FleetStore) -> Result<(PastRelease, Resolution)> {
    let (release, resolved) = request.resolve(&mut store).await?;
    let stored = Copy::of_bytes(json!(release).to_string().into_bytes());
    store.put(&stored).await?;
    let past = PastRelease {
        copies: release.copies.iter().map(|copy| copy.content.clone()).collect(),
        version: release.version(),
        ..PastRelease::new(release.id, stored.content)
    };
    Ok((past, resolved))
}
