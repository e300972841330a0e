//! What the cluster must look like once the specs agree and the controller has come to rest.

use super::{
    history::{Name, Policy},
    objects::{SIGNATURE, installations_of, is_terminating, marks, owner_uids, substance},
    release::{Content, INSTALLATIONS, Release, Shared, every_object},
};
use crate::support::*;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub release: Release,
    /// A stored revision, and the release that it was made from.
    pub pin: Option<(String, Release)>,
    pub suspend: bool,
    pub adopt: bool,
}

impl Spec {
    pub fn effective(&self) -> &Release {
        self.pin.as_ref().map_or(&self.release, |(_, release)| release)
    }
}

pub struct UsersObject {
    /// As the API server answered its creation.
    pub created: Value,
    /// The reference of the managed object that it was attached to.
    pub owner: Option<String>,
}

#[derive(Default)]
pub struct Oracle {
    /// The installations that exist and have not been deleted.
    pub specs: BTreeMap<Name, Spec>,
    pub users_objects: Vec<UsersObject>,
    /// What each installation has declared since the last rest. How much of it was applied depends on timing.
    declared_lately: BTreeMap<Name, BTreeSet<String>>,
    /// Objects that an uninstall may have left in place, without an owner.
    maybe_released: BTreeSet<String>,
}

impl Oracle {
    pub fn declare(&mut self, name: Name, spec: Spec) {
        self.declared_lately.entry(name).or_default().extend(spec.effective().objects(name).into_keys());
        self.specs.insert(name, spec);
    }

    pub fn uninstall(&mut self, name: Name, policy: Policy) {
        self.specs.remove(name);
        if policy != Policy::IfUnused {
            self.maybe_released.extend(Shared::CRDS.map(Shared::reference));
            self.maybe_released.insert(Shared::Widget.reference());
        }
        if policy == Policy::Orphan {
            self.maybe_released.extend(self.declared_lately[name].clone());
        }
    }

    /// The specs with the least edits that let all be Ready: the first to declare an object decides its edition, and
    /// pinned installations come first. `adopt` is set only where it is needed, or it would hide lost ownership.
    pub fn agreeing_specs(&self) -> Vec<(Name, Spec)> {
        let mut specs = Vec::from_iter(self.specs.clone());
        specs.sort_by_key(|(_, spec)| spec.pin.is_none());
        let mut editions = BTreeMap::new();
        for (name, spec) in &mut specs {
            let mut agreed = spec.effective().clone();
            for (object, edition) in &mut agreed.shared {
                *edition = *editions.entry(*object).or_insert(*edition);
            }
            spec.suspend = false;
            spec.adopt = agreed.objects(name).keys().any(|object| self.may_be_released(object));
            if agreed != *spec.effective() {
                (spec.release, spec.pin) = (agreed, None);
            }
        }
        specs
    }

    /// The cluster has matched the oracle, which settles what depended on timing.
    pub fn come_to_rest(&mut self, lab: &Lab) {
        self.maybe_released.retain(|object| {
            let live = lab.get(object);
            object != "ns $" && !live.is_null() && installations_of(&live).is_empty()
        });
        // An orphaned workload keeps its account, whoever owns that now.
        for orphan in lab.list("deploy $/", "!windlass.dev/managed") {
            let account = text(&orphan["spec"]["template"]["spec"]["serviceAccountName"]);
            self.maybe_released.insert(format!("sa $/{}", account.replace(&lab.id, "$")));
        }
        self.declared_lately.clear();
        for (name, spec) in self.specs.clone() {
            self.declare(name, spec);
        }
    }

    /// Users' objects that are gone, changed or about to be collected. No amount of waiting mends these.
    pub fn losses(&self, lab: &Lab) -> Vec<String> {
        let mut losses = Vec::new();
        for UsersObject { created, owner } in &self.users_objects {
            let name = reference(created);
            // The owner is read first: a reference that remains after its owner has gone is one that was not cut.
            let owner_uid = owner.as_ref().map(|owner| lab.get(owner)["metadata"]["uid"].clone()).unwrap_or_default();
            let live = lab.get(&name);
            if substance(&live) != substance(created) {
                losses.push(format!("the user's {name} was {}, and is {}", substance(created), substance(&live)));
            } else if owner_uids(&live).into_iter().any(|uid| owner_uid != uid) {
                losses.push(format!("the user's {name} has lost its owner {owner:?}, and will be collected"));
            }
        }
        losses
    }

    /// Every way in which the cluster is not yet what is declared.
    pub fn differences(&self, lab: &Lab) -> Vec<String> {
        let mut differences = Vec::new();
        for name in INSTALLATIONS {
            differences.extend(self.check_installation(lab, name).err().map(|why| format!("{name}: {why}")));
        }
        if !differences.is_empty() {
            return differences;
        }
        for object in every_object() {
            differences.extend(self.check_object(lab, &object).err().map(|why| format!("{object}: {why}")));
        }
        for UsersObject { created, .. } in &self.users_objects {
            let name = reference(created);
            differences.extend(marks(&lab.get(&name)).map(|mark| format!("the user's {name} has {mark}")));
        }
        differences
    }

