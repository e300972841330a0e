//! Reading what the plan of an uninstall goes by.

use super::plan::{Remains, UninstallFacts, UninstallPlan, may_run_hooks, plan};
use crate::{
    api::{DeletionPolicy, Reason, names},
    apply::{Entry, removal::Removal},
    cluster::{Detail, Path, Purpose, Seen},
    install::{
        access, claims, hooks,
        installation::Installation,
        removal::{
            drivers, registered,
            ties::{Leaving, Ties},
            users,
        },
        state::Departure,
    },
    manifest::{
        Class, Json, ObjectId,
        kinds::{crd::Crd, pod},
    },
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
    if policy != DeletionPolicy::Orphan {
        facts.working_hook = hooks::at_work(installation, inventory).await?;
    }
    if depth == Depth::Waits && (is_undeleting || !facts.dependents.is_empty() || policy == DeletionPolicy::Orphan) {
        return Ok(facts);
    }
    let asks_for_data = may_run_hooks(installation.spec(), inventory, policy);
    let mut entries = Vec::from_iter(inventory.entries.iter());
    entries.sort_by_key(|entry| entry.teardown());
    entries.extend(inventory.hook_objects.iter().filter(|left| inventory.entry(&left.id).is_none()));
    entries.retain(|entry| !entry.is_borrowed());
    // Once the uninstall is under way, a custom resource that stays holds up its CRD's own removal.
    let bears = |entry: &&Entry| match depth {
        Depth::Steps => true,
        Depth::Waits if entry.id.class() == Class::Custom => !inventory.is_dismantled(),
        Depth::Waits => !pod::may_use(&entry.id) || checks_rights(installation, inventory, policy),
    };
    let gathered = Ties::gather(installation, inventory, Leaving::All(policy), entries.iter().copied().filter(bears));
    let ties = gathered.await?.into_result()?;
    let claimed = claims::beside(installation, entries.iter().copied()).await?;
    let entries = Vec::from_iter(claimed.iter().chain(entries));
    let surveyor = Surveyor { installation, inventory, claimed: &claimed, ties, policy, depth, asks_for_data };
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
    claimed: &'s [Entry],
    ties: Ties<'s>,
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
            _ if drivers::is_driver(&entry.id) && self.policy == DeletionPolicy::IfUnused => true,
            _ if so_far.blocking_objects().next().is_some() => false,
            _ if checks_rights => true,
            Class::Workload if self.policy == DeletionPolicy::IfUnused => true,
            Class::Workload | Class::Volume | Class::Custom => self.asks_for_data,
            _ => so_far.objects.iter().any(|crd| crd.removal == Removal::Leave && converts(crd)),
        })
    }

    async fn read(&self, entry: &Entry) -> Result<Option<Remains>> {
        let engine = &self.installation.engine;
        let Some(live) = engine.read(Purpose::Observe, entry).await? else { return Ok(None) };
        let finalizers = live["metadata"]["finalizers"].strings().filter(|name| *name != names::HOLD_FINALIZER);
        let is_claimed = self.claimed.contains(entry);
        let removal =
            if is_claimed { Removal::Release("the operator installed it") } else { self.ties.removal(entry, &live) };
        let other_owners = match self.ties.heirs.of_object(&entry.id).filter(|_| removal == Removal::HandOver) {
            Some(heir) => vec![heir.name.clone()],
            None => engine.owner.others(&Seen::of(&entry.id, &live)).map(String::from).collect(),
        };
        let mut found = Remains {
            id: entry.id.clone(),
            uid: uid_of(&live),
            removal,
            is_hook: self.inventory.entry(&entry.id).is_none() && !is_claimed,
            other_owners,
            finalizers: finalizers.map(String::from).collect(),
            conversion: None,
            in_use: None,
            hides_objects: false,
            is_served_by_others: false,
            instances: Vec::new(),
        };
        if entry.id.class() == Class::Crd {
            let crd = Crd(&live);
            found.conversion =
                crd.conversion_service().filter(|_| !is_claimed).map(|service| (service, crd.storage().into()));
            found.is_served_by_others = found.other_owners.iter().any(|owner| self.may_run_workloads(owner));
            found.hides_objects = crd.hides_objects();
            found.in_use = self.in_use(entry, crd, &found).await?;
            if (self.depth, found.removal) == (Depth::Steps, Removal::Delete) {
                found.instances = instances(self.installation, crd, self.policy).await?;
            }
        } else if drivers::is_driver(&entry.id) && (self.policy, removal) == (DeletionPolicy::IfUnused, Removal::Delete)
        {
            found.in_use = drivers::users(self.installation, &entry.id).await?;
        }
        Ok(Some(found))
    }

    fn may_run_workloads(&self, owner: &str) -> bool {
        let Some(theirs) = self.installation.view.owner(owner, &self.installation.engine.cluster).1 else {
            return true;
        };
        theirs.declared().map(|entry| &entry.id).chain(&theirs.waiting.takes).any(|id| id.class() == Class::Workload)
    }

    async fn in_use(&self, entry: &Entry, crd: Crd<'_>, found: &Remains) -> Result<Option<String>> {
        let Self { installation, inventory, .. } = *self;
        let has_operator = || inventory.entries.iter().any(|entry| entry.id.class() == Class::Workload);
        let may_hold_up = self.policy == DeletionPolicy::IfUnused
            && crd.0["metadata"]["deletionTimestamp"].is_null()
            && (found.removal == Removal::Delete || !found.is_served_by_others && has_operator());
        let matters = may_hold_up || self.asks_for_data && found.removal != Removal::Delete;
        if found.removal == Removal::Forget || !matters || found.hides_objects {
            return Ok(None);
        }
        let population = match users::count(installation, entry, crd, |id, live| self.ties.deletes(id, live)).await {
            Err(problem) if found.removal != Removal::Delete && problem.reason == Reason::Forbidden => {
                return Ok(Some("objects that the account cannot count".into()));
            }
            counted => counted?,
        };
        if population.count > 0 && may_hold_up {
            population.watch(&installation.engine.identity, &installation.memory.tripwires).await?;
        }
        Ok((population.count > 0).then(|| population.to_string()))
    }
}

/// The objects that go with a CRD, each with its UID.
pub async fn instances(
    installation: &Installation,
    crd: Crd<'_>,
    policy: DeletionPolicy,
) -> Result<Vec<(ObjectId, String)>> {
    let Some(version) = crd.readable().filter(|_| crd.has_storage()) else { return Ok(Vec::new()) };
    let objects = installation.observer().await?.list(Path::all(&crd.resource(version)), Detail::Metadata).await?;
    let doomed = objects.iter().filter(|object| users::may_go(installation, crd.name(), policy, object));
    Ok(doomed.map(|object| (crd.id_of(object), uid_of(object))).collect())
}

fn uid_of(object: &Value) -> String {
    object["metadata"]["uid"].text().into()
}
