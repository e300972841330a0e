//! A map that a watch keeps in step with a collection, holding only what its user makes of each object.

use super::{
    Client, Detail,
    raw::{Raw, api},
};
use crate::{
    manifest::{Resource, json_text},
    problem::with_causes,
    runtime::backoff::Backoff,
};
use futures::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use parking_lot::Mutex;
use serde_json::{Value, value::RawValue};
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// What to watch.
pub struct Scope {
    pub resource: Resource,
    pub detail: Detail,
    /// Empty for all namespaces.
    pub namespace: String,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

impl Scope {
    pub fn all(resource: Resource, detail: Detail) -> Self {
        Self { resource, detail, namespace: String::new(), labels: None, fields: None }
    }

    /// The metadata of a collection's objects in one namespace.
    pub fn within(resource: Resource, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..Self::all(resource, Detail::Metadata) }
    }
}

/// Keyed by name, or by `namespace/name` where the scope spans namespaces. The watch ends when this is dropped.
pub struct WatchCache<T> {
    shared: Arc<Shared<T>>,
    _watch: AbortOnDropHandle<()>,
}

type Changed<T> = dyn Fn(&str, Option<&T>, Option<&T>) + Send + Sync;

struct Shared<T> {
    state: Mutex<State<T>>,
    /// `None` until the first list has ended, one way or the other.
    listed: watch::Sender<Option<Result<(), String>>>,
    convert: Box<dyn Fn(Value) -> T + Send + Sync>,
    changed: Box<Changed<T>>,
}

struct State<T> {
    /// Each with its resourceVersion. An empty one marks a deletion that the watch has yet to confirm.
    items: HashMap<Box<str>, (u64, Option<Arc<T>>)>,
    /// The newest version that the watch has delivered.
    newest: u64,
    /// During a list, the keys that it has not confirmed yet. A list reports no deletions.
    unconfirmed: HashSet<Box<str>>,
}

impl<T: Send + Sync + 'static> WatchCache<T> {
    /// `changed` is told of each change that the watch brings, with the old and the new value.
    pub fn start(
        client: &Client,
        scope: Scope,
        convert: impl Fn(Value) -> T + Send + Sync + 'static,
        changed: impl Fn(&str, Option<&T>, Option<&T>) + Send + Sync + 'static,
    ) -> Self {
        let state = Mutex::new(State { items: HashMap::new(), newest: 0, unconfirmed: HashSet::new() });
        let shared = Arc::new(Shared {
            state,
            listed: watch::Sender::new(None),
            convert: Box::new(convert),
            changed: Box::new(changed),
        });
        let task = match scope.detail {
            Detail::Full => tokio::spawn(shared.clone().follow::<false>(client.clone(), scope)),
            Detail::Metadata => tokio::spawn(shared.clone().follow::<true>(client.clone(), scope)),
        };
        Self { shared, _watch: AbortOnDropHandle::new(task) }
    }

    /// Waits for the first list to end. After a failure the watch keeps trying.
    pub async fn listed(&self) -> Result<(), String> {
        let mut listed = self.shared.listed.subscribe();
        let outcome = listed.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or(Ok(()))
    }

    pub fn is_listed(&self) -> bool {
        *self.shared.listed.borrow() == Some(Ok(()))
    }

    pub fn get(&self, key: &str) -> Option<Arc<T>> {
        self.shared.state.lock().items.get(key)?.1.clone()
    }

    /// Those that pass `keep`, sorted by key.
    pub fn select(&self, keep: impl Fn(&T) -> bool) -> Vec<(String, Arc<T>)> {
        let state = self.shared.state.lock();
        let kept =
            state.items.iter().filter_map(|(key, (_, item))| Some((key, item.as_ref().filter(|item| keep(item))?)));
        let mut kept: Vec<_> = kept.map(|(key, item)| (key.to_string(), item.clone())).collect();
        kept.sort_by(|a, b| a.0.cmp(&b.0));
        kept
    }

    /// Records the answer to a request, so that the next read sees it even if the watch lags.
    pub fn put(&self, key: &str, version: u64, item: T) {
        let mut state = self.shared.state.lock();
        // If the watch is past this version and lacks the object, it was deleted since.
        let is_current = state.items.get(key).map_or(version > state.newest, |(known, _)| version >= *known);
        if is_current {
            state.unconfirmed.remove(key);
            state.items.insert(key.into(), (version, Some(Arc::new(item))));
        }
    }

    /// As `put`, and tells `changed` as the watch would have. Use it where an answer may hold others' changes too.
    pub fn learn(&self, key: &str, version: u64, item: T) {
        let old = self.get(key);
        self.put(key, version, item);
        (self.shared.changed)(key, old.as_deref(), self.get(key).as_deref());
    }

    /// Records that a request found the object gone, unless one newer than `version` has been seen.
    pub fn forget(&self, key: &str, version: u64) {
        if let Some((_, item)) = self.shared.state.lock().items.get_mut(key).filter(|(known, _)| *known <= version) {
            *item = None;
        }
    }
}

