use super::crd_of_user_role;
use crate::{
    manifest::{Json, Revision, text::files::File},
    problem::Result,
    render::render,
    source::Content,
};
use serde_json::{Value, json};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn with(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    with(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), rest)
}

fn modes(supported: &[&str]) -> Value {
    json!({"spec": {"installModes": Vec::from_iter(supported.iter().map(|mode| json!({"type": mode, "supported": true})))}})
}

fn deployments(container: Value) -> Value {
    let pod = json!({"serviceAccountName": "app", "containers": [with(json!({"name": "app"}), container)]});
    json!([{"name": "app", "spec": {"template": {"spec": pod}}}])
}

fn csv() -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let strategy =
        json!({"deployments": deployments(json!({})), "permissions": [{"serviceAccountName": "app", "rules": rules}]});
    let spec = json!({
        "version": "1.0.0",
        "install": {"strategy": "deployment", "spec": strategy},
        "customresourcedefinitions": {"owned": [{"name": "widgets.a.test", "version": "v1", "kind": "Widget"}]},
        "webhookdefinitions": [{"type": "ValidatingAdmissionWebhook", "generateName": "check.a.test", "deploymentName": "app"}],
    });
    let csv = object("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "app.v1.0.0", json!({"spec": spec}));
    with(csv, modes(&["AllNamespaces"]))
}

fn crd() -> Value {
    let spec = json!({"spec": {"group": "a.test", "scope": "Namespaced", "names": {"kind": "Widget"}}});
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.a.test", spec)
}

/// A bundle's folder with these files in place of its own or beside them, installed into `apps`.
fn rendered(files: &[(&str, String)], spec: Value) -> Result<Revision> {
    let own = [
        ("manifests/csv.yaml", csv().to_string()),
        ("manifests/z-crd.yaml", crd().to_string()),
        ("metadata/annotations.yaml", "annotations: {operators.operatorframework.io.bundle.package.v1: app}".into()),
    ];
    let files = std::collections::BTreeMap::from_iter(own.into_iter().chain(files.iter().cloned()));
    let files = files.into_iter().map(|(name, text)| File { name: name.into(), bytes: text.into() }).collect();
    let spec = serde_json::from_value(with(json!({"namespace": "apps"}), spec)).unwrap();
    render("demo", &spec, &[Content::new("the bundle".into(), files).unwrap()])
}

fn with_csv(patch: Value, spec: Value) -> Result<Revision> {
    rendered(&[("manifests/csv.yaml", with(csv(), patch).to_string())], spec)
}

fn with_manifest(object: &Value) -> Revision {
    rendered(&[("manifests/more.yaml", object.to_string())], json!({})).unwrap()
}

fn ids(revision: &Revision, kind: &str) -> Vec<String> {
    let of_kind = revision.objects.iter().filter(|object| kind.is_empty() || object.id.kind == kind);
    of_kind.map(|object| object.id.to_string()).collect()
}

#[track_caller]
fn body(revision: &Revision, id: &str) -> Value {
    revision.objects.iter().find(|object| object.id.to_string() == id).unwrap().body()
}

