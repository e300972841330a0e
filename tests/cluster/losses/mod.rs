//! Under default settings, nothing is lost that the spec and its sources cannot make again.

mod certificates;
mod consent;
mod crds;
mod hand_over;
mod leaks;
mod lockout;
mod passwords;
mod removal;
mod restores;
mod secrecy;
mod sources;

use crate::support::*;

fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

/// A Deployment `app` whose pods have these fields too.
fn app_with(image: &str, pod: Value) -> Value {
    with(deployment("app", image), json!({"spec": {"template": {"spec": pod}}}))
}

fn mounting(secret: &str) -> Value {
    json!({"volumes": [{"name": "login", "secret": {"secretName": secret}}]})
}

/// The decoded value of a key, once the Secret in the lab's namespace has it.
#[track_caller]
fn value_of(lab: &Lab, secret: &str, key: &str) -> String {
    eventually(|| {
        let value = lab.get(&format!("secret $/{secret}"))["data"][key].take();
        value.is_string().then(|| String::from_utf8_lossy(&unbase64(&value)).into()).ok_or(format!("no {secret} {key}"))
    })
}

/// Sets a key as `kubectl patch` does.
fn set_by_hand(lab: &Lab, secret: &str, key: &str, value: &str) {
    lab.merge_as("kubectl-patch", &format!("secret $/{secret}"), json!({"data": {key: base64(value)}}));
}

/// Publishes a chart with one template.
fn chart(repository: &Repository, lab: &Lab, version: &str, template: &str) -> Value {
    repository.publish(lab, version, &[("templates/all.yaml", template)])
}

/// A Deployment `app` that mounts the Secret `db`, for the end of a template.
const APP: &str = r#"
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      containers: [{name: app, image: "a:{{ .Chart.Version }}"}]
      volumes: [{name: db, secret: {secretName: db}}]
"#;

/// Copies objects as a backup does: without what the API server has added.
fn backup(lab: &Lab, references: &[&str]) -> Vec<Value> {
    let server_side =
        json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null, "creationTimestamp": null}});
    let records = lab.list("secret $-sys/", "windlass.dev/installation");
    let objects = records.into_iter().map(|record| with(record, json!({"apiVersion": "v1", "kind": "Secret"})));
    objects
        .chain(references.iter().map(|reference| lab.get(reference)))
        .map(|object| with(object, server_side.clone()))
        .collect()
}
