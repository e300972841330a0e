//! Nothing that has happened since stands in the way of a rollback.

use super::*;

/// An upgrade never starts, and `third` is applied and comes to `state` before the timeout.
fn rolls_back_behind(id: &str, third: Value, state: &str) {
    let lab = Lab::new(id);
    let first = lab.install("$", app("a:1"))["revision"].clone();
    lab.declare("$", app("broken:2"));
    lab.await_image("$/app", "broken:2");
    lab.declare("$", third);
    lab.reaches("$", state, &[]);
    time_out_and_roll_back(&lab, "$", "$/app", "a:1");
    lab.await_field("cinst $", "/status/history/0/revision", first);
    lab.await_passes("deploy $/app");
    assert_eq!(lab.image("$/app"), "a:1");
    lab.install("$", app("a:4"));
    assert_eq!(lab.image("$/app"), "a:4");
}

#[test]
fn a_rollout_that_times_out_is_rolled_back_while_a_newer_revision_is_refused() {
    rolls_back_behind("behindrefused", inline([deployment("app", "a:3"), misnamed()]), "Failed InvalidManifest");
}

#[test]
fn a_rollout_that_times_out_is_rolled_back_while_a_newer_revision_awaits_approval() {
    let third = with(app("a:3"), json!({"approval": "Manual"}));
    rolls_back_behind("behindapproval", third, "AwaitingApproval ApprovalRequired");
}

#[test]
fn a_rollout_that_times_out_is_rolled_back_while_a_newer_source_is_missing() {
    let third = json!({"sources": [{"configMap": {"name": "missing"}}]});
    rolls_back_behind("behindsource", third, "Pending SourceUnavailable");
}

const PRECIOUS: [&str; 2] = ["pvc $/data", "cm $/kept"];

fn with_precious_objects(image: &str) -> Value {
    let storage = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = with(object("v1", "PersistentVolumeClaim", "data"), json!({"spec": storage}));
    let kept = with(config_map("kept", json!({})), json!({"metadata": {"annotations": {"windlass.dev/keep": "true"}}}));
    inline([deployment("app", image), claim, kept])
}

fn is_owned(lab: &Lab, reference: &str) -> bool {
    lab.get(reference)["metadata"]["labels"][lab.fill("owner.windlass.dev/$")] == "true"
}

/// The second revision releases the precious objects of the first, and `go_back` asks for the first again.
fn takes_back_what_it_released(id: &str, go_back: fn(&Lab)) {
    let lab = Lab::new(id);
    lab.install("$", with_precious_objects("a:1"));
    let uids = PRECIOUS.map(|reference| lab.uid(reference));
    lab.install("$", app("a:2"));
    assert_eq!(PRECIOUS.map(|reference| is_owned(&lab, reference)), [false; 2]);
    go_back(&lab);
    lab.ready("$");
    assert_eq!((lab.image("$/app").as_str(), PRECIOUS.map(|reference| lab.uid(reference))), ("a:1", uids));
    assert_eq!(PRECIOUS.map(|reference| is_owned(&lab, reference)), [true; 2]);
}

#[test]
fn a_rollback_takes_back_the_objects_that_the_upgrade_released() {
    takes_back_what_it_released("reclaimed", |lab| drop(lab.cli("rollback $", "").ok()));
}

#[test]
fn a_reverted_spec_takes_back_the_objects_that_the_upgrade_released() {
    takes_back_what_it_released("reverted", |lab| lab.declare("$", with_precious_objects("a:1")));
}

#[test]
fn a_released_object_is_not_for_another_installation_to_take_and_nor_is_its_namesake_for_a_rollback() {
    let lab = Lab::new("namesake");
    lab.install("$", with_precious_objects("a:1"));
    lab.install("$", app("a:2"));
    lab.declare("$-other", inline([config_map("kept", json!({}))]));
    lab.reaches("$-other", "Failed Conflict", &["ConfigMap $/kept"]);
    lab.uninstall("$-other");

    lab.delete("cm $/kept");
    lab.apply(config_map("$/kept", json!({"whose": "theirs"})));
    lab.cli("rollback $", "").ok();
    lab.reaches("$", "Failed Conflict", &["ConfigMap $/kept"]);
    assert!(!is_owned(&lab, "cm $/kept"));
}

/// The first revision's hook of this phase fails each time.
fn a_failed_rollback_can_be_tried_again(id: &str, phase: &str) {
    let lab = Lab::new(id);
    let first = lab.install("$", hooked([deployment("app", "a:1"), hook(job("undo", "broken"), phase, None)]));
    lab.install("$", app("a:2"));
    let mut jobs = Vec::new();
    for _ in 0..2 {
        assert_has(&lab.cli("rollback $", "").ok(), &[short(&first["revision"])]);
        lab.reaches("$", "Failed HookFailed", &["Job $/undo"]);
        jobs.push(lab.uid("job $/undo"));
        lab.cli("unpin $", "").ok();
        lab.ready("$");
        assert_eq!(lab.image("$/app"), "a:2");
    }
    assert_ne!(jobs[0], jobs[1], "the hook runs again");
}

#[test]
fn a_rollback_whose_first_hook_failed_can_be_tried_again_after_an_unpin() {
    a_failed_rollback_can_be_tried_again("twicebefore", "pre-rollback");
}

#[test]
fn a_rollback_whose_last_hook_failed_can_be_tried_again_after_an_unpin() {
    a_failed_rollback_can_be_tried_again("twiceafter", "post-rollback");
}

#[test]
fn a_retry_goes_on_with_a_rollback_whose_hook_has_failed() {
    let lab = Lab::new("retryback");
    let undo = hook(job("undo", "broken"), "pre-rollback", None);
    let first = lab.install("$", hooked([deployment("app", "a:1"), undo]))["revision"].clone();
    let failing = hooked([deployment("app", "a:2"), hook(job("verify", "broken"), "post-upgrade", None)]);
    let spec = with(failing, json!({"onFailure": "Rollback"}));
    lab.declare("$", spec.clone());
    lab.reaches("$", "Failed HookFailed", &["Job $/undo", "windlass retry"]);
    let plan = lab.cli("plan -f - -o json", &lab.manifest("$", spec).to_string()).stdout;
    assert_has(&plan, &["\"RolledBack\"", "\"HookFailed\""]);

    let (undone, verified) = (lab.uid("job $/undo"), lab.uid("job $/verify"));
    lab.cli("retry $", "").ok();
    until("the hook runs again", || lab.get("job $/undo")["metadata"]["uid"].as_str().is_some_and(|uid| uid != undone));
    let status = lab.reaches("$", "Failed HookFailed", &["Job $/undo"]);
    assert_eq!((&status["history"][0]["revision"], lab.uid("job $/verify")), (&first, verified));
}
