//! Talking to one API server: the home cluster or a member.

pub mod admission;
mod client;
pub mod discovery;
pub mod guard;
mod watch;

pub use client::{
    AGGREGATED_DISCOVERY, Client, Detail, Pages, Warnings,
    error::{Cause, Error, ErrorKind, tells_of_rights},
    fence::Fence,
    identity::{Identity, Purpose, Slots, may_be_privileged},
    kubeconfig,
    path::{Path, field_is},
    retry_after, unless_missing, with_uid,
};
pub use discovery::{
    census::{Census, Dependent},
    survey::survey,
};
pub use watch::{
    WatchCache,
    feed::Scope,
    monitor::Monitor,
    seen::{Seen, applied_by},
    tripwires::Tripwires,
};

use crate::{
    api::names,
    health,
    manifest::{Class, Json, Name, ObjectId, Resource},
    runtime::{
        WeakMap,
        subscriptions::{Subscriptions, Topic},
    },
};
use client::coalescer::{Coalescer, SharedAnswer};
use discovery::Discovery;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::sync::{OnceCell, Semaphore};

/// Under load, installations that poll the same document ask ten times a second between them.
const READ_PAUSE: Duration = Duration::from_millis(100);

/// The managed objects of one kind.
pub type Watch = Arc<WatchCache<Seen>>;

type CrdDeletions = Arc<Mutex<HashMap<String, u64>>>;

pub struct Cluster {
    /// The MemberCluster's name; `None` at home.
    pub name: Option<String>,
    /// Private, so that all requests for an installation go through an `Identity`.
    client: Client,
    uid: OnceCell<String>,
    pub discovery: Discovery,
    pub guard: guard::Guard,
    pub admission: admission::Admission,
    /// A permit for each page of stored objects that a data check is judging.
    pub data_checks: Semaphore,
    reads: Coalescer<Value>,
    writes: Coalescer<Value>,
    censuses: Coalescer<Census>,
    /// All CRDs, managed or not, since installations wait for others' CRDs too.
    pub crds: Watch,
    /// By name, the resourceVersion at which the deletion of a managed CRD began, with its objects still there.
    pub crd_deletions: CrdDeletions,
    subscriptions: Arc<Subscriptions>,
    watches: WeakMap<Resource, WatchCache<Seen>>,
}

impl Cluster {
    pub fn new(name: Option<String>, client: Client, subscriptions: Arc<Subscriptions>) -> Self {
        let (watches, scope) = (WeakMap::default(), Scope::all(Resource::crds(), Detail::Metadata));
        let (crd_deletions, announcer, topic) =
            (CrdDeletions::default(), subscriptions.clone(), Topic::Crds(name.clone()));
        let deletions = crd_deletions.clone();
        let changed = move |key: &str, old: Option<&Seen>, new: Option<&Seen>| {
            if let Some(new) = new.filter(|new| {
                new.managed && new.deleting && new.data_lost.is_none() && old.is_some_and(|old| !old.deleting)
            }) {
                deletions.lock().insert(key.into(), new.version);
            }
            wake_owners(&announcer, old, new);
            // A data check that woke its own installation would never end.
            announcer.publish(if key.ends_with(names::SCRATCH_GROUP) { &Topic::Leftovers } else { &topic });
        };
        let all_crds = || WatchCache::start(&client, scope, |object| Seen::of(&ObjectId::crd(""), &object), changed);
        let crds = watches.get_or_insert_with(Resource::crds(), all_crds);
        Self {
            guard: guard::Guard::new(client.clone(), name.clone(), subscriptions.clone()),
            name,
            client,
            discovery: Discovery::default(),
            admission: admission::Admission::new(),
            uid: OnceCell::new(),
            data_checks: Semaphore::new(4),
            reads: Coalescer::with_pause(READ_PAUSE),
            writes: Coalescer::new(),
            censuses: Coalescer::new(),
            crds,
            crd_deletions,
            subscriptions,
            watches,
        }
    }

    /// Reads the UID before the watch takes the idle connection, so that a bare member needs only one.
    pub async fn connect(name: &str, client: Client, subscriptions: Arc<Subscriptions>) -> Result<Self, Error> {
        let uid = OnceCell::from(read_uid(&client).await?);
        Ok(Self { uid, ..Self::new(Some(name.into()), client, subscriptions) })
    }

    /// The UID of `kube-system`, which tells this cluster from any other, whatever its name.
    pub async fn uid(&self) -> Result<&str, Error> {
        self.uid.get_or_try_init(|| read_uid(&self.client)).await.map(String::as_str)
    }

