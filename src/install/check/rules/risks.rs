//! The changes that would cut users off from their data, though they delete none.

use crate::{
    api::{Finding, StepAction},
    cluster::{Detail, Path},
    install::check::{
        setting::Preflight,
        stake::{Stake, mounts},
    },
    manifest::{ObjectId, Resource, kinds::pod},
    problem::Result,
};
use serde_json::Value;

/// `changed` has the live objects that the revision writes or deletes.
pub async fn find(preflight: &Preflight<'_>, changed: &[(ObjectId, StepAction, Stake)]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (id, action, stake) in changed {
        let declared = preflight.revision.get(id).map(|declared| declared.body()).unwrap_or_default();
        if let Some(address) = &stake.address {
            let asked = declared["spec"]["loadBalancerIP"].as_str().filter(|asked| !asked.is_empty());
            let stays = asked.map_or(!matches!(action, StepAction::Replace), |asked| asked == address);
            if declared["spec"]["type"] != "LoadBalancer" || !stays {
                findings.push(Finding::error(id, "", &format!("its load balancer would lose the address {address}")));
            }
        }
        for (path, claim) in &stake.claims {
            findings.extend(left_claim(preflight, id, path, claim).await?);
        }
    }
    Ok(findings)
}

async fn left_claim(preflight: &Preflight<'_>, from: &ObjectId, path: &str, claim: &str) -> Result<Option<Finding>> {
    let workloads = preflight.revision.objects.iter().filter(|object| object.id.namespace == from.namespace);
    let workloads = workloads.filter(|object| pod::pointer(&object.id).is_some());
    let mounted = Vec::from_iter(
        workloads.flat_map(|object| mounts(&object.id, &object.body()).into_iter().map(|mount| (&object.id, mount))),
    );
    // A workload that is new may be the old one under another name.
    let succeeds =
        |id: &ObjectId| id == from || preflight.revision.get(from).is_none() && preflight.inventory.entry(id).is_none();
    let is_heir = |(id, (at, _)): &&(&ObjectId, (String, Option<String>))| {
        succeeds(id) && (at == path || at.starts_with(&format!("{path}/")) || path.starts_with(&format!("{at}/")))
    };
    let is_still_mounted = mounted.iter().any(|(id, (_, other))| other.as_deref() == Some(claim) && succeeds(id));
    let next = match mounted.iter().find(is_heir) {
        _ if is_still_mounted => return Ok(None),
        Some((_, (_, next))) => next,
        None if preflight.revision.get(from).is_some() => &None,
        None => return Ok(None),
    };
    let id_of = |name: &str| ObjectId::new("", "PersistentVolumeClaim", &from.namespace, name);
    let client = preflight.installation.observer().await?;
    let read = async |name: &str| {
        client.get(&Path::of(&Resource::core("persistentvolumeclaims"), &id_of(name)), Detail::Full).await
    };
    let is_bound = |claim: &Value| claim["status"]["phase"] == "Bound" || claim["spec"]["volumeName"].is_string();
    if !read(claim).await?.is_some_and(|claim| is_bound(&claim)) {
        return Ok(None);
    }
    if let Some(next) = next {
        let declared = || preflight.revision.get(&id_of(next)).map(|declared| declared.body());
        let is_filled = |claim: Value| {
            is_bound(&claim) || ["dataSource", "dataSourceRef"].iter().any(|key| claim["spec"][key].is_object())
        };
        if read(next).await?.or_else(declared).is_some_and(is_filled) {
            return Ok(None);
        }
    }
    let next = next.as_ref().map_or("storage that goes with each pod".into(), |name| format!("the empty claim {name}"));
    Ok(Some(Finding::error(
        from,
        "",
        &format!("at {path}, its pods would move from the bound claim {claim} to {next}"),
    )))
}
