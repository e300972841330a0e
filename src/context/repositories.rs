//! Asking chart repositories for new versions. Each has one task, however many installations follow it.

use crate::{
    problem::{Problem, Result},
    runtime::{self, WeakMap, backoff::Backoff, subscriptions::Trigger},
    source::{Fetcher, Listing, Repository},
};
use parking_lot::Mutex;
use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
pub struct Repositories(WeakMap<Key, Poll>);

/// With the resourceVersion of its Secret, so that a poll reads that only once.
type Key = (Repository, Option<u64>);

#[derive(Clone, PartialEq)]
pub struct Wish {
    pub key: Key,
    pub chart: String,
    pub interval: Duration,
}

/// One installation's interest in a repository. The poll ends with the last of these.
pub struct Follower {
    pub wish: Wish,
    trigger: Arc<Trigger>,
    poll: Arc<Poll>,
}

struct Poll {
    state: Arc<PollState>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct PollState {
    followers: Mutex<Vec<Weak<Follower>>>,
    joined: Notify,
    hurried: Notify,
    answer: watch::Sender<Polled>,
}

#[derive(Default)]
struct Polled {
    listing: Listing,
    /// Why the last request has failed. The listing is then the one before.
    failure: Option<Problem>,
}

impl Repositories {
    /// `trigger` is pulled whenever the chart's versions change, and when the repository fails or recovers.
    pub fn follow(&self, wish: Wish, trigger: Arc<Trigger>, fetcher: &Fetcher) -> Arc<Follower> {
        let poll = self.0.get_or_insert_with(wish.key.clone(), || {
            let state = Arc::<PollState>::default();
            let task = runtime::spawn(keep_polling(state.clone(), wish.key.0.clone(), fetcher.for_one_source()));
            Poll { state, _task: task }
        });
        let follower = Arc::new(Follower { wish, trigger, poll });
        follower.poll.state.followers.lock().push(Arc::downgrade(&follower));
        follower.poll.state.joined.notify_one();
        follower
    }
}

impl Follower {
    /// `None` until the repository has answered for this chart.
    pub fn versions(&self) -> Option<Arc<[Box<str>]>> {
        self.poll.state.answer.borrow().listing.charts.get(&self.wish.chart).cloned()
    }

    pub fn failure(&self) -> Option<Problem> {
        self.poll.state.answer.borrow().failure.clone()
    }

    /// Why there are no `versions` yet.
    pub fn lack(&self) -> Problem {
        let asking = || Problem::progressing(format!("asking for the versions of chart {}", self.wish.chart));
        self.failure().unwrap_or_else(asking)
    }

    /// Waits for the first answer.
    pub async fn listed(&self) -> Result<()> {
        let is_answered =
            |answer: &Polled| answer.failure.is_some() || answer.listing.charts.contains_key(&self.wish.chart);
        drop(self.poll.state.answer.subscribe().wait_for(is_answered).await);
        self.failure().map_or(Ok(()), Err)
    }

    /// Has the repository asked now.
    pub fn hurry(&self) {
        self.poll.state.hurried.notify_one();
    }
}

impl PollState {
    fn followers(&self) -> Vec<Arc<Follower>> {
        let mut followers = self.followers.lock();
        followers.retain(|follower| follower.strong_count() > 0);
        followers.iter().filter_map(Weak::upgrade).collect()
    }

    /// The charts that are wanted, and the shortest interval.
    fn wishes(&self) -> (BTreeSet<String>, Duration) {
        let followers = self.followers();
        let interval = followers.iter().map(|follower| follower.wish.interval).min().unwrap_or(Duration::from_secs(1));
        (followers.iter().map(|follower| follower.wish.chart.clone()).collect(), interval)
    }

    fn publish(&self, answer: Polled) {
        let old = self.answer.send_replace(answer);
        for follower in self.followers() {
            let has_changed = follower.versions().as_ref() != old.listing.charts.get(&follower.wish.chart);
            if has_changed || follower.failure().is_some() != old.failure.is_some() {
                follower.trigger.invalidate();
            }
        }
    }
}

async fn keep_polling(state: Arc<PollState>, repository: Repository, fetcher: Fetcher) {
    let mut backoff = Backoff::default();
    state.joined.notified().await;
    loop {
        let ((charts, interval), known) = (state.wishes(), state.answer.borrow().listing.clone());
        let retry = match fetcher.list(&repository, &charts, &known).await {
            Ok(listing) => {
                state.publish(Polled { listing, failure: None });
                backoff.reset();
                Duration::MAX
            }
            Err(problem) => {
                tracing::warn!(%problem, "cannot list a chart's versions");
                state.publish(Polled { listing: known, failure: Some(problem) });
                backoff.next(Duration::from_secs(1), interval)
            }
        };
        await_turn(&state, &charts, retry).await;
    }
}

/// Waits for the interval, or `at_most`, or until another chart is wanted.
async fn await_turn(state: &PollState, asked: &BTreeSet<String>, at_most: Duration) {
    let since = Instant::now();
    loop {
        let (charts, interval) = state.wishes();
        if !charts.is_subset(asked) {
            return;
        }
        tokio::select! {
            () = tokio::time::sleep_until(since + interval.min(at_most)) => return,
            () = state.hurried.notified() => return,
            () = state.joined.notified() => {}
        }
    }
}
