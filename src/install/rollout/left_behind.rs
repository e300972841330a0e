//! What a rollback does about a CRD or a custom resource that cannot go back: it leaves it behind.
//!
//! The webhook that such an object needs may have gone with the revision that failed. The controller goes back anyway.

use crate::{
    api::{EventReason, Reason},
    apply::{Direction, Entry, Fate, Standing, Timing, Variant},
    cluster::{Detail, ErrorKind, Path, Purpose},
    install::{installation::Installation, ledger::Ledger, state::deferral},
    manifest::{Class, ObjectId, kinds::crd::Crd},
    problem::{Problem, Result},
    progress::Progress,
    store::Inventory,
};
use std::{
    collections::HashMap,
    time::{Duration, Instant},
};
use tokio_util::task::AbortOnDropHandle;

/// A failure that may pass is given this long, and this many tries. A webhook may have only just started.
const PATIENCE: Duration = Duration::from_secs(10);
const TRIES: u32 = 3;
/// How long the webhook of a pod that is terminating may still answer.
const POD_GRACE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct LeftBehind {
    /// When each object first failed, and how often it has.
    failures: HashMap<ObjectId, (Instant, u32)>,
    /// The CRDs that were left behind, and whose objects have been read since. Each is read once more when its timer ends.
    readable: HashMap<ObjectId, Option<(Instant, AbortOnDropHandle<()>)>>,
}

impl LeftBehind {
    /// Counts a failure to write or prune an object. Returns whether the rollback now goes on without that step.
    pub async fn gives_way(
        &mut self,
        ledger: &mut Ledger<'_>,
        entry: &Entry,
        variant: Variant,
        problem: &Problem,
    ) -> Result<bool> {
        let installation = ledger.installation;
        if !deferral::may_stay(entry, ledger) || problem.reason == Reason::ClusterUnreachable {
            return Ok(false);
        }
        let (since, tries) = self.failures.entry(entry.id.clone()).or_insert((Instant::now(), 0));
        *tries += 1;
        if problem.reason != Reason::UnsafeCRDChange && (*tries < TRIES || since.elapsed() < PATIENCE) {
            return Ok(false);
        }
        self.failures.remove(&entry.id);
        let defers =
            entry.id.class() == Class::Crd && variant == Variant::Interim && !entry.is_due(Timing::AfterWorkloads);
        ledger.commit(deferral::go_on_without(ledger, &entry.id, defers)).await?;
        if !defers {
            installation
                .engine
                .notes
                .warn(EventReason::LeftBehind, format!("{} cannot go back, and stays: {problem}", entry.id));
        }
        installation.view.trigger.wake();
        Ok(true)
    }

    /// Fails while a CRD that was left behind has objects that its conversion webhook does not convert.
    pub async fn check_readable(&mut self, installation: &Installation, inventory: &Inventory) -> Result<Progress> {
        for entry in inventory.declared().filter(|entry| entry.is_left_behind() && entry.id.class() == Class::Crd) {
            let known = self.readable.get(&entry.id);
            if known.is_none_or(|timer| timer.as_ref().is_some_and(|(set, _)| set.elapsed() >= POD_GRACE)) {
                try_reading(installation, entry).await?;
                let timer = known.is_none().then(|| (Instant::now(), installation.view.trigger.wake_after(POD_GRACE)));
                self.readable.insert(entry.id.clone(), timer);
            }
        }
        Ok(Progress::DONE)
    }
}

/// Has the earlier steps taken again, with the deferred CRDs checked and written in full, and with their objects.
pub async fn end_deferral(ledger: &mut Ledger<'_>, direction: Direction) -> Result<Progress> {
    let Some(next) = deferral::end(ledger, direction) else { return Ok(Progress::DONE) };
    ledger.commit(next).await?;
    ledger.installation.view.trigger.wake();
    Ok(Progress::waiting("the controller runs, so its CRDs are next"))
}

async fn try_reading(installation: &Installation, entry: &Entry) -> Result<()> {
    let live = installation.engine.read(Purpose::Observe, entry).await?.unwrap_or_default();
    let (crd, client) = (Crd(&live), installation.observer().await?);
    for version in crd.served().filter(|_| crd.converts_by_webhook()) {
        let first = Path::all(&crd.resource(version)).with("limit", "1");
        match client.read(&first, Detail::Full).await {
            // The API server's message could name an object that the account may not see.
            Err(error) if error.kind() == ErrorKind::ConversionWebhookDown => {
                let message = format!(
                    "{} could not go back, and its objects cannot be read at {version} without its conversion webhook; they are intact, so apply a release that serves that webhook",
                    entry.id
                );
                return Err(Problem::new(Reason::RepairFailed, message));
            }
            answer => drop(answer.map_err(|error| Problem::from(error).about(&entry.id))?),
        }
    }
    Ok(())
}

/// A CRD that has not gone back may still convert through a Service of the revision that it came with.
pub async fn keep_conversion_services(ledger: &mut Ledger<'_>) -> Result<()> {
    let is_dropped = |entry: &&Entry| {
        entry.id.class() == Class::Service && (entry.has_fate(Fate::Delete) || entry.has_fate(Fate::Postponed))
    };
    let dropped: Vec<Entry> = ledger.entries.iter().filter(is_dropped).cloned().collect();
    let mut needed = Vec::new();
    for crd in ledger
        .declared()
        .filter(|entry| entry.id.class() == Class::Crd && (entry.is_kept() || entry.is_due(Timing::AfterWorkloads)))
    {
        let live =
            if dropped.is_empty() { None } else { ledger.installation.engine.read(Purpose::Observe, crd).await? };
        needed.extend(live.and_then(|live| Crd(&live).conversion_service()));
    }
    for service in dropped {
        let fate = if needed.contains(&service.id) { Fate::Postponed } else { Fate::Delete };
        ledger.update(Entry { standing: Standing::Dropped(fate), ..service });
    }
    Ok(())
}
