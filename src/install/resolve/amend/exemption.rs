//! Keeping a release's webhooks from standing between Windlass and its own Lease, records and status.
//!
//! If one that has died could refuse those, no replica could lead, and nothing could roll the release back.

use crate::manifest::{Class, Json, Revision};
use serde_json::{Value, json};

const NAME: &str = "windlass.dev/own-records";
/// Each group with its resource.
const NEEDED: [(&str, &str); 3] =
    [("", "secrets"), ("coordination.k8s.io", "leases"), ("windlass.dev", "controllerinstallations/status")];

/// Gives a match condition to each webhook that could be called for them. Returns whether any has got one.
pub fn add_to(revision: &mut Revision, home: &str) -> bool {
    let named = |plural: &str, start: &str| {
        format!("request.resource.resource == '{plural}' && request.name.startsWith('{start}')")
    };
    let (lease, record) = (named("leases", "windlass"), named("secrets", "windlass."));
    let own = format!(
        "has(request.namespace) && request.namespace == '{home}' && has(request.name) && ({lease} || {record})"
    );
    let status =
        "request.resource.group == 'windlass.dev' && has(request.subResource) && request.subResource == 'status'";
    let (condition, mut any) = (json!({"name": NAME, "expression": format!("!({own} || {status})")}), false);
    for object in revision.objects.iter_mut().filter(|object| object.id.class() == Class::Webhook) {
        let mut body = object.body();
        let hooks = Vec::from_iter(body.items_mut("/webhooks").iter_mut().filter(|hook| needs_one(hook)));
        if hooks.is_empty() {
            continue;
        }
        for hook in hooks {
            hook["matchConditions"] = hook["matchConditions"].items().iter().chain([&condition]).cloned().collect();
        }
        object.set_body(&body);
        any = true;
    }
    any
}

fn needs_one(hook: &Value) -> bool {
    let covers = |rule: &Value, (group, resource): &(&str, &str)| {
        let wildcards: &[&str] =
            if resource.contains('/') { &["*/*", "*/status", "controllerinstallations/*"] } else { &["*/*", "*"] };
        rule["apiGroups"].strings().any(|named| ["*", group].contains(&named))
            && rule["resources"].strings().any(|named| named == *resource || wildcards.contains(&named))
    };
    hook["rules"].items().iter().any(|rule| NEEDED.iter().any(|needed| covers(rule, needed)))
        && hook["matchConditions"].items().iter().all(|condition| condition["name"] != NAME)
}
