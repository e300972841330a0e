//! The spec that an installation has once a file is applied, and how that changes its behaviour.
//!
//! An apply removes only the fields that the last one declared. What `windlass rollback` or `kubectl patch` has set stays.

use crate::{
    api::{InstallationSpec, Source},
    apply::diff::{self, FieldChange},
    manifest::Json,
};
use serde_json::{Value, json};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What these fields change shows in the steps.
const SHOWN_AS_STEPS: [&str; 11] = [
    "namespace",
    "cluster",
    "crds",
    "controllers",
    "rbac",
    "imagePullSecrets",
    "sources",
    "pods",
    "images",
    "patches",
    "release",
];

/// `written` is the spec in the file, and `live` the whole installation.
pub fn spec(written: &Value, live: &Value) -> Value {
    let metadata = &live["metadata"];
    let last_applied: Value = serde_json::from_str(metadata["annotations"][LAST_APPLIED].text()).unwrap_or_default();
    let managers = metadata["managedFields"].items().iter().map(|entry| (entry, &entry["fieldsV1"]["f:spec"]));
    // Whoever applies the installation declares its namespace, which is required, as a fleet's placement is.
    let (appliers, others): (Vec<_>, Vec<_>) = managers.partition(|(entry, held)| {
        entry["operation"] == "Apply" && ["f:namespace", "f:placement"].iter().any(|field| held.get(field).is_some())
    });
    let [appliers, others] = [appliers, others].map(|entries| entries.into_iter().map(|(_, held)| held).collect());
    let mut spec = retained(&live["spec"], &FieldDeclarers { last_applied: &last_applied["spec"], appliers, others });
    json_patch::merge(&mut spec, written);
    spec
}

/// Who has declared one field.
struct FieldDeclarers<'h> {
    last_applied: &'h Value,
    /// Field sets, as in `managedFields`.
    appliers: Vec<&'h Value>,
    others: Vec<&'h Value>,
}

impl FieldDeclarers<'_> {
    fn below(&self, key: &str) -> Self {
        let member = format!("f:{key}");
        let [appliers, others] = [&self.appliers, &self.others]
            .map(|sets| sets.iter().copied().filter_map(|set| set.get(&member)).collect());
        Self { last_applied: &self.last_applied[key], appliers, others }
    }

    /// A client-side apply removes what it declared last, whoever has changed that since. A server-side one does not.
    fn is_applied(&self) -> bool {
        !self.last_applied.is_null() || !self.appliers.is_empty() && self.others.is_empty()
    }
}

fn retained(live: &Value, holders: &FieldDeclarers) -> Value {
    let kept = live.fields().filter_map(|(key, value)| {
        let holders = holders.below(key);
        let kept = match value {
            Value::Object(_) => Some(retained(value, &holders)).filter(|rest| *rest != json!({})),
            _ => Some(value.clone()).filter(|_| !holders.is_applied()),
        };
        Some((key.clone(), kept?))
    });
    Value::Object(kept.collect())
}

/// The changes of the fields that decide how an installation is looked after. A new one has those that it sets.
pub fn behaviour(old: Option<&InstallationSpec>, new: &InstallationSpec) -> Vec<FieldChange> {
    let defaults = json!({
        "approval": "Automatic", "deletionPolicy": "IfUnused", "onFailure": "Stay", "hooks": "Flatten", "timeout": "10m",
        "resources": {"tolerate": "10%", "settle": "30s"}, "adopt": false, "suspend": false, "snapshots": true,
    });
    let view = |spec: &InstallationSpec| {
        let mut view = if old.is_some() { defaults.clone() } else { json!({}) };
        let (mut set, skipped) = (json!(spec), spec.skipped_hooks());
        SHOWN_AS_STEPS.iter().for_each(|field| drop(set.remove_at("", field)));
        set.put(&["skipHooks"], json!(Some(skipped).filter(|names| !names.is_empty())));
        if let Some(helm) = spec.helm() {
            set.put(&["steps"], json!(helm.steps));
            set.put(&["through"], json!(Some(&helm.through).filter(|stops| !stops.is_empty())));
        }
        let keys = Vec::from_iter(spec.sources.iter().filter_map(Source::verify));
        set.put(&["verify"], json!(Some(keys).filter(|keys| !keys.is_empty())));
        json_patch::merge(&mut view, &set);
        view
    };
    diff::of_values(&old.map_or(json!({}), view), &view(new))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apply_removes_only_what_the_last_one_declared() {
        let now = json!({"namespace": "a", "approval": "Manual", "pinRevision": "1", "rbac": {"set": "s", "base": "Workloads"}});
        let entry = |operation: &str, held: Value| json!({"operation": operation, "fieldsV1": {"f:spec": held}});
        let applier = entry("Apply", json!({"f:namespace": {}, "f:approval": {}, "f:rbac": {"f:set": {}}}));
        let patcher = entry("Update", json!({"f:pinRevision": {}, "f:rbac": {"f:base": {}}}));
        let last = json!({"spec": {"namespace": "a", "approval": "Automatic", "rbac": {"set": "s"}}}).to_string();
        let rest = json!({"namespace": "a", "pinRevision": "1", "rbac": {"base": "Workloads"}});
        for (metadata, written, expected) in [
            (json!({"managedFields": [applier, patcher]}), json!({"namespace": "a"}), &rest),
            (json!({"annotations": {LAST_APPLIED: last}}), json!({"namespace": "a"}), &rest),
            (json!({}), json!({"namespace": "a"}), &now),
            (json!({}), json!({"approval": null, "rbac": {"set": null}}), &rest),
        ] {
            assert_eq!(spec(&written, &json!({"metadata": metadata, "spec": now})), *expected, "{metadata}");
        }
    }

    #[test]
    fn a_field_that_is_dropped_shows_its_default() {
        let of = |spec: Value| serde_json::from_value::<InstallationSpec>(spec).unwrap();
        let old = of(json!({"namespace": "a", "approval": "Manual", "timeout": "10m", "sources": [{"inline": []}]}));
        let changes = behaviour(Some(&old), &of(json!({"namespace": "a"})));
        assert_eq!(json!(changes), json!([{"path": "approval", "old": "\"Manual\"", "new": "\"Automatic\""}]));
    }
}
