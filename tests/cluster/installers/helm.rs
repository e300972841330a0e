//! `plan --from-helm`, held against the real `helm upgrade`.

use super::*;

fn line(repository: &Repository, more: &str) -> String {
    format!("plan --from-helm $/app --repository {} --version 2.0.0{more}", repository.address())
}

#[test]
fn the_plan_is_what_helm_then_does_whichever_way_it_applies() {
    // No other test's Helm may be in the audit log.
    let plane = Plane::bare();
    for (id, flag) in [("helmssa", "--server-side=true"), ("helmcsa", "--server-side=false")] {
        let (lab, repository) = (lab_on(plane.clone(), id), Repository::start());
        let kept = with(
            config_map("kept", json!({})),
            json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}),
        );
        let variables = json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "a:1", "env": [{"name": "OLD"}]}]}}}});
        let same = [service("app", 80), secret("login", json!({"user": "somebody"}))];
        let old = [with(deployment("app", "a:1"), variables), config_map("gone", json!({})), kept];
        let hooks = [hook(job("after", "j:1"), "post-upgrade", None), hook(job("before", "j:1"), "pre-upgrade", None)];
        let new =
            [deployment("app", "a:1"), config_map("new", json!({})), hook(job("setup", "j:1"), "pre-install", None)];
        for (version, crds, objects) in [
            ("1.0.0", vec![colourless()], stream(same.iter().chain(&old).cloned())),
            ("2.0.0", vec![crd("Widget"), crd("Gadget")], stream(same.iter().chain(&new).chain(&hooks).cloned())),
        ] {
            repository.publish(&lab, version, &[("crds/all.yaml", &stream(crds)), ("templates/all.yaml", &objects)]);
        }
        helm(&lab, &format!("install app 1.0.0.tgz {flag}")).ok();

        let plan = first_plan(&lab.cli(&line(&repository, " -o json"), "").ok());
        let crds = ["gadgets", "widgets"].map(|name| format!("Keep CustomResourceDefinition {name}.{id}.test"));
        let expected = ["Hook Job before", "Create ConfigMap new", "Update Deployment app", &crds[0], &crds[1]];
        assert_eq!(
            step_lines(&plan),
            [&expected[..], &["Delete ConfigMap gone", "Keep ConfigMap kept", "Hook Job after"]].concat()
        );
        assert_has(&plan["findings"].to_string(), &["the cluster lacks it", "lacks field spec.colour of v1"]);
        assert_eq!(
            step_lines(&first_plan(&lab.cli_as_reader(&line(&repository, " -o json"), "").ok())),
            step_lines(&plan)
        );
        assert_helm_does(&lab.plane, &plan, id, || helm(&lab, "upgrade app 2.0.0.tgz"));
    }
}

#[test]
fn a_crd_that_is_dropped_or_loses_a_field_fails_the_plan_and_helm_does_erase_that() {
    for (id, crds, finding, after) in [
        ("helmdrop", vec![], "deleting it erases 1 widgets.helmdrop.test (helmdrop/one)", Value::Null),
        ("helmlose", vec![colourless()], "spec.colour: the field would be lost", json!({"size": 1})),
    ] {
        let (lab, repository) = (lab(id), Repository::start());
        repository.publish_objects(&lab, "1.0.0", [crd("Widget"), blank("a")]);
        repository.publish_objects(&lab, "2.0.0", crds.into_iter().chain([blank("a")]));
        helm(&lab, "install app 1.0.0.tgz").ok();
        assert_eq!(lab.cli(&line(&repository, " --detailed-exitcode"), "").code, 3, "no object is harmed yet");
        add_widget(&lab);
        assert_has(&lab.cli(&line(&repository, ""), "").fails("is not safe with Helm"), &["1.0.0 -> 2.0.0", finding]);
        lab.cli_as_reader(&line(&repository, ""), "").fails(finding);
        helm(&lab, "upgrade app 2.0.0.tgz").ok();
        until("it is erased", || lab.get(WIDGET)["spec"] == after);
    }
}

#[test]
fn what_stops_helm_fails_the_plan() {
    let renamed = with(
        deployment("app", "a:1"),
        json!({"spec": {"selector": {"matchLabels": {"app": "other"}}, "template": {"metadata": {"labels": {"app": "other"}}}}}),
    );
    let stored_elsewhere = crd_of("Widget", [version("v2", true, sized())]);
    for (id, new, complaint, helms) in [
        ("helmfixed", vec![renamed], "stop halfway, at Deployment helmfixed/app", "immutable"),
        ("helmheld", vec![deployment("app", "a:2")], "conflict with \"kubectl-set\"", "conflict"),
        ("helmtheirs", vec![blank("theirs")], "lacks this release's marks", "invalid ownership metadata"),
        ("helmstored", vec![stored_elsewhere], "among its storedVersions", "storedVersions"),
        (
            "helmkind",
            vec![crd("Gadget"), object("$.test/v1", "Gadget", "one")],
            "has no Gadget in",
            "no matches for kind",
        ),
    ] {
        let (lab, repository) = (lab(id), Repository::start());
        repository.publish_objects(&lab, "1.0.0", [crd("Widget"), deployment("app", "a:1")]);
        repository.publish_objects(&lab, "2.0.0", new);
        helm(&lab, "install app 1.0.0.tgz").ok();
        lab.apply(blank("$/theirs"));
        if id == "helmheld" {
            lab.kubectl("-n $ set image deploy/app app=a:hotfix", "").ok();
        }
        lab.cli(&line(&repository, ""), "").fails(complaint);
        helm(&lab, "upgrade app 2.0.0.tgz").fails(helms);
    }
}

