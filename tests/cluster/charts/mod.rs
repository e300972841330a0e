//! Helm charts, rendered by the real `helm` and compared with what it does itself.

mod archives;
mod confinement;
mod hook_order;
mod hook_timing;
mod hooks;
mod ownership;
mod registries;
mod rendering;
mod repositories;
mod takeover;
mod values;

use crate::support::*;
use axum::{
    Router,
    http::{StatusCode, Uri},
};
use std::sync::Arc;

/// How often Windlass has created the Job of this name.
fn runs(lab: &Lab, job: &str) -> usize {
    changes(lab, WINDLASS, 0).iter().filter(|change| **change == format!("create jobs {job}")).count()
}

/// A ConfigMap `seen` whose keys are what these template expressions give.
fn probe(expressions: &[(&str, &str)]) -> String {
    let keys =
        expressions.iter().map(|(key, expression)| format!("  {key}: {{{{ {expression} | toString | quote }}}}\n"));
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: seen}}\ndata:\n{}", String::from_iter(keys))
}

/// A Secret `login` with a password that is random at each render, and a Deployment that restarts when it changes.
const RANDOM: &str = r#"{{ $$password := randAlphaNum 16 }}
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: {{ quote $$password }} } }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}, annotations: {checksum: {{ sha256sum $$password | quote }} } }
    spec: {containers: [{name: app, image: "a:{{ .Chart.Version }}"}]}
"#;

fn password(lab: &Lab) -> Value {
    eventually(|| {
        Some(lab.get("secret $/login")["data"]["password"].clone()).filter(Value::is_string).ok_or("no password".into())
    })
}
