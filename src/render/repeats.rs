//! Folding list items that repeat a key. `kubectl apply` accepts them in these lists, and a server-side apply in none.

use super::variables;
use crate::{
    manifest::{
        Class, Json, Name, ObjectId,
        kinds::pod,
        rendered::draft::{Draft, PackedDraft},
    },
    problem::Result,
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};

/// The numbers of container ports, by the names that they lost when they were folded into a port of the same number.
type LostNames = BTreeMap<String, Value>;

/// The pods of a revision that lose names, each with its namespace and labels.
pub struct Repeats(Vec<(Name, Value, LostNames)>);

impl Repeats {
    pub fn find<'p>(objects: impl Iterator<Item = &'p PackedDraft>) -> Result<Self> {
        let mut pods = Vec::new();
        for packed in objects {
            let Some(pointer) = pod::pointer(&packed.id) else { continue };
            let mut pod = packed.open()?.body.pointer_mut(pointer).map(Value::take).unwrap_or_default();
            let lost = fold_pod(&mut pod);
            if !lost.is_empty() {
                pods.push((packed.id.namespace.clone(), pod["metadata"]["labels"].clone(), lost));
            }
        }
        Ok(Self(pods))
    }

    /// It comes after the patches, which may address an item by its position.
    pub fn fold(&self, packed: &PackedDraft) -> Result<Draft> {
        let (id, mut draft) = (&packed.id, packed.open()?);
        fold(id, &mut draft.body);
        for (_, labels, lost) in self.0.iter().filter(|(namespace, ..)| *namespace == id.namespace) {
            refer_by_number(id, &mut draft.body, labels, lost);
        }
        Ok(draft)
    }
}

fn fold(id: &ObjectId, body: &mut Value) {
    let whole = Value::clone;
    fold_list(body, "/metadata/finalizers", whole, |_, _| {});
    match (id.class(), id.kind.as_str()) {
        (Class::Custom, _) => {}
        (Class::Account, _) => fold_list(body, "/secrets", by("name"), |_, _| {}),
        (Class::Crd, _) => {
            let versions = body.items_mut("/spec/versions").iter_mut();
            versions.filter_map(|version| version.pointer_mut("/schema/openAPIV3Schema")).for_each(fold_rules);
        }
        (_, "CSIDriver") => fold_list(body, "/spec/volumeLifecycleModes", whole, |_, _| {}),
        (_, "EndpointSlice") => {
            body.items_mut("/endpoints")
                .iter_mut()
                .for_each(|endpoint| fold_list(endpoint, "/addresses", whole, |_, _| {}));
        }
        (_, "FlowSchema") => body.items_mut("/spec/rules").iter_mut().for_each(fold_flow_rules),
        _ => drop(pod::pointer(id).and_then(|pointer| body.pointer_mut(pointer)).map(fold_pod)),
    }
}

fn fold_pod(pod: &mut Value) -> LostNames {
    fold_list(pod, "/spec/imagePullSecrets", by("name"), |_, _| {});
    // Each item is a line of /etc/hosts, so all the names count.
    fold_list(pod, "/spec/hostAliases", by("ip"), |earlier, later| {
        if let Some(Value::Array(mut names)) = earlier.remove_at("", "hostnames") {
            names.extend_from_slice(later["hostnames"].items());
            later.put(&["hostnames"], names);
        }
    });
    let mut lost = LostNames::new();
    for list in ["/spec/initContainers", "/spec/containers"] {
        for container in pod.items_mut(list) {
            variables::unshadow(container.items_mut("/env"));
            fold_list(container, "/env", by("name"), |_, _| {});
            lost.extend(fold_ports(container));
        }
    }
    lost
}

fn fold_ports(container: &mut Value) -> LostNames {
    let mut lost = LostNames::new();
    let key = |port: &Value| json!([port["containerPort"], port["protocol"].as_str().unwrap_or("TCP")]);
    fold_list(container, "/ports", key, |earlier, later| {
        for field in ["name", "hostPort", "hostIP"] {
            if let (Some(value), None) = (earlier.get(field), later.get(field)) {
                later.put(&[field], value.clone());
            }
        }
        if let Some(name) = earlier["name"].as_str().filter(|name| !name.is_empty() && later["name"] != *name) {
            lost.insert(name.into(), later["containerPort"].clone());
        }
    });
    for handler in ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle/postStart", "lifecycle/preStop"] {
        for action in ["httpGet", "tcpSocket"] {
            number_port(container.pointer_mut(&format!("/{handler}/{action}/port")), &lost);
        }
    }
    lost
}

