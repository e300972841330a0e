//! Reading the metadata of every object in a namespace or a cluster, whatever its kind.

use super::{Served, each_kind};
use crate::{
    cluster::{Client, Detail, Error, ErrorKind, Path},
    manifest::{Json, ObjectId, Resource},
    runtime::concurrently,
};
use serde_json::Value;

/// What a survey found.
pub struct Survey<T> {
    pub found: Vec<T>,
    /// The APIs that could not be listed. Another operator's broken API must not stop this one's work.
    pub silent: Vec<String>,
}

/// Keeps what `keep` makes of each object that has `labels`. An empty `namespace` stands for the whole cluster.
pub async fn survey<T>(
    client: &Client,
    namespace: &str,
    labels: &str,
    keep: impl Fn(ObjectId, &Resource, &Value) -> Option<T>,
) -> Result<Survey<T>, Error> {
    let mut served = Vec::new();
    let collect = |kind: Served, entry: &Value| {
        let is_stored = ["list", "watch"].iter().all(|verb| entry["verbs"].strings().any(|known| known == *verb));
        // Events are many, and hold nothing that is kept.
        let is_event = kind.kind == "Event" && ["", "events.k8s.io"].contains(&&*kind.resource.group);
        if is_stored && !is_event && (kind.namespaced || namespace.is_empty()) {
            served.push(kind);
        }
    };
    let mut survey = Survey { found: Vec::new(), silent: each_kind(client, collect).await? };
    // The sort is stable, so each kind's preferred version stays first.
    served.sort_by(|a, b| (&a.resource.group, &a.kind).cmp(&(&b.resource.group, &b.kind)));
    let kinds = Vec::from_iter(served.chunk_by(|a, b| (&a.resource.group, &a.kind) == (&b.resource.group, &b.kind)));
    let lists = kinds.iter().map(|versions| list(client, versions, namespace, labels, &keep)).collect();
    for (kind, listed) in kinds.iter().map(|versions| &versions[0]).zip(concurrently(lists).await) {
        match listed {
            Ok(found) => survey.found.extend(found),
            Err(error) if error.is_missing() => {}
            Err(error) if is_another_servers_fault(&error, kind) => survey.silent.push(kind.resource.to_string()),
            Err(error) => return Err(error.about(&kind.resource)),
        }
    }
    Ok(survey)
}

fn is_another_servers_fault(error: &Error, kind: &Served) -> bool {
    let is_extension = ObjectId::new(&kind.resource.group, &kind.kind, "", "").built_in_cluster_scoped().is_none();
    is_extension && matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::ConversionWebhookDown)
}

/// With its conversion webhook down, a kind still lists at the version that its objects are stored at.
async fn list<T>(
    client: &Client,
    versions: &[Served],
    namespace: &str,
    labels: &str,
    keep: &impl Fn(ObjectId, &Resource, &Value) -> Option<T>,
) -> Result<Vec<T>, Error> {
    let mut outcome = Ok(Vec::new());
    for Served { kind, resource, .. } in versions {
        let mut pages = client.pages(Path::within(resource, namespace).with("labelSelector", labels), Detail::Metadata);
        let read = async {
            let mut found = Vec::new();
            while let Some(page) = pages.next().await? {
                found.extend(page.iter().filter_map(|object| {
                    let (namespace, name) = (object["metadata"]["namespace"].text(), object["metadata"]["name"].text());
                    keep(ObjectId::new(&resource.group, kind, namespace, name), resource, object)
                }));
            }
            Ok(found)
        };
        outcome = read.await;
        if !outcome.as_ref().is_err_and(|error: &Error| error.kind() == ErrorKind::ConversionWebhookDown) {
            break;
        }
    }
    outcome
}
