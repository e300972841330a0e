//! When hooks run, what a failure does, and what hooks may not destroy.

use super::*;

#[test]
fn a_hook_is_a_step_of_the_plan_and_waits_for_the_checks_and_the_approval() {
    let (lab, repository) = (Lab::new("hookwaits"), Repository::start());
    let objects =
        [deployment("app", "a:1"), config_map("taken", json!({})), hook(job("setup", "j:1"), "pre-install", None)];
    let spec = with(repository.publish_objects(&lab, "1.0.0", objects), json!({"approval": "Manual"}));
    lab.declare("$", spec.clone());
    let plan = &lab.reaches("$", "AwaitingApproval ApprovalRequired", &[])["plan"];
    let first = &plan["steps"][0];
    assert_eq!([&first["action"], &first["name"], &first["note"]], ["Hook", "setup", "pre-install"]);
    assert_has(
        &lab.cli("plan -f -", &lab.manifest("$", spec).to_string()).ok(),
        &["> Hook    Job hookwaits/setup  # pre-install"],
    );

    lab.apply(object("v1", "Namespace", "$"));
    lab.apply(config_map("$/taken", json!({})));
    lab.cli("approve $", "").ok();
    lab.reaches("$", "Failed Conflict", &["ConfigMap $/taken"]);
    assert_eq!(runs(&lab, "setup"), 0);
    lab.delete("cm $/taken");
    lab.ready("$");
    assert_eq!(runs(&lab, "setup"), 1);
}

#[test]
fn a_hook_that_cannot_be_created_or_would_replace_a_strangers_object_refuses_the_revision() {
    let (lab, repository) = (Lab::new("hookrefused"), Repository::start());
    let release = |last: Value| {
        [deployment("app", "a:1"), hook(job("first", "j:1"), "pre-install", None), hook(last, "post-install", None)]
    };
    let invalid = with(job("invalid", "j:1"), json!({"spec": {"backoffLimit": -1}}));
    lab.declare("$", repository.publish_objects(&lab, "1.0.0", release(invalid)));
    lab.reaches("$", "Failed InvalidManifest", &["the hook Job $/invalid", "backoffLimit"]);
    lab.apply(object("v1", "Namespace", "$"));
    let uid = lab.apply(config_map("$/theirs", json!({})))["metadata"]["uid"].clone();
    lab.declare("$", repository.publish_objects(&lab, "2.0.0", release(config_map("theirs", json!({})))));
    lab.reaches("$", "Failed Conflict", &["the hook ConfigMap $/theirs", "adopt"]);
    assert_eq!((runs(&lab, "first"), json!(lab.uid("cm $/theirs"))), (0, uid));
}

fn checked(image: &str, check: Value) -> [Value; 3] {
    [deployment("app", image), hook(check, "pre-upgrade", None), hook(job("undo", "j:1"), "pre-rollback", None)]
}

#[test]
fn a_failed_pre_upgrade_hook_stops_the_upgrade_and_leaves_the_old_revision_under_repair() {
    let (mut lab, repository) = (Lab::new("hookfails"), Repository::start());
    lab.install("$", repository.publish_objects(&lab, "1.0.0", checked("a:1", job("check", "j:1"))));
    let next = repository.publish_objects(&lab, "2.0.0", checked("a:2", held(job("check", "broken"))));
    lab.declare("$", next.clone());
    lab.reaches("$", "Upgrading Progressing", &["pre-upgrade hook Job $/check"]);
    let template = &lab.get("job $/check")["spec"]["template"];
    let pod = with(
        object("v1", "Pod", "$/check-1"),
        json!({"metadata": {"labels": template["metadata"]["labels"]}, "spec": template["spec"]}),
    );
    eventually(|| lab.try_apply(&pod));
    let ended = json!({"terminated": {"exitCode": 3, "reason": "Error", "message": "the disk is too old"}});
    let status = json!({"status": {"containerStatuses": [{"name": "app", "image": "broken", "imageID": "", "ready": false, "restartCount": 0, "state": ended}]}});
    lab.send("PATCH", "pod $/check-1", "/status", "merge-patch+json", &status).unwrap();
    let_run(&lab, "job $/check");
    let causes = ["runs on", "Job $/check", "pod check-1: Error with exit code 3: the disk is too old", "skipHooks"];
    assert_eq!(lab.reaches("$", "Failed HookFailed", &causes)["version"], "1.0.0");

    lab.start();
    lab.await_passes("deploy $/app");
    lab.reaches("$", "Failed HookFailed", &causes);
    assert_eq!((lab.image("$/app").as_str(), runs(&lab, "check"), runs(&lab, "undo")), ("a:1", 1, 0));
    let running = lab.get("cinst $")["status"]["revision"].clone();
    assert_has(&lab.cli("rollback $", "").ok(), &[short(&running)]);
    lab.edit("$", json!({"pinRevision": null}));
    lab.install("$", helm_with(&next, json!({"skipHooks": ["check"]})));
    assert_eq!((lab.image("$/app").as_str(), runs(&lab, "check")), ("a:2", 1));
}

