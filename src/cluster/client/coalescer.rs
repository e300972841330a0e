//! One request for all who ask the same at about the same time.
//!
//! Every member of a set labels and reads its shared role, and that role grows with the set. Each on its own, they would
//! cost the API server the square of their number, and the writes would collide in etcd.

use super::Error;
use crate::runtime::WeakMap;
use parking_lot::Mutex;
use serde_json::Value;
use std::{sync::Arc, time::Duration};
use tokio::sync::OnceCell;

/// Callers who come while a request is under way share the next one, so no answer is older than its question.
pub struct Coalescer<T> {
    queues: WeakMap<String, Queue<T>>,
    /// How long those who have had to wait for a request wait on, for more callers.
    pause: Duration,
}

/// The requests for one key: at most one under way, and one that callers are joining.
struct Queue<T> {
    filling: Mutex<Arc<Batch<T>>>,
    under_way: tokio::sync::Mutex<()>,
}

struct Batch<T> {
    patch: Mutex<Value>,
    answer: OnceCell<SharedAnswer<T>>,
}

pub type SharedAnswer<T> = Result<Arc<T>, Error>;

impl<T> Batch<T> {
    fn new() -> Arc<Self> {
        Arc::new(Self { patch: Mutex::default(), answer: OnceCell::new() })
    }
}

impl<T> Coalescer<T> {
    pub fn new() -> Self {
        Self::with_pause(Duration::ZERO)
    }

    pub fn with_pause(pause: Duration) -> Self {
        Self { queues: WeakMap::default(), pause }
    }

    /// `send` gets the `patch`es of all callers in the batch, merged. A read has none, and passes null.
    pub async fn share<F>(&self, key: String, patch: Value, send: impl FnOnce(Value) -> F) -> SharedAnswer<T>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.share_after(Duration::ZERO, key, patch, send).await
    }

    /// The same, for a request that is worth a wait for more callers.
    pub async fn share_after<F>(
        &self,
        wait: Duration,
        key: String,
        patch: Value,
        send: impl FnOnce(Value) -> F,
    ) -> SharedAnswer<T>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let empty = || Queue { filling: Mutex::new(Batch::new()), under_way: Default::default() };
        let queue = self.queues.get_or_insert_with(key, empty);
        let batch = {
            let filling = queue.filling.lock();
            json_patch::merge(&mut filling.patch.lock(), &patch);
            filling.clone()
        };
        let dispatch = || async {
            let (_turn, wait) = match queue.under_way.try_lock() {
                Ok(turn) => (turn, wait),
                Err(_) => (queue.under_way.lock().await, wait.max(self.pause)),
            };
            if !wait.is_zero() {
                tokio::time::sleep(wait).await;
            }
            {
                let mut filling = queue.filling.lock();
                // The batch is closed already if its first sender was cancelled.
                if Arc::ptr_eq(&filling, &batch) {
                    *filling = Batch::new();
                }
            }
            let patch = batch.patch.lock().clone();
            send(patch).await.map(Arc::new)
        };
        batch.answer.get_or_init(dispatch).await.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::{FutureExt, future::join_all};
    use serde_json::json;
    use tokio::{
        sync::Semaphore,
        time::{Instant, sleep},
    };

    #[test]
    fn callers_who_come_during_a_request_share_the_next() {
        let (coalescer, server) = (Coalescer::new(), Semaphore::new(0));
        let echo = async |patch| {
            server.acquire().await.unwrap().forget();
            Ok(patch)
        };
        let mut calls = ["a", "b", "c"].map(|key| Box::pin(coalescer.share("role".into(), json!({key: 1}), echo)));
        assert!(calls.iter_mut().all(|call| call.now_or_never().is_none()));
        server.add_permits(2);
        let answers = calls.map(|call| Value::clone(&call.now_or_never().unwrap().unwrap()));
        assert_eq!(answers, [json!({"a": 1}), json!({"b": 1, "c": 1}), json!({"b": 1, "c": 1})]);
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_crowd_pauses_for_more_callers() {
        let (coalescer, start) = (Coalescer::with_pause(Duration::from_secs(10)), Instant::now());
        let call = async |at| {
            sleep(Duration::from_secs(at)).await;
            let send = |_| sleep(Duration::from_secs(2)).map(|()| Ok(start.elapsed().as_secs()));
            *coalescer.share("role".into(), Value::Null, send).await.unwrap()
        };
        assert_eq!(join_all([0, 1, 9, 20].map(call)).await, [2, 14, 14, 22]);
    }
}
