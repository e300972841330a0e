//! OLM bundles, with no OLM in the cluster.

mod adoption;

use crate::support::*;

#[test]
fn permissions_become_roles_and_bindings_that_all_go_at_uninstall() {
    let lab = Lab::new("bundle");
    let status = lab.install("$", inline([csv("app", "1.2.3"), crd("Widget")]));
    assert_eq!((&status["version"], lab.image("$/app").as_str()), (&json!("1.2.3"), "app:1.2.3"));
    until("the rights are held", || lab.allows("$:app", "list", "nodes") && lab.allows("$:app", "get", "configmaps"));
    assert!(lab.exists("role $/windlass:$:app") && lab.exists("rb $/windlass:$:app"));
    lab.uninstall("$");
    lab.assert_clean("$");
    until("the rights are gone", || !lab.allows("$:app", "list", "nodes"));
}

#[test]
fn the_api_server_trusts_the_issued_certificate_before_and_after_each_renewal() {
    let mut lab = Lab::stopped(Plane::main(), "issued");
    lab.flags = vec!["--certificate-period=12s".into()];
    lab.start();
    let rules = webhook("", "$.test", &["widgets"])["webhooks"][0]["rules"].clone();
    let hook = json!({"type": "ValidatingAdmissionWebhook", "generateName": "check.$.test", "deploymentName": "app", "containerPort": 8443, "sideEffects": "None", "failurePolicy": "Fail", "admissionReviewVersions": ["v1"], "rules": rules});
    let status = lab.install(
        "$",
        inline([with(csv("app", "1.0.0"), json!({"spec": {"webhookdefinitions": [hook]}})), crd("Widget")]),
    );
    let address = format!("{}:8443", text(&lab.get("svc $/app-service")["spec"]["clusterIP"]));
    let issued = || {
        let data = lab.get("secret $/app-service-cert")["data"].clone();
        (String::from_utf8(unbase64(&data["tls.crt"])).unwrap(), String::from_utf8(unbase64(&data["tls.key"])).unwrap())
    };
    let trusted = || {
        String::from_utf8(unbase64(&lab.get("hook $.windlass.dev")["webhooks"][0]["clientConfig"]["caBundle"])).unwrap()
    };
    for _ in 0..2 {
        let (serving, trusted_before) = eventually(|| {
            Some((issued(), trusted()))
                .filter(|(serving, trusted)| !trusted.ends_with(&serving.0) && *serving == issued())
                .ok_or("renewing".into())
        });
        let server = Server::at(
            &address,
            reviewer(|_| json!({"allowed": false, "status": {"message": "seen by the webhook"}})),
            Some(&serving),
        );
        until("the webhook is reached", || {
            lab.try_apply(&widget("one", json!({}))).is_err_and(|error| error.contains("seen by the webhook"))
        });
        let renewed = eventually(|| Some(issued()).filter(|renewed| *renewed != serving).ok_or("no renewal".into()));
        assert!(trusted_before.contains(&renewed.0), "the new one was trusted before it was served");
        assert!(trusted().contains(&serving.0), "the old one still is");
        drop(server);
    }
    assert_eq!((&lab.ready("$")["revision"], &lab.ready("$")["history"]), (&status["revision"], &status["history"]));
    lab.uninstall("$");
    lab.assert_clean("$");
}

#[test]
fn what_a_bundle_cannot_mean_is_refused_by_name() {
    let lab = Lab::new("nolabels");
    let constraint = json!([{"type": "olm.constraint", "value": {}}]).to_string();
    for (patch, name) in [
        (json!({"spec": {"apiservicedefinitions": {"owned": [{"name": "a"}]}}}), "apiservicedefinitions.owned"),
        (json!({"spec": {"installModes": [{"type": "MultiNamespace", "supported": true}]}}), "install modes"),
        (json!({"metadata": {"annotations": {"olm.properties": constraint}}}), "olm.constraint"),
    ] {
        lab.declare("$", inline([with(csv("app", "1.0.0"), patch)]));
        lab.reaches("$", "Failed InvalidManifest", &["bundle app.v1.0.0", name]);
    }
}

