//! The resources that users write, and the CRDs generated from them.

mod catalog;
mod checks;
mod events;
mod fleet;
mod health;
mod installation;
mod member;
pub mod names;
mod schema;
mod site;
mod source;
mod status;

pub use catalog::*;
pub use checks::*;
pub use events::EventReason;
pub use fleet::*;
pub use health::*;
pub use installation::*;
pub use member::*;
pub use schema::share_of;
pub use site::*;
pub use source::*;
pub use status::*;

use kube::CustomResourceExt;
use serde_json::{Value, json};

/// Windlass's own CustomResourceDefinitions.
pub fn crds() -> Vec<Value> {
    [ControllerInstallation::crd(), Catalog::crd(), MemberCluster::crd(), FleetInstallation::crd()]
        .iter()
        .map(|crd| {
            let mut crd = json!(crd);
            let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
            // Without these defaults kstatus reads an object that has no status yet as settled.
            let status = &mut root["properties"]["status"];
            status["default"] = json!({"observedGeneration": -1});
            status["properties"]["observedGeneration"]["default"] = json!(-1);
            status["description"] = json!("What Windlass last observed.");
            // Names end up in label keys and values.
            root["properties"]["metadata"] =
                json!({"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}});
            crd
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::Json;

    fn defaults_in_lists(schema: &Value, path: &str) -> Vec<String> {
        let own = (path.contains("[]") && schema.get("default").is_some()).then(|| path.to_owned());
        let fields = schema["properties"].fields().map(|(name, field)| (format!("{path}.{name}"), field));
        let items = schema.get("items").map(|items| (format!("{path}[]"), items));
        let values = schema.get("additionalProperties").map(|values| (format!("{path}.*"), values));
        fields.chain(items).chain(values).flat_map(|(path, below)| defaults_in_lists(below, &path)).chain(own).collect()
    }

    /// Argo CD compares a list whole, so a default in an item would keep the resource out of sync for ever.
    #[test]
    fn the_api_server_adds_nothing_to_a_list_in_a_spec() {
        for crd in crds() {
            let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
            assert!(spec["properties"].is_object());
            assert_eq!(defaults_in_lists(spec, "spec"), [""; 0], "{}", crd["metadata"]["name"]);
        }
    }
}
