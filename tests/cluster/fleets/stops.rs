//! A stepped upgrade of a fleet.

use super::*;

#[test]
fn each_wave_walks_the_whole_path_that_the_first_did() {
    let (mut estate, repository) = (Estate::open("fleetsteps", ["canary", "prod", ""]), Repository::start());
    let add = |lab: &Lab, version: &str| {
        helm_with(
            &publish(lab, &repository, version, &format!("a:{version}")),
            json!({"steps": "Minor", "interval": "1s"}),
        )
    };
    let [first, _, _, last] = ["1.0.0", "1.1.0", "1.2.0", "1.3.0"].map(|version| add(&estate.lab, version));
    estate.declare(first, json!({}));
    estate.lab.ready(FLEET);
    let waves = json!({"rollout": {"waves": [wave("canary", json!({})), wave("prod", json!({"approval": "Manual"}))]}});
    let planned = estate.manifest(last.clone(), waves.clone()).to_string();
    assert_has(&estate.lab.cli("plan -f -", &planned).ok(), &["Path: 1.1.0 -> 1.2.0 -> 1.3.0"]);

    estate.declare(last, waves);
    let release = estate.lab.reaches(FLEET, "AwaitingApproval ApprovalRequired", &[])["release"].clone();
    assert_eq!(estate.images(), "a:1.3.0 a:1.0.0 -");
    add(&estate.lab, "1.1.5");
    add(&estate.lab, "2.0.0");
    estate.lab.await_field(FLEET, "/status/available", "2.0.0".into());
    repository.files.lock().clear();
    estate.lab.start();
    estate.lab.cli("approve $", "").ok();
    assert_eq!(estate.lab.ready(FLEET)["release"], release);
    for name in ["$-$-z", "$-$-m"] {
        let status = estate.lab.ready(name);
        let walked = Vec::from_iter(items(&status["history"]).iter().map(|past| text(&past["version"])));
        assert_eq!(walked, ["1.3.0", "1.2.0", "1.1.0", "1.0.0"]);
    }
}

#[test]
fn a_halt_keeps_a_cluster_at_the_stop_that_it_has_begun() {
    let (estate, repository) = (Estate::open("fleetpause", ["prod", "prod", ""]), Repository::start());
    let add =
        |(version, image)| helm_with(&publish(&estate.lab, &repository, version, image), json!({"steps": "Minor"}));
    let [first, _, last] = [("1.0.0", "a:1"), ("1.1.0", "a:2"), ("1.2.0", "a:3")].map(add);
    let rollout = json!({"rollout": {"maxConcurrent": 2, "waves": []}});
    estate.declare(first, rollout.clone());
    estate.lab.ready(FLEET);
    let [quick, slow, _] = &estate.members;
    [quick, slow].iter().for_each(|member| drop(member.merge_as("test", "deploy $/app", held(json!({})))));
    estate.declare(with(last, json!({"version": "last"})), rollout);
    estate.await_images("a:2 a:2 -");
    estate.lab.merge_as("admin", "cinst $-$-z", json!({"spec": {"timeout": "1s"}}));
    estate.lab.reaches(FLEET, "Failed RolloutHalted", &[]);
    estate.lab.await_field("cinst $-$-m", "/spec/sources/0/helm/version", "1.1.0".into());
    let_run(slow, "deploy $/app");
    assert_eq!(estate.lab.ready("$-$-m")["version"], "1.1.0");
    estate.assert_stays("Failed RolloutHalted", "a:2 a:2 -");

    estate.lab.merge_as("admin", "cinst $-$-z", json!({"spec": {"timeout": null}}));
    let_run(quick, "deploy $/app");
    estate.await_images("a:3 a:3 -");
    estate.lab.ready(FLEET);
    let status = estate.lab.ready("$-$-m");
    assert_eq!(
        Vec::from_iter(items(&status["history"]).iter().map(|past| &past["version"])),
        ["last", "1.1.0", "1.0.0"]
    );
}

#[test]
fn a_release_that_helm_has_installed_in_a_member_is_stepped_from() {
    let (estate, repository) = (Estate::open("fleethelmstep", ["canary", "", ""]), Repository::start());
    let add = |version| publish(&estate.lab, &repository, version, &format!("a:{version}"));
    let [_, _, last] = ["1.0.0", "1.1.0", "1.2.0"].map(add);
    let mut helm = estate.members[0].plane.command("helm");
    helm.current_dir(&estate.lab.folder);
    run(helm.args("install fleethelmstep 1.0.0.tgz --namespace fleethelmstep --create-namespace".split(' ')), "").ok();
    estate.declare(with(helm_with(&last, json!({"steps": "Minor"})), json!({"adopt": true})), json!({}));
    estate.await_images("a:1.2.0 - -");
    let status = estate.lab.ready("$-$-z");
    assert_eq!(Vec::from_iter(items(&status["history"]).iter().map(|past| &past["version"])), ["1.2.0", "1.1.0"]);
    estate.lab.ready(FLEET);
}

#[test]
fn a_target_that_was_published_just_now_gives_the_release_that_its_plan_named() {
    let (estate, repository) = (Estate::open("fleetfresh", ["canary", "", ""]), Repository::start());
    let add = |version| helm_with(&publish(&estate.lab, &repository, version, "a:1"), json!({"steps": "Minor"}));
    estate.declare(add("1.0.0"), json!({}));
    estate.lab.ready(FLEET);
    let [_, last] = ["1.1.0", "1.2.0"].map(add);
    let plan = estate.lab.cli("plan -f - -o json", &estate.manifest(last.clone(), json!({})).to_string()).ok();
    estate.declare(last, json!({}));
    let status = estate.lab.ready(FLEET);
    assert_eq!(status["release"], serde_json::from_str::<Value>(&plan).unwrap()["fleets"][0]["release"]);
    assert_eq!(items(&status["history"]).len(), 2);
}
