//! What a chart and Helm see of a release that Windlass runs: its marks of ownership, and its number.

use super::*;

/// Renders its ConfigMap only if there is none, or one of this release.
const GUARDED: &str = r#"{{ $$old := (lookup "v1" "ConfigMap" .Release.Namespace "guarded").metadata | default dict }}
{{ $$marks := list (dig "labels" "app.kubernetes.io/managed-by" "" $$old) (dig "annotations" "meta.helm.sh/release-name" "" $$old) (dig "annotations" "meta.helm.sh/release-namespace" "" $$old) }}
{{ if or (not $$old) (deepEqual $$marks (list "Helm" .Release.Name .Release.Namespace)) }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: guarded}, data: {{ toJson .Values }} }
{{ end }}"#;

fn marks(lab: &Lab, reference: &str) -> Value {
    let metadata = &lab.get(reference)["metadata"];
    let annotation = |key: &str| metadata["annotations"][format!("meta.helm.sh/release-{key}")].clone();
    json!([metadata["labels"]["app.kubernetes.io/managed-by"], annotation("name"), annotation("namespace")])
}

#[test]
fn a_chart_finds_its_own_objects_marked_and_helm_can_install_over_them() {
    let (lab, repository) = (Lab::new("marked"), Repository::start());
    let setup = stream([hook(config_map("setup", json!({})), "pre-install", None)]);
    let files =
        [("templates/all.yaml", GUARDED), ("templates/hook.yaml", &setup), ("crds/a.yaml", &stream([crd("Widget")]))];
    let spec = repository.publish(&lab, "1.0.0", &files);
    lab.install("$", valued(&spec, json!({"greeting": "hello"})));
    lab.install(
        "$",
        with(valued(&spec, json!({"greeting": "again", "more": "x"})), json!({"deletionPolicy": "Orphan"})),
    );
    assert_eq!(lab.get("cm $/guarded")["data"]["greeting"], "again");
    let all = || ["cm $/guarded", "cm $/setup", WIDGETS, "ns $"].map(|reference| marks(&lab, reference));
    let ours = all();

    lab.uninstall("$");
    helm(&lab, "install $ 1.0.0.tgz --set greeting=bye").ok();
    assert_eq!((all(), &lab.get("cm $/guarded")["data"]), (ours, &json!({"greeting": "bye"})));
}

#[test]
fn helm_upgrades_a_release_that_windlass_has_adopted_and_orphaned() {
    let (lab, repository) = (Lab::new("giveback"), Repository::start());
    let spec = repository.publish(&lab, "1.0.0", &[("templates/all.yaml", GUARDED)]);
    helm(&lab, "install $ 1.0.0.tgz --create-namespace --set greeting=hello,more=x").ok();
    let spec = with(spec, json!({"deletionPolicy": "Orphan"}));
    let first = valued(&spec, json!({"greeting": "hello", "more": "x"}));
    lab.install("$", with(first.clone(), json!({"adopt": true})));
    lab.uninstall("$");

    // Windlass can still change its mind, and then holds every field again.
    lab.install("$", valued(&spec, json!({"greeting": "back"})));
    assert_eq!(lab.get("cm $/guarded")["data"], json!({"greeting": "back"}));
    lab.install("$", first);
    lab.uninstall("$");
    helm(&lab, "upgrade $ 1.0.0.tgz --set greeting=bye").ok();
    assert_eq!(lab.get("cm $/guarded")["data"], json!({"greeting": "bye"}));
}

#[test]
fn a_crd_that_moves_from_a_crds_folder_into_another_charts_templates_gets_that_ones_marks() {
    let (lab, repository) = (Lab::new("movedmarks"), Repository::start());
    let (widgets, other) = (stream([crd("Widget")]), stream([config_map("other", json!({}))]));
    lab.install("$", repository.publish(&lab, "1.0.0", &[("crds/a.yaml", &widgets)]));
    lab.install("$-crds", repository.publish(&lab, "2.0.0", &[("templates/a.yaml", &widgets)]));
    lab.install("$", repository.publish(&lab, "3.0.0", &[("templates/a.yaml", &other)]));
    until("it is marked", || marks(&lab, WIDGETS) == lab.filled(&json!(["Helm", "$-crds", "$"])));
    lab.install("$-crds", repository.publish(&lab, "4.0.0", &[("templates/a.yaml", &widgets)]));
    assert_eq!(lab.metric("windlass_drift_repairs_total"), 0.0);
}

