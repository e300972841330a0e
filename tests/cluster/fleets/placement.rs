//! A fleet removes and harms only what was named, and a restored hub takes no member back.

use super::*;

#[test]
fn a_mistake_in_the_selector_or_a_missing_member_uninstalls_nothing() {
    let mut estate = Estate::open("noneplaced", ["canary", "prod", "prod"]);
    estate.declare(app("a:1"), json!({}));
    estate.lab.ready(FLEET);
    let uids = |estate: &Estate| estate.members.each_ref().map(|member| member.uid("deploy $/app"));
    let (before, typo) = (uids(&estate), json!({"selector": {"matchLabels": {"lab": "typo"}}}));
    for placement in [typo.clone(), with(typo, json!({"unmatched": "Uninstall"}))] {
        estate.declare(app("a:1"), json!({"placement": placement}));
        let status = estate.lab.reaches(FLEET, "Ready Installed", &["0 clusters", "no longer placed"]);
        assert!(items(&status["clusters"]).iter().all(|cluster| cluster["reason"] == "Unplaced"), "{status}");
    }
    estate.declare(app("a:1"), json!({}));
    estate.lab.reaches(FLEET, "Ready Installed", &["3 clusters"]);

    estate.lab.process = None;
    let member = estate.lab.get("member $-m");
    estate.lab.merge("member $-m", json!({"metadata": {"finalizers": null}}));
    estate.lab.delete("member $-m");
    estate.lab.start();
    estate.lab.reaches(FLEET, "Ready Installed", &["2 clusters", "$-m: it is no longer placed"]);
    estate.lab.apply(with(
        estate.lab.resource("MemberCluster", "$-m", member["spec"].clone()),
        json!({"metadata": {"labels": {"tier": "prod"}}}),
    ));
    estate.lab.reaches(FLEET, "Ready Installed", &["3 clusters"]);
    assert_eq!(uids(&estate), before);
}

#[test]
fn an_older_backup_of_the_hub_takes_no_member_back() {
    let (mut estate, repository) = (Estate::open("oldhub", ["canary", "prod", ""]), Repository::start());
    let publish = |lab: &Lab, version, image| repository.publish_objects(lab, version, [deployment("app", image)]);
    let template = helm_with(&publish(&estate.lab, "1.0.0", "a:1"), json!({"version": "^1"}));
    let waves = json!({"rollout": {"waves": [wave("canary", json!({})), wave("prod", json!({"approval": "Manual"}))]}});
    let approve = |lab: &Lab| {
        lab.reaches(FLEET, "AwaitingApproval ApprovalRequired", &["wave prod"]);
        lab.cli("approve $", "").ok();
        lab.ready(FLEET);
    };
    estate.declare(template, waves);
    approve(&estate.lab);
    let resources = [FLEET, "cinst $-$-z", "cinst $-$-m"].map(|reference| estate.lab.get(reference));
    let records = estate
        .lab
        .list("secret $-sys/", "")
        .into_iter()
        .filter(|secret| text(&secret["type"]).starts_with("windlass.dev/"));
    let records = Vec::from_iter(records.map(|secret| with(secret, json!({"apiVersion": "v1", "kind": "Secret"}))));
    publish(&estate.lab, "1.1.0", "a:2");
    estate.lab.cli("retry $", "").ok();
    estate.await_images("a:2 a:1 -");
    approve(&estate.lab);

    estate.lab.process = None;
    let before = estate.members[1].get("deploy $/app")["metadata"]["generation"].take();
    for object in records.into_iter().chain(resources) {
        let server_side = json!({"metadata": {"resourceVersion": null, "managedFields": null}, "status": null});
        let patch = with(object.clone(), server_side);
        estate.lab.merge_as("windlass", &reference(&object), patch);
    }
    estate.lab.start();
    approve(&estate.lab);
    assert_eq!(estate.members[1].get("deploy $/app")["metadata"]["generation"], before);
    assert_eq!(estate.images(), "a:2 a:2 -");
}

#[test]
fn force_in_a_fleet_covers_only_the_clusters_whose_findings_were_reported() {
    let estate = Estate::open("fleetforce", ["canary", "prod", ""]);
    let release = |fields: Value, image| {
        operator(crd_of("Widget", [version("v1", true, json!({"properties": fields}))]), "app", image)
    };
    let (size, colour) = (json!({"size": {"type": "integer"}}), json!({"colour": {"type": "string"}}));
    estate.declare(release(with(size.clone(), colour), "a:1"), json!({}));
    estate.lab.ready(FLEET);
    for member in &estate.members[..2] {
        eventually(|| member.try_apply(&widget("one", json!({"colour": "red"}))));
    }
    let narrow = release(size, "a:2");
    estate.declare(narrow.clone(), json!({}));
    let refusal = estate.lab.reaches("$-$-z", "Failed UnsafeCRDChange", &["$/one"]);
    let forced = with(narrow.clone(), json!({"forceRevision": refusal["plan"]["revision"]}));
    estate.declare(forced.clone(), json!({}));
    estate.lab.reaches("$-$-m", "Failed UnsafeCRDChange", &["$/one", "remove it and set it again"]);
    assert_eq!(estate.images(), "a:2 a:1 -");

    estate.declare(narrow, json!({}));
    estate.lab.reaches("$-$-m", "Failed UnsafeCRDChange", &["accept the harm"]);
    estate.declare(forced, json!({}));
    estate.lab.ready(FLEET);
    assert_eq!(estate.images(), "a:2 a:2 -");
}

#[test]
fn an_installation_that_is_created_while_another_is_handed_over_gives_way() {
    let mut estate = Estate::open("twochildren", ["old", "", ""]);
    let proxy = Proxy::start(&estate.lab);
    estate.lab.process = None;
    estate.lab.process = Some(estate.lab.spawn("proxied", &["--no-leader-election"]));
    let (lab, member) = (&estate.lab, &estate.members[0]);
    estate.declare(app("a:1"), json!({}));
    lab.ready(FLEET);
    let (uid, trap) = (member.uid("deploy $/app"), proxy.traps.hold(&lab.fill("/controllerinstallations/$-new-")));
    let spec = json!({"template": lab.manifest("", app("a:2"))["spec"], "placement": {"clusters": ["$-z"]}});
    lab.apply(lab.resource("FleetInstallation", "$-new", spec));
    trap.await_catch();
    estate.label("$-z", json!({"tier": null}));
    lab.await_field("cinst $-$-z", "/metadata/labels/windlass.dev~1fleet", lab.fill("$-new").into());
    drop(trap);
    lab.ready("fleet $-new");
    lab.await_gone("cinst $-new-$-z");
    assert_eq!((estate.images(), member.uid("deploy $/app")), ("a:2 - -".into(), uid));
}
