//! Reading what the plan of an uninstall goes by.

use super::plan::{DeleteHooks, Remains, UninstallFacts, UninstallPlan, delete_hooks, plan};
use crate::{
    api::{DeletionPolicy, Reason, names},
    apply::{
        Entry,
        removal::{self, Removal},
    },
    cluster::{Detail, Path, Purpose, Seen},
    install::{
        access,
        installation::Installation,
        removal::{registered, users},
        state::Departure,
    },
    manifest::{Class, Json, ObjectId, crd::Crd},
    problem::Result,
    runtime::concurrently,
    store::Inventory,
};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// What decides whether the uninstall may go on, up to the first cause to wait. Each removal reads its own object.
    Waits,
    /// Every object, so that the plan lists every step.
    Steps,
}

/// The plan for the cluster as it is now.
pub async fn assess(
    installation: &Installation,
    inventory: &Inventory,
    departure: Departure,
    depth: Depth,
) -> Result<UninstallPlan> {
    let facts = survey(installation, inventory, departure, depth).await?;
    let mut plan = plan(installation.spec(), inventory, departure, &facts);
    if checks_rights(installation, inventory, plan.policy) && (depth == Depth::Steps || plan.waits.is_empty()) {
        plan.waits.extend(access::demand_for_uninstall(installation, inventory, &plan.steps).await.err());
    }
    Ok(plan)
}

/// An uninstall that stuck halfway for a missing right could not be taken back.
fn checks_rights(installation: &Installation, inventory: &Inventory, policy: DeletionPolicy) -> bool {
    installation.engine.owner.scoped && policy != DeletionPolicy::Orphan && !inventory.is_dismantled()
}

async fn survey(
    installation: &Installation,
    inventory: &Inventory,
    departure: Departure,
    depth: Depth,
) -> Result<UninstallFacts> {
    let policy = inventory.deletion_policy(departure.policy());
    let is_undeleting = inventory.undeletion.as_ref().is_some_and(|mark| mark.uid == installation.summary.meta.uid);
    let mut facts = UninstallFacts { is_undeleting, ..UninstallFacts::default() };
    if policy != DeletionPolicy::Orphan {
        facts.dependents = installation.neighbours().dependents(&installation.as_peer(inventory));
    }
    if depth == Depth::Waits && (is_undeleting || !facts.dependents.is_empty() || policy == DeletionPolicy::Orphan) {
        return Ok(facts);
    }
    let asks_for_data = delete_hooks(installation.spec(), inventory, policy) == DeleteHooks::UnlessDataStays;
    let surveyor = Surveyor { installation, inventory, policy, depth, asks_for_data };
    let mut entries = Vec::from_iter(inventory.entries.iter());
    entries.sort_by_key(|entry| entry.teardown());
    entries.extend(inventory.hook_objects.iter().filter(|left| inventory.entry(&left.id).is_none()));
    entries.retain(|entry| !entry.is_borrowed());
    if depth == Depth::Steps {
        for found in concurrently(entries.into_iter().map(|entry| surveyor.read(entry)).collect()).await {
            facts.objects.extend(found?);
        }
        if policy != DeletionPolicy::Orphan {
            let registered = registered::find(installation, inventory).await?.into_iter();
            facts.registered = registered.map(|(entry, live)| (entry.id, uid_of(&live))).collect();
            let (neighbours, used) = (installation.neighbours(), installation.dependencies(inventory).into_iter());
            facts.unneeded = used.filter(|peer| neighbours.dependents(peer).is_empty()).map(|peer| peer.name).collect();
        }
        return Ok(facts);
    }
    // CRDs come before the rest, and are read one at a time, since they can be large.
    for entry in entries {
        if surveyor.bears_on_waits(entry, &facts).await? {
            facts.objects.extend(surveyor.read(entry).await?);
        }
    }
    Ok(facts)
}

