//! Field diffs for people to read. A Secret's values never appear in one.

use super::fields::field::only;
use crate::{
    api::names,
    crd::schema,
    manifest::{Class, Json, ObjectId, kinds::crd::Crd, marks::managed_fields},
    problem::some_of,
    secrets::Secrets,
};
use serde::Serialize;
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

/// The values are whole, and in JSON but for the summaries of a CRD's versions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FieldChange {
    pub path: FieldPath,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<String>,
}

impl FieldChange {
    /// Hides the stand-ins and the secret texts in it.
    pub fn unmark(&mut self, secrets: &Secrets) {
        let names = self.path.0.iter_mut().filter_map(|segment| match segment {
            Segment::Key(text) | Segment::Named(text) | Segment::Version(text) | Segment::RulesOf(text) => Some(text),
            _ => None,
        });
        names.chain(&mut self.old).chain(&mut self.new).for_each(|text| *text = secrets.unmark(text));
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    Key(String),
    /// The item of a list that has this name.
    Named(String),
    /// An item of a list whose items have no names.
    Item,
    /// A version of a CRD. The rest come only after this one.
    Version(String),
    /// This many fields that its schema gains or loses.
    Fields(usize),
    /// This many fields whose rules differ.
    ChangedRules(usize),
    RulesOf(String),
}

impl FieldPath {
    pub fn of_keys(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Segment::Key((*key).into())).collect())
    }

    pub fn starts_with(&self, keys: &[&str]) -> bool {
        self.0.starts_with(&Self::of_keys(keys).0)
    }

    pub fn ends_with(&self, keys: &[&str]) -> bool {
        self.0.ends_with(&Self::of_keys(keys).0)
    }

    pub fn join(&self, segment: Segment) -> Self {
        Self([&self.0[..], &[segment]].concat())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, segment)| match segment {
            Segment::Key(key) => write!(f, "{}{key}", if index == 0 { "" } else { "." }),
            Segment::Named(name) => write!(f, "[{name}]"),
            Segment::Item => f.write_str("[]"),
            Segment::Version(name) => write!(f, "version {name}"),
            Segment::Fields(_) => f.write_str(" fields"),
            Segment::ChangedRules(_) => f.write_str(" changed rules for"),
            Segment::RulesOf(field) => write!(f, " rules of {field}"),
        })
    }
}

impl Serialize for FieldPath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Compares two states of an object as the API server returns them.
pub fn between(id: &ObjectId, old: &Value, new: &Value, secrets: &Secrets) -> Vec<FieldChange> {
    let (old, new) = (&*secrets.mark(id, old), &*secrets.mark(id, new));
    let mut changes = of_values(&comparable(id, old), &comparable(id, new));
    match id.class() {
        Class::Crd => versions(Crd(old), Crd(new), &mut changes),
        Class::Secret => {
            let shown = |path: &FieldPath| path.starts_with(&["metadata", "labels"]) || path.starts_with(&["type"]);
            for change in changes.iter_mut().filter(|change| !shown(&change.path)) {
                [&mut change.old, &mut change.new].into_iter().flatten().for_each(|value| *value = "(hidden)".into());
            }
        }
        _ => {}
    }
    changes.iter_mut().for_each(|change| change.unmark(secrets));
    changes
}

pub fn of_values(old: &Value, new: &Value) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    walk(&FieldPath::default(), Some(old), Some(new), &mut changes);
    changes
}

/// The fields that a repair has restored and the managers that had them, as the end of a message. It has no values.
pub(super) fn undone(id: &ObjectId, drifted: &Value, restored: &Value, displaced: Option<String>) -> String {
    let changes = between(id, drifted, restored, &Secrets::default());
    let field = |mut change: FieldChange| {
        change.path.0.pop_if(|last| *last == Segment::Item);
        change.path.to_string()
    };
    let fields = some_of(BTreeSet::from_iter(changes.into_iter().map(field)), 6, ", ");
    let remains = |old: &Value| {
        managed_fields::entries(&restored["metadata"])
            .any(|new| ["manager", "fieldsV1"].iter().all(|key| new[key] == old[key]))
    };
    let losers =
        managed_fields::entries(&drifted["metadata"]).filter(|old| !managed_fields::is_windlass(old) && !remains(old));
    let managers =
        some_of(BTreeSet::from_iter(losers.map(|entry| entry["manager"].text()).chain(displaced.as_deref())), 3, ", ");
    match (fields.as_str(), managers.as_str()) {
        ("", "") => String::new(),
        // Removing a field leaves no trace in managedFields.
        (_, "") => format!(": {fields}, removed by an unknown manager"),
        ("", _) => format!(": Windlass's own marks, changed by {managers}"),
        _ => format!(": {fields}, changed by {managers}"),
    }
}

