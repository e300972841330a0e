//! The texts, numbers and booleans of an object, one by one.

use super::Json;
use serde_json::Value;

pub struct Leaf<'l> {
    pub pointer: &'l str,
    /// The same with list items by their names, or as `[]`, so that it holds when a list is reordered.
    pub path: &'l str,
    pub value: &'l Value,
}

pub fn each(object: &Value, visit: &mut impl FnMut(Leaf)) {
    walk(object, "", "", visit);
}

fn walk(value: &Value, pointer: &str, path: &str, visit: &mut impl FnMut(Leaf)) {
    if !value.is_object() && !value.is_array() {
        return visit(Leaf { pointer, path, value });
    }
    for (key, child) in value.fields() {
        walk(child, &format!("{pointer}/{}", escaped(key)), &format!("{path}.{key}"), visit);
    }
    for (index, item) in value.items().iter().enumerate() {
        walk(item, &format!("{pointer}/{index}"), &format!("{path}[{}]", item["name"].text()), visit);
    }
}

fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The pointer to an annotation.
pub fn annotation(key: &str) -> String {
    format!("/metadata/annotations/{}", escaped(key))
}

/// Sets a leaf that exists, or an annotation.
pub fn set(object: &mut Value, pointer: &str, text: &str) {
    if let Some(leaf) = object.pointer_mut(pointer) {
        *leaf = text.into();
    } else if let Some((holder, key)) = pointer.split_once("/metadata/annotations/")
        && let Some(holder) = object.pointer_mut(holder)
    {
        holder.put(&["metadata", "annotations", &key.replace("~1", "/").replace("~0", "~")], text);
    }
}
