//! Where an object has its pod template, and what those pods cannot start without.

use crate::manifest::{Class, Json, ObjectId};
use serde_json::Value;
use std::collections::BTreeSet;

/// Where an object has its pod template.
pub fn pointer(id: &ObjectId) -> Option<&'static str> {
    match (id.class(), id.kind.as_str()) {
        (Class::Workload, "Pod") => Some(""),
        (Class::Workload, _) | (Class::Configuration, "ReplicationController") => Some("/spec/template"),
        (Class::CronJob, _) => Some("/spec/jobTemplate/spec/template"),
        (Class::Configuration, "PodTemplate") => Some("/template"),
        _ => None,
    }
}

/// Whether `uses` can name an object of this kind.
pub fn may_use(id: &ObjectId) -> bool {
    id.has_keys() || id.class() == Class::Account
}

/// The Secrets, ConfigMaps and account that an object's pods name.
pub fn uses(id: &ObjectId, object: &Value) -> BTreeSet<ObjectId> {
    let Some(spec) = pointer(id).and_then(|template| object.pointer(template)?.get("spec")) else { return [].into() };
    let account = spec.get("serviceAccountName").unwrap_or(&spec["serviceAccount"]);
    let mut named = vec![("ServiceAccount", account.text())];
    named.extend(spec["imagePullSecrets"].items().iter().map(|secret| ("Secret", secret["name"].text())));
    references(spec, &mut named);
    named.retain(|(_, name)| !name.is_empty());
    named.into_iter().map(|(kind, name)| ObjectId::new("", kind, &id.namespace, name)).collect()
}

/// Variables and every type of volume spell their references alike.
fn references<'v>(node: &'v Value, named: &mut Vec<(&'static str, &'v str)>) {
    for (key, child) in node.fields() {
        match key.as_str() {
            "secretName" => named.push(("Secret", child.text())),
            "secret" | "secretRef" | "secretKeyRef" | "nodePublishSecretRef" => {
                named.push(("Secret", child["name"].text()))
            }
            "configMap" | "configMapRef" | "configMapKeyRef" => named.push(("ConfigMap", child["name"].text())),
            _ => {}
        }
        references(child, named);
    }
    node.items().iter().for_each(|item| references(item, named));
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn every_way_to_name_an_object_is_found() {
        let container = json!({
            "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "env"}}}],
            "envFrom": [{"configMapRef": {"name": "all"}}],
        });
        let projected = json!({"sources": [{"secret": {"name": "projected"}}, {"configMap": {"name": "projected"}}]});
        let spec = json!({
            "serviceAccountName": "app",
            "imagePullSecrets": [{"name": "pull"}],
            "initContainers": [container],
            "volumes": [{"secret": {"secretName": "mounted"}}, {"projected": projected}],
        });
        let job = json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": spec}}}}});
        let used = uses(&ObjectId::new("batch", "CronJob", "a", "b"), &job);
        let names = Vec::from_iter(used.iter().map(|id| format!("{} {}", &id.kind[..3], id.name))).join(", ");
        assert_eq!(names, "Con all, Con projected, Sec env, Sec mounted, Sec projected, Sec pull, Ser app");
    }
}
