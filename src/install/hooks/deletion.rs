//! Whether an uninstall runs the delete hooks. They may wipe data, so they run only if the operator and its data go.

use crate::{
    api::{DeletionPolicy, Reason},
    apply::removal::{self, Removal},
    cluster::Purpose,
    install::{installation::Installation, ledger::Ledger, removal::users, state::hooks},
    manifest::{Class, Moment, crd::Crd},
    problem::Result,
    progress::Progress,
    store::Inventory,
};
use jiff::{SignedDuration, Timestamp};

/// A pre-delete hook often stops the operator, which repair would undo. If the uninstall is still waiting this long
/// afterwards, it probably needs the operator's finalizers.
const REPAIR_PAUSE: SignedDuration = SignedDuration::from_secs(30);

/// Drops the delete hooks if they must not run, and has a failed one tried again if the spec asks for that.
pub async fn vet(installation: &Installation, ledger: &mut Ledger<'_>, policy: DeletionPolicy) -> Result<()> {
    if ledger.hook_runs.iter().all(|run| run.phase.is_of_rollout()) {
        return Ok(());
    }
    let verdict = verdict(installation, ledger, policy).await?;
    if let Verdict::Spare(warning) = &verdict {
        installation.engine.notes.warn("HookSkipped", warning.clone());
    }
    let mut next = hooks::retry(ledger, installation.spec());
    next.hook_runs.retain(|run| verdict == Verdict::Run || run.phase.is_of_rollout());
    ledger.commit(next).await
}

#[derive(PartialEq)]
pub enum Verdict {
    Run,
    Skip,
    /// They are skipped for the sake of something that stays. This says what.
    Spare(String),
}

pub async fn verdict(installation: &Installation, inventory: &Inventory, policy: DeletionPolicy) -> Result<Verdict> {
    let runs = Vec::from_iter(inventory.hook_runs.iter().filter(|run| !run.phase.is_of_rollout()));
    Ok(match policy {
        DeletionPolicy::Orphan | DeletionPolicy::KeepCRDs => Verdict::Skip,
        _ if !installation.spec().runs_hooks() || runs.is_empty() => Verdict::Skip,
        _ if inventory.is_dismantled() || runs.iter().any(|run| run.started.is_some()) => Verdict::Run,
        _ if !inventory.has_objects() => Verdict::Skip,
        _ => match what_stays(installation, inventory, policy).await? {
            Some(stays) => Verdict::Spare(format!("the delete hooks do not run, because {stays}")),
            None => Verdict::Run,
        },
    })
}

/// Names a workload that another installation keeps running, or a volume or users' objects that outlive the uninstall.
async fn what_stays(
    installation: &Installation,
    inventory: &Inventory,
    policy: DeletionPolicy,
) -> Result<Option<String>> {
    let engine = &installation.engine;
    for entry in inventory
        .entries
        .iter()
        .filter(|entry| matches!(entry.id.class(), Class::Workload | Class::Volume | Class::Crd))
    {
        let Some(live) = engine.read(Purpose::Observe, entry).await? else { continue };
        match (removal::decide(&engine.owner, entry, &live, policy), entry.id.class()) {
            (Removal::Delete | Removal::Forget, _) => {}
            (_, Class::Crd) => match users::count(installation, entry, Crd(&live), |_| true, inventory).await {
                Ok(users) if users.count == 0 => {}
                Ok(users) => return Ok(Some(format!("{} stays, with {users}", entry.id))),
                Err(problem) if problem.reason == Reason::Forbidden => return Ok(Some(format!("{} stays", entry.id))),
                Err(problem) => return Err(problem),
            },
            _ => return Ok(Some(format!("{} stays", entry.id))),
        }
    }
    Ok(None)
}

/// Whether repair would undo what the pre-delete hooks are doing, or have just done.
pub fn pauses_repair(inventory: &Inventory, outcome: &Result<Progress>, now: Timestamp) -> bool {
    let waits_for_admin = match outcome {
        Ok(Progress::Waiting(wait)) => matches!(wait.reason, Reason::CustomResourcesRemain | Reason::DependentsRemain),
        Ok(Progress::Done(())) => false,
        Err(problem) => problem.reason == Reason::HookFailed,
    };
    let started = inventory.hook_run(Moment::BeforeUninstall).filter(|run| run.started.is_some());
    !waits_for_admin
        && started.is_some_and(|run| run.ended.is_none_or(|ended| now.duration_since(ended) < REPAIR_PAUSE))
}
