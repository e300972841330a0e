//! Reading and rewriting `metadata.managedFields`.
//!
//! Whoever changes or removes a field takes it from its previous manager. So while Windlass still holds every field
//! that it applied, none has changed, whatever defaults and normalization did to the values.

use crate::{
    api::names,
    manifest::{Digest, Json},
};
use serde_json::{Map, Value, json};

const LAST_APPLIED: &str = "f:kubectl.kubernetes.io/last-applied-configuration";

/// The entries that are not about status.
pub fn entries(metadata: &Value) -> impl Iterator<Item = &Value> {
    metadata["managedFields"].items().iter().filter(|entry| entry["subresource"] != "status")
}

fn is_ours(entry: &Value) -> bool {
    entry["manager"] == names::FIELD_MANAGER && entry["operation"] == "Apply"
}

pub fn is_windlass(entry: &Value) -> bool {
    entry["manager"] == names::FIELD_MANAGER
}

fn is_kubectl(entry: &Value) -> bool {
    entry["manager"].text().starts_with("kubectl")
}

/// A tool that installs whole objects, as opposed to a person or controller that edits them.
fn is_installer(entry: &Value) -> bool {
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

/// The controller that last edited the object, unless a person with kubectl did.
pub fn rival(metadata: &Value) -> Option<&str> {
    let latest = entries(metadata)
        .filter(|entry| !is_windlass(entry))
        .max_by_key(|entry| (entry["time"].text(), is_kubectl(entry)))?;
    (!is_kubectl(latest)).then(|| latest["manager"].text())
}

/// The key fields of a `k:{...}` member.
pub fn list_key(member: &str) -> Option<Value> {
    serde_json::from_str(member.strip_prefix("k:")?).ok()
}

/// Whether a list item has this key. A key field that the item leaves out, such as a port's protocol, was defaulted.
pub fn has_key(item: &Value, key: &Value) -> bool {
    key.fields().all(|(field, value)| item.get(field).is_none_or(|own| own == value))
}

/// What a takeover would do.
pub struct Takeover {
    /// The object's managedFields with the others' fields moved into Windlass's entry.
    pub managed_fields: Vec<Value>,
    /// Whether any of them is not declared, so that the next apply removes it.
    pub strays: bool,
}

/// Moves kubectl's fields, and with `adopting` those of Helm and other installers, to Windlass.
///
/// A forced apply leaves what others added. Once the fields are Windlass's, the same apply removes them. Added
/// labels, annotations and data keys stay with whoever added them.
pub fn takeover(live: &Value, desired: &Value, adopting: bool) -> Option<Takeover> {
    let holds_data = live["apiVersion"] == "v1" && ["ConfigMap", "Secret"].contains(&live["kind"].text());
    let mut managed_fields = live["metadata"]["managedFields"].items().to_vec();
    let (mut taken, mut strays) = (json!({}), false);
    for entry in &mut managed_fields {
        if entry["subresource"] != "status" && (is_kubectl(entry) || adopting && is_installer(entry)) {
            let mut split = Split { holds_data, adopting, injector: !is_installer(entry), strays: &mut strays };
            let moved = split.take(&mut entry["fieldsV1"], Some(desired), &mut Vec::new());
            json_patch::merge(&mut taken, &Value::Object(moved));
        }
    }
    taken.fields().next()?;
    managed_fields.retain(|entry| entry["fieldsV1"].fields().next().is_some());
    match managed_fields.iter_mut().find(|entry| is_ours(entry)) {
        Some(ours) => json_patch::merge(&mut ours["fieldsV1"], &taken),
        None => managed_fields.push(json!({
            "manager": names::FIELD_MANAGER,
            "operation": "Apply",
            "apiVersion": live["apiVersion"],
            "fieldsType": "FieldsV1",
            "fieldsV1": taken,
        })),
    }
    Some(Takeover { managed_fields, strays })
}

/// Whether kubectl has added something that is drift.
pub fn has_strays(live: &Value, desired: &Value) -> bool {
    takeover(live, desired, false).is_some_and(|takeover| takeover.strays)
}

struct Split<'a> {
    holds_data: bool,
    adopting: bool,
    injector: bool,
    strays: &'a mut bool,
}

impl Split<'_> {
    /// Removes from `fields`, and returns, the members that go to Windlass.
    fn take(&mut self, fields: &mut Value, desired: Option<&Value>, path: &mut Vec<String>) -> Map<String, Value> {
        let mut moved = Map::new();
        let Some(members) = fields.as_object_mut() else { return moved };
        members.retain(|member, below| {
            let declared = desired.and_then(|desired| member_of(desired, member));
            path.push(member.clone());
            let stays = if below.fields().next().is_some() {
                let taken = self.take(below, declared, path);
                if !taken.is_empty() {
                    moved.insert(member.clone(), Value::Object(taken));
                }
                below.fields().next().is_some()
            } else if self.stays(path, declared.is_some()) {
                true
            } else {
                *self.strays |= declared.is_none();
                moved.insert(member.clone(), json!({}));
                false
            };
            path.pop();
            stays
        });
        moved
    }

    fn stays(&self, path: &[String], declared: bool) -> bool {
        let path: Vec<&str> = path.iter().map(String::as_str).collect();
        match path[..] {
            [.., "f:caBundle"] if self.injector => true,
            ["f:metadata", "f:annotations", LAST_APPLIED] => !self.adopting,
            // Holding a whole map would remove others' keys with it.
            [.., "f:metadata", "f:labels" | "f:annotations", "."] | [.., "f:metadata", "."] => true,
            ["f:data" | "f:binaryData" | "f:stringData", "."] if self.holds_data => true,
            _ if declared => false,
            ["f:metadata", ..] | [.., "f:metadata", "f:labels" | "f:annotations", _] => true,
            ["f:data" | "f:binaryData" | "f:stringData", ..] => self.holds_data,
            _ => false,
        }
    }
}

/// The part of `value` that a member of a field set stands for.
fn member_of<'a>(value: &'a Value, member: &str) -> Option<&'a Value> {
    match member.split_once(':') {
        Some(("f", field)) => value.get(field),
        Some(("k", _)) => list_key(member).and_then(|key| value.items().iter().find(|item| has_key(item, &key))),
        Some(("v", item)) => {
            serde_json::from_str::<Value>(item).ok().and_then(|item| value.items().iter().find(|own| **own == item))
        }
        _ => Some(value),
    }
}
