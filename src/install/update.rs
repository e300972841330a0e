//! Applying over an object that exists.

use super::{Install, failure::Failure, path_of};
use crate::{
    api::names,
    apply::{
        ownership::Claim,
        patches::{conversion_patch, strategy_patch},
        removal, takeover,
    },
    cluster::{Client, Detail, ErrorKind, Seen, detail_for, key_of},
    manifest::{Class, Declared, Json, managed_fields, version_text},
    problem::{Problem, Result},
    store::Entry,
};
use kube::api::DeleteParams;
use serde_json::{Value, json};
use std::sync::Arc;

/// Ends the digest annotation between a takeover and the apply that follows it.
pub(super) const TAKEN: &str = ".taken";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precondition {
    /// The apply fails if the object has changed since it was read.
    Guarded,
    /// As `Guarded`, and the fields of Helm and other installers are taken over too.
    Adopting,
    /// The apply only fails if the object has been deleted, so the answer may hold changes that no one has looked at.
    Unguarded,
}

impl Precondition {
    pub fn of(claim: Claim) -> Self {
        if claim == Claim::Adopt { Self::Adopting } else { Self::Guarded }
    }
}

impl Install<'_> {
    /// Whether a repair may go unguarded. A workload's controller answers an edit by writing status, which would fail
    /// nearly every guarded one. But the guard is needed wherever the body carries values of the live object.
    pub(super) fn needs_no_guard(&self, entry: &Entry, declared: &Declared, body: &Value, live: &Value) -> bool {
        let (id, seen) = (&entry.id, Seen::of(&entry.id, live));
        let only_status_moved = |watched: Arc<Seen>| watched.stamp() == seen.stamp();
        let replicas = |object: &Value| object["spec"]["replicas"].as_i64().unwrap_or(1);
        id.class() == Class::Workload
            && self.watch(entry).get(&key_of(id)).is_some_and(only_status_moved)
            && seen.other_owners(self.name).next().is_none()
            && !self.spec.ignore.iter().any(|ignore| id.matches(&ignore.target))
            && !managed_fields::is_scaled_by_controller(&live["metadata"])
            && replicas(body) == replicas(&declared.body())
    }

    /// Applies over a live object, taking over what kubectl added, and replaces it if an immutable field changed.
    pub(super) async fn update(
        &self,
        client: &Client,
        entry: &Entry,
        body: Value,
        live: &Value,
        manner: Precondition,
    ) -> Result<Value, Failure> {
        let (path, adopting) = (path_of(entry), manner == Precondition::Adopting);
        let mut version = version_text(live).to_owned();
        let takeover = takeover::takeover(live, &body, adopting).filter(|takeover| takeover.strays || adopting);
        let takeover = takeover.map(|takeover| {
            let mut patch = json!({"metadata": {"managedFields": takeover.managed_fields}});
            // If the apply then fails, the strays look like Windlass's own fields, and only this says that one is due.
            if let Some(digest) = Seen::of(&entry.id, live).digest {
                patch.put(&["metadata", "annotations", names::DIGEST], format!("{digest}{TAKEN}"));
            }
            patch
        });
        for mut patch in takeover.into_iter().chain(strategy_patch(&body, live)).chain(conversion_patch(&body, live)) {
            patch.put(&["metadata", "resourceVersion"], version);
            version = version_text(&client.merge(&path, patch, Detail::Metadata).await?).to_owned();
        }
        let replacement = removal::replaceable(&entry.id, live).then(|| body.clone());
        let mut guarded = body;
        // Without the UID, an apply would create an object that was deleted since it was read.
        guarded.put(&["metadata", "uid"], live["metadata"]["uid"].clone());
        if manner != Precondition::Unguarded || version != version_text(live) {
            guarded.put(&["metadata", "resourceVersion"], version);
        }
        match (client.overwrite(&path, guarded, detail_for(&entry.id)).await, replacement) {
            (Err(error), Some(body)) if error.kind() == ErrorKind::Immutable => {
                if !self.delete(client, entry, live, DeleteParams::background(), true).await? {
                    return Err(Problem::waiting(format!("{} is being replaced", entry.id)).into());
                }
                self.note("Replaced", format!("{} was replaced, because an immutable field changed", entry.id));
                Ok(client.apply(&path, body, None, detail_for(&entry.id)).await?)
            }
            (outcome, _) => Ok(outcome?),
        }
    }
}
