//! `windlass survey`. A survey sees the whole cluster, so each test has a plane of its own.

use super::*;

/// As an account that may only get and list.
fn survey(lab: &Lab, flags: &str) -> Value {
    serde_json::from_str(&lab.cli_as_reader(format!("survey -o json {flags}").trim_end(), "").ok()).unwrap()
}

fn named<'s>(survey: &'s Value, name: &str) -> &'s Value {
    let found = Vec::from_iter(items(&survey["operators"]).iter().filter(|one| one["name"] == name));
    assert_eq!(found.len(), 1, "{name} is not once in {survey:#}");
    found[0]
}

/// "INSTALLER VERSION LATEST", each CRD as "PLURAL=OBJECTS", and the reasons of the findings.
fn line(survey: &Value, name: &str) -> String {
    let found = named(survey, name);
    let known = ["installer", "version", "latest"].map(|key| found[key].as_str().unwrap_or("?").to_owned());
    let crds = items(&found["crds"])
        .iter()
        .map(|crd| format!("{}={}", text(&crd["name"]).split('.').next().unwrap(), crd["objects"]));
    let reasons = items(&found["findings"]).iter().map(|finding| text(&finding["reason"]).to_owned());
    Vec::from_iter(known.into_iter().chain(crds).chain(reasons)).join(" ")
}

fn in_group(kind: &str, group: &str) -> Value {
    serde_json::from_str(&crd(kind).to_string().replace("$.test", group)).unwrap()
}

fn add_one(lab: &Lab, kind: &str) {
    eventually(|| lab.try_apply(&with(object("$.test/v1", kind, "$/one"), json!({"spec": {"size": 1}}))));
}

fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

#[test]
fn each_operator_is_found_once_and_helm_erases_just_what_the_survey_says() {
    let (mut lab, repository) = (own_lab("found"), Repository::start());
    let install = |name: &str, version: &str, files: &[(&str, &str)]| {
        repository.publish(&lab, version, files);
        helm(&lab, &format!("upgrade --install {name} {version}.tgz")).ok();
    };
    let kept = annotated(crd("Kept"), "helm.sh/resource-policy", "keep");
    install("erases", "1.0.0", &[("templates/a.yaml", &stream([crd("Doomed"), crd("Empty"), kept]))]);
    install("stale", "2.0.0", &[("crds/a.yaml", &stream([colourless()]))]);
    install("stale", "2.1.0", &[("crds/a.yaml", &stream([crd("Widget")]))]);
    install("of-flux", "3.0.0", &[("templates/a.yaml", &stream([crd("Flow")]))]);
    let controls = role(
        "$-healthy",
        json!([rule("self.test", &["owns/status"], &["update"]), rule("apiextensions.k8s.io", &["*"], &["create"])]),
    );
    install("healthy", "4.0.0", &[("crds/a.yaml", &stream([crd("Fine")])), ("templates/a.yaml", &stream([controls]))]);
    lab.apply(in_group("Own", "self.test"));
    lab.apply(of_kind("HelmRepository", "$/charts", json!({"url": repository.address()})));
    lab.apply(with(helm_release("3.0.0", json!({"releaseName": "of-flux"})), json!({"metadata": {"name": "flows"}})));
    let listed = json!({"group": "apiextensions.k8s.io", "version": "v1", "kind": "CustomResourceDefinition", "name": "argos.$.test"});
    lab.apply(with(
        application(&repository, "4.x", json!({})),
        json!({"status": {"resources": [listed], "history": [{"revision": "4.0.0"}]}}),
    ));
    let owned = json!({"version": "1.0.0", "customresourcedefinitions": {"owned": [{"name": "bundleds.$.test"}]}});
    lab.apply(of_kind("ClusterServiceVersion", "$/pack.v1", owned));
    lab.apply(with(
        of_kind("Subscription", "$/sub", json!({"name": "pack"})),
        json!({"status": {"installedCSV": "pack.v1", "currentCSV": "pack.v2"}}),
    ));
    lab.apply(of_kind("Kustomization", "$/infra", json!({"prune": true})));
    let of_git = json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "infra", "kustomize.toolkit.fluxcd.io/namespace": "$"}}});
    let by_hand = [
        crd("Argo"),
        crd("Bundled"),
        with(crd("Pruned"), of_git),
        in_group("Loose", "hand.test"),
        in_group("Part", "sub.hand.test"),
    ];
    lab.kubectl("apply -f -", &stream(by_hand)).ok();
    lab.start();
    lab.install("$-own", operator(crd("Managed"), "controller", "c:1"));
    ["Doomed", "Kept", "Widget", "Flow", "Fine", "Argo", "Bundled", "Pruned", "Managed"]
        .iter()
        .for_each(|kind| add_one(&lab, kind));

    let mark = lab.plane.audit_end();
    let found = survey(&lab, &format!("--repository {}", repository.address()));
    for (name, expected) in [
        ("erases", "Helm 1.0.0 4.0.0 doomeds=1 emptys=0 kepts=1 UninstallErasesData Outdated"),
        ("stale", "Helm 2.1.0 4.0.0 widgets=1 StaleCRD Outdated"),
        ("healthy", "Helm 4.0.0 4.0.0 fines=1 owns=0"),
        ("flows", "Flux 3.0.0 4.0.0 flows=1 UninstallErasesData Outdated"),
        ("infra", "Flux ? ? pruneds=1 UninstallErasesData"),
        ("app", "ArgoCD 4.0.0 4.0.0 argos=1"),
        ("pack", "OLM 1.0.0 ? bundleds=1 Outdated"),
        ("found-own", "Windlass ? ? manageds=1"),
        ("hand.test", "Unknown ? ? looses=0 parts=0 OrphanedCRD OrphanedCRD"),
    ] {
        assert_eq!(line(&found, name), expected);
    }
    assert_eq!(
        (&found["unread"], &found["operators"][0]["findings"][0]["reason"]),
        (&json!([]), &json!("UninstallErasesData"))
    );
    assert!(!found.to_string().contains("of-flux"), "{found:#}");
    let verbs = lab.plane.audit(&lab.reader(), mark).into_iter().map(|entry| text(&entry["verb"]).to_owned());
    assert_eq!(std::collections::BTreeSet::from_iter(verbs), ["get".into(), "list".into()].into());

    assert_has(text(&named(&found, "erases")["findings"][0]["message"]), &["doomeds.found.test with its 1 object"]);
    ["erases", "stale", "healthy"].iter().for_each(|name| drop(helm(&lab, &format!("uninstall {name} --wait")).ok()));
    lab.await_gone("crd doomeds.$.test");
    assert_eq!(["kepts", "widgets", "fines"].map(|plural| lab.exists(&format!("{plural}.$.test/v1 $/one"))), [true; 3]);
    assert_has(
        &survey(&lab, "").to_string(),
        &["no installer claims kepts.found.test", "release found/erases has left it"],
    );
}

