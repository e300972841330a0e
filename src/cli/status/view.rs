//! What is shown of an installation or a fleet: its status, with its name and generation.

use crate::manifest::Json;
use serde_json::Value;

pub(super) fn view(mut object: Value) -> Value {
    let mut view = object.remove_at("", "status").unwrap_or_default();
    view.put(&["name"], object["metadata"]["name"].clone());
    view.put(&["generation"], object["metadata"]["generation"].clone());
    if let Some(cluster) = object["spec"].get("cluster") {
        view.put(&["cluster"], cluster.clone());
    }
    view
}

pub(super) fn ready(view: &Value) -> &Value {
    view["conditions"].items().iter().find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null)
}

/// The phase, unless the controller has yet to see the spec.
pub(super) fn phase(view: &Value) -> &str {
    if view["observedGeneration"] == view["generation"] { view["phase"].text() } else { "Unknown" }
}
