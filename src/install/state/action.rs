//! The life cycle, decided in one place. The controller performs each action and asks again, up to `Rest`. `windlass plan`
//! asks the same way, and prints the first action that would write.

use super::{
    facts::{Candidacy, Departure, Facts, RecordState, Track, Try},
    hooks,
    transitions::abandonment,
    verdict::{Verdict, verdict},
};
use crate::{
    api::{InstallationSpec, OnFailure, Reason},
    apply::Entry,
    manifest::RevisionId,
    problem::{Problem, clip},
    store::{Abandoned, FailureKind, Inventory},
};
use jiff::Timestamp;

#[derive(Debug, PartialEq)]
pub enum Action {
    /// Let go of all jobs and watches, and write nothing.
    Suspend,
    /// Read the inventory.
    Open,
    /// Compare the inventory with the objects that carry the installation's label.
    Recover,
    /// Make all that had failed due again.
    Retry,
    Uninstall(Departure),
    /// Go on with the hooks that run, and tell whether one is still at work.
    FinishHooks,
    /// Find what the spec asks for, as far as that takes no fetching.
    Resolve,
    /// Delete the installation.
    Retire,
    /// Make this stored revision the fallback's candidate.
    RollBack(RevisionId),
    Build(Track),
    Check(Track),
    /// Record that the spec asks for no new revision.
    Settle,
    Hold(Track, Verdict),
    Begin(Track),
    /// Take the rollout as far as it goes.
    Continue,
    Repair(Extent),
    /// Give the current revision up.
    Abandon(Abandoned),
    /// Report, and sleep until something changes.
    Rest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Whole,
    /// The objects that a rollout leaves as they are, or has written already.
    Written,
}

pub fn next_action(spec: &InstallationSpec, inventory: &Inventory, facts: &Facts, now: Timestamp) -> Action {
    let action = match (facts.departure, facts.record) {
        (None, _) if spec.suspend => Some(Action::Suspend),
        (_, RecordState::Unread) => Some(Action::Open),
        (_, RecordState::Suspect) => Some(Action::Recover),
        _ if facts.retry.is_some() && facts.retry != inventory.retried => Some(Action::Retry),
        (Some(departure), _) => uninstall(spec, inventory, facts, departure, now),
        (None, _) => change_revision(spec, inventory, facts, now).or_else(|| keep_current(spec, inventory, facts, now)),
    };
    action.unwrap_or(Action::Rest)
}

/// The stored revision to begin: the way back, while the current one or the spec's stands given up, or the current one
/// itself, whose check renews the certificates that are due.
pub fn fallback(spec: &InstallationSpec, inventory: &Inventory, facts: &Facts, now: Timestamp) -> Option<RevisionId> {
    let mut ids = inventory.revision().into_iter().chain(facts.wanted.settled());
    let is_given_up = ids.any(|id| abandonment(inventory, spec, id).is_some());
    let is_due = inventory.renew_at().is_some_and(|due| due <= now) && !facts.wanted.is_on_its_way();
    inventory.last_applied.filter(|id| if Some(*id) == inventory.revision() { is_due } else { is_given_up })
}

fn change_revision(spec: &InstallationSpec, inventory: &Inventory, facts: &Facts, now: Timestamp) -> Option<Action> {
    let fallback = fallback(spec, inventory, facts, now);
    let may_change =
        facts.is_stale || facts.wanted.is_on_its_way() || fallback.is_some() && facts.fallback.is_on_its_way();
    // A migration that is cut off halfway may lose data, so no other revision passes a hook that is at work.
    if may_change && inventory.hooks_under_way().is_some() {
        match facts.hooks {
            Try::Untried => return Some(Action::FinishHooks),
            Try::Stopped(_) if facts.steps == Try::Untried && hooks::may_await_resources(inventory) => {
                return Some(Action::Continue);
            }
            Try::Stopped(_) => return Some(Action::Rest),
            Try::Done => {}
        }
    }
    let needs_no_rollout = |id| {
        inventory.revision() == Some(id)
            || inventory.last_applied.is_some() && abandonment(inventory, spec, id).is_some()
    };
    let advance = |track| match &facts[track] {
        Candidacy::Unbuilt(_) => Some(Action::Build(track)),
        Candidacy::Built(_) => Some(Action::Check(track)),
        Candidacy::Checked(candidate, review) => match verdict(spec, inventory, candidate.route, review, now) {
            Verdict::Begin => Some(Action::Begin(track)),
            verdict => Some(Action::Hold(track, verdict)),
        },
        Candidacy::Failed(problem) => Some(Action::Hold(track, Verdict::Refuse(problem.clone()))),
        _ => None,
    };
    let wanted = match &facts.wanted {
        _ if facts.is_stale => Some(Action::Resolve),
        Candidacy::Unknown => Some(Action::Resolve),
        Candidacy::Unneeded => Some(Action::Retire),
        Candidacy::Unbuilt(Some(known)) | Candidacy::Built(known) if needs_no_rollout(known.id) => Some(Action::Settle),
        _ => advance(Track::Wanted),
    };
    wanted.or_else(|| match (fallback?, &facts.fallback) {
        (id, Candidacy::Unknown) => Some(Action::RollBack(id)),
        _ => advance(Track::Fallback),
    })
}

