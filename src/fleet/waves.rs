//! Which wave a release has reached, and what keeps it from the next.

use super::{FleetMember, clusters::ClusterState};
use crate::{
    api::{Approval, FleetSpec, Wave, selects},
    problem::{Problem, Result},
    store::WaveProgress,
};
use derive_more::Display;
use jiff::Timestamp;
use std::{collections::BTreeSet, time::Duration};

/// The name of the last wave, which has the clusters that no other matches. No declared wave can have it.
const REST: &str = "(rest)";

#[derive(Clone)]
pub struct WaveRules {
    pub name: String,
    pub max_concurrent: usize,
    pub soak: Duration,
    pub is_manual: bool,
    pub is_approved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Display)]
pub enum WaveState {
    Empty,
    /// An earlier wave has not passed.
    Waiting,
    AwaitingApproval,
    Rolling,
    Halted,
    /// Until then.
    #[display("Soaking")]
    Soaking(Timestamp),
    Passed,
}

impl WaveState {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Rolling | Self::Soaking(_) | Self::Passed)
    }

    pub fn soaks_until(self) -> Option<Timestamp> {
        if let Self::Soaking(end) = self { Some(end) } else { None }
    }
}

/// The declared waves and then the rest, with the approvals that `release` has.
pub fn of(spec: &FleetSpec, release: &str) -> Result<Vec<WaveRules>> {
    let size =
        |own: Option<i32>| own.or(spec.rollout.as_ref()?.max_concurrent).map(|size| size.unsigned_abs() as usize);
    let last_approved = match spec.approved_wave.as_str() {
        _ if spec.approved_release != release => None,
        "" => Some(usize::MAX),
        name => spec.waves().iter().position(|wave| wave.name == name),
    };
    let (mut waves, mut names) = (Vec::new(), BTreeSet::new());
    for (index, wave) in spec.waves().iter().enumerate() {
        let invalid = |why: String| Problem::invalid(format!("rollout.waves[{index}]: {why}"));
        selects(Some(&wave.selector), None).map_err(invalid)?;
        if !names.insert(&wave.name) {
            return Err(invalid(format!("another wave is named {}", wave.name)));
        }
        let soak = wave.soak.as_deref().map(humantime::parse_duration).transpose();
        waves.push(WaveRules {
            name: wave.name.clone(),
            max_concurrent: size(wave.max_concurrent).unwrap_or(1),
            soak: soak.map_err(|error| invalid(format!("soak: {error}")))?.unwrap_or_default(),
            is_manual: wave.approval == Approval::Manual,
            is_approved: wave.approval == Approval::Automatic || last_approved >= Some(index),
        });
    }
    let max_concurrent = size(None).unwrap_or(1);
    waves.push(WaveRules {
        name: REST.into(),
        max_concurrent,
        soak: Duration::ZERO,
        is_manual: false,
        is_approved: true,
    });
    Ok(waves)
}

/// The index of a cluster's wave.
pub fn index_of(spec: &FleetSpec, member: &FleetMember) -> usize {
    let matches = |wave: &Wave| selects(Some(&wave.selector), member.labels.as_ref()) == Ok(true);
    spec.waves().iter().position(matches).unwrap_or(spec.waves().len())
}

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    /// When this process began to watch the fleet.
    pub watched_since: Timestamp,
}

/// After a restart, the installations' status may be out of date for this long, so no soak ends sooner.
const CATCHING_UP: Duration = Duration::from_secs(15);

/// Brings `progress` up to date, and returns the state of each wave. `is_good` says that the release has passed them all before.
pub fn evaluate(
    waves: &[WaveRules],
    clusters: &[ClusterState],
    progress: &mut WaveProgress,
    is_good: bool,
    clock: Clock,
) -> Vec<WaveState> {
    let placed = || clusters.iter().filter(|one| one.placed);
    let blamed = placed().filter(|one| one.has_failed() || progress.failed.contains(&one.cluster) && !one.is_done());
    progress.failed = blamed.map(|one| one.cluster.clone()).collect();
    let last = placed().map(|one| one.wave).max();
    let (mut states, mut is_reached, ready_since) = (Vec::new(), true, progress.ready_since.take());
    for (index, wave) in waves.iter().enumerate() {
        let members = Vec::from_iter(placed().filter(|one| one.wave == index));
        let is_settled =
            |one: &&ClusterState| one.is_done() || one.spec_error.is_some() || last == Some(index) && one.is_away();
        // Clusters that are away prove nothing, but need not prove what an earlier wave has.
        let is_spared =
            last == Some(index) && states.contains(&WaveState::Passed) && members.iter().any(|one| one.is_away());
        let is_ready = (is_spared || members.iter().any(|one| one.is_done())) && members.iter().all(is_settled);
        // Whatever keeps the release from a cluster may end, so the wave has not passed while that needs an approval.
        let needs_approval = !is_good && !wave.is_approved && members.iter().any(|one| one.current().is_none());
        if needs_approval {
            progress.passed.remove(&wave.name);
        }
        let has_passed = is_good || progress.passed.contains(&wave.name);
        let state = match () {
            () if members.is_empty() => WaveState::Empty,
            () if members.iter().any(|one| progress.failed.contains(&one.cluster)) => WaveState::Halted,
            () if has_passed && is_ready => WaveState::Passed,
            () if !is_reached => WaveState::Waiting,
            () if needs_approval => WaveState::AwaitingApproval,
            () if !is_ready => WaveState::Rolling,
            () if !progress.failed.is_empty() => WaveState::Halted,
            () => soak(wave, &members, ready_since, progress, clock),
        };
        // A wave that has passed holds up the next only while one of its clusters is catching up.
        let is_catching_up = members.iter().any(|one| !one.is_done() && !one.is_away() && one.spec_error.is_none());
        is_reached &= matches!(state, WaveState::Empty | WaveState::Passed) || has_passed && !is_catching_up;
        states.push(state);
    }
    states
}

fn soak(
    wave: &WaveRules,
    members: &[&ClusterState],
    ready_since: Option<Timestamp>,
    progress: &mut WaveProgress,
    clock: Clock,
) -> WaveState {
    // A cluster may have been in trouble for a moment between two looks.
    let recovered = members.iter().filter_map(|one| one.child.as_ref()?.ready_since).max();
    let since = ready_since.unwrap_or(clock.now).max(recovered.unwrap_or_default());
    let after = |start: Timestamp, length: Duration| start.checked_add(length).unwrap_or(Timestamp::MAX);
    let end = after(since, wave.soak).max(after(clock.watched_since, wave.soak.min(CATCHING_UP)));
    if wave.soak.is_zero() || end <= clock.now {
        progress.passed.insert(wave.name.clone());
        return WaveState::Passed;
    }
    progress.ready_since = Some(since);
    WaveState::Soaking(end)
}

/// Whether the release has now passed every wave.
pub fn is_through(waves: &[WaveRules], states: &[WaveState], progress: &WaveProgress) -> bool {
    let mut used = waves.iter().zip(states).filter(|(_, state)| **state != WaveState::Empty).peekable();
    used.peek().is_some() && progress.failed.is_empty() && used.all(|(wave, _)| progress.passed.contains(&wave.name))
}
