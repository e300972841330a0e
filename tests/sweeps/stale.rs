//! A cache that has gone stale is never trusted. Within a minute Windlass recovers, or status says what it cannot see.

use crate::support::*;
use std::time::{Duration, Instant};

const SELF: &str = "system:serviceaccount:$-sys:windlass";
const BLIND: &str = "Degraded RepairFailed";
const GRANT: &str = "grant Windlass's account list and watch";

#[track_caller]
fn within_a_minute(what: &str, wait: impl FnOnce()) {
    let started = Instant::now();
    wait();
    println!("{what}: {:.1?}", started.elapsed());
    assert!(started.elapsed() < Duration::from_secs(60), "{what} took {:?}", started.elapsed());
}

fn settings(name: &str, value: &str) -> Value {
    config_map(name, json!({"value": value}))
}

/// Stores a release of one object, and returns the spec that installs it.
fn source(lab: &Lab, object: Value) -> Value {
    lab.apply(config_map("$-sys/files", json!({"a.yaml": stream([object])})));
    json!({"sources": [{"configMap": {"name": "files"}}]})
}

#[track_caller]
fn await_value(api: &Api, name: &str, value: &str) {
    api.await_field(&format!("cm $/{name}"), "/data/value", value.into());
}

fn revision_of_etcd(lab: &Lab) -> u64 {
    let list = lab.send("GET", "ns", "", "json", &Value::Null).unwrap();
    text(&list["metadata"]["resourceVersion"]).parse().unwrap()
}

#[test]
fn after_etcd_is_restored_the_same_leader_sees_the_cluster_as_it_is() {
    let mut lab = Lab::stopped(Plane::start(), "rewound");
    // The Lease outlasts a restore on a slow machine too.
    lab.process = Some(lab.spawn("kubeconfig", &["--lease-duration=5m"]));
    lab.install("$-sourced", source(&lab, settings("sourced", "saved")));
    lab.install("$-gone", inline([settings("gone", "saved")]));
    // The snapshot has drift, and a spec that is not yet rolled out.
    lab.install("$", inline([settings("declared", "first")]));
    lab.running().signal("STOP");
    lab.merge("cm $/gone", json!({"data": {"value": "drifted"}}));
    lab.declare("$", inline([settings("declared", "saved")]));
    lab.plane.control("save");
    lab.running().signal("CONT");
    lab.install("$", inline([settings("declared", "lost"), service("lost", 80)]));
    lab.install("$-lost", inline([settings("lost", "lost")]));
    source(&lab, settings("sourced", "lost"));
    await_value(&lab, "sourced", "lost");
    lab.uninstall("$-gone");

    // In the first round the versions stay behind. In the second they have passed the old ones before Windlass is back.
    for is_busy in [false, true] {
        let reached = revision_of_etcd(&lab);
        lab.plane.control("restore");
        if is_busy {
            lab.running().signal("STOP");
        }
        lab.plane.control("start");
        if is_busy {
            assert!(revision_of_etcd(&lab) < reached);
            for count in 0..reached - revision_of_etcd(&lab) + 10 {
                lab.apply(settings("default/busy", &count.to_string()));
            }
            lab.running().signal("CONT");
        }
        within_a_minute("recovery", || {
            await_value(&lab, "gone", "saved");
            await_value(&lab, "declared", "saved");
            lab.ready("$");
        });
        await_value(&lab, "sourced", "saved");
        assert!(!lab.exists("cm $/lost") && !lab.exists("svc $/lost") && !lab.exists("cinst $-lost"));
        source(&lab, settings("sourced", "new"));
        await_value(&lab, "sourced", "new");
        lab.install("$", inline([settings("other", "new")]));
        assert!(!lab.exists("cm $/declared"));
        lab.await_passes("cm $/other");
    }
    assert_eq!(lab.running().log().matches("\"leading\"").count(), 1);
}

#[test]
fn silent_watches_are_replaced_and_sound_ones_are_only_renewed() {
    let mut lab = Lab::stopped(Plane::main(), "silent");
    let proxy = Proxy::start(&lab);
    lab.process = Some(lab.spawn("proxied", &["--no-leader-election"]));
    lab.install("$", source(&lab, settings("sourced", "one")));
    lab.install("$-calm", widgets("w:1"));
    lab.await_event("$-calm", "Ready", "");
    let calm = ["cinst $-calm", "secret $-sys/windlass.inventory.$-calm", "deploy $/app", WIDGETS];
    let before = calm.map(|reference| lab.version(reference));
    let audit = |mark| lab.plane.full_audit(&lab.fill(SELF), mark);
    let collection = |entry: &Value| text(&entry["requestURI"]).split("watch=true").next().unwrap().to_owned();
    let watched = |mark| {
        let watches = audit(mark).into_iter().filter(|entry| entry["verb"] == "watch");
        std::collections::BTreeSet::from_iter(watches.map(|entry| collection(&entry)))
    };
    let all = watched(0);

    proxy.silence_watches();
    let mark = lab.plane.audit_end();
    source(&lab, settings("sourced", "two"));
    lab.declare("$-new", inline([settings("new", "one")]));
    within_a_minute("recovery", || {
        await_value(&lab, "sourced", "two");
        lab.await_event("$-new", "Ready", "");
        until("every watch is replaced", || watched(mark) == all);
    });
    lab.await_passes("cm $/new");
    lab.ready("$");
    assert_eq!(calm.map(|reference| lab.version(reference)), before);

    // Each wait lasts until every watch has been renewed. The first lets the last repair's Event through.
    for is_at_rest in [false, true] {
        let (mark, passes) = (lab.plane.audit_end(), lab.metric("windlass_reconciles_total"));
        until("every watch is renewed", || watched(mark) == all);
        let others =
            Vec::from_iter(lab.requests(mark).into_iter().filter(|request| is_at_rest || request.starts_with("list")));
        assert_eq!(others, [""; 0]);
        assert!(!is_at_rest || lab.metric("windlass_reconciles_total") == passes);
    }
}

