//! Telling of the CRDs that someone has deleted in spite of the guard.

use super::installation::Installation;
use crate::{
    api::{DATA_LOST, EventReason, names},
    apply::Entry,
    cluster::{Detail, Error, Path, Purpose},
    manifest::{Class, Json, kinds::crd::Crd},
    problem::{Result, some_of},
    runtime::backoff::doubling,
    store::Inventory,
};
use backon::Retryable;
use serde_json::Value;
use std::time::Duration;

/// What status must say until a restore, if anything.
pub async fn review(installation: &Installation, inventory: &Inventory) -> Option<String> {
    let Installation { name, summary, view, engine, memory, .. } = installation;
    let (mut lost, mut is_news) = (Vec::new(), false);
    let is_in_status = summary.status.conditions.iter().any(|condition| condition.type_ == DATA_LOST);
    for entry in inventory.declared().filter(|entry| entry.id.class() == Class::Crd && !entry.is_borrowed()) {
        let Some(seen) = engine.cluster.crds.get(&entry.id.name).filter(|seen| seen.data_lost.is_some()) else {
            continue;
        };
        if !may_have_had_objects(installation, entry).await.unwrap_or(true) {
            continue;
        }
        let mut told = memory.told_losses.lock();
        if !told.contains(&seen.uid) {
            // After a restart, only status knows that the Event has been recorded.
            is_news |= !told.is_empty() || !is_in_status;
            told.push(seen.uid);
        }
        lost.extend(seen.data_lost.as_deref().map(|time| (*time, &entry.id.name)));
    }
    let (first, _) = *lost.iter().min()?;
    let way_back = match view.newest_snapshot(name, &engine.cluster, Some(first)).await.unwrap_or_default() {
        Some(id) => {
            format!("the newest snapshot from before is {id}, so run `windlass restore {name} --snapshot {id}`")
        }
        None => format!(
            "the cluster has no snapshot from before, so run `windlass restore {name} --file FILE` if you have one"
        ),
    };
    let message = format!(
        "someone deleted the CRD {} with any objects that it had; {way_back}, or dismiss this with `kubectl annotate crd -l {} {}-`",
        some_of(lost.iter().map(|(_, crd)| crd), 5, ", "),
        names::owner_label(name),
        names::DATA_LOST,
    );
    if is_news {
        engine.notes.warn(EventReason::DataLost, message.clone());
    }
    Some(message)
}

/// A CRD does not count its objects. But for some minutes etcd still has them, at the moment at which the deletion began.
/// False also while the new CRD is not served yet.
async fn may_have_had_objects(installation: &Installation, entry: &Entry) -> Result<bool> {
    let (engine, name) = (&installation.engine, &entry.id.name);
    let Some(version) = engine.cluster.crd_deletions.lock().get(name.as_str()).copied() else { return Ok(true) };
    let live = engine.read(Purpose::Observe, entry).await?.unwrap_or_default();
    let Some(served) = Crd(&live).readable().filter(|_| Crd(&live).has_storage()) else { return Ok(false) };
    let path = Path::all(&Crd(&live).resource(served)).with("limit", "1");
    let path = path.with("resourceVersion", &version.to_string()).with("resourceVersionMatch", "Exact");
    let (client, delays) =
        (installation.observer().await?, doubling(Duration::from_millis(20), Duration::from_secs(1)));
    let listed = (|| client.read(&path, Detail::Full)).retry(delays.with_max_times(8)).when(Error::is_missing).await;
    let was_empty = listed.is_ok_and(|list| list["items"].items().is_empty());
    if was_empty {
        engine.annotate_crd(&entry.id, names::DATA_LOST, Value::Null).await?;
    }
    engine.cluster.crd_deletions.lock().remove(name.as_str());
    Ok(!was_empty)
}