#[test]
fn two_releases_share_an_object_whose_marks_stay_those_of_one() {
    let (lab, repository) = (Lab::new("twomarks"), Repository::start());
    let spec = repository.publish_objects(&lab, "1.0.0", [config_map("common", json!({"a": "b"}))]);
    ["$", "$-other"].iter().for_each(|name| lab.declare(name, spec.clone()));
    ["$", "$-other"].iter().for_each(|name| drop(lab.ready(name)));
    let first = marks(&lab, "cm $/common");
    assert_eq!(first[0], "Helm");
    for edit in ["c", "d"] {
        lab.merge_as("kubectl-edit", "cm $/common", json!({"data": {"a": edit}}));
        lab.await_field("cm $/common", "/data/a", json!("b"));
        assert_eq!(marks(&lab, "cm $/common"), first);
    }
}

fn numbered(lab: &Lab, repository: &Repository) -> Value {
    let migration = stream([job("migrate-{{ .Release.Revision }}", "j:1")]);
    let seen = probe(&[("number", ".Release.Revision"), ("kind", "kindOf .Release.Revision")]);
    let files = [
        ("templates/job.yaml", &*migration),
        ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}"),
        ("charts/sub/templates/z/seen.yaml", &seen),
    ];
    repository.publish(lab, "1.0.0", &files)
}

#[test]
fn the_release_number_counts_on_from_helms_and_is_outside_the_digest() {
    let (mut lab, repository) = (Lab::new("numbered"), Repository::start());
    let spec = with(numbered(&lab, &repository), json!({"adopt": true}));
    helm(&lab, "install $ 1.0.0.tgz --create-namespace").ok();
    helm(&lab, "upgrade $ 1.0.0.tgz").ok();
    let helms = lab.get("cm $/seen")["data"].clone();
    let first = lab.install("$", spec.clone())["revision"].clone();
    assert_eq!((&lab.get("cm $/seen")["data"], &helms["number"]), (&helms, &json!("2")));

    let next = valued(&spec, json!({"a": 1}));
    let planned = lab.cli("plan -f -", &lab.manifest("$", next.clone()).to_string()).ok();
    assert_has(&planned, &["migrate-3", short(&lab.install("$", next)["revision"])]);
    assert_eq!((&lab.get("cm $/seen")["data"]["kind"], lab.exists("job $/migrate-2")), (&helms["kind"], false));

    // A number is never used again for another revision.
    assert_eq!(lab.install("$", spec.clone())["revision"], first);
    lab.start();
    lab.install("$", valued(&spec, json!({"a": 2})));
    assert_eq!((&lab.get("cm $/seen")["data"]["number"], runs(&lab, "migrate-4")), (&json!("4"), 1));

    lab.install("$-renamed", helm_with(&spec, json!({"values": {"a": 2}, "releaseName": "$"})));
    lab.uninstall("$");
    assert_eq!((&lab.get("cm $/seen")["data"]["number"], runs(&lab, "migrate-5")), (&json!("4"), 0));
}

#[test]
fn an_object_that_is_marked_to_keep_in_any_spelling_stays_as_under_helm() {
    let (lab, repository) = (Lab::new("keepcase"), Repository::start());
    let kept = with(
        config_map("{{ .Release.Name }}", json!({})),
        json!({"metadata": {"annotations": {"helm.sh/resource-policy": "Keep"}}}),
    );
    lab.install("$", repository.publish_objects(&lab, "1.0.0", [kept]));
    lab.uninstall("$");
    helm(&lab, "install helms 1.0.0.tgz").ok();
    helm(&lab, "uninstall helms").ok();
    assert!(lab.exists("cm $/helms") && lab.exists("cm $/$"));
}