struct Surveyor<'s> {
    installation: &'s Installation,
    inventory: &'s Inventory,
    policy: DeletionPolicy,
    depth: Depth,
    /// Whether the delete hooks run depends on what stays.
    asks_for_data: bool,
}

impl Surveyor<'_> {
    async fn bears_on_waits(&self, entry: &Entry, so_far: &UninstallFacts) -> Result<bool> {
        let engine = &self.installation.engine;
        let checks_rights = checks_rights(self.installation, self.inventory, self.policy);
        let converts = |crd: &Remains| crd.conversion.as_ref().is_some_and(|(service, _)| *service == entry.id);
        Ok(match entry.id.class() {
            Class::Crd if self.policy == DeletionPolicy::IfUnused || self.asks_for_data || checks_rights => true,
            Class::Crd => engine.seen(entry).await?.is_some_and(|seen| engine.owner.shares(&seen)),
            _ if so_far.objects.iter().any(|object| object.blocking_objects().is_some()) => false,
            _ if checks_rights => true,
            Class::Workload | Class::Volume => self.asks_for_data,
            _ => so_far.objects.iter().any(|crd| crd.removal == Removal::Leave && converts(crd)),
        })
    }

    async fn read(&self, entry: &Entry) -> Result<Option<Remains>> {
        let engine = &self.installation.engine;
        let Some(live) = engine.read(Purpose::Observe, entry).await? else { return Ok(None) };
        let finalizers = live["metadata"]["finalizers"].strings().filter(|name| *name != names::HOLD_FINALIZER);
        let mut found = Remains {
            id: entry.id.clone(),
            uid: uid_of(&live),
            removal: removal::decide(&engine.owner, entry, &live, self.policy),
            is_hook: self.inventory.entry(&entry.id).is_none(),
            other_owners: engine.owner.others(&Seen::of(&entry.id, &live)).map(String::from).collect(),
            finalizers: finalizers.map(String::from).collect(),
            conversion: None,
            in_use: None,
            instances: Vec::new(),
        };
        if entry.id.class() == Class::Crd {
            let crd = Crd(&live);
            found.conversion = crd.conversion_service().map(|service| (service, crd.storage().into()));
            found.in_use = self.in_use(entry, crd, found.removal).await?;
            if (self.depth, found.removal) == (Depth::Steps, Removal::Delete) {
                found.instances = self.instances(crd).await?;
            }
        }
        Ok(Some(found))
    }

    async fn in_use(&self, entry: &Entry, crd: Crd<'_>, removal: Removal) -> Result<Option<String>> {
        let Self { installation, inventory, .. } = *self;
        let matters = match removal {
            Removal::Forget => false,
            Removal::Delete => {
                self.policy == DeletionPolicy::IfUnused && crd.0["metadata"]["deletionTimestamp"].is_null()
            }
            _ => self.asks_for_data,
        };
        if !matters {
            return Ok(None);
        }
        let population = match users::count(installation, entry, crd, |_| true, inventory).await {
            Err(problem) if removal != Removal::Delete && problem.reason == Reason::Forbidden => {
                return Ok(Some("objects that the account cannot count".into()));
            }
            counted => counted?,
        };
        if population.count > 0 && removal == Removal::Delete {
            population.watch(&installation.engine.identity, &installation.memory.tripwires).await?;
        }
        Ok((population.count > 0).then(|| population.to_string()))
    }

    async fn instances(&self, crd: Crd<'_>) -> Result<Vec<(ObjectId, String)>> {
        let Some(version) = crd.readable().filter(|_| crd.has_storage()) else { return Ok(Vec::new()) };
        let objects =
            self.installation.observer().await?.list(Path::all(&crd.resource(version)), Detail::Metadata).await?;
        let doomed = objects.iter().filter(|object| users::may_go(self.installation, crd.name(), self.policy, object));
        Ok(doomed.map(|object| (crd.id_of(object), uid_of(object))).collect())
    }
}

fn uid_of(object: &Value) -> String {
    object["metadata"]["uid"].text().into()
}
