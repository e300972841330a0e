//! The gates between the stages of a rollout: what must be ready before the next objects are written.

use super::{readiness::Answers, steps::Gate, unready::Unready};
use crate::{
    api::{Counts, names},
    apply::{Entry, Timing},
    cluster::{Path, Purpose, discovery},
    health::{self, Health, Rules},
    install::{installation::Installation, ledger::Ledger, object::sync::NewCrd, resolve::current::CurrentRevision},
    manifest::{Class, Json, ObjectId, Resource, kinds::crd::Crd, version_of},
    problem::{Problem, Result},
    progress::{Progress, done},
    runtime::concurrently,
    store::Inventory,
};
use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};
use tokio_util::task::AbortOnDropHandle;

/// How long a silent watch is taken to mean that a CRD has not changed, rather than that the watch is failing.
const WATCH_TRUST: Duration = Duration::from_secs(5);

/// A new CRD that takes longer than this is read, to learn why.
const USUALLY_ESTABLISHED: Duration = Duration::from_secs(3);
/// Discovery follows a CRD by a moment, and cannot be watched.
const DISCOVERY_PAUSE: Duration = Duration::from_millis(100);

/// What the gates have learned, so that waiting costs few requests.
#[derive(Default)]
pub struct Gates {
    pub answers: Answers,
    unestablished: HashMap<ObjectId, Unestablished>,
    reminder: Option<AbortOnDropHandle<()>>,
    /// The shared role is known to hold the current revision's rules.
    aggregated: bool,
    /// `None` while all workloads are ready.
    pub unready: Option<Unready>,
}

#[derive(Clone)]
struct Unestablished {
    /// The CRD's resourceVersion, if it is worth remembering.
    version: Option<u64>,
    at: Instant,
    why: String,
    awaits_ca_bundle: bool,
    /// Where its objects will be. Only an established CRD enters discovery, so it need not be read then.
    resource: Option<Resource>,
}

impl Unestablished {
    fn new(version: Option<u64>, why: impl Into<String>) -> Self {
        Self { version, at: Instant::now(), why: why.into(), awaits_ca_bundle: false, resource: None }
    }

    /// What discovery is worth asking for.
    fn expected(&self) -> Option<&Resource> {
        self.resource.as_ref().filter(|_| self.version.is_none())
    }
}

impl Gates {
    /// A new CRD is not established, and is not read before its watch shows a change.
    pub fn note_creation(&mut self, entry: &Entry, created: Option<NewCrd>) {
        if let Some(NewCrd { version, resource }) = created {
            let known = Unestablished { resource, ..Unestablished::new(Some(version), "not established yet") };
            self.unestablished.insert(entry.id.clone(), known);
        }
    }

    pub async fn crds(&mut self, ledger: &mut Ledger<'_>, gate: Gate) -> Result<Progress> {
        let awaited = |entry: &&Entry| {
            entry.id.class() == Class::Crd
                && !entry.done
                && (entry.is_due(Timing::BeforeHooks) || gate != Gate::CrdsOfHooks)
        };
        let pending: Vec<Entry> = ledger.declared().filter(awaited).cloned().collect();
        let known: HashMap<_, _> =
            pending.iter().filter_map(|entry| self.unestablished.remove_entry(&entry.id)).collect();
        let lacks = concurrently(
            pending.iter().map(|entry| lack_of(ledger.installation, entry, known.get(&entry.id))).collect(),
        )
        .await;
        let lacks = lacks.into_iter().collect::<Result<Vec<_>>>()?;
        let expected = lacks.iter().flatten().filter_map(Unestablished::expected);
        let discovered = discovered_beside(ledger.installation, expected).await?;
        let mut waits = Vec::new();
        self.reminder = None;
        for (entry, lack) in pending.into_iter().zip(lacks) {
            let is_missing = |lack: &Unestablished| lack.expected().is_none_or(|at| !discovered.contains(at));
            let Some(lack) = lack.filter(is_missing) else {
                ledger.update(Entry { done: true, ..entry });
                continue;
            };
            if lack.expected().is_some() && lack.at.elapsed() < USUALLY_ESTABLISHED {
                self.reminder.get_or_insert_with(|| ledger.installation.view.trigger.wake_after(DISCOVERY_PAUSE));
            }
            if gate == Gate::CrdsEstablished || !lack.awaits_ca_bundle {
                waits.push(Problem::progressing(format!("{}: {}", entry.id, lack.why)));
            }
            self.unestablished.insert(entry.id, lack);
        }
        self.unestablished.shrink_to_fit();
        Ok(Progress::after(waits))
    }

    pub async fn aggregation(
        &mut self,
        installation: &Installation,
        inventory: &Inventory,
        revision: &CurrentRevision,
    ) -> Result<Progress> {
        let own =
            ObjectId::new("rbac.authorization.k8s.io", "ClusterRole", "", &format!("windlass:{}", installation.name));
        let untouched = inventory.entry(&own).is_none_or(|entry| entry.digest().is_none() || entry.action().is_none());
        if untouched || self.aggregated {
            return Ok(Progress::DONE);
        }
        let role =
            done!(revision.get(installation, inventory).await?).get(&own).map(|role| role.body()).unwrap_or_default();
        if let Some(set) = role["metadata"]["labels"][names::MEMBER_OF].as_str() {
            let path = Path::named(&Resource::rbac("clusterroles"), "", set);
            let shared = installation.engine.cluster.shared_get(&installation.observer().await?, &path).await?;
            if !role["rules"].items().iter().all(|rule| shared["rules"].items().contains(rule)) {
                return Ok(Progress::waiting(format!("ClusterRole {set} does not hold the new rules yet")));
            }
        }
        self.aggregated = true;
        Ok(Progress::DONE)
    }

