//! Whether a fleet is Ready, and if not, why.

use super::{
    clusters::{Child, ClusterState},
    rollout::RolloutState,
    waves::WaveState,
};
use crate::{
    api::{Phase, Reason},
    problem::{Problem, some_of},
};

pub struct Readiness {
    pub phase: Phase,
    pub state: Problem,
    /// What a person can do about it.
    pub step: Option<String>,
}

impl RolloutState {
    /// Why a cluster is not Ready on the release. `None` if it is.
    pub fn trouble(&self, one: &ClusterState) -> Option<String> {
        let has_failed_before = self.failed.contains(&one.cluster) && !one.has_failed();
        let wait = match self.states.get(one.wave) {
            _ if self.is_halted => "the rollout is halted",
            Some(WaveState::AwaitingApproval) => "its wave waits for approval",
            Some(WaveState::Waiting) => "waiting for its wave",
            _ => "waiting for its turn",
        };
        Some(match (&one.child, &one.spec_error, &one.other_fleet) {
            _ if one.is_done() => return None,
            (Some(child), ..) if one.is_unplaced() => {
                format!("it is no longer placed, and stays as it is until `windlass uninstall {}`", child.name)
            }
            (_, Some(spec_error), _) => spec_error.clone(),
            (.., Some(fleet)) if one.placed => {
                format!("fleet {fleet} has it, and is to hand it over; to run a chart twice, set releaseName")
            }
            (.., Some(fleet)) => {
                format!("fleet {fleet} is placed there too, and may take it over; see `windlass status {fleet}`")
            }
            (None, ..) => wait.into(),
            (Some(child), ..) => match child.phase {
                Some(Phase::Ready) if !child.is_current() => wait.into(),
                Some(Phase::Ready) if child.held_back => "a pin holds back the template".into(),
                Some(Phase::Ready) | None => "starting".into(),
                Some(_) if has_failed_before => {
                    format!("it has failed on this release, and now says: {}", child.message)
                }
                Some(_) => child.message.clone(),
            },
        })
    }

    /// Those that have the release come first.
    fn described(&self, keep: impl Fn(&ClusterState) -> bool) -> Option<String> {
        let mut kept = Vec::from_iter(self.clusters.iter().filter(|one| keep(one)));
        kept.sort_by_key(|one| (one.wave, one.current().is_none()));
        let lines = kept.into_iter().filter_map(|one| Some(format!("{}: {}", one.cluster, self.trouble(one)?)));
        Some(some_of(lines, 5, "; ")).filter(|text| !text.is_empty())
    }

    pub fn leaving(&self) -> Readiness {
        let state = Problem::new(Reason::Progressing, self.described(|_| true).unwrap_or_default());
        Readiness { phase: Phase::Terminating, state, step: self.look_at(waits) }
    }

