//! What is shown of an installation or a fleet: its status, with its name, its generation and its chart.

use crate::{api::names, manifest::Json, resources, source};
use serde_json::Value;

pub(super) fn view(mut object: Value) -> Value {
    let mut view = object.remove_at("", "status").unwrap_or_default();
    view.put(&["name"], object["metadata"]["name"].clone());
    view.put(&["generation"], object["metadata"]["generation"].clone());
    if let Some(cluster) = object["spec"].get("cluster") {
        view.put(&["cluster"], cluster.clone());
    }
    if let Some(fleet) = object["metadata"]["labels"].get(names::FLEET).filter(|_| view.get("cluster").is_some()) {
        view.put(&["fleet"], fleet.clone());
    }
    let sources = object["spec"].get("template").unwrap_or(&object["spec"])["sources"].items();
    if let Some(helm) = sources.iter().find_map(|source| source.get("helm")) {
        view.put(&["chart"], helm["chart"].clone());
        view.put(&["repository"], source::shown_address(helm["repository"].text()).trim_end_matches('/'));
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
