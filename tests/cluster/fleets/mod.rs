//! One hub, and real members.

mod checks;
mod commands;
mod halts;
mod placement;
mod renders;
mod stops;
mod storage;
mod tokens;
mod values;
mod waves;

use crate::support::*;
use parking_lot::{RwLock, RwLockReadGuard};
use std::sync::{Arc, LazyLock};

/// The test that stops a member takes the write lock.
static MEMBERS: LazyLock<RwLock<[Arc<Plane>; 2]>> = LazyLock::new(|| RwLock::new([Plane::bare(), Plane::bare()]));

const FLEET: &str = "fleet $";

/// Joins the members as `$-a` and `$-b`.
fn hub(id: &str, planes: &[Arc<Plane>; 2]) -> (Lab, [Api; 2]) {
    let lab = Lab::on(Plane::noisy(), id);
    for (name, plane) in ["a", "b"].iter().zip(planes) {
        lab.cli(&format!("join $-{name} --member-kubeconfig {}/kubeconfig --label lab=$", plane.folder.display()), "")
            .ok();
        assert_has(text(&lab.reaches(&format!("member $-{name}"), "Connected", &[])["kubernetesVersion"]), &["v1."]);
    }
    (lab, planes.clone().map(|plane| Api { plane, id: id.into() }))
}

fn shared_hub(id: &str) -> (Lab, [Api; 2], RwLockReadGuard<'static, [Arc<Plane>; 2]>) {
    let planes = MEMBERS.read();
    let (lab, members) = hub(id, &planes);
    (lab, members, planes)
}

fn declare(lab: &Lab, template: Value, rest: Value) {
    let spec =
        with(json!({"template": lab.manifest("", template)["spec"], "placement": {"clusters": ["$-a", "$-b"]}}), rest);
    lab.apply(lab.resource("FleetInstallation", "$", spec));
}

/// Three members, whose names are in the opposite order of their waves.
struct Estate {
    lab: Lab,
    /// `$-z`, `$-m` and `$-a`.
    members: [Api; 3],
    _planes: RwLockReadGuard<'static, [Arc<Plane>; 2]>,
}

const CLUSTERS: [&str; 3] = ["$-z", "$-m", "$-a"];

impl Estate {
    /// Each member has the label `tier` that is given for it. One with an empty tier is not placed.
    fn open(id: &str, tiers: [&str; 3]) -> Self {
        static THIRD: LazyLock<Arc<Plane>> = LazyLock::new(Plane::bare);
        let (planes, lab) = (MEMBERS.read(), Lab::on(Plane::noisy(), id));
        let members = [&planes[0], &planes[1], &THIRD].map(|plane| Api { plane: plane.clone(), id: id.into() });
        let estate = Self { lab, members, _planes: planes };
        for ((name, member), tier) in CLUSTERS.iter().zip(&estate.members).zip(tiers) {
            let join =
                format!("join {name} --member-kubeconfig {}/kubeconfig --label lab=$", member.plane.folder.display());
            estate.lab.cli(&join, "").ok();
            estate.label(name, json!({"tier": Some(tier).filter(|tier| !tier.is_empty())}));
            estate.lab.reaches(&format!("member {name}"), "Connected", &[]);
        }
        estate
    }

    fn label(&self, cluster: &str, labels: Value) {
        self.lab.merge(&format!("member {cluster}"), json!({"metadata": {"labels": labels}}));
    }

    /// A fleet whose waves are `canary` and then the rest, unless `rest` says otherwise.
    fn manifest(&self, template: Value, rest: Value) -> Value {
        let selector =
            json!({"matchLabels": {"lab": "$"}, "matchExpressions": [{"key": "tier", "operator": "Exists"}]});
        let rollout = json!({"waves": [wave("canary", json!({}))]});
        let spec = json!({"template": self.lab.manifest("", template)["spec"], "placement": {"selector": selector}, "rollout": rollout});
        self.lab.resource("FleetInstallation", "$", with(spec, rest))
    }

    fn declare(&self, template: Value, rest: Value) {
        self.lab.apply(self.manifest(template, rest));
    }

    /// The image of Deployment `app` on each member, or `-`.
    fn images(&self) -> String {
        let image = |member: &Api| if member.exists("deploy $/app") { member.image("$/app") } else { "-".into() };
        self.members.each_ref().map(image).join(" ")
    }

