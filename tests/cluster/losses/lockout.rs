//! No release locks the cluster.

use super::*;

/// A webhook for everything in the lab's namespaces, Windlass's own among them. Nothing ever answers it.
fn gate(image: &str) -> Value {
    let mut hook = webhook("$", "*", &["secrets", "leases", "deployments"]);
    hook["webhooks"][0]["namespaceSelector"] = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["$", "$-sys"]}]});
    inline([service("hook", 8443), deployment("hook", image), hook])
}

#[test]
fn a_dead_webhook_stops_neither_the_lease_nor_the_rollback() {
    let mut lab = Lab::stopped(Plane::main(), "lockedout");
    lab.process = Some(lab.spawn("kubeconfig", &[]));
    lab.install("$", gate("a:1"));
    until("the webhook refuses others", || {
        lab.try_apply(&secret("$-sys/probe", json!({"n": fastrand::u32(..).to_string()}))).is_err()
    });
    await_renewals(&lab, 2);
    lab.declare("$", with(gate("broken:2"), json!({"onFailure": "Rollback", "timeout": "10s"})));
    lab.reaches("$", "Failed RolledBack", &[]);
    assert_eq!(lab.image("$/hook"), "a:1");
}

#[test]
fn a_restored_webhook_fails_open_until_a_pod_serves_it() {
    let lab = Lab::new("reopened");
    lab.install(
        "$",
        inline([service("hook", 8443), deployment("hook", "a:1"), webhook("$", "none.test", &["nothings"])]),
    );
    let hold = |value: Value| {
        lab.merge_as(
            "test",
            "deploy $/hook",
            json!({"metadata": {"annotations": {"simulator.windlass.dev/hold": value}}}),
        )
    };
    hold(json!("true"));
    let down = json!({"status": {"availableReplicas": 0, "readyReplicas": 0}});
    lab.send("PATCH", "deploy $/hook", "/status", "merge-patch+json", &down).unwrap();
    lab.reaches("$", "Degraded WorkloadUnavailable", &[]);
    let uid = lab.uid("hook $");
    lab.delete("hook $");
    let restored = eventually(|| {
        Some(lab.get("hook $"))
            .filter(|hook| hook.is_object() && hook["metadata"]["uid"] != uid)
            .ok_or("it is gone".into())
    });
    assert_eq!(restored["webhooks"][0]["failurePolicy"], "Ignore");
    hold(Value::Null);
    lab.await_field("hook $", "/webhooks/0/failurePolicy", json!("Fail"));
}
