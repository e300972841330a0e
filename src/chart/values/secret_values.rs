//! Telling which of a chart's values end up in a Secret.

use super::collect_leaves;
use crate::{
    manifest::{Class, Json, ObjectId, rendered::made_up::decoded},
    secrets::SHORTEST,
};
use serde_json::{Map, Value};
use std::collections::BTreeSet;

/// The texts that an object holds, if it is a Secret.
pub fn held_by(object: &Value) -> Vec<String> {
    let encoded =
        object["data"].fields().flat_map(|(_, value)| decoded(value.text()).into_iter().chain([value.text().into()]));
    let plain = object["stringData"].fields().map(|(_, value)| value.text().into());
    encoded.chain(plain).filter(|_| ObjectId::of(object).class() == Class::Secret).collect()
}

/// Takes out of `values`, and returns, those that are in one of the `held` texts. A chart may also hash a password, so
/// those that are named like one go too. A list goes as a whole, since Helm never merges lists.
pub fn take(values: &mut Value, held: &[String]) -> Map<String, Value> {
    let mut taken = Map::new();
    let Some(map) = values.as_object_mut() else { return taken };
    map.retain(|key, value| {
        let part = match value.is_object() {
            true => Some(Value::from(take(value, held))).filter(|part| part.fields().next().is_some()),
            false => is_secret(key, value, held).then(|| value.take()),
        };
        let stays = part.is_none() || value.fields().next().is_some();
        taken.extend(part.map(|part| (key.clone(), part)));
        stays
    });
    taken
}

fn is_secret(key: &str, value: &Value, held: &[String]) -> bool {
    const ENDINGS: [&str; 10] = [
        "password",
        "passwd",
        "passphrase",
        "bindpw",
        "token",
        "apikey",
        "accesskey",
        "secretkey",
        "privatekey",
        "clientsecret",
    ];
    let (key, mut texts) = (key.to_lowercase().replace(['_', '-'], ""), BTreeSet::new());
    let is_held =
        |text: &String| held.iter().any(|whole| whole == text || text.len() >= SHORTEST && whole.contains(text));
    let has_login = |text: &String| reqwest::Url::parse(text).is_ok_and(|address| address.password().is_some());
    collect_leaves(value, &mut texts);
    !texts.is_empty() && ENDINGS.iter().any(|ending| key.ends_with(ending))
        || texts.iter().any(|text| is_held(text) || has_login(text))
        // As in `env`.
        || value["name"].as_str().is_some_and(|name| is_secret(name, &value["value"], held))
        || value.fields().any(|(key, child)| is_secret(key, child, held))
        || value.items().iter().any(|item| is_secret("", item, held))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_two_parts_merge_to_the_whole() {
        let whole = json!({
            "auth": {"word": "hunter2", "existingSecret": "db"},
            "admin": {"password": "hashed"},
            "users": [{"name": "a", "token": "t"}],
            "env": [{"name": "DB_PASSWORD", "value": "other"}],
            "dsn": "postgres://app:third@host/db",
            "empty": {},
            "replicas": 2,
        });
        let mut plain = whole.clone();
        let secret = take(&mut plain, &["postgres://app:hunter2@host".into()]);
        assert_eq!(plain, json!({"auth": {"existingSecret": "db"}, "empty": {}, "replicas": 2}));
        crate::chart::values::merge(&mut plain, secret.into());
        assert_eq!(plain, whole);
    }
}
