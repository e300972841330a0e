//! The changes of a revision's state. Each function takes an inventory and returns the next one.

use super::{
    candidate::{Candidate, Route},
    consent, hooks,
    verdict::{self, Verdict, destroys},
};
use crate::{
    api::{InstallationSpec, OnFailure, Outcome, Reason},
    apply::{Direction, Entry, Fate, Standing},
    install::plan::{Review, UpgradePath},
    manifest::{ChartRelease, Class, Injection, Moment, Package, Revision, RevisionId, Teardown},
    store::{
        Abandoned, Accepted, Continuity, Current, FailureKind, Inventory, Past, Pin, ReadySet, Resolved, Rollout,
        ShownPlan, Waiting, history,
    },
    version,
};
use jiff::Timestamp;
use std::collections::BTreeSet;

/// Why a revision was given up, for as long as the spec lets that stand.
pub fn abandonment<'i>(inventory: &'i Inventory, spec: &InstallationSpec, id: RevisionId) -> Option<&'i Abandoned> {
    let rolls_back = spec.on_failure == OnFailure::Rollback;
    inventory.abandoned.as_ref().filter(|failed| {
        failed.revision == id
            && match failed.kind {
                FailureKind::Timeout => rolls_back,
                FailureKind::Hook(key) => rolls_back && key == hooks::retry_key(spec),
                FailureKind::Stopped(key) => key == hooks::retry_key(spec),
            }
    })
}

/// The version that status shows for what the spec renders to, with this package or this version of its chart.
pub fn release_version(spec: &InstallationSpec, package: Option<&Package>, chart: Option<&str>) -> Option<String> {
    let is_stop =
        |chart: &&str| spec.helm().is_some_and(|helm| helm.has_stops() && !version::satisfies(chart, &helm.version));
    if let Some(stop) = chart.filter(is_stop) {
        return Some(stop.into());
    }
    let declared = spec.version.clone().filter(|_| spec.package().is_none());
    let named = spec.helm().map(|helm| helm.version.clone()).filter(|named| version::is_exact(named));
    declared.or(named).or(chart.map(String::from)).or(package.map(|package| package.version.clone()))
}

/// The spec asks for the current revision, or for one that was given up.
pub fn settle(inventory: &Inventory, spec: &InstallationSpec, candidate: &Candidate) -> Inventory {
    let mut next = Inventory {
        resolved: candidate.resolved.clone(),
        waiting: Waiting::default(),
        ..hooks::retry(inventory, spec)
    };
    if !candidate.route.returns() {
        consent::follow_spec(&mut next, spec);
        next.resolved.iter_mut().for_each(|resolved| resolved.rerender.clone_from(&spec.rerender));
    }
    if let Some(running) =
        next.history.first_mut().filter(|past| past.revision == candidate.id && !candidate.route.returns())
    {
        running.version =
            release_version(spec, inventory.package(), inventory.chart_release().map(|chart| &*chart.version));
        running.archive = candidate.resolved.as_ref().and_then(Resolved::archive);
    }
    next
}

/// The target may change while a stop is rolled out.
pub fn follow_path(inventory: &mut Inventory, path: Option<UpgradePath>) {
    let ahead = path.map(|path| path.versions).filter(|versions| versions.len() > 1).unwrap_or_default();
    let current = inventory.current.as_mut().filter(|current| current.direction == Direction::Forward);
    if let Some(rollout) = current.and_then(|current| current.rollout.as_mut()) {
        rollout.path = ahead;
    }
}

