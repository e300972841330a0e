//! Which kinds a cluster serves. Only the groups in use are asked for, so a broken APIService harms no other.

use super::{Client, Detail, Error, Path};
use crate::manifest::{Class, Json, ObjectId, Resource, crd::Crd};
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
        let key = (id.group.clone(), version.to_owned());
        let mut known = self.built_in.lock().await;
        if let Some(served) = known.get(&key).and_then(|kinds| pick(kinds)) {
            return Ok(Some(served));
        }
        let kinds = kinds(client, &id.group, version).await?;
        let served = pick(&kinds);
        known.insert(key, kinds);
        Ok(served)
    }
}

pub async fn kinds(client: &Client, group: &str, version: &str) -> Result<Vec<Served>, Error> {
    let document = client.get(&Path::api(group, version), Detail::Full).await?.unwrap_or_default();
    let resources = document["resources"].items().iter().filter(|resource| !resource["name"].text().contains('/'));
    let served = resources.map(|resource| Served {
        kind: resource["kind"].text().into(),
        resource: Resource::new(group, version, resource["name"].text()),
        namespaced: resource["namespaced"] == true,
    });
    Ok(served.collect())
}

/// The version at which a CRD or a group now serves the collection that `resource` no longer reaches.
pub async fn other_version(client: &Client, id: &ObjectId, resource: &Resource) -> Result<Option<String>, Error> {
    if id.class() == Class::Custom
        && let Some(crd) = client.get(&Path::named(&Resource::crds(), "", &resource.to_string()), Detail::Full).await?
    {
        return Ok(Crd(&crd).readable().filter(|_| !Crd(&crd).serves(&resource.version)).map(String::from));
    }
    if id.group.is_empty() {
        return Ok(None);
    }
    let group = client.get(&Path::fixed("/apis").then(&id.group), Detail::Full).await?.unwrap_or_default();
    let versions = group["versions"].items().iter().map(|version| version["version"].text());
    for version in versions.filter(|version| *version != resource.version) {
        if kinds(client, &id.group, version).await?.iter().any(|served| served.resource.plural == resource.plural) {
            return Ok(Some(version.into()));
        }
    }
    Ok(None)
}
