//! Living with an operator or a platform that writes to declared objects.

use crate::support::*;

const CANARY: &str = "hook $-canary";

fn canary() -> Value {
    webhook("$-canary", "none.test", &["nothings"])
}

fn edit(lab: &Lab, manager: &str, reference: &str, operation: &str, path: &str, value: Value) {
    let patch = json!([{"op": operation, "path": path, "value": value}]);
    lab.send("PATCH", reference, &format!("?fieldManager={manager}"), "json-patch+json", &patch).unwrap();
}

/// The object, the field, its declared value, and what another controller makes of it.
fn fillings() -> [(&'static str, &'static str, Value, Value); 5] {
    let named = |names: &[&str]| Value::from_iter(names.iter().map(|name| json!({"name": name})));
    [
        ("secret $/tls", "/data/tls.crt", json!(""), json!("Y3J0")),
        ("sa $/pulls", "/imagePullSecrets", named(&["own"]), named(&["own", "platform"])),
        ("sa $/$", "/imagePullSecrets", named(&["pull"]), named(&["pull", "platform"])),
        ("hook $", "/webhooks/0/rules/0/apiVersions", json!(["*"]), json!(["v1"])),
        ("hook $", "/webhooks/0/failurePolicy", json!("Ignore"), json!("Fail")),
    ]
}

/// `note` changes every object, and none of the fields that are filled in.
fn release(note: &str, pull_secret: &str) -> Value {
    let tls = json!({"type": "kubernetes.io/tls", "data": {"tls.crt": "", "tls.key": ""}});
    let mut hook = webhook("$", "none.test", &["nothings"]);
    hook["webhooks"][0]["failurePolicy"] = "Ignore".into();
    let objects = [
        with(object("v1", "Secret", "tls"), tls),
        with(object("v1", "ServiceAccount", "pulls"), json!({"imagePullSecrets": [{"name": pull_secret}]})),
        hook,
        canary(),
    ];
    let noted = objects.map(|object| with(object, json!({"metadata": {"labels": {"note": note}}})));
    with(with(widgets(&format!("w:{note}")), inline(noted)), json!({"imagePullSecrets": [{"name": "pull"}]}))
}

#[test]
fn a_yielded_field_survives_a_repair_a_restart_and_an_unrelated_upgrade() {
    let mut lab = Lab::new("yielded");
    lab.apply(registry_secret("$-sys/pull", "registry.test", "a"));
    lab.install("$", release("one", "own"));
    for (reference, pointer, _, filled) in fillings() {
        edit(&lab, "platform", reference, "replace", pointer, filled);
    }
    let assert_filled = |lab: &Lab, after: &str| {
        lab.await_passes(CANARY);
        for (reference, pointer, _, filled) in fillings() {
            assert_eq!(lab.get(reference).pointer(pointer), Some(&filled), "{reference} after {after}");
        }
        lab.ready("$");
    };
    assert_filled(&lab, "the edit");
    let fields = ["YIELDED FIELD", "data.tls.crt", "imagePullSecrets", ".rules", ".failurePolicy", "platform"];
    eventually(|| {
        Some(lab.cli("status $", "").ok())
            .filter(|shown| fields.iter().all(|part| shown.contains(part)))
            .ok_or("not all are shown".into())
    });

    for reference in ["secret $/tls", "sa $/pulls", "hook $"] {
        lab.merge(reference, json!({"metadata": {"labels": {"note": "edited"}}}));
        lab.await_field(reference, "/metadata/labels/note", json!("one"));
    }
    assert_filled(&lab, "a repair");
    lab.start();
    assert_filled(&lab, "a restart");
    lab.install("$", release("two", "own"));
    assert_filled(&lab, "an upgrade");

    lab.install("$", release("two", "other"));
    assert_eq!(lab.get("sa $/pulls")["imagePullSecrets"], json!([{"name": "other"}]));

    lab.merge_as("platform", "sa $/pulls", json!({"imagePullSecrets": [{"name": "other"}, {"name": "platform"}]}));
    lab.await_passes(CANARY);
    let mut emptied = release("two", "other");
    emptied["sources"][0]["inline"][1]["imagePullSecrets"] = json!([]);
    lab.install("$", emptied);
    assert_eq!(lab.get("sa $/pulls")["imagePullSecrets"], Value::Null);
}

