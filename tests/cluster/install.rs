//! What an installation brings into being.

use crate::support::*;

#[test]
fn members_of_a_set_share_one_role_and_take_only_their_own_rules_from_it() {
    let lab = Lab::new("sets");
    let reads = |resources: &[&str]| json!({"rbac": {"rules": Vec::from_iter(resources.iter().map(|resource| rule("", &[resource], &["list"])))}});
    let allowed = |verb: &str, resource: &str| lab.allows("$:$", verb, resource);
    lab.install("$-b", with(operator(crd("Gadget"), "gadgets", "g:1"), reads(&["pods"])));
    for _ in 0..3 {
        lab.install("$-a", with(widgets("w:1"), reads(&["pods", "nodes"])));
        until("both members' rights are held", || {
            allowed("create", "widgets.$.test") && allowed("create", "gadgets.$.test") && allowed("list", "nodes")
        });
        lab.uninstall("$-a");
        assert!(!lab.exists("deploy $/app") && !lab.exists(WIDGETS) && lab.exists("deploy $/gadgets"));
        until("the leaver's rights are gone", || !allowed("create", "widgets.$.test") && !allowed("list", "nodes"));
        assert!(allowed("list", "pods") && allowed("create", "gadgets.$.test"));
        lab.assert_clean("$-a");
    }
    lab.install("$-b", with(operator(crd("Gadget"), "gadgets", "g:1"), reads(&["services"])));
    until("the rules are narrowed and widened", || !allowed("list", "pods") && allowed("list", "services"));
    lab.uninstall("$-b");
    assert!(!lab.exists("cr $") && !lab.exists("sa $/$") && lab.exists("ns $"));
    lab.assert_clean("$-b");
}

#[test]
fn an_installed_crd_works_under_kubectl_the_moment_it_is_ready() {
    let lab = Lab::new("mice");
    let names = json!({"kind": "Mouse", "plural": "mice", "singular": "mouse", "shortNames": ["mse"]});
    let bounded = version("v1", true, json!({"properties": {"size": {"type": "integer", "maximum": 10}}}));
    lab.apply(object("v1", "Namespace", "$-user"));
    lab.install("$", json!({"crds": [with(crd_of("Mouse", [bounded]), json!({"metadata": {"name": "mice.$.test"}, "spec": {"names": names}}))]}));
    let mouse = |name: &str, size: u32| {
        with(object("$.test/v1", "Mouse", &format!("$-user/{name}")), json!({"spec": {"size": size}}))
    };
    lab.kubectl(
        "apply -f -",
        &json!({"apiVersion": "v1", "kind": "List", "items": [mouse("a", 1), mouse("b", 2)]}).to_string(),
    )
    .ok();
    for name in ["mice", "mouse", "mse"] {
        assert_eq!(
            lab.kubectl(&format!("-n $-user get {name} -o name"), "").ok(),
            lab.fill("mouse.$.test/a\nmouse.$.test/b\n")
        );
    }
    lab.kubectl("apply -f -", &mouse("c", 11).to_string()).fails("less than or equal to 10");

    let mut watch = lab
        .plane
        .command("kubectl")
        .args(
            lab.fill("-n $-user get mice.$.test a --watch -o jsonpath={.spec.size}{.metadata.labels.fed}{\"\\n\"}")
                .split(' '),
        )
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(watch.stdout.take().unwrap())).map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "1");
    lab.kubectl(r#"-n $-user patch mouse a --type merge -p {"spec":{"size":5}}"#, "").ok();
    lab.kubectl("-n $-user label mouse a fed=yes", "").ok();
    assert!(lines.any(|line| line == "5yes"));
    watch.kill().and_then(|()| watch.wait()).unwrap();

    lab.delete("ns $-user");
    until("the namespace takes its mice with it", || lab.list("mice.$.test/v1", "").is_empty());
}

