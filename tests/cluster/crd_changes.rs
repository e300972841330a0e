//! A CRD change is judged by the stored objects.

use crate::support::*;

fn release(schema: Value, image: &str) -> Value {
    operator(crd_of("Widget", [version("v1", true, with(sized(), schema))]), "app", image)
}

fn at_most(limit: u32) -> Value {
    json!({"properties": {"size": {"maximum": limit}}})
}

#[test]
fn a_tighter_schema_passes_with_no_objects_or_with_valid_ones() {
    let lab = Lab::new("tighter");
    lab.install("$", widgets("w:1"));
    lab.install("$", release(at_most(200), "w:2"));
    lab.apply(widget("one", json!({"size": 100})));
    lab.install("$", release(at_most(100), "w:3"));
    lab.await_no_scratch();
}

#[test]
fn a_change_that_harms_an_object_is_refused_before_any_write() {
    let lab = Lab::new("harmful");
    lab.install("$", widgets("w:1"));
    lab.apply(widget("one", json!({"size": 100, "colour": "red"})));
    lab.apply(widget("two", json!({"size": 1})));
    let before = [lab.version(WIDGETS), lab.version("deploy $/app")];
    let moved = crd_of(
        "Widget",
        [version("v1", false, sized()), version("v2", true, with(sized(), json!({"properties": {"colour": null}})))],
    );
    for (spec, field, why) in [
        (release(at_most(50), "w:2"), "spec.size", "50"),
        (
            release(json!({"required": ["owner"], "properties": {"owner": {"type": "string"}}}), "w:2"),
            "spec.owner",
            "Required",
        ),
        (
            release(json!({"x-kubernetes-validations": [{"rule": "self.size < 10", "message": "too large"}]}), "w:2"),
            "spec",
            "too large",
        ),
        (release(json!({"properties": {"colour": {"type": "integer"}}}), "w:2"), "spec.colour", "integer"),
        (release(json!({"properties": {"colour": null}}), "w:2"), "spec.colour", "lost"),
        (operator(moved, "app", "w:2"), "spec.colour", "lost"),
    ] {
        lab.declare("$", spec);
        let status = lab.reaches("$", "Failed UnsafeCRDChange", &["Widget $/one", field, why, "forceRevision"]);
        assert_eq!(
            (&status["plan"]["findings"][0]["field"], &status["plan"]["findings"][0]["object"]),
            (&json!(field), &json!(lab.fill("Widget $/one")))
        );
        assert_eq!([lab.version(WIDGETS), lab.version("deploy $/app")], before);
    }
    assert_eq!(lab.get(WIDGET)["spec"], json!({"size": 100, "colour": "red"}));
}

#[test]
fn a_schema_that_admits_only_its_own_api_version_is_checked_like_any_other() {
    let lab = Lab::new("owngroup");
    let release = |limit: u32| {
        let rules =
            json!({"x-kubernetes-validations": [{"rule": format!("self.size < {limit}"), "message": "too large"}]});
        let root = json!({"properties": {"apiVersion": {"type": "string", "enum": ["$.test/v1"]}}});
        let only = with(version("v1", true, with(sized(), rules)), json!({"schema": {"openAPIV3Schema": root}}));
        inline([crd_of("Widget", [only]), widget("own", json!({"size": limit - 1}))])
    };
    lab.install("$", release(300));
    lab.apply(widget("one", json!({"size": 100})));
    lab.install("$", release(200));
    lab.declare("$", release(100));
    lab.reaches("$", "Failed UnsafeCRDChange", &["Widget $/one", "too large"]);
}

#[test]
fn a_refusal_ends_when_the_object_is_mended_or_for_the_one_revision_that_is_forced() {
    let lab = Lab::new("mended");
    lab.install("$", widgets("w:1"));
    lab.apply(widget("one", json!({"size": 100, "colour": "red"})));
    lab.declare("$", release(at_most(50), "w:2"));
    lab.reaches("$", "Failed UnsafeCRDChange", &[]);
    lab.apply(widget("one", json!({"size": 50, "colour": "red"})));
    lab.ready("$");

    lab.declare("$", release(at_most(20), "w:3"));
    lab.edit("$", json!({"forceRevision": lab.reaches("$", "Failed UnsafeCRDChange", &[])["plan"]["revision"]}));
    lab.ready("$");
    lab.await_event("$", "FindingsAccepted", "spec.size");
    // What is already invalid does not count, and the force does not carry over.
    lab.install("$", release(at_most(10), "w:4"));
    lab.declare("$", release(with(at_most(10), json!({"properties": {"colour": {"maxLength": 1}}})), "w:5"));
    let status = lab.reaches("$", "Failed UnsafeCRDChange", &["spec.colour"]);
    assert_eq!((items(&status["plan"]["findings"]).len(), lab.image("$/app").as_str()), (1, "w:4"));
}

