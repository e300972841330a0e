//! `import`, `render` and `plan` for fleets.

use super::*;

#[test]
fn a_plan_checks_the_data_of_every_member_and_groups_equal_plans() {
    let estate = Estate::open("fleetplan", ["canary", "prod", "prod"]);
    let (lab, a) = (&estate.lab, &estate.members[2]);
    let file = |template: Value| estate.manifest(template, json!({})).to_string();
    let plan: Value = serde_json::from_str(&lab.cli("plan -f - -o json", &file(widgets("w:1"))).ok()).unwrap();
    assert_eq!(plan["fleets"][0]["groups"], lab.filled(&json!([["$-a", "$-m", "$-z"]])));
    assert_eq!(lab.list("secret $-sys/", "windlass.dev/fleet"), [Value::Null; 0]);
    estate.declare(widgets("w:1"), json!({}));
    assert_eq!(lab.ready(FLEET)["release"], plan["fleets"][0]["release"]);
    assert_has(&lab.cli("plan -f - --detailed-exitcode", &file(widgets("w:1"))).ok(), &["No changes."]);

    a.apply(widget("one", json!({"colour": "red"})));
    let colourless = operator(crd_of("Widget", [version("v1", true, json!({}))]), "app", "w:2");
    let shown =
        lab.cli("plan -f -", &file(colourless)).fails("fleetplan-fleetplan-a would be refused (UnsafeCRDChange)");
    let (passing, refused) = shown.split_once(&lab.fill("On $-a [(rest)]:")).expect(&shown);
    assert_has(passing, &[&lab.fill("On $-z [canary], $-m [(rest)]:"), "w:2"]);
    assert_has(refused, &["spec.colour"]);
    assert_eq!(estate.images(), "w:1 w:1 w:1");
}

#[test]
fn an_imported_fleet_renders_for_a_chosen_cluster() {
    let cli = |line: &str, input: &str| run(windlass().args(line.split(' ')), input);
    let imported = cli("import app -f - -n apps --fleet tier=edge", &stream([deployment("app", "a:1")])).ok();
    let mut objects = documents(&imported);
    assert_eq!(objects[1]["spec"]["placement"], json!({"selector": {"matchLabels": {"tier": "edge"}}}));
    let patch = json!({"target": {"kind": "Deployment"}, "merge": {"spec": {"replicas": 7}}});
    objects[1]["spec"]["overrides"] = json!([{"selector": {"matchLabels": {"size": "large"}}, "patches": [patch]}]);
    for (name, size) in [("big", "large"), ("tiny", "small")] {
        let member = json!({"metadata": {"labels": {"tier": "edge", "size": size}}, "spec": {"kubeconfigSecret": {"name": name}}});
        objects.push(with(object("windlass.dev/v1", "MemberCluster", name), member));
    }
    let has_patch =
        |flags: &str| cli(&format!("render -f -{flags}"), &stream(objects.clone())).ok().contains("replicas: 7");
    assert_eq!([" --cluster big", " --cluster tiny", ""].map(has_patch), [true, false, false]);
}

#[test]
fn a_name_that_an_installation_and_a_fleet_share_needs_its_kind() {
    let lab = Lab::new("namesakes");
    lab.install("$", app("a:1"));
    lab.install("$", app("a:2"));
    declare(&lab, app("f:1"), json!({"placement": {"clusters": []}}));
    lab.ready(FLEET);
    let specs = || ["cinst $", FLEET].map(|reference| lab.get(reference)["spec"].take());
    let before = specs();
    for command in ["status", "approve", "history", "rollback", "unpin", "suspend", "resume", "retry", "undelete"] {
        lab.cli(&format!("{command} $"), "").fails("use installation/namesakes or fleet/namesakes");
    }
    lab.cli("uninstall $ --yes", "").fails("use installation/namesakes or fleet/namesakes");
    lab.cli("suspend catalog/$", "").fails("use NAME, installation/NAME or fleet/NAME");
    assert_eq!(specs(), before);

    assert_has(&lab.cli("status fleet/$ --wait", "").ok(), &["Target      release "]);
    lab.cli("status fleet/$ --notes", "").fails("is a fleet");
    assert_has(&lab.cli("suspend fleet/$", "").ok(), &["`windlass resume fleet/namesakes`"]);
    lab.cli("rollback installation/$", "").ok();
    let [installation, fleet] = specs();
    assert_eq!([&installation["suspend"], &fleet["suspend"]], [&Value::Null, &json!(true)]);
    assert!(installation["pinRevision"].is_string() && fleet["pinRelease"].is_null());
    lab.cli("uninstall fleet/$ --yes", "").ok();
    lab.cli("status fleet/$", "").fails("there is no fleet named namesakes");
    lab.cli("status $ --wait", "").ok();
}

