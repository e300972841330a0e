//! What is known of an installation besides its spec and its inventory. Whoever performs an action enters its result here.

use super::candidate::Candidate;
use crate::{
    api::DeletionPolicy,
    install::plan::Review,
    manifest::RevisionId,
    problem::{Problem, Result},
    progress::Progress,
};
use std::ops::{Index, IndexMut};

#[derive(Default)]
pub struct Facts {
    /// Set once the installation is being deleted.
    pub departure: Option<Departure>,
    /// The value of the annotation that asks for a retry.
    pub retry: Option<String>,
    pub record: RecordState,
    /// The spec, or something that its revision depends on, has changed since `wanted` was found.
    pub is_stale: bool,
    /// The revision that the spec asks for.
    pub wanted: Candidacy,
    /// The way back from a revision that was given up. It does not wait for `wanted`, which may never begin.
    pub fallback: Candidacy,
    /// What has come of this pass's wait for running hooks, its rollout or uninstall, and its repair.
    pub hooks: Try,
    pub steps: Try,
    pub repair: Try,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departure {
    Uninstall(DeletionPolicy),
    /// Windlass itself is being removed, so everything is orphaned and nothing is waited for.
    WithWindlass,
}

impl Departure {
    pub fn policy(self) -> DeletionPolicy {
        if let Self::Uninstall(policy) = self { policy } else { DeletionPolicy::Orphan }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RecordState {
    #[default]
    Unread,
    /// It may be from a backup, or it is lost and an uninstall needs it.
    Suspect,
    Sound,
}

/// The two revisions that may be on their way to becoming the current one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Track {
    Wanted,
    Fallback,
}

/// How far a revision has come on that way.
#[derive(Default)]
pub enum Candidacy {
    #[default]
    Unknown,
    /// It is an automatic dependency that nothing needs, so no revision is wanted.
    Unneeded,
    /// `None` if the inputs are new, so that only a build can tell which revision they give.
    Unbuilt(Option<Box<Candidate>>),
    Building,
    Built(Box<Candidate>),
    Checking,
    Checked(Box<Candidate>, Box<Review>),
    Failed(Problem),
    /// It cannot begin, and is looked at again when the facts are stale.
    Held,
    /// It is the current revision, or has been given up.
    Settled(RevisionId),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Try {
    #[default]
    Untried,
    Done,
    /// It waits, or has failed.
    Stopped(Problem),
}

impl Facts {
    /// Forgets what held for the last pass alone.
    pub fn start_pass(&mut self) {
        (self.record, self.hooks, self.steps, self.repair) = Default::default();
    }

    /// What was found about the other track was found against the revision before.
    pub fn begun(&mut self, track: Track, id: RevisionId) {
        self.wanted = if track == Track::Wanted { Candidacy::Settled(id) } else { Candidacy::Unknown };
        self.fallback = Candidacy::Unknown;
    }
}

impl Index<Track> for Facts {
    type Output = Candidacy;

    fn index(&self, track: Track) -> &Candidacy {
        if track == Track::Wanted { &self.wanted } else { &self.fallback }
    }
}

impl IndexMut<Track> for Facts {
    fn index_mut(&mut self, track: Track) -> &mut Candidacy {
        if track == Track::Wanted { &mut self.wanted } else { &mut self.fallback }
    }
}

impl Candidacy {
    pub fn checked(candidate: Box<Candidate>, mut review: Review) -> Self {
        if review.problems.is_empty() {
            review.problems.extend(candidate.unmet.clone());
        }
        Self::Checked(candidate, Box::new(review))
    }

    pub fn settled(&self) -> Option<RevisionId> {
        if let Self::Settled(id) = self { Some(*id) } else { None }
    }

    pub fn is_on_its_way(&self) -> bool {
        !matches!(self, Self::Held | Self::Settled(_))
    }
}

impl Try {
    pub fn problem(&self) -> Option<&Problem> {
        if let Self::Stopped(problem) = self { Some(problem) } else { None }
    }
}

impl From<Result<Progress>> for Try {
    fn from(outcome: Result<Progress>) -> Self {
        match outcome {
            Ok(Progress::Done(())) => Self::Done,
            Ok(Progress::Waiting(problem)) | Err(problem) => Self::Stopped(problem),
        }
    }
}