#[test]
fn the_same_edit_by_kubectl_is_repaired() {
    let lab = Lab::new("unyielded");
    lab.apply(registry_secret("$-sys/pull", "registry.test", "a"));
    lab.install("$", release("one", "own"));
    // A blank key of a Secret or a ConfigMap is anyone's to fill in.
    for (reference, pointer, declared, filled) in
        fillings().into_iter().filter(|(_, pointer, blank, _)| !pointer.starts_with("/data/") || blank != "")
    {
        edit(&lab, "kubectl-edit", reference, "replace", pointer, filled);
        lab.await_field(reference, pointer, declared);
    }
    assert!(!lab.cli("status $", "").ok().contains("YIELDED"));
}

#[test]
fn rights_a_changed_value_and_a_webhook_of_others_are_never_yielded() {
    let lab = Lab::new("unyielding");
    let mut foreign = webhook("$", "none.test", &["nothings"]);
    foreign["webhooks"][0]["clientConfig"]["service"]["namespace"] = "default".into();
    let (reader, admin) = (rule("", &["pods"], &["get"]), rule("*", &["*"], &["*"]));
    lab.install(
        "$",
        inline([
            role("$/reader", json!([reader])),
            role("$-empty", json!([])),
            binding("$/reader", "Role", "reader", "$/app"),
            config_map("settings", json!({"mode": "a"})),
            foreign,
            webhook("$-own", "none.test", &["nothings"]),
        ]),
    );
    for (reference, operation, path, value) in [
        ("role $/reader", "add", "/rules/-", admin.clone()),
        ("role $/reader", "add", "/rules/0/verbs/-", json!("delete")),
        ("cr $-empty", "add", "/rules", json!([admin])),
        ("rb $/reader", "add", "/subjects/-", json!({"kind": "User", "name": "mallory"})),
        ("cm $/settings", "replace", "/data/mode", json!("b")),
        ("hook $", "replace", "/webhooks/0/rules/0/apiVersions", json!(["v1"])),
        ("hook $-own", "replace", "/webhooks/0/clientConfig/service/namespace", json!("default")),
    ] {
        let content = || with(lab.get(reference), json!({"metadata": null}));
        let before = content();
        edit(&lab, "platform", reference, operation, path, value);
        until(&format!("{path} of {reference} is restored"), || content() == before);
    }
}

#[test]
fn an_object_that_keeps_being_deleted_is_contested_until_that_stops() {
    let lab = Lab::new("deleter");
    lab.install("$", inline([config_map("prey", json!({})), config_map("other", json!({}))]));
    for _ in 0..10 {
        lab.delete("cm $/prey");
        until("it is back", || lab.exists("cm $/prey"));
    }
    lab.delete("cm $/prey");
    lab.reaches("$", "Degraded Contested", &["ConfigMap $/prey", "keeps being deleted"]);
    lab.delete("cm $/other");
    until("the other is still repaired", || lab.exists("cm $/other"));
    lab.ready("$");
    assert_eq!(lab.metric("windlass_drift_repairs_total"), 12.0);
}

