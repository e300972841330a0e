//! OLM's formats: a bundle's folder, and its properties as they stand in bundles and in catalogs.

pub mod catalog;
pub mod folder;
pub mod strays;

use crate::{
    manifest::{
        Json, Need, Package,
        rendered::need::{Constraint, api_need, rule},
        text::json_text,
    },
    problem::{Problem, Result},
};
use serde_json::{Value, json};

/// The annotation in which OLM keeps a bundle's properties on its ClusterServiceVersion.
pub const PROPERTIES: &str = "olm.properties";

/// OLM does not look at a ClusterServiceVersion's `apiVersion`, and some published ones have an odd one.
pub fn is_csv(object: &Value) -> bool {
    object["kind"] == "ClusterServiceVersion"
        && (object["apiVersion"].text().starts_with("operators.coreos.com/") || object["spec"]["install"].is_object())
}

/// The namespace that a bundle's author suggests.
pub fn suggested_namespace(csv: &Value) -> Option<String> {
    let annotations = &csv["metadata"]["annotations"];
    let template = json_text::parse(annotations["operatorframework.io/suggested-namespace-template"].text());
    let named =
        [&template.unwrap_or_default()["metadata"]["name"], &annotations["operatorframework.io/suggested-namespace"]]
            .map(|name| name.text().trim().to_owned());
    named.into_iter().find(|name| !name.is_empty())
}

pub fn declared_properties(csv: &Value) -> Result<Vec<Value>> {
    let text = csv["metadata"]["annotations"][PROPERTIES].as_str().unwrap_or("[]");
    match json_text::parse(text).map_err(|problem| problem.about(format_args!("annotation {PROPERTIES}")))? {
        Value::Array(properties) => Ok(properties),
        _ => Err(Problem::invalid(format!("annotation {PROPERTIES}: not a list"))),
    }
}

/// Adds the properties in one of a bundle's `metadata/` files.
pub fn bundle_properties(metadata: &Value, properties: &mut Vec<Value>) -> Result<()> {
    let annotation =
        |name: &str| metadata["annotations"][format!("operators.operatorframework.io.bundle.{name}.v1")].as_str();
    if let Some(format) = annotation("mediatype").filter(|format| *format != "registry+v1") {
        return Err(Problem::invalid(format!("the bundle format {format} is not supported, only registry+v1")));
    }
    if let Some(package) = annotation("package") {
        properties.push(json!({"type": "olm.package", "value": {"packageName": package}}));
    }
    for dependency in metadata["dependencies"].items() {
        let value = &dependency["value"];
        properties.push(match dependency["type"].text() {
            "olm.package" => json!({
                "type": "olm.package.required",
                "value": {"packageName": value["packageName"], "versionRange": value["version"]},
            }),
            "olm.gvk" => json!({"type": "olm.gvk.required", "value": value}),
            "olm.label" => json!({"type": "olm.label.required", "value": value}),
            _ => dependency.clone(),
        });
    }
    properties.extend_from_slice(metadata["properties"].items());
    Ok(())
}

/// The needs among a bundle's properties, or what is wrong with one.
pub fn needs_of(properties: &[Value]) -> Result<Vec<Need>, String> {
    let mut needs = Vec::new();
    for property in properties {
        let (kind, value) = (property["type"].text(), &property["value"]);
        let field = |name: &str| value[name].text().to_owned();
        match kind {
            "olm.package.required" => {
                needs.push(Need::Package { name: field("packageName"), range: field("versionRange") })
            }
            "olm.gvk.required" => needs.push(api_need(&field("group"), value)),
            "olm.label.required" => needs.push(Constraint::label(&field("label"))),
            "olm.constraint" => needs.extend(Constraint::parse(value).map_err(|why| format!("{kind}: {why}"))?),
            _ => {}
        }
    }
    let rules = needs.iter().map(|need| if let Need::Constraint(constraint) = need { constraint.rules() } else { 0 });
    if rules.sum::<usize>() > rule::MAX_RULES {
        return Err(format!("olm.constraint: more than {} CEL rules, the limit", rule::MAX_RULES));
    }
    Ok(needs)
}

pub fn package_property(name: &str, version: &str) -> Value {
    json!({"type": "olm.package", "value": {"packageName": name, "version": version}})
}

/// The property of a bundle that provides this API.
pub fn api_property(api: &Need) -> Value {
    json!({"type": "olm.gvk", "value": json!(api)["api"]})
}

/// The properties of an installed bundle. `text` is empty if they are unknown.
pub fn stored_properties(package: &Package, text: &str) -> Vec<Value> {
    serde_json::from_str(text).unwrap_or_else(|_| vec![package_property(&package.name, &package.version)])
}

/// Whether a property holds whole manifests or descriptions, which nothing in Windlass reads.
pub fn is_bulky(property: &Value) -> bool {
    ["olm.bundle.object", "olm.csv.metadata"].contains(&property["type"].text())
}

/// Whether OLM knows its own objects by this label. It deletes cluster-scoped ones by label, since they can have no
/// ownerReference to a ClusterServiceVersion.
pub fn is_owner_label(key: &str) -> bool {
    ["olm.owner", "olm.owner.kind", "olm.owner.namespace", "olm.managed"].contains(&key)
        || key.starts_with("operators.coreos.com/")
}