/// Replaces an account's `cluster-admin` by every right, but for `verb`, which it keeps only on `kept`.
fn withhold(api: &Api, admin: &str, account: &str, verb: &str, kept: Value) {
    let verbs = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "bind", "escalate"];
    let others = Vec::from_iter(verbs.into_iter().filter(|other| *other != verb));
    let rules = [&[rule("*", &["*"], &others), json!({"nonResourceURLs": ["*"], "verbs": ["get"]})], items(&kept)];
    api.apply(role("$-lesser", json!(rules.concat())));
    api.apply(binding("$-lesser", "ClusterRole", "$-lesser", account));
    api.merge(admin, json!({"subjects": null}));
}

fn grant_all(api: &Api, account: &str) {
    api.apply(binding("$-again", "ClusterRole", "cluster-admin", account));
}

/// A member's account loses `verb` on Services.
fn a_member_loses(verb: &str, member: &std::sync::Arc<Plane>) {
    let mut lab = Lab::on(Plane::noisy(), &format!("no{verb}"));
    let there = Api { plane: member.clone(), id: lab.id.clone() };
    let account = "windlass-system/windlass-member-$";
    lab.cli(&format!("join $ --member-kubeconfig {}/kubeconfig --label lab=$", member.folder.display()), "").ok();
    lab.install("$", with(inline([settings("kept", "one"), service("web", 80)]), json!({"cluster": "$"})));
    let rest = [
        rule("", &["configmaps", "namespaces"], &[verb]),
        rule("apiextensions.k8s.io", &["customresourcedefinitions"], &[verb]),
    ];
    withhold(&there, "crb windlass-member-$", account, verb, json!(rest));
    // An open watch needs no `list`.
    if verb == "list" {
        lab.start();
    }
    let cause = format!("cannot {verb} resource");
    within_a_minute(&cause, || drop(lab.reaches("$", BLIND, &["cannot watch services", &cause, GRANT])));
    there.delete("svc $/web");
    until("it is repaired without its watch", || there.exists("svc $/web"));
    grant_all(&there, account);
    lab.ready("$");
    lab.uninstall("$");
    lab.cli("unjoin $", "").ok();
}

#[test]
fn an_installation_is_not_ready_while_a_members_account_cannot_watch_its_objects() {
    let member = Plane::bare();
    std::thread::scope(|scope| {
        for verb in ["watch", "list"] {
            let member = &member;
            scope.spawn(move || a_member_loses(verb, member));
        }
    });
}

/// Windlass's own account loses `watch` on one resource. Returns once status has said so.
fn windlass_loses(resource: &str, expected: &str) -> Lab {
    let lab = Lab::new(&format!("no{resource}"));
    // The release holds no ConfigMap, so that only its source needs that watch.
    lab.install("$", source(&lab, service("web", 80)));
    let resources = [
        "namespaces",
        "services",
        "configmaps",
        "secrets",
        "customresourcedefinitions",
        "controllerinstallations",
        "fleetinstallations",
        "memberclusters",
        "catalogs",
    ];
    let kept = Vec::from_iter(resources.into_iter().filter(|kept| *kept != resource));
    withhold(&lab, "crb $-windlass", "$-sys/windlass", "watch", json!([rule("*", &kept, &["watch"])]));
    within_a_minute(resource, || drop(lab.reaches("$", BLIND, &[expected, GRANT])));
    lab
}

#[test]
fn an_installation_is_not_ready_while_its_spec_inventory_or_source_cannot_be_watched() {
    std::thread::scope(|scope| {
        for (resource, expected) in [
            ("controllerinstallations", "nothing is upgraded or repaired: cannot watch controllerinstallations"),
            ("secrets", "nothing is upgraded or repaired: cannot watch secrets"),
            ("configmaps", "cannot watch configmaps"),
        ] {
            scope.spawn(move || {
                let lab = windlass_loses(resource, expected);
                source(&lab, service("web", 81));
                grant_all(&lab, "$-sys/windlass");
                lab.await_field("svc $/web", "/spec/ports/0/port", 81.into());
                lab.ready("$");
            });
        }
    });
}

#[test]
fn a_throttled_write_waits_for_as_long_as_it_is_told() {
    let mut lab = Lab::stopped(Plane::main(), "throttled");
    let proxy = Proxy::start(&lab);
    lab.process = Some(lab.spawn("proxied", &["--no-leader-election"]));
    lab.install("$", inline([settings("slow", "one")]));
    proxy.mischief.lock().throttle = Some(("/configmaps/slow", 3));
    let started = Instant::now();
    lab.delete("cm $/slow");
    await_value(&lab, "slow", "one");
    assert!(started.elapsed() >= Duration::from_secs(3), "{:?}", started.elapsed());
}
