//! What Windlass does for the users of Helm, Flux and Argo CD, with no controller of its own in the cluster.

mod argocd;
mod flux;
mod helm;
mod moving;
mod survey;

use crate::support::*;
use std::sync::{Arc, LazyLock};

/// A lab with namespace `$`, on a plane that has those kinds and none of Windlass's.
fn lab(id: &str) -> Lab {
    static PLANE: LazyLock<Arc<Plane>> = LazyLock::new(|| Some(Plane::bare()).inspect(add_kinds).unwrap());
    lab_on(PLANE.clone(), id)
}

/// The same on a plane of its own, which has Windlass's kinds too.
fn own_lab(id: &str) -> Lab {
    lab_on(Some(Plane::start()).inspect(add_kinds).unwrap(), id)
}

fn lab_on(plane: Arc<Plane>, id: &str) -> Lab {
    let lab = Lab::stopped(plane, id);
    lab.apply(object("v1", "Namespace", "$"));
    lab
}

fn helm_release(version: &str, more: Value) -> Value {
    let source = json!({"kind": "HelmRepository", "name": "charts"});
    let chart = json!({"chart": {"spec": {"chart": "widgets", "version": version, "sourceRef": source}}});
    of_kind("HelmRelease", "$/app", with(chart, more))
}

fn application(repository: &Repository, version: &str, more: Value) -> Value {
    let source = json!({"repoURL": repository.address(), "chart": "widgets", "targetRevision": version});
    let destination = json!({"server": "https://kubernetes.default.svc", "namespace": "$"});
    of_kind("Application", "$-sys/app", with(json!({"source": source, "destination": destination}), more))
}

/// The Widget CRD without its field `colour`.
fn colourless() -> Value {
    crd_of("Widget", [version("v1", true, json!({"properties": {"size": {"type": "integer"}}}))])
}

fn add_widget(lab: &Lab) {
    eventually(|| lab.try_apply(&widget("one", json!({"size": 1, "colour": "red"}))));
}

/// A ConfigMap `seen` with the chart's values, and more of what its templates see.
const SEEN: &str = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: seen}, data: {
  values: {{ toJson .Values | quote }}, release: "{{ .Release.Namespace }}/{{ .Release.Name }}",
  upgrade: "{{ .Release.IsUpgrade }}", version: "{{ .Chart.Version }}",
  found: "{{ not (empty (lookup "v1" "Namespace" "" "default")) }}" } }"#;

/// The new value of a field, in the step of the object with this name.
fn planned(plan: &Value, name: &str, path: &str) -> Value {
    let steps = items(&plan["steps"]).iter().filter(|step| step["name"] == name);
    let change = steps.flat_map(|step| items(&step["changes"])).find(|change| change["path"] == path);
    change.map_or(Value::Null, |change| serde_json::from_str(text(&change["new"])).unwrap())
}

fn planned_values(plan: &Value) -> Value {
    serde_json::from_str(text(&planned(plan, "seen", "data.values"))).unwrap()
}
