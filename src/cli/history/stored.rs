//! Reading what a history names: an installation's revisions, or a fleet's releases.

use crate::{
    api::{ControllerInstallation, PastRevision, names},
    apply::diff::FieldChange,
    chart::values::value_changes,
    cli::subject::Subject,
    cluster::{Detail, Path},
    fleet::Release,
    install::check::secrets_of,
    manifest::{Digest, Json, Resource, Revision},
    problem::{Problem, Result},
    secrets::Secrets,
    source::Fetcher,
    store::{self, FleetRecord},
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// Those of `ids` that are still stored, and the secret values of all.
pub async fn revisions<'i>(
    subject: &Subject,
    namespace: &str,
    ids: impl Iterator<Item = &'i str>,
) -> Result<(BTreeMap<&'i str, Revision>, Secrets)> {
    let (mut found, secrets) = (BTreeMap::new(), Secrets::default());
    secrets.learn(subject.inventory(namespace).await?.unwrap_or_default().all_secrets());
    for (text, id) in ids.filter_map(|text| Some((text, text.parse().ok()?))) {
        if let Some(revision) = store::fetch_revision(&subject.client, namespace, &subject.name, id).await? {
            revision.chart.iter().for_each(|chart| secrets.learn_from(chart));
            secrets.learn(&secrets_of(&revision, None));
            found.insert(text, revision);
        }
    }
    Ok((found, secrets))
}

/// For each entry, the values that differ from those of the one that it took the place of, as far as both are stored.
pub async fn value_changes(
    subject: &Subject,
    namespace: &str,
    history: &[PastRevision],
) -> Result<Vec<Vec<FieldChange>>> {
    if subject.is_fleet() {
        let held = held_by_children(subject, namespace).await?;
        let compare = |old: &Value, new: &Value| value_changes::between(old, new, &held, &Secrets::default());
        return Ok(pairwise(history, &values_of_releases(subject, namespace).await?, compare));
    }
    let (revisions, secrets) = revisions(subject, namespace, history.iter().map(|past| &*past.revision)).await?;
    Ok(pairwise(history, &revisions, |old, new| value_changes::of_revisions(old, new, &secrets)))
}

/// A release is not rendered, so only its installations show which values end up in a Secret. One stands for all that have
/// its values.
async fn held_by_children(fleet: &Subject, namespace: &str) -> Result<Vec<String>> {
    let path = Path::all(&Resource::of::<ControllerInstallation>());
    let children =
        fleet.client.list(path.with("labelSelector", &format!("{}={}", names::FLEET, fleet.name)), Detail::Full);
    let (mut held, mut seen) = (BTreeSet::new(), BTreeSet::new());
    for object in children.await? {
        let history = &object["status"]["history"];
        if !seen.insert(Digest::of(&(&object["spec"]["sources"], history.items().len()))) {
            continue;
        }
        for id in history.items().iter().filter_map(|past| past["revision"].text().parse().ok()) {
            let revision =
                store::fetch_revision(&fleet.client, namespace, object["metadata"]["name"].text(), id).await?;
            held.extend(revision.iter().flat_map(value_changes::held_by));
        }
    }
    Ok(Vec::from_iter(held))
}

fn pairwise<K: Ord + std::borrow::Borrow<str>, T>(
    history: &[PastRevision],
    stored: &BTreeMap<K, T>,
    compare: impl Fn(&T, &T) -> Vec<FieldChange>,
) -> Vec<Vec<FieldChange>> {
    let changes =
        |past: &PastRevision| Some(compare(stored.get(past.follows.as_deref()?)?, stored.get(&*past.revision)?));
    history.iter().map(|past| changes(past).unwrap_or_default()).collect()
}

/// The values in each release's template, with those of its overrides beside them.
async fn values_of_releases(fleet: &Subject, namespace: &str) -> Result<BTreeMap<String, Value>> {
    let path = Path::named(&Resource::core("secrets"), namespace, &FleetRecord::name(&fleet.name));
    let Some(record) = fleet.client.get(&path, Detail::Full).await? else { return Ok(BTreeMap::new()) };
    let (fetcher, mut all) =
        (Fetcher::new(fleet.client.clone(), namespace.into(), Default::default()), BTreeMap::new());
    for past in FleetRecord::read(&record)?.history {
        let bytes = fetcher.copied_bytes(&fleet.name, &past.stored.to_string()).await?;
        let release: Release = serde_json::from_slice(&bytes).map_err(|error| Problem::invalid(error.to_string()))?;
        let mut values = release.template.helm().and_then(|helm| helm.values.clone()).unwrap_or(json!({}));
        for (index, entry) in release.overrides.into_iter().enumerate() {
            values[format!("overrides[{index}]")] = entry.values.unwrap_or(json!({}));
        }
        all.insert(past.id.into(), values);
    }
    Ok(all)
}