#[test]
fn status_metrics_and_the_table_tell_the_same_story() {
    let lab = Lab::new("story");
    let fresh = lab.apply(lab.manifest("$", with(widgets("w:1"), json!({"version": "1.4.0"}))));
    assert_eq!(fresh["status"], json!({"observedGeneration": -1}));
    let status = lab.ready("$");
    assert_eq!(
        (&status["objects"], &status["version"], &status["plan"]),
        (&json!({"total": 9, "ready": 9}), &json!("1.4.0"), &Value::Null)
    );
    assert_eq!(
        Vec::from_iter(items(&status["conditions"]).iter().map(|condition| text(&condition["status"]))),
        ["True", "False", "False"]
    );
    assert_has(&lab.kubectl("get cinst $", "").ok(), &["VERSION", "1.4.0", "Ready", "Installed", "AGE"]);
    assert_has(&lab.cli("status $ --wait --verbose", "").ok(), &["Ready", "Deployment", short(&status["revision"])]);
    assert_eq!(
        serde_json::from_str::<Value>(&lab.cli("status $ -o json", "").ok()).unwrap()["inventory"]
            .as_array()
            .unwrap()
            .len(),
        9
    );
    lab.await_event("$", "Ready", "9 objects");
    assert!(lab.get("deploy $/app")["metadata"]["ownerReferences"].is_null());
    assert_eq!(lab.metric(r#"windlass_installation_phase{name="$",phase="Ready"}"#), 1.0);
    let metrics = [
        "reconciles_total{result=",
        "reconcile_duration_seconds_count",
        "api_requests_total{code=\"201\",method=\"PATCH\"}",
        "leader 1",
        "build_info{",
        "process_resident_memory_bytes",
    ];
    assert_has(&lab.running().fetch("/metrics"), &metrics);
    assert_eq!([lab.running().fetch("/healthz"), lab.running().fetch("/readyz")], ["ok\n", "ok\n"]);

    lab.edit("$", json!({"version": "1.4.1"}));
    assert_eq!((&lab.ready("$")["version"], &lab.ready("$")["revision"]), (&json!("1.4.1"), &status["revision"]));
    lab.uninstall("$");
    until("the series goes with the installation", || lab.metric("windlass_installation_phase") == 0.0);
}

#[test]
fn a_controllers_pod_passes_pod_security_restricted() {
    let lab = Lab::new("restricted");
    lab.apply(with(
        object("v1", "Namespace", "$"),
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    ));
    lab.install("$", json!({"controllers": [{"name": "app", "image": "a:1", "logLevel": "debug", "resources": {"limits": {"cpu": 1}}}]}));
    let pod = |spec: &Value| with(object("v1", "Pod", "$/probe"), json!({"spec": spec}));
    assert_has(&lab.try_apply(&pod(&pod_template("a", "a:1")["spec"])).unwrap_err(), &["violates PodSecurity"]);
    let created = lab.apply(pod(&lab.get("deploy $/app")["spec"]["template"]["spec"]));
    assert_has(&created["spec"]["containers"][0]["env"].to_string(), &["NAMESPACE", "POD_NAME", "RUST_LOG"]);
}

#[test]
fn pull_secrets_are_used_copied_and_kept_in_step() {
    let lab = Lab::new("pulls");
    let spec = |controller: &str, secret: &str| json!({"controllers": [{"name": controller, "image": "a:1"}], "imagePullSecrets": [{"name": secret}]});
    lab.apply(with(object("v1", "Secret", "$-sys/plain"), json!({"stringData": {"a": "b"}})));
    lab.declare("$-a", spec("a", "plain"));
    lab.reaches("$-a", "Pending RequirementMissing", &["plain", "not registry credentials"]);
    lab.declare("$-a", spec("a", "copied"));
    lab.reaches("$-a", "Pending RequirementMissing", &["copied", "$-sys"]);
    lab.apply(registry_secret("$-sys/copied", "registry.test", "one"));
    let revision = lab.ready("$-a")["revision"].clone();
    let rotated = lab.apply(registry_secret("$-sys/copied", "registry.test", "two"));
    lab.await_field("secret $/copied", "/data", rotated["data"].clone());
    assert_eq!(lab.ready("$-a")["revision"], revision);

    let own = lab.apply(registry_secret("$/own", "registry.test", "three"));
    lab.install("$-b", spec("b", "own"));
    lab.await_field("sa $/$", "/imagePullSecrets", json!([{"name": "copied"}, {"name": "own"}]));
    lab.uninstall("$-a");
    lab.await_field("sa $/$", "/imagePullSecrets", json!([{"name": "own"}]));
    lab.uninstall("$-b");
    assert!(!lab.exists("secret $/copied"));
    assert_eq!(lab.get("secret $/own"), own);
}

#[test]
fn a_new_webhook_fails_open_and_custom_resources_wait_until_the_workloads_are_available() {
    let lab = Lab::new("stages");
    let objects = [
        crd("Widget"),
        widget("one", json!({"size": 1})),
        service("hook", 8443),
        held(deployment("app", "a:1")),
        webhook("$", "", &["pods"]),
    ];
    lab.declare("$", inline(objects.clone()));
    let status = lab.reaches("$", "Installing Progressing", &["Deployment $/app"]);
    assert_eq!(lab.get("hook $")["webhooks"][0]["failurePolicy"], "Ignore");
    let state =
        |kind: &str| items(&status["plan"]["steps"]).iter().find(|step| step["kind"] == kind).unwrap()["state"].clone();
    assert_eq!([state("Deployment"), state("Widget")], ["Done", "Pending"]);
    assert!(!lab.exists(WIDGET));

    lab.install("$", inline(objects.map(|object| with(object, json!({"metadata": {"annotations": null}})))));
    assert_eq!(lab.get("hook $")["webhooks"][0]["failurePolicy"], "Fail");
    assert!(lab.exists(WIDGET));
    lab.uninstall("$");
    lab.assert_clean("$");
}

#[test]
fn another_operators_custom_resource_goes_in_before_the_workloads_that_may_need_it() {
    let lab = Lab::new("foreign");
    lab.install("$-base", json!({"crds": [crd("Widget")]}));
    lab.declare("$", inline([widget("one", json!({})), held(deployment("app", "a:1"))]));
    lab.reaches("$", "Installing Progressing", &["Deployment $/app"]);
    assert!(lab.exists(WIDGET));
}

#[test]
fn an_existing_namespace_keeps_the_labels_that_others_set() {
    let lab = Lab::new("tenant");
    let labelled = |labels: Value| with(object("v1", "Namespace", "$"), json!({"metadata": {"labels": labels}}));
    lab.apply(labelled(json!({"tier": "theirs"})));
    lab.install("$", inline([labelled(json!({"tier": "ours", "extra": "yes"}))]));
    let labels = &lab.get("ns $")["metadata"]["labels"];
    assert_eq!([&labels["tier"], &labels["extra"]], ["theirs", "yes"]);
    lab.await_event("$", "NamespaceLabelKept", "tier=theirs");
}

#[test]
fn the_schema_refuses_what_it_can() {
    let lab = Lab::stopped(Plane::main(), "schema");
    lab.declare("$", json!({}));
    for (name, spec, complaint) in [
        ("$", json!({"namespace": "other"}), "namespace is immutable"),
        ("$", json!({"cluster": "edge"}), "cluster is immutable"),
        ("$", json!({"rbac": {"base": "Workloads"}}), "needs an explicit set"),
        ("$", json!({"sources": [{"configMap": {"name": "a"}, "inline": []}]}), "at most 1"),
        ("$", json!({"sources": [{"url": {"address": "http://a.test/b"}}]}), "needs a sha256"),
        ("$", json!({"sources": [{"package": {"name": "a"}}, {"package": {"name": "b"}}]}), "at most one source"),
        ("$", json!({"requires": [{"version": "1"}]}), "either an installation or a crd"),
        ("$", json!({"timeout": "soon"}), "spec.timeout"),
        ("$", json!({"deletionPolicy": "Never"}), "Unsupported value"),
        (&"n".repeat(64), json!({}), "63"),
    ] {
        assert_has(&lab.try_apply(&lab.manifest(name, spec)).unwrap_err(), &[complaint]);
    }
}

#[test]
fn status_counts_the_rights_that_it_has_no_room_for() {
    let lab = Lab::new("manyrights");
    let rules = Vec::from_iter((0..130).map(|index| rule("", &[&format!("things{index}")], &["get"])));
    let objects =
        [role("$/many", json!(rules)), binding("$/many", "Role", "many", "$/a"), held(deployment("app", "a:1"))];
    lab.declare("$", with(inline(objects), json!({"approval": "Manual"})));
    let counts =
        |status: Value| (items(&status["plan"]["permissions"]["added"]).len(), status["plan"]["omitted"].clone());
    assert_eq!(counts(lab.reaches("$", "AwaitingApproval ApprovalRequired", &[])), (100, json!(30)));
    lab.cli("approve $", "").ok();
    assert_eq!(counts(lab.reaches("$", "Installing Progressing", &[])), (100, json!(30)));
}
