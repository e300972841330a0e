//! Finding an installation's objects by their labels, when its inventory is lost or out of date.

use super::{
    installation::Installation,
    state::{RecordState, recall},
};
use crate::{
    api::{EventReason, Reason, names},
    apply::{Entry, Fate, Standing},
    cluster::{Seen, survey},
    manifest::{Class, ObjectId, Resource, Revision, marks::managed_fields},
    problem::{Problem, Result, some_of},
    store::Inventory,
};
use serde_json::Value;

/// Lists what carries the installation's label. What a hook has made is no prune's to delete.
pub async fn rebuild(installation: &Installation, inventory: &mut Inventory) -> Result<()> {
    let found = find(installation).await?;
    if !found.is_empty() {
        installation
            .engine
            .notes
            .tell(EventReason::InventoryRebuilt, format!("found {} objects by their labels", found.len()));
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
            notes.warn(EventReason::InventoryIncomplete, problem.message);
            Vec::new()
        }
        found => found?,
    };
    let (of_hooks, found): (Vec<_>, Vec<_>) = found.into_iter().partition(|(_, is_hooks)| *is_hooks);
    let found = Vec::from_iter(found.into_iter().map(|(entry, _)| entry));
    let is_outrun = has_unknown_content(installation, inventory, &found).await;
    let mut next = recall::catch_up(inventory, installation.spec(), &installation.summary.status, found, is_outrun);
    for (entry, _) in
        of_hooks.into_iter().filter(|(left, _)| inventory.hook_objects.iter().all(|listed| listed.id != left.id))
    {
        next.hook_objects.push(Entry { standing: Standing::Dropped(Fate::Unplanned), ..entry });
    }
    if next.current.is_none() {
        let added = next.entries.len() - inventory.entries.len();
        notes.warn(
            EventReason::InventoryRebuilt,
            format!("the inventory was out of date, so the spec is checked anew; found {added} more objects"),
        );
    }
    Ok(next)
}

/// Whether an object was applied from content that none of the inventory's revisions has.
async fn has_unknown_content(installation: &Installation, inventory: &Inventory, found: &[Entry]) -> bool {
    let is_news = |live: &&Entry| match inventory.entry(&live.id) {
        Some(listed) => {
            recall::differs(inventory, listed, live.digest())
                || recall::is_yet_to_match(inventory, listed, live.digest())
        }
        None => live.digest().is_some(),
    };
    let mut unknown = Vec::from_iter(found.iter().filter(is_news));
    for past in &inventory.history {
        if unknown.is_empty() {
            break;
        }
        let forget = |stored: &Revision| {
            unknown.retain(|live| stored.get(&live.id).map(|declared| declared.digest) != live.digest())
        };
        let is_stored =
            matches!(installation.view.store().inspect(&installation.name, past.revision, forget).await, Ok(Some(())));
        // In a rollout, old content is expected, so only the revisions can tell.
        if !is_stored && !inventory.is_complete() {
            unknown.retain(|live| inventory.entry(&live.id).is_none());
        }
    }
    !unknown.is_empty()
}

/// How far an inventory that has just been read can be trusted. `written` is the version that this process last left it at.
pub async fn judge(
    installation: &Installation,
    inventory: &Inventory,
    written: Option<u64>,
    is_leaving: bool,
) -> RecordState {
    let (engine, state) =
        (&installation.engine, recall::judge(inventory, &installation.summary.status, written, is_leaving));
    if state == RecordState::Suspect || written.is_some() || inventory.current.is_none() {
        return state;
    }
    // Status may be from the same backup, so the objects must confirm it too. Repair needs these watches anyway.
    let applied = || inventory.declared().filter(|entry| entry.applied && !entry.is_borrowed());
    applied().for_each(|entry| drop(engine.watch(entry)));
    let mut unwritten = Vec::new();
    for entry in applied() {
        let seen = engine.seen(entry).await.unwrap_or_default();
        let Some(digest) = seen.filter(|seen| !engine.owner.shares(seen)).and_then(|seen| seen.digest) else {
            continue;
        };
        if recall::differs(inventory, entry, Some(digest)) {
            return RecordState::Suspect;
        }
        if recall::is_yet_to_match(inventory, entry, Some(digest)) {
            unwritten.push(Entry { standing: Standing::Settled(digest), ..entry.clone() });
        }
    }
    if has_unknown_content(installation, inventory, &unwritten).await { RecordState::Suspect } else { state }
}

/// Each entry, and whether a hook has made its object. One that has no other owner has the digest of its live content.
async fn find(installation: &Installation) -> Result<Vec<(Entry, bool)>> {
    let (owner, notes) = (&installation.engine.owner, &installation.engine.notes);
    // Users copy objects, and controllers copy labels to what they make: a Service's go to its Endpoints, for one.
    let keep = |id: ObjectId, resource: &Resource, object: &Value| {
        let seen = Seen::of(&id, object);
        let applied = seen.authentic || id.class() == Class::Namespace;
        // `kubectl rollout undo` and the like bring an old annotation back, and that is only drift.
        let annotations = managed_fields::ours(&object["metadata"]).map(|ours| &ours["f:metadata"]["f:annotations"]);
        let is_windlasses = annotations.is_some_and(|held| held.get(format!("f:{}", names::DIGEST)).is_some());
        let digest = seen.digest.filter(|_| is_windlasses && !owner.shares(&seen));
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
            EventReason::InventoryIncomplete,
            format!("these APIs did not answer, so the rebuilt inventory has none of their objects: {apis}"),
        );
    }
    if !unproven.is_empty() {
        let ids = some_of(unproven.iter().map(|(entry, _)| &entry.id), 8, ", ");
        notes.warn(
            EventReason::InventoryIncomplete,
            format!("these carry the owner label but may be copies, so they are never deleted: {ids}"),
        );
    }
    Ok(entries)
}
