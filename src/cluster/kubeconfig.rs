//! A member's kubeconfig, which is data from a Secret and must not run programs or read files.

use crate::manifest::{Json, yaml};
use serde_json::{Value, json};

const CLUSTER_FIELDS: [&str; 5] =
    ["server", "certificate-authority-data", "tls-server-name", "insecure-skip-tls-verify", "proxy-url"];
const USER_FIELDS: [&str; 5] = ["token", "client-certificate-data", "client-key-data", "username", "password"];
const RUNS_PROGRAM: [&str; 2] = ["exec", "auth-provider"];
const READS_FILE: [&str; 4] = ["tokenFile", "client-certificate", "client-key", "certificate-authority"];

/// Builds a client configuration from the current context's inline fields alone. No error quotes the input.
pub async fn load(bytes: &[u8]) -> Result<kube::Config, String> {
    let mut given = Value::Null;
    let read = yaml::each("the kubeconfig", bytes, |document| {
        given = document.value;
        Ok(())
    });
    read.map_err(|problem| problem.message)?;
    let named = |list: &str, name: &Value, field: &str| {
        let mut entries = given[list].items().iter();
        entries
            .find(|entry| entry["name"] == *name)
            .map(|entry| entry[field].clone())
            .ok_or_else(|| format!("the kubeconfig has no {field} named {name}"))
    };
    let current = match given["contexts"].items() {
        [only] if given["current-context"].text().is_empty() => &only["name"],
        _ => &given["current-context"],
    };
    let context = named("contexts", current, "context")?;
    let cluster = inline(&named("clusters", &context["cluster"], "cluster")?, &CLUSTER_FIELDS)?;
    let user = inline(&named("users", &context["user"], "user")?, &USER_FIELDS)?;
    let clean =
        serde_json::from_value(single(cluster, user)).map_err(|_| "a field of the kubeconfig has the wrong type")?;
    kube::Config::from_custom_kubeconfig(clean, &Default::default()).await.map_err(|error| error.to_string())
}

/// A kubeconfig with one context.
pub fn single(cluster: Value, user: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "member",
        "contexts": [{"name": "member", "context": {"cluster": "member", "user": "windlass"}}],
        "clusters": [{"name": "member", "cluster": cluster}],
        "users": [{"name": "windlass", "user": user}],
    })
}

fn inline(section: &Value, allowed: &[&str]) -> Result<Value, String> {
    for (fields, danger) in [(&RUNS_PROGRAM[..], "run a program"), (&READS_FILE[..], "read a file")] {
        if let Some(field) = fields.iter().find(|field| !section[**field].is_null() && section[**field] != "") {
            return Err(format!(
                "the kubeconfig's `{field}` would {danger}; give an inline token or certificate, as `windlass join` does"
            ));
        }
    }
    Ok(section
        .fields()
        .filter(|(key, _)| allowed.contains(&key.as_str()))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect())
}
