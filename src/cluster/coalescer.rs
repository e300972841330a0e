//! One request for all who want the same of an object.
//!
//! Every member of a set labels and reads its shared role, and that role grows with the set. Each on its own, they would
//! cost the API server the square of their number, and the writes would collide in etcd.

use super::{Client, Detail, Error, Path};
use parking_lot::Mutex;
use serde_json::Value;
use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};
use tokio::sync::OnceCell;

/// Callers who come while a request is under way share the next one, so no answer is older than its question.
#[derive(Default)]
pub struct Coalescer {
    /// By path, and by whether it is written.
    queues: Mutex<HashMap<(String, bool), Weak<Queue>>>,
}

#[derive(Default)]
struct Queue {
    filling: Mutex<Arc<Batch>>,
    under_way: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Batch {
    patch: Mutex<Value>,
    answer: OnceCell<Answer>,
}

type Answer = Result<Arc<Value>, Error>;

impl Coalescer {
    /// Null if the object is missing.
    pub async fn get(&self, client: &Client, path: &Path) -> Answer {
        let read = |_| async { client.get(path, Detail::Full).await.map(Option::unwrap_or_default) };
        self.share(path, None, read).await
    }

    /// A merge patch that only adds, and that no other caller's contradicts.
    pub async fn merge(&self, client: &Client, path: &Path, patch: Value, detail: Detail) -> Answer {
        self.share(path, Some(patch), |all| client.merge(path, all, detail)).await
    }

    async fn share<F>(&self, path: &Path, patch: Option<Value>, send: impl FnOnce(Value) -> F) -> Answer
    where
        F: Future<Output = Result<Value, Error>>,
    {
        let queue = self.queue((path.to_string(), patch.is_some()));
        let batch = {
            let filling = queue.filling.lock();
            patch.iter().for_each(|patch| json_patch::merge(&mut filling.patch.lock(), patch));
            filling.clone()
        };
        let dispatch = || async {
            let _turn = queue.under_way.lock().await;
            {
                let mut filling = queue.filling.lock();
                // It has left already if its first sender was cancelled.
                if Arc::ptr_eq(&filling, &batch) {
                    *filling = Arc::default();
                }
            }
            let patch = batch.patch.lock().clone();
            send(patch).await.map(Arc::new)
        };
        batch.answer.get_or_init(dispatch).await.clone()
    }

    fn queue(&self, key: (String, bool)) -> Arc<Queue> {
        let mut queues = self.queues.lock();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let slot = queues.entry(key).or_default();
        let queue = slot.upgrade().unwrap_or_default();
        *slot = Arc::downgrade(&queue);
        queue
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;
    use serde_json::json;
    use tokio::sync::Semaphore;

    #[test]
    fn callers_who_come_during_a_request_share_the_next() {
        let (coalescer, path, server) = (Coalescer::default(), Path::fixed("/role"), Semaphore::new(0));
        let echo = async |patch| {
            server.acquire().await.unwrap().forget();
            Ok(patch)
        };
        let mut calls = ["a", "b", "c"].map(|key| Box::pin(coalescer.share(&path, Some(json!({key: 1})), echo)));
        assert!(calls.iter_mut().all(|call| call.now_or_never().is_none()));
        server.add_permits(2);
        let answers = calls.map(|call| Value::clone(&call.now_or_never().unwrap().unwrap()));
        assert_eq!(answers, [json!({"a": 1}), json!({"b": 1, "c": 1}), json!({"b": 1, "c": 1})]);
    }
}
