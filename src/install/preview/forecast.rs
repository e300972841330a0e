//! The plan of an uninstall for a command to print, with what the cluster would then do by itself.

use crate::{
    api::StepAction,
    apply,
    cluster::{Detail, Path},
    install::{
        installation::Installation,
        plan::PlannedStep,
        state::Departure,
        uninstall::{self, Depth, UninstallPlan},
    },
    manifest::{Class, Resource, kinds::crd::Crd},
    problem::Result,
    runtime::jobs::Activity,
    snapshot::{Draft, Room},
    store::Inventory,
};
use std::collections::BTreeSet;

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
    let (mut roots, mut crds) = (plan.deleted.clone(), BTreeSet::new());
    // A CRD that the garbage collector takes loses its objects, which have dependents of their own.
    let apply::Collateral { taken, spared } = loop {
        let uids = Vec::from_iter(roots.iter().map(String::as_str));
        let found = apply::collateral(&census, &uids, installation.sparing(plan.policy));
        let more =
            Vec::from_iter(found.taken.iter().filter(|id| id.class() == Class::Crd && crds.insert((*id).clone())));
        if more.is_empty() {
            break found;
        }
        for crd in more {
            let path = Path::of(&Resource::crds(), crd);
            let Some(live) = installation.observer().await?.get(&path, Detail::Full).await? else { continue };
            for (id, uid) in uninstall::instances(installation, Crd(&live), plan.policy).await? {
                if !roots.contains(&uid) {
                    plan.steps.push(PlannedStep::new(&id, StepAction::Delete, Some("it goes with its CRD".into())));
                    roots.push(uid);
                }
            }
        }
    };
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