/// A revision cannot begin. What it wants is recorded, so that other installations can agree with it.
pub fn record_wants(
    spec: &InstallationSpec,
    inventory: &Inventory,
    candidate: &Candidate,
    revision: &Revision,
    review: &Review,
    verdict: &Verdict,
) -> Inventory {
    let mut waiting = Waiting::default();
    let in_conflict = matches!(verdict, Verdict::Refuse(problem) if problem.reason == Reason::Conflict);
    let lacks_something = matches!(verdict, Verdict::Refuse(problem) if problem.reason == Reason::RequirementMissing);
    for old in inventory.declared() {
        match revision.get(&old.id) {
            Some(new) if old.digest() != Some(new.digest) => waiting.wants.push((new.id.clone(), new.digest)),
            // Two installations that hand objects to each other would otherwise wait for ever.
            None if in_conflict => waiting.drops.push(old.id.clone()),
            // So would a release that has moved its CRDs into another, and needs new ones from there.
            None if lacks_something && old.id.class() == Class::Crd => waiting.drops.push(old.id.clone()),
            _ => {}
        }
    }
    if verdict.problem().is_none_or(|problem| problem.reason != Reason::Forbidden) {
        waiting.takes.clone_from(&review.takes);
    }
    waiting.reported =
        consent::reported(spec, inventory, revision.id, &review.findings).filter(|_| inventory.version > 0);
    waiting.shown = match verdict {
        Verdict::Unapproved(problem) if problem.reason == Reason::ApprovalRequired && inventory.version > 0 => {
            let destroys = review.entries.iter().filter(|entry| destroys(entry)).map(|entry| entry.id.clone());
            let path = verdict::shown_path(inventory, review);
            Some(ShownPlan { revision: revision.id, destroys: destroys.collect(), path })
        }
        _ => inventory.waiting.shown.clone().filter(|shown| shown.revision == revision.id),
    };
    if let Verdict::Refuse(_) = verdict {
        // A provider drops out of the solution once its API is served, but is needed all the same.
        waiting.solution = review.solution.iter().chain(&inventory.waiting.solution).cloned().collect();
        waiting.solution.sort_by(|a, b| a.name.cmp(&b.name));
        waiting.solution.dedup_by(|later, first| later.name == first.name);
    }
    let is_shown = verdict
        .problem()
        .is_some_and(|problem| matches!(problem.reason, Reason::ApprovalRequired | Reason::OutsideWindow));
    let is_stored = is_shown || inventory.waiting.stored == Some(revision.id);
    waiting.stored = Some(revision.id).filter(|_| is_stored && revision.chart.is_some() && !candidate.route.returns());
    let resolved = candidate.resolved.clone().filter(|_| inventory.version > 0 || waiting.stored.is_some());
    let approved_path = review.approved_path.clone().filter(|_| inventory.version > 0);
    let mut next = Inventory { waiting, resolved, approved_path, ..inventory.clone() };
    next.forced.take_if(|used| !consent::is_forced(spec, *used));
    if let Continuity::Outrun { void_approval } = &mut next.continuity {
        void_approval.take_if(|void| spec.approved_revision.parse() != Ok(*void));
    }
    // A file that is invalid may be mended where it lies, so that is read again.
    if verdict.problem().is_some_and(|problem| problem.reason == Reason::InvalidManifest) {
        let was_pinned = |pin: &Pin| inventory.resolved.iter().any(|old| old.sources.contains(pin));
        next.resolved.take_if(|resolved| resolved.sources.iter().any(|pin| pin.copy.is_some() && !was_pinned(pin)));
        next.resolved = next.resolved.or(inventory.resolved.clone());
    }
    next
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
    // A revision that never got past its first hooks has changed nothing.
    let was_applied_last = inventory.history.first().is_some_and(|last| last.outcome == Outcome::Applied);
    let follows_complete = inventory.is_complete()
        || review.finds_operator && was_applied_last
        || inventory.awaits_first_hooks() && inventory.rollout().is_some_and(|last| last.follows_complete);
    // What the spec waits with outlasts a way back from another revision.
    let waiting = if candidate.route == Route::Fallback { inventory.waiting.clone() } else { Waiting::default() };
    let accepted = Accepted::Only(consent::digests(&review.findings));
    let start = review.path.as_ref().and_then(|path| path.from.clone());
    let rollout = Rollout {
        attended: now,
        follows_complete,
        permissions,
        omitted_rights,
        accepted,
        checks: review.checks.clone(),
        path: review.stops().into(),
        applied_chart: start.or(inventory.applied_chart_version().map(String::from)),
    };
    let current = Current {
        revision: revision.id,
        started: now,
        direction: candidate.route.direction(),
        rollout: Some(Box::new(rollout)),
        needs,
        package,
        properties: revision.properties.as_str().into(),
        chart: revision.chart_release().cloned().map(Box::new),
        renew_at: review.renew_at,
    };
    let mut next = Inventory {
        current: Some(current),
        continuity: match inventory.continuity {
            Continuity::StartsOver | Continuity::Dismantled if !review.finds_operator => inventory.continuity,
            _ => Continuity::Intact,
        },
        highest_number: inventory.highest_number.max(revision.chart_release().map(|chart| chart.number)),
        resolved: candidate.resolved.clone(),
        waiting,
        abandoned: inventory.abandoned.clone().filter(|failed| returning && failed.revision != revision.id),
        forced: if review.is_forced { Some(revision.id) } else { inventory.forced },
        approved_path: review.approved_path.clone(),
        once_ready: if returning { inventory.unconfirmed().clone() } else { ReadySet::default() },
        secrets: review.secrets.clone(),
        // The objects may hold the values of any revision since the last complete one.
        former_secrets: BTreeSet::from_iter(inventory.secrets.iter().chain(&inventory.former_secrets))
            .into_iter()
            .cloned()
            .collect(),
        hook_runs: review.hook_runs.clone(),
        entries: review.entries.iter().map(|planned| caught_up(planned, inventory)).collect(),
        ..inventory.clone()
    };
    next.hook_objects.retain(|listed| review.hook_objects.iter().all(|new| new.id != listed.id));
    next.hook_objects.extend(review.hook_objects.iter().cloned());
    next.adopted_hooks.extend(review.adopted_hooks.iter().cloned());
    next.adopted_hooks.sort();
    next.adopted_hooks.dedup();
    // Helm's marks are outside the digests, so only a read tells which objects lack them.
    let has_marks = |chart: Option<&ChartRelease>| chart.is_some_and(|chart| chart.number > 0);
    if inventory.current.is_some() && has_marks(revision.chart_release()) && !has_marks(inventory.chart_release()) {
        next.entries.iter_mut().for_each(|entry| entry.seal = None);
    }
    let earlier = inventory.history.iter().find(|past| past.revision == revision.id);
    let archive = match returning {
        true => earlier.and_then(|past| past.archive.clone()),
        false => candidate.resolved.as_ref().and_then(Resolved::archive),
    };
    // A revision begins once more after its inventory was lost, which is nobody's change.
    let newest = inventory.history.first();
    let again = newest.filter(|past| past.revision == revision.id);
    let past = Past {
        revision: revision.id,
        version: review.version.clone(),
        started: now,
        outcome: Outcome::Started,
        was_applied: earlier.is_some_and(|past| past.was_applied),
        archive,
        follows: again.map_or(newest.map(|past| past.revision), |past| past.follows),
        author: again.map_or(&review.author, |past| &past.author).clone(),
    };
    history::push(&mut next.history, past, |past| past.revision, inventory.last_applied);
    next
}

