//! An installation that names an account can do what that account can, and no more.

use crate::support::*;

const ALL: &[&str] = &["*"];

/// A lab whose account `$/installer` holds `rules` in namespace `$`.
fn tenant(id: &str, rules: Value) -> Lab {
    let lab = Lab::new(id);
    lab.apply(object("v1", "Namespace", "$"));
    lab.apply(object("v1", "ServiceAccount", "$/installer"));
    grant(&lab, "$/base", rules);
    lab
}

fn grant(lab: &Lab, name: &str, rules: Value) {
    lab.apply(role(name, rules));
    lab.apply(binding(
        name,
        if name.contains('/') { "Role" } else { "ClusterRole" },
        name.rsplit('/').next().unwrap(),
        "$/installer",
    ));
}

fn scoped(spec: Value) -> Value {
    with(spec, json!({"serviceAccount": {"namespace": "$", "name": "installer"}}))
}

#[test]
fn a_missing_right_installs_nothing_until_it_is_granted_and_crds_need_none() {
    let lab = tenant("scoped", json!([rule("apps", &["deployments"], ALL)]));
    lab.declare("$", scoped(inline([crd("Widget"), deployment("app", "a:1"), service("web", 80)])));
    lab.reaches("$", "Installing Forbidden", &["$/installer", "create services \"web\" in namespace $"]);
    assert_eq!(lab.owned_by("$"), [""; 0]);
    grant(&lab, "$/more", json!([rule("", &["services"], ALL)]));
    lab.ready("$");
    assert!(lab.exists(WIDGETS));
    lab.uninstall("$");
    lab.assert_clean("$");
    assert!(!lab.exists(WIDGETS));
}

#[test]
fn no_right_is_gained_through_rules_or_a_set() {
    let lab = tenant(
        "escalate",
        json!([rule("*", ALL, &["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"])]),
    );
    let base = [
        rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["get", "list", "watch"]),
        rule("", &["events"], ALL),
        rule("events.k8s.io", &["events"], ALL),
    ];
    grant(&lab, "$-base", json!(base));
    grant(
        &lab,
        "$-rbac",
        json!([rule(
            "rbac.authorization.k8s.io",
            &["clusterroles", "clusterrolebindings"],
            &["get", "create", "patch", "delete"]
        )]),
    );
    let controller = || scoped(json!({"controllers": [{"name": "app", "image": "a:1"}]}));
    lab.declare("$", controller());
    lab.reaches("$", "Installing Forbidden", &["bind clusterroles.rbac.authorization.k8s.io \"$\""]);
    grant(
        &lab,
        "$-bind",
        json!([with(rule("rbac.authorization.k8s.io", &["clusterroles"], &["bind"]), json!({"resourceNames": ["$"]}))]),
    );
    lab.ready("$");

    let widen = json!([{"target": {"kind": "ClusterRole", "name": "$"}, "patch": [{"op": "add", "path": "/aggregationRule/clusterRoleSelectors/-", "value": {}}]}]);
    for (spec, cause) in [
        (json!({"rbac": {"rules": [rule("", &["secrets"], &["list"])]}}), "attempting to grant"),
        (json!({"patches": widen}), "aggregationRule"),
        (json!({"rbac": {"set": "cluster-admin"}, "adopt": true}), "cluster-admin"),
        (inline([binding("$-admin", "ClusterRole", "cluster-admin", "$/$")]), "attempting to grant"),
    ] {
        lab.declare("$", with(controller(), spec));
        lab.reaches("$", "Upgrading Forbidden", &[cause]);
        assert!(!lab.allows("$:$", "list", "secrets") && !lab.allows("$:cluster-admin", "list", "secrets"));
    }
}

#[test]
fn no_right_is_gained_through_adoption_cascade_or_a_named_secret() {
    let lab = tenant("reach", json!([rule("", &["secrets", "configmaps"], ALL)]));
    lab.apply(crd("Gadget"));
    lab.apply(config_map("$-sys/private", json!({"a.yaml": config_map("a", json!({})).to_string()})));
    lab.apply(registry_secret("$-sys/private", "registry.test", "a"));
    for (spec, cause) in [
        (json!({"crds": [crd("Gadget")], "adopt": true}), "cannot patch resource \"customresourcedefinitions\""),
        (
            with(inline([config_map("$-sys/private", json!({}))]), json!({"adopt": true})),
            "configmaps \"private\" in namespace $-sys",
        ),
        (json!({"sources": [{"configMap": {"name": "private"}}]}), "get configmaps \"private\""),
        (json!({"imagePullSecrets": [{"name": "private"}]}), "get secrets \"private\""),
        (
            json!({"sources": [{"oci": {"reference": "127.0.0.1:1/a:1", "secret": "private"}}]}),
            "get secrets \"private\"",
        ),
    ] {
        lab.declare("$", scoped(spec));
        lab.reaches("$", "Installing Forbidden", &[cause]);
        assert_eq!(lab.owned_by("$"), [""; 0]);
    }
    lab.install("$", scoped(json!({"crds": [crd("Widget")], "deletionPolicy": "Cascade"})));
    lab.apply(widget("one", json!({})));
    lab.delete("cinst $");
    lab.reaches("$", "Terminating Forbidden", &["cannot delete", "widgets"]);
    assert!(
        lab.get(WIDGET)["metadata"]["deletionTimestamp"].is_null()
            && lab.get(WIDGETS)["metadata"]["deletionTimestamp"].is_null()
    );
}

