//! Plans for HelmReleases. helm-controller does not run here, so the real `helm` makes what it would have made.

use super::*;

/// `$` stands for the lab's name in all else, so here `%` stands for a dollar sign.
fn plan(lab: &Lab, repository: &Repository, objects: impl IntoIterator<Item = Value>) -> Ran {
    let source = of_kind("HelmRepository", "$/charts", json!({"url": repository.address()}));
    let input = lab.fill(&stream(objects.into_iter().chain([source]))).replace('%', "$");
    run(lab.client_command().args(["plan", "-f", "-", "-o", "json"]), input)
}

#[test]
fn values_come_from_the_input_and_the_cluster_in_fluxs_order() {
    let (lab, repository) = (lab("fluxvalues"), Repository::start());
    repository.publish(&lab, "1.0.0", &[("templates/seen.yaml", SEEN), ("more.yaml", "file: 1")]);
    lab.apply(config_map(
        "$/live",
        json!({"values.yaml": "{a: live, b: live, c: live}", "size": "1000000", "text": "'007'"}),
    ));
    let from = |name: &str, more: Value| with(json!({"kind": "ConfigMap", "name": name}), more);
    let entries = [
        from("live", json!({})),
        from("local", json!({"valuesKey": "mine"})),
        from("absent", json!({"optional": true})),
        from("live", json!({"valuesKey": "size", "targetPath": "limits.size"})),
        from("live", json!({"valuesKey": "text", "targetPath": "list[0].text"})),
        from("live", json!({"valuesKey": "text", "targetPath": "c"})),
    ];
    let files = json!({"spec": {"valuesFiles": ["values.yaml", "more.yaml"]}});
    let spec = json!({"chart": files, "targetNamespace": "default", "valuesFrom": entries, "values": {"c": "own", "list": [{"x": 1}]}});
    let local = config_map("local", json!({"mine": "b: local"}));
    let found = first_plan(&plan(&lab, &repository, [helm_release("1.x", spec.clone()), local]).ok());
    let expected = json!({"a": "live", "b": "local", "c": "own", "file": 1, "limits": {"size": 1000000}, "list": [{"x": 1, "text": "007"}]});
    assert_eq!(planned_values(&found), expected);
    assert_eq!([&found["installer"], &planned(&found, "seen", "data.release")], ["Flux", "default/default-app"]);
    plan(&lab, &repository, [helm_release("1.x", spec)])
        .fails("valuesFrom[1]: ConfigMap fluxvalues/local is not in the input");
}

#[test]
fn its_kustomization_gives_it_a_namespace_variables_and_patches_and_a_secrets_values_stay_hidden() {
    let (lab, repository) = (lab("fluxvars"), Repository::start());
    let shown = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shown}, data: {port: '{{ kindOf .Values.port }} {{ .Values.port }}', host: '{{ .Values.host | b64enc }}', patched: '{{ .Values.patched }}'}}";
    repository.publish(&lab, "1.0.0", &[("templates/shown.yaml", shown)]);
    let values = json!({"values": {"port": "%{port:=80}", "host": "app.%{domain}"}});
    let release = with(helm_release("%{version}", values), json!({"metadata": {"name": "$", "namespace": null}}));
    plan(&lab, &repository, [release.clone()]).fails("it has no metadata.namespace");
    let placed = with(release.clone(), json!({"metadata": {"namespace": "$"}}));
    plan(&lab, &repository, [placed]).fails("cannot follow the variable ${domain}");

    lab.apply(secret("$-sys/settings", json!({"domain": "private.test", "version": "9"})));
    let post_build =
        json!({"substitute": {"version": "1.0.0"}, "substituteFrom": [{"kind": "Secret", "name": "settings"}]});
    let patch =
        json!({"target": {"kind": "HelmRelease"}, "patch": "- {op: add, path: /spec/values/patched, value: done}"});
    let parent = of_kind(
        "Kustomization",
        "$-sys/apps",
        json!({"targetNamespace": "$", "postBuild": post_build, "patches": [patch]}),
    );
    let found = first_plan(&plan(&lab, &repository, [release.clone(), parent.clone()]).ok());
    let data = |found: &Value| ["data.port", "data.host", "data.patched"].map(|path| planned(found, "shown", path));
    assert_eq!(data(&found), ["float64 80", "(hidden)", "done"]);

    // Once it is in the cluster, its labels lead to the Kustomization.
    lab.apply(parent);
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "$-sys"});
    lab.apply(with(helm_release("1.0.0", json!({})), json!({"metadata": {"name": "$", "labels": labels}})));
    let placed = with(release, json!({"metadata": {"namespace": "$"}}));
    assert_eq!(data(&first_plan(&plan(&lab, &repository, [placed]).ok())), data(&found));

    // The cluster's own copy has been through all that.
    let mut copy = lab.get("helmreleases.helm.toolkit.fluxcd.io/v2 $/$");
    copy["spec"]["values"] = json!({"port": "%{literal}", "host": "app.private.test", "patched": "once"});
    assert_eq!(data(&first_plan(&plan(&lab, &repository, [copy]).ok())), ["string ${literal}", "(hidden)", "once"]);
}

