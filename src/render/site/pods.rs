//! Adding `spec.pods` to every pod template. Whatever the release declares itself stays.

use crate::{
    api::Pods,
    manifest::{
        Class, Injection, Json, ObjectId,
        kinds::{pod::pointer, quantity},
        rendered::draft::{Draft, Drafts, PackedDraft},
        text::limits::{Meter, Size},
    },
    problem::Result,
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

const REQUIRED_NODES: &str = "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";

/// Also declares a copy of each pull secret for each namespace that has pods.
pub fn apply<'m>(pods: &Pods, objects: &mut Drafts<'m>, hooks: &mut Drafts<'m>) -> Result<()> {
    let mut of_accounts = BTreeMap::new();
    for account in objects.iter().chain(hooks.iter()).filter(|packed| packed.id.class() == Class::Account) {
        of_accounts.insert(account.id.clone(), account.open()?.body["imagePullSecrets"].take());
    }
    let (site, mut namespaces) = (Site { added: json!(pods), of_accounts, meter: objects.meter }, BTreeSet::new());
    for drafts in [&mut *objects, &mut *hooks] {
        drafts.edit(
            |packed| pointer(&packed.id).is_some(),
            |draft| {
                let id = ObjectId::of(&draft.body);
                let pod = pointer(&id).and_then(|pointer| draft.body.pointer_mut(pointer));
                namespaces.insert(id.namespace.clone());
                pod.filter(|pod| pod["spec"].is_object()).map_or(Ok(()), |pod| site.add_to(pod, &id.namespace))
            },
        )?;
    }
    let declared = BTreeSet::from_iter(objects.iter().chain(hooks.iter()).map(|packed| packed.id.clone()));
    for namespace in &namespaces {
        for name in pods.image_pull_secrets.iter().map(|secret| &secret.name) {
            let body =
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}});
            if !declared.contains(&ObjectId::of(&body)) {
                objects.push(PackedDraft::new(Draft { body, injection: Some(Injection::CopiedSecret) })?)?;
            }
        }
    }
    Ok(())
}

struct Site<'m> {
    added: Value,
    /// The pull secrets of the release's accounts.
    of_accounts: BTreeMap<ObjectId, Value>,
    meter: &'m Meter,
}

impl Site<'_> {
    fn add_to(&self, pod: &mut Value, namespace: &str) -> Result<()> {
        let added = &self.added;
        // Each addition may be copied to, or compared with, each item of a list in the pod.
        let lists = ["containers", "initContainers", "tolerations", "imagePullSecrets"];
        let terms = pod.pointer(&format!("/spec/affinity{REQUIRED_NODES}")).map_or(0, |terms| Size::of(terms).values);
        let items: usize = lists.iter().map(|list| pod["spec"][list].items().len()).sum();
        self.meter.count_patch_steps(Size::of(added).steps() * (1 + items + terms))?;
        for (section, field) in [("metadata", "labels"), ("metadata", "annotations"), ("spec", "nodeSelector")] {
            added[field].fields().for_each(|(key, value)| fill(pod, &[section, field, key], value));
        }
        let spec = &mut pod["spec"];
        if spec["priorityClassName"].text().is_empty() && !added["priorityClassName"].is_null() {
            spec["priorityClassName"] = added["priorityClassName"].clone();
        }
        // Kubernetes gives a pod its account's pull secrets only if it has none itself.
        if spec["imagePullSecrets"].items().is_empty() && !added["imagePullSecrets"].is_null() {
            let name = spec["serviceAccountName"].as_str().or(spec["serviceAccount"].as_str()).unwrap_or("default");
            let inherited = self.of_accounts.get(&ObjectId::new("", "ServiceAccount", namespace, name));
            spec["imagePullSecrets"] = inherited.cloned().unwrap_or_default();
        }
        for list in ["imagePullSecrets", "tolerations"] {
            append(spec, &[list], added[list].items());
        }
        add_affinity(spec, &added["affinity"]);
        for list in ["/containers", "/initContainers"] {
            for container in spec.items_mut(list).iter_mut().filter(|container| container.is_object()) {
                let own = BTreeSet::from_iter(container["env"].items().iter().map(|variable| variable["name"].text()));
                let new = added["env"].items().iter().filter(|variable| !own.contains(variable["name"].text()));
                let new = Vec::from_iter(new.cloned());
                append(container, &["env"], &new);
                add_resources(container, &added["resources"]);
            }
        }
        Ok(())
    }
}