#[test]
fn pruning_under_status_only_warns() {
    let lab = Lab::new("statusfield");
    lab.install("$", widgets("w:1"));
    lab.apply(widget("one", json!({})));
    lab.send("PATCH", WIDGET, "/status", "merge-patch+json", &json!({"status": {"note": "old"}})).unwrap();
    let mut spec = widgets("w:2");
    spec["crds"][0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] =
        json!({"type": "object"});
    lab.install("$", spec);
    lab.await_event("$", "StatusFieldsPruned", "status.note");
}

#[test]
fn owners_may_disagree_on_a_crd_without_taking_anything_from_each_other() {
    let lab = Lab::new("disagree");
    let declaring = |extra: Value| json!({"crds": [crd_of("Widget", [version("v1", true, with(sized(), json!({"properties": extra})))])]});
    let (narrow, wide) = (declaring(json!({})), declaring(json!({"weight": {"type": "integer"}})));
    lab.install("$-a", narrow.clone());
    lab.install("$-b", wide.clone());
    lab.install("$-c", narrow.clone());
    let generation = lab.get(WIDGETS)["metadata"]["generation"].clone();
    assert_eq!(generation, 2);
    lab.declare("$-a", declaring(json!({"height": {"type": "integer"}})));
    lab.reaches("$-a", "Failed Conflict", &["$-b", "spec.weight"]);
    lab.install("$-a", narrow);
    lab.uninstall("$-b");
    ["$-a", "$-c"].iter().for_each(|name| drop(lab.ready(name)));
    assert_eq!(lab.get(WIDGETS)["metadata"]["generation"], generation, "it never flaps");
}

#[test]
fn a_dropped_crd_goes_unless_it_is_in_use() {
    let lab = Lab::new("dropped");
    lab.install("$", json!({"crds": [crd("Widget"), crd("Gadget")]}));
    lab.apply(widget("one", json!({})));
    lab.declare("$", json!({}));
    lab.reaches("$", "Ready Installed", &["kept", "widgets.$.test"]);
    assert!(lab.exists(WIDGET) && !lab.exists("crd gadgets.$.test"));
    lab.delete("cinst $");
    lab.reaches("$", "Terminating CustomResourcesRemain", &["$/one"]);
}

#[test]
fn a_policy_that_demands_a_label_on_crds_lets_the_data_check_run() {
    let (lab, api) = (Lab::new("labelrule"), "admissionregistration.k8s.io/v1");
    let release = |most: u8| {
        let size = json!({"properties": {"size": {"type": "integer", "maximum": most}}});
        inline([with(
            crd_of("Labelrule", [version("v1", true, size)]),
            json!({"metadata": {"labels": {"owner": "team"}}}),
        )])
    };
    let rules = json!([{"apiGroups": ["apiextensions.k8s.io"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]}]);
    let expression = "object.spec.names.kind != 'Labelrule' || object.metadata.?labels.?owner.hasValue()";
    let policy = json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": expression}]});
    lab.apply(with(object(api, "ValidatingAdmissionPolicy", "$"), json!({"spec": policy})));
    let binding = json!({"policyName": "$", "validationActions": ["Deny"]});
    lab.apply(with(object(api, "ValidatingAdmissionPolicyBinding", "$"), json!({"spec": binding})));
    until("the policy is in force", || lab.send("POST", "crd", "?dryRun=All", "json", &crd("Labelrule")).is_err());

    lab.install("$", release(100));
    lab.apply(with(object("$.test/v1", "Labelrule", "$/one"), json!({"spec": {"size": 20}})));
    lab.declare("$", release(10));
    lab.reaches("$", "Failed UnsafeCRDChange", &["spec.size"]);
    lab.install("$", release(50));
    lab.await_no_scratch();
}

#[test]
fn many_objects_are_judged_in_one_request_and_the_one_that_is_harmed_is_still_named() {
    let lab = Lab::new("batches");
    lab.install("$", widgets("w:1"));
    (0..60).for_each(|size| drop(lab.apply(widget(&format!("w{size}"), json!({"size": size})))));
    lab.apply(widget("odd", json!({"size": 70, "colour": "red"})));
    let mark = lab.plane.audit_end();
    lab.install("$", release(at_most(70), "w:2"));
    let tries = lab.requests(mark).iter().filter(|request| *request == "try copies").count();
    assert!((1..20).contains(&tries), "{tries}");
    for (schema, field) in [(at_most(69), "spec.size"), (json!({"properties": {"colour": null}}), "spec.colour")] {
        lab.declare("$", release(schema, "w:3"));
        let findings = refused(&lab, "$", "Failed UnsafeCRDChange", &["odd", field])["plan"]["findings"].clone();
        assert_eq!((items(&findings).len(), &findings[0]["field"]), (1, &json!(field)), "{findings}");
    }
    lab.await_no_scratch();
}
