//! What a prune and an uninstall leave, and what they wait for.

use super::*;

#[test]
fn a_prune_leaves_what_others_wrote_or_marked_and_the_installation_takes_it_back() {
    let lab = Lab::new("leaves");
    let all = || {
        inline([
            blank("stays"),
            setting("plain", "a"),
            setting("written", "a"),
            annotated(blank("flux"), "kustomize.toolkit.fluxcd.io/prune", "disabled"),
            annotated(blank("argo"), "argocd.argoproj.io/sync-options", "Validate=false,Prune=false"),
            claim("data"),
        ])
    };
    lab.install("$", all());
    lab.merge_as("operator", "cm $/written", json!({"data": {"state": "theirs"}}));
    let uids = || ["cm $/written", "cm $/flux", "cm $/argo", "pvc $/data"].map(|reference| lab.uid(reference));
    let before = uids();
    lab.install("$", inline([blank("stays")]));
    assert_eq!((uids(), lab.exists("cm $/plain")), (before.clone(), false));
    lab.install("$", all());
    lab.uninstall("$");
    lab.assert_clean("$");
    lab.install("$", all());
    assert_eq!((uids(), &lab.get("cm $/written")["data"]["state"]), (before, &json!("theirs")));
}

#[test]
fn a_declared_resource_that_owns_data_is_released() {
    let lab = Lab::new("ownsdata");
    let spec = |names: &[&str]| {
        with(widgets("a:1"), inline(names.iter().map(|name| widget(name, json!({}))).chain([blank("other")])))
    };
    lab.install("$", spec(&["one", "two", "three"]));
    for (owner, set) in [(WIDGET, "first"), ("widgets.$.test/v1 $/three", "third")] {
        create_below(&lab, owner, blank(&format!("$/{set}")));
        create_below(&lab, &format!("cm $/{set}"), claim(&format!("$/{set}")));
    }
    lab.install("$", spec(&["three"]));
    assert!(lab.exists(WIDGET) && !lab.exists("widgets.$.test/v1 $/two"));
    lab.await_event("$", "Released", "Widget $/one stays, because it owns data");
    lab.delete("cinst $");
    lab.reaches("$", "Terminating CustomResourcesRemain", &["2 widgets.$.test"]);
    assert!(lab.exists("widgets.$.test/v1 $/three") && lab.exists("deploy $/app"));
}

#[test]
fn keeping_the_crds_keeps_their_declared_objects() {
    let lab = Lab::new("keepsall");
    let spec = with(widgets("a:1"), inline([widget("one", json!({}))]));
    lab.install("$", with(spec.clone(), json!({"deletionPolicy": "KeepCRDs"})));
    let uid = lab.uid(WIDGET);
    lab.uninstall("$");
    assert!(!lab.exists("deploy $/app"));
    lab.install("$", spec);
    assert_eq!(lab.uid(WIDGET), uid);
}

#[test]
fn what_a_workload_uses_is_not_pruned_and_is_repaired() {
    let lab = Lab::new("stillused");
    let app = app_with("a:1", mounting("db"));
    let theirs = json!({"spec": {"template": {"spec": {"volumes": [{"name": "a", "configMap": {"name": "lent"}}]}}}});
    lab.install("$", inline([app.clone(), secret("db", json!({"password": "first"})), blank("lent")]));
    lab.apply(with(deployment("$/theirs", "a:1"), theirs));
    lab.install("$", inline([app]));
    assert!(lab.exists("cm $/lent"));
    lab.delete("secret $/db");
    assert_eq!(value_of(&lab, "db", "password"), "first");
    set_by_hand(&lab, "db", "password", "second");
    lab.await_passes("deploy $/app");
    lab.install("$", inline([deployment("app", "a:2")]));
    assert_eq!(value_of(&lab, "db", "password"), "second");
}

#[test]
fn a_hooks_secret_that_a_workload_reads_is_repaired_and_goes_with_the_installation() {
    let lab = Lab::new("hookmade");
    let spec = |word: &str| {
        let login = hook(secret("login", json!({"word": word})), "pre-install,pre-upgrade", None);
        with(inline([app_with("a:1", mounting("login")), login]), json!({"hooks": "Run"}))
    };
    lab.install("$", spec("first"));
    lab.install("$", spec("second"));
    assert_eq!(value_of(&lab, "login", "word"), "second");
    lab.delete("secret $/login");
    assert_eq!(value_of(&lab, "login", "word"), "second");
    lab.uninstall("$");
    assert!(!lab.exists("secret $/login"));
}