#[test]
fn a_fleet_without_its_source_has_the_metrics_that_its_alert_reads() {
    let lab = Lab::new("sourceless");
    declare(&lab, json!({"sources": [{"configMap": {"name": "missing"}}]}), json!({}));
    lab.reaches(FLEET, "Pending SourceUnavailable", &[]);
    for series in [r#"phase{name="$",phase="Pending"}"#, r#"reason{name="$",reason="SourceUnavailable"}"#] {
        until(series, || lab.metric(&format!("windlass_fleet_{series}")) == 1.0);
    }
}

#[test]
fn a_new_fleet_is_planned_after_the_new_fleet_that_it_requires() {
    let (lab, _, _planes) = shared_hub("twofleets");
    let fleet = |name: &str, template: Value| {
        let spec = json!({"template": lab.manifest("", template)["spec"], "placement": {"clusters": ["$-a"]}});
        lab.resource("FleetInstallation", name, spec)
    };
    let top = fleet("$-top", with(app("a:1"), json!({"requires": [{"installation": "$-base"}]})));
    lab.cli("plan -f -", &top.to_string()).fails("which is not installed");
    let both = stream([top, fleet("$-base", inline([blank("base")]))]);
    assert_has(&lab.cli("plan -f -", &both).ok(), &["Deployment twofleets/app", "ConfigMap twofleets/base"]);
}

#[test]
fn a_member_that_has_left_its_fleet_is_ejected_to_helm_in_its_own_cluster() {
    let (estate, repository) = (Estate::open("fleeteject", ["canary", "", ""]), Repository::start());
    let (lab, member) = (&estate.lab, &estate.members[0]);
    estate.declare(publish(lab, &repository, "1.0.0", "a:1"), json!({}));
    lab.ready(FLEET);
    lab.cli("eject $-$-z", "").fails("would create fleeteject-fleeteject-z again");
    estate.label("$-z", json!({"tier": null}));
    until("the fleet has let go", || lab.cli("eject $-$-z", "").code == 0);
    let records = [member.list("secret $/", "owner=helm"), lab.list("secret", "owner=helm,name=$")];
    assert_eq!((records.map(|all| all.len()), estate.images()), ([1, 0], "a:1 - -".into()));
}

#[test]
fn status_shows_the_fleets_by_clusters_and_all_that_one_member_runs() {
    let estate = Estate::open("grid", ["canary", "prod", ""]);
    let (lab, waves) = (&estate.lab, json!([wave("canary", json!({})), wave("prod", json!({"approval": "Manual"}))]));
    estate.declare(with(app("a:1"), json!({"version": "1.0.0"})), json!({}));
    lab.ready(FLEET);
    estate.declare(with(app("a:2"), json!({"version": "2.0.0"})), json!({"rollout": {"waves": waves}}));
    lab.reaches(FLEET, "AwaitingApproval ApprovalRequired", &[]);
    lab.install("$-alone", with(inline([config_map("alone", json!({}))]), json!({"cluster": "$-m"})));

    let grid: Value = serde_json::from_str(&lab.cli("status --grid -o json", "").ok()).unwrap();
    let version = |cluster: &str| {
        let row = items(&grid["clusters"]).iter().find(|row| row["name"] == lab.fill(cluster)).unwrap();
        row["fleets"]["grid"]["version"].clone()
    };
    assert_eq!(CLUSTERS.map(version), [json!("2.0.0"), json!("1.0.0"), Value::Null]);
    assert_has(&lab.cli("status --grid", "").ok(), &["CLUSTER", "grid-m", "1.0.0 (Behind)"]);
    let shown = lab.cli("status --cluster $-m", "").ok();
    assert_has(&shown, &["Connected", "Token ends", "grid-grid-m", "grid-alone", "its wave waits for approval"]);
    assert!(!shown.contains("grid-z"), "{shown}");
    lab.cli("status --cluster $-nowhere", "").fails("there is no MemberCluster");
}
