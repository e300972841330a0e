//! The admission policy that refuses anyone's deletion of a managed CRD, or of a namespace that an operator runs in.
//!
//! It goes by labels alone, so it is the same for every shard and hub that works on a cluster, and needs none of them.

mod policy;

use super::{Client, Detail, Error, Path, Scope, WatchCache, field_is};
use crate::{
    api::names,
    manifest::{Digest, Json, Resource, version_of},
    runtime::{
        backoff::Backoff,
        subscriptions::{Subscriptions, Topic},
    },
};
use kube::api::DeleteParams;
use serde_json::{Value, json};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::Mutex;

/// Writes are spaced out up to this, in case they fail or someone keeps undoing them.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Guard {
    client: Client,
    subscriptions: Arc<Subscriptions>,
    /// Published when the policy or its binding changes.
    pub topic: Topic,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The policy and its binding, while some installation keeps them.
    kept: Vec<Kept>,
    is_turned_off: bool,
    backoff: Backoff,
    /// Why the last write was needed or failed, and the earliest time for the next.
    pause: Option<(String, Instant)>,
}

struct Kept {
    /// The digest of the live spec.
    watch: WatchCache<Digest>,
    /// The digest of the spec as the API server stores it.
    wanted: Digest,
}

/// The guard is not in place.
#[derive(Clone)]
pub struct Lapse {
    pub cause: String,
    pub retry_at: Instant,
}

impl Guard {
    pub(super) fn new(client: Client, cluster: Option<String>, subscriptions: Arc<Subscriptions>) -> Self {
        Self { client, subscriptions, topic: Topic::Guard(cluster), state: Mutex::default() }
    }

    /// Creates or restores it. While it is right, this makes no request.
    pub async fn keep(&self) -> Result<(), Lapse> {
        let state = &mut *self.state.lock().await;
        if state.kept.is_empty() {
            state.kept = policy::objects().map(|(resource, body)| self.watch(resource, &body)).into();
        }
        for kept in &state.kept {
            kept.watch
                .listed_soon()
                .await
                .map_err(|cause| Lapse { cause, retry_at: Instant::now() + LONGEST_PAUSE })?;
        }
        if state.kept.iter().all(Kept::is_right) {
            return Ok(());
        }
        match state.pause.clone() {
            Some((cause, retry_at)) if retry_at > Instant::now() => return Err(Lapse { cause, retry_at }),
            Some((_, ended)) if ended.elapsed() > LONGEST_PAUSE => state.backoff.reset(),
            _ => {}
        }
        let written = self.write(&mut state.kept).await.map_err(|error| error.to_string());
        let retry_at = Instant::now() + state.backoff.next(Duration::from_millis(20), LONGEST_PAUSE);
        let cause = written.clone().err().unwrap_or(format!("someone keeps changing {}", policy::NAME));
        state.pause = Some((cause, retry_at));
        written.map_err(|cause| Lapse { cause, retry_at })
    }

    /// Removes it once, so that a shard which wants it is not fought with.
    pub async fn turn_off(&self) -> Result<(), Error> {
        let state = &mut *self.state.lock().await;
        if !state.is_turned_off {
            self.remove(state).await?;
            state.is_turned_off = true;
        }
        Ok(())
    }

    /// Removes it unless it still guards something, which may be another shard's or hub's.
    pub async fn remove_if_idle(&self) -> Result<(), Error> {
        let managed = |resource| Path::all(&resource).with("labelSelector", names::MANAGED);
        let namespaces = || Resource::core("namespaces");
        for collection in [managed(namespaces()), managed(Resource::crds()), Path::all(&namespaces())] {
            let mut pages = self.client.pages(collection, Detail::Metadata);
            while let Some(page) = pages.next().await? {
                let standing = page.iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null());
                if standing
                    .flat_map(|object| object["metadata"]["labels"].fields())
                    .any(|(key, _)| policy::is_mark(key))
                {
                    return Ok(());
                }
            }
        }
        self.remove(&mut *self.state.lock().await).await
    }

    async fn remove(&self, state: &mut State) -> Result<(), Error> {
        for (resource, _) in policy::objects().iter().rev() {
            let path = Path::named(resource, "", policy::NAME);
            if self.client.get(&path, Detail::Metadata).await?.is_some() {
                self.client.delete(&path, DeleteParams::default()).await?;
            }
        }
        *state = State::default();
        // An installation may have begun since the look for labels.
        self.subscriptions.publish(&self.topic);
        Ok(())
    }

    fn watch(&self, resource: Resource, body: &Value) -> Kept {
        let scope =
            Scope { fields: Some(field_is("metadata.name", policy::NAME)), ..Scope::all(resource, Detail::Full) };
        let (subscriptions, topic) = (self.subscriptions.clone(), self.topic.clone());
        let changed = move |_: &str, old: Option<&Digest>, new: Option<&Digest>| {
            if old != new {
                subscriptions.publish(&topic);
            }
        };
        let watch = WatchCache::start(&self.client, scope, |live| Digest::of(&live["spec"]), changed);
        Kept { watch, wanted: Digest::of(&body["spec"]) }
    }

    async fn write(&self, all: &mut [Kept]) -> Result<(), Error> {
        for (kept, (resource, body)) in all.iter_mut().zip(policy::objects()).filter(|(kept, _)| !kept.is_right()) {
            let path = Path::named(&resource, "", policy::NAME);
            // An apply would leave what others have added, such as a condition that never matches.
            let live = match kept.watch.get(policy::NAME) {
                Some(_) => {
                    self.client
                        .patch(&path, json!([{"op": "replace", "path": "/spec", "value": body["spec"]}]), Detail::Full)
                        .await?
                }
                None => self.client.overwrite(&path, body, Detail::Full).await?,
            };
            kept.wanted = Digest::of(&live["spec"]);
            kept.watch.put(policy::NAME, version_of(&live), kept.wanted);
        }
        Ok(())
    }
}

impl Kept {
    fn is_right(&self) -> bool {
        self.watch.get(policy::NAME).is_some_and(|live| *live == self.wanted)
    }
}
