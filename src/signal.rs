//! Waking the task that looks after a resource when something it has read changes.

use parking_lot::Mutex;
use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
};
use tokio::sync::Notify;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// An object that this installation owns.
    Objects(String),
    /// This installation's spec, status or inventory.
    Installation(String),
    /// This installation's inventory, changed by someone else.
    Inventory(String),
    /// What any installation requires or provides, or whether it exists.
    Dependencies,
    /// A child of this fleet.
    Fleet(String),
    /// A ConfigMap in Windlass's namespace.
    ConfigMap(String),
    /// A Secret in Windlass's namespace.
    Secret(String),
    /// Any CRD of this member, or of the home cluster.
    Crds(Option<String>),
    /// Whether this member can be used.
    Member(String),
    /// A request to this member failed on the way.
    Trouble(String),
    /// Any MemberCluster resource.
    Members,
    Catalogs,
}

/// One task's doorbell.
#[derive(Default)]
pub struct Signal {
    notify: Notify,
    stale: AtomicBool,
}

impl Signal {
    pub fn wake(&self) {
        self.notify.notify_one();
    }

    /// Wakes the task and tells it to make its decisions anew.
    pub fn invalidate(&self) {
        self.stale.store(true, Ordering::SeqCst);
        self.wake();
    }

    pub fn take_stale(&self) -> bool {
        self.stale.swap(false, Ordering::SeqCst)
    }

    pub async fn woken(&self) {
        self.notify.notified().await;
    }
}

#[derive(Default)]
pub struct Hub {
    followers: Mutex<HashMap<Topic, HashMap<usize, Weak<Signal>>>>,
}

impl Hub {
    /// Rings `signal` at the next change. Follow a topic before reading what it stands for, and no change is missed.
    pub fn follow(&self, topic: Topic, signal: &Arc<Signal>) {
        let mut topics = self.followers.lock();
        let followers = topics.entry(topic).or_default();
        if followers.len() == followers.capacity() {
            followers.retain(|_, signal| signal.strong_count() > 0);
        }
        followers.insert(Arc::as_ptr(signal).addr(), Arc::downgrade(signal));
    }

    pub fn publish(&self, topic: &Topic) {
        let followers = self.followers.lock().remove(topic).unwrap_or_default();
        for signal in followers.values().filter_map(Weak::upgrade) {
            match topic {
                Topic::Objects(_) => signal.wake(),
                _ => signal.invalidate(),
            }
        }
    }

    /// Forgets the followers that are gone.
    pub fn sweep(&self) {
        self.followers
            .lock()
            .retain(|_, followers| followers.len() > 1 || followers.values().any(|signal| signal.strong_count() > 0));
    }
}