#[test]
fn a_blank_key_keeps_what_kubectl_fills_in() {
    let lab = Lab::new("blankkey");
    let spec = |user: &str| inline([secret("db", json!({"password": "", "user": user})), deployment("app", "a:1")]);
    lab.install("$", spec("a"));
    set_by_hand(&lab, "db", "password", "filled");
    lab.await_passes("deploy $/app");
    for user in ["b", "c"] {
        lab.install("$", spec(user));
    }
    lab.uninstall("$");
    assert_eq!([value_of(&lab, "db", "password"), value_of(&lab, "db", "user")], ["filled", "c"]);
}

#[test]
fn an_uninstall_waits_for_the_objects_of_a_crd_that_stays() {
    let lab = Lab::new("keptcrd");
    lab.install("$", operator(annotated(crd("Widget"), "helm.sh/resource-policy", "keep"), "app", "a:1"));
    lab.apply(widget("one", json!({})));
    lab.delete("cinst $");
    lab.reaches("$", "Terminating CustomResourcesRemain", &["$/one"]);
    assert!(lab.exists("deploy $/app"));
    lab.delete(WIDGET);
    lab.await_gone("cinst $");
    assert!(lab.exists(WIDGETS));
}

#[test]
fn an_uninstall_waits_for_the_users_of_its_driver() {
    let lab = Lab::new("driver");
    let driver = with(object("storage.k8s.io/v1", "CSIDriver", "$.test"), json!({"spec": {}}));
    lab.install("$", inline([driver, deployment("app", "a:1")]));
    let csi = json!({"driver": "$.test", "volumeHandle": "a"});
    let spec =
        json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "$", "csi": csi});
    lab.apply(with(object("v1", "PersistentVolume", "$"), json!({"spec": spec})));
    lab.delete("cinst $");
    lab.reaches("$", "Terminating CustomResourcesRemain", &["1 persistentvolumes of CSIDriver $.test"]);
    assert!(lab.exists("deploy $/app"));
    lab.kubectl("delete pv $ --wait=false", "").ok();
    drop(lab.kubectl(r#"patch pv $ --type=merge -p {"metadata":{"finalizers":null}}"#, ""));
    lab.await_gone("cinst $");
}

#[test]
fn an_adopted_crd_is_released() {
    let lab = Lab::new("adoptedcrd");
    lab.apply(crd("Widget"));
    lab.install("$", json!({"crds": [crd("Widget"), crd("Gadget")], "adopt": true}));
    lab.install("$", json!({"crds": [crd_serving("Widget", &["v1", "v2"]), crd("Gadget")]}));
    lab.uninstall("$");
    assert!(lab.exists(WIDGETS) && !lab.exists("crd gadgets.$.test"));
}

fn hooked(objects: impl IntoIterator<Item = Value>) -> Value {
    with(inline(objects), json!({"hooks": "Run"}))
}

#[test]
fn a_delete_hook_does_not_run_once_a_changed_policy_leaves_data() {
    let lab = Lab::new("softened");
    let hooks = [hook(held(job("stop", "j:1")), "pre-delete", None), hook(job("wipe", "j:1"), "post-delete", None)];
    lab.install("$", with(hooked(hooks.into_iter().chain([claim("data")])), json!({"deletionPolicy": "Cascade"})));
    lab.delete("cinst $");
    lab.reaches("$", "Terminating Progressing", &["Job $/stop"]);
    lab.edit("$", json!({"deletionPolicy": "IfUnused"}));
    lab.await_gone("cinst $");
    assert!(lab.exists("pvc $/data") && !changes(&lab, WINDLASS, 0).contains(&"create jobs wipe".into()));
}

#[test]
fn neither_an_uninstall_nor_another_hook_passes_a_job_that_is_at_work() {
    let lab = Lab::new("stillbusy");
    let spec = |image: &str, timeout: &str| {
        let hooks =
            [hook(held(job("migrate", image)), "pre-upgrade", None), hook(job("undo", image), "pre-rollback", None)];
        with(
            hooked(hooks.into_iter().chain([deployment("app", image)])),
            json!({"timeout": timeout, "onFailure": "Rollback"}),
        )
    };
    let finish =
        || lab.merge("job $/migrate", json!({"metadata": {"annotations": {"simulator.windlass.dev/hold": null}}}));
    lab.install("$", spec("a:1", "10m"));
    lab.declare("$", spec("a:2", "1s"));
    until("the rollback waits", || {
        text(&lab.get("cinst $")["status"]["conditions"][0]["message"]).contains("hooks wait for")
    });
    assert!(!lab.exists("job $/undo"));
    lab.edit("$", json!({"timeout": "10m"}));
    finish();
    lab.reaches("$", "Failed RolledBack", &[]);

    lab.declare("$", spec("a:3", "10m"));
    lab.reaches("$", "Upgrading Progressing", &["Job $/migrate: still running"]);
    lab.delete("cinst $");
    lab.reaches("$", "Terminating Progressing", &["Job $/migrate is at work"]);
    finish();
    lab.await_gone("cinst $");
}

#[test]
fn an_uninstall_leaves_what_the_workload_of_another_operator_uses() {
    let lab = Lab::new("operand");
    lab.install("$", inline([secret("db", json!({"a": "b"})), blank("unused")]));
    lab.apply(blank("$/cluster"));
    create_below(&lab, "cm $/cluster", with(app_with("a:1", mounting("db")), json!({"metadata": {"namespace": "$"}})));
    lab.uninstall("$");
    assert!(lab.exists("secret $/db") && !lab.exists("cm $/unused"));
}

/// Widgets have a conversion webhook, and the release has a delete hook.
fn unserved(schema: Value, served: bool, rest: Value) -> Value {
    let client = json!({"service": {"namespace": "$", "name": "convert"}});
    let conversion =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    let widgets = crd_of("Widget", [with(version("v1", true, schema), json!({"served": served}))]);
    let widgets = with(widgets, json!({"spec": {"conversion": conversion}}));
    let wipe = hook(job("wipe", "a:1"), "pre-delete", None);
    let objects = inline([widgets, crd("Gadget"), deployment("app", "a:1"), service("convert", 443), wipe]);
    with(with(objects, json!({"hooks": "Run"})), rest)
}

#[test]
fn a_crd_that_serves_no_version_keeps_its_objects_and_holds_up_no_snapshot_and_no_uninstall() {
    let lab = Lab::new("unserved");
    lab.install("$", unserved(sized(), true, json!({})));
    let uid = lab.apply(widget("one", json!({})))["metadata"]["uid"].take();
    for policy in ["IfUnused", "Cascade"] {
        lab.install("$", unserved(sized(), false, json!({"deletionPolicy": policy})));
        if policy == "Cascade" {
            lab.apply(object(&lab.fill("$.test/v1"), "Gadget", "$/saved"));
            assert_has(&lab.cli("snapshot $", "").stderr, &["lacks any widgets."]);
        }
        let plan = lab.cli("uninstall $ --dry-run", "").ok();
        assert_has(&plan, &["it serves no version", "stays, and may have objects"]);
        let mark = lab.plane.audit_end();
        lab.uninstall("$");
        assert!(!writes(&lab.requests_on(&lab.plane, WINDLASS, mark)).iter().any(|write| write.contains("jobs")));
        assert!(lab.exists(WIDGETS) && !lab.exists("crd gadgets.$.test") && !lab.exists("deploy $/app"));
    }
    lab.install("$", unserved(sized(), true, json!({})));
    assert_eq!(lab.get(WIDGET)["metadata"]["uid"], uid);
}

#[test]
fn a_crd_that_serves_no_version_changes_only_by_force_and_stays_guarded_once_it_is_dropped() {
    let lab = Lab::new("retired");
    lab.install("$", unserved(sized(), false, json!({})));
    lab.declare("$", unserved(json!({}), false, json!({})));
    let status = lab.reaches("$", "Failed UnsafeCRDChange", &["it serves no version", "forceRevision"]);
    lab.edit("$", json!({"forceRevision": status["plan"]["revision"]}));
    lab.ready("$");
    lab.install("$", inline([blank("other")]));
    assert_eq!(lab.get(WIDGETS)["metadata"]["labels"]["windlass.dev/managed"], "true");
}