#[test]
fn admission_that_strips_a_mark_is_named() {
    let lab = Lab::on(Plane::noisy(), "stripped");
    let path = std::sync::Arc::new(parking_lot::Mutex::new(""));
    let stripped = path.clone();
    let strip = move |request: &Value| {
        let path = *stripped.lock();
        let removals =
            request["object"].pointer(path).filter(|_| !path.is_empty()).map(|_| json!({"op": "remove", "path": path}));
        json!({"allowed": true, "patchType": "JSONPatch", "patch": base64(json!(Vec::from_iter(removals)).to_string())})
    };
    let server = Server::start(reviewer(strip), Some(&IDENTITY));
    let mut hook = with(webhook("$", "", &["configmaps"]), json!({"kind": "MutatingWebhookConfiguration"}));
    hook["webhooks"][0]["clientConfig"] =
        json!({"url": format!("https://{}", server.address), "caBundle": base64(&IDENTITY.0)});
    hook["webhooks"][0]["timeoutSeconds"] = 30.into();
    lab.install("$", inline([config_map("a", json!({"n": "0"}))]));
    lab.apply(hook);
    for (round, (mark, name)) in [
        ("/metadata/labels/windlass.dev~1managed", "label windlass.dev/managed"),
        ("/metadata/annotations/windlass.dev~1digest", "annotation windlass.dev/digest"),
    ]
    .into_iter()
    .enumerate()
    {
        *path.lock() = mark;
        until("the webhook strips it", || {
            let probe = lab.merge_as("probe", "cm $/a", json!({"data": {"probe": fastrand::u32(..).to_string()}}));
            probe.pointer(mark).is_none()
        });
        lab.reaches("$", "Degraded RepairFailed", &["ConfigMap $/a", name]);
        *path.lock() = "";
        lab.ready("$");

        *path.lock() = mark;
        lab.declare("$", inline([config_map("a", json!({"n": "0"})), config_map(&format!("b{round}"), json!({}))]));
        lab.reaches("$", "Upgrading ApplyFailed", &["ConfigMap $/b", name]);
        *path.lock() = "";
        lab.ready("$");
    }
}

#[test]
fn a_pull_secret_that_another_installation_declares_is_used_as_it_is() {
    let lab = Lab::new("lent");
    lab.apply(registry_secret("$-sys/pull", "registry.test", "central"));
    lab.install("$-creds", inline([registry_secret("pull", "registry.test", "local")]));
    let before = lab.version("secret $/pull");
    lab.install("$", with(widgets("w:1"), json!({"imagePullSecrets": [{"name": "pull"}]})));
    lab.uninstall("$");
    assert_eq!(lab.version("secret $/pull"), before);
}

#[test]
fn an_aggregation_rule_that_another_manager_adds_is_removed_with_the_rights_that_it_brought() {
    let lab = Lab::new("aggregated");
    let rules = json!([rule("", &["nodes"], &["get"])]);
    lab.install("$", inline([role("$-plain", rules.clone())]));
    let selectors = json!([{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]);
    lab.merge_as("operator", "cr $-plain", json!({"aggregationRule": {"clusterRoleSelectors": selectors}}));
    lab.await_field("cr $-plain", "/aggregationRule", Value::Null);
    lab.await_field("cr $-plain", "/rules", rules);
}

#[test]
fn a_config_map_with_the_values_of_others_is_not_replaced_and_they_are_listed_after_a_lost_inventory() {
    let lab = Lab::new("immutablecm");
    let release = |a: &str| inline(["filled", "added"].map(|name| config_map(name, json!({"a": a, "cert": ""}))));
    lab.install("$", release("1"));
    lab.merge_as("operator", "cm $/filled", json!({"immutable": true, "data": {"cert": "x"}}));
    lab.merge_as("operator", "cm $/added", json!({"immutable": true, "data": {"more": "y"}}));
    let is_listed = || lab.cli("status $", "").ok().contains("data.cert");
    until("the field is listed", is_listed);
    lab.delete("secret $-sys/windlass.inventory.$");
    lab.await_event("$", "InventoryRebuilt", "");
    until("the field is listed again", is_listed);
    let refused = lab.cli("plan -f -", &lab.manifest("$", release("2")).to_string());
    assert_has(
        &(refused.stdout + &refused.stderr),
        &["immutablecm/added: data is immutable", "immutablecm/filled: data is immutable"],
    );
}
