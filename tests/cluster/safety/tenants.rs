//! A tenant's CRD gives it no reach into other namespaces, and no hold on other operators.

use super::*;

const FOREIGN: &str = "widgets.$.test/v1 $-elsewhere/payroll";

fn scoped(crd: Value) -> Value {
    json!({"crds": [crd], "serviceAccount": {"namespace": "$", "name": "installer"}})
}

/// A tenant has installed the Widget CRD, and someone else keeps `FOREIGN` in a namespace that the tenant cannot read.
fn with_a_foreign_widget(id: &str) -> Lab {
    let lab = namespace_admin(id);
    lab.install("$", scoped(crd("Widget")));
    lab.apply(object("v1", "Namespace", "$-elsewhere"));
    lab.apply(with(widget("payroll", json!({"colour": "hunter2"})), json!({"metadata": {"namespace": "$-elsewhere"}})));
    lab
}

/// Gives the tenant these rights on the Widgets of all namespaces.
fn grant_on_widgets(lab: &Lab, verbs: &[&str]) {
    lab.apply(role("$-widgets", json!([rule("$.test", &["widgets"], verbs)])));
    lab.apply(binding("$-widgets", "ClusterRole", "$-widgets", "$/installer"));
    until("the rights hold", || verbs.iter().all(|verb| lab.allows("$:installer", verb, "widgets.$.test")));
}

fn colour_becomes(schema: Value) -> Value {
    crd_of("Widget", [version("v1", true, with(sized(), json!({"properties": {"colour": schema}})))])
}

/// Asserts that neither the status nor an Event tells anything of `FOREIGN`.
#[track_caller]
fn assert_nothing_leaks(lab: &Lab, status: &Value) {
    let events =
        lab.send("GET", "event default/", "?fieldSelector=involvedObject.name=$", "json", &Value::Null).unwrap();
    for shown in [status.to_string(), events.to_string()] {
        for secret in ["hunter2", "payroll", "elsewhere"] {
            assert!(!shown.contains(secret), "{secret} is in: {shown}");
        }
    }
}

fn is_forbidden_or(reason: &str, state: &str) -> bool {
    state.ends_with("Forbidden") || state.ends_with(reason)
}

#[test]
fn the_data_check_shows_a_tenant_only_what_it_may_list() {
    let lab = with_a_foreign_widget("peeking");
    let tighter = scoped(colour_becomes(json!({"pattern": "^red"})));
    lab.declare("$", tighter.clone());
    assert_nothing_leaks(&lab, &await_refusal(&lab, "$", |state, _| is_forbidden_or("UnsafeCRDChange", state)));
    refused(&lab, "$", "Upgrading Forbidden", &["list", "widgets"]);
    grant_on_widgets(&lab, &["get", "list", "watch"]);
    lab.reaches("$", "Failed UnsafeCRDChange", &["Widget $-elsewhere/payroll"]);
}

#[test]
fn a_tenant_cannot_force_away_the_fields_of_objects_that_it_may_not_list() {
    let lab = with_a_foreign_widget("erasing");
    // The account is no part of a revision, so an admin's plan names the one to force.
    let unscoped = lab.manifest("$", json!({"crds": [colour_becomes(Value::Null)]}));
    let plan = lab.cli("plan -f - -o json", &unscoped.to_string()).fails("UnsafeCRDChange");
    let revision = &serde_json::from_str::<Value>(&plan).unwrap()["installations"][0]["revision"];
    lab.declare("$", with(scoped(colour_becomes(Value::Null)), json!({"forceRevision": revision})));
    assert_nothing_leaks(&lab, &refused(&lab, "$", "Upgrading Forbidden", &["widgets"]));
    assert_eq!(lab.get(FOREIGN)["spec"]["colour"], "hunter2");
}

