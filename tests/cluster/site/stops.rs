//! Upgrades that go through each minor or major.

use crate::support::*;

/// Publishes these versions, whose image is `broken` for one that ends in `.9`.
fn start(id: &str, versions: &[&str]) -> (Lab, Repository) {
    let (lab, repository) = (Lab::new(id), Repository::start());
    versions.iter().for_each(|version| publish(&lab, &repository, version));
    (lab, repository)
}

fn publish(lab: &Lab, repository: &Repository, version: &str) {
    let image = format!("{}:{version}", if version.ends_with(".9") { "broken" } else { "a" });
    repository.publish_objects(lab, version, [deployment("app", &image), hook(job("pre", "p:1"), "pre-upgrade", None)]);
}

fn stepping(repository: &Repository, version: &str, fields: Value) -> Value {
    let helm = json!({"repository": repository.address(), "chart": "widgets", "version": version, "steps": "Minor"});
    with(json!({"sources": [{"helm": helm}]}), fields)
}

/// Oldest first.
fn history(status: &Value) -> String {
    Vec::from_iter(items(&status["history"]).iter().rev().map(|past| text(&past["version"]))).join(" ")
}

const VERSIONS: [&str; 7] = ["1.0.0", "1.0.1", "1.1.0", "1.1.2", "1.2.0-rc.1", "1.2.0", "1.3.0"];

#[test]
fn one_edit_goes_through_each_stop_with_its_hooks_and_checks_and_is_not_ready_before_the_last() {
    let (lab, repository) = start("stepped", &VERSIONS);
    let check =
        json!({"name": "smoke", "job": {"template": {"spec": {"containers": [{"name": "a", "image": "s:1"}]}}}});
    let at = |version| stepping(&repository, version, json!({"checks": [check], "version": format!("app-{version}")}));
    lab.install("$", at("1.0.0"));
    let planned = lab.manifest("$", at("1.3.0")).to_string();
    assert_has(&lab.cli("plan -f -", &planned).ok(), &["Path: 1.1.2 -> 1.2.0 -> 1.3.0", "a:1.1.2"]);
    let mark = lab.plane.audit_end();
    assert_eq!(history(&lab.install("$", at("1.3.0"))), "app-1.0.0 1.1.2 1.2.0 app-1.3.0");
    let mut done = changes(&lab, WINDLASS, mark);
    done.retain(|change| !change.starts_with("delete"));
    assert_eq!(done, ["create jobs pre", "update deployments app", "create jobs stepped-check-smoke"].repeat(3));

    // An exact version is not polled for, and needs no repository to stay.
    repository.files.lock().clear();
    assert_eq!(lab.ready("$")["available"], Value::Null);
    let mut lab = lab;
    lab.start();
    lab.await_passes("deploy $/app");
    assert_eq!(lab.ready("$")["conditions"][0]["message"], "2 objects are in place");
}

#[test]
fn a_missing_minor_or_target_starts_nothing_and_stops_can_be_named() {
    let (lab, repository) = start("stepgap", &["1.0.0", "1.1.0", "1.1.2", "1.3.0"]);
    lab.install("$", stepping(&repository, "1.0.0", json!({})));
    lab.declare("$", stepping(&repository, "1.2.7", json!({})));
    lab.reaches("$", "Pending SourceUnavailable", &["lists no chart widgets 1.2.7"]);
    lab.declare("$", stepping(&repository, "1.3.0", json!({})));
    lab.reaches("$", "Failed Unresolvable", &["no version 1.2.x on the way from 1.0.0 to 1.3.0", "`through`"]);
    assert_eq!(lab.image("$/app"), "a:1.0.0");
    let mut by_hand = helm_with(&stepping(&repository, "1.3.0", json!({})), json!({"through": ["1.1.0"]}));
    by_hand["sources"][0]["helm"].as_object_mut().unwrap().remove("steps");
    assert_eq!(history(&lab.install("$", by_hand)), "1.0.0 1.1.0 1.3.0");
}

