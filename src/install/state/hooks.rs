//! The state machine of one phase's hooks. Nothing here does I/O.

use crate::{
    api::{InstallationSpec, Reason},
    apply::Entry,
    manifest::{Class, Digest, HookPhase, Moment, Resource, Revision},
    problem::clip,
    store::{CheckStage, HookFailure, HookRun, HookState, Inventory, PlannedHook},
};
use jiff::{SignedDuration, Timestamp};

/// A name has at most 63 characters where it becomes a label, as a Job's does.
const MAX_PREFIX: usize = 58;
const SUFFIX: usize = 5;

#[derive(Debug, PartialEq)]
pub enum HookStep<'r> {
    Start,
    Run(&'r PlannedHook),
    /// Carry out the delete policies.
    CleanUp,
    Succeeded,
    Failed(&'r str),
}

pub fn next(run: &HookRun) -> HookStep<'_> {
    let pending = run.hooks.iter().find(|hook| hook.state == HookState::Pending);
    match (run.started, run.ended, &run.failure) {
        (None, ..) => HookStep::Start,
        (_, None, None) => pending.map_or(HookStep::CleanUp, HookStep::Run),
        (_, None, Some(_)) => HookStep::CleanUp,
        (_, Some(_), None) => HookStep::Succeeded,
        (_, Some(_), Some(failure)) => HookStep::Failed(&failure.message),
    }
}

/// The hooks that their delete policy removes, in Helm's order: after a success the last goes first.
pub fn doomed(run: &HookRun) -> Vec<&PlannedHook> {
    let failed = run.hooks.iter().filter(|hook| hook.state == HookState::Failed && hook.deletion.on_failure);
    let succeeded = run.hooks.iter().filter(|hook| hook.state == HookState::Succeeded && hook.deletion.on_success);
    if run.failure.is_some() { failed.chain(succeeded).collect() } else { succeeded.rev().collect() }
}

/// Whether the last hooks have started early, and may be waiting for custom resources that the rollout has yet to write.
pub fn may_await_resources(inventory: &Inventory) -> bool {
    let is_unwritten =
        |entry: &Entry| entry.id.class() == Class::Custom && entry.action().is_some() && entry.seal.is_none();
    inventory.hooks_under_way() == Some(Moment::AfterRollout) && inventory.declared().any(is_unwritten)
}

/// A failed hook or check starts again when this changes.
pub fn retry_key(spec: &InstallationSpec) -> Digest {
    let key = Digest::of(&(spec.skipped_hooks(), &spec.rerender));
    spec.resources.as_ref().map_or(key, |resources| Digest::of(&(key, resources)))
}

fn with_run(inventory: &Inventory, moment: Moment, change: impl FnOnce(&mut HookRun)) -> Inventory {
    let mut next = inventory.clone();
    if let Some(run) = next.hook_runs.iter_mut().find(|run| run.phase.moment() == moment) {
        change(run);
        // The rollout must not time out before a check's Job does, which tells more.
        if let (Moment::Check, Some(current), Some(advanced)) = (moment, &mut next.current, run.advanced) {
            current.started = advanced;
        }
    }
    next
}

/// Names the hooks that have no name, and lists all as objects that an uninstall must remove.
pub fn start(inventory: &Inventory, moment: Moment, now: Timestamp) -> Inventory {
    let mut next = with_run(inventory, moment, |run| {
        (run.started, run.advanced) = (Some(now), Some(now));
        let tokens: Vec<String> = run.hooks.iter().map(|hook| run.token(hook)).collect();
        for (hook, token) in run.hooks.iter_mut().zip(tokens) {
            if let Some(prefix) = hook.prefix.as_ref().filter(|_| hook.state == HookState::Pending) {
                hook.entry.id.name =
                    format!("{}{}", &prefix[..prefix.floor_char_boundary(MAX_PREFIX)], &token[..SUFFIX]).into();
            }
        }
    });
    let entries: Vec<_> =
        next.hook_run(moment).iter().flat_map(|run| &run.hooks).map(|hook| hook.entry.clone()).collect();
    for entry in entries {
        let untraced =
            next.hook_objects.extract_if(.., |listed| listed.id == entry.id).last().is_some_and(|old| old.untraced);
        next.hook_objects.push(Entry { untraced, ..entry });
    }
    next
}

pub fn settle(
    inventory: &Inventory,
    moment: Moment,
    settled: &PlannedHook,
    state: HookState,
    now: Timestamp,
) -> Inventory {
    with_run(inventory, moment, |run| {
        run.advanced = Some(now);
        if let Some(hook) = run.hooks.iter_mut().find(|hook| hook.index == settled.index) {
            hook.state = state;
        }
    })
}

