//! Choosing the hooks that a revision runs, and checking them before its first write.

use super::setting::{Preflight, STAND_IN_NAMESPACE};
use crate::{
    api::{Outcome, StepAction},
    apply::{self, Timing},
    cluster::{ErrorKind, Purpose},
    install::{
        hooks::namesake,
        plan::Review,
        state::{self, Route},
    },
    manifest::{Class, HookPhase, Injection, Json, Moment, Predecessor, Resource, Revision},
    problem::{Problem, Result},
    runtime::concurrently,
    store::{HookRun, Inventory, PlannedHook},
};

/// What Helm would call the change.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Install,
    /// It supersedes a first install that is past its first hooks. Those must not run twice: one may generate a password.
    MendInstall,
    Upgrade,
    Rollback,
    /// The revision runs already, and is only being recorded.
    Nothing,
}

fn operation(inventory: &Inventory, route: Route, revision: &Revision, review: &Review) -> Operation {
    let (steps, entries, predecessor) =
        (&review.steps, &review.entries, revision.chart.as_ref().and_then(|chart| chart.predecessor));
    let is_stopped = inventory
        .abandoned
        .as_ref()
        .is_some_and(|failed| failed.is_stopped() && inventory.revision() == Some(failed.revision));
    // The inventory was lost, and has been rebuilt from the objects' labels. Only the history can tell that hooks are due.
    let rebuilt =
        inventory.current.is_none() && inventory.entries.iter().any(|entry| entry.id.class() != Class::Namespace);
    let has_run = inventory.has_run() || rebuilt && (inventory.history.is_empty() || inventory.last_applied.is_some());
    let was_applied =
        inventory.history.first().is_none_or(|last| (last.revision, last.outcome) == (revision.id, Outcome::Applied));
    let writes = steps.iter().any(|step| !matches!(step.action, StepAction::Delete | StepAction::Keep));
    // Helm's record outlives an uninstall by Windlass.
    let mut workloads = entries.iter().filter(|entry| entry.id.class() == Class::Workload).peekable();
    let is_gone = workloads.peek().is_some() && workloads.all(|entry| entry.action() == Some(StepAction::Create));
    let is_set_up =
        inventory.has_objects() || inventory.hook_run(Moment::BeforeRollout).is_some_and(HookRun::has_succeeded);
    match (route, predecessor.filter(|_| !is_gone)) {
        _ if is_stopped && inventory.last_applied == Some(revision.id) => Operation::Nothing,
        _ if rebuilt && was_applied && !writes => Operation::Nothing,
        (Route::Fallback | Route::Pinned, _) if has_run => Operation::Rollback,
        _ if has_run => Operation::Upgrade,
        _ if review.finds_operator => Operation::MendInstall,
        (_, Some(Predecessor::Same)) => Operation::Nothing,
        (_, Some(Predecessor::Other)) => Operation::Upgrade,
        _ if inventory.current.is_some() && is_set_up => Operation::MendInstall,
        _ => Operation::Install,
    }
}

