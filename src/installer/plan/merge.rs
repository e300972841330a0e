//! What a client-side patch makes of a live object.

use crate::manifest::{
    Json,
    marks::managed_fields::{self, has_key, list_key},
};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub struct Merge {
    /// A field that the new object has as the old one did is set too.
    pub undoes_drift: bool,
    /// A strategic patch, for Kubernetes' own kinds, merges some lists by their keys. Any other replaces them.
    pub is_strategic: bool,
}

impl Merge {
    pub fn of(self, live: &Value, old: &Value, new: &Value) -> Value {
        // The managers' field sets tell which lists have keys, and which keys.
        let mut fields = json!({});
        let entries = managed_fields::entries(&live["metadata"]).filter(|_| self.is_strategic);
        entries.for_each(|entry| json_patch::merge(&mut fields, &entry["fieldsV1"]));
        self.value(live, old, new, &fields)
    }

    fn value(self, live: &Value, old: &Value, new: &Value, fields: &Value) -> Value {
        let key = fields.fields().find_map(|(member, _)| list_key(member));
        match (new, key) {
            _ if !self.undoes_drift && old == new => live.clone(),
            (Value::Object(_), _) => self.map(live, old, new, fields),
            (Value::Array(items), Some(key)) => self.list(live.items(), old.items(), items, &key, fields),
            _ => new.clone(),
        }
    }

    fn map(self, live: &Value, old: &Value, new: &Value, fields: &Value) -> Value {
        let mut merged = live.as_object().cloned().unwrap_or_default();
        merged.retain(|key, _| old.get(key).is_none() || new.get(key).is_some());
        for (key, child) in new.fields() {
            // These have `retainKeys`, so that a Deployment can turn to Recreate in spite of its defaults.
            let starts_anew =
                self.is_strategic && key == "strategy" && old[key] != *child && old[key]["type"] != child["type"];
            let base = if starts_anew { &Value::Null } else { &live[key] };
            match self.value(base, &old[key], child, &fields[format!("f:{key}")]) {
                Value::Null => merged.remove(key),
                value => merged.insert(key.clone(), value),
            };
        }
        merged.into()
    }

    fn list(self, live: &[Value], old: &[Value], new: &[Value], key: &Value, fields: &Value) -> Value {
        let twin = |items: &[Value], item: &Value| {
            let own = Value::from_iter(key.fields().filter_map(|(name, _)| Some((name, item.get(name)?.clone()))));
            items.iter().find(|other| has_key(other, &own)).cloned()
        };
        let merged = new.iter().map(|item| {
            let mut members =
                fields.fields().filter(|(member, _)| list_key(member).is_some_and(|key| has_key(item, &key)));
            let [live, old] = [live, old].map(|items| twin(items, item).unwrap_or_default());
            self.value(&live, &old, item, members.next().map_or(&Value::Null, |(_, below)| below))
        });
        let of_others = live.iter().filter(|item| twin(new, item).is_none() && twin(old, item).is_none());
        merged.chain(of_others.cloned()).filter(|item| !item.is_null()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::text::yaml;

    #[test]
    fn a_patch_keeps_what_others_have_added_and_removes_what_the_release_drops() {
        let live = yaml::value(
            r#"
metadata: {managedFields: [{fieldsV1: {"f:spec": {"f:env": {'k:{"name":"A"}': {}}}}}]}
spec: {size: 9, gone: 1, filled: 1, env: [{name: A, value: a, filled: 1}, {name: GONE}, {name: THEIRS}]}"#,
        );
        let old = yaml::value("spec: {size: 1, gone: 1, env: [{name: A, value: a}, {name: GONE}]}");
        let new = yaml::value("spec: {size: 1, env: [{name: A, value: b}]}");
        for (undoes_drift, is_strategic, expected) in [
            (true, true, "{size: 1, filled: 1, env: [{name: A, value: b, filled: 1}, {name: THEIRS}]}"),
            (false, false, "{size: 9, filled: 1, env: [{name: A, value: b}]}"),
        ] {
            assert_eq!(Merge { undoes_drift, is_strategic }.of(&live, &old, &new)["spec"], yaml::value(expected));
        }
    }

    #[test]
    fn a_strategy_of_another_type_loses_the_defaults_of_the_old_one() {
        let live = yaml::value("strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%}}");
        let (merge, new) =
            (Merge { undoes_drift: true, is_strategic: true }, yaml::value("strategy: {type: Recreate}"));
        assert_eq!(merge.of(&live, &json!({}), &new), new);
    }
}
