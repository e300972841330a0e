//! Nothing released breaks: today's binary takes over what the released one has stored.

use crate::support::*;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    process::{Child, Command},
};

const FLEET: &str = "fleet $-fleet";
const MEMBER_INSTALLATION: &str = "$-fleet-edge";
const GADGET: &str = "gadgets.$.test/v1 $/users";

/// Each installation, and the state in which the released binary leaves it.
const STATES: [(&str, &str); 5] = [
    ("$-finished", "Ready Installed"),
    ("$-rolling", "Upgrading Progressing"),
    ("$-waiting", "AwaitingApproval ApprovalRequired"),
    ("$-bundle", "Ready Installed"),
    (MEMBER_INSTALLATION, "Ready Installed"),
];

#[test]
fn todays_binary_carries_on_from_what_the_release_stored() {
    let released = PathBuf::from(run(&mut Command::new(project("scripts/released")), "").ok().trim());
    let hub = Plane::bare();
    install_crds(&hub, &run(Command::new(&released).arg("crds"), "").ok());
    let mut lab = Lab::stopped(hub, "compat");
    let member = Api { plane: Plane::bare(), id: lab.id.clone() };

    let controller = ReleasedController::start(&released, &lab);
    let first_revision = store_a_history(&lab);
    store_a_rollout(&lab);
    let unapproved_revision = store_a_waiting_approval(&lab);
    store_a_bundle(&lab);
    store_a_fleet(&lab, &member, &released);
    let stored = revisions(&lab);
    drop(controller);
    let certificate = lab.get("secret $/bundled-service-cert")["data"].clone();
    let users_gadget = lab.uid(GADGET);

    install_crds(&lab.plane, &std::fs::read_to_string(project("crds/windlass.yaml")).unwrap());
    let marks = [lab.plane.audit_end(), member.plane.audit_end()];
    lab.start();
    have_everything_reconciled(&lab);
    assert_eq!(revisions(&lab), stored);
    assert_eq!(lab.get(&format!("cinst {MEMBER_INSTALLATION}"))["spec"]["release"]["id"], lab.ready(FLEET)["release"]);
    assert_only_a_repair_is_written(&lab, "$-sys:windlass", &lab, marks[0]);
    assert_only_a_repair_is_written(&lab, "windlass-system:windlass-member-edge", &member, marks[1]);

    lab.merge_as("test-hold", "deploy $/rolling", json!({"metadata": {"annotations": {HOLD: null}}}));
    assert_eq!(lab.ready("$-rolling")["revision"], stored["$-rolling"]["planned"]);
    assert!(lab.exists("gadgets.$.test/v1 $/declared") && !lab.exists("cm $/dropped"));
    assert_eq!(lab.get("crd gadgets.$.test")["status"]["storedVersions"], json!(["v1"]));
    assert_eq!((lab.uid(GADGET), &lab.get(GADGET)["spec"]), (users_gadget, &json!({"size": 7})));

    lab.edit("$-waiting", json!({"approvedRevision": unapproved_revision}));
    assert_eq!(lab.ready("$-waiting")["revision"], unapproved_revision);
    assert_eq!(lab.image("$/waiting"), "waiting:2");

    lab.cli("rollback $-finished", "").ok();
    assert_eq!(lab.ready("$-finished")["revision"], first_revision);
    assert_eq!((lab.image("$/app").as_str(), &lab.get("cm $/settings")["data"]), ("w:1", &json!({"from-1": "yes"})));

    lab.delete("secret $/bundled-service-cert");
    lab.await_field("secret $/bundled-service-cert", "/data", certificate);
    assert_a_bundle_gains_what_olm_adds_only_when_upgraded(&lab);

    lab.merge(FLEET, json!({"spec": {"template": {"controllers": widgets("w:2")["controllers"]}}}));
    member.await_image("$/app", "w:2");
    lab.ready(FLEET);

    uninstall_everything(&lab, &member);
}

/// `windlass run` of the release, with the flags that the release knows. Dropping it kills it.
struct ReleasedController(Child);

impl ReleasedController {
    fn start(binary: &Path, lab: &Lab) -> Self {
        let line = "run --namespace $-sys --selector lab=$ --listen 127.0.0.1:0 --no-leader-election --log-level error";
        let mut command = Command::new(binary);
        command.args(lab.fill(line).split(' ')).arg("--kubeconfig").arg(lab.folder.path().join("kubeconfig"));
        Self(command.env("NO_PROXY", "*").spawn().unwrap())
    }
}

