//! The revision's state machine: each function takes an inventory and returns the next one. Nothing here does I/O.
//!
//! docs/architecture.md draws the states.

pub mod clock;
pub mod recall;
pub mod retry;
mod verdict;

pub use verdict::{Verdict, bind_to_approval, verdict};

use super::{hooks::progress, review::Review};
use crate::{
    api::{Action, InstallationSpec, OnFailure, Outcome, Reason},
    apply::{Direction, Entry},
    manifest::{ChartRelease, Class, Injection, Moment, Package, Revision, RevisionId, Teardown},
    problem::{clip, some_of},
    resources::State,
    store::{Inventory, Past, Resolved, RolledBack, Rollout, ShownPlan, Waiting},
    version,
};
use jiff::Timestamp;
use verdict::destroys;

const HISTORY: usize = 5;

/// A revision that could become the current one.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub id: RevisionId,
    pub route: Route,
    /// What the sources resolved to.
    pub resolved: Option<Resolved>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// The spec renders to it.
    Forward,
    /// `pinRevision` names it.
    Pinned,
    /// It ran before the spec's revision failed.
    Fallback,
}

impl Route {
    /// Whether it leads to a stored revision.
    pub fn returns(self) -> bool {
        self != Self::Forward
    }

    pub fn direction(self) -> Direction {
        if self.returns() { Direction::Back } else { Direction::Forward }
    }
}

/// The revision to run: the candidate, unless that has been abandoned for the one before it.
pub fn target(inventory: &Inventory, spec: &InstallationSpec, candidate: Candidate) -> Candidate {
    match inventory.applied().filter(|_| abandonment(inventory, spec, candidate.id).is_some()) {
        Some(fallback) => Candidate { id: fallback.revision, route: Route::Fallback, ..candidate },
        None => candidate,
    }
}

/// Why a revision was given up, for as long as the spec lets that stand.
pub fn abandonment<'i>(inventory: &'i Inventory, spec: &InstallationSpec, id: RevisionId) -> Option<&'i RolledBack> {
    inventory.rolled_back.as_ref().filter(|failed| {
        failed.revision == id
            && (failed.stopped || spec.on_failure == OnFailure::Rollback)
            && failed.retry_key.is_none_or(|key| key == progress::retry_key(spec))
    })
}

/// The objects that stay although the revision would have them otherwise, as the end of a message.
pub fn remarks_on_kept(inventory: &Inventory) -> String {
    let list = |why: &str, fits: &dyn Fn(&Entry) -> bool| {
        let ids = some_of(
            inventory.entries.iter().filter(|entry| entry.kept && fits(entry)).map(|entry| &entry.id),
            10,
            ", ",
        );
        if ids.is_empty() { ids } else { format!("; {why}: {ids}") }
    };
    let is_crd = |entry: &Entry| entry.id.class() == Class::Crd;
    list("kept as they were, since they cannot go back", &|entry| entry.digest.is_some())
        + &list("no longer declared, but kept for their objects", &|entry| entry.digest.is_none() && is_crd(entry))
        + &list("no longer declared, but kept for such a CRD", &|entry| entry.digest.is_none() && !is_crd(entry))
}

/// What to report once a fallback runs in full.
pub fn rollback_report(inventory: &Inventory, target: &Candidate) -> Option<State> {
    let failed =
        inventory.rolled_back.as_ref().filter(|_| target.route == Route::Fallback && inventory.is_complete())?;
    if failed.stopped {
        let message = format!("revision {} is stopped and {} runs on: {}", failed.revision, target.id, failed.cause);
        return Some(State::new(Reason::HookFailed, message));
    }
    let message = format!(
        "revision {} failed and {} runs again{}. It failed with: {}",
        failed.revision,
        target.id,
        remarks_on_kept(inventory),
        failed.cause
    );
    Some(State::new(Reason::RolledBack, message))
}