/// The bundle of an operator that owns Widgets.
fn owning_widgets(version: &str, patch: Value) -> [Value; 2] {
    let owned = json!({"owned": [{"name": "widgets.$.test", "version": "v1", "kind": "Widget"}]});
    [with(with(csv("app", version), json!({"spec": {"customresourcedefinitions": owned}})), patch), crd("Widget")]
}

fn can(lab: &Lab, account: &str, question: &str) -> bool {
    lab.kubectl(&format!("auth can-i --as system:serviceaccount:{account} {question}"), "").code == 0
}

fn await_user_rights(lab: &Lab) {
    for (role, may_create) in [("admin", true), ("edit", true), ("view", false)] {
        lab.apply(binding(&format!("$/{role}"), "ClusterRole", role, &format!("$/{role}")));
        let may = |question: &str| can(lab, &format!("$:{role}"), question);
        until(role, || may("list widgets.$.test -n $") && may("create widgets.$.test -n $") == may_create);
        assert!(!may("list widgets.$.test -n default"));
    }
}

#[test]
fn a_published_folder_installs_in_its_suggested_namespace_and_serves_a_namespaces_users() {
    let lab = Lab::new("folder");
    let suggestion = json!({"operatorframework.io/suggested-namespace": "$"});
    let [mut csv, crd] =
        owning_widgets("1.0.0", json!({"apiVersion": "v1alpha1", "metadata": {"annotations": suggestion}}));
    csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]["stray"] = true.into();
    let daemon = [object("v1", "ServiceAccount", "daemon"), binding("$-daemon", "ClusterRole", "view", "fixed/daemon")];
    for (name, text) in [
        ("manifests/csv.yaml", stream([csv])),
        ("manifests/crd.yaml", stream([with(crd, json!({"spec": {"stray": true}}))])),
        ("manifests/daemon.yaml.txt", stream(daemon)),
        ("manifests/sample.yaml", stream([widget("one", json!({}))])),
        ("manifests/broken.yaml", "a: [".into()),
        ("metadata/annotations.yaml", "annotations: {}".into()),
        ("release-config.yaml", "catalog_templates: []".into()),
    ] {
        lab.write(&format!("bundle/{name}"), lab.fill(&text));
    }
    let imported = lab.cli(&format!("import $ -f {}", lab.folder.path().join("bundle").display()), "");
    assert_has(&imported.stderr, &["broken.yaml", "it is a sample", "/spec/stray", "/spec/template/spec/stray"]);
    lab.kubectl("apply -f -", &imported.ok()).ok();
    lab.kubectl("label cinst $ lab=$", "").ok();
    lab.ready("$");
    assert!(lab.exists("deploy $/app") && !lab.exists(WIDGET));
    until("the rights are held", || {
        lab.allows("$:app", "list", "namespaces") && lab.allows("$:daemon", "list", "pods")
    });
    await_user_rights(&lab);
    lab.uninstall("$");
    lab.assert_clean("$");
    lab.cli("import $ -f -", &stream([crate::support::csv("app", "1.0.0")])).fails("suggests no namespace");
}

