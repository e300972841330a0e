//! Finding an installation's objects by their labels, when its inventory is lost or out of date.

use super::{installation::Installation, state::recall};
use crate::{
    api::{Reason, names},
    apply::{Entry, Fate, Standing},
    cluster::{Seen, survey},
    manifest::{Class, ObjectId, Resource},
    problem::{Problem, Result, some_of},
    store::Inventory,
};
use serde_json::Value;

/// Lists what carries the installation's label. What a hook has made is no prune's to delete.
pub async fn rebuild(installation: &Installation, inventory: &mut Inventory) -> Result<()> {
    let found = find(installation).await?;
    if !found.is_empty() {
        installation.engine.notes.tell("InventoryRebuilt", format!("found {} objects by their labels", found.len()));
    }
    inventory.entries.clear();
    for (entry, is_hooks) in found {
        let list = if is_hooks { &mut inventory.hook_objects } else { &mut inventory.entries };
        list.retain(|listed| listed.id != entry.id);
        list.push(Entry { standing: Standing::Dropped(Fate::Unplanned), ..entry });
    }
    Ok(())
}

/// What a suspect inventory comes to, given the objects that carry the installation's label.
pub async fn recover(installation: &Installation, inventory: &Inventory) -> Result<Inventory> {
    if inventory.current.is_none() {
        let mut next = inventory.clone();
        return rebuild(installation, &mut next).await.map(|()| next);
    }
    let notes = &installation.engine.notes;
    let found = match find(installation).await {
        // Another operator's broken API must not stop repair.
        Err(problem) if problem.reason != Reason::ClusterUnreachable => {
            notes.warn("InventoryIncomplete", problem.message);
            Vec::new()
        }
        found => found?.into_iter().map(|(entry, _)| entry).collect(),
    };
    let next = recall::catch_up(inventory, installation.spec(), &installation.summary.status, found);
    if next.current.is_none() {
        let added = next.entries.len() - inventory.entries.len();
        notes.warn(
            "InventoryRebuilt",
            format!("the inventory was out of date, so the spec is checked anew; found {added} more objects"),
        );
    }
    Ok(next)
}

/// Each entry, and whether a hook has made its object. One that has no other owner has the digest of its live content.
async fn find(installation: &Installation) -> Result<Vec<(Entry, bool)>> {
    let (owner, notes) = (&installation.engine.owner, &installation.engine.notes);
    // Users copy objects, and controllers copy labels to what they make: a Service's go to its Endpoints, for one.
    let keep = |id: ObjectId, resource: &Resource, object: &Value| {
        let seen = Seen::of(&id, object);
        let applied = seen.authentic || id.class() == Class::Namespace;
        let digest = seen.digest.filter(|_| !owner.shares(&seen));
        let standing = digest.map_or(Standing::Dropped(Fate::Unplanned), Standing::Settled);
        let is_hooks = object["metadata"]["annotations"].get(names::HOOK_RUN).is_some();
        let untraced = id.class() == Class::Secret && installation.spec().helm().is_some();
        (owner.owns(&seen) && (applied || seen.digest.is_some()))
            .then(|| (Entry { applied, standing, untraced, ..Entry::new(id, resource) }, is_hooks))
    };
    let found = survey(&installation.observer().await?, "", names::MANAGED, keep).await;
    let found = found.map_err(|error| Problem::from(error).about("cannot rebuild the inventory"))?;
    let (mut entries, unproven): (Vec<_>, Vec<_>) = found.found.into_iter().partition(|(entry, _)| entry.applied);
    entries.sort_by(|(a, _), (b, _)| a.id.cmp(&b.id));
    if !found.silent.is_empty() {
        let apis = found.silent.join(", ");
        notes.warn(
            "InventoryIncomplete",
            format!("these APIs did not answer, so the rebuilt inventory has none of their objects: {apis}"),
        );
    }
    if !unproven.is_empty() {
        let ids = some_of(unproven.iter().map(|(entry, _)| &entry.id), 8, ", ");
        notes.warn(
            "InventoryIncomplete",
            format!("these carry the owner label but may be copies, so they are never deleted: {ids}"),
        );
    }
    Ok(entries)
}
