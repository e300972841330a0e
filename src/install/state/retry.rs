//! What `windlass retry` does to an inventory: all that had failed or been given up is due again.

use super::hooks;
use crate::{
    api::{InstallationSpec, Outcome, StepAction},
    apply::Timing,
    manifest::Moment,
    store::{Abandoned, HookRun, Inventory},
};
use jiff::Timestamp;

/// `post_hooks` are those of a complete revision, if they are to run again.
pub fn retry(inventory: &Inventory, spec: &InstallationSpec, post_hooks: Option<HookRun>, now: Timestamp) -> Inventory {
    let stands =
        |failed: &Abandoned| way_back_has_failed(inventory) && !failed.revision.is_named_by(&spec.pin_revision);
    let abandoned = inventory.abandoned.clone().filter(stands);
    let mut next = Inventory { abandoned, ..hooks::restart_failed(inventory, |_| true) };
    let mut reopens = post_hooks.is_some();
    // With a failed revision to try again, it is no time to finish the way back from it.
    let may_go_back = inventory.is_complete() && !asks_for_failed_revision(inventory, spec);
    for entry in next.entries.iter_mut().filter(|entry| entry.is_left_behind() && may_go_back) {
        entry.plan(StepAction::Update, Timing::InStage);
        (entry.seal, reopens) = (None, true);
    }
    if let Some(run) = post_hooks {
        next.hook_runs.retain(|run| run.phase.moment() != Moment::AfterRollout);
        next.hook_runs.push(run);
    }
    if let (Some(current), Some(past)) = (&mut next.current, next.history.first_mut())
        && (reopens || current.rollout.is_some())
    {
        current.rollout.get_or_insert_default().attended = now;
        (current.started, past.outcome) = (now, Outcome::Started);
    }
    next.hook_runs.iter_mut().filter(|run| run.is_under_way()).for_each(|run| run.advanced = Some(now));
    next
}

fn asks_for_failed_revision(inventory: &Inventory, spec: &InstallationSpec) -> bool {
    let pinned = inventory.pinned(&spec.pin_revision).and_then(Result::ok);
    let asked = pinned.or(inventory.resolved.as_ref().map(|resolved| resolved.revision));
    inventory.abandoned.as_ref().is_some_and(|failed| asked.is_none_or(|asked| asked == failed.revision))
}

/// A hook stops the way back from a revision that was given up. That hook is then tried again, and not that revision.
pub fn way_back_has_failed(inventory: &Inventory) -> bool {
    inventory.abandoned.as_ref().is_some_and(|failed| inventory.revision() != Some(failed.revision))
        && inventory.rollout_failure().is_some()
}