#[test]
fn what_olm_does_not_install_is_left_out() {
    let clean = ids(&rendered(&[], json!({})).unwrap(), "");
    let config_map = object("v1", "ConfigMap", "a", json!({})).to_string();
    for (name, text, warning) in [
        ("release-config.yaml", "catalog_templates: []".into(), None),
        ("root/buildinfo/labels.json", r#"{"labels": {}}"#.into(), None),
        ("tests/scorecard/config.yaml", "a: [".into(), None),
        ("extra.yaml", config_map.clone(), Some("extra.yaml is not read")),
        ("manifests/old/a.yaml", config_map, Some("directly in manifests/")),
        ("manifests/broken.yaml", "a: [".into(), Some("manifests/broken.yaml")),
        ("manifests/notes.yaml", "a: 1".into(), Some("it has no kind")),
        ("metadata/broken.yaml", "a: [".into(), Some("metadata/broken.yaml")),
        ("manifests/a.yaml", object("a.test/v1", "Widget", "a", json!({})).to_string(), Some("it is a sample")),
        ("manifests/a.yaml", object("iam.test/v1", "Role", "a", json!({})).to_string(), Some("it is a sample")),
    ] {
        let revision = rendered(&[(name, text)], json!({})).unwrap();
        assert_eq!((ids(&revision, ""), revision.warnings.len()), (clean.clone(), warning.iter().len()), "{name}");
        assert!(warning.iter().all(|part| revision.warnings[0].contains(part)), "{:?}", revision.warnings);
    }
}

#[test]
fn a_copy_of_the_bundle_inside_it_is_not_read() {
    let copy = [("bundle/manifests/csv.yaml", csv().to_string()), ("bundle/metadata/annotations.yaml", "{}".into())];
    assert_eq!(ids(&rendered(&copy, json!({})).unwrap(), "Deployment"), ["Deployment apps/app"]);
}

#[test]
fn objects_beside_a_bundle_are_taken_as_they_are() {
    let own = object("a.test/v1", "Widget", "mine", json!({"metadata": {"namespace": "team"}}));
    let monitor = object("monitoring.coreos.com/v1", "ServiceMonitor", "a", json!({})).to_string();
    let revision = rendered(&[("manifests/a.yaml", monitor)], json!({"sources": [{"inline": [own]}]})).unwrap();
    assert_eq!(ids(&revision, "Widget"), ["Widget team/mine"]);
    assert_eq!(ids(&revision, "ServiceMonitor"), ["ServiceMonitor apps/a"]);
}

#[test]
fn a_file_that_the_bundle_cannot_do_without_is_not_skipped() {
    let too_deep = format!("a: {}{}", "[".repeat(200), "]".repeat(200));
    for (name, text, cause) in [
        ("manifests/csv.yaml", "a: [", "manifests/csv.yaml"),
        ("manifests/z-crd.yaml", "a: [", "does not ship it; a file is skipped from its flaw on: manifests/z-crd.yaml"),
        ("manifests/csv.yaml", "", "no ClusterServiceVersion"),
        ("manifests/deep.yaml", &too_deep, "the limit"),
    ] {
        let message = rendered(&[(name, text.into())], json!({})).unwrap_err().message;
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn what_olm_overlooks_in_an_object_is_mended_with_a_warning() {
    let port = json!({"spec": {"ports": [{"port": 80}]}});
    let (role, service) = (object(RBAC, "ClusterRole", "r", json!({})), object("v1", "Service", "s", port));
    for (clean, flaw, id, warning) in [
        (&role, json!({"apiVersion": null}), "ClusterRole r", "is read as"),
        (&role, json!({"apiVersion": "rbac.authorization.k8s.io/v1beta1"}), "ClusterRole r", "is read as"),
        (&service, json!({"metadata": {"namespace": "placeholder"}}), "Service apps/s", "loses its namespace"),
        (&service, json!({"spec": {"ports": [{"port": 80, "a/b": 1}]}}), "Service apps/s", "/spec/ports/0/a/b"),
    ] {
        let revision = with_manifest(&with(clean.clone(), flaw));
        assert_eq!(body(&revision, id), body(&with_manifest(clean), id));
        assert!(matches!(&revision.warnings[..], [only] if only.contains(warning)), "{:?}", revision.warnings);
    }
    let elsewhere = with(service.clone(), json!({"metadata": {"namespace": "placeholder"}}));
    let listed = with_manifest(&json!({"apiVersion": "v1", "kind": "List", "items": [elsewhere]}));
    assert_eq!(body(&listed, "Service apps/s"), body(&with_manifest(&service), "Service apps/s"));
    let schema = |more: Value| {
        let items = with(json!({"type": "string"}), more);
        let schema = json!({"openAPIV3Schema": {"properties": {"a/b": {"items": items, "default": [{"free": 1}]}}}});
        let crd = with(crd(), json!({"spec": {"versions": [{"name": "v1", "schema": schema}]}}));
        let revision = rendered(&[("manifests/z-crd.yaml", crd.to_string())], json!({})).unwrap();
        body(&revision, "CustomResourceDefinition widgets.a.test")
    };
    assert_eq!(schema(json!({"readOnly": true})), schema(json!({})));
}

#[test]
fn an_odd_csv_gives_the_objects_of_a_clean_one() {
    let digests = |revision: Revision| Vec::from_iter(revision.objects.iter().map(|object| object.digest));
    let stray = json!({"spec": {"install": {"spec": {"deployments": deployments(json!({"stray": 1}))}}}});
    for patch in [json!({"apiVersion": "v1alpha1"}), json!({"apiVersion": "binding.a.test/v1"}), stray] {
        assert_eq!(digests(with_csv(patch, json!({})).unwrap()), digests(rendered(&[], json!({})).unwrap()));
    }
}

#[test]
fn pods_get_the_annotations_of_the_csv() {
    let annotations = json!({"release": "3.1", "certified": false, "olm.targetNamespaces": "stale"});
    let revision = with_csv(json!({"metadata": {"annotations": annotations}}), json!({})).unwrap();
    let mut found = body(&revision, "Deployment apps/app")["spec"]["template"]["metadata"]["annotations"].take();
    let properties = found.remove_at("", "operatorframework.io/properties").unwrap();
    assert_eq!(
        found,
        json!({"release": "3.1", "certified": "false", "olm.targetNamespaces": "", "olm.operatorNamespace": "apps"})
    );
    let expected = json!([
        {"type": "olm.package", "value": {"packageName": "app", "version": "1.0.0"}},
        {"type": "olm.gvk", "value": {"group": "a.test", "version": "v1", "kind": "Widget"}},
    ]);
    assert_eq!(serde_json::from_str::<Value>(properties.text()).unwrap()["properties"], expected);
}

#[test]
fn only_bindings_to_the_bundles_own_accounts_follow_it() {
    let subject =
        |(namespace, name): &(&str, &str)| json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
    let subjects = |accounts: &[(&str, &str)]| Value::from_iter(accounts.iter().map(subject));
    for (written, expected) in [
        (&[("fixed", "app"), ("fixed", "daemon")][..], &[("apps", "app"), ("apps", "daemon")][..]),
        (&[("monitoring", "prometheus"), ("fixed", "default")], &[("monitoring", "prometheus"), ("fixed", "default")]),
        (&[("apps", "daemon"), ("other", "daemon")], &[("apps", "daemon"), ("other", "daemon")]),
    ] {
        let binding = object(RBAC, "ClusterRoleBinding", "b", json!({"subjects": subjects(written)}));
        let account = object("v1", "ServiceAccount", "daemon", json!({}));
        let files = [("manifests/a.yaml", binding.to_string()), ("manifests/b.yaml", account.to_string())];
        assert_eq!(body(&rendered(&files, json!({})).unwrap(), "ClusterRoleBinding b")["subjects"], subjects(expected));
    }
}

#[test]
fn watched_namespaces_must_fit_an_install_mode() {
    for (supported, watched, expected) in [
        (&["AllNamespaces", "OwnNamespace"][..], &[][..], Ok("")),
        (&["OwnNamespace"], &[], Ok("apps")),
        (&["SingleNamespace"], &[], Err("set watchNamespaces")),
        (&["SingleNamespace"], &["a", "a"], Ok("a")),
        (&["SingleNamespace"], &["apps"], Err("needs the install mode OwnNamespace")),
        (&["AllNamespaces", "SingleNamespace"], &["a", "b"], Err("needs the install mode MultiNamespace")),
        (&["MultiNamespace"], &["b", "a"], Ok("a,b")),
        (&["MultiNamespace"], &["a", "apps"], Err("needs the install mode OwnNamespace")),
    ] {
        match (with_csv(modes(supported), json!({"watchNamespaces": watched})), expected) {
            (Ok(revision), Ok(targets)) => {
                let pod = &body(&revision, "Deployment apps/app")["spec"]["template"];
                assert_eq!(pod["metadata"]["annotations"]["olm.targetNamespaces"], targets);
            }
            (Err(problem), Err(cause)) => assert!(problem.message.contains(cause), "{problem}"),
            (outcome, _) => panic!("{supported:?} for {watched:?}: {:?}", outcome.err()),
        }
    }
    let spec = serde_json::from_value(json!({"namespace": "a", "watchNamespaces": ["b"]})).unwrap();
    assert!(render("demo", &spec, &[]).unwrap_err().message.contains("only for OLM bundles"));
}

#[test]
fn rights_and_webhooks_reach_the_watched_namespaces_and_no_other() {
    let revision = with_csv(modes(&["MultiNamespace"]), json!({"watchNamespaces": ["a", "b"]})).unwrap();
    assert_eq!(
        ids(&revision, "Role"),
        ["a", "apps", "b"].map(|namespace| format!("Role {namespace}/windlass:demo:app"))
    );
    assert_eq!(body(&revision, "RoleBinding a/windlass:demo:app")["subjects"][0]["namespace"], "apps");
    assert_eq!(ids(&revision, "ClusterRoleBinding"), [""; 0]);
    let hook = &body(&revision, "ValidatingWebhookConfiguration demo.windlass.dev")["webhooks"][0];
    assert_eq!(hook["namespaceSelector"]["matchExpressions"][0]["values"], json!(["a", "b"]));
}

#[test]
fn a_role_for_users_is_known_by_its_whole_content() {
    let known = |spec: Value| {
        let revision = rendered(&[], spec).unwrap();
        Vec::from_iter(revision.objects.iter().filter_map(crd_of_user_role))
    };
    assert_eq!(known(json!({})), ["widgets.a.test"; 4]);
    let more = json!([{"op": "add", "path": "/rules/0/resources/-", "value": "secrets"}]);
    assert_eq!(known(json!({"patches": [{"target": {"kind": "ClusterRole"}, "patch": more}]})), [""; 0]);
}
