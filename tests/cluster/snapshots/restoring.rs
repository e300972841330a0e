//! What a restore brings back, and what it leaves.

use super::*;
use parking_lot::Mutex;
use std::{collections::BTreeSet, sync::Arc};

const PART: &str = "widgets.$.test/v1 $/a-part";
const LOGIN: &str = "secret $/login";

/// A widget with status, which owns another widget and a Secret.
fn store_family(lab: &Lab) {
    store(lab, with(widget("one", json!({"size": 1})), json!({"metadata": {"labels": {"team": "a"}}})));
    set_status(lab, WIDGET, "provisioned");
    create_below(lab, WIDGET, widget("a-part", json!({"colour": "0644"})));
    create_below(lab, WIDGET, secret("$/login", json!({"password": "hunter2hunter2"})));
}

fn family(api: &Api) -> [Value; 3] {
    [WIDGET, PART, LOGIN].map(|reference| essence(&api.get(reference)))
}

#[track_caller]
fn assert_linked(api: &Api) {
    for dependent in [PART, LOGIN] {
        assert_eq!(api.get(dependent)["metadata"]["ownerReferences"][0]["uid"], api.uid(WIDGET), "{dependent}");
    }
}

#[test]
fn after_a_cascade_objects_come_back_with_status_owners_and_secrets() {
    let lab = Lab::new("backagain");
    lab.install("$", widgets("w:1"));
    store_family(&lab);
    let before = family(&lab);
    let ran = cascade(&lab);
    assert_has(&ran.stderr, &["backagain-1", "windlass restore backagain"]);
    assert_has(&ran.ok(), &["Snapshot: backagain-1 is taken first, with 3 objects."]);
    // The garbage collector may not have learned of the kind.
    drop(lab.send("DELETE", LOGIN, "", "json", &Value::Null));
    assert_has(&lab.cli("snapshots $", "").ok(), &["backagain-1", "Uninstall"]);
    lab.cli("restore $ --yes", "").fails("apply that first");

    lab.install("$", widgets("w:1"));
    let plan = lab.cli("restore $ --dry-run", "").ok();
    assert_has(&plan, &["+ Create  Widget backagain/one", "+ Create  Secret backagain/login", "Plan: 3 to create."]);
    lab.cli("restore $", "").fails("--yes");
    assert!(!lab.exists(WIDGET));
    lab.cli("restore $ --yes", "").ok();
    assert_eq!(family(&lab), before);
    assert_linked(&lab);
    assert_has(&lab.cli("restore $", "").ok(), &["Plan: 3 unchanged."]);
    // Its author can still change and drop its fields, without force.
    let next = widget("one", json!({"size": 2}));
    let applied = lab.send("PATCH", WIDGET, "?fieldManager=test", "apply-patch+yaml", &next).unwrap();
    assert_eq!((&applied["spec"]["size"], &applied["metadata"]["labels"]), (&json!(2), &Value::Null));
}

#[test]
fn a_field_that_a_forced_upgrade_erased_comes_back_after_a_rollback_and_an_edit_stays() {
    let lab = Lab::new("erased");
    lab.install("$", widgets("w:1"));
    store(&lab, widget("one", json!({"size": 1, "colour": "red"})));
    store(&lab, widget("plain", json!({"size": 1})));
    lab.declare("$", release(json!({"colour": null}), "w:2"));
    lab.edit("$", json!({"forceRevision": lab.reaches("$", "Failed UnsafeCRDChange", &[])["plan"]["revision"]}));
    lab.ready("$");
    lab.await_field(WIDGET, "/spec/colour", Value::Null);
    lab.merge(WIDGET, json!({"spec": {"size": 2}}));
    lab.delete("widgets.$.test/v1 $/plain");
    lab.cli("restore $ --yes", "").fails("Widget erased/one: the schema of v1 has no spec.colour");
    assert!(lab.exists("widgets.$.test/v1 $/plain"));

    lab.cli("rollback $", "").ok();
    lab.ready("$");
    assert_eq!(snapshots(&lab), ["erased-2 Rollback 2", "erased-1 Upgrade 2"]);
    assert_has(&lab.cli("restore $ --yes", "").ok(), &["gets back spec.colour; changed since: spec.size"]);
    assert_eq!(lab.get(WIDGET)["spec"], json!({"size": 2, "colour": "red"}));
    lab.cli("restore $ --overwrite --yes", "").ok();
    assert_eq!(lab.get(WIDGET)["spec"], json!({"size": 1, "colour": "red"}));
}

