//! The HorizontalPodAutoscalers to which `replicas` are left. An object does not change when its autoscaler goes, so that is watched.

use crate::{
    cluster::{Client, Detail, Path, Scope, WatchCache},
    manifest::{Json, ObjectId, Resource},
    problem::Result,
    runtime::subscriptions::Trigger,
};
use parking_lot::Mutex;
use serde_json::Value;
use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

#[derive(Default)]
pub struct Autoscalers {
    /// By the object that is scaled: whether each autoscaler in its namespace targets it.
    watches: Mutex<HashMap<ObjectId, WatchCache<bool>>>,
    one_has_let_go: Arc<AtomicBool>,
}

impl Autoscalers {
    /// Whether an autoscaler targets the object. If so, `trigger` is woken when it no longer does.
    pub async fn scale(&self, client: &Client, id: &ObjectId, trigger: &Arc<Trigger>) -> Result<bool> {
        let resource = Resource::new("autoscaling", "v2", "horizontalpodautoscalers");
        loop {
            let listed = client.list(Path::within(&resource, &id.namespace), Detail::Full).await?;
            if !listed.iter().any(|autoscaler| targets(autoscaler, id)) {
                self.watches.lock().remove(id);
                return Ok(false);
            }
            if self.is_watched(id) {
                return Ok(true);
            }
            let (target, let_go, trigger) = (id.clone(), self.one_has_let_go.clone(), trigger.clone());
            let changed = move |_: &str, old: Option<&bool>, new: Option<&bool>| {
                if old == Some(&true) && new != old {
                    let_go.store(true, Ordering::Relaxed);
                    trigger.wake();
                }
            };
            let scope = Scope { detail: Detail::Full, ..Scope::within(resource.clone(), &id.namespace) };
            let watch = WatchCache::start(client, scope, move |autoscaler| targets(&autoscaler, &target), changed);
            // One that goes before the watch has listed causes no event, so the list is made again.
            drop(watch.listed_soon().await);
            self.watches.lock().insert(id.clone(), watch);
        }
    }

    pub fn is_watched(&self, id: &ObjectId) -> bool {
        self.watches.lock().contains_key(id)
    }

    /// Whether an autoscaler has let go of its object since the last call.
    pub fn take_news(&self) -> bool {
        self.one_has_let_go.swap(false, Ordering::Relaxed)
    }

    /// Ends the watches for all other objects.
    pub fn watch_only(&self, is_declared: impl Fn(&ObjectId) -> bool) {
        self.watches.lock().retain(|id, _| is_declared(id));
    }
}

fn targets(autoscaler: &Value, id: &ObjectId) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    target["kind"].text() == id.kind && target["name"].text() == id.name
}
