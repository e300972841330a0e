//! The CRDs that an operator installs itself, in the groups that its installation claims. No inventory lists them.

use super::installation::Installation;
use crate::{
    api::{InstallationSpec, Reason},
    apply::Entry,
    cluster::Seen,
    manifest::{Class, ObjectId, Resource},
    problem::{Problem, Result},
    runtime::subscriptions::Topic,
};

pub fn covers(spec: &InstallationSpec, id: &ObjectId) -> bool {
    id.class() == Class::Crd && spec.claims.iter().any(|claim| is_in(&id.name, claim))
}

fn is_in(crd: &str, group: &str) -> bool {
    crd.split_once('.').is_some_and(|(_, own)| own == group)
}

/// An entry for each claimed CRD that is not among `listed`.
pub async fn beside<'e>(
    installation: &Installation,
    listed: impl IntoIterator<Item = &'e Entry>,
) -> Result<Vec<Entry>> {
    let (spec, crds) = (installation.spec(), &installation.engine.cluster.crds);
    if spec.claims.is_empty() {
        return Ok(Vec::new());
    }
    crds.listed_soon().await.map_err(|cause| Problem::new(Reason::ApplyFailed, cause))?;
    let listed = Vec::from_iter(listed.into_iter().map(|entry| &entry.id).filter(|id| covers(spec, id)));
    // Another installation's are its own to look after.
    let is_claimed = |seen: &Seen| !seen.deleting && (seen.owners.is_empty() || installation.engine.owner.owns(seen));
    let mut ids = Vec::from_iter(crds.select(is_claimed).into_iter().map(|(name, _)| ObjectId::crd(&name)));
    ids.retain(|id| covers(spec, id) && !listed.contains(&id));
    ids.sort();
    Ok(ids.into_iter().map(|id| Entry::new(id, &Resource::crds())).collect())
}

/// The claimed groups that have no CRD, which is most often a typo.
pub fn idle(installation: &Installation) -> Vec<&String> {
    let (claims, cluster) = (&installation.spec().claims, &installation.engine.cluster);
    if claims.is_empty() {
        return Vec::new();
    }
    let crds = cluster.crds.select(|_| true);
    let idle = Vec::from_iter(claims.iter().filter(|claim| crds.iter().all(|(name, _)| !is_in(name, claim))));
    if !idle.is_empty() {
        installation.view.subscribe(Topic::Crds(cluster.name.clone()));
    }
    idle
}
