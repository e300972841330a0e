//! Order, soak and approval, what differs between clusters, and moving between fleets.

use super::*;

fn staged(soak: &str) -> Value {
    json!({"rollout": {"waves": [wave("canary", json!({"soak": soak})), wave("prod", json!({"approval": "Manual"}))]}})
}

/// The reasons of the notices in the plan of the staged fleet with this image.
fn planned_notices(estate: &Estate, image: &str) -> Vec<Value> {
    let file = estate.manifest(app(image), staged("1s")).to_string();
    let plan: Value = serde_json::from_str(&estate.lab.cli("plan -f - -o json", &file).ok()).unwrap();
    plan["fleets"][0]["notices"].as_array().unwrap().iter().map(|notice| notice["reason"].clone()).collect()
}

#[test]
fn waves_keep_their_order_soak_and_approval() {
    let mut estate = Estate::open("staged", ["canary", "prod", "other"]);
    estate.declare(app("a:1"), staged("1s"));
    estate.lab.reaches(FLEET, "AwaitingApproval ApprovalRequired", &["wave prod", "`windlass approve $`"]);
    assert_eq!(estate.images(), "a:1 - -");
    assert_eq!(planned_notices(&estate, "a:1"), ["ApprovalRequired"]);
    estate.lab.cli("approve $ --revision z", "").fails("is rolling out release");
    assert_has(&estate.lab.cli("approve $", "").ok(), &["for wave prod"]);
    estate.lab.ready(FLEET);
    assert_eq!(planned_notices(&estate, "a:1"), [""; 0]);

    estate.declare(app("a:2"), staged("1h"));
    let soaking = |lab: &Lab| {
        lab.reaches(FLEET, "Upgrading Progressing", &["wave canary soaks until"])["conditions"][0]["message"].clone()
    };
    let message = soaking(&estate.lab);
    estate.lab.start();
    estate.assert_stays("Upgrading Progressing", "a:2 a:1 a:1");
    assert_eq!(soaking(&estate.lab), message, "the soak goes on where it was");
    let status = estate.lab.cli("status $", "").ok();
    let rows = Vec::from_iter(status.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    assert_has(
        &rows.join("\n"),
        &["canary Soaking 1/1\nprod Waiting 0/1\n(rest) Waiting 0/1", "prod Ready waiting for its wave"],
    );

    estate.lab.edit("$-$-z", json!({"health": [{"target": {"kind": "Deployment"}, "condition": "Never"}]}));
    estate.lab.reaches(FLEET, "Degraded RolloutHalted", &["$-z"]);
    estate.declare(app("a:2"), staged("1ms"));
    estate.assert_stays("Degraded RolloutHalted", "a:2 a:1 a:1");
    assert_eq!(planned_notices(&estate, "a:2"), ["RolloutHalted", "ApprovalRequired"]);
    assert_eq!(planned_notices(&estate, "a:3"), ["ApprovalRequired"], "a new release ends the halt");
    assert_eq!(planned_notices(&estate, "a:1"), [""; 0], "the last good one needs no approval");
    estate.lab.edit("$-$-z", json!({"health": null}));
    estate.lab.reaches(FLEET, "AwaitingApproval ApprovalRequired", &["wave prod"]);
    estate.lab.cli("approve $", "").ok();
    estate.await_images("a:2 a:2 a:2");
}

#[test]
fn a_manual_wave_waits_for_approval_though_its_cluster_first_lacked_a_label() {
    let (estate, repository) = (Estate::open("latelabel", ["canary", "prod", ""]), Repository::start());
    let (lab, template) = (&estate.lab, publish(&estate.lab, &repository, "1.0.0", "a:1"));
    estate.declare(template.clone(), json!({}));
    lab.ready(FLEET);
    estate.label("$-z", json!({"region": "north"}));
    let next = helm_with(&template, json!({"values": {"image": "a:2", "region": "DOLLAR{cluster.labels.region}"}}));
    let manifest = lab.filled(&estate.manifest(next, staged("1ms"))).to_string().replace("DOLLAR", "$");
    lab.plane.kubectl(&["apply", "-f", "-"], &manifest).ok();
    lab.reaches(FLEET, "Failed InvalidManifest", &["$-m has no label \"region\""]);
    let status = eventually(|| {
        let status = lab.get(FLEET)["status"].take();
        if status["waves"][0]["state"] == "Passed" { Ok(status) } else { Err(status.to_string()) }
    });
    assert_eq!(status["history"][0]["outcome"], "Started");
    estate.label("$-m", json!({"region": "south"}));
    lab.reaches(FLEET, "AwaitingApproval ApprovalRequired", &["wave prod"]);
    assert_eq!(estate.images(), "a:2 a:1 -");
    lab.cli("approve $", "").ok();
    estate.await_images("a:2 a:2 -");
}

#[test]
fn an_unreachable_canary_has_not_passed() {
    let estate = Estate::open("nocanary", ["canary", "canary", "prod"]);
    estate.declare(app("a:1"), json!({}));
    estate.lab.ready(FLEET);
    let kubeconfig = estate.lab.get("secret $-sys/$-m-kubeconfig")["data"].take();
    estate.lab.merge("secret $-sys/$-m-kubeconfig", json!({"data": {"value": base64("{}")}}));
    estate.lab.reaches("$-$-m", "Pending ClusterUnreachable", &[]);
    estate.declare(app("a:2"), json!({}));
    estate.await_images("a:2 a:1 a:1");
    estate.lab.ready("$-$-z");
    estate.assert_stays("Pending ClusterUnreachable", "a:2 a:1 a:1");

    assert_has(&estate.lab.cli("uninstall $ --dry-run", "").ok(), &["what goes there cannot be listed"]);

    // Cluster API keeps the Secret beside its Cluster.
    estate.lab.apply(object("v1", "Namespace", "$-capi"));
    estate.lab.merge("member $-m", json!({"spec": {"kubeconfigSecret": {"namespace": "$-capi"}}}));
    estate.lab.reaches("member $-m", "SourceUnavailable", &["Secret $-capi/$-m-kubeconfig"]);
    estate.lab.apply(with(object("v1", "Secret", "$-capi/$-m-kubeconfig"), json!({"data": kubeconfig})));
    estate.await_images("a:2 a:2 a:2");
}

fn seen(member: &Api) -> Value {
    serde_json::from_str(text(&member.get("cm $/seen")["data"]["values"])).unwrap()
}

#[test]
fn clusters_have_their_own_values_and_versions_and_return_to_them() {
    let (estate, repository) = (Estate::open("ownvalues", ["canary", "prod", "other"]), Repository::start());
    let (lab, [z, m, a]) = (&estate.lab, &estate.members);
    publish(lab, &repository, "0.9.0", "a:0");
    let template = helm_with(
        &publish(lab, &repository, "1.0.0", "a:1"),
        json!({"values": {"zone": "DOLLAR{cluster.labels.zone}", "size": 1}}),
    );
    let overrides = json!([
        {"selector": {"matchLabels": {"tier": "prod"}}, "version": "<1", "values": {"size": 2, "name": "DOLLAR{cluster.name}"}},
        {"cluster": "$-m", "values": {"size": 3}},
        {"cluster": "typo", "values": {"size": 4}},
    ]);
    let declare = |template: &Value| {
        let manifest = lab.filled(&estate.manifest(template.clone(), json!({"overrides": overrides})));
        lab.plane.kubectl(&["apply", "-f", "-"], &manifest.to_string().replace("DOLLAR", "$")).ok();
    };
    estate.label("$-z", json!({"zone": "1.10"}));
    estate.label("$-m", json!({"zone": "true"}));
    declare(&template);
    lab.reaches(
        FLEET,
        "Failed InvalidManifest",
        &["$-a has no label \"zone\"", "overrides[2] names typo, which is not placed"],
    );
    assert_eq!(estate.images(), "a:1 a:0 -");
    assert_eq!(seen(z), json!({"image": "a:1", "size": 1, "zone": "1.10"}));
    assert_eq!(seen(m), lab.filled(&json!({"image": "a:0", "size": 3, "zone": "true", "name": "$-m"})));
    estate.label("$-a", json!({"zone": "null"}));
    let status = lab.ready(FLEET);
    assert_eq!(
        Vec::from_iter(items(&status["clusters"]).iter().map(|cluster| text(&cluster["version"]))),
        ["1.0.0", "0.9.0", "1.0.0"]
    );

    let data = || [z, m, a].map(|member| member.get("cm $/seen")["data"].take());
    let (before, untouched) = (data(), a.version("deploy $/app"));
    let next = helm_with(&template, json!({"values": {"zone": "all", "image": "a:2"}}));
    lab.cli("suspend $-$-a", "").ok();
    declare(&next);
    estate.await_images("a:2 a:2 a:1");
    lab.ready("$-$-m");
    repository.files.lock().clear();
    assert_has(&lab.cli("rollback $", "").ok(), &[short(&status["release"])]);
    lab.await_field("cinst $-$-a", "/spec/release/id", status["release"].clone());
    lab.cli("resume $-$-a", "").ok();
    lab.reaches(FLEET, "Ready Installed", &["pinned to release"]);
    assert_eq!((estate.images(), data(), a.version("deploy $/app")), ("a:1 a:0 a:1".into(), before, untouched));
    assert_has(&lab.cli("history $", "").ok(), &["RELEASE", "Rolled back", "Running, pinned"]);
    assert_eq!(lab.metric("windlass_fleet_pinned"), 1.0);
    lab.cli("rollback $", "").fails("already pinned");
    lab.cli("unpin $", "").ok();
    estate.await_images("a:2 a:2 a:2");
}

#[test]
fn a_cluster_moves_between_two_fleets_with_no_object_recreated() {
    let estate = Estate::open("mover", ["slow", "fast", ""]);
    let (lab, z) = (&estate.lab, &estate.members[0]);
    let declare = |name: &str, template: Value, placement: Value| {
        let spec = json!({"template": lab.manifest("", template)["spec"], "placement": placement});
        lab.apply(lab.resource("FleetInstallation", name, spec));
    };
    let tier = |tier: &str| json!({"selector": {"matchLabels": {"lab": "$", "tier": tier}}});
    declare("$-slow", widgets("w:1"), tier("slow"));
    declare("$-fast", widgets("w:2"), tier("fast"));
    estate.await_images("w:1 w:2 -");
    lab.ready("fleet $-slow");
    let uids = || ["deploy $/app", WIDGETS, "sa $/$", "cr $"].map(|reference| z.uid(reference));
    let before = uids();
    estate.label("$-z", json!({"tier": "fast"}));
    lab.reaches("fleet $-fast", "Ready Installed", &["2 clusters"]);
    assert_eq!((estate.images(), uids()), ("w:2 w:2 -".into(), before.clone()));

    // By name, the new fleet has the cluster before the old one lets go.
    declare("$-third", widgets("w:3"), json!({"clusters": ["$-z"]}));
    lab.reaches("$-third-$-z", "Failed Conflict", &[]);
    estate.label("$-z", json!({"tier": null}));
    lab.ready("fleet $-third");
    assert_eq!((estate.images(), uids()), ("w:3 w:2 -".into(), before));

    declare("$-other", inline([deployment("other", "o:1")]), tier("other"));
    estate.label("$-m", json!({"tier": "other"}));
    lab.ready("$-other-$-m");
    lab.reaches("fleet $-fast", "Ready Installed", &["$-m: it is no longer placed"]);
    lab.cli("uninstall $-fast-$-m --yes", "").ok();
    assert_eq!(estate.images(), "w:3 - -");
}

#[test]
fn a_chart_keeps_its_release_when_its_fleet_is_replaced() {
    let (estate, repository) = (Estate::open("successor", ["", "", ""]), Repository::start());
    let (lab, z) = (&estate.lab, &estate.members[0]);
    let named = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }, data: {version: {{ .Chart.Version }} } }";
    for (name, version) in [("$-old", "1.0.0"), ("$-new", "2.0.0")] {
        let template =
            lab.manifest("", repository.publish(lab, version, &[("templates/all.yaml", named)]))["spec"].take();
        lab.apply(lab.resource(
            "FleetInstallation",
            name,
            json!({"template": template, "placement": {"clusters": ["$-z"]}}),
        ));
        lab.ready("fleet $-old");
    }
    lab.reaches("fleet $-new", "Installing Progressing", &["fleet $-old has it"]);
    let uid = z.uid("cm $/$-old");
    assert_has(&lab.cli("uninstall $-old --yes", "").ok(), &["it takes this over"]);
    lab.await_gone("fleet $-old");
    assert_eq!(z.await_field("cm $/$-old", "/data/version", "2.0.0".into())["metadata"]["uid"], uid);
    assert!(!z.exists("cm $/$-new"));
    lab.delete("fleet $-new");
    lab.await_gone("fleet $-new");
    assert_eq!(lab.list("secret $-sys/", "windlass.dev/fleet"), [Value::Null; 0]);
}

