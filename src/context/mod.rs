//! What every installation can see: the clusters, the other installations, the store and the catalogs.
//!
//! The controller and `windlass plan` start the same watches, so that they reach the same decisions.

mod installations;
mod repositories;
mod shelves;
mod summary;
mod view;

pub use installations::Installations;
pub use repositories::Follower;
pub use summary::Summary;
pub use view::{Peer, Record, View};

use crate::{
    api::Reason,
    cluster::{Client, Cluster, Fence, Monitor, Scope, WatchCache},
    manifest::{Resource, version_of},
    olm::solver::Catalogs,
    problem::{Problem, Result},
    runtime::{
        WeakMap,
        subscriptions::{Subscriptions, Topic},
    },
    snapshot::shelf::SNAPSHOT_TYPE,
    source::{self, Fetcher},
    store::{self, Store},
};
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub namespace: String,
    pub sources: source::Options,
    pub certificate_period: Duration,
    /// How long an uninstall deletes nothing, in case another installation comes to take its objects over.
    pub uninstall_delay: Duration,
    /// Whether each cluster gets the admission policy against deletions.
    pub guards: bool,
    /// Marks this process's scratch CRDs.
    pub actor: String,
}

/// How a MemberCluster's connection stands.
#[derive(Clone)]
pub enum MemberState {
    /// The first attempt since this process started is under way.
    Connecting,
    Connected(Arc<Cluster>),
    Unreachable(Problem),
}

pub struct Context {
    pub settings: Settings,
    pub subscriptions: Arc<Subscriptions>,
    pub fence: Arc<Fence>,
    /// For Windlass's own resources. Requests on behalf of an installation go through an `Identity`.
    pub client: Client,
    pub home: Arc<Cluster>,
    pub store: Store,
    pub fetcher: Fetcher,
    pub installations: Installations,
    /// The resourceVersions of the Secrets in Windlass's namespace.
    pub secrets: WatchCache<u64>,
    /// The same for ConfigMaps, from the first time that a source names one.
    config_maps: OnceLock<WatchCache<u64>>,
    /// The same for the Secrets of other namespaces, while some member has its kubeconfig there.
    foreign_secrets: WeakMap<String, WatchCache<u64>>,
    members: Mutex<BTreeMap<String, MemberState>>,
    pub catalogs: Mutex<Catalogs>,
    repositories: repositories::Repositories,
    shelves: shelves::Shelves,
}

impl Context {
    /// `changed` is told the name of each installation that changes, and whether its spec did.
    pub fn start(
        config: kube::Config,
        settings: Settings,
        fence: Arc<Fence>,
        changed: impl Fn(&str, bool) + Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        let subscriptions = Arc::new(Subscriptions::default());
        let client = Client::new(config, fence.clone(), None)?;
        let namespace = &settings.namespace;
        let not_records =
            format!("type!={},type!={},type!={SNAPSHOT_TYPE}", store::INVENTORY_TYPE, store::REVISION_TYPE);
        let secrets = Scope { fields: Some(not_records), ..Scope::within(Resource::core("secrets"), namespace) };
        Ok(Arc::new(Self {
            installations: Installations::start(&client, subscriptions.clone(), changed),
            secrets: watch_versions(&client, secrets, subscriptions.clone(), Topic::Secret),
            config_maps: OnceLock::new(),
            store: Store::start(&client, namespace, subscriptions.clone()),
            fetcher: Fetcher::new(client.clone(), namespace.clone(), settings.sources.clone()),
            home: Arc::new(Cluster::new(None, client.clone(), subscriptions.clone())),
            foreign_secrets: WeakMap::default(),
            members: Mutex::default(),
            catalogs: Mutex::default(),
            repositories: Default::default(),
            shelves: Default::default(),
            client,
            settings,
            subscriptions,
            fence,
        }))
    }