#[test]
fn an_account_that_is_deleted_midway_is_named_and_not_hammered() {
    let lab = tenant("midway", json!([rule("*", ALL, ALL)]));
    lab.declare("$", scoped(inline([held(deployment("app", "a:1"))])));
    lab.reaches("$", "Installing Progressing", &["Deployment $/app"]);
    lab.delete("sa $/installer");
    lab.delete("deploy $/app");
    lab.reaches("$", "Installing Forbidden", &["ServiceAccount $/installer does not exist"]);
    // A hot loop would make hundreds of attempts while another installation goes through its whole life.
    let attempts = || lab.metric(r#"windlass_reconciles_total{result="error"}"#);
    let before = attempts();
    lab.install("$-other", operator(crd("Widget"), "other", "w:1"));
    lab.uninstall("$-other");
    assert!(attempts() - before < 15.0);
    lab.delete("cinst $");
    lab.await_gone("cinst $");
}

#[test]
fn the_admission_policy_holds_authors_to_accounts_that_they_may_impersonate() {
    let lab = Lab::stopped(Plane::start(), "authors");
    lab.kubectl(&format!("apply -f {}", project("deploy/admission-policy.yaml").display()), "").ok();
    lab.apply(object("v1", "Namespace", "$"));
    grant(
        &lab,
        "$-author",
        json!([
            rule("windlass.dev", ALL, ALL),
            with(rule("", &["serviceaccounts"], &["impersonate"]), json!({"resourceNames": ["installer"]}))
        ]),
    );
    let as_author = |verb: &str, object: Value| {
        lab.kubectl(&format!("--as system:serviceaccount:$:installer {verb} -f -"), &object.to_string())
    };
    until("the policy is in force", || {
        as_author("apply --dry-run=server", lab.manifest("$", json!({}))).stderr.contains("no spec.serviceAccount")
    });
    as_author("apply", lab.manifest("$", json!({"serviceAccount": {"namespace": "$", "name": "another"}})))
        .fails("impersonate");
    as_author("apply", lab.manifest("$", scoped(json!({"cluster": "edge"})))).fails("spec.cluster");
    as_author(
        "apply",
        lab.resource("FleetInstallation", "$", json!({"template": scoped(json!({"namespace": "$"})), "placement": {}})),
    )
    .fails("cluster admin");
    as_author("apply", lab.manifest("$", scoped(json!({"claims": ["a.test"]})))).fails("spec.claims");
    lab.declare("$", scoped(json!({"claims": ["a.test"]})));
    as_author("apply", lab.manifest("$", scoped(json!({"claims": ["a.test"], "timeout": "1m"})))).ok();
    as_author("apply", lab.manifest("$", scoped(json!({})))).ok();
    as_author("delete", lab.manifest("$", json!({}))).ok();
    lab.declare("$", json!({}));
    as_author("apply", lab.manifest("$", scoped(json!({})))).fails("no spec.serviceAccount");
    as_author("delete", lab.manifest("$", json!({}))).fails("no spec.serviceAccount");
}

#[test]
fn a_crd_is_no_longer_its_creators_to_change_once_another_relies_on_it() {
    let lab = tenant("creator", json!([]));
    let wider =
        crd_of("Widget", [version("v1", true, with(sized(), json!({"properties": {"weight": {"type": "integer"}}})))]);
    lab.install("$", scoped(json!({"crds": [crd("Widget")]})));
    lab.install("$-other", json!({"crds": [crd("Widget")]}));
    let before = lab.get(WIDGETS)["spec"].clone();
    lab.declare("$", scoped(json!({"crds": [wider]})));
    lab.reaches("$", "Upgrading Forbidden", &["cannot list resource \"widgets\""]);
    grant(&lab, "$-list", json!([rule("$.test", &["widgets"], &["list"])]));
    lab.reaches("$", "Upgrading Forbidden", &["cannot patch resource \"customresourcedefinitions\""]);
    assert_eq!(lab.get(WIDGETS)["spec"], before);
    grant(&lab, "$-patch", json!([rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["get", "patch"])]));
    lab.ready("$");
    assert_ne!(lab.get(WIDGETS)["spec"], before);
}

#[test]
fn an_uninstall_that_lacks_a_right_deletes_nothing_as_its_dry_run_says() {
    let rules =
        json!([rule("apps", &["deployments"], ALL), rule("batch", &["jobs"], ALL), rule("", &["configmaps"], ALL)]);
    let lab = tenant("rightless", rules.clone());
    let kept = with(config_map("kept", json!({})), json!({"metadata": {"annotations": {"windlass.dev/keep": "true"}}}));
    let objects = [crd("Widget"), deployment("app", "a:1"), kept, hook(job("last", "j:1"), "post-delete", None)];
    lab.install("$", scoped(with(inline(objects), json!({"hooks": "Run"}))));
    lab.apply(role("$/base", json!([rule("apps", &["deployments"], &["get", "patch"])])));
    let dry_run = |policy: &str| lab.cli(&format!("uninstall $ --policy {policy} --dry-run"), "").stdout;
    until("the dry run names the right", || dry_run("IfUnused").contains("delete deployments"));
    assert_has(&dry_run("IfUnused"), &["It waits first", "create jobs", "patch configmaps"]);
    let orphaning = dry_run("Orphan");
    assert!(orphaning.contains("Deployment") && !orphaning.contains("It waits"), "{orphaning}");

    lab.delete("cinst $");
    lab.reaches("$", "Terminating Forbidden", &["delete deployments", "windlass undelete"]);
    assert!(lab.exists(WIDGETS) && lab.get(WIDGETS)["metadata"]["deletionTimestamp"].is_null());
    grant(&lab, "$/more", rules);
    lab.await_gone("cinst $");
    lab.assert_clean("$");
}