#[test]
fn trouble_with_a_running_operator_shows_while_its_upgrade_waits_for_a_window() {
    let estate = Estate::open("fleetmeanwhile", ["canary", "", ""]);
    estate.declare(app("a:1"), json!({}));
    estate.lab.ready(FLEET);
    estate.declare(with(app("a:2"), json!({"windows": [closed_window()]})), json!({}));
    let degraded = || {
        let status = estate.lab.reaches(FLEET, "Pending OutsideWindow", &[]);
        items(&status["conditions"]).iter().find(|condition| condition["type"] == "Degraded").cloned()
    };
    assert_eq!(degraded(), None);

    let member = &estate.members[0];
    let generation = member.merge("deploy $/app", held(json!({})))["metadata"]["generation"].take();
    let report = |pods: u8| {
        let status = json!({"observedGeneration": generation, "availableReplicas": pods, "readyReplicas": pods});
        member.send("PATCH", "deploy $/app", "/status", "merge-patch+json", &json!({"status": status})).unwrap();
    };
    report(0);
    let trouble = eventually(|| degraded().ok_or("it is not Degraded".into()));
    assert_eq!(trouble["reason"], "WorkloadUnavailable");
    let expected = estate.lab.fill("$-z: Deployment $/app");
    assert_has(text(&trouble["message"]), &[&expected]);
    assert_has(&estate.lab.cli("status $", "").ok(), &["Degraded", &expected]);
    report(1);
    until("the trouble is over", || degraded().is_none());
}
