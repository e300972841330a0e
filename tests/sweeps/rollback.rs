//! A rollback needs nothing from the revision that it leaves, whatever that did to a CRD.

use crate::support::*;
use std::sync::{Arc, LazyLock};

/// These tests leave conversion webhooks dead, which on Kubernetes 1.30 stops the garbage collector for everyone.
static PLANE: LazyLock<Arc<Plane>> = LazyLock::new(Plane::start);

/// The Widget operator. Its pod serves the conversion webhook, if it has one.
struct Operator {
    lab: Lab,
    identity: Identity,
    address: String,
}

/// A release's versions, of which the first stores, and whether it converts by webhook.
type Shape = (&'static [&'static str], bool);

impl Operator {
    /// `number` gives the Service an address of its own, which stays the same when it is created again.
    fn new(id: &str, number: u8) -> Self {
        let lab = Lab::on(PLANE.clone(), id);
        Self { identity: identity(&lab.fill("hook.$.svc")), lab, address: format!("127.96.0.{}", 100 + number) }
    }

    fn release(&self, (versions, converts): Shape, app: Value) -> Value {
        let crd = crd_of("Widget", versions.iter().map(|name| version(name, *name == versions[0], sized())));
        let client =
            json!({"service": {"namespace": "$", "name": "hook", "port": 8443}, "caBundle": base64(&self.identity.0)});
        let webhook =
            json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
        let crd = with(crd, json!({"spec": {"conversion": converts.then_some(webhook)}}));
        let app = with(app, json!({"spec": {"strategy": {"type": "Recreate"}}}));
        let hook = converts.then(|| with(service("hook", 8443), json!({"spec": {"clusterIP": self.address}})));
        inline([crd, app].into_iter().chain(hook))
    }

    fn serve(&self) -> Server {
        let convert = |request: &Value| {
            let convert = |object: &Value| with(object.clone(), json!({"apiVersion": request["desiredAPIVersion"]}));
            json!({"result": {"status": "Success"}, "convertedObjects": Vec::from_iter(items(&request["objects"]).iter().map(convert))})
        };
        Server::at(&format!("{}:8443", self.address), reviewer(convert), Some(&self.identity))
    }

    fn create(&self, name: &str, version: &str) {
        let object = with(widget(name, json!({"size": 7})), json!({"apiVersion": format!("$.test/{version}")}));
        eventually(|| self.lab.try_apply(&object));
    }

    fn await_storage(&self, version: &str) {
        until("the storage version has moved", || {
            items(&self.lab.get(WIDGETS)["spec"]["versions"])
                .iter()
                .any(|each| each["name"] == version && each["storage"] == true)
        });
    }

    /// The name and spec of each object in etcd.
    fn stored(&self) -> Vec<(String, Value)> {
        let objects = self.lab.plane.etcd(&self.lab.fill("$.test"));
        objects.iter().map(|object| (text(&object["metadata"]["name"]).into(), object["spec"].clone())).collect()
    }
}

#[test]
fn a_value_that_the_webhook_cannot_take_to_the_older_version_keeps_the_crd() {
    let operator = Operator::new("back-lossy", 40);
    let (lab, _server) = (&operator.lab, operator.serve());
    lab.install("$", operator.release((&["v1"], false), deployment("app", "a:1")));
    let mut newer = operator.release((&["v2", "v1"], true), deployment("app", "a:2"));
    let properties = "/sources/0/inline/0/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    newer.pointer_mut(properties).unwrap()["shape"] = json!({"type": "string"});
    lab.install("$", newer);
    let object = with(widget("one", json!({"size": 7, "shape": "round"})), json!({"apiVersion": "$.test/v2"}));
    eventually(|| lab.try_apply(&object));
    let before = operator.stored();

    lab.declare("$", operator.release((&["v1"], false), deployment("app", "a:1")));
    lab.reaches("$", "Failed UnsafeCRDChange", &["Widget $/one at v1, spec.shape: the field would be lost"]);
    lab.cli("rollback $", "").ok();
    lab.reaches(
        "$",
        "Ready Installed",
        &["cannot go back: CustomResourceDefinition widgets.$.test", "windlass retry $"],
    );
    assert_eq!((operator.stored(), lab.image("$/app")), (before, "a:1".into()));

    lab.merge("widgets.$.test/v2 $/one", json!({"spec": {"shape": null}}));
    lab.cli("retry $", "").ok();
    lab.await_field(WIDGETS, "/status/storedVersions", json!(["v1"]));
    until("nothing is kept", || !lab.ready("$").to_string().contains("cannot go back"));
}

