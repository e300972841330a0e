//! The few bytes that are kept of a live object: enough to tell, without reading it, that it has not drifted.

use crate::{
    api::names,
    health::{self, Health},
    manifest::{Class, Digest, Json, ObjectId, managed_fields, version_of},
};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seen {
    pub uid: Digest,
    /// The resourceVersion.
    pub version: u64,
    pub generation: Option<i64>,
    pub managed: bool,
    /// Sorted.
    pub owners: Vec<Box<str>>,
    /// The digest that the object was last applied from.
    pub digest: Option<Digest>,
    /// Changes when the annotation changes, when Windlass loses a field, and when kubectl gains one.
    pub fields: Digest,
    pub deleting: bool,
    /// It is no one's, and came back by accident after its deletion.
    pub remnant: bool,
    /// Unknown for a CRD of which only the metadata was read.
    pub health: Option<Health>,
}

impl Seen {
    pub fn of(id: &ObjectId, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let labels = &metadata["labels"];
        let annotation = metadata["annotations"][names::DIGEST].text();
        let fields = match id.class() {
            // Namespaces are patched, not applied, so their managedFields say nothing.
            Class::Namespace => {
                let others: Vec<_> = labels.fields().filter(|(key, _)| !key.starts_with(names::OWNER_PREFIX)).collect();
                Digest::of(&(others, &metadata["annotations"]))
            }
            _ => Digest::of(&(annotation, managed_fields::fingerprint(metadata))),
        };
        Self {
            uid: Digest::of_bytes(metadata["uid"].text().as_bytes()),
            version: version_of(object),
            generation: metadata["generation"].as_i64(),
            managed: labels[names::MANAGED] == "true",
            owners: labels
                .fields()
                .filter_map(|(key, _)| key.strip_prefix(names::OWNER_PREFIX))
                .map(Box::from)
                .collect(),
            digest: annotation.split('.').next().and_then(|digest| digest.parse().ok()),
            fields,
            remnant: managed_fields::is_aggregation_remnant(metadata),
            deleting: !metadata["deletionTimestamp"].is_null(),
            health: (!health::has_status(id) || object.get("spec").is_some()).then(|| health::of(id, object)),
        }
    }

    pub fn owned_by(&self, installation: &str) -> bool {
        self.owners.binary_search_by(|owner| (**owner).cmp(installation)).is_ok()
    }

    pub fn other_owners<'a>(&'a self, installation: &'a str) -> impl Iterator<Item = &'a str> {
        self.owners.iter().map(|owner| &**owner).filter(move |owner| *owner != installation)
    }

    /// Changes with any edit but one to status.
    pub fn stamp(&self) -> Digest {
        Digest::of(&(
            self.uid,
            self.generation.map_or(self.version, |generation| generation as u64),
            self.fields,
            self.owners.len(),
        ))
    }

    pub fn is_ready(&self) -> bool {
        self.health == Some(Health::Ready)
    }
}
