//! What all parts of one plan go by.

use super::tool::{Tool, Wanted};
use crate::{
    cluster::{Census, Cluster, Identity, Purpose},
    crd::scratch::Maker,
    installer::Release,
    manifest::{Class, Json, ObjectId, kinds::crd::Crd, rendered::made_up::Place},
    notes::Notes,
    problem::Result,
};
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub struct Setting<'s> {
    pub release: &'s Release,
    pub tool: &'s (dyn Tool + Sync),
    pub cluster: &'s Cluster,
    /// Whoever asks for the plan.
    pub own: &'s Identity,
    /// The same, or the account that the tool acts as.
    pub writer: &'s Identity,
    pub maker: Maker<'s>,
    pub notes: &'s Notes,
    /// By namespace, each taken once a deletion needs it.
    pub censuses: tokio::sync::Mutex<BTreeMap<String, Arc<Census>>>,
}

/// What the plan of one object goes by.
pub struct Facts<'f> {
    /// The running release.
    pub old: &'f BTreeMap<ObjectId, Wanted>,
    pub new: &'f BTreeSet<ObjectId>,
    /// Those that both have, and that may differ.
    pub rewritten: &'f BTreeSet<ObjectId>,
    pub made_up: &'f [Place],
    /// The CRDs that the release creates or changes before its other objects, by name.
    pub changed_crds: BTreeMap<String, Value>,
}

impl Setting<'_> {
    /// Finds each object's collection, and gives it a namespace or takes that away.
    pub async fn locate(&self, bodies: Vec<Value>, namespace: &str) -> Result<Vec<Wanted>> {
        let client = self.own.client(Purpose::Observe).await?;
        let crds = bodies.iter().filter(|body| ObjectId::of(body).class() == Class::Crd).map(Crd);
        let scopes =
            BTreeMap::from_iter(crds.map(|crd| ((crd.group().to_owned(), crd.kind().to_owned()), crd.is_namespaced())));
        let (mut known, mut located) = (BTreeMap::new(), Vec::new());
        for mut body in bodies {
            let (id, version) = (ObjectId::of(&body), version_of(&body).to_owned());
            let key = ((id.group.to_string(), id.kind.to_string()), version);
            if !known.contains_key(&key) {
                let found = self.cluster.discovery.find(&client, &id, &key.1).await;
                known.insert(key.clone(), found.map_err(|error| error.about(&id))?);
            }
            let served = known[&key].clone();
            match served.as_ref().map(|served| served.namespaced).or(scopes.get(&key.0).copied()) {
                Some(false) => drop(body.remove_at("/metadata", "namespace")),
                _ if id.namespace.is_empty() => body.put(&["metadata", "namespace"], namespace),
                _ => {}
            }
            let resource = served.map(|served| served.resource);
            located.push(Wanted { id: ObjectId::of(&body), resource, body, is_in_crds_folder: false });
        }
        Ok(located)
    }
}

pub fn version_of(body: &Value) -> &str {
    body["apiVersion"].text().rsplit('/').next().unwrap_or_default()
}
