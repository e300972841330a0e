//! `uninstall` and `undelete`.

use crate::support::*;
use std::collections::BTreeSet;

fn owned_by(lab: &Lab, owner: &str, object: Value) -> Value {
    let owner = lab.get(owner);
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]});
    lab.apply(with(object, json!({"metadata": {"ownerReferences": [reference]}})))
}

/// An operator with a user's object, and with dependents of both.
fn populate(lab: &Lab) -> Vec<String> {
    let kept = with(config_map("kept", json!({})), json!({"metadata": {"annotations": {"windlass.dev/keep": "true"}}}));
    lab.install("$", inline([crd("Widget"), deployment("app", "a:1"), service("hook", 8443), kept]));
    lab.apply(widget("one", json!({})));
    lab.apply(webhook("$-registered", "none.test", &["nothings"]));
    owned_by(lab, "deploy $/app", config_map("$/cache", json!({})));
    owned_by(lab, "cm $/cache", object("v1", "Secret", "$/data"));
    owned_by(lab, WIDGET, config_map("$/of-widget", json!({})));
    let others = [
        "deploy $/app",
        "svc $/hook",
        "cm $/kept",
        "hook $-registered",
        "cm $/cache",
        "secret $/data",
        "cm $/of-widget",
    ];
    [WIDGETS, WIDGET].iter().chain(&others).map(|reference| lab.fill(reference)).collect()
}

/// The garbage collector learns of a new kind only every 30 seconds.
fn await_collector(lab: &Lab) {
    let probe = "widgets.$.test/v1 $/probe";
    lab.apply(widget("probe", json!({})));
    lab.send("DELETE", probe, "", "json", &json!({"propagationPolicy": "Foreground"})).unwrap();
    lab.await_gone(probe);
}

#[test]
fn a_dry_run_lists_exactly_what_the_uninstall_and_the_garbage_collector_then_take() {
    for (policy, count) in [("Cascade", 9), ("KeepCRDs", 4), ("Orphan", 0)] {
        let lab = Lab::new(&format!("foreseen-{}", policy.to_lowercase()));
        let (all, before) = (populate(&lab), lab.version("cinst $"));
        if policy == "Cascade" {
            await_collector(&lab);
        }
        let foreseen: Value =
            serde_json::from_str(&lab.cli(&format!("uninstall $ --policy {policy} --dry-run -o json"), "").ok())
                .unwrap();
        let steps = items(&foreseen["installations"][0]["steps"]).iter().filter(|step| step["action"] == "Delete");
        let doomed =
            BTreeSet::from_iter(steps.filter(|step| step["kind"] != "ReplicaSet").map(|step| text(&step["name"])));
        let is_doomed = |reference: &&String| doomed.contains(reference.rsplit([' ', '/']).next().unwrap());
        let (going, staying): (Vec<&String>, Vec<&String>) = all.iter().partition(is_doomed);
        assert_eq!(going.len(), count, "{foreseen:#}");
        lab.cli(&format!("uninstall $ --policy {policy}"), "").fails("add --yes");
        assert_eq!(lab.version("cinst $"), before);

        let ran = lab.cli(&format!("uninstall $ --policy {policy} --yes"), "");
        assert!(ran.code == 0 && ran.stderr.ends_with("is uninstalled\n") && !lab.exists("cinst $"), "{}", ran.stderr);
        going.iter().for_each(|reference| lab.await_gone(reference));
        staying.iter().for_each(|reference| assert!(lab.exists(reference), "{reference} under {policy}"));
    }
}

#[test]
fn an_uninstall_says_what_it_waits_for_and_orphan_waits_for_no_dependent() {
    let lab = Lab::new("waitsfor");
    populate(&lab);
    lab.install("$-user", json!({"requires": [{"installation": "$"}]}));
    let parts = [
        "It waits first: required by waitsfor-user",
        "It waits first: 1 widgets.waitsfor.test (waitsfor/one) remain",
        "ConfigMap waitsfor/cache  # the garbage collector takes it",
        "= Keep    Secret waitsfor/data  # it may hold data",
    ];
    assert_has(&lab.cli("uninstall $ --dry-run", "").ok(), &parts);
    lab.cli("uninstall $ --yes --timeout 1s", "").fails("the uninstall has not ended");
    lab.reaches(
        "$",
        "Terminating DependentsRemain",
        &["`windlass uninstall $ --policy Orphan`", "`windlass undelete $`"],
    );
    lab.cli("uninstall $ --yes --policy orphan", "").ok();
    assert!(lab.exists("deploy $/app") && lab.exists("cinst $-user"));
}