/// Ignore `forceRevision` on a rollback: the objects may have changed since it was set.
pub fn is_forced(spec: &InstallationSpec, revision: RevisionId, returning: bool) -> bool {
    !returning && spec.force_revision.parse() == Ok(revision)
}

/// The version that status shows for what the spec renders to.
pub fn release_version(
    spec: &InstallationSpec,
    package: Option<&Package>,
    chart: Option<&ChartRelease>,
) -> Option<String> {
    let declared = spec.version.clone().filter(|_| spec.package().is_none());
    let named = spec.helm().map(|helm| helm.version.clone()).filter(|named| version::is_exact(named));
    declared.or(named).or(chart.map(|chart| chart.version.clone())).or(package.map(|package| package.version.clone()))
}

/// The spec has changed and the revision has not.
pub fn stay(inventory: &Inventory, spec: &InstallationSpec, candidate: &Candidate) -> Inventory {
    let mut next = Inventory {
        resolved: candidate.resolved.clone(),
        waiting: Waiting::default(),
        ..progress::retry(inventory, spec)
    };
    if let Some(running) = next.history.first_mut().filter(|_| !candidate.route.returns()) {
        running.version = release_version(spec, inventory.package(), inventory.chart_release());
    }
    next
}

/// A revision cannot begin. What it wants is recorded, so that other installations can agree with it.
pub fn record_wants(
    inventory: &Inventory,
    candidate: &Candidate,
    revision: &Revision,
    review: &Review,
    verdict: &Verdict,
) -> Inventory {
    let mut waiting = Waiting::default();
    let in_conflict = matches!(verdict, Verdict::Refuse(state) if state.reason == Reason::Conflict);
    let lacks_something = matches!(verdict, Verdict::Refuse(state) if state.reason == Reason::RequirementMissing);
    for old in inventory.declared() {
        match revision.get(&old.id) {
            Some(new) if old.digest != Some(new.digest) => waiting.wants.push((new.id.clone(), new.digest)),
            // Two installations that hand objects to each other would otherwise wait for ever.
            None if in_conflict => waiting.drops.push(old.id.clone()),
            // So would a release that has moved its CRDs into another, and needs new ones from there.
            None if lacks_something && old.id.class() == Class::Crd => waiting.drops.push(old.id.clone()),
            _ => {}
        }
    }
    waiting.shown = match verdict {
        Verdict::Unapproved(state) if state.reason == Reason::ApprovalRequired && inventory.version > 0 => {
            let destroys = review.entries.iter().filter(|entry| destroys(entry)).map(|entry| entry.id.clone());
            Some(ShownPlan { revision: revision.id, destroys: destroys.collect() })
        }
        _ => inventory.waiting.shown.clone().filter(|shown| shown.revision == revision.id),
    };
    if let Verdict::Refuse(_) = verdict {
        // A provider drops out of the solution once its API is served, but is needed all the same.
        waiting.solution = review.solution.iter().chain(&inventory.waiting.solution).cloned().collect();
        waiting.solution.sort_by(|a, b| a.name.cmp(&b.name));
        waiting.solution.dedup_by(|later, first| later.name == first.name);
    }
    let is_shown =
        verdict.state().is_some_and(|state| matches!(state.reason, Reason::ApprovalRequired | Reason::OutsideWindow));
    let is_stored = is_shown || inventory.waiting.stored == Some(revision.id);
    waiting.stored = Some(revision.id).filter(|_| is_stored && revision.chart.is_some() && !candidate.route.returns());
    let resolved = candidate.resolved.clone().filter(|_| inventory.version > 0 || waiting.stored.is_some());
    Inventory { waiting, resolved, ..inventory.clone() }
}

