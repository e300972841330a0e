//! An installation with its inventory during a pass, and the one way to store that.

use super::{
    installation::Installation,
    state::{
        self,
        clock::{self, Attention},
    },
};
use crate::{
    api::{EventReason, Reason},
    apply::Entry,
    problem::{Problem, Result},
    store::{Inventory, migrate},
};
use derive_more::Deref;
use jiff::Timestamp;

#[derive(Deref)]
pub struct Ledger<'l> {
    pub installation: &'l Installation,
    cluster_uid: &'l str,
    #[deref]
    inventory: Inventory,
    /// It differs from what the store's cache holds.
    edited: bool,
    /// The stored inventory is for another cluster, and the admin has not been told yet.
    moved: bool,
}

impl<'l> Ledger<'l> {
    /// It is empty until it is opened.
    pub fn new(installation: &'l Installation) -> Self {
        Self { installation, cluster_uid: "", inventory: Inventory::default(), edited: false, moved: false }
    }

    /// Reads the stored inventory, as far as it holds for this installation on this cluster. Nothing is written, so a
    /// kubeconfig that pointed elsewhere by mistake can be put back.
    pub async fn open(&mut self) -> Result<()> {
        let installation = self.installation;
        let (name, cluster) = (&installation.name, &installation.engine.cluster);
        let mut inventory = Inventory::clone(&*installation.view.store().inventory(name)?);
        inventory = state::recall::recall(inventory, installation.spec(), &installation.summary.status);
        installation.engine.notes.secrets.learn(inventory.all_secrets());
        if inventory.version > 0 && inventory.cluster != cluster.name {
            let message = format!(
                "the stored inventory of an earlier {name} is for another cluster; delete Secret windlass.inventory.{name} to start afresh"
            );
            return Err(Problem::new(Reason::Conflict, message));
        }
        let cluster_uid =
            cluster.uid().await.map_err(|error| Problem::from(error).about("cannot identify the cluster"))?;
        let is_here = migrate::is_for_cluster(&inventory, &installation.engine, cluster_uid).await?;
        let edited = is_here && inventory.current.is_some() && inventory.cluster_uid.is_none();
        if !is_here {
            inventory = state::start_afresh(inventory);
        }
        if !installation.summary.meta.deleting {
            inventory = state::reinstate(inventory);
        }
        (self.cluster_uid, self.inventory, self.edited, self.moved) = (cluster_uid, inventory, edited, !is_here);
        Ok(())
    }

    /// For the moment at which the inventory of the other cluster is lost for good.
    pub fn warn_if_moved(&mut self) {
        if std::mem::take(&mut self.moved) {
            let message =
                "this is another cluster than the one that it was installed in; its objects there are left as they are";
            self.installation.engine.notes.warn(EventReason::ClusterChanged, message.into());
        }
    }

    /// Stores `next`, unless it is the same.
    pub async fn commit(&mut self, next: Inventory) -> Result<()> {
        if next == self.inventory { Ok(()) } else { self.save(next).await }
    }

    /// Counts the time since the last pass towards the rollout's timeout, or leaves it out.
    pub async fn tick(&mut self, attention: Attention) -> Result<()> {
        match clock::tick(self, attention, Timestamp::now()) {
            Some(next) if clock::is_checkpoint(self, &next, self.installation.spec().timeout()) => {
                self.save(next).await?
            }
            Some(next) => (self.inventory, self.edited) = (next, true),
            None => {}
        }
        Ok(())
    }

    /// Stores the edits of this pass.
    pub async fn commit_edits(&mut self) -> Result<()> {
        if self.edited { self.save(self.inventory.clone()).await } else { Ok(()) }
    }

    /// Adds the finalizer, which must come before anything that an uninstall would have to remove.
    pub async fn add_finalizer(&self) -> Result<()> {
        let Installation { name, summary, view, .. } = self.installation;
        if summary.meta.deleting { Ok(()) } else { view.installations().add_finalizer(name, &summary.meta).await }
    }

    async fn save(&mut self, mut next: Inventory) -> Result<()> {
        self.add_finalizer().await?;
        next.cluster = self.installation.engine.cluster.name.clone();
        next.cluster_uid = Some(self.cluster_uid.into());
        self.installation.view.store().save(&self.installation.name, &mut next).await?;
        (self.inventory, self.edited) = (next, false);
        self.warn_if_moved();
        Ok(())
    }

    /// Changes a listed entry in memory. That is enough for whatever can be learned again from the cluster.
    pub fn update(&mut self, entry: Entry) {
        if let Ok(index) = self.inventory.entries.binary_search_by(|listed| listed.id.cmp(&entry.id)) {
            self.edited |= self.inventory.entries[index] != entry;
            self.inventory.entries[index] = entry;
        }
    }

    /// While nothing has begun, a retry is not worth an inventory and a finalizer. The next commit stores it.
    pub fn note_retry(&mut self, request: Option<String>) {
        self.inventory.retried = request;
    }

    /// Stores `next`, and first deletes the stored revisions that it no longer names.
    pub async fn commit_and_prune(&mut self, next: Inventory) -> Result<()> {
        let (Installation { name, summary, view, memory, .. }, kept) = (self.installation, next.stored_revisions());
        if next.waiting != self.waiting {
            // Another owner's content may have been accepted for the sake of the old wishes.
            memory.forget_verified();
        }
        // A copy may have been stored for a spec that was never recorded.
        let has_new_copy = next.resolved != self.resolved
            && next.resolved.iter().flat_map(|resolved| &resolved.sources).any(|pin| pin.copy.is_some());
        let dropped = Vec::from_iter(self.stored_revisions().into_iter().filter(|old| !kept.contains(old)));
        let is_due = match dropped[..] {
            _ if has_new_copy && self.version > 0 => true,
            [] => false,
            // A fleet's hub has too many Secrets to search for each cluster.
            [only] if summary.fleet().is_some() => !view.store().drop_small_revision(name, only).await?,
            _ => true,
        };
        if is_due {
            view.store().prune_revisions(name, &kept).await?;
        }
        self.commit(next).await
    }

    /// Drops an entry whose object is gone or let go, in memory.
    pub fn remove(&mut self, entry: &Entry) {
        if let Ok(index) = self.inventory.entries.binary_search_by(|listed| listed.id.cmp(&entry.id)) {
            self.inventory.entries.remove(index);
            self.edited = true;
        }
    }
}

/// Edits that were not stored are kept for the next pass.
impl Drop for Ledger<'_> {
    fn drop(&mut self) {
        if self.edited {
            self.installation.view.store().stash(&self.installation.name, &self.inventory);
        }
    }
}
