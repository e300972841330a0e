//! What Windlass may delete or take, and what one installation may do to another.

mod clusters;
mod data;
mod dependents;
mod peers;
mod proof;
mod replacement;
mod responsiveness;
mod tenants;
mod versions;

use crate::support::*;

/// A lab whose Windlass reaches the API server through the proxy.
fn proxied(id: &str) -> (Lab, Proxy) {
    let mut lab = Lab::stopped(Plane::main(), id);
    let proxy = Proxy::start(&lab);
    start_proxied(&mut lab);
    (lab, proxy)
}

/// Kills the process, if one runs, and starts another behind the proxy.
fn start_proxied(lab: &mut Lab) {
    lab.process = None;
    lab.process.insert(lab.spawn("proxied", &["--no-leader-election"])).await_log("started");
}

/// Waits until `fits` accepts "PHASE REASON" and the message at the present generation. Returns the status.
///
/// It is for a spec that must not go through, so it fails as soon as the installation is Ready.
#[track_caller]
fn await_refusal(lab: &Lab, name: &str, fits: impl Fn(&str, &str) -> bool) -> Value {
    let status = eventually(|| {
        let object = lab.get(&format!("cinst {name}"));
        let (status, ready) = (&object["status"], &object["status"]["conditions"][0]);
        let (state, message) =
            (format!("{} {}", text(&status["phase"]), text(&ready["reason"])), text(&ready["message"]));
        let current = status["observedGeneration"] == object["metadata"]["generation"];
        if current && (status["phase"] == "Ready" || fits(&state, message)) {
            Ok(status.clone())
        } else {
            Err(format!("{name} is {state}: {message}"))
        }
    });
    assert!(status["phase"] != "Ready", "{} was not refused", lab.fill(name));
    status
}

/// As `await_refusal`, for "PHASE" or "PHASE REASON" and a message that has all of `parts`.
#[track_caller]
fn refused(lab: &Lab, name: &str, state: &str, parts: &[&str]) -> Value {
    await_refusal(lab, name, |found, message| {
        found.starts_with(state) && parts.iter().all(|part| message.contains(&lab.fill(part)))
    })
}

/// Asserts that each object exists and is not being deleted.
#[track_caller]
fn assert_alive(api: &Api, references: &[&str]) {
    let is_lost = |reference: &&&str| {
        let object = api.get(reference);
        object.is_null() || !object["metadata"]["deletionTimestamp"].is_null()
    };
    assert_eq!(Vec::from_iter(references.iter().filter(is_lost)), [&""; 0], "these were deleted");
}

/// Asserts that each object is alive and has no owner, so that the garbage collector cannot take it later either.
#[track_caller]
fn assert_detached(api: &Api, references: &[&str]) {
    assert_alive(api, references);
    let has_owner = |reference: &&&str| !items(&api.get(reference)["metadata"]["ownerReferences"]).is_empty();
    assert_eq!(Vec::from_iter(references.iter().filter(has_owner)), [&""; 0], "these still have an owner");
}

/// An ownerReference to a live object, as its controller would write it.
#[track_caller]
fn owner_reference(api: &Api, owner: &str) -> Value {
    let live = api.get(owner);
    json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "name": live["metadata"]["name"], "uid": api.uid(owner), "controller": true})
}

/// Creates `object` as a dependent of `owner`.
#[track_caller]
fn create_below(api: &Api, owner: &str, object: Value) {
    let object = with(object, json!({"metadata": {"ownerReferences": [owner_reference(api, owner)]}}));
    // A pod needs its namespace's default account, and a custom resource needs its CRD to be established.
    eventually(|| api.try_apply(&object));
}

fn kept(object: Value) -> Value {
    with(object, json!({"metadata": {"annotations": {"windlass.dev/keep": "true"}}}))
}

fn blank(name: &str) -> Value {
    config_map(name, json!({}))
}

fn setting(name: &str, value: &str) -> Value {
    config_map(name, json!({"value": value}))
}

fn claim(name: &str) -> Value {
    with(
        object("v1", "PersistentVolumeClaim", name),
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}),
    )
}

fn pod(name: &str, labels: &Value) -> Value {
    with(object("v1", "Pod", name), json!({"metadata": {"labels": labels}, "spec": pod_template("app", "a:1")["spec"]}))
}

fn replica_set(name: &str, labels: &Value) -> Value {
    let template = json!({"metadata": {"labels": labels}, "spec": pod_template("app", "a:1")["spec"]});
    with(
        object("apps/v1", "ReplicaSet", name),
        json!({"metadata": {"labels": labels}, "spec": {"selector": {"matchLabels": labels}, "template": template}}),
    )
}

/// A CRD that serves these versions with one schema. The first stores.
fn crd_serving(kind: &str, versions: &[&str]) -> Value {
    crd_of(kind, versions.iter().map(|name| version(name, *name == versions[0], sized())))
}