    #[track_caller]
    fn await_images(&self, expected: &str) {
        eventually(|| Some(self.images()).filter(|images| images != expected).map_or(Ok(()), Err));
    }

    /// Has the fleet make another pass, and waits for it to report this state after it.
    #[track_caller]
    fn assert_stays(&self, state: &str, images: &str) {
        let generation = self.lab.get(FLEET)["metadata"]["generation"].as_i64().unwrap();
        self.lab.merge_as("nudge", FLEET, json!({"spec": {"approvedRelease": format!("{generation:032}")}}));
        self.lab.reaches(FLEET, state, &[]);
        assert_eq!(self.images(), images);
    }
}

/// The clusters whose tier is the wave's name.
fn wave(name: &str, rest: Value) -> Value {
    with(json!({"name": name, "selector": {"matchLabels": {"tier": name}}}), rest)
}

fn app(image: &str) -> Value {
    inline([deployment("app", image)])
}

/// A chart whose image is `values.image`, with a ConfigMap `seen` of its values and a random password.
fn publish(lab: &Lab, repository: &Repository, version: &str, default_image: &str) -> Value {
    let seen = "{apiVersion: v1, kind: ConfigMap, metadata: {name: seen}, data: {values: {{ toJson .Values | quote }}, random: {{ randAlpha 9 }} } }";
    let app = stream([deployment("app", "{{ .Values.image }}")]);
    let values = format!("image: {default_image}");
    repository.publish(
        lab,
        version,
        &[("templates/app.yaml", &app), ("templates/seen.yaml", seen), ("values.yaml", &values)],
    )
}

#[test]
fn a_fleet_follows_its_placement_and_leaves_namespaces_behind() {
    let (lab, [a, b], _planes) = shared_hub("placed");
    declare(
        &lab,
        widgets("w:1"),
        json!({"placement": {"clusters": ["$-a"], "selector": {"matchLabels": {"$": "yes"}}}}),
    );
    let status = lab.ready(FLEET);
    assert_eq!(status["clusters"], lab.filled(&json!([{"name": "$-a", "phase": "Ready", "reason": "Installed", "revision": lab.ready("$-$-a")["revision"]}])));
    assert_eq!(a.get("deploy $/app")["metadata"]["labels"]["windlass.dev/managed"], "true");
    assert!(!b.exists("ns $") && !lab.exists("ns $"));

    lab.merge("member $-b", json!({"metadata": {"labels": {"$": "yes"}}}));
    b.await_image("$/app", "w:1");
    lab.reaches(FLEET, "Ready Installed", &["2 clusters"]);
    assert_has(&lab.cli("status $", "").ok(), &["CLUSTER", &lab.fill("$-a"), &lab.fill("$-b")]);
    assert_has(&lab.cli("status $-$-b --verbose", "").ok(), &["Deployment"]);
    let untouched = a.version("deploy $/app");
    lab.merge("member $-b", json!({"metadata": {"labels": {"$": null}}}));
    let status = lab.reaches(FLEET, "Ready Installed", &["1 cluster is", "`windlass uninstall $-$-b`"]);
    assert!(status["clusters"][1]["reason"] == "Unplaced" && b.exists("deploy $/app"));
    lab.cli("uninstall $-$-a --yes", "").fails("would create");
    lab.cli("uninstall $-$-b --yes", "").ok();
    assert!(b.owned_by("$-$-b").is_empty() && !b.exists(WIDGETS) && b.exists("ns $"));
    assert_eq!(a.version("deploy $/app"), untouched);

    lab.cli("unjoin $-a", "").fails("still has installations");
    lab.delete("member $-a");
    lab.reaches("member $-a", "DependentsRemain", &["$-$-a"]);
    lab.delete(FLEET);
    lab.await_gone(FLEET);
    assert!(!a.exists("deploy $/app") && !a.exists(WIDGETS) && a.exists("ns $"));
    lab.await_gone("member $-a");
    lab.cli("unjoin $-b", "").ok();
    assert!(
        !b.exists("crb windlass-member-$-b") && !lab.exists("secret $-sys/$-b-kubeconfig") && !lab.exists("member $-b")
    );
    b.await_gone("sa windlass-system/windlass-member-$-b");
}

