//! The steps of looking after one installation, shared by the controller and `windlass plan`.
//!
//! Each step does what can be done now and returns. Waiting is an outcome, with reason `Progressing`.

mod admit;
mod body;
mod candidate;
mod certificates;
mod claim;
mod contest;
mod crds;
mod current;
mod data_check;
mod dependents;
mod dry_run;
mod failure;
mod locate;
mod migrate;
mod package;
mod permissions;
mod population;
mod preflight;
mod prune;
mod readiness;
mod rebuild;
mod remove;
mod requirements;
mod review;
mod rights;
mod rollout;
pub mod scratch;
mod seal;
mod sync;
mod uninstall;
mod update;
mod webhooks;

pub use candidate::Local;
pub use review::Review;

use crate::{
    api::{InstallationSpec, Reason},
    cluster::{Client, Cluster, Detail, Path, Seen, Warnings, Watch, key_of, next_change},
    context::{Context, Summary},
    manifest::{Digest, ObjectId, Resource, Revision},
    problem::{Problem, Result},
    runtime::subscriptions::{Topic, Trigger},
    store::Entry,
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::{OnceCell, watch};
use tokio_util::task::AbortOnDropHandle;

/// Half of a cluster's request slots, so that one installation behind a slow webhook cannot take them all.
const CONCURRENCY: usize = 8;

/// One pass over one installation.
pub struct Install<'a> {
    pub context: &'a Context,
    pub name: &'a str,
    pub summary: &'a Summary,
    pub memory: &'a Memory,
    cluster: Arc<Cluster>,
    spec: &'a InstallationSpec,
    /// Windlass's own identity.
    admin: Client,
    /// The installation's account, once it is known to exist.
    account: OnceCell<Result<Client>>,
    pub warnings: Warnings,
    pub notes: Mutex<Vec<Note>>,
    /// What a long step is doing, for status.
    pub activity: watch::Sender<Option<Problem>>,
}

/// Something to tell the admin in an Event.
pub struct Note {
    pub reason: String,
    pub warning: bool,
    pub message: String,
}

/// What is remembered between passes. All of it can be learned again after a restart.
#[derive(Default)]
pub struct Memory {
    pub trigger: Arc<Trigger>,
    state: Mutex<Remembered>,
}

#[derive(Default)]
struct Remembered {
    watches: HashMap<Resource, Watch>,
    /// The current revision, during its rollout.
    revision: Option<Arc<Revision>>,
    /// Objects that were read and found right, with their stamp at the time.
    verified: HashMap<ObjectId, Digest>,
    unestablished: HashMap<ObjectId, readiness::Unestablished>,
    /// The CRD changes whose data has been checked.
    checked: BTreeSet<Digest>,
    contests: HashMap<ObjectId, contest::Contest>,
    /// The installation's own webhooks that fail open because they block its fix.
    opened: BTreeSet<String>,
    /// The revision whose rules the shared role is known to hold.
    aggregated: Option<Digest>,
    /// What the pods of an unready workload last said, and when.
    pods: Option<(Instant, Option<(ObjectId, String)>)>,
    tripwires: HashMap<Resource, AbortOnDropHandle<()>>,
}

impl Memory {
    pub fn new(trigger: Arc<Trigger>) -> Self {
        Self { trigger, ..Self::default() }
    }

    /// Ends the watches and forgets all that was learned about the cluster.
    pub fn clear(&self) {
        *self.state.lock() = Remembered::default();
    }
}

impl<'a> Install<'a> {
    pub fn new(
        context: &'a Context,
        cluster: Arc<Cluster>,
        name: &'a str,
        summary: &'a Summary,
        memory: &'a Memory,
    ) -> Self {
        let warnings = Warnings::default();
        Self {
            admin: cluster.client.noting(warnings.clone()),
            spec: &summary.spec,
            account: OnceCell::new(),
            notes: Mutex::default(),
            activity: watch::Sender::new(None),
            context,
            name,
            summary,
            memory,
            cluster,
            warnings,
        }
    }