    pub fn is_silent(&self) -> bool {
        self.client.is_silent()
    }

    pub fn sound(&self) {
        self.client.sound();
    }

    /// Whether the address still leads to the same cluster.
    pub async fn is_unchanged(&self) -> Result<bool, Error> {
        Ok(self.uid().await? == read_uid(&self.client).await?)
    }

    /// A read that callers share, so `client` must act as Windlass. The answer is null if the object is missing.
    pub async fn shared_get(&self, client: &Client, path: &Path) -> SharedAnswer<Value> {
        let read = |_| async { client.get(path, Detail::Full).await.map(Option::unwrap_or_default) };
        self.reads.share(path.to_string(), Value::Null, read).await
    }

    /// Likewise, a merge patch that only adds, and that no other caller's contradicts.
    pub async fn shared_merge(
        &self,
        client: &Client,
        path: &Path,
        patch: Value,
        detail: Detail,
    ) -> SharedAnswer<Value> {
        self.writes.share(path.to_string(), patch, |all| client.merge(path, all, detail)).await
    }

    /// Likewise, the ownerReferences in one namespace, or in the whole cluster if that is empty.
    pub async fn census(&self, client: &Client, namespace: &str) -> SharedAnswer<Census> {
        self.censuses.share(namespace.into(), Value::Null, |_| Census::take(client, namespace)).await
    }

    /// By installation, when the first of its CRDs was lost that have not been restored.
    pub fn losses(&self) -> HashMap<Name, Timestamp> {
        let mut losses = HashMap::new();
        for (_, seen) in self.crds.select(|seen| seen.data_lost.is_some()) {
            for (owner, time) in seen.owners.iter().filter_map(|owner| Some((owner, **seen.data_lost.as_ref()?))) {
                losses.entry(owner.clone()).and_modify(|first| *first = time.min(*first)).or_insert(time);
            }
        }
        losses
    }

    /// Wakes an installation because one of its objects has changed.
    pub fn wake_owner(&self, owner: &str) {
        self.subscriptions.publish(&Topic::Objects(owner.into()));
    }

    /// The watch on the kind of `id`. It runs for as long as some installation holds it.
    pub fn watch(&self, resource: &Resource, id: &ObjectId) -> Watch {
        self.watches.get_or_insert_with(resource.clone(), || {
            let labels = Some(format!("{}=true", names::MANAGED));
            let scope = Scope { labels, ..Scope::all(resource.clone(), detail_for(id)) };
            let (like, subscriptions) = (id.clone(), self.subscriptions.clone());
            let changed = move |_: &str, old: Option<&Seen>, new: Option<&Seen>| wake_owners(&subscriptions, old, new);
            WatchCache::start(&self.client, scope, move |object| Seen::of(&like, &object), changed)
        })
    }
}

/// That of `kube-system`.
pub async fn read_uid(client: &Client) -> Result<String, Error> {
    let path = Path::named(&Resource::core("namespaces"), "", "kube-system");
    Ok(client.read(&path, Detail::Metadata).await?["metadata"]["uid"].text().into())
}

/// Metadata tells drift. Only readiness needs more, and a CRD's is read once instead.
pub fn detail_for(id: &ObjectId) -> Detail {
    if health::has_status(id) && id.class() != Class::Crd { Detail::Full } else { Detail::Metadata }
}

pub fn key_of(id: &ObjectId) -> String {
    if id.namespace.is_empty() { id.name.to_string() } else { format!("{}/{}", id.namespace, id.name) }
}

fn wake_owners(subscriptions: &Subscriptions, old: Option<&Seen>, new: Option<&Seen>) {
    concerned(old, new).for_each(|owner| subscriptions.publish(&Topic::Objects(owner.to_owned())));
}

/// The owners to wake. When one joins a widely shared object, the others are left asleep.
fn concerned<'a>(old: Option<&'a Seen>, new: Option<&'a Seen>) -> impl Iterator<Item = &'a str> {
    let only_owners_changed = old.zip(new).is_some_and(|(old, new)| {
        new.owners.len() > 8
            && (old.uid, old.fields, old.managed, old.deleting, &old.health)
                == (new.uid, new.fields, new.managed, new.deleting, &new.health)
    });
    let owners = move |seen: Option<&'a Seen>| seen.into_iter().flat_map(|seen| &seen.owners).map(|owner| &**owner);
    let in_both = move |owner: &str| [old, new].into_iter().flatten().all(|seen| seen.owned_by(owner));
    owners(old).chain(owners(new)).filter(move |owner| !only_owners_changed || !in_both(owner))
}
