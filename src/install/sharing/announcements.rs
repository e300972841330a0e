//! Telling owners that this Windlass does not know what a held revision wants of the objects that they share.
//!
//! They cannot read the inventory, so the wish is an annotation on the object. Without it, two such owners that both
//! changed to the same content would each wait for the other.

use crate::{
    api::names,
    apply::Entry,
    cluster::{Detail, Purpose, Seen},
    install::{installation::Installation, ledger::Ledger},
    manifest::{ContentDigest, Revision},
    problem::{Problem, Result},
    store::Inventory,
};
use serde_json::{Value, json};

/// Announces the held revision's content for the `contested` objects.
pub async fn announce(ledger: &mut Ledger<'_>, held: &Revision, contested: &[Entry]) -> Result<()> {
    withdraw(ledger, Some(held)).await?;
    let mut announced = ledger.announced.clone();
    announced.retain(|old| contested.iter().all(|new| new.id != old.id));
    announced.extend(contested.iter().cloned());
    announced.sort_by(|a, b| a.id.cmp(&b.id));
    // Recorded first, so that no annotation is ever forgotten.
    ledger.commit(Inventory { announced, ..ledger.clone() }).await?;
    for entry in contested {
        write(ledger.installation, entry, entry.digest(), Purpose::Manage).await?;
    }
    Ok(())
}

/// Removes the announcements that neither the `held` revision nor a rollout under way stands for.
pub async fn withdraw(ledger: &mut Ledger<'_>, held: Option<&Revision>) -> Result<()> {
    let installation = ledger.installation;
    let rolling = ledger.unfinished().is_some() && !installation.summary.meta.deleting;
    let stands = |wish: &Entry| {
        held.and_then(|held| held.get(&wish.id)).map(|declared| declared.digest) == wish.digest()
            || rolling && ledger.entry(&wish.id).is_some_and(|entry| entry.digest() == wish.digest())
    };
    let (announced, void): (Vec<Entry>, Vec<Entry>) = ledger.announced.iter().cloned().partition(stands);
    if void.is_empty() {
        return Ok(());
    }
    for wish in &void {
        write(installation, wish, None, Purpose::Orphan).await?;
    }
    ledger.commit(Inventory { announced, ..ledger.clone() }).await
}

async fn write(
    installation: &Installation,
    entry: &Entry,
    wish: Option<ContentDigest>,
    purpose: Purpose<'_>,
) -> Result<()> {
    let engine = &installation.engine;
    let (entry, Some(live)) = engine.locate(Purpose::Observe, entry).await? else { return Ok(()) };
    let name = engine.owner.name_on(Some(&Seen::of(&entry.id, &live)));
    if wish_of(name, &live) == wish {
        return Ok(());
    }
    let patch = json!({"metadata": {"uid": live["metadata"]["uid"], "annotations": {key(name): wish}}});
    let patched = engine.identity.client(purpose).await?.merge(&entry.path(), patch, Detail::Metadata).await;
    patched.map(drop).map_err(|error| Problem::from(error).about(&entry.id))
}

/// The content that an owner has announced for an object.
pub fn wish_of(owner: &str, object: &Value) -> Option<ContentDigest> {
    object["metadata"]["annotations"][key(owner)].as_str()?.parse().ok()
}

fn key(owner: &str) -> String {
    format!("{}{owner}", names::WANTS_PREFIX)
}
