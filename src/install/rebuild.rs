//! Finding an installation's objects by their labels, when its inventory is lost.

use super::{Install, concurrently};
use crate::{
    api::names,
    cluster::{Detail, ErrorKind, Path, discovery},
    manifest::{Json, ObjectId, managed_fields},
    problem::{Problem, Result},
    store::Entry,
};
use serde_json::Value;

impl Install<'_> {
    pub(super) async fn rebuild(&self) -> Result<Vec<Entry>> {
        let (kinds, mut silent) = discovery::everything(&self.admin).await?;
        let label = names::owner_label(self.name);
        let lists = kinds
            .iter()
            .map(|kind| self.admin.list(Path::all(&kind.resource).with("labelSelector", &label), Detail::Metadata))
            .collect();
        let mut entries = Vec::new();
        for (kind, listed) in kinds.iter().zip(concurrently(lists).await) {
            let objects = match listed {
                Ok(objects) => objects,
                Err(error) if error.is_missing() => continue,
                // Another operator's broken API must not keep this one from being looked after.
                Err(error)
                    if error.kind() == ErrorKind::Unavailable || error.kind() == ErrorKind::ConversionWebhookDown =>
                {
                    silent.push(kind.resource.to_string());
                    continue;
                }
                Err(error) => {
                    return Err(
                        Problem::from(error).about(format_args!("cannot rebuild the inventory: {}", kind.resource))
                    );
                }
            };
            for object in objects.iter().filter(|object| was_applied(object)) {
                let metadata = &object["metadata"];
                let id = ObjectId::new(
                    &kind.resource.group,
                    &kind.kind,
                    metadata["namespace"].text(),
                    metadata["name"].text(),
                );
                entries.push(Entry { applied: true, ..Entry::new(id, &kind.resource) });
            }
        }
        entries.sort_by(|a, b| a.id.cmp(&b.id));
        if !silent.is_empty() {
            self.warn(
                "InventoryIncomplete",
                format!(
                    "these APIs did not answer, so the rebuilt inventory has none of their objects: {}",
                    silent.join(", ")
                ),
            );
        }
        if !entries.is_empty() {
            self.note("InventoryRebuilt", format!("found {} objects by their labels", entries.len()));
        }
        Ok(entries)
    }
}

/// Controllers copy labels to what they make: a Service's go to its Endpoints, for one.
fn was_applied(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let unowned = metadata["ownerReferences"].items().is_empty();
    managed_fields::entries(metadata).any(managed_fields::is_windlass)
        || unowned && metadata["annotations"].get(names::DIGEST).is_some()
}
