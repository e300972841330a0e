//! What a rollout knows of each cluster.

use crate::api::Phase;
use jiff::Timestamp;

/// A cluster that is placed, has an installation, or both.
#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    pub cluster: String,
    pub placed: bool,
    /// It is not placed, and its installation is to go. Otherwise that stays until someone uninstalls it.
    pub dismissed: bool,
    /// The index of its wave.
    pub wave: usize,
    /// Why the release gives it no spec.
    pub spec_error: Option<String>,
    /// The fleet that it is moving from or to. Nothing is created or deleted meanwhile.
    pub other_fleet: Option<String>,
    pub child: Option<Child>,
}

#[derive(Clone, Debug, Default)]
pub struct Child {
    pub name: String,
    pub suspension: Suspension,
    pub spec: ChildSpec,
    pub deleting: bool,
    /// `None` until its status describes its spec.
    pub phase: Option<Phase>,
    /// Its status still describes a suspension, which hides any failure.
    pub resuming: bool,
    /// It has a pin of its own, as after a rollback, or the template's pin keeps a change from taking effect.
    pub held_back: bool,
    pub unreachable: bool,
    /// Its cluster does not answer, whether or not its status says so yet.
    pub silent: bool,
    pub awaits_window: bool,
    /// Some revision has been applied there in full.
    pub installed: bool,
    /// It has begun no revision since the one that it ran under the last good release.
    pub untouched: bool,
    /// The version that it runs or is rolling out, if its chart has stops and it would go on from there.
    pub stop: Option<String>,
    pub ready_since: Option<Timestamp>,
    pub message: String,
}

/// The spec that an installation has, compared with the one that it should have.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ChildSpec {
    Current,
    /// That of the last good release.
    LastGood,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Suspension {
    #[default]
    None,
    /// It was set on the installation or in the template, so resuming the fleet does not end it.
    Own,
    WithFleet,
}

impl Child {
    pub fn is_current(&self) -> bool {
        self.spec == ChildSpec::Current
    }
}

impl ClusterState {
    /// Its installation, if that has the release and is not leaving.
    pub fn current(&self) -> Option<&Child> {
        self.child.as_ref().filter(|child| self.placed && child.is_current() && !child.deleting)
    }

    /// Whether it only keeps an installation from when it was placed.
    pub fn is_unplaced(&self) -> bool {
        !self.placed
            && !self.dismissed
            && self.other_fleet.is_none()
            && self.child.as_ref().is_some_and(|child| !child.deleting)
    }

    pub fn has_failed(&self) -> bool {
        self.current()
            .is_some_and(|child| child.held_back || matches!(child.phase, Some(Phase::Failed | Phase::Degraded)))
    }

    pub fn is_done(&self) -> bool {
        self.current().is_some_and(|child| !child.held_back && child.phase == Some(Phase::Ready))
    }

    /// It cannot take part, for a reason that is not the release.
    pub fn is_away(&self) -> bool {
        self.child.as_ref().is_some_and(|child| {
            child.unreachable && !(child.is_current() && child.installed) || child.suspension == Suspension::Own
        })
    }
}
