//! Stored versions migrate by themselves.

use crate::support::*;

/// The first of `versions` stores.
fn release(versions: &[&str], image: &str) -> Value {
    operator(crd_of("Widget", versions.iter().map(|name| version(name, *name == versions[0], sized()))), "app", image)
}

fn at(version: &str, name: &str, spec: Value) -> Value {
    with(widget(name, spec), json!({"apiVersion": format!("$.test/{version}")}))
}

/// Each object's UID and spec as etcd holds them, having checked that it holds them at `version`.
#[track_caller]
fn stored_at(lab: &Lab, version: &str) -> Vec<(Value, Value)> {
    assert_eq!(lab.get(WIDGETS)["status"]["storedVersions"], json!([version]));
    let objects = lab.plane.etcd(&lab.fill("$.test"));
    assert!(objects.iter().all(|object| object["apiVersion"] == lab.fill(&format!("$.test/{version}"))), "{objects:?}");
    objects.into_iter().map(|object| (object["metadata"]["uid"].clone(), object["spec"].clone())).collect()
}

#[test]
fn a_version_that_was_never_stored_may_go_or_stop_being_served() {
    let lab = Lab::new("unstored");
    lab.install("$", release(&["v1", "v1beta1", "v1alpha1"], "w:1"));
    lab.apply(at("v1alpha1", "one", json!({"size": 1})));
    let mut next = release(&["v1", "v1beta1"], "w:2");
    next["crds"][0]["spec"]["versions"][1]["served"] = false.into();
    lab.install("$", next.clone());
    assert_eq!(lab.get(WIDGETS)["spec"]["versions"], next["crds"][0]["spec"]["versions"]);
    eventually(|| {
        lab.send(
            "PATCH",
            WIDGET,
            "?fieldManager=another&force=true",
            "apply-patch+yaml",
            &widget("one", json!({"size": 2})),
        )
    });
}

#[test]
fn objects_follow_the_storage_version_and_the_old_one_outlasts_the_old_controller() {
    let lab = Lab::new("migrate");
    lab.install("$", release(&["v1alpha1"], "w:1"));
    (0..5).for_each(|size| drop(lab.apply(at("v1alpha1", &format!("w{size}"), json!({"size": size})))));
    let before = stored_at(&lab, "v1alpha1");
    lab.install("$", release(&["v1alpha2", "v1alpha1"], "w:2"));
    assert_eq!(stored_at(&lab, "v1alpha2"), before);

    lab.declare("$", release(&["v1beta1"], "broken:3"));
    lab.reaches("$", "Upgrading Progressing", &["Deployment $/app"]);
    assert!(lab.exists("widgets.$.test/v1alpha2 $/w0") && lab.exists("widgets.$.test/v1alpha1 $/w0"));
    lab.install("$", release(&["v1beta1"], "w:3"));
    assert_eq!(stored_at(&lab, "v1beta1"), before);
    assert_eq!(items(&lab.get(WIDGETS)["spec"]["versions"]).len(), 1);
    assert_eq!(lab.apply(at("v1beta1", "w0", json!({"size": 9})))["spec"]["size"], 9);
}

