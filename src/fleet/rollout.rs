//! Which of a fleet's installations to create, update and delete now.

use super::waves::{WaveRules, WaveState};
use crate::{
    api::{FleetSpec, Outcome, Phase},
    store::FleetRecord,
};
use jiff::Timestamp;
use std::collections::BTreeSet;

/// A cluster that is placed, has an installation, or both.
#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    pub cluster: String,
    pub placed: bool,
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
    pub awaits_window: bool,
    /// Some revision has been applied there in full.
    pub installed: bool,
    /// It has begun no revision since the one that it ran under the last good release.
    pub untouched: bool,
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    Suspend,
    Resume,
    /// Creates or updates it with the release.
    Upgrade,
    /// The same with the last good release.
    Revert,
    /// Tells one that is leaving how to leave, and nothing else of the template.
    SetDeletionPolicy,
    Delete,
}

/// How freely the release may spread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RolloutMode {
    /// There is no release to give, or a newer one is being made.
    Stopped,
    /// It is pinned, so all return to it at once.
    Pinned,
    /// It has passed every wave, so a new cluster need not wait.
    Proven,
    /// No release has passed yet, and there are no waves. Only upgrades take turns.
    First,
    Staged,
}

impl RolloutMode {
    /// `is_due` says that there is a release to give, and that it is the one which the spec asks for.
    pub fn of(spec: &FleetSpec, record: &FleetRecord, is_due: bool) -> Self {
        match record.history.first() {
            _ if !is_due || spec.suspend => Self::Stopped,
            _ if !spec.pin_release.is_empty() => Self::Pinned,
            Some(newest) if newest.outcome == Outcome::Applied => Self::Proven,
            _ if record.good().is_none() && spec.waves().is_empty() => Self::First,
            _ => Self::Staged,
        }
    }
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

/// All that a suspended fleet does.
pub fn suspensions(clusters: &[ClusterState]) -> Vec<(&str, Move)> {
    each_with(clusters, Suspension::None, Move::Suspend)
}

fn each_with(clusters: &[ClusterState], suspension: Suspension, step: Move) -> Vec<(&str, Move)> {
    // One that is on its way out stays suspended, so that nothing is repaired or upgraded before it goes.
    let clusters = clusters.iter().filter(|one| one.placed || step == Move::Suspend);
    let due = clusters.filter(|one| one.child.as_ref().is_some_and(|child| child.suspension == suspension));
    due.map(|one| (one.cluster.as_str(), step)).collect()
}

pub struct RolloutState<'r> {
    pub clusters: &'r [ClusterState],
    pub waves: &'r [WaveRules],
    pub states: &'r [WaveState],
    /// The clusters that halt it.
    pub failed: &'r BTreeSet<String>,
    pub mode: RolloutMode,
    /// There is a last good release, other than this one.
    pub can_revert: bool,
}

impl<'r> RolloutState<'r> {
    pub fn moves(&self) -> Vec<(&'r str, Move)> {
        let (mut places, mut waiting) = (self.places(), Vec::from_iter(self.clusters));
        // A cluster that the last release broke is the first to get the next one.
        waiting.sort_by_key(|one| one.child.as_ref().is_none_or(|child| child.phase == Some(Phase::Ready)));
        let decided = waiting.into_iter().map(|one| Some((one.cluster.as_str(), self.decide(one, &mut places)?)));
        let (moves, resumptions) =
            (Vec::from_iter(decided.flatten()), each_with(self.clusters, Suspension::WithFleet, Move::Resume));
        // A suspension hides a failure, so the rollout goes on only once all have been resumed. A pin must be there before that.
        let is_returning = self.mode == RolloutMode::Pinned && moves.iter().any(|(_, step)| *step == Move::Upgrade);
        if resumptions.is_empty() || is_returning { moves } else { resumptions }
    }

    /// How many more clusters of each wave may be given the release.
    fn places(&self) -> Vec<usize> {
        let is_resuming =
            self.clusters.iter().any(|one| one.placed && one.child.as_ref().is_some_and(|child| child.resuming));
        let free = |(index, (wave, state)): (usize, (&WaveRules, &WaveState))| {
            let taken = self.clusters.iter().filter(|one| one.wave == index && self.takes_a_place(one)).count();
            if state.is_open() && self.failed.is_empty() && !is_resuming {
                wave.max_concurrent.saturating_sub(taken)
            } else {
                0
            }
        };
        self.waves.iter().zip(self.states).enumerate().map(free).collect()
    }

    /// A release may be what has cut a cluster off. Only a fleet without waves lets no unreachable member delay another.
    fn takes_a_place(&self, one: &ClusterState) -> bool {
        one.current().is_some_and(|child| {
            let is_cut_off = child.installed && self.waves.len() > 1 && self.mode == RolloutMode::Staged;
            (child.installed || self.mode == RolloutMode::Staged)
                && (!child.unreachable || is_cut_off)
                && !matches!(child.phase, Some(Phase::Ready | Phase::Suspended))
        })
    }

    fn decide(&self, one: &ClusterState, places: &mut [usize]) -> Option<Move> {
        let child = one.child.as_ref();
        if let Some(child) = child.filter(|child| child.deleting || !one.placed) {
            // A new deletion policy must reach it before, and during, its uninstall.
            let may_go = !child.deleting && one.other_fleet.is_none();
            return if child.is_current() { may_go.then_some(Move::Delete) } else { Some(Move::SetDeletionPolicy) };
        }
        if one.spec_error.is_some() || child.is_none() && one.other_fleet.is_some() {
            return None;
        }
        let is_new = child.is_none_or(|child| !child.installed);
        let recall = child.is_some_and(|child| self.is_recalled(one, child)).then_some(Move::Revert);
        match child.map(|child| child.spec) {
            _ if self.mode == RolloutMode::Stopped => recall,
            Some(ChildSpec::Current) => recall,
            _ if self.mode == RolloutMode::Pinned || self.failed.contains(&one.cluster) => Some(Move::Upgrade),
            _ if is_new
                && (self.mode == RolloutMode::Proven || self.mode == RolloutMode::First && self.failed.is_empty()) =>
            {
                Some(Move::Upgrade)
            }
            // An unreachable one waits its turn when it returns, so that a halt holds for it too.
            _ if places[one.wave] > 0 && child.is_none_or(|child| !child.unreachable) => {
                places[one.wave] -= 1;
                Some(Move::Upgrade)
            }
            Some(ChildSpec::LastGood) => None,
            _ => recall.or((is_new && self.can_revert).then_some(Move::Revert)),
        }
    }

    /// One that waits with a halted or superseded release would go on when its window opens, or its approval comes.
    fn is_recalled(&self, one: &ClusterState, child: &Child) -> bool {
        let waits = matches!(child.phase, Some(Phase::Pending | Phase::AwaitingApproval | Phase::Suspended));
        let is_doubted = match child.spec {
            ChildSpec::Current => !self.failed.is_empty() && !self.failed.contains(&one.cluster),
            spec => spec == ChildSpec::Other,
        };
        self.can_revert && is_doubted && waits && child.untouched
    }
}

#[cfg(test)]
mod tests;