#[test]
fn existing_objects_are_adopted_on_request_and_orphan_leaves_them() {
    let (lab, [a, b], _planes) = shared_hub("fleetadopt");
    a.apply(object("v1", "Namespace", "$"));
    let uid = a.apply(deployment("$/app", "a:1"))["metadata"]["uid"].clone();
    declare(&lab, inline([deployment("app", "a:1")]), json!({}));
    lab.reaches(FLEET, "Failed RolloutHalted", &["$-a", "adopt: true"]);
    declare(&lab, with(inline([deployment("app", "a:1")]), json!({"adopt": true})), json!({}));
    lab.ready(FLEET);
    // The policy has no time to roll out before the fleet is deleted, and must hold all the same.
    lab.merge(FLEET, json!({"spec": {"template": {"deletionPolicy": "Orphan"}}}));
    lab.delete(FLEET);
    lab.await_gone(FLEET);
    assert_eq!(a.get("deploy $/app")["metadata"]["uid"], uid);
    assert!(
        [a, b]
            .iter()
            .all(|member| member.exists("deploy $/app") && member.get("deploy $/app")["metadata"]["labels"].is_null())
    );
}

#[test]
fn a_change_rolls_out_one_cluster_at_a_time_and_a_failure_halts_it() {
    let (lab, [a, b], _planes) = shared_hub("rolling");
    let replicas =
        json!([{"target": {"kind": "Deployment"}, "patch": [{"op": "add", "path": "/spec/replicas", "value": 3}]}]);
    declare(&lab, widgets("w:1"), json!({"overrides": [{"cluster": "$-b", "patches": replicas}]}));
    lab.ready(FLEET);
    assert_eq!([&a, &b].map(|member| member.get("deploy $/app")["spec"]["replicas"].clone()), [1, 3]);

    declare(&lab, widgets("broken:2"), json!({}));
    lab.reaches(FLEET, "Upgrading Progressing", &["$-a", "ImagePullBackOff", "$-b: waiting for its turn"]);
    declare(&lab, with(widgets("broken:2"), json!({"timeout": "1s"})), json!({}));
    lab.reaches(FLEET, "Failed RolloutHalted", &["$-a", "ImagePullBackOff"]);
    assert_eq!(b.image("$/app"), "w:1");
    declare(&lab, widgets("w:3"), json!({}));
    lab.ready(FLEET);

    a.apply(widget("one", json!({"colour": "red"})));
    declare(&lab, operator(crd_of("Widget", [version("v1", true, json!({}))]), "app", "w:4"), json!({}));
    lab.reaches(FLEET, "Failed RolloutHalted", &["$-a", "spec.colour"]);
    assert_eq!([a.image("$/app"), b.image("$/app")], ["w:3"; 2]);
    a.delete(WIDGET);
    b.await_image("$/app", "w:4");
    lab.ready(FLEET);

    declare(&lab, widgets("broken:5"), json!({"rollout": {"maxConcurrent": 2}}));
    [a, b].iter().for_each(|member| member.await_image("$/app", "broken:5"));
}

