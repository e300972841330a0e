//! What `status` says, and what its exit status is worth.

use crate::support::*;

#[test]
fn a_wait_fails_while_no_controller_keeps_status_true() {
    let mut lab = Lab::stopped(Plane::main(), "unattended");
    let mut leader = lab.spawn("kubeconfig", &[]);
    lab.install("$", inline([deployment("app", "a:1")]));
    lab.cli("status $ --wait", "").ok();
    leader.signal("TERM");
    assert!(leader.child.wait().unwrap().success());
    lab.delete("deploy $/app");
    lab.cli("status $ --wait", "").fails("no controller holds a Lease");
    lab.cli("status $", "").ok();
    lab.process = Some(lab.spawn("kubeconfig", &[]));
    lab.await_image("$/app", "a:1");
    lab.ready("$");
    lab.cli("status $ --wait", "").ok();
}

#[test]
fn the_version_that_waits_or_fails_stands_beside_the_one_that_runs() {
    let lab = Lab::new("twoversions");
    let release = |version: &str, name: &str| with(inline([config_map(name, json!({}))]), json!({"version": version}));
    lab.install("$", release("1.0.0", "a"));
    lab.declare("$", release("2.0.0", "Not_A_Name"));
    lab.reaches("$", "Failed InvalidManifest", &[]);
    assert_has(
        &lab.cli("status $", "").ok(),
        &["Running     1.0.0 (", "Failing     2.0.0 (", "Next: change what is named"],
    );
    lab.declare("$", with(release("3.0.0", "b"), json!({"approval": "Manual"})));
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
    assert_has(&lab.cli("status", "").ok(), &["1.0.0 (3.0.0 waits)"]);
    lab.cli("approve $", "").ok();
    assert_has(&lab.cli("status $ --wait", "").ok(), &["Running     3.0.0 ("]);
}
