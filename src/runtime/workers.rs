//! One task for each resource, so that a stuck one holds up no other and none is ever worked on twice at once.

use crate::runtime::subscriptions::Trigger;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio::sync::mpsc;

/// Timers do not follow the clock when it is set, or while the machine sleeps.
const LOOK_AT_CLOCK: Duration = Duration::from_secs(60);

pub enum Next {
    /// Sleep until woken.
    Rest,
    After(Duration),
    /// The resource is gone, or is another shard's.
    Stop,
}

/// How long to sleep on the way to a time on the clock.
pub fn timer_towards(moment: Timestamp, now: Timestamp) -> Duration {
    Duration::try_from(moment.duration_since(now)).unwrap_or_default().min(LOOK_AT_CLOCK)
}

/// What looks after one resource. The pass is boxed, so that a sleeping task is small.
pub trait Worker: Send + 'static {
    fn pass(&mut self) -> BoxFuture<'_, Next>;
}

/// Each names a resource to wake, and says whether its decisions are stale.
pub type Wakeups = mpsc::UnboundedReceiver<(String, bool)>;

/// Starts a worker for each name that is woken. This never returns while the waker exists.
pub async fn run<W: Worker>(mut wakeups: Wakeups, make: impl Fn(String, Arc<Trigger>) -> W) {
    let mut triggers: HashMap<String, Arc<Trigger>> = HashMap::new();
    // Not a JoinSet, which aborts its tasks when dropped: at a shutdown, writes under way must get their answers.
    let mut tasks = FuturesUnordered::new();
    loop {
        let (name, trigger) = tokio::select! {
            Some(Ok(name)) = tasks.next() => match triggers.remove(&name) {
                // It was woken while its worker was ending: a new resource may have taken the name.
                Some(trigger) if trigger.woken().now_or_never().is_some() => (name, trigger),
                _ => continue,
            },
            wakeup = wakeups.recv() => {
                let Some((name, stale)) = wakeup else { return };
                if let Some(trigger) = triggers.get(&name) {
                    if stale { trigger.invalidate() } else { trigger.wake() }
                    continue;
                }
                (name, Arc::default())
            }
        };
        triggers.insert(name.clone(), trigger.clone());
        tasks.push(tokio::spawn(work(Box::new(make(name.clone(), trigger.clone())), name, trigger)));
    }
}

/// Returns the name once the worker is used up.
async fn work(mut worker: Box<dyn Worker>, name: String, trigger: Arc<Trigger>) -> String {
    loop {
        // A bug that one resource trips must not leave it unattended in silence.
        match AssertUnwindSafe(worker.pass()).catch_unwind().await {
            Ok(Next::Rest) => trigger.woken().await,
            Ok(Next::After(delay)) => drop(tokio::time::timeout(delay, trigger.woken()).await),
            Ok(Next::Stop) => return name,
            Err(_) => {
                tracing::error!(name, "a pass panicked, and is tried again in a minute");
                tokio::time::sleep(Duration::from_secs(60)).await;
                trigger.wake();
                return name;
            }
        }
    }
}
