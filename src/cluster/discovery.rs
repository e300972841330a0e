//! Which kinds a cluster serves. Only the groups in use are asked for, so a broken APIService harms no other.

use super::{Client, Detail, Error, ErrorKind, Path};
use crate::manifest::{Json, ObjectId, Resource};
use std::collections::HashMap;
use tokio::sync::Mutex;

#[derive(Clone, Debug)]
pub struct Served {
    pub kind: String,
    pub resource: Resource,
    pub namespaced: bool,
    pub listable: bool,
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
        listable: ["list", "watch"].iter().all(|verb| resource["verbs"].strings().any(|known| known == *verb)),
    });
    Ok(served.collect())
}

/// Every kind that can be listed, at its group's most preferred version, and the groups that did not answer.
pub async fn everything(client: &Client) -> Result<(Vec<Served>, Vec<String>), Error> {
    let groups = client.get(&Path::fixed("/apis"), Detail::Full).await?.unwrap_or_default();
    let (mut all, mut silent) = (kinds(client, "", "v1").await?, Vec::new());
    for group in groups["groups"].items() {
        let name = group["name"].text();
        for version in group["versions"].items() {
            match kinds(client, name, version["version"].text()).await {
                Ok(mut found) => {
                    found.retain(|new| !all.iter().any(|old| old.resource.group == name && old.kind == new.kind));
                    all.extend(found);
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => silent.push(name.to_owned()),
                Err(error) => return Err(error),
            }
        }
    }
    all.retain(|served| served.listable);
    Ok((all, silent))
}