#[test]
fn a_scoped_account_gets_roles_for_users_only_of_a_crd_that_it_made() {
    let lab = Lab::on(Plane::noisy(), "tenantbundle");
    let [bundle, crd] = owning_widgets(
        "1.0.0",
        json!({"spec": {"install": {"spec": {"permissions": null, "clusterPermissions": null}}}}),
    );
    lab.apply(object("v1", "Namespace", "$"));
    lab.apply(object("v1", "ServiceAccount", "$/tenant"));
    lab.apply(binding("$/tenant", "ClusterRole", "admin", "$/tenant"));
    let spec = with(inline([bundle, crd.clone()]), json!({"serviceAccount": {"namespace": "$", "name": "tenant"}}));

    lab.install("$-other", with(inline([crd]), json!({"namespace": "$-other"})));
    lab.declare("$", spec.clone());
    lab.reaches("$", "Installing Forbidden", &["clusterroles", "widgets.$.test-v1-admin"]);
    lab.uninstall("$");
    lab.uninstall("$-other");

    let aggregated = json!({"group": "$.test", "version": "v2", "groupPriorityMinimum": 1, "versionPriority": 1});
    lab.apply(with(object("apiregistration.k8s.io/v1", "APIService", "v2.$.test"), json!({"spec": aggregated})));
    lab.declare("$", spec.clone());
    lab.reaches("$", "Installing Forbidden", &["clusterroles", "widgets.$.test-v1-admin"]);
    lab.uninstall("$");
    lab.delete("apiservice v2.$.test");

    lab.install("$", spec.clone());
    await_user_rights(&lab);
    lab.await_passes("deploy $/app");
    let rendered = documents(&lab.cli("render -f -", &lab.manifest("$", spec).to_string()).ok());
    lab.edit("$", inline(rendered.into_iter().filter(|object| object["kind"] == "ClusterRole")));
    lab.reaches("$", "Upgrading Forbidden", &["drop the role too"]);
    lab.uninstall("$");
    lab.assert_clean("$");
}

#[test]
fn an_operator_has_rights_in_the_namespaces_that_it_watches_for_as_long_as_it_does() {
    let lab = Lab::new("watching");
    let modes = ["SingleNamespace", "MultiNamespace"].map(|mode| json!({"type": mode, "supported": true}));
    let spec = inline([with(csv("app", "1.0.0"), json!({"spec": {"installModes": modes}}))]);
    lab.apply(object("v1", "Namespace", "$-a"));
    lab.declare("$", with(spec.clone(), json!({"watchNamespaces": ["$-a", "$-b"]})));
    lab.reaches("$", "Pending RequirementMissing", &["Namespace $-b"]);
    lab.apply(object("v1", "Namespace", "$-b"));
    lab.cli("retry $", "").ok();
    lab.ready("$");
    let rights =
        || ["$", "$-a", "$-b", "default"].map(|place| can(&lab, "$:app", &format!("get configmaps -n {place}")));
    until("it has rights in both", || rights() == [true, true, true, false]);

    lab.install("$", with(spec, json!({"watchNamespaces": ["$-b"]})));
    until("it has rights in one", || rights() == [true, false, true, false]);
    let pod = lab.get("deploy $/app")["spec"]["template"].take();
    assert_eq!(pod["metadata"]["annotations"]["olm.targetNamespaces"], lab.fill("$-b"));
    lab.uninstall("$");
    lab.assert_clean("$");
    assert!(lab.get("ns $-b")["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn a_bundle_waits_for_its_kubernetes_version_and_for_a_bundle_that_passes_its_constraint() {
    let lab = Lab::new("constrained");
    let needing = |lowest: &str| {
        let rule = lab.fill("properties.exists(p, p.type == 'olm.gvk' && p.value.group == '$.test')");
        let constraint = json!({"failureMessage": "it needs Widgets", "cel": {"rule": rule}});
        let annotations =
            json!({"olm.properties": json!([{"type": "olm.constraint", "value": constraint}]).to_string()});
        inline([with(
            csv("user", "1.0.0"),
            json!({"metadata": {"annotations": annotations}, "spec": {"minKubeVersion": lowest}}),
        )])
    };
    lab.declare("$-user", needing("1.999.0"));
    lab.reaches("$-user", "Pending RequirementMissing", &["Kubernetes 1.999.0 or later; the cluster has v1."]);
    lab.declare("$-user", needing("1.20.0"));
    lab.reaches("$-user", "Pending RequirementMissing", &["it needs Widgets"]);
    lab.install("$", inline(owning_widgets("1.0.0", json!({}))));
    lab.ready("$-user");
    lab.install("$-twin", with(inline(owning_widgets("1.0.0", json!({}))), json!({"namespace": "$-twin"})));
    lab.uninstall("$-twin");
    lab.delete("cinst $");
    lab.reaches("$", "Terminating DependentsRemain", &["$-user"]);
    lab.uninstall("$-user");
    lab.await_gone("cinst $");
}

#[test]
fn an_owned_api_service_is_served_with_the_issued_certificate() {
    let lab = Lab::on(Plane::noisy(), "aggregated");
    let api = json!({"group": "$.test", "version": "v1", "kind": "Sample"});
    let owned = with(api.clone(), json!({"name": "samples", "deploymentName": "app", "containerPort": 8443}));
    lab.declare(
        "$",
        inline([with(csv("app", "1.0.0"), json!({"spec": {"apiservicedefinitions": {"owned": [owned]}}}))]),
    );
    lab.reaches("$", "Installing Progressing", &["APIService v1.$.test"]);
    let pair = ["tls.crt", "tls.key"]
        .map(|key| String::from_utf8(unbase64(&lab.get("secret $/app-service-cert")["data"][key])).unwrap());
    let resources =
        json!([{"name": "samples", "singularName": "sample", "namespaced": true, "kind": "Sample", "verbs": []}]);
    let kinds = lab.filled(
        &json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": "$.test/v1", "resources": resources}),
    );
    let answer = async move || ([("content-type", "application/json")], kinds.to_string());
    let router = axum::Router::new().route(&lab.fill("/apis/$.test/v1"), axum::routing::get(answer));
    let address = format!("{}:8443", text(&lab.get("svc $/app-service")["spec"]["clusterIP"]));
    let _server = Server::at(&address, router, Some(&pair.into()));
    let endpoints = json!([{"addresses": [{"ip": "10.0.0.1"}], "ports": [{"name": "8443", "port": 8443}]}]);
    let endpoints = with(object("v1", "Endpoints", "$/app-service"), json!({"subsets": endpoints}));
    // Kubernetes 1.34 looks at slices instead.
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "app-service"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["10.0.0.1"]}],
        "ports": [{"name": "8443", "port": 8443}],
    });
    let by_kubectl = [with(object("discovery.k8s.io/v1", "EndpointSlice", "$/app-service"), slice), endpoints];
    lab.kubectl("apply -f -", &stream(by_kubectl)).ok();
    lab.ready("$");
    assert_has(&lab.kubectl("get --raw /apis/$.test/v1", "").ok(), &["samples"]);
    until("it may delegate", || {
        can(&lab, "$:app", "create tokenreviews.authentication.k8s.io")
            && can(&lab, "$:app", "get configmap/extension-apiserver-authentication -n kube-system")
    });

    lab.install(
        "$-user",
        inline([with(csv("user", "1.0.0"), json!({"spec": {"apiservicedefinitions": {"required": [api]}}}))]),
    );
    lab.delete("cinst $");
    lab.reaches("$", "Terminating DependentsRemain", &["$-user"]);
    lab.uninstall("$-user");
    lab.await_gone("cinst $");
    lab.assert_clean("$");
}

