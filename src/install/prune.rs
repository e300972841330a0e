//! Removing what a revision has dropped.

use super::{Install, preflight::PlannedStep};
use crate::{
    api::{Action, DeletionPolicy},
    apply::removal::{self, Removal},
    manifest::{Class, ObjectId, Revision, Teardown, crd::Crd},
    problem::Result,
    store::{Entry, Inventory},
};
use serde_json::Value;

impl Install<'_> {
    /// The step for an object that a revision drops, unless it is gone already.
    pub(super) async fn plan_removal(
        &self,
        entry: &Entry,
        revision: &Revision,
        inventory: &Inventory,
    ) -> Result<Option<PlannedStep>> {
        let Some(served) = self.served_entry(entry).await? else { return Ok(None) };
        let Some(live) = self.read(&self.admin, &served).await? else { return Ok(None) };
        let mut in_use = false;
        if entry.id.class() == Class::Crd && !self.spec.disposable_crds.contains(&entry.id.name) {
            let dropped_too =
                |id: &ObjectId, object: &Value| revision.get(id).is_none() && self.goes_with_me(id, object, inventory);
            in_use =
                self.population(entry, Crd(&live), dropped_too).await.map_or(true, |population| population.count > 0);
        }
        let (action, note) = match removal::decide(self.name, &entry.id, &live, DeletionPolicy::IfUnused, in_use) {
            Removal::Forget => return Ok(None),
            Removal::Leave => (Action::Keep, Some("another installation owns it")),
            Removal::Release(why) => (Action::Keep, Some(why)),
            Removal::Keep => (Action::Keep, Some("it still has objects")),
            Removal::Delete => (Action::Delete, None),
        };
        Ok(Some(PlannedStep { id: entry.id.clone(), action, note: note.map(String::from), changes: Vec::new() }))
    }

    /// Removes what the current revision has dropped.
    pub(super) async fn prune(&self, inventory: &mut Inventory) -> Result<()> {
        // A CRD that could not go back may still convert through a Service of the revision that it came with.
        let mut needed = Vec::new();
        for entry in inventory.declared().filter(|entry| entry.kept) {
            needed.extend(self.read(&self.admin, entry).await?.and_then(|live| Crd(&live).conversion_service()));
        }
        inventory
            .entries
            .iter_mut()
            .filter(|entry| entry.digest.is_none())
            .for_each(|entry| entry.kept |= needed.contains(&entry.id));
        for phase in Teardown::ALL {
            self.remove_all(inventory, phase, DeletionPolicy::IfUnused).await?;
        }
        Ok(())
    }
}
