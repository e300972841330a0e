//! A null among a chart's values removes one of the chart's own. A client-side `kubectl apply` drops it from the spec, but
//! keeps it in its annotation.

use crate::manifest::{Json, text::json_text};
use serde_json::Value;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Puts those nulls back into an installation or a fleet, wherever it has no other value.
pub fn restore_nulls(object: &mut Value) {
    let text = object["metadata"]["annotations"][LAST_APPLIED].text();
    let Some(applied) = text.contains("null").then(|| json_text::parse(text).ok()).flatten() else { return };
    let places = [("/spec/sources", "/helm"), ("/spec/template/sources", "/helm"), ("/spec/overrides", "")];
    for (list, holder) in places {
        let written = applied.pointer(list).map_or(&[][..], Json::items);
        let identity = |item: &Value| (item.get("helm").is_some(), item["cluster"].clone(), item["selector"].clone());
        let mut written = Vec::from_iter(written);
        for item in object.items_mut(list) {
            let Some(written) = written.extract_if(.., |written| identity(written) == identity(item)).next() else {
                continue;
            };
            let values = item.pointer_mut(holder).and_then(|holder| holder.get_mut("values"));
            if let Some((values, written)) = values.zip(written.pointer(holder)) {
                restore(values, &written["values"]);
            }
        }
    }
}

fn restore(values: &mut Value, written: &Value) {
    match values {
        Value::Array(items) => items.iter_mut().zip(written.items()).for_each(|(item, written)| restore(item, written)),
        Value::Object(map) => {
            for (key, written) in written.fields() {
                match map.get_mut(key) {
                    Some(value) => restore(value, written),
                    None if written.is_null() => drop(map.insert(key.clone(), Value::Null)),
                    None => {}
                }
            }
        }
        _ => {}
    }
}
