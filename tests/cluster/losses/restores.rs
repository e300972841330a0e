//! A restored record is only a memory.

use super::*;

/// Stops Windlass, and puts the records and the installation back as they were, with their status.
fn restore(lab: &mut Lab, mut objects: Vec<Value>) {
    lab.process = None;
    let installation = objects.pop().unwrap();
    objects.into_iter().for_each(|record| drop(lab.apply(record)));
    lab.declare("$", installation["spec"].clone());
    let status = with(installation["status"].clone(), json!({"observedGeneration": 0}));
    lab.send("PATCH", "cinst $", "/status", "merge-patch+json", &json!({"status": status})).unwrap();
}

fn release(repository: &Repository, lab: &Lab, version: &str, more: &[Value]) -> Value {
    let state = r#"{{ ternary `new` `existing` .Release.IsInstall }}"#;
    let app = annotated(deployment("app", "a:{{ .Chart.Version }}"), "state", state);
    repository.publish_objects(lab, version, [app].into_iter().chain(more.iter().cloned()))
}

#[test]
fn an_older_backup_downgrades_and_prunes_nothing_until_an_admin_agrees() {
    let (mut lab, repository) = (Lab::new("outrun"), Repository::start());
    let approved = |lab: &Lab, spec: Value| {
        lab.declare("$", with(spec, json!({"approval": "Manual"})));
        lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
        lab.cli("approve $", "").ok();
        lab.ready("$");
    };
    approved(&lab, release(&repository, &lab, "1.0.0", &[]));
    let objects = backup(&lab, &["cinst $"]);
    approved(&lab, release(&repository, &lab, "1.1.0", &[service("since", 80)]));
    restore(&mut lab, objects.clone());
    lab.merge("cinst $", json!({"spec": objects.last().unwrap()["spec"]}));
    lab.start();
    refused(&lab, "$", "AwaitingApproval ApprovalRequired", &["moved past"]);
    assert!(lab.image("$/app") == "a:1.1.0" && lab.exists("svc $/since"));
    lab.cli("approve $", "").ok();
    lab.ready("$");
    assert!(lab.image("$/app") == "a:1.0.0" && !lab.exists("svc $/since"));
}

#[test]
fn a_restored_range_stays_where_the_cluster_is_while_its_repository_is_down() {
    let (mut lab, repository) = (Lab::new("outranged"), Repository::start());
    let spec = helm_with(&release(&repository, &lab, "1.0.0", &[]), json!({"version": "^1"}));
    lab.install("$", spec);
    let objects = backup(&lab, &["cinst $"]);
    release(&repository, &lab, "1.1.0", &[service("since", 80)]);
    lab.cli("retry $", "").ok();
    lab.await_field("cinst $", "/status/version", json!("1.1.0"));
    lab.ready("$");
    let (before, files) = (lab.version("deploy $/app"), std::mem::take(&mut *repository.files.lock()));
    restore(&mut lab, objects);
    lab.start();
    await_refusal(&lab, "$", |state, _| state.starts_with("AwaitingApproval") || state.starts_with("Pending"));
    *repository.files.lock() = files;
    lab.cli("retry $", "").ok();
    lab.await_field("cinst $", "/status/version", json!("1.1.0"));
    lab.ready("$");
    assert!(lab.version("deploy $/app") == before && lab.exists("svc $/since"));
}

#[test]
fn a_chart_that_runs_is_never_rendered_as_an_install() {
    let (mut lab, repository) = (Lab::new("notnew"), Repository::start());
    lab.install("$", release(&repository, &lab, "1.0.0", &[]));
    let (objects, newer) = (backup(&lab, &["cinst $"]), release(&repository, &lab, "1.1.0", &[]));
    let revision = lab.install("$", newer.clone())["revision"].take();
    let before = lab.version("deploy $/app");
    restore(&mut lab, objects);
    lab.delete(&format!("secret $-sys/windlass.revision.$.{}.0", text(&revision)));
    lab.declare("$", newer);
    lab.start();
    lab.await_field("cinst $", "/status/revision", revision);
    lab.ready("$");
    assert_eq!(lab.version("deploy $/app"), before);
}

#[test]
fn a_backup_from_the_middle_of_a_rollout_takes_nothing_back() {
    let mut lab = Lab::new("halfback");
    let release = |image| inline([deployment("app", image)]);
    lab.install("$", release("a:1"));
    lab.declare("$", release("broken:2"));
    lab.await_image("$/app", "broken:2");
    let objects = backup(&lab, &["cinst $"]);
    lab.install("$", release("a:3"));
    restore(&mut lab, objects);
    lab.start();
    refused(&lab, "$", "AwaitingApproval ApprovalRequired", &["moved past"]);
    assert_eq!(lab.image("$/app"), "a:3");
}

#[test]
fn an_older_backup_does_not_take_a_custom_resource_back() {
    let mut lab = Lab::new("olderwidget");
    let release = |size| inline([crd("Widget"), widget("one", json!({"size": size}))]);
    lab.install("$", release(1));
    let objects = backup(&lab, &["cinst $"]);
    lab.install("$", release(2));
    restore(&mut lab, objects);
    lab.start();
    refused(&lab, "$", "AwaitingApproval ApprovalRequired", &["moved past"]);
    assert_eq!(lab.get(WIDGET)["spec"]["size"], 2);
}
