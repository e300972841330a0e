//! The gates between stages. Each fails with `Progressing` while it is closed.

use super::{Install, concurrently};
use crate::{
    cluster::{Detail, Path, discovery},
    health::{self, Health},
    install::permissions,
    manifest::{Class, Json, ObjectId, Resource, crd::Crd, version_of},
    problem::{Problem, Result, some_of},
    store::{Entry, Inventory},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;
use std::time::{Duration, Instant};

/// Pods are not watched. They are asked for their reasons this often, and only while a workload is not ready.
const POD_INTERVAL: Duration = Duration::from_secs(2);

/// How long a silent watch is taken to mean that a CRD has not changed, rather than that the watch is failing.
const WATCH_TRUST: Duration = Duration::from_secs(5);

pub(super) struct Unestablished {
    version: u64,
    at: Instant,
    why: String,
}

impl Install<'_> {
    /// Unless `strict`, a CRD passes that only lacks the `caBundle` that its operator will inject.
    pub(super) async fn await_crds(&self, inventory: &mut Inventory, strict: bool) -> Result<()> {
        let is_pending = |entry: &Entry| entry.digest.is_some() && entry.id.class() == Class::Crd && !entry.done;
        let lacks = concurrently(
            inventory.entries.iter().filter(|entry| is_pending(entry)).map(|entry| self.lack_of(entry)).collect(),
        )
        .await;
        let mut waiting = Vec::new();
        for (entry, lack) in inventory.entries.iter_mut().filter(|entry| is_pending(entry)).zip(lacks) {
            match lack? {
                None => entry.done = true,
                Some(why) if strict || !why.contains("InvalidCABundle") => waiting.push(format!("{}: {why}", entry.id)),
                Some(_) => {}
            }
        }
        if waiting.is_empty() { Ok(()) } else { Err(Problem::waiting(some_of(waiting, 3, "; "))) }
    }

    /// Notes that a CRD is not established, so that it is not read again before its watch shows a change.
    pub(super) fn expect_establishment(&self, entry: &Entry, live: &Value, why: &str) {
        if entry.id.class() == Class::Crd {
            let known = Unestablished { version: version_of(live), at: Instant::now(), why: why.into() };
            self.remembered().unestablished.insert(entry.id.clone(), known);
        }
    }

    async fn lack_of(&self, entry: &Entry) -> Result<Option<String>> {
        let watched = self.cluster.crds.get(&entry.id.name).map(|seen| seen.version);
        if let Some(known) = self.remembered().unestablished.get(&entry.id)
            && watched == Some(known.version)
            && known.at.elapsed() < WATCH_TRUST
        {
            return Ok(Some(known.why.clone()));
        }
        self.remembered().unestablished.remove(&entry.id);
        let Some(live) = self.read(&self.admin, entry).await? else { return Ok(Some("it does not exist yet".into())) };
        if let Health::Waiting(why) = health::of(&entry.id, &live) {
            self.expect_establishment(entry, &live, &why);
            return Ok(Some(why));
        }
        let resource = Crd(&live).readable().map(|version| Crd(&live).resource(version));
        drop(live);
        // kubectl finds kinds through discovery, which follows Established by a moment.
        let Some(resource) = resource else { return Ok(None) };
        let discovered = discovery::kinds(&self.admin, &resource.group, &resource.version).await?;
        Ok((!discovered.iter().any(|served| served.resource == resource)).then(|| "not in discovery yet".into()))
    }

    /// Waits until the shared role holds this installation's rules, so that its controller starts with its rights.
    pub(super) async fn await_aggregation(&self, inventory: &Inventory) -> Result<()> {
        let own = ObjectId::new("rbac.authorization.k8s.io", "ClusterRole", "", &format!("windlass:{}", self.name));
        let untouched = inventory.entry(&own).is_none_or(|entry| entry.digest.is_none() || entry.action.is_none());
        if untouched || self.remembered().aggregated == inventory.revision() {
            return Ok(());
        }
        let role = self.current_revision(inventory).await?.get(&own).map(|role| role.body()).unwrap_or_default();
        if let Some(set) = permissions::set_of(&role) {
            let shared =
                self.cluster.coalescer.get(&self.admin, &Path::named(&Resource::rbac("clusterroles"), "", set)).await?;
            if !role["rules"].items().iter().all(|rule| shared["rules"].items().contains(rule)) {
                return Err(Problem::waiting(format!("ClusterRole {set} does not hold the new rules yet")));
            }
        }
        self.remembered().aggregated = inventory.revision();
        Ok(())
    }

    /// Waits for rollouts, Jobs and APIServices, and stores the result of each Job that has completed.
    pub(super) async fn await_workloads(&self, inventory: &mut Inventory) -> Result<()> {
        let (mut waiting, mut finished) = (Vec::new(), Vec::new());
        let awaited = |entry: &&Entry| matches!(entry.id.class(), Class::Workload | Class::ApiService) && !entry.done;
        for entry in inventory.declared().filter(awaited) {
            let current = self
                .seen(entry)
                .await?
                .filter(|seen| seen.digest == entry.digest || inventory.is_complete() || seen.owners.len() > 1);
            match current.and_then(|seen| seen.health.clone()) {
                Some(Health::Ready) if entry.id.is_job() => finished.push(entry.id.clone()),
                Some(Health::Ready) => {}
                Some(Health::Waiting(why)) => waiting.push((entry.clone(), why)),
                None => waiting.push((entry.clone(), "it is not applied yet".into())),
            }
        }
        if !finished.is_empty() {
            let mut recorded = inventory.clone();
            recorded.entries.iter_mut().for_each(|entry| entry.done |= finished.contains(&entry.id));
            self.context.store.save(self.name, &mut recorded).await?;
            *inventory = recorded;
            self.memory.trigger.wake();
        }
        if waiting.is_empty() {
            self.remembered().pods = None;
            return Ok(());
        }
        let trouble = self.pod_trouble(&waiting).await;
        waiting.sort_by_key(|(entry, _)| trouble.as_ref().is_none_or(|(id, _)| *id != entry.id));
        let described = waiting.iter().map(|(entry, why)| match &trouble {
            Some((id, trouble)) if *id == entry.id => format!("{id}: {why}; {trouble}"),
            _ => format!("{}: {why}", entry.id),
        });
        Err(Problem::waiting(some_of(described, 3, "; ")))
    }

    /// The first reason that a pod of these workloads gives. A rollout that is quick never asks.
    async fn pod_trouble(&self, waiting: &[(Entry, String)]) -> Option<(ObjectId, String)> {
        let (asked, known) = self.remembered().pods.get_or_insert_with(|| (Instant::now(), None)).clone();
        if asked.elapsed() < POD_INTERVAL {
            return known;
        }
        let mut trouble = None;
        for (entry, _) in waiting.iter().filter(|(entry, _)| entry.id.class() == Class::Workload).take(5) {
            if let Some(reason) = self.ask_pods(entry).await {
                trouble = Some((entry.id.clone(), reason));
                break;
            }
        }
        self.remembered().pods = Some((Instant::now(), trouble.clone()));
        trouble
    }

    async fn ask_pods(&self, entry: &Entry) -> Option<String> {
        let workload = self.read(&self.admin, entry).await.ok()??;
        if entry.id.kind == "Pod" {
            return health::pod_trouble(&workload);
        }
        let selector: LabelSelector = serde_json::from_value(workload["spec"]["selector"].clone()).ok()?;
        let selector = kube::core::Selector::try_from(selector).ok()?.to_string();
        let path = Path::within(&Resource::core("pods"), &entry.id.namespace).with("labelSelector", &selector);
        let pods = self.admin.pages(path, Detail::Full).next().await.ok()??;
        pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).find_map(health::pod_trouble)
    }
}
