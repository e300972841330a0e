//! Users' resources must survive an upgrade. The test plays their operator.

use super::*;

const WAITING: &str = "Ready must still be so";

fn release_of(image: &str, more: impl IntoIterator<Item = Value>, fields: Value) -> Value {
    let objects = [crd_with_status("Widget"), deployment("app", image)].into_iter().chain(more);
    with(with(inline(objects), json!({"resources": {"settle": "0s"}})), fields)
}

/// Upgrades to `w:2`, and does `meanwhile` before its pods are up.
fn upgrade(lab: &Lab, fields: Value, meanwhile: impl FnOnce()) {
    lab.merge_as("test", "deploy $/app", held(json!({})));
    lab.declare("$", release_of("w:2", [], fields));
    lab.await_image("$/app", "w:2");
    meanwhile();
    let_run(lab, "deploy $/app");
}

#[test]
fn with_no_setting_a_regression_fails_across_a_restart_and_nothing_is_pruned() {
    let mut lab = Lab::new("regressed");
    let plain = json!({"resources": null});
    lab.install("$", release_of("w:1", [blank("old")], plain.clone()));
    report_widgets(&lab, &["a", "b", "c"], true);
    let plan = lab.cli("plan -f -", &lab.manifest("$", release_of("w:2", [], plain.clone())).to_string()).ok();
    assert_has(&plan, &["resources that are Ready must stay so: 3"]);
    lab.declare("$", release_of("w:2", [], plain.clone()));
    lab.reaches("$", "Upgrading Progressing", &["the 3 resources", WAITING]);
    lab.process = None;
    report_widgets(&lab, &["b"], false);
    lab.start();
    let status = lab.reaches(
        "$",
        "Failed ResourcesRegressed",
        &["1 of the 3", "30s", "Widget $/b: Ready is False: it has no spring"],
    );
    assert!(lab.exists("cm $/old") && status["history"][0]["outcome"] == "Started");
    assert_has(
        &lab.cli("plan -f -", &lab.manifest("$", release_of("w:2", [], plain)).to_string()).ok(),
        &["windlass retry"],
    );

    lab.edit("$", json!({"resources": {"tolerate": "100%"}}));
    lab.ready("$");
    assert!(!lab.exists("cm $/old"));
}

#[test]
fn what_was_unready_is_deleted_or_is_new_does_not_count_and_no_watch_stays() {
    let lab = Lab::new("survivors");
    lab.install("$", release_of("w:1", [], json!({})));
    report_widgets(&lab, &["stays", "goes", "leaves", "replaced"], true);
    report_widgets(&lab, &["was-broken"], false);
    lab.merge("widgets.$.test/v1 $/leaves", json!({"metadata": {"finalizers": ["a.test/hold"]}}));
    upgrade(&lab, json!({"resources": {"tolerate": 0}}), || {
        report_widgets(&lab, &["goes", "leaves"], false);
        ["goes", "leaves", "replaced"].iter().for_each(|name| lab.delete(&format!("widgets.$.test/v1 $/{name}")));
        report_widgets(&lab, &["new", "replaced"], false);
    });
    lab.ready("$");
    let requests = lab.requests(0);
    assert_eq!(
        tally(requests.iter().map(String::as_str).filter(|request| request.ends_with(" widgets"))),
        json!({"list widgets": 2})
    );
}

#[test]
fn with_none_that_is_ready_nothing_waits() {
    let lab = Lab::new("nowait");
    let slow = json!({"resources": {"settle": "1h"}});
    lab.install("$", release_of("w:1", [], slow.clone()));
    report_widgets(&lab, &["broken"], false);
    lab.apply(widget("mute", json!({})));
    lab.install("$", release_of("w:2", [], slow));
}

#[test]
fn it_is_rolled_back_without_a_check_and_a_retry_tries_it_again() {
    let lab = Lab::new("regressback");
    lab.install("$", release_of("w:1", [], json!({})));
    report_widgets(&lab, &["a"], true);
    upgrade(&lab, json!({"onFailure": "Rollback"}), || report_widgets(&lab, &["a"], false));
    lab.reaches("$", "Failed RolledBack", &["Widget $/a"]);
    assert_eq!(lab.image("$/app"), "w:1");
    // The harm lasts, which must not let the same release pass.
    report_widgets(&lab, &["new"], true);
    lab.cli("retry $", "").ok();
    lab.reaches("$", "Failed RolledBack", &["1 of the 2", "Widget $/a"]);
    lab.await_image("$/app", "w:1");
    report_widgets(&lab, &["a"], true);
    lab.cli("retry $", "").ok();
    lab.await_image("$/app", "w:2");
    lab.ready("$");
}