#[test]
fn a_service_monitor_loses_the_fields_that_the_clusters_crd_lacks() {
    let lab = Lab::new("monitored");
    let monitors = lab.filled(&crd("ServiceMonitor")).to_string().replace(&lab.fill("$.test"), "monitoring.coreos.com");
    lab.apply(serde_json::from_str(&monitors).unwrap());
    let monitor =
        with(object("monitoring.coreos.com/v1", "ServiceMonitor", "app"), json!({"spec": {"size": 1, "newer": true}}));
    lab.declare("$", inline([monitor.clone()]));
    lab.reaches("$", "Failed InvalidManifest", &["newer"]);
    lab.install("$", inline([csv("app", "1.0.0"), monitor]));
    assert_eq!(lab.get("servicemonitors.monitoring.coreos.com/v1 $/app")["spec"], json!({"size": 1}));
    lab.await_event("$", "BundleWarning", "/spec/newer");

    // A revision that is lost is rendered again in the same way.
    lab.delete(&format!("secret $-sys/windlass.revision.$.{}.0", text(&lab.ready("$")["revision"])));
    lab.delete("servicemonitors.monitoring.coreos.com/v1 $/app");
    until("it is restored", || lab.exists("servicemonitors.monitoring.coreos.com/v1 $/app"));
    lab.uninstall("$");
    lab.delete("crd servicemonitors.monitoring.coreos.com");
}
