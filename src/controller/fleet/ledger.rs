//! A fleet's record and copies, in Secrets in Windlass's namespace.

use crate::{
    api::{Reason, names},
    cluster::{Detail, Error, Path},
    context::Context,
    fleet::{Release, resolve::CopyStore},
    manifest::{Digest, Json, Resource, version_of},
    problem::{Problem, Result},
    source::{
        Fetcher,
        copies::{self, Copy},
    },
    store::{FleetRecord, PastRelease},
};
use kube::api::DeleteParams;
use serde_json::json;
use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

/// The Secrets of one fleet.
#[derive(Clone)]
pub struct FleetStore {
    pub context: Arc<Context>,
    pub fleet: String,
}

impl FleetStore {
    pub async fn record(&self) -> Result<FleetRecord> {
        let name = FleetRecord::name(&self.fleet);
        if self.context.secrets.get(&name).is_none() {
            return Ok(FleetRecord::default());
        }
        let secret = self.context.client.get(&self.path(&name), Detail::Full).await?;
        secret.as_ref().map_or(Ok(FleetRecord::default()), FleetRecord::read)
    }

    fn path(&self, name: &str) -> Path {
        Path::named(&Resource::core("secrets"), &self.context.settings.namespace, name)
    }

    fn all(&self) -> Path {
        let selector = format!("{}={}", names::FLEET, self.fleet);
        let copies = Path::within(&Resource::core("secrets"), &self.context.settings.namespace);
        copies.with("labelSelector", &selector).with("fieldSelector", &format!("type={}", copies::COPY_TYPE))
    }

    fn failed(&self, what: &str, error: Error) -> Problem {
        let namespace = &self.context.settings.namespace;
        Problem::new(Reason::ApplyFailed, format!("cannot {what} in namespace {namespace}: {error}"))
    }

    /// Deletes the record and the copies. A copy that another fleet's installation still names goes to that fleet.
    pub async fn clear(&self) -> Result<()> {
        let client = &self.context.client;
        for (name, user) in self.unless_kept(&BTreeSet::new()).await? {
            let done = match user {
                Some(fleet) => {
                    let patch = json!({"metadata": {"labels": {names::FLEET: fleet}}});
                    client.merge(&self.path(&name), patch, Detail::Metadata).await.map(drop)
                }
                None => client.delete(&self.path(&name), DeleteParams::default()).await.map(drop),
            };
            done.map_err(|error| self.failed("delete its releases", error))?;
        }
        let deleted = client.delete(&self.path(&FleetRecord::name(&self.fleet)), DeleteParams::default()).await;
        deleted.map(drop).map_err(|error| self.failed("delete its record", error))
    }

    /// The Secrets of its copies, each with the fleet of an installation that names it. `kept` has the names of first parts.
    async fn unless_kept(&self, kept: &BTreeSet<String>) -> Result<Vec<(String, Option<String>)>> {
        let mut users = HashMap::new();
        for (_, user) in self.context.installations.select(|summary| summary.release().is_some()) {
            let Some((release, fleet)) = user.release().zip(user.fleet()) else { continue };
            users.extend(
                release
                    .copies
                    .iter()
                    .map(|copy| (copies::parts(&release.fleet, &copy.content).name(0), fleet.to_owned())),
            );
        }
        let listed = self.context.client.list(self.all(), Detail::Metadata).await;
        let listed = listed.map_err(|error| self.failed("list its releases", error))?;
        let judged = listed.iter().map(|secret| secret["metadata"]["name"].text()).filter_map(|name| {
            let first = format!("{}.0", name.rsplit_once('.')?.0);
            (!kept.contains(&first)).then(|| (name.to_owned(), users.get(&first).cloned()))
        });
        Ok(judged.collect())
    }
}

impl CopyStore for FleetStore {
    fn has(&self, content: &str) -> bool {
        self.context.secrets.get(&copies::parts(&self.fleet, content).name(0)).is_some()
    }

    async fn put(&mut self, copy: &Copy) -> Result<()> {
        for secret in copy.secrets(&self.fleet) {
            let name = secret["metadata"]["name"].text().to_owned();
            let written = self.context.client.overwrite(&self.path(&name), secret, Detail::Metadata).await;
            let version = version_of(&written.map_err(|error| self.failed("store its release", error))?);
            self.context.secrets.learn(&name, version, version);
        }
        Ok(())
    }

    fn fetcher(&self) -> Fetcher {
        self.context.fetcher.clone()
    }
}

/// The record as it is stored, and the releases that are in use.
pub struct Ledger {
    pub store: FleetStore,
    pub record: FleetRecord,
    loaded: HashMap<Digest, Arc<Release>>,
}

impl Ledger {
    pub fn new(store: FleetStore) -> Self {
        Self { store, record: FleetRecord::default(), loaded: HashMap::new() }
    }

    /// Reads the record, unless the watch shows that it is still the same.
    pub async fn open(&mut self) -> Result<()> {
        let seen = self.store.context.secrets.get(&FleetRecord::name(&self.store.fleet));
        if seen.as_deref() != self.record.version.as_ref() {
            self.record = self.store.record().await?;
        }
        Ok(())
    }

    /// Fails if the stored record has changed since it was read.
    pub async fn commit(&mut self, mut next: FleetRecord) -> Result<()> {
        if next == self.record {
            return Ok(());
        }
        let (FleetStore { context, fleet }, version) = (&self.store, next.version.map(|version| version.to_string()));
        let name = FleetRecord::name(fleet);
        let path = self.store.path(&name);
        let saved = context.client.apply(&path, next.secret(fleet), version.as_deref(), Detail::Metadata).await;
        let version = version_of(&saved.map_err(|error| self.store.failed("store its record", error))?);
        context.secrets.learn(&name, version, version);
        next.version = Some(version);
        self.record = next;
        Ok(())
    }

    pub async fn release(&mut self, past: &PastRelease) -> Result<Arc<Release>> {
        if let Some(release) = self.loaded.get(&past.stored) {
            return Ok(release.clone());
        }
        let bytes = self.store.fetcher().copied_bytes(&self.store.fleet, &past.stored.to_string()).await?;
        let corrupt = |error| Problem::unavailable(format!("the stored release {} is corrupt: {error}", past.id));
        let release = Arc::new(serde_json::from_slice(&bytes).map_err(corrupt)?);
        // The newest, the last good one and a pinned one.
        if self.loaded.len() >= 3 {
            self.loaded.clear();
        }
        Ok(self.loaded.entry(past.stored).or_insert(release).clone())
    }

    /// Deletes the copies that neither a stored release nor an installation names. No release may be in the making.
    pub async fn prune(&self) -> Result<()> {
        let FleetStore { context, fleet } = &self.store;
        let stored =
            self.record.history.iter().flat_map(|past| past.copies.iter().cloned().chain([past.stored.into()]));
        let kept = stored.map(|content| copies::parts(fleet, &content).name(0)).collect();
        for (name, _) in self.store.unless_kept(&kept).await?.iter().filter(|(_, user)| user.is_none()) {
            let deleted = context.client.delete(&self.store.path(name), DeleteParams::default()).await;
            deleted.map_err(|error| self.store.failed("delete an old release", error))?;
        }
        Ok(())
    }
}
