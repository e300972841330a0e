//! Reading `metadata.managedFields`.
//!
//! Whoever changes or removes a field takes it from its previous manager. So while Windlass still holds every field
//! that it applied, none has changed, whatever defaults and normalization did to the values.

use crate::{
    api::names,
    manifest::{Digest, Json},
};
use serde_json::Value;

/// The entries that are not about status.
pub fn entries(metadata: &Value) -> impl Iterator<Item = &Value> {
    metadata["managedFields"].items().iter().filter(|entry| entry["subresource"] != "status")
}

pub fn is_ours(entry: &Value) -> bool {
    entry["manager"] == names::FIELD_MANAGER && entry["operation"] == "Apply"
}

pub fn is_windlass(entry: &Value) -> bool {
    entry["manager"] == names::FIELD_MANAGER
}

pub fn is_kubectl(entry: &Value) -> bool {
    entry["manager"].text().starts_with("kubectl")
}

/// A tool that installs whole objects, as opposed to a person or controller that edits them.
pub fn is_installer(entry: &Value) -> bool {
    let installers = [
        "helm",
        "kubectl",
        "kubectl-client-side-apply",
        "kubectl-create",
        "kubectl-last-applied",
        "before-first-apply",
    ];
    installers.contains(&entry["manager"].text()) && entry["subresource"].is_null()
}

/// The fields that Windlass applied and still holds.
pub fn ours(metadata: &Value) -> Option<&Value> {
    entries(metadata).find(|entry| is_ours(entry)).map(|entry| &entry["fieldsV1"])
}

/// The entries that hold a key of `labels` or `annotations`.
pub fn holders<'m>(metadata: &'m Value, map: &str, key: &str) -> impl Iterator<Item = &'m Value> {
    let (map, key) = (format!("f:{map}"), format!("f:{key}"));
    entries(metadata).filter(move |entry| entry["fieldsV1"]["f:metadata"][&map].get(&key).is_some())
}

/// Whether an object has an annotation that Windlass has written.
pub fn has_own_annotation(metadata: &Value, key: &str) -> bool {
    metadata["annotations"].get(key).is_some() && holders(metadata, "annotations", key).any(is_windlass)
}

pub fn is_set_by_others(metadata: &Value, map: &str, key: &str) -> bool {
    holders(metadata, map, key).any(|entry| !is_windlass(entry))
}

/// A digest of Windlass's and kubectl's fields. Owner labels are left out: they come and go with other installations.
pub fn fingerprint(metadata: &Value) -> Digest {
    let mut ours = ours(metadata).cloned().unwrap_or_default();
    if let Some(labels) = ours.pointer_mut("/f:metadata/f:labels").and_then(Value::as_object_mut) {
        labels.retain(|key, _| !key.trim_start_matches("f:").starts_with(names::OWNER_PREFIX));
    }
    let kubectl: Vec<&Value> =
        entries(metadata).filter(|entry| is_kubectl(entry)).map(|entry| &entry["fieldsV1"]).collect();
    Digest::of(&(ours, kubectl))
}

/// Whether something other than an installer has written a `caBundle`.
pub fn injects_ca_bundle(metadata: &Value) -> bool {
    entries(metadata).any(|entry| {
        !is_windlass(entry) && !is_installer(entry) && entry["fieldsV1"].to_string().contains("\"f:caBundle\"")
    })
}

/// Whether a ClusterRole is only what Kubernetes' aggregation controller left: it fills in rules with an apply, which
/// creates the role anew if that was deleted a moment before.
pub fn is_aggregation_remnant(metadata: &Value) -> bool {
    matches!(metadata["managedFields"].items(), [only] if only["manager"] == "clusterrole-aggregation-controller")
}

/// Whether a controller, rather than a person or an installer, holds `spec.replicas`.
pub fn is_scaled_by_controller(metadata: &Value) -> bool {
    let holds = |entry: &&Value| entry["fieldsV1"]["f:spec"].get("f:replicas").is_some();
    entries(metadata).filter(holds).any(|entry| !is_windlass(entry) && !is_kubectl(entry) && !is_installer(entry))
}

/// The entry of whoever last wrote a field, if that was after Windlass. Within one second, kubectl counts as the last.
pub fn last_editor(metadata: &Value) -> Option<&Value> {
    let applied = entries(metadata).find(|entry| is_ours(entry)).map_or("", |ours| ours["time"].text());
    entries(metadata)
        .filter(|entry| !is_windlass(entry) && entry["time"].text() >= applied)
        .max_by_key(|entry| (entry["time"].text(), is_kubectl(entry)))
}

/// The manager of the newest of some entries, and its time. Kubernetes keeps only seconds, and lists an apply before an
/// update, which wins a tie.
pub fn newest<'e>(entries: impl Iterator<Item = &'e Value>) -> Option<(Box<str>, jiff::Timestamp)> {
    let entry = entries.max_by_key(|entry| entry["time"].text())?;
    Some((entry["manager"].text().into(), entry["time"].text().parse().ok()?))
}

/// The key fields of a `k:{...}` member.
pub fn list_key(member: &str) -> Option<Value> {
    serde_json::from_str(member.strip_prefix("k:")?).ok()
}

/// Whether a list item has this key. A key field that the item leaves out, such as a port's protocol, was defaulted.
pub fn has_key(item: &Value, key: &Value) -> bool {
    key.fields().all(|(field, value)| item.get(field).is_none_or(|own| own == value))
}
