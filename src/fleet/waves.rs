//! Which wave a release has reached, and what keeps it from the next.

use super::{FleetMember, clusters::ClusterState};
use crate::{
    api::{Approval, FleetSpec, Wave, selects, share_of},
    manifest::Digest,
    problem::{Problem, Result},
    store::WaveProgress,
};
use derive_more::Display;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

/// The name of the last wave, which has the clusters that no other matches. No declared wave can have it.
const REST: &str = "(rest)";

#[derive(Clone)]
pub struct WaveRules {
    pub name: String,
    pub max_concurrent: usize,
    pub max_failures: FailureLimit,
    pub soak: Duration,
    pub is_manual: bool,
    pub is_approved: bool,
}

/// How many clusters may fail without halting the rollout.
#[derive(Clone, Default)]
pub enum FailureLimit {
    #[default]
    None,
    /// Of this wave's clusters.
    Own(IntOrString),
    /// Of all placed clusters. The waves that have this limit share it.
    Shared(IntOrString),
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
pub fn of(spec: &FleetSpec, release: Option<Digest>) -> Result<Vec<WaveRules>> {
    let size =
        |own: Option<i32>| own.or(spec.rollout.as_ref()?.max_concurrent).map(|size| size.unsigned_abs() as usize);
    let last_approved = match spec.approved_wave.as_str() {
        _ if release.is_none_or(|release| !release.is_named_by(&spec.approved_release)) => None,
        "" => Some(usize::MAX),
        name => spec.waves().iter().position(|wave| wave.name == name),
    };
    let shared = spec.rollout.as_ref().and_then(|rollout| rollout.max_failures.clone());
    let shared = shared.map(FailureLimit::Shared).unwrap_or_default();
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
            max_failures: wave.max_failures.clone().map_or(shared.clone(), FailureLimit::Own),
            soak: soak.map_err(|error| invalid(format!("soak: {error}")))?.unwrap_or_default(),
            is_manual: wave.approval == Approval::Manual,
            is_approved: wave.approval == Approval::Automatic || last_approved >= Some(index),
        });
    }
    let max_concurrent = size(None).unwrap_or(1);
    waves.push(WaveRules {
        name: REST.into(),
        max_concurrent,
        max_failures: shared,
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

/// Whether more clusters have failed than may. Of several waves, the first that has clusters allows none, and no wave
/// allows all of its clusters that can take part.
pub fn is_halted(waves: &[WaveRules], clusters: &[ClusterState], failed: &BTreeSet<String>) -> bool {
    let placed = || clusters.iter().filter(|one| one.placed);
    let size = |wave: usize| placed().filter(|one| one.wave == wave).count();
    let is_hope = |one: &ClusterState| !failed.contains(&one.cluster) && !one.is_away() && one.spec_error.is_none();
    let first = placed().map(|one| one.wave).min().filter(|_| waves.len() > 1);
    let mut failures = BTreeMap::new();
    placed().filter(|one| failed.contains(&one.cluster)).for_each(|one| *failures.entry(one.wave).or_insert(0) += 1);
    let mut shared = 0;
    failures.into_iter().any(|(index, count)| match waves.get(index).map(|wave| &wave.max_failures) {
        _ if first == Some(index) || !placed().any(|one| one.wave == index && is_hope(one)) => true,
        Some(FailureLimit::Own(limit)) => count > share_of(limit, size(index)),
        Some(FailureLimit::Shared(limit)) => {
            shared += count;
            shared > share_of(limit, placed().count())
        }
        Some(FailureLimit::None) | None => true,
    })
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
    let (failed, last) = (progress.failed.clone(), placed().map(|one| one.wave).max());
    let is_halted = is_halted(waves, clusters, &failed);
    let is_excused = |one: &ClusterState| one.spec_error.is_some() || !is_halted && failed.contains(&one.cluster);
    let (mut states, mut is_reached, ready_since) = (Vec::new(), true, progress.ready_since.take());
    for (index, wave) in waves.iter().enumerate() {
        let members = Vec::from_iter(placed().filter(|one| one.wave == index));
        let is_settled = |one: &&ClusterState| one.is_done() || is_excused(one) || last == Some(index) && one.is_away();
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
            () if is_halted && members.iter().any(|one| failed.contains(&one.cluster)) => WaveState::Halted,
            () if has_passed && is_ready => WaveState::Passed,
            () if !is_reached => WaveState::Waiting,
            () if needs_approval => WaveState::AwaitingApproval,
            () if !is_ready => WaveState::Rolling,
            () if is_halted => WaveState::Halted,
            () => soak(wave, &members, ready_since, progress, clock),
        };
        // A wave that has passed holds up the next only while one of its clusters is catching up.
        let is_catching_up = members.iter().any(|one| !one.is_done() && !one.is_away() && !is_excused(one));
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
    used.peek().is_some()
        && !states.contains(&WaveState::Halted)
        && used.all(|(wave, _)| progress.passed.contains(&wave.name))
}
