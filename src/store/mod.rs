//! Inventories and revisions, kept in Secrets in Windlass's namespace.
//!
//! - `windlass.inventory.NAME` is an inventory. It is written only if it has not changed since it was read.
//! - `windlass.revision.NAME.REVISION.PART` is a revision, split to fit. It is stored before the inventory names it,
//!   and `sweep` deletes one that a crash has left in between.
//! - `windlass.shared.FLEET.CONTENT.PART` is a pack of what a fleet's revisions have in common.
//! - `windlass.fleet.NAME` is a fleet's record.
//! - `windlass.copy.FLEET.CONTENT.PART` and `windlass.copy.NAME.HASH.ID.PART` are copies of sources, as
//!   `source::copies` describes them.
//!
//! Inventories, and revisions that have packs, have record format 2, and the other records format 1. Within a format,
//! fields are only added, and a later format is refused rather than misread.

mod checks;
mod fleet;
pub mod history;
mod hooks;
mod inventory;
pub mod migrate;
mod packed;
pub mod parts;
mod record;
mod revisions;
mod shared;

pub use checks::*;
pub use fleet::*;
pub use hooks::*;
pub use inventory::*;
pub use packed::Packed;
pub use revisions::fetch_revision;

use crate::{
    api::{Reason, names},
    cluster::{Client, Detail, Error, Monitor, Path, Scope, WatchCache},
    manifest::{Digest, Json, Resource, version_of},
    problem::{Problem, Result},
    runtime::{
        WeakMap,
        subscriptions::{Subscriptions, Topic},
    },
};
use kube::api::DeleteParams;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::sync::{Mutex, RwLock};

pub const INVENTORY_TYPE: &str = "windlass.dev/inventory";
pub const REVISION_TYPE: &str = "windlass.dev/revision";
const INVENTORY_PREFIX: &str = "windlass.inventory.";

pub struct Store {
    client: Client,
    namespace: String,
    subscriptions: Arc<Subscriptions>,
    inventories: WatchCache<Result<Arc<Inventory>>>,
    /// Held for writing while unused packs are deleted, and for reading while a revision comes to name any.
    sweeping: RwLock<()>,
    /// By stem, the turn at storing a pack.
    packing: WeakMap<String, Mutex<()>>,
}

impl Store {
    pub fn start(client: &Client, namespace: &str, subscriptions: Arc<Subscriptions>) -> Self {
        let scope = Scope {
            namespace: namespace.into(),
            fields: Some(format!("type={INVENTORY_TYPE}")),
            ..Scope::all(Resource::core("secrets"), Detail::Full)
        };
        let announcer = subscriptions.clone();
        let changed = move |key: &str, old: Option<&Result<Arc<Inventory>>>, new: Option<&Result<Arc<Inventory>>>| {
            let name = key.strip_prefix(INVENTORY_PREFIX).unwrap_or(key);
            announcer.publish(&Topic::Inventory(name.into()));
            let [old, new] = [old, new].map(|read| read.and_then(|read| read.as_deref().ok()));
            announce(&announcer, name, old, new);
        };
        let inventories = WatchCache::start(client, scope, |secret| read_inventory(&secret).map(Arc::new), changed);
        let (sweeping, packing) = Default::default();
        Self { client: client.clone(), namespace: namespace.into(), subscriptions, inventories, sweeping, packing }
    }

    pub async fn listed(&self) -> Result<(), String> {
        self.inventories.listed().await
    }

    pub fn monitor(&self) -> &Monitor {
        self.inventories.monitor()
    }

    /// An installation's inventory, which is empty if none is stored.
    pub fn inventory(&self, name: &str) -> Result<Arc<Inventory>> {
        self.inventories.get(&inventory_name(name)).map_or_else(|| Ok(Arc::default()), |read| (*read).clone())
    }

    /// The inventories that have an undeletion, by the names of their installations.
    pub fn undeleting(&self) -> Vec<(String, Arc<Inventory>)> {
        let found = self.inventories.select(|read| read.as_ref().is_ok_and(|inventory| inventory.undeletion.is_some()));
        let named = |(key, read): (String, Arc<Result<Arc<Inventory>>>)| {
            Some((key.strip_prefix(INVENTORY_PREFIX)?.to_owned(), (*read).clone().ok()?))
        };
        found.into_iter().filter_map(named).collect()
    }

    /// Fails if the stored inventory has changed since this one was read.
    pub async fn save(&self, name: &str, inventory: &mut Inventory) -> Result<()> {
        let key = inventory_name(name);
        let encoded = record::encode_as(migrate::INVENTORY_FORMAT, inventory);
        let secret = record::secret(&key, INVENTORY_TYPE, json!({names::INSTALLATION: name}), &encoded);
        let version = Some(inventory.version).filter(|version| *version > 0).map(|version| version.to_string());
        let saved = self.client.apply(&self.path(&key), secret, version.as_deref(), Detail::Metadata).await;
        let old = self.inventory(name).ok();
        inventory.version = version_of(&saved.map_err(self.failed("store the inventory"))?);
        self.inventories.put(&key, inventory.version, Ok(Arc::new(inventory.clone())));
        announce(&self.subscriptions, name, old.as_deref(), Some(inventory));
        Ok(())
    }

