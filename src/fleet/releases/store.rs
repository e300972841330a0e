//! A fleet's record and copies, in Secrets in Windlass's namespace.

use crate::{
    api::{Reason, names},
    cluster::{Detail, Error, Path},
    context::Context,
    fleet::Release,
    manifest::{Digest, Json, Prefix, Resource, version_of},
    problem::{Problem, Result},
    source::{
        Fetcher,
        copies::{self, Copy},
    },
    store::{FleetRecord, PastRelease},
};
use kube::api::DeleteParams;
use serde_json::{Value, json};
use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

#[derive(Clone)]
pub struct FleetStore {
    pub context: Arc<Context>,
    pub fleet: String,
    /// As it is stored, once `open` has read it.
    pub record: FleetRecord,
    /// For a plan, the objects in the command's files. New copies join them, and are not written.
    pub local: Option<Vec<Value>>,
    loaded: HashMap<Digest, Arc<Release>>,
}

impl FleetStore {
    pub fn new(context: &Arc<Context>, fleet: &str) -> Self {
        let (record, loaded) = Default::default();
        Self { context: context.clone(), fleet: fleet.into(), record, local: None, loaded }
    }

    /// Reads the record, unless the watch shows that it is still the same.
    pub async fn open(&mut self) -> Result<&FleetRecord> {
        let name = FleetRecord::name(&self.fleet);
        if self.context.secrets.get(&name).as_deref() != self.record.version.as_ref() {
            let secret = self.context.client.get(&self.path(&name), Detail::Full).await?;
            self.record = secret.as_ref().map_or(Ok(FleetRecord::default()), FleetRecord::read)?;
        }
        Ok(&self.record)
    }

    /// Fails if the stored record has changed since it was read.
    pub async fn commit(&mut self, next: FleetRecord) -> Result<()> {
        if next == self.record {
            return Ok(());
        }
        let (name, version) = (FleetRecord::name(&self.fleet), next.version.map(|version| version.to_string()));
        let (path, secret) = (self.path(&name), next.secret(&self.fleet));
        let saved = self.context.client.apply(&path, secret, version.as_deref(), Detail::Metadata).await;
        let version = version_of(&saved.map_err(|error| self.failed("store its record", error))?);
        self.context.secrets.learn(&name, version, version);
        self.record = FleetRecord { version: Some(version), ..next };
        Ok(())
    }

    pub async fn release(&mut self, past: &PastRelease) -> Result<Arc<Release>> {
        if let Some(release) = self.loaded.get(&past.stored) {
            return Ok(release.clone());
        }
        let bytes = self.fetcher().copied_bytes(&self.fleet, &past.stored.to_string()).await?;
        let corrupt =
            |error| Problem::unavailable(format!("the stored release {} is corrupt: {error}", past.id.short()));
        let release = Arc::new(serde_json::from_slice(&bytes).map_err(corrupt)?);
        // The newest, the last good one and a pinned one.
        if self.loaded.len() >= 3 {
            self.loaded.clear();
        }
        Ok(self.loaded.entry(past.stored).or_insert(release).clone())
    }

    pub fn has(&self, content: &str) -> bool {
        self.context.secrets.get(&copies::parts(&self.fleet, content).name(0)).is_some()
    }

    pub async fn put(&mut self, copy: &Copy) -> Result<()> {
        if let Some(local) = &mut self.local {
            local.extend(copy.secrets(&self.fleet));
            return Ok(());
        }
        for secret in copy.secrets(&self.fleet) {
            let name = secret["metadata"]["name"].text().to_owned();
            let written = self.context.client.overwrite(&self.path(&name), secret, Detail::Metadata).await;
            let version = version_of(&written.map_err(|error| self.failed("store its release", error))?);
            self.context.secrets.learn(&name, version, version);
        }
        Ok(())
    }

    /// A fetcher that finds what has been put.
    pub fn fetcher(&self) -> Fetcher {
        self.context.fetcher.with_local(self.local.as_deref().unwrap_or_default())
    }