/// Lists a revision's objects. From here on it is what repair restores.
pub fn begin(
    inventory: &Inventory,
    candidate: &Candidate,
    revision: &Revision,
    review: &Review,
    now: Timestamp,
) -> Inventory {
    let (mut permissions, returning) = (review.permissions.lines(), candidate.route.returns());
    let omitted_rights = permissions.abridge();
    let (needs, package) = (revision.needs.clone(), revision.package.clone());
    let rollout = Rollout {
        revision: revision.id,
        started: now,
        attended: Some(now),
        complete: false,
        returning,
        follows_complete: inventory.is_complete(),
        needs,
        package,
        properties: revision.properties.as_str().into(),
        chart: revision.chart_release().cloned().map(Box::new),
        permissions,
        omitted_rights,
    };
    let mut next = Inventory {
        current: Some(rollout),
        resolved: candidate.resolved.clone(),
        waiting: Waiting::default(),
        rolled_back: inventory.rolled_back.clone().filter(|failed| returning && failed.revision != revision.id),
        dismantled: false,
        secrets: revision.chart.as_ref().map(|chart| chart.secrets.clone()).unwrap_or_default(),
        former_secrets: if inventory.is_complete() { &inventory.secrets } else { &inventory.former_secrets }.clone(),
        hook_runs: review.hook_runs.clone(),
        entries: review.entries.iter().map(|planned| caught_up(planned, inventory)).collect(),
        ..inventory.clone()
    };
    next.hook_objects.retain(|listed| review.hook_objects.iter().all(|new| new.id != listed.id));
    next.hook_objects.extend(review.hook_objects.iter().cloned());
    next.adopted_hooks.extend(review.adopted_hooks.iter().cloned());
    next.adopted_hooks.sort();
    next.adopted_hooks.dedup();
    remember(
        &mut next,
        Past { revision: revision.id, version: review.version.clone(), started: now, outcome: Outcome::Started },
    );
    next
}

/// Repair has gone on during the check, and may have seen a Job finish or a field be filled in.
fn caught_up(planned: &Entry, inventory: &Inventory) -> Entry {
    let Some(now) = inventory.entry(&planned.id) else { return planned.clone() };
    let untouched = planned.action.is_none() && planned.digest == now.digest && !now.kept;
    let (applied, done) = (planned.applied || now.applied, planned.done || untouched && now.done);
    Entry { applied, done, yielded: now.yielded.clone(), ..planned.clone() }
}

/// Puts a revision at the head of the history. The last one applied in full never falls off its end.
fn remember(inventory: &mut Inventory, past: Past) {
    let fallback = inventory.applied().map(|applied| applied.revision);
    let history = &mut inventory.history;
    history.retain(|old| old.revision != past.revision);
    let outcome = if fallback == Some(past.revision) { Outcome::Applied } else { past.outcome };
    history.insert(0, Past { outcome, ..past });
    if history.len() > HISTORY
        && let Some(oldest) = history.iter().rposition(|old| Some(old.revision) != fallback)
    {
        history.remove(oldest);
    }
}

/// Every step of the rollout is done.
pub fn complete(inventory: &Inventory) -> Inventory {
    let mut next = inventory.clone();
    for entry in &mut next.entries {
        (entry.action, entry.goes_with_last_owner, entry.before_hooks, entry.deferred) = (None, false, false, false);
        (entry.leftovers, entry.goes_first) = (None, false);
    }
    // It has got there while its rollback was held.
    next.rolled_back.take_if(|failed| Some(failed.revision) == inventory.revision());
    next.former_secrets.clear();
    next.starts_over = false;
    next.hook_runs.retain(|run| !run.phase.is_of_rollout());
    if let (Some(current), Some(past)) = (&mut next.current, next.history.first_mut()) {
        (current.complete, current.permissions, past.outcome) = (true, Default::default(), Outcome::Applied);
        current.attended = None;
    }
    next
}

