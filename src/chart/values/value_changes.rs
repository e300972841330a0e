//! What differs between two sets of a chart's values, with the secret ones hidden.

use super::secret_values;
use crate::{
    apply::diff::{self, FieldChange},
    chart::values,
    manifest::{Class, Json, Revision},
    secrets::{HIDDEN, Secrets, conceal},
};
use serde_json::Value;

/// Empty unless both have recorded their values.
pub fn of_revisions(old: &Revision, new: &Revision, secrets: &Secrets) -> Vec<FieldChange> {
    let charts = Vec::from_iter([old, new].into_iter().filter_map(|revision| revision.chart.as_ref()));
    let [old_values, new_values] = Vec::from_iter(charts.iter().filter_map(|chart| chart.values.as_ref()))[..] else {
        return Vec::new();
    };
    between(old_values, new_values, &[held_by(old), held_by(new)].concat(), secrets)
}

/// What its Secrets hold, and the values that its chart had from Secrets.
pub fn held_by(revision: &Revision) -> Vec<String> {
    let secrets = revision.objects_and_hooks().filter(|object| object.id.class() == Class::Secret);
    let held = secrets.flat_map(|secret| secret_values::held_by(&secret.body()));
    held.chain(revision.chart.iter().flat_map(|chart| chart.secrets.clone())).collect()
}

/// A value is hidden if it is part of one of the `held` texts, or is named like a password.
pub fn between(old: &Value, new: &Value, held: &[String], secrets: &Secrets) -> Vec<FieldChange> {
    let [mut old, mut new] = [old, new].map(|values| {
        let mut values = values.clone();
        let mut secret = Value::from(secret_values::take(&mut values, held));
        conceal(&mut secret);
        values::merge(&mut values, secret);
        values
    });
    add_maps(&mut old, &new);
    add_maps(&mut new, &old);
    let mut changes = diff::of_values(&old, &new);
    for change in &mut changes {
        change.unmark(secrets);
        let mut sides = Vec::from_iter([&mut change.old, &mut change.new].into_iter().flatten());
        // What a secret value replaces, or is replaced by, is as likely to be one.
        if sides.iter().any(|side| side.trim_matches('"') == HIDDEN) {
            sides.iter_mut().for_each(|side| **side = HIDDEN.into());
        }
    }
    changes
}

/// Gives `values` an empty map for each that only `other` has, so that what is in that shows value by value.
fn add_maps(values: &mut Value, other: &Value) {
    let Some(map) = values.as_object_mut() else { return };
    for (key, inner) in other.fields().filter(|(_, inner)| inner.fields().next().is_some()) {
        add_maps(map.entry(key).or_insert(Value::Object(Default::default())), inner);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_secret_value_shows_only_that_it_has_changed() {
        let old = json!({"tag": "1", "word": "first", "db": {"password": "a", "token": "same"}, "pin": 12});
        let mut new = json!({"tag": "2", "word": "hunter2", "db": {"password": "b", "token": "same"}, "pin": 13});
        conceal(&mut new["pin"]);
        let changes = between(&old, &new, &["postgres://u:hunter2@db".into()], &Secrets::default());
        let hidden = |path: &str| json!({"path": path, "old": HIDDEN, "new": HIDDEN});
        let tag = json!({"path": "tag", "old": "\"1\"", "new": "\"2\""});
        assert_eq!(json!(changes), json!([hidden("db.password"), hidden("pin"), tag, hidden("word")]));
    }
}
