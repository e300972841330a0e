//! CRDs that others have a part in.

use super::*;

fn released_as(crd: Value, version: &str) -> Value {
    annotated(crd, "$.test/bundle-version", version)
}

fn having(fields: Value) -> Value {
    crd_of("Widget", [version("v1", true, with(sized(), json!({"properties": fields})))])
}

fn fields(lab: &Lab) -> Value {
    lab.get(WIDGETS)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].take()
}

#[test]
fn a_newer_crd_of_the_platform_is_used_as_it_is() {
    let lab = Lab::new("platforms");
    // The newer release has dropped a field.
    lab.apply(released_as(having(json!({"colour": null})), "v1.6.1"));
    lab.kubectl("wait --for condition=Established crd/widgets.$.test", "").ok();
    let before = lab.version(WIDGETS);
    for (adopt, image) in [(true, "a:1"), (false, "a:2")] {
        lab.declare("$", with(operator(released_as(crd("Widget"), "v1.2.1"), "app", image), json!({"adopt": adopt})));
        lab.reaches("$", "Ready Installed", &["used as others have them", "widgets.$.test"]);
    }
    lab.edit("$", json!({"deletionPolicy": "Cascade"}));
    lab.uninstall("$");
    assert_eq!(lab.version(WIDGETS), before);
}

#[test]
fn a_crd_that_the_platform_upgrades_is_not_taken_back() {
    let lab = Lab::new("platformup");
    lab.install("$", operator(released_as(crd("Widget"), "v1.2.1"), "app", "a:1"));
    let newer = released_as(having(json!({"shape": {"type": "string"}})), "v1.6.1");
    lab.kubectl("apply --server-side --force-conflicts -f -", &newer.to_string()).ok();
    lab.reaches("$", "Ready Installed", &["used as others have them"]);
    lab.install("$", operator(released_as(crd("Widget"), "v1.3.0"), "app", "a:2"));
    assert!(fields(&lab)["shape"].is_object());
}

#[test]
fn an_excluded_crd_is_left_to_others() {
    let lab = Lab::new("excluded");
    let all = inline([crd("Widget"), crd("Gadget"), blank("one"), blank("two")]);
    lab.install("$", all.clone());
    let exclude =
        json!([{"kind": "CustomResourceDefinition", "name": "w*.$.test"}, {"kind": "ConfigMap", "name": "two"}]);
    lab.install("$", with(all, json!({"exclude": exclude})));
    assert!(lab.exists("cm $/one") && !lab.exists("cm $/two"));
    lab.uninstall("$");
    assert!(lab.exists(WIDGETS) && !lab.exists("crd gadgets.$.test"));
}

#[test]
fn a_shared_crd_gains_a_value_and_a_change_that_is_held_back_shows() {
    let lab = Lab::new("enums");
    let shaped = |shape: Value| json!({"crds": [having(json!({"shape": with(json!({"type": "string"}), shape)}))]});
    for name in ["$-a", "$-b"] {
        lab.install(name, shaped(json!({"enum": ["round"]})));
    }
    lab.install("$-a", shaped(json!({"enum": ["round", "square"]})));
    lab.reaches("$-b", "Ready Installed", &["held back"]);
    assert_eq!(fields(&lab)["shape"]["enum"], json!(["round", "square"]));
    lab.declare("$-b", shaped(json!({"enum": ["round"], "description": "new"})));
    lab.reaches("$-b", "Ready Installed", &["held back", "widgets.$.test"]);
}

#[test]
fn what_an_operator_adds_to_its_crd_is_yielded_and_what_it_takes_away_is_not() {
    let lab = Lab::new("owncrd");
    let target = |service: &str| json!({"clientConfig": {"service": {"namespace": "$", "name": service}}, "conversionReviewVersions": ["v1"]});
    let declared =
        with(crd("Widget"), json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": target("placeholder")}}}));
    lab.install("$", operator(declared.clone(), "app", "a:1"));
    let versions = |fields| having(fields)["spec"]["versions"].take();
    let wider =
        json!({"versions": versions(json!({"shape": {"type": "string"}})), "conversion": {"webhook": target("real")}});
    lab.merge_as("operator", WIDGETS, json!({"spec": wider}));
    until("the field is stored", || lab.try_apply(&widget("one", json!({"shape": "round"}))).is_ok());
    lab.await_passes("deploy $/app");
    lab.install("$", operator(annotated(declared, "note", "new"), "app", "a:2"));
    let service = lab.get(WIDGETS)["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["name"].take();
    assert_eq!((service, &lab.get(WIDGET)["spec"]["shape"]), (json!("real"), &json!("round")));
    lab.delete(WIDGET);
    lab.merge_as("operator", WIDGETS, json!({"spec": {"versions": versions(json!({"colour": null}))}}));
    until("the field is back", || fields(&lab)["colour"].is_object());
}

#[test]
fn an_owner_that_is_giving_a_crd_up_does_not_take_it_back_from_its_heir() {
    let lab = Lab::new("givingup");
    lab.install("$-old", operator(crd("Widget"), "app", "a:1"));
    let requires = json!({"requires": [{"installation": "$-missing"}]});
    lab.declare("$-old", with(inline([deployment("app", "a:2")]), requires));
    lab.reaches("$-old", "Pending RequirementMissing", &[]);
    lab.install("$-new", inline([having(json!({"colour": {"enum": ["red"]}}))]));
    let generation = lab.get(WIDGETS)["metadata"]["generation"].take();
    lab.await_passes("deploy $/app");
    assert_eq!(
        (&fields(&lab)["colour"]["enum"], &lab.get(WIDGETS)["metadata"]["generation"]),
        (&json!(["red"]), &generation)
    );
}

#[test]
fn a_crd_that_the_releases_own_hook_has_applied_too_is_rolled_back() {
    let lab = Lab::new("hookapplied");
    lab.install("$", operator(crd("Widget"), "app", "a:1"));
    let newer = having(json!({"shape": {"type": "string"}}));
    lab.install("$", operator(newer.clone(), "app", "a:2"));
    lab.kubectl("apply --server-side -f -", &newer.to_string()).ok();
    lab.cli("rollback $", "").ok();
    assert!(!lab.ready("$").to_string().contains("as others have them") && fields(&lab)["shape"].is_null());
}
