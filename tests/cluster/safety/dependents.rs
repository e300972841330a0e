//! A delete includes what the garbage collector takes with it.
//!
//! The collector learns of a new CRD only every 30 s. Where an owner or a dependent is a custom resource, these tests
//! therefore read ownerReferences rather than wait for it.

use super::*;

const GADGET: &str = "gadgets.$.test/v1 $/one";
const PRECIOUS: [&str; 4] = ["pvc $/data", "secret $/key", "cm $/notes", "pvc $/deep"];
const ORDINARY: [&str; 2] = ["cm $/cache", "cm $/middle"];

fn gadget() -> Value {
    with(widget("one", json!({})), json!({"kind": "Gadget"}))
}

/// Creates `PRECIOUS` and `ORDINARY` below `owner`. The last of `PRECIOUS` is below the last of `ORDINARY`.
fn create_dependents(lab: &Lab, owner: &str) {
    let secret = with(object("v1", "Secret", "$/key"), json!({"stringData": {"key": "generated"}}));
    for dependent in [claim("$/data"), secret, kept(blank("$/notes")), blank("$/cache"), blank("$/middle")] {
        create_below(lab, owner, dependent);
    }
    create_below(lab, "cm $/middle", claim("$/deep"));
}

/// Asserts that each object is gone, or still has the owner that it will go with.
#[track_caller]
fn assert_left_to_the_collector(lab: &Lab, references: &[&str]) {
    for reference in references {
        let object = lab.get(reference);
        assert!(object.is_null() || !items(&object["metadata"]["ownerReferences"]).is_empty(), "{reference} is leaked");
    }
}

#[track_caller]
fn await_collected(lab: &Lab, references: &[&str]) {
    for reference in references {
        lab.await_gone(reference);
    }
}

#[test]
fn a_prune_spares_precious_dependents_and_collects_ordinary_ones() {
    let lab = Lab::new("gcprune");
    lab.install("$", inline([blank("parent"), blank("stays")]));
    create_dependents(&lab, "cm $/parent");
    create_below(&lab, "cm $/parent", deployment("$/operand", "o:1"));
    lab.install("$", inline([blank("stays")]));
    await_collected(&lab, &["cm $/parent", "deploy $/operand"]);
    await_collected(&lab, &ORDINARY);
    assert_detached(&lab, &PRECIOUS);
    lab.await_event("$", "DependentKept", "$/data");
}

#[test]
fn a_replacement_orphans_its_dependents() {
    let lab = Lab::new("gcreplace");
    lab.install("$", inline([job("setup", "j:1")]));
    let before = lab.uid("job $/setup");
    create_dependents(&lab, "job $/setup");
    lab.install("$", inline([job("setup", "j:2")]));
    assert_ne!(lab.uid("job $/setup"), before);
    assert_detached(&lab, &ORDINARY);
    assert_detached(&lab, &PRECIOUS[..PRECIOUS.len() - 1]);
    assert_alive(&lab, &PRECIOUS);
}

#[test]
fn an_uninstall_spares_the_dependents_of_a_cluster_scoped_object_wherever_they_are() {
    let lab = Lab::new("gccluster");
    lab.install("$", inline([role("$-parent", json!([]))]));
    lab.apply(object("v1", "Namespace", "$-far"));
    let volume = with(
        object("v1", "PersistentVolume", "$"),
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}}),
    );
    for dependent in [volume, crd("Gadget"), object("v1", "Namespace", "$-made"), claim("$-far/data"), blank("$/cache")]
    {
        create_below(&lab, "cr $-parent", dependent);
    }
    lab.uninstall("$");
    lab.await_gone("cm $/cache");
    assert_detached(&lab, &["pv $", "crd gadgets.$.test", "ns $-made", "pvc $-far/data"]);
}

