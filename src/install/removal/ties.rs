//! What ties the objects that are on their way out to things that stay: heirs, dependents and workloads.

use super::heirs::Heirs;
use crate::{
    api::DeletionPolicy,
    apply::{
        self, Entry,
        removal::{self, Removal, Tie},
    },
    cluster::{Census, Detail, Path},
    install::{claims, installation::Installation},
    manifest::{
        Class, Json, ObjectId, Resource, Revision,
        kinds::{crd::Crd, pod},
    },
    problem::{Problem, Result},
    progress::{Progress, done},
    runtime::concurrently,
    store::Inventory,
};
use serde_json::{Value, json};
use std::{collections::BTreeSet, sync::Arc};

/// The workloads that start pods for as long as they exist.
const LASTING: [(&str, &str, &str); 4] = [
    ("apps", "Deployment", "deployments"),
    ("apps", "StatefulSet", "statefulsets"),
    ("apps", "DaemonSet", "daemonsets"),
    ("batch", "CronJob", "cronjobs"),
];

/// Which objects leave an installation.
#[derive(Clone, Copy)]
pub enum Leaving<'l> {
    /// Those that a revision drops, before it has begun.
    Before(&'l Revision),
    /// Those that the current revision has dropped.
    Dropped,
    All(DeletionPolicy),
}

/// The one way to learn what becomes of an object that leaves.
pub struct Ties<'t> {
    installation: &'t Installation,
    inventory: &'t Inventory,
    policy: DeletionPolicy,
    is_uninstall: bool,
    pub heirs: Heirs,
    /// It is taken if a custom resource leaves.
    census: Option<Arc<Census>>,
    used: BTreeSet<ObjectId>,
    /// The namespace and the labels of the pods that outlive an uninstall.
    pods: Vec<(String, Value)>,
}

impl<'t> Ties<'t> {
    /// Finds the ties of `entries`. Any other entry is judged by its own object and its heirs alone.
    pub async fn gather(
        installation: &'t Installation,
        inventory: &'t Inventory,
        leaving: Leaving<'_>,
        entries: impl Iterator<Item = &Entry> + Clone,
    ) -> Result<Progress<Self>> {
        let policy = if let Leaving::All(policy) = leaving { policy } else { DeletionPolicy::IfUnused };
        let (heirs, census, used, pods) = Default::default();
        let is_uninstall = matches!(leaving, Leaving::All(_));
        let mut ties = Self { installation, inventory, policy, is_uninstall, heirs, census, used, pods };
        if policy == DeletionPolicy::Orphan || entries.clone().next().is_none() {
            return Ok(Progress::Done(ties));
        }
        ties.heirs = Heirs::of(installation);
        if policy == DeletionPolicy::Cascade {
            return Ok(Progress::Done(ties));
        }
        let namespaces = |matters: &dyn Fn(&Entry) -> bool| {
            let is_open =
                |entry: &&Entry| matters(entry) && installation.engine.cached(entry).is_none_or(|seen| !seen.deleting);
            BTreeSet::from_iter(entries.clone().filter(is_open).map(|entry| entry.id.namespace.clone()))
        };
        let (of_used, of_owners) = (
            namespaces(&|entry| pod::may_use(&entry.id) || is_uninstall && entry.id.class() == Class::Service),
            namespaces(&|entry| ties.may_own_data(entry)),
        );
        if let Some(first) = of_owners.first() {
            let namespace = if of_owners.len() == 1 { first } else { "" };
            ties.census = Some(done!(apply::census(&installation.engine, namespace).await?));
        }
        for namespace in of_used {
            for (used, labels) in ties.staying_in(&namespace, leaving).await? {
                ties.used.extend(used);
                ties.pods.extend(is_uninstall.then(|| (namespace.to_string(), labels)));
            }
        }
        if let Leaving::Before(revision) = leaving {
            ties.used.extend(revision.used());
        }
        Ok(Progress::Done(ties))
    }

    pub fn removal(&self, entry: &Entry, live: &Value) -> Removal {
        removal::decide(&self.installation.engine.owner, entry, live, self.policy, self.tie(entry, live))
    }

    /// Whether an object is the installation's own, and would be deleted.
    pub fn deletes(&self, id: &ObjectId, live: &Value) -> bool {
        self.inventory.entry(id).is_some_and(|entry| self.removal(entry, live) == Removal::Delete)
    }

