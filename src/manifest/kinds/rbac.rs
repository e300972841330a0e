//! Writing roles and bindings.

use serde_json::{Value, json};

pub const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub fn role(kind: &str, name: &str, rules: Value) -> Value {
    json!({"apiVersion": RBAC, "kind": kind, "metadata": {"name": name}, "rules": rules})
}

pub fn binding(role_kind: &str, name: &str, role: &str, subject: &Value) -> Value {
    json!({
        "apiVersion": RBAC,
        "kind": format!("{role_kind}Binding"),
        "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role_kind, "name": role},
        "subjects": [subject],
    })
}

pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}