/// Marks a revision that has timed out, or whose hook has failed, for a rollback, if the spec asks for one and there is a
/// way back. One that its first hooks have stopped always gives way, so that what still runs is repaired again.
pub fn abandon(inventory: &Inventory, spec: &InstallationSpec, cause: &str) -> Option<Inventory> {
    let Rollout { revision, follows_complete, .. } = *inventory.unfinished()?;
    let failed = inventory.hook_runs.iter().find(|run| run.ended.is_some() && run.failure.is_some());
    let retry_key = failed.and_then(|run| Some(run.failure.as_ref()?.retry_key));
    let stopped = spec.on_failure == OnFailure::Stay;
    if stopped && !(follows_complete && failed.is_some_and(|run| run.phase.moment() == Moment::BeforeRollout)) {
        return None;
    }
    let has_fallback = inventory.applied().is_some_and(|past| past.revision != revision);
    let marked = inventory.rolled_back.as_ref().is_some_and(|failed| failed.revision == revision);
    if !has_fallback || marked {
        return None;
    }
    let mut next = Inventory {
        rolled_back: Some(RolledBack { revision, cause: clip(cause, 2000), stopped, retry_key }),
        ..inventory.clone()
    };
    next.history.first_mut()?.outcome = Outcome::RolledBack;
    Some(next)
}

/// An uninstall takes the entries up to a phase out of repair, before the first of them is deleted.
pub fn give_up(inventory: &Inventory, last: Teardown) -> Inventory {
    let mut next = inventory.clone();
    for entry in next.entries.iter_mut().filter(|entry| entry.teardown() <= last) {
        (next.dismantled, entry.digest, entry.kept) = (true, None, false);
    }
    // The last hooks still have images to pull, so pull secrets go with what those leave.
    if inventory.hook_run(Moment::AfterUninstall).is_some_and(|run| !run.has_succeeded()) && last == Teardown::Rest {
        let is_pull_secret = |entry: &mut Entry| entry.injection == Some(Injection::CopiedSecret);
        next.hook_objects.extend(next.entries.extract_if(.., is_pull_secret));
    }
    next
}

/// The last part of an uninstall turns to the objects that hooks have left.
pub fn give_up_hook_objects(inventory: &Inventory) -> Inventory {
    let mut next = Inventory { hook_objects: Vec::new(), ..inventory.clone() };
    next.entries.extend(inventory.hook_objects.iter().filter(|left| inventory.entry(&left.id).is_none()).cloned());
    next.entries.sort_by(|a, b| a.id.cmp(&b.id));
    next
}

/// An installation has been created again after its uninstall was cut short. Its revision must be checked and begun
/// anew, since the inventory no longer lists all of it.
pub fn reinstate(mut inventory: Inventory) -> Inventory {
    // Records of release 0.1.0 lack the flag. But only an uninstall leaves nothing declared, or leaves a complete
    // revision with entries that are on their way out.
    let has_leavers = inventory.entries.iter().any(|entry| entry.digest.is_none() && !entry.kept);
    let dismantled =
        inventory.dismantled || inventory.declared().next().is_none() || inventory.is_complete() && has_leavers;
    for run in inventory.hook_runs.iter_mut().filter(|run| !run.phase.is_of_rollout()) {
        progress::reset(run, |_| false);
    }
    let starts_over = inventory.starts_over || dismantled && inventory.applied().is_some();
    Inventory { current: inventory.current.filter(|_| !dismantled), starts_over, ..inventory }
}

/// A rollout of release 0.1.0 did not record why its plan keeps an object, and deleted a shared one with its last owner.
pub fn from_first_release(mut inventory: Inventory) -> Inventory {
    for entry in inventory.entries.iter_mut().filter(|entry| entry.digest.is_none() && entry.id.class() != Class::Crd) {
        entry.goes_with_last_owner = entry.action == Some(Action::Keep);
    }
    inventory
}

/// The installation's cluster is another one now, where none of its objects can be taken to exist.
pub fn start_afresh(inventory: Inventory) -> Inventory {
    let Inventory { version, retried, cluster, cluster_uid, history, resolved, rolled_back, certificates, .. } =
        inventory;
    Inventory {
        version,
        retried,
        cluster,
        cluster_uid,
        history,
        resolved,
        rolled_back,
        certificates,
        starts_over: true,
        ..Inventory::default()
    }
}

#[cfg(test)]
mod tests;