pub fn fail(
    inventory: &Inventory,
    spec: &InstallationSpec,
    moment: Moment,
    hook: &PlannedHook,
    why: &str,
) -> Inventory {
    with_run(inventory, moment, |run| {
        if let Some(failed) = run.hooks.iter_mut().find(|listed| listed.index == hook.index) {
            failed.state = HookState::Failed;
        }
        let mut message = format!("{} failed: {}", run.describe(hook), clip(why.trim_end(), 1200));
        if let Some(failed) = inventory.abandoned.as_ref().filter(|_| run.phase.is_of_rollout()) {
            message += &format!("; this stops the rollback from revision {}", failed.revision.short());
        }
        run.failure = Some(HookFailure { message, retry_key: retry_key(spec) });
    })
}

/// `deleted` are gone for good. An object of the revision that is named like a hook has to be looked at again.
pub fn end(inventory: &Inventory, moment: Moment, deleted: &[PlannedHook], now: Timestamp) -> Inventory {
    let mut next = with_run(inventory, moment, |run| run.ended = Some(now));
    next.hook_objects.retain(|listed| deleted.iter().all(|hook| hook.entry.id != listed.id));
    let hooks = inventory.hook_run(moment).map_or(&[][..], |run| &run.hooks);
    for entry in next.entries.iter_mut().filter(|entry| hooks.iter().any(|hook| hook.entry.id == entry.id)) {
        entry.seal = None;
    }
    next
}

/// Starts the failed runs again if the spec asks for that.
pub fn retry(inventory: &Inventory, spec: &InstallationSpec) -> Inventory {
    restart_failed(inventory, |failure| failure.retry_key != retry_key(spec))
}

/// Jobs and Pods that have succeeded are not repeated, but other hooks are, since their delete policy may have removed
/// what the failed one needs. The checks all run again.
pub fn restart_failed(inventory: &Inventory, is_over: impl Fn(&HookFailure) -> bool) -> Inventory {
    let mut next = inventory.clone();
    if inventory.rollout_failure().is_some_and(|(reason, failure)| reason != Reason::HookFailed && is_over(failure)) {
        next.check_run_mut().into_iter().for_each(|run| (run.stage, run.failure) = (CheckStage::Due, None));
        next.hook_runs.iter_mut().filter(|run| run.phase == HookPhase::Test).for_each(|run| reset(run, |_| false));
    }
    let is_due = |run: &&mut HookRun| run.final_failure().is_some_and(&is_over);
    for run in next.hook_runs.iter_mut().filter(is_due) {
        reset(run, |hook| hook.state == HookState::Succeeded && hook.entry.id.class() == Class::Workload);
    }
    next
}

pub fn reset(run: &mut HookRun, stays_done: impl Fn(&PlannedHook) -> bool) {
    (run.started, run.ended, run.failure) = (None, None, None);
    for hook in run.hooks.iter_mut().filter(|hook| !stays_done(hook)) {
        hook.state = HookState::Pending;
    }
}

/// `None` if no hook runs in this phase.
pub fn run_of(
    phase: HookPhase,
    spec: &InstallationSpec,
    revision: &Revision,
    resources: &[Resource],
) -> Option<HookRun> {
    // `skipHooks` may have changed by the time of an uninstall, so the delete hooks are all listed.
    let is_skipped = |name: &String| phase.is_of_rollout() && spec.skipped_hooks().contains(name);
    let hooks = revision.hooks.iter().zip(resources).enumerate();
    let hooks =
        hooks.filter(|(_, (hook, _))| hook.phases.contains(&phase) && !is_skipped(&hook.object.id.name.to_string()));
    let hooks = hooks.map(|(index, (hook, resource))| PlannedHook {
        index,
        entry: Entry::new(hook.object.id.clone(), resource),
        prefix: hook.generated.then(|| hook.object.id.name.to_string()),
        deletion: hook.deletion,
        state: HookState::Pending,
        check: hook.check.clone().filter(|_| phase == HookPhase::Test),
    });
    Some(HookRun::new(phase, hooks.collect())).filter(|run| !run.hooks.is_empty())
}

/// Drops the delete hooks unless they are to run, and starts failed ones again if the spec asks for that.
pub fn for_uninstall(inventory: &Inventory, spec: &InstallationSpec, runs_hooks: bool) -> Inventory {
    let mut next = retry(inventory, spec);
    next.hook_runs.retain(|run| runs_hooks || run.phase.is_of_rollout());
    next
}

