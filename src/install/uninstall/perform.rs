//! Acting on the plan of an uninstall. It works from the inventory alone.

use super::{
    snapshot,
    survey::{Depth, assess},
};
use crate::{
    api::{DeletionPolicy, EventReason, Reason, StepAction},
    install::{
        guard,
        ledger::Ledger,
        removal::heirs,
        rollout::{Runner, steps},
        sharing::{announcements, packages},
        state::{Departure, hooks},
    },
    manifest::{Class, Moment},
    problem::Result,
    progress::{Progress, done},
};
use std::time::Instant;

/// Done once nothing of the installation is left in its cluster.
pub async fn perform(ledger: &mut Ledger<'_>, runner: &mut Runner, departure: Departure) -> Result<Progress> {
    let installation = ledger.installation;
    installation.memory.tripwires.clear();
    if departure.policy() != DeletionPolicy::Orphan && ledger.has_objects() && !ledger.is_dismantled() {
        done!(heirs::wait(installation, installation.memory.leaving_since.get_or_init(Instant::now).elapsed()));
    }
    let plan = assess(installation, ledger, departure, Depth::Waits).await?;
    if plan.policy != departure.policy() {
        // The next pass writes that policy into the spec, since the inventory loses its entries on the way.
        installation.view.trigger.wake();
        return Ok(Progress::waiting("its lost inventory is rebuilt, and shows that this is Windlass itself"));
    }
    if plan.waits.iter().all(|wait| wait.reason != Reason::Undeleting) {
        announcements::withdraw(ledger, None).await?;
    }
    if let Some(wait) = plan.waits.first() {
        return Ok(Progress::Waiting(wait.clone()));
    }
    done!(snapshot::take(ledger, &runner.snapshot_job, &plan).await?);
    if plan.policy == DeletionPolicy::Orphan {
        packages::retain_dependencies(installation, ledger).await?;
    }
    plan.warnings.into_iter().for_each(|warning| installation.engine.notes.warn(EventReason::HookSkipped, warning));
    ledger.commit(hooks::for_uninstall(ledger, installation.spec(), plan.runs_hooks)).await?;
    if ledger.hook_run(Moment::BeforeUninstall).is_some_and(|run| run.ended.is_none()) {
        let crds =
            plan.steps.into_iter().filter(|step| step.action == StepAction::Delete && step.id.class() == Class::Crd);
        guard::lift(installation, &Vec::from_iter(crds.map(|step| step.id))).await?;
    } else if ledger.hook_run(Moment::AfterUninstall).is_some_and(|run| run.started.is_none()) {
        guard::lift(installation, &[]).await?;
    }
    done!(runner.take_in_order(ledger, steps::uninstall(plan.policy)).await?);
    guard::leave(installation).await.map(Progress::Done)
}