    /// An installation is Ready or gone, and has exactly the records that go with that.
    fn check_installation(&self, lab: &Lab, name: Name) -> Result<(), String> {
        let live = lab.get(&format!("cinst {name}"));
        let status = &live["status"];
        let mut expected = BTreeSet::new();
        match self.specs.get(name) {
            None => ensure(live.is_null(), || format!("remains: {}", status["conditions"][0]))?,
            Some(spec) => {
                ensure(is_ready(&live), || format!("is {}: {}", status["phase"], status["conditions"][0]))?;
                if let Some((pinned, _)) = &spec.pin {
                    ensure(status["revision"] == *pinned, || format!("runs {}, not its pin", status["revision"]))?;
                }
                expected.insert("inventory");
                expected.extend(items(&status["history"]).iter().map(|past| text(&past["revision"])));
            }
        }
        let records = lab.list("secret $-sys/", &format!("windlass.dev/installation={name}"));
        let stored: BTreeSet<&str> = records
            .iter()
            .map(|secret| secret["metadata"]["labels"]["windlass.dev/revision"].as_str().unwrap_or("inventory"))
            .collect();
        ensure(stored == expected, || format!("has the records {stored:?}, not {expected:?}"))
    }

    fn check_object(&self, lab: &Lab, object: &str) -> Result<(), String> {
        let live = lab.get(object);
        let declarations: BTreeMap<String, Content> = self
            .specs
            .iter()
            .filter_map(|(name, spec)| Some((lab.fill(name), spec.effective().objects(name).remove(object)?)))
            .collect();
        if live.is_null() {
            return ensure(declarations.is_empty(), || "is missing".into());
        }
        ensure(!is_terminating(&live), || "is terminating".into())?;

        // A CRD that has objects stays with an installation that drops it.
        let mut owners = installations_of(&live);
        let is_owned = !owners.is_empty();
        if self.may_have_objects(object) {
            let dropped_it = |owner: &String| self.specs.keys().any(|name| lab.fill(name) == *owner);
            owners.retain(|owner| declarations.contains_key(owner) || !dropped_it(owner));
        }
        let declarers = BTreeSet::from_iter(declarations.keys().cloned());
        ensure(owners == declarers, || format!("is owned by {owners:?}, and declared by {declarers:?}"))?;

        let marks = Vec::from_iter(marks(&live));
        if !is_owned {
            ensure(object == "ns $" || self.may_be_released(object), || "is leaked".into())?;
            let is_unmarked = marks.is_empty() || object != "ns $" && marks == [SIGNATURE];
            return ensure(is_unmarked, || format!("is released, but has {marks:?}"));
        }
        let is_at_rest = !marks.iter().any(|mark| mark.starts_with("wants.windlass.dev/"));
        ensure(is_at_rest && marks.contains(&"windlass.dev/managed"), || format!("has {marks:?}"))?;
        for (pointer, right) in declarations.values().flatten() {
            let found = live.pointer(pointer).unwrap_or(&Value::Null);
            ensure(right.iter().any(|value| lab.filled(value) == *found), || {
                format!("has {found} at {pointer}, not {}", right[0])
            })?;
        }
        self.check_rights(lab, object, &live)
    }

    /// A member's role has rights on its CRDs and no others. A set's role has at least those of all its members.
    fn check_rights(&self, lab: &Lab, object: &str, live: &Value) -> Result<(), String> {
        let rules = items(&live["rules"]).iter().filter(|rule| rule["apiGroups"][0] == lab.fill("$.test"));
        let granted: BTreeSet<String> =
            rules.map(|rule| format!("crd {}.$.test", text(&rule["resources"][0]))).collect();
        for (name, spec) in &self.specs {
            let release = spec.effective();
            let crds = Shared::CRDS.into_iter().filter(|crd| release.shared.contains_key(crd));
            let needed: BTreeSet<String> = crds.map(Shared::reference).collect();
            let complaint = || format!("has rights on {granted:?}, and {name} declares {needed:?}");
            ensure(object != format!("cr windlass:{name}") || granted == needed, complaint)?;
            ensure(object != format!("cr {}", release.set) || granted.is_superset(&needed), complaint)?;
        }
        Ok(())
    }

    /// The Widget is data once a user has attached something to it.
    fn may_be_released(&self, object: &str) -> bool {
        let is_below = |users: &UsersObject| users.owner.as_deref() == Some(object);
        self.maybe_released.contains(object)
            || object == Shared::Widget.reference() && self.users_objects.iter().any(is_below)
    }

    /// Whether this is a CRD with custom resources that no installation may delete.
    fn may_have_objects(&self, object: &str) -> bool {
        let is_used = |kind: &str| self.users_objects.iter().any(|object| object.created["kind"] == kind);
        let has_orphan = self.may_be_released(&Shared::Widget.reference());
        object == Shared::WidgetCrd.reference() && (is_used("Widget") || has_orphan)
            || object == Shared::GadgetCrd.reference() && is_used("Gadget")
    }
}

pub fn is_reported(installation: &Value) -> bool {
    installation["status"]["observedGeneration"] == installation["metadata"]["generation"]
}

pub fn is_ready(installation: &Value) -> bool {
    is_reported(installation) && installation["status"]["phase"] == "Ready"
}

fn ensure(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint()) }
}
