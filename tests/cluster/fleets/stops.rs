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
