//! When a snapshot is taken, what it holds, and when it goes.

use super::*;

#[test]
fn a_crd_change_has_the_snapshot_that_its_plan_names_from_the_data_checks_own_list() {
    let lab = Lab::new("snapshared");
    lab.install("$", widgets("w:1"));
    store(&lab, widget("one", json!({"size": 1})));
    lab.install("$", widgets("w:2"));
    assert_eq!(snapshots(&lab), [""; 0]);

    let lists = |spec: Value| {
        let mark = lab.plane.audit_end();
        lab.install("$", spec);
        lab.requests(mark).iter().filter(|request| *request == "list widgets").count()
    };
    let without = lists(with(release(json!({"size": {"maximum": 9}}), "w:3"), json!({"snapshots": false})));
    assert_eq!(snapshots(&lab), [""; 0]);
    let next = release(json!({"size": {"maximum": 8}}), "w:4");
    let plan = lab.cli("plan -f -", &lab.manifest("$", next.clone()).to_string()).ok();
    assert_has(&plan, &["Snapshot: snapshared-1 is taken first, with 1 object."]);
    assert_eq!(lists(next), without);
    assert_eq!(snapshots(&lab), ["snapshared-1 Upgrade 1"]);
    lab.await_field("cinst $", "/status/snapshot", "$-1".into());
    assert_has(&lab.cli("status $", "").ok(), &["Snapshot    snapshared-1"]);

    lab.declare("$", with(widgets("w:5"), json!({"approval": "Manual"})));
    let status = lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
    assert_eq!(status["plan"]["snapshot"], json!({"id": "snapshared-2", "objects": 1}));
    store(&lab, widget("late", json!({})));
    lab.cli("approve $", "").ok();
    lab.ready("$");
    assert_eq!(snapshots(&lab)[0], "snapshared-2 Upgrade 2");
}

#[test]
fn the_last_three_are_kept_and_one_goes_at_its_time_with_no_request_before() {
    let lab = Lab::new("snapexpiry");
    lab.install("$", widgets("w:1"));
    assert_has(&lab.cli("snapshot $", "").ok(), &["has no data"]);
    store(&lab, widget("one", json!({})));
    (1..=4).for_each(|number| {
        assert_has(&lab.cli("snapshot $", "").ok(), &[&format!("snapexpiry-{number} holds 1 object")])
    });
    lab.await_gone("secret $-sys/windlass.snapshot.$-1.0");
    lab.await_field("cinst $", "/status/snapshot", "$-4".into());

    let oldest = "secret $-sys/windlass.snapshot.$-2.0";
    let mut header: Value =
        serde_json::from_str(text(&lab.get(oldest)["metadata"]["annotations"]["windlass.dev/snapshot"])).unwrap();
    let due = in_seconds(4).timestamp();
    header["time"] = json!(due - jiff::SignedDuration::from_hours(7 * 24));
    let mark = lab.plane.audit_end();
    lab.merge(oldest, json!({"metadata": {"annotations": {"windlass.dev/snapshot": header.to_string()}}}));
    lab.await_gone(oldest);
    assert!(jiff::Timestamp::now() >= due);
    until("the deletion is logged", || !lab.requests(mark).is_empty());
    assert_eq!(
        Vec::from_iter(lab.requests(mark).iter().filter(|request| request.ends_with("secrets"))),
        ["delete secrets"]
    );
    assert_eq!(snapshots(&lab), ["snapexpiry-4 Manual 1", "snapexpiry-3 Manual 1"]);
}

