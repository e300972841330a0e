//! The last look at a CRD's stored objects before the CRD is written. The plan's check may be hours old by then.

use super::declared::Object;
use crate::{
    api::{Reason, StepAction},
    apply::{Desired, Entry, Intent, Variant},
    crd::{
        data_check::{self, DataCheck},
        transition,
    },
    install::{
        installation::Installation,
        snapshots::{Due, is_recent},
        state::consent,
    },
    manifest::{Class, ObjectId, kinds::crd::Crd},
    problem::{Problem, Result, some_of},
    runtime::jobs::Activity,
    store::Accepted,
};
use serde_json::Value;

/// The check of a CRD's change against all of its stored objects.
pub fn check_of<'c>(
    installation: &'c Installation,
    entry: &'c Entry,
    live: Crd<'c>,
    desired: Crd<'c>,
    activity: &'c Activity,
) -> DataCheck<'c> {
    DataCheck {
        identity: &installation.engine.identity,
        counting: entry.counting(),
        maker: installation.scratch_maker(),
        live,
        desired,
        skip: &|_, _| false,
        passed: &installation.memory.passed,
        turns: &installation.engine.cluster.data_checks,
        activity,
        tripwires: &installation.memory.tripwires,
        onlooker: None,
    }
}

/// Fails if an object that has been written since the last check would be harmed.
pub async fn check_before_write(
    object: &Object<'_>,
    desired: &Desired<'_>,
    live: Crd<'_>,
    activity: &Activity,
) -> Result<()> {
    let Object { installation, inventory, variant, intent, .. } = *object;
    let rewritten_next = |id: &ObjectId, _: &Value| {
        let planned = inventory
            .entry(id)
            .is_some_and(|entry| matches!(entry.action(), Some(StepAction::Update | StepAction::Delete)));
        planned && variant == Variant::Interim
    };
    let body = desired.body();
    let check =
        DataCheck { skip: &rewritten_next, ..check_of(installation, &desired.entry, live, Crd(&body), activity) };
    let Some(current) = &inventory.current else { return Ok(()) };
    let accepted = if intent == Intent::Rollout {
        consent::during_the_rollout(installation.spec(), inventory)
    } else {
        Accepted::default()
    };
    if desired.is_provisional() {
        return check.authorise_harm().await;
    }
    if accepted == Accepted::All {
        check.authorise_harm().await?;
        return if transition::needs_no_check(live, Crd(&body)) {
            Ok(())
        } else {
            Due::before_late_findings(installation, inventory).take(activity).await
        };
    }
    let is_written = |entry: &Entry| entry.id.class() == Class::Crd && entry.action().is_some() && entry.seal.is_some();
    let has_waited = !inventory.entries.iter().any(is_written)
        && inventory.history.first().is_some_and(|past| !is_recent(past.started));
    let findings = check.before_the_write().await?;
    match consent::refusal(Reason::UnsafeCRDChange, &findings, &accepted, installation.spec(), current.revision) {
        Some(_) if intent == Intent::Repair => {
            let message =
                format!("{} was edited, and restoring it would harm {}", desired.entry.id, some_of(&findings, 3, "; "));
            Err(Problem::new(Reason::RepairFailed, message))
        }
        Some(refusal) => Err(refusal),
        None if data_check::has_errors(&findings) => {
            check.authorise_harm().await?;
            if has_waited { Due::before_late_findings(installation, inventory).take(activity).await } else { Ok(()) }
        }
        None => Ok(()),
    }
}
