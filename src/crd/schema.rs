//! Structural schemas: what they keep of an object, and what one keeps that another does not.

use crate::manifest::Json;
use serde_json::Value;
use std::collections::BTreeMap;

/// A field that a schema does not keep.
#[derive(Debug, PartialEq)]
pub struct Pruned {
    pub path: String,
    /// It holds nothing, or only what the old schema defaults it to, so no user's data goes with it.
    pub is_default: bool,
}

fn keeps_unknown(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true
}

fn property<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or(schema.get("additionalProperties").filter(|values| values.is_object()))
}

/// Removes from a custom resource what the API server would under `schema`.
pub fn prune(object: &mut Value, schema: &Value, old_schema: &Value) -> Vec<Pruned> {
    let mut pruned = Vec::new();
    prune_below(object, schema, old_schema, "", &mut pruned);
    pruned
}

fn prune_below(value: &mut Value, schema: &Value, old: &Value, path: &str, pruned: &mut Vec<Pruned>) {
    match value {
        Value::Array(items) if schema["items"].is_object() => {
            for (index, item) in items.iter_mut().enumerate() {
                prune_below(item, &schema["items"], &old["items"], &format!("{path}[{index}]"), pruned);
            }
        }
        // Where the type changed, validation has more to say than pruning.
        Value::Object(map) if schema["type"] == "object" => {
            let is_resource = path.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
            map.retain(|key, child| {
                if is_resource && ["apiVersion", "kind", "metadata"].contains(&key.as_str()) {
                    return true;
                }
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                let old = property(old, key).unwrap_or(&Value::Null);
                match property(schema, key) {
                    Some(schema) => prune_below(child, schema, old, &path, pruned),
                    None if keeps_unknown(schema) => {}
                    None => {
                        pruned.push(Pruned { path, is_default: is_default(child, old) });
                        return false;
                    }
                }
                true
            });
        }
        _ => {}
    }
}

fn is_default(value: &Value, schema: &Value) -> bool {
    let defaulted_below = || {
        schema["default"].is_object()
            && value
                .fields()
                .all(|(key, child)| schema["default"][key] == *child || is_default(child, &schema["properties"][key]))
    };
    value.is_null() || schema["default"] == *value || defaulted_below()
}

/// The first field that `narrow` declares and `wide` would prune or reads as another type.
pub fn first_uncovered(wide: &Value, narrow: &Value) -> Option<String> {
    let accepts_any_type = wide["type"].is_null() || wide["type"] == "number" && narrow["type"] == "integer";
    if wide["type"] != narrow["type"] && !accepts_any_type || keeps_unknown(narrow) && !keeps_unknown(wide) {
        return Some(String::new());
    }
    let named = narrow["properties"].fields().map(|(key, schema)| (format!(".{key}"), property(wide, key), schema));
    let unnamed =
        [("[]", "items"), (".*", "additionalProperties")].into_iter().filter(|(_, key)| narrow[*key].is_object());
    let unnamed = unnamed.map(|(step, key)| (step.to_owned(), wide.get(key), &narrow[key]));
    named.chain(unnamed).find_map(|(step, covering, schema)| match covering {
        Some(covering) => first_uncovered(covering, schema).map(|rest| step + &rest),
        None if keeps_unknown(wide) || [".apiVersion", ".kind", ".metadata"].contains(&step.as_str()) => None,
        None => Some(step),
    })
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

/// Each field's path, with the rules that apply to the field itself.
pub fn flatten(schema: &Value) -> BTreeMap<String, Value> {
    fn walk(mut schema: Value, path: String, fields: &mut BTreeMap<String, Value>) {
        if let Some(Value::Object(properties)) = schema.remove_at("", "properties") {
            properties.into_iter().for_each(|(key, child)| walk(child, format!("{path}.{key}"), fields));
        }
        for (step, key) in [("[]", "items"), (".*", "additionalProperties")] {
            schema.remove_at("", key).into_iter().for_each(|child| walk(child, format!("{path}{step}"), fields));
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
    use serde_json::json;

    fn object(properties: Value) -> Value {
        json!({"type": "object", "properties": properties})
    }

    #[test]
    fn pruning_names_lost_fields_and_knows_defaults_from_data() {
        let old = object(json!({"spec": object(json!({"mode": {"default": "auto"}, "size": {"default": 1}}))}));
        let new = object(json!({"spec": object(json!({
            "list": {"type": "array", "items": object(json!({"a": {}}))},
            "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        }))}));
        let mut value =
            json!({"kind": "K", "spec": {"mode": "auto", "size": 2, "list": [{"a": 1, "b": 2}], "free": {"x": 1}}});
        let lost: Vec<_> =
            prune(&mut value, &new, &old).into_iter().map(|field| (field.path, field.is_default)).collect();
        assert_eq!(lost, [("spec.list[0].b".into(), false), ("spec.mode".into(), true), ("spec.size".into(), false)]);
        assert_eq!(value, json!({"kind": "K", "spec": {"list": [{"a": 1}], "free": {"x": 1}}}));
    }

    #[test]
    fn a_schema_covers_another_if_it_keeps_every_field() {
        let narrow = object(json!({"a": {"type": "string"}}));
        let wide = object(json!({"a": {"type": "string", "maxLength": 3}, "b": {"type": "string"}}));
        assert_eq!(first_uncovered(&wide, &narrow), None);
        assert_eq!(first_uncovered(&narrow, &wide).as_deref(), Some(".b"));
        assert_eq!(first_uncovered(&object(json!({"a": {"type": "integer"}})), &narrow).as_deref(), Some(".a"));
    }

    #[test]
    fn a_field_named_description_is_not_prose() {
        let schema = json!({"description": "x", "properties": {"description": {"type": "string", "description": "y"}}});
        assert_eq!(essence(&schema), json!({"properties": {"description": {"type": "string"}}}));
    }
}
