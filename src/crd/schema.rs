//! Structural schemas: what one keeps that another does not, and what an object has lost under one.

use crate::manifest::Json;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

fn keeps_unknown(schema: &Value) -> bool {
    schema[PRESERVE] == true && schema["additionalProperties"] != true
}

/// Under `additionalProperties: true` any key is kept, but nothing that is nested below it.
fn keeps_unknown_keys(schema: &Value) -> bool {
    schema[PRESERVE] == true || schema["additionalProperties"] == true
}

fn property<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or(schema.get("additionalProperties").filter(|values| values.is_object()))
}

/// The paths of the data in `before` that `after` lacks. A null, or a default of `old_schema`, is no one's data.
pub fn lost_fields(before: &Value, after: &Value, old_schema: &Value) -> Vec<String> {
    let mut lost = Vec::new();
    compare(before, after, old_schema, "", &mut lost);
    lost
}

/// Whether a path from `lost_fields` lies in status.
pub fn is_of_status(path: &str) -> bool {
    path == "status" || path.starts_with("status.")
}

fn compare(before: &Value, after: &Value, old: &Value, path: &str, lost: &mut Vec<String>) {
    for (index, (before, after)) in before.items().iter().zip(after.items()).enumerate() {
        compare(before, after, &old["items"], &format!("{path}[{index}]"), lost);
    }
    for (key, child) in before.fields().filter(|(key, _)| !path.is_empty() || *key != "metadata") {
        let below = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        let old = property(old, key).unwrap_or(&Value::Null);
        // The API server drops the empty fields of an embedded object's metadata.
        let is_blank = || path.ends_with(".metadata") && [json!(""), json!([]), json!({})].contains(child);
        match after.get(key) {
            Some(after) => compare(child, after, old, &below, lost),
            None if is_default(child, old) || is_blank() => {}
            None => lost.push(below),
        }
    }
}

/// Removes the fields that `schema` lacks, and adds their paths to `removed`.
pub fn remove_unknown(value: &mut Value, schema: &Value, path: &str, removed: &mut Vec<String>) {
    for (index, item) in value.items_mut("").iter_mut().enumerate().filter(|_| schema["items"].is_object()) {
        remove_unknown(item, &schema["items"], &format!("{path}/{index}"), removed);
    }
    let Some(map) = value.as_object_mut().filter(|_| schema["type"] == "object") else { return };
    map.retain(|key, child| {
        let below = format!("{path}/{key}");
        match property(schema, key) {
            _ if IDENTITY.contains(&key.as_str())
                && (path.is_empty() || schema["x-kubernetes-embedded-resource"] == true) => {}
            Some(known) => remove_unknown(child, known, &below, removed),
            None if keeps_unknown_keys(schema) => {}
            None => {
                removed.push(below);
                return false;
            }
        }
        true
    });
}

/// A schema that prunes as `schema` does, and refuses as little as it can.
pub fn shape(schema: &Value) -> Value {
    if schema["type"] != "object" && schema["type"] != "array" {
        return json!({PRESERVE: true});
    }
    let mut kept = json!({"type": schema["type"], "nullable": true});
    for (key, child) in schema.fields() {
        kept[key] = match key.as_str() {
            PRESERVE | "x-kubernetes-embedded-resource" => child.clone(),
            "items" | "additionalProperties" if child.is_object() => shape(child),
            "additionalProperties" => child.clone(),
            "properties" => {
                let is_resource = schema["x-kubernetes-embedded-resource"] == true;
                let own = child.fields().filter(|(name, _)| !is_resource || !IDENTITY.contains(&name.as_str()));
                own.map(|(name, schema)| (name.clone(), shape(schema))).collect()
            }
            _ => continue,
        };
    }
    kept
}

/// The fields of a resource that the API server keeps whatever the schema says.
pub const IDENTITY: [&str; 3] = ["apiVersion", "kind", "metadata"];

fn is_default(value: &Value, schema: &Value) -> bool {
    let defaulted_below = || {
        schema["default"].is_object()
            && value
                .fields()
                .all(|(key, child)| schema["default"][key] == *child || is_default(child, &schema["properties"][key]))
    };
    value.is_null() || schema["default"] == *value || defaulted_below()
}

/// The first field that `narrow` declares and `wide` would prune, reads as another type, or allows fewer values in.
pub fn first_uncovered(wide: &Value, narrow: &Value) -> Option<String> {
    // The API server sets this one, so a schema that admits only its own version there loses nothing.
    first_uncovered_but(wide, narrow, Some("apiVersion"))
}

fn first_uncovered_but(wide: &Value, narrow: &Value, exempt: Option<&str>) -> Option<String> {
    let accepts_any_type = wide["type"].is_null() || wide["type"] == "number" && narrow["type"] == "integer";
    let loses_unknown =
        keeps_unknown(narrow) && !keeps_unknown(wide) || keeps_unknown_keys(narrow) && !keeps_unknown_keys(wide);
    let lacks_a_value = wide["enum"].is_array()
        && (narrow["enum"].is_null()
            || narrow["enum"].items().iter().any(|value| !wide["enum"].items().contains(value)));
    if wide["type"] != narrow["type"] && !accepts_any_type || loses_unknown || lacks_a_value {
        return Some(String::new());
    }
    let named = narrow["properties"].fields().filter(|(key, _)| Some(key.as_str()) != exempt);
    let named = named.map(|(key, schema)| (format!(".{key}"), property(wide, key), schema));
    let unnamed =
        [("[]", "items"), (".*", "additionalProperties")].into_iter().filter(|(_, key)| narrow[*key].is_object());
    let unnamed = unnamed.map(|(step, key)| (step.to_owned(), wide.get(key), &narrow[key]));
    named.chain(unnamed).find_map(|(step, covering, schema)| match covering {
        Some(covering) => first_uncovered_but(covering, schema, None).map(|rest| step + &rest),
        None if keeps_unknown(wide) || [".apiVersion", ".kind", ".metadata"].contains(&step.as_str()) => None,
        None if keeps_unknown_keys(wide) && step != "[]" && is_scalar(schema) => None,
        None => Some(step),
    })
}

