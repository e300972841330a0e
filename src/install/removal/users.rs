//! Which objects of a CRD are its users', and keep it from being deleted.

use crate::{
    api::{DeletionPolicy, Reason},
    apply::{
        self, Entry,
        removal::{self, Removal},
    },
    crd::population::Population,
    install::installation::Installation,
    manifest::{ObjectId, crd::Crd, precious},
    problem::{Problem, Result, some_of},
    store::Inventory,
};
use serde_json::Value;
use std::fmt::Display;

/// Whether Windlass may delete an object of a CRD that goes. A deletion that it has begun is its own to finish.
pub fn may_go(installation: &Installation, crd: &str, policy: DeletionPolicy, object: &Value) -> bool {
    let disposable = installation.spec().disposable_crds.iter().any(|name| name == crd);
    policy == DeletionPolicy::Cascade
        || disposable && !precious::is_annotated_to_keep(object)
        || is_deleted_by_windlass(object)
}

pub fn is_deleted_by_windlass(object: &Value) -> bool {
    apply::has_finalizer(object) && !object["metadata"]["deletionTimestamp"].is_null()
}

/// The objects that keep a CRD from being deleted: all but the disposable, and those that the installation deletes itself.
pub async fn count(
    installation: &Installation,
    entry: &Entry,
    crd: Crd<'_>,
    is_leaving: impl Fn(&ObjectId) -> bool,
    inventory: &Inventory,
) -> Result<Population> {
    let disposable = installation.spec().disposable_crds.contains(&entry.id.name);
    let counts = |id: &ObjectId, object: &Value| match disposable {
        _ if is_deleted_by_windlass(object) => false,
        true => precious::is_annotated_to_keep(object),
        false => !(is_leaving(id) && goes_with_installation(installation, inventory, id, object)),
    };
    Population::of(&installation.engine.identity, entry.counting(), crd, counts).await
}

/// Whether a custom resource is the installation's own, and would be deleted with it.
pub fn goes_with_installation(
    installation: &Installation,
    inventory: &Inventory,
    id: &ObjectId,
    object: &Value,
) -> bool {
    let goes =
        |entry| removal::decide(&installation.engine.owner, entry, object, DeletionPolicy::IfUnused) == Removal::Delete;
    inventory.entry(id).is_some_and(goes)
}

/// The wait for the other owners of a CRD whose conversion webhook would go.
pub fn conversion_in_use(crd: &ObjectId, service: &ObjectId, others: &[impl Display]) -> Problem {
    let others = some_of(others, 10, ", ");
    let message = format!(
        "{crd} converts through {service}, and {others} still uses it; uninstall that first, or set deletionPolicy: Orphan"
    );
    Problem::new(Reason::DependentsRemain, message)
}
