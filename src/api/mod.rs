//! The resources that users write, and the CRDs generated from them.

mod catalog;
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
pub use fleet::*;
pub use health::*;
pub use installation::*;
pub use member::*;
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
