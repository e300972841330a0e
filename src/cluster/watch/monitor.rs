//! Whether a watch cache can be trusted, and what status says when it cannot.

use crate::{
    api::Reason,
    cluster::{Error, ErrorKind},
    manifest::Resource,
    problem::Problem,
    runtime::subscriptions::{Subscribers, Trigger},
};
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Freshness {
    /// The cache is being filled, and a reader may as well wait.
    Listing,
    /// The watch is open, and has missed nothing.
    Current,
    /// Waiting is of no use, but the cause may still pass by itself.
    Refused,
    /// It has not been current for so long that status must say so.
    Failing,
}

pub(super) enum Transition {
    Opened,
    Broke(Error),
    /// An attempt to list and watch has failed.
    Failed(Error),
    Overdue,
}

fn next(freshness: Freshness, transition: &Transition, was_ever_open: bool) -> Freshness {
    use ErrorKind::{Forbidden, NotServed};
    match transition {
        Transition::Opened => Freshness::Current,
        Transition::Broke(_) => Freshness::Listing,
        Transition::Overdue => Freshness::Failing,
        Transition::Failed(_) if freshness == Freshness::Failing => freshness,
        Transition::Failed(error) => match (error.kind(), was_ever_open) {
            (Forbidden, false) => Freshness::Failing,
            // An API server that has just started forbids everything until it has read the roles.
            (Forbidden | NotServed, _) | (_, false) => Freshness::Refused,
            (_, true) => freshness,
        },
    }
}

#[derive(Clone)]
pub struct Monitor(Arc<Monitored>);

struct Monitored {
    resource: Resource,
    state: watch::Sender<WatchState>,
    subscribers: Mutex<Subscribers>,
}

struct WatchState {
    freshness: Freshness,
    /// The last error since the cache was current.
    cause: Option<Error>,
    /// How often the watch has opened or broken.
    epoch: u64,
}

impl Monitor {
    pub(super) fn new(resource: Resource) -> Self {
        let state = watch::Sender::new(WatchState { freshness: Freshness::Listing, cause: None, epoch: 0 });
        Self(Arc::new(Monitored { resource, state, subscribers: Mutex::default() }))
    }

    pub fn is_current(&self) -> bool {
        self.0.state.borrow().freshness == Freshness::Current
    }

    /// Waits out a list, and returns whether the cache is then current.
    pub async fn becomes_current(&self) -> bool {
        self.wait_for(|freshness| freshness != Freshness::Listing).await;
        self.is_current()
    }

    /// Waits until the watch has been down for long.
    pub(super) async fn fails(&self) {
        self.wait_for(|freshness| freshness == Freshness::Failing).await;
    }

    /// resourceVersions can only be compared while this stays the same.
    pub fn epoch(&self) -> u64 {
        self.0.state.borrow().epoch
    }

    /// What status must say of this watch. From now on `trigger` is woken when it fails or recovers.
    pub fn failure(&self, trigger: &Arc<Trigger>) -> Option<Problem> {
        self.0.subscribers.lock().add(trigger);
        let state = self.0.state.borrow();
        (state.freshness == Freshness::Failing).then(|| describe(&self.0.resource, state.cause.as_ref()))
    }

    async fn wait_for(&self, holds: impl Fn(Freshness) -> bool) {
        drop(self.0.state.subscribe().wait_for(|state| holds(state.freshness)).await);
    }

    pub(super) fn advance(&self, transition: Transition) {
        let mut is_news = false;
        self.0.state.send_modify(|state| {
            let freshness = next(state.freshness, &transition, state.epoch > 0);
            is_news =
                std::mem::replace(&mut state.freshness, freshness) != freshness && freshness != Freshness::Listing;
            match transition {
                Transition::Opened => (state.cause, state.epoch) = (None, state.epoch + 1),
                Transition::Broke(error) => (state.cause, state.epoch) = (Some(error), state.epoch + 1),
                Transition::Failed(error) => state.cause = Some(error),
                Transition::Overdue => {}
            }
        });
        if is_news {
            self.0.subscribers.lock().triggers().for_each(|trigger| trigger.wake());
        }
    }
}

fn describe(resource: &Resource, cause: Option<&Error>) -> Problem {
    const CHECK: &str = "check the API server and any proxy before it";
    let (reason, way_out) = match cause.map(Error::kind) {
        Some(ErrorKind::Forbidden) => (Reason::Forbidden, "grant Windlass's account list and watch on them"),
        Some(ErrorKind::NotServed) => (Reason::RepairFailed, "have the cluster serve them at that version again"),
        Some(ErrorKind::ConversionWebhookDown) => (Reason::RepairFailed, "bring their conversion webhook back"),
        Some(ErrorKind::MemberUnreachable) => (Reason::ClusterUnreachable, CHECK),
        _ => (Reason::RepairFailed, CHECK),
    };
    let cause = cause.map_or("the list has not ended".into(), Error::to_string);
    Problem::new(reason, format!("cannot watch {resource}, so changes go unnoticed: {cause}; {way_out}"))
}

#[cfg(test)]
mod tests {
    use super::{Freshness::*, Transition::*, next};

    #[test]
    fn trust_ends_at_once_and_status_waits_for_what_may_pass() {
        let [broken, not_served, forbidden] =
            [500, 404, 403].map(|code| move || kube::core::Status::default().with_code(code).into());
        let rows = [
            (Current, Broke(broken()), true, Listing),
            (Listing, Failed(broken()), true, Listing),
            (Listing, Failed(broken()), false, Refused),
            (Listing, Failed(not_served()), true, Refused),
            (Listing, Failed(forbidden()), true, Refused),
            (Listing, Failed(forbidden()), false, Failing),
            (Listing, Overdue, true, Failing),
            (Failing, Failed(not_served()), true, Failing),
            (Failing, Opened, true, Current),
        ];
        for (row, (freshness, transition, was_ever_open, expected)) in rows.into_iter().enumerate() {
            assert_eq!(next(freshness, &transition, was_ever_open), expected, "row {row}");
        }
    }
}
