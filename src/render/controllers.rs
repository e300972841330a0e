//! The Deployments, account, roles and bindings of directly declared controllers.

use crate::{
    api::{Base, Controller, InstallationSpec, names},
    manifest::{
        Class, Declared, Injection, Json,
        kinds::{
            crd::Crd,
            rbac::{RBAC, binding, role, rule},
        },
        rendered::draft::Draft,
    },
    problem::{Problem, Result},
};
use serde_json::{Value, json};

/// Spelled out rather than `*`, so that an account holding the usual verbs passes the escalation check.
const EVERY_VERB: [&str; 8] = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];

/// A controller's user and group, so that an image which names none runs too.
const USER: u32 = 65532;

pub(super) fn render(name: &str, spec: &InstallationSpec) -> Result<Vec<Draft>> {
    let pull_secrets: Vec<String> = spec.image_pull_secrets.iter().map(|secret| secret.name.clone()).collect();
    let mut drafts: Vec<Draft> = pull_secrets
        .iter()
        .map(|name| Draft {
            body: json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}),
            injection: Some(Injection::CopiedSecret),
        })
        .collect();
    if spec.controllers.is_empty() {
        return Ok(drafts);
    }
    if spec.rbac.as_ref().is_some_and(|rbac| rbac.base == Base::Workloads && rbac.set.is_none()) {
        return Err(Problem::invalid("rbac.base Workloads needs an explicit rbac.set"));
    }
    let (set, own) = (spec.set(), format!("windlass:{name}"));
    let account = json!({"kind": "ServiceAccount", "name": set, "namespace": spec.namespace});
    drafts.push(Draft {
        body: json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": set, "labels": {names::SET: set}}}),
        injection: Some(Injection::PullSecrets(pull_secrets)),
    });
    let mut member_role = role("ClusterRole", &own, rules(spec));
    member_role.put(&["metadata", "labels", names::MEMBER_OF], set);
    let objects = [
        shared_role(set),
        member_role,
        binding("ClusterRole", &own, set, &account),
        role("Role", &own, json!([rule("coordination.k8s.io", &["leases"], &EVERY_VERB)])),
        binding("Role", &own, &own, &account),
    ];
    let deployments = spec.controllers.iter().map(|controller| deployment(name, spec, controller));
    drafts.extend(objects.into_iter().chain(deployments).map(Draft::from));
    Ok(drafts)
}

/// The role that aggregates a set's members. It has no rules of its own.
pub fn shared_role(set: &str) -> Value {
    json!({
        "apiVersion": RBAC,
        "kind": "ClusterRole",
        "metadata": {"name": set, "labels": {names::SET: set}},
        "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {names::MEMBER_OF: set}}]},
    })
}

/// Whether Windlass has made the object in a shape that no input can make invalid.
pub(super) fn is_routine(object: &Declared, name: &str, spec: &InstallationSpec) -> bool {
    let (id, has_own_rules) = (&object.id, spec.rbac.as_ref().is_some_and(|rbac| !rbac.rules.is_empty()));
    let is_own =
        id.name.strip_prefix("windlass:") == Some(name) && (id.namespace.is_empty() || id.namespace == spec.namespace);
    let is_generated = match id.class() {
        Class::Namespace => {
            object.body() == json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": spec.namespace}})
        }
        Class::Role if id.namespace.is_empty() => is_own && !has_own_rules || object.body() == shared_role(spec.set()),
        Class::Role | Class::Binding => is_own,
        Class::Workload => {
            let is_plain = |one: &Controller| one.name == id.name && one.env.is_empty() && one.resources.is_none();
            spec.sources.is_empty()
                && spec.pods.is_none()
                && spec.images.is_empty()
                && spec.image_pull_secrets.is_empty()
                && spec.controllers.iter().any(is_plain)
        }
        _ => matches!(object.injection, Some(Injection::PullSecrets(_))),
    };
    is_generated && !spec.controllers.is_empty() && spec.patches.is_empty()
}

/// Whether an object is a controller's Deployment with the user that Windlass gives it.
pub fn has_default_user(object: &Value, spec: &InstallationSpec) -> bool {
    let pod = &object["spec"]["template"]["spec"];
    pod["serviceAccountName"] == spec.set() && pod["securityContext"]["runAsUser"] == USER
}

fn rules(spec: &InstallationSpec) -> Value {
    let mut rules = vec![
        rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["get", "list", "watch"]),
        rule("", &["events"], &["create", "patch"]),
        rule("events.k8s.io", &["events"], &["create", "patch"]),
    ];
    for crd in spec.crds.iter().map(Crd) {
        let scales = crd.versions().iter().any(|version| version["subresources"]["scale"].is_object());
        let suffixes = ["", "/status", "/finalizers"].into_iter().chain(scales.then_some("/scale"));
        let resources: Vec<String> = suffixes.map(|suffix| format!("{}{suffix}", crd.plural())).collect();
        rules.push(json!({"apiGroups": [crd.group()], "resources": resources, "verbs": EVERY_VERB}));
    }
    if let Some(rbac) = &spec.rbac {
        if rbac.base == Base::Workloads {
            rules.extend([
                rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["create", "patch"]),
                rule("", &["namespaces", "secrets", "configmaps"], &EVERY_VERB),
                rule("apps", &["deployments", "deployments/status", "daemonsets", "daemonsets/status"], &EVERY_VERB),
            ]);
        }
        rules.extend(rbac.rules.iter().map(|rule| json!(rule)));
    }
    for rule in rules.iter_mut().filter_map(Value::as_object_mut) {
        rule.retain(|_, list| !list.items().is_empty());
        for list in rule.values_mut().filter_map(Value::as_array_mut) {
            list.sort_by(|a, b| a.text().cmp(b.text()));
            list.dedup();
        }
    }
    rules.sort_by_cached_key(Value::to_string);
    rules.dedup();
    json!(rules)
}

fn deployment(installation: &str, spec: &InstallationSpec, controller: &Controller) -> Value {
    let downward = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}});
    let mut env = vec![downward("NAMESPACE", "metadata.namespace"), downward("POD_NAME", "metadata.name")];
    env.extend(controller.log_level.iter().map(|level| json!({"name": "RUST_LOG", "value": level})));
    env.retain(|variable| !controller.env.iter().any(|own| variable["name"] == own.name));
    env.extend(controller.env.iter().map(|variable| json!(variable)));
    let labels = json!({"app.kubernetes.io/name": controller.name, "app.kubernetes.io/instance": installation});
    let unless_empty = |list: Value| if list.items().is_empty() { Value::Null } else { list };
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": controller.name, "labels": labels},
        "spec": {
            "replicas": controller.replicas.unwrap_or(1),
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "serviceAccountName": spec.set(),
                    "imagePullSecrets": unless_empty(json!(spec.image_pull_secrets)),
                    "securityContext": {
                        "runAsNonRoot": true,
                        "runAsUser": USER,
                        "runAsGroup": USER,
                        "seccompProfile": {"type": "RuntimeDefault"},
                    },
                    "containers": [{
                        "name": "controller",
                        "image": controller.image,
                        "imagePullPolicy": controller.image_pull_policy,
                        "command": unless_empty(json!(controller.command)),
                        "args": unless_empty(json!(controller.args)),
                        "env": env,
                        "resources": controller.resources,
                        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
                    }],
                },
            },
        },
    })
}
