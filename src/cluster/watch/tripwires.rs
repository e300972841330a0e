//! Watching what holds a step back, so that it is tried again when that changes and nothing is polled.

use super::feed::Changes;
use crate::{
    cluster::{Client, Detail, Scope, WatchCache, field_is},
    manifest::{Digest, ObjectId, Resource},
    runtime::{self, backoff::Backoff, subscriptions::Trigger},
};
use parking_lot::Mutex;
use serde_json::Value;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio_util::task::AbortOnDropHandle;

const UNWATCHED: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// At most one watch for each collection. Each has the task's decisions made anew, and they end when this is dropped.
pub struct Tripwires {
    trigger: Arc<Trigger>,
    watches: Mutex<HashMap<Resource, AbortOnDropHandle<()>>>,
    repeats: Mutex<HashMap<Resource, (Digest, Backoff)>>,
}

impl Tripwires {
    pub fn new(trigger: Arc<Trigger>) -> Self {
        Self { trigger, watches: Mutex::default(), repeats: Mutex::default() }
    }

    /// Trips when an object changes after `version` or that can no longer be told, but no sooner than `pause`. `matters`
    /// picks the objects by their keys.
    pub fn on_collection(
        &self,
        client: Client,
        resource: Resource,
        version: String,
        pause: Duration,
        matters: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) {
        let trigger = self.trigger.clone();
        self.start(resource.clone(), async move {
            let scope = Scope::all(resource, Detail::Metadata);
            let change = async {
                let Ok(mut changes) = Changes::open(&client, &scope, version).await else { return };
                while changes.next().await.is_ok_and(|(object, _)| !matters(&scope.key(&object))) {}
            };
            tokio::join!(change, tokio::time::sleep(pause));
            trigger.invalidate();
        });
    }

    /// As `on_collection`, with a pause that grows for as long as the same `finding` comes again. An operator may write
    /// its objects without end.
    pub fn on_busy_collection(&self, client: Client, resource: Resource, version: String, finding: Digest) {
        let pause = {
            let mut repeats = self.repeats.lock();
            let (last, backoff) = repeats.entry(resource.clone()).or_default();
            if std::mem::replace(last, finding) != finding {
                backoff.reset();
            }
            backoff.next(FIRST_PAUSE, LONGEST_PAUSE)
        };
        self.on_collection(client, resource, version, pause, |_| true);
    }

    /// Trips when the object is gone, or when `fingerprint` of its metadata is no longer `known`.
    pub fn on_object(
        &self,
        client: &Client,
        resource: Resource,
        id: &ObjectId,
        fingerprint: fn(&Value) -> Digest,
        known: Digest,
    ) {
        let fields = Some(field_is("metadata.name", &id.name));
        let scope = Scope { fields, ..Scope::within(resource.clone(), &id.namespace) };
        let (trigger, on_change, name) = (self.trigger.clone(), self.trigger.clone(), id.name.clone());
        let changed = move |_: &str, _: Option<&Digest>, new: Option<&Digest>| {
            if new != Some(&known) {
                on_change.invalidate();
            }
        };
        let cache = WatchCache::start(client, scope, move |object| fingerprint(&object), changed);
        self.start(resource, async move {
            if cache.listed().await.is_err() {
                tokio::time::sleep(UNWATCHED).await;
            }
            // An object that went before the first list causes no event.
            if cache.get(&name).is_none() {
                trigger.invalidate();
            }
            // Without its watch, the step is tried again on a timer.
            loop {
                cache.monitor().fails().await;
                tokio::time::sleep(UNWATCHED).await;
                trigger.invalidate();
            }
        });
    }

    pub fn is_armed(&self) -> bool {
        !self.watches.lock().is_empty()
    }

    pub fn clear(&self) {
        *self.watches.lock() = HashMap::new();
    }

    fn start(&self, resource: Resource, watch: impl Future<Output = ()> + Send + 'static) {
        self.watches.lock().insert(resource, runtime::spawn(watch));
    }
}
