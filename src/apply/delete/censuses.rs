//! The censuses that the deletions of one prune or uninstall share.
//!
//! On a large cluster a census takes long. It runs in a task of its own, and a pass only waits for it briefly.

use crate::{
    api::EventReason,
    apply::{Engine, Pace},
    cluster::{Census, Purpose},
    problem::{Problem, Result},
    progress::Progress,
    runtime,
};
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// How long a pass waits for a census before it goes on with other work.
const PATIENCE: Duration = Duration::from_millis(500);
/// How long a census serves after its first use, since the deletions come in several passes.
const LIFE: Duration = Duration::from_secs(2);
/// How long one that has ended may wait for its first use.
const SHELF_LIFE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Censuses {
    /// By namespace. An empty name stands for the whole cluster.
    taken: Mutex<HashMap<String, Taken>>,
    /// By UID, the moment after which the census for an object must have begun.
    deadlines: Mutex<HashMap<String, Instant>>,
}

/// A census that is under way or has ended. It is cancelled once no one holds this.
#[derive(Clone)]
struct Taken {
    started: Instant,
    first_used: Option<Instant>,
    outcome: watch::Receiver<Option<Result<Arc<Census>>>>,
    _task: Arc<AbortOnDropHandle<()>>,
}

impl Taken {
    async fn outcome(mut self) -> Result<Arc<Census>> {
        let outcome = self.outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or_else(|| Err(Problem::progressing("the look for dependents was cut short")))
    }

    fn is_fresh(&self) -> bool {
        match (self.first_used, &*self.outcome.borrow()) {
            (Some(first_used), Some(Ok(_))) => first_used.elapsed() < LIFE,
            (Some(_), _) => false,
            (None, Some(Ok(census))) => census.ended.elapsed() < SHELF_LIFE,
            (None, _) => true,
        }
    }
}

impl Censuses {
    /// A census of all that can depend on an object in `namespace`, begun no sooner than `since`.
    pub(in crate::apply) async fn get(
        &self,
        engine: &Engine,
        namespace: &str,
        since: Option<Instant>,
    ) -> Result<Progress<Arc<Census>>> {
        let (scope, started, census) = {
            let mut taken = self.taken.lock();
            let serves = |taken: &Taken| taken.is_fresh() && since.is_none_or(|since| taken.started >= since);
            let known = ["", namespace].into_iter().find(|scope| taken.get(*scope).is_some_and(serves));
            if known.is_none() {
                taken.insert(namespace.into(), take(engine, namespace));
            }
            let scope = known.unwrap_or(namespace);
            (scope, taken[scope].started, taken[scope].clone())
        };
        let census = match engine.pace {
            Pace::Job => census.outcome().await,
            Pace::Pass => match tokio::time::timeout(PATIENCE, census.outcome()).await {
                Ok(census) => census,
                Err(_) => return Ok(Progress::waiting("looking for dependents before a deletion")),
            },
        };
        if let Some(taken) = self.taken.lock().get_mut(scope).filter(|taken| taken.started == started) {
            taken.first_used.get_or_insert_with(Instant::now);
        }
        census.map(Progress::Done)
    }

    /// When an object was first read in its present state. That holds until `forget`, however many passes wait.
    pub(in crate::apply) fn first_read(&self, uid: &str, read_at: Instant) -> Instant {
        *self.deadlines.lock().entry(uid.into()).or_insert(read_at)
    }

    pub(in crate::apply) fn forget(&self, uid: &str) {
        self.deadlines.lock().remove(uid);
    }

    pub fn clear(&self) {
        (*self.taken.lock(), *self.deadlines.lock()) = Default::default();
    }

    pub fn forget_old(&self) {
        self.taken.lock().retain(|_, taken| taken.is_fresh());
    }
}

fn take(engine: &Engine, namespace: &str) -> Taken {
    let Engine { cluster, identity, owner, notes, .. } = engine.clone();
    let (started, namespace) = (Instant::now(), namespace.to_owned());
    let (sender, outcome) = watch::channel(None);
    let task = runtime::spawn(async move {
        let taken = async { Ok(cluster.census(&identity.client(Purpose::SpareDependents).await?, &namespace).await?) };
        let taken = taken.await.map_err(|problem: Problem| problem.about("cannot look for dependents"));
        if let Some(census) = taken.as_ref().ok().filter(|census| !census.silent.is_empty()) {
            let apis = census.silent.join(", ");
            let message = format!(
                "{apis} did not answer, so a deletion went on without looking there for objects that depend on the deleted one"
            );
            notes.warn(EventReason::DependentsUnknown, message);
        }
        sender.send_replace(Some(taken));
        if started.elapsed() >= PATIENCE {
            cluster.wake_owner(&owner.name);
        }
    });
    Taken { started, first_used: None, outcome, _task: Arc::new(task) }
}
