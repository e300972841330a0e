//! Which objects of a CRD are its users', and keep it from being deleted.

use crate::{
    api::{DeletionPolicy, Reason},
    apply::{self, Entry},
    crd::population::Population,
    install::installation::Installation,
    manifest::{Class, Json, ObjectId, kinds::crd::Crd, marks::data},
    problem::{Problem, Result, some_of},
};
use serde_json::Value;
use std::fmt::Display;

/// Whether Windlass may delete an object of a CRD that goes. A deletion that it has begun is its own to finish.
pub fn may_go(installation: &Installation, crd: &str, policy: DeletionPolicy, object: &Value) -> bool {
    let disposable = is_disposable(installation, crd, object);
    policy == DeletionPolicy::Cascade || disposable && !data::is_marked(object) || is_deleted_by_windlass(object)
}

/// Whether only the operator makes it: the spec says so of its CRD, or it goes with the operator's own pods anyway.
fn is_disposable(installation: &Installation, crd: &str, object: &Value) -> bool {
    let (namespace, owners) = (object["metadata"]["namespace"].text(), object["metadata"]["ownerReferences"].items());
    let is_own_pod = |owner: &Value| {
        let starts_it = |Entry { id, .. }: &Entry| {
            (id.class(), id.namespace.as_str()) == (Class::Workload, namespace)
                && owner["name"].text().strip_prefix(id.name.as_str()).is_some_and(|rest| rest.starts_with('-'))
        };
        let inventory = || installation.view.store().inventory(&installation.name).unwrap_or_default();
        owner["apiVersion"] == "v1" && owner["kind"] == "Pod" && inventory().entries.iter().any(starts_it)
    };
    installation.spec().disposable_crds.iter().any(|name| name == crd)
        || !owners.is_empty() && owners.iter().all(is_own_pod)
}

pub fn is_deleted_by_windlass(object: &Value) -> bool {
    apply::has_finalizer(object) && !object["metadata"]["deletionTimestamp"].is_null()
}

/// The objects that depend on a CRD and its operator: all but the disposable, and those that the installation deletes.
pub async fn count(
    installation: &Installation,
    entry: &Entry,
    crd: Crd<'_>,
    is_deleted: impl Fn(&ObjectId, &Value) -> bool,
) -> Result<Population> {
    let counts = |id: &ObjectId, object: &Value| match is_disposable(installation, &entry.id.name, object) {
        _ if is_deleted_by_windlass(object) => false,
        true => data::is_marked(object),
        false => !is_deleted(id, object),
    };
    Population::of(&installation.engine.identity, entry.counting(), crd, counts).await
}

/// The wait for the other owners of a CRD whose conversion webhook would go.
pub fn conversion_in_use(crd: &ObjectId, service: &ObjectId, others: &[impl Display]) -> Problem {
    let others = some_of(others, 10, ", ");
    let message = format!(
        "{crd} converts through {service}, and {others} still uses it; uninstall that first, or set deletionPolicy: Orphan"
    );
    Problem::new(Reason::DependentsRemain, message)
}
