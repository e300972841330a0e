//! A live made-up value is only overwritten by a rollout whose plan has seen it.

use crate::{
    apply::Entry,
    manifest::{Class, Digest, Json, rendered::made_up},
};
use serde_json::Value;
use std::collections::BTreeMap;

/// The made-up keys of a Secret that have other values than the declared ones, and keep them. Where the live Secret
/// lacks one, it is the value that it last had.
pub fn held(entry: &Entry, declared: &Value, live: Option<&Value>) -> BTreeMap<String, String> {
    if entry.id.class() != Class::Secret {
        return BTreeMap::new();
    }
    let known = entry.made_up.as_deref().cloned().unwrap_or_default();
    let likely = made_up::likely_keys(declared).filter(|_| entry.untraced);
    let hold = |key: &str| {
        let now = live.and_then(|live| live["data"][key].as_str()).filter(|now| !now.is_empty());
        let now = now.or(known.held.get(key).map(String::as_str))?;
        let is_replaced = known.replaces.get(key) == Some(&Digest::of(&now));
        (declared["data"][key] != now && !is_replaced).then(|| (key.into(), now.into()))
    };
    made_up::keys(declared).chain(likely).filter_map(hold).collect()
}

pub fn keep(entry: &Entry, body: &mut Value, live: Option<&Value>) {
    for (key, value) in held(entry, body, live) {
        body.put(&["data", &key], value);
    }
}
