//! One task's view of the context. Reading a cache through it subscribes the task to what it has read.

use super::{
    Context, Installations, Settings, Summary,
    repositories::{Follower, Wish},
};
use crate::{
    api::{HelmSource, Verify, names},
    cluster::{Cluster, Detail, Path, Seen},
    manifest::{Resource, marks::managed_fields},
    olm::solver::Catalogs,
    problem::{Problem, Result},
    runtime::subscriptions::{Topic, Trigger},
    snapshot::shelf::{self, Stored},
    source::Fetcher,
    store::{Inventory, Store},
};
use serde_json::{Value, json};
use std::sync::Arc;

#[derive(Clone)]
pub struct View {
    context: Arc<Context>,
    pub trigger: Arc<Trigger>,
}

/// An installation as others see it.
#[derive(Clone)]
pub struct Peer {
    pub name: String,
    pub summary: Arc<Summary>,
    /// Empty unless `record` is `Stored`.
    pub inventory: Arc<Inventory>,
    pub record: Record,
}

/// What there is of a peer's inventory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record {
    Stored,
    /// It has not begun, or its inventory is lost, or it belongs to a shard that keeps its records elsewhere.
    Missing,
    Unreadable,
}

impl Peer {
    /// The name of the package that it runs, or is about to.
    pub fn package(&self) -> Option<&str> {
        let running = self.inventory.package().map(|package| &*package.name);
        running.or(self.summary.spec.package().map(|package| &*package.name))
    }
}

impl View {
    pub fn new(context: Arc<Context>, trigger: Arc<Trigger>) -> Self {
        Self { context, trigger }
    }

    pub fn settings(&self) -> &Settings {
        &self.context.settings
    }

    pub fn store(&self) -> &Store {
        &self.context.store
    }

    pub fn fetcher(&self) -> &Fetcher {
        &self.context.fetcher
    }

    /// For writes, and for reads that no decision depends on.
    pub fn installations(&self) -> &Installations {
        &self.context.installations
    }

    pub fn subscribe(&self, topic: Topic) {
        self.context.subscriptions.subscribe(topic, &self.trigger);
    }

    /// The resourceVersion of a ConfigMap in Windlass's namespace.
    pub async fn config_map_version(&self, name: &str) -> Result<Option<u64>> {
        let config_maps = self.context.config_maps();
        let listed = config_maps.listed().await;
        self.subscribe(Topic::ConfigMap(name.into()));
        listed.map_err(Problem::unavailable)?;
        Ok(config_maps.get(name).map(|version| *version))
    }

    /// The resourceVersion of a Secret in Windlass's namespace.
    pub fn secret_version(&self, name: &str) -> Option<u64> {
        self.subscribe(Topic::Secret(name.into()));
        self.context.secrets.get(name).map(|version| *version)
    }

    /// Reads a Secret in Windlass's namespace.
    pub async fn secret(&self, name: &str) -> Result<Option<Value>> {
        self.subscribe(Topic::Secret(name.into()));
        let path = Path::named(&Resource::core("secrets"), &self.settings().namespace, name);
        Ok(self.context.client.get(&path, Detail::Full).await?)
    }

    /// The resourceVersion of the object that holds a source's public keys.
    pub async fn key_version(&self, verify: &Verify) -> Result<Option<u64>> {
        match verify.place() {
            Some((kind, place)) => self.version(kind, &place.name).await,
            None => Ok(None),
        }
    }

    /// The resourceVersion of a ConfigMap or a Secret in Windlass's namespace.
    pub async fn version(&self, kind: &str, name: &str) -> Result<Option<u64>> {
        if kind == "Secret" { Ok(self.secret_version(name)) } else { self.config_map_version(name).await }
    }

    /// The field manager that has last written such a ConfigMap or Secret. This takes a request.
    pub async fn last_writer(&self, kind: &str, name: &str) -> Option<String> {
        let path = Path::named(&Resource::core(&format!("{}s", kind.to_lowercase())), &self.settings().namespace, name);
        let object = self.context.client.get(&path, Detail::Metadata).await.ok()??;
        managed_fields::newest(managed_fields::entries(&object["metadata"])).map(|(manager, _)| manager.into())
    }

    /// What following a chart's repository takes.
    pub fn wish_for(&self, helm: &HelmSource) -> Result<Wish> {
        let repository = self.fetcher().repository(helm)?;
        let secret = repository.secret.as_ref().and_then(|name| self.secret_version(name));
        Ok(Wish { key: (repository, secret), chart: helm.chart.clone(), interval: helm.interval() })
    }