#[test]
fn an_undelete_touches_no_object_and_keeps_the_hold_on_what_it_requires() {
    let lab = Lab::new("undone");
    lab.install("$-base", inline([config_map("base", json!({}))]));
    let spec = with(widgets("w:1"), json!({"requires": [{"installation": "$-base"}], "timeout": "1h"}));
    let history = lab.install("$", spec.clone())["history"].clone();
    lab.apply(widget("one", json!({})));
    lab.cli("undelete $", "").fails("is not being deleted");
    ["cinst $", "cinst $-base"].iter().for_each(|reference| lab.delete(reference));
    lab.reaches("$", "Terminating CustomResourcesRemain", &["`windlass undelete $`"]);
    lab.reaches("$-base", "Terminating DependentsRemain", &[]);

    let mark = lab.plane.audit_end();
    for name in ["$", "$-base"] {
        lab.cli(&format!("undelete {name}"), "").ok();
        lab.ready(name);
    }
    assert_eq!(lab.ready("$")["history"], history);
    let own = |entry: &Value| {
        let target = &entry["objectRef"];
        target["apiGroup"] == "windlass.dev"
            || target["resource"] == "events"
            || target["namespace"] == lab.fill("$-sys")
    };
    let requests = lab.plane.audit(&lab.fill("system:serviceaccount:$-sys:windlass"), mark);
    let is_write = |entry: &&Value| !["get", "list", "watch"].contains(&text(&entry["verb"]));
    assert_eq!(Vec::from_iter(requests.iter().filter(is_write).filter(|entry| !own(entry))), [&Value::Null; 0]);
    assert!(
        lab.exists("cm $/base") && lab.get("secret $-sys/windlass.inventory.$")["metadata"]["annotations"].is_null()
    );

    lab.install("$", with(spec, json!({"timeout": null})));
    assert!(lab.get("cinst $")["spec"].get("timeout").is_none(), "the applier owns its fields again");
    lab.delete(WIDGET);
    lab.uninstall("$");
    lab.assert_clean("$");
}

#[test]
fn an_undelete_that_is_cut_short_loses_nothing_and_can_be_finished() {
    let mut lab = Lab::new("halfgone");
    lab.install("$-base", inline([config_map("base", json!({}))]));
    let spec = with(inline([deployment("app", "a:1")]), json!({"requires": [{"installation": "$-base"}]}));
    lab.install("$", spec.clone());
    let (app, reprieve) = (
        lab.uid("deploy $/app"),
        json!({"uid": lab.uid("cinst $"), "since": "2026-01-01T00:00:00Z", "requires": spec["requires"]}),
    );
    lab.process = None;
    ["cinst $", "cinst $-base"].iter().for_each(|reference| lab.delete(reference));
    lab.merge(
        "secret $-sys/windlass.inventory.$",
        json!({"metadata": {"annotations": {"windlass.dev/reprieve": reprieve.to_string()}}}),
    );
    lab.start();
    lab.reaches("$", "Terminating Undeleting", &["`windlass undelete $` again"]);
    lab.merge("cinst $", json!({"metadata": {"finalizers": null}}));
    lab.start();
    until("a pass has ended", || lab.metric("windlass_reconciles_total") > 0.0);
    lab.reaches("$-base", "Terminating DependentsRemain", &["required by $;"]);
    lab.install("$", spec);

    lab.process = None;
    lab.cli("undelete $-base", "").ok();
    lab.start();
    lab.ready("$-base");
    assert!(lab.exists("cm $/base") && lab.uid("deploy $/app") == app);
}

#[test]
fn an_uninstall_that_has_begun_to_delete_is_not_undone() {
    let lab = Lab::new("toolate");
    lab.install("$", inline([config_map("held", json!({})), deployment("app", "a:1")]));
    lab.merge("cm $/held", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    assert_has(&lab.cli("uninstall $ --dry-run", "").ok(), &["it waits for the finalizer example.com/hold"]);
    lab.delete("cinst $");
    lab.reaches("$", "Terminating Progressing", &["example.com/hold"]);
    lab.cli("undelete $", "").fails("has begun to remove objects");
    lab.merge("cm $/held", json!({"metadata": {"finalizers": null}}));
    lab.await_gone("cinst $");
    lab.cli("undelete $", "").fails("only applying it again helps");
}

#[test]
fn a_dry_run_lists_the_objects_of_a_crd_that_the_garbage_collector_takes() {
    let lab = Lab::new("generated");
    let template = with(crd("Template"), json!({"spec": {"scope": "Cluster"}}));
    lab.install("$", inline([template, deployment("app", "a:1")]));
    lab.apply(object("$.test/v1", "Template", "widgets"));
    create_below(&lab, "templates.$.test/v1 widgets", crd("Widget"));
    eventually(|| lab.try_apply(&widget("one", json!({}))));
    create_below(&lab, WIDGET, blank("$/of-widget"));
    let shown = lab.cli("uninstall $ --policy Cascade --dry-run", "").ok();
    let lost =
        ["CustomResourceDefinition widgets.generated.test", "Widget generated/one", "ConfigMap generated/of-widget"];
    lost.iter().for_each(|object| assert_eq!(shown.matches(&format!("- Delete  {object}")).count(), 1, "{shown}"));
}

#[test]
fn what_belongs_to_the_operators_own_pods_holds_up_no_uninstall() {
    let lab = Lab::new("podstatus");
    lab.install("$", inline([crd("Widget"), deployment("app", "a:1")]));
    for (pod, status) in [("app-5d9c7-x2x4z", "own"), ("user-0", "others")] {
        let spec = json!({"spec": pod_template("any", "a:1")["spec"]});
        eventually(|| lab.try_apply(&with(object("v1", "Pod", &format!("$/{pod}")), spec.clone())));
        create_below(&lab, &format!("pod $/{pod}"), widget(status, json!({})));
    }
    lab.delete("cinst $");
    lab.reaches("$", "Terminating CustomResourcesRemain", &["1 widgets.$.test ($/others)"]);
    lab.delete("widgets.$.test/v1 $/others");
    lab.await_gone("cinst $");
    assert!(!lab.exists(WIDGETS));
}
