//! The plan for a revision, which status and `windlass plan` both show.

use super::{
    Install,
    candidate::{Candidate, Local},
    preflight::{PlannedStep, Preflight},
};
use crate::{
    api::{Action, Finding, Permissions, Plan, StepState},
    install::permissions,
    manifest::{Class, Digest, Package, Revision, Stage},
    problem::{Problem, Result},
    store::{Entry, Inventory},
};

/// The plan for a revision, and what stands in its way.
#[derive(Default)]
pub struct Review {
    pub revision: Digest,
    pub version: Option<String>,
    pub steps: Vec<PlannedStep>,
    pub permissions: Permissions,
    pub findings: Vec<Finding>,
    /// Any one of these refuses it; the first is the reason.
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    /// The other packages that it was solved with.
    pub solution: Vec<Package>,
    pub(super) entries: Vec<Entry>,
}

impl Review {
    /// The whole plan, of which no step has been taken.
    pub fn plan(&self) -> Plan {
        let steps = self.steps.iter().map(|step| step.id.step(step.action, StepState::Pending, step.note.clone()));
        Plan {
            revision: self.revision.to_string(),
            steps: steps.collect(),
            permissions: self.permissions.clone(),
            findings: self.findings.clone(),
            omitted: None,
        }
    }
}

impl Install<'_> {
    /// The plan that the controller would make for `local`, with field diffs.
    pub async fn plan(&self, inventory: &mut Inventory, local: &Local<'_>) -> Result<Review> {
        let mut candidate = self.candidate(inventory, Some(local)).await?;
        let mut revision = self.materialize(&mut candidate, inventory).await?;
        self.review(&candidate, &mut revision, inventory, true).await
    }

    pub(super) async fn review(
        &self,
        candidate: &Candidate,
        revision: &mut Revision,
        inventory: &mut Inventory,
        with_diffs: bool,
    ) -> Result<Review> {
        let stored = inventory.history.iter().find(|past| past.revision == revision.id).filter(|_| candidate.returning);
        let mut review = Review {
            revision: revision.id,
            version: stored
                .map_or_else(|| self.release_version(revision.package.as_ref()), |past| past.version.clone()),
            warnings: revision.warnings.clone(),
            solution: candidate.choice.as_ref().map(|choice| choice.solution.clone()).unwrap_or_default(),
            ..Review::default()
        };
        let checks = async {
            // The way back to what ran before is never barred by what the new spec requires.
            if !candidate.returning {
                self.check_requirements(revision).await?;
                self.check_dependents(review.version.as_deref(), revision, inventory)?;
            }
            let mut checked = self.preflight(revision, inventory, candidate.returning, with_diffs).await?;
            if checked.unlisted && inventory.current.is_none() && inventory.entries.is_empty() {
                inventory.entries = self.rebuild().await?;
                checked = self.preflight(revision, inventory, candidate.returning, with_diffs).await?;
            }
            Ok(checked)
        };
        let Preflight { entries, steps, findings, problems, .. } =
            checks.await.unwrap_or_else(|problem| Preflight { problems: vec![problem], ..Preflight::default() });
        if entries.is_empty() || steps.iter().any(|step| matches!(step.id.class(), Class::Role | Class::Binding)) {
            let old = match inventory.revision() {
                Some(current) => self.context.store.revision(self.name, current).await.unwrap_or_default(),
                None => None,
            };
            review.permissions = permissions::between(old.as_ref(), revision);
        }
        review = Review { entries, steps, findings, problems, ..review };
        review
            .steps
            .sort_by_key(|step| (matches!(step.action, Action::Delete | Action::Keep), Stage::of(step.id.class())));
        Ok(review)
    }

    pub(super) fn release_version(&self, package: Option<&Package>) -> Option<String> {
        let declared = self.spec.version.clone().filter(|_| self.spec.package().is_none());
        declared.or(package.map(|package| package.version.clone()))
    }
}
