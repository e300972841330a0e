//! Entering in a plan what has become of the made-up values.

use crate::{
    apply::MadeUpKeys,
    install::{installation::Installation, plan::Review},
    made_up::Carried,
    manifest::ObjectId,
};

/// What the rollout needs to know of a Secret's made-up keys.
pub fn keys_of(carried: &Carried, id: &ObjectId) -> Option<Box<MadeUpKeys>> {
    MadeUpKeys { replaces: carried.replaces.get(id)?.clone(), ..MadeUpKeys::default() }.unless_empty()
}

/// Says in the plan which Secrets take new values.
pub fn add_to(review: &mut Review, carried: &Carried, installation: &Installation) {
    for step in &mut review.steps {
        step.note = step.note.take().or(carried.renewed.get(&step.id).map(|why| (*why).into()));
    }
    for hook in review.hook_runs.iter_mut().flat_map(|run| &mut run.hooks) {
        hook.entry.made_up = keys_of(carried, &hook.entry.id);
    }
    let is_unknown = |name: &&String| carried.replaces.keys().all(|id| id.name != **name);
    let unknown = installation.spec().regenerate.keys().filter(is_unknown);
    review.warnings.extend(unknown.map(|name| format!("regenerate names {name:?}, but the chart has no such Secret")));
    review.renew_at = carried.renew_at;
}