#[test]
fn one_that_is_too_large_is_skipped_unless_data_would_be_erased() {
    let lab = Lab::on(Plane::start(), "snaplarge");
    lab.install("$", widgets("w:1"));
    store_noise(&lab, 17);
    lab.cli("snapshot $", "").fails("--file");
    let relabelled = operator(with(crd("Widget"), json!({"metadata": {"labels": {"a": "b"}}})), "app", "w:2");
    let plan = lab.cli("plan -f -", &lab.manifest("$", relabelled.clone()).to_string()).ok();
    assert_has(&plan, &["Snapshot: none is taken, because it takes more than 16 MiB"]);
    lab.install("$", relabelled);
    lab.await_event("$", "SnapshotSkipped", "16 MiB");

    store(&lab, widget("one", json!({"size": 1})));
    lab.declare("$", release(json!({"size": null}), "w:3"));
    lab.edit("$", json!({"forceRevision": lab.reaches("$", "Failed UnsafeCRDChange", &[])["plan"]["revision"]}));
    lab.reaches("$", "Pending SnapshotTooLarge", &["windlass snapshot $ --file"]);
    lab.edit("$", json!({"deletionPolicy": "Cascade"}));
    lab.delete("cinst $");
    lab.reaches("$", "Terminating SnapshotTooLarge", &["windlass snapshot $ --file"]);
    assert_eq!(lab.get(WIDGET)["spec"]["size"], 1);
    assert_has(&lab.cli(&format!("snapshot $ --file {}", file_in(&lab, "all.tar.gz")), "").ok(), &["18 objects"]);
    lab.await_gone("cinst $");
    assert_eq!(snapshots(&lab), [""; 0]);
}

#[test]
fn a_kill_at_any_write_of_a_cascade_leaves_one_whole_snapshot() {
    let (mut lab, proxy) = proxied("snapkill");
    let spec = with(inline([crd("Widget")]), json!({"deletionPolicy": "Cascade"}));
    lab.install("$", spec.clone());
    store_noise(&lab, 2);
    let before = Vec::from_iter(lab.list(WIDGET_LIST, "").iter().map(essence));
    // The first try at each part of the snapshot, and then any write.
    let mut kills = 0;
    lab.process = None;
    lab.delete("cinst $");
    while lab.exists("cinst $") {
        kills += 1;
        let uncounted: fn(&str) -> bool = |path| path.ends_with("/status") || path.contains("/events");
        *proxy.mischief.lock() =
            Mischief { writes_left: Some(kills.min(3)), uncounted: Some(uncounted), ..Mischief::default() };
        lab.process = Some(lab.spawn("proxied", &["--no-leader-election"]));
        until("the last write is through", || proxy.mischief.lock().faults > 0 || !lab.exists("cinst $"));
        lab.process = None;
        let is_whole = lab.exists(WIDGETS) && lab.list(WIDGET_LIST, "").len() == 2;
        let taken = snapshots(&lab);
        assert!(taken == ["snapkill-1 Uninstall 2"] || taken.is_empty() && is_whole, "after {kills} kills: {taken:?}");
    }
    assert!(kills > 3);
    lab.start();
    lab.install("$", spec);
    lab.cli("restore $ --yes", "").ok();
    assert!(Vec::from_iter(lab.list(WIDGET_LIST, "").iter().map(essence)) == before);
}

