//! From release files to a list of objects, within the limits.

use crate::{
    manifest::{Json, MAX_OBJECTS, ObjectId, rendered::hook},
    problem::{Problem, Result},
};
use serde_json::Value;

/// An object's identity is copied into ids, messages and the inventory.
pub const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Whether a file in a folder or archive is read, as with `kubectl apply -f FOLDER`.
pub fn is_manifest(path: &str) -> bool {
    [".yaml", ".yml", ".json"].iter().any(|ending| path.ends_with(ending))
}

/// Passes one document, or the items of a list, to `visit`.
pub fn flatten(mut document: Value, visit: &mut impl FnMut(Value) -> Result<()>) -> Result<()> {
    if document["kind"].text().ends_with("List") && document.get("items").is_some() {
        return document.items_mut("/items").iter_mut().try_for_each(|item| flatten(item.take(), visit));
    }
    hook::name_if_generated(&mut document);
    check_identity(&document)?;
    visit(document)
}

pub fn check_count(objects: usize) -> Result<()> {
    if objects > MAX_OBJECTS {
        return Err(Problem::invalid(format!("more than {MAX_OBJECTS} objects, the limit for one installation")));
    }
    Ok(())
}

pub fn check_identity(object: &Value) -> Result<()> {
    for field in ["/apiVersion", "/kind", "/metadata/name"] {
        if object.pointer(field).is_none_or(|value| value.text().is_empty()) {
            let field = field[1..].replace('/', ".");
            let hint = match object["kind"].text() {
                kind if kind == "Kustomization" || kind.is_empty() && object["resources"].is_array() => {
                    "; to build it, use -k with `windlass import` or `windlass plan`, or name its folder in the source's `path`"
                }
                _ if has_no_break_space(object) => "; it has a no-break space, as text copied from a web page can",
                _ => "",
            };
            return Err(Problem::invalid(format!("not a Kubernetes object: {field} is missing or is not text{hint}")));
        }
    }
    for field in ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"] {
        if object.pointer(field).is_some_and(|value| value.text().len() > MAX_NAME_BYTES) {
            let field = field[1..].replace('/', ".");
            return Err(Problem::invalid(format!("{field} is longer than {MAX_NAME_BYTES} bytes, the limit")));
        }
    }
    let id = ObjectId::of(object);
    // Escaping keeps any other name inside its path segment.
    if [&id.name, &id.namespace].iter().any(|name| name.contains(['/', '%']) || **name == "." || **name == "..") {
        return Err(Problem::invalid(format!("{id}: a name cannot be . or .., or contain / or %")));
    }
    let namespace = &object["metadata"]["namespace"];
    if !namespace.is_null() && !namespace.is_string() {
        return Err(Problem::invalid(format!("{id}: metadata.namespace is not text; put it in quotes")));
    }
    Ok(())
}

fn has_no_break_space(value: &Value) -> bool {
    value.text().contains('\u{a0}')
        || value.items().iter().any(has_no_break_space)
        || value.fields().any(|(key, child)| key.contains('\u{a0}') || has_no_break_space(child))
}
