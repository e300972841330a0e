//! What a live object has beside a body that is about to be applied, and where each of those fields came from.

use super::field::{Field, Holder, below, child, is_item, only};
use crate::manifest::{
    Class, Json, ObjectId,
    marks::managed_fields::{is_ours, list_key},
};
use serde_json::{Value, json};

/// A field that the body lacks, though it has the field's parent.
#[derive(Debug)]
pub struct Undeclared {
    pub field: Field,
    pub origin: FieldOrigin,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FieldOrigin {
    /// No manager holds it: a default, or the work of admission.
    Server,
    /// The object was given it once and for all.
    Allocated,
    /// Only Windlass holds it, so the apply removes it.
    Dropped,
    Manager(String),
}

fn holders(managed_fields: &Value) -> Vec<Holder<'_>> {
    let entries = managed_fields.items().iter().filter(|entry| entry["subresource"] != "status");
    entries.map(|entry| (entry, &entry["fieldsV1"])).collect()
}

/// The part of an object that a release may declare.
pub fn content(object: &Value) -> Value {
    let mut content = only(object, |key| !["metadata", "status"].contains(&key));
    content["metadata"] = only(&object["metadata"], |key| ["labels", "annotations", "finalizers"].contains(&key));
    content
}

pub fn find(id: &ObjectId, live: &Value, managed_fields: &Value, body: &Value) -> Vec<Undeclared> {
    let mut found = Vec::new();
    // Without any manager, nothing tells a default from what someone has written.
    if holders(&live["metadata"]["managedFields"]).is_empty() {
        return found;
    }
    walk(&content(live), body, &holders(managed_fields), &Field::default(), &mut |field, value, holders| {
        let others: Vec<Holder> = holders.iter().copied().filter(|(entry, _)| !is_ours(entry)).collect();
        let origin = match others.first() {
            Some((entry, _)) => FieldOrigin::Manager(entry["manager"].text().into()),
            None if is_allocated(id, &field, value) => FieldOrigin::Allocated,
            None if !holders.is_empty() => FieldOrigin::Dropped,
            None if is_added_at_creation(id, &field, value) => FieldOrigin::Allocated,
            None => FieldOrigin::Server,
        };
        found.push(Undeclared { field, origin, value: part_held_by(&others, value) });
    });
    found
}

fn walk(live: &Value, body: &Value, holders: &[Holder], at: &Field, visit: &mut dyn FnMut(Field, &Value, &[Holder])) {
    for (member, value) in members(live, holders) {
        match child(body, &member) {
            Some(declared) => walk(value, declared, &below(holders, &member), &at.then(&member), visit),
            None if value.is_null() => {}
            None => visit(at.then(&member), value, &below(holders, &member)),
        }
    }
}

/// The fields of a map, or the items of a list that is merged item by item.
fn members<'v>(value: &'v Value, holders: &[Holder]) -> Vec<(String, &'v Value)> {
    let held = || holders.iter().flat_map(|(_, set)| set.fields()).map(|(member, _)| member);
    let of_item = |item: &'v Value| {
        let like_the_others = || {
            let key = held().find_map(|member| list_key(member))?;
            Some(format!("k:{}", Value::from_iter(key.fields().map(|(name, _)| (name.clone(), item[name].clone())))))
        };
        Some((held().find(|member| is_item(item, member)).cloned().or_else(like_the_others)?, item))
    };
    let fields = value.fields().map(|(key, value)| (format!("f:{key}"), value));
    fields.chain(value.items().iter().filter_map(of_item)).collect()
}

/// A Service's addresses. `None` is no address, but a choice.
fn is_allocated(id: &ObjectId, field: &Field, value: &Value) -> bool {
    id.class() == Class::Service
        && match field.members()[..] {
            ["f:spec", "f:clusterIP" | "f:clusterIPs"] => value != "None" && value[0] != "None",
            ["f:spec", "f:healthCheckNodePort"] | ["f:spec", "f:ports", _, "f:nodePort"] => true,
            _ => false,
        }
}

/// Defaulting adds no labels, no data and no items such as containers or volumes, so those come from elsewhere.
fn is_added_at_creation(id: &ObjectId, field: &Field, value: &Value) -> bool {
    match field.members()[..] {
        ["f:spec", "f:selector"] => id.is_job(),
        ["f:spec", "f:nodeName"] | ["f:data" | "f:binaryData", ..] => true,
        [.., last] if !last.starts_with("f:") => true,
        ref members => members.contains(&"f:metadata") || value[0].get("name").is_some(),
    }
}

/// The object without what no manager holds: what the API server was told, before it filled in the rest.
pub fn as_written(live: &Value) -> Value {
    let mut written = content(&part_held_by(&holders(&live["metadata"]["managedFields"]), live));
    for key in ["apiVersion", "kind"] {
        written.put(&[key], live[key].clone());
    }
    written
}

fn part_held_by(holders: &[Holder], value: &Value) -> Value {
    let is_whole = |(_, set): &Holder| set.fields().all(|(member, _)| member == ".");
    if holders.iter().all(is_whole) {
        return value.clone();
    }
    let held = members(value, holders).into_iter().filter_map(|(member, value)| {
        let holders = below(holders, &member);
        (!holders.is_empty()).then(|| (member, part_held_by(&holders, value)))
    });
    match value {
        Value::Array(_) => held.map(|(_, item)| item).collect(),
        _ => json!(serde_json::Map::from_iter(held.map(|(member, value)| (member[2..].to_owned(), value)))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_undeclared_field_is_traced_to_its_origin() {
        let port = r#"k:{"port":80,"protocol":"TCP"}"#;
        let ours = json!({"f:spec": {"f:type": {}, "f:externalName": {}, "f:ports": {port: {".": {}, "f:port": {}}}}});
        let managed = json!([
            {"manager": "windlass", "operation": "Apply", "fieldsV1": ours},
            {"manager": "cloud", "operation": "Update", "fieldsV1": {"f:spec": {"f:loadBalancerIP": {}}}},
        ]);
        let ports = json!([{"port": 80, "protocol": "TCP", "nodePort": 30000}, {"port": 81, "protocol": "TCP"}]);
        let spec = json!({"type": "NodePort", "clusterIP": "10.0.0.1", "externalName": "a", "loadBalancerIP": "b", "ports": ports});
        let live = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"managedFields": managed}, "spec": spec});
        let body = json!({"apiVersion": "v1", "kind": "Service", "metadata": {}, "spec": {"type": "NodePort", "ports": [{"port": 80}]}});
        let found = find(&ObjectId::of(&live), &live, &managed, &body);
        let mut found = Vec::from_iter(found.iter().map(|found| format!("{} {:?}", found.field, found.origin)));
        found.sort();
        let expected = [
            "spec.clusterIP Allocated",
            "spec.externalName Dropped",
            "spec.loadBalancerIP Manager(\"cloud\")",
            "spec.ports[80].nodePort Allocated",
            "spec.ports[80].protocol Server",
            "spec.ports[81] Allocated",
        ];
        assert_eq!(found, expected);
        assert_eq!(
            as_written(&live)["spec"],
            json!({"type": "NodePort", "externalName": "a", "loadBalancerIP": "b", "ports": [{"port": 80}]})
        );
    }
}
