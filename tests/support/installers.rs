//! The resources of other installers, and plans for them.

use super::*;
use std::sync::Arc;

/// Flux's, Argo CD's and OLM's kinds, which Windlass reads without a schema. No controller runs for them.
const KINDS: [(&str, &str, &str, &str); 7] = [
    ("helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases"),
    ("kustomize.toolkit.fluxcd.io", "v1", "Kustomization", "kustomizations"),
    ("source.toolkit.fluxcd.io", "v1", "HelmRepository", "helmrepositorys"),
    ("source.toolkit.fluxcd.io", "v1", "OCIRepository", "ocirepositorys"),
    ("argoproj.io", "v1alpha1", "Application", "applications"),
    ("operators.coreos.com", "v1alpha1", "Subscription", "subscriptions"),
    ("operators.coreos.com", "v1alpha1", "ClusterServiceVersion", "clusterserviceversions"),
];

pub fn add_kinds(plane: &Arc<Plane>) {
    let api = Api { plane: plane.clone(), id: String::new() };
    for (group, version, kind, plural) in KINDS {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let crd = crd_of(kind, [json!({"name": version, "served": true, "storage": true, "schema": schema})]);
        api.apply(with(crd, json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": {"group": group}})));
    }
    for (group, version, _, plural) in KINDS {
        until("the kind is served", || api.exists(&format!("{plural}.{group}/{version}")));
        until("it is discovered", || plane.request("GET", &format!("/apis/{group}"), "", &Value::Null).is_ok());
    }
}

pub fn of_kind(kind: &str, name: &str, spec: Value) -> Value {
    let (group, version, ..) = KINDS.iter().find(|(_, _, known, _)| *known == kind).unwrap();
    with(object(&format!("{group}/{version}"), kind, name), json!({"spec": spec}))
}

pub fn first_plan(printed: &str) -> Value {
    serde_json::from_str::<Value>(printed).unwrap()["installations"][0].take()
}

/// Each as "ACTION KIND NAME".
pub fn step_lines(plan: &Value) -> Vec<String> {
    let line = |step: &Value| ["action", "kind", "name"].map(|key| text(&step[key])).join(" ");
    items(&plan["steps"]).iter().map(line).collect()
}
