//! Ownership needs proof: adoption takes an object whole, and copied labels take nothing.

use super::*;

fn adopting(objects: impl IntoIterator<Item = Value>) -> Value {
    with(inline(objects), json!({"adopt": true}))
}

/// A lab in which another installer has made a CRD and a ConfigMap, both owned by its record, a ClusterRole.
fn handed_over(id: &str) -> (Lab, Value) {
    let lab = Lab::new(id);
    lab.apply(object("v1", "Namespace", "$"));
    lab.apply(role("$-record", json!([])));
    let owners = json!({"metadata": {"ownerReferences": [owner_reference(&lab, "cr $-record")]}});
    let release = [crd("Widget"), setting("$/settings", "one")];
    for object in &release {
        let owned = with(object.clone(), owners.clone());
        lab.send("PATCH", &reference(object), "?fieldManager=former-installer", "apply-patch+yaml", &owned).unwrap();
    }
    (lab, adopting(release))
}

#[test]
fn adopted_objects_outlive_the_former_installers_record() {
    let (lab, spec) = handed_over("handed");
    eventually(|| lab.try_apply(&widget("one", json!({"size": 1}))));
    create_below(&lab, "cr $-record", blank("$/left-behind"));
    let uids = || [WIDGETS, WIDGET, "cm $/settings"].map(|reference| lab.uid(reference));
    let before = uids();
    lab.install("$", spec);
    assert_detached(&lab, &[WIDGETS, "cm $/settings"]);
    lab.delete("cr $-record");
    lab.await_gone("cm $/left-behind");
    assert_eq!(uids(), before);
}

#[test]
fn the_plan_of_an_adoption_names_the_former_manager_and_owner() {
    let (lab, spec) = handed_over("handedplan");
    let plan = lab.cli("plan -f -", &lab.manifest("$", spec).to_string()).ok();
    assert_has(&plan, &["Adopt", "former-installer", &lab.fill("$-record")]);
}

const ENV: &str = "/spec/template/spec/containers/0/env";

fn with_env(name: &str, env: &[&Value]) -> Value {
    let mut workload = deployment(name, "a:1");
    workload["spec"]["template"]["spec"]["containers"][0]["env"] = json!(env);
    workload
}

#[test]
fn adoption_removes_undeclared_fields_whatever_their_manager_is_called() {
    let lab = Lab::new("anymanager");
    lab.apply(object("v1", "Namespace", "$"));
    let (stays, old) = (json!({"name": "STAYS", "value": "1"}), json!({"name": "OLD", "value": "1"}));
    let [applied, created] = ["$/applied", "$/created"].map(|name| with_env(name, &[&stays, &old]));
    lab.send("PATCH", "deploy $/applied", "?fieldManager=argocd-controller", "apply-patch+yaml", &applied).unwrap();
    lab.send("POST", "deploy $/", "?fieldManager=home-made", "json", &created).unwrap();
    lab.install("$", adopting(["applied", "created"].map(|name| with_env(name, &[&stays]))));
    for reference in ["deploy $/applied", "deploy $/created"] {
        assert_eq!(lab.get(reference).pointer(ENV), Some(&json!([stays])), "{reference}");
    }
}