impl Drop for ReleasedController {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn install_crds(plane: &Plane, crds: &str) {
    plane.kubectl(&["apply", "--server-side", "-f", "-"], crds).ok();
    for kind in ["cinst", "fleet", "member", "catalog"] {
        eventually(|| plane.request("GET", &path(kind), "", &Value::Null));
    }
}

/// Two revisions, of which the first is left only in its stored record. Returns that first one.
fn store_a_history(lab: &Lab) -> Value {
    lab.apply(registry_secret("$-sys/pull", "registry.test", "a"));
    let [first, _] = [1, 2].map(|release| {
        let settings = config_map("settings", json!({format!("from-{release}"): "yes"}));
        let files = stream([settings, service("web", 80), job("setup", "j:1"), config_map("canary", json!({}))]);
        let source = format!("files-{release}");
        lab.apply(config_map(&format!("$-sys/{source}"), json!({"all.yaml": files})));
        let rest = json!({
            "version": release.to_string(),
            "sources": [{"configMap": {"name": source}}],
            "imagePullSecrets": [{"name": "pull"}],
        });
        lab.install("$-finished", with(widgets(&format!("w:{release}")), rest))["revision"].clone()
    });
    lab.delete("cm $-sys/files-1");
    first
}

const HOLD: &str = "simulator.windlass.dev/hold";

/// An upgrade that waits for its Deployment, with a custom resource, a prune and a storage migration still to come.
fn store_a_rollout(lab: &Lab) {
    let gadget = |version: &str, name: &str| {
        with(object(&format!("$.test/{version}"), "Gadget", name), json!({"spec": {"size": 7}}))
    };
    let release = |versions: Vec<Value>, image: &str, extra: Value| {
        with(operator(crd_of("Gadget", versions), "rolling", image), inline([extra]))
    };
    let both = vec![version("v1alpha1", true, sized()), version("v1", false, sized())];
    lab.install("$-rolling", release(both, "rolling:1", config_map("dropped", json!({}))));
    lab.apply(gadget("v1alpha1", "$/users"));
    lab.merge_as("test-hold", "deploy $/rolling", json!({"metadata": {"annotations": {HOLD: "true"}}}));
    lab.declare("$-rolling", release(vec![version("v1", true, sized())], "rolling:2", gadget("v1", "declared")));
    lab.await_image("$/rolling", "rolling:2");
    lab.reaches("$-rolling", "Upgrading Progressing", &["Deployment $/rolling"]);
}

/// Returns the revision that waits.
fn store_a_waiting_approval(lab: &Lab) -> Value {
    let release = |image: &str| operator(crd("Widget"), "waiting", image);
    lab.install("$-waiting", release("waiting:1"));
    lab.declare("$-waiting", with(release("waiting:2"), json!({"approval": "Manual"})));
    lab.reaches("$-waiting", "AwaitingApproval ApprovalRequired", &[])["plan"]["revision"].clone()
}

fn store_a_bundle(lab: &Lab) {
    lab.install("$-bundle", bundle("1.0.0"));
}

fn assert_a_bundle_gains_what_olm_adds_only_when_upgraded(lab: &Lab) {
    let unrelated = config_map("$-sys/unrelated", json!({}));
    lab.cli("plan --detailed-exitcode -f -", &stream([unrelated, lab.manifest("$-bundle", bundle("1.0.0"))])).ok();
    let is_added = || {
        let pod = lab.get("deploy $/bundled")["spec"]["template"].take();
        [lab.exists("cr sprockets.$.test-v1-admin"), pod["metadata"]["annotations"]["support"] == "nobody"]
    };
    assert_eq!(is_added(), [false; 2]);
    lab.install("$-bundle", bundle("1.1.0"));
    assert_eq!(is_added(), [true; 2]);
    lab.cli("rollback $-bundle", "").ok();
    until("the old revision is back as it was", || is_added() == [false; 2]);
}

fn bundle(version: &str) -> Value {
    let hook = json!({
        "type": "ValidatingAdmissionWebhook",
        "generateName": "check.$.test",
        "deploymentName": "bundled",
        "containerPort": 8443,
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "admissionReviewVersions": ["v1"],
        "rules": webhook("", "$.test", &["sprockets"])["webhooks"][0]["rules"],
    });
    let owned = json!({"owned": [{"name": "sprockets.$.test", "version": "v1", "kind": "Sprocket"}]});
    let spec = json!({"webhookdefinitions": [hook], "customresourcedefinitions": owned});
    let patch = json!({"metadata": {"annotations": {"support": "nobody"}}, "spec": spec});
    inline([with(csv("bundled", version), patch), crd("Sprocket")])
}

fn store_a_fleet(lab: &Lab, member: &Api, released: &Path) {
    let mut join = Command::new(released);
    join.args(lab.fill("join edge --label lab=$ --member-kubeconfig").split(' '))
        .arg(member.plane.folder.join("kubeconfig"))
        .env("KUBECONFIG", lab.plane.folder.join("kubeconfig"))
        .env("WINDLASS_NAMESPACE", lab.fill("$-sys"))
        .env("NO_PROXY", "*");
    run(&mut join, "").ok();
    lab.apply(config_map("$-sys/for-fleet", json!({"all.yaml": stream([config_map("canary", json!({}))])})));
    let sources = json!({"sources": [{"configMap": {"name": "for-fleet"}}]});
    let template = lab.manifest("", with(widgets("w:1"), sources))["spec"].clone();
    let replicas = json!([{"op": "add", "path": "/spec/replicas", "value": 3}]);
    let overrides = json!([{"cluster": "edge", "patches": [{"target": {"kind": "Deployment"}, "patch": replicas}]}]);
    let spec = json!({"template": template, "placement": {"clusters": ["edge"]}, "overrides": overrides});
    lab.apply(lab.resource("FleetInstallation", "$-fleet", spec));
    lab.ready(FLEET);
}

/// For each installation: the revision that runs, the one that is planned, its history and its stored revisions.
fn revisions(lab: &Lab) -> BTreeMap<&'static str, Value> {
    let describe = |(name, state)| {
        let status = lab.reaches(name, state, &[]);
        let history = items(&status["history"])
            .iter()
            .map(|past| json!([past["revision"], past["version"], past["startedAt"], past["outcome"]]));
        let records = lab.list("secret $-sys/", &format!("windlass.dev/installation={name},windlass.dev/revision"));
        let records = records.iter().map(|secret| json!([secret["metadata"]["name"], secret["metadata"]["uid"]]));
        let description = json!({
            "running": status["revision"],
            "version": status["version"],
            "planned": status["plan"]["revision"],
            "history": Value::from_iter(history),
            "records": Value::from_iter(records),
        });
        (name, description)
    };
    STATES.into_iter().map(describe).collect()
}