#[test]
fn of_several_kustomizations_the_one_whose_folder_has_it_counts_with_its_components() {
    let (lab, repository) = (lab("fluxtree"), Repository::start());
    let shown = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shown}, data: {all: '{{ .Values.size }} {{ .Values.part }}', long: '{{ len .Values.long }}'}}";
    repository.publish(&lab, "1.0.0", &[("templates/shown.yaml", shown)]);
    let elsewhere = json!({"metadata": {"namespace": "elsewhere"}});
    let values = json!({"values": {"size": 1}, "valuesFrom": [{"kind": "Secret", "name": "long"}]});
    let source = of_kind("HelmRepository", "elsewhere/%{source}", json!({"url": repository.address()}));
    let write = |name: &str, text: &str| lab.write(name, lab.fill(text).replace('%', "$"));
    write("base/all.yaml", &stream([with(helm_release("1.0.0", values), elsewhere), source]));
    write("base/values.yaml", &format!("long: {}", "x".repeat(200)));
    write(
        "base/kustomization.yaml",
        "{resources: [all.yaml], secretGenerator: [{name: long, files: [values.yaml], options: {disableNameSuffixHash: true}}]}",
    );
    let patch = |key: &str| json!([{"target": {"kind": "HelmRelease"}, "patch": format!("- {{op: add, path: /spec/values/{key}, value: 2}}")}]);
    write("live/kustomization.yaml", &json!({"resources": ["../base"], "patches": patch("size")}).to_string());
    let component =
        json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": patch("part")});
    write("part/kustomization.yaml", &component.to_string());
    let own = json!({"path": "./live", "targetNamespace": "$", "components": ["../part"], "postBuild": {"substitute": {"source": "charts"}}});
    write(
        "flux.yaml",
        &stream([of_kind("Kustomization", "$/a", json!({"path": "./none"})), of_kind("Kustomization", "$/b", own)]),
    );
    let plan = |folder: &str| {
        let mut command = lab.client_command();
        first_plan(
            &run(command.current_dir(&lab.folder).args(["plan", "-k", folder, "-f", "flux.yaml", "-o", "json"]), "")
                .ok(),
        )
    };
    let found = plan("live");
    assert_eq!([planned(&found, "shown", "data.all"), found["steps"][0]["namespace"].clone()], ["2 2", "fluxtree"]);
    assert_eq!(found["unchecked"], json!([]));
    assert_has(&plan("base")["unchecked"].to_string(), &["./live builds another"]);
}

