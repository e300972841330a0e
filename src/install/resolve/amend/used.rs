//! Adding to a revision what its workloads use and its sources do not declare, so that it is repaired and never pruned.

use crate::{
    api::names,
    apply::Entry,
    cluster::Seen,
    install::installation::Installation,
    manifest::{Declared, Hook, Injection, Json, ObjectId, Revision},
    problem::Result,
    store::Inventory,
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// `renewed` count as used, since no hook may run to write them. Returns whether it has added any.
pub async fn add_to(
    revision: &mut Revision,
    installation: &Installation,
    inventory: &Inventory,
    renewed: Vec<ObjectId>,
) -> Result<bool> {
    let mut added = Vec::new();
    for id in BTreeSet::from_iter(revision.used().chain(renewed)).into_iter().filter(|id| revision.get(id).is_none()) {
        let is_run = |hook: &&Hook| {
            let is_skipped = installation.spec().skipped_hooks().contains(&id.name.to_string());
            hook.object.id == id && hook.phases.iter().any(|phase| phase.is_of_rollout()) && !is_skipped
        };
        let listed = inventory.entry(&id).filter(|old| old.injection.is_none() || old.is_only_used());
        match (revision.hooks.iter().find(is_run), listed) {
            (Some(hook), _) if hook.deletion.on_success => {}
            (Some(hook), _) => added.push(Declared::new(&hook.object.body(), Some(Injection::MadeByHook))),
            (None, Some(old)) => added.extend(retained(installation, old).await?),
            (None, None) => {}
        }
    }
    let any = !added.is_empty();
    revision.objects.extend(added);
    revision.objects.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(any)
}

/// The object as it is now, unless it is gone or no longer the installation's.
async fn retained(installation: &Installation, entry: &Entry) -> Result<Option<Declared>> {
    let engine = &installation.engine;
    let is_own = |live: &Value| engine.owner.owns(&Seen::of(&entry.id, live));
    let Some(mut body) = engine.read(entry.purpose(), entry).await?.filter(is_own) else { return Ok(None) };
    let metadata = body["metadata"].take();
    body["metadata"] = json!({"name": entry.id.name, "namespace": entry.id.namespace});
    for map in ["labels", "annotations"] {
        for (key, value) in metadata[map].fields().filter(|(key, _)| !names::is_bookkeeping(key)) {
            body.put(&["metadata", map, key], value.clone());
        }
    }
    Ok(Some(Declared::new(&body, Some(Injection::Retained))))
}
