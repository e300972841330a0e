//! The objects of a CRD that is about to go.

use super::{Install, concurrently, failure::Failure};
use crate::{
    api::{DeletionPolicy, Reason},
    apply::removal::{self, Removal},
    cluster::{Detail, Error, Path},
    manifest::{Json, ObjectId, Resource, crd::Crd},
    problem::{Problem, Result},
    store::{Entry, Inventory},
};
use kube::api::DeleteParams;
use serde_json::Value;
use std::time::Duration;

/// A CRD's objects.
#[derive(Default)]
pub(super) struct Population {
    pub count: usize,
    /// The first few, by name.
    pub examples: Vec<String>,
    /// Where they were listed, and at which resourceVersion.
    listed: Option<(Resource, String)>,
}

impl Install<'_> {
    /// Counts the objects of a CRD, but for those that `skip` names.
    pub(super) async fn population(
        &self,
        entry: &Entry,
        crd: Crd<'_>,
        skip: impl Fn(&ObjectId, &Value) -> bool,
    ) -> Result<Population> {
        let mut population = Population::default();
        // A CRD that was never established has no objects, and nowhere to list them.
        if crate::health::condition(crd.0, "Established")["status"] != "True"
            && crd.0["status"]["acceptedNames"]["plural"].text().is_empty()
        {
            return Ok(population);
        }
        let unknown = |why: &dyn std::fmt::Display| format!("{}: cannot tell whether it has objects: {why}", entry.id);
        let version = crd
            .readable()
            .ok_or_else(|| Problem::new(Reason::CustomResourcesRemain, unknown(&"it serves no version")))?;
        let resource = crd.resource(version);
        let mut pages = self.actor_for(entry.privileged).await?.pages(Path::all(&resource), Detail::Metadata);
        while let Some(page) =
            pages.next().await.map_err(|error| Problem::new(Problem::from(error.clone()).reason, unknown(&error)))?
        {
            for id in page
                .iter()
                .map(|object| (crd.id_of(object), object))
                .filter(|(id, object)| !skip(id, object))
                .map(|(id, _)| id)
            {
                population.count += 1;
                if population.examples.len() < 5 {
                    population.examples.push(crate::cluster::key_of(&id));
                }
            }
        }
        population.listed = Some((resource, pages.version));
        Ok(population)
    }

    /// Describes the objects that remain, and has the pass repeated when they change.
    pub(super) fn await_population(&self, crd: &str, population: Population) -> String {
        if let Some((resource, version)) = population.listed {
            self.await_change(resource, version, Duration::from_millis(200 + population.count as u64));
        }
        let more = if population.count > population.examples.len() { ", ..." } else { "" };
        format!("{} {crd} ({}{more})", population.count, population.examples.join(", "))
    }

    /// Whether an object of one of the installation's CRDs is its own, and would be deleted with it.
    pub(super) fn goes_with_me(&self, id: &ObjectId, object: &Value, inventory: &Inventory) -> bool {
        inventory.entry(id).is_some()
            && removal::decide(self.name, id, object, DeletionPolicy::IfUnused, false) == Removal::Delete
    }

    /// Returns whether the CRD has no objects, having deleted them if the policy says so. This is the last look
    /// before the CRD is deleted, which would take its objects with it at once.
    pub(super) async fn empty_crd(&self, entry: &Entry, crd: Crd<'_>, policy: DeletionPolicy) -> Result<bool, Failure> {
        let population = self.population(entry, crd, |_, _| false).await;
        let disposable = policy == DeletionPolicy::Cascade || self.spec.disposable_crds.contains(&entry.id.name);
        if !disposable && !self.summary.meta.deleting {
            return Ok(population.is_ok_and(|population| population.count == 0));
        }
        let population = population?;
        let Some((resource, _)) = population.listed.clone().filter(|_| population.count > 0) else { return Ok(true) };
        if !disposable {
            return Err(Problem::new(
                Reason::CustomResourcesRemain,
                format!("{} remain", self.await_population(&entry.id.name, population)),
            )
            .into());
        }
        let actor = self.actor().await?;
        let mut pages = self.admin.pages(Path::all(&resource), Detail::Metadata);
        while let Some(page) = pages.next().await? {
            let paths: Vec<Path> = page
                .iter()
                .filter(|object| object["metadata"]["deletionTimestamp"].is_null())
                .map(|object| Path::of(&resource, &crd.id_of(object)))
                .collect();
            let deletions = paths.iter().map(|path| actor.delete(path, DeleteParams::default())).collect();
            concurrently(deletions).await.into_iter().collect::<Result<Vec<bool>, Error>>()?;
        }
        Err(Problem::waiting(format!(
            "waiting for the finalizers of {}",
            self.await_population(&entry.id.name, population)
        ))
        .into())
    }
}