/// How far the failing upgrade gets.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Failure {
    /// Its pod never starts, and the old one is gone.
    NeverStarts,
    /// Its pod serves for a while, in which an object is stored.
    DiesAfterAWrite,
    /// It is complete, and its objects are migrated, when its pod dies.
    DiesWhenComplete,
}

/// Returns the message of the status that the rollback ends with.
fn fail_and_roll_back(operator: &Operator, old: Shape, new: Shape, failure: Failure) -> String {
    let lab = &operator.lab;
    let mut server = old.1.then(|| operator.serve());
    lab.install("$", operator.release(old, deployment("app", "a:1")));
    operator.create("one", old.0[0]);
    let first = lab.ready("$")["revision"].clone();

    let app = if failure == Failure::DiesWhenComplete { "a:2" } else { "broken:2" };
    lab.declare("$", operator.release(new, deployment("app", app)));
    if failure != Failure::NeverStarts && new.1 && server.is_none() {
        server = Some(operator.serve());
    }
    lab.await_image("$/app", app);
    match failure {
        Failure::NeverStarts => {}
        Failure::DiesAfterAWrite => operator.create("two", new.0[0]),
        Failure::DiesWhenComplete => drop(lab.ready("$")),
    }
    let before = operator.stored();
    drop(server);
    if failure == Failure::DiesWhenComplete {
        lab.cli("rollback $", "").ok();
    } else {
        lab.edit("$", json!({"onFailure": "Rollback", "timeout": "1s"}));
    }
    lab.await_image("$/app", "a:1");
    lab.edit("$", json!({"timeout": "10m"}));
    let _server = old.1.then(|| operator.serve());
    let status = eventually(|| {
        let live = lab.get("cinst $");
        let status = &live["status"];
        let is_back = status["history"][0]["revision"] == first && status["plan"].is_null();
        let is_current = status["observedGeneration"] == live["metadata"]["generation"];
        let has_settled = ["Ready", "Failed", "Degraded"].contains(&text(&status["phase"]));
        if is_back && is_current && has_settled { Ok(status.clone()) } else { Err(status.to_string()) }
    });
    assert_eq!(operator.stored(), before);
    text(&status["conditions"][0]["message"]).into()
}

/// The rollback restores the CRD too, and the old controller can read every object.
fn assert_goes_back(id: &str, number: u8, old: Shape, new: Shape, failure: Failure) {
    let operator = Operator::new(id, number);
    let message = fail_and_roll_back(&operator, old, new, failure);
    assert!(!message.contains("go back"), "{message}");
    let (lab, _server) = (&operator.lab, old.1.then(|| operator.serve()));
    let crd = lab.get(WIDGETS);
    let versions = Vec::from_iter(items(&crd["spec"]["versions"]).iter().map(|version| text(&version["name"])));
    assert_eq!((&versions[..], &crd["status"]["storedVersions"]), (old.0, &json!([old.0[0]])));
    assert_eq!(crd["spec"]["conversion"]["strategy"], if old.1 { "Webhook" } else { "None" });
    let listed = eventually(|| lab.send("GET", &format!("widgets.$.test/{}", old.0[0]), "", "json", &Value::Null));
    assert_eq!(items(&listed["items"]).len(), operator.stored().len());
}

const ONE: Shape = (&["v1"], false);
const TWO: Shape = (&["v2", "v1"], false);
const CONVERTED: Shape = (&["v1", "v2"], true);
const MOVED: Shape = (&["v2", "v1"], true);
const DROPPED: Shape = (&["v2"], false);

macro_rules! go_back {
    ($($name:ident: $number:literal, $old:ident => $new:ident, $failure:ident;)*) => {$(
        #[test]
        fn $name() {
            assert_goes_back(concat!("back", $number), $number, $old, $new, Failure::$failure);
        }
    )*};
}

