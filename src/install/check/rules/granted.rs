//! What a revision changes about the rights that are granted now.

use crate::{
    api::StepAction,
    apply::Entry,
    install::{
        installation::Installation,
        plan::{
            Review,
            permissions::{self, PermissionChanges, RbacObjects},
        },
    },
    manifest::Revision,
    runtime::concurrently,
    store::Inventory,
};
use serde_json::Value;

/// Compares with the running revision, and with the cluster for the roles and bindings that are taken over.
pub async fn changes(
    installation: &Installation,
    inventory: &Inventory,
    revision: &Revision,
    review: &Review,
) -> PermissionChanges {
    let stored = match inventory.revision() {
        Some(current) => installation.view.store().inspect(&installation.name, current, permissions::rbac_of).await,
        None => Ok(None),
    };
    let (mut old, new) = (stored.unwrap_or_default().unwrap_or_default(), permissions::rbac_of(revision));
    let is_new = |entry: &&Entry| new.contains_key(&entry.id) && !old.contains_key(&entry.id);
    let found = review.entries.iter().filter(is_new).map(|entry| live(installation, entry, &new));
    let found = concurrently(found.collect()).await;
    old.extend(found.into_iter().map(|(entry, object)| (entry.id.clone(), object)));
    permissions::between(&permissions::grants(&old), &permissions::grants(&new))
}

/// Null, which grants nothing, if the object is missing or the installation may not read it.
async fn live<'e>(installation: &Installation, entry: &'e Entry, declared: &RbacObjects) -> (&'e Entry, Value) {
    let engine = &installation.engine;
    let object = match entry.action() {
        None | Some(StepAction::Create) => None,
        _ if engine.cached(entry).is_some_and(|seen| seen.digest == entry.digest()) => declared.get(&entry.id).cloned(),
        _ => engine.read(entry.purpose(), entry).await.unwrap_or_default(),
    };
    (entry, object.unwrap_or_default())
}
