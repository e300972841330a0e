//! A map that a watch keeps in step with a collection, holding only what its user makes of each object.

mod entries;
pub(super) mod feed;
pub(super) mod monitor;
pub(super) mod seen;
pub(super) mod tripwires;

use super::{Client, Error, Monitor};
use crate::{
    manifest::{Resource, text::json_text},
    runtime::{self, backoff::Backoff},
};
use entries::{CacheEntry, Difference, Entries};
use feed::{Changes, Raw, Scope};
use monitor::Transition;
use parking_lot::Mutex;
use serde_json::Value;
use std::{
    collections::HashMap,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;

/// How long a watch may be down before status says so. With the 35 s that a silent one takes to notice, this stays
/// within a minute.
const PATIENCE: Duration = Duration::from_secs(15);
const FIRST_PATIENCE: Duration = Duration::from_secs(45);
/// A watch that breaks sooner than this is not opened again at once, since each time takes a list.
const STEADY: Duration = Duration::from_secs(5);
const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(8);

/// Keyed by name, or by `namespace/name` where the scope spans namespaces. The watch ends when this is dropped.
pub struct WatchCache<T> {
    reflector: Arc<Reflector<T>>,
    _watch: AbortOnDropHandle<()>,
}

type OnChange<T> = dyn Fn(&str, Option<&T>, Option<&T>) + Send + Sync;

/// What the watch's task shares with the cache.
struct Reflector<T> {
    client: Client,
    scope: Scope,
    entries: Mutex<Entries<T>>,
    monitor: Monitor,
    /// `None` until the first list has ended, one way or the other.
    listed: watch::Sender<Option<Result<(), String>>>,
    convert: Box<dyn Fn(Value) -> T + Send + Sync>,
    changed: Box<OnChange<T>>,
}

impl<T: Send + Sync + 'static> WatchCache<T> {
    /// `changed` is told of each change that the watch brings, with the old and the new value.
    pub fn start(
        client: &Client,
        scope: Scope,
        convert: impl Fn(Value) -> T + Send + Sync + 'static,
        changed: impl Fn(&str, Option<&T>, Option<&T>) + Send + Sync + 'static,
    ) -> Self {
        let reflector = Arc::new(Reflector {
            client: client.clone(),
            monitor: Monitor::new(scope.resource.clone()),
            scope,
            entries: Mutex::new(Entries::new()),
            listed: watch::Sender::new(None),
            convert: Box::new(convert),
            changed: Box::new(changed),
        });
        Self { _watch: runtime::spawn(reflector.clone().run()), reflector }
    }

    /// Waits for the first list to end. After a failure the watch keeps trying.
    pub async fn listed(&self) -> Result<(), String> {
        let mut listed = self.reflector.listed.subscribe();
        let outcome = listed.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or(Ok(()))
    }

    /// The same, for a pass that can do without the list.
    pub async fn listed_soon(&self) -> Result<(), String> {
        let listed = tokio::time::timeout(Duration::from_secs(5), self.listed()).await;
        listed.unwrap_or_else(|_| Err(format!("cannot list {}: there is no answer", self.resource())))
    }

    pub fn resource(&self) -> &Resource {
        &self.reflector.scope.resource
    }

    /// Says whether what was listed is still being kept current.
    pub fn monitor(&self) -> &Monitor {
        &self.reflector.monitor
    }

    pub fn get(&self, key: &str) -> Option<Arc<T>> {
        self.reflector.entries.lock().get(key)
    }

    /// Those that pass `keep`, sorted by key.
    pub fn select(&self, keep: impl Fn(&T) -> bool) -> Vec<(String, Arc<T>)> {
        let entries = self.reflector.entries.lock();
        let kept = entries.iter().filter(|(_, item)| keep(item));
        let mut kept: Vec<_> = kept.map(|(key, item)| (key.to_owned(), item.clone())).collect();
        kept.sort_by(|a, b| a.0.cmp(&b.0));
        kept
    }

    /// Records the answer to a request, so that the next read sees it even if the watch lags.
    pub fn put(&self, key: &str, version: u64, item: T) {
        self.reflector.entries.lock().put(key, version, item);
    }

    /// As `put`, and tells `changed` as the watch would have. Use it where an answer may hold others' changes too.
    pub fn learn(&self, key: &str, version: u64, item: T) {
        let old = self.get(key);
        self.put(key, version, item);
        (self.reflector.changed)(key, old.as_deref(), self.get(key).as_deref());
    }

    /// Replaces what is kept of an object, if that is still at exactly this version.
    pub fn amend(&self, key: &str, version: u64, item: T) {
        self.reflector.entries.lock().amend(key, version, item);
    }

    /// Records that a request found the object gone, unless one newer than `version` has been seen.
    pub fn forget(&self, key: &str, version: u64) {
        self.reflector.entries.lock().forget(key, version);
    }
}

