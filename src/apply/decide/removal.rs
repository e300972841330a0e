//! What becomes of an object that its installation no longer declares.

use crate::{
    api::{DeletionPolicy, names},
    apply::{Entry, Owner, fields::takeover},
    cluster::{Seen, applied_by},
    manifest::{Class, HelmMarks, Json, version_text},
};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removal {
    /// It is not, or no longer, this installation's.
    Forget,
    /// Other installations own it; only this owner's label goes.
    Leave,
    /// It passes to another installation, which declares it and has yet to take it.
    HandOver,
    /// It stays, without Windlass's labels, for this reason.
    Release(&'static str),
    /// A CRD that has objects stays in the inventory.
    Keep,
    /// A CRD only goes if it turns out to have no objects.
    Delete,
}

const ORPHANED: Removal = Removal::Release("the policy is Orphan");

/// What ties an object to something that stays.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tie {
    None,
    /// Another installation declares it.
    Heir,
    /// A CRD may have objects that nobody can list.
    Unserved,
    /// Something would be lost or broken without it, for this reason.
    Needed(&'static str),
}

/// A prune passes `IfUnused`.
pub fn decide(me: &Owner, entry: &Entry, live: &Value, policy: DeletionPolicy, tie: Tie) -> Removal {
    let seen = Seen::of(&entry.id, live);
    if seen.remnant && policy != DeletionPolicy::Orphan {
        return Removal::Delete;
    }
    // Anyone can copy a label.
    if !me.owns(&seen) || !(entry.applied || seen.authentic || entry.id.class() == Class::Namespace) {
        return Removal::Forget;
    }
    match (policy, entry.id.class(), tie) {
        _ if me.shares(&seen) => Removal::Leave,
        (DeletionPolicy::Orphan, ..) => ORPHANED,
        (_, Class::Namespace, _) => Removal::Release("namespaces are never deleted"),
        (.., Tie::Heir) => Removal::HandOver,
        (.., Tie::Unserved) => {
            Removal::Release("it serves no version, so its objects can be neither counted nor saved")
        }
        (DeletionPolicy::Cascade, ..) => Removal::Delete,
        (DeletionPolicy::KeepCRDs, Class::Crd, _) => Removal::Release("the policy is KeepCRDs"),
        (.., Tie::Needed(why)) => Removal::Release(entry.why_data(live).unwrap_or(why)),
        (.., Tie::None) => entry.why_data(live).map_or(Removal::Delete, Removal::Release),
    }
}

/// A rollout deletes nothing that its plan did not, whatever has changed since.
pub fn within_plan(removal: Removal, entry: &Entry) -> Removal {
    match removal {
        Removal::Delete if entry.may_be_pruned() => removal,
        Removal::Delete if entry.id.class() == Class::Crd => Removal::Keep,
        Removal::Delete => Removal::Release("the plan did not delete it"),
        _ => removal,
    }
}

/// The merge patch that takes this owner's marks off an object that stays, and all of Windlass's if no other owns it.
///
/// It is then signed with the name of `successor`, this owner or its heir, which can take it without `adopt`.
pub fn unlabelling(me: &Owner, successor: &Owner, entry: &Entry, live: &Value, removal: Removal) -> Value {
    let seen = Seen::of(&entry.id, live);
    let mut patch =
        json!({"metadata": {"resourceVersion": version_text(live), "labels": {me.label_on(Some(&seen)): null}}});
    for map in ["labels", "annotations"] {
        for (key, _) in live["metadata"][map].fields().filter(|(key, _)| names::is_bookkeeping(key)) {
            if removal != Removal::Leave || key == names::APPLIED_BY && me.has_signed(&seen) {
                patch.put(&["metadata", map, key], Value::Null);
            }
        }
    }
    if removal != Removal::Leave && entry.id.class() != Class::Namespace {
        let signature = applied_by(&successor.signature_on(Some(&seen)), &entry.id);
        patch.put(&["metadata", "annotations", names::APPLIED_BY], signature);
    }
    // A conflict on a Secret that stays for its data warns whoever is about to overwrite that.
    let is_for_helm = removal == ORPHANED || matches!(removal, Removal::Release(_)) && !entry.id.has_keys();
    if is_for_helm && entry.id.class() != Class::Namespace && HelmMarks::on(live).is_some() {
        patch.put(&["metadata", "managedFields"], takeover::given_to_helm(live));
    }
    if seen.unguarded {
        patch.put(&["metadata", "annotations", names::CONFIRM_DELETE], Value::Null);
    }
    // The next owner has no record of where it came from.
    if entry.untraced && entry.id.class() == Class::Crd {
        patch.put(&["metadata", "annotations", names::ADOPTED], "true");
    }
    patch
}
