//! Looking at objects: through the watch cache where that says enough, and by reading them otherwise.

use super::{Engine, Entry};
use crate::{
    cluster::{Detail, ErrorKind, Monitor, Path, Purpose, Seen, Watch, discovery, key_of, unless_missing},
    manifest::{Class, ObjectId, Resource, version_of},
    problem::{Problem, Result},
    telemetry::metrics::{self, METRICS},
};
use serde_json::{Value, json};
use std::{collections::HashSet, sync::Arc, time::Duration};

/// How long a watch may take over a list before the object is read instead.
const LIST: Duration = Duration::from_secs(5);

/// An object that exists.
pub struct Live {
    pub seen: Seen,
    /// Left unread if some owner has applied the declared content.
    pub object: Option<Value>,
    /// It is a CRD whose objects have just been rewritten.
    pub migrated: bool,
}

impl Live {
    pub fn of(id: &ObjectId, object: Value) -> Self {
        Self { seen: Seen::of(id, &object), object: Some(object), migrated: false }
    }

    /// The object by its metadata alone, if that shows the declared content.
    pub fn unread(entry: &Entry, seen: &Seen) -> Option<Self> {
        let enough = seen.digest == entry.digest() && seen.managed && !seen.owners.is_empty() && !seen.deleting;
        let unread = || Self { seen: seen.clone(), object: None, migrated: false };
        (enough && entry.id.class() != Class::Namespace).then(unread)
    }
}

impl Engine {
    /// Starts, or keeps alive, the watch on an entry's kind.
    pub fn watch(&self, entry: &Entry) -> Watch {
        let watch = self.cluster.watch(&entry.resource(), &entry.id);
        let mut held = self.memory.watches.lock();
        if !held.iter().any(|other| Arc::ptr_eq(other, &watch)) {
            held.push(watch.clone());
            metrics::start_at_zero(&METRICS.drift_repairs, &entry.id.kind);
        }
        watch
    }

    /// Lets go of the watches on all other kinds.
    pub fn watch_only(&self, resources: &HashSet<Resource>) {
        self.memory.watches.lock().retain(|watch| resources.contains(watch.resource()));
    }

    /// How the watches stand that this owner holds, and the cluster's watch on CRDs.
    pub fn monitors(&self) -> Vec<Monitor> {
        self.memory.watches.lock().iter().chain([&self.cluster.crds]).map(|watch| watch.monitor().clone()).collect()
    }

    /// What the watch says of a managed object, if one runs.
    pub fn cached(&self, entry: &Entry) -> Option<Arc<Seen>> {
        let resource = entry.resource();
        self.memory.watches.lock().iter().find(|watch| *watch.resource() == resource)?.get(&key_of(&entry.id))
    }

    /// What the watch says of a managed object. Without a working watch, the object is read.
    pub async fn seen(&self, entry: &Entry) -> Result<Option<Arc<Seen>>> {
        let watch = self.watch(entry);
        if watch.monitor().is_current()
            || tokio::time::timeout(LIST, watch.monitor().becomes_current()).await == Ok(true)
        {
            return Ok(watch.get(&key_of(&entry.id)));
        }
        Ok(self.read(Purpose::Observe, entry).await?.map(|live| Arc::new(Seen::of(&entry.id, &live))))
    }

    /// Reads an object, at another API version if the entry's is not served.
    pub async fn read(&self, purpose: Purpose<'_>, entry: &Entry) -> Result<Option<Value>> {
        Ok(self.locate(purpose, entry).await?.1)
    }

    /// As `read`, and also returns the entry at the version that is served.
    pub async fn locate(&self, purpose: Purpose<'_>, entry: &Entry) -> Result<(Entry, Option<Value>)> {
        let (client, mut entry) = (self.identity.client(purpose).await?, entry.clone());
        let known = self.cached(&entry).map(|known| (known.version, self.watch(&entry)));
        let mut answer = client.read(&entry.path(), Detail::Full).await;
        if answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotServed) {
            let observer = self.identity.client(Purpose::Observe).await?;
            let served = discovery::other_version(&observer, &entry.id, &entry.resource()).await;
            let Some(version) = served.map_err(|error| Problem::from(error).about(&entry.id))? else {
                return Ok((entry, None));
            };
            entry.version = version.into();
            answer = client.read(&entry.path(), Detail::Full).await;
        }
        match answer {
            Ok(object) => Ok((entry, Some(object))),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                if let Some((version, watch)) = known {
                    watch.forget(&key_of(&entry.id), version);
                }
                Ok((entry, None))
            }
            Err(error) => Err(Problem::from(error).about(&entry.id)),
        }
    }

    /// Tells the watch cache of an answer, so that the next read sees it.
    pub(super) fn record(&self, entry: &Entry, object: &Value) -> Seen {
        let (seen, watch, key) = (Seen::of(&entry.id, object), self.watch(entry), key_of(&entry.id));
        // The watch drops an echo of what it was told, and new content concerns the other owners too.
        let moved = watch.get(&key).is_some_and(|old| old.digest != seen.digest);
        if seen.managed {
            watch.put(&key, seen.version, seen.clone());
        }
        if moved {
            self.owner.others(&seen).for_each(|owner| self.cluster.wake_owner(owner));
        }
        seen
    }

    /// Sets or removes one of Windlass's own annotations on a CRD, in Windlass's name.
    pub async fn annotate_crd(&self, crd: &ObjectId, key: &str, value: Value) -> Result<()> {
        let (client, path) = (self.identity.client(Purpose::Guard).await?, Path::of(&Resource::crds(), crd));
        let patch = json!({"metadata": {"annotations": {key: value}}});
        if let Some(patched) = unless_missing(client.merge(&path, patch, Detail::Metadata).await)? {
            self.cluster.crds.learn(&crd.name, version_of(&patched), Seen::of(crd, &patched));
        }
        Ok(())
    }
}
