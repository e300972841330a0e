//! What is data: whatever the spec and its sources cannot make again. Short of `Cascade`, it is never deleted.
//!
//! Prunes, replacements, hooks, uninstalls and plans all ask here.

use super::{managed_fields, tracking};
use crate::{
    api::names,
    manifest::{Class, Json, ObjectId},
};
use serde_json::Value;

pub const HELM_POLICY: &str = "helm.sh/resource-policy";

/// The labels and annotations by which installers are told to leave an object alone, each with its value.
const MARKS: [(&str, &str); 4] = [
    (HELM_POLICY, "keep"),
    ("kapp.k14s.io/delete-strategy", "orphan"),
    ("cli-utils.sigs.k8s.io/on-remove", "keep"),
    ("client.lifecycle.config.k8s.io/deletion", "detach"),
];
const ARGO_OPTIONS: [&str; 3] = ["Prune=confirm", "Delete=false", "Delete=confirm"];

/// Why an object is data, if it is.
pub fn why(id: &ObjectId, live: &Value) -> Option<&'static str> {
    let is_made_up = id.class() == Class::Secret && live["metadata"]["annotations"].get(names::MADE_UP).is_some();
    why_irreplaceable(id, live).or(is_made_up.then_some("it has values that the chart made up"))
}

/// The same without made-up values, which a new object of the same name gets too.
pub fn why_irreplaceable(id: &ObjectId, live: &Value) -> Option<&'static str> {
    match id.class() {
        _ if is_marked(live) => Some("it is annotated to be kept"),
        Class::Volume => Some("it holds data"),
        Class::Crd if live["metadata"]["annotations"].get(names::ADOPTED).is_some() => {
            Some("Windlass did not create it")
        }
        _ if id.has_keys() && keys_of_others(live).next().is_some() => Some("it has values that someone else wrote"),
        _ => None,
    }
}

/// `helm uninstall` passes over an object that has this annotation in the release's record, whatever it says.
pub fn helm_uninstall_keeps(recorded: &Value) -> bool {
    recorded["metadata"]["annotations"].get(HELM_POLICY).is_some()
}

/// Whether it bears Windlass's or another installer's mark against pruning or deletion.
pub fn is_marked(object: &Value) -> bool {
    let (labels, annotations) = (&object["metadata"]["labels"], &object["metadata"]["annotations"]);
    let has = |(key, value): &(&str, &str)| {
        [labels, annotations].iter().any(|map| map[key].text().trim().eq_ignore_ascii_case(value))
    };
    annotations.get(names::KEEP).is_some_and(|value| value != "false")
        || MARKS.iter().any(has)
        || tracking::is_never_pruned(&object["metadata"])
        || tracking::options_of_others(&object["metadata"], tracking::ARGO_SYNC_OPTIONS)
            .any(|option| ARGO_OPTIONS.contains(&option))
}

/// The keys of a Secret or a ConfigMap that someone else has written, each with its map.
pub fn keys_of_others(object: &Value) -> impl Iterator<Item = (&'static str, &str)> {
    let is_others = |(map, key): &(&str, &str)| {
        let mut holders = managed_fields::entries(&object["metadata"])
            .filter(|entry| entry["fieldsV1"][format!("f:{map}")].get(format!("f:{key}")).is_some())
            .peekable();
        holders.peek().is_none() || holders.any(|entry| !managed_fields::is_windlass(entry))
    };
    ["data", "binaryData"]
        .into_iter()
        .flat_map(|map| object[map].fields().map(move |(key, _)| (map, key.as_str())))
        .filter(is_others)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_installers_mark_counts() {
        for (map, key, value, expected) in [
            ("annotations", "helm.sh/resource-policy", " Keep", true),
            ("labels", "kustomize.toolkit.fluxcd.io/prune", "disabled", true),
            ("annotations", "kustomize.toolkit.fluxcd.io/prune", "enabled", false),
            ("annotations", "argocd.argoproj.io/sync-options", "ServerSideApply=true, Prune=false", true),
            ("annotations", "argocd.argoproj.io/sync-options", "Delete=confirm", true),
            ("annotations", "argocd.argoproj.io/sync-options", "PruneLast=false", false),
            ("annotations", "kapp.k14s.io/delete-strategy", "orphan", true),
            ("annotations", names::KEEP, "false", false),
        ] {
            assert_eq!(is_marked(&json!({"metadata": {map: {key: value}}})), expected, "{key}: {value}");
        }
    }
}
