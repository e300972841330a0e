//! What a preview has found.

use crate::{
    install::{
        plan::{Assumed, Review},
        uninstall::UninstallPlan,
    },
    problem::Problem,
    store::{Inventory, Past},
};

#[derive(Default)]
pub struct Preview {
    /// What is done, once any approval is given.
    pub review: Review,
    /// The revision that runs, or is being rolled out.
    pub current: Option<Past>,
    pub restraints: Vec<Restraint>,
    /// What would be done but for a pin, a rollback or a suspension.
    pub held_back: Option<Review>,
    /// What the other installations of the same input can then count on.
    pub brings: Assumed,
    pub(super) uninstall: Option<UninstallPlan>,
    /// The inventory afterwards, as far as other installations go by it.
    pub(super) next: Option<Inventory>,
}

/// What keeps the spec from simply taking effect.
#[derive(Clone, Debug, PartialEq)]
pub enum Restraint {
    /// An uninstall is under way, and waits for these.
    Deletion(Vec<String>),
    Pin,
    /// The spec's revision has been given up, for this cause.
    Abandoned(String),
    /// The rollout stands at a hook or a check, which has failed.
    Failure(Problem),
    Suspension,
    Approval,
    /// It says when the next one opens.
    Window(String),
    /// A retry has been asked for, and not yet acted on.
    Retry,
}
