//! Whether Windlass writes a bundle's roles for users in its own name.
//!
//! No scoped account holds rights on a kind that does not exist yet, so it could never grant them. But such a role gives
//! rights to every namespace's admin, so it must not be had for a kind that is someone else's.

use crate::{
    api::Reason,
    apply::Entry,
    cluster::{Detail, Path, Purpose},
    install::{check::setting::Preflight, plan::Review},
    manifest::{Declared, Json, ObjectId, Resource},
    olm::bundle,
    problem::{Problem, Result},
};

/// Sets `privileged` on the roles among `changed`. `review` has the entries of the CRDs.
pub async fn grant(preflight: &Preflight<'_>, changed: &mut [(&Declared, Entry)], review: &Review) -> Result<()> {
    let (engine, mut aggregated) = (&preflight.installation.engine, None);
    for (declared, entry) in changed {
        let crd = bundle::crd_of_user_role(declared).map(|name| ObjectId::crd(&name));
        let Some(crd) = review.entries.iter().find(|it| Some(&it.id) == crd.as_ref() && it.digest().is_some()) else {
            entry.privileged = false;
            continue;
        };
        entry.privileged = match (engine.owner.scoped, crd.privileged) {
            (false, is_own) => is_own,
            (true, true) => {
                let groups = match &aggregated {
                    Some(groups) => groups,
                    None => aggregated.insert(aggregated_groups(preflight).await?),
                };
                crd.id.name.split_once('.').is_some_and(|(_, group)| groups.iter().all(|served| served != group))
            }
            // To join another owner's role grants nothing new.
            (true, false) => engine.read(Purpose::Observe, entry).await?.is_some_and(|live| {
                let (declared, labels) = (declared.body(), &live["metadata"]["labels"]);
                live["rules"] == declared["rules"]
                    && declared["metadata"]["labels"].fields().all(|(key, value)| labels[key] == *value)
            }),
        };
    }
    Ok(())
}

/// These have kinds without having CRDs.
async fn aggregated_groups(preflight: &Preflight<'_>) -> Result<Vec<String>> {
    let path = Path::all(&Resource::new("apiregistration.k8s.io", "v1", "apiservices"))
        .with("labelSelector", "!kube-aggregator.kubernetes.io/automanaged");
    let services = preflight.installation.observer().await?.list(path, Detail::Metadata).await?;
    Ok(services.iter().filter_map(|it| Some(it["metadata"]["name"].text().split_once('.')?.1.into())).collect())
}

/// A role that stayed without its CRD would wait for whoever installs that kind next.
pub fn refuse_orphans(preflight: &Preflight<'_>) -> Result<()> {
    let Preflight { installation, revision, inventory, .. } = *preflight;
    let made_for_account = inventory.declared().filter(|old| old.privileged && installation.engine.owner.scoped);
    for declared in made_for_account.filter_map(|old| revision.get(&old.id)) {
        if let Some(crd) = bundle::crd_of_user_role(declared).filter(|crd| revision.get(&ObjectId::crd(crd)).is_none())
        {
            let message = format!("{} is for the CRD {crd}, which the revision drops; drop the role too", declared.id);
            return Err(Problem::new(Reason::Forbidden, message));
        }
    }
    Ok(())
}