    /// Also stores the result of each Job that has completed.
    pub async fn workloads(&mut self, ledger: &mut Ledger<'_>) -> Result<Progress> {
        let installation = ledger.installation;
        let (mut waiting, mut finished) = (Vec::<(Entry, String)>::new(), Vec::new());
        let awaited = |entry: &&Entry| matches!(entry.id.class(), Class::Workload | Class::ApiService) && !entry.done;
        for entry in ledger.declared().filter(awaited) {
            let seen = installation.engine.seen(entry).await?;
            let current =
                seen.filter(|seen| seen.digest == entry.digest() || ledger.is_complete() || seen.owners.len() > 1);
            let health = match &current {
                Some(seen) => self.answers.of_workload(installation, entry, seen).await?,
                None => None,
            };
            match health.as_ref().map(Health::why) {
                Some(None) if entry.id.is_job() => finished.push(entry.id.clone()),
                Some(None) => {}
                Some(Some(_)) if Rules::of(&entry.id, &installation.spec().health).skips() => {}
                Some(Some(why)) => waiting.push((entry.clone(), why.into())),
                None => waiting.push((entry.clone(), "it is not applied yet".into())),
            }
        }
        if !finished.is_empty() {
            let mut recorded = Inventory::clone(ledger);
            recorded.entries.iter_mut().for_each(|entry| entry.done |= finished.contains(&entry.id));
            ledger.commit(recorded).await?;
            installation.view.trigger.wake();
        }
        if waiting.is_empty() {
            self.unready = None;
            return Ok(Progress::DONE);
        }
        let due = ledger.post_hooks_due();
        let unready = self.unready.get_or_insert_with(Unready::new);
        unready.ask(installation, &Vec::from_iter(waiting.iter().map(|(entry, _)| entry)), due).await;
        let trouble = &unready.trouble;
        waiting.sort_by_key(|(entry, _)| trouble.as_ref().is_none_or(|(id, _)| *id != entry.id));
        let described = waiting.iter().map(|(entry, why)| match trouble {
            Some((id, trouble)) if *id == entry.id => format!("{id}: {why}; {trouble}"),
            _ => format!("{}: {why}", entry.id),
        });
        Ok(Progress::after(described.map(Problem::progressing).collect()))
    }

    /// How many objects the current revision has, and how many are in place and ready.
    pub fn count(&self, installation: &Installation, inventory: &Inventory) -> Counts {
        let engine = &installation.engine;
        let is_ready = |entry: &&Entry| {
            let seen = engine.cached(entry).filter(|seen| engine.owner.owns(seen) && !seen.deleting);
            let seen = seen.filter(|_| entry.seal.is_some() || inventory.is_complete());
            let healthy = seen.is_some_and(|seen| match entry.id.class() {
                Class::Crd => entry.done,
                _ => {
                    let rules = Rules::of(&entry.id, &installation.spec().health);
                    self.answers.is_ready(&rules, &entry.id, &seen)
                }
            });
            healthy || entry.is_borrowed() || entry.is_finished_job()
        };
        Counts {
            total: inventory.declared().count() as i64,
            ready: inventory.declared().filter(is_ready).count() as i64,
        }
    }
}

/// What keeps a CRD from being used, if anything. Discovery is not asked.
async fn lack_of(
    installation: &Installation,
    entry: &Entry,
    known: Option<&Unestablished>,
) -> Result<Option<Unestablished>> {
    let watched = installation.engine.cached(entry).map(|seen| seen.version);
    if let Some(known) =
        known.filter(|known| watched.is_some() && known.version == watched && known.at.elapsed() < WATCH_TRUST)
    {
        return Ok(Some(known.clone()));
    }
    let is_young = |known: &&Unestablished| known.resource.is_some() && known.at.elapsed() < USUALLY_ESTABLISHED;
    if let Some(known) = known.filter(is_young).filter(|_| watched.is_some()) {
        return Ok(Some(Unestablished { version: None, ..known.clone() }));
    }
    let Some(live) = installation.engine.read(Purpose::Observe, entry).await? else {
        return Ok(Some(Unestablished::new(None, "it does not exist yet")));
    };
    if let Health::Waiting(why) = health::of(&entry.id, &live) {
        let awaits_ca_bundle = health::condition(&live, "Established")["reason"] == "InvalidCABundle";
        return Ok(Some(Unestablished { awaits_ca_bundle, ..Unestablished::new(Some(version_of(&live)), why) }));
    }
    let Some(resource) = Crd(&live).readable().map(|version| Crd(&live).resource(version)) else { return Ok(None) };
    // kubectl finds kinds through discovery.
    let at = known.filter(|known| known.expected().is_some()).map_or_else(Instant::now, |known| known.at);
    Ok(Some(Unestablished { resource: Some(resource), at, ..Unestablished::new(None, "not in discovery yet") }))
}

/// All that discovery lists in the groups and versions of these resources.
async fn discovered_beside(
    installation: &Installation,
    resources: impl Iterator<Item = &Resource>,
) -> Result<Vec<Resource>> {
    let apis = BTreeSet::from_iter(resources.map(|resource| (&*resource.group, &*resource.version)));
    let mut discovered = Vec::new();
    for (group, version) in apis {
        let path = Path::api(group, version);
        let document = installation.engine.cluster.shared_get(&installation.observer().await?, &path).await?;
        discovered.extend(discovery::kinds_in(&document, group, version).into_iter().map(|served| served.resource));
    }
    Ok(discovered)
}