/// Rules with the same expression accept the same objects.
fn fold_rules(schema: &mut Value) {
    fold_list(schema, "/x-kubernetes-validations", by("rule"), |_, _| {});
    for (key, below) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), below) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(fold_rules),
            ("items" | "additionalProperties", below) => fold_rules(below),
            _ => {}
        }
    }
}

fn fold_flow_rules(rules: &mut Value) {
    for list in ["/resourceRules", "/nonResourceRules"] {
        for rule in rules.items_mut(list) {
            for set in ["/verbs", "/apiGroups", "/resources", "/namespaces", "/nonResourceURLs"] {
                fold_list(rule, set, Value::clone, |_, _| {});
            }
        }
    }
}

fn by(field: &str) -> impl Fn(&Value) -> Value {
    move |item| item[field].clone()
}

/// Keeps the last item with each key, after `inherit` has given it what it needs of the one before.
fn fold_list(
    parent: &mut Value,
    pointer: &str,
    key: impl Fn(&Value) -> Value,
    mut inherit: impl FnMut(&mut Value, &mut Value),
) {
    let Some(items) = parent.pointer_mut(pointer).and_then(Value::as_array_mut) else { return };
    let (mut kept, mut positions): (Vec<Option<Value>>, _) = (Vec::new(), HashMap::new());
    for mut item in items.drain(..) {
        if let Some(mut earlier) = positions.insert(key(&item).to_string(), kept.len()).and_then(|at| kept[at].take()) {
            inherit(&mut earlier, &mut item);
        }
        kept.push(Some(item));
    }
    items.extend(kept.into_iter().flatten());
}

/// Has a Service or NetworkPolicy that selects pods with these labels name their lost ports by number.
fn refer_by_number(id: &ObjectId, object: &mut Value, labels: &Value, lost: &LostNames) {
    let selects = |selector: &Value| {
        selector.fields().next().is_some() && selector.fields().all(|(key, value)| labels[key] == *value)
    };
    match (id.class(), id.kind.as_str()) {
        (Class::Service, _) if selects(&object["spec"]["selector"]) => {
            object.items_mut("/spec/ports").iter_mut().for_each(|port| number_port(port.get_mut("targetPort"), lost));
        }
        (Class::Configuration, "NetworkPolicy") if selects(&object["spec"]["podSelector"]["matchLabels"]) => {
            let ports = object.items_mut("/spec/ingress").iter_mut().flat_map(|rule| rule.items_mut("/ports"));
            ports.for_each(|port| number_port(port.get_mut("port"), lost));
        }
        _ => {}
    }
}

fn number_port(port: Option<&mut Value>, lost: &LostNames) {
    if let Some(port) = port
        && let Some(number) = lost.get(port.text())
    {
        port.clone_from(number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_item_wins_and_nothing_else_changes() {
        let pod = |spec: Value| json!({"apiVersion": "v1", "kind": "Pod", "spec": spec});
        let ports = |ports: Value| pod(json!({"containers": [{"ports": ports}]}));
        let custom = json!({"apiVersion": "a.test/v1", "kind": "Pod", "spec": {"imagePullSecrets": [{"name": "a"}, {"name": "a"}]}});
        let twins = ports(json!([{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}]));
        for (mut body, expected) in [
            (
                ports(
                    json!([{"containerPort": 1, "name": "a"}, {"containerPort": 2}, {"containerPort": 1, "protocol": "TCP"}]),
                ),
                ports(json!([{"containerPort": 2}, {"containerPort": 1, "name": "a", "protocol": "TCP"}])),
            ),
            (
                pod(json!({"hostAliases": [{"ip": "1", "hostnames": ["a"]}, {"ip": "1", "hostnames": ["b"]}]})),
                pod(json!({"hostAliases": [{"ip": "1", "hostnames": ["a", "b"]}]})),
            ),
            (twins.clone(), twins),
            (custom.clone(), custom),
            (pod(json!({"containers": ["text", {"env": [1, 2]}]})), pod(json!({"containers": ["text", {"env": [2]}]}))),
        ] {
            fold(&ObjectId::of(&body), &mut body);
            assert_eq!(body, expected);
        }
    }
}
