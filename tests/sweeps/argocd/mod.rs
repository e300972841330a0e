//! Argo CD's own controller, with the Applications of docs/gitops.md and the health check in deploy/argocd.

mod plans;
mod rig;

use crate::support::*;
use rig::{Rig, isolated};

const FILE: &str = "operators/app.yaml";

fn release(image: &str) -> String {
    stream([crd("Widget"), deployment("app", image)])
}

fn import(rig: &Rig, image: &str) {
    rig.cli(&format!("import app -f - --update {FILE}"), &release(image));
}

fn approve(rig: &Rig, health: &str) {
    let waiting = rig.lab.reaches("app", "AwaitingApproval ApprovalRequired", &[]);
    rig.edit(FILE, json!({"approvedRevision": waiting["plan"]["revision"]}));
    rig.push(health);
}

#[test]
fn the_manuals_applications_sync_an_install_an_approval_a_bad_commit_and_its_revert() {
    let test = |rig: &Rig| {
        let lab = &rig.lab;
        rig.write(FILE, &rig.cli("import app -f - --namespace $", &release("a:1")));
        let patch = json!({"target": {"kind": "Deployment"}, "merge": {"spec": {"replicas": 2}}});
        let fleet = json!({
            "template": {"namespace": "edge", "controllers": [{"name": "edge", "image": "e:1"}], "patches": [patch]},
            "placement": {"selector": {"matchLabels": {"tier": "edge"}}},
            "overrides": [{"cluster": "far", "windows": []}],
            "rollout": {"waves": [{"name": "first", "selector": {}}]},
        });
        rig.write("operators/fleet.json", &lab.resource("FleetInstallation", "edge", fleet).to_string());
        rig.push("Healthy");
        let uid = lab.uid("deploy $/app");

        rig.edit(FILE, json!({"approval": "Manual"}));
        import(rig, "a:2");
        rig.push("Suspended");
        assert_eq!(lab.list("cm windlass-system/", "windlass.dev/installation").len(), 1, "the old release is pruned");
        lab.kubectl("-n $ set image deploy/app app=edited:1", "").ok();
        lab.await_image("$/app", "a:1");
        approve(rig, "Healthy");
        assert_eq!(lab.image("$/app"), "a:2");

        rig.edit(FILE, json!({"approval": null, "approvedRevision": null}));
        rig.push("Healthy");
        rig.edit(FILE, json!({"onFailure": "Rollback", "timeout": "5s"}));
        import(rig, "broken:3");
        rig.push("Degraded");
        lab.reaches("app", "Failed RolledBack", &[]);
        rig.git("revert --no-commit HEAD");
        rig.push("Healthy");
        assert_eq!(lab.image("$/app"), "a:2");

        // A commit that the API server refuses must not hold up the next.
        rig.edit(FILE, json!({"timeout": "soon"}));
        rig.commit();
        rig.await_status("operators", |status| status["operationState"]["retryCount"].is_number());
        rig.git("revert --no-commit HEAD");
        import(rig, "a:4");
        rig.push("Healthy");
        assert_eq!(lab.image("$/app"), "a:4");

        rig.cli("rollback app", "");
        lab.reaches("app", "Ready Installed", &["pinned"]);
        import(rig, "a:5");
        rig.push("Suspended");
        rig.cli("unpin app", "");
        lab.await_image("$/app", "a:5");
        rig.settles("Healthy");
        rig.await_windlass();
        assert_eq!(lab.uid("deploy $/app"), uid);
    };
    isolated(test, json!({}));
}

/// Moves objects from Git into an installation, whose release labels them as a chart would, and then deletes that.
fn prunes_no_managed_object(rig: &Rig) {
    let lab = &rig.lab;
    let as_a_chart =
        |object| with(object, json!({"metadata": {"labels": {"app.kubernetes.io/instance": "operators"}}}));
    let former = [
        object("v1", "Namespace", "$"),
        object("v1", "ServiceAccount", "$/plain"),
        as_a_chart(deployment("$/app", "a:1")),
    ];
    rig.write("operators/former.yaml", &stream(former.clone()));
    rig.write("operators/witness.yaml", &stream([blank("$/witness")]));
    rig.write("operators/lasting.yaml", &stream([blank("$/lasting")]));
    rig.push("Healthy");

    let new = [blank("$/new"), crd("Widget"), object("v1", "Namespace", "$-own")].map(as_a_chart);
    let spec = with(inline(former.into_iter().chain(new)), json!({"adopt": true}));
    rig.write(FILE, &stream([lab.manifest("app", spec)]));
    rig.commit();
    rig.await_status("operators", |_| lab.exists("cinst app"));
    lab.ready("app");
    rig.settles("Healthy");
    let managed = ["sa $/plain", "deploy $/app", "cm $/new", WIDGETS, "ns $-own", "ns $"];
    let uids = managed.map(|reference| lab.uid(reference));

    rig.git("rm operators/former.yaml operators/witness.yaml");
    rig.push("Healthy");
    lab.await_gone("cm $/witness");
    assert_eq!(managed.map(|reference| lab.uid(reference)), uids);
    let deletions = lab.plane.audit("admin", 0).into_iter().filter(|entry| entry["verb"] == "delete");
    assert_eq!(Vec::from_iter(deletions.map(|entry| entry["objectRef"]["name"].clone())), ["witness"]);

    rig.git(&format!("rm {FILE}"));
    rig.push("Healthy");
    lab.await_gone("cinst app");
    assert!(managed[..4].iter().all(|reference| !lab.exists(reference)), "Windlass still deletes what it shields");
}

#[test]
fn tracking_by_annotation_prunes_no_managed_object() {
    isolated(prunes_no_managed_object, json!({}));
}

#[test]
fn tracking_by_label_prunes_no_managed_object() {
    isolated(prunes_no_managed_object, json!({"application.resourceTrackingMethod": "label"}));
}