fn at<'v>(value: &'v Value, path: &[&str]) -> &'v Value {
    path.iter().fold(value, |value, key| &value[key])
}

fn fill(object: &mut Value, path: &[&str], value: &Value) {
    if at(object, path).is_null() {
        object.put(path, value.clone());
    }
}

/// Adds the items that the list lacks.
fn append(object: &mut Value, path: &[&str], added: &[Value]) {
    if !added.is_empty() {
        let own = at(object, path).items();
        let all = Value::from_iter(own.iter().chain(added.iter().filter(|item| !own.contains(item))).cloned());
        object.put(path, all);
    }
}

/// All of a list's rules must hold, except for the terms that nodes are required to match, where one is enough.
fn add_affinity(spec: &mut Value, added: &Value) {
    for (kind, rules) in added.fields() {
        for (moment, rule) in rules.fields() {
            let path = ["affinity", kind, moment];
            match (at(spec, &path)["nodeSelectorTerms"].items(), rule) {
                (_, Value::Array(rules)) => append(spec, &path, rules),
                ([], _) => spec.put(&path, rule.clone()),
                (own, _) => {
                    let terms = rule["nodeSelectorTerms"].items();
                    let both =
                        Value::from_iter(own.iter().flat_map(|own| terms.iter().map(|term| conjunction(own, term))));
                    spec.put(&path, json!({"nodeSelectorTerms": both}));
                }
            }
        }
    }
}

fn conjunction(own: &Value, added: &Value) -> Value {
    let mut both = own.clone();
    added.fields().for_each(|(list, expressions)| append(&mut both, &[list], expressions.items()));
    both
}

/// Leaves out an amount that would put a request above its limit.
fn add_resources(container: &mut Value, added: &Value) {
    for (side, other, wrong) in
        [("requests", "limits", f64::gt as fn(&f64, &f64) -> bool), ("limits", "requests", f64::lt)]
    {
        for (resource, amount) in added[side].fields() {
            let own = &container["resources"][other][resource];
            if !quantity::amount(amount).zip(quantity::amount(own)).is_some_and(|(amount, own)| wrong(&amount, &own)) {
                fill(container, &["resources", side, resource], amount);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::text::{limits::Allowance, yaml::value};

    #[test]
    fn the_releases_own_entries_stay() {
        let nodes = |terms: &[&str]| {
            let terms = Vec::from_iter(terms.iter().map(|keys| json!({"matchExpressions": value(keys)})));
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}}).to_string()
        };
        for (own, added, expected) in [
            ("tolerations: [a, b]", "tolerations: [b, c]", "tolerations: [a, b, c]"),
            ("nodeSelector: {a: '1'}", "nodeSelector: {a: '2', b: '2'}", "nodeSelector: {a: '1', b: '2'}"),
            ("priorityClassName: own", "priorityClassName: site", "priorityClassName: own"),
            ("{}", "imagePullSecrets: [{name: site}]", "imagePullSecrets: [{name: inherited}, {name: site}]"),
            (
                "imagePullSecrets: [{name: own}]",
                "imagePullSecrets: [{name: site}]",
                "imagePullSecrets: [{name: own}, {name: site}]",
            ),
            ("{}", &nodes(&["[x]"]), &nodes(&["[x]"])),
            (&nodes(&["[a]", "[b]"]), &nodes(&["[x]"]), &nodes(&["[a, x]", "[b, x]"])),
            (
                "initContainers: [{env: [{name: A}]}]",
                "env: [{name: A, value: '2'}, {name: B}]",
                "initContainers: [{env: [{name: A}, {name: B}]}]",
            ),
            (
                "initContainers: [{resources: {requests: {memory: 1Gi}, limits: {cpu: 50m}}}]",
                "resources: {requests: {cpu: 100m, storage: 1}, limits: {memory: 512Mi, cpu: 1}}",
                "initContainers: [{resources: {requests: {memory: 1Gi, storage: 1}, limits: {cpu: 50m}}}]",
            ),
        ] {
            let (own, added, expected) = (value(own), value(added), value(expected));
            let of_accounts = [(ObjectId::new("", "ServiceAccount", "n", "default"), json!([{"name": "inherited"}]))];
            let site = Site { added, of_accounts: of_accounts.into(), meter: &Meter::new(Allowance::INSTALLATION) };
            let mut pod = json!({"spec": own});
            site.add_to(&mut pod, "n").unwrap();
            assert_eq!(pod, json!({"spec": expected}));
        }
    }
}
