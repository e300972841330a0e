//! Status has a copy of the history. It shows what an inventory has missed that was lost, or restored from a backup.

use super::{facts::RecordState, hooks};
use crate::{
    api::{InstallationSpec, InstallationStatus, OnFailure, Outcome, PastRevision, Reason, ready_condition},
    apply::{Entry, Fate, Standing},
    manifest::{Class, ContentDigest},
    store::{Abandoned, Continuity, FailureKind, Inventory, Past, history::Authorship},
};

/// Gives an inventory that is not stored the history in status, so that a revision which failed is not tried again.
pub fn recall(inventory: Inventory, spec: &InstallationSpec, status: &InstallationStatus) -> Inventory {
    match inventory.version {
        0 => with_history_of(spec, status, Inventory { continuity: Continuity::StartsOver, ..inventory }),
        _ => inventory,
    }
}

fn with_history_of(spec: &InstallationSpec, status: &InstallationStatus, inventory: Inventory) -> Inventory {
    let read = |past: &PastRevision| {
        let (version, started, outcome) = (past.version.clone(), past.started_at.0, past.outcome);
        let was_applied = outcome == Outcome::Applied || past.applied_before;
        let (revision, follows) = (past.revision.parse().ok()?, past.follows.as_ref().and_then(|id| id.parse().ok()));
        let (manager, via, forced_by) = (past.changed_by.clone(), past.via.clone(), past.forced_by.clone());
        let author = Authorship { manager, via, forced_by, ..Authorship::default() };
        let author = Some(Box::new(author));
        Some(Past { revision, version, started, outcome, was_applied, archive: None, follows, author })
    };
    let history: Vec<Past> = status.history.iter().filter_map(read).collect();
    let reason = ready_condition(&status.conditions).map(|ready| &ready.reason);
    let is_back = history.first().is_some_and(|last| last.outcome == Outcome::Applied);
    let is_stopped = spec.on_failure == OnFailure::Stay && is_back && reason != Some(&Reason::RolledBack.to_string());
    let kind = if is_stopped { FailureKind::Stopped(hooks::retry_key(spec)) } else { FailureKind::Timeout };
    // A revision that was abandoned is followed by nothing but its fallback.
    let abandoned = history.iter().take(2).find(|past| past.outcome == Outcome::RolledBack).map(|failed| {
        let cause = "the cause was lost with the inventory".into();
        Abandoned { revision: failed.revision, cause, kind }
    });
    // Status names no revision while none is current.
    let likeliest = history.iter().filter(|past| past.was_applied).min_by_key(|past| past.outcome != Outcome::Applied);
    let last_applied = status.revision.as_ref().and_then(|id| id.parse().ok()).or(likeliest.map(|past| past.revision));
    Inventory { history, last_applied, abandoned, retried: status.observed_retry.clone(), ..inventory }
}

/// `written` is the version that this process last left the inventory at. Without one, status must confirm it.
pub fn judge(
    inventory: &Inventory,
    status: &InstallationStatus,
    written: Option<u64>,
    is_leaving: bool,
) -> RecordState {
    let is_suspect = match (&inventory.current, written) {
        (None, _) => is_leaving && inventory.entries.is_empty(),
        (Some(_), Some(version)) => version != inventory.version,
        (Some(_), None) => status.history.is_empty() || lags_behind(inventory, status),
    };
    if is_suspect { RecordState::Suspect } else { RecordState::Sound }
}

/// Whether status knows of a later revision than the inventory does. Windlass always writes the inventory first.
pub fn lags_behind(inventory: &Inventory, status: &InstallationStatus) -> bool {
    let newest = inventory.history.first().map(|past| past.started.as_second());
    status.history.iter().any(|shown| {
        let is_known = inventory.history.iter().any(|past| shown.revision.parse() == Ok(past.revision));
        !is_known && Some(shown.started_at.0.as_second()) >= newest
    })
}

/// What becomes of an inventory that may be from a backup, given the objects that carry the installation's label. Each of
/// those has the digest of its live content, unless it is shared.
///
/// If the cluster has moved on, repair must not take it back without a plan. So the inventory then has no current
/// revision, and the spec's is checked anew. If some object is from a revision that it never knew, an admin must agree.
pub fn catch_up(
    inventory: &Inventory,
    spec: &InstallationSpec,
    status: &InstallationStatus,
    found: Vec<Entry>,
    is_outrun: bool,
) -> Inventory {
    let hooks = inventory.hook_runs.iter().flat_map(|run| &run.hooks).map(|hook| &hook.entry);
    let of_hooks: Vec<&Entry> = hooks.chain(&inventory.hook_objects).collect();
    let mut next = inventory.clone();
    for live in found.into_iter().filter(|live| of_hooks.iter().all(|hook| hook.id != live.id)) {
        match next.entries.binary_search_by(|listed| listed.id.cmp(&live.id)) {
            Err(place) => next.entries.insert(place, Entry { standing: Standing::Dropped(Fate::Unplanned), ..live }),
            Ok(place) => {
                let listed = &mut next.entries[place];
                if differs(inventory, listed, live.digest()) {
                    listed.standing = Standing::Dropped(Fate::Unplanned);
                }
            }
        }
    }
    let is_behind = lags_behind(inventory, status);
    if next == *inventory && !is_behind && !is_outrun {
        return next;
    }
    if is_outrun {
        next.continuity = Continuity::Outrun { void_approval: spec.approved_revision.parse().ok() };
    }
    next.current = None;
    if is_behind { with_history_of(spec, status, next) } else { next }
}

/// Whether an object has other content than a revision that is rolled out for the first time. It should be an earlier one's.
pub fn is_yet_to_match(inventory: &Inventory, listed: &Entry, live: Option<ContentDigest>) -> bool {
    let is_first_rollout =
        inventory.rollout().is_some() && inventory.history.first().is_some_and(|past| !past.was_applied);
    let is_comparable =
        listed.applied && listed.injection.is_none() && !listed.is_kept() && listed.id.class() != Class::Crd;
    is_first_rollout
        && inventory.last_applied.is_some()
        && is_comparable
        && live.zip(listed.digest()).is_some_and(|(now, digest)| now != digest)
}

/// Whether an object was last applied from other content than a complete revision has for it. A CRD may be wider.
pub fn differs(inventory: &Inventory, listed: &Entry, live: Option<ContentDigest>) -> bool {
    let should_match = inventory.is_complete() && !listed.is_kept() && !listed.is_borrowed() && !listed.is_only_used();
    should_match
        && listed.id.class() != Class::Crd
        && live.zip(listed.digest()).is_some_and(|(now, digest)| now != digest)
}