#[test]
fn old_versions_a_dead_webhook_a_subcharts_crd_and_a_kubernetes_range_are_found() {
    let (lab, repository) = (own_lab("aged"), Repository::start());
    let two = |storage: &str| {
        let versions =
            ["v1", "v2"].map(|name| with(version(name, name == storage, sized()), json!({"deprecated": name == "v1"})));
        crd_of("Aging", versions)
    };
    lab.apply(two("v1"));
    add_one(&lab, "Aging");
    lab.apply(two("v2"));
    let webhook =
        json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": "$", "name": "gone"}}});
    let converted = |kind| {
        with(
            crd_serving(kind, &["v1", "v2"]),
            json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}),
        )
    };
    lab.apply(converted("Unused"));
    lab.apply(crd_serving("Stuck", &["v1", "v2"]));
    add_one(&lab, "Stuck");
    lab.apply(converted("Stuck"));
    for (version, crd) in [("1.0.0", colourless()), ("2.0.0", crd("Widget"))] {
        let description = format!(
            "{{apiVersion: v2, name: widgets, version: {version}, kubeVersion: '<1.90.0-0', dependencies: [{{name: sub, version: 1.0.0}}]}}"
        );
        let subchart = ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}");
        repository.publish(
            &lab,
            version,
            &[("Chart.yaml", &description), subchart, ("charts/sub/crds/a.yaml", &stream([crd]))],
        );
        helm(&lab, &format!("upgrade --install stack {version}.tgz")).ok();
    }
    until("the webhook is in use", || {
        ["v1", "v2"].iter().any(|at| lab.send("GET", &format!("stucks.$.test/{at}"), "", "json", &Value::Null).is_err())
    });

    let found = survey(&lab, &format!("--repository {} --kubernetes 1.90", repository.address()));
    assert_eq!(line(&found, "stack"), "Helm 2.0.0 2.0.0 widgets=0 KubernetesUnsupported StaleCRD");
    let expected = "ConversionDown ConversionDown OldStoredVersion OldVersionWritten OrphanedCRD";
    assert_has(&line(&found, "aged.test"), &["agings=1 stucks=1 unuseds=0", expected]);
    assert_has(
        &found.to_string(),
        &["Service aged/gone does not exist", "test has last written 1 of agings.aged.test at v1"],
    );
    let dropped = crd_of("Aging", [version("v2", true, sized())]);
    assert_has(&lab.try_apply(&dropped).unwrap_err(), &["storedVersions"]);
    let without = survey(&lab, "");
    assert_eq!(line(&without, "stack"), "Helm 2.0.0 ? widgets=0");
    assert_has(&named(&without, "stack")["unknown"].to_string(), &["the latest version", "subcharts are stale"]);
}

