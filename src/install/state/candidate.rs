//! A revision that could become the current one.

use crate::{apply::Direction, manifest::RevisionId, problem::Problem, store::Resolved};

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub id: RevisionId,
    pub route: Route,
    /// What the sources resolved to.
    pub resolved: Option<Resolved>,
    /// The requirement that was missing when its chart was rendered. That render only tells what it drops, and never runs.
    pub unmet: Option<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// The spec renders to it.
    Forward,
    /// `pinRevision` names it.
    Pinned,
    /// It ran before the spec's revision failed.
    Fallback,
}

impl Candidate {
    pub fn new(id: RevisionId, route: Route, resolved: Option<Resolved>) -> Self {
        Self { id, route, resolved, unmet: None }
    }
}

impl Route {
    /// Whether it leads to a stored revision.
    pub fn returns(self) -> bool {
        self != Self::Forward
    }

    pub fn direction(self) -> Direction {
        if self.returns() { Direction::Back } else { Direction::Forward }
    }
}