go_back! {
    from_a_new_webhook_that_never_starts: 1, ONE => MOVED, NeverStarts;
    from_a_new_storage_version_that_never_starts: 2, ONE => TWO, NeverStarts;
    from_a_new_storage_version_that_was_written: 3, ONE => TWO, DiesAfterAWrite;
    from_a_new_storage_version_that_was_migrated_to: 4, ONE => TWO, DiesWhenComplete;
    from_a_dropped_version_that_never_starts: 5, ONE => DROPPED, NeverStarts;
    from_a_dropped_version_that_is_gone: 6, ONE => DROPPED, DiesWhenComplete;
    from_a_converted_storage_version_that_never_starts: 7, CONVERTED => MOVED, NeverStarts;
    from_a_converted_storage_version_that_was_written: 8, CONVERTED => MOVED, DiesAfterAWrite;
    from_a_converted_storage_version_that_was_migrated_to: 9, CONVERTED => MOVED, DiesWhenComplete;
    from_a_dropped_webhook_that_never_starts: 10, CONVERTED => DROPPED, NeverStarts;
    from_a_dropped_webhook_that_is_gone: 11, CONVERTED => DROPPED, DiesWhenComplete;
    from_a_new_webhook_that_stores_nothing: 12, ONE => CONVERTED, DiesAfterAWrite;
}

#[test]
fn objects_that_only_the_dead_webhook_can_convert_stay_and_the_controller_goes_back() {
    for (number, failure) in [(20, Failure::DiesAfterAWrite), (21, Failure::DiesWhenComplete)] {
        let operator = Operator::new(&format!("back{number}"), number);
        let message = fail_and_roll_back(&operator, ONE, MOVED, failure);
        assert_has(&message, &[&operator.lab.fill("CustomResourceDefinition widgets.$.test"), "go back"]);
        let lab = &operator.lab;
        assert!(lab.exists("svc $/hook"), "the way to the webhook stays with the CRD");

        lab.edit("$", json!({"pinRevision": null, "onFailure": "Stay"}));
        lab.declare("$", operator.release(MOVED, deployment("app", "a:3")));
        lab.await_image("$/app", "a:3");
        let _server = operator.serve();
        lab.ready("$");
        assert_eq!(lab.get(WIDGETS)["status"]["storedVersions"], json!(["v2"]));
    }
}

#[test]
fn a_revision_that_brings_a_dead_webhook_back_is_not_refused_for_it() {
    let operator = Operator::new("revived", 30);
    let (lab, left) = (&operator.lab, |shape| operator.release(shape, json!({}))["sources"][0]["inline"][0].take());
    lab.apply(object("v1", "Namespace", "$"));
    lab.apply(left(ONE));
    operator.create("one", "v1");
    lab.apply(left(MOVED));
    operator.await_storage("v2");
    lab.declare("$", with(operator.release(MOVED, deployment("app", "a:1")), json!({"adopt": true})));
    lab.await_image("$/app", "a:1");
    let _server = operator.serve();
    lab.ready("$");
    assert_eq!(lab.get(WIDGETS)["status"]["storedVersions"], json!(["v2"]));
    assert_eq!(operator.stored(), [("one".into(), json!({"size": 7}))]);
}

#[test]
fn a_crd_that_waited_for_its_webhook_is_checked_and_written_before_anything_relies_on_it() {
    let operator = Operator::new("waited", 31);
    let lab = &operator.lab;
    let release = |image: &str, change: Value, more: Value| {
        let mut spec = operator.release(CONVERTED, deployment("app", image));
        let objects = spec["sources"][0]["inline"].as_array_mut().unwrap();
        objects[0]["spec"]["versions"] =
            json!([version("v1", true, with(sized(), change)), version("v2", false, sized())]);
        objects[0]["spec"]["versions"][1]["schema"] = objects[0]["spec"]["versions"][0]["schema"].clone();
        objects.push(more);
        spec
    };
    let server = operator.serve();
    lab.install("$", operator.release(MOVED, deployment("app", "a:1")));
    operator.create("one", "v2");
    drop(server);
    lab.merge(WIDGETS, json!({"spec": {"names": {"categories": ["any"]}}}));
    until("the webhook is missed", || lab.send("GET", "widgets.$.test/v1", "", "json", &Value::Null).is_err());
    lab.declare(
        "$",
        release("a:2", json!({"properties": {"weight": {"type": "integer"}}}), widget("own", json!({"weight": 1}))),
    );
    lab.await_image("$/app", "a:2");
    let _server = operator.serve();
    lab.ready("$");
    assert_eq!(lab.get("widgets.$.test/v1 $/own")["spec"]["weight"], 1);
}