#[test]
fn an_object_that_has_turned_invalid_is_named_and_a_dropped_version_is_no_obstacle() {
    let lab = Lab::new("tightened");
    lab.install("$", operator(crd_serving("Widget", &["v1alpha1"]), "app", "w:1"));
    for (name, size) in [("one", 1), ("huge", 100)] {
        store(&lab, with(widget(name, json!({"size": size})), json!({"apiVersion": "$.test/v1alpha1"})));
    }
    cascade(&lab).ok();
    lab.install("$", release(json!({"size": {"maximum": 10}}), "w:2"));
    for flag in ["--dry-run", "--yes"] {
        lab.cli(&format!("restore $ {flag}"), "").fails("Widget tightened/huge: ");
    }
    assert_eq!(Vec::from_iter(lab.list(WIDGET_LIST, "").iter().map(|object| &object["spec"])), [&json!({"size": 1})]);
}

#[test]
fn a_made_up_password_is_left_as_the_new_install_has_it_unless_it_is_overwritten() {
    let (lab, repository) = (Lab::new("oldpassword"), Repository::start());
    let template =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {user: app, password: {{ randAlphaNum 20 }}x}";
    let spec = repository.publish(
        &lab,
        "1.0.0",
        &[("templates/db.yaml", template), ("templates/cm.yaml", &blank("canary").to_string())],
    );
    lab.install("$", spec.clone());
    lab.merge("secret $/db", json!({"data": {"extra": base64("by hand")}}));
    let old = lab.get("secret $/db")["data"].take();
    cascade(&lab).ok();
    lab.install("$", spec.clone());
    let new = lab.get("secret $/db")["data"]["password"].take();
    let shown = lab.cli("restore $ --yes", "").ok();
    assert_has(&shown, &["gets back data.extra; changed since: data.password"]);
    assert_eq!(lab.get("secret $/db")["data"], with(old.clone(), json!({"password": new})));
    lab.cli("restore $ --overwrite --yes", "").ok();
    lab.await_passes("cm $/canary");
    lab.install("$", with(spec, json!({"rerender": "again"})));
    assert_eq!(lab.get("secret $/db")["data"], old);
}

#[test]
fn a_restore_that_is_killed_at_any_write_is_finished_by_the_next() {
    let lab = Lab::new("restorekill");
    let proxy = Proxy::start(&lab);
    lab.install("$", widgets("w:1"));
    store_family(&lab);
    let before = family(&lab);
    lab.cli("snapshot $", "").ok();
    for writes in 1.. {
        [WIDGET, PART, LOGIN]
            .iter()
            .for_each(|reference| drop(lab.send("DELETE", reference, "", "json", &Value::Null)));
        *proxy.mischief.lock() = Mischief { writes_left: Some(writes), ..Mischief::default() };
        let mut command = lab.client_command();
        command.args(["restore", &lab.id, "--yes", "--kubeconfig", &file_in(&lab, "proxied")]);
        let mut child =
            command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap();
        until("it ends or hangs", || proxy.mischief.lock().faults > 0 || child.try_wait().unwrap().is_some());
        child.kill().unwrap();
        let has_ended = child.wait().unwrap().success();
        lab.cli("restore $ --yes", "").ok();
        assert_eq!(family(&lab), before, "killed after {writes} writes");
        assert_linked(&lab);
        if has_ended {
            assert!(writes > 5);
            break;
        }
    }
}

