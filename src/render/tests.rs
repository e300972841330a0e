use super::*;
use crate::manifest::{Json, text::yaml::value};
use serde_json::Value;

pub(super) fn spec(mut fields: Value) -> InstallationSpec {
    fields["namespace"] = "apps".into();
    serde_json::from_value(fields).unwrap()
}

pub(super) fn rendered(fields: Value) -> Result<Revision> {
    render("demo", &spec(fields), &[])
}

pub(super) fn inline(objects: Value) -> Value {
    json!({"sources": [{"inline": objects}]})
}

fn body(revision: &Revision, kind: &str, name: &str) -> Value {
    revision.objects.iter().find(|object| object.id.kind == kind && object.id.name == name).unwrap().body()
}

#[test]
fn a_controller_gets_sorted_rules_without_duplicates() {
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "mice.a.test"},
        "spec": {"group": "a.test", "names": {"plural": "mice"}, "versions": [{"subresources": {"scale": {}}}]},
    });
    let events = json!({"apiGroups": [""], "resources": ["events"], "verbs": ["patch", "create", "patch"]});
    let revision =
        rendered(json!({"crds": [crd], "controllers": [{"name": "app", "image": "a"}], "rbac": {"rules": [events]}}))
            .unwrap();
    let role = body(&revision, "ClusterRole", "windlass:demo");
    let resources = Vec::from_iter(role["rules"].items().iter().map(|rule| rule["resources"].clone()));
    let expected =
        "[[events], [mice, mice/finalizers, mice/scale, mice/status], [customresourcedefinitions], [events]]";
    assert_eq!(json!(resources), value(expected));
    assert_eq!(body(&revision, "ClusterRole", "windlass-common"), shared_role("windlass-common"));
    assert_eq!(body(&revision, "ClusterRoleBinding", "windlass:demo")["roleRef"]["name"], "windlass-common");
}

#[test]
fn what_release_files_carry_and_an_apply_must_not_is_dropped() {
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "r", "namespace": "stray", "creationTimestamp": null, "labels": {"a": null, "owner.windlass.dev/other": "true"}},
        "aggregationRule": {},
        "rules": [],
        "status": {},
    });
    let revision = rendered(inline(json!([role, role]))).unwrap();
    let expected = json!({"apiVersion": role["apiVersion"], "kind": "ClusterRole", "metadata": {"name": "r", "labels": {"a": ""}}, "aggregationRule": {}});
    assert_eq!(body(&revision, "ClusterRole", "r"), expected);
}

#[test]
fn a_binding_that_misses_its_own_account_gives_a_patch_that_works() {
    let spec = inline(json!([
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "operator"}},
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "b"},
         "subjects": [{"kind": "ServiceAccount", "name": "operator", "namespace": "myproject"}]},
    ]));
    let message = rendered(spec.clone()).unwrap_err().message;
    let patches: Value = serde_json::from_str(message.split_once("patches: ").unwrap().1).unwrap();
    let mended = rendered(json!({"sources": spec["sources"], "patches": patches})).unwrap();
    assert_eq!(body(&mended, "ClusterRoleBinding", "b")["subjects"][0]["namespace"], "apps");
}

#[test]
fn only_fields_that_shape_objects_change_the_revision() {
    let id = |spec: Value| rendered(spec).unwrap().id;
    assert_eq!(id(json!({})), id(value("{version: '2', approval: Manual, timeout: 1m, deletionPolicy: Orphan}")));
    assert_ne!(id(json!({})), id(json!({"controllers": [{"name": "a", "image": "a"}]})));
    // Approvals in Git name revisions, so their digests must not change between releases.
    assert_eq!(shape(&InstallationSpec::default()), Digest::of_bytes(br#"{"inline":[],"namespace":""}"#));
}
