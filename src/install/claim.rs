//! An installation's standing with an object that it declares: who else has a say, and in whose name it writes.

use super::Install;
use crate::{
    apply::ownership::{self, Claim, Claimant, Voter},
    cluster::Seen,
    manifest::{Class, Declared, Digest, Injection, Json, ObjectId},
    problem::Result,
    runtime::subscriptions::Topic,
    store::{Entry, Inventory},
};
use std::sync::Arc;

impl Install<'_> {
    /// The other owners of an object that still have a say in it.
    pub(super) fn voters(&self, id: &ObjectId, seen: &Seen) -> Vec<Voter> {
        let vote = |owner: &str| {
            self.follow(Topic::Installation(owner.into()));
            let peer = self.context.peer(owner, &self.spec.cluster).filter(|peer| !peer.summary.meta.deleting)?;
            let runs = peer.inventory.entry(id)?.digest?;
            let waiting = peer.inventory.waiting.wants.iter().find(|(wanted, _)| wanted == id);
            Some(Voter { name: owner.into(), runs, wants: waiting.map_or(runs, |(_, digest)| *digest) })
        };
        seen.other_owners(self.name).filter_map(vote).collect()
    }

    pub(super) fn claim(&self, entry: &Entry, digest: Digest, seen: Option<&Seen>, repairing: bool) -> Result<Claim> {
        let wanted = |inventory: Arc<Inventory>| {
            inventory
                .waiting
                .wants
                .iter()
                .any(|(id, wanted)| *id == entry.id && Some(*wanted) == seen.and_then(|seen| seen.digest))
        };
        let consents = self.summary.meta.deleting || self.context.store.inventory(self.name).is_ok_and(wanted);
        let me =
            Claimant { name: self.name, adopt: self.spec.adopt, applied_before: entry.applied, repairing, consents };
        ownership::claim(&entry.id, digest, seen, &me, || {
            seen.map(|seen| self.voters(&entry.id, seen)).unwrap_or_default()
        })
    }

    /// Whether an object that exists is used without becoming the installation's.
    pub(super) fn borrows(&self, entry: &Entry, declared: &Declared, seen: &Seen) -> bool {
        match entry.id.class() {
            Class::Secret => {
                entry.injection == Some(Injection::CopiedSecret)
                    && seen.owners.is_empty()
                    && !(entry.applied && seen.digest.is_some())
            }
            // An account that is confined to a namespace has no right to label it.
            Class::Namespace => {
                let bare = || declared.body()["metadata"].fields().all(|(key, _)| key == "name");
                self.spec.service_account.is_some() && !seen.owned_by(self.name) && bare()
            }
            _ => false,
        }
    }
}

/// Whether Windlass may still write in its own name, now that the live object is known.
pub(super) fn is_privileged(entry: &Entry, claim: Claim, seen: Option<&Seen>, me: &str) -> bool {
    match claim {
        Claim::Create => true,
        Claim::Adopt => false,
        Claim::Join => entry.id.class() != Class::Crd,
        // Once others rely on it, it is no longer the installation's own.
        Claim::Change if seen.is_some_and(|seen| seen.other_owners(me).next().is_some()) => false,
        Claim::Hold | Claim::Change | Claim::Yield => {
            seen.is_some_and(|seen| seen.owned_by(me) || seen.owners.is_empty())
        }
    }
}
