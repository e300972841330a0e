//! What would cut users off from their data waits for consent, and that covers no more than was reported.

use super::*;

fn force(lab: &Lab, refusal: &Value) {
    lab.edit("$", json!({"forceRevision": refusal["plan"]["revision"]}));
}

#[test]
fn a_load_balancer_keeps_its_address_until_that_is_given_up_by_name() {
    let lab = Lab::new("balancer");
    let balancer =
        |more| with(with(service("front", 80), json!({"spec": {"type": "LoadBalancer"}})), json!({"spec": more}));
    lab.install("$", inline([balancer(json!({})), blank("other")]));
    give_address(&lab, "svc $/front");
    let uid = lab.uid("svc $/front");
    lab.install("$", inline([balancer(json!({"externalTrafficPolicy": "Local"})), blank("other")]));
    let mut refusal = Value::Null;
    for changed in [blank("front"), service("front", 80), balancer(json!({"loadBalancerClass": "a.test/b"}))] {
        lab.declare("$", inline([changed, blank("other")]));
        refusal = refused(&lab, "$", "Failed DataAtRisk", &["Service $/front", "192.0.2.7"]);
    }
    assert_eq!(lab.uid("svc $/front"), uid);
    force(&lab, &refusal);
    lab.ready("$");
    assert_ne!(lab.uid("svc $/front"), uid);
}

fn give_address(lab: &Lab, service: &str) {
    let address = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}});
    lab.send("PATCH", service, "/status", "merge-patch+json", &address).unwrap();
}

#[test]
fn neither_a_rollback_nor_a_rename_gives_up_an_address_unasked() {
    let lab = Lab::new("keptaddress");
    let release = |name, kind| {
        inline([
            with(service(name, 80), json!({"spec": {"type": kind, "selector": {"app": "app"}}})),
            deployment("app", "a:1"),
        ])
    };
    lab.install("$", release("front", "ClusterIP"));
    lab.install("$", release("front", "LoadBalancer"));
    give_address(&lab, "svc $/front");
    lab.cli("rollback $", "").ok();
    force(&lab, &refused(&lab, "$", "Failed DataAtRisk", &["192.0.2.7"]));
    lab.ready("$");
    lab.cli("unpin $", "").ok();
    lab.await_field("svc $/front", "/spec/type", json!("LoadBalancer"));
    give_address(&lab, "svc $/front");
    lab.install("$-new", release("other", "LoadBalancer"));
    lab.uninstall("$");
    assert!(lab.exists("svc $/front"));
}

#[test]
fn pods_do_not_leave_a_bound_claim_unasked_and_can_go_back_to_it() {
    let lab = Lab::new("leftclaim");
    let storing = |volume: Value| {
        let container =
            json!({"name": "app", "image": "a:1", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
        app_with("a:1", json!({"containers": [container], "volumes": [with(volume, json!({"name": "data"}))]}))
    };
    let on = |name: &str| inline([claim(name), storing(json!({"persistentVolumeClaim": {"claimName": name}}))]);
    lab.install("$", on("first"));
    lab.merge("pvc $/first", json!({"spec": {"volumeName": "$"}}));
    let uid = lab.uid("pvc $/first");
    lab.declare("$", inline([storing(json!({"emptyDir": {}}))]));
    refused(&lab, "$", "Failed DataAtRisk", &["bound claim first"]);
    lab.declare("$", inline([deployment("app", "a:2")]));
    refused(&lab, "$", "Failed DataAtRisk", &["bound claim first"]);
    lab.declare("$", on("second"));
    force(&lab, &refused(&lab, "$", "Failed DataAtRisk", &["bound claim first to the empty claim second"]));
    lab.ready("$");
    lab.cli("rollback $", "").ok();
    lab.ready("$");
    let volume = lab.get("deploy $/app")["spec"]["template"]["spec"]["volumes"][0].take();
    assert_eq!((lab.uid("pvc $/first"), text(&volume["persistentVolumeClaim"]["claimName"])), (uid, "first"));
}

#[test]
fn force_accepts_the_findings_that_were_reported_once() {
    let lab = Lab::new("onceonly");
    let narrow = json!({"crds": [crd_of("Widget", [version("v1", true, json!({"properties": {"size": {"type": "integer"}}}))])]});
    let (wide, paint) = (json!({"crds": [crd("Widget")]}), |name| {
        eventually(|| lab.try_apply(&widget(name, json!({"colour": "red"}))))
    });
    lab.install("$", wide.clone());
    paint("one");
    lab.declare("$", narrow.clone());
    let refusal = refused(&lab, "$", "Failed UnsafeCRDChange", &["$/one"]);
    let forced = lab.manifest("$", with(narrow.clone(), json!({"forceRevision": refusal["plan"]["revision"]})));
    let planned = lab.cli("plan -f -", &forced.to_string()).ok();
    assert!(planned.starts_with("! onceonly   Harms data by force: 1 to update"), "{planned}");
    lab.edit("$", json!({"suspend": true}));
    lab.reaches("$", "Suspended Suspended", &[]);
    paint("two");
    lab.edit("$", json!({"suspend": false, "forceRevision": refusal["plan"]["revision"]}));
    let force_anew = |name: &str| {
        refused(&lab, "$", "Failed UnsafeCRDChange", &[name, "remove it and set it again"]);
        lab.edit("$", json!({"forceRevision": null}));
        force(&lab, &refused(&lab, "$", "Failed UnsafeCRDChange", &[name]));
        lab.ready("$");
    };
    force_anew("$/two");
    assert_has(&lab.cli("history $", "").ok(), &[", forced by "]);
    lab.install("$", wide);
    until("the field is stored again", || paint("one")["spec"]["colour"] == "red");
    lab.declare("$", narrow);
    force_anew("$/one");
}
