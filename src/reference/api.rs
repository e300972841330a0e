//! Each field of the four kinds.

use super::table;
use crate::{api, manifest::Json};
use serde_json::Value;

/// Kubernetes documents what is inside these, and an installation's own section what is inside a template.
const WHOLE: [&str; 6] = ["conditions", "env", "rules", "selector", "template", "tolerations"];

pub fn page() -> String {
    let kinds = api::crds().into_iter().map(|crd| {
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let tables = ["spec", "status"].map(|part| {
            let rows = fields("", &schema["properties"][part]);
            format!(
                "\n### {} {part}\n{}",
                crd["spec"]["names"]["kind"].text(),
                table(["Field", "Type", "Meaning"], rows)
            )
        });
        format!("\n## {}\n\n{}\n{}", crd["spec"]["names"]["kind"].text(), schema["description"].text(), tables.concat())
    });
    let intro = "\nAll four kinds are in `windlass.dev/v1`, and have no namespace. `cinst` is short for ControllerInstallation.\n";
    intro.to_owned() + &String::from_iter(kinds)
}

fn fields(prefix: &str, schema: &Value) -> Vec<[String; 3]> {
    let of_field = |(name, field): (&String, &Value)| {
        let (path, inner) = match field.get("items") {
            Some(item) => (format!("{prefix}{name}[]"), item),
            None => (format!("{prefix}{name}"), field),
        };
        let required = if schema["required"].strings().any(|own| own == name) { ", required" } else { "" };
        let own = [format!("`{path}`"), kind(inner) + required, field["description"].text().into()];
        let below = if WHOLE.contains(&&**name) { Vec::new() } else { fields(&format!("{path}."), inner) };
        [vec![own], below].concat()
    };
    schema["properties"].fields().flat_map(of_field).collect()
}

fn kind(field: &Value) -> String {
    match (Vec::from_iter(field["enum"].strings()), field["type"].as_str()) {
        (choices, _) if !choices.is_empty() => choices.join(" or "),
        (_, None) if field["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        (_, kind) => kind.unwrap_or("any").into(),
    }
}
