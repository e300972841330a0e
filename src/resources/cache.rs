//! The resources of one small kind, kept whole and each with a worker: Catalogs, MemberClusters or fleets.

use super::{KStatus, Meta, conditions};
use crate::{
    api::{Phase, Reason},
    cluster::{Client, Detail, Path, Scope, WatchCache},
    manifest::{Resource, text::json_text, version_of},
    problem::{Problem, Result},
    runtime::{shard::Shard, workers::Wakeups},
};
use derive_more::Deref;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::sync::{Notify, mpsc};

pub struct Cached<K> {
    pub meta: Meta,
    pub object: Result<K, Undecodable>,
}

pub struct Undecodable {
    why: String,
    /// What its status says now.
    conditions: Vec<Condition>,
}

#[derive(Deref)]
pub struct ResourceCache<K> {
    client: Client,
    #[deref]
    cache: WatchCache<Cached<K>>,
    found_undecodable: Arc<Notify>,
}

impl<K: kube::Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static> ResourceCache<K> {
    /// Each change calls `changed`, and wakes the resource's worker.
    pub fn start(client: &Client, changed: impl Fn() + Send + Sync + 'static) -> (Arc<Self>, Wakeups) {
        let ((waker, wakeups), found_undecodable) = (mpsc::unbounded_channel(), Arc::<Notify>::default());
        let (scope, found) = (Scope::all(Resource::of::<K>(), Detail::Full), found_undecodable.clone());
        let cache = WatchCache::start(client, scope, decode, move |name, _, new| {
            changed();
            drop(waker.send((name.into(), false)));
            if new.is_some_and(|new| new.object.is_err()) {
                found.notify_one();
            }
        });
        (Arc::new(Self { client: client.clone(), cache, found_undecodable }), wakeups)
    }

    /// The names of those that pass `keep`, in order.
    pub fn names(&self, keep: impl Fn(&Cached<K>) -> bool) -> impl Iterator<Item = String> {
        self.cache.select(keep).into_iter().map(|(name, _)| name)
    }

    pub fn visit_labels(&self, mut visit: impl FnMut(&str, &BTreeMap<String, String>)) {
        self.cache.select(|_| true).iter().for_each(|(name, cached)| visit(name, &cached.meta.labels));
    }

    /// The next `get` sees the new status, even if the watch lags.
    pub async fn set_status(&self, name: &str, meta: &Meta, status: &impl Serialize) -> Result<()> {
        let written = super::set_status::<K>(&self.client, name, meta, status, Detail::Full).await?;
        self.cache.learn(name, version_of(&written), decode(written));
        Ok(())
    }

    /// No worker looks after a resource that cannot be decoded, so its status is written here. This never returns.
    pub async fn report_undecodable(&self, shard: &Shard) {
        loop {
            self.found_undecodable.notified().await;
            for (name, cached) in self.cache.select(|cached| shard.has(&cached.meta.labels)) {
                let Cached { meta, object: Err(Undecodable { why, conditions: old }) } = &*cached else { continue };
                let state = Problem::new(Reason::InvalidManifest, format!("Windlass cannot read this resource: {why}"));
                let (state, advice) = state.advising(Some("change what is named here".into()));
                let new = conditions(KStatus::Stalled, &state, meta.generation, old);
                if new == *old {
                    continue;
                }
                // The API server drops the phase and the advice from the kinds that have none.
                let status = json!({
                    "observedGeneration": meta.generation, "phase": Phase::Failed, "advice": advice, "conditions": new,
                });
                let path = Path::own::<K>(&name).then("status");
                if let Err(error) = self.client.merge(&path, json!({"status": status}), Detail::Metadata).await {
                    tracing::warn!(name, why, %error, "cannot write the status of a resource that cannot be read");
                    tokio::time::sleep(Duration::from_secs(10)).await;
                    self.found_undecodable.notify_one();
                }
            }
        }
    }
}

/// A status that cannot be decoded counts as missing, and so is written anew.
fn decode<K: DeserializeOwned>(mut value: Value) -> Cached<K> {
    let meta = Meta::of(&value);
    super::restore_nulls(&mut value);
    value["metadata"] = json!({"name": value["metadata"]["name"]});
    let without_status = || super::decode(json!({"metadata": value["metadata"], "spec": value["spec"]}));
    let object = match value[json_text::EXCESS].as_str() {
        Some(excess) => Err(excess.into()),
        None => K::deserialize(&value).or_else(|_| without_status()),
    };
    let conditions = || Vec::deserialize(&value["status"]["conditions"]).unwrap_or_default();
    Cached { meta, object: object.map_err(|why| Undecodable { why, conditions: conditions() }) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Catalog;

    #[test]
    fn a_fault_in_the_spec_is_named_and_one_in_status_is_passed_over() {
        let why = |priority: i64, packages: Value| {
            let spec = json!({"source": {"configMap": {"name": "a"}}, "priority": priority});
            let object = json!({"metadata": {"name": "a"}, "spec": spec, "status": {"packages": packages}});
            decode::<Catalog>(object).object.err().map(|undecodable| undecodable.why)
        };
        assert!(why(9_999_999_999, 1.into()).unwrap().starts_with("spec.priority: "));
        assert_eq!(why(1, "many".into()), None);
    }
}
