//! Changing a live CRD: which stored objects to check against what, and the form it has while both controllers run.

use super::{conversion, schema};
use crate::manifest::{Json, kinds::crd::Crd};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// The first version or field of `narrow` that `wide` lacks.
pub fn first_uncovered(wide: Crd, narrow: Crd) -> Option<String> {
    narrow.served().find_map(|version| {
        if !wide.serves(version) {
            return Some(format!("version {version}"));
        }
        let subresources =
            |crd: Crd| crd.version(version).map(|version| version["subresources"].clone()).unwrap_or_default();
        if let Some((name, _)) = subresources(narrow).fields().find(|(name, _)| subresources(wide).get(name).is_none())
        {
            return Some(format!("the {name} subresource of {version}"));
        }
        let field = schema::first_uncovered(wide.schema(version), narrow.schema(version))?;
        Some(format!("field {} of {version}", if field.is_empty() { "." } else { field.trim_start_matches('.') }))
    })
}

/// What keeps `other` from standing in for `own`, beyond its fields: where and how the objects are stored.
pub fn disagreement(own: Crd, other: Crd) -> Option<String> {
    let conversion = |crd: Crd| {
        let target = &crd.0["spec"]["conversion"]["webhook"]["clientConfig"];
        let service = &target["service"];
        let port = service["port"].as_i64().unwrap_or(443);
        crd.converts_by_webhook()
            .then(|| json!([target["url"], crd.conversion_service(), service["path"].text(), port]))
    };
    if (own.kind(), own.is_namespaced()) != (other.kind(), other.is_namespaced()) {
        Some("another kind or scope".into())
    } else if own.storage() != other.storage() {
        Some(format!("storage version {}", other.storage()))
    } else {
        (conversion(own) != conversion(other)).then(|| "another conversion".into())
    }
}

/// Read every object at version `read`, and check it against the new schema of version `against`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Check {
    pub by: Means,
    pub read: String,
    pub against: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Means {
    Schema,
    /// The live conversion webhook is asked for each object at the other version.
    Webhook,
}

fn shares_a_version(live: Crd, desired: Crd) -> bool {
    live.versions().iter().any(|version| desired.version(version["name"].text()).is_some())
}

/// Whether objects must be rewritten at another version for the CRD to become `desired`.
pub fn needs_migration(live: Crd, desired: Crd) -> bool {
    live.stored().any(|version| version != desired.storage())
}

/// What must be checked before `live` becomes `desired`. The error is a stored version that cannot be read.
pub fn checks(live: Crd, desired: Crd) -> Result<BTreeSet<Check>, String> {
    let target = desired.storage();
    let differs =
        |read: &str, against: &str| schema::essence(live.schema(read)) != schema::essence(desired.schema(against));
    let mut checks = BTreeSet::new();
    let is_newer =
        |stored: &&str| live.converts_by_webhook() && live.serves(stored) && conversion::is_older(target, stored);
    for newer in live.stored().filter(is_newer).filter(|_| live.serves(target)) {
        checks.insert(Check { by: Means::Webhook, read: newer.into(), against: target.into() });
    }
    let mut add = |read: &str, against: &str| {
        checks.insert(Check { by: Means::Schema, read: read.into(), against: against.into() })
    };
    for stored in live.stored() {
        // The API server prunes by the stored version's schema whenever it reads from etcd.
        let tightens = desired.version(stored).is_some() && differs(stored, stored);
        let moves = stored != target;
        if !tightens && !moves {
            continue;
        }
        let read = match live.readable() {
            _ if live.serves(stored) => stored,
            Some(readable)
                if live.converts_by_webhook()
                    || schema::first_uncovered(live.schema(readable), live.schema(stored)).is_none() =>
            {
                readable
            }
            _ => return Err(stored.to_owned()),
        };
        if tightens && (read == stored || !live.converts_by_webhook()) {
            add(read, stored);
        }
        if !moves {
            continue;
        }
        if live.converts_by_webhook() && live.serves(target) {
            // This also proves that the webhook answers.
            add(target, target);
        } else if !(desired.converts_by_webhook() && shares_a_version(live, desired)) && differs(read, target) {
            add(read, target);
        }
        // Otherwise the webhook that converts them comes with the revision, and the check follows its rollout.
    }
    // Without its webhook every served version shows the stored fields, and a write through one drops those it lacks.
    if drops_webhook(live, desired) && live.serves(target) {
        for served in desired.served().filter(|served| *served != target && differs(target, served)) {
            add(target, served);
        }
    }
    Ok(checks)
}

