//! Removing from an object what release files carry and an apply must not.

use crate::{
    api::names,
    manifest::{Class, Json, ObjectId},
    problem::{Problem, Result},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

const SERVER_METADATA: [&str; 9] = [
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub fn object(id: &ObjectId, body: &mut Value) -> Result<()> {
    body.remove_at("", "status");
    for key in SERVER_METADATA {
        body.remove_at("/metadata", key);
    }
    for key in ["kubectl.kubernetes.io/last-applied-configuration", names::DIGEST, names::APPLIED_BY] {
        body.remove_at("/metadata/annotations", key);
    }
    if let Some(labels) = body.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.retain(|key, _| {
            key != names::MANAGED
                && ![names::OWNER_PREFIX, names::GUARDED_PREFIX].iter().any(|own| key.starts_with(own))
        });
    }
    match id.class() {
        // A null means something in a custom resource, and in a schema's defaults and examples.
        Class::Custom | Class::Crd => body.get_mut("metadata").into_iter().for_each(drop_nulls),
        _ => drop_nulls(body),
    }
    check_texts("metadata.labels", &body["metadata"]["labels"])?;
    check_texts("metadata.annotations", &body["metadata"]["annotations"])?;
    match id.class() {
        // Sending any rules, even none, wipes an aggregated role's rights for a moment.
        Class::Role if body.get("aggregationRule").is_some() => drop(body.remove_at("", "rules")),
        Class::Secret => secret(body)?,
        _ => {}
    }
    Ok(())
}

/// Refuses a field that is set to anything but a map of strings.
fn check_texts(field: &str, values: &Value) -> Result<()> {
    if !values.is_null() && !values.is_object() {
        return Err(Problem::invalid(format!("{field} is not a map")));
    }
    match values.fields().find(|(_, value)| !value.is_string()) {
        Some((key, _)) => Err(Problem::invalid(format!("the value of {field}.{key} is not text; put it in quotes"))),
        None => Ok(()),
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            for (key, child) in map.iter_mut() {
                // In a map of strings, the API server reads a null as an empty string.
                let holds_text = ["labels", "annotations", "data", "stringData", "matchLabels"].contains(&key.as_str());
                let values = child.as_object_mut().filter(|_| holds_text).into_iter().flat_map(|map| map.values_mut());
                values.filter(|value| value.is_null()).for_each(|value| *value = "".into());
                drop_nulls(child);
            }
            map.retain(|_, child| !child.is_null());
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Folds `stringData`, which an apply cannot track, into `data`. The values are checked here because the API
/// server's complaints would quote them.
fn secret(body: &mut Value) -> Result<()> {
    let plain = body.remove_at("", "stringData").unwrap_or_default();
    check_texts("stringData", &plain)?;
    check_texts("data", &body["data"])?;
    let is_base64 = |value: &Value| crate::manifest::encoded_bytes(value.text()).is_some();
    if let Some((key, _)) = body["data"].fields().find(|(_, value)| !is_base64(value)) {
        return Err(Problem::invalid(format!("the value of data.{key} is not base64")));
    }
    for (key, value) in plain.fields() {
        body.put(&["data", key], STANDARD.encode(value.text()));
    }
    Ok(())
}