    fn remembered(&self) -> parking_lot::MutexGuard<'_, Remembered> {
        self.memory.state.lock()
    }

    fn follow(&self, topic: Topic) {
        self.context.subscriptions.subscribe(topic, &self.memory.trigger);
    }

    fn note(&self, reason: &'static str, message: String) {
        self.notes.lock().push(Note { reason: reason.into(), warning: false, message });
    }

    fn warn(&self, reason: &'static str, message: String) {
        self.notes.lock().push(Note { reason: reason.into(), warning: true, message });
    }

    /// Whom to act as: the installation's account if it names one, and otherwise Windlass.
    async fn actor(&self) -> Result<&Client> {
        let Some(account) = &self.spec.service_account else { return Ok(&self.admin) };
        // The API server lets a deleted account be impersonated, with whatever is still bound to its name.
        let look_up = || async {
            let path = Path::named(&Resource::core("serviceaccounts"), &account.namespace, &account.name);
            let missing = format!(
                "ServiceAccount {}/{} does not exist; create it, or change spec.serviceAccount",
                account.namespace, account.name
            );
            self.admin.get(&path, Detail::Metadata).await?.ok_or(Problem::new(Reason::Forbidden, missing))?;
            Ok(self.admin.acting_as(account))
        };
        self.account.get_or_init(look_up).await.as_ref().map_err(Clone::clone)
    }

    async fn actor_for(&self, privileged: bool) -> Result<&Client> {
        let actor = self.actor().await?;
        Ok(if privileged { &self.admin } else { actor })
    }

    /// Starts, or keeps alive, the watch on an entry's kind.
    fn watch(&self, entry: &Entry) -> Watch {
        let resource = entry.resource();
        let watch = self.cluster.watch(&resource, &entry.id);
        self.remembered().watches.insert(resource, watch.clone());
        watch
    }

    /// What the watch says of a managed object. Without a working watch, the object is read.
    async fn seen(&self, entry: &Entry) -> Result<Option<Arc<Seen>>> {
        let watch = self.watch(entry);
        if watch.is_listed() || tokio::time::timeout(Duration::from_secs(5), watch.listed()).await == Ok(Ok(())) {
            return Ok(watch.get(&key_of(&entry.id)));
        }
        Ok(self.read(&self.admin, entry).await?.map(|live| Arc::new(Seen::of(&entry.id, &live))))
    }

    async fn read(&self, client: &Client, entry: &Entry) -> Result<Option<Value>> {
        let key = key_of(&entry.id);
        let watch = self.remembered().watches.get(&entry.resource()).cloned();
        let known = watch.as_ref().and_then(|watch| watch.get(&key));
        let live =
            client.get(&path_of(entry), Detail::Full).await.map_err(|error| Problem::from(error).about(&entry.id))?;
        if let (None, Some(watch), Some(known)) = (&live, watch, known) {
            watch.forget(&key, known.version);
        }
        Ok(live)
    }

    /// Tells the watch's map of an answer, and returns what it holds.
    fn record(&self, entry: &Entry, object: &Value) -> Seen {
        let seen = Seen::of(&entry.id, object);
        let watch = self.watch(entry);
        let key = key_of(&entry.id);
        // The watch drops an echo of what it was told, and a change of owners concerns the others too.
        let moved = watch.get(&key).is_some_and(|old| old.digest != seen.digest);
        if seen.managed {
            watch.put(&key, seen.version, seen.clone());
        }
        seen.other_owners(self.name)
            .filter(|_| moved)
            .for_each(|owner| self.context.subscriptions.publish(&Topic::Objects(owner.into())));
        seen
    }

    /// Has the pass's decisions made anew when a collection changes after `version`, but no sooner than `pause`.
    fn await_change(&self, resource: Resource, version: String, pause: Duration) {
        let (client, trigger, watched) = (self.admin.clone(), self.memory.trigger.clone(), resource.clone());
        let task = tokio::spawn(async move {
            tokio::join!(next_change(&client, &watched, &version), tokio::time::sleep(pause));
            trigger.invalidate();
        });
        self.remembered().tripwires.insert(resource, AbortOnDropHandle::new(task));
    }
}

fn path_of(entry: &Entry) -> Path {
    Path::of(&entry.resource(), &entry.id)
}

/// Runs futures a few at a time, and returns their results in order.
async fn concurrently<F: Future>(futures: Vec<F>) -> Vec<F::Output> {
    let numbered: Vec<_> =
        futures.into_iter().enumerate().map(|(index, future)| async move { (index, future.await) }).collect();
    let mut results: Vec<_> = stream::iter(numbered).buffer_unordered(CONCURRENCY).collect().await;
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