/// All that an object is created with, field by field.
pub fn created(id: &ObjectId, object: &Value, secrets: &Secrets) -> Vec<FieldChange> {
    let mut nothing = skeleton(object);
    if id.class() == Class::Crd {
        nothing.remove_at("/spec", "versions");
    }
    ["apiVersion", "kind"].iter().for_each(|key| nothing[key] = object[key].clone());
    between(id, &nothing, object, secrets)
}

/// A value that is added at `path`, field by field.
pub fn leaves(path: &FieldPath, value: &Value) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    walk(path, Some(&skeleton(value)), Some(value), &mut changes);
    changes
}

/// The maps and the named list items of a value, with nothing else in them.
fn skeleton(value: &Value) -> Value {
    let has_parts = |(_, part): &(&String, &Value)| {
        part.fields().next().is_some() || by_name(part.items()).is_some_and(|items| !items.is_empty())
    };
    let item = |item: &Value| {
        let mut bones = skeleton(item);
        bones["name"] = item["name"].clone();
        // An item that has only its name is added as a whole.
        Some(bones).filter(|bones| bones != item)
    };
    match value {
        Value::Array(items) => items.iter().filter_map(item).collect(),
        _ => value.fields().filter(has_parts).map(|(key, part)| (key.clone(), skeleton(part))).collect(),
    }
}

/// Stands in for the server's answer where a dry run gives none: `declared`, with the live object's defaults.
pub fn overlaid(live: &Value, declared: &Value) -> Value {
    match (live, declared) {
        (Value::Object(_), Value::Object(declared)) => {
            let mut merged = live.clone();
            declared.iter().for_each(|(key, value)| merged[key] = overlaid(&live[key], value));
            merged
        }
        (Value::Array(live), Value::Array(declared)) => {
            let twin =
                |item: &Value| live.iter().find(|twin| item.get("name").is_some() && twin["name"] == item["name"]);
            declared.iter().map(|item| overlaid(twin(item).unwrap_or(&Value::Null), item)).collect()
        }
        _ => declared.clone(),
    }
}

fn comparable(id: &ObjectId, object: &Value) -> Value {
    let mut kept = only(object, |key| !["metadata", "status"].contains(&key));
    for map in ["labels", "annotations"] {
        let is_content = |key: &str| {
            let is_own =
                names::is_bookkeeping(key) || [names::MADE_UP, names::REGENERATED, names::ISSUER].contains(&key);
            !is_own && !key.ends_with("/last-applied-configuration")
        };
        kept.put(&["metadata", map], only(&object["metadata"][map], is_content));
    }
    if id.class() == Class::Crd {
        kept.remove_at("/spec", "versions");
    }
    kept
}

fn by_name(list: &[Value]) -> Option<BTreeMap<&str, &Value>> {
    let named: BTreeMap<_, _> = list.iter().filter_map(|item| Some((item["name"].as_str()?, item))).collect();
    (named.len() == list.len()).then_some(named)
}

fn walk(path: &FieldPath, old: Option<&Value>, new: Option<&Value>, changes: &mut Vec<FieldChange>) {
    let show = Value::to_string;
    match (old, new) {
        _ if old == new => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                walk(&path.join(Segment::Key(key.clone())), old.get(key), new.get(key), changes);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => match by_name(old).zip(by_name(new)) {
            Some((old, new)) => {
                for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                    let item = path.join(Segment::Named((*name).into()));
                    walk(&item, old.get(name).copied(), new.get(name).copied(), changes);
                }
            }
            None => {
                let only_in = |these: &[Value], those: &[Value]| {
                    these.iter().filter(|item| !those.contains(item)).map(show).collect::<Vec<_>>()
                };
                let (gone, added) = (only_in(old, new), only_in(new, old));
                if gone.is_empty() && added.is_empty() {
                    let [old, new] = [old, new].map(|list| Some(show(&list.clone().into())));
                    changes.push(FieldChange { path: path.clone(), old, new });
                }
                let item = |old, new| FieldChange { path: path.join(Segment::Item), old, new };
                changes.extend(gone.into_iter().map(|gone| item(Some(gone), None)));
                changes.extend(added.into_iter().map(|added| item(None, Some(added))));
            }
        },
        _ => changes.push(FieldChange { path: path.clone(), old: old.map(show), new: new.map(show) }),
    }
}

