//! What an object should be, from what the snapshot has of it and what the cluster has. Nothing here does I/O.

use crate::{
    api::names,
    crd::schema::{self, IDENTITY},
    manifest::{
        Class, Json, ObjectId,
        marks::{data, managed_fields},
        rendered::made_up,
    },
};
use serde_json::{Value, json};

/// What becomes of a value that has changed since the snapshot.
#[derive(Clone, Copy, PartialEq)]
pub enum Changed {
    Leave,
    Overwrite,
}

#[derive(Default)]
pub(super) struct Merged {
    pub object: Value,
    /// The paths of the fields that are written.
    pub restored: Vec<String>,
    /// The paths of those that have other values now, and keep them.
    pub left: Vec<String>,
}

/// The finalizers that stand for a deletion which is under way.
const OF_A_DELETION: [&str; 3] = ["orphan", "foregroundDeletion", names::HOLD_FINALIZER];

/// The body that creates an object again. One that an installation had managed is as if that had released it.
pub(super) fn fresh(saved: &Value) -> Value {
    let (mut object, old) = (saved.clone(), &saved["metadata"]);
    let kept = ["name", "generateName", "namespace", "ownerReferences"].into_iter();
    object["metadata"] = kept.filter_map(|key| Some((key, old.get(key)?.clone()))).collect();
    for map in ["labels", "annotations"] {
        for (key, value) in
            old[map].fields().filter(|(key, _)| !names::is_bookkeeping(key) || *key == names::APPLIED_BY)
        {
            object.put(&["metadata", map, key], value.clone());
        }
    }
    let finalizers = Vec::from_iter(old["finalizers"].strings().filter(|name| !OF_A_DELETION.contains(name)));
    if !finalizers.is_empty() {
        object.put(&["metadata", "finalizers"], finalizers);
    }
    object
}

/// `saved` has its ownerReferences' new UIDs, and `schema` is the present one.
pub(super) fn merge(saved: &Value, live: &Value, schema: &Value, has_subresource: bool, changed: Changed) -> Merged {
    let mut merged = Merged { object: live.clone(), ..Merged::default() };
    let (overwrites, is_declared) =
        (changed == Changed::Overwrite, live["metadata"]["labels"][names::MANAGED] == "true");
    let own = if is_declared { &undeclared(saved, live) } else { saved };
    let wanted = content(own);
    // No one has edited it, so a value that differs is a default in the place of an erased one.
    let is_unedited = saved["metadata"]["generation"].is_number()
        && ["uid", "generation"].iter().all(|key| saved["metadata"][key] == live["metadata"][key]);
    let mut object = content(live);
    merged.fill(&wanted, &mut object, "", overwrites || is_unedited);
    let added = if is_declared { Vec::new() } else { schema::lost_fields(&object, &wanted, schema) };
    if overwrites && !added.is_empty() {
        merged.object.as_object_mut().into_iter().for_each(|map| map.retain(|key, _| !is_content(key)));
        (object, merged.restored) = (wanted, [merged.restored, added].concat());
    } else {
        merged.left.extend(added.into_iter().filter(|_| !is_unedited));
    }
    object.fields().for_each(|(key, value)| merged.object[key] = value.clone());
    merged.fill_marks(own, overwrites);
    merged.link(saved["metadata"]["ownerReferences"].items());
    if let Some(status) = status(saved, live, has_subresource, merged.left.is_empty(), changed) {
        merged.restored.extend(status.restored);
        merged.object["status"] = status.object;
    }
    merged
}

/// The status to write, if any. What an operator has written stays, and only gains the fields that it lacks.
/// `is_alike` says whether the object has the content that the saved status was about.
pub(super) fn status(
    saved: &Value,
    live: &Value,
    has_subresource: bool,
    is_alike: bool,
    changed: Changed,
) -> Option<Merged> {
    let mut wanted = saved.get("status")?.clone();
    let generation = |object: &Value| object["metadata"]["generation"].as_i64();
    if let (Some(old), Some(new)) = (generation(saved), generation(live))
        && saved["metadata"]["uid"] != live["metadata"]["uid"]
    {
        // Generations start again. An operator may pass over an object whose status seems to be ahead of it.
        let renumber = |holder: &mut Value| {
            if let Some(observed) = holder["observedGeneration"].as_i64() {
                holder["observedGeneration"] =
                    if observed == old && is_alike { new } else { observed.min(new - 1) }.into();
            }
        };
        renumber(&mut wanted);
        wanted.items_mut("/conditions").iter_mut().for_each(renumber);
    }
    let is_default = !live["metadata"]["managedFields"].items().iter().any(|entry| entry["subresource"] == "status");
    let mut status = live.get("status").cloned().unwrap_or(json!({}));
    let mut merged = Merged::default();
    merged.fill(&wanted, &mut status, "status", has_subresource && is_default || changed == Changed::Overwrite);
    (!merged.restored.is_empty()).then_some(Merged { object: status, ..merged })
}

