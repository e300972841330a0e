//! The ControllerInstallations of the home cluster: their watch cache, and the writes that Windlass makes to them.

use super::Summary;
use crate::{
    api::{ControllerInstallation, DeletionPolicy, InstallationSpec, InstallationStatus, Reason},
    cluster::{Client, Detail, Error, Path, Scope, WatchCache, unless_missing, with_uid},
    manifest::{Json, Resource},
    problem::{Problem, Result},
    resources::{self, Finalizer, Meta, set_finalizer, set_status},
    runtime::subscriptions::{Subscriptions, Topic},
};
use derive_more::Deref;
use serde_json::{Value, json};
use std::sync::Arc;

#[derive(Deref)]
pub struct Installations {
    client: Client,
    #[deref]
    cache: WatchCache<Summary>,
}

impl Installations {
    /// `changed` is told the name of each installation that changes, and whether its spec did.
    pub(super) fn start(
        client: &Client,
        subscriptions: Arc<Subscriptions>,
        changed: impl Fn(&str, bool) + Send + Sync + 'static,
    ) -> Self {
        let scope = Scope::all(Resource::of::<ControllerInstallation>(), Detail::Full);
        let cache = WatchCache::start(client, scope, Summary::of, move |name, old, new| {
            announce(&subscriptions, name, old, new);
            // After etcd is restored, a generation can come again with another spec.
            let [before, after] = [old, new].map(|summary| {
                summary.map(|Summary { meta, shape, spec, .. }| {
                    (&meta.uid, meta.generation, &meta.retry, meta.snapshot_saved, shape, spec)
                })
            });
            let stale = before != after;
            // A status write must not wake its own writer, or no backoff would hold.
            let only_status = old.zip(new).is_some_and(|(old, new)| {
                (&old.meta.labels, &old.meta.finalizers) == (&new.meta.labels, &new.meta.finalizers)
                    && new.status.phase.is_some()
            });
            if stale || !only_status {
                changed(name, stale);
            }
        });
        Self { client: client.clone(), cache }
    }

    /// The installation that `meta` is from, as it is now. `None` if it is gone, even if a namesake has come.
    pub fn latest(&self, name: &str, meta: &Meta) -> Option<Arc<Summary>> {
        self.get(name).filter(|latest| latest.meta.uid == meta.uid)
    }

    /// Records this process's own write.
    pub fn learn(&self, name: &str, summary: Summary) {
        self.cache.learn(name, summary.meta.version, summary);
    }

    /// Has `windlass plan` take an installation to be so, whatever the cluster says from now on.
    pub fn assume(&self, name: &str, mut summary: Summary) {
        let known = self.get(name).map_or(0, |known| known.meta.version);
        summary.meta.version = known.max(u64::MAX / 2) + 1;
        self.learn(name, summary);
    }

    /// The spec with the large parts that a `Summary` leaves out.
    pub async fn whole_spec(&self, name: &str, summary: &Summary) -> Result<InstallationSpec> {
        let spec = match summary.fresh_spec.as_ref().and_then(|bytes| rmp_serde::from_slice(bytes).ok()) {
            Some(spec) => spec,
            None => self.read_spec(name, &summary.meta).await?,
        };
        resources::decode(spec).map_err(|error| Problem::invalid(format!("spec: {error}")))
    }

    async fn read_spec(&self, name: &str, meta: &Meta) -> Result<Value> {
        let read = self.client.get(&path(name), Detail::Full).await;
        let unreadable = |error| Problem::new(Reason::ApplyFailed, format!("cannot read the spec: {error}"));
        let mut object = read.map_err(unreadable)?.unwrap_or_default();
        let now = Meta::of(&object);
        if (&now.uid, now.generation) != (&meta.uid, meta.generation) {
            return Err(Problem::progressing("the spec has just changed"));
        }
        resources::restore_nulls(&mut object);
        Ok(object.remove_at("", "spec").unwrap_or_default())
    }

    pub async fn add_finalizer(&self, name: &str, meta: &Meta) -> Result<()> {
        let latest =
            self.latest(name, meta).ok_or_else(|| Problem::progressing("the installation has just been deleted"))?;
        if !latest.meta.finalized() {
            let patched = set_finalizer::<ControllerInstallation>(&self.client, name, &latest.meta, Finalizer::Present);
            self.learn(name, Summary { meta: patched.await?, ..(*latest).clone() });
        }
        Ok(())
    }

    pub async fn remove_finalizer(&self, name: &str, meta: &Meta) -> Result<()> {
        let Some(latest) = self.latest(name, meta) else { return Ok(()) };
        let patched = set_finalizer::<ControllerInstallation>(&self.client, name, &latest.meta, Finalizer::Absent);
        let meta = Meta { finalizers: Vec::new(), version: patched.await?.version, ..latest.meta.clone() };
        self.learn(name, Summary { meta, ..(*latest).clone() });
        Ok(())
    }

    pub async fn set_status(&self, name: &str, latest: &Summary, status: InstallationStatus) -> Result<()> {
        let written = set_status::<ControllerInstallation>(&self.client, name, &latest.meta, &status, Detail::Metadata);
        let meta = Meta::of(&written.await?);
        // If the spec has moved on meanwhile, only the watch can tell how.
        let [now, before] = [&meta, &latest.meta].map(|meta| (meta.generation, &meta.retry, meta.snapshot_saved));
        if now == before {
            let fresh_spec = latest.fresh_spec.clone().filter(|_| status.observed_generation != meta.generation);
            self.learn(name, Summary { meta, fresh_spec, status, ..latest.clone() });
        }
        Ok(())
    }

    pub async fn create(&self, installation: Value) -> Result<(), Error> {
        self.client.create(&Path::all(&Resource::of::<ControllerInstallation>()), installation).await.map(drop)
    }

    pub async fn remove_label(&self, name: &str, label: &str) -> Result<()> {
        self.merge(name, json!({"metadata": {"labels": {label: null}}})).await
    }

    pub async fn set_deletion_policy(&self, name: &str, policy: DeletionPolicy) -> Result<()> {
        self.merge(name, json!({"spec": {"deletionPolicy": policy}})).await
    }

    async fn merge(&self, name: &str, patch: Value) -> Result<()> {
        if let Some(patched) = unless_missing(self.client.merge(&path(name), patch, Detail::Full).await)? {
            self.learn(name, Summary::of(patched));
        }
        Ok(())
    }

    pub async fn delete(&self, name: &str, meta: &Meta) -> Result<(), Error> {
        self.client.delete(&path(name), with_uid(&meta.uid)).await.map(drop)
    }
}

fn path(name: &str) -> Path {
    Path::own::<ControllerInstallation>(name)
}

fn announce(subscriptions: &Subscriptions, name: &str, old: Option<&Summary>, new: Option<&Summary>) {
    subscriptions.publish(&Topic::Installation(name.into()));
    for fleet in [old, new].into_iter().flatten().filter_map(Summary::fleet) {
        subscriptions.publish(&Topic::Fleet(fleet.into()));
    }
    if old.map(|old| old.meta.deleting) != new.map(|new| new.meta.deleting) {
        subscriptions.publish(&Topic::Declarations(name.into()));
    }
    let dependencies = |summary: Option<&Summary>| {
        summary.map(|summary| (summary.meta.generation, summary.meta.deleting, summary.meta.finalized()))
    };
    if dependencies(old) != dependencies(new) {
        subscriptions.publish(&Topic::Dependencies);
    }
}
