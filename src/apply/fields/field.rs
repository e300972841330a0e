//! One field of an object, named as `managedFields` names it.

use crate::manifest::{Json, marks::managed_fields::list_key};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::fmt;

/// The members of a field set that lead to a field or a list item. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Field(Vec<String>);

impl Field {
    pub fn then(&self, member: &str) -> Self {
        Self([&self.0[..], &[member.to_owned()]].concat())
    }

    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    pub fn members(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    pub fn get<'v>(&self, object: &'v Value) -> Option<&'v Value> {
        self.0.iter().try_fold(object, |node, member| child(node, member))
    }

    /// Does nothing if the object lacks the field's parent.
    pub fn put(&self, object: &mut Value, value: Value) {
        let Some((parent, last)) = self.parent_in(object) else { return };
        match (child_mut(parent, last), last.strip_prefix("f:")) {
            (Some(present), _) => *present = value,
            (None, Some(key)) => parent.put(&[key], value),
            (None, None) => parent.as_array_mut().into_iter().for_each(|items| items.push(value.clone())),
        }
    }

    pub fn remove(&self, object: &mut Value) {
        match self.parent_in(object) {
            Some((Value::Object(map), last)) => drop(map.remove(last.strip_prefix("f:").unwrap_or(last))),
            Some((Value::Array(items), last)) => items.retain(|item| !is_item(item, last)),
            _ => {}
        }
    }

    fn parent_in<'v>(&self, object: &'v mut Value) -> Option<(&'v mut Value, &str)> {
        let (last, above) = self.0.split_last()?;
        Some((above.iter().try_fold(object, |node, member| child_mut(node, member))?, last))
    }

    /// Takes the field out of a field set, and returns what the set held of it.
    pub fn take_from(&self, set: &mut Value) -> Option<Value> {
        take(set, &self.0)
    }
}

fn take(set: &mut Value, members: &[String]) -> Option<Value> {
    let (member, rest) = members.split_first()?;
    let set = set.as_object_mut()?;
    if rest.is_empty() {
        return set.remove(member);
    }
    let taken = take(set.get_mut(member)?, rest)?;
    // An empty set would stand for the parent as a whole.
    if set[member] == json!({}) {
        set.remove(member);
    }
    Some(taken)
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, member) in self.0.iter().enumerate() {
            match member.strip_prefix("f:") {
                Some(key) => write!(f, "{}{key}", if index == 0 { "" } else { "." })?,
                None => {
                    let key = list_key(member).and_then(|key| key.fields().next().map(|(_, value)| value.to_string()));
                    write!(f, "[{}]", key.as_deref().unwrap_or(member.trim_start_matches("v:")).trim_matches('"'))?;
                }
            }
        }
        Ok(())
    }
}

/// The part of `node` that a member stands for.
pub fn child<'v>(node: &'v Value, member: &str) -> Option<&'v Value> {
    match member.strip_prefix("f:") {
        Some(key) => node.get(key),
        None => node.items().iter().find(|item| is_item(item, member)),
    }
}

fn child_mut<'v>(node: &'v mut Value, member: &str) -> Option<&'v mut Value> {
    match member.strip_prefix("f:") {
        Some(key) => node.get_mut(key),
        None => node.items_mut("").iter_mut().find(|item| is_item(item, member)),
    }
}

/// Whether a member stands for this list item. A port without a protocol is a TCP port, and not its UDP twin.
pub fn is_item(item: &Value, member: &str) -> bool {
    let fits =
        |(name, value): (&String, &Value)| item.get(name).map_or(value != "UDP" && value != "SCTP", |own| own == value);
    match member.strip_prefix("v:") {
        Some(value) => serde_json::from_str::<Value>(value).is_ok_and(|value| value == *item),
        None => list_key(member).is_some_and(|key| key.fields().all(fits)),
    }
}

/// An entry of `managedFields`, and the part of its field set that is at some place.
pub type Holder<'m> = (&'m Value, &'m Value);

pub fn below<'m>(holders: &[Holder<'m>], member: &str) -> Vec<Holder<'m>> {
    holders.iter().filter_map(|(entry, set)| Some((*entry, set.get(member)?))).collect()
}

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        other => other.is_null(),
    }
}

/// A copy of a map, with the fields whose keys pass `keep`.
pub fn only(map: &Value, keep: impl Fn(&str) -> bool) -> Value {
    map.fields().filter(|(key, _)| keep(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_of_a_list_item_is_found_by_the_items_key() {
        let field = Field::default().then("f:ports").then(r#"k:{"port":53,"protocol":"UDP"}"#).then("f:name");
        let mut object = json!({"ports": [{"port": 53}, {"port": 53, "protocol": "UDP"}]});
        let before = object.clone();
        field.put(&mut object, "dns".into());
        assert_eq!(object["ports"], json!([{"port": 53}, {"port": 53, "protocol": "UDP", "name": "dns"}]));
        assert_eq!((field.get(&object), field.to_string()), (Some(&json!("dns")), "ports[53].name".into()));
        field.remove(&mut object);
        assert_eq!(object, before);
    }

    #[test]
    fn a_set_that_loses_its_last_member_goes_too() {
        let mut set = json!({"f:spec": {"f:a": {"f:b": {}}, "f:c": {}}});
        assert_eq!(Field::default().then("f:spec").then("f:a").then("f:b").take_from(&mut set), Some(json!({})));
        assert_eq!(set, json!({"f:spec": {"f:c": {}}}));
    }
}
