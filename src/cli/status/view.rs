//! What is shown of an installation or a fleet: its status, with its name and generation.

use crate::{manifest::Json, resources};
use serde_json::Value;

pub(super) fn view(mut object: Value) -> Value {
    let mut view = object.remove_at("", "status").unwrap_or_default();
    view.put(&["name"], object["metadata"]["name"].clone());
    view.put(&["generation"], object["metadata"]["generation"].clone());
    if let Some(cluster) = object["spec"].get("cluster") {
        view.put(&["cluster"], cluster.clone());
    }
    if let Some(since) = object["metadata"].get("deletionTimestamp") {
        view.put(&["deletionTimestamp"], since.clone());
    }
    if let Some(request) = resources::retry_of(&object).filter(|_| object["kind"] != "FleetInstallation") {
        view.put(&["retry"], request);
    }
    view
}

pub fn ready(view: &Value) -> &Value {
    view["conditions"].items().iter().find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null)
}

/// The phase, unless the controller has yet to see the spec, or a request to try again.
pub(super) fn phase(view: &Value) -> &str {
    let has_seen_retry = view.get("retry").is_none_or(|request| *request == view["observedRetry"]);
    if view["observedGeneration"] == view["generation"] && has_seen_retry { view["phase"].text() } else { "Unknown" }
}
