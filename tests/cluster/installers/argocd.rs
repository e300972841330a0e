//! Plans for Applications. The sweeps hold them against Argo CD's real controller.

use super::*;

/// It runs in the lab's folder, which stands for the checkout. `%` stands for a dollar sign.
fn plan(lab: &Lab, application: &Value) -> Ran {
    let mut command = lab.client_command();
    command.current_dir(&lab.folder).args(["plan", "-f", "-", "-o", "json"]);
    run(&mut command, lab.fill(&application.to_string()).replace('%', "$"))
}

#[test]
fn values_files_inline_values_and_parameters_count_in_that_order_and_lookup_finds_nothing() {
    let (lab, repository) = (lab("argovalues"), Repository::start());
    repository.publish(&lab, "1.0.0", &[("templates/seen.yaml", SEEN), ("ha.yaml", "{a: chart, b: chart}")]);
    lab.write("git/values.yaml", "{b: git, c: git, d: git}");
    lab.write("git/more/extra.yaml", stream([blank("extra")]));
    let parameters = json!([
        {"name": "e", "value": "1", "forceString": true},
        {"name": "d", "value": "%ARGOCD_APP_NAME,x"},
        {"name": "e", "value": "2"},
    ]);
    let helm = json!({
        "releaseName": "other",
        "valueFiles": ["ha.yaml", "%values/git/values.yaml"],
        "values": "ignored: true",
        "valuesObject": {"c": "inline", "d": "inline"},
        "parameters": parameters,
    });
    let chart = json!({"repoURL": repository.address(), "chart": "widgets", "targetRevision": "1.*", "helm": helm});
    let with_git = |git: Value| {
        let git = with(json!({"repoURL": "https://git.test/a", "ref": "values"}), git);
        application(&repository, "", json!({"source": null, "sources": [chart, git]}))
    };
    let found = first_plan(&plan(&lab, &with_git(json!({"path": "git/more"}))).ok());
    assert_eq!(planned_values(&found), json!({"a": "chart", "b": "git", "c": "inline", "d": "app,x", "e": "1"}));
    assert_eq!(["data.release", "data.found"].map(|path| planned(&found, "seen", path)), ["argovalues/other", "false"]);
    assert_eq!(step_lines(&found), ["Create ConfigMap extra", "Create ConfigMap seen"]);

    plan(&lab, &with_git(json!({"path": "../"}))).fails("cannot follow spec.sources[1].path");
    plan(&lab, &with_git(json!({"plugin": {}}))).fails("cannot follow spec.sources[1].plugin");
    std::fs::remove_file(lab.folder.path().join("git/values.yaml")).unwrap();
    plan(&lab, &with_git(json!({}))).fails("cannot follow spec.sources[0].helm.valueFiles[1]");
}

#[test]
fn a_sync_writes_a_crds_folder_and_prunes_only_what_it_tracks() {
    let (lab, repository) = (lab("argocrds"), Repository::start());
    repository.publish(
        &lab,
        "2.0.0",
        &[("crds/all.yaml", &stream([colourless()])), ("templates/a.yaml", &stream([blank("a")]))],
    );
    let tracked = with(
        blank("$/gone"),
        json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "app:/ConfigMap:$/gone"}}}),
    );
    lab.kubectl("apply -f -", &stream([crd("Widget"), crd("Gadget"), tracked])).ok();
    add_widget(&lab);
    let resources = json!([
        {"group": "apiextensions.k8s.io", "version": "v1", "kind": "CustomResourceDefinition", "name": "gadgets.$.test"},
        {"version": "v1", "kind": "ConfigMap", "namespace": "$", "name": "gone"},
    ]);
    lab.apply(with(application(&repository, "1.0.0", json!({})), json!({"status": {"resources": resources}})));

    plan(&lab, &application(&repository, "2.0.0", json!({}))).fails("spec.colour: the field would be lost");
    let careful = json!({"source": {"helm": {"skipCrds": true}}, "syncPolicy": {"automated": {"prune": true}}});
    let found = first_plan(&plan(&lab, &application(&repository, "2.0.0", careful)).ok());
    assert_eq!(
        step_lines(&found),
        ["Create ConfigMap a", "Keep CustomResourceDefinition gadgets.argocrds.test", "Delete ConfigMap gone"]
    );
}

#[test]
fn a_large_crd_needs_a_server_side_apply_and_one_that_is_a_hook_is_erased() {
    let (lab, repository) = (lab("argolarge"), Repository::start());
    let large = crd_of("Widget", [version("v1", true, with(sized(), json!({"description": "x".repeat(270_000)})))]);
    repository.publish_objects(&lab, "1.0.0", [large]);
    repository.publish_objects(&lab, "2.0.0", [hook(crd("Widget"), "pre-install", None)]);
    plan(&lab, &application(&repository, "1.0.0", json!({}))).fails("add the sync option ServerSideApply=true");
    let server_side = json!({"syncPolicy": {"syncOptions": ["ServerSideApply=true"]}});
    plan(&lab, &application(&repository, "1.0.0", server_side)).ok();

    lab.apply(crd("Widget"));
    add_widget(&lab);
    plan(&lab, &application(&repository, "2.0.0", json!({}))).fails("deleting it erases 1 widgets");
}

#[test]
fn what_a_later_prune_would_erase_is_a_warning_and_another_cluster_is_not_called_safe() {
    let (lab, repository) = (lab("argolater"), Repository::start());
    repository.publish_objects(&lab, "1.0.0", [blank("a")]);
    let mark = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "app:/Namespace:$/$-data"}}});
    lab.apply(with(object("v1", "Namespace", "$-data"), mark));
    let (app, listed) =
        (application(&repository, "1.0.0", json!({})), json!({"version": "v1", "kind": "Namespace", "name": "$-data"}));
    lab.apply(with(app.clone(), json!({"status": {"resources": [listed]}})));
    let found = first_plan(&plan(&lab, &app).ok());
    assert_eq!(step_lines(&found), ["Create ConfigMap a", "Keep Namespace argolater-data"]);
    assert_has(&found["findings"].to_string(), &["Warning", "deleting it erases all that is in it"]);

    let far = with(app, json!({"spec": {"destination": {"server": "https://far.test"}}}));
    assert_has(&first_plan(&plan(&lab, &far).ok())["unchecked"].to_string(), &["the cluster of spec.destination"]);
}

#[test]
fn a_password_that_the_change_drops_stays_hidden() {
    let (lab, repository) = (lab("argodrop"), Repository::start());
    let objects = |word: &str| [secret("$/login", json!({"word": word})), config_map("$/open", json!({"word": word}))];
    repository.publish_objects(&lab, "1.0.0", objects("none"));
    lab.kubectl("apply -f -", &stream(objects("hunter2hunter2"))).ok();
    let shown = plan(&lab, &application(&repository, "1.0.0", json!({}))).ok();
    assert!(planned(&first_plan(&shown), "open", "data.word") == "none" && !shown.contains("hunter2"), "{shown}");
}
