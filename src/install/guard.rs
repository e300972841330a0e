//! An installation's part in the guard of its cluster.

use super::installation::Installation;
use crate::{
    api::names,
    apply::Entry,
    cluster::{Client, Detail, Error, ErrorKind, Path, Purpose, guard::Lapse, unless_missing},
    manifest::{Class, Digest, Json, Moment, ObjectId, Resource, version_text},
    problem::{Problem, Result},
    store::Inventory,
};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// How long a deletion that the garbage collector has decided on may take to arrive. In Kubernetes 1.30 it names only the UID.
const COLLECTOR_LAG: Duration = Duration::from_secs(2);

/// Has the policy in place, or gone under `--no-guard`. A lapse holds nothing up.
pub async fn keep(installation: &Installation, inventory: &Inventory) -> Result<(), Lapse> {
    let (guard, name) = (&installation.engine.cluster.guard, &installation.name);
    // An operator's delete hooks may take its CRDs away. They run only if those have no objects.
    let is_leaving = inventory.is_dismantled()
        || inventory.hook_run(Moment::BeforeUninstall).is_some_and(|run| run.started.is_some());
    let claims = if is_leaving { &[][..] } else { &installation.spec().claims };
    if !installation.view.settings().guards {
        return guard.turn_off(name, claims).await.or(Ok(()));
    }
    installation.view.subscribe(guard.topic.clone());
    guard.keep(name, claims).await?;
    let retry_at = Instant::now() + Duration::from_secs(5);
    mark_namespace(installation, inventory).await.map_err(|problem| Lapse { cause: problem.message, retry_at })
}

/// A scoped account's namespace has no owner label. It is guarded once the account has written something into it. It is not
/// watched, and so is looked at whenever one of those objects has been written.
async fn mark_namespace(installation: &Installation, inventory: &Inventory) -> Result<()> {
    let (namespace, known) = (&installation.spec().namespace, &installation.memory.guarded_with);
    if !inventory.entry(&ObjectId::new("", "Namespace", "", namespace)).is_some_and(Entry::is_borrowed) {
        return Ok(());
    }
    let inside = inventory.declared().filter(|entry| entry.applied && entry.id.namespace == *namespace);
    let objects =
        Vec::from_iter(inside.map(|entry| installation.engine.cached(entry).map(|seen| (seen.uid, seen.digest))));
    let now = Some(Digest::of(&objects));
    if !objects.is_empty() && *known.lock() != now {
        set_mark(installation, "true".into()).await?;
        *known.lock() = now;
    }
    Ok(())
}

async fn set_mark(installation: &Installation, value: Value) -> Result<()> {
    let (client, namespace) =
        (installation.engine.identity.client(Purpose::Guard).await?, &installation.spec().namespace);
    let (path, label) = (
        Path::named(&Resource::core("namespaces"), "", namespace),
        format!("{}{}", names::GUARDED_PREFIX, installation.name),
    );
    if let Some(live) =
        client.get(&path, Detail::Metadata).await?.filter(|live| live["metadata"]["labels"][&label] != value)
    {
        if value.is_null() {
            drop_dead_owners(installation, &path, &live).await?;
        }
        let patch = json!({"metadata": {"labels": {label: value}}});
        unless_missing(client.merge(&path, patch, Detail::Metadata).await)?;
    }
    Ok(())
}

/// The last step of an uninstall.
pub async fn leave(installation: &Installation) -> Result<()> {
    set_mark(installation, Value::Null).await?;
    let guard = &installation.engine.cluster.guard;
    unless_forbidden(guard.drop_claims(&installation.name).await)?;
    unless_forbidden(guard.remove_if_idle().await)
}

fn unless_forbidden(removed: Result<(), Error>) -> Result<()> {
    match removed {
        // Then this Windlass has not made it either.
        Err(error) if error.kind() == ErrorKind::Forbidden => Ok(()),
        removed => removed.map_err(|error| Problem::from(error).about("cannot remove the guard")),
    }
}

/// Lets the hooks of an uninstall delete the CRDs that it would delete itself, and those that the operator has installed.
pub async fn lift(installation: &Installation, crds: &[ObjectId]) -> Result<()> {
    if !installation.spec().claims.is_empty() {
        unless_forbidden(installation.engine.cluster.guard.drop_claims(&installation.name).await)?;
    }
    for crd in crds {
        if installation.engine.cluster.crds.get(&crd.name).is_some_and(|seen| !seen.unguarded) {
            confirm(installation, crd, "true".into()).await?;
        }
    }
    Ok(())
}

/// Takes back what a deletion has confirmed that did not come about.
pub async fn restore(installation: &Installation, inventory: &Inventory) -> Result<()> {
    let stays = |entry: &&Entry| {
        entry.id.class() == Class::Crd && !entry.is_borrowed() && (entry.digest().is_some() || entry.is_kept())
    };
    for Entry { id, .. } in inventory.entries.iter().filter(stays) {
        if installation.engine.cluster.crds.get(&id.name).is_some_and(|seen| seen.unguarded && !seen.deleting) {
            confirm(installation, id, Value::Null).await?;
        }
    }
    Ok(())
}

async fn confirm(installation: &Installation, crd: &ObjectId, value: Value) -> Result<()> {
    installation.engine.annotate_crd(crd, names::CONFIRM_DELETE, value).await
}

/// Comes before an object is taken from under the guard. The garbage collector keeps trying to delete one whose owners are
/// gone, and would then succeed. Returns whether the object has changed.
pub async fn drop_dead_owners(installation: &Installation, path: &Path, live: &Value) -> Result<bool> {
    let client = installation.engine.identity.client(Purpose::Guard).await?;
    let (references, mut living) = (live["metadata"]["ownerReferences"].items(), Vec::new());
    for reference in references {
        living.extend(is_living(installation, &client, reference).await?.then_some(reference));
    }
    if living.len() == references.len() {
        return Ok(false);
    }
    let patch = json!({"metadata": {"resourceVersion": version_text(live), "ownerReferences": living}});
    client.merge(path, patch, Detail::Metadata).await?;
    tokio::time::sleep(COLLECTOR_LAG).await;
    Ok(true)
}

async fn is_living(installation: &Installation, client: &Client, reference: &Value) -> Result<bool, Error> {
    let owner = installation.engine.cluster.discovery.owner(client, reference, "").await?;
    Ok(owner.is_some_and(|owner| {
        owner["metadata"]["uid"] == reference["uid"] && owner["metadata"]["deletionTimestamp"].is_null()
    }))
}
