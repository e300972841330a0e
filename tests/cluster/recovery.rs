//! Going on after a failed rollout, and after an inventory was lost or restored.

use crate::support::*;

const INVENTORY: &str = "secret $-sys/windlass.inventory.$";

#[test]
fn waiting_for_a_rollout_that_fails_ends_with_its_rollback() {
    let lab = Lab::new("lastword");
    lab.install("$", inline([deployment("app", "a:1")]));
    lab.declare("$", rolling_back([deployment("app", "broken:2")], "5s"));
    let waited = lab.cli("status $ --wait", "");
    assert!(
        waited.code == 1 && waited.stdout.contains("(RolledBack)") && !waited.stderr.contains("TimedOut"),
        "{}",
        waited.stderr
    );
    assert_eq!(lab.image("$/app"), "a:1");
}

#[test]
fn a_revision_that_completes_while_its_rollback_is_held_is_ready() {
    let lab = Lab::new("latecomer");
    let old = inline([deployment("app", "a:1"), config_map("old", json!({}))]);
    lab.install("$", old);
    let revision = lab.ready("$")["revision"].clone();
    lab.delete(&format!("secret $-sys/windlass.revision.$.{}.0", text(&revision)));
    lab.declare("$", rolling_back([held(deployment("app", "a:2"))], "1s"));
    until("the rollback is held", || {
        let status = lab.get("cinst $")["status"].take();
        status["history"][0]["outcome"] == "RolledBack"
            && text(&status["conditions"][0]["message"]).contains("meanwhile")
    });
    let counts = json!({"observedGeneration": lab.get("deploy $/app")["metadata"]["generation"], "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    lab.send("PATCH", "deploy $/app", "/status", "merge-patch+json", &json!({"status": counts})).unwrap();
    assert_eq!(lab.ready("$")["history"][0]["outcome"], "Applied");
}

#[test]
fn losing_the_inventory_after_a_rollback_does_not_bring_the_failed_revision_back() {
    let mut lab = Lab::new("amnesia");
    lab.install("$", inline([deployment("app", "a:1")]));
    lab.declare("$", rolling_back([deployment("app", "broken:2")], "5s"));
    lab.reaches("$", "Failed RolledBack", &[]);
    let generation = lab.get("deploy $/app")["metadata"]["generation"].take();
    lab.process = None;
    lab.delete(INVENTORY);
    lab.start();
    lab.reaches("$", "Failed RolledBack", &["lost with the inventory"]);
    assert_eq!(lab.get("deploy $/app")["metadata"]["generation"], generation);
}

#[test]
fn what_was_installed_since_a_restored_inventory_is_pruned_or_uninstalled() {
    let mut lab = Lab::new("backup");
    let first = || inline([config_map("a", json!({}))]);
    for loses_status in [false, true] {
        lab.install("$", first());
        let backup = lab.get(INVENTORY)["data"].take();
        lab.install("$", inline([config_map("a", json!({})), service("since", 80)]));
        lab.edit("$", json!({"suspend": true}));
        lab.reaches("$", "Suspended Suspended", &[]);
        lab.process = None;
        lab.merge(INVENTORY, json!({"data": backup}));
        lab.declare("$", first());
        if loses_status {
            lab.send("PATCH", "cinst $", "/status", "merge-patch+json", &json!({"status": {"history": null}})).unwrap();
        }
        lab.start();
        lab.reaches("$", "Suspended Suspended", &[]);
        if loses_status {
            lab.uninstall("$");
        } else {
            lab.edit("$", json!({"suspend": false}));
            lab.reaches("$", "AwaitingApproval ApprovalRequired", &["moved past"]);
            lab.cli("approve $", "").ok();
            lab.ready("$");
        }
        assert!(!lab.exists("svc $/since"));
    }
}

#[test]
fn an_inventory_that_is_restored_under_a_running_installation_takes_nothing_back() {
    let lab = Lab::new("underfoot");
    lab.install("$", inline([deployment("app", "a:1"), job("migrate", "a:1"), config_map("old", json!({}))]));
    let backup = lab.get(INVENTORY)["data"].take();
    let status = lab.install("$", inline([deployment("app", "a:2"), job("migrate", "a:2"), service("since", 80)]));
    let versions = || ["deploy $/app", "job $/migrate", "svc $/since"].map(|reference| lab.version(reference));
    let before = versions();
    let restored = lab.merge(INVENTORY, json!({"data": backup}))["data"].take();
    lab.await_event("$", "InventoryRebuilt", "found 1 more");
    until("the revision has begun anew", || {
        lab.get(INVENTORY)["data"] != restored && lab.cli("status $ --verbose", "").ok().matches("Ready\n").count() == 5
    });
    assert_eq!((versions(), &lab.ready("$")["revision"], lab.exists("cm $/old")), (before, &status["revision"], false));
    lab.uninstall("$");
    lab.assert_clean("$");
}

#[test]
fn status_says_that_nothing_is_repaired_while_a_lost_inventory_waits_for_a_revision() {
    let lab = Lab::new("lapse");
    let running = lab.install("$", inline([deployment("app", "a:1")]))["revision"].clone();
    lab.declare("$", with(inline([deployment("app", "a:2")]), json!({"approval": "Manual"})));
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
    lab.delete(INVENTORY);
    let live = lab.await_field("cinst $", "/status/conditions/3/reason", json!("RepairFailed"));
    let command = lab.fill(&format!("rollback $ --to {:.10}", text(&running)));
    assert_has(text(&live["status"]["conditions"][3]["message"]), &["is not repaired", &command]);
    assert_eq!(live["status"]["objects"]["ready"], 0);
    lab.delete("deploy $/app");
    lab.cli(&command, "").ok();
    lab.await_image("$/app", "a:1");
}
