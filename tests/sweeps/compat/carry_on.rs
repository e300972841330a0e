//! What today's binary must be able to do with each stored state.

use super::{
    audit::Audit,
    stored::{FLEET, GADGET, MEMBER_INSTALLATION, SOAKING_FLEET, Stored, bundle, soak},
};
use crate::support::*;

/// At first nothing changes. Then each installation and fleet goes on from where it was.
pub fn everything(stored: &Stored, audit: &Audit) {
    let lab = &stored.lab;
    // An edit to the installation that soaks begins the soak anew, so that one comes after the look at its fleet.
    let (soaking, others): (Vec<_>, Vec<_>) = stored.installations().partition(|(name, _)| *name == "$-staged-edge");
    have_reconciled(stored, &others);
    assert_same_revisions(stored, stored.revisions());
    have_reconciled(stored, &soaking);
    assert_same_revisions(stored, stored.revisions().into_iter().filter(|(name, _)| *name != SOAKING_FLEET));
    assert_eq!(lab.get(&format!("cinst {MEMBER_INSTALLATION}"))["spec"]["release"]["id"], lab.ready(FLEET)["release"]);
    audit.assert_only_repairs_are_written(stored);

    finish_the_rollout(stored);
    approve(stored);
    unpin(stored);
    roll_back(stored);
    repair_and_upgrade_the_bundle(stored);
    upgrade_the_fleet(stored);
    if stored.has_hooks_and_waves() {
        finish_the_hooks(stored, "pre", "pre:1");
        finish_the_hooks(stored, "post", "post:2");
        end_the_soak(stored);
    }
}

/// A status that stays the same is not written, so it could be the released binary's. An edit outside the revision has
/// today's binary report anew. The second edit is only seen once the pass for the first has ended.
fn have_reconciled(stored: &Stored, installations: &[(&str, &str)]) {
    let lab = &stored.lab;
    for round in [1, 2] {
        for (fleet, state) in stored.fleets() {
            lab.merge(fleet, json!({"spec": {"rollout": {"maxConcurrent": 1 + round}}}));
            lab.reaches(fleet, state, &[]);
        }
        for (name, state) in installations {
            lab.edit(name, json!({"timeout": format!("{round}h")}));
            lab.reaches(name, state, &[]);
        }
    }
}