#[test]
fn what_cannot_be_read_spoils_only_its_own_line_and_names_stay_text() {
    let (lab, repository) = (own_lab("spoilt"), Repository::start());
    repository.publish_objects(&lab, "1.0.0", [crd("Widget")]);
    helm(&lab, "install sound 1.0.0.tgz").ok();
    add_widget(&lab);
    let labels = json!({"owner": "helm", "name": "broken", "status": "deployed", "version": "1"});
    lab.apply(with(
        secret("$/sh.helm.release.v1.broken.v1", json!({"release": "x"})),
        json!({"type": "helm.sh/release.v1", "metadata": {"labels": labels}}),
    ));
    let gone = Repository::start().address();
    let hostile = format!("<script>alert(1)</script>\u{1b}[2J\u{202e}\"'&{}", "long".repeat(50));
    let of_argo = json!({"spec": {"source": {"repoURL": gone, "chart": hostile}}, "status": {"history": [{"revision": hostile}]}});
    lab.apply(with(application(&repository, "1.0.0", json!({})), of_argo));
    lab.apply(with(
        of_kind("Subscription", "$/sub", json!({"name": hostile})),
        json!({"status": {"installedCSV": "a", "currentCSV": hostile}}),
    ));

    let flags = format!("--repository {gone} --repository {}", repository.address());
    let found = survey(&lab, &flags);
    assert_eq!(line(&found, "sound"), "Helm 1.0.0 1.0.0 widgets=1 UninstallErasesData");
    assert_eq!((&named(&found, "sound")["unknown"], line(&found, "broken")), (&json!([]), "Helm ? ?".into()));
    assert_has(&named(&found, "broken")["unknown"].to_string(), &["not a record of Helm"]);
    assert_has(&named(&found, "app")["unknown"].to_string(), &["the latest version", &gone]);

    let typed = lab.fill(&format!("survey {flags}"));
    let shown = run(lab.client_command().env_remove("COLUMNS").args(typed.split(' ')), "").ok();
    assert!(shown.lines().all(|line| line.chars().count() <= 100) && !shown.contains('\u{1b}'), "{shown}");
    assert!(shown.lines().nth(2).unwrap().starts_with("sound (Helm"), "{shown}");
    let page = lab.cli(&format!("survey {flags} -o html"), "").ok();
    assert!(page.contains("&lt;script&gt;alert(1)") && !page.contains("<script") && !page.contains(" src="), "{page}");

    assert!(!shown.contains('\u{202e}') && !page.contains('\u{202e}'), "a name turns the text after it round");

    let rules = json!([rule("apiextensions.k8s.io", &["*"], &["list"]), rule("$.test", &["*"], &["list"])]);
    let blind: Value = serde_json::from_str(&lab.cli_with(rules, "survey -o json", "").ok()).unwrap();
    assert_eq!(line(&blind, "sound"), "Helm ? ? widgets=1 UninstallErasesData");
    assert_has(&blind["unread"].to_string(), &["Helm's releases", "kind Application"]);
    assert!(!blind.to_string().contains("OrphanedCRD"), "{blind:#}");
}

#[test]
fn a_failed_upgrade_a_failed_takeover_and_an_installer_in_another_cluster_mislead_no_one() {
    let (lab, repository) = (own_lab("misled"), Repository::start());
    let spec = repository.publish_objects(&lab, "1.0.0", [crd("Widget")]);
    repository.publish_objects(&lab, "2.0.0", [crd("Widget"), service("bad", 0)]);
    helm(&lab, "install app 1.0.0.tgz").ok();
    helm(&lab, "upgrade app 2.0.0.tgz").fails("port");
    add_one(&lab, "Widget");
    lab.declare("other", with(spec, json!({"namespace": "$"})));
    lab.kubectl(
        r#"patch cinst other --type json -p [{"op":"add","path":"/spec/sources/0/helm/releaseName","value":"app"}]"#,
        "",
    )
    .ok();
    lab.kubectl("apply --field-manager=argocd-controller -f -", &in_group("Far", "hub.test").to_string()).ok();
    lab.write("repositories.yaml", "{password: [");
    let mut command = lab.client_command();
    command.env("HELM_REPOSITORY_CONFIG", lab.folder.path().join("repositories.yaml"));
    let found = run(command.args(["survey", "-o", "json", "--repository", &repository.address()]), "").ok();
    let found = serde_json::from_str(&found).unwrap();
    assert_eq!(line(&found, "app"), "Helm 1.0.0 2.0.0 widgets=1 UninstallErasesData Outdated");
    assert_eq!(line(&found, "hub.test"), "Unknown ? ? fars=0");
    lab.cli("import --all -d unused", "").fails("installation other is taking it over");
}