    pub fn follow(&self, wish: Wish) -> Arc<Follower> {
        self.context.repositories.follow(wish, self.trigger.clone(), self.fetcher())
    }

    /// The ID of an installation's newest snapshot before any `loss`, or an error if that cannot be told. A change wakes it.
    pub async fn newest_snapshot(
        &self,
        name: &str,
        cluster: &Arc<Cluster>,
        loss: Option<jiff::Timestamp>,
    ) -> Result<Option<String>, String> {
        let watch = self.context.shelf(cluster);
        watch.listed_soon().await?;
        let own = watch.select(|stored| stored.as_ref().is_some_and(|stored| stored.header.installation == name));
        let own = Vec::from_iter(own.iter().flat_map(|(_, stored)| &**stored));
        Ok(shelf::newest_before(&shelf::of_installation(&own, name), loss).map(Stored::id))
    }

    /// Records this process's own write.
    pub fn learn_snapshot(&self, cluster: &Arc<Cluster>, stored: Stored) {
        self.context.shelf(cluster).learn(&stored.secret.clone(), stored.version, Some(stored));
    }

    pub fn catalogs(&self) -> Catalogs {
        self.subscribe(Topic::Catalogs);
        self.context.catalogs.lock().clone()
    }

    pub fn crd(&self, cluster: &Cluster, name: &str) -> Option<Arc<Seen>> {
        self.subscribe(Topic::Crds(cluster.name.clone()));
        cluster.crds.get(name)
    }

    /// The installation, or the child of the fleet, that has this name on `cluster`.
    pub fn named(&self, name: &str, cluster: &Cluster) -> Option<Peer> {
        self.subscribe(Topic::Installation(name.into()));
        self.subscribe(Topic::Fleet(name.into()));
        let on_cluster = |summary: &Summary| summary.spec.cluster == cluster.name;
        let direct = self.installations().get(name).filter(|summary| on_cluster(summary));
        let child =
            || self.installations().select(|summary| on_cluster(summary) && summary.fleet() == Some(name)).pop();
        direct.map(|summary| (name.to_owned(), summary)).or_else(child).map(|found| self.peer(found))
    }

    /// All installations on `cluster`. The subscription is to what they require and provide.
    pub fn installations_on(&self, cluster: &Cluster) -> Vec<Peer> {
        self.subscribe(Topic::Dependencies);
        let mut found = self.installations().select(|summary| summary.spec.cluster == cluster.name);
        // One that is being brought back is missing or new for a moment, in which nothing that it needs may go.
        for (name, inventory) in self.store().undeleting() {
            let has_begun = found.iter().any(|(listed, summary)| *listed == name && summary.meta.finalized());
            if inventory.cluster == cluster.name && !has_begun {
                found.retain(|(listed, _)| *listed != name);
                let requires = inventory.undeletion.as_ref().map(|undeletion| &undeletion.requires);
                let spec = json!({"namespace": "", "cluster": cluster.name, "requires": requires});
                let stand_in = Summary::of(json!({"metadata": {"finalizers": [names::FINALIZER]}, "spec": spec}));
                found.push((name, Arc::new(stand_in)));
            }
        }
        found.into_iter().map(|found| self.peer(found)).collect()
    }

    /// The installations on `cluster`. This subscribes to nothing.
    pub fn all_on(&self, cluster: &Cluster) -> Vec<Peer> {
        let found = self.installations().select(|summary| summary.spec.cluster == cluster.name);
        found.into_iter().map(|found| self.peer(found)).collect()
    }

    /// What is known of the installation that an owner label names: the resource and its inventory, if either exists.
    pub fn owner(&self, name: &str, cluster: &Cluster) -> (Option<Arc<Summary>>, Option<Arc<Inventory>>) {
        self.subscribe(Topic::Declarations(name.into()));
        let summary = self.installations().get(name).filter(|summary| summary.spec.cluster == cluster.name);
        let inventory = self.store().inventory(name).ok();
        (summary, inventory.filter(|inventory| inventory.version > 0 && inventory.cluster == cluster.name))
    }

    fn peer(&self, (name, summary): (String, Arc<Summary>)) -> Peer {
        let (inventory, record) = match self.store().inventory(&name) {
            Ok(inventory) if inventory.version > 0 => (inventory, Record::Stored),
            Ok(empty) => (empty, Record::Missing),
            Err(_) => (Arc::default(), Record::Unreadable),
        };
        Peer { name, summary, inventory, record }
    }
}
