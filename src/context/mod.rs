//! What every installation can see: the clusters, the other installations, the store and the catalogs.
//!
//! The controller and `windlass plan` start the same watches, so that they reach the same decisions.

mod summary;

pub use summary::Summary;

use crate::{
    api::{ControllerInstallation, Reason},
    cluster::{Client, Cluster, Detail, Fence, Scope, WatchCache},
    manifest::{Resource, version_of},
    packages::Catalogs,
    problem::{Problem, Result},
    runtime::subscriptions::{Subscriptions, Topic},
    source::Fetcher,
    store::{self, Inventory, Store},
};
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc, time::Duration};

#[derive(Clone, Debug)]
pub struct Settings {
    pub namespace: String,
    pub source_timeout: Duration,
    pub certificate_period: Duration,
    /// Marks this process's scratch CRDs.
    pub actor: String,
}

pub struct Context {
    pub settings: Settings,
    pub subscriptions: Arc<Subscriptions>,
    pub fence: Arc<Fence>,
    pub home: Arc<Cluster>,
    pub store: Store,
    pub fetcher: Fetcher,
    pub installations: WatchCache<Summary>,
    /// The resourceVersions of the ConfigMaps and Secrets in Windlass's namespace.
    pub config_maps: WatchCache<u64>,
    pub secrets: WatchCache<u64>,
    members: Mutex<BTreeMap<String, Result<Arc<Cluster>>>>,
    pub catalogs: Mutex<Catalogs>,
}

impl Context {
    /// `changed` is told the name of each installation that changes, and whether its spec did.
    pub fn start(
        config: kube::Config,
        settings: Settings,
        fence: Arc<Fence>,
        changed: impl Fn(&str, bool) + Send + Sync + 'static,
    ) -> Result<Self> {
        let subscriptions = Arc::new(Subscriptions::default());
        let client = Client::new(config, fence.clone())?;
        let namespace = settings.namespace.clone();
        let versions = |plural: &str, fields: Option<String>, topic: fn(String) -> Topic| {
            let scope =
                Scope { namespace: namespace.clone(), fields, ..Scope::all(Resource::core(plural), Detail::Metadata) };
            let subscriptions = subscriptions.clone();
            WatchCache::start(
                &client,
                scope,
                |object| version_of(&object),
                move |name, _, _| subscriptions.publish(&topic(name.into())),
            )
        };
        let not_records = format!("type!={},type!={}", store::INVENTORY_TYPE, store::REVISION_TYPE);
        let announcer = subscriptions.clone();
        let installations = WatchCache::start(
            &client,
            Scope::all(Resource::of::<ControllerInstallation>(), Detail::Full),
            Summary::of,
            move |name, old, new| {
                announce(&announcer, name, old, new);
                let stale = old.map(|old| (&old.meta.uid, old.meta.generation))
                    != new.map(|new| (&new.meta.uid, new.meta.generation));
                // A status write must not wake its own writer, or no backoff would hold.
                let only_status = old.zip(new).is_some_and(|(old, new)| {
                    (&old.meta.labels, &old.meta.finalizers) == (&new.meta.labels, &new.meta.finalizers)
                        && new.status.phase.is_some()
                });
                if stale || !only_status {
                    changed(name, stale);
                }
            },
        );
        Ok(Self {
            installations,
            config_maps: versions("configmaps", None, Topic::ConfigMap),
            secrets: versions("secrets", Some(not_records), Topic::Secret),
            store: Store::start(&client, &namespace, subscriptions.clone()),
            fetcher: Fetcher::new(client.clone(), namespace.clone(), settings.source_timeout),
            home: Arc::new(Cluster::new(None, client, subscriptions.clone())),
            members: Mutex::default(),
            catalogs: Mutex::default(),
            settings,
            subscriptions,
            fence,
        })
    }

    /// Waits for the first lists. Nothing may be decided before they have all succeeded.
    pub async fn listed(&self) -> Result<(), String> {
        self.installations.listed().await?;
        self.store.listed().await?;
        self.config_maps.listed().await?;
        self.secrets.listed().await?;
        self.home.crds.listed().await
    }

    pub fn cluster(&self, member: Option<&str>) -> Result<Arc<Cluster>> {
        let Some(name) = member else { return Ok(self.home.clone()) };
        let missing =
            || Err(Problem::new(Reason::ClusterUnreachable, "it does not exist; register it with `windlass join`"));
        let known = self.members.lock().get(name).cloned().unwrap_or_else(missing);
        known.map_err(|problem| Problem::new(Reason::ClusterUnreachable, format!("MemberCluster {name}: {problem}")))
    }

    /// Whether the first attempt to reach a member is still under way.
    pub fn is_connecting(&self, member: &Option<String>) -> bool {
        let members = self.members.lock();
        member
            .as_ref()
            .and_then(|name| members.get(name))
            .is_some_and(|state| state.as_ref().is_err_and(|problem| problem.reason == Reason::Progressing))
    }

    pub fn set_member(&self, name: &str, state: Option<Result<Arc<Cluster>>>) {
        let mut members = self.members.lock();
        let unchanged = matches!((members.get(name), &state), (Some(Err(old)), Some(Err(new))) if old == new);
        match state {
            Some(state) => members.insert(name.into(), state),
            None => members.remove(name),
        };
        drop(members);
        if !unchanged {
            self.subscriptions.publish(&Topic::Member(name.into()));
        }
    }

    /// Records this process's own write to an installation.
    pub fn update(&self, name: &str, summary: Summary) {
        self.installations.learn(name, summary.meta.version, summary);
    }

    /// The other installations on one cluster.
    pub fn peers(&self, me: &str, cluster: &Option<String>, keep: impl Fn(&Summary) -> bool) -> Vec<Peer> {
        let found = self.installations.select(|summary| summary.spec.cluster == *cluster && keep(summary));
        found.into_iter().filter(|(name, _)| name != me).map(|(name, summary)| self.as_peer(name, summary)).collect()
    }

    pub fn peer(&self, name: &str, cluster: &Option<String>) -> Option<Peer> {
        let summary = self.installations.get(name).filter(|summary| summary.spec.cluster == *cluster)?;
        Some(self.as_peer(name.into(), summary))
    }

    fn as_peer(&self, name: String, summary: Arc<Summary>) -> Peer {
        Peer { inventory: self.store.inventory(&name).unwrap_or_default(), name, summary }
    }
}

fn announce(subscriptions: &Subscriptions, name: &str, old: Option<&Summary>, new: Option<&Summary>) {
    subscriptions.publish(&Topic::Installation(name.into()));
    for fleet in [old, new].into_iter().flatten().filter_map(Summary::fleet) {
        subscriptions.publish(&Topic::Fleet(fleet.into()));
    }
    let dependencies = |summary: Option<&Summary>| {
        summary.map(|summary| (summary.meta.generation, summary.meta.deleting, summary.meta.finalized()))
    };
    if dependencies(old) != dependencies(new) {
        subscriptions.publish(&Topic::Dependencies);
    }
}

pub struct Peer {
    pub name: String,
    pub summary: Arc<Summary>,
    pub inventory: Arc<Inventory>,
}

impl Peer {
    /// The name of the package that it runs, or is about to.
    pub fn package(&self) -> Option<&str> {
        self.inventory.package().map(|package| &*package.name).or(self
            .summary
            .spec
            .package()
            .map(|package| &*package.name))
    }
}
