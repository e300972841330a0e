//! A 404 for an API version that is no longer served does not mean that the object is gone.

use super::*;

const AUTOSCALER: &str = "hpa $/app";

/// A lab whose installation declared an autoscaler at `autoscaling/v1`, before the cluster stopped serving that.
fn after_a_cluster_upgrade(id: &str) -> (Lab, Proxy) {
    let (mut lab, proxy) = proxied(id);
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"});
    let autoscaler = with(
        object("autoscaling/v1", "HorizontalPodAutoscaler", "app"),
        json!({"spec": {"scaleTargetRef": target, "maxReplicas": 3}}),
    );
    lab.install("$", inline([autoscaler, blank("stays")]));
    *proxy.retired.lock() = Some(Retired { group: "autoscaling", version: "v1" });
    // An upgrade of the API server ends every watch.
    start_proxied(&mut lab);
    (lab, proxy)
}

#[test]
fn a_built_in_object_is_pruned_under_the_version_that_is_served_now() {
    let (lab, _proxy) = after_a_cluster_upgrade("retiredprune");
    lab.install("$", inline([blank("stays")]));
    assert!(!lab.exists(AUTOSCALER));
}

#[test]
fn a_built_in_object_is_uninstalled_under_the_version_that_is_served_now() {
    let (lab, _proxy) = after_a_cluster_upgrade("retiredremove");
    lab.uninstall("$");
    assert!(!lab.exists(AUTOSCALER));
}

/// A lab whose installation declared Widgets `one` and `two` at a version that their CRD has since stopped serving.
fn after_a_foreign_crd_moved_on(id: &str) -> Lab {
    let lab = Lab::new(id);
    let mut foreign = crd_serving("Widget", &["v1", "v1beta1"]);
    lab.apply(foreign.clone());
    let beta = |name: &str| with(widget(name, json!({"size": 1})), json!({"apiVersion": "$.test/v1beta1"}));
    lab.install("$", inline([beta("one"), beta("two")]));
    foreign["spec"]["versions"][1]["served"] = false.into();
    lab.apply(foreign);
    until("the version is no longer served", || !lab.exists("widgets.$.test/v1beta1 $/one"));
    lab
}

#[test]
fn a_custom_resource_is_pruned_and_uninstalled_under_the_version_that_is_served_now() {
    let lab = after_a_foreign_crd_moved_on("unservedprune");
    lab.install("$", inline([widget("one", json!({"size": 1}))]));
    assert!(lab.exists(WIDGET) && !lab.exists("widgets.$.test/v1 $/two"));
    lab.uninstall("$");
    assert!(!lab.exists(WIDGET));
}

#[test]
fn a_custom_resource_is_repaired_under_the_version_that_is_served_now() {
    let lab = after_a_foreign_crd_moved_on("unservedrepair");
    lab.merge(WIDGET, json!({"spec": {"size": 2}}));
    lab.await_field(WIDGET, "/spec/size", 1.into());
    lab.delete(WIDGET);
    lab.await_field(WIDGET, "/spec/size", 1.into());
    lab.ready("$");
}