/// A status that stays the same is not written, so it could be the released binary's. An edit outside the revision has
/// today's binary report anew. The second edit is only seen once the pass for the first has ended.
fn have_everything_reconciled(lab: &Lab) {
    for round in [1, 2] {
        lab.merge(FLEET, json!({"spec": {"rollout": {"maxConcurrent": 1 + round}}}));
        lab.ready(FLEET);
        for (name, state) in STATES {
            lab.edit(name, json!({"timeout": format!("{round}h")}));
            lab.reaches(name, state, &[]);
        }
    }
}

/// Deletes a canary, and asserts that its repair is the only write to a managed object since `mark`.
///
/// The repair proves that this account's writes show in the audit log, and that the log has caught up.
fn assert_only_a_repair_is_written(lab: &Lab, account: &str, cluster: &Api, mark: u64) {
    cluster.delete("cm $/canary");
    let written = eventually(|| {
        let entries = cluster.plane.audit(&lab.fill(&format!("system:serviceaccount:{account}")), mark);
        let written: BTreeSet<String> = entries
            .iter()
            .filter(|entry| writes_a_managed_object(lab, entry))
            .map(|entry| format!("{} {}", text(&entry["objectRef"]["resource"]), text(&entry["objectRef"]["name"])))
            .collect();
        if written.contains("configmaps canary") { Ok(written) } else { Err(format!("no repair in {written:?}")) }
    });
    assert_eq!(Vec::from_iter(written), ["configmaps canary"]);
}

fn writes_a_managed_object(lab: &Lab, entry: &Value) -> bool {
    let target = &entry["objectRef"];
    let only_reads = ["get", "list", "watch"].contains(&text(&entry["verb"]))
        || text(&entry["requestURI"]).contains("dryRun")
        || target["apiGroup"] == "authorization.k8s.io";
    let is_windlasss_own = target["resource"] == "events"
        || target["apiGroup"] == "windlass.dev" && target["subresource"] == "status"
        // A fleet adds its release to this one's spec.
        || target["apiGroup"] == "windlass.dev" && target["name"] == lab.fill(MEMBER_INSTALLATION)
        || target["resource"] == "secrets" && target["namespace"] == lab.fill("$-sys")
        || text(&target["name"]).ends_with(".scratch.windlass.dev");
    !only_reads && !is_windlasss_own
}

fn uninstall_everything(lab: &Lab, member: &Api) {
    lab.delete(GADGET);
    lab.delete(FLEET);
    for (name, _) in STATES.into_iter().filter(|(name, _)| *name != MEMBER_INSTALLATION) {
        lab.delete(&format!("cinst {name}"));
    }
    lab.await_gone(FLEET);
    for (name, _) in STATES {
        lab.await_gone(&format!("cinst {name}"));
        lab.assert_clean(name);
    }
    assert_eq!(member.owned_by(MEMBER_INSTALLATION), [""; 0]);
    // An object that was only released would pass the checks above.
    for cluster in [&**lab, member] {
        for collection in ["deploy $/", "job $/", "svc $/", "secret $/", "role $/", "hook", "crd"] {
            let mut left = cluster.list(collection, "");
            left.retain(|object| object["spec"]["group"] != "windlass.dev");
            assert_eq!(left, [Value::Null; 0]);
        }
        assert!(!cluster.exists("cr $"));
    }
}
