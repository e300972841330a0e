//! An object that is shared keeps no owner from going back, and none that has left.

use super::*;

fn shared(value: &str) -> Value {
    config_map("shared", json!({"value": value}))
}

/// `$-a` runs Deployment `$/app` at `a:1`. It and `$-b` then change their ConfigMap together, and `$-a` declares `more`.
fn change_together(id: &str, more: impl IntoIterator<Item = Value>) -> Lab {
    let lab = Lab::new(id);
    lab.install("$-a", hooked([shared("one"), deployment("app", "a:1")]));
    lab.install("$-b", inline([shared("one")]));
    lab.declare("$-b", inline([shared("two")]));
    lab.reaches("$-b", "Failed Conflict", &["$-a"]);
    // Its approval keeps `$-a` from beginning before `$-b` has written what they agree on.
    let next = hooked([shared("two")].into_iter().chain(more));
    lab.declare("$-a", with(next.clone(), json!({"approval": "Manual"})));
    lab.ready("$-b");
    lab.declare("$-a", next);
    lab
}

/// `$-a` is in `state` with its first image and under repair, and `$-b` keeps what it declares.
#[track_caller]
fn assert_only_the_workload_is_back(lab: &Lab, state: &str, parts: &[&str]) {
    lab.reaches("$-a", state, parts);
    lab.await_passes("deploy $/app");
    lab.ready("$-b");
    assert_eq!((lab.image("$/app").as_str(), &lab.get("cm $/shared")["data"]["value"]), ("a:1", &json!("two")));
}

#[test]
fn an_automatic_rollback_leaves_a_shared_object_behind() {
    let lab = change_together("sharedback", [deployment("app", "broken:2")]);
    lab.await_image("$/app", "broken:2");
    time_out_and_roll_back(&lab, "$-a", "$/app", "a:1");
    assert_only_the_workload_is_back(&lab, "Failed RolledBack", &["ConfigMap $/shared"]);
}

#[test]
fn a_pinned_rollback_leaves_a_shared_object_behind() {
    let lab = change_together("sharedpin", [deployment("app", "broken:2")]);
    lab.await_image("$/app", "broken:2");
    lab.reaches("$-a", "Upgrading Progressing", &["Deployment $/app"]);
    lab.cli("rollback $-a", "").ok();
    assert_only_the_workload_is_back(&lab, "Ready Installed", &["ConfigMap $/shared"]);
}

#[test]
fn an_upgrade_that_a_hook_has_stopped_leaves_the_old_revision_under_repair_beside_a_shared_object() {
    let lab =
        change_together("sharedstop", [deployment("app", "a:2"), hook(job("check", "broken"), "pre-upgrade", None)]);
    until("the hook has failed", || lab.get("job $/check")["status"]["failed"] == 1);
    lab.delete("deploy $/app");
    lab.await_image("$/app", "a:1");
    assert_only_the_workload_is_back(&lab, "Failed HookFailed", &["Job $/check"]);
}

#[test]
fn an_owner_that_leaves_while_another_replaces_the_object_has_no_label_on_the_new_one() {
    let (lab, proxy) = proxied("replacedshared");
    for name in ["$-a", "$-b"] {
        lab.install(name, inline([deployment("shared", "s:1")]));
    }
    // `$-a` has dropped it, and prunes once its gate is ready.
    lab.declare("$-a", inline([held(deployment("gate", "g:1"))]));
    lab.reaches("$-a", "Upgrading Progressing", &["Deployment $/gate"]);

    let tier = json!({"tier": "b"});
    let selector = json!({"selector": {"matchLabels": tier}, "template": {"metadata": {"labels": tier}}});
    let writes = || proxy.traps.hold("/deployments/shared");
    let mut trap = writes();
    lab.declare("$-b", inline([with(deployment("shared", "s:1"), json!({"spec": selector}))]));
    // The writes of `$-b` go through one by one, until the one that is held is the creation.
    loop {
        trap.await_catch();
        if !lab.exists("deploy $/shared") {
            break;
        }
        trap = writes();
    }
    let ready = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    lab.send("PATCH", "deploy $/gate", "/status", "merge-patch+json", &json!({"status": ready})).unwrap();
    lab.ready("$-a");
    drop(trap);

    lab.ready("$-b");
    until("only its owner has a label on it", || {
        lab.get("deploy $/shared")["metadata"]["labels"].get(lab.fill("owner.windlass.dev/$-a")).is_none()
    });
    lab.uninstall("$-b");
    assert!(!lab.exists("deploy $/shared"), "it goes with its last owner");
}
