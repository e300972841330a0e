//! What an installation needs of others before a revision may begin, and what they need of it.

use crate::{
    api::{HelmSource, Reason, Requirement},
    cluster::{Detail, Path, discovery::Served},
    context::Peer,
    health::{self, Health},
    install::installation::Installation,
    manifest::{Class, Json, Need, ObjectId, Resource, Revision, kinds::crd::Crd, rendered::need::Constraint},
    olm::{format, solver},
    problem::{Problem, Result, some_of},
    runtime::subscriptions::Topic,
    store::Inventory,
    version::{self, Range},
};
use std::collections::BTreeSet;

/// `version` is the one that the revision would have.
pub async fn check(
    installation: &Installation,
    inventory: &Inventory,
    revision: &Revision,
    version: Option<&str>,
) -> Result<()> {
    check_own(installation, revision).await?;
    check_dependents(installation, inventory, revision, version)
}

pub async fn check_own(installation: &Installation, revision: &Revision) -> Result<()> {
    let requires = &installation.spec().requires;
    if let Some(chain) = way_back(installation, requires, &mut BTreeSet::new()) {
        let chain = chain.join(", which requires ");
        let message = format!("{} requires {chain}; remove one of these requirements", installation.name);
        return Err(Problem::new(Reason::RequirementCycle, message));
    }
    let mut missing = Vec::new();
    for Requirement { installation: required, crd, version } in requires {
        missing.extend(match (required, crd) {
            (Some(name), _) => lack_of(&format!("installation {name}"), named(installation, name), version.as_deref())?,
            (_, Some(name)) => lack_of_crd(installation, name, version.as_deref()).await?,
            (None, None) => None,
        });
    }
    for need in &revision.needs {
        missing.extend(lack_of_need(installation, need, revision).await?);
    }
    if missing.is_empty() {
        return Ok(());
    }
    Err(Problem::new(Reason::RequirementMissing, format!("waiting for {}", some_of(missing, 20, "; "))))
}

/// Refuses a version that would take a dependent's requirement from it.
fn check_dependents(
    installation: &Installation,
    inventory: &Inventory,
    revision: &Revision,
    new: Option<&str>,
) -> Result<()> {
    let (spec, old) = (installation.spec(), inventory.applied().and_then(|past| past.version.as_deref()));
    // A stop goes by its chart's version, which may be on another scale than the one that dependents know.
    let new = spec.version.as_deref().filter(|_| spec.helm().is_some_and(HelmSource::has_stops)).or(new);
    let Some((old, new)) = old.zip(new).filter(|(old, new)| old != new) else { return Ok(()) };
    let package = revision.package.as_ref().map(|package| &*package.name);
    let ranges = installation.neighbours().ranges_on(&installation.as_peer(inventory), package);
    let Some((name, range)) =
        ranges.iter().find(|(_, range)| version::satisfies(old, range) && !version::satisfies(new, range))
    else {
        return Ok(());
    };
    let message = format!("installation {name} requires {range}, which version {new} is outside; change that first");
    Err(Problem::new(Reason::Unresolvable, message))
}

/// Where the cluster serves a kind, if it does. The task is woken when any CRD changes.
pub async fn find_api(installation: &Installation, group: &str, version: &str, kind: &str) -> Result<Option<Served>> {
    let cluster = &installation.engine.cluster;
    installation.view.subscribe(Topic::Crds(cluster.name.clone()));
    Ok(cluster.discovery.find(&installation.observer().await?, &ObjectId::new(group, kind, "", ""), version).await?)
}

fn named(installation: &Installation, name: &str) -> Option<Peer> {
    installation.view.named(name, &installation.engine.cluster)
}

/// A chain of `requires` that leads back to this installation.
fn way_back(
    installation: &Installation,
    requires: &[Requirement],
    visited: &mut BTreeSet<String>,
) -> Option<Vec<String>> {
    requires.iter().filter_map(|requirement| requirement.installation.as_ref()).find_map(|name| {
        if **name == *installation.name || installation.summary.fleet() == Some(name) {
            return Some(vec![name.clone()]);
        }
        let peer = visited.insert(name.clone()).then(|| named(installation, name))??;
        let rest = way_back(installation, &peer.summary.spec.requires, visited)?;
        Some([vec![name.clone()], rest].concat())
    })
}

async fn lack_of_crd(installation: &Installation, name: &str, version: Option<&str>) -> Result<Option<String>> {
    if let Some((_, crd)) = installation.assumed.crds().find(|(_, crd)| crd.name() == name) {
        return Ok(version
            .filter(|version| !crd.serves(version))
            .map(|version| format!("CRD {name} to serve {version}")));
    }
    installation.view.subscribe(Topic::Crds(installation.engine.cluster.name.clone()));
    let Some(crd) = installation.observer().await?.get(&Path::named(&Resource::crds(), "", name), Detail::Full).await?
    else {
        return Ok(Some(format!("CRD {name}, which does not exist")));
    };
    Ok(match (health::of(&ObjectId::of(&crd), &crd), version) {
        (Health::Waiting(why), _) => Some(format!("CRD {name}, which is {why}")),
        (_, Some(version)) if !Crd(&crd).serves(version) => Some(format!("CRD {name} to serve {version}")),
        _ => None,
    })
}