#[test]
fn a_failed_hook_is_rolled_back_at_once_if_the_spec_asks_for_rollbacks() {
    let (lab, repository) = (Lab::new("hookback"), Repository::start());
    lab.install("$", repository.publish_objects(&lab, "1.0.0", checked("a:1", job("check", "j:1"))));
    let next = [deployment("app", "a:2"), hook(job("verify", "broken"), "post-upgrade", None)];
    let next = with(repository.publish_objects(&lab, "2.0.0", next), json!({"onFailure": "Rollback"}));
    lab.declare("$", next.clone());
    lab.reaches("$", "Failed RolledBack", &["post-upgrade hook Job $/verify"]);
    assert_eq!((lab.image("$/app").as_str(), runs(&lab, "undo")), ("a:1", 1));
    let skipping = helm_with(&next, json!({"skipHooks": ["verify"]}));
    lab.install("$", skipping);
    assert_eq!(lab.image("$/app"), "a:2");
    assert_has(&lab.cli("plan -f -", &lab.manifest("$", next).to_string()).ok(), &["- skipHooks", "no object does."]);
}

#[test]
fn a_hook_that_outlasts_the_timeout_has_failed_and_can_be_skipped() {
    let (lab, repository) = (Lab::new("hookslow"), Repository::start());
    let objects = [
        deployment("app", "a:1"),
        hook(job("a", "j:1"), "post-install", None),
        hook(held(job("b", "j:1")), "post-install", None),
    ];
    let spec = repository.publish_objects(&lab, "1.0.0", objects);
    lab.declare("$", spec.clone());
    lab.reaches("$", "Installing Progressing", &["Job $/b"]);
    lab.edit("$", json!({"timeout": "1ms"}));
    lab.reaches("$", "Failed HookFailed", &["Job $/b", "not finished after 1ms"]);
    lab.install("$", with(helm_with(&spec, json!({"skipHooks": ["b"]})), json!({"timeout": "10m"})));
    assert_eq!((runs(&lab, "a"), runs(&lab, "b")), (1, 1));
}

#[test]
fn nothing_is_repaired_while_a_hook_runs_and_its_ttl_waits_for_its_result() {
    let (lab, repository) = (Lab::new("hookscales"), Repository::start());
    let migrate = with(held(job("migrate", "j:1")), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let release = || [deployment("app", "a:1"), hook(migrate.clone(), "pre-upgrade", None)];
    lab.install("$", repository.publish_objects(&lab, "1.0.0", release()));
    lab.declare("$", repository.publish_objects(&lab, "2.0.0", release()));
    lab.reaches("$", "Upgrading Progressing", &["Job $/migrate"]);
    let passes = lab.metric("windlass_reconcile_duration_seconds_count");
    lab.merge("deploy $/app", json!({"spec": {"replicas": 0}}));
    until("two more passes", || lab.metric("windlass_reconcile_duration_seconds_count") > passes + 2.0);
    assert_eq!(lab.get("deploy $/app")["spec"]["replicas"], 0);
    assert_eq!(lab.get("job $/migrate")["spec"]["ttlSecondsAfterFinished"], Value::Null);
    let_run(&lab, "job $/migrate");
    lab.ready("$");
    lab.await_gone("job $/migrate");
    assert_eq!((&lab.get("deploy $/app")["spec"]["replicas"], runs(&lab, "migrate")), (&json!(1), 1));
}

#[test]
fn no_delete_policy_takes_a_volume_or_a_crd() {
    let (lab, repository) = (Lab::new("hookdata"), Repository::start());
    let claim = with(
        object("v1", "PersistentVolumeClaim", "data"),
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}),
    );
    let release = || {
        [claim.clone(), crd("Widget")]
            .map(|object| hook(object, "pre-install,pre-upgrade", Some("before-hook-creation,hook-succeeded")))
    };
    lab.install("$", repository.publish_objects(&lab, "1.0.0", release()));
    let uids = || ["pvc $/data", WIDGETS].map(|reference| lab.uid(reference));
    let before = uids();
    lab.install("$", repository.publish_objects(&lab, "2.0.0", release()));
    assert_eq!(uids(), before);
    lab.uninstall("$");
    assert!(lab.get("pvc $/data")["metadata"]["deletionTimestamp"].is_null() && lab.uid("pvc $/data") == before[0]);
}

