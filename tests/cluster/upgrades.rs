//! Moving between revisions.

use crate::support::*;

#[test]
fn only_what_changed_is_written_and_what_was_dropped_is_pruned() {
    let lab = Lab::new("prune");
    let rolling = deployment("app", "a:1");
    lab.install(
        "$",
        inline([service("web", 80), config_map("same", json!({})), config_map("dropped", json!({})), rolling.clone()]),
    );
    let (before, same) = (lab.get("svc $/web"), lab.version("cm $/same"));
    lab.install(
        "$",
        inline([
            service("web", 81),
            config_map("same", json!({})),
            with(rolling, json!({"spec": {"strategy": {"type": "Recreate"}}})),
        ]),
    );
    let after = lab.get("svc $/web");
    assert_eq!(
        (&after["metadata"]["uid"], &after["spec"]["clusterIP"], &after["spec"]["ports"][0]["port"]),
        (&before["metadata"]["uid"], &before["spec"]["clusterIP"], &json!(81))
    );
    assert_eq!((lab.version("cm $/same"), lab.exists("cm $/dropped")), (same, false));
    assert_eq!(lab.get("deploy $/app")["spec"]["strategy"], json!({"type": "Recreate"}));
}

#[test]
fn an_immutable_field_replaces_the_object_unless_it_is_precious() {
    let lab = Lab::new("replace");
    let release = |tag: &str, class: &str| {
        let labels = json!({"app": "app", "tag": tag});
        let selected = with(
            deployment("app", "a:1"),
            json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
        );
        let claim = json!({"spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
        inline([
            selected,
            job("setup", tag),
            binding("$/b", "ClusterRole", tag, "$/a"),
            with(object("v1", "PersistentVolumeClaim", "data"), claim),
        ])
    };
    lab.install("$", release("view", "slow"));
    let uids = || ["deploy $/app", "job $/setup", "rb $/b", "pvc $/data"].map(|reference| lab.uid(reference));
    let before = uids();
    lab.declare("$", release("edit", "fast"));
    lab.reaches("$", "Failed InvalidManifest", &["PersistentVolumeClaim $/data", "never replaced"]);
    assert_eq!(uids(), before);
    assert_has(
        &lab.cli("plan -f -", &lab.manifest("$", release("edit", "slow")).to_string()).ok(),
        &["3 to replace", "roleRef"],
    );
    lab.install("$", release("edit", "slow"));
    assert_eq!(
        Vec::from_iter(uids().iter().zip(&before).map(|(after, before)| after == before)),
        [false, false, false, true]
    );
}

#[test]
fn one_invalid_object_means_that_nothing_changes() {
    let lab = Lab::new("atomic");
    lab.declare("$", with(widgets("w:1"), inline([service("web", 0)])));
    lab.reaches("$", "Failed InvalidManifest", &["Service $/web", "port"]);
    lab.declare("$", with(widgets("w:1"), inline([widget("one", json!({"size": "large"}))])));
    lab.reaches("$", "Failed InvalidManifest", &["Widget $/one", "spec.size"]);
    assert!(!lab.exists("ns $") && !lab.exists(WIDGETS));
    lab.install("$", widgets("w:1"));
    lab.declare("$", with(widgets("w:2"), inline([config_map("new", json!({})), service("web", 0)])));
    lab.reaches("$", "Failed InvalidManifest", &["Service $/web"]);
    assert!(lab.image("$/app") == "w:1" && !lab.exists("cm $/new"));
}

#[test]
fn an_operator_whose_own_webhook_is_down_can_be_upgraded_and_rolled_back() {
    let lab = Lab::new("ownhook");
    let own = identity(&lab.fill("hook.$.svc"));
    let release = |tag: &str| {
        let mut hook = webhook("$", "*", &["deployments", "configmaps"]);
        hook["webhooks"][0]["clientConfig"]["caBundle"] = base64(&own.0).into();
        inline([service("hook", 8443), hook, deployment("app", tag), config_map("settings", json!({"release": tag}))])
    };
    let serve = || {
        Server::at(
            &format!("{}:8443", text(&lab.get("svc $/hook")["spec"]["clusterIP"])),
            reviewer(|_| json!({"allowed": true})),
            Some(&own),
        )
    };
    let await_down = || {
        until("the dead webhook blocks writes", || {
            lab.try_apply(&config_map("$/probe", json!({"n": fastrand::u32(..).to_string()}))).is_err()
        })
    };
    lab.install("$", release("one"));
    for (rolls_back, tag) in [(false, "two"), (true, "one")] {
        await_down();
        if rolls_back {
            drop(lab.cli("rollback $", "").ok())
        } else {
            lab.declare("$", release(tag))
        }
        lab.await_image("$/app", tag);
        // The new pod brings the webhook back.
        let _server = serve();
        lab.ready("$");
        assert_eq!(
            [&lab.get("cm $/settings")["data"]["release"], &lab.get("hook $")["webhooks"][0]["failurePolicy"]],
            [tag, "Fail"]
        );
    }
}

#[test]
fn a_dead_webhook_that_the_revision_drops_does_not_block_it() {
    let lab = Lab::new("oldhook");
    lab.install(
        "$",
        inline([service("hook", 8443), webhook("$", "*", &["deployments", "configmaps"]), deployment("app", "a:1")]),
    );
    until("the dead webhook blocks writes", || {
        lab.try_apply(&config_map("$/probe", json!({"n": fastrand::u32(..).to_string()}))).is_err()
    });
    lab.install("$", inline([deployment("app", "a:2")]));
    assert!(lab.image("$/app") == "a:2" && !lab.exists("hook $"));
}

#[test]
fn a_manual_approval_covers_one_revision_and_nothing_is_granted_before_it() {
    let lab = Lab::new("manual");
    let release = |image: &str, resource: &str| {
        with(widgets(image), json!({"approval": "Manual", "rbac": {"rules": [rule("", &[resource], &["list"])]}}))
    };
    lab.declare("$", release("w:1", "pods"));
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &["windlass approve $"]);
    assert!(!lab.exists("ns $"));
    lab.cli("approve $", "").ok();
    lab.ready("$");
    lab.cli("approve $", "").fails("not waiting");

    let next = lab.manifest("$", release("w:2", "secrets"));
    let planned: Value = serde_json::from_str(&lab.cli("plan -f - -o json", &next.to_string()).ok()).unwrap();
    lab.apply(next);
    let plan = lab.reaches("$", "AwaitingApproval ApprovalRequired", &[])["plan"].clone();
    assert_eq!(
        plan["permissions"],
        lab.filled(
            &json!({"added": ["ServiceAccount $/$: list secrets"], "removed": ["ServiceAccount $/$: list pods"]})
        )
    );
    let steps =
        items(&planned["installations"][0]["steps"]).iter().map(|step| with(step.clone(), json!({"changes": null})));
    assert_eq!(
        (&planned["installations"][0]["revision"], &Value::from_iter(steps)),
        (&plan["revision"], &plan["steps"])
    );
    lab.delete("deploy $/app");
    lab.await_image("$/app", "w:1");
    assert!(!lab.allows("$:$", "list", "secrets"));
    lab.cli("approve $ --revision zz", "").fails("not zz");
    lab.cli("approve $", "").ok();
    assert_eq!(lab.ready("$")["revision"], plan["revision"]);
    until("the right is granted", || lab.allows("$:$", "list", "secrets"));
}

#[test]
fn plan_shows_steps_fields_rights_and_findings_and_changes_nothing() {
    let lab = Lab::new("plan");
    let secret = |value: &str| with(object("v1", "Secret", "keys"), json!({"stringData": {"key": value}}));
    let running = with(widgets("w:1"), inline([config_map("old", json!({})), secret("hunter2")]));
    lab.install("$", running.clone());
    lab.apply(widget("one", json!({"colour": "red"})));
    assert_has(&lab.cli("plan -f -", &lab.manifest("$", running).to_string()).ok(), &["= plan   No changes\n"]);
    let changed = crd_of(
        "Widget",
        [version("v1", true, with(sized(), json!({"properties": {"colour": null, "weight": {"type": "integer"}}})))],
    );
    let next = with(
        with(operator(changed, "app", "w:2"), inline([service("web", 80), secret("hunter3")])),
        json!({"rbac": {"rules": [rule("", &["nodes"], &["get"])]}}),
    );
    let before = lab.version(WIDGETS);
    let shown = lab.cli("plan -f -", &lab.manifest("$", next).to_string()).fails("UnsafeCRDChange");
    let lines = [
        "+ Create  Service",
        "- Delete  ConfigMap",
        r#"containers[0].image: "w:1" -> "w:2""#,
        "v1 has 1 new field",
        "- version v1 fields: spec.colour",
    ];
    assert_has(&shown, &lines);
    assert_has(
        &shown,
        &[
            "data.key: (hidden) -> (hidden)",
            "Rights gained:",
            "get nodes",
            "spec.colour: the field would be lost",
            "Plan: 1 to create, 4 to update, 1 to delete.",
        ],
    );
    assert!(!shown.contains('\u{1b}') && lab.version(WIDGETS) == before && !lab.exists("svc $/web"));
}

#[test]
fn a_failed_upgrade_rolls_back_and_is_not_tried_again() {
    let mut lab = Lab::new("onfailure");
    let good = lab.install("$", with(widgets("w:1"), json!({"version": "1"})))["revision"].clone();
    lab.declare(
        "$",
        with(
            with(widgets("broken:2"), inline([config_map("new", json!({}))])),
            json!({"version": "2", "onFailure": "Rollback"}),
        ),
    );
    lab.reaches("$", "Upgrading Progressing", &["ImagePullBackOff"]);
    lab.edit("$", json!({"timeout": "1s"}));
    let status = lab.reaches("$", "Failed RolledBack", &["ImagePullBackOff"]);
    assert_eq!(
        (&status["revision"], &status["version"], lab.image("$/app").as_str(), lab.exists("cm $/new")),
        (&good, &json!("1"), "w:1", false)
    );
    lab.start();
    lab.await_passes("deploy $/app");
    assert_eq!(lab.image("$/app"), "w:1");
    assert_has(&lab.cli("history $", "").ok(), &["Rolled back", "Running", "windlass (after a failure)"]);
    lab.edit("$", json!({"timeout": null}));
    lab.install("$", widgets("w:3"));
}

#[test]
fn rollback_returns_to_a_stored_revision_and_keeps_a_crd_that_cannot_go_back() {
    let lab = Lab::new("rollback");
    let revisions: Vec<Value> =
        (1..=6).map(|tag| lab.install("$", widgets(&format!("w:{tag}")))["revision"].clone()).collect();
    let wider =
        crd_of("Widget", [version("v1", true, with(sized(), json!({"properties": {"weight": {"type": "integer"}}})))]);
    lab.install("$", operator(wider, "app", "w:7"));
    assert_eq!(lab.list("secret $-sys/", "windlass.dev/revision").len(), 5);
    eventually(|| lab.try_apply(&widget("one", json!({"weight": 3}))));
    // A force that was left in the spec must not count on the way back.
    lab.edit("$", json!({"forceRevision": revisions[5]}));
    lab.cli("rollback $", "").ok();
    assert_eq!(lab.reaches("$", "Ready Installed", &["cannot go back", "widgets.$.test"])["revision"], revisions[5]);
    assert_eq!((lab.image("$/app").as_str(), &lab.get(WIDGET)["spec"]["weight"]), ("w:6", &json!(3)));
    lab.cli(&format!("rollback $ --to {}", text(&revisions[0])), "").fails("no single stored revision");
    lab.cli(&format!("rollback $ --to {}", &text(&revisions[3])[..8]), "").ok();
    lab.await_image("$/app", "w:4");
    lab.edit("$", json!({"pinRevision": null}));
    lab.await_image("$/app", "w:7");
}

#[test]
fn a_crd_that_cannot_go_back_keeps_the_service_that_it_converts_through() {
    let lab = Lab::new("keptservice");
    lab.install("$", widgets("w:1"));
    let webhook =
        json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": "$", "name": "hook"}}});
    let wider = with(
        crd_of("Widget", [version("v1", true, with(sized(), json!({"properties": {"weight": {"type": "integer"}}})))]),
        json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}),
    );
    lab.install("$", with(operator(wider, "app", "w:2"), inline([service("hook", 443), service("other", 80)])));
    eventually(|| lab.try_apply(&widget("one", json!({"weight": 3}))));
    lab.cli("rollback $", "").ok();
    lab.reaches("$", "Ready Installed", &["cannot go back", "Service $/hook"]);
    assert_eq!([lab.exists("svc $/hook"), lab.exists("svc $/other")], [true, false]);
}

#[test]
fn a_misspelt_field_is_refused_rather_than_dropped() {
    let lab = Lab::new("misspelt");
    lab.install("$", widgets("w:1"));
    for (object, patch) in [
        (deployment("extra", "a:1"), json!({"spec": {"replicaz": 2}})),
        (config_map("extra", json!({})), json!({"metadata": {"replicaz": 2}})),
        (crd("Gadget"), json!({"spec": {"replicaz": 2}})),
        (widget("one", json!({})), json!({"spec": {"replicaz": 2}})),
        (widget("one", json!({})), json!({"metadata": {"replicaz": 2}})),
    ] {
        let kind = text(&object["kind"]).to_owned();
        lab.declare("$", with(widgets("w:1"), inline([with(object, patch)])));
        lab.reaches("$", "Failed InvalidManifest", &[&kind, "replicaz"]);
    }
}