/// A pre-delete hook often stops the operator, which repair would undo. If the uninstall is still waiting this long
/// afterwards, it probably needs the operator's finalizers.
const REPAIR_PAUSE: SignedDuration = SignedDuration::from_secs(30);

/// Whether repair would undo what the pre-delete hooks are doing, or have just done. The uninstall waits for `reason`.
pub fn pauses_repair(inventory: &Inventory, reason: Reason, now: Timestamp) -> bool {
    let waits_for_admin =
        matches!(reason, Reason::CustomResourcesRemain | Reason::DependentsRemain | Reason::HookFailed);
    let started = inventory.hook_run(Moment::BeforeUninstall).filter(|run| run.started.is_some());
    !waits_for_admin
        && started.is_some_and(|run| run.ended.is_none_or(|ended| now.duration_since(ended) < REPAIR_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::{HookState::*, *};
    use crate::{
        apply::Entry,
        manifest::{Deletion, HookPhase, ObjectId, Resource},
    };

    const MOMENT: Moment = Moment::BeforeRollout;

    /// An account, a Job with a generated name, and a named Job. All go after a success and after a failure.
    fn planned() -> Inventory {
        let hooks = [("", "ServiceAccount", "account"), ("batch", "Job", "first-"), ("batch", "Job", "second")];
        let hooks = hooks.into_iter().enumerate().map(|(index, (group, kind, name))| PlannedHook {
            index,
            entry: Entry::new(ObjectId::new(group, kind, "a", name), &Resource::core("any")),
            prefix: name.ends_with('-').then(|| name.into()),
            deletion: Deletion { before_creation: false, on_success: true, on_failure: true },
            state: Pending,
            check: None,
        });
        let run = HookRun::new(HookPhase::PreUpgrade, hooks.collect());
        Inventory { hook_runs: vec![run], ..Inventory::default() }
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn succeed(mut inventory: Inventory, count: usize) -> Inventory {
        for _ in 0..count {
            let HookStep::Run(hook) = next(&inventory.hook_runs[0]) else { panic!("no hook is due") };
            inventory = settle(&inventory, MOMENT, hook, Succeeded, at(1));
        }
        inventory
    }

    fn doomed_names(inventory: &Inventory) -> Vec<&str> {
        doomed(&inventory.hook_runs[0]).into_iter().map(PlannedHook::name).collect()
    }

    #[test]
    fn after_a_success_the_last_hook_is_deleted_first() {
        assert_eq!(next(&planned().hook_runs[0]), HookStep::Start);
        let done = succeed(start(&planned(), MOMENT, at(1)), 3);
        assert_eq!((next(&done.hook_runs[0]), done.hook_objects.len()), (HookStep::CleanUp, 3));
        assert_eq!(doomed_names(&done), ["second", "first-", "account"]);
        let ended = end(&done, MOMENT, &done.hook_runs[0].hooks[1..], at(2));
        assert_eq!((next(&ended.hook_runs[0]), ended.hook_objects.len()), (HookStep::Succeeded, 1));
    }

    #[test]
    fn a_failure_stands_until_the_spec_asks_for_a_retry_which_repeats_no_finished_job() {
        let (spec, started) = (InstallationSpec::default(), succeed(start(&planned(), MOMENT, at(1)), 2));
        let failed = fail(&started, &spec, MOMENT, &started.hook_runs[0].hooks[2], "boom");
        assert_eq!(doomed_names(&failed), ["second", "account", "first-"]);
        let ended = end(&failed, MOMENT, &[], at(2));
        assert!(
            matches!(next(&ended.hook_runs[0]), HookStep::Failed(message) if message.contains("Job a/second failed: boom"))
        );
        assert_eq!(retry(&ended, &InstallationSpec { suspend: true, ..spec.clone() }), ended);
        let again = retry(&ended, &InstallationSpec { rerender: "1".into(), ..spec });
        assert_eq!(
            Vec::from_iter(again.hook_runs[0].hooks.iter().map(|hook| hook.state)),
            [Pending, Succeeded, Pending]
        );
    }

    #[test]
    fn each_run_generates_another_name() {
        let name = |second| start(&planned(), MOMENT, at(second)).hook_runs[0].hooks[1].entry.id.name.clone();
        assert!(name(1).starts_with("first-") && name(1).len() == 11 && name(1) != name(2), "{}", name(1));
    }
}
