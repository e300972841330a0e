//! Reading and editing JSON values where a missing field means an empty one.

use serde_json::{Map, Value};

pub trait Json {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn fields(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// The items of the list at `pointer`, which is not created if it is missing.
    fn items_mut(&mut self, pointer: &str) -> &mut [Value];
    /// Removes `key` from the map at `pointer`.
    fn remove_at(&mut self, pointer: &str, key: &str) -> Option<Value>;
    /// Sets a field, making maps of whatever lies on the way. Indexing would panic on users' mistakes.
    fn put(&mut self, path: &[&str], value: impl Into<Value>);

    fn strings(&self) -> impl Iterator<Item = &str> {
        self.items().iter().filter_map(Value::as_str)
    }
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn items_mut(&mut self, pointer: &str) -> &mut [Value] {
        self.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
    }

    fn remove_at(&mut self, pointer: &str, key: &str) -> Option<Value> {
        self.pointer_mut(pointer)?.as_object_mut()?.remove(key)
    }

    fn put(&mut self, path: &[&str], value: impl Into<Value>) {
        let mut node = self;
        for key in path {
            if !node.is_object() {
                *node = Value::Object(Map::new());
            }
            node = &mut node[*key];
        }
        *node = value.into();
    }
}

pub fn version_text(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].text()
}

/// The resourceVersion, or 0 from an API server that does not count them.
pub fn version_of(object: &Value) -> u64 {
    version_text(object).parse().unwrap_or(0)
}
