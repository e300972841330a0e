//! One task for each resource, so that a stuck one holds up no other and none is ever worked on twice at once.

use crate::signal::Signal;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio::sync::mpsc;

pub enum Next {
    /// Sleep until woken.
    Rest,
    After(Duration),
    /// The resource is gone, or is another shard's.
    Stop,
}

/// What looks after one resource. The pass is boxed, so that a sleeping task is small.
pub trait Worker: Send + 'static {
    fn pass(&mut self) -> BoxFuture<'_, Next>;
}

/// Each names a resource to wake, and says whether its decisions are stale.
pub type Rings = mpsc::UnboundedReceiver<(String, bool)>;

/// Starts a worker for each name that rings. This never returns while the doorbell exists.
pub async fn run<W: Worker>(mut rings: Rings, make: impl Fn(String, Arc<Signal>) -> W) {
    let mut signals: HashMap<String, Arc<Signal>> = HashMap::new();
    // Not a JoinSet, which aborts its tasks when dropped: at a shutdown, writes under way must get their answers.
    let mut tasks = FuturesUnordered::new();
    loop {
        let (name, signal) = tokio::select! {
            Some(Ok(name)) = tasks.next() => match signals.remove(&name) {
                // It rang while its worker was ending: a new resource may have taken the name.
                Some(signal) if signal.woken().now_or_never().is_some() => (name, signal),
                _ => continue,
            },
            ring = rings.recv() => {
                let Some((name, stale)) = ring else { return };
                if let Some(signal) = signals.get(&name) {
                    if stale { signal.invalidate() } else { signal.wake() }
                    continue;
                }
                (name, Arc::default())
            }
        };
        signals.insert(name.clone(), signal.clone());
        tasks.push(tokio::spawn(work(make(name.clone(), signal.clone()), name, signal)));
    }
}

/// Returns the name once the worker is used up.
async fn work(mut worker: impl Worker, name: String, signal: Arc<Signal>) -> String {
    loop {
        // A bug that one resource trips must not leave it unattended in silence.
        match AssertUnwindSafe(worker.pass()).catch_unwind().await {
            Ok(Next::Rest) => signal.woken().await,
            Ok(Next::After(delay)) => drop(tokio::time::timeout(delay, signal.woken()).await),
            Ok(Next::Stop) => return name,
            Err(_) => {
                tracing::error!(name, "a pass panicked, and is tried again in a minute");
                tokio::time::sleep(Duration::from_secs(60)).await;
                signal.wake();
                return name;
            }
        }
    }
}
