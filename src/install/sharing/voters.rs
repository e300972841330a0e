//! Who else has a say in an object, from its owner labels and the other installations' inventories.

use super::announcements;
use crate::{
    apply::{Entry, Live, Owners, Standing, Voter},
    install::installation::Installation,
    manifest::{Class, Declared},
    problem::Result,
    store::Inventory,
};
use std::sync::Arc;

pub async fn owners<'i>(
    installation: &'i Installation,
    inventory: &Inventory,
    entry: &Entry,
    live: Option<&Live>,
) -> Result<Owners<'i>> {
    let me = &*installation.engine.owner;
    // An object may have a thousand owners, and they only matter if its content would change.
    let Some(live) = live.filter(|live| live.seen.digest != entry.digest() && entry.id.class() != Class::Namespace)
    else {
        return Ok(Owners { me, voters: Vec::new(), consents: false });
    };
    let mut voters: Vec<Voter> =
        me.others(&live.seen).filter_map(|owner| vote(installation, owner, entry, live)).collect();
    if entry.id.class() == Class::Crd {
        voters.sort_by_key(|voter| (voter.runs, voter.wants, voter.known));
        voters.dedup_by_key(|voter| (voter.runs, voter.wants, voter.known));
        for voter in voters.iter_mut().filter(|voter| voter.known && voter.wants != entry.digest()) {
            let store = installation.view.store();
            let Some(revision) = store.inventory(&voter.name)?.revision() else { continue };
            voter.copy = store
                .inspect(&voter.name, revision, |theirs| theirs.get(&entry.id).map(Declared::body))
                .await?
                .flatten();
        }
    }
    let waiting = &inventory.waiting;
    let consents = installation.summary.meta.deleting
        || waiting.drops.contains(&entry.id)
        || waiting.wants.iter().any(|(id, wanted)| *id == entry.id && Some(*wanted) == live.seen.digest);
    Ok(Owners { me, voters, consents })
}

/// `None` for an owner that is leaving the object, only uses it, has been outvoted on it, or has gone without its uninstall.
fn vote(installation: &Installation, owner: &str, entry: &Entry, live: &Live) -> Option<Voter> {
    // This installation's own name on another's label is that of a namesake.
    let (summary, inventory) = match owner == &*installation.name {
        true => (None, None),
        false => installation.view.owner(owner, &installation.engine.cluster),
    };
    if summary.as_ref().map_or(inventory.is_some(), |summary| summary.meta.deleting) {
        return None;
    }
    let Some(inventory) = inventory.filter(|inventory: &Arc<Inventory>| inventory.entry(&entry.id).is_some()) else {
        let wants = live.object.as_ref().and_then(|object| announcements::wish_of(owner, object)).or(live.seen.digest);
        return Some(Voter { name: owner.into(), known: false, runs: live.seen.digest, wants, copy: None });
    };
    let theirs = inventory
        .entry(&entry.id)
        .filter(|theirs| !matches!(theirs.standing, Standing::Outvoted(_)) && !theirs.is_only_used())?;
    let runs = theirs.digest().filter(|_| !inventory.waiting.drops.contains(&entry.id))?;
    let wants = inventory.waiting.wants.iter().find(|(id, _)| *id == entry.id).map_or(runs, |(_, digest)| *digest);
    Some(Voter { name: owner.into(), known: true, runs: Some(runs), wants: Some(wants), copy: None })
}
