//! The objects of the current revision, which are loaded only when one of them is to be written or compared.

use super::Install;
use crate::{
    api::Reason,
    manifest::Revision,
    problem::{Problem, Result},
    store::Inventory,
};
use std::sync::Arc;

impl Install<'_> {
    pub(super) async fn current_revision(&self, inventory: &Inventory) -> Result<Arc<Revision>> {
        let id = inventory.revision().unwrap_or_default();
        let remembered = self.remembered().revision.clone();
        if let Some(revision) = remembered.filter(|revision| revision.id == id) {
            return Ok(revision);
        }
        let revision = match self.context.store.revision(self.name, id).await {
            Ok(Some(revision)) => revision,
            Err(problem) if problem.reason != Reason::RepairFailed => return Err(problem),
            lost => self.render_again(inventory, lost.err()).await?,
        };
        let revision = Arc::new(revision);
        self.remembered().revision = Some(revision.clone());
        Ok(revision)
    }

    /// Replaces a stored revision that is gone, if the spec still renders to it.
    async fn render_again(&self, inventory: &Inventory, cause: Option<Problem>) -> Result<Revision> {
        let id = inventory.revision().unwrap_or_default();
        let mut candidate = self.candidate(inventory, None).await?;
        let mut revision = self.materialize(&mut candidate, inventory).await?;
        if revision.id != id {
            return Err(cause.unwrap_or(Problem::new(
                Reason::RepairFailed,
                format!("the stored revision {id} is gone, and the spec no longer renders to it"),
            )));
        }
        self.locate(&mut revision).await?;
        self.context.store.save_revision(self.name, &revision).await?;
        Ok(revision.clone())
    }
}