#[test]
fn a_failure_stays_at_its_stop_until_a_range_brings_a_better_patch() {
    let (mut lab, repository) = start("stepfails", &["1.0.0"]);
    let spec = stepping(&repository, "^1", json!({"onFailure": "Rollback", "timeout": "5s"}));
    lab.install("$", helm_with(&spec, json!({"interval": "1s"})));
    lab.process = None;
    ["1.1.0", "1.2.9", "1.3.0"].iter().for_each(|version| publish(&lab, &repository, version));
    lab.start();
    let status = lab.reaches("$", "Failed RolledBack", &[]);
    assert_eq!([&status["version"], &status["attemptedVersion"]], ["1.1.0", "1.2.9"]);
    assert_eq!(lab.image("$/app"), "a:1.1.0");
    publish(&lab, &repository, "1.2.10");
    lab.await_image("$/app", "a:1.3.0");
    assert_eq!(history(&lab.ready("$")), "1.0.0 1.2.9 1.1.0 1.2.10 1.3.0");
}

#[test]
fn one_approval_covers_the_path_across_a_restart_and_each_stop_waits_for_a_window() {
    let (mut lab, repository) = start("stepgates", &VERSIONS);
    lab.install("$", stepping(&repository, "1.0.0", json!({})));
    lab.merge_as("test", "deploy $/app", held(json!({})));
    lab.declare("$", stepping(&repository, "1.3.0", json!({"approval": "Manual"})));
    let status = lab.reaches("$", "AwaitingApproval ApprovalRequired", &["version 1.1.2 and then 1.2.0, 1.3.0"]);
    assert_eq!(status["plan"]["path"], json!(["1.1.2", "1.2.0", "1.3.0"]));
    lab.cli("approve $", "").ok();
    lab.await_image("$/app", "a:1.1.2");
    lab.edit("$", json!({"windows": [closed_window()]}));
    lab.start();
    let_run(&lab, "deploy $/app");
    assert_eq!(lab.reaches("$", "Pending OutsideWindow", &["version 1.2.0 and then 1.3.0"])["version"], "1.1.2");
    lab.edit("$", json!({"windows": null}));
    assert_eq!(history(&lab.ready("$")), "1.0.0 1.1.2 1.2.0 1.3.0");
}

#[test]
fn a_target_that_changes_halfway_lets_the_stop_finish_and_needs_its_own_approval() {
    let (lab, repository) = start("stepchange", &VERSIONS);
    let manual = |version| stepping(&repository, version, json!({"approval": "Manual"}));
    lab.install("$", stepping(&repository, "1.0.0", json!({})));
    lab.merge_as("test", "deploy $/app", held(json!({})));
    lab.declare("$", manual("1.2.0"));
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
    lab.cli("approve $", "").ok();
    lab.await_image("$/app", "a:1.1.2");
    lab.declare("$", manual("1.3.0"));
    lab.await_field("cinst $", "/status/plan/path", json!(["1.1.2", "1.2.0", "1.3.0"]));
    let_run(&lab, "deploy $/app");
    let status = lab.reaches("$", "AwaitingApproval ApprovalRequired", &["version 1.2.0 and then 1.3.0"]);
    assert_eq!(history(&status), "1.0.0 1.1.2");
    assert_eq!(history(&lab.install("$", manual("1.1.2"))), "1.0.0 1.1.2");
    let back = lab.cli("plan -f -", &lab.manifest("$", manual("1.0.1")).to_string());
    assert_has(&back.stderr, &["a downgrade, from 1.1.2 to 1.0.1"]);
}

#[test]
fn a_release_that_is_taken_over_from_helm_starts_at_helms_version() {
    let (lab, repository) = start("stepadopt", &VERSIONS);
    helm(&lab, "install $ 1.0.0.tgz --create-namespace").ok();
    assert_eq!(history(&lab.install("$", stepping(&repository, "1.2.0", json!({"adopt": true})))), "1.1.2 1.2.0");
}

