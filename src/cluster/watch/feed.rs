//! The requests behind a watch cache: a list, and then a watch that is renewed for as long as it is unbroken.
//!
//! When etcd is restored, resourceVersions go back, and the API server accepts a watch from a version that it has yet to
//! reach. So a watch is only renewed if it has lasted its whole term. After any other end, the caller must list again.
//! kube's `watcher` resumes instead, and yields nothing that would show it.

use crate::{
    cluster::{Client, Detail, Error, Path},
    manifest::{Name, Resource},
    problem::with_causes,
};
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, stream::BoxStream};
use http::response::Parts;
use http_body_util::BodyExt;
use kube::api::{ListMeta, WatchEvent};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;
use std::{
    hash::{DefaultHasher, Hasher},
    io,
    time::Duration,
};
use tokio::time::{Instant, timeout_at};

/// The API server ends a watch after this long, which shows that it was alive. Bookmarks would not: none is sent for a
/// collection that has not changed since it was listed.
const TERM: Duration = Duration::from_secs(30);
/// How much later than its term a watch may end.
const LATE: Duration = Duration::from_secs(5);
/// How much earlier, since clocks differ.
const EARLY: Duration = Duration::from_millis(500);
const PAGE_SIZE: &str = "250";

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

    /// The object's name, or `namespace/name` where the scope spans namespaces.
    pub(super) fn key(&self, Raw { coordinates: at, .. }: &Raw) -> Name {
        let spans = self.namespace.is_empty() && !at.namespace.is_empty();
        if spans { format!("{}/{}", at.namespace, at.name).into() } else { at.name.as_str().into() }
    }

    fn path(&self) -> Path {
        Path::within(&self.resource, &self.namespace)
            .with("labelSelector", self.labels.as_deref().unwrap_or_default())
            .with("fieldSelector", self.fields.as_deref().unwrap_or_default())
    }
}

/// An object that is left as text, so that a page of them is small and one that cannot be decoded breaks no list.
#[derive(Clone)]
pub(super) struct Raw {
    coordinates: Coordinates,
    /// A hash of the metadata. It tells two objects apart that have one resourceVersion, before and after a restore.
    pub fingerprint: u64,
    pub json: Box<RawValue>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Coordinates {
    name: String,
    namespace: String,
    resource_version: String,
}

impl Raw {
    pub fn version(&self) -> u64 {
        self.coordinates.resource_version.parse().unwrap_or(0)
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head<'t> {
            #[serde(borrow)]
            metadata: Option<&'t RawValue>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
        let metadata = head.metadata.map_or("{}", RawValue::get);
        let coordinates = serde_json::from_str(metadata).map_err(serde::de::Error::custom)?;
        let mut hasher = DefaultHasher::new();
        hasher.write(metadata.as_bytes());
        Ok(Self { coordinates, fingerprint: hasher.finish(), json })
    }
}

/// Kubernetes 1.30 leaves `items` out of an empty list of admission policies, which kube's `ObjectList` refuses.
#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Option<Vec<Raw>>,
}

/// Passes each object to `visit`, and returns the list's resourceVersion.
pub(super) async fn list(client: &Client, scope: &Scope, mut visit: impl FnMut(Raw)) -> Result<String, Error> {
    let mut token = String::new();
    loop {
        let path = scope.path().with("limit", PAGE_SIZE).with("continue", &token);
        let page = client.page_for_watch(&path, scope.detail).await?.into_body().collect_bytes().await?;
        let Page { metadata, items } = decode(client, &page)?;
        if items.is_none() && metadata.resource_version.is_none() {
            return Err(client.unreachable("its answer is no list"));
        }
        drop(page);
        items.into_iter().flatten().for_each(&mut visit);
        token = metadata.continue_.unwrap_or_default();
        if token.is_empty() {
            return Ok(metadata.resource_version.unwrap_or_default());
        }
    }
}