fn is_scalar(schema: &Value) -> bool {
    ["string", "integer", "number", "boolean"].contains(&schema["type"].text())
}

/// The schema without the prose, which changes in every release and affects no object.
pub fn essence(schema: &Value) -> Value {
    let Some(map) = schema.as_object() else { return schema.clone() };
    let kept =
        map.iter().filter(|(key, _)| !["description", "title", "example", "externalDocs"].contains(&key.as_str()));
    kept.map(|(key, child)| {
        let child = match key.as_str() {
            "properties" => child.fields().map(|(name, schema)| (name.clone(), essence(schema))).collect(),
            "items" | "additionalProperties" => essence(child),
            _ => child.clone(),
        };
        (key.clone(), child)
    })
    .collect()
}

/// The field of a batch that has its objects.
pub const BATCH: &str = "objects";

/// The schema of a list of objects without their `IDENTITY`, if an item of that fares as the object would. Rules in CEL do
/// not, since their budget is for the whole.
pub fn of_batch(schema: &Value) -> Option<Value> {
    let mut item = essence(schema);
    let identity = IDENTITY.map(|field| item.remove_at("/properties", field).unwrap_or_default());
    let is_plain = identity.iter().flat_map(Json::fields).all(|(key, _)| key == "type")
        && item.fields().all(|(key, _)| ["type", "properties", "required", PRESERVE].contains(&key.as_str()))
        && flatten(&item).values().all(|rules| rules.get("x-kubernetes-validations").is_none());
    is_plain.then(|| json!({"type": "object", "properties": {BATCH: {"type": "array", "items": item}}}))
}

/// Each field's path, with the rules that apply to the field itself.
pub fn flatten(schema: &Value) -> BTreeMap<String, Value> {
    fn walk(mut schema: Value, path: String, fields: &mut BTreeMap<String, Value>) {
        if let Some(Value::Object(properties)) = schema.remove_at("", "properties") {
            properties.into_iter().for_each(|(key, child)| walk(child, format!("{path}.{key}"), fields));
        }
        for (step, key) in [("[]", "items"), (".*", "additionalProperties")] {
            if let Some(child) = schema.remove_at("", key) {
                walk(child, format!("{path}{step}"), fields);
            }
        }
        fields.insert(path, schema);
    }
    let mut fields = BTreeMap::new();
    walk(essence(schema), String::new(), &mut fields);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(properties: Value) -> Value {
        json!({"type": "object", "properties": properties})
    }

    #[test]
    fn lost_fields_are_named_unless_they_held_a_default() {
        let old = object(json!({"spec": object(json!({"mode": {"default": "auto"}, "size": {"default": 1}}))}));
        let before = json!({"metadata": {"uid": "a"}, "spec": {"mode": "auto", "size": 2, "none": null, "list": [{"a": 1, "b": 2}]}});
        let after = json!({"metadata": {}, "spec": {"list": [{"a": 1}], "new": true}});
        assert_eq!(lost_fields(&before, &after, &old), ["spec.list[0].b", "spec.size"]);
    }

    #[test]
    fn keeping_any_key_does_not_cover_keeping_what_is_nested() {
        let (nested, keys) =
            (json!({"type": "object", PRESERVE: true}), json!({"type": "object", "additionalProperties": true}));
        for (wide, narrow, covers) in [
            (&nested, &keys, true),
            (&keys, &nested, false),
            (&keys, &object(json!({"a": {"type": "string"}})), true),
            (&keys, &object(json!({"a": object(json!({"b": {"type": "string"}}))})), false),
        ] {
            assert_eq!(first_uncovered(wide, narrow).is_none(), covers, "{wide} over {narrow}");
        }
    }

    #[test]
    fn a_schema_covers_another_if_it_keeps_every_field() {
        let narrow = object(json!({"a": {"type": "string"}}));
        let wide = object(json!({"a": {"type": "string", "maxLength": 3}, "b": {"type": "string"}}));
        assert_eq!(first_uncovered(&wide, &narrow), None);
        assert_eq!(first_uncovered(&narrow, &wide).as_deref(), Some(".b"));
        assert_eq!(first_uncovered(&object(json!({"a": {"type": "integer"}})), &narrow).as_deref(), Some(".a"));
        let [one, two] = ["a/v1", "a/v2"].map(|own| object(json!({"apiVersion": {"type": "string", "enum": [own]}})));
        assert_eq!(first_uncovered(&one, &two), None);
        let [one, two] = [one, two].map(|inner| object(json!({"to": inner})));
        assert_eq!(first_uncovered(&one, &two).as_deref(), Some(".to.apiVersion"));
    }

    #[test]
    fn a_field_named_description_is_not_prose() {
        let schema = json!({"description": "x", "properties": {"description": {"type": "string", "description": "y"}}});
        assert_eq!(essence(&schema), json!({"properties": {"description": {"type": "string"}}}));
    }
}