#[test]
fn an_orphaned_release_starts_at_its_label_and_never_at_helms_stale_record() {
    let (lab, repository) = start("stepstale", &VERSIONS);
    let labelled = |version: &str| {
        let label = json!({"metadata": {"labels": {"helm.sh/chart": format!("widgets-{version}")}}});
        repository.publish_objects(&lab, version, [with(deployment("app", &format!("a:{version}")), label)]);
    };
    let adopting = |version| stepping(&repository, version, json!({"adopt": true, "deletionPolicy": "Orphan"}));
    helm(&lab, "install $ 1.0.0.tgz --create-namespace").ok();
    lab.install("$", adopting("1.3.0"));
    lab.uninstall("$");
    ["1.4.0", "1.5.0", "1.6.0"].into_iter().for_each(labelled);
    lab.declare("$", adopting("1.4.0"));
    lab.reaches("$", "Failed Unresolvable", &["runs already, but nothing tells at which version"]);
    let mut plain = adopting("1.4.0");
    plain["sources"][0]["helm"].as_object_mut().unwrap().remove("steps");
    lab.install("$", plain);
    lab.uninstall("$");
    assert_eq!(history(&lab.install("$", adopting("1.6.0"))), "1.5.0 1.6.0");
}

#[test]
fn a_first_install_that_has_failed_is_stepped_from_too() {
    let (lab, repository) = start("stepfirst", &["1.0.9", "1.1.0", "1.2.0"]);
    lab.declare("$", stepping(&repository, "1.0.9", json!({"timeout": "1s"})));
    lab.reaches("$", "Failed TimedOut", &[]);
    assert_eq!(history(&lab.install("$", stepping(&repository, "1.2.0", json!({})))), "1.0.9 1.1.0 1.2.0");
}

#[test]
fn a_renamed_installation_keeps_to_its_path_once_the_old_one_has_gone() {
    let (mut lab, repository) = start("steprename", &VERSIONS);
    let named = |version| helm_with(&stepping(&repository, version, json!({})), json!({"releaseName": "app"}));
    lab.install("$-old", named("1.0.0"));
    lab.merge_as("test", "deploy $/app", held(json!({})));
    lab.declare("$", named("1.3.0"));
    lab.reaches("$", "Failed Conflict", &[]);
    lab.delete("cinst $-old");
    lab.await_image("$/app", "a:1.1.2");
    lab.await_gone("cinst $-old");
    lab.start();
    let_run(&lab, "deploy $/app");
    assert_eq!(history(&lab.ready("$")), "1.1.2 1.2.0 1.3.0");
}

#[test]
fn a_version_on_another_scale_refuses_no_stop_and_gives_no_warning() {
    let (lab, repository) = start("stepscale", &VERSIONS);
    let at = |chart, version| stepping(&repository, chart, json!({"version": version}));
    lab.install("$", at("1.0.0", "2.14.0"));
    let requires = json!({"requires": [{"installation": "$", "version": ">=2.14"}]});
    lab.install("$-user", with(inline([blank("user")]), requires));
    assert_eq!(lab.cli("plan -f -", &lab.manifest("$", at("1.2.0", "2.16.0")).to_string()).stderr, "");
    assert_eq!(history(&lab.install("$", at("1.2.0", "2.16.0"))), "2.14.0 1.1.2 2.16.0");
}

#[test]
fn an_approval_covers_no_version_that_a_range_has_brought_since_it_was_asked_for() {
    let (lab, repository) = start("steplater", &["1.0.0", "1.1.0", "1.2.0"]);
    lab.install("$", stepping(&repository, "1.0.0", json!({})));
    lab.declare("$", helm_with(&stepping(&repository, "^1", json!({"approval": "Manual"})), json!({"interval": "1s"})));
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &["1.1.0 and then 1.2.0"]);
    publish(&lab, &repository, "1.3.0");
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &["1.1.0 and then 1.2.0, 1.3.0"]);
    lab.cli("approve $", "").ok();
    let status = lab.reaches("$", "AwaitingApproval ApprovalRequired", &["with version 1.3.0"]);
    assert_eq!(history(&status), "1.0.0 1.1.0 1.2.0");
}
