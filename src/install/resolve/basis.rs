//! What a build takes from the inventory.

use crate::{
    manifest::{Class, RevisionId},
    source::Downloads,
    store::{Inventory, Pin, Resolved},
};

#[derive(Clone)]
pub struct Basis {
    pub resolved: Option<Resolved>,
    /// The charts that run, or that a rollback would return to.
    pub archives: Vec<Pin>,
    /// What an earlier build from the same inputs has fetched.
    pub downloads: Option<Downloads>,
    /// The next `.Release.Revision`.
    pub number: u32,
    /// A revision that need not be rendered.
    pub skip: Option<RevisionId>,
    pub has_run: bool,
    /// No revision is current, so only the objects can tell whether one has run.
    pub may_have_run: bool,
    pub has_crds: bool,
    /// The revisions that have been applied in full, and the current one.
    pub applied: Vec<RevisionId>,
    /// The one that was stored when its plan was shown.
    pub awaited: Option<RevisionId>,
}

impl Basis {
    pub fn of(inventory: &Inventory) -> Self {
        let applied = inventory.history.iter().filter(|past| past.was_applied).map(|past| past.revision);
        Self {
            resolved: inventory.resolved.clone(),
            archives: inventory.archives().cloned().collect(),
            downloads: None,
            number: inventory.release_number() + 1,
            skip: None,
            awaited: inventory.waiting.stored,
            has_run: inventory.has_run(),
            may_have_run: inventory.current.is_none()
                && (inventory.history.is_empty() || inventory.last_applied.is_some()),
            has_crds: inventory.declared().any(|entry| entry.id.class() == Class::Crd),
            applied: applied.chain(inventory.revision()).collect(),
        }
    }
}