    /// Waits for the first lists. Nothing may be decided before they have all succeeded.
    pub async fn listed(&self) -> Result<(), String> {
        self.installations.listed().await?;
        self.store.listed().await?;
        self.secrets.listed().await?;
        self.home.uid().await.map_err(|error| format!("cannot read namespace kube-system: {error}"))?;
        self.home.crds.listed().await
    }

    /// The watches without which no pass may act: on the installations and on their inventories.
    pub fn essential_monitors(&self) -> [&Monitor; 2] {
        [self.installations.monitor(), self.store.monitor()]
    }

    pub fn config_map_monitor(&self) -> Option<&Monitor> {
        self.config_maps.get().map(WatchCache::monitor)
    }

    fn config_maps(&self) -> &WatchCache<u64> {
        self.config_maps.get_or_init(|| {
            let scope = Scope::within(Resource::core("configmaps"), &self.settings.namespace);
            watch_versions(&self.client, scope, self.subscriptions.clone(), Topic::ConfigMap)
        })
    }

    /// The watch runs for as long as someone holds it.
    pub fn secrets_in(&self, namespace: &str) -> Arc<WatchCache<u64>> {
        self.foreign_secrets.get_or_insert_with(namespace.into(), || {
            let (scope, prefix) = (Scope::within(Resource::core("secrets"), namespace), namespace.to_owned());
            let topic = move |name| Topic::Secret(format!("{prefix}/{name}"));
            watch_versions(&self.client, scope, self.subscriptions.clone(), topic)
        })
    }

    /// The member of this name, or the home cluster.
    pub fn cluster(&self, member: Option<&str>) -> Result<Arc<Cluster>> {
        let Some(name) = member else { return Ok(self.home.clone()) };
        let why = match self.members.lock().get(name) {
            Some(MemberState::Connected(cluster)) => return Ok(cluster.clone()),
            Some(MemberState::Connecting) => "connecting".into(),
            Some(MemberState::Unreachable(problem)) => problem.message.clone(),
            None => "it does not exist; register it with `windlass join`".into(),
        };
        Err(Problem::new(Reason::ClusterUnreachable, format!("MemberCluster {name}: {why}")))
    }

    /// The home cluster, and the members that are connected.
    pub fn clusters(&self) -> Vec<Arc<Cluster>> {
        let connected = |member: &MemberState| {
            if let MemberState::Connected(cluster) = member { Some(cluster.clone()) } else { None }
        };
        self.members.lock().values().filter_map(connected).chain([self.home.clone()]).collect()
    }

    /// The watch on a cluster's snapshots, which starts at its first use.
    pub fn shelf(&self, cluster: &Arc<Cluster>) -> shelves::ShelfWatch {
        self.shelves.of(cluster, &self.settings.namespace, &self.subscriptions)
    }

    pub fn is_connecting(&self, member: Option<&str>) -> bool {
        member.is_some_and(|name| matches!(self.members.lock().get(name), Some(MemberState::Connecting)))
    }

    pub fn set_member(&self, name: &str, state: Option<MemberState>) {
        let mut members = self.members.lock();
        let unchanged = matches!(
            (members.get(name), &state),
            (Some(MemberState::Unreachable(old)), Some(MemberState::Unreachable(new))) if old == new
        );
        match state {
            Some(state) => members.insert(name.into(), state),
            None => members.remove(name),
        };
        drop(members);
        if !unchanged {
            self.shelves.forget(name);
            self.subscriptions.publish(&Topic::Member(name.into()));
            // Its scratch CRDs were listed before it counted as connected.
            self.subscriptions.publish(&Topic::Leftovers);
        }
    }
}

fn watch_versions(
    client: &Client,
    scope: Scope,
    subscriptions: Arc<Subscriptions>,
    topic: impl Fn(String) -> Topic + Send + Sync + 'static,
) -> WatchCache<u64> {
    let changed = move |name: &str, _: Option<&u64>, _: Option<&u64>| subscriptions.publish(&topic(name.into()));
    WatchCache::start(client, scope, |object| version_of(&object), changed)
}
