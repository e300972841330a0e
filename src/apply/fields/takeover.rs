//! Taking fields from other managers, so that an apply can remove them.

use super::field::{Field, child, is_empty};
use crate::{
    api::names,
    manifest::{
        Json,
        marks::managed_fields::{self, has_key, is_installer, is_kubectl, is_ours, is_windlass, list_key},
    },
};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

const LAST_APPLIED: &str = "f:kubectl.kubernetes.io/last-applied-configuration";

/// Whose fields are taken.
#[derive(Clone, Copy, PartialEq)]
pub enum TakenFrom {
    Kubectl,
    /// Also those of whatever installed the object before, for an adoption.
    FormerInstallers,
}

/// What a takeover would do.
pub struct Takeover {
    /// The object's managedFields with the others' fields moved into Windlass's entry.
    pub managed_fields: Vec<Value>,
    /// Whether any of them is not declared, so that the next apply removes it.
    pub strays: bool,
}

/// The managers that installed an object: the usual tools, and any other that holds a field which the release sets.
pub fn former_installers<'l>(live: &'l Value, desired: &Value) -> BTreeSet<&'l str> {
    let entries = managed_fields::entries(&live["metadata"]);
    entries.filter(|entry| is_former_installer(entry, desired)).map(|entry| entry["manager"].text()).collect()
}

fn is_former_installer(entry: &Value, desired: &Value) -> bool {
    is_installer(entry)
        || !is_windlass(entry) && entry["subresource"].is_null() && holds_declared(&entry["fieldsV1"], desired)
}

/// Autoscalers and CA injectors hold declared fields too, and so does whatever fills in one that is left empty.
fn holds_declared(fields: &Value, desired: &Value) -> bool {
    let mut members =
        fields.fields().filter(|(member, _)| ![".", "f:replicas", "f:caBundle"].contains(&member.as_str()));
    members.any(|(member, below)| match member_of(desired, member) {
        Some(declared) if below.fields().next().is_some() => holds_declared(below, declared),
        Some(declared) => !is_empty(declared),
        None => false,
    })
}

/// Moves other managers' fields to Windlass.
///
/// A forced apply leaves what others added. Once the fields are Windlass's, the same apply removes them. Added
/// labels, annotations and data keys stay with whoever added them.
pub fn takeover(live: &Value, desired: &Value, source: TakenFrom) -> Option<Takeover> {
    let holds_data = live["apiVersion"] == "v1" && ["ConfigMap", "Secret"].contains(&live["kind"].text());
    let mut managed_fields = live["metadata"]["managedFields"].items().to_vec();
    let (mut taken, mut strays, adopting) = (json!({}), false, source == TakenFrom::FormerInstallers);
    for entry in managed_fields.iter_mut().filter(|entry| entry["subresource"] != "status") {
        // Whoever adds this has Kubernetes add rules to the role.
        let is_foreign = live["kind"] == "ClusterRole" && desired.get("aggregationRule").is_none() && !is_ours(entry);
        if is_foreign && let Some(held) = entry["fieldsV1"].remove_at("", "f:aggregationRule") {
            strays = true;
            json_patch::merge(&mut taken, &json!({"f:aggregationRule": held}));
        }
        // A live Deployment may have an entry from a patch of its strategy by Windlass, which no apply would clear.
        let is_own_patch = live["kind"] == "Deployment" && is_windlass(entry) && !is_ours(entry);
        if is_kubectl(entry) || is_own_patch || adopting && is_former_installer(entry, desired) {
            let mut split = Split { holds_data, adopting, injector: !is_installer(entry), strays: &mut strays };
            let moved = split.take(&mut entry["fieldsV1"], Some(desired), &mut Vec::new());
            json_patch::merge(&mut taken, &Value::Object(moved));
        }
    }
    taken.fields().next()?;
    Some(Takeover { managed_fields: given_to_windlass(managed_fields, taken, live), strays })
}

/// These managedFields with `fields` moved to Windlass, from whoever holds them, if anyone does.
pub fn claim(managed_fields: &Value, fields: &[Field], live: &Value) -> Vec<Value> {
    let (mut managed_fields, mut taken) = (managed_fields.items().to_vec(), json!({}));
    for field in fields {
        let mut held = json!({});
        for entry in managed_fields.iter_mut().filter(|entry| entry["subresource"] != "status") {
            json_patch::merge(&mut held, &field.take_from(&mut entry["fieldsV1"]).unwrap_or(json!({})));
        }
        if held.fields().next().is_some() {
            held.put(&["."], json!({}));
        }
        taken.put(&field.members(), held);
    }
    given_to_windlass(managed_fields, taken, live)
}