/// Whether the change can reach no stored object.
pub fn needs_no_check(live: Crd, desired: Crd) -> bool {
    checks(live, desired).is_ok_and(|checks| checks.is_empty())
}

pub fn drops_webhook(live: Crd, desired: Crd) -> bool {
    live.converts_by_webhook() && !desired.converts_by_webhook()
}

/// The new controller will not serve the webhook that the old objects need, so they must move while the old one does.
pub fn must_migrate_first(live: Crd, desired: Crd) -> bool {
    drops_webhook(live, desired) && needs_migration(live, desired)
}

/// `desired` with the versions that the old controller or stored objects still need, if it lacks any.
pub fn interim(live: Crd, desired: Crd) -> Option<Value> {
    let needed = |name: &str| {
        live.serves(name) && !desired.serves(name)
            || live.stored().any(|stored| stored == name) && desired.version(name).is_none()
    };
    let kept: Vec<&Value> = live.versions().iter().filter(|version| needed(version["name"].text())).collect();
    if kept.is_empty() && !must_migrate_first(live, desired) {
        return None;
    }
    let mut versions = desired.versions().to_vec();
    for old in kept {
        match versions.iter_mut().find(|version| version["name"] == old["name"]) {
            Some(version) => version["served"] = true.into(),
            None => {
                let mut old = old.clone();
                old["storage"] = false.into();
                versions.push(old);
            }
        }
    }
    let mut interim = desired.0.clone();
    interim.put(&["spec", "versions"], versions);
    if !shares_a_version(live, desired) {
        // Neither release's webhook knows both versions. The data check has shown that the shapes agree.
        interim.put(&["spec", "conversion"], json!({"strategy": "None"}));
    } else if drops_webhook(live, desired) && live.version(desired.storage()).is_some() {
        interim.put(&["spec", "conversion"], live.0["spec"]["conversion"].clone());
    }
    Some(interim)
}