#[test]
fn a_variable_from_a_secret_goes_to_no_new_server_and_into_no_output_but_plain_words_show() {
    let (lab, repository) = (lab("fluxleak"), Repository::start());
    let open = config_map("harbor", json!({"on": "true", "user": "{{ .Values.user }}"}));
    repository.publish_objects(&lab, "1.0.0", [open]);
    lab.apply(secret("$/settings", json!({"token": "t0p-s3cret", "user": "harbor"})));
    let parent = of_kind(
        "Kustomization",
        "$/app",
        json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "settings"}]}}),
    );
    let patch = json!({"target": {"kind": "ConfigMap"}, "patch": "- {op: add, path: /data/token, value: %{token}}"});
    let release = helm_release(
        "1.0.0",
        json!({"values": {"user": "%{user}"}, "postRenderers": [{"kustomize": {"patches": [patch]}}]}),
    );
    let source =
        |more: &str| of_kind("HelmRepository", "$/charts", json!({"url": format!("{}{more}", repository.address())}));
    let cli = |command: &[&str], more: &str| {
        let input = lab.fill(&stream([release.clone(), parent.clone(), source(more)])).replace('%', "$");
        run(lab.client_command().args(command).args(["-f", "-"]), input)
    };
    let found = first_plan(&cli(&["plan", "-o", "json"], "").ok());
    let data = ["data.on", "data.user", "data.token"].map(|path| planned(&found, "harbor", path));
    assert_eq!(data, ["true", "(hidden)", "(hidden)"]);
    cli(&["plan"], "/%{token}").fails("would be sent to a server that the cluster does not fetch from");
    cli(&["import"], "").fails("cannot follow a variable from a Secret");
}

#[test]
fn a_value_from_a_secret_stays_hidden_when_it_is_dropped_or_loses_its_quotes() {
    let (lab, repository) = (lab("fluxdrops"), Repository::start());
    repository.publish_objects(&lab, "1.0.0", [config_map("open", json!({"word": "{{ .Values.word }}"}))]);
    lab.apply(secret("$/private", json!({"values.yaml": "{word: was-private, pin: 12}", "quoted": "'in-quotes'"})));
    helm(&lab, "install app 1.0.0.tgz --set word=was-private,pin=12,size=1").ok();
    let from = json!([{"kind": "Secret", "name": "private"}]);
    lab.apply(helm_release("1.0.0", json!({"valuesFrom": from, "values": {"size": 1}})));
    let values = |objects: Vec<Value>| first_plan(&plan(&lab, &repository, objects).ok())["values"].take();
    let gone = |path: &str| json!({"path": path, "old": "(hidden)"});
    let dropped = values(vec![helm_release("1.0.0", json!({"values": {"size": 2}}))]);
    assert_eq!(dropped, json!([gone("pin"), {"path": "size", "old": "1", "new": "2"}, gone("word")]));

    lab.apply(secret("$/settings", json!({"quoted": "'in-quotes'"})));
    let post_build = json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "settings"}]}});
    lab.apply(of_kind("Kustomization", "$/app", post_build));
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "app", "kustomize.toolkit.fluxcd.io/namespace": "$"});
    lab.apply(with(helm_release("1.0.0", json!({"valuesFrom": from})), json!({"metadata": {"labels": labels}})));
    let filled = values(vec![helm_release("1.0.0", json!({"values": {"more": "%{quoted}"}}))]);
    assert_eq!(filled[0], json!({"path": "more", "new": "(hidden)"}));
}

