//! The content that is filled in when an object is applied: pull secrets, webhook certificates and CA bundles.

use super::ca_bundles;
use crate::{
    api::Reason,
    apply::{Entry, Injected, Live},
    cluster::Seen,
    install::{access, installation::Installation},
    manifest::{Digest, Injection, Json, ObjectId},
    problem::{Problem, Result},
    store::Inventory,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;
use std::collections::BTreeSet;

/// A digest that changes with the injected content, and is known without reading anything.
pub fn digest(installation: &Installation, inventory: &Inventory, entry: &Entry, seen: &Seen) -> Option<Digest> {
    Some(match entry.injection.as_ref()? {
        Injection::PullSecrets(own) => Digest::of(&pull_secrets(installation, &entry.id, own, Some(seen)).0),
        Injection::CopiedSecret => Digest::of(&installation.view.secret_version(&entry.id.name)),
        Injection::FilledCaBundles => Digest::of(&entry.ca_bundles),
        Injection::Retained | Injection::MadeByHook => return None,
        Injection::Certificate(_) | Injection::Serves | Injection::CaBundle => {
            Digest::of(&inventory.certificates.as_ref().map(|issued| &issued.next.certificate))
        }
    })
}

pub async fn content(
    installation: &Installation,
    inventory: &Inventory,
    entry: &Entry,
    live: Option<&Live>,
) -> Result<Injected> {
    Ok(match (&entry.injection, &inventory.certificates) {
        (Some(Injection::PullSecrets(own)), _) => {
            let (mut names, complete) = pull_secrets(installation, &entry.id, own, live.map(|live| &live.seen));
            // Any of the live ones may be those of an owner whose inventory is elsewhere.
            if let Some(object) = live.and_then(|live| live.object.as_ref()).filter(|_| !complete) {
                names.extend(object["imagePullSecrets"].items().iter().map(|secret| secret["name"].text().to_owned()));
            }
            Injected::PullSecrets(names)
        }
        (Some(Injection::CopiedSecret), _) => copy_pull_secret(installation, &entry.id).await?,
        (Some(Injection::FilledCaBundles), _) => ca_bundles::content(entry, live),
        (Some(Injection::Certificate(_)), issued) => {
            // A dry run comes before the first certificate.
            let pair = issued.as_ref().map_or(["", ""], |issued| [&*issued.serving.certificate, &*issued.serving.key]);
            let [certificate, key] = pair.map(|pem| STANDARD.encode(pem));
            Injected::Secret(json!({"data": {"tls.crt": certificate, "tls.key": key}}))
        }
        (Some(Injection::Serves), Some(issued)) => {
            Injected::CertificateId(Digest::of(&issued.serving.certificate).short())
        }
        (Some(Injection::CaBundle), Some(issued)) => Injected::CaBundle(
            STANDARD.encode([&*issued.previous, &issued.serving.certificate, &issued.next.certificate].concat()),
        ),
        _ => Injected::Nothing,
    })
}

/// The pull secrets of all owners of a set's account, and whether every owner's are known. The list is atomic, so each
/// owner applies the union.
fn pull_secrets(
    installation: &Installation,
    id: &ObjectId,
    own: &[String],
    seen: Option<&Seen>,
) -> (BTreeSet<String>, bool) {
    let (mut all, mut complete) = (BTreeSet::from_iter(own.iter().cloned()), true);
    for owner in seen.into_iter().flat_map(|seen| installation.engine.owner.others(seen)) {
        // Not subscribed to: an owner that changes its list applies the new union itself.
        let inventory = installation.view.store().inventory(owner).unwrap_or_default();
        let is_here = inventory.cluster == installation.spec().cluster && owner != &*installation.name;
        match inventory.entry(id).filter(|_| is_here) {
            Some(other @ Entry { injection: Some(Injection::PullSecrets(theirs)), .. }) if other.digest().is_some() => {
                all.extend(theirs.iter().cloned())
            }
            Some(_) => {}
            None => complete = false,
        }
    }
    (all, complete)
}

async fn copy_pull_secret(installation: &Installation, id: &ObjectId) -> Result<Injected> {
    let home = &installation.view.settings().namespace;
    let missing = |why: &str| {
        let message = format!("the pull secret {} is not in namespace {}, and {why}", id.name, id.namespace);
        Problem::new(Reason::RequirementMissing, message)
    };
    access::demand_read(installation, "secrets", &id.name).await?;
    let original = installation.view.secret(&id.name).await?;
    let original = original.ok_or_else(|| missing(&format!("not in {home} either; create it in one of them")))?;
    let key = match original["type"].text() {
        "kubernetes.io/dockerconfigjson" => ".dockerconfigjson",
        "kubernetes.io/dockercfg" => ".dockercfg",
        _ => return Err(missing(&format!("the one in {home} is not registry credentials, so it is not copied"))),
    };
    Ok(Injected::Secret(json!({"type": original["type"], "data": {key: original["data"][key]}})))
}