fn is_content(key: &str) -> bool {
    !IDENTITY.contains(&key) && key != "status"
}

fn content(object: &Value) -> Value {
    object.fields().filter(|(key, _)| is_content(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// The part of an installation's own object that no release declares. Repair would undo the rest.
fn undeclared(saved: &Value, live: &Value) -> Value {
    let (id, mut wanted) = (ObjectId::of(saved), json!({}));
    let ours = managed_fields::ours(&saved["metadata"]).unwrap_or(&Value::Null);
    for entry in managed_fields::entries(&saved["metadata"]).filter(|entry| !managed_fields::is_windlass(entry)) {
        json_patch::merge(&mut wanted, &held_by_other(saved, &entry["fieldsV1"], ours));
    }
    let is_traced = saved["metadata"]["annotations"].get(names::MADE_UP).is_some();
    let likely = made_up::likely_keys(saved).filter(|key| !is_traced && live["data"].get(key).is_some());
    let made_up = made_up::keys(saved).chain(likely).filter(|_| id.class() == Class::Secret).map(|key| ("data", key));
    for (map, key) in data::keys_of_others(saved).chain(made_up).filter(|_| id.has_keys()) {
        saved[map].get(key).inspect(|value| wanted.put(&[map, key], (*value).clone()));
    }
    wanted
}

/// The fields of a map that the field set `theirs` has, and `ours` lacks. A list counts as one field.
fn held_by_other(map: &Value, theirs: &Value, ours: &Value) -> Value {
    let held = theirs.fields().filter_map(|(member, below)| {
        let (key, value) = map.as_object()?.get_key_value(member.strip_prefix("f:")?)?;
        let part = match below.fields().any(|(member, _)| member.starts_with("f:")) {
            true => Some(held_by_other(value, below, &ours[member])).filter(|part| *part != json!({}))?,
            false => ours.get(member).is_none().then(|| value.clone())?,
        };
        Some((key.clone(), part))
    });
    Value::Object(held.collect())
}

impl Merged {
    /// Gives `live` the fields that it lacks, and if `wins` also the values that differ.
    fn fill(&mut self, saved: &Value, live: &mut Value, path: &str, wins: bool) {
        match (saved, live) {
            (Value::Object(saved), Value::Object(live)) => {
                for (key, value) in saved {
                    let below = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                    match live.get_mut(key) {
                        Some(now) => self.fill(value, now, &below, wins),
                        None if value.is_null() => {}
                        None => {
                            live.insert(key.clone(), value.clone());
                            self.restored.push(below);
                        }
                    }
                }
            }
            // An item that differs may be another one, so only a list whose items all agree is filled.
            (Value::Array(saved), Value::Array(live))
                if saved.len() == live.len() && saved.iter().zip(&*live).all(|(saved, live)| agree(saved, live)) =>
            {
                for (index, (saved, live)) in saved.iter().zip(live).enumerate() {
                    self.fill(saved, live, &format!("{path}[{index}]"), wins);
                }
            }
            (saved, live) if saved == live => {}
            (saved, live) if wins => {
                live.clone_from(saved);
                self.restored.push(path.into());
            }
            _ => self.left.push(path.into()),
        }
    }

    fn fill_marks(&mut self, saved: &Value, wins: bool) {
        let marks = fresh(saved)["metadata"].take();
        for map in ["labels", "annotations"].into_iter().filter(|map| marks.get(map).is_some()) {
            let mut live = self.object["metadata"].get(map).cloned().unwrap_or(json!({}));
            self.fill(&marks[map], &mut live, &format!("metadata.{map}"), wins);
            self.object.put(&["metadata", map], live);
        }
    }

    /// Adds the references that the object lacks, but no second controller.
    fn link(&mut self, references: &[Value]) {
        let mut live = self.object["metadata"]["ownerReferences"].items().to_vec();
        let before = live.clone();
        for reference in references {
            let is_rival = |other: &Value| other["controller"] == true && reference["controller"] == true;
            match live.iter().position(|other| ObjectId::of_owner(other, "") == ObjectId::of_owner(reference, "")) {
                Some(place) => live[place]["uid"] = reference["uid"].clone(),
                None if live.iter().any(is_rival) => {}
                None => live.push(reference.clone()),
            }
        }
        if live != before {
            self.object.put(&["metadata", "ownerReferences"], live);
            self.restored.push(OWNERS.into());
        }
    }
}

pub(super) const OWNERS: &str = "metadata.ownerReferences";

/// Whether two values differ only in fields that one of them lacks.
fn agree(saved: &Value, live: &Value) -> bool {
    match (saved, live) {
        (Value::Object(saved), Value::Object(live)) => {
            saved.iter().all(|(key, value)| live.get(key).is_none_or(|now| agree(value, now)))
        }
        (Value::Array(saved), Value::Array(live)) => {
            saved.len() == live.len() && saved.iter().zip(live).all(|(saved, live)| agree(saved, live))
        }
        _ => saved == live,
    }
}

#[cfg(test)]
mod tests {
    use super::{Changed::*, *};

    fn widget(uid: &str, generation: i64, rest: Value) -> Value {
        let metadata = json!({"name": "one", "uid": uid, "generation": generation});
        let mut object = json!({"apiVersion": "a.test/v1", "kind": "Widget", "metadata": metadata});
        json_patch::merge(&mut object, &rest);
        object
    }

    #[test]
    fn what_is_missing_comes_back_and_what_has_changed_stays_unless_it_is_overwritten() {
        let saved = json!({"size": 1, "colour": "red", "ports": [{"port": 1, "name": "a"}]});
        let schema = json!({"properties": {"spec": {"properties": {"mode": {"default": "fast"}}}}});
        let with = |patch: Value| {
            let mut spec = saved.clone();
            json_patch::merge(&mut spec, &patch);
            spec
        };
        // The live generation, its difference from the saved spec, the choice, and the difference afterwards.
        let cases = [
            (2, json!({"colour": null, "size": 2}), Leave, json!({"size": 2}), &["spec.size"][..]),
            (2, json!({"colour": null, "size": 2}), Overwrite, json!({}), &[]),
            (1, json!({"colour": "default"}), Leave, json!({}), &[]),
            (2, json!({"ports": [{"port": 1}]}), Leave, json!({}), &[]),
            (2, json!({"ports": [{"port": 2}]}), Leave, json!({"ports": [{"port": 2}]}), &["spec.ports"]),
            (2, json!({"shape": "round"}), Leave, json!({"shape": "round"}), &["spec.shape"]),
            (2, json!({"shape": "round"}), Overwrite, json!({}), &[]),
            (2, json!({"mode": "fast"}), Overwrite, json!({"mode": "fast"}), &[]),
        ];
        for (generation, live, changed, expected, left) in cases {
            let (saved, live) =
                (widget("a", 1, json!({"spec": saved})), widget("a", generation, json!({"spec": with(live)})));
            let merged = merge(&saved, &live, &schema, true, changed);
            assert_eq!(
                (&merged.object["spec"], &merged.left),
                (&with(expected), &Vec::from_iter(left.iter().map(|path| path.to_string())))
            );
            assert_eq!(merged.restored.is_empty(), merged.object == live);
            assert_eq!(merge(&saved, &merged.object, &schema, true, changed).restored, [""; 0]);
        }
    }

    #[test]
    fn status_follows_the_new_generation_and_gives_way_to_the_operator() {
        let old =
            json!({"observedGeneration": 7, "id": "x", "phase": "Ready", "conditions": [{"observedGeneration": 6}]});
        let saved = widget("a", 7, json!({"status": old}));
        let renumbered =
            json!({"observedGeneration": 1, "id": "x", "phase": "Ready", "conditions": [{"observedGeneration": 0}]});
        let defaulted = widget("b", 1, json!({"status": {"phase": "Pending"}}));
        assert_eq!(status(&saved, &defaulted, true, true, Leave).unwrap().object, renumbered);
        let written =
            json!({"status": {"phase": "Pending"}, "metadata": {"managedFields": [{"subresource": "status"}]}});
        let merged = status(&saved, &widget("b", 1, written), true, false, Leave).unwrap().object;
        assert_eq!(
            [&merged["phase"], &merged["id"], &merged["observedGeneration"]],
            [&json!("Pending"), &json!("x"), &json!(0)]
        );
    }

    #[test]
    fn an_object_gets_no_second_controller() {
        let owner = |name: &str, uid: &str| json!({"apiVersion": "a.test/v1", "kind": "Pool", "name": name, "uid": uid, "controller": true});
        let owned = |owner: Value| widget("a", 1, json!({"metadata": {"ownerReferences": [owner]}}));
        for (live, expected) in [(owner("p", "old"), owner("p", "new")), (owner("q", "other"), owner("q", "other"))] {
            let merged = merge(&owned(owner("p", "new")), &owned(live), &Value::Null, true, Leave);
            assert_eq!(merged.object, owned(expected));
        }
    }
}
