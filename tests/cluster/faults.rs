//! Kills at chosen writes, races and restores. Each ends with nothing lost and nothing leaked.

use crate::support::*;

#[test]
fn a_repair_that_is_killed_between_its_two_writes_is_finished() {
    let mut lab = Lab::stopped(Plane::main(), "takeover");
    let proxy = Proxy::start(&lab);
    lab.start();
    lab.install("$", widgets("w:1"));
    lab.process = None;
    let before = lab.get("deploy $/app")["spec"].clone();
    lab.kubectl("-n $ set env deploy/app EXTRA=1", "").ok();
    lab.await_field("deploy $/app", "/status/observedGeneration", 2.into());
    proxy.mischief.lock().writes_left = Some(1);
    lab.process = Some(lab.spawn("proxied", &["--no-leader-election"]));
    until("the takeover is written", || proxy.mischief.lock().faults > 0);
    assert_ne!(lab.get("deploy $/app")["spec"], before);
    lab.start();
    lab.await_field("deploy $/app", "/spec", before);
}

#[test]
fn one_owner_may_arrive_while_the_other_leaves() {
    let lab = Lab::new("race");
    let spec = |name: &str| operator(crd("Widget"), name, "w:1");
    lab.declare("$-0", spec("c0"));
    lab.install("$-rival", spec("rival"));
    lab.ready("$-0");
    lab.uninstall("$-rival");
    for round in 0..6 {
        let (leaving, arriving) = (format!("$-{round}"), format!("$-{}", round + 1));
        let mut moves: [&dyn Fn(); 2] =
            [&|| lab.delete(&format!("cinst {leaving}")), &|| lab.declare(&arriving, spec(&format!("c{}", round + 1)))];
        fastrand::Rng::with_seed(round).shuffle(&mut moves);
        moves.iter().for_each(|step| step());
        lab.await_gone(&format!("cinst {leaving}"));
        lab.ready(&arriving);
        lab.assert_clean(&leaving);
        until("the newcomer owns all that it declares", || lab.owned_by(&arriving).len() == 9);
        assert!(lab.get(WIDGETS)["metadata"]["deletionTimestamp"].is_null());
    }
}

#[test]
fn a_restore_with_new_uids_and_no_status_carries_on() {
    for (id, with_records) in [("restored", true), ("relabelled", false)] {
        let mut lab = Lab::new(id);
        let spec = with(widgets("w:1"), inline([config_map("dropped", json!({}))]));
        let revision = lab.install("$", spec.clone())["revision"].clone();
        lab.apply(widget("one", json!({"size": 1})));
        lab.process = None;
        let records = lab
            .list("secret $-sys/", "windlass.dev/installation")
            .into_iter()
            .map(|secret| format!("secret $-sys/{}", text(&secret["metadata"]["name"])));
        for reference in records.chain(["cinst $", "deploy $/app", "cm $/dropped"].map(String::from)) {
            let backup = with(
                lab.get(&reference),
                json!({"status": null, "metadata": {"uid": null, "resourceVersion": null, "managedFields": null}}),
            );
            lab.merge(&reference, json!({"metadata": {"finalizers": null}}));
            lab.delete(&reference);
            if with_records || !reference.starts_with("secret") {
                lab.kubectl("create -f -", &backup.to_string()).ok();
            }
        }
        let uid = lab.uid("deploy $/app");
        lab.start();
        assert_eq!((&lab.ready("$")["revision"], lab.uid("deploy $/app"), lab.exists(WIDGET)), (&revision, uid, true));
        lab.edit("$", json!({"sources": null}));
        lab.await_gone("cm $/dropped");

        lab.process = None;
        lab.kubectl("-n $-sys delete secret -l windlass.dev/installation", "").ok();
        lab.delete(WIDGET);
        lab.delete("cinst $");
        lab.start();
        lab.await_gone("cinst $");
        lab.assert_clean("$");
        assert!(!lab.exists("deploy $/app") && !lab.exists(WIDGETS));
    }
}

#[test]
fn a_terminating_namespace_is_waited_out() {
    let lab = Lab::new("ending");
    lab.install("$-early", inline([config_map("early", json!({}))]));
    lab.apply(with(config_map("$/slow", json!({})), json!({"metadata": {"finalizers": ["test.dev/slow"]}})));
    lab.delete("ns $");
    lab.declare("$", widgets("w:1"));
    lab.reaches("$", "Pending RequirementMissing", &["Namespace $ is terminating"]);
    lab.reaches("$-early", "Degraded RepairFailed", &["Namespace $"]);
    assert!(!lab.exists(WIDGETS));
    lab.merge("cm $/slow", json!({"metadata": {"finalizers": null}}));
    lab.ready("$");
    lab.ready("$-early");
    assert!(lab.exists("cm $/early"));
}

#[test]
fn a_revision_that_a_crash_kept_out_of_the_history_is_deleted_at_the_next_start() {
    let mut lab = Lab::stopped(Plane::main(), "stillborn");
    let proxy = Proxy::start(&lab);
    lab.process = Some(lab.spawn("proxied", &["--no-leader-election"]));
    let release = |value: &str| inline([config_map("settings", json!({"value": value}))]);
    let stored = |lab: &Lab| lab.list("secret $-sys/", "windlass.dev/revision").len();
    lab.install("$", release("one"));
    let inventory = proxy.traps.refuse("/secrets/windlass.inventory.");
    lab.declare("$", release("two"));
    inventory.await_catch();
    lab.process = None;
    assert_eq!(stored(&lab), 2);
    lab.declare("$", release("one"));
    lab.start();
    lab.ready("$");
    assert_eq!(stored(&lab), 1);
}
