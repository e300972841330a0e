//! `suspend`, `resume`, `unpin` and `retry`, and what status and the metrics say meanwhile.

use crate::support::*;

fn app(image: &str, version: &str) -> Value {
    with(inline([deployment("app", image)]), json!({"version": version}))
}

#[track_caller]
fn await_metric(lab: &Lab, series: &str, value: f64) {
    until(&format!("{series} is {value}"), || lab.metric(series) == value);
}

#[test]
fn a_pin_shows_everywhere_and_fails_a_wait_once_it_holds_a_release_back() {
    let lab = Lab::new("pinshows");
    let first = text(&lab.install("$", app("a:1", "1.0"))["revision"]).to_owned();
    lab.install("$", app("a:2", "2.0"));
    lab.cli("rollback $", "").ok();
    assert_has(
        &lab.cli("status $ --wait", "").ok(),
        &[&format!("Pinned to   {first:.10}\n"), "Next: once the spec names a release that works"],
    );
    lab.cli("rollback $", "").fails("already pinned");
    assert_has(&lab.kubectl("get cinst $", "").ok(), &["PINNED", &first]);
    await_metric(&lab, "windlass_installation_pinned{holds_back_change=\"false\",name=\"$\"", 1.0);
    assert_has(
        &lab.running().fetch("/metrics"),
        &[&format!("name=\"pinshows\",revision=\"{first}\",version=\"1.0\"}} 1")],
    );

    lab.declare("$", app("a:3", "3.0"));
    assert_has(&lab.cli("status $ --wait", "").fails("windlass unpin pinshows"), &["holds back a changed spec"]);
    lab.reaches("$", "Ready Installed", &["which holds back a changed spec", "Next: ", "`windlass unpin $`"]);
    await_metric(&lab, "windlass_installation_pinned{holds_back_change=\"true\"", 1.0);
    assert_has(&lab.cli("unpin $", "").ok(), &["unpinned"]);
    assert!(!lab.cli("status $ --wait", "").ok().contains("Pinned"));
    assert_eq!((lab.image("$/app").as_str(), lab.metric("windlass_installation_pinned")), ("a:3", 0.0));
    assert_has(&lab.cli("unpin $", "").ok(), &["not pinned"]);
    lab.uninstall("$");
    await_metric(&lab, "windlass_installation_info", 0.0);
}

#[test]
fn a_suspension_stops_repair_until_it_is_ended() {
    let lab = Lab::new("paused");
    lab.install("$", app("a:1", "1.0"));
    lab.cli("suspend $", "").ok();
    lab.reaches("$", "Suspended Suspended", &["Next: run `windlass resume $`"]);
    await_metric(&lab, "windlass_installation_suspended", 1.0);
    lab.delete("deploy $/app");
    lab.cli("retry $", "").fails("windlass resume paused");
    assert!(!lab.exists("deploy $/app"));
    lab.cli("resume $", "").ok();
    lab.await_image("$/app", "a:1");
    await_metric(&lab, "windlass_installation_suspended", 0.0);
    lab.cli("suspend nothing", "").fails("no installation or fleet named nothing");
}

#[test]
fn a_retry_runs_a_failed_job_again_with_a_fresh_timeout_and_only_once() {
    let mut lab = Lab::new("retried");
    lab.declare("$", with(inline([job("migrate", "broken")]), json!({"timeout": "8s"})));
    lab.reaches("$", "Failed TimedOut", &["Job $/migrate: failed", "Next: ", "`windlass retry $`"]);
    let failed = lab.uid("job $/migrate");
    lab.cli("retry $", "").ok();
    let waited = lab.cli("status $ --wait", "");
    assert!(waited.code == 1 && waited.stderr.starts_with("retried: Installing (Progressing)"), "{}", waited.stderr);
    let again = lab.uid("job $/migrate");
    assert_ne!(again, failed);
    lab.start();
    until("a pass has ended", || lab.metric("windlass_reconciles_total") > 0.0);
    lab.reaches("$", "Failed TimedOut", &[]);
    assert_eq!(lab.uid("job $/migrate"), again);
    lab.cli("retry $ --hooks", "").fails("runs no hooks");
}

#[test]
fn a_retry_tries_a_release_again_that_was_rolled_back() {
    let lab = Lab::new("again");
    lab.install("$", app("a:1", "1.0"));
    let gate = json!([{"target": {"kind": "ConfigMap"}, "field": "/data/open"}]);
    let next = inline([deployment("app", "a:2"), config_map("gate", json!({}))]);
    lab.declare("$", with(next, json!({"onFailure": "Rollback", "timeout": "3s", "health": gate})));
    lab.reaches("$", "Failed RolledBack", &["Next: ", "`windlass retry $`"]);
    lab.edit("$", json!({"health": null, "timeout": "10m"}));
    lab.reaches("$", "Failed RolledBack", &[]);
    lab.cli("retry $", "").ok();
    lab.cli("status $ --wait", "").ok();
    assert_eq!(lab.image("$/app"), "a:2");
}

#[test]
fn a_crash_loop_gives_the_exit_code_and_the_way_to_the_log() {
    let lab = Lab::new("crashing");
    lab.declare("$", inline([held(deployment("app", "a:1"))]));
    lab.await_image("$/app", "a:1");
    eventually(|| lab.try_apply(&with(object("v1", "Pod", "$/app-1"), pod_template("app", "a:1"))));
    let container = json!({
        "name": "app", "image": "a:1", "imageID": "", "ready": false, "restartCount": 4,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"reason": "Error", "exitCode": 78}},
    });
    let status = json!({"status": {"containerStatuses": [container]}});
    lab.send("PATCH", "pod $/app-1", "/status", "merge-patch+json", &status).unwrap();
    let parts = ["CrashLoopBackOff after Error with exit code 78", "`kubectl -n $ logs app-1 -c app --previous`"];
    lab.reaches("$", "Installing Progressing", &parts);
}

#[test]
fn a_retry_of_what_has_not_begun_stores_nothing() {
    let lab = Lab::new("notbegun");
    lab.declare("$", json!({"sources": [{"configMap": {"name": "missing"}}]}));
    lab.reaches("$", "Pending SourceUnavailable", &[]);
    lab.cli("retry $", "").ok();
    lab.await_event("$", "Retrying", "");
    assert_eq!(lab.get("cinst $")["metadata"]["finalizers"], Value::Null);
    lab.assert_clean("$");
}

#[test]
fn a_plan_shows_the_retry_that_its_file_asks_for() {
    let lab = Lab::new("replan");
    lab.install("$", app("a:1", "1.0"));
    let spec = with(app("broken:2", "2.0"), json!({"timeout": "2s", "onFailure": "Rollback"}));
    lab.declare("$", spec.clone());
    lab.reaches("$", "Failed RolledBack", &[]);
    let file = with(lab.manifest("$", spec), json!({"metadata": {"annotations": {"windlass.dev/retry": "again"}}}));
    let planned = lab.cli("plan -f - --detailed-exitcode", &file.to_string());
    assert_eq!(planned.code, 3, "{}", planned.stderr);
    assert_has(&planned.stdout, &["A retry is due", "broken:2", "1 to update"]);
}
