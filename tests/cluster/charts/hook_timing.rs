//! Charts that work only because of when Helm runs their hooks.

use super::*;

fn weighted(object: Value, weight: &str) -> Value {
    with(hook(object, "pre-install", None), json!({"metadata": {"annotations": {"helm.sh/hook-weight": weight}}}))
}

#[test]
fn a_crd_that_is_a_hook_comes_before_the_hooks_of_its_kind() {
    let (lab, repository) = (Lab::new("hookcrd"), Repository::start());
    let objects =
        [deployment("app", "a:1"), weighted(crd("Widget"), "-5"), weighted(widget("one", json!({"size": 1})), "5")];
    lab.install("$", repository.publish_objects(&lab, "1.0.0", objects));
    assert_eq!(lab.get(WIDGET)["spec"]["size"], 1);
}

#[test]
fn a_chart_of_nothing_but_a_hook_runs_it_as_helm_does() {
    let (lab, repository) = (Lab::new("hookonly"), Repository::start());
    let only = hook(job("{{ .Release.Name }}", "j:1"), "post-install", None);
    lab.install("$", repository.publish_objects(&lab, "1.0.0", [only, hook(job("last", "j:1"), "post-delete", None)]));
    helm(&lab, "install helms 1.0.0.tgz").ok();
    assert!(lab.exists("job $/helms") && runs(&lab, &lab.id) == 1);
    lab.uninstall("$");
    lab.assert_clean("$");
    assert_eq!(runs(&lab, "last"), 1);
}

#[test]
fn a_post_hook_does_not_wait_for_ever_for_pods_that_wait_for_it() {
    let (lab, repository) = (Lab::new("hookfirst"), Repository::start());
    let objects = [
        held(deployment("app", "a:1")),
        crd("Widget"),
        widget("one", json!({})),
        hook(job("migrate", "j:1"), "post-install", None),
    ];
    let hold =
        json!({"target": {"kind": "Deployment"}, "paths": ["/metadata/annotations/simulator.windlass.dev~1hold"]});
    lab.declare(
        "$",
        with(repository.publish_objects(&lab, "1.0.0", objects), json!({"timeout": "16s", "ignore": [hold]})),
    );
    until("the hook has run", || runs(&lab, "migrate") == 1);
    assert!(lab.exists(WIDGET) && lab.get("cinst $")["status"]["phase"] != "Ready");
    let_run(&lab, "deploy $/app");
    lab.ready("$");
    assert_eq!(runs(&lab, "migrate"), 1);
}

#[test]
fn an_upgrade_goes_on_while_the_hook_runs_that_its_pod_waits_for() {
    let (lab, repository) = (Lab::new("hookpod"), Repository::start());
    let guard = with(
        webhook("$", "unused.test", &["things"]),
        json!({"metadata": {"annotations": {"cert-manager.io/inject-ca-from": "a/b"}}}),
    );
    let lasting = [crd("Widget"), guard];
    lab.install(
        "$",
        repository.publish_objects(&lab, "1.0.0", lasting.iter().cloned().chain([deployment("app", "a:1")])),
    );
    let next = [
        held(deployment("app", "a:2")),
        widget("one", json!({})),
        hook(held(job("migrate", "j:1")), "post-upgrade", None),
    ];
    let spec = repository.publish_objects(&lab, "2.0.0", lasting.into_iter().chain(next));
    lab.declare("$", with(spec, json!({"timeout": "16s"})));
    lab.reaches("$", "Failed TimedOut", &[]);
    assert_eq!(runs(&lab, "migrate"), 0, "no pod runs");

    let template = pod_template("app", "a:2");
    eventually(|| lab.try_apply(&with(object("v1", "Pod", "$/app-1"), template.clone())));
    let container = json!({"name": "app", "image": "a:2", "imageID": "", "ready": false, "restartCount": 0, "state": {"running": {}}});
    lab.send(
        "PATCH",
        "pod $/app-1",
        "/status",
        "merge-patch+json",
        &json!({"status": {"containerStatuses": [container]}}),
    )
    .unwrap();
    let hold =
        json!({"target": {"kind": "Deployment"}, "paths": ["/metadata/annotations/simulator.windlass.dev~1hold"]});
    lab.edit("$", json!({"ignore": [hold]}));
    until("the hook runs", || runs(&lab, "migrate") == 1);
    lab.edit("$", json!({"timeout": "10m"}));
    lab.reaches("$", "Upgrading Progressing", &[]);
    assert!(!lab.exists(WIDGET), "it waits for its webhook");
    lab.merge_as("migration", "deploy $/app", json!({"spec": {"replicas": 2}}));
    let_run(&lab, "deploy $/app");
    until("the hook's resource is there", || lab.exists(WIDGET));
    assert_eq!(lab.get("deploy $/app")["spec"]["replicas"], 2, "what a hook does is not undone while it runs");
    let_run(&lab, "job $/migrate");
    lab.ready("$");
    assert_eq!(runs(&lab, "migrate"), 1);
}

#[test]
fn a_post_hook_does_not_run_for_pods_that_cannot_start() {
    let (lab, repository) = (Lab::new("hooknever"), Repository::start());
    let objects = [deployment("app", "a:broken"), hook(job("migrate", "j:1"), "post-install", None)];
    lab.declare("$", with(repository.publish_objects(&lab, "1.0.0", objects), json!({"timeout": "16s"})));
    lab.reaches("$", "Failed TimedOut", &["pulling image"]);
    assert_eq!(runs(&lab, "migrate"), 0);
}

#[test]
fn the_key_that_a_hook_made_up_stays_with_the_claim_and_through_an_adoption() {
    let (lab, repository) = (Lab::new("hookkey"), Repository::start());
    let login = hook(secret("login", json!({"password": "{{ randAlphaNum 16 }}"})), "pre-install", None);
    let mut app = deployment("app", "a:1");
    app["spec"]["template"]["spec"]["volumes"] = json!([{"name": "key", "secret": {"secretName": "login"}}]);
    let spec = repository.publish_objects(&lab, "1.0.0", [login, app, claim("data")]);
    lab.install("$", spec.clone());
    let key = password(&lab);
    for policy in ["Orphan", "KeepCRDs"] {
        lab.edit("$", json!({"deletionPolicy": policy}));
        lab.uninstall("$");
        assert_eq!((password(&lab), lab.exists("pvc $/data")), (key.clone(), true), "{policy}");
        lab.install("$", with(spec.clone(), json!({"adopt": true})));
        assert_eq!(password(&lab), key, "{policy}");
    }
}
