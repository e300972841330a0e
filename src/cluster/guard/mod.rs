//! The admission policies that refuse anyone's deletion of a managed CRD, or of a namespace that an operator runs in.
//!
//! One goes by labels alone, so it is the same for every shard and hub that works on a cluster, and needs none of them.
//! A claimed CRD has no label, so an installation with claims has a further policy, which goes by groups.

mod policy;

use super::{Client, Detail, Error, Path, Scope, WatchCache};
use crate::{
    api::names,
    manifest::{Digest, Json, Resource, version_of},
    runtime::{
        backoff::Backoff,
        subscriptions::{Subscriptions, Topic},
    },
};
use kube::api::DeleteParams;
use policy::Policy;
use serde_json::json;
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::Mutex;

/// Writes are spaced out up to this, in case they fail or someone keeps undoing them.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Guard {
    client: Client,
    subscriptions: Arc<Subscriptions>,
    /// Published when one of its policies or bindings changes.
    pub topic: Topic,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The digests of the live specs of policies and of bindings, while some installation keeps any.
    watches: Vec<WatchCache<Digest>>,
    kept: HashMap<Policy, Kept>,
    /// The names of those that have been removed under `--no-guard`.
    turned_off: HashSet<String>,
}

struct Kept {
    /// The digests of the two specs, as the API server stores them.
    wanted: [Digest; 2],
    backoff: Backoff,
    /// Why the last write was needed or failed, and the earliest time for the next.
    pause: Option<(String, Instant)>,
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

    /// Creates or restores it, for an installation that claims these groups. While it is right, this makes no request.
    pub async fn keep(&self, installation: &str, claims: &[String]) -> Result<(), Lapse> {
        let state = &mut *self.state.lock().await;
        let lapse = |cause| Lapse { cause, retry_at: Instant::now() + LONGEST_PAUSE };
        if state.watches.is_empty() {
            state.watches = policy::collections().map(|resource| self.watch(resource)).into();
        }
        for watch in &state.watches {
            watch.listed_soon().await.map_err(lapse)?;
        }
        self.keep_one(state, Policy::Labelled).await?;
        let own = Policy::Claimed { installation: installation.into(), groups: claims.into() };
        let name = own.name();
        if !claims.is_empty() {
            return self.keep_one(state, own).await;
        }
        if state.watches.iter().any(|watch| watch.get(&name).is_some()) {
            self.remove(state, &name).await.map_err(|error| lapse(error.to_string()))?;
        }
        Ok(())
    }

    async fn keep_one(&self, State { watches, kept, .. }: &mut State, policy: Policy) -> Result<(), Lapse> {
        let name = policy.name();
        let kept = kept.entry(policy.clone()).or_insert_with(|| {
            let wanted = policy.objects().map(|body| Digest::of(&body["spec"]));
            Kept { wanted, backoff: Backoff::default(), pause: None }
        });
        if watches.iter().zip(kept.wanted).all(|(watch, wanted)| watch.get(&name).as_deref() == Some(&wanted)) {
            return Ok(());
        }
        match kept.pause.clone() {
            Some((cause, retry_at)) if retry_at > Instant::now() => return Err(Lapse { cause, retry_at }),
            Some((_, ended)) if ended.elapsed() > LONGEST_PAUSE => kept.backoff.reset(),
            _ => {}
        }
        let written = self.write(watches, &policy, &mut kept.wanted).await.map_err(|error| error.to_string());
        let retry_at = Instant::now() + kept.backoff.next(Duration::from_millis(20), LONGEST_PAUSE);
        kept.pause = Some((written.clone().err().unwrap_or(format!("someone keeps changing {name}")), retry_at));
        written.map_err(|cause| Lapse { cause, retry_at })
    }

    /// Removes it once, so that a shard which wants it is not fought with.
    pub async fn turn_off(&self, installation: &str, claims: &[String]) -> Result<(), Error> {
        let state = &mut *self.state.lock().await;
        let own = (!claims.is_empty()).then(|| policy::name_for_claims(installation));
        for name in own.into_iter().chain([policy::NAME.into()]) {
            if !state.turned_off.contains(&name) {
                self.remove(state, &name).await?;
                state.turned_off.insert(name);
            }
        }
        Ok(())
    }

    /// Takes an installation's claimed CRDs from under it.
    pub async fn drop_claims(&self, installation: &str) -> Result<(), Error> {
        self.remove(&mut *self.state.lock().await, &policy::name_for_claims(installation)).await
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
        let state = &mut *self.state.lock().await;
        self.remove(state, policy::NAME).await?;
        *state = State::default();
        // An installation may have begun since the look for labels.
        self.subscriptions.publish(&self.topic);
        Ok(())
    }

    async fn remove(&self, state: &mut State, name: &str) -> Result<(), Error> {
        for resource in policy::collections().iter().rev() {
            let path = Path::named(resource, "", name);
            if self.client.get(&path, Detail::Metadata).await?.is_some() {
                self.client.delete(&path, DeleteParams::default()).await?;
            }
        }
        state.kept.retain(|policy, _| policy.name() != name);
        Ok(())
    }

    fn watch(&self, resource: Resource) -> WatchCache<Digest> {
        let (subscriptions, topic) = (self.subscriptions.clone(), self.topic.clone());
        let changed = move |name: &str, old: Option<&Digest>, new: Option<&Digest>| {
            if old != new && name.starts_with(policy::NAME) {
                subscriptions.publish(&topic);
            }
        };
        WatchCache::start(&self.client, Scope::all(resource, Detail::Full), |live| Digest::of(&live["spec"]), changed)
    }

    async fn write(
        &self,
        watches: &[WatchCache<Digest>],
        policy: &Policy,
        wanted: &mut [Digest; 2],
    ) -> Result<(), Error> {
        let name = policy.name();
        for ((watch, wanted), body) in watches.iter().zip(wanted).zip(policy.objects()) {
            let path = Path::named(watch.resource(), "", &name);
            // An apply would leave what others have added, such as a condition that never matches.
            let replacement = json!([{"op": "replace", "path": "/spec", "value": body["spec"]}]);
            let live = match watch.get(&name) {
                Some(live) if *live == *wanted => continue,
                Some(_) => self.client.patch(&path, replacement, Detail::Full).await?,
                None => self.client.overwrite(&path, body, Detail::Full).await?,
            };
            *wanted = Digest::of(&live["spec"]);
            watch.put(&name, version_of(&live), *wanted);
        }
        Ok(())
    }
}
