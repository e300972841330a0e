//! The few bytes that are kept of a live object: enough to tell, without reading it, that it has not drifted.

use crate::{
    api::names,
    health::{self, Health},
    manifest::{
        Class, ContentDigest, Digest, Json, Name, ObjectId,
        marks::{managed_fields, tracking},
        version_of,
    },
};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seen {
    pub uid: Digest,
    /// The resourceVersion.
    pub version: u64,
    pub generation: Option<i64>,
    pub managed: bool,
    /// Sorted.
    pub owners: Box<[Name]>,
    /// The digest that the object was last applied from.
    pub digest: Option<ContentDigest>,
    /// Changes when the annotation changes, when Windlass loses a field, when kubectl gains one, and when a GitOps tool
    /// claims the object.
    pub fields: Digest,
    /// Windlass wrote this very object. Labels and annotations that were copied from another do not count.
    pub authentic: bool,
    /// The signature of the installation that last applied it. `None` if the object lacks the `applied-by` annotation.
    pub signature: Option<Name>,
    pub deleting: bool,
    /// Windlass has confirmed its deletion to the guard.
    pub unguarded: bool,
    /// For a CRD that someone deleted, when it was created again, until a restore.
    pub data_lost: Option<Box<Timestamp>>,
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
        let claimants = tracking::claimants(metadata);
        // Seals hold this digest, so it stays as it was for an object that no tool claims.
        let fields = if claimants.is_empty() { fields } else { Digest::of(&(fields, claimants)) };
        Self {
            uid: Digest::of_bytes(metadata["uid"].text().as_bytes()),
            version: version_of(object),
            generation: metadata["generation"].as_i64(),
            managed: labels[names::MANAGED] == "true",
            owners: labels
                .fields()
                .filter_map(|(key, _)| Some(key.strip_prefix(names::OWNER_PREFIX)?.into()))
                .collect(),
            digest: annotation.split('.').next().and_then(|digest| digest.parse().ok()),
            fields,
            authentic: is_authentic(id, metadata),
            signature: signature(id, metadata).map(Name::from),
            unguarded: id.class() == Class::Crd && managed_fields::has_own_annotation(metadata, names::CONFIRM_DELETE),
            data_lost: metadata["annotations"][names::DATA_LOST]
                .as_str()
                .filter(|_| id.class() == Class::Crd)
                .and_then(|time| time.parse().ok().map(Box::new)),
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
        let edition = self.generation.map_or(self.version, |generation| generation as u64);
        Digest::of(&(self.uid, edition, self.fields, self.owners.len()))
    }

    pub fn is_ready(&self) -> bool {
        self.health == Some(Health::Ready)
    }
}

/// The value of the `applied-by` annotation.
pub fn applied_by(signature: &str, id: &ObjectId) -> String {
    format!("{signature} {}", name_hash(&id.kind, &id.namespace, &id.name))
}

fn name_hash(kind: &str, namespace: &str, name: &str) -> String {
    Digest::of(&(kind, namespace, name)).short()
}

/// Only the kind of `id` is used, since a watch passes one id for all of its objects.
fn signature<'m>(id: &ObjectId, metadata: &'m Value) -> Option<&'m str> {
    let (signature, hash) = metadata["annotations"][names::APPLIED_BY].text().split_once(' ')?;
    (hash == name_hash(&id.kind, metadata["namespace"].text(), metadata["name"].text())).then_some(signature)
}

pub fn is_authentic(id: &ObjectId, metadata: &Value) -> bool {
    if metadata["annotations"].get(names::APPLIED_BY).is_some() {
        return signature(id, metadata).is_some();
    }
    // A namespace has no such annotation, nor has an object that 0.1.0 applied last, so managedFields tell. Copied ones
    // are older than their object; real ones only by as long as admission took.
    let time = |value: &Value| value.text().parse::<Timestamp>().ok();
    let created = time(&metadata["creationTimestamp"]);
    managed_fields::entries(metadata).filter(|entry| managed_fields::is_windlass(entry)).any(|entry| {
        let lead = created.zip(time(&entry["time"])).map(|(created, written)| created.duration_since(written));
        lead.is_none_or(|lead| lead <= SignedDuration::from_mins(1))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_copy_is_not_authentic_whatever_was_copied_with_it() {
        let id = ObjectId::new("", "ConfigMap", "a", "original");
        let signed = json!({names::APPLIED_BY: applied_by("one", &id)});
        let written = |manager: &str, time: &str| json!([{"manager": manager, "time": time}]);
        let (now, earlier) = ("2026-01-02T00:00:00Z", "2026-01-01T00:00:00Z");
        for (name, annotations, managers, expected) in [
            ("original", &signed, written("windlass", now), true),
            ("original", &signed, written("velero", now), true),
            ("copy", &signed, written("windlass", now), false),
            ("original", &json!({}), written("windlass", now), true),
            ("copy", &json!({}), written("kubectl-create", now), false),
            ("copy", &json!({}), written("windlass", earlier), false),
        ] {
            let metadata = json!({
                "namespace": "a", "name": name, "creationTimestamp": now, "annotations": annotations, "managedFields": managers,
            });
            assert_eq!(is_authentic(&id, &metadata), expected, "{metadata}");
        }
    }
}