#[test]
fn users_custom_resources_and_installed_objects_do_not_go_with_their_owner() {
    let lab = Lab::new("gcothers");
    lab.install("$-other", inline([crd("Widget"), blank("theirs")]));
    lab.install("$", inline([blank("parent"), blank("ours")]));
    create_below(&lab, "cm $/parent", widget("one", json!({"size": 1})));
    create_below(&lab, "cm $/parent", blank("$/cache"));
    let uids = || ["cm $/theirs", "cm $/ours"].map(|reference| lab.uid(reference));
    let (before, owners) = (uids(), json!({"metadata": {"ownerReferences": [owner_reference(&lab, "cm $/parent")]}}));
    lab.merge_as("operator", "cm $/theirs", owners.clone());
    lab.merge_as("operator", "cm $/ours", owners);
    lab.install("$", inline([blank("ours")]));
    lab.await_gone("cm $/cache");
    assert_detached(&lab, &[WIDGET, "cm $/theirs", "cm $/ours"]);
    assert_eq!(uids(), before, "they were not collected and then repaired");
}

#[test]
fn a_spared_dependent_keeps_its_other_owners() {
    let lab = Lab::new("gctwo");
    lab.install("$", inline([blank("first"), blank("second")]));
    lab.apply(blank("$/outsider"));
    let owners = ["cm $/first", "cm $/second", "cm $/outsider"]
        .map(|owner| with(owner_reference(&lab, owner), json!({"controller": null})));
    lab.apply(with(claim("$/shared"), json!({"metadata": {"ownerReferences": owners}})));
    // Each of its two owners looks like the one that keeps it alive, and both go.
    lab.apply(with(claim("$/data"), json!({"metadata": {"ownerReferences": owners[..2]}})));
    lab.uninstall("$");
    lab.await_field("pvc $/shared", "/metadata/ownerReferences", json!(owners[2..]));
    assert_detached(&lab, &["pvc $/data"]);
}

#[test]
fn a_declared_custom_resource_goes_without_its_data_once_its_crd_is_disposable() {
    let lab = Lab::new("gcdeclared");
    let disposable = json!({"disposableCRDs": ["widgets.$.test"]});
    lab.install("$", inline([crd("Widget"), widget("one", json!({}))]));
    create_dependents(&lab, WIDGET);
    lab.install("$", with(inline([crd("Widget")]), disposable));
    assert!(!lab.exists(WIDGET));
    assert_detached(&lab, &PRECIOUS);
    assert_left_to_the_collector(&lab, &ORDINARY);
}

#[test]
fn keep_crds_keeps_a_declared_custom_resource_with_all_its_dependents() {
    let lab = Lab::new("gckeepcrds");
    lab.install("$", with(inline([crd("Widget"), widget("one", json!({}))]), json!({"deletionPolicy": "KeepCRDs"})));
    create_dependents(&lab, WIDGET);
    lab.uninstall("$");
    assert_alive(&lab, &[&[WIDGET][..], &PRECIOUS, &ORDINARY].concat());
}

#[test]
fn disposable_objects_go_without_their_precious_dependents() {
    let lab = Lab::new("gcdisposed");
    lab.install("$", json!({"crds": [crd("Widget")], "disposableCRDs": ["widgets.$.test"]}));
    lab.apply(widget("one", json!({})));
    create_dependents(&lab, WIDGET);
    lab.uninstall("$");
    assert!(!lab.exists(WIDGETS));
    assert_detached(&lab, &PRECIOUS);
    assert_left_to_the_collector(&lab, &ORDINARY);
}

#[test]
fn a_disposable_object_that_is_annotated_keep_holds_its_crd_in_a_prune() {
    let lab = Lab::new("gcheldprune");
    let release = |crds: &[Value]| json!({"crds": crds, "disposableCRDs": ["widgets.$.test"]});
    lab.install("$", release(&[crd("Widget"), crd("Gadget")]));
    lab.apply(kept(widget("one", json!({}))));
    lab.install("$", release(&[crd("Gadget")]));
    assert_alive(&lab, &[WIDGETS, WIDGET]);
}

