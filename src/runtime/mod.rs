//! When work runs: a task for each resource, what wakes it, its background jobs, and its delays after a failure.

pub mod backoff;
pub mod jobs;
pub mod shard;
pub mod subscriptions;
mod weak_map;
pub mod workers;

pub use weak_map::WeakMap;

use futures::{FutureExt, StreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

/// How many futures of one list run at once.
const CONCURRENCY: usize = 8;

/// Starts a task that ends when the handle is dropped. It is boxed, since tokio's code for each type of task is large.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(task.boxed()))
}

/// Runs futures a few at a time, and returns their results in order. A slow one holds up no other.
pub async fn concurrently<F: Future>(futures: Vec<F>) -> Vec<F::Output> {
    let numbered: Vec<_> =
        futures.into_iter().enumerate().map(|(index, future)| async move { (index, future.await) }).collect();
    let mut results: Vec<_> = stream::iter(numbered).buffer_unordered(CONCURRENCY).collect().await;
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
