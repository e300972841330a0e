//! Which objects name which others as their owner, which is what the garbage collector goes by.

use super::survey::survey;
use crate::{
    api::names,
    cluster::{Client, Error, watch::seen},
    manifest::{Digest, Json, ObjectId, Resource, marks::data},
};
use serde_json::Value;
use std::{
    collections::{HashMap, HashSet},
    time::Instant,
};

/// An object that has ownerReferences.
#[derive(Clone, Debug)]
pub struct Dependent {
    pub id: ObjectId,
    pub resource: Resource,
    pub uid: String,
    /// The UIDs of its owners.
    pub owners: Vec<String>,
    /// One of its owners is its controller.
    pub controlled: bool,
    pub marked: bool,
    /// Windlass applied it for some installation.
    pub managed: bool,
    /// It has the finalizer with which Windlass holds a deletion.
    pub held: bool,
}

impl Dependent {
    pub fn of(id: ObjectId, resource: &Resource, object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let references = Some(metadata["ownerReferences"].items()).filter(|references| !references.is_empty())?;
        Some(Self {
            resource: resource.clone(),
            uid: metadata["uid"].text().into(),
            owners: references.iter().map(|reference| reference["uid"].text().into()).collect(),
            controlled: references.iter().any(|reference| reference["controller"] == true),
            marked: data::is_marked(object),
            managed: metadata["labels"][names::MANAGED] == "true" && seen::is_authentic(&id, metadata),
            held: metadata["finalizers"].strings().any(|finalizer| finalizer == names::HOLD_FINALIZER),
            id,
        })
    }
}

pub struct Census {
    dependents: Vec<Dependent>,
    by_owner: HashMap<String, Vec<usize>>,
    living: HashSet<Digest>,
    /// The APIs whose objects it lacks.
    pub silent: Vec<String>,
    pub ended: Instant,
}

impl Census {
    /// An empty `namespace` stands for the whole cluster.
    pub(in crate::cluster) async fn take(client: &Client, namespace: &str) -> Result<Self, Error> {
        let keep = |id, resource: &Resource, object: &Value| {
            let metadata = &object["metadata"];
            let living = metadata["deletionTimestamp"].is_null().then(|| Digest::of(&metadata["uid"]));
            Some((living, Dependent::of(id, resource, object).map(Box::new)))
        };
        let survey = survey(client, namespace, "", keep).await?;
        let living = survey.found.iter().filter_map(|(living, _)| *living).collect();
        let dependents = survey.found.into_iter().filter_map(|(_, dependent)| Some(*dependent?)).collect();
        Ok(Self { silent: survey.silent, ..Self::of(dependents, living) })
    }

    /// `living` has the digest of the UID of each object that exists and is not being deleted.
    pub fn of(dependents: Vec<Dependent>, living: HashSet<Digest>) -> Self {
        let mut by_owner: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, dependent) in dependents.iter().enumerate() {
            for owner in &dependent.owners {
                by_owner.entry(owner.clone()).or_default().push(index);
            }
        }
        Self { dependents, by_owner, living, silent: Vec::new(), ended: Instant::now() }
    }

    /// False for an object that is gone or being deleted, and for one outside the namespace of the census.
    pub fn is_living(&self, uid: &str) -> bool {
        self.living.contains(&Digest::of(&uid))
    }

    /// The UIDs that some object names as an owner.
    pub fn owners(&self) -> impl Iterator<Item = &str> {
        self.by_owner.keys().map(String::as_str)
    }

    pub fn dependents_of(&self, uid: &str) -> impl Iterator<Item = &Dependent> {
        self.by_owner.get(uid).into_iter().flatten().map(|index| &self.dependents[*index])
    }
}