    fn tie(&self, entry: &Entry, live: &Value) -> Tie {
        let owns_data = |census: &Arc<Census>| apply::owns_data(census, live["metadata"]["uid"].text());
        match entry.id.class() {
            // A deletion cannot be taken back.
            _ if !live["metadata"]["deletionTimestamp"].is_null() => Tie::None,
            _ if self.heirs.of_object(&entry.id).is_some() => Tie::Heir,
            // A prune keeps it in the inventory instead, and so under the guard.
            Class::Crd if self.is_uninstall && Crd(live).hides_objects() => Tie::Unserved,
            Class::Crd if entry.id.is_among(&self.installation.spec().exclude) => Tie::Needed("it is left to others"),
            Class::Crd if !self.is_uninstall && claims::covers(self.installation.spec(), &entry.id) => {
                Tie::Needed("the operator looks after it from now on")
            }
            Class::Service if self.serves_what_stays(&entry.id, live) => Tie::Needed("pods that stay have its address"),
            _ if self.stays_with_crd(entry) => Tie::Needed("the policy is KeepCRDs"),
            _ if self.may_own_data(entry) && self.census.as_ref().is_some_and(owns_data) => Tie::Needed("it owns data"),
            _ if self.used.contains(&entry.id) => Tie::Needed("a workload still uses it"),
            _ => Tie::None,
        }
    }

    /// Whether it is a load balancer with an address, in front of pods that outlive an uninstall, as after a rename.
    fn serves_what_stays(&self, id: &ObjectId, service: &Value) -> bool {
        let selector = &service["spec"]["selector"];
        let selects = |(namespace, labels): &(String, Value)| {
            *namespace == id.namespace && selector.fields().all(|(key, value)| labels[key] == *value)
        };
        service["status"]["loadBalancer"]["ingress"][0].is_object()
            && selector.is_object()
            && self.pods.iter().any(selects)
    }

    fn stays_with_crd(&self, entry: &Entry) -> bool {
        self.policy == DeletionPolicy::KeepCRDs && self.inventory.crd_of(entry).is_some()
    }

    /// An operator may wipe the data of a custom resource that is deleted, whatever becomes of the ownerReferences.
    fn may_own_data(&self, entry: &Entry) -> bool {
        let is_disposable = || self.installation.spec().disposable_crds.contains(&entry.resource().to_string());
        entry.id.class() == Class::Custom && !is_disposable() && !self.stays_with_crd(entry)
    }

    /// For each workload that stays in a namespace, what it uses and the labels of its pods.
    async fn staying_in(&self, namespace: &str, leaving: Leaving<'_>) -> Result<Vec<(BTreeSet<ObjectId>, Value)>> {
        let client = &self.installation.observer().await?;
        let of_kind = |(group, kind, plural): (&'static str, &'static str, &'static str)| async move {
            let path = Path::within(&Resource::new(group, "v1", plural), namespace);
            let (mut pages, mut staying) = (client.pages(path, Detail::Full), Vec::new());
            let unknown = |error| Problem::from(error).about("cannot tell what the workloads use");
            while let Some(page) = pages.next().await.map_err(unknown)? {
                for live in &page {
                    let id = ObjectId::new(group, kind, namespace, live["metadata"]["name"].text());
                    let labels = &live["spec"]["template"]["metadata"]["labels"];
                    staying.extend(self.stays(&id, live, leaving).then(|| (pod::uses(&id, live), labels.clone())));
                }
            }
            Ok(staying)
        };
        let found: Result<Vec<_>> = concurrently(LASTING.map(of_kind).into()).await.into_iter().collect();
        Ok(found?.concat())
    }

    /// Whether a live workload will still be there, with the pods that it has now.
    fn stays(&self, id: &ObjectId, live: &Value, leaving: Leaving) -> bool {
        let owners = live["metadata"]["ownerReferences"].items();
        let is_operand = || !owners.is_empty() && owners.iter().all(|owner| self.goes(owner, &id.namespace));
        match leaving {
            _ if !live["metadata"]["deletionTimestamp"].is_null() => false,
            Leaving::Before(revision) if revision.get(id).is_some() => false,
            Leaving::Dropped if self.inventory.entry(id).is_some_and(|entry| !entry.may_be_pruned()) => true,
            // Its owner has gone by now, and the garbage collector may not have caught up.
            Leaving::All(DeletionPolicy::IfUnused) if is_operand() => false,
            _ => !self.deletes(id, live),
        }
    }

    /// Whether what an ownerReference names goes in an `IfUnused` uninstall, which waits for the objects of its CRDs.
    fn goes(&self, owner: &Value, namespace: &str) -> bool {
        let named = |namespace| ObjectId::of_owner(owner, namespace);
        let group = named("").group;
        let defines_it = |entry: &Entry| {
            entry.id.class() == Class::Crd && entry.id.name.split_once('.').is_some_and(|(_, own)| own == group)
        };
        match self.inventory.entry(&named(namespace)).or(self.inventory.entry(&named(""))) {
            Some(entry) => self.tie(entry, &json!({"metadata": {"uid": owner["uid"]}})) == Tie::None,
            None => self.inventory.entries.iter().any(defines_it),
        }
    }
}
