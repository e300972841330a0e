//! Schema fragments that schemars cannot derive.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};
use std::time::Duration;

pub const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub const DNS_NAME: &str = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";
/// A name in which a fleet may have placeholders to fill.
pub const FILLED_NAME: &str = r"^([a-z0-9]|\$\{cluster\.[^}]+\})([-.]*([a-z0-9]|\$\{cluster\.[^}]+\}))*$";
pub const REVISION: &str = "^([0-9a-f]{10,32})?$";
pub const DURATION: &str = "^([0-9]{1,6}(ms|s|m|h))+$";
/// A CRD's group has a dot.
pub const GROUP: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$";
pub const VERSION: &str = r"^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$";

pub fn duration(declared: Option<&str>) -> Option<Duration> {
    humantime::parse_duration(declared?).ok()
}

/// How often a server is asked.
pub fn interval(declared: Option<&str>) -> Duration {
    duration(declared).unwrap_or(Duration::from_secs(600)).max(Duration::from_secs(1))
}

/// A number, or a percentage.
pub fn share(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "minimum": 0, "maximum": i32::MAX, "pattern": "^(100|[1-9]?[0-9])%$"})
}

/// How many of `total` a `share` stands for. A percentage is rounded down.
pub fn share_of(share: &IntOrString, total: usize) -> usize {
    match share {
        IntOrString::Int(count) => usize::try_from(*count).unwrap_or(0),
        IntOrString::String(percent) => total * percent.trim_end_matches('%').parse().unwrap_or(0) / 100,
    }
}

pub fn port(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "minimum": 1, "maximum": 65535, "maxLength": 63, "pattern": DNS_LABEL})
}

/// As much of a JobSpec as tells that it could run. The rest is kept as it is written, and is judged by a dry run.
pub fn job(_: &mut SchemaGenerator) -> Schema {
    let open = |description: &str, required: &[&str], properties: Value| {
        json!({
            "description": description, "type": "object", "required": required, "properties": properties,
            "x-kubernetes-preserve-unknown-fields": true,
        })
    };
    let text = |description: &str| json!({"description": description, "type": "string", "minLength": 1});
    let container =
        open("A container.", &["name", "image"], json!({"name": text("Its name."), "image": text("Its image.")}));
    let pod = json!({
        "containers": {"description": "The pod's containers.", "type": "array", "minItems": 1, "items": container},
        "restartPolicy": {"description": "Never (the default) or OnFailure.", "type": "string", "enum": ["Never", "OnFailure"]},
    });
    let template =
        open("The pod that it runs.", &["spec"], json!({"spec": open("The pod's spec.", &["containers"], pod)}));
    json_schema!({
        "type": "object", "required": ["template"], "properties": {"template": template},
        "x-kubernetes-preserve-unknown-fields": true,
    })
}

/// Whole Kubernetes objects, kept as they are written.
pub fn objects(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": 5000,
        "x-kubernetes-list-type": "atomic",
        "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    })
}

/// A map that is kept as it is written.
pub fn free_map(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A value of any type.
pub fn any(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

pub fn json_patch(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "minItems": 1,
        "x-kubernetes-list-type": "atomic",
        "items": {
            "type": "object",
            "required": ["op", "path"],
            "properties": {
                "op": {
                    "description": "The operation.",
                    "type": "string",
                    "enum": ["add", "remove", "replace", "move", "copy", "test"],
                },
                "path": {"description": "A JSON pointer to the field.", "type": "string", "pattern": "^/"},
                "from": {"description": "The field to move or copy.", "type": "string", "pattern": "^/"},
                "value": {
                    "description": "The value to add, replace with or test for.",
                    "x-kubernetes-preserve-unknown-fields": true,
                },
            },
        },
    })
}

/// Quantities may be numbers, which k8s-openapi's schema refuses.
pub fn resources(_: &mut SchemaGenerator) -> Schema {
    let amounts = |description: &str| {
        json_schema!({
            "description": description,
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
        })
    };
    json_schema!({
        "type": "object",
        "properties": {
            "requests": amounts("What the container is sure to get, such as `cpu: 10m`."),
            "limits": amounts("The most that the container may use, such as `memory: 128Mi`."),
        },
    })
}