#[test]
fn a_crds_folder_is_written_as_the_policy_and_the_apply_method_say() {
    let (lab, repository) = (lab("fluxcrds"), Repository::start());
    for (version, crd) in [("1.0.0", crd("Widget")), ("2.0.0", colourless())] {
        repository.publish(&lab, version, &[("crds/all.yaml", &stream([crd])), ("templates/seen.yaml", SEEN)]);
    }
    helm(&lab, "install app 1.0.0.tgz --server-side=false").ok();
    add_widget(&lab);
    let upgrade = |settings: Value| plan(&lab, &repository, [helm_release("2.0.0", json!({"upgrade": settings}))]);
    let found = first_plan(&upgrade(json!({})).ok());
    assert_eq!(
        (step_lines(&found), planned(&found, "seen", "data.upgrade")),
        (vec!["Update ConfigMap seen".into()], json!("true"))
    );
    upgrade(json!({"crds": "Skip", "serverSideApply": "enabled"})).ok();
    for settings in [json!({"crds": "CreateReplace"}), json!({"serverSideApply": "enabled"})] {
        upgrade(settings).fails("spec.colour: the field would be lost");
    }
}

#[test]
fn another_release_name_uninstalls_the_old_release_with_its_crds() {
    let (lab, repository) = (lab("fluxrename"), Repository::start());
    repository.publish_objects(&lab, "1.0.0", [crd("Widget"), hook(job("wipe", "j:1"), "pre-delete", None)]);
    helm(&lab, "install app 1.0.0.tgz").ok();
    lab.apply(helm_release("1.0.0", json!({})));
    add_widget(&lab);
    plan(&lab, &repository, [helm_release("1.0.0", json!({}))]).ok();
    let renamed = plan(&lab, &repository, [helm_release("1.0.0", json!({"releaseName": "new"}))]);
    assert_has(&renamed.stderr, &["which runs its hooks wipe"]);
    renamed.fails("deleting it erases 1 widgets");
    let other = with(helm_release("1.0.0", json!({})), json!({"metadata": {"name": "other"}}));
    assert_has(&plan(&lab, &repository, [other]).ok(), &["an uninstall of the release fluxrename/app"]);
}

#[test]
fn a_chart_ref_has_its_digest_in_the_version_and_post_renderers_run() {
    let (lab, repository, registry) = (lab("fluxoci"), Repository::start(), Registry::start());
    repository.publish(
        &lab,
        "1.0.0",
        &[("templates/seen.yaml", SEEN), ("templates/app.yaml", &stream([deployment("app", "a:1")]))],
    );
    let pushed = helm(&lab, &format!("push 1.0.0.tgz oci://{}/charts --plain-http", registry.host));
    let digest = format!("{}{}", pushed.stdout, pushed.stderr).split("sha256:").nth(1).unwrap()[..12].to_owned();
    let url = format!("oci://{}/charts/widgets", registry.host);
    let source = of_kind("OCIRepository", "$/oci", json!({"url": url, "insecure": true, "ref": {"semver": "1.x"}}));
    let patch = json!({"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/replicas, value: 3}"});
    let renderers = json!([{"kustomize": {"patches": [patch], "images": [{"name": "a", "newTag": "2"}]}}]);
    let spec = json!({"chart": null, "chartRef": {"kind": "OCIRepository", "name": "oci"}, "postRenderers": renderers});
    let found = first_plan(&plan(&lab, &repository, [helm_release("", spec), source]).ok());
    assert_eq!(planned(&found, "seen", "data.version"), format!("1.0.0+{digest}"));
    let paths =
        ["spec.replicas", "spec.template.spec.containers[app].image", "metadata.labels.helm.toolkit.fluxcd.io/name"];
    assert_eq!(json!(paths.map(|path| planned(&found, "app", path))), json!([3, "a:2", "app"]));
}

#[test]
fn a_setting_that_cannot_be_followed_is_named() {
    let (lab, repository) = (lab("fluxrefuse"), Repository::start());
    for (spec, setting) in [
        (json!({"kubeConfig": {"secretRef": {"name": "far"}}}), "spec.kubeConfig"),
        (json!({"upgrade": {"preserveValues": true}}), "spec.upgrade.preserveValues"),
        (json!({"postRenderStrategy": "nohooks", "postRenderers": [{"kustomize": {}}]}), "spec.postRenderStrategy"),
        (json!({"install": {"novelty": true}}), "spec.install.novelty"),
        (json!({"chart": {"spec": {"sourceRef": {"kind": "GitRepository"}}}}), "spec.chart.spec.sourceRef.kind"),
        (json!({"chart": {"spec": {"valuesFiles": ["other.yaml"]}}}), "spec.chart.spec.valuesFiles"),
    ] {
        plan(&lab, &repository, [helm_release("1.0.0", spec)]).fails(&format!("cannot follow {setting}: "));
    }
}

