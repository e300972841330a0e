//! The CRDs and custom resources that a rollout comes back to once its controller runs, or that a rollback leaves behind.

use crate::{
    api::StepAction,
    apply::{Direction, Entry, Fate, Standing, Timing},
    manifest::{Class, ObjectId},
    store::Inventory,
};

/// A custom resource may only stay behind for the sake of its CRD.
pub fn may_stay(entry: &Entry, inventory: &Inventory) -> bool {
    let is_behind = |crd: &Entry| crd.is_due(Timing::AfterWorkloads) || crd.is_kept() || crd.digest().is_none();
    inventory.direction() == Direction::Back
        && match entry.id.class() {
            Class::Crd => entry.applied && entry.digest().is_some(),
            _ => inventory.crd_of(entry).is_some_and(is_behind),
        }
}

/// The rollback goes on without an object's step, for good unless it `defers` that.
pub fn go_on_without(inventory: &Inventory, id: &ObjectId, defers: bool) -> Inventory {
    let mut next = inventory.clone();
    for entry in next.entries.iter_mut().filter(|entry| entry.id == *id) {
        match entry.standing {
            Standing::Dropped(Fate::Delete) => entry.standing = Standing::Dropped(Fate::Postponed),
            Standing::Dropped(_) => entry.standing = Standing::Dropped(Fate::Kept),
            _ if defers => entry.plan(entry.action().unwrap_or(StepAction::Update), Timing::AfterWorkloads),
            _ => entry.turn(Standing::LeftBehind),
        }
    }
    next
}

/// Makes the deferred CRDs due in full, and their objects with them. `None` if a rollout in this direction has none.
pub fn end(inventory: &Inventory, direction: Direction) -> Option<Inventory> {
    let is_deferred = |crd: &Entry| crd.is_due(Timing::AfterWorkloads);
    let mut next =
        (inventory.direction() == direction && inventory.entries.iter().any(is_deferred)).then(|| inventory.clone())?;
    for entry in &mut next.entries {
        match (entry.standing, inventory.crd_of(entry).is_some_and(is_deferred)) {
            (Standing::Planned(_, action, Timing::AfterWorkloads), _) => {
                entry.seal.take_if(|_| direction == Direction::Forward);
                entry.plan(action, Timing::InStage);
            }
            (Standing::LeftBehind(_), true) => entry.plan(StepAction::Update, Timing::InStage),
            (Standing::Dropped(Fate::Postponed), true) => entry.standing = Standing::Dropped(Fate::Delete),
            _ => {}
        }
    }
    Some(next)
}
