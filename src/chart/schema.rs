//! Refusing a `values.schema.json` that would have Helm fetch a URL or read a file.

use crate::{
    manifest::{Json, text::json_text},
    problem::{Problem, Result, clip},
};
use serde_json::Value;

const REFERENCES: [&str; 4] = ["$ref", "$dynamicRef", "$recursiveRef", "$schema"];

/// Helm has these built in.
const DRAFTS: [&str; 6] =
    ["schema", "draft-04/schema", "draft-06/schema", "draft-07/schema", "draft/2019-09/schema", "draft/2020-12/schema"];

pub fn check(bytes: &[u8]) -> Result<()> {
    let advise = |why| Problem::invalid(format!("{why}; set skipSchemaValidation to do without the schema"));
    let text = String::from_utf8_lossy(bytes);
    let schema = json_text::parse(text.trim_start_matches('\u{feff}')).map_err(|problem| advise(problem.message))?;
    let Some(address) = first_outside(&schema) else { return Ok(()) };
    Err(advise(format!("it refers to {}, and a chart may fetch nothing", clip(address, 300))))
}

/// Any part of a schema can be referred to, even an example, so all of it is searched.
fn first_outside(value: &Value) -> Option<&str> {
    let mut addresses = REFERENCES.iter().filter_map(|key| value.get(key)?.as_str());
    let mut children = value.items().iter().chain(value.fields().map(|(_, child)| child));
    addresses.find(|address| !is_at_hand(address)).or_else(|| children.find_map(first_outside))
}

/// Helm resolves no URN, and lets anything pass for one.
fn is_at_hand(address: &str) -> bool {
    let document = address.split('#').next().unwrap_or_default();
    let draft =
        ["http", "https"].iter().find_map(|scheme| document.strip_prefix(scheme)?.strip_prefix("://json-schema.org/"));
    document.is_empty() || draft.is_some_and(|draft| DRAFTS.contains(&draft)) || document.starts_with("urn:")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_references_that_need_no_fetch_pass() {
        let draft = "http://json-schema.org/draft-07/schema#";
        for (schema, passes) in [
            (json!({"$schema": draft, "properties": {"a": {"$ref": "#/$defs/a"}}}), true),
            (json!({"$id": "https://a.test/schema", "properties": {"$ref": {"type": "string"}}}), true),
            (json!({"properties": {"a": {"$ref": "https://a.test/schema#/a"}}}), false),
            (json!({"allOf": [{"$ref": "file:///etc/passwd"}]}), false),
            (json!({"$ref": "#/default", "default": {"$dynamicRef": "../token"}}), false),
            (json!({"$schema": "https://json-schema.org/elsewhere"}), false),
        ] {
            assert_eq!(check(schema.to_string().as_bytes()).is_ok(), passes, "{schema}");
        }
        assert!(check(b"{").unwrap_err().message.contains("skipSchemaValidation"));
    }
}