#[test]
fn later_revisions_may_drop_and_reshape_the_fields_of_a_former_manager() {
    let lab = Lab::new("inherited");
    lab.apply(object("v1", "Namespace", "$"));
    let (token, old) = (json!({"name": "TOKEN", "value": "plain"}), json!({"name": "OLD", "value": "1"}));
    let running = with_env("$/app", &[&token, &old]);
    lab.send("PATCH", "deploy $/app", "?fieldManager=kustomize-controller", "apply-patch+yaml", &running).unwrap();
    let before = lab.get("deploy $/app")["spec"].clone();
    lab.install("$", adopting([running]));
    assert_eq!(lab.get("deploy $/app")["spec"], before, "no pod restarts");
    let moved = json!({"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "token"}}});
    for variable in [token, moved] {
        lab.install("$", adopting([with_env("$/app", &[&variable])]));
        assert_eq!(lab.get("deploy $/app").pointer(ENV), Some(&json!([variable])));
    }
}

const COPIES: [&str; 2] = ["widgets.$.test/v1 $/copy", "cm $/copy"];

fn originals() -> [Value; 3] {
    [crd("Widget"), widget("one", json!({"size": 1})), setting("settings", "one")]
}

/// A lab in which a user has made `COPIES` from what `kubectl get` prints of two declared objects.
fn copied(id: &str) -> Lab {
    let lab = Lab::new(id);
    lab.install("$", inline(originals()));
    for (original, collection) in [(WIDGET, "widgets.$.test/v1 $/"), ("cm $/settings", "cm $/")] {
        let renamed =
            json!({"metadata": {"name": "copy", "uid": null, "resourceVersion": null, "managedFields": null}});
        lab.send("POST", collection, "?fieldManager=kubectl-create", "json", &with(lab.get(original), renamed))
            .unwrap();
    }
    lab
}

/// Runs `change` while Windlass is down and has lost its inventories and stored revisions.
fn without_records(lab: &mut Lab, change: impl FnOnce(&Lab)) {
    lab.process = None;
    lab.send("DELETE", "secret $-sys/", "?labelSelector=windlass.dev/installation", "json", &Value::Null).unwrap();
    change(lab);
    lab.start();
}

#[test]
fn a_copy_of_a_declared_object_is_neither_pruned_nor_uninstalled() {
    let lab = copied("copies");
    lab.install("$", with(inline([crd("Widget")]), json!({"deletionPolicy": "KeepCRDs"})));
    assert!(!lab.exists(WIDGET) && !lab.exists("cm $/settings"));
    lab.uninstall("$");
    assert_alive(&lab, &COPIES);
}

#[test]
fn a_copy_is_not_pruned_once_the_inventory_is_rebuilt() {
    let mut lab = copied("copyprune");
    without_records(&mut lab, |lab| lab.declare("$", inline([crd("Widget")])));
    lab.ready("$");
    assert!(!lab.exists(WIDGET) && !lab.exists("cm $/settings"));
    assert_alive(&lab, &COPIES);
}

#[test]
fn a_copy_counts_as_the_users_in_an_uninstall_without_the_inventory() {
    let mut lab = copied("copyremove");
    without_records(&mut lab, |lab| lab.delete("cinst $"));
    until("the uninstall waits or ends", || {
        let installation = lab.get("cinst $");
        installation.is_null() || installation["status"]["conditions"][0]["reason"] == "CustomResourcesRemain"
    });
    assert_alive(&lab, &COPIES);
    lab.reaches("$", "Terminating CustomResourcesRemain", &["$/copy"]);
    lab.edit("$", json!({"deletionPolicy": "KeepCRDs"}));
    lab.await_gone("cinst $");
    assert!(lab.exists(WIDGET) && !lab.exists("cm $/settings"));
    assert_alive(&lab, &COPIES);
}

fn a_copy_must_be_adopted(id: &str, name: &str, objects: impl IntoIterator<Item = Value>) {
    let lab = copied(id);
    lab.declare(name, inline(objects.into_iter().chain([setting("copy", "declared")])));
    refused(&lab, name, "Failed Conflict", &["ConfigMap $/copy"]);
    assert_eq!(lab.get("cm $/copy")["data"]["value"], "one");
    lab.edit(name, json!({"adopt": true}));
    lab.ready(name);
    assert_eq!(lab.get("cm $/copy")["data"]["value"], "declared");
}

#[test]
fn a_copy_under_a_name_that_a_later_revision_declares_must_be_adopted() {
    a_copy_must_be_adopted("copylater", "$", originals());
}

#[test]
fn a_copy_under_a_name_that_another_installation_declares_must_be_adopted() {
    a_copy_must_be_adopted("copyother", "$-other", []);
}

/// Gives up on an uninstall that waits for a finalizer on `stuck`, and applies the same spec again.
fn reinstalls_after_a_hang_at(id: &str, stuck: &str) {
    let lab = Lab::new(id);
    let spec = with(widgets("w:1"), inline([widget("one", json!({})), setting("settings", "one")]));
    let (counts, owned) = (lab.install("$", spec.clone())["objects"].clone(), lab.owned_by("$"));
    lab.merge_as("operator", stuck, json!({"metadata": {"finalizers": ["test.dev/slow"]}}));
    lab.delete("cinst $");
    lab.reaches("$", "Terminating Progressing", &["test.dev/slow"]);
    lab.merge("cinst $", json!({"metadata": {"finalizers": null}}));
    lab.await_gone("cinst $");
    lab.declare("$", spec);
    lab.merge_as("operator", stuck, json!({"metadata": {"finalizers": null}}));
    assert_eq!(lab.ready("$")["objects"], counts);
    assert_eq!(lab.owned_by("$"), owned);
    assert_alive(&lab, &[WIDGETS, WIDGET, "deploy $/app", "cm $/settings"]);
}

#[test]
fn the_same_spec_brings_everything_back_after_an_uninstall_was_given_up_at_its_start() {
    reinstalls_after_a_hang_at("hangearly", WIDGET);
}

#[test]
fn the_same_spec_brings_everything_back_after_an_uninstall_was_given_up_at_its_end() {
    reinstalls_after_a_hang_at("hanglate", "cm $/settings");
}
