//! Which kinds a cluster serves. Only the groups in use are asked for, so a broken APIService harms no other,
//! as it would with kube's `Discovery`.

pub(super) mod census;
pub(super) mod survey;

use super::{Client, Detail, Error, Path};
use crate::manifest::{Class, Json, ObjectId, Resource, kinds::crd::Crd};
use futures::future::try_join_all;
use serde_json::Value;
use std::collections::HashMap;
use tokio::sync::Mutex;

#[derive(Clone, Debug)]
pub struct Served {
    pub kind: String,
    pub resource: Resource,
    pub namespaced: bool,
}

/// Remembers Kubernetes' own groups. Others come and go with CRDs, and are asked for each time.
#[derive(Default)]
pub struct Discovery {
    built_in: Mutex<HashMap<(String, String), Vec<Served>>>,
}

impl Discovery {
    /// `None` means not served; an error means unknown.
    pub async fn find(&self, client: &Client, id: &ObjectId, version: &str) -> Result<Option<Served>, Error> {
        let pick = |kinds: &[Served]| kinds.iter().find(|served| served.kind == id.kind).cloned();
        if id.built_in_cluster_scoped().is_none() {
            return Ok(pick(&kinds(client, &id.group, version).await?));
        }
        let key = (id.group.to_string(), version.to_owned());
        let mut known = self.built_in.lock().await;
        if let Some(served) = known.get(&key).and_then(|kinds| pick(kinds)) {
            return Ok(Some(served));
        }
        let kinds = kinds(client, &id.group, version).await?;
        let served = pick(&kinds);
        known.insert(key, kinds);
        Ok(served)
    }

    /// The metadata of the object that has the kind and name in an ownerReference. `namespace` is the dependent's.
    pub async fn owner(&self, client: &Client, reference: &Value, namespace: &str) -> Result<Option<Value>, Error> {
        let id = ObjectId::of_owner(reference, namespace);
        let version = reference["apiVersion"].text().rsplit('/').next().unwrap_or_default();
        let served = self.find(client, &id, version).await?;
        let Some(served) = served.filter(|served| !served.namespaced || !namespace.is_empty()) else { return Ok(None) };
        let path = Path::named(&served.resource, if served.namespaced { namespace } else { "" }, &id.name);
        client.get(&path, Detail::Metadata).await
    }
}

pub async fn kinds(client: &Client, group: &str, version: &str) -> Result<Vec<Served>, Error> {
    let document = client.get(&Path::api(group, version), Detail::Full).await?.unwrap_or_default();
    Ok(kinds_in(&document, group, version))
}

/// The kinds that the discovery document of a group's version lists.
pub fn kinds_in(document: &Value, group: &str, version: &str) -> Vec<Served> {
    let resources = document["resources"].items().iter().filter(|resource| !resource["name"].text().contains('/'));
    let served = resources.map(|resource| Served {
        kind: resource["kind"].text().into(),
        resource: Resource::new(group, version, resource["name"].text()),
        namespaced: resource["namespaced"] == true,
    });
    served.collect()
}

/// Shows `visit` each kind at each of its versions, the preferred one first, with its entry in the aggregated document.
/// Returns the groups whose servers do not answer.
pub async fn each_kind(client: &Client, mut visit: impl FnMut(Served, &Value)) -> Result<Vec<String>, Error> {
    let (core, named) = tokio::try_join!(client.discover("/api"), client.discover("/apis"))?;
    let mut silent = Vec::new();
    for group in core["items"].items().iter().chain(named["items"].items()) {
        let name = group["metadata"]["name"].text();
        for version in group["versions"].items() {
            if version["freshness"] == "Stale" {
                silent.push(name.to_owned());
                continue;
            }
            for entry in version["resources"].items() {
                let resource = Resource::new(name, version["version"].text(), entry["resource"].text());
                let kind = entry["responseKind"]["kind"].text().into();
                visit(Served { kind, resource, namespaced: entry["scope"] == "Namespaced" }, entry);
            }
        }
    }
    Ok(silent)
}

/// The kind that kubectl would take `word` for: a kind, a plural or a short name, with or without its group.
pub async fn resolve(client: &Client, word: &str) -> Result<Option<Served>, Error> {
    let (word, mut found) = (word.to_lowercase(), None);
    let (word, wanted) = word.split_once('.').map_or((&*word, None), |(word, group)| (word, Some(group)));
    let visit = |served: Served, entry: &Value| {
        let Resource { group, version, plural } = &served.resource;
        let names = [plural, &served.kind, entry["singularResource"].text()];
        let is_named =
            names.into_iter().chain(entry["shortNames"].strings()).any(|name| name.eq_ignore_ascii_case(word));
        if is_named && wanted.is_none_or(|wanted| wanted == group || wanted == format!("{version}.{group}")) {
            found.get_or_insert(served);
        }
    };
    each_kind(client, visit).await?;
    Ok(found)
}

/// Such as `1.34.3`, without what a vendor has added.
pub async fn kubernetes_version(client: &Client) -> Result<String, Error> {
    let answer = client.read(&Path::fixed("/version"), Detail::Full).await?;
    Ok(answer["gitVersion"].text().trim_start_matches('v').split(['-', '+']).next().unwrap_or_default().into())
}

/// Each kind of a group at each of its versions, the best one first.
pub async fn of_group(client: &Client, group: &str) -> Result<Vec<Served>, Error> {
    if group.is_empty() {
        return kinds(client, group, "v1").await;
    }
    let described = client.get(&Path::fixed("/apis").then(group), Detail::Full).await?.unwrap_or_default();
    let versions = described["versions"].items().iter().map(|version| kinds(client, group, version["version"].text()));
    Ok(try_join_all(versions).await?.concat())
}

/// A kind at the best version that serves it.
pub async fn any_version(client: &Client, group: &str, kind: &str) -> Result<Option<Served>, Error> {
    Ok(of_group(client, group).await?.into_iter().find(|served| served.kind == kind))
}

/// The version at which a CRD or a group now serves the collection that `resource` no longer reaches.
pub async fn other_version(client: &Client, id: &ObjectId, resource: &Resource) -> Result<Option<String>, Error> {
    if id.class() == Class::Custom
        && let Some(crd) = client.get(&Path::named(&Resource::crds(), "", &resource.to_string()), Detail::Full).await?
    {
        return Ok(Crd(&crd).readable().filter(|_| !Crd(&crd).serves(&resource.version)).map(String::from));
    }
    let mut served = of_group(client, &id.group).await?.into_iter().map(|served| served.resource);
    Ok(served
        .find(|other| other.plural == resource.plural && other.version != resource.version)
        .map(|other| other.version))
}
