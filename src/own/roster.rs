//! The resources of one small kind, kept whole and each with a worker: Catalogs, MemberClusters or fleets.

use super::Meta;
use crate::{
    cluster::{Client, Detail, Mirror, Scope},
    manifest::{Resource, version_of},
    problem::Result,
    workers::Rings,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::sync::mpsc;

pub struct Listed<K> {
    pub meta: Meta,
    /// `None` if it cannot be decoded.
    pub object: Option<K>,
}

pub struct Roster<K> {
    client: Client,
    mirror: Mirror<Listed<K>>,
}

impl<K: kube::Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static> Roster<K> {
    /// Each change calls `changed`, and rings for the resource's worker.
    pub fn start(client: &Client, changed: impl Fn() + Send + Sync + 'static) -> (Arc<Self>, Rings) {
        let (doorbell, rings) = mpsc::unbounded_channel();
        let mirror = Mirror::start(client, Scope::all(Resource::of::<K>(), Detail::Full), decode, move |name, _, _| {
            changed();
            drop(doorbell.send((name.into(), false)));
        });
        (Arc::new(Self { client: client.clone(), mirror }), rings)
    }

    pub async fn listed(&self) -> Result<(), String> {
        self.mirror.listed().await
    }

    pub fn get(&self, name: &str) -> Option<Arc<Listed<K>>> {
        self.mirror.get(name)
    }

    /// The names of those that pass `keep`, in order.
    pub fn names(&self, keep: impl Fn(&Listed<K>) -> bool) -> impl Iterator<Item = String> {
        self.mirror.select(keep).into_iter().map(|(name, _)| name)
    }

    /// The next `get` sees the new status, even if the watch lags.
    pub async fn set_status(&self, name: &str, meta: &Meta, status: &impl Serialize) -> Result<()> {
        let written = super::set_status::<K>(&self.client, name, meta, status, Detail::Full).await?;
        self.mirror.learn(name, version_of(&written), decode(written));
        Ok(())
    }
}

fn decode<K: DeserializeOwned>(mut value: Value) -> Listed<K> {
    let meta = Meta::of(&value);
    value["metadata"] = json!({"name": value["metadata"]["name"]});
    Listed { meta, object: serde_json::from_value(value).ok() }
}
