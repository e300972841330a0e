//! Choosing the hooks that a revision runs, and checking them before its first write.

use crate::{
    api::StepAction,
    apply::{self, Timing},
    cluster::{ErrorKind, Purpose},
    install::{
        check::setting::{Preflight, STAND_IN_NAMESPACE},
        hooks::namesake,
        plan::Review,
        state::{self, Operation},
    },
    manifest::{Class, HookPhase, Injection, Json, Moment, Resource, rendered::hook},
    problem::{Problem, Result},
    runtime::concurrently,
    store::PlannedHook,
    unchecked::Question,
};

/// Adds the revision's hook runs to a review of its objects. `resources` has the collection of each hook.
pub async fn add_to(review: &mut Review, preflight: &Preflight<'_>, operation: Operation, resources: &[Resource]) {
    use HookPhase::*;
    let Preflight { setting, revision, .. } = *preflight;
    let (spec, chart) = (setting.installation.spec(), revision.chart.as_ref());
    let phases: &[HookPhase] = match operation {
        Operation::Install => &[PreInstall, PostInstall, Test],
        Operation::MendInstall => &[PreUpgrade, PostInstall, Test],
        Operation::Upgrade => &[PreUpgrade, PostUpgrade, Test],
        Operation::Rollback => &[PreRollback, PostRollback],
        Operation::Nothing => &[],
    };
    let phases = phases.iter().chain(&[PreDelete, PostDelete]);
    review.hook_runs.extend(phases.filter_map(|phase| state::hooks::run_of(*phase, spec, revision, resources)));
    if spec.adopt {
        review.adopted_hooks = revision.hooks.iter().map(|hook| hook.object.id.clone()).collect();
    }
    if review.hook_runs.iter().any(|run| run.phase.moment() == Moment::BeforeRollout) {
        for entry in review.entries.iter_mut().filter(|entry| entry.action() == Some(StepAction::Create)) {
            // Helm creates the CRDs in `crds` folders before any hook, and those in templates afterwards, unless they are hooks.
            let is_hook = || {
                revision.get(&entry.id).is_some_and(|crd| {
                    hook::phases(&crd.body()).iter().any(|phase| phase.moment() == Moment::BeforeRollout)
                })
            };
            let is_early_crd = entry.id.class() == Class::Crd
                && chart.is_none_or(|chart| chart.crds.contains(&entry.id.name.to_string()) || is_hook());
            let is_pull_secret = entry.injection == Some(Injection::CopiedSecret);
            if entry.id.class() == Class::Namespace || is_early_crd || is_pull_secret {
                entry.plan(StepAction::Create, Timing::BeforeHooks);
            }
        }
    }
    let unknown =
        spec.skipped_hooks().iter().filter(|name| revision.hooks.iter().all(|hook| hook.object.id.name != **name));
    review.warnings.extend(unknown.map(|name| format!("skipHooks names {name:?}, but no hook has that name")));
    let hooks = review.hook_runs.iter().filter(|run| run.phase.is_of_rollout()).flat_map(|run| &run.hooks);
    let checked = concurrently(hooks.map(|hook| check(preflight, hook)).collect()).await;
    review.problems.extend(checked.into_iter().filter_map(Result::err));
}

/// Most hooks need what an earlier hook or the revision brings, so only a refusal that nothing can cure counts.
async fn check(preflight: &Preflight<'_>, hook: &PlannedHook) -> Result<()> {
    let (engine, mut entry) = (&preflight.installation.engine, hook.entry.clone());
    let mut body = preflight.revision.hooks[hook.index].object.body();
    let is_elsewhere = preflight.lacks_namespace(&entry.id);
    if hook.prefix.is_some() {
        body.remove_at("/metadata", "name");
    } else if !is_elsewhere && let Some(live) = engine.read(Purpose::Observe, &entry).await? {
        namesake::treatment(preflight.installation, preflight.inventory, hook, &live)?;
    }
    if is_elsewhere {
        entry.id.namespace = STAND_IN_NAMESPACE.into();
        body.put(&["metadata", "namespace"], STAND_IN_NAMESPACE);
    }
    let Err(error) = apply::try_strict_creation(&engine.identity.client(Purpose::Manage).await?, &entry, body).await
    else {
        return Ok(());
    };
    engine.notes.unchecked.excuses(&error, Question::Write, &hook.entry.id);
    let counts = match error.kind() {
        ErrorKind::Invalid => entry.id.class() != Class::Custom,
        ErrorKind::Denied | ErrorKind::Escalation => !is_elsewhere,
        _ => false,
    };
    let role = hook.check.as_ref().map_or("hook".into(), |name| format!("check {name}:"));
    if counts { Err(Problem::from(error).about(format_args!("the {role} {}", hook.entry.id))) } else { Ok(()) }
}
