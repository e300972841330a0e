//! What 0.2.0 installed is protected from today's first start on, though it has none of today's annotations.

use super::{SECOND, upgrade_windlass};
use crate::support::*;

const TEMPLATE: &str = r#"
{apiVersion: v1, kind: Secret, metadata: {name: "{{ .Release.Name }}"}, stringData: {password: {{ randAlphaNum 16 | quote }}, host: {{ quote .Chart.Version }} } }
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}"}}"#;
const NAMES: [&str; 4] = ["$-upgraded", "$-removed", "$-reset", "$-returned"];

#[test]
fn the_passwords_and_adopted_crds_of_0_2_0_stay() {
    let (mut lab, repository) = (SECOND.lab("oldata"), Repository::start());
    let [first, second] =
        ["1.0.0", "2.0.0"].map(|version| repository.publish(&lab, version, &[("templates/all.yaml", TEMPLATE)]));
    let controller = lab.spawn("kubeconfig", &["--no-leader-election"]);
    NAMES.iter().for_each(|name| drop(lab.install(name, first.clone())));
    lab.install("$-returned", second.clone());
    lab.apply(crd("Widget"));
    lab.install("$-adopter", with(inline([crd("Widget")]), json!({"adopt": true})));
    drop(controller);

    upgrade_windlass(&mut lab);
    let live = |lab: &Lab| NAMES.map(|name| lab.get(&format!("secret $/{name}")));
    let before = live(&lab);
    lab.start();
    NAMES.iter().for_each(|name| lab.await_passes(&format!("cm $/{name}")));
    assert_eq!(live(&lab), before);

    let moved = repository.publish(&lab, "3.0.0", &[("templates/all.yaml", &TEMPLATE.replace("password", "word"))]);
    lab.declare("$-upgraded", moved);
    refused(&lab, "$-upgraded", "Failed DataAtRisk", &["data.password"]);
    lab.install("$-upgraded", second);
    assert_eq!(live(&lab)[0]["data"]["host"], base64("2.0.0"));
    lab.uninstall("$-removed");
    lab.merge_as("kubectl-patch", "secret $/$-reset", json!({"data": {"password": base64("mine")}}));
    lab.await_passes("cm $/$-reset");
    lab.cli("rollback $-returned", "").ok();
    lab.ready("$-returned");
    assert_eq!(live(&lab)[3]["data"]["host"], base64("1.0.0"));
    lab.uninstall("$-adopter");
    let mut expected = before.map(|secret| secret["data"]["password"].clone());
    expected[2] = base64("mine").into();
    assert_eq!(live(&lab).map(|secret| secret["data"]["password"].clone()), expected);
    assert!(lab.exists(WIDGETS));
}

#[test]
fn a_fleet_of_0_2_0_keeps_its_release_until_a_dependency_has_a_new_version() {
    let mut shop = Shop { lab: SECOND.lab("oldneeds"), registry: Registry::start() };
    let base = ["1.0.0", "1.1.0"].map(|version| shop.bundle("$-base", version, None, vec![]));
    let (lab, app) = (&shop.lab, shop.bundle("$-app", "1.0.0", None, needs("$-base", ">=1")));
    let controller = lab.spawn("kubeconfig", &["--no-leader-election"]);
    shop.stock("$", 0, &[&base[0], &app]);
    lab.cli(&format!("join $-m --member-kubeconfig {}/kubeconfig", lab.plane.folder.display()), "").ok();
    let fleet = json!({
        "template": lab.manifest("", package(json!({"name": "$-app"})))["spec"],
        "placement": {"clusters": ["$-m"]},
        "rollout": {"waves": [{"name": "prod", "selector": {}, "approval": "Manual"}]},
    });
    lab.apply(lab.resource("FleetInstallation", "$", fleet));
    let approve = |lab: &Lab| {
        lab.reaches("fleet $", "AwaitingApproval ApprovalRequired", &["wave prod"]);
        lab.cli("approve $", "").ok();
        lab.ready("fleet $")["release"].take()
    };
    let release = approve(lab);
    drop(controller);

    upgrade_windlass(&mut shop.lab);
    shop.lab.start();
    let lab = &shop.lab;
    lab.await_passes("deploy $/$-base");
    lab.merge_as("nudge", "fleet $", json!({"spec": {"rollout": {"maxConcurrent": 2}}}));
    assert_eq!(lab.ready("fleet $")["release"], release);
    shop.stock("$", 0, &[&base[0], &base[1], &app]);
    lab.reaches("fleet $", "AwaitingApproval ApprovalRequired", &["wave prod"]);
    lab.await_passes("deploy $/$-base");
    assert_eq!(lab.get("cinst $-base-$-m")["status"]["version"], "1.0.0");
    assert_ne!(approve(lab), release);
    shop.await_version("$-base-$-m", "1.1.0");
}
