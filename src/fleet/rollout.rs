//! Which of a fleet's installations to create, update and delete now.

use super::{
    clusters::{Child, ChildSpec, ClusterState, Suspension},
    waves::{self, Clock, WaveRules, WaveState},
};
use crate::{
    api::{FleetSpec, Outcome, Phase},
    store::FleetRecord,
};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    Suspend,
    Resume,
    /// Creates or updates it with the release.
    Upgrade,
    /// The same with the last good release.
    Revert,
    /// Has one that is on a path of stops stay at the stop that it has begun, until it gets a release again.
    Pause,
    /// Tells one that is leaving how to leave, and nothing else of the template.
    SetDeletionPolicy,
    Delete,
}

/// How freely the release may spread.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RolloutMode {
    /// There is no release to give, or a newer one is being made.
    #[default]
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

#[derive(Default)]
pub struct RolloutState {
    pub clusters: Vec<ClusterState>,
    pub waves: Vec<WaveRules>,
    pub states: Vec<WaveState>,
    /// The clusters that have failed on the release.
    pub failed: BTreeSet<String>,
    /// They are more than it allows.
    pub is_halted: bool,
    pub mode: RolloutMode,
    /// There is a last good release, other than this one.
    pub can_revert: bool,
}

impl RolloutState {
    /// Works out `states` and `failed`, and brings the record up to date. Only a release that is being rolled out advances.
    pub fn advance(&mut self, record: &mut FleetRecord, clock: Clock) {
        let is_proven = record.history.first().is_some_and(|past| past.outcome == Outcome::Applied);
        let (mut progress, is_good) = (record.progress.clone(), is_proven || self.mode == RolloutMode::Pinned);
        self.states = waves::evaluate(&self.waves, &self.clusters, &mut progress, is_good, clock);
        match self.mode {
            RolloutMode::Stopped => record.progress.failed.extend(progress.failed),
            RolloutMode::Pinned => record.progress.failed = progress.failed,
            _ => {
                if waves::is_through(&self.waves, &self.states, &progress) {
                    record.history[0].outcome = Outcome::Applied;
                }
                record.progress = progress;
            }
        }
        self.failed.clone_from(&record.progress.failed);
        self.is_halted = waves::is_halted(&self.waves, &self.clusters, &self.failed);
    }

    /// All that a suspended fleet does.
    pub fn suspensions(&self) -> Vec<(String, Move)> {
        self.each_with(Suspension::None, Move::Suspend)
    }

    fn each_with(&self, suspension: Suspension, step: Move) -> Vec<(String, Move)> {
        // One that is on its way out stays suspended, so that nothing is repaired or upgraded before it goes.
        let clusters = self.clusters.iter().filter(|one| one.placed || one.is_unplaced() || step == Move::Suspend);
        let due = clusters.filter(|one| one.child.as_ref().is_some_and(|child| child.suspension == suspension));
        due.map(|one| (one.cluster.clone(), step)).collect()
    }

    pub fn moves(&self) -> Vec<(String, Move)> {
        let (mut places, mut waiting) = (self.places(), Vec::from_iter(&self.clusters));
        // A cluster that the last release broke is the first to get the next one.
        waiting.sort_by_key(|one| one.child.as_ref().is_none_or(|child| child.phase == Some(Phase::Ready)));
        let decided = waiting.iter().filter_map(|one| Some((self.decide(one, &mut places)?, &one.cluster)));
        let moves = Vec::from_iter(decided.map(|(step, cluster)| (cluster.clone(), step)));
        let resumptions = self.each_with(Suspension::WithFleet, Move::Resume);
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
            let is_open = state.is_open() && !self.is_halted && !is_resuming;
            if is_open { wave.max_concurrent.saturating_sub(taken) } else { 0 }
        };
        self.waves.iter().zip(&self.states).enumerate().map(free).collect()
    }

    /// A release that has begun may be what has cut a cluster off. Only in a fleet without waves does that delay no other.
    fn takes_a_place(&self, one: &ClusterState) -> bool {
        one.current().is_some_and(|child| {
            let is_cut_off = child.installed && self.waves.len() > 1 && self.mode == RolloutMode::Staged;
            let is_absent = child.unreachable && (child.untouched || !is_cut_off) || child.silent && !child.installed;
            (child.installed || self.mode == RolloutMode::Staged)
                && !is_absent
                && !self.failed.contains(&one.cluster)
                && !matches!(child.phase, Some(Phase::Ready | Phase::Suspended))
        })
    }

    fn decide(&self, one: &ClusterState, places: &mut [usize]) -> Option<Move> {
        let child = one.child.as_ref();
        if let Some(child) = child.filter(|child| child.deleting || !one.placed) {
            // A new deletion policy must reach it before, and during, its uninstall.
            let may_go = one.dismissed && !child.deleting && one.other_fleet.is_none();
            return if child.is_current() { may_go.then_some(Move::Delete) } else { Some(Move::SetDeletionPolicy) };
        }
        if one.spec_error.is_some() || child.is_none() && one.other_fleet.is_some() {
            return None;
        }
        let is_new = child.is_none_or(|child| !child.installed);
        let recall = child.and_then(|child| self.recall(one, child));
        let starts_at_once = self.mode == RolloutMode::Proven || self.mode == RolloutMode::First && !self.is_halted;
        match child.map(|child| child.spec) {
            _ if self.mode == RolloutMode::Stopped => recall,
            Some(ChildSpec::Current) => recall,
            _ if self.mode == RolloutMode::Pinned || self.failed.contains(&one.cluster) => Some(Move::Upgrade),
            _ if is_new && starts_at_once => Some(Move::Upgrade),
            // An unreachable one waits its turn when it returns, so that a halt holds for it too.
            _ if places[one.wave] > 0 && child.is_none_or(|child| !child.unreachable && !child.silent) => {
                places[one.wave] -= 1;
                Some(Move::Upgrade)
            }
            Some(ChildSpec::LastGood) => None,
            _ => recall.or((is_new && self.can_revert).then_some(Move::Revert)),
        }
    }

    /// One that has a halted or superseded release would go on when its window opens, its approval comes or its stop ends.
    fn recall(&self, one: &ClusterState, child: &Child) -> Option<Move> {
        // Many may lose touch together, and must not all begin when they return.
        let is_out_of_touch = (child.silent || child.unreachable) && child.installed && child.is_current();
        if is_out_of_touch && child.untouched && self.can_revert && !self.failed.contains(&one.cluster) {
            return Some(Move::Revert);
        }
        let waits = matches!(child.phase, Some(Phase::Pending | Phase::AwaitingApproval | Phase::Suspended));
        let is_doubted = match child.spec {
            ChildSpec::Current => self.is_halted && !self.failed.contains(&one.cluster),
            spec => spec == ChildSpec::Other,
        };
        let reverts = self.can_revert && waits && child.untouched;
        reverts.then_some(Move::Revert).or(child.stop.as_ref().map(|_| Move::Pause)).filter(|_| is_doubted)
    }
}

#[cfg(test)]
mod tests;
