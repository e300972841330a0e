//! What is repaired, and what is left alone.

use crate::support::*;

const POD: &str = "/spec/template/spec";
const CANARY: &str = "hook $";

#[test]
fn each_kind_of_drift_is_repaired() {
    let lab = Lab::new("drift");
    lab.install(
        "$",
        with(
            widgets("w:1"),
            inline([config_map("settings", json!({"mode": "a"})), service("web", 80), deployment("bare", "b:1")]),
        ),
    );
    let unrepaired = "windlass_drift_repairs_total{kind=\"Deployment\"} 0\n";
    assert_has(&lab.running().fetch("/metrics"), &[unrepaired, "windlass_reconciles_total{result=\"error\"}"]);
    for reference in ["deploy $/app", WIDGETS, "cr $", "cr windlass:$", "sa $/$", "svc $/web"] {
        let uid = lab.uid(reference);
        lab.delete(reference);
        until(reference, || lab.get(reference)["metadata"]["uid"].as_str().is_some_and(|new| new != uid));
    }
    let sidecar = r#"patch deploy app -p {"spec":{"template":{"spec":{"containers":[{"name":"extra","image":"x"}]}}}}"#;
    for (command, reference, pointer) in [
        ("set image deploy/app controller=oops:1", "deploy $/app", POD),
        ("set env deploy/app EXTRA=1", "deploy $/app", POD),
        ("set env deploy/app POD_NAME-", "deploy $/app", POD),
        (sidecar, "deploy $/app", POD),
        ("scale deploy/app --replicas 0", "deploy $/app", "/spec/replicas"),
        ("scale deploy/bare --replicas 0", "deploy $/bare", "/spec/replicas"),
        ("label deploy/app windlass.dev/managed-", "deploy $/app", "/metadata/labels"),
        ("label cm/settings owner.windlass.dev/$-", "cm $/settings", "/metadata/labels"),
        ("label cm/settings owner.windlass.dev/$- windlass.dev/managed-", "cm $/settings", "/metadata/labels"),
        ("label ns/$ owner.windlass.dev/$-", "ns $", "/metadata/labels"),
        (r#"patch cm settings -p {"data":{"mode":"b"}}"#, "cm $/settings", "/data"),
        (r#"patch svc web -p {"spec":{"selector":{"extra":"b"}}}"#, "svc $/web", "/spec/selector"),
        (
            r#"patch clusterrole windlass:$ --type json -p [{"op":"add","path":"/rules/0/verbs/-","value":"delete"}]"#,
            "cr windlass:$",
            "/rules",
        ),
        (
            r#"patch crd widgets.$.test --type json -p [{"op":"add","path":"/spec/versions/0/deprecated","value":true}]"#,
            WIDGETS,
            "/spec",
        ),
    ] {
        let (before, version) = (lab.get(reference).pointer(pointer).unwrap().clone(), lab.version(reference));
        lab.kubectl(&format!("-n $ {command}"), "").ok();
        assert_ne!(lab.version(reference), version, "{command}");
        lab.await_field(reference, pointer, before);
    }
    lab.ready("$");
    assert!(lab.metric(r#"windlass_drift_repairs_total{kind="Deployment"}"#) >= 8.0);
    lab.await_event("$", "DriftRepaired", "Deployment $/app");
}

#[test]
fn what_belongs_to_others_is_left_alone_also_by_an_upgrade() {
    let lab = Lab::new("others");
    let release = |image: &str| {
        let scaled = |name: &str| with(deployment(name, image), json!({"spec": {"replicas": 1}}));
        let mut hook = with(
            webhook("$-injected", "", &["pods"]),
            json!({"metadata": {"labels": {"release": image.replace(':', "-")}}}),
        );
        hook["webhooks"][0]["clientConfig"]["caBundle"] = "Cg==".into();
        let cleaned = with(job("once", "j:1"), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
        let secret = with(object("v1", "Secret", "keys"), json!({"stringData": {"a": image}}));
        let objects = [
            scaled("ignored"),
            scaled("auto"),
            deployment("plain", image),
            config_map("settings", json!({"a": image})),
            secret,
            hook,
            cleaned,
            webhook("$", "", &["pods"]),
        ];
        with(
            with(widgets("w:1"), inline(objects)),
            json!({"ignore": [{"target": {"kind": "Deployment", "name": "ignored"}, "paths": ["/spec/replicas"]}]}),
        )
    };
    lab.install("$", release("a:1"));
    lab.await_gone("job $/once");
    let mark = lab.plane.audit_end();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "auto"});
    lab.apply(with(
        object("autoscaling/v2", "HorizontalPodAutoscaler", "$/auto"),
        json!({"spec": {"scaleTargetRef": target, "maxReplicas": 9}}),
    ));
    lab.send(
        "PATCH",
        "deploy $/auto",
        "/scale?fieldManager=kube-controller-manager",
        "merge-patch+json",
        &json!({"spec": {"replicas": 4}}),
    )
    .unwrap();
    for command in [
        "scale deploy/ignored --replicas 3",
        "label deploy/plain team=a",
        "annotate deploy/plain note=b",
        "rollout restart deploy/plain",
    ] {
        lab.kubectl(&format!("-n $ {command}"), "").ok();
    }
    lab.merge("cm $/settings", json!({"data": {"added": "c"}}));
    let keys = lab.merge("secret $/keys", json!({"stringData": {"added": "d"}}));
    let keys_version = text(&keys["metadata"]["resourceVersion"]);
    lab.merge_as(
        "scheduler-tuner",
        "deploy $/plain",
        json!({"spec": {"template": {"spec": {"priorityClassName": "high"}}}}),
    );
    let inject = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": base64(&IDENTITY.0)}]);
    lab.send("PATCH", "hook $-injected", "?fieldManager=cainjector", "json-patch+json", &inject).unwrap();
    lab.await_passes(CANARY);
    let canary_writes =
        || lab.requests(mark).iter().filter(|request| *request == "patch validatingwebhookconfigurations").count();
    until("both repairs are in the audit log", || canary_writes() >= 2);
    let requests = lab.requests(mark);
    let of_objects = writes(&requests)
        .into_iter()
        .filter(|write| !write.ends_with("events") && !write.ends_with("controllerinstallations"));
    let expected = json!({"patch validatingwebhookconfigurations": 2, "patch secrets": 1});
    assert_eq!(tally(of_objects), expected, "only the canary is written, and the yielded caBundle is recorded");
    assert_eq!(lab.version("secret $/keys"), keys_version);

    lab.install("$", release("a:2"));
    let plain = lab.get("deploy $/plain");
    assert_eq!(
        [
            &plain["metadata"]["labels"]["team"],
            &plain["metadata"]["annotations"]["note"],
            &plain["spec"]["template"]["spec"]["priorityClassName"]
        ],
        ["a", "b", "high"]
    );
    assert!(plain["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
    assert_eq!(
        ["ignored", "auto"].map(|name| lab.get(&format!("deploy $/{name}"))["spec"]["replicas"].clone()),
        [3, 4]
    );
    assert_eq!([lab.image("$/ignored"), lab.image("$/auto")], ["a:2"; 2]);
    assert_eq!(lab.get("cm $/settings")["data"], json!({"a": "a:2", "added": "c"}));
    assert_eq!(unbase64(&lab.get("secret $/keys")["data"]["added"]), b"d");
    assert_eq!(lab.get("hook $-injected")["webhooks"][0]["clientConfig"]["caBundle"], base64(&IDENTITY.0));
    assert!(!lab.exists("job $/once") && !items(&lab.get("cr $")["rules"]).is_empty());
}

#[test]
fn a_controller_that_keeps_changing_a_field_is_not_fought() {
    let lab = Lab::new("contest");
    lab.install("$", inline([config_map("settings", json!({"mode": "ours"}))]));
    let interfere = || lab.merge_as("rival", "cm $/settings", json!({"data": {"mode": "theirs"}}));
    for _ in 0..3 {
        interfere();
        lab.await_field("cm $/settings", "/data/mode", "ours".into());
    }
    interfere();
    lab.reaches("$", "Degraded Contested", &["ConfigMap $/settings", "rival", "spec.ignore"]);
    lab.ready("$");
    assert_eq!(lab.get("cm $/settings")["data"]["mode"], "ours");
}

#[test]
fn a_repair_never_prunes_users_data() {
    let lab = Lab::new("edited");
    lab.install("$", widgets("w:1"));
    lab.edit("$", json!({"suspend": true}));
    lab.reaches("$", "Suspended Suspended", &[]);
    lab.merge(WIDGETS, json!({"spec": {"versions": [version("v1", true, with(sized(), json!({"properties": {"extra": {"type": "string"}}})))]}}));
    eventually(|| lab.try_apply(&widget("one", json!({"extra": "data"}))));
    lab.edit("$", json!({"suspend": false}));
    lab.reaches("$", "Degraded RepairFailed", &["Widget $/one", "spec.extra"]);
    assert_eq!(lab.get(WIDGET)["spec"]["extra"], "data");
    lab.delete(WIDGET);
    lab.ready("$");
}

#[test]
fn an_unavailable_workload_degrades_the_installation_until_it_is_back() {
    let lab = Lab::new("degraded");
    lab.install("$", widgets("w:1"));
    let hold = |value: Value| {
        lab.merge("deploy $/app", json!({"metadata": {"annotations": {"simulator.windlass.dev/hold": value}}}))
    };
    hold("true".into());
    lab.reaches("$", "Degraded WorkloadUnavailable", &["Deployment $/app"]);
    hold(Value::Null);
    lab.ready("$");
}

#[test]
fn what_is_added_between_a_repairs_read_and_its_write_is_repaired_too() {
    let mut lab = Lab::stopped(Plane::main(), "between");
    let proxy = Proxy::start(&lab);
    lab.process = Some(lab.spawn("proxied", &["--no-leader-election"]));
    lab.install("$", widgets("w:1"));
    let declared = lab.get("deploy $/app").pointer(POD).unwrap().clone();
    lab.await_event("$", "Ready", "");
    let gate = proxy.writes.blocking_write();
    proxy.mischief.lock().last_write.clear();
    lab.kubectl("-n $ set image deploy/app controller=oops:1", "").ok();
    until("the repair is on its way", || proxy.mischief.lock().last_write.ends_with("/deployments/app"));
    lab.kubectl("-n $ set env deploy/app EXTRA=1", "").ok();
    drop(gate);
    lab.await_field("deploy $/app", POD, declared);
}

#[test]
fn the_event_of_a_repair_names_the_fields_and_their_manager_and_no_value() {
    let lab = Lab::new("whodunit");
    let secret = with(object("v1", "Secret", "keys"), json!({"stringData": {"password": "hunter2"}}));
    lab.install("$", inline([deployment("app", "a:1"), secret, config_map("settings", json!({"a": "1", "b": "2"}))]));
    lab.kubectl("-n $ set env deploy/app DEBUG=1", "").ok();
    lab.await_event("$", "DriftRepaired", "spec.template.spec.containers[app].env, changed by kubectl-set");
    lab.merge_as("rotator", "secret $/keys", json!({"stringData": {"password": "other"}}));
    lab.await_event(
        "$",
        "DriftRepaired",
        "Secret $/keys had changed, and was restored: data.password, changed by rotator",
    );
    lab.merge("cm $/settings", json!({"data": {"b": null}}));
    lab.await_event("$", "DriftRepaired", "data.b, removed by an unknown manager");
    assert_has(&lab.cli("status $", "").ok(), &["EVENT AT", "DriftRepaired", "changed by rotator"]);
}

#[test]
fn replicas_return_when_their_autoscaler_goes() {
    let mut lab = Lab::new("unscaled");
    let release = |image: &str| {
        inline([with(deployment("app", image), json!({"spec": {"replicas": 1}})), webhook("$", "", &["pods"])])
    };
    let autoscale = |lab: &Lab, replicas: u8| {
        let spec =
            json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"}, "maxReplicas": 9});
        lab.apply(with(object("autoscaling/v2", "HorizontalPodAutoscaler", "$/app"), json!({"spec": spec})));
        let scale = json!({"spec": {"replicas": replicas}});
        lab.send("PATCH", "deploy $/app", "/scale?fieldManager=keda", "merge-patch+json", &scale).unwrap();
        lab.await_passes(CANARY);
        assert_eq!(lab.get("deploy $/app")["spec"]["replicas"], replicas);
    };
    lab.install("$", release("a:1"));
    autoscale(&lab, 0);
    lab.delete("hpa $/app");
    lab.await_field("deploy $/app", "/spec/replicas", json!(1));

    // An upgrade carries the autoscaler's number, and the autoscaler then goes while Windlass is down.
    autoscale(&lab, 4);
    lab.install("$", release("a:2"));
    assert_eq!(lab.get("deploy $/app")["spec"]["replicas"], 4);
    lab.process = None;
    lab.delete("hpa $/app");
    lab.start();
    lab.await_field("deploy $/app", "/spec/replicas", json!(1));
}
