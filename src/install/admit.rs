//! Deciding whether the revision that the spec asks for may begin, and beginning it.

use super::{Install, candidate::Candidate, review::Review};
use crate::{
    api::{Approval, ControllerInstallation, OnFailure, Outcome, Reason, Severity},
    cluster::key_of,
    context::Summary,
    manifest::{Digest, ObjectId, Revision},
    problem::{Problem, Result, some_of},
    resources,
    store::{Entry, Inventory, Past, Resolved, Rollout, Waiting},
};
use jiff::Timestamp;
use std::sync::Arc;

/// Why the spec's revision is not the one that runs.
pub struct Hold {
    pub problem: Problem,
    pub review: Option<Box<Review>>,
    pub resolved: Option<Resolved>,
}

impl From<Problem> for Hold {
    fn from(problem: Problem) -> Self {
        Self { problem, review: None, resolved: None }
    }
}

impl Install<'_> {
    /// Makes the spec's revision the current one, unless something holds it back.
    pub async fn advance(&self, inventory: &mut Inventory) -> Result<(), Hold> {
        self.remembered().tripwires.clear();
        let mut candidate = self.candidate(inventory, None).await?;
        let abandoned = inventory
            .rolled_back
            .clone()
            .filter(|failed| failed.revision == candidate.id && self.spec.on_failure == OnFailure::Rollback);
        let fallback = inventory.applied().map(|past| past.revision).filter(|_| abandoned.is_some());
        if let Some(fallback) = fallback {
            candidate = Candidate::stored(fallback, candidate.resolved);
        }
        if inventory.revision() == Some(candidate.id) {
            self.stay(&candidate, inventory).await?;
        } else {
            self.admit(candidate, inventory, fallback.is_some()).await?;
        }
        match abandoned.zip(fallback).filter(|_| inventory.is_complete()) {
            Some((failed, fallback)) => {
                let message = format!(
                    "revision {} failed and {fallback} runs again; change the content to try anew. It failed with: {}",
                    failed.revision, failed.cause
                );
                Err(Problem::new(Reason::RolledBack, message).into())
            }
            None => Ok(()),
        }
    }

    /// Keeps the record true when the spec changes and the revision does not.
    async fn stay(&self, candidate: &Candidate, inventory: &mut Inventory) -> Result<()> {
        let mut updated =
            Inventory { resolved: candidate.resolved.clone(), waiting: Waiting::default(), ..inventory.clone() };
        if !candidate.returning {
            let version = self.release_version(inventory.package());
            updated.history.iter_mut().take(1).for_each(|past| past.version = version.clone());
        }
        self.save_if_changed(inventory, updated).await
    }

    async fn save_if_changed(&self, inventory: &mut Inventory, mut updated: Inventory) -> Result<()> {
        if updated.waiting.wants != inventory.waiting.wants {
            // Another owner's content may have been accepted for the sake of the old wishes.
            self.remembered().verified.clear();
        }
        if updated != *inventory {
            self.protect().await?;
            updated.cluster = self.spec.cluster.clone();
            self.context.store.save(self.name, &mut updated).await?;
            *inventory = updated;
        }
        Ok(())
    }

    /// Adds the finalizer, which must come before anything that an uninstall would have to remove.
    pub async fn protect(&self) -> Result<()> {
        let Some(known) =
            self.context.installations.get(self.name).filter(|known| known.meta.uid == self.summary.meta.uid)
        else {
            return Err(Problem::waiting("the installation has just been deleted"));
        };
        if !known.meta.finalized() {
            let meta = resources::set_finalizer::<ControllerInstallation>(
                &self.context.home.client,
                self.name,
                &known.meta,
                true,
            )
            .await?;
            self.context.update(self.name, Summary { meta, ..(*known).clone() });
        }
        Ok(())
    }

    async fn admit(&self, mut candidate: Candidate, inventory: &mut Inventory, rolling_back: bool) -> Result<(), Hold> {
        let mut revision = self.materialize(&mut candidate, inventory).await?;
        if inventory.revision() == Some(candidate.id) {
            return Ok(self.stay(&candidate, inventory).await?);
        }
        let mut review = self.review(&candidate, &mut revision, inventory, false).await?;
        // With its inventory lost, an installation that would change nothing needs no second approval.
        let restored = inventory.current.is_none() && review.steps.is_empty() && review.problems.is_empty();
        let approved = self.spec.approval == Approval::Automatic
            || rolling_back
            || restored
            || self.spec.approved_revision.parse() == Ok(revision.id);
        let awaits_dependencies = !review.solution.is_empty()
            && review.problems.first().is_some_and(|problem| problem.reason == Reason::RequirementMissing);
        if !approved && (review.problems.is_empty() || awaits_dependencies) {
            let brings = some_of(
                review.solution.iter().map(|package| format!("{} {}", package.name, package.version)),
                20,
                ", ",
            );
            let brings = if awaits_dependencies { format!(", and brings in {brings}") } else { String::new() };
            let message = format!(
                "revision {} waits for approval{brings}; run `windlass approve {}`, or set approvedRevision",
                revision.id, self.name
            );
            review.problems.insert(0, Problem::new(Reason::ApprovalRequired, message));
        }
        let Some(problem) = review.problems.first().cloned() else {
            return Ok(self.begin(candidate, revision.clone(), review, inventory).await?);
        };
        let mut solution = if approved { review.solution.clone() } else { Vec::new() };
        // A provider drops out of the solution once its API is served, but is needed all the same.
        let earlier = inventory
            .waiting
            .solution
            .iter()
            .filter(|old| approved && !review.solution.iter().any(|new| new.name == old.name));
        solution.extend(earlier.cloned());
        solution.sort_by(|a, b| a.name.cmp(&b.name));
        let waiting = Waiting { wants: self.wants(&revision, inventory), solution };
        let resolved = if inventory.version > 0 { candidate.resolved.clone() } else { None };
        self.save_if_changed(inventory, Inventory { waiting, resolved, ..inventory.clone() }).await?;
        if approved {
            self.install_dependencies(&review.solution).await?;
        }
        Err(Hold { problem, review: Some(Box::new(review)), resolved: candidate.resolved })
    }

    /// The waiting revision's content for the objects that other installations own too.
    fn wants(&self, revision: &Revision, inventory: &Inventory) -> Vec<(ObjectId, Digest)> {
        let shared =
            |entry: &Entry| self.watch(entry).get(&key_of(&entry.id)).is_some_and(|seen| seen.owners.len() > 1);
        let changed = revision
            .objects
            .iter()
            .filter(|new| inventory.entry(&new.id).is_some_and(|old| old.digest != Some(new.digest) && shared(old)));
        changed.map(|new| (new.id.clone(), new.digest)).collect()
    }

    /// Stores the revision and lists its objects in the inventory. From here on it is what repair restores.
    async fn begin(
        &self,
        candidate: Candidate,
        revision: Revision,
        review: Review,
        inventory: &mut Inventory,
    ) -> Result<()> {
        self.protect().await?;
        let store = &self.context.store;
        if !candidate.returning {
            store.save_revision(self.name, &revision).await?;
        }
        let started = Timestamp::now();
        let mut permissions = review.permissions;
        let omitted_rights = permissions.abridge();
        let (needs, package) = (revision.needs.clone(), revision.package.clone());
        let mut begun = Inventory {
            cluster: self.spec.cluster.clone(),
            current: Some(Rollout {
                revision: revision.id,
                started,
                complete: false,
                returning: candidate.returning,
                needs,
                package,
                permissions,
                omitted_rights,
            }),
            resolved: candidate.resolved,
            waiting: Waiting::default(),
            rolled_back: inventory
                .rolled_back
                .clone()
                .filter(|failed| candidate.returning && failed.revision != revision.id),
            entries: review.entries,
            ..inventory.clone()
        };
        if begun.remember(Past { revision: revision.id, version: review.version, started, outcome: Outcome::Started }) {
            store.prune_revisions(self.name, &begun.history).await?;
        }
        store.save(self.name, &mut begun).await?;
        *inventory = begun;
        review.warnings.into_iter().take(10).for_each(|warning| self.warn("HookSkipped", warning));
        let (accepted, warned): (Vec<_>, Vec<_>) =
            review.findings.iter().partition(|finding| finding.severity == Severity::Error);
        for (reason, findings) in [("FindingsAccepted", accepted), ("StatusFieldsPruned", warned)]
            .into_iter()
            .filter(|(_, findings)| !findings.is_empty())
        {
            self.warn(reason, some_of(findings, 5, "; "));
        }
        let mut remembered = self.remembered();
        remembered.revision = Some(Arc::new(revision));
        remembered.tripwires.clear();
        remembered.contests.clear();
        remembered.pods = None;
        Ok(())
    }
}
