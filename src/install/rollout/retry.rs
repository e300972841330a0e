//! Acting on `windlass retry`, once for each value of its annotation.

use crate::{
    api::{DeletionPolicy, EventReason, names},
    apply::{
        self, Direction, Doomed, Entry,
        removal::{self, Removal, Tie},
    },
    cluster::Purpose,
    health::{self, Completion},
    install::{
        installation::Installation,
        ledger::Ledger,
        resolve::{locate::locate, request},
        state::{self, hooks},
    },
    manifest::HookPhase,
    problem::Result,
    progress::Progress,
    store::{HookRun, Inventory},
};
use jiff::Timestamp;

/// What cannot be done is a warning, since a retry that stays due would stop all other work.
pub async fn carry_out(ledger: &mut Ledger<'_>) -> Result<Progress> {
    let installation = ledger.installation;
    let (request, notes) = (installation.summary.meta.retry.clone(), &installation.engine.notes);
    let is_leaving = installation.summary.meta.deleting;
    if ledger.current.is_none() && ledger.abandoned.is_none() && !is_leaving {
        ledger.note_retry(request);
        return Ok(Progress::DONE);
    }
    for entry in
        Vec::from_iter(ledger.declared().filter(|entry| entry.id.is_job() && !entry.done && !is_leaving).cloned())
    {
        match delete_if_failed(installation, &entry).await {
            Ok(None) => {}
            Ok(Some(progress)) => {
                // Its creation is then a step of the rollout, and no repair.
                ledger.update(Entry { seal: None, ..entry });
                if progress != Progress::DONE {
                    return Ok(progress);
                }
            }
            Err(problem) => notes.warn(EventReason::RetryIncomplete, problem.message),
        }
    }
    ledger.commit(retried(installation, ledger).await).await.map(Progress::Done)
}

/// The inventory once the retry has been acted on.
pub async fn retried(installation: &Installation, inventory: &Inventory) -> Inventory {
    let (meta, notes, mut post_hooks) = (&installation.summary.meta, &installation.engine.notes, None);
    if meta.retry.as_ref().is_some_and(|request| request.ends_with(names::RETRY_HOOKS))
        && inventory.is_complete()
        && !meta.deleting
    {
        match post_hooks_of(installation, inventory).await {
            Ok(None) => notes.warn(EventReason::RetryIncomplete, "the revision has no post hooks to run again".into()),
            Ok(run) => post_hooks = run,
            Err(problem) => {
                notes.warn(EventReason::RetryIncomplete, format!("the post hooks cannot run again: {problem}"))
            }
        }
    }
    Inventory {
        retried: meta.retry.clone(),
        ..state::retry::retry(inventory, installation.spec(), post_hooks, Timestamp::now())
    }
}

/// `None` if the Job is to stay, or is being deleted already.
async fn delete_if_failed(installation: &Installation, entry: &Entry) -> Result<Option<Progress>> {
    let (engine, policy) = (&installation.engine, DeletionPolicy::IfUnused);
    let Some(live) = engine.read(Purpose::Observe, entry).await? else { return Ok(None) };
    let has_failed = matches!(health::completion(&entry.id, &live), Some(Completion::Failed(_)));
    let is_going = !live["metadata"]["deletionTimestamp"].is_null();
    if !has_failed || is_going || removal::decide(&engine.owner, entry, &live, policy, Tie::None) != Removal::Delete {
        return Ok(None);
    }
    let deletion = apply::delete(engine, Doomed::of(entry, &live), installation.sparing(policy)).await;
    deletion.map(Some).map_err(|failure| failure.about(&entry.id))
}

/// Those that ran last. A chart that has none for a rollback gets those for an upgrade.
async fn post_hooks_of(installation: &Installation, inventory: &Inventory) -> Result<Option<HookRun>> {
    let Some(current) = &inventory.current else { return Ok(None) };
    let mut revision = request::load(installation, current.revision).await?;
    let resources = locate(installation, &mut revision).await?.hooks;
    let phases: &[HookPhase] = match inventory.follows_applied() {
        _ if current.direction == Direction::Back => &[HookPhase::PostRollback, HookPhase::PostUpgrade],
        true => &[HookPhase::PostUpgrade],
        false => &[HookPhase::PostInstall],
    };
    Ok(phases.iter().find_map(|phase| hooks::run_of(*phase, installation.spec(), &revision, &resources)))
}