#[test]
fn the_next_upgrade_must_mend_what_the_last_has_broken_and_dependents_wait() {
    let lab = Lab::new("stillbroken");
    lab.install("$", release_of("w:1", [], json!({})));
    report_widgets(&lab, &["a"], true);
    upgrade(&lab, json!({}), || report_widgets(&lab, &["a"], false));
    lab.reaches("$", "Failed ResourcesRegressed", &[]);
    lab.declare("$-user", with(inline([blank("user")]), json!({"requires": [{"installation": "$"}]})));
    lab.reaches("$-user", "Pending RequirementMissing", &[]);
    lab.declare("$", release_of("w:3", [], json!({})));
    lab.await_image("$/app", "w:3");
    lab.reaches("$", "Failed ResourcesRegressed", &["Widget $/a"]);
    report_widgets(&lab, &["a"], true);
    lab.cli("retry $", "").ok();
    lab.ready("$");
    lab.ready("$-user");
}

#[test]
fn a_rule_in_health_says_what_ready_means() {
    let lab = Lab::new("ownready");
    let rule = json!({"health": [{"target": {"kind": "Widget"}, "field": "/status/phase", "equals": "Running"}]});
    let status = lab.install("$", release_of("w:1", [], rule.clone()));
    assert!(!text(&status["conditions"][0]["message"]).contains("matches no object"));
    let set = |phase: &str| drop(lab.apply(with(widget("a", json!({})), json!({"status": {"phase": phase}}))));
    set("Running");
    upgrade(&lab, rule, || set("Lost"));
    lab.reaches("$", "Failed ResourcesRegressed", &["/status/phase is Lost"]);
}

#[test]
fn a_scoped_account_learns_nothing_of_objects_that_it_cannot_list() {
    let lab = namespace_admin("regressscoped");
    lab.install("$", scoped(release_of("w:1", [], json!({}))));
    report_widgets(&lab, &["a"], true);
    upgrade(&lab, scoped(json!({})), || report_widgets(&lab, &["a"], false));
    lab.reaches("$", "Failed ResourcesRegressed", &["Widget $/a"]);
    report_widgets(&lab, &["a"], true);
    lab.cli("retry $", "").ok();
    lab.ready("$");

    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    lab.apply(with(object("$.test/v1", "Widget", "default/secret"), json!({"status": ready})));
    lab.install("$", scoped(release_of("w:3", [], json!({"resources": {"settle": "1h"}}))));
    lab.await_event("$", "CheckSkipped", "cannot list widgets.$.test everywhere");
}

#[test]
fn a_lost_inventory_does_not_turn_a_regression_into_success() {
    let mut lab = Lab::new("regresslost");
    lab.install("$", release_of("w:1", [blank("old")], json!({})));
    report_widgets(&lab, &["a"], true);
    lab.apply(widget("mute", json!({})));
    upgrade(&lab, json!({}), || report_widgets(&lab, &["a"], false));
    lab.reaches("$", "Failed ResourcesRegressed", &["Widget $/a"]);
    lab.process = None;
    lab.delete("secret $-sys/windlass.inventory.$");
    report_widgets(&lab, &["b"], false);
    lab.start();
    lab.reaches("$", "Failed ResourcesRegressed", &["2 of the 2", "Widget $/b"]);
    assert!(lab.exists("cm $/old"));
}

#[test]
fn one_that_is_only_at_work_is_no_regression() {
    let lab = Lab::new("atwork");
    lab.install("$", release_of("w:1", [], json!({})));
    report_widgets(&lab, &["waits", "fails"], true);
    upgrade(&lab, json!({}), || {
        for (name, status, reason) in [("waits", "Unknown", "Progressing"), ("fails", "False", "ReconciliationFailed")]
        {
            let ready = json!({"type": "Ready", "status": status, "reason": reason});
            let status = json!({"status": {"conditions": [ready, {"type": "Reconciling", "status": "True"}]}});
            lab.apply(with(widget(name, json!({})), status));
        }
    });
    lab.reaches("$", "Failed ResourcesRegressed", &["1 of the 1", "Widget $/fails"]);
}

#[test]
fn an_edit_that_the_operator_has_yet_to_see_is_no_regression() {
    let lab = Lab::new("unseenedit");
    let rules = json!({"health": [{"target": {"kind": "Widget"}, "condition": "Ready"}]});
    lab.install("$", release_of("w:1", [], rules.clone()));
    let seen = json!({"status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}});
    lab.apply(with(widget("a", json!({})), seen));
    upgrade(&lab, rules, || drop(lab.merge("widgets.$.test/v1 $/a", json!({"spec": {"size": 2}}))));
    lab.ready("$");
}