#[test]
fn objects_migrate_through_a_conversion_webhook_but_not_a_dead_one() {
    let lab = Lab::on(Plane::noisy(), "convert");
    // Each version has its own name for the one field.
    let field = |version: &str| format!("size{}", version.rsplit('/').next().unwrap());
    let convert = move |request: &Value| {
        let wanted = text(&request["desiredAPIVersion"]);
        let converted = items(&request["objects"]).iter().map(|object| {
            let mut object = object.clone();
            object["spec"] = json!({field(wanted): object["spec"][field(text(&object["apiVersion"]))]});
            with(object, json!({"apiVersion": wanted}))
        });
        json!({"result": {"status": "Success"}, "convertedObjects": Vec::from_iter(converted)})
    };
    // An address of this test's own, so that the port is still free when the webhook returns.
    let server = Server::at("127.0.77.1:0", reviewer(convert), Some(&identity("unused")));
    let (address, own) = (server.address.to_string(), identity("127.0.77.1"));
    drop(server);
    let serve = || Server::at(&address, reviewer(convert), Some(&own));
    let release = |versions: &[&str], storage: &str, webhook: bool| {
        let versions = versions
            .iter()
            .map(|name| version(name, *name == storage, json!({"properties": {field(name): {"type": "integer"}}})));
        let client = json!({"url": format!("https://{address}"), "caBundle": base64(&own.0)});
        let conversion = webhook.then(
            || json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}}),
        );
        operator(with(crd_of("Widget", versions), json!({"spec": {"conversion": conversion}})), "app", storage)
    };
    lab.install("$", release(&["v1alpha1"], "v1alpha1", false));
    let uid = lab.apply(at("v1alpha1", "one", json!({"sizev1alpha1": 7})))["metadata"]["uid"].clone();
    lab.declare("$", release(&["v1beta1"], "v1beta1", false));
    lab.reaches("$", "Failed UnsafeCRDChange", &["Widget $/one", "sizev1alpha1"]);

    let server = serve();
    lab.install("$", release(&["v1alpha1", "v1alpha2", "v1beta1"], "v1alpha2", true));
    assert_eq!(stored_at(&lab, "v1alpha2"), [(uid.clone(), json!({"sizev1alpha2": 7}))]);
    drop(server);
    // A fresh CRD generation empties the API server's cache of converted objects.
    lab.merge(WIDGETS, json!({"spec": {"names": {"categories": ["any"]}}}));
    until("the webhook is missed", || lab.send("GET", "widgets.$.test/v1beta1", "", "json", &Value::Null).is_err());
    lab.declare("$", release(&["v1beta1"], "v1beta1", false));
    lab.reaches("$", "Failed UnsafeCRDChange", &["conversion webhook"]);
    let _server = serve();
    lab.ready("$");
    assert_eq!(stored_at(&lab, "v1beta1"), [(uid, json!({"sizev1beta1": 7}))]);
    assert_eq!(lab.get(WIDGETS)["spec"]["conversion"], json!({"strategy": "None"}));
    eventually(|| lab.try_apply(&at("v1beta1", "one", json!({"sizev1beta1": 8}))));
}

#[test]
fn an_object_that_the_storage_version_refuses_to_update_migrates_through_the_old_one() {
    let lab = Lab::on(Plane::noisy(), "oldself");
    let convert = |request: &Value| {
        let converted = items(&request["objects"])
            .iter()
            .map(|object| with(object.clone(), json!({"apiVersion": request["desiredAPIVersion"]})));
        json!({"result": {"status": "Success"}, "convertedObjects": Vec::from_iter(converted)})
    };
    let server = Server::start(reviewer(convert), Some(&IDENTITY));
    let release = |storage: &str| {
        // It fails for an object without a size, as one of Kueue's does for a Workload without a priority.
        let frozen = with(sized(), json!({"x-kubernetes-validations": [{"rule": "self.size == oldSelf.size"}]}));
        let versions = [("v1", sized()), ("v2", frozen)].map(|(name, spec)| version(name, name == storage, spec));
        let client = json!({"url": format!("https://{}", server.address), "caBundle": base64(&IDENTITY.0)});
        let conversion =
            json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
        operator(with(crd_of("Widget", versions), json!({"spec": {"conversion": conversion}})), "app", storage)
    };
    lab.install("$", release("v1"));
    lab.apply(at("v1", "one", json!({})));
    let before = stored_at(&lab, "v1");
    assert_has(
        &lab.send("PATCH", "widgets.$.test/v2 $/one", "", "merge-patch+json", &json!({})).unwrap_err(),
        &["no such key"],
    );
    lab.install("$", release("v2"));
    assert_eq!(stored_at(&lab, "v2"), before);
    lab.edit("$", json!({"deletionPolicy": "Cascade"}));
    lab.uninstall("$");
}

#[test]
fn a_migration_survives_a_kill_halfway() {
    let mut lab = Lab::stopped(Plane::main(), "halfway");
    let proxy = Proxy::start(&lab);
    lab.process = Some(lab.spawn("proxied", &["--no-leader-election"]));
    lab.install("$", release(&["v1alpha1"], "w:1"));
    (0..150).for_each(|size| drop(lab.apply(at("v1alpha1", &format!("w{size}"), json!({"size": size})))));
    let before = stored_at(&lab, "v1alpha1");
    proxy.mischief.lock().writes_left = Some(80);
    lab.declare("$", release(&["v1"], "w:2"));
    until("the writes run out", || proxy.mischief.lock().faults > 0);
    lab.process = None;
    let moved = lab
        .plane
        .etcd(&lab.fill("$.test"))
        .iter()
        .filter(|object| object["apiVersion"] == lab.fill("$.test/v1"))
        .count();
    assert!((1..150).contains(&moved), "{moved} have moved");
    assert_eq!(lab.get(WIDGETS)["status"]["storedVersions"], json!(["v1alpha1", "v1"]));
    lab.start();
    lab.ready("$");
    assert_eq!(stored_at(&lab, "v1"), before);
    lab.apply(widget("w0", json!({"size": 1})));
}