impl<T> Shared<T> {
    async fn follow<const METADATA: bool>(self: Arc<Self>, client: Client, scope: Scope) {
        let api = api::<METADATA>(&client, &scope.resource, &scope.namespace);
        let config = watcher::Config {
            label_selector: scope.labels,
            field_selector: scope.fields,
            page_size: Some(250),
            ..watcher::Config::default()
        };
        let mut events = watcher(api, config).boxed();
        let (mut backoff, mut failing) = (Backoff::default(), false);
        let key = |raw: &Raw<METADATA>| match (&raw.meta.namespace, raw.meta.name.as_deref().unwrap_or_default()) {
            (Some(namespace), name) if scope.namespace.is_empty() => format!("{namespace}/{name}"),
            (_, name) => name.to_owned(),
        };
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => {
                    let mut state = self.state.lock();
                    state.unconfirmed = state.items.keys().cloned().collect();
                    state.newest = 0;
                    continue;
                }
                Ok(Event::InitApply(raw) | Event::Apply(raw)) => {
                    self.record(&key(&raw), raw.version(), Some(&raw.json))
                }
                Ok(Event::Delete(raw)) => self.record(&key(&raw), raw.version(), None),
                Ok(Event::InitDone) => {
                    let gone = self.state.lock().unconfirmed.clone();
                    gone.iter().for_each(|key| self.record(key, 0, None));
                    self.listed.send_replace(Some(Ok(())));
                }
                Err(error) => {
                    if !std::mem::replace(&mut failing, true) {
                        tracing::warn!(resource = %scope.resource, %error, "a watch failed, and is retried");
                    }
                    self.note_failure(&scope.resource, &error);
                    if is_trouble(&error) {
                        client.report_trouble();
                    }
                    tokio::time::sleep(backoff.next(Duration::from_millis(50), Duration::from_secs(5))).await;
                    continue;
                }
            }
            backoff.reset();
            failing = false;
        }
    }

    /// A collection that is no longer served is not trusted, and whoever has objects in it is told.
    fn note_failure(&self, resource: &Resource, error: &watcher::Error) {
        let was_listed = *self.listed.borrow() == Some(Ok(()));
        let unserved = matches!(cause_of(error), Some(kube::Error::Api(status)) if status.code == 404);
        if !was_listed || unserved {
            self.listed.send_replace(Some(Err(format!("cannot list {resource}: {}", with_causes(error)))));
        }
        if was_listed && unserved {
            let items: Vec<_> =
                self.state.lock().items.iter().map(|(key, (_, item))| (key.clone(), item.clone())).collect();
            for (key, item) in items {
                (self.changed)(&key, item.as_deref(), item.as_deref());
            }
        }
    }

    fn record(&self, key: &str, version: u64, json: Option<&RawValue>) {
        let new = json.map(|json| Arc::new((self.convert)(json_text::parse_object(json.get()))));
        let mut state = self.state.lock();
        state.newest = state.newest.max(version);
        // A list overrules what was known before it, since versions go back when etcd is restored.
        let overrules = state.unconfirmed.remove(key) || version == 0;
        let known = state.items.get(key).map(|(known, _)| *known);
        let is_news = known.is_none_or(|known| if new.is_some() { version > known } else { version >= known });
        if !(is_news || overrules && known != Some(version)) {
            return;
        }
        let old = match &new {
            Some(new) => state.items.insert(key.into(), (version, Some(new.clone()))),
            None => state.items.remove(key),
        };
        drop(state);
        (self.changed)(key, old.and_then(|(_, old)| old).as_deref(), new.as_deref());
    }
}

/// Whether the server, rather than the one collection, is failing.
fn is_trouble(error: &watcher::Error) -> bool {
    cause_of(error).is_some_and(|error| !matches!(error, kube::Error::Api(status) if status.code != 401))
}

fn cause_of(error: &watcher::Error) -> Option<&kube::Error> {
    use watcher::Error::*;
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => Some(error),
        _ => None,
    }
}

/// Ends at the first change to a collection after `version`, or when that can no longer be told.
pub async fn next_change(client: &Client, resource: &Resource, version: &str) {
    let api = api::<true>(client, resource, "");
    let parameters = kube::api::WatchParams::default().disable_bookmarks();
    if let Ok(events) = api.watch(&parameters, version).await {
        events.boxed().next().await;
    }
}
