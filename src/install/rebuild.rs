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

pub async fn rebuild(installation: &Installation) -> Result<Vec<Entry>> {
    let entries = Vec::from_iter(
        find(installation)
            .await?
            .into_iter()
            .map(|entry| Entry { standing: Standing::Dropped(Fate::Unplanned), ..entry }),
    );
    if !entries.is_empty() {
        installation.engine.notes.tell("InventoryRebuilt", format!("found {} objects by their labels", entries.len()));
    }
    Ok(entries)
}

/// What a suspect inventory comes to, given the objects that carry the installation's label.
pub async fn recover(installation: &Installation, inventory: &Inventory) -> Result<Inventory> {
    if inventory.current.is_none() {
        return Ok(Inventory { entries: rebuild(installation).await?, ..inventory.clone() });
    }
    let notes = &installation.engine.notes;
    let found = match find(installation).await {
        // Another operator's broken API must not stop repair.
        Err(problem) if problem.reason != Reason::ClusterUnreachable => {
            notes.warn("InventoryIncomplete", problem.message);
            Vec::new()
        }
        found => found?,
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

/// The entry of an object that has no other owner has the digest of its live content.
async fn find(installation: &Installation) -> Result<Vec<Entry>> {
    let (owner, notes) = (&installation.engine.owner, &installation.engine.notes);
    // Users copy objects, and controllers copy labels to what they make: a Service's go to its Endpoints, for one.
    let keep = |id: ObjectId, resource: &Resource, object: &Value| {
        let seen = Seen::of(&id, object);
        let applied = seen.authentic || id.class() == Class::Namespace;
        let digest = seen.digest.filter(|_| !owner.shares(&seen));
        (owner.owns(&seen) && (applied || seen.digest.is_some())).then(|| Entry {
            applied,
            standing: digest.map_or(Standing::Dropped(Fate::Unplanned), Standing::Settled),
            ..Entry::new(id, resource)
        })
    };
    let found = survey(&installation.observer().await?, "", names::MANAGED, keep).await;
    let found = found.map_err(|error| Problem::from(error).about("cannot rebuild the inventory"))?;
    let (mut entries, unproven): (Vec<Entry>, Vec<Entry>) = found.found.into_iter().partition(|entry| entry.applied);
    entries.sort_by(|a, b| a.id.cmp(&b.id));
    if !found.silent.is_empty() {
        let apis = found.silent.join(", ");
        notes.warn(
            "InventoryIncomplete",
            format!("these APIs did not answer, so the rebuilt inventory has none of their objects: {apis}"),
        );
    }
    if !unproven.is_empty() {
        let ids = some_of(unproven.iter().map(|entry| &entry.id), 8, ", ");
        notes.warn(
            "InventoryIncomplete",
            format!("these carry the owner label but may be copies, so they are never deleted: {ids}"),
        );
    }
    Ok(entries)
}
