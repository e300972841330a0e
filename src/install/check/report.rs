//! What the check of one object has found.

use crate::{
    api::{Finding, StepAction, names},
    apply::{Entry, Standing, Timing},
    cluster::{Client, Tripwires},
    install::plan::PlannedStep,
    manifest::{Digest, Json},
    problem::Problem,
};
use serde_json::Value;

/// What the check of one object found.
pub(super) struct ObjectReport {
    pub entry: Entry,
    pub step: Option<PlannedStep>,
    pub findings: Vec<Finding>,
    pub problem: Option<Problem>,
    pub conflict: Option<Conflict>,
    /// It carries the owner label, though the inventory does not list it.
    pub unlisted: bool,
}

/// An object that is someone else's, or that another owner declares otherwise.
pub(super) struct Conflict {
    fingerprint: Digest,
    /// One of its owners cannot read this Windlass's inventories.
    pub with_stranger: bool,
}

impl Conflict {
    pub fn over(object: &Value, with_stranger: bool) -> Self {
        Self { fingerprint: ownership_fingerprint(object), with_stranger }
    }

    pub fn watch(&self, client: &Client, entry: &Entry, tripwires: &Tripwires) {
        tripwires.on_object(client, entry.resource(), &entry.id, ownership_fingerprint, self.fingerprint);
    }
}

/// A digest of all in an object's metadata that a conflict depends on.
fn ownership_fingerprint(object: &Value) -> Digest {
    let metadata = &object["metadata"];
    let marks = metadata["labels"]
        .fields()
        .chain(metadata["annotations"].fields())
        .filter(|(key, _)| names::is_bookkeeping(key));
    Digest::of(&(&metadata["uid"], &metadata["deletionTimestamp"], marks.collect::<Vec<_>>()))
}

impl ObjectReport {
    pub fn plan(&mut self, action: StepAction, note: Option<String>) {
        self.entry.plan(action, Timing::InStage);
        self.step = Some(PlannedStep::new(&self.entry.id, action, note));
    }

    pub fn keep_live(&mut self) {
        self.plan(StepAction::Keep, Some("it cannot go back without harm, and stays as it is".into()));
        self.entry.turn(Standing::LeftBehind);
        self.findings.clear();
    }
}