#[test]
fn a_scoped_accounts_snapshot_has_only_what_it_may_read() {
    let lab = Lab::new("snapscoped");
    ["$", "$-other"].iter().for_each(|name| drop(lab.apply(object("v1", "Namespace", name))));
    lab.apply(object("v1", "ServiceAccount", "$/installer"));
    lab.apply(role("$/own", json!([rule("$.test", &["*"], &["*"]), rule("", &["configmaps"], &["*"])])));
    lab.apply(binding("$/own", "Role", "own", "$/installer"));
    let account = json!({"serviceAccount": {"namespace": "$", "name": "installer"}});
    lab.install("$", with(inline([crd("Widget"), blank("settings")]), account));
    store(&lab, widget("one", json!({"colour": "own-widget"})));
    store(
        &lab,
        with(widget("one", json!({"colour": "foreign-widget"})), json!({"metadata": {"namespace": "$-other"}})),
    );
    lab.merge("cm $/settings", json!({"data": {"key": "own-setting"}}));
    create_below(&lab, WIDGET, secret("$/unreadable", json!({"key": "value"})));
    let file = file_in(&lab, "scoped.tar.gz");
    assert_has(&lab.cli(&format!("snapshot $ --file {file}"), "").stderr, &["may not read"]);
    let content = unpacked(&file);
    assert_has(&content, &["own-widget", "own-setting"]);
    assert!(!content.contains("foreign-widget") && !content.contains("unreadable"), "{content}");

    lab.edit("$", json!({"deletionPolicy": "Cascade"}));
    lab.delete("cinst $");
    lab.reaches("$", "Terminating Forbidden", &["widgets.$.test that it cannot list"]);
    assert_eq!((lab.list(WIDGET_LIST, "").len(), snapshots(&lab).len()), (2, 0));
    lab.apply(role("$-widgets", json!([rule("$.test", &["*"], &["*"])])));
    lab.apply(binding("$-widgets", "ClusterRole", "$-widgets", "$/installer"));
    lab.await_gone("cinst $");
    assert_eq!(snapshots(&lab), ["snapscoped-1 Uninstall 3"]);
}

#[test]
fn findings_that_are_accepted_in_the_middle_of_a_rollout_get_a_snapshot_too() {
    let (lab, repository) = (Lab::new("snaplate"), Repository::start());
    lab.install("$", repository.publish_objects(&lab, "1.0.0", [crd("Widget")]));
    let narrow = release(json!({"colour": null}), "")["crds"][0].take();
    lab.declare(
        "$",
        repository.publish_objects(&lab, "2.0.0", [narrow, hook(held(job("wait", "j:1")), "pre-upgrade", None)]),
    );
    let revision = lab.reaches("$", "Upgrading Progressing", &["Job $/wait"])["plan"]["revision"].take();
    store(&lab, widget("one", json!({"colour": "red"})));
    lab.merge("job $/wait", json!({"metadata": {"annotations": {"simulator.windlass.dev/hold": null}}}));
    lab.reaches("$", "Failed UnsafeCRDChange", &["spec.colour"]);
    lab.edit("$", json!({"forceRevision": revision}));
    lab.ready("$");
    assert_eq!(snapshots(&lab), ["snaplate-1 Upgrade 1"]);
}

#[test]
fn owners_of_one_crd_that_leave_together_keep_its_objects_in_a_snapshot() {
    let mut lab = Lab::new("snapboth");
    for name in ["$-a", "$-b"] {
        lab.install(name, with(inline([crd("Widget")]), json!({"deletionPolicy": "Cascade"})));
    }
    store(&lab, widget("one", json!({})));
    lab.process = None;
    ["cinst $-a", "cinst $-b"].iter().for_each(|name| lab.delete(name));
    lab.start();
    ["cinst $-a", "cinst $-b", WIDGETS].iter().for_each(|name| lab.await_gone(name));
    assert!(snapshots(&lab).iter().any(|snapshot| snapshot.ends_with("Uninstall 1")));
}

#[test]
fn a_forced_return_to_an_earlier_release_is_what_a_restore_undoes() {
    let lab = Lab::new("snapreturn");
    let narrow = release(json!({"colour": null}), "w:1");
    lab.install("$", narrow.clone());
    store(&lab, widget("other", json!({})));
    lab.install("$", widgets("w:2"));
    store(&lab, widget("one", json!({"colour": "red"})));
    lab.declare("$", narrow);
    lab.edit("$", json!({"forceRevision": lab.reaches("$", "Failed UnsafeCRDChange", &[])["plan"]["revision"]}));
    lab.ready("$");
    lab.await_field(WIDGET, "/spec/colour", Value::Null);
    lab.install("$", widgets("w:2"));
    assert_has(&lab.cli("restore $ --yes", "").ok(), &["snapreturn-2"]);
    assert_eq!(lab.get(WIDGET)["spec"]["colour"], "red");
}
