//! Changing a CRD that exists: other owners' claims, the stored objects, and the way across versions.

use super::{Install, body::Variant, failure::Failure, sync::Task, update::Precondition};
use crate::{
    api::{Action, Finding, Reason, Severity},
    apply::ownership::Claim,
    cluster::Seen,
    crd::transition::{self, first_uncovered},
    manifest::{Declared, Digest, ObjectId, crd::Crd},
    problem::{Problem, Result, some_of},
    store::{Entry, Inventory},
};
use serde_json::Value;

pub(super) enum Verdict {
    UseLive,
    Apply(Variant),
}

impl Install<'_> {
    /// Whether the live CRD is used as it is. Fails if changing it would take something from another owner.
    pub(super) async fn defers_to_live(
        &self,
        declared: &Declared,
        desired: Crd<'_>,
        live: Crd<'_>,
        repairing: bool,
    ) -> Result<bool> {
        let seen = Seen::of(&declared.id, live.0);
        if seen.digest == Some(declared.digest) {
            return Ok(false);
        }
        let mut dissenters = self.voters(&declared.id, &seen);
        dissenters.retain(|voter| voter.wants != declared.digest);
        // A CRD that a former owner left wider stays so until a revision says otherwise.
        let inherited = repairing && seen.digest.is_some();
        if (inherited || !dissenters.is_empty()) && first_uncovered(live, desired).is_none() {
            return Ok(true);
        }
        dissenters.sort_by_key(|voter| voter.runs);
        dissenters.dedup_by_key(|voter| voter.runs);
        for voter in dissenters {
            let revision = match self.context.store.inventory(&voter.name)?.revision() {
                Some(id) => self.context.store.revision(&voter.name, id).await?,
                None => None,
            };
            let theirs = revision.as_ref().and_then(|revision| revision.get(&declared.id)).map(Declared::body);
            if let Some(lost) = first_uncovered(desired, theirs.as_ref().map_or(live, Crd)) {
                let message = format!(
                    "{}: installation {} declares {lost}, which this revision lacks; upgrade that installation too",
                    declared.id, voter.name
                );
                return Err(Problem::new(Reason::Conflict, message));
            }
        }
        Ok(false)
    }

    /// Checks a change at the moment of writing it, and turns `body` into the form that is safe now.
    ///
    /// For the final form this first migrates the stored objects, and `live` becomes what that left.
    pub(super) async fn change_crd(
        &self,
        entry: &Entry,
        task: &Task<'_>,
        body: &mut Value,
        live: &mut Value,
        claim: Claim,
    ) -> Result<Verdict, Failure> {
        let declared = task.declared;
        if entry.kept
            || claim == Claim::Change && self.defers_to_live(declared, Crd(body), Crd(live), task.repairing).await?
        {
            return Ok(Verdict::UseLive);
        }
        let interim = transition::interim(Crd(live), Crd(body));
        let migrates = transition::needs_migration(Crd(live), Crd(body));
        if claim == Claim::Join && interim.is_none() {
            return Ok(Verdict::Apply(Variant::Final));
        }
        self.insist_on_safe_data(entry, task, Crd(live), Crd(body), task.form).await?;
        // The new controller will not serve the webhook that the old objects need, so they move while the old one does.
        let now_or_never = migrates && Crd(live).converts_by_webhook() && !Crd(body).converts_by_webhook();
        if (interim.is_none() && !migrates) || task.form == Variant::Interim && !now_or_never {
            let form = if interim.is_some() || migrates { Variant::Interim } else { Variant::Final };
            interim.into_iter().for_each(|interim| *body = interim);
            return Ok(Verdict::Apply(form));
        }
        let client = self.actor_for(entry.privileged).await?;
        let bridge = interim.unwrap_or_else(|| body.clone());
        if Crd(live).storage() != Crd(body).storage() {
            self.update(
                client,
                entry,
                self.finish(declared, bridge.clone(), Some(live)).await?,
                live,
                Precondition::of(claim),
            )
            .await?;
        }
        *live = self.migrate(client, entry, Crd(body)).await?;
        if let Some(interim) = transition::interim(Crd(live), Crd(body)).filter(|_| task.form == Variant::Interim) {
            *body = interim;
            return Ok(Verdict::Apply(Variant::Interim));
        }
        Ok(Verdict::Apply(Variant::Final))
    }

    /// Fails if stored objects would be harmed. The check that preceded the revision counts for its first write.
    async fn insist_on_safe_data(
        &self,
        entry: &Entry,
        task: &Task<'_>,
        live: Crd<'_>,
        desired: Crd<'_>,
        form: Variant,
    ) -> Result<()> {
        let forced =
            task.inventory.current.as_ref().is_some_and(|current| self.is_forced(current.revision, current.returning))
                && !task.repairing;
        if forced || form == Variant::Interim && self.remembered().checked.contains(&change_key(task.declared, live)) {
            return Ok(());
        }
        let findings = self
            .check_data(entry, live, desired, &|id, _| is_own(task.inventory, id) && form == Variant::Interim)
            .await?;
        let revision = task.inventory.revision().unwrap_or_default();
        unsafe_change(&findings, revision).map_or(Ok(()), |problem| {
            Err(if task.repairing {
                Problem::new(
                    Reason::RepairFailed,
                    format!("{} was edited, and restoring it would harm {}", entry.id, some_of(&findings, 3, "; ")),
                )
            } else {
                problem
            })
        })
    }

    /// A force never counts on the way back: it was given for the data of an earlier day.
    pub(super) fn is_forced(&self, revision: Digest, returning: bool) -> bool {
        !returning && self.spec.force_revision.parse() == Ok(revision)
    }
}

fn is_own(inventory: &Inventory, id: &ObjectId) -> bool {
    inventory.entry(id).is_some_and(|entry| matches!(entry.action, Some(Action::Update | Action::Delete)))
}

pub(super) fn change_key(declared: &Declared, live: Crd) -> Digest {
    Digest::of(&(declared.digest, &live.0["metadata"]["uid"], &live.0["metadata"]["generation"]))
}

/// The refusal that findings amount to, if any is an error.
pub(super) fn unsafe_change(findings: &[Finding], revision: Digest) -> Option<Problem> {
    let mut errors = findings.iter().filter(|finding| finding.severity == Severity::Error).peekable();
    errors.peek()?;
    let message = format!(
        "{}. Mend or delete these objects, or accept the harm with forceRevision: \"{revision}\"",
        some_of(errors, 5, "; ")
    );
    Some(Problem::new(Reason::UnsafeCRDChange, message))
}
