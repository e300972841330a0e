//! Reading the metadata of every object in a namespace or a cluster, whatever its kind.

use super::{Client, Detail, Error, ErrorKind, Path};
use crate::{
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

/// A kind that can be listed.
struct Kind {
    name: String,
    namespaced: bool,
    /// At each version that is served, the preferred one first.
    resources: Vec<Resource>,
}

/// Keeps what `keep` makes of each object that has `labels`. An empty `namespace` stands for the whole cluster.
pub async fn survey<T>(
    client: &Client,
    namespace: &str,
    labels: &str,
    keep: impl Fn(ObjectId, &Resource, &Value) -> Option<T>,
) -> Result<Survey<T>, Error> {
    let (core, named) = tokio::try_join!(client.discover("/api"), client.discover("/apis"))?;
    let (mut kinds, mut survey) = (Vec::new(), Survey { found: Vec::new(), silent: Vec::new() });
    for group in core["items"].items().iter().chain(named["items"].items()) {
        read_group(group, &mut kinds, &mut survey.silent);
    }
    drop((core, named));
    kinds.retain(|kind| kind.namespaced || namespace.is_empty());
    let lists = kinds.iter().map(|kind| list(client, kind, namespace, labels, &keep)).collect();
    for (kind, listed) in kinds.iter().zip(concurrently(lists).await) {
        match listed {
            Ok(found) => survey.found.extend(found),
            Err(error) if error.is_missing() => {}
            Err(error) if is_another_servers_fault(&error, kind) => survey.silent.push(kind.resources[0].to_string()),
            Err(error) => return Err(error.about(&kind.resources[0])),
        }
    }
    Ok(survey)
}

fn is_another_servers_fault(error: &Error, kind: &Kind) -> bool {
    let is_extension = ObjectId::new(&kind.resources[0].group, &kind.name, "", "").built_in_cluster_scoped().is_none();
    is_extension && matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::ConversionWebhookDown)
}

fn read_group(group: &Value, kinds: &mut Vec<Kind>, silent: &mut Vec<String>) {
    let (name, first) = (group["metadata"]["name"].text(), kinds.len());
    for version in group["versions"].items() {
        if version["freshness"] == "Stale" {
            silent.push(name.to_owned());
            continue;
        }
        for served in version["resources"].items() {
            let resource = Resource::new(name, version["version"].text(), served["resource"].text());
            let kind = served["responseKind"]["kind"].text();
            let stored = ["list", "watch"].iter().all(|verb| served["verbs"].strings().any(|known| known == *verb));
            // Events are many, and hold nothing that is kept.
            if !stored || kind == "Event" && ["", "events.k8s.io"].contains(&name) {
                continue;
            }
            match kinds[first..].iter_mut().find(|known| known.name == kind) {
                Some(known) => known.resources.push(resource),
                None => kinds.push(Kind {
                    name: kind.into(),
                    namespaced: served["scope"] == "Namespaced",
                    resources: vec![resource],
                }),
            }
        }
    }
}

/// With its conversion webhook down, a kind still lists at the version that its objects are stored at.
async fn list<T>(
    client: &Client,
    kind: &Kind,
    namespace: &str,
    labels: &str,
    keep: &impl Fn(ObjectId, &Resource, &Value) -> Option<T>,
) -> Result<Vec<T>, Error> {
    let mut outcome = Ok(Vec::new());
    for resource in &kind.resources {
        let mut pages = client.pages(Path::within(resource, namespace).with("labelSelector", labels), Detail::Metadata);
        let read = async {
            let mut found = Vec::new();
            while let Some(page) = pages.next().await? {
                found.extend(page.iter().filter_map(|object| {
                    let (namespace, name) = (object["metadata"]["namespace"].text(), object["metadata"]["name"].text());
                    keep(ObjectId::new(&resource.group, &kind.name, namespace, name), resource, object)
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
