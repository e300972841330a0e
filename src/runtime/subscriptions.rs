//! Waking the task that looks after a resource when something it has read changes.

use parking_lot::Mutex;
use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// An object that this installation owns.
    Objects(String),
    /// This installation's spec, status or inventory.
    Installation(String),
    /// What this installation declares or is waiting to declare, or whether it is leaving.
    Declarations(String),
    /// This installation's inventory, changed by someone else.
    Inventory(String),
    /// What any installation requires or provides, or whether it exists.
    Dependencies,
    /// A child of this fleet.
    Fleet(String),
    /// A ConfigMap in Windlass's namespace.
    ConfigMap(String),
    /// A Secret in Windlass's namespace, or `NAMESPACE/NAME` of a member's.
    Secret(String),
    /// Any CRD of this member, or of the home cluster.
    Crds(Option<String>),
    /// The admission policy that guards this member, or the home cluster.
    Guard(Option<String>),
    /// A scratch CRD or a snapshot, in any cluster.
    Leftovers,
    /// Whether this member can be used.
    Member(String),
    /// A request to this member failed on the way.
    Trouble(String),
    /// Any MemberCluster resource.
    Members,
    /// Any FleetInstallation resource.
    Fleets,
    Catalogs,
}

/// Wakes one task.
#[derive(Default)]
pub struct Trigger {
    notify: Notify,
    stale: AtomicBool,
}

impl Trigger {
    /// Wakes the task later, unless the handle is dropped first.
    pub fn wake_after(self: &Arc<Self>, delay: Duration) -> AbortOnDropHandle<()> {
        let trigger = self.clone();
        super::spawn(async move {
            tokio::time::sleep(delay).await;
            trigger.wake();
        })
    }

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

/// A set of triggers that keeps none of them alive.
#[derive(Default)]
pub struct Subscribers(HashMap<usize, Weak<Trigger>>);

impl Subscribers {
    pub fn add(&mut self, trigger: &Arc<Trigger>) {
        let key = Arc::as_ptr(trigger).addr();
        if self.0.len() == self.0.capacity() && !self.0.contains_key(&key) {
            self.0.retain(|_, trigger| trigger.strong_count() > 0);
        }
        self.0.insert(key, Arc::downgrade(trigger));
    }

    pub fn triggers(&self) -> impl Iterator<Item = Arc<Trigger>> {
        self.0.values().filter_map(Weak::upgrade)
    }
}

#[derive(Default)]
pub struct Subscriptions {
    subscribers: Mutex<HashMap<Topic, Subscribers>>,
}

impl Subscriptions {
    /// Wakes `trigger` at the next change. Subscribe to a topic before reading what it stands for, and no change is missed.
    pub fn subscribe(&self, topic: Topic, trigger: &Arc<Trigger>) {
        self.subscribers.lock().entry(topic).or_default().add(trigger);
    }

    pub fn publish(&self, topic: &Topic) {
        let subscribers = self.subscribers.lock().remove(topic).unwrap_or_default();
        for trigger in subscribers.triggers() {
            match topic {
                Topic::Objects(_) | Topic::Guard(_) => trigger.wake(),
                _ => trigger.invalidate(),
            }
        }
    }

    /// Forgets the subscribers that are gone.
    pub fn sweep(&self) {
        self.subscribers.lock().retain(|_, subscribers| subscribers.triggers().next().is_some());
    }
}