#[test]
fn webhooks_that_are_late_convert_and_demand_an_order_are_waited_for() {
    let lab = Lab::on(Plane::noisy(), "restorehooks");
    let admitted = Arc::new(Mutex::new(BTreeSet::new()));
    let known = admitted.clone();
    // Each version has its own name for the size. A widget's colour names one that must exist.
    let field = |version: &str| format!("size{}", version.rsplit('/').next().unwrap());
    let review = move |request: &Value| {
        if let Some(wanted) = request["desiredAPIVersion"].as_str() {
            let converted = items(&request["objects"]).iter().map(|object| {
                let old = field(text(&object["apiVersion"]));
                let object = with(object.clone(), json!({"spec": {&old: null, field(wanted): object["spec"][&old]}}));
                with(object, json!({"apiVersion": wanted}))
            });
            return json!({"result": {"status": "Success"}, "convertedObjects": Vec::from_iter(converted)});
        }
        let (object, mut known) = (&request["object"], known.lock());
        let allowed = object["spec"]["colour"].as_str().is_none_or(|needed| known.contains(needed));
        known.extend(allowed.then(|| text(&object["metadata"]["name"]).to_owned()));
        json!({"allowed": allowed})
    };
    let own = identity("127.0.77.24");
    let server = Server::at("127.0.77.24:0", reviewer(review.clone()), Some(&own));
    let address = server.address.to_string();
    let release = |storage: &str| {
        let fields = |name| json!({"properties": {field(name): {"type": "integer"}, "colour": {"type": "string"}}});
        let versions = ["v1", "v2"].map(|name| version(name, name == storage, fields(name)));
        let client = json!({"url": format!("https://{address}"), "caBundle": base64(&own.0)});
        let conversion =
            json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
        let mut admission = webhook("$", "$.test", &["widgets"]);
        admission["webhooks"][0]["clientConfig"] = client;
        inline([with(crd_of("Widget", versions), json!({"spec": {"conversion": conversion}})), admission])
    };
    lab.install("$", release("v1"));
    // The oldest needs the newest.
    (0..12).for_each(|size| drop(store(&lab, widget(&format!("w{size:02}"), json!({"sizev1": size})))));
    lab.merge("widgets.$.test/v1 $/w00", json!({"spec": {"colour": "w11"}}));
    let before = Vec::from_iter(lab.list(WIDGET_LIST, "").iter().map(essence));
    cascade(&lab).ok();
    lab.install("$", release("v2"));
    admitted.lock().clear();

    drop(server);
    let log = lab.write("restore.log", "");
    let mut command = lab.client_command();
    command.args(["restore", &lab.id, "--yes"]).stdout(std::process::Stdio::null());
    let mut child = command.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
    until("it says what it waits for", || std::fs::read_to_string(&log).unwrap().contains("waiting: "));
    let _server = Server::at(&address, reviewer(review), Some(&own));
    assert!(child.wait().unwrap().success(), "{}", std::fs::read_to_string(&log).unwrap());
    assert_eq!(Vec::from_iter(lab.list(WIDGET_LIST, "").iter().map(essence)), before);
    assert_eq!(lab.plane.etcd(&lab.fill("$.test"))[3]["spec"], json!({"sizev2": 3}));
}

#[test]
fn status_wins_a_race_with_the_operator_and_what_that_has_made_meanwhile_gains_what_it_lacks() {
    let lab = Lab::new("restorerace");
    let proxy = Proxy::start(&lab);
    lab.install("$", widgets("w:1"));
    store_family(&lab);
    cascade(&lab).ok();
    lab.install("$", widgets("w:1"));
    let trap = proxy.traps.hold("widgets/one/status");
    let mut command = lab.client_command();
    command.args(["restore", &lab.id, "--yes", "--kubeconfig", &file_in(&lab, "proxied")]);
    let restoring = std::thread::spawn(move || run(&mut command, ""));
    trap.await_catch();
    assert!(lab.exists(LOGIN), "the operator would make up a new password");
    assert_eq!(items(&lab.get(LOGIN)["metadata"]["ownerReferences"]), [Value::Null; 0]);
    set_status(&lab, WIDGET, "starting");
    create_below(&lab, WIDGET, widget("a-part", json!({"size": 5})));
    drop(trap);
    restoring.join().unwrap().ok();
    assert_eq!(lab.get(WIDGET)["status"]["note"], "provisioned");
    let next = widget("one", json!({"size": 2}));
    lab.send("PATCH", WIDGET, "?fieldManager=test", "apply-patch+yaml", &next).expect("its author meets no conflict");
    assert_eq!(lab.get(PART)["spec"], json!({"size": 5, "colour": "0644"}));
    assert_linked(&lab);
}

#[test]
fn what_others_have_added_to_a_declared_object_comes_back_and_what_a_release_has_dropped_does_not() {
    let lab = Lab::new("declaredback");
    let old = with(widget("one", json!({"size": 1})), json!({"metadata": {"labels": {"old": "yes"}}}));
    lab.install("$", inline([crd("Widget"), old]));
    lab.merge_as("dashboard", WIDGET, json!({"metadata": {"labels": {"team": "a"}}, "spec": {"colour": "red"}}));
    cascade(&lab).ok();
    lab.install("$", inline([crd("Widget"), widget("one", json!({}))]));
    lab.cli("restore $ --yes", "").ok();
    let live = lab.get(WIDGET);
    let labels = &live["metadata"]["labels"];
    assert_eq!(
        (&live["spec"], &labels["team"], &labels["old"]),
        (&json!({"colour": "red"}), &json!("a"), &Value::Null)
    );
}
