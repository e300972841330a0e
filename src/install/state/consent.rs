//! `forceRevision` accepts the findings that were reported, once. Nothing here does I/O.

use crate::{
    api::{Finding, InstallationSpec, Reason, Severity},
    manifest::{Digest, RevisionId},
    problem::{Problem, some_of},
    store::{Accepted, Inventory},
};
use std::collections::BTreeSet;

pub fn is_forced(spec: &InstallationSpec, revision: RevisionId) -> bool {
    revision.is_named_by(&spec.force_revision)
}

/// What tells the errors among findings apart. A message may quote a value that changes.
pub fn digests(findings: &[Finding]) -> BTreeSet<Digest> {
    errors(findings).map(digest).collect()
}

fn digest(finding: &Finding) -> Digest {
    Digest::of(&(&finding.object, &finding.field))
}

fn errors(findings: &[Finding]) -> impl Iterator<Item = &Finding> {
    findings.iter().filter(|finding| finding.severity == Severity::Error)
}

/// What is accepted of a revision that has not begun.
pub fn before_the_revision(spec: &InstallationSpec, inventory: &Inventory, revision: RevisionId) -> Accepted {
    let has_begun_before = inventory.history.iter().any(|past| past.revision == revision);
    match &inventory.waiting.reported {
        _ if !is_forced(spec, revision) || inventory.forced == Some(revision) => Accepted::default(),
        Some((reported, findings)) if *reported == revision => Accepted::Only(findings.clone()),
        // It was set for an earlier rollout, or for another cluster of the fleet.
        _ if has_begun_before || spec.release.is_some() => Accepted::default(),
        // Only `windlass plan` has reported anything.
        _ => Accepted::All,
    }
}

/// The findings that a later `forceRevision` will accept, once `findings` are in status.
pub fn reported(
    spec: &InstallationSpec,
    inventory: &Inventory,
    revision: RevisionId,
    findings: &[Finding],
) -> Option<(RevisionId, BTreeSet<Digest>)> {
    let reported = match before_the_revision(spec, inventory, revision) {
        Accepted::Only(accepted) if is_forced(spec, revision) => accepted,
        _ => digests(findings),
    };
    (!reported.is_empty()).then_some((revision, reported))
}

/// What is accepted of the rollout that is under way.
pub fn during_the_rollout(spec: &InstallationSpec, inventory: &Inventory) -> Accepted {
    let is_forced = inventory.revision().is_some_and(|revision| is_forced(spec, revision));
    inventory.rollout().filter(|_| is_forced).map(|rollout| rollout.accepted.clone()).unwrap_or_default()
}

/// Consent that has been used up can be given anew, once `forceRevision` has been taken out of the spec.
pub fn follow_spec(inventory: &mut Inventory, spec: &InstallationSpec) {
    inventory.forced.take_if(|used| !is_forced(spec, *used));
    if let Some(current) = inventory.current.as_mut().filter(|current| is_forced(spec, current.revision))
        && let Some(rollout) = current.rollout.as_mut().filter(|_| inventory.forced.is_none())
    {
        (rollout.accepted, inventory.forced) = (Accepted::All, Some(current.revision));
    }
}

/// The refusal that findings amount to, if any is an error that is not accepted.
pub fn refusal(
    reason: Reason,
    findings: &[Finding],
    accepted: &Accepted,
    spec: &InstallationSpec,
    revision: RevisionId,
) -> Option<Problem> {
    let Accepted::Only(accepted) = accepted else { return None };
    let open = some_of(errors(findings).filter(|finding| !accepted.contains(&digest(finding))), 5, "; ");
    let mend = if reason == Reason::DataAtRisk { "Change the spec" } else { "Mend or delete these objects" };
    let accept = match is_forced(spec, revision) {
        true => "since forceRevision accepts only what status has already reported, remove it and set it again once status names this".into(),
        false => format!("accept the harm with forceRevision: \"{}\"", revision.short()),
    };
    (!open.is_empty()).then(|| Problem::new(reason, format!("{open}. {mend}, or {accept}")))
}
