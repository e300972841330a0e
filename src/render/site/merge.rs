//! A patch's `merge`. It follows kubectl's strategic merge, but knows lists by their names, so it works on custom resources too.

use crate::{
    manifest::{
        Json,
        text::limits::{Meter, Size},
    },
    problem::{Problem, Result},
};
use serde_json::{Map, Value};

const DIRECTIVE: &str = "$patch";

/// The fields that tell a list's items apart. Any other list is replaced whole.
fn keys_of(list: &str, item: &Value) -> Option<&'static [&'static str]> {
    Some(match list {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "webhooks" => &["name"],
        "volumeMounts" => &["mountPath"],
        "volumeDevices" => &["devicePath"],
        "hostAliases" => &["ip"],
        "topologySpreadConstraints" => &["topologyKey"],
        "tolerations" => &["key", "value", "effect"],
        "ports" if item.get("containerPort").is_some() => &["containerPort", "protocol"],
        "ports" if item.get("port").is_some() => &["port", "protocol"],
        "ports" => &["name"],
        _ => return None,
    })
}

pub fn merge(target: &mut Value, patch: &Value, meter: &Meter) -> Result<()> {
    let Value::Object(fields) = patch else {
        *target = patch.clone();
        return Ok(());
    };
    match &patch[DIRECTIVE] {
        Value::Null if target.is_object() => {}
        directive if directive.is_null() || directive == "replace" => *target = Map::new().into(),
        other => {
            return Err(Problem::invalid(format!(
                "{DIRECTIVE}: {other} is not possible here; a field or an item takes delete or replace"
            )));
        }
    }
    for (key, value) in fields.iter().filter(|(key, _)| *key != DIRECTIVE) {
        match value {
            _ if value.is_null() || value[DIRECTIVE] == "delete" => drop(target.remove_at("", key)),
            Value::Array(items) if items.iter().all(|item| item.is_object() && keys_of(key, item).is_some()) => {
                merge_list(&mut target[key], key, items, meter)?;
            }
            Value::Array(items) => target[key] = whole_list(key, items)?,
            _ => merge(&mut target[key], value, meter)?,
        }
    }
    Ok(())
}

fn replaces_list(item: &Value) -> bool {
    item[DIRECTIVE] == "replace" && item.fields().count() == 1
}

fn whole_list(list: &str, items: &[Value]) -> Result<Value> {
    let items = items.iter().filter(|item| !replaces_list(item));
    if items.clone().any(|item| item.get(DIRECTIVE).is_some()) {
        return Err(Problem::invalid(format!(
            "{list} has no key, so its items take no {DIRECTIVE}; give the whole list"
        )));
    }
    Ok(items.cloned().collect())
}

/// New items go last. An empty list replaces the target's, as does one with the item `$patch: replace`.
fn merge_list(target: &mut Value, list: &str, patches: &[Value], meter: &Meter) -> Result<()> {
    let mut items = match target.take() {
        Value::Array(items) if !patches.is_empty() && !patches.iter().any(replaces_list) => items,
        _ => Vec::new(),
    };
    meter.count_patch_steps(patches.len() * (items.len() + patches.len()))?;
    for patch in patches.iter().filter(|patch| !replaces_list(patch)) {
        let keys = keys_of(list, patch).unwrap_or_default();
        if let [key] = keys
            && patch[key].is_null()
        {
            return Err(Problem::invalid(format!("an item of {list} has no {key} to merge it by")));
        }
        let is_same = |item: &Value| keys.iter().all(|key| key_of(item, key) == key_of(patch, key));
        if patch[DIRECTIVE] == "delete" {
            items.retain(|item| !is_same(item));
            continue;
        }
        if !items.iter().any(is_same) {
            items.push(Value::from_iter(keys.iter().filter_map(|key| Some((*key, patch.get(key)?.clone())))));
        }
        for item in items.iter_mut().filter(|item| is_same(item)) {
            let size = Size::of(patch);
            meter.count_values(size.steps())?;
            drop_other_source(list, item, patch);
            merge(item, patch, meter)?;
        }
    }
    *target = items.into();
    Ok(())
}

fn key_of<'i>(item: &'i Value, key: &str) -> Option<&'i Value> {
    item.get(key).filter(|value| !value.is_null() && (key, value.text()) != ("protocol", "TCP"))
}

/// A variable or a volume has one source, so a new one takes the place of the old.
fn drop_other_source(list: &str, item: &mut Value, patch: &Value) {
    let names_source = patch.fields().any(|(key, value)| key != "name" && !value.is_null());
    if let Some(fields) = item.as_object_mut().filter(|_| names_source && ["env", "volumes"].contains(&list)) {
        fields.retain(|key, _| key != "valueFrom" && patch.get(key).is_some());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::text::{limits::Allowance, yaml::value};

    fn merged(target: &str, patch: &str) -> Result<Value> {
        let mut target = value(target);
        merge(&mut target, &value(patch), &Meter::new(Allowance::INSTALLATION)).map(|()| target)
    }

    #[test]
    fn lists_merge_by_their_keys() {
        for (target, patch, expected) in [
            ("a: {b: 1, c: 2, d: 3}", "a: {b: null, c: {$patch: delete}, e: 4}", "a: {d: 3, e: 4}"),
            ("a: {b: 1}", "a: {$patch: replace, c: 2}", "a: {c: 2}"),
            ("args: [a]", "args: [b]", "args: [b]"),
            ("envFrom: [{a: 1}]", "envFrom: [{$patch: replace}, {b: 1}]", "envFrom: [{b: 1}]"),
            (
                "containers: [{name: a, image: i}, {name: b}]",
                "containers: [{name: c}, {name: a, env: [{name: V}]}]",
                "containers: [{name: a, image: i, env: [{name: V}]}, {name: b}, {name: c}]",
            ),
            ("env: [{name: A}, {name: B}]", "env: [{name: A, $patch: delete}]", "env: [{name: B}]"),
            ("env: [{name: A}]", "env: [{$patch: replace}, {name: B}]", "env: [{name: B}]"),
            ("env: [{name: A, valueFrom: {a: 1}}]", "env: [{name: A, value: v}]", "env: [{name: A, value: v}]"),
            (
                "env: [{name: A, valueFrom: {a: 1}}]",
                "env: [{name: A, valueFrom: {b: 1}}]",
                "env: [{name: A, valueFrom: {b: 1}}]",
            ),
            (
                "volumes: [{name: a, emptyDir: {}}]",
                "volumes: [{name: a, secret: {}}]",
                "volumes: [{name: a, secret: {}}]",
            ),
            (
                "volumes: [{name: a, secret: {a: 1}}]",
                "volumes: [{name: a, secret: {b: 1}}]",
                "volumes: [{name: a, secret: {a: 1, b: 1}}]",
            ),
            (
                "ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]",
                "ports: [{port: 53, name: dns}]",
                "ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP, name: dns}]",
            ),
            ("ports: [80]", "ports: [443]", "ports: [443]"),
            (
                "tolerations: [{key: a}]",
                "tolerations: [{operator: Exists}]",
                "tolerations: [{key: a}, {operator: Exists}]",
            ),
        ] {
            assert_eq!(merged(target, patch).unwrap(), value(expected), "{patch}");
        }
        assert!(merged("a: 1", "containers: [{image: i}]").unwrap_err().message.contains("has no name"));
        assert!(merged("a: 1", "a: {$patch: remove}").unwrap_err().message.contains("delete or replace"));
    }
}