#[test]
fn values_are_kept_only_if_none_are_given_and_secret_ones_are_hidden() {
    let (lab, repository) = (lab("helmvalues"), Repository::start());
    let uses = r#"{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {dsn: "db://{{ .Values.dsn }}", pin: {{ randAlpha 12 }} } }
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: uses}, data: {size: "{{ .Values.size }}-{{ .Chart.Version }}", hash: {{ print .Values.dsn .Chart.Version | sha256sum | quote }} } }"#;
    ["1.0.0", "2.0.0"]
        .iter()
        .for_each(|version| drop(repository.publish(&lab, version, &[("templates/a.yaml", uses)])));
    lab.cli(&line(&repository, ""), "").fails("Helm has no release app in namespace helmvalues");
    helm(&lab, "install app 1.0.0.tgz --set size=3,dsn=hunter2hunter2").ok();

    let shown = lab.cli(&line(&repository, ""), "").ok();
    assert_has(
        &shown,
        &["\"3-1.0.0\" -> \"3-2.0.0\"", "data.hash: \"(hidden)\"", "the chart makes up new values for pin"],
    );
    assert!(!shown.contains("hunter2"), "{shown}");
    let replaced = lab.cli(&line(&repository, " --set dsn=x"), "");
    assert_has(&replaced.stderr, &["Helm drops the release's other values, such as size"]);
    assert_has(&replaced.ok(), &["\"3-1.0.0\" -> \"-2.0.0\""]);

    let added = json!({"repositories": [{"name": "mine", "url": repository.address()}]});
    let mut command = lab.client_command();
    command.env("HELM_REPOSITORY_CONFIG", lab.write("repositories.yaml", added.to_string()));
    assert_has(
        &run(command.args(["plan", "--from-helm", "helmvalues/app", "--version", "^2"]), "").ok(),
        &["-> 2.0.0"],
    );
}

#[test]
fn a_kept_object_goes_with_its_crd_and_a_claim_with_the_resource_that_owns_it() {
    let (lab, repository) = (lab("helmowned"), Repository::start());
    let kept =
        with(widget("kept", json!({})), json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    repository.publish_objects(&lab, "1.0.0", [crd("Widget")]);
    repository.publish_objects(&lab, "1.1.0", [crd("Widget"), kept.clone(), widget("db", json!({}))]);
    repository.publish_objects(&lab, "2.0.0", [crd("Widget"), kept]);
    repository.publish_objects(&lab, "3.0.0", [blank("a")]);
    helm(&lab, "install app 1.0.0.tgz").ok();
    until("Helm knows the kind", || helm(&lab, "upgrade app 1.1.0.tgz").code == 0);
    let plan = |version: &str| lab.cli(&line(&repository, "").replace("2.0.0", version), "");
    plan("3.0.0").fails("deleting it erases 1 widgets");
    plan("2.0.0").ok();
    let owner =
        json!({"apiVersion": "$.test/v1", "kind": "Widget", "name": "db", "uid": lab.uid("widgets.$.test/v1 $/db")});
    let claim = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    lab.apply(with(object("v1", "PersistentVolumeClaim", "$/data"), claim));
    plan("2.0.0").fails("it owns data");
}

#[test]
fn a_plan_for_helm_or_for_an_installation_warns_of_a_value_that_the_chart_does_not_know() {
    let (lab, repository) = (Lab::new("unknownvalue"), Repository::start());
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {size: '{{ .Values.size }}'}}";
    let files = [("values.yaml", "size: 1"), ("templates/all.yaml", template)];
    let spec = ["1.0.0", "2.0.0"].map(|version| repository.publish(&lab, version, &files))[1].clone();
    let warning = "the chart does not know the value sise; did you mean size?";
    let plan = |values: Value| {
        lab.cli("plan -f -", &lab.manifest("$", helm_with(&spec, json!({"values": values}))).to_string()).stderr
    };
    assert_has(&plan(json!({"sise": 2})), &[warning]);
    assert_eq!(plan(json!({"size": 2})), "");
    helm(&lab, "install app 1.0.0.tgz --create-namespace").ok();
    assert_has(&lab.cli(&line(&repository, " --values - -o json"), "sise: 2").ok(), &["\"warnings\"", warning]);
}
