//! What the check of one object has found.

use super::stake::Stake;
use crate::{
    api::{Finding, StepAction, names},
    apply::{Entry, Standing, Timing},
    install::plan::PlannedStep,
    manifest::{Digest, Json},
    problem::Problem,
};
use serde_json::Value;

pub(super) struct ObjectReport {
    pub entry: Entry,
    pub step: Option<PlannedStep>,
    pub findings: Vec<Finding>,
    pub problem: Option<Problem>,
    /// The ownership of an object that is someone else's, or that another owner declares otherwise.
    pub conflict: Option<Digest>,
    /// One of the owners in that conflict cannot read this Windlass's inventories.
    pub has_stranger: bool,
    /// It carries the owner label, though the inventory does not list it.
    pub unlisted: bool,
    /// Other installations own it, and this one does not.
    pub is_others: bool,
    pub stake: Stake,
}

/// A digest of all in an object's metadata that a conflict depends on.
pub(super) fn ownership_fingerprint(object: &Value) -> Digest {
    let metadata = &object["metadata"];
    let marks = metadata["labels"]
        .fields()
        .chain(metadata["annotations"].fields())
        .filter(|(key, _)| names::is_bookkeeping(key));
    Digest::of(&(&metadata["uid"], &metadata["deletionTimestamp"], marks.collect::<Vec<_>>()))
}

impl ObjectReport {
    pub fn new(entry: &Entry) -> Self {
        let (step, findings, problem, conflict, has_stranger, unlisted, is_others, stake) = Default::default();
        Self { entry: entry.clone(), step, findings, problem, conflict, has_stranger, unlisted, is_others, stake }
    }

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
