//! What a hook does about an object that has its name already.

use crate::{
    api::Reason,
    apply::Owner,
    cluster::Seen,
    install::installation::Installation,
    manifest::{Class, ObjectId, marks::data, rendered::hook},
    problem::{Problem, Result},
    store::{Inventory, PlannedHook},
};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    Delete,
    /// The hook is applied over it.
    Overwrite,
    /// It holds data, and stands in for the hook as it is.
    Use,
}

pub fn treatment(
    installation: &Installation,
    inventory: &Inventory,
    planned: &PlannedHook,
    live: &Value,
) -> Result<Treatment> {
    let Installation { view, engine, .. } = installation;
    let is_leaving = |owner: &str| view.owner(owner, &engine.cluster).0.is_some_and(|summary| summary.meta.deleting);
    decide(&engine.owner, inventory, planned, live, is_leaving)
}

/// Helm deletes whatever has the name. Windlass deletes only its own, and nothing that holds data. What an installation
/// has that `is_leaving` passes to this one, as in a rename.
fn decide(
    me: &Owner,
    inventory: &Inventory,
    planned: &PlannedHook,
    live: &Value,
    is_leaving: impl Fn(&str) -> bool,
) -> Result<Treatment> {
    let (id, seen) = (&planned.entry.id, Seen::of(&planned.entry.id, live));
    let listed = inventory.entry(id);
    let declared = listed.filter(|entry| !entry.is_only_used());
    let ours =
        me.owns(&seen) && (seen.authentic || listed.is_some_and(|entry| entry.applied)) || me.has_released(&seen);
    let left_by_helm = hook::annotation(live).is_some() && inventory.adopted_hooks.contains(id);
    if let Some(other) = me.others(&seen).find(|other| !is_leaving(other)) {
        let message =
            format!("the hook {id} would replace an object of installation {other}; rename or skip one of them");
        return Err(Problem::new(Reason::Conflict, message));
    }
    if !(ours || me.others(&seen).next().is_some() || me.adopts || left_by_helm) {
        let message =
            format!("the hook {id} would replace an object that no installation owns; set adopt: true to allow that");
        return Err(Problem::new(Reason::Conflict, message));
    }
    Ok(match holds_data(inventory, id, live) {
        true if declared.is_some() || id.class() == Class::Volume => Treatment::Use,
        true if live["immutable"] == true => Treatment::Use,
        true => Treatment::Overwrite,
        // A Job that is applied over would not run again.
        false if planned.deletion.before_creation || id.class() == Class::Workload => Treatment::Delete,
        false => Treatment::Overwrite,
    })
}

/// Whether an object outlives every delete policy.
pub fn holds_data(inventory: &Inventory, id: &ObjectId, live: &Value) -> bool {
    match id.class() {
        Class::Workload if inventory.entry(id).is_none() => false,
        Class::Custom if inventory.entry(id).is_some() => true,
        _ => {
            let mut entries = inventory.entry(id).into_iter().chain(&inventory.hook_objects);
            data::why(id, live).is_some()
                || entries.any(|entry| entry.id == *id && entry.why_data_by_record().is_some())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Treatment::*, *};
    use crate::{
        api::{InstallationSpec, names},
        apply::Entry,
        cluster::applied_by,
        manifest::{Deletion, Resource},
        store::HookState,
    };
    use serde_json::json;

    #[test]
    fn a_hook_replaces_only_its_own_and_never_data() {
        let (keep, plain, helm) = (json!({names::KEEP: "true"}), json!({}), json!({"helm.sh/hook": "pre-install"}));
        for (kind, owners, annotations, before_creation, expected) in [
            ("ConfigMap", &["me"][..], &plain, true, Some(Delete)),
            ("ConfigMap", &["me"], &plain, false, Some(Overwrite)),
            ("ConfigMap", &["me"], &keep, true, Some(Overwrite)),
            ("Pod", &["me"], &keep, false, Some(Delete)),
            ("PersistentVolumeClaim", &["me"], &plain, true, Some(Use)),
            ("ConfigMap", &["me", "other"], &plain, true, None),
            ("ConfigMap", &["leaving"], &plain, true, Some(Delete)),
            ("ConfigMap", &[], &helm, true, None),
            ("Service", &[], &helm, true, Some(Delete)),
            ("Service", &[], &plain, true, None),
        ] {
            let id = ObjectId::new("", kind, "a", "b");
            let labels: Value = owners.iter().map(|owner| (names::owner_label(owner), "true")).collect();
            let mut live =
                json!({"metadata": {"namespace": "a", "name": "b", "labels": labels, "annotations": annotations}});
            if let Some(owner) = owners.first() {
                live["metadata"]["annotations"][names::APPLIED_BY] = applied_by(owner, &id).into();
            }
            let planned = PlannedHook {
                index: 0,
                entry: Entry::new(id, &Resource::core("any")),
                prefix: None,
                deletion: Deletion { before_creation, ..Deletion::default() },
                state: HookState::Pending,
                check: None,
            };
            let inventory =
                Inventory { adopted_hooks: vec![ObjectId::new("", "Service", "a", "b")], ..Inventory::default() };
            let me = Owner::new("me", &InstallationSpec::default());
            assert_eq!(
                decide(&me, &inventory, &planned, &live, |owner| owner == "leaving").ok(),
                expected,
                "{kind} {live}"
            );
        }
    }
}