impl<T> Reflector<T> {
    async fn run(self: Arc<Self>) {
        let (mut backoff, mut pause, mut patience) = (Backoff::default(), Duration::ZERO, FIRST_PATIENCE);
        loop {
            // Boxed, since a hub has thousands of watches, and each would keep the room for it.
            let changes = Box::pin(self.within(patience, self.connect(pause, &mut backoff))).await;
            self.monitor.advance(Transition::Opened);
            let opened = Instant::now();
            let error = self.follow(changes).await;
            tracing::debug!(resource = %self.scope.resource, %error, "a watch broke, and lists again");
            self.monitor.advance(Transition::Broke(error.clone()));
            self.client.report_if_trouble(&error);
            if opened.elapsed() >= STEADY {
                backoff.reset();
            }
            (pause, patience) = (error.pause() + backoff.next(FIRST_DELAY, LONGEST_DELAY), PATIENCE);
        }
    }

    /// Tells the monitor if `connecting` takes longer than `patience`, and goes on waiting for it.
    async fn within<F: Future>(&self, patience: Duration, connecting: F) -> F::Output {
        let mut connecting = pin!(connecting);
        if let Ok(connected) = tokio::time::timeout(patience, &mut connecting).await {
            return connected;
        }
        self.monitor.advance(Transition::Overdue);
        connecting.await
    }

    /// Lists and opens the watch, until both succeed.
    async fn connect(&self, pause: Duration, backoff: &mut Backoff) -> Changes<'_> {
        if !pause.is_zero() {
            sleep(pause).await;
        }
        let (resource, mut warned) = (&self.scope.resource, false);
        loop {
            let attempt = async { Changes::open(&self.client, &self.scope, self.list().await?).await };
            let error = match attempt.await {
                Ok(changes) => return changes,
                Err(error) => error,
            };
            if !std::mem::replace(&mut warned, true) {
                tracing::warn!(%resource, %error, "a watch failed, and is retried");
            }
            if *self.listed.borrow() != Some(Ok(())) {
                self.listed.send_replace(Some(Err(format!("cannot list {resource}: {error}"))));
            }
            self.monitor.advance(Transition::Failed(error.clone()));
            self.client.report_if_trouble(&error);
            sleep(error.pause() + backoff.next(FIRST_DELAY, LONGEST_DELAY)).await;
        }
    }

    /// Returns the list's resourceVersion.
    async fn list(&self) -> Result<String, Error> {
        self.entries.lock().begin_list();
        let mut listed = HashMap::new();
        let keep = |raw: Raw| drop(listed.insert(self.scope.key(&raw), self.entry(&raw, true)));
        let version = feed::list(&self.client, &self.scope, keep).await?;
        let differences = self.entries.lock().end_list(listed, version.parse().unwrap_or(0));
        differences.into_iter().for_each(|difference| self.announce(difference));
        self.listed.send_replace(Some(Ok(())));
        Ok(version)
    }

    /// Returns why the watch broke.
    async fn follow(&self, mut changes: Changes<'_>) -> Error {
        loop {
            let (raw, exists) = match changes.next().await {
                Ok(change) => change,
                Err(error) => return error,
            };
            let entry = self.entry(&raw, exists);
            let difference = self.entries.lock().record(self.scope.key(&raw), entry);
            if let Some(difference) = difference {
                self.announce(difference);
            }
        }
    }

    fn entry(&self, raw: &Raw, exists: bool) -> CacheEntry<T> {
        let item = exists.then(|| (self.convert)(json_text::parse_object(raw.json.get())));
        CacheEntry::fed(raw.version(), raw.fingerprint, item)
    }

    fn announce(&self, Difference { key, old, new }: Difference<T>) {
        (self.changed)(&key, old.as_deref(), new.as_deref());
    }
}
