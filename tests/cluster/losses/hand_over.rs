//! A rename or a split passes objects on with their UIDs, whichever half of the commit comes first.

use super::*;

const OBJECTS: [&str; 4] = [WIDGETS, "svc $/app", "deploy $/app", "cm $/settings"];

fn release(image: &str) -> Value {
    inline([crd("Widget"), service("app", 80), deployment("app", image), blank("settings")])
}

fn delaying(id: &str, delay: &str) -> Lab {
    let mut lab = Lab::stopped(Plane::main(), id);
    lab.flags.push(format!("--uninstall-delay={delay}"));
    lab.start();
    lab
}

#[test]
fn an_uninstall_leaves_time_for_the_new_name_unless_the_command_began_it() {
    let mut lab = delaying("renamed", "1h");
    lab.install("$-old", release("a:1"));
    let before = OBJECTS.map(|reference| lab.uid(reference));
    lab.delete("cinst $-old");
    lab.reaches("$-old", "Terminating Progressing", &["waiting 1h"]);
    lab.install("$-new", release("a:2"));
    assert_eq!(OBJECTS.map(|reference| lab.uid(reference)), before);
    lab.cli("uninstall $-old --yes", "").ok();
    assert_eq!(OBJECTS.map(|reference| lab.uid(reference)), before);

    lab.flags = vec!["--uninstall-delay=1s".into()];
    lab.start();
    lab.uninstall("$-new");
    assert!(OBJECTS.iter().all(|reference| !lab.exists(reference)));
}

#[test]
fn objects_pass_to_an_installation_that_still_waits_for_approval() {
    let lab = Lab::new("heir");
    lab.install("$-old", release("a:1"));
    lab.apply(widget("one", json!({})));
    let before = OBJECTS.map(|reference| lab.uid(reference));
    lab.declare("$-new", with(release("a:2"), json!({"approval": "Manual"})));
    lab.uninstall("$-old");
    lab.reaches("$-new", "AwaitingApproval ApprovalRequired", &[]);
    assert_eq!((OBJECTS.map(|reference| lab.uid(reference)), lab.image("$/app")), (before.clone(), "a:1".into()));
    lab.cli("approve $-new", "").ok();
    lab.ready("$-new");
    assert_eq!((OBJECTS.map(|reference| lab.uid(reference)), lab.image("$/app")), (before, "a:2".into()));
}

#[test]
fn a_prune_waits_for_the_plan_of_a_neighbour_and_leaves_it_what_it_declares() {
    let lab = Lab::new("split");
    let repository = Repository::start();
    lab.install("$-all", release("a:1"));
    let before = OBJECTS.map(|reference| lab.uid(reference));
    let part = repository.publish_objects(&lab, "1.0.0", [crd("Widget"), service("app", 80)]);
    let files = std::mem::take(&mut *repository.files.lock());
    lab.declare("$-part", part);
    lab.reaches("$-part", "Pending SourceUnavailable", &[]);
    lab.declare("$-all", inline([deployment("app", "a:1"), blank("settings")]));
    lab.reaches("$-all", "Upgrading Progressing", &["the plan of installation $-part"]);
    *repository.files.lock() = files;
    lab.ready("$-part");
    lab.ready("$-all");
    assert_eq!(OBJECTS.map(|reference| lab.uid(reference)), before);
}

#[test]
fn objects_pass_to_an_installation_that_waits_for_a_requirement() {
    let lab = Lab::new("needyheir");
    lab.install("$-old", release("a:1"));
    let before = OBJECTS.map(|reference| lab.uid(reference));
    lab.declare("$-new", with(release("a:2"), json!({"requires": [{"installation": "$-base"}]})));
    lab.reaches("$-new", "Pending RequirementMissing", &[]);
    lab.uninstall("$-old");
    lab.install("$-base", inline([blank("base")]));
    lab.ready("$-new");
    assert_eq!(OBJECTS.map(|reference| lab.uid(reference)), before);
}

#[test]
fn a_rename_with_an_upgrade_takes_over_what_the_hooks_have_left() {
    let (lab, repository) = (delaying("hookheir", "3s"), Repository::start());
    let left = [secret("db", json!({"a": "{{ randAlpha 9 }}"})), job("setup", "j:1")];
    let template = stream(left.map(|object| hook(object, "pre-install,pre-upgrade", None))) + APP;
    let release = |version| helm_with(&chart(&repository, &lab, version, &template), json!({"releaseName": "db"}));
    lab.install("$-old", release("1.0.0"));
    let before = (value_of(&lab, "db", "a"), lab.uid("deploy $/app"));
    lab.declare("$-new", release("2.0.0"));
    refused(&lab, "$-new", "Failed Conflict", &["$-old"]);
    lab.uninstall("$-old");
    lab.ready("$-new");
    assert_eq!((value_of(&lab, "db", "a"), lab.uid("deploy $/app")), before);
}
