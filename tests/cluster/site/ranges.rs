//! Following a chart's version range.

use crate::support::*;

fn publish(lab: &Lab, repository: &Repository, version: &str) -> Value {
    let spec = repository.publish_objects(lab, version, [deployment("app", &format!("a:{version}"))]);
    helm_with(&spec, json!({"version": "^1", "interval": "1s"}))
}

/// Waits until Windlass has read the index as it is now, and has asked again since.
fn await_polls(repository: &Repository) {
    let before = repository.answers.lock().len();
    until("the index is polled", || repository.answers.lock()[before..].ends_with(&[304, 304]));
}

#[test]
fn a_range_takes_new_versions_but_no_pre_release_and_never_goes_down() {
    let (mut lab, repository) = (Lab::new("range"), Repository::start());
    publish(&lab, &repository, "1.9.0");
    assert_eq!(lab.install("$", publish(&lab, &repository, "1.0.0"))["version"], "1.9.0");
    publish(&lab, &repository, "1.10.0");
    lab.await_image("$/app", "a:1.10.0");
    for version in ["1.11.0-rc.1", "2.0.0"] {
        publish(&lab, &repository, version);
    }
    lab.await_field("cinst $", "/status/available", "2.0.0".into());
    until("the metric shows it", || lab.metric("windlass_installation_available{name=\"$\",version=\"2.0.0\"}") == 1.0);
    repository.releases.lock().get_mut("widgets").unwrap().retain(|release| release["version"] != "1.10.0");
    publish(&lab, &repository, "1.2.0");
    await_polls(&repository);
    assert_eq!(lab.ready("$")["version"], "1.10.0");

    let index = repository.files.lock().remove("index.yaml").unwrap();
    lab.reaches("$", "Ready Installed", &["new versions cannot be looked for"]);
    lab.start();
    lab.delete("deploy $/app");
    lab.await_image("$/app", "a:1.10.0");
    assert_eq!(lab.reaches("$", "Ready Installed", &["new versions cannot be looked for"])["available"], "2.0.0");
    repository.files.lock().insert("index.yaml".into(), index);
    publish(&lab, &repository, "1.11.0");
    lab.await_field("cinst $", "/status/version", "1.11.0".into());
    assert_eq!(lab.image("$/app"), "a:1.11.0");
    assert!(!text(&lab.ready("$")["conditions"][0]["message"]).contains("cannot"));
}

#[test]
fn a_new_version_waits_for_its_approval_and_then_for_the_window() {
    let (lab, repository) = (Lab::new("rangegates"), Repository::start());
    lab.install("$", publish(&lab, &repository, "1.0.0"));
    lab.edit("$", json!({"approval": "Manual", "windows": [closed_window()]}));
    lab.ready("$");
    publish(&lab, &repository, "1.1.0");
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
    lab.cli("approve $", "").ok();
    lab.reaches("$", "Pending OutsideWindow", &[]);
    assert_eq!(lab.image("$/app"), "a:1.0.0");
    lab.edit("$", json!({"windows": null}));
    assert_eq!(lab.ready("$")["version"], "1.1.0");
    lab.cli("rollback $", "").ok();
    assert_eq!(lab.ready("$")["version"], "1.0.0", "a pin holds against the range");
}

#[test]
fn a_range_spares_its_dependents_and_leaves_a_broken_version_that_is_withdrawn() {
    let (lab, repository) = (Lab::new("considerate"), Repository::start());
    let spec = helm_with(&publish(&lab, &repository, "1.0.0"), json!({"version": "1"}));
    lab.install("$", spec.clone());
    let dependent = json!({"requires": [{"installation": "$", "version": "<1.2"}]});
    lab.install("$-user", with(inline([config_map("user", json!({}))]), dependent));
    ["1.2.0", "1.1.0"].iter().for_each(|version| drop(publish(&lab, &repository, version)));
    lab.await_image("$/app", "a:1.1.0");
    lab.await_field("cinst $", "/status/version", json!("1.1.0"));
    assert_eq!(lab.ready("$")["available"], "1.2.0");

    repository.publish_objects(&lab, "1.1.1", [deployment("app", "broken:1.1.1")]);
    lab.await_image("$/app", "broken:1.1.1");
    repository.releases.lock().get_mut("widgets").unwrap().remove(0);
    publish(&lab, &repository, "0.9.0");
    lab.await_image("$/app", "a:1.1.0");

    lab.install("$", with(spec, json!({"approval": "Manual"})));
    publish(&lab, &repository, "1.1.2");
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &["with version 1.1.2"]);
    lab.install("$-late", with(inline([config_map("late", json!({}))]), json!({"requires": [{"installation": "$"}]})));
}
