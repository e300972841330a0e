//! Unpacking, parsing and rendering, off the runtime's threads and only a few at a time.

use crate::problem::{Problem, Result};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// For charts, their values, and Helm's records of releases.
pub static CHARTS: Threads = Threads::new(2);

/// A cap on the threads that do one kind of work.
pub struct Threads(Semaphore);

impl Threads {
    pub const fn new(count: usize) -> Self {
        Self(Semaphore::const_new(count))
    }

    /// Runs `work` when a thread is free. Dropping the future cancels the token, which `work` must check often.
    ///
    /// The thread counts as busy, and keeps whatever `work` owns, until `work` returns.
    pub async fn run<T: Send + 'static>(
        &'static self,
        work: impl FnOnce(CancellationToken) -> T + Send + 'static,
    ) -> Result<T> {
        let permit = self.0.acquire().await;
        let cancellation = CancellationToken::new();
        let _cancel_on_drop = cancellation.clone().drop_guard();
        let finished = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work(cancellation)
        });
        finished.await.map_err(|error| Problem::invalid(format!("cannot process the content: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::sync::oneshot;

    #[tokio::test]
    async fn dropping_the_future_stops_the_work_and_frees_its_thread() {
        static THREADS: Threads = Threads::new(1);
        let (started, has_started) = oneshot::channel();
        let endless = THREADS.run(|cancellation| {
            started.send(()).unwrap();
            while !cancellation.is_cancelled() {
                std::thread::yield_now();
            }
        });
        tokio::select! {
            _ = endless => panic!("the work ended by itself"),
            _ = has_started => {}
        }
        assert_eq!(THREADS.run(|_| 1).await, Ok(1));
    }
}