#[track_caller]
fn assert_same_revisions(stored: &Stored, found: impl IntoIterator<Item = (&'static str, Value)>) {
    for (name, found) in found {
        assert!(found == stored.revisions[name], "{name} was {}, and is {found}", stored.revisions[name]);
    }
}

/// Lets the simulator go on with a workload.
fn stop_holding(lab: &Lab, workload: &str) {
    lab.merge_as("test-hold", workload, json!({"metadata": {"annotations": {"simulator.windlass.dev/hold": null}}}));
}

fn finish_the_rollout(Stored { lab, revisions, users_gadget, .. }: &Stored) {
    stop_holding(lab, "deploy $/rolling");
    assert_eq!(lab.ready("$-rolling")["revision"], revisions["$-rolling"]["planned"]);
    assert!(lab.exists("gadgets.$.test/v1 $/declared") && !lab.exists("cm $/dropped"));
    assert_eq!(lab.get("crd gadgets.$.test")["status"]["storedVersions"], json!(["v1"]));
    assert_eq!((&lab.uid(GADGET), &lab.get(GADGET)["spec"]), (users_gadget, &json!({"size": 7})));
}

fn approve(Stored { lab, revisions, .. }: &Stored) {
    let planned = &revisions["$-waiting"]["planned"];
    lab.edit("$-waiting", json!({"approvedRevision": planned}));
    assert_eq!(&lab.ready("$-waiting")["revision"], planned);
    assert_eq!(lab.image("$/waiting"), "waiting:2");
}

fn unpin(Stored { lab, revisions, .. }: &Stored) {
    assert_eq!(lab.image("$/pinned"), "pinned:1");
    lab.cli("unpin $-pinned", "").ok();
    assert_eq!(lab.ready("$-pinned")["revision"], revisions["$-pinned"]["history"][1][0]);
    assert_eq!(lab.image("$/pinned"), "pinned:2");
}

fn roll_back(Stored { lab, revisions, .. }: &Stored) {
    lab.cli("rollback $-finished", "").ok();
    assert_eq!(lab.ready("$-finished")["revision"], revisions["$-finished"]["history"][1][0]);
    assert_eq!((lab.image("$/app").as_str(), &lab.get("cm $/settings")["data"]), ("w:1", &json!({"from-1": "yes"})));
}

/// What OLM adds to a bundle, 0.1.0 did not. Such an installation gains it only when it is upgraded.
fn repair_and_upgrade_the_bundle(stored: &Stored) {
    let lab = &stored.lab;
    lab.delete("secret $/bundled-service-cert");
    lab.await_field("secret $/bundled-service-cert", "/data", stored.certificate.clone());

    let unrelated = config_map("$-sys/unrelated", json!({}));
    lab.cli("plan --detailed-exitcode -f -", &stream([unrelated, lab.manifest("$-bundle", bundle("1.0.0"))])).ok();
    let is_added = || {
        let pod = lab.get("deploy $/bundled")["spec"]["template"].take();
        [lab.exists("cr sprockets.$.test-v1-admin"), pod["metadata"]["annotations"]["support"] == "nobody"]
    };
    let as_stored = [stored.version != "0.1.0"; 2];
    assert_eq!(is_added(), as_stored);
    lab.install("$-bundle", bundle("1.1.0"));
    assert_eq!(is_added(), [true; 2]);
    lab.cli("rollback $-bundle", "").ok();
    assert_eq!(lab.ready("$-bundle")["revision"], stored.revisions["$-bundle"]["running"]);
    until("the old revision is back as it was", || is_added() == as_stored);
}

fn upgrade_the_fleet(Stored { lab, member, .. }: &Stored) {
    lab.merge(FLEET, json!({"spec": {"template": {"controllers": widgets("w:2")["controllers"]}}}));
    member.await_image("$/app", "w:2");
    lab.ready(FLEET);
}

/// Each hook runs once and in its turn, whichever binary starts it.
fn finish_the_hooks(Stored { lab, revisions, .. }: &Stored, phase: &str, image_meanwhile: &str) {
    let (name, jobs) = (format!("$-{phase}"), format!("create jobs {phase}-"));
    let runs =
        || Vec::from_iter(changes(lab, WINDLASS, 0).iter().filter_map(|it| Some(it.strip_prefix(&jobs)?.to_owned())));
    assert_eq!(runs(), ["done", "running"]);
    assert_eq!(lab.image(&format!("$/{phase}")), image_meanwhile);
    stop_holding(lab, &format!("job $/{phase}-running"));
    assert_eq!(lab.ready(&name)["revision"], revisions[&*name]["planned"]);
    assert_eq!(runs(), ["done", "running", "due"]);
    assert_eq!(lab.image(&format!("$/{phase}")), format!("{phase}:2"));
}

fn end_the_soak(Stored { lab, member, revisions, .. }: &Stored) {
    assert!(revisions[SOAKING_FLEET]["soaksUntil"].is_string());
    assert_eq!([member.image("$/staged"), lab.image("$/staged")], ["staged:2", "staged:1"]);
    lab.merge(SOAKING_FLEET, json!({"spec": {"rollout": soak("1ms")}}));
    assert_eq!(lab.ready(SOAKING_FLEET)["release"], revisions[SOAKING_FLEET]["release"]);
    assert_eq!(lab.image("$/staged"), "staged:2");
}

/// Whatever a record had lost would be left behind.
pub fn uninstall(stored: &Stored) {
    let Stored { lab, member, .. } = stored;
    lab.delete(GADGET);
    stored.fleets().for_each(|(fleet, _)| lab.delete(fleet));
    let is_of_a_fleet = |name: &str| name.ends_with("-edge") || name.ends_with("-home");
    for (name, _) in stored.installations().filter(|(name, _)| !is_of_a_fleet(name)) {
        lab.delete(&format!("cinst {name}"));
    }
    stored.fleets().for_each(|(fleet, _)| lab.await_gone(fleet));
    for (name, _) in stored.installations() {
        lab.await_gone(&format!("cinst {name}"));
        lab.assert_clean(name);
        assert_eq!(member.owned_by(name), [""; 0]);
    }
    until("no scratch CRD is left", || lab.list("crd", "windlass.dev/scratch").is_empty());
    // An object that was only released would pass the checks above. So it is for made-up passwords, and for a shared
    // CRD, since the second owner's record does not tell who made it.
    let released: &[&str] =
        if stored.has_hooks_and_waves() { &["post", "pre", "widgets.compat.test"] } else { &["widgets.compat.test"] };
    for (cluster, expected) in [(&**lab, released), (member, &[])] {
        let collections = ["deploy $/", "job $/", "svc $/", "secret $/", "role $/", "hook", "crd"];
        let mut left = collections.map(|collection| cluster.list(collection, "")).concat();
        left.retain(|object| object["spec"]["group"] != "windlass.dev");
        assert_eq!(Vec::from_iter(left.iter().map(|object| text(&object["metadata"]["name"]))), expected);
        assert!(!cluster.exists("cr $"));
    }
}
