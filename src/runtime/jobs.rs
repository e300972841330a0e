//! Slow work that runs beside the passes, so that repair, `suspend` and a newer spec never wait for it.
//!
//! A job wakes its worker when it ends, and is cancelled by being dropped.

use super::{backoff::Backoff, spawn, subscriptions::Trigger};
use crate::{
    api::Reason,
    problem::{Problem, Result},
    progress::Progress,
};
use futures::FutureExt;
use parking_lot::Mutex;
use std::{collections::HashMap, hash::Hash, panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

/// What a job says that it is doing, for status.
#[derive(Clone, Default)]
pub struct Activity(Arc<Mutex<Option<Problem>>>);

impl Activity {
    pub fn set(&self, doing: Problem) {
        *self.0.lock() = Some(doing);
    }

    pub fn get(&self) -> Option<Problem> {
        self.0.lock().clone()
    }
}

pub struct Job<T> {
    pub activity: Activity,
    outcome: oneshot::Receiver<Result<T>>,
    _task: AbortOnDropHandle<()>,
}

impl<T: Send + 'static> Job<T> {
    pub fn spawn<F>(trigger: &Arc<Trigger>, work: impl FnOnce(Activity) -> F) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (activity, trigger, (sender, outcome)) = (Activity::default(), trigger.clone(), oneshot::channel());
        let work = AssertUnwindSafe(work(activity.clone()).boxed()).catch_unwind();
        let task = async move {
            let panicked =
                |_| Err(Problem::new(Reason::ApplyFailed, "Windlass has hit a bug; its log has the details"));
            drop(sender.send(work.await.unwrap_or_else(panicked)));
            trigger.wake();
        };
        Self { activity, outcome, _task: spawn(task.in_current_span()) }
    }

    /// The job's result, once. `None` while it runs.
    pub fn take(&mut self) -> Option<Result<T>> {
        self.outcome.try_recv().ok()
    }
}

/// Jobs that steps start, at most one for each key.
pub struct Jobs<K, T>(Mutex<HashMap<K, Attempts<T>>>);

struct Attempts<T> {
    job: Option<Job<T>>,
    /// Why the last job failed. It is reported while the next one runs, or status would flap at every retry.
    failure: Option<Problem>,
    backoff: Backoff,
}

impl<K, T> Default for Jobs<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, T: Send + 'static> Jobs<K, T> {
    /// Starts a job, and returns what to report meanwhile. `doing` describes it until it says more.
    pub fn start<F>(
        &self,
        key: K,
        trigger: &Arc<Trigger>,
        doing: Problem,
        work: impl FnOnce(Activity) -> F,
    ) -> Result<Problem>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let mut slots = self.0.lock();
        let slot = slots.entry(key).or_insert(Attempts { job: None, failure: None, backoff: Backoff::default() });
        // A job's end wakes its worker, so one that keeps failing would otherwise be started again without a pause.
        let delay =
            slot.failure.as_ref().map(|_| slot.backoff.next(Duration::from_millis(50), Duration::from_secs(15)));
        slot.job = Some(Job::spawn(trigger, |activity| {
            activity.set(doing.clone());
            let work = work(activity);
            async move {
                if let Some(delay) = delay {
                    tokio::time::sleep(delay).await;
                }
                work.await
            }
        }));
        slot.failure.clone().map_or(Ok(doing), Err)
    }

    /// How the job for `key` stands, or `None` if there is none. A result is given once.
    pub fn poll(&self, key: &K) -> Option<Result<Progress<T>>> {
        let mut slots = self.0.lock();
        let slot = slots.get_mut(key)?;
        let job = slot.job.as_mut()?;
        match job.take() {
            None => slot.failure.clone().map(Err).or(job.activity.get().map(|doing| Ok(Progress::Waiting(doing)))),
            Some(Ok(value)) => slots.remove(key).map(|_| Ok(Progress::Done(value))),
            Some(Err(problem)) => {
                (slot.job, slot.failure) = (None, Some(problem.clone()));
                Some(Err(problem))
            }
        }
    }

    pub fn is_running(&self, key: &K) -> bool {
        self.0.lock().get(key).and_then(|slot| slot.job.as_ref()).is_some_and(|job| job.outcome.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn doing() -> Problem {
        Problem::progressing("working")
    }

    #[tokio::test]
    async fn a_failure_is_reported_until_a_retry_succeeds() {
        let (jobs, trigger, failure) = (Jobs::default(), Arc::<Trigger>::default(), Problem::invalid("no"));
        let first = jobs.start("a", &trigger, doing(), |_| std::future::ready(Err(failure.clone())));
        assert_eq!(first, Ok(doing()));
        trigger.woken().await;
        assert_eq!(jobs.poll(&"a"), Some(Err(failure.clone())));
        assert_eq!(jobs.poll(&"a"), None);

        let (finish, finished) = oneshot::channel();
        assert_eq!(jobs.start("a", &trigger, doing(), |_| async { Ok(finished.await.unwrap()) }), Err(failure.clone()));
        assert_eq!(jobs.poll(&"a"), Some(Err(failure)));
        finish.send(7).unwrap();
        trigger.woken().await;
        assert_eq!(jobs.poll(&"a"), Some(Ok(Progress::Done(7))));
    }

    #[tokio::test(start_paused = true)]
    async fn a_job_that_keeps_failing_starts_later_each_time() {
        let (jobs, trigger) = (Jobs::<_, ()>::default(), Arc::<Trigger>::default());
        let mut delays = Vec::new();
        for _ in 0..6 {
            let started = tokio::time::Instant::now();
            drop(jobs.start("a", &trigger, doing(), |_| std::future::ready(Err(Problem::invalid("no")))));
            trigger.woken().await;
            assert!(jobs.poll(&"a").unwrap().is_err());
            delays.push(started.elapsed());
        }
        assert!(delays[0].is_zero() && delays[5] > 4 * delays[1], "{delays:?}");
    }

    #[tokio::test]
    async fn dropping_a_job_cancels_it() {
        let (mut finish, finished) = oneshot::channel::<()>();
        drop(Job::spawn(&Arc::default(), |_| async { Ok(finished.await) }));
        finish.closed().await;
        assert!(finish.is_closed());
    }

    #[tokio::test]
    async fn a_panic_becomes_a_problem() {
        let trigger = Arc::<Trigger>::default();
        let mut job = Job::<()>::spawn(&trigger, |_| async { panic!("a bug") });
        trigger.woken().await;
        assert_eq!(job.take().unwrap().unwrap_err().reason, Reason::ApplyFailed);
    }
}
