//! Keeping the `caBundle` that a hook has filled into a declared object.
//!
//! Hooks do not run in a repair, so an object that is restored gets the bundle that was last seen in it. A webhook for
//! which none is known fails open.

use crate::{
    apply::{Entry, Injected, Live},
    cluster::Purpose,
    install::{ledger::Ledger, resolve::current::CurrentRevision},
    manifest::{Injection, kinds::ca_bundle},
    problem::{Problem, Result},
    progress::{Progress, done},
    store::Inventory,
};
use serde_json::Value;
use std::collections::BTreeMap;

pub fn content(entry: &Entry, live: Option<&Live>) -> Injected {
    Injected::FilledCaBundles(known(entry, live))
}

/// Notes a renewed bundle, so that a restored object never gets one from before.
pub fn remember(entry: &mut Entry, live: Option<&Live>) {
    if entry.injection == Some(Injection::FilledCaBundles) {
        entry.ca_bundles = known(entry, live);
    }
}

/// The live bundles go first: an operator or an admin may have renewed them.
fn known(entry: &Entry, live: Option<&Live>) -> BTreeMap<String, String> {
    let live = live.and_then(|live| live.object.as_ref()).map(bundles_in).unwrap_or_default();
    entry.ca_bundles.clone().into_iter().chain(live).collect()
}

fn bundles_in(object: &Value) -> BTreeMap<String, String> {
    let holders = ca_bundle::holders(object).into_iter();
    holders.filter_map(|holder| Some((holder.name.clone(), holder.bundle(object)?.to_owned()))).collect()
}

/// Stores the bundles as the hooks have left them, and waits for those that a webhook needs in order to fail closed.
pub async fn record(ledger: &mut Ledger<'_>, revision: &CurrentRevision) -> Result<Progress> {
    let installation = ledger.installation;
    let is_filled =
        |entry: &&mut Entry| entry.injection == Some(Injection::FilledCaBundles) && entry.digest().is_some();
    if ledger.declared().all(|entry| entry.injection != Some(Injection::FilledCaBundles)) {
        return Ok(Progress::DONE);
    }
    let (mut next, mut waits) = (Inventory::clone(ledger), Vec::new());
    let revision = done!(revision.get(installation, ledger).await?);
    for entry in next.entries.iter_mut().filter(is_filled) {
        let Some(live) = installation.engine.read(Purpose::Observe, entry).await? else { continue };
        entry.ca_bundles = bundles_in(&live);
        let declared = revision.get(&entry.id).map(|declared| declared.body()).unwrap_or_default();
        let closes =
            |webhook: &str| declared.pointer(webhook).is_some_and(|webhook| webhook["failurePolicy"] != "Ignore");
        let mut lacking =
            ca_bundle::unfilled(&declared).into_iter().filter(|holder| !entry.ca_bundles.contains_key(&holder.name));
        if let Some(holder) = lacking.find(|holder| holder.webhook().is_some_and(closes)) {
            waits.push(Problem::progressing(format!(
                "{}: webhook {} fails open until a hook or the operator fills in its caBundle; change spec.rerender to run the hooks again",
                entry.id, holder.name
            )));
        }
    }
    if next != **ledger {
        ledger.commit(next).await?;
        // The earlier steps now have the bundles to write.
        installation.view.trigger.wake();
        waits.push(Problem::progressing("closing the webhooks"));
    }
    Ok(Progress::after(waits))
}