#[test]
fn members_are_repaired_by_watch_and_otherwise_left_in_peace() {
    let (mut lab, [a, b], _planes) = shared_hub("peace");
    declare(&lab, widgets("w:1"), json!({}));
    lab.ready(FLEET);
    let mark = a.plane.audit_end();
    lab.start();
    b.delete("deploy $/app");
    b.await_image("$/app", "w:1");
    let requests = || lab.requests_on(&a.plane, "system:serviceaccount:windlass-system:windlass-member-$-a", mark);
    until("the other member has been looked at", || {
        lab.metric(r#"windlass_installation_phase{name="$-$-a",phase="Ready"}"#) == 1.0
    });
    until("it is watched", || requests().contains(&"watch deployments".into()));
    assert_eq!(writes(&requests()), [""; 0]);
}

#[test]
fn a_stopped_member_delays_no_other_and_catches_up() {
    let planes = MEMBERS.write();
    let (lab, [a, b]) = hub("stopped", &planes);
    declare(&lab, widgets("w:1"), json!({}));
    lab.ready(FLEET);
    lab.install("$-lost", with(inline([config_map("lost", json!({}))]), json!({"cluster": "$-a"})));
    a.plane.control("stop");
    lab.reaches("member $-a", "ClusterUnreachable", &[]);
    declare(&lab, widgets("w:2"), json!({}));
    b.await_image("$/app", "w:2");
    lab.reaches(FLEET, "Pending ClusterUnreachable", &["MemberCluster $-a"]);
    lab.install(
        "$-single",
        with(inline([config_map("single", json!({}))]), json!({"cluster": "$-b", "requires": [{"installation": "$"}]})),
    );
    lab.uninstall("$-single");
    lab.delete("cinst $-lost");
    lab.reaches("$-lost", "Terminating ClusterUnreachable", &["$-a"]);
    lab.edit("$-lost", json!({"deletionPolicy": "Orphan"}));
    lab.await_gone("cinst $-lost");

    a.plane.control("start");
    lab.ready(FLEET);
    assert_eq!(a.image("$/app"), "w:2");
}

#[test]
fn a_rotated_kubeconfig_is_picked_up_and_a_dangerous_one_refused() {
    let (lab, [a, _], _planes) = shared_hub("rotated");
    lab.install("$", with(widgets("w:1"), json!({"cluster": "$-a"})));
    let store = |user: Value| {
        let mut kubeconfig = a.plane.kubeconfig.clone();
        kubeconfig["users"][0]["user"] = user;
        lab.merge("secret $-sys/$-a-kubeconfig", json!({"data": {"value": base64(kubeconfig.to_string())}}));
    };
    let (token, trace) = (a.plane.kubeconfig["users"][0]["user"]["token"].clone(), lab.folder.path().join("ran"));
    for (field, value) in [
        ("exec", json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace]})),
        ("auth-provider", json!({"name": "gcp", "config": {"cmd-path": "touch", "cmd-args": trace}})),
        ("tokenFile", lab.write("token", text(&token)).into()),
        ("client-key", lab.write("key", "").into()),
    ] {
        store(json!({field: value}));
        lab.reaches("member $-a", "InvalidKubeconfig", &[&format!("`{field}`")]);
        lab.reaches("$", "Pending ClusterUnreachable", &[&format!("`{field}`")]);
    }
    assert!(!trace.exists());
    store(json!({"token": "two\nlines"}));
    lab.reaches("member $-a", "InvalidKubeconfig", &["line break"]);
    a.delete("crb windlass-member-$-a");
    store(json!({"token": format!("{}\r\n", text(&token))}));
    lab.ready("$");
    a.delete("deploy $/app");
    a.await_image("$/app", "w:1");
}

#[test]
fn a_cluster_that_leaves_is_not_upgraded_on_its_way_out() {
    let (lab, [a, b], _planes) = shared_hub("leaver");
    declare(&lab, widgets("w:1"), json!({}));
    lab.ready(FLEET);
    b.apply(widget("one", json!({})));
    let only_a = json!({"placement": {"clusters": ["$-a"]}});
    declare(&lab, widgets("w:2"), only_a.clone());
    a.await_image("$/app", "w:2");
    lab.reaches("$-$-b", "Terminating CustomResourcesRemain", &["$/one"]);
    assert_eq!([text(&lab.get("cinst $-$-b")["spec"]["controllers"][0]["image"]), &b.image("$/app")], ["w:1"; 2]);
    declare(&lab, with(widgets("w:2"), json!({"deletionPolicy": "KeepCRDs"})), only_a);
    lab.await_gone("cinst $-$-b");
    assert!(b.exists(WIDGET) && !b.exists("deploy $/app"));
}

