//! Which wave a release has reached, and what keeps it from the next.

use super::{Member, rollout::Slot};
use crate::{
    api::{Approval, FleetSpec, selects},
    problem::{Problem, Result},
    store::Advance,
};
use jiff::Timestamp;
use std::{collections::BTreeSet, fmt, time::Duration};

/// The name of the last wave, which has the clusters that no other matches. No declared wave can have it.
const REST: &str = "(rest)";

pub struct Wave {
    pub name: String,
    pub max_concurrent: usize,
    pub soak: Duration,
    pub is_approved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Empty,
    /// An earlier wave has not passed.
    Waiting,
    AwaitingApproval,
    Rolling,
    Halted,
    /// Until then.
    Soaking(Timestamp),
    Passed,
}

impl Stage {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Rolling | Self::Soaking(_) | Self::Passed)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Soaking(_) = self { f.write_str("Soaking") } else { fmt::Debug::fmt(self, f) }
    }
}

/// The declared waves and then the rest, with the approvals that `release` has.
pub fn of(spec: &FleetSpec, release: &str) -> Result<Vec<Wave>> {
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
        waves.push(Wave {
            name: wave.name.clone(),
            max_concurrent: size(wave.max_concurrent).unwrap_or(1),
            soak: soak.map_err(|error| invalid(format!("soak: {error}")))?.unwrap_or_default(),
            is_approved: wave.approval == Approval::Automatic || last_approved >= Some(index),
        });
    }
    waves.push(Wave {
        name: REST.into(),
        max_concurrent: size(None).unwrap_or(1),
        soak: Duration::ZERO,
        is_approved: true,
    });
    Ok(waves)
}

/// The index of a cluster's wave.
pub fn place_of(spec: &FleetSpec, member: &Member) -> usize {
    let waves = spec.waves();
    waves
        .iter()
        .position(|wave| selects(Some(&wave.selector), member.labels.as_ref()) == Ok(true))
        .unwrap_or(waves.len())
}

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    /// When this process began to watch the fleet.
    pub watched_since: Timestamp,
}

/// After a restart, the installations' status may be out of date for this long, so no soak ends sooner.
const CATCHING_UP: Duration = Duration::from_secs(15);

/// Brings `advance` up to date, and returns the stage of each wave. `is_good` says that the release has passed them all before.
pub fn survey(waves: &[Wave], slots: &[Slot], advance: &mut Advance, is_good: bool, clock: Clock) -> Vec<Stage> {
    note_failures(slots, advance);
    let last = slots.iter().filter(|slot| slot.placed).map(|slot| slot.wave).max();
    let (mut stages, mut is_reached, ready_since) = (Vec::new(), true, advance.ready_since.take());
    for (index, wave) in waves.iter().enumerate() {
        let members = Vec::from_iter(slots.iter().filter(|slot| slot.placed && slot.wave == index));
        let is_settled = |slot: &&Slot| slot.is_done() || slot.flaw.is_some() || last == Some(index) && slot.is_away();
        // Clusters that are away prove nothing, but need not prove what an earlier wave has.
        let is_spared =
            last == Some(index) && stages.contains(&Stage::Passed) && members.iter().any(|slot| slot.is_away());
        let is_ready = (is_spared || members.iter().any(|slot| slot.is_done())) && members.iter().all(is_settled);
        // Whatever keeps the release from a cluster may end, so the wave has not passed while that needs an approval.
        let needs_approval = !is_good && !wave.is_approved && members.iter().any(|slot| slot.current().is_none());
        if needs_approval {
            advance.passed.remove(&wave.name);
        }
        let has_passed = is_good || advance.passed.contains(&wave.name);
        let stage = match () {
            () if members.is_empty() => Stage::Empty,
            () if members.iter().any(|slot| advance.failed.contains(&slot.cluster)) => Stage::Halted,
            () if has_passed && is_ready => Stage::Passed,
            () if !is_reached => Stage::Waiting,
            () if needs_approval => Stage::AwaitingApproval,
            () if !is_ready => Stage::Rolling,
            () if !advance.failed.is_empty() => Stage::Halted,
            () => soak(wave, &members, ready_since, advance, clock),
        };
        // A wave that has passed holds up the next only while one of its clusters is catching up.
        let is_catching_up = members.iter().any(|slot| !slot.is_done() && !slot.is_away() && slot.flaw.is_none());
        is_reached &= matches!(stage, Stage::Empty | Stage::Passed) || has_passed && !is_catching_up;
        stages.push(stage);
    }
    stages
}

fn note_failures(slots: &[Slot], advance: &mut Advance) {
    let is_to_blame = |slot: &&Slot| slot.has_failed() || advance.failed.contains(&slot.cluster) && !slot.is_done();
    advance.failed =
        slots.iter().filter(|slot| slot.placed).filter(is_to_blame).map(|slot| slot.cluster.clone()).collect();
}

fn soak(wave: &Wave, members: &[&Slot], ready_since: Option<Timestamp>, advance: &mut Advance, clock: Clock) -> Stage {
    // A cluster may have been in trouble for a moment between two looks.
    let recovered = members.iter().filter_map(|slot| slot.child.as_ref()?.ready_since).max();
    let since = ready_since.unwrap_or(clock.now).max(recovered.unwrap_or_default());
    let after = |start: Timestamp, length: Duration| start.checked_add(length).unwrap_or(Timestamp::MAX);
    let end = after(since, wave.soak).max(after(clock.watched_since, wave.soak.min(CATCHING_UP)));
    if wave.soak.is_zero() || end <= clock.now {
        advance.passed.insert(wave.name.clone());
        return Stage::Passed;
    }
    advance.ready_since = Some(since);
    Stage::Soaking(end)
}

/// Whether the release has now passed every wave.
pub fn is_through(waves: &[Wave], stages: &[Stage], advance: &Advance) -> bool {
    let mut used = waves.iter().zip(stages).filter(|(_, stage)| **stage != Stage::Empty).peekable();
    used.peek().is_some() && advance.failed.is_empty() && used.all(|(wave, _)| advance.passed.contains(&wave.name))
}
