//! Finding the collection that each object of a revision belongs to.

use crate::{
    api::Reason,
    install::installation::Installation,
    manifest::{Class, Declared, Json, Name, Resource, Revision, kinds::crd::Crd},
    problem::{Problem, Result},
    runtime::subscriptions::Topic,
};
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};

/// The revision's CRDs that its own custom resources belong to, by group and kind.
pub type OwnCrds = HashMap<(String, String), Value>;

pub struct Located {
    /// The collection of each of the revision's objects, in their order.
    pub objects: Vec<Resource>,
    pub hooks: Vec<Resource>,
    pub own_crds: OwnCrds,
}

/// Finds each object's collection, and drops the namespace of those that turn out to be cluster-scoped.
pub async fn locate(installation: &Installation, revision: &mut Revision) -> Result<Located> {
    let own_crds = own_crds(installation, revision);
    let mut known: HashMap<(Name, Name, String), (Resource, bool)> = HashMap::new();
    let mut resources = Vec::new();
    let all: Vec<&mut Declared> =
        revision.objects.iter_mut().chain(revision.hooks.iter_mut().map(|hook| &mut hook.object)).collect();
    for object in all {
        let key = (object.id.group.clone(), object.id.kind.clone(), object.version.clone());
        if !known.contains_key(&key) {
            known.insert(key.clone(), collection_of(installation, object, &own_crds).await?);
        }
        let (resource, namespaced) = known[&key].clone();
        if !namespaced && !object.id.namespace.is_empty() {
            let mut body = object.body();
            body.remove_at("/metadata", "namespace");
            object.set_body(&body);
        }
        resources.push(resource);
    }
    let hooks = resources.split_off(revision.objects.len());
    let mut located: Vec<_> = std::mem::take(&mut revision.objects).into_iter().zip(resources).collect();
    located.sort_by(|a, b| a.0.id.cmp(&b.0.id));
    let objects;
    (revision.objects, objects) = located.into_iter().unzip();
    Ok(Located { objects, hooks, own_crds })
}

async fn collection_of(installation: &Installation, object: &Declared, own_crds: &OwnCrds) -> Result<(Resource, bool)> {
    let (id, version) = (&object.id, &object.version);
    if let Some(crd) = own_crds.get(&(id.group.to_string(), id.kind.to_string())).map(Crd) {
        let unserved = || Problem::invalid(format!("{id}: the revision's own CRD does not serve {version}"));
        return crd.serves(version).then(|| (crd.resource(version), crd.is_namespaced())).ok_or_else(unserved);
    }
    if id.class() == Class::Custom {
        installation.view.subscribe(Topic::Crds(installation.engine.cluster.name.clone()));
    }
    let api = Resource::new(&id.group, version, "").api_version();
    let served = installation.engine.cluster.discovery.find(&installation.observer().await?, id, version).await;
    match served.map_err(|error| Problem::from(error).about(format_args!("{id}: {api}")))? {
        Some(served) => Ok((served.resource, served.namespaced)),
        None if id.class() == Class::Custom => Err(Problem::new(
            Reason::RequirementMissing,
            format!("{id}: the cluster does not serve {} in {api}; install its CRD first", id.kind),
        )),
        None => Err(Problem::invalid(format!("{id}: this Kubernetes version has no {} in {api}", id.kind))),
    }
}

/// A CRD that another installation of the same plan brings counts too, since no dry run can judge its objects either.
fn own_crds(installation: &Installation, revision: &Revision) -> OwnCrds {
    let groups: BTreeSet<&str> = revision
        .objects_and_hooks()
        .filter(|object| object.id.class() == Class::Custom)
        .map(|object| &*object.id.group)
        .collect();
    let in_use = |object: &&Declared| {
        object.id.class() == Class::Crd
            && object.id.name.split_once('.').is_some_and(|(_, group)| groups.contains(group))
    };
    let assumed =
        installation.assumed.crds().filter(|(_, crd)| groups.contains(crd.group())).map(|(_, crd)| crd.0.clone());
    let bodies = assumed.chain(revision.objects.iter().filter(in_use).map(Declared::body));
    bodies.map(|body| ((Crd(&body).group().to_owned(), Crd(&body).kind().to_owned()), body)).collect()
}
