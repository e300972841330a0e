//! One writer at a time.

use crate::support::*;

#[test]
fn sigterm_releases_the_lease_to_the_standby() {
    let mut lab = Lab::stopped(Plane::main(), "handover");
    // Far longer than the test waits, so only a release can explain the takeover.
    let mut leader = lab.spawn("kubeconfig", &["--lease-duration", "1h"]);
    lab.install("$", widgets("w:1"));
    let standby = lab.process.insert(lab.spawn("kubeconfig", &[]));
    until("the standby is ready", || standby.fetch("/readyz") == "ok\n");
    assert_eq!([leader.metric("windlass_leader"), standby.metric("windlass_leader")], [1.0, 0.0]);
    leader.signal("TERM");
    assert!(leader.child.wait().unwrap().success());
    standby.await_log("leading");
    lab.await_passes("deploy $/app");
}

#[test]
fn status_warns_once_no_controller_leads() {
    // On a shared plane, it would also warn of the other tests' resources, which no Lease covers.
    let lab = Lab::stopped(Plane::start(), "leaderless");
    let mut leader = lab.spawn("kubeconfig", &[]);
    lab.install("$", inline([config_map("a", json!({}))]));
    assert_eq!(lab.cli("status $", "").stderr, "");
    leader.signal("TERM");
    assert!(leader.child.wait().unwrap().success());
    assert_has(&lab.cli("status $", "").stderr, &["no controller holds a Lease"]);
}

#[test]
fn a_leader_that_cannot_renew_ends_before_another_starts() {
    let mut lab = Lab::stopped(Plane::main(), "fenced");
    let proxy = Proxy::start(&lab);
    let mut leader = lab.spawn("proxied", &[]);
    lab.install("$", widgets("w:1"));
    lab.process = Some(lab.spawn("kubeconfig", &[]));
    proxy.mischief.lock().black_hole = Some("/leases");
    lab.running().await_log("leading");
    assert_eq!(leader.child.try_wait().unwrap().and_then(|status| status.code()), Some(1));
    assert_has(&leader.log(), &["the Lease is lost"]);
}

#[test]
fn a_frozen_leader_writes_nothing_when_it_wakes() {
    let lab = Lab::stopped(Plane::main(), "frozen");
    let mut leader = lab.spawn("kubeconfig", &[]);
    lab.install("$", inline([config_map("a", json!({}))]));
    lab.await_event("$", "Ready", "");
    leader.signal("STOP");
    lab.spawn("kubeconfig", &[]).await_log("leading");
    lab.delete("cm $/a");
    leader.signal("CONT");
    assert_eq!(leader.child.wait().unwrap().code(), Some(1));
    assert!(!lab.exists("cm $/a"));
}

#[test]
fn each_shard_has_its_own_lease_and_installations() {
    let lab = Lab::stopped(Plane::main(), "shards");
    let shard = |name: &str| lab.spawn("kubeconfig", &["--selector", &lab.fill(&format!("lab=$,shard={name}"))]);
    let (a, b) = (shard("a"), shard("b"));
    for (name, requires) in [("b", json!([{"installation": "$-a"}])), ("a", json!([]))] {
        let spec = with(operator(crd("Widget"), name, "w:1"), json!({"requires": requires}));
        lab.apply(with(lab.manifest(&format!("$-{name}"), spec), json!({"metadata": {"labels": {"shard": name}}})));
    }
    lab.ready("$-b");
    assert_eq!(lab.list("lease $-sys/", "").len(), 2);
    assert_eq!([&a, &b].map(|shard| shard.metric("windlass_installation_phase")), [1.0, 1.0]);
    lab.merge("cinst $-b", json!({"metadata": {"labels": {"shard": "a"}}}));
    until("it has moved", || [&a, &b].map(|shard| shard.metric("windlass_installation_phase")) == [2.0, 0.0]);
    lab.delete("deploy $/b");
    lab.await_image("$/b", "w:1");
}

#[test]
fn a_resource_that_two_shards_take_or_none_is_reported() {
    let lab = Lab::stopped(Plane::start(), "coverage");
    let shard = |selector: &str| lab.spawn("kubeconfig", &["--selector", selector]);
    let (edge, others) = (shard("site in (a,b),!idle"), shard("site notin (a,c)"));
    let place = |name: &str, site: &str| {
        let manifest = lab.manifest(name, with(inline([config_map(name, json!({}))]), json!({"suspend": true})));
        lab.apply(with(manifest, json!({"metadata": {"labels": {"site": site}}})));
    };
    [("one", "a"), ("both", "b"), ("neither", "c")].into_iter().for_each(|(name, site)| place(name, site));
    let counts = || {
        ["none", "several"]
            .map(|shards| edge.metric(&format!("windlass_resources_without_one_shard{{shards=\"{shards}\"}}")))
    };
    let said = [
        "no running shard takes installation neither;",
        "work against each other on installation both;",
        "`site notin (a,c)`",
    ];
    until("each is counted and named", || counts() == [1.0, 1.0] && said.iter().all(|part| edge.log().contains(part)));
    assert_has(&lab.cli("status", "").stderr, &said);

    place("neither", "a");
    others.signal("TERM");
    until("all is well", || counts() == [0.0, 0.0]);
    assert_eq!(lab.cli("status", "").stderr, "");
}