fn wiping(crd: Value, image: &str) -> [Value; 3] {
    [crd, deployment("app", "a:1"), hook(job("wipe", image), "pre-delete", None)]
}

#[test]
fn delete_hooks_run_only_when_the_operator_and_its_data_go() {
    let (lab, repository) = (Lab::new("hookwipes"), Repository::start());
    let spec = with(repository.publish_objects(&lab, "1.0.0", wiping(crd("Widget"), "j:1")), json!({"adopt": true}));
    for policy in ["Orphan", "KeepCRDs"] {
        lab.install("$", with(spec.clone(), json!({"deletionPolicy": policy})));
        lab.uninstall("$");
    }
    let kept = with(crd("Widget"), json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    lab.install(
        "$",
        with(repository.publish_objects(&lab, "2.0.0", wiping(kept.clone(), "j:1")), json!({"adopt": true})),
    );
    lab.apply(widget("one", json!({})));
    lab.install("$-other", inline([kept, deployment("other", "a:1")]));
    lab.uninstall("$");
    lab.await_event("$", "HookSkipped", "widgets.$.test stays");
    lab.edit("$-other", json!({"deletionPolicy": "Orphan"}));
    lab.uninstall("$-other");

    lab.merge(WIDGETS, json!({"metadata": {"annotations": null}}));
    lab.install("$", spec);
    lab.delete("cinst $");
    lab.reaches("$", "Terminating CustomResourcesRemain", &[]);
    assert_eq!(runs(&lab, "wipe"), 0);
    lab.delete(WIDGET);
    lab.await_gone("cinst $");
    assert_eq!(runs(&lab, "wipe"), 1);
    lab.assert_clean("$");
}

#[test]
fn a_failed_delete_hook_holds_the_uninstall_until_it_is_tried_again_or_skipped() {
    let (lab, repository) = (Lab::new("hookstuck"), Repository::start());
    let spec = repository.publish_objects(&lab, "1.0.0", wiping(crd("Widget"), "broken"));
    lab.install("$", spec.clone());
    lab.delete("cinst $");
    lab.reaches("$", "Terminating HookFailed", &["pre-delete hook Job $/wipe"]);
    lab.cli("status $ --wait", "").fails("is Terminating");
    lab.await_passes("deploy $/app");
    lab.edit("$", json!({"rerender": "again"}));
    lab.reaches("$", "Terminating HookFailed", &[]);
    assert_eq!((runs(&lab, "wipe"), lab.exists(WIDGETS)), (2, true));
    lab.edit("$", helm_with(&spec, json!({"skipHooks": ["wipe"]})));
    lab.await_gone("cinst $");
    lab.assert_clean("$");
}

#[test]
fn a_ca_bundle_that_a_hook_has_filled_in_is_restored_and_no_webhook_fails_closed_without_one() {
    let (mut lab, repository) = (Lab::new("hookca"), Repository::start());
    let objects = [
        deployment("app", "a:1"),
        webhook("$", "unused.test", &["things"]),
        hook(held(job("patch", "j:1")), "post-install", None),
    ];
    lab.declare("$", repository.publish_objects(&lab, "1.0.0", objects));
    lab.reaches("$", "Installing Progressing", &["Job $/patch"]);
    let state = |lab: &Lab| {
        let webhook = &lab.get("hook $")["webhooks"][0];
        (text(&webhook["failurePolicy"]).to_owned(), text(&webhook["clientConfig"]["caBundle"]).to_owned())
    };
    let_run(&lab, "job $/patch");
    lab.reaches("$", "Installing Progressing", &["fails open until", "caBundle"]);
    assert_eq!(state(&lab), ("Ignore".into(), String::new()));

    let (closed, pointer) = (("Fail".to_owned(), base64(&IDENTITY.0)), "/webhooks/0/clientConfig/caBundle");
    let fill = json!([{"op": "add", "path": pointer, "value": closed.1}]);
    lab.send("PATCH", "hook $", "?fieldManager=certgen", "json-patch+json", &fill).unwrap();
    lab.ready("$");
    assert_eq!(state(&lab), closed);

    lab.start();
    lab.delete("hook $");
    until("it is back", || lab.exists("hook $"));
    assert_eq!(state(&lab), closed, "it is created with its bundle");
    lab.send(
        "PATCH",
        "hook $",
        "?fieldManager=kubectl-edit",
        "json-patch+json",
        &json!([{"op": "remove", "path": pointer}]),
    )
    .unwrap();
    until("the bundle is back", || state(&lab) == closed);
    assert_eq!(runs(&lab, "patch"), 1);

    let renewed = base64(identity("renewed.test").0);
    let renew = json!([{"op": "replace", "path": pointer, "value": renewed}]);
    lab.send("PATCH", "hook $", "?fieldManager=operator", "json-patch+json", &renew).unwrap();
    lab.await_passes("deploy $/app");
    lab.start();
    lab.delete("hook $");
    until("it is back", || lab.exists("hook $"));
    assert_eq!(state(&lab), ("Fail".into(), renewed), "it is not restored with an authority from before");
}

#[test]
fn hooks_in_release_files_run_if_the_spec_says_so_and_can_be_patched() {
    let lab = Lab::new("hookfiles");
    let spec = inline([deployment("app", "a:1"), hook(job("setup", "broken"), "pre-install", Some("hook-succeeded"))]);
    let image = json!({"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "j:1"});
    lab.install("$", with(spec, json!({"hooks": "Run", "patches": [{"target": {"kind": "Job"}, "patch": [image]}]})));
    assert_eq!(changes(&lab, WINDLASS, 0), ["create jobs setup", "delete jobs setup", "create deployments app"]);
}

#[test]
fn a_newer_spec_waits_for_a_hook_that_is_at_work() {
    let (lab, repository) = (Lab::new("hookbusy"), Repository::start());
    let release = |image: &str| {
        [deployment("app", image), hook(held(job("migrate", "j:1")), "pre-upgrade", Some("hook-succeeded"))]
    };
    lab.install("$", repository.publish_objects(&lab, "1.0.0", release("a:1")));
    lab.declare("$", repository.publish_objects(&lab, "2.0.0", release("a:2")));
    lab.reaches("$", "Upgrading Progressing", &["Job $/migrate"]);
    lab.declare("$", repository.publish_objects(&lab, "3.0.0", [deployment("app", "a:3")]));
    lab.reaches("$", "Upgrading Progressing", &["Job $/migrate", "no other revision begins"]);
    assert_eq!(lab.image("$/app"), "a:1");
    let_run(&lab, "job $/migrate");
    lab.ready("$");
    assert_eq!((lab.image("$/app").as_str(), runs(&lab, "migrate"), lab.exists("job $/migrate")), ("a:3", 1, false));
}

#[test]
fn a_password_that_a_hook_has_made_outlives_a_mended_install_and_a_lost_inventory() {
    let (mut lab, repository) = (Lab::new("hookonce"), Repository::start());
    let release = |image: &str| {
        let login = secret("login", json!({"password": "{{ randAlphaNum 16 }}"}));
        [
            deployment("app", image),
            hook(login, "pre-install", None),
            hook(job("seed", "j:1"), "post-install,post-upgrade", None),
        ]
    };
    lab.declare("$", repository.publish_objects(&lab, "1.0.0", release("broken")));
    lab.reaches("$", "Installing Progressing", &["Deployment $/app"]);
    let original = password(&lab);
    lab.install("$", repository.publish_objects(&lab, "2.0.0", release("a:1")));
    lab.process = None;
    lab.delete("secret $-sys/windlass.inventory.$");
    lab.edit("$", json!({"timeout": "9m"}));
    lab.start();
    lab.ready("$");
    assert_eq!((password(&lab), runs(&lab, "seed")), (original, 1));
    lab.uninstall("$");
    lab.assert_clean("$");
}

#[test]
fn a_retry_runs_a_failed_hook_again_and_with_a_flag_the_post_hooks_too() {
    let (lab, repository) = (Lab::new("hookagain"), Repository::start());
    let release = |image: &str| {
        let after = hook(job("after", "j:1"), "post-install,post-upgrade", None);
        [deployment("app", image), hook(held(job("before", "j:1")), "pre-upgrade", None), after]
    };
    lab.install("$", repository.publish_objects(&lab, "1.0.0", release("a:1")));
    lab.declare("$", with(repository.publish_objects(&lab, "2.0.0", release("a:2")), json!({"timeout": "2s"})));
    lab.reaches("$", "Failed HookFailed", &["Next: ", "`windlass retry $`"]);
    lab.edit("$", json!({"timeout": "10m"}));
    lab.cli("retry $", "").ok();
    until("the hook runs again", || runs(&lab, "before") == 2);
    let_run(&lab, "job $/before");
    let revision = lab.ready("$")["revision"].clone();
    assert_eq!((lab.image("$/app").as_str(), runs(&lab, "after")), ("a:2", 2));

    lab.cli("retry $ --hooks", "").ok();
    lab.cli("status $ --wait", "").ok();
    until("the post hook has run again", || runs(&lab, "after") == 3);
    assert_eq!((&lab.ready("$")["revision"], runs(&lab, "before")), (&revision, 2));
}