#[test]
fn a_password_of_the_cluster_does_not_follow_an_address_that_the_input_has_changed() {
    let (lab, logins) = (lab("fluxlogin"), Arc::new(parking_lot::Mutex::new(Vec::new())));
    let [known, other] = ["known", "other"].map(|name| {
        let logins = logins.clone();
        let note = move |headers: axum::http::HeaderMap| async move {
            logins.lock().extend(headers.contains_key("authorization").then_some(name));
            axum::http::StatusCode::NOT_FOUND
        };
        Server::start(axum::Router::new().fallback(note), Some(&IDENTITY))
    });
    let source = |server: &Server| {
        of_kind(
            "HelmRepository",
            "$/charts",
            json!({"url": format!("https://{}", server.address), "secretRef": {"name": "login"}}),
        )
    };
    lab.apply(secret("$/login", json!({"username": "a", "password": "b"})));
    lab.apply(source(&known));
    let plan = |server| lab.cli("plan -f -", &stream([helm_release("1.0.0", json!({})), source(server)]));
    [&known, &other].into_iter().for_each(|server| drop(plan(server).fails("404")));
    assert_eq!(*logins.lock(), ["known"]);
}

#[test]
fn without_the_right_to_read_secrets_it_shows_the_rest_and_says_what_it_cannot_know() {
    let (lab, repository) = (lab("fluxblind"), Repository::start());
    for (version, image) in [("1.0.0", "a:1"), ("2.0.0", "a:2")] {
        let looks = "{{ $$_ := lookup \"v1\" \"Secret\" .Release.Namespace \"login\" }}";
        let objects = stream([deployment("app", image), secret("login", json!({"a": "b"}))]);
        repository.publish(&lab, version, &[("templates/a.yaml", &objects), ("templates/b.yaml", looks)]);
    }
    helm(&lab, "install app 1.0.0.tgz").ok();
    lab.apply(helm_release("1.0.0", json!({})));
    lab.apply(of_kind("HelmRepository", "$/charts", json!({"url": repository.address()})));
    let rules = ["apps", "helm.toolkit.fluxcd.io", "source.toolkit.fluxcd.io"]
        .map(|group| rule(group, &["*"], &["get", "list"]));
    let shown = lab.cli_with(json!(rules), "plan -f -", &stream([helm_release("2.0.0", json!({}))])).ok();
    assert_has(
        &shown,
        &["\"a:1\" -> \"a:2\"", "what is deleted", "`lookup` finds", "Secret fluxblind/login", "not show that"],
    );
}

#[test]
fn what_else_the_input_has_is_named_and_installations_are_planned_beside_any_helm_release() {
    let (lab, repository) = (own_lab("fluxbeside"), Repository::start());
    repository.publish_objects(&lab, "1.0.0", [blank("a")]);
    let alone = plan(&lab, &repository, [helm_release("1.0.0", json!({})), service("$/web", 80)]);
    assert_has(&alone.stderr, &["only charts are planned, and not Service fluxbeside/web"]);
    let of_git = helm_release("1.0.0", json!({"chart": {"spec": {"sourceRef": {"kind": "GitRepository"}}}}));
    let beside = plan(
        &lab,
        &repository,
        [of_git, lab.resource("ControllerInstallation", "$", with(inline([blank("b")]), json!({"namespace": "$"})))],
    );
    assert_has(&beside.stderr, &["app cannot be planned"]);
    assert!(step_lines(&first_plan(&beside.ok())).contains(&"Create ConfigMap b".into()));
}