/// Repair has gone on during the check, and may have seen a Job finish or a field be filled in.
fn caught_up(planned: &Entry, inventory: &Inventory) -> Entry {
    let Some(now) = inventory.entry(&planned.id) else { return planned.clone() };
    let untouched = planned.action().is_none() && planned.digest() == now.digest() && !now.is_kept();
    let (applied, done) = (planned.applied || now.applied, planned.done || untouched && now.done);
    Entry { applied, done, yielded: now.yielded.clone(), ..planned.clone() }
}

/// Every step of the rollout is done.
pub fn complete(inventory: &Inventory) -> Inventory {
    let mut next = inventory.clone();
    for entry in &mut next.entries {
        entry.leftovers = None;
        entry.standing = match entry.standing {
            Standing::Planned(digest, ..) => Standing::Settled(digest),
            Standing::Dropped(Fate::Postponed) => Standing::Dropped(Fate::Kept),
            other => other,
        };
    }
    // It has got there while its rollback was held.
    next.abandoned.take_if(|failed| Some(failed.revision) == inventory.revision());
    next.former_secrets.clear();
    (next.continuity, next.last_applied) = (Continuity::Intact, inventory.revision());
    next.hook_runs.retain(|run| !run.phase.is_of_rollout());
    if let (Some(current), Some(past)) = (&mut next.current, next.history.first_mut()) {
        (current.rollout, past.outcome, past.was_applied) = (None, Outcome::Applied, true);
    }
    next
}

pub fn abandon(inventory: &Inventory, abandoned: Abandoned) -> Inventory {
    let mut next = Inventory { abandoned: Some(abandoned), ..inventory.clone() };
    next.history.iter_mut().take(1).for_each(|past| past.outcome = Outcome::RolledBack);
    next
}

/// An uninstall takes the entries up to a phase out of repair, before the first of them is deleted.
pub fn give_up(inventory: &Inventory, last: Teardown) -> Inventory {
    let mut next = inventory.clone();
    for entry in next.entries.iter_mut().filter(|entry| entry.teardown() <= last) {
        next.continuity = Continuity::Dismantled;
        if !entry.is_borrowed() {
            entry.standing = Standing::Dropped(Fate::Unplanned);
        }
    }
    next.entries.retain(|entry| !entry.is_borrowed() || entry.teardown() > last);
    // The last hooks still have images to pull, and may need what other hooks made, so that goes with what they leave.
    if inventory.hook_run(Moment::AfterUninstall).is_some_and(|run| !run.has_succeeded()) && last == Teardown::Rest {
        let is_for_hooks =
            |entry: &mut Entry| matches!(entry.injection, Some(Injection::CopiedSecret | Injection::MadeByHook));
        for entry in next.entries.extract_if(.., is_for_hooks) {
            next.hook_objects.retain(|listed| listed.id != entry.id);
            next.hook_objects.push(entry);
        }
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
    for run in inventory.hook_runs.iter_mut().filter(|run| !run.phase.is_of_rollout()) {
        hooks::reset(run, |_| false);
    }
    if inventory.is_dismantled() {
        (inventory.current, inventory.continuity) = (None, Continuity::StartsOver);
    }
    inventory
}

/// The installation's cluster is another one now, where none of its objects can be taken to exist.
pub fn start_afresh(old: Inventory) -> Inventory {
    Inventory {
        version: old.version,
        retried: old.retried,
        forced: old.forced,
        cluster: old.cluster,
        cluster_uid: old.cluster_uid,
        history: old.history,
        last_applied: old.last_applied,
        resolved: old.resolved,
        abandoned: old.abandoned,
        certificates: old.certificates,
        continuity: Continuity::StartsOver,
        ..Inventory::default()
    }
}