    /// Keeps changes in memory alone. That is enough for whatever can be learned again from the cluster.
    pub fn stash(&self, name: &str, inventory: &Inventory) {
        self.inventories.amend(&inventory_name(name), inventory.version, Ok(Arc::new(inventory.clone())));
    }

    pub async fn forget(&self, name: &str) -> Result<()> {
        self.prune_revisions(name, &[]).await?;
        let (key, old) = (inventory_name(name), self.inventory(name).ok());
        self.delete(&self.path(&key), "delete the inventory").await?;
        self.inventories.forget(&key, u64::MAX);
        announce(&self.subscriptions, name, old.as_deref(), None);
        Ok(())
    }

    async fn delete(&self, path: &Path, what: &str) -> Result<()> {
        self.client.delete(path, DeleteParams::default()).await.map(drop).map_err(self.failed(what))
    }

    fn path(&self, name: &str) -> Path {
        secret_path(&self.namespace, name)
    }

    fn failed(&self, what: &str) -> impl Fn(Error) -> Problem {
        move |error| {
            Problem::new(Reason::ApplyFailed, format!("cannot {what} in namespace {}: {error}", self.namespace))
        }
    }
}

/// Reads one inventory without a watch.
pub async fn fetch_inventory(client: &Client, namespace: &str, name: &str) -> Result<Option<Inventory>> {
    client
        .get(&secret_path(namespace, &inventory_name(name)), Detail::Full)
        .await?
        .as_ref()
        .map(read_inventory)
        .transpose()
}

/// Sets or removes an inventory's undeletion. Setting one fails if the inventory has changed since it was read, and so does
/// the controller's next write of one that it read before.
pub async fn set_undeletion(
    client: &Client,
    namespace: &str,
    name: &str,
    undeletion: Option<(&Undeletion, &Inventory)>,
) -> Result<(), Error> {
    let annotation = undeletion.map(|(undeletion, _)| json!(undeletion).to_string());
    let mut patch = json!({"metadata": {"annotations": {names::UNDELETION: annotation}}});
    if let Some((_, read)) = undeletion {
        patch.put(&["metadata", "resourceVersion"], read.version.to_string());
    }
    client.merge(&secret_path(namespace, &inventory_name(name)), patch, Detail::Metadata).await.map(drop)
}

/// The namespace that holds an installation's inventory, for a caller who may have the wrong one.
pub async fn find_inventory(client: &Client, name: &str) -> Result<Option<String>, Error> {
    let named = Path::all(&Resource::core("secrets")).named_only(&inventory_name(name));
    Ok(client.list(named, Detail::Metadata).await?.first().map(|secret| secret["metadata"]["namespace"].text().into()))
}

fn announce(subscriptions: &Subscriptions, name: &str, old: Option<&Inventory>, new: Option<&Inventory>) {
    subscriptions.publish(&Topic::Installation(name.into()));
    subscriptions.publish(&Topic::Declarations(name.into()));
    let dependencies = |inventory: Option<&Inventory>| {
        let inventory =
            inventory.filter(|inventory| inventory.package().is_some() || !inventory.waiting.solution.is_empty())?;
        Some(Digest::of(&(inventory.package(), inventory.needs(), &inventory.waiting.solution)))
    };
    let is_undeleting =
        |inventory: Option<&Inventory>| inventory.is_some_and(|inventory| inventory.undeletion.is_some());
    if dependencies(old) != dependencies(new) || is_undeleting(old) != is_undeleting(new) {
        subscriptions.publish(&Topic::Dependencies);
    }
}

fn secret_path(namespace: &str, name: &str) -> Path {
    Path::named(&Resource::core("secrets"), namespace, name)
}

fn inventory_name(installation: &str) -> String {
    format!("{INVENTORY_PREFIX}{installation}")
}

fn read_inventory(secret: &Value) -> Result<Inventory> {
    let name = secret["metadata"]["name"].text();
    let way_out = "delete it to have it rebuilt from the objects' labels";
    let unreadable = |problem: Problem| Problem::new(problem.reason, format!("Secret {name}: {problem}; {way_out}"));
    let inventory = migrate::open(&record::payload(secret)).map_err(unreadable)?;
    let undeletion = serde_json::from_str(secret["metadata"]["annotations"][names::UNDELETION].text()).ok();
    Ok(Inventory { version: version_of(secret), undeletion, ..inventory })
}
