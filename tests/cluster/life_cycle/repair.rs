//! Repair puts nothing back that would only stand in the way of the rest.

use super::*;

/// The installation's namespace is deleted, and hangs on `registration` until an admin deletes that too.
fn a_namespace_goes_once_its_blocker_is_deleted(lab: &Lab, registration: Value, complaint: &str) {
    let resource = &format!("{}s", text(&registration["kind"]).to_lowercase());
    let blocker = reference(&registration);
    let objects = [service("hook", 8443), config_map("settings", json!({})), registration];
    let health = json!([{"target": {"kind": "APIService"}, "skip": true}]);
    lab.install("$", with(inline(objects), json!({"health": health})));
    until("the registration is in force", || match complaint {
        "Discovery failed" => lab.get(&blocker)["status"]["conditions"][0]["status"] == "False",
        _ => lab.send("DELETE", "cm $/settings", "?dryRun=All", "json", &Value::Null).is_err(),
    });
    let namespace = lab.uid("ns $");
    lab.delete("ns $");
    until("the namespace hangs", || lab.get("ns $")["status"].to_string().contains(complaint));
    lab.await_gone("svc $/hook");
    lab.reaches("$", "Degraded RepairFailed", &[]);

    let mark = lab.plane.audit_end();
    lab.delete(&blocker);
    until("the namespace has gone", || lab.get("ns $")["metadata"]["uid"] != namespace);
    until("all is restored", || ["svc $/hook", "cm $/settings", &blocker].iter().all(|object| lab.exists(object)));
    lab.ready("$");
    let requests = lab.plane.audit(&lab.fill(WINDLASS), mark);
    let creations = requests.iter().filter(|request| request["responseStatus"]["code"] == 201);
    let created = Vec::from_iter(creations.map(|request| text(&request["objectRef"]["resource"])));
    let position = |resource: &str| created.iter().position(|each| *each == resource).unwrap();
    assert!(position("services") < position(resource), "{created:?}");
    lab.uninstall("$");
}

#[test]
fn an_api_service_is_not_restored_while_its_service_cannot_be() {
    // No namespace of the cluster can go while an API is down.
    let lab = Lab::on(Plane::start(), "deadapi");
    let spec = json!({
        "group": "$.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "service": {"namespace": "$", "name": "hook", "port": 8443}, "caBundle": base64(&IDENTITY.0),
    });
    let api = with(object("apiregistration.k8s.io/v1", "APIService", "v1.$.test"), json!({"spec": spec}));
    a_namespace_goes_once_its_blocker_is_deleted(&lab, api, "Discovery failed");
}

#[test]
fn a_webhook_is_not_restored_while_its_service_cannot_be() {
    let mut guard = webhook("$", "", &["configmaps"]);
    guard["webhooks"][0]["rules"][0]["operations"] = json!(["DELETE"]);
    a_namespace_goes_once_its_blocker_is_deleted(&Lab::new("deadguard"), guard, "failed calling webhook");
}

#[test]
fn a_service_is_restored_although_the_webhook_behind_it_guards_services() {
    let lab = Lab::new("selfguard");
    lab.install("$", inline([service("hook", 8443), webhook("$", "", &["services"])]));
    lab.edit("$", json!({"timeout": "1s"}));
    until("the webhook is in force", || {
        lab.send("PATCH", "svc $/hook", "?dryRun=All", "merge-patch+json", &json!({"metadata": {"labels": {"a": "b"}}}))
            .is_err()
    });
    let old = lab.uid("svc $/hook");
    lab.delete("svc $/hook");
    until("the Service is restored", || {
        lab.get("svc $/hook")["metadata"]["uid"].as_str().is_some_and(|uid| uid != old)
    });
    lab.await_event("$", "WebhookOpened", "Service $/hook");
    lab.await_field("hook $", "/webhooks/0/failurePolicy", json!("Fail"));
    lab.ready("$");
}