fn keep_current(spec: &InstallationSpec, inventory: &Inventory, facts: &Facts, now: Timestamp) -> Option<Action> {
    inventory.current.as_ref()?;
    if inventory.is_complete() {
        // Only a repair looks at whether the objects of a CRD that was left behind can be read.
        let is_due = facts.steps == Try::Untried || inventory.entries.iter().any(Entry::is_left_behind);
        return (is_due && facts.repair == Try::Untried).then_some(Action::Repair(Extent::Whole));
    }
    // A check compares its revision with the cluster, so the rollout must not change that meanwhile.
    let is_paused = matches!(facts.wanted, Candidacy::Checking)
        || matches!(facts.fallback, Candidacy::Checking) && fallback(spec, inventory, facts, now).is_some();
    match (&facts.steps, &facts.repair) {
        (Try::Untried, _) if !is_paused => Some(Action::Continue),
        // A hook may scale down, patch or replace the revision's objects.
        (_, Try::Untried) if inventory.hooks_under_way().is_none() => Some(Action::Repair(Extent::Written)),
        (steps, _) => failure(spec, inventory, facts, steps.problem()?, now).map(Action::Abandon),
    }
}

/// Gives up a revision that has timed out, or whose hook or check has failed, if the spec asks for that and there is a way back.
/// One that its first hooks have stopped always gives way, so that what still runs is repaired again.
fn failure(
    spec: &InstallationSpec,
    inventory: &Inventory,
    facts: &Facts,
    problem: &Problem,
    now: Timestamp,
) -> Option<Abandoned> {
    let (revision, rollout) = inventory.revision().zip(inventory.rollout())?;
    let (key, is_overdue) = (hooks::retry_key(spec), inventory.is_overdue(spec.timeout(), now));
    let is_outdated = inventory.rollout_failure().is_some_and(|(_, failure)| failure.retry_key != key);
    let kind = match (problem.reason, spec.on_failure) {
        // The spec that is being built may have that hook run again.
        _ if facts.wanted.is_on_its_way() && is_outdated => return None,
        (reason, OnFailure::Rollback) if reason.is_final() => FailureKind::Hook(key),
        (Reason::HookFailed, OnFailure::Stay) if rollout.follows_complete && inventory.awaits_first_hooks() => {
            FailureKind::Stopped(key)
        }
        (Reason::UnsafeCRDChange | Reason::InvalidManifest, OnFailure::Rollback) if is_overdue => FailureKind::Timeout,
        (reason, OnFailure::Rollback) if is_overdue && reason.times_out() => FailureKind::Timeout,
        _ => return None,
    };
    let is_new =
        inventory.last_applied.is_some_and(|id| id != revision) && abandonment(inventory, spec, revision).is_none();
    is_new.then(|| Abandoned { revision, cause: clip(&problem.message, 2000), kind })
}

fn uninstall(
    spec: &InstallationSpec,
    inventory: &Inventory,
    facts: &Facts,
    departure: Departure,
    now: Timestamp,
) -> Option<Action> {
    if facts.steps == Try::Untried {
        return Some(Action::Uninstall(departure));
    }
    // What is still declared stays under repair: finalizers need their controller.
    let declares = inventory.current.is_some() && inventory.declared().next().is_some();
    let is_paused = spec.suspend || hooks::pauses_repair(inventory, facts.steps.problem()?.reason, now);
    let extent = if inventory.awaits_first_hooks() { Extent::Written } else { Extent::Whole };
    (declares && !is_paused && facts.repair == Try::Untried).then_some(Action::Repair(extent))
}
