//! The watch on each cluster's snapshots.

use crate::{
    cluster::{Cluster, WatchCache},
    runtime::subscriptions::{Subscriptions, Topic},
    snapshot::shelf::{Shelf, Stored},
};
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

pub type ShelfWatch = Arc<WatchCache<Option<Stored>>>;

/// A watch, with the connection that it was started on.
type Started = (Weak<Cluster>, ShelfWatch);

/// By member.
#[derive(Default)]
pub(super) struct Shelves(Mutex<BTreeMap<Option<String>, Started>>);

impl Shelves {
    pub fn of(&self, cluster: &Arc<Cluster>, namespace: &str, subscriptions: &Arc<Subscriptions>) -> ShelfWatch {
        let mut all = self.0.lock();
        if let Some((_, watch)) = all.get(&cluster.name).filter(|(known, _)| known.as_ptr() == Arc::as_ptr(cluster)) {
            return watch.clone();
        }
        let (shelf, subscriptions) = (Shelf::of(cluster, namespace), subscriptions.clone());
        let changed = move |_: &str, old: Option<&Option<Stored>>, new: Option<&Option<Stored>>| {
            if let Some(Some(stored)) = new.or(old) {
                subscriptions.publish(&Topic::Objects(stored.header.installation.clone()));
                subscriptions.publish(&Topic::Leftovers);
            }
        };
        let watch = Arc::new(WatchCache::start(&shelf.client, shelf.scope(), |secret| Stored::of(&secret), changed));
        all.insert(cluster.name.clone(), (Arc::downgrade(cluster), watch.clone()));
        watch
    }

    pub fn forget(&self, member: &str) {
        self.0.lock().remove(&Some(member.into()));
    }
}
