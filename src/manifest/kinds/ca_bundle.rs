//! The places of a CRD, APIService or webhook configuration that take a `caBundle`.

use crate::manifest::Json;
use serde_json::Value;

/// Releases ship an empty text or an encoded line break, `Cg==`, where the real one is filled in later.
const LONGEST_PLACEHOLDER: usize = 4;

pub struct BundleHolder {
    /// The webhook's name. Empty for the one holder of a CRD or an APIService.
    pub name: String,
    /// A JSON pointer to the map that takes the `caBundle`.
    pub pointer: String,
}

impl BundleHolder {
    /// The `caBundle`, unless it is missing or a placeholder.
    pub fn bundle<'o>(&self, object: &'o Value) -> Option<&'o str> {
        object.pointer(&self.pointer)?["caBundle"].as_str().filter(|bundle| bundle.len() > LONGEST_PLACEHOLDER)
    }

    /// A JSON pointer to the webhook that it belongs to, if it does to one.
    pub fn webhook(&self) -> Option<&str> {
        self.pointer.strip_suffix("/clientConfig").filter(|_| !self.name.is_empty())
    }
}

pub fn holders(object: &Value) -> Vec<BundleHolder> {
    let sole = |pointer: &str| vec![BundleHolder { name: String::new(), pointer: pointer.into() }];
    let of_webhook = |(index, webhook): (usize, &Value)| BundleHolder {
        name: webhook["name"].text().into(),
        pointer: format!("/webhooks/{index}/clientConfig"),
    };
    let candidates = match object["kind"].text() {
        "CustomResourceDefinition" => sole("/spec/conversion/webhook/clientConfig"),
        "APIService" => sole("/spec"),
        _ => object["webhooks"].items().iter().enumerate().map(of_webhook).collect(),
    };
    candidates.into_iter().filter(|holder| object.pointer(&holder.pointer).is_some_and(Value::is_object)).collect()
}

/// Those that call a Service, and cannot verify it until someone fills in the `caBundle`.
pub fn unfilled(object: &Value) -> Vec<BundleHolder> {
    let needs_one = |config: &Value| config["service"].is_object() && config["insecureSkipTLSVerify"] != true;
    let is_unfilled = |holder: &BundleHolder| {
        object.pointer(&holder.pointer).is_some_and(needs_one) && holder.bundle(object).is_none()
    };
    holders(object).into_iter().filter(is_unfilled).collect()
}

/// Whether an annotation asks cert-manager or OpenShift to keep the `caBundle` filled in.
pub fn has_injector(object: &Value) -> bool {
    let mut keys = object["metadata"]["annotations"].fields().map(|(key, _)| key);
    keys.any(|key| key.starts_with("cert-manager.io/inject-") || key.ends_with("openshift.io/inject-cabundle"))
}