fn decode<T: DeserializeOwned>(client: &Client, text: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(text).map_err(|error| client.unreachable(format!("its answer is malformed: {error}")))
}

/// The changes to a collection after one resourceVersion.
pub(super) struct Changes<'c> {
    client: &'c Client,
    scope: &'c Scope,
    version: String,
    term: Term,
}

/// One watch request.
struct Term {
    lines: BoxStream<'static, io::Result<String>>,
    earliest_end: Instant,
    latest_end: Instant,
}

impl<'c> Changes<'c> {
    pub async fn open(client: &'c Client, scope: &'c Scope, version: String) -> Result<Self, Error> {
        // Watches that start together are not renewed together.
        let first = Duration::from_secs(fastrand::u64(TERM.as_secs() / 2..TERM.as_secs()));
        let term = Term::open(client, scope, &version, first).await?;
        Ok(Self { client, scope, version, term })
    }

    /// The next object that changes, and whether it still exists. After an error, changes may have been missed.
    pub async fn next(&mut self) -> Result<(Raw, bool), Error> {
        loop {
            let Some(line) = self.term.next_line().await.map_err(|why| self.client.unreachable(why))? else {
                self.term = Box::pin(Term::open(self.client, self.scope, &self.version, TERM)).await?;
                continue;
            };
            let (object, exists): (Raw, _) = match decode(self.client, line.as_bytes())? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
                WatchEvent::Deleted(object) => (object, false),
                WatchEvent::Error(status) => return Err(Error::from(*status)),
                WatchEvent::Bookmark(bookmark) => {
                    self.version = bookmark.metadata.resource_version;
                    continue;
                }
            };
            self.version.clone_from(&object.coordinates.resource_version);
            return Ok((object, exists));
        }
    }
}

impl Term {
    async fn open(client: &Client, scope: &Scope, version: &str, length: Duration) -> Result<Self, Error> {
        let path = scope.path().with("watch", "true").with("allowWatchBookmarks", "true");
        let path = path.with("resourceVersion", version).with("timeoutSeconds", &length.as_secs().to_string());
        let earliest_end = Instant::now() + length - EARLY;
        let (Parts { extensions, .. }, body) = client.open_watch(&path, scope.detail).await?.into_parts();
        let chunks = body.into_data_stream().map_err(move |error| {
            let _place_on_connection = &extensions;
            io::Error::other(error)
        });
        let lines = chunks.into_async_read().lines().boxed();
        Ok(Self { lines, earliest_end, latest_end: Instant::now() + length + LATE })
    }

    /// `None` if the term has ended on time.
    async fn next_line(&mut self) -> Result<Option<String>, String> {
        match timeout_at(self.latest_end, self.lines.next()).await {
            Ok(Some(line)) => line.map(Some).map_err(|error| with_causes(&error)),
            Ok(None) if Instant::now() < self.earliest_end => Err("the watch was closed early".into()),
            // A process that was frozen finds the end late, and anything may have happened since.
            Ok(None) if Instant::now() <= self.latest_end => Ok(None),
            Ok(None) | Err(_) => Err("the watch has gone silent".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::{future, stream};

    #[tokio::test(start_paused = true)]
    async fn only_a_watch_that_ends_on_time_is_renewed() {
        for (ends_after, expected) in [
            (29, Err("the watch was closed early")),
            (30, Ok(None)),
            (34, Ok(None)),
            (3600, Err("the watch has gone silent")),
        ] {
            let start = Instant::now();
            let end = stream::once(tokio::time::sleep(Duration::from_secs(ends_after)));
            let lines = end.filter_map(|()| future::ready(None)).boxed();
            let mut term = Term { lines, earliest_end: start + TERM - EARLY, latest_end: start + TERM + LATE };
            assert_eq!(term.next_line().await, expected.map_err(String::from), "{ends_after}");
            assert!(start.elapsed() <= TERM + LATE);
        }
    }
}