fn given_to_windlass(mut managed_fields: Vec<Value>, taken: Value, live: &Value) -> Vec<Value> {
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
    managed_fields
}

/// The object's managedFields with all that Windlass has applied moved to Helm, whose next upgrade would otherwise
/// conflict. Windlass keeps only its signature.
pub fn given_to_helm(live: &Value) -> Vec<Value> {
    let mut entries = live["metadata"]["managedFields"].items().to_vec();
    let Some(ours) = entries.iter_mut().find(|entry| is_ours(entry)) else { return entries };
    let (mut helms, signature) = (ours.clone(), format!("f:{}", names::APPLIED_BY));
    helms["manager"] = "helm".into();
    helms.remove_at("/fieldsV1/f:metadata/f:annotations", &signature);
    ours["fieldsV1"] = json!({"f:metadata": {"f:annotations": {signature: {}}}});
    match entries.iter_mut().find(|entry| is_helms(entry)) {
        Some(known) => json_patch::merge(&mut known["fieldsV1"], &helms["fieldsV1"]),
        None => entries.push(helms),
    }
    entries
}

pub fn taken_back_from_helm(live: &Value) -> Option<Vec<Value>> {
    let mut entries = live["metadata"]["managedFields"].items().to_vec();
    let taken = entries.iter_mut().find(|entry| is_helms(entry))?["fieldsV1"].take();
    Some(given_to_windlass(entries, taken, live))
}

fn is_helms(entry: &Value) -> bool {
    entry["manager"] == "helm" && entry["operation"] == "Apply"
}

/// Whether kubectl has added something that is drift.
pub fn has_strays(live: &Value, desired: &Value) -> bool {
    takeover(live, desired, TakenFrom::Kubectl).is_some_and(|takeover| takeover.strays)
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
            } else if self.stays(path, declared) {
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

    fn stays(&self, path: &[String], declared: Option<&Value>) -> bool {
        let path: Vec<&str> = path.iter().map(String::as_str).collect();
        match path[..] {
            [.., "f:caBundle"] if self.injector => true,
            ["f:metadata", "f:annotations", LAST_APPLIED] => !self.adopting,
            // Holding a whole map would remove others' keys with it.
            [.., "f:metadata", "f:labels" | "f:annotations", "."] | [.., "f:metadata", "."] => true,
            ["f:data" | "f:binaryData" | "f:stringData", "."] if self.holds_data => true,
            ["f:data" | "f:binaryData", _] if self.holds_data && declared.is_some_and(is_empty) => true,
            _ if declared.is_some() => false,
            ["f:metadata", ..] | [.., "f:metadata", "f:labels" | "f:annotations", _] => true,
            ["f:data" | "f:binaryData" | "f:stringData", ..] => self.holds_data,
            _ => false,
        }
    }
}

/// The part of `value` that a member of a field set stands for.
fn member_of<'a>(value: &'a Value, member: &str) -> Option<&'a Value> {
    match member.split_once(':') {
        Some(("f" | "v", _)) => child(value, member),
        Some(("k", _)) => list_key(member).and_then(|key| value.items().iter().find(|item| has_key(item, &key))),
        _ => Some(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_former_installer_is_known_by_what_it_holds() {
        let desired = json!({"spec": {"replicas": 1, "image": "a:1", "token": ""}});
        for (manager, fields, expected) in [
            ("helm", json!({"f:other": {}}), true),
            ("argocd-controller", json!({"f:image": {}, "f:other": {}}), true),
            ("autoscaler", json!({"f:replicas": {}}), false),
            ("operator", json!({".": {}, "f:token": {}, "f:other": {}}), false),
            ("windlass", json!({"f:image": {}}), false),
        ] {
            let live = json!({"metadata": {"managedFields": [{"manager": manager, "fieldsV1": {"f:spec": fields}}]}});
            assert_eq!(former_installers(&live, &desired).contains(manager), expected, "{manager}");
        }
    }
}
