//! What a chart's templates see, and that a revision is rendered once.

use super::*;

fn observer() -> String {
    probe(&[
        ("upgrade", ".Release.IsUpgrade"),
        ("release", ".Release.Name"),
        ("kubernetes", ".Capabilities.KubeVersion.Version"),
        ("gadgets", r#".Capabilities.APIVersions.Has "$.test/v1/Gadget""#),
        ("found", r#"lookup "v1" "ConfigMap" "$" "planted" | dig "data" "place" "nothing""#),
    ])
}

fn plant(api: &Api, place: &str) {
    api.apply(object("v1", "Namespace", "$"));
    api.apply(config_map("$/planted", json!({"place": place})));
}

#[test]
fn templates_see_the_cluster_and_whether_a_revision_has_been_applied() {
    let (lab, repository) = (Lab::new("sees"), Repository::start());
    let spec = repository.publish(
        &lab,
        "1.0.0",
        &[("templates/seen.yaml", &observer()), ("templates/NOTES.txt", "Welcome to {{ .Release.Name }}.\n")],
    );
    let status = lab.install("$", spec.clone());
    let kubernetes = &lab.plane.request("GET", "/version", "", &Value::Null).unwrap()["gitVersion"];
    let seen = json!({"upgrade": "false", "release": "sees", "kubernetes": kubernetes, "gadgets": "false", "found": "nothing"});
    assert_eq!(lab.get("cm $/seen")["data"], seen);
    assert_eq!([&status["version"], &status["sources"][0]["version"]], ["1.0.0"; 2]);
    assert_eq!(lab.cli("status $ --notes", "").ok(), "Welcome to sees.\n");

    plant(&lab, "home");
    lab.declare("$", with(spec, json!({"rerender": "1", "requires": [{"crd": "gadgets.$.test"}]})));
    lab.reaches("$", "Pending RequirementMissing", &["gadgets"]);
    lab.install("$-gadgets", inline([crd("Gadget")]));
    lab.ready("$");
    assert_eq!(
        lab.get("cm $/seen")["data"],
        with(seen, json!({"upgrade": "true", "gadgets": "true", "found": "home"}))
    );
}

#[test]
fn the_crds_of_a_chart_and_its_enabled_subcharts_are_among_its_capabilities_and_are_upgraded() {
    let (lab, repository) = (Lab::new("owncrds"), Repository::start());
    let seen = probe(&[
        ("widgets", r#".Capabilities.APIVersions.Has "$.test/v1/Widget""#),
        ("gadgets", r#".Capabilities.APIVersions.Has "$.test/v1/Gadget""#),
        ("found", r#"lookup "$.test/v1" "Widget" "$" "one" | empty"#),
    ]);
    let publish = |version: &str, widgets: Value| {
        let description = format!(
            "{{apiVersion: v2, name: widgets, version: {version}, dependencies: [{{name: extra, version: 1.0.0, condition: extra.enabled}}]}}"
        );
        repository.publish(
            &lab,
            version,
            &[
                ("Chart.yaml", &description),
                ("values.yaml", "extra: {enabled: false}"),
                ("crds/widgets.yaml", &stream([widgets])),
                ("charts/extra/Chart.yaml", "{apiVersion: v2, name: extra, version: 1.0.0}"),
                ("charts/extra/crds/gadgets.yaml", &stream([crd("Gadget")])),
                ("templates/seen.yaml", &seen),
            ],
        )
    };
    let first = publish("1.0.0", crd("Widget"));
    let offline = documents(&lab.cli("render -f -", &lab.manifest("$", first.clone()).to_string()).ok());
    lab.install("$", first);
    let expected = json!({"widgets": "true", "gadgets": "false", "found": "true"});
    assert_eq!(lab.get("cm $/seen")["data"], expected);
    assert_eq!(offline.iter().find(|object| object["kind"] == "ConfigMap").unwrap()["data"], expected);

    lab.apply(widget("one", json!({"colour": "red"})));
    lab.declare(
        "$",
        publish("2.0.0", crd_of("Widget", [version("v1", true, json!({"properties": {"size": {"type": "integer"}}}))])),
    );
    lab.reaches("$", "Failed UnsafeCRDChange", &["spec.colour"]);
}

#[test]
fn what_a_crds_folder_holds_is_installed_whatever_hook_it_is_annotated_as() {
    let (lab, repository) = (Lab::new("crdinstall"), Repository::start());
    let [widgets, gadgets] = ["Widget", "Gadget"].map(|kind| hook(crd(kind), "crd-install", None));
    let files = [
        ("crds/all.yaml", &*stream([widgets.clone(), hook(crd("Gizmo"), "post-delete", None)])),
        ("templates/crds.yaml", &stream([widgets, gadgets])),
    ];
    let spec = repository.publish(&lab, "1.0.0", &files);
    let present = || ["widgets", "gadgets", "gizmos"].map(|plural| lab.exists(&format!("crd {plural}.$.test")));
    lab.install("$", spec);
    let ours = present();
    lab.uninstall("$");
    assert_eq!(present(), [false; 3]);
    helm(&lab, "install $ 1.0.0.tgz").ok();
    assert_eq!([ours, present()], [[true, false, true]; 2]);
}

#[test]
fn of_a_crd_that_several_crds_folders_hold_the_one_that_helm_takes_is_installed() {
    let (lab, repository) = (Lab::new("crdtwice"), Repository::start());
    let from = |chart: &str, kind: &str| with(crd(kind), json!({"metadata": {"labels": {"from": chart}}}));
    let description = "{apiVersion: v2, name: widgets, version: 1.0.0, dependencies: [{name: z, version: 1.0.0}, {name: a, version: 1.0.0}]}";
    let files = [
        ("Chart.yaml", description),
        ("crds/all.yaml", &stream([from("top", "Widget")])),
        ("charts/z/Chart.yaml", "{apiVersion: v2, name: z, version: 1.0.0}"),
        ("charts/z/crds/all.yaml", &stream([from("z", "Widget"), from("z", "Gadget")])),
        ("charts/a/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"),
        ("charts/a/crds/all.yaml", &stream([with(from("a", "Gadget"), json!({"metadata": {"namespace": "stray"}}))])),
    ];
    let origins = || [WIDGETS, "crd gadgets.$.test"].map(|crd| lab.get(crd)["metadata"]["labels"]["from"].take());
    lab.install("$", repository.publish(&lab, "1.0.0", &files));
    let ours = origins();
    lab.uninstall("$");
    helm(&lab, "install $ 1.0.0.tgz").ok();
    assert_eq!(ours, origins());
    assert_eq!(ours, ["z", "a"]);
}

#[test]
fn on_a_member_templates_see_the_member_and_the_fleets_name() {
    let (hub, repository) = (Lab::on(Plane::noisy(), "seesmember"), Repository::start());
    let member = Api { plane: Plane::main(), id: hub.id.clone() };
    hub.apply(secret("$-sys/far", json!({"value": member.plane.kubeconfig.to_string()})));
    hub.apply(hub.resource("MemberCluster", "$-far", json!({"kubeconfigSecret": {"name": "far"}})));
    plant(&hub, "hub");
    plant(&member, "member");
    member.apply(crd("Gadget"));
    let template = with(
        repository.publish(&hub, "1.0.0", &[("templates/seen.yaml", &observer())]),
        json!({"namespace": "$", "requires": [{"crd": "gadgets.$.test"}]}),
    );
    hub.apply(hub.resource(
        "FleetInstallation",
        "$",
        json!({"template": template, "placement": {"clusters": ["$-far"]}}),
    ));
    hub.ready("fleet $");
    let seen = &member.get("cm $/seen")["data"];
    assert_eq!(
        [&seen["found"], &seen["gadgets"], &seen["release"], &seen["upgrade"]],
        ["member", "true", "seesmember", "false"]
    );
}

#[test]
fn lookup_and_values_have_only_the_rights_of_the_account() {
    let (lab, repository) = (Lab::new("seesscoped"), Repository::start());
    plant(&lab, "own");
    lab.apply(object("v1", "ServiceAccount", "$/installer"));
    lab.apply(role("$/installer", json!([rule("", &["configmaps"], &["*"])])));
    lab.apply(binding("$/installer", "Role", "installer", "$/installer"));
    lab.apply(secret("$-sys/vault", json!({"values.yaml": "a: b"})));
    let scoped = |spec: Value| with(spec, json!({"serviceAccount": {"namespace": "$", "name": "installer"}}));
    let honest = scoped(repository.publish(&lab, "1.0.0", &[("templates/seen.yaml", &observer())]));
    lab.install("$", honest.clone());
    let before = lab.get("cm $/seen")["data"].clone();
    assert_eq!(before["found"], "own");

    let prying = probe(&[("loot", r#"lookup "v1" "Secret" "$-sys" "vault" | toJson"#)]);
    lab.declare("$", scoped(repository.publish(&lab, "2.0.0", &[("templates/seen.yaml", &prying)])));
    lab.reaches("$", "Upgrading Forbidden", &["lookup", "$:installer", "vault"]);
    for fields in [json!({"valuesFrom": [{"secret": {"name": "vault"}}]}), json!({"secret": "vault"})] {
        lab.declare("$", helm_with(&honest, fields));
        lab.reaches("$", "Upgrading Forbidden", &["cannot get secrets \"vault\""]);
    }
    assert_eq!(lab.get("cm $/seen")["data"], before);
}

#[test]
fn random_values_stay_through_an_approval_a_repair_a_restart_and_a_rollback() {
    let (mut lab, repository) = (Lab::new("random"), Repository::start());
    let manual = |version: &str, lab: &Lab| {
        with(repository.publish(lab, version, &[("templates/all.yaml", RANDOM)]), json!({"approval": "Manual"}))
    };
    let first = manual("1.0.0", &lab);
    let planned: Value =
        serde_json::from_str(&lab.cli("plan -o json -f -", &lab.manifest("$", first.clone()).to_string()).ok())
            .unwrap();
    let revision = &planned["installations"][0]["revision"];
    assert_eq!(&lab.install("$", with(first, json!({"approvedRevision": revision})))["revision"], revision);
    let original = password(&lab);
    lab.start();
    lab.delete("secret $/login");
    assert_eq!(password(&lab), original);

    // What was shown is applied, even after a restart and with the repository gone.
    let second = manual("2.0.0", &lab);
    lab.declare("$", second);
    lab.reaches("$", "AwaitingApproval ApprovalRequired", &[]);
    let checksum =
        |lab: &Lab| lab.get("deploy $/app")["spec"]["template"]["metadata"]["annotations"]["checksum"].take();
    let before = checksum(&lab);
    repository.files.lock().clear();
    lab.start();
    lab.cli("approve $", "").ok();
    lab.ready("$");
    assert_eq!((checksum(&lab), lab.image("$/app").as_str()), (before, "a:2.0.0"));
    assert_eq!(password(&lab), original);

    lab.cli("rollback $", "").ok();
    lab.ready("$");
    assert_eq!((password(&lab), lab.image("$/app").as_str()), (original, "a:1.0.0"));
    lab.uninstall("$");
    lab.assert_clean("$");
}

#[test]
fn a_repair_does_not_generate_values_anew_when_the_stored_revision_is_lost() {
    let (lab, repository) = (Lab::new("randomlost"), Repository::start());
    lab.install("$", repository.publish(&lab, "1.0.0", &[("templates/all.yaml", RANDOM)]));
    let original = password(&lab);
    lab.send("DELETE", "secret $-sys/", "?labelSelector=windlass.dev/revision", "json", &Value::Null).unwrap();
    lab.delete("deploy $/app");
    until("it is back", || lab.exists("deploy $/app"));
    lab.ready("$");
    assert_eq!(password(&lab), original);
}

#[test]
fn a_render_for_an_install_that_was_overtaken_is_not_used_for_an_upgrade() {
    let (lab, repository) = (Lab::new("overtaken"), Repository::start());
    let app = stream([deployment("app", "{{ .Values.image }}")]);
    let spec = repository.publish(&lab, "1.0.0", &[("templates/seen.yaml", &observer()), ("templates/app.yaml", &app)]);
    let with_image = |image: &str| helm_with(&spec, json!({"values": {"image": image}}));
    lab.declare("$", with_image("broken"));
    lab.reaches("$", "Installing Progressing", &["Deployment $/app"]);
    lab.install("$", with_image("a:1"));
    lab.declare("$", with_image("broken"));
    lab.await_field("cm $/seen", "/data/upgrade", json!("true"));
}
