//! Talking to one API server: the home cluster or a member.

mod client;
mod coalescer;
mod counted;
pub mod discovery;
mod error;
mod fence;
pub mod kubeconfig;
mod path;
mod raw;
mod seen;
mod watch_cache;

pub use client::{Client, Detail, Warnings, unless_missing, with_uid};
pub use error::{Cause, Error, ErrorKind};
pub use fence::Fence;
pub use path::Path;
pub use seen::Seen;
pub use watch_cache::{Scope, WatchCache, next_change};

use crate::{
    api::names,
    health,
    manifest::{Class, ObjectId, Resource},
    runtime::subscriptions::{Subscriptions, Topic},
};
use coalescer::Coalescer;
use discovery::Discovery;
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

/// The managed objects of one kind.
pub type Watch = Arc<WatchCache<Seen>>;

pub struct Cluster {
    /// The MemberCluster's name; `None` at home.
    pub name: Option<String>,
    pub client: Client,
    pub discovery: Discovery,
    /// Only for requests in Windlass's own name.
    pub coalescer: Coalescer,
    /// All CRDs, managed or not, since installations wait for others' CRDs too.
    pub crds: Watch,
    subscriptions: Arc<Subscriptions>,
    watches: Mutex<HashMap<Resource, Weak<WatchCache<Seen>>>>,
}

impl Cluster {
    pub fn new(name: Option<String>, client: Client, subscriptions: Arc<Subscriptions>) -> Self {
        let like = ObjectId::crd("");
        let crds = start(
            &client,
            Scope::all(Resource::crds(), Detail::Metadata),
            like,
            subscriptions.clone(),
            Some(Topic::Crds(name.clone())),
        );
        let watches = Mutex::new(HashMap::from([(Resource::crds(), Arc::downgrade(&crds))]));
        Self {
            name,
            client,
            discovery: Discovery::default(),
            coalescer: Coalescer::default(),
            crds,
            subscriptions,
            watches,
        }
    }

    /// The watch on the kind of `id`. It runs for as long as some installation holds it.
    pub fn watch(&self, resource: &Resource, id: &ObjectId) -> Watch {
        let mut watches = self.watches.lock();
        if let Some(watch) = watches.get(resource).and_then(Weak::upgrade) {
            return watch;
        }
        let labels = Some(format!("{}=true", names::MANAGED));
        let watch = start(
            &self.client,
            Scope { labels, ..Scope::all(resource.clone(), detail_for(id)) },
            id.clone(),
            self.subscriptions.clone(),
            None,
        );
        watches.retain(|_, watch| watch.strong_count() > 0);
        watches.insert(resource.clone(), Arc::downgrade(&watch));
        watch
    }
}

/// Metadata tells drift. Only readiness needs more, and a CRD's is read once instead.
pub fn detail_for(id: &ObjectId) -> Detail {
    if health::has_status(id) && id.class() != Class::Crd { Detail::Full } else { Detail::Metadata }
}

pub fn key_of(id: &ObjectId) -> String {
    if id.namespace.is_empty() { id.name.clone() } else { format!("{}/{}", id.namespace, id.name) }
}

fn start(
    client: &Client,
    scope: Scope,
    like: ObjectId,
    subscriptions: Arc<Subscriptions>,
    also: Option<Topic>,
) -> Watch {
    let changed = move |key: &str, old: Option<&Seen>, new: Option<&Seen>| {
        concerned(old, new).for_each(|owner| subscriptions.publish(&Topic::Objects(owner.to_owned())));
        // A data check that woke its own installation would never end.
        also.iter().filter(|_| !key.ends_with(names::SCRATCH_GROUP)).for_each(|topic| subscriptions.publish(topic));
    };
    Arc::new(WatchCache::start(client, scope, move |object| Seen::of(&like, &object), changed))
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
