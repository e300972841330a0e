//! The watches that an installation relies on, and what its status says while one of them is down.

use crate::{
    cluster::Monitor,
    context::{Context, Summary},
    problem::Problem,
    runtime::subscriptions::Trigger,
};
use std::sync::Arc;

/// The watches on Windlass's other kinds.
#[derive(Clone)]
pub struct OwnKinds {
    pub members: Monitor,
    pub fleets: Monitor,
    pub catalogs: Monitor,
}

impl OwnKinds {
    /// The watches at home that tell an installation of a change to its sources, its cluster or its fleet.
    pub fn inputs_of(&self, context: &Context, summary: &Summary) -> Vec<Monitor> {
        let spec = &summary.spec;
        let monitors = [
            Some(context.secrets.monitor()),
            context.config_map_monitor().filter(|_| spec.reads_config_maps()),
            spec.cluster.as_ref().map(|_| &self.members),
            summary.fleet().map(|_| &self.fleets),
            spec.package().map(|_| &self.catalogs),
        ];
        monitors.into_iter().flatten().cloned().collect()
    }
}

/// What status must say of these watches. From now on `trigger` is woken when any of them fails or recovers.
pub fn failure<'m>(monitors: impl IntoIterator<Item = &'m Monitor>, trigger: &Arc<Trigger>) -> Option<Problem> {
    let mut failures: Vec<Problem> = monitors.into_iter().filter_map(|monitor| monitor.failure(trigger)).collect();
    failures.sort_by(|a, b| a.message.cmp(&b.message));
    failures.dedup();
    let first = failures.first()?;
    Some(match failures.len() {
        1 => first.clone(),
        count => Problem::new(first.reason, format!("{first} ({count} watches are down)")),
    })
}
