//! Which of a fleet's installations to create, update and delete now.

use super::waves::{Stage, Wave};
use crate::api::Phase;
use jiff::Timestamp;
use std::collections::BTreeSet;

/// A cluster that is placed, has an installation, or both.
#[derive(Clone, Debug, Default)]
pub struct Slot {
    pub cluster: String,
    pub placed: bool,
    /// The index of its wave.
    pub wave: usize,
    /// Why the release gives it no spec.
    pub flaw: Option<String>,
    /// The fleet that it is moving from or to. Nothing is created or deleted meanwhile.
    pub partner: Option<String>,
    pub child: Option<Child>,
}

#[derive(Clone, Debug, Default)]
pub struct Child {
    pub name: String,
    pub suspension: Suspension,
    pub spec: Given,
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
pub enum Given {
    Current,
    /// The same, but as release 0.1.0 wrote it, which names no release.
    Unbound,
    /// That of the last good release.
    Good,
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
    Advance,
    /// The same with the last good release.
    Retreat,
    /// Tells one that is leaving how to leave, and nothing else of the template.
    Brief,
    Delete,
}

/// How freely the release may spread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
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

impl Child {
    pub fn is_current(&self) -> bool {
        matches!(self.spec, Given::Current | Given::Unbound)
    }
}

impl Slot {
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
pub fn suspensions(slots: &[Slot]) -> Vec<(&str, Move)> {
    each_with(slots, Suspension::None, Move::Suspend)
}

fn each_with(slots: &[Slot], suspension: Suspension, step: Move) -> Vec<(&str, Move)> {
    // One that is on its way out stays suspended, so that nothing is repaired or upgraded before it goes.
    let slots = slots.iter().filter(|slot| slot.placed || step == Move::Suspend);
    let due = slots.filter(|slot| slot.child.as_ref().is_some_and(|child| child.suspension == suspension));
    due.map(|slot| (slot.cluster.as_str(), step)).collect()
}

pub struct Rollout<'r> {
    pub slots: &'r [Slot],
    pub waves: &'r [Wave],
    pub stages: &'r [Stage],
    /// The clusters that halt it.
    pub failed: &'r BTreeSet<String>,
    pub pace: Pace,
    /// There is a last good release, other than this one.
    pub has_retreat: bool,
}

impl<'r> Rollout<'r> {
    pub fn moves(&self) -> Vec<(&'r str, Move)> {
        let (mut places, mut waiting) = (self.places(), Vec::from_iter(self.slots));
        // A cluster that the last release broke is the first to get the next one.
        waiting.sort_by_key(|slot| slot.child.as_ref().is_none_or(|child| child.phase == Some(Phase::Ready)));
        let decided = waiting.into_iter().map(|slot| Some((slot.cluster.as_str(), self.decide(slot, &mut places)?)));
        let (moves, resumptions) =
            (Vec::from_iter(decided.flatten()), each_with(self.slots, Suspension::WithFleet, Move::Resume));
        // A suspension hides a failure, so the rollout goes on only once all have been resumed. A pin must be there before that.
        let is_returning = self.pace == Pace::Pinned && moves.iter().any(|(_, step)| *step == Move::Advance);
        if resumptions.is_empty() || is_returning { moves } else { resumptions }
    }

    /// How many more clusters of each wave may be given the release.
    fn places(&self) -> Vec<usize> {
        let is_resuming =
            self.slots.iter().any(|slot| slot.placed && slot.child.as_ref().is_some_and(|child| child.resuming));
        let free = |(index, (wave, stage)): (usize, (&Wave, &Stage))| {
            let taken = self.slots.iter().filter(|slot| slot.wave == index && self.takes_a_place(slot)).count();
            if stage.is_open() && self.failed.is_empty() && !is_resuming {
                wave.max_concurrent.saturating_sub(taken)
            } else {
                0
            }
        };
        self.waves.iter().zip(self.stages).enumerate().map(free).collect()
    }

    /// A release may be what has cut a cluster off. Only a fleet without waves lets no unreachable member delay another.
    fn takes_a_place(&self, slot: &Slot) -> bool {
        slot.current().is_some_and(|child| {
            let is_cut_off = child.installed && self.waves.len() > 1 && self.pace == Pace::Staged;
            (child.installed || self.pace == Pace::Staged)
                && (!child.unreachable || is_cut_off)
                && !matches!(child.phase, Some(Phase::Ready | Phase::Suspended))
        })
    }

    fn decide(&self, slot: &Slot, places: &mut [usize]) -> Option<Move> {
        let child = slot.child.as_ref();
        if let Some(child) = child.filter(|child| child.deleting || !slot.placed) {
            // A new deletion policy must reach it before, and during, its uninstall.
            let may_go = !child.deleting && slot.partner.is_none();
            return if child.is_current() { may_go.then_some(Move::Delete) } else { Some(Move::Brief) };
        }
        if slot.flaw.is_some() || child.is_none() && slot.partner.is_some() {
            return None;
        }
        let is_new = child.is_none_or(|child| !child.installed);
        let recall = child.is_some_and(|child| self.is_recalled(slot, child)).then_some(Move::Retreat);
        match child.map(|child| child.spec) {
            _ if self.pace == Pace::Stopped => recall,
            Some(Given::Unbound) => Some(Move::Advance),
            Some(Given::Current) => recall,
            _ if self.pace == Pace::Pinned || self.failed.contains(&slot.cluster) => Some(Move::Advance),
            _ if is_new && (self.pace == Pace::Proven || self.pace == Pace::First && self.failed.is_empty()) => {
                Some(Move::Advance)
            }
            // An unreachable one waits its turn when it returns, so that a halt holds for it too.
            _ if places[slot.wave] > 0 && child.is_none_or(|child| !child.unreachable) => {
                places[slot.wave] -= 1;
                Some(Move::Advance)
            }
            Some(Given::Good) => None,
            _ => recall.or((is_new && self.has_retreat).then_some(Move::Retreat)),
        }
    }

    /// One that waits with a halted or superseded release would go on when its window opens, or its approval comes.
    fn is_recalled(&self, slot: &Slot, child: &Child) -> bool {
        let waits = matches!(child.phase, Some(Phase::Pending | Phase::AwaitingApproval | Phase::Suspended));
        let is_doubted = match child.spec {
            Given::Current => !self.failed.is_empty() && !self.failed.contains(&slot.cluster),
            spec => spec == Given::Other,
        };
        self.has_retreat && is_doubted && waits && child.untouched
    }
}

#[cfg(test)]
mod tests;