#[test]
fn a_fleet_is_suspended_resumed_and_unpinned_as_a_whole_and_its_halt_stands() {
    let (lab, [a, b], _planes) = shared_hub("asone");
    declare(&lab, widgets("w:1"), json!({}));
    lab.ready(FLEET);
    assert_eq!(
        [lab.metric("windlass_fleet_clusters{name=\"$\",state=\"ready\"}"), lab.metric("windlass_member_ready")],
        [2.0; 2]
    );
    declare(&lab, with(widgets("broken:2"), json!({"timeout": "1s"})), json!({}));
    lab.reaches(FLEET, "Failed RolloutHalted", &["Next: run `windlass status $-$-a`"]);
    assert_eq!(lab.metric("windlass_fleet_phase{name=\"$\",phase=\"Failed\"}"), 1.0);

    lab.cli("suspend $", "").ok();
    lab.reaches(FLEET, "Suspended Suspended", &["`windlass resume $`"]);
    ["$-$-a", "$-$-b"].iter().for_each(|child| drop(lab.reaches(child, "Suspended Suspended", &["resume $`"])));
    lab.cli("resume $-$-b", "").fails("suspended with its fleet");
    lab.cli("resume $", "").ok();
    lab.ready("$-$-b");
    lab.reaches(FLEET, "Failed RolloutHalted", &[]);
    assert_eq!(lab.cli("retry $", "").ok().lines().count(), 1);
    assert_eq!(b.image("$/app"), "w:1");

    lab.cli("rollback $-$-a", "").ok();
    lab.ready("$-$-a");
    lab.reaches(FLEET, "Degraded RolloutHalted", &["a pin holds back the template"]);
    assert_eq!([a.image("$/app"), b.image("$/app")], ["w:1"; 2]);
    declare(&lab, widgets("w:3"), json!({}));
    lab.reaches(FLEET, "Degraded RolloutHalted", &["a pin holds back the template"]);
    assert_has(&lab.cli("unpin $", "").ok(), &["asone-asone-a: unpinned"]);
    [a, b].iter().for_each(|member| member.await_image("$/app", "w:3"));
}

#[test]
fn a_fleet_is_uninstalled_with_a_forecast_for_each_cluster_and_can_be_brought_back() {
    let (lab, [a, b], _planes) = shared_hub("regret");
    declare(&lab, widgets("w:1"), json!({}));
    lab.ready(FLEET);
    a.apply(widget("one", json!({})));
    let app = a.uid("deploy $/app");
    assert_has(
        &lab.cli("uninstall $ --dry-run", "").ok(),
        &["regret-regret-a: uninstall", "regret-regret-b: uninstall", "It waits"],
    );
    lab.cli("uninstall $-$-a --yes", "").fails("would create");
    lab.delete(FLEET);
    lab.await_gone("cinst $-$-b");
    lab.reaches("$-$-a", "Terminating CustomResourcesRemain", &[]);
    lab.cli("undelete $-$-a", "").fails("deleted with its fleet");
    lab.cli("undelete $", "").ok();
    lab.reaches(FLEET, "Ready Installed", &["2 clusters"]);
    assert_eq!(a.uid("deploy $/app"), app);
    lab.cli("uninstall $ --policy KeepCRDs --yes", "").ok();
    assert!(a.exists(WIDGET) && b.exists(WIDGETS) && !a.exists("deploy $/app") && !lab.exists(FLEET));
    until("its metrics are gone", || lab.metric("windlass_fleet_") == 0.0);
}

#[test]
fn a_leaving_cluster_keeps_its_own_policy_and_comes_back_with_its_pin() {
    let (lab, members, _planes) = shared_hub("ownway");
    declare(&lab, widgets("w:1"), json!({}));
    lab.ready(FLEET);
    members.iter().for_each(|member| drop(member.apply(widget("one", json!({})))));
    let revision = lab.ready("$-$-a")["revision"].clone();
    lab.edit("$-$-a", json!({"pinRevision": revision}));
    declare(&lab, widgets("w:1"), json!({"placement": {"clusters": ["$-b"]}}));
    lab.reaches("$-$-a", "Terminating CustomResourcesRemain", &[]);
    lab.cli("undelete $-$-a", "").fails("back into its placement");
    declare(&lab, widgets("w:1"), json!({}));
    lab.cli("undelete $-$-a", "").ok();
    assert_eq!(lab.ready("$-$-a")["pin"]["revision"], revision);

    declare(&lab, widgets("w:1"), json!({"placement": {"clusters": ["$-b"]}}));
    lab.reaches("$-$-a", "Terminating CustomResourcesRemain", &[]);
    lab.cli("uninstall $-$-a --policy KeepCRDs --yes", "").ok();
    lab.edit("$-$-b", json!({"deletionPolicy": "KeepCRDs"}));
    declare(
        &lab,
        with(widgets("w:2"), json!({"deletionPolicy": "Cascade"})),
        json!({"placement": {"clusters": ["$-b"]}}),
    );
    members[1].await_image("$/app", "w:2");
    assert_has(&lab.cli("uninstall $ --yes", "").ok(), &["deletionPolicy KeepCRDs"]);
    assert!(members.iter().all(|member| member.exists(WIDGET) && !member.exists("deploy $/app")));
}