/// What `desired`'s controller needs in order to start, and what harms no stored object whatever it holds: every live
/// version keeps its schema, and those that are missing are added.
pub fn provisional(live: Crd, desired: Crd) -> Value {
    let converts = live.converts_by_webhook() || desired.converts_by_webhook();
    // Without a conversion, a write would drop the fields that the other storage version lacks.
    let storage = if converts { desired.storage() } else { live.storage() };
    let missing = desired.versions().iter().filter(|version| live.version(version["name"].text()).is_none());
    let versions = live.versions().iter().chain(missing).map(|version| {
        let (name, mut version) = (version["name"].text(), version.clone());
        version["served"] = (live.serves(name) || desired.serves(name)).into();
        version["storage"] = (name == storage).into();
        version
    });
    let mut provisional = desired.0.clone();
    provisional.put(&["spec", "versions"], Vec::from_iter(versions));
    if drops_webhook(live, desired) {
        provisional.put(&["spec", "conversion"], live.0["spec"]["conversion"].clone());
    }
    provisional
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each version is its name, its flags (`*` stores, `-` is not served) and its one field.
    fn crd(versions: &[(&str, &str, &str)], webhook: bool) -> Value {
        let storage: Vec<&str> =
            versions.iter().filter(|version| version.1.contains('*')).map(|version| version.0).collect();
        let versions = versions.iter().map(|(name, flags, field)| {
            let schema = json!({"type": "object", "properties": {*field: {"type": "string"}}});
            json!({"name": name, "storage": flags.contains('*'), "served": !flags.contains('-'), "schema": {"openAPIV3Schema": schema}})
        });
        let conversion = json!({"strategy": if webhook { "Webhook" } else { "None" }});
        json!({"spec": {"versions": Vec::from_iter(versions), "conversion": conversion}, "status": {"storedVersions": storage}})
    }

    #[test]
    fn only_changes_that_reach_stored_objects_are_checked() {
        let one = crd(&[("v1", "*", "a")], false);
        let both = crd(&[("v1", "*", "a"), ("v2", "", "b")], true);
        for (live, desired, expected) in [
            (&one, crd(&[("v1", "*", "a"), ("v2", "", "b")], false), vec![]),
            (&one, crd(&[("v1", "*", "b")], false), vec![("v1", "v1")]),
            (&one, crd(&[("v1", "", "a"), ("v2", "*", "b")], false), vec![("v1", "v2")]),
            (&one, crd(&[("v1", "", "a"), ("v2", "*", "b")], true), vec![]),
            (&one, crd(&[("v2", "*", "b")], true), vec![("v1", "v2")]),
            (&both, crd(&[("v2", "*", "b")], false), vec![("v2", "v2")]),
            (&both, crd(&[("v1", "*", "a"), ("v2", "", "b")], false), vec![("v1", "v2")]),
        ] {
            let checks = checks(Crd(live), Crd(&desired)).unwrap();
            assert_eq!(
                Vec::from_iter(checks.iter().map(|check| (&*check.read, &*check.against))),
                expected,
                "{desired}"
            );
        }
    }

    #[test]
    fn copies_agree_only_on_the_same_storage_version_and_conversion() {
        let converted = |service: Value| {
            let mut crd = crd(&[("v1", "*", "a")], true);
            crd.put(&["spec", "conversion", "webhook", "clientConfig"], service);
            crd
        };
        let own = converted(json!({"service": {"namespace": "a", "name": "hook"}}));
        for (other, expected) in [
            (converted(json!({"service": {"namespace": "a", "name": "hook", "port": 443}, "caBundle": "x"})), None),
            (converted(json!({"service": {"namespace": "b", "name": "hook"}})), Some("another conversion")),
            (converted(json!({"url": "https://hook.test"})), Some("another conversion")),
            (crd(&[("v1", "*", "a")], false), Some("another conversion")),
            (crd(&[("v1", "", "a"), ("v2", "*", "a")], true), Some("storage version v2")),
        ] {
            assert_eq!(disagreement(Crd(&own), Crd(&other)).as_deref(), expected, "{other}");
        }
    }

    #[test]
    fn a_provisional_crd_changes_no_live_schema_and_loses_no_conversion() {
        let desired = crd(&[("v0", "", "c"), ("v1", "*", "c")], false);
        for (webhook, storage) in [(true, "v1"), (false, "v2")] {
            let live = crd(&[("v1", "-", "a"), ("v2", "*", "b")], webhook);
            let provisional = provisional(Crd(&live), Crd(&desired));
            let provisional = Crd(&provisional);
            assert_eq!(Vec::from_iter(provisional.served()), ["v1", "v2", "v0"]);
            assert_eq!(provisional.schema("v1"), Crd(&live).schema("v1"));
            assert_eq!((provisional.storage(), provisional.converts_by_webhook()), (storage, webhook));
        }
    }

    #[test]
    fn a_version_stays_served_until_the_rollout_is_over() {
        let live = crd(&[("v0", "-", "a"), ("v1", "*", "a"), ("v2", "", "a")], false);
        let desired = crd(&[("v2", "-", "a"), ("v3", "*", "a")], false);
        let interim = interim(Crd(&live), Crd(&desired)).unwrap();
        assert_eq!(Vec::from_iter(Crd(&interim).served()), ["v2", "v3", "v1"]);
        assert_eq!(Crd(&interim).storage(), "v3");
        assert!(Crd(&interim).version("v0").is_none());
    }
}
