//! Holding a plan for Helm against what the real `helm upgrade` then does.

use super::*;
use std::collections::{BTreeMap, BTreeSet};

/// The same for a kind and for its plural.
fn key(kind: &Value, names: &Value) -> String {
    let (kind, name) = (text(kind).to_lowercase(), text(&names["name"]));
    let namespace = if kind.starts_with("namespace") { "" } else { text(&names["namespace"]) };
    format!("{} {namespace}/{name}", kind.trim_end_matches(['s', 'e', 'i', 'y']))
}

/// What a release's objects hold now.
fn contents(plane: &Plane, namespace: &str, manifest: &str) -> BTreeMap<String, Value> {
    let (context, mut kubeconfig) = (tempfile::NamedTempFile::new().unwrap(), plane.kubeconfig.clone());
    kubeconfig["contexts"][0]["context"]["namespace"] = namespace.into();
    std::fs::write(&context, kubeconfig.to_string()).unwrap();
    let mut get = plane.command("kubectl");
    let found =
        run(get.env("KUBECONFIG", context.path()).args(["get", "--ignore-not-found", "-o=json", "-f-"]), manifest);
    let found: Value = serde_json::from_str(&found.stdout).unwrap_or_default();
    let objects = if found["kind"] == "List" { items(&found["items"]).to_vec() } else { vec![found] };
    let content = |object: Value| {
        let (metadata, of_controllers) = (&object["metadata"], json!({"deployment.kubernetes.io/revision": null}));
        let kept = json!([metadata["labels"], with(with(json!({}), metadata["annotations"].clone()), of_controllers)]);
        let rules = if object["aggregationRule"].is_object() { Value::Null } else { object["rules"].clone() };
        (
            key(&object["kind"], metadata),
            with(object.clone(), json!({"metadata": kept, "status": null, "rules": rules})),
        )
    };
    objects.into_iter().map(content).collect()
}

/// Runs `upgrade` as the plane's admin, and asserts by the audit log that it does what `plan` says, and nothing else.
#[track_caller]
pub fn assert_helm_does(plane: &Plane, plan: &Value, namespace: &str, upgrade: impl FnOnce() -> Ran) {
    let manifest = run(plane.command("helm").args(["get", "manifest", text(&plan["name"]), "-n", namespace]), "").ok();
    let (before, mark) = (contents(plane, namespace, &manifest), plane.audit_end());
    upgrade().ok();
    let after = contents(plane, namespace, &manifest);
    let planned = |action: &str| {
        let steps = items(&plan["steps"]).iter().filter(|step| step["action"] == action);
        Vec::from_iter(steps.map(|step| key(&step["kind"], step)))
    };
    let (hooks, mut ran, mut done) = (planned("Hook"), Vec::new(), BTreeSet::new());
    for entry in plane.audit("admin", mark) {
        let (target, code) = (&entry["objectRef"], entry["responseStatus"]["code"].as_i64().unwrap_or_default());
        let object = key(&target["resource"], target);
        let is_helms =
            text(&entry["userAgent"]).to_lowercase().starts_with("helm") && !object.contains("/sh.helm.release.");
        let hook = hooks.iter().find(|hook| **hook == object || hook.ends_with('-') && object.starts_with(*hook));
        match (text(&entry["verb"]), hook) {
            _ if !is_helms || code >= 300 || text(&entry["requestURI"]).contains("dryRun") => {}
            ("create" | "patch", Some(hook)) => ran.push(hook.clone()),
            ("create" | "patch", None) if code == 201 => done.extend([format!("Create {object}")]),
            ("patch" | "update", None) if before.get(&object) != after.get(&object) => {
                done.extend([format!("Update {object}")])
            }
            ("delete", None) => done.extend([format!("Delete {object}")]),
            _ => {}
        }
    }
    let lines = |action: &'static str| planned(action).into_iter().map(move |object| format!("{action} {object}"));
    let said = BTreeSet::from_iter(["Create", "Update", "Delete"].into_iter().flat_map(lines));
    let apart = [said.difference(&done), done.difference(&said)].map(Vec::from_iter);
    assert!(said == done, "only in the plan, and only done by Helm: {apart:?}");
    assert_eq!(hooks, ran, "the hooks that were planned, and those that ran");
}
