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
pub struct Pool {
    /// By path, and by whether it is written.
    lanes: Mutex<HashMap<(String, bool), Weak<Lane>>>,
}

#[derive(Default)]
struct Lane {
    boarding: Mutex<Arc<Ride>>,
    under_way: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Ride {
    patch: Mutex<Value>,
    answer: OnceCell<Answer>,
}

type Answer = Result<Arc<Value>, Error>;

impl Pool {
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
        let lane = self.lane((path.to_string(), patch.is_some()));
        let ride = {
            let boarding = lane.boarding.lock();
            patch.iter().for_each(|patch| json_patch::merge(&mut boarding.patch.lock(), patch));
            boarding.clone()
        };
        let depart = || async {
            let _turn = lane.under_way.lock().await;
            {
                let mut boarding = lane.boarding.lock();
                // It has left already if its first sender was cancelled.
                if Arc::ptr_eq(&boarding, &ride) {
                    *boarding = Arc::default();
                }
            }
            let patch = ride.patch.lock().clone();
            send(patch).await.map(Arc::new)
        };
        ride.answer.get_or_init(depart).await.clone()
    }

    fn lane(&self, key: (String, bool)) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        lanes.retain(|_, lane| lane.strong_count() > 0);
        let slot = lanes.entry(key).or_default();
        let lane = slot.upgrade().unwrap_or_default();
        *slot = Arc::downgrade(&lane);
        lane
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
        let (pool, path, server) = (Pool::default(), Path::fixed("/role"), Semaphore::new(0));
        let echo = async |patch| {
            server.acquire().await.unwrap().forget();
            Ok(patch)
        };
        let mut calls = ["a", "b", "c"].map(|key| Box::pin(pool.share(&path, Some(json!({key: 1})), echo)));
        assert!(calls.iter_mut().all(|call| call.now_or_never().is_none()));
        server.add_permits(2);
        let answers = calls.map(|call| Value::clone(&call.now_or_never().unwrap().unwrap()));
        assert_eq!(answers, [json!({"a": 1}), json!({"b": 1, "c": 1}), json!({"b": 1, "c": 1})]);
    }
}