#[test]
fn a_disposable_object_that_is_annotated_keep_holds_up_an_uninstall() {
    let lab = Lab::new("gcheld");
    lab.install("$", json!({"crds": [crd("Widget")], "disposableCRDs": ["widgets.$.test"]}));
    lab.apply(kept(widget("one", json!({}))));
    lab.delete("cinst $");
    until("the uninstall waits or ends", || {
        let installation = lab.get("cinst $");
        installation.is_null() || installation["status"]["conditions"][0]["reason"] == "CustomResourcesRemain"
    });
    assert_alive(&lab, &[WIDGETS, WIDGET]);
    lab.reaches("$", "Terminating CustomResourcesRemain", &["$/one"]);
    lab.merge(WIDGET, json!({"metadata": {"annotations": null}}));
    lab.await_gone("cinst $");
    assert!(!lab.exists(WIDGETS));
}

#[test]
fn custom_resources_that_are_disposable_or_belong_to_a_pod_go_with_their_owner_but_keep_holds_there_too() {
    let lab = Lab::new("gcpods");
    let release = |workload: Option<Value>| {
        let objects = [crd("Widget"), crd("Gadget")].into_iter().chain(workload);
        with(inline(objects), json!({"disposableCRDs": ["widgets.$.test"]}))
    };
    lab.install("$", release(Some(deployment("app", "a:1"))));
    let labels = json!({"app": "app"});
    create_below(&lab, "deploy $/app", widget("one", json!({})));
    create_below(&lab, "deploy $/app", replica_set("$/app-1", &labels));
    create_below(&lab, "rs $/app-1", pod("$/app-1-a", &labels));
    create_below(&lab, "pod $/app-1-a", gadget());
    create_below(&lab, "pod $/app-1-a", kept(blank("$/notes")));
    lab.install("$", release(None));
    await_collected(&lab, &["rs $/app-1", "pod $/app-1-a"]);
    assert_left_to_the_collector(&lab, &[WIDGET, GADGET]);
    assert_detached(&lab, &["cm $/notes"]);
}

#[test]
fn cascade_takes_every_dependent() {
    let lab = Lab::new("gccascade");
    lab.install("$", with(inline([blank("parent")]), json!({"deletionPolicy": "Cascade"})));
    create_dependents(&lab, "cm $/parent");
    lab.uninstall("$");
    await_collected(&lab, &ORDINARY);
    await_collected(&lab, &PRECIOUS);
}

/// Only the look for dependents lists this kind.
const CENSUS: &str = "/podtemplates";

#[test]
fn an_object_that_is_created_during_the_look_for_dependents_holds_its_crd() {
    let (lab, proxy) = proxied("gclate");
    lab.install("$", inline([crd("Widget"), blank("stays")]));
    let census = proxy.traps.hold_reads(CENSUS);
    lab.delete("cinst $");
    census.await_catch();
    lab.apply(widget("one", json!({"size": 1})));
    drop(census);
    lab.reaches("$", "Terminating CustomResourcesRemain", &["$/one"]);
    assert_alive(&lab, &[WIDGETS, WIDGET]);
}

#[test]
fn repair_and_a_newer_spec_act_during_the_look_for_dependents() {
    let (lab, proxy) = proxied("gcslow");
    let whole = inline([blank("wanted"), blank("stays")]);
    lab.install("$", whole.clone());
    let (before, census) = (lab.uid("cm $/wanted"), proxy.traps.hold_reads(CENSUS));
    lab.declare("$", inline([blank("stays")]));
    census.await_catch();
    lab.delete("cm $/stays");
    until("it is repaired", || lab.exists("cm $/stays"));
    lab.install("$", whole);
    assert_eq!(lab.uid("cm $/wanted"), before);
}

#[test]
fn a_change_to_orphan_during_a_deletion_still_spares_the_dependents() {
    let (mut lab, proxy) = proxied("gcturn");
    lab.install("$", inline([blank("parent")]));
    create_dependents(&lab, "cm $/parent");
    let detachment = proxy.traps.refuse("/persistentvolumeclaims/");
    lab.delete("cinst $");
    detachment.await_catch();
    lab.process = None;
    assert!(!lab.get("cm $/parent")["metadata"]["deletionTimestamp"].is_null());
    lab.edit("$", json!({"deletionPolicy": "Orphan"}));
    lab.start();
    await_collected(&lab, &["cinst $", "cm $/parent"]);
    assert_detached(&lab, &PRECIOUS);
}