async fn lack_of_need(installation: &Installation, need: &Need, revision: &Revision) -> Result<Option<String>> {
    match need {
        Need::Api { group, version, kind } => lack_of_api(installation, need, [group, version, kind], revision).await,
        Need::Package { name, range } => {
            let provider = installation.neighbours().running(name).and_then(|peer| named(installation, &peer.name));
            lack_of(&need.to_string(), provider, Some(range))
        }
        Need::Constraint(constraint) => lack_of_match(installation, constraint, revision).await,
        Need::Kubernetes(lowest) => {
            let answer = installation.observer().await?.read(&Path::fixed("/version"), Detail::Full).await?;
            // A provider's suffix, as in `v1.30.2-eks-1`, would make it a pre-release.
            let found = answer["gitVersion"].text().split(['-', '+']).next().unwrap_or_default();
            Ok((!version::satisfies(found, &format!(">={lowest}"))).then(|| format!("{need}; the cluster has {found}")))
        }
    }
}

/// The APIs that the cluster serves count as one more bundle, whoever has installed them.
async fn lack_of_match(
    installation: &Installation,
    constraint: &Constraint,
    revision: &Revision,
) -> Result<Option<String>> {
    let mut served = Vec::new();
    for api in constraint.apis() {
        if Box::pin(lack_of_need(installation, api, revision)).await?.is_none() {
            served.push(format::api_property(api));
        }
    }
    let counts = |peer: &Peer| constraint.is_exclusion() || peer.summary.is_running() && !peer.summary.meta.deleting;
    let peers = installation.neighbours().peers.into_iter().filter(|peer| peer.package().is_some());
    // Looking each up by name has this task woken when it becomes Ready.
    let peers = peers.filter_map(|peer| named(installation, &peer.name)).filter(counts);
    // The solver goes by the catalogs, which may know more of a bundle than its inventory does.
    let catalogs = installation.view.catalogs();
    let described = |peer: Peer| {
        let listed = solver::listed_properties(peer.inventory.package()?, &catalogs);
        Some((format!("installation {}", peer.name), [peer.inventory.properties()?, listed].concat()))
    };
    let others = Vec::from_iter(peers.filter_map(described).chain([("an API of the cluster".into(), served)]));
    Ok(match others.iter().find(|(_, properties)| !constraint.accepts(properties)) {
        _ if constraint.holds_among(others.iter().map(|(_, properties)| properties)) => None,
        Some((name, _)) if constraint.is_exclusion() => Some(format!("{name} to go: the bundle needs {constraint}")),
        _ => Some(format!("{constraint}, which no Ready installation provides")),
    })
}

async fn lack_of_api(
    installation: &Installation,
    need: &Need,
    [group, version, kind]: [&str; 3],
    revision: &Revision,
) -> Result<Option<String>> {
    let in_group = |id: &ObjectId| id.class() == Class::Crd && id.name.ends_with(&format!(".{group}"));
    let is_own = revision.objects.iter().any(|object| in_group(&object.id) && Crd(&object.body()).kind() == kind)
        || revision.get(&ObjectId::api_service(group, version)).is_some();
    if is_own
        || installation.assumed.crds().any(|(_, crd)| (crd.group(), crd.kind()) == (group, kind) && crd.serves(version))
    {
        return Ok(None);
    }
    let Some(served) = find_api(installation, group, version, kind).await? else {
        return Ok(Some(format!("{need}, which the cluster does not serve")));
    };
    // Its CRD comes long before the controller that gives it meaning.
    let crd = installation.view.crd(&installation.engine.cluster, &served.resource.to_string());
    let owners = crd.iter().flat_map(|crd| crd.other_owners(&installation.name));
    let owners: Vec<Peer> = owners.filter_map(|owner| named(installation, owner)).collect();
    let running = owners.is_empty() || owners.iter().any(|owner| owner.inventory.applied().is_some());
    Ok((!running).then(|| format!("{need}, whose installation {} is not Ready", owners[0].name)))
}

/// What keeps an installation from satisfying a requirement, if anything.
fn lack_of(subject: &str, peer: Option<Peer>, range: Option<&str>) -> Result<Option<String>> {
    range.map(Range::parse).transpose().map_err(|error| Problem::invalid(format!("{subject}: {error}")))?;
    let Some(Peer { summary, .. }) = peer else { return Ok(Some(format!("{subject}, which is not installed"))) };
    let version = summary.status.version.as_deref();
    Ok(match (summary.is_running(), range) {
        _ if summary.meta.deleting => Some(format!("{subject}, which is being deleted")),
        (true, Some(range)) if !version.is_some_and(|version| version::satisfies(version, range)) => {
            Some(format!("{subject} to reach {range}; its version is {}", version.unwrap_or("not set")))
        }
        (true, _) => None,
        _ => Some(format!("{subject}, which is not Ready")),
    })
}