/// Adds the revision's hook runs to a review of its objects. `resources` has the collection of each hook.
pub async fn add_to(review: &mut Review, preflight: &Preflight<'_>, resources: &[Resource]) {
    use HookPhase::*;
    let Preflight { setting, revision, inventory, .. } = *preflight;
    let (spec, chart) = (setting.installation.spec(), revision.chart.as_ref());
    let phases: &[HookPhase] = match operation(inventory, setting.route, revision, review) {
        // Only `windlass plan` reviews the current revision, and applying it would run nothing.
        _ if inventory.revision() == Some(revision.id) => &[],
        Operation::Install => &[PreInstall, PostInstall],
        Operation::MendInstall => &[PreUpgrade, PostInstall],
        Operation::Upgrade => &[PreUpgrade, PostUpgrade],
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
            // Helm creates the CRDs in `crds` folders before any hook, and those in templates afterwards.
            let is_early_crd =
                entry.id.class() == Class::Crd && chart.is_none_or(|chart| chart.crds.contains(&entry.id.name));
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
        namesake::decide(&engine.owner, preflight.inventory, hook, &live)?;
    }
    if is_elsewhere {
        entry.id.namespace = STAND_IN_NAMESPACE.into();
        body.put(&["metadata", "namespace"], STAND_IN_NAMESPACE);
    }
    let Err(error) = apply::try_strict_creation(&engine.identity.client(Purpose::Manage).await?, &entry, body).await
    else {
        return Ok(());
    };
    let counts = match error.kind() {
        ErrorKind::Invalid => entry.id.class() != Class::Custom,
        ErrorKind::Denied | ErrorKind::Escalation => !is_elsewhere,
        _ => false,
    };
    if counts { Err(Problem::from(error).about(format_args!("the hook {}", hook.entry.id))) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::{Operation::*, *};
    use crate::{
        apply::Entry,
        install::{
            plan::PlannedStep,
            state::{self, Candidate},
        },
        manifest::{ObjectId, RevisionId},
        store::{Abandoned, Continuity, FailureKind},
    };

    fn planned(number: u8) -> (Revision, Review) {
        let entry = Entry {
            applied: true,
            ..Entry::new(ObjectId::new("", "ConfigMap", "a", "b"), &Resource::core("configmaps"))
        };
        (
            Revision { id: RevisionId::of(&number), ..Revision::default() },
            Review { entries: vec![entry], ..Review::default() },
        )
    }

    fn begun(inventory: &Inventory, number: u8) -> Inventory {
        let (revision, review) = planned(number);
        state::begin(
            inventory,
            &Candidate::new(revision.id, Route::Forward, None),
            &revision,
            &review,
            Default::default(),
        )
    }

    #[test]
    fn hooks_are_left_out_only_for_a_revision_that_is_known_to_run() {
        let (installing, lost) =
            (begun(&Inventory::default(), 1), |inventory: &Inventory| Inventory { current: None, ..inventory.clone() });
        let running = state::complete(&installing);
        let upgrading = begun(&running, 2);
        let (revision, review) = planned(2);
        let (recalled, found) = (
            Inventory { continuity: Continuity::StartsOver, ..lost(&upgrading) },
            Review { finds_operator: true, ..review },
        );
        let resumed = state::begin(
            &recalled,
            &Candidate::new(revision.id, Route::Forward, None),
            &revision,
            &found,
            Default::default(),
        );
        let kind = FailureKind::Stopped(Default::default());
        let stopped =
            state::abandon(&upgrading, Abandoned { revision: RevisionId::of(&2u8), cause: "no".into(), kind });
        for (inventory, route, number, writes, expected) in [
            (&Inventory::default(), Route::Forward, 1, true, Install),
            (&installing, Route::Forward, 2, true, MendInstall),
            (&running, Route::Forward, 2, false, Upgrade),
            (&upgrading, Route::Fallback, 1, true, Rollback),
            (&stopped, Route::Fallback, 1, false, Nothing),
            (&state::start_afresh(stopped.clone()), Route::Fallback, 1, true, Install),
            (&lost(&running), Route::Forward, 1, false, Nothing),
            (&lost(&running), Route::Forward, 2, false, Upgrade),
            (&lost(&upgrading), Route::Forward, 2, false, Upgrade),
            (&lost(&upgrading), Route::Pinned, 1, true, Rollback),
            (&lost(&installing), Route::Forward, 1, false, MendInstall),
            (&lost(&installing), Route::Forward, 1, true, Install),
            (&resumed, Route::Forward, 3, true, Upgrade),
        ] {
            let (revision, mut review) = planned(number);
            review.finds_operator = inventory.current.is_none() && !writes;
            review.steps.extend(writes.then(|| PlannedStep::new(&review.entries[0].id, StepAction::Update, None)));
            assert_eq!(
                operation(inventory, route, &revision, &review),
                expected,
                "{route:?} to {number} from {inventory:?}"
            );
        }
    }
}
