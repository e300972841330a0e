//! Small objects to build tests from.

use super::*;
use jiff::{SignedDuration, Timestamp, Zoned};

/// `name` is `NAME` or `NAMESPACE/NAME`.
pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    let metadata = name
        .split_once('/')
        .map_or(json!({"name": name}), |(namespace, name)| json!({"namespace": namespace, "name": name}));
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

/// A spec with these objects as its one source.
pub fn inline(objects: impl IntoIterator<Item = Value>) -> Value {
    json!({"sources": [{"inline": Vec::from_iter(objects)}]})
}

pub fn config_map(name: &str, data: Value) -> Value {
    with(object("v1", "ConfigMap", name), json!({"data": data}))
}

pub fn pod_template(name: &str, image: &str) -> Value {
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": image}]}})
}

pub fn deployment(name: &str, image: &str) -> Value {
    let app = name.rsplit('/').next().unwrap();
    with(
        object("apps/v1", "Deployment", name),
        json!({"spec": {"selector": {"matchLabels": {"app": app}}, "template": pod_template(app, image)}}),
    )
}

/// The pod simulator leaves this workload unavailable.
pub fn held(workload: Value) -> Value {
    with(workload, json!({"metadata": {"annotations": {"simulator.windlass.dev/hold": "true"}}}))
}

pub fn job(name: &str, image: &str) -> Value {
    with(
        object("batch/v1", "Job", name),
        json!({"spec": {"template": with(pod_template(name, image), json!({"spec": {"restartPolicy": "Never"}}))}}),
    )
}

pub fn service(name: &str, port: u16) -> Value {
    with(
        object("v1", "Service", name),
        json!({"spec": {"selector": {"app": name.rsplit('/').next()}, "ports": [{"name": "main", "port": port}]}}),
    )
}

pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// A Role if `name` has a namespace, and otherwise a ClusterRole.
pub fn role(name: &str, rules: Value) -> Value {
    with(
        object("rbac.authorization.k8s.io/v1", if name.contains('/') { "Role" } else { "ClusterRole" }, name),
        json!({"rules": rules}),
    )
}

pub fn binding(name: &str, role_kind: &str, role: &str, account: &str) -> Value {
    let (namespace, account) = account.split_once('/').unwrap();
    let kind = if name.contains('/') { "RoleBinding" } else { "ClusterRoleBinding" };
    let subjects = json!([{"kind": "ServiceAccount", "namespace": namespace, "name": account}]);
    with(
        object("rbac.authorization.k8s.io/v1", kind, name),
        json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role_kind, "name": role}, "subjects": subjects}),
    )
}

/// A served version whose `spec` has this schema.
pub fn version(name: &str, storage: bool, spec: Value) -> Value {
    let properties = json!({"spec": with(json!({"type": "object"}), spec), "status": {"type": "object", "properties": {"note": {"type": "string"}}}});
    json!({"name": name, "served": true, "storage": storage, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}}})
}

pub fn sized() -> Value {
    json!({"properties": {"size": {"type": "integer"}, "colour": {"type": "string"}}})
}