    pub fn readiness(&self, fleet: &str) -> Readiness {
        let of = |phase, reason, message: String, step| Readiness { phase, state: Problem::new(reason, message), step };
        let any = |keep: &dyn Fn(&Child) -> bool| {
            self.clusters.iter().filter(|one| !one.is_unplaced()).filter_map(|one| one.child.as_ref()).any(keep)
        };
        let in_phase = |phase: Phase| any(&|child| child.is_current() && child.phase == Some(phase));
        let unfinished =
            self.described(|one| one.spec_error.is_none() && !one.is_unplaced() && !self.failed.contains(&one.cluster));
        let failures = self.described(|one| self.failed.contains(&one.cluster));
        if let Some(failures) = failures.clone().filter(|_| self.is_halted || unfinished.is_none()) {
            let phase = if self.is_halted && in_phase(Phase::Failed) { Phase::Failed } else { Phase::Degraded };
            let reason = if self.is_halted { Reason::RolloutHalted } else { Reason::ClustersFailed };
            let back =
                if self.can_revert { format!("; to go back, run `windlass rollback {fleet}`") } else { String::new() };
            let is_pinned = |one: &ClusterState| one.current().is_some_and(|child| child.held_back);
            let step = match self.clusters.iter().any(is_pinned) {
                true => Some(format!("once the release is mended, run `windlass unpin {fleet}`")),
                false => self.look_at(|one| self.failed.contains(&one.cluster)),
            };
            return of(phase, reason, failures, step.map(|step| step + &back));
        }
        let so_far = failures.map(|failures| format!("; it has failed on {failures}")).unwrap_or_default();
        let gate = self.waves.iter().zip(&self.states).find_map(|(wave, state)| match state {
            WaveState::AwaitingApproval => Some((*state, format!("wave {} waits for approval{so_far}", wave.name))),
            WaveState::Soaking(end) => Some((*state, format!("wave {} soaks until {end:.0}{so_far}", wave.name))),
            _ => None,
        });
        let has_only_errors =
            |index: usize| self.clusters.iter().all(|one| one.wave != index || one.spec_error.is_some());
        let is_stuck =
            self.states.iter().enumerate().any(|(index, state)| *state == WaveState::Rolling && has_only_errors(index));
        let errors = self.described(|one| one.spec_error.is_some());
        if let Some(errors) = errors.filter(|_| is_stuck || unfinished.is_none()) {
            let step =
                format!("provide what is missing, or correct the fleet with `kubectl edit fleetinstallation {fleet}`");
            return of(Phase::Failed, Reason::InvalidManifest, errors, Some(step));
        }
        let Some(unfinished) = unfinished else {
            let soak = gate.map(|(_, soak)| format!("; {soak}")).unwrap_or_default();
            let unplaced =
                self.described(ClusterState::is_unplaced).map(|text| format!("; {text}")).unwrap_or_default();
            let message = match self.clusters.iter().filter(|one| one.placed).count() {
                1 => format!("1 cluster is Ready{soak}{unplaced}"),
                count => format!("{count} clusters are Ready{soak}{unplaced}"),
            };
            return of(Phase::Ready, Reason::Installed, message, None);
        };
        let is_upgrade =
            self.clusters.iter().any(|one| !one.is_done() && one.child.as_ref().is_some_and(|child| child.installed));
        let busy = if is_upgrade { Phase::Upgrading } else { Phase::Installing };
        let is_moving = self.clusters.iter().any(|one| !one.is_done() && !waits(one) && one.current().is_some());
        let (phase, reason) = match gate {
            Some((WaveState::AwaitingApproval, wait)) => {
                let step = format!("read `windlass plan -f FILE`, then run `windlass approve {fleet}`");
                return of(Phase::AwaitingApproval, Reason::ApprovalRequired, wait, Some(step));
            }
            Some((_, soak)) => return of(busy, Reason::Progressing, soak, None),
            None if any(&|child| child.unreachable) => (Phase::Pending, Reason::ClusterUnreachable),
            None if in_phase(Phase::AwaitingApproval) => (Phase::AwaitingApproval, Reason::ApprovalRequired),
            None if in_phase(Phase::Suspended) => (Phase::Suspended, Reason::Suspended),
            None if !is_moving && any(&|child| child.is_current() && child.awaits_window) => {
                (Phase::Pending, Reason::OutsideWindow)
            }
            None => (busy, Reason::Progressing),
        };
        of(phase, reason, self.described(|_| true).unwrap_or(unfinished), self.look_at(waits))
    }

    fn look_at(&self, keep: impl Fn(&ClusterState) -> bool) -> Option<String> {
        let child = self.clusters.iter().filter(|one| keep(one)).find_map(|one| one.child.as_ref());
        child.map(|child| format!("run `windlass status {}`", child.name))
    }
}

fn waits(one: &ClusterState) -> bool {
    let phase = one.child.as_ref().and_then(|child| child.phase);
    matches!(phase, Some(Phase::Pending | Phase::AwaitingApproval | Phase::Suspended | Phase::Terminating))
}
