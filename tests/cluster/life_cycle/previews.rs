//! What status and a dry run say is all that an admin needs to know.

use super::*;

#[test]
fn a_dry_run_names_the_wait_for_another_owner_of_a_crd_whose_conversion_webhook_would_go() {
    let lab = Lab::new("foreseenwait");
    let client = json!({"service": {"namespace": "$", "name": "hook", "port": 8443}, "caBundle": base64(&IDENTITY.0)});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
    // It has no objects, so the webhook is never called.
    let converted = with(
        crd_of("Widget", [version("v1", true, sized()), version("v1beta1", false, sized())]),
        json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}),
    );
    lab.install("$-a", inline([converted.clone(), service("hook", 8443)]));
    lab.install("$-b", inline([converted]));
    let waits = |policy: &str| {
        let printed = lab.cli(&format!("uninstall $-a --policy {policy} --dry-run -o json"), "").ok();
        serde_json::from_str::<Value>(&printed).unwrap()["installations"][0]["waits"].take()
    };
    for policy in ["IfUnused", "KeepCRDs", "Cascade"] {
        assert_has(&waits(policy).to_string(), &[&lab.fill("$-b"), &lab.fill("widgets.$.test")]);
    }
    assert_eq!(items(&waits("Orphan")), [Value::Null; 0]);
    assert_has(&lab.cli("uninstall $-a --dry-run", "").ok(), &["It waits"]);

    lab.delete("cinst $-a");
    lab.reaches("$-a", "Terminating DependentsRemain", &["$-b"]);
    lab.uninstall("$-b");
    lab.await_gone("cinst $-a");
}

/// Waits for `state`. The resource and `windlass status` must then name both the version that runs and `attempted`.
#[track_caller]
fn assert_attempts(lab: &Lab, state: &str, attempted: &str) {
    let status = lab.reaches("$", state, &[]);
    assert_eq!((&status["version"], &status["attemptedVersion"]), (&json!("1.0.0"), &json!(attempted)), "{state}");
    let printed = lab.cli("status $", "").ok();
    // Earlier Events may name any version.
    assert_has(printed.split("\n\n").nth(1).unwrap(), &["1.0.0", attempted]);
}

#[test]
fn status_names_the_version_that_is_refused_held_rolled_out_or_rolled_back() {
    let lab = Lab::new("attempted");
    let versioned = |spec: Value, version: &str| with(spec, json!({"version": version}));
    assert_eq!(lab.install("$", versioned(app("a:1"), "1.0.0"))["attemptedVersion"], Value::Null);

    lab.declare("$", versioned(inline([deployment("app", "a:2"), misnamed()]), "2.0.0"));
    assert_attempts(&lab, "Failed InvalidManifest", "2.0.0");
    lab.declare("$", with(versioned(app("a:3"), "3.0.0"), json!({"approval": "Manual"})));
    assert_attempts(&lab, "AwaitingApproval ApprovalRequired", "3.0.0");
    lab.declare("$", versioned(app("broken:4"), "4.0.0"));
    lab.await_image("$/app", "broken:4");
    lab.reaches("$", "Upgrading Progressing", &["Deployment $/app"]);
    assert_attempts(&lab, "Upgrading Progressing", "4.0.0");
    lab.edit("$", json!({"timeout": "1s"}));
    assert_attempts(&lab, "Failed TimedOut", "4.0.0");
    time_out_and_roll_back(&lab, "$", "$/app", "a:1");
    assert_attempts(&lab, "Failed RolledBack", "4.0.0");

    let status = lab.install("$", versioned(app("a:5"), "5.0.0"));
    assert_eq!((&status["version"], &status["attemptedVersion"]), (&json!("5.0.0"), &Value::Null));
}

#[test]
fn status_names_the_refused_version_that_a_charts_range_has_led_to() {
    let (lab, repository) = (Lab::new("attemptedchart"), Repository::start());
    let spec = repository.publish_objects(&lab, "1.0.0", [deployment("app", "a:1")]);
    lab.install("$", helm_with(&spec, json!({"version": "^1", "interval": "1s"})));
    repository.publish_objects(&lab, "1.1.0", [deployment("app", "a:2"), misnamed()]);
    assert_attempts(&lab, "Failed InvalidManifest", "1.1.0");
}

#[test]
fn a_plan_shows_the_rollback_that_is_due_beside_a_spec_that_cannot_be_built() {
    let lab = Lab::new("plannedback");
    let first = lab.install("$", app("a:1"))["revision"].clone();
    lab.declare("$", hooked([deployment("app", "a:2"), hook(job("after", "broken"), "post-upgrade", None)]));
    lab.reaches("$", "Failed HookFailed", &["Job $/after"]);

    let spec = json!({"sources": [{"configMap": {"name": "missing"}}], "hooks": "Run", "onFailure": "Rollback"});
    let printed = lab.cli("plan -f - -o json", &lab.manifest("$", spec.clone()).to_string()).stdout;
    let plan = &serde_json::from_str::<Value>(&printed).unwrap()["installations"][0];
    assert_eq!((&plan["revision"], &plan["refusals"][0]["reason"]), (&first, &json!("SourceUnavailable")), "{plan}");
    assert_has(&plan["notices"].to_string(), &["RolledBack"]);
    assert!(items(&plan["steps"]).iter().any(|step| step["action"] == "Update" && step["name"] == "app"), "{plan}");

    lab.declare("$", spec);
    lab.await_image("$/app", "a:1");
}

#[test]
fn the_advice_names_a_pin_that_holds_back_the_cure_and_a_revision_that_has_worked() {
    let mut lab = Lab::new("advised");
    let first = lab.install("$", app("a:1"))["revision"].clone();
    lab.declare("$", app("broken:2"));
    lab.await_image("$/app", "broken:2");
    let broken = lab.reaches("$", "Upgrading Progressing", &["Deployment $/app"])["history"][0]["revision"].clone();
    lab.edit("$", json!({"pinRevision": broken, "timeout": "1s"}));
    lab.reaches("$", "Failed TimedOut", &["a release that works and run `windlass unpin $`"]);

    lab.process = None;
    lab.delete(INVENTORY);
    lab.declare("$", with(app("a:3"), json!({"approval": "Manual"})));
    lab.edit("$", json!({"pinRevision": null}));
    lab.start();
    let status = lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
    assert_has(&status["conditions"].to_string(), &[&format!("--to {}`", short(&first))]);
}