/// Summarises a CRD by version and field: its schema diff can run to thousands of lines.
fn versions(old: Crd, new: Crd, changes: &mut Vec<FieldChange>) {
    let role = |version: &Value| {
        let served = if version["served"] == true { "served" } else { "not served" };
        if version["storage"] == true { format!("{served}, storage") } else { served.to_owned() }
    };
    let names = old.versions().iter().chain(new.versions()).map(|version| version["name"].text());
    for name in BTreeSet::from_iter(names) {
        let (before, after) = (old.version(name).map(role), new.version(name).map(role));
        let (in_both, at) = (before.is_some() && after.is_some(), FieldPath(vec![Segment::Version(name.into())]));
        if before != after {
            changes.push(FieldChange { path: at.clone(), old: before, new: after });
        }
        if !in_both {
            continue;
        }
        let (before, after) = (schema::flatten(old.schema(name)), schema::flatten(new.schema(name)));
        let field = |path: &&String| path.strip_prefix('.').unwrap_or("(root)").to_owned();
        let listed =
            |paths: &[&String]| (!paths.is_empty()).then(|| Vec::from_iter(paths.iter().map(field)).join(", "));
        let (gained, lost) = (topmost(&after, &before), topmost(&before, &after));
        let changed =
            Vec::from_iter(before.keys().filter(|path| after.get(*path).is_some_and(|now| *now != before[*path])));
        let summaries = [
            (Segment::Fields(gained.len()), None, listed(&gained)),
            (Segment::Fields(lost.len()), listed(&lost), None),
            (Segment::ChangedRules(changed.len()), None, listed(&changed)),
        ];
        for (what, old, new) in summaries.into_iter().filter(|(_, old, new)| old.is_some() || new.is_some()) {
            changes.push(FieldChange { path: at.join(what), old, new });
        }
        for path in changed {
            walk(&at.join(Segment::RulesOf(field(&path))), before.get(path), after.get(path), changes);
        }
        if before == after && old.schema(name) != new.schema(name) {
            changes.push(FieldChange { path: at.clone(), old: None, new: Some("new descriptions".into()) });
        }
        let [before, after] = [old, new].map(|crd| settings(crd.version(name).unwrap_or(&Value::Null)));
        walk(&at, Some(&before), Some(&after), changes);
    }
}

/// A version's subresources, printer columns and the like. The API server leaves out what is false, zero or empty.
fn settings(version: &Value) -> Value {
    fn pruned(value: &Value) -> Value {
        let is_set = |value: &Value| !(value.is_null() || *value == false || *value == 0 || *value == "");
        match value {
            Value::Object(map) => {
                map.iter().filter(|(_, child)| is_set(child)).map(|(key, child)| (key.clone(), pruned(child))).collect()
            }
            Value::Array(items) => items.iter().map(pruned).collect(),
            _ => value.clone(),
        }
    }
    let is_empty_list = |key: &str| version[key].as_array().is_some_and(Vec::is_empty);
    pruned(&only(version, |key| !["name", "served", "storage", "schema"].contains(&key) && !is_empty_list(key)))
}

/// The fields that only `these` has, without those below another such field.
fn topmost<'a>(these: &'a BTreeMap<String, Value>, those: &BTreeMap<String, Value>) -> Vec<&'a String> {
    let parent_in_both = |path: &str| path.rfind(['.', '[']).is_none_or(|end| those.contains_key(&path[..end]));
    these.keys().filter(|path| !those.contains_key(*path) && parent_in_both(path)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_secrets_values_are_hidden() {
        let id = ObjectId::new("", "Secret", "a", "b");
        let new = json!({"data": {"key": "bmV3"}});
        assert!(!json!(created(&id, &new, &Secrets::default())).to_string().contains("bmV3"));
        for old in [json!({"data": {"key": "b2xk"}}), json!({})] {
            let shown = json!(between(&id, &old, &new, &Secrets::default())).to_string();
            assert!(shown.contains("(hidden)") && !shown.contains("bmV3") && !shown.contains("b2xk"), "{shown}");
        }
    }

    #[test]
    fn list_items_are_followed_by_name() {
        let id = ObjectId::new("apps", "Deployment", "a", "b");
        let old = json!({"containers": [{"name": "app", "image": "a:1"}]});
        let new = json!({"containers": [{"name": "init"}, {"name": "app", "image": "a:2"}]});
        let paths: Vec<String> =
            between(&id, &old, &new, &Secrets::default()).into_iter().map(|change| change.path.to_string()).collect();
        assert_eq!(paths, ["containers[app].image", "containers[init]"]);
    }
}
