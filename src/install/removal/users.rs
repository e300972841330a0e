//! Which objects of a CRD are its users', and keep it from being deleted.

use crate::{
    api::{DeletionPolicy, Reason},
    apply::{self, Entry},
    crd::population::Population,
    install::installation::Installation,
    manifest::{ObjectId, crd::Crd, data},
    problem::{Problem, Result, some_of},
};
use serde_json::Value;
use std::fmt::Display;

/// Whether Windlass may delete an object of a CRD that goes. A deletion that it has begun is its own to finish.
pub fn may_go(installation: &Installation, crd: &str, policy: DeletionPolicy, object: &Value) -> bool {
    let disposable = installation.spec().disposable_crds.iter().any(|name| name == crd);
    policy == DeletionPolicy::Cascade || disposable && !data::is_marked(object) || is_deleted_by_windlass(object)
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
    let disposable = installation.spec().disposable_crds.contains(&entry.id.name);
    let counts = |id: &ObjectId, object: &Value| match disposable {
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
