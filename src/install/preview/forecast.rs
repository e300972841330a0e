//! The plan of an uninstall for a command to print, with what the cluster would then do by itself.

use crate::{
    api::StepAction,
    apply,
    install::{
        installation::Installation,
        plan::PlannedStep,
        state::Departure,
        uninstall::{self, Depth, UninstallPlan},
    },
    problem::Result,
    runtime::jobs::Activity,
    snapshot::{Draft, Room},
    store::Inventory,
};

pub(super) async fn of(
    installation: &Installation,
    inventory: &Inventory,
    departure: Departure,
) -> Result<UninstallPlan> {
    let mut plan = uninstall::assess(&installation.for_job(), inventory, departure, Depth::Steps).await?;
    if !plan.deleted.is_empty() {
        add_dependents(installation, &mut plan).await?;
    }
    if let Some(due) = uninstall::snapshot::due(installation, inventory, &plan) {
        match due.prepare(Draft::new(Room::InCluster), &Activity::default()).await {
            Ok(planned) => plan.snapshot = planned,
            Err(wait) => plan.waits.push(wait),
        }
    }
    Ok(plan)
}

async fn add_dependents(installation: &Installation, plan: &mut UninstallPlan) -> Result<()> {
    let census = installation.engine.cluster.census(&installation.observer().await?, "").await?;
    let roots = Vec::from_iter(plan.deleted.iter().map(String::as_str));
    let apply::Collateral { taken, spared } = apply::collateral(&census, &roots, installation.sparing(plan.policy));
    for (ids, action, note) in [
        (taken, StepAction::Delete, "the garbage collector takes it with its owner"),
        (spared, StepAction::Keep, "it may hold data, and only loses its owner"),
    ] {
        plan.steps.extend(ids.iter().map(|id| PlannedStep::new(id, action, Some(note.into()))));
    }
    if !census.silent.is_empty() {
        plan.warnings
            .push(format!("these APIs did not answer, so their objects are not listed: {}", census.silent.join(", ")));
    }
    Ok(())
}
