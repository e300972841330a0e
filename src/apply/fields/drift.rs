//! Telling drift from changes that belong to others.

use super::field::{Field, is_empty};
use crate::{
    api::names,
    manifest::{
        Json,
        kinds::ca_bundle,
        marks::managed_fields::{self, has_key, list_key},
    },
};
use serde_json::{Value, json};

/// How a live object compares with what would be applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    /// Windlass holds every declared field, so any change will show in the object's metadata.
    Owned,
    /// The values are right, but someone else holds some of them.
    Equal,
    Drifted,
}

pub fn compare(desired: &Value, live: &Value, yielded: &[&Field]) -> Match {
    let mut excused = managed_fields::ours(&live["metadata"]).cloned().unwrap_or_default();
    for field in yielded {
        excused.put(&field.members(), json!({}));
    }
    let ours = Some(&excused);
    let identity = |key: &str| ["apiVersion", "kind", "metadata"].contains(&key);
    let body = desired.fields().filter(|(key, _)| !identity(key));
    let body = body.map(|(key, value)| field(value, &live[key], child(ours, key)));
    let metadata = ["labels", "annotations"].map(|map| {
        let held = child(child(ours, "metadata"), map);
        // These say who has the object, and differ from owner to owner.
        let is_content = |key: &str| !key.starts_with(names::OWNER_PREFIX) && key != names::APPLIED_BY;
        let declared = desired["metadata"][map].fields().filter(|(key, _)| is_content(key));
        worst(declared.map(|(key, value)| field(value, &live["metadata"][map][key], child(held, key))))
    });
    worst(body.chain(metadata).chain(yielded.iter().map(|_| Match::Equal)))
}

fn worst(matches: impl Iterator<Item = Match>) -> Match {
    matches.max().unwrap_or(Match::Owned)
}

fn child<'a>(held: Option<&'a Value>, key: &str) -> Option<&'a Value> {
    held?.get(format!("f:{key}"))
}

fn field(desired: &Value, live: &Value, held: Option<&Value>) -> Match {
    let is_empty = is_empty(desired) && !desired.is_string();
    let Some(held) = held else {
        return match desired {
            _ if is_empty && live.is_null() => Match::Owned,
            Value::Object(_) if is_empty => Match::Owned,
            _ if desired == live => Match::Equal,
            _ => Match::Drifted,
        };
    };
    if held.fields().next().is_none() {
        return Match::Owned;
    }
    match desired {
        Value::Object(map) => worst(map.iter().map(|(key, value)| field(value, &live[key], child(Some(held), key)))),
        Value::Array(items) => worst(items.iter().map(|declared| item(declared, live, held))),
        _ => Match::Owned,
    }
}

fn item(declared: &Value, live: &Value, held: &Value) -> Match {
    if held.get(format!("v:{declared}")).is_some() {
        return Match::Owned;
    }
    let mut keyed = held.fields().filter_map(|(member, below)| Some((list_key(member)?, below)));
    let Some((key, below)) = keyed.find(|(key, _)| has_key(declared, key)) else {
        return if live.items().contains(declared) { Match::Equal } else { Match::Drifted };
    };
    let twin = live.items().iter().find(|item| has_key(item, &key));
    twin.map_or(Match::Drifted, |live| field(declared, live, Some(below)))
}

/// Gives the field at `pointer` its live value, or drops it if the live object lacks it.
///
/// Leaving a field out of an apply would reset it. List items are matched by name, since others may have inserted some.
pub fn leave_alone(desired: &mut Value, live: &Value, pointer: &str) {
    let tokens: Vec<String> =
        pointer.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~")).collect();
    copy(desired, live, &tokens);
}

fn copy(desired: &mut Value, live: &Value, tokens: &[String]) {
    let Some((token, rest)) = tokens.split_first() else { return desired.clone_from(live) };
    match desired {
        Value::Array(items) => {
            let Ok(index) = token.parse::<usize>() else { return };
            let Some(item) = items.get_mut(index) else { return };
            let twin = match item.get("name") {
                Some(name) => live.items().iter().find(|twin| twin["name"] == *name),
                None => live.get(index),
            };
            if let Some(twin) = twin {
                copy(item, twin, rest);
            }
        }
        Value::Object(map) => match (live.get(token), map.get_mut(token)) {
            (None, Some(_)) if rest.is_empty() => drop(map.remove(token)),
            (live, Some(declared)) => copy(declared, live.unwrap_or(&Value::Null), rest),
            (Some(live), None) if rest.is_empty() || live.is_array() => drop(map.insert(token.clone(), live.clone())),
            (Some(live), None) => {
                let mut made = Value::Object(serde_json::Map::new());
                copy(&mut made, live, rest);
                if made.fields().next().is_some() {
                    map.insert(token.clone(), made);
                }
            }
            (None, None) => {}
        },
        _ => {}
    }
}

/// Keeps an injected `caBundle` from being overwritten by the placeholder that a release ships.
pub fn keep_injected_ca(desired: &mut Value, live: &Value) {
    if managed_fields::injects_ca_bundle(&live["metadata"]) {
        for pointer in ca_bundle::holders(desired).iter().map(|holder| format!("{}/caBundle", holder.pointer)) {
            if desired.pointer(&pointer).is_some() {
                leave_alone(desired, live, &pointer);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ignored_field_follows_its_list_item_by_name() {
        let mut desired = json!({"containers": [{"name": "app", "image": "a:1", "args": ["x"]}]});
        let live =
            json!({"containers": [{"name": "sidecar", "image": "s"}, {"name": "app", "image": "a:2"}], "replicas": 3});
        for pointer in ["/containers/0/image", "/containers/0/args", "/replicas", "/not/there"] {
            leave_alone(&mut desired, &live, pointer);
        }
        assert_eq!(desired, json!({"containers": [{"name": "app", "image": "a:2"}], "replicas": 3}));
    }

    #[test]
    fn a_held_field_has_not_drifted_however_the_server_spells_it() {
        let desired = json!({"spec": {"cpu": "1000m", "mode": "a"}});
        let live = |mode: &str, held: Value| {
            let entry = json!({"manager": "windlass", "operation": "Apply", "fieldsV1": {"f:spec": held}});
            json!({"metadata": {"managedFields": [entry]}, "spec": {"cpu": "1", "mode": mode}})
        };
        assert_eq!(compare(&desired, &live("a", json!({"f:cpu": {}, "f:mode": {}})), &[]), Match::Owned);
        assert_eq!(compare(&desired, &live("a", json!({"f:cpu": {}})), &[]), Match::Equal);
        assert_eq!(compare(&desired, &live("b", json!({"f:cpu": {}})), &[]), Match::Drifted);
    }
}