#[test]
fn a_tenant_migrates_only_objects_that_it_may_rewrite() {
    let lab = with_a_foreign_widget("rewriting");
    let before = lab.version(FOREIGN);
    grant_on_widgets(&lab, &["get", "list", "watch"]);
    lab.declare("$", scoped(crd_serving("Widget", &["v2", "v1"])));
    refused(&lab, "$", "Upgrading Forbidden", &["patch", "widgets"]);
    assert_eq!(lab.version(FOREIGN), before);
    grant_on_widgets(&lab, &["get", "list", "watch", "patch"]);
    lab.ready("$");
    assert_eq!(lab.get(WIDGETS)["status"]["storedVersions"], json!(["v2"]));
}

#[test]
fn a_tenants_waiting_uninstall_names_no_object_that_it_may_not_list() {
    let lab = with_a_foreign_widget("counting");
    lab.delete("cinst $");
    assert_nothing_leaks(&lab, &await_refusal(&lab, "$", |state, _| is_forbidden_or("CustomResourcesRemain", state)));
    assert_alive(&lab, &[WIDGETS, FOREIGN]);
}

/// The Widget CRD in another group, with the annotation that the API server demands in Kubernetes' own.
fn crd_in(group: &str) -> Value {
    let metadata = json!({"name": format!("widgets.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, a test"}});
    with(crd("Widget"), json!({"metadata": metadata, "spec": {"group": group}}))
}

#[test]
fn a_tenant_cannot_make_a_crd_in_a_group_of_kubernetes_or_windlass() {
    let lab = namespace_admin("reserved");
    for group in ["$.k8s.io", "$.kubernetes.io", "windlass.dev", "$.scratch.windlass.dev"] {
        lab.declare("$", scoped(crd_in(group)));
        await_refusal(&lab, "$", |state, message| {
            is_forbidden_or("InvalidManifest", state) && message.contains(&lab.fill(group))
        });
        assert!(!lab.exists(&format!("crd widgets.{group}")));
    }
    lab.install("$", scoped(crd_in("$.x-k8s.io")));
    lab.install("$-admin", json!({"crds": [crd_in("$.k8s.io")]}));
}

/// With one version, the API server never calls the webhook.
fn converted_by(service: &str, crd: Value) -> Value {
    let webhook =
        json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": "$", "name": service}}});
    with(crd, json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}))
}

fn wider() -> Value {
    crd_of("Widget", [version("v1", true, with(sized(), json!({"properties": {"weight": {"type": "integer"}}})))])
}

/// A tenant installs `first`. Each of an admin's `copies` is then refused, and the CRD stays as it is.
fn squatted(id: &str, first: Value, copies: &[Value]) -> Lab {
    let lab = namespace_admin(id);
    lab.install("$-tenant", scoped(first));
    let before = lab.get(WIDGETS)["spec"].clone();
    for copy in copies {
        lab.declare("$", operator(copy.clone(), "app", "w:1"));
        refused(&lab, "$", "Failed Conflict", &["widgets.$.test", "$-tenant"]);
        assert!(lab.get(WIDGETS)["spec"] == before && !lab.exists("deploy $/app"));
    }
    lab
}

#[test]
fn a_live_crd_that_converts_differently_does_not_cover_another_owners_copy() {
    let lab =
        squatted("squatter", converted_by("tenant", wider()), &[crd("Widget"), converted_by("own", crd("Widget"))]);
    lab.install("$", operator(converted_by("tenant", crd("Widget")), "app", "w:1"));
}

#[test]
fn a_live_crd_that_stores_another_version_does_not_cover_another_owners_copy() {
    let copies = [crd_serving("Widget", &["v1", "v2"]), crd_serving("Widget", &["v1"])];
    let lab = squatted("storing", crd_serving("Widget", &["v2", "v1"]), &copies);
    lab.install("$", operator(crd_serving("Widget", &["v2"]), "app", "w:1"));
}

#[test]
fn a_wider_copy_does_not_take_over_the_conversion_of_another_owners_crd() {
    squatted("rerouting", crd("Widget"), &[converted_by("own", wider())]);
}