/// A namespaced CRD in group `$.test`.
pub fn crd_of(kind: &str, versions: impl IntoIterator<Item = Value>) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let spec = json!({"group": "$.test", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": Vec::from_iter(versions)});
    with(
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.$.test")),
        json!({"spec": spec}),
    )
}

pub fn crd(kind: &str) -> Value {
    crd_of(kind, [version("v1", true, sized())])
}

pub const WIDGETS: &str = "crd widgets.$.test";
pub const WIDGET: &str = "widgets.$.test/v1 $/one";

pub fn widget(name: &str, spec: Value) -> Value {
    with(object("$.test/v1", "Widget", &format!("$/{name}")), json!({"spec": spec}))
}

/// A spec with one CRD and one controller.
pub fn operator(crd: Value, controller: &str, image: &str) -> Value {
    json!({"crds": [crd], "controllers": [{"name": controller, "image": image}]})
}

/// The Widget operator, whose Deployment is `$/app`.
pub fn widgets(image: &str) -> Value {
    operator(crd("Widget"), "app", image)
}

/// A webhook, failing closed, that Service `$/hook` serves for these resources in namespace `$`.
pub fn webhook(name: &str, group: &str, resources: &[&str]) -> Value {
    let hook = json!({
        "name": "check.$.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "timeoutSeconds": 2,
        "clientConfig": {"service": {"namespace": "$", "name": "hook", "port": 8443}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$"}},
        "rules": [{"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources}],
    });
    with(object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name), json!({"webhooks": [hook]}))
}

pub fn stream(objects: impl IntoIterator<Item = Value>) -> String {
    objects.into_iter().map(|object| format!("---\n{object}\n")).collect()
}

/// The ClusterServiceVersion of a bundle whose Deployment is named as the package, with the version for its image tag.
pub fn csv(package: &str, version: &str) -> Value {
    let pod = with(
        deployment(package, &format!("{package}:{version}")),
        json!({"spec": {"template": {"spec": {"serviceAccountName": package}}}}),
    );
    let install = json!({
        "deployments": [{"name": package, "spec": pod["spec"]}],
        "permissions": [{"serviceAccountName": package, "rules": [rule("", &["configmaps"], &["get"])]}],
        "clusterPermissions": [{"serviceAccountName": package, "rules": [rule("", &["nodes"], &["list"])]}],
    });
    let spec = json!({"version": version, "installModes": [{"type": "AllNamespaces", "supported": true}], "install": {"strategy": "deployment", "spec": install}});
    with(
        object("operators.coreos.com/v1alpha1", "ClusterServiceVersion", &format!("placeholder/{package}.v{version}")),
        json!({"spec": spec}),
    )
}

pub fn registry_secret(name: &str, registry: &str, password: &str) -> Value {
    let config = json!({"auths": {registry: {"auth": base64(format!("user:{password}"))}}});
    with(
        object("v1", "Secret", name),
        json!({"type": "kubernetes.io/dockerconfigjson", "data": {".dockerconfigjson": base64(config.to_string())}}),
    )
}

/// In a time zone whose offset is not a whole hour.
pub fn in_seconds(seconds: i64) -> Zoned {
    (Timestamp::now() + SignedDuration::from_secs(seconds)).in_tz("Asia/Kathmandu").unwrap()
}

pub fn daily_window(opening: &Zoned) -> Value {
    let schedule = format!("{} {} * * *", opening.minute(), opening.hour());
    json!({"schedule": schedule, "duration": "1h", "timeZone": opening.time_zone().iana_name()})
}

pub fn closed_window() -> Value {
    daily_window(&in_seconds(12 * 3600))
}

/// A catalog with version 1.0.0 of one package.
pub fn catalog_of(package: &str, image: &str) -> String {
    let (name, version) = (format!("{package}.v1"), json!({"packageName": package, "version": "1.0.0"}));
    let properties = json!([{"type": "olm.package", "value": version}]);
    stream([
        json!({"schema": "olm.package", "name": package, "defaultChannel": "stable"}),
        json!({"schema": "olm.channel", "package": package, "name": "stable", "entries": [{"name": name}]}),
        json!({"schema": "olm.bundle", "package": package, "name": name, "image": image, "properties": properties}),
    ])
}

pub fn blank(name: &str) -> Value {
    config_map(name, json!({}))
}

pub fn setting(name: &str, value: &str) -> Value {
    config_map(name, json!({"value": value}))
}

/// A CRD that serves these versions with one schema. The first stores.
pub fn crd_serving(kind: &str, versions: &[&str]) -> Value {
    crd_of(kind, versions.iter().map(|name| version(name, *name == versions[0], sized())))
}

pub fn rolling_back(objects: impl IntoIterator<Item = Value>, timeout: &str) -> Value {
    with(inline(objects), json!({"onFailure": "Rollback", "timeout": timeout}))
}

/// An ownerReference to a live object, as its controller would write it.
#[track_caller]
pub fn owner_reference(api: &Api, owner: &str) -> Value {
    let live = api.get(owner);
    json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "name": live["metadata"]["name"], "uid": api.uid(owner), "controller": true})
}

/// Creates `object` as a dependent of `owner`.
#[track_caller]
pub fn create_below(api: &Api, owner: &str, object: Value) {
    let object = with(object, json!({"metadata": {"ownerReferences": [owner_reference(api, owner)]}}));
    // A pod needs its namespace's default account, and a custom resource needs its CRD to be established.
    eventually(|| api.try_apply(&object));
}

pub fn claim(name: &str) -> Value {
    with(
        object("v1", "PersistentVolumeClaim", name),
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}),
    )
}

/// An object without what the API server sets, and without the UIDs of its owners.
pub fn essence(object: &Value) -> Value {
    let set = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];
    let mut object = with(object.clone(), json!({"metadata": Value::from_iter(set.map(|key| (key, Value::Null)))}));
    let owners = object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
    owners.into_iter().flatten().for_each(|owner| owner["uid"] = Value::Null);
    object
}

/// A CRD whose objects hold any status. It has no subresource, so one write sets that.
pub fn crd_with_status(kind: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    crd_of(kind, [json!({"name": "v1", "served": true, "storage": true, "schema": schema})])
}

/// Plays the operator of such Widgets, and creates those that are missing.
#[track_caller]
pub fn report_widgets(api: &Api, names: &[&str], is_ready: bool) {
    let (status, message) = if is_ready { ("True", "") } else { ("False", "it has no spring") };
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": status, "message": message}]}});
    for name in names {
        eventually(|| api.try_apply(&with(widget(name, json!({})), status.clone())));
    }
}

/// Has the simulator take up a workload that is `held`.
pub fn let_run(api: &Api, workload: &str) {
    api.merge_as("test", workload, json!({"metadata": {"annotations": {"simulator.windlass.dev/hold": null}}}));
}

/// Ends a pod, as a kubelet would, once it exists.
#[track_caller]
pub fn end_pod(api: &Api, pod: &str, phase: &str) {
    eventually(|| {
        api.send("PATCH", &format!("pod {pod}"), "/status", "merge-patch+json", &json!({"status": {"phase": phase}}))
    });
}

/// A lab whose account `$/installer` may do anything in namespace `$`, and nothing outside it.
pub fn namespace_admin(id: &str) -> Lab {
    let lab = Lab::new(id);
    lab.apply(object("v1", "Namespace", "$"));
    lab.apply(object("v1", "ServiceAccount", "$/installer"));
    lab.apply(binding("$/installer", "ClusterRole", "cluster-admin", "$/installer"));
    lab
}