    /// Deletes the copies that neither a stored release nor an installation names. No release may be in the making.
    pub async fn prune(&self) -> Result<()> {
        let kept = self.record.history.iter().flat_map(PastRelease::contents);
        let unkept = self.unless_kept(&kept.map(|content| copies::parts(&self.fleet, &content).stem).collect()).await?;
        for (name, _) in unkept.iter().filter(|(_, user)| user.is_none()) {
            self.delete(name).await?;
        }
        Ok(())
    }

    /// Deletes the record and the copies. A copy that another fleet's installation still names goes to that fleet.
    pub async fn clear(&self) -> Result<()> {
        for (name, user) in self.unless_kept(&BTreeSet::new()).await? {
            let Some(fleet) = user else {
                self.delete(&name).await?;
                continue;
            };
            let patch = json!({"metadata": {"labels": {names::FLEET: fleet}}});
            let given = self.context.client.merge(&self.path(&name), patch, Detail::Metadata).await;
            given.map_err(|error| self.failed("hand over a release", error))?;
        }
        self.delete(&FleetRecord::name(&self.fleet)).await
    }

    /// The Secrets of its copies, each with the fleet of an installation that names it. `kept` has the stems of their names.
    async fn unless_kept(&self, kept: &BTreeSet<String>) -> Result<Vec<(String, Option<String>)>> {
        let mut users = HashMap::new();
        for (_, user) in self.context.installations.select(|summary| summary.release().is_some()) {
            let Some((release, fleet)) = user.release().zip(user.fleet()) else { continue };
            let stems = release.copies.iter().map(|copy| copies::parts(&release.fleet, &copy.content).stem);
            users.extend(stems.map(|stem| (stem, fleet.to_owned())));
        }
        let all = Path::within(&Resource::core("secrets"), &self.context.settings.namespace)
            .with("labelSelector", &format!("{}={}", names::FLEET, self.fleet))
            .with("fieldSelector", &format!("type={}", copies::COPY_TYPE));
        let listed = self.context.client.list(all, Detail::Metadata).await;
        let listed = listed.map_err(|error| self.failed("list its releases", error))?;
        let judged = listed.iter().map(|secret| secret["metadata"]["name"].text()).filter_map(|name| {
            let (stem, _) = name.rsplit_once('.')?;
            (!kept.contains(stem)).then(|| (name.to_owned(), users.get(stem).cloned()))
        });
        Ok(judged.collect())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        let deleted = self.context.client.delete(&self.path(name), DeleteParams::default()).await;
        deleted.map(drop).map_err(|error| self.failed(&format!("delete Secret {name}"), error))
    }

    fn path(&self, name: &str) -> Path {
        Path::named(&Resource::core("secrets"), &self.context.settings.namespace, name)
    }

    fn failed(&self, what: &str, error: Error) -> Problem {
        let namespace = &self.context.settings.namespace;
        Problem::new(Reason::ApplyFailed, format!("cannot {what} in namespace {namespace}: {error}"))
    }
}

/// The releases that one pass gives out.
#[derive(Clone, Default)]
pub struct Releases {
    pub target: Option<Arc<Release>>,
    /// The last release that passed every wave, if that is another.
    pub good: Option<Arc<Release>>,
    /// Why the target is not what the spec asks for.
    pub failure: Option<Problem>,
}

impl Releases {
    /// `failure` says why the newest release is not the spec's.
    pub async fn read(store: &mut FleetStore, pin: Option<Prefix>, failure: Option<Problem>) -> Result<Self> {
        let record = store.record.clone();
        let Some(target) = record.target(pin) else {
            let unknown =
                |pin| format!("release {pin} is not stored, or has not passed every wave; see `windlass history`");
            return Ok(Self { failure: failure.or(pin.map(unknown).map(Problem::invalid)), ..Self::default() });
        };
        let good = match record.good().filter(|good| pin.is_none() && good.id != target.id) {
            Some(good) => store.release(good).await.ok(),
            None => None,
        };
        Ok(Self { target: Some(store.release(target).await?), good, failure })
    }
}
