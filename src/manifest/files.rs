//! From release files to a list of objects, within the limits.

use super::{
    Json, MAX_OBJECTS, ObjectId,
    olm::{PROPERTIES, bundle_properties, declared_properties, is_csv},
    yaml,
};
use crate::problem::{Problem, Result};
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Whether a file in a folder or archive is read, as with `kubectl apply -f FOLDER`.
pub fn is_manifest(path: &str) -> bool {
    [".yaml", ".yml", ".json"].iter().any(|ending| path.ends_with(ending))
}

/// The objects in `files`, with lists flattened.
///
/// A bundle's `metadata/` files are not objects. They are folded into its ClusterServiceVersion, so that a bundle
/// is a plain list of objects from here on, whatever source it came from.
pub fn objects(files: &[File]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    let mut properties = Vec::new();
    let bundle = files.iter().find_map(|file| file.name.strip_suffix("metadata/annotations.yaml"));
    for file in files {
        let in_bundle = bundle.and_then(|root| file.name.strip_prefix(root));
        if in_bundle.is_some_and(|path| path.starts_with("tests/")) {
            continue;
        }
        let base_name = file.name.rsplit('/').next().unwrap_or_default();
        let is_metadata = in_bundle.is_some_and(|path| path.starts_with("metadata/"))
            || ["annotations.yaml", "dependencies.yaml", "properties.yaml"].contains(&base_name);
        yaml::each(&file.name, &file.bytes, |document| {
            if is_metadata && document.value.get("kind").is_none() {
                return bundle_properties(&document.value, &mut properties);
            }
            collect(document.value, &mut objects)
        })?;
    }
    if let Some(csv) = objects.iter_mut().find(|object| is_csv(object)).filter(|_| !properties.is_empty()) {
        properties.extend(declared_properties(csv)?);
        csv.put(&["metadata", "annotations", PROPERTIES], json!(properties).to_string());
    }
    Ok(objects)
}

/// Adds one document, or the items of a list, to `objects`.
pub fn collect(mut document: Value, objects: &mut Vec<Value>) -> Result<()> {
    if document["kind"].text().ends_with("List") && document.get("items").is_some() {
        return document.items_mut("/items").iter_mut().try_for_each(|item| collect(item.take(), objects));
    }
    check_identity(&document)?;
    if objects.len() == MAX_OBJECTS {
        return Err(too_many());
    }
    objects.push(document);
    Ok(())
}

pub fn too_many() -> Problem {
    Problem::invalid(format!("more than {MAX_OBJECTS} objects, the limit for one installation"))
}

pub fn check_identity(object: &Value) -> Result<()> {
    for field in ["/apiVersion", "/kind", "/metadata/name"] {
        if object.pointer(field).is_none_or(|value| value.text().is_empty()) {
            let field = field[1..].replace('/', ".");
            let hint = match object["kind"].text() {
                "Kustomization" => "; build it with `kustomize build` first",
                _ if object.to_string().contains('\u{a0}') => {
                    "; it has a no-break space, as text copied from a web page can"
                }
                _ => "",
            };
            return Err(Problem::invalid(format!("not a Kubernetes object: {field} is missing or is not text{hint}")));
        }
    }
    let id = ObjectId::of(object);
    // Escaping keeps any other name inside its path segment.
    if [&id.name, &id.namespace].iter().any(|name| name.contains(['/', '%']) || *name == "." || *name == "..") {
        return Err(Problem::invalid(format!("{id}: a name cannot be . or .., or contain / or %")));
    }
    let namespace = &object["metadata"]["namespace"];
    if !namespace.is_null() && !namespace.is_string() {
        return Err(Problem::invalid(format!("{id}: metadata.namespace is not text; put it in quotes")));
    }
    Ok(())
}
