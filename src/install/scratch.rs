//! Asking the API server whether objects are valid under a schema that it does not have yet.
//!
//! A dry-run update of an invalid object passes, because of ratcheting. A dry-run creation under a short-lived copy
//! of the CRD gives the server's own verdict, CEL rules included.

use super::{Install, concurrently};
use crate::{
    api::names,
    cluster::{Cause, Client, Cluster, Detail, Error, Path},
    crd::schema,
    health::{self, Health},
    manifest::{Digest, Json, ObjectId, Resource, crd::Crd},
    problem::{Problem, Result},
    runtime::backoff::Backoff,
};
use jiff::{SignedDuration, Timestamp};
use kube::api::DeleteParams;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

pub(super) struct Scratch<'s> {
    install: &'s Install<'s>,
    crd: Crd<'s>,
    version: &'s str,
    /// Set once the copy may exist.
    resource: Option<Resource>,
}

impl<'s> Scratch<'s> {
    /// The copy is only made if there turns out to be something to validate.
    pub fn new(install: &'s Install<'s>, crd: Crd<'s>, version: &'s str) -> Self {
        Self { install, crd, version, resource: None }
    }

    fn client(&self) -> &'s Client {
        &self.install.cluster.client
    }

    /// For each object, what is wrong with it.
    pub async fn validate(&mut self, objects: &[Value]) -> Result<Vec<Vec<Cause>>> {
        if objects.is_empty() {
            return Ok(Vec::new());
        }
        let resource = match self.resource.clone() {
            Some(resource) => resource,
            None => self.create().await?,
        };
        let verdicts = objects.iter().map(|object| self.verdict(&resource, object)).collect();
        concurrently(verdicts).await.into_iter().collect()
    }

    async fn create(&mut self) -> Result<Resource> {
        let unique = Digest::of(&(self.install.name, self.crd.name(), self.version, Timestamp::now()));
        let resource = Resource::new(&format!("x{}{}", unique.short(), names::SCRATCH_GROUP), self.version, "copies");
        let copy = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": resource.to_string(), "labels": {names::SCRATCH: self.install.context.settings.actor}},
            "spec": {
                "group": resource.group,
                "scope": "Cluster",
                "names": {"kind": self.crd.kind(), "plural": "copies"},
                "versions": [{
                    "name": self.version,
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": schema::essence(self.crd.schema(self.version))},
                }],
            },
        });
        let (id, path) = (ObjectId::of(&copy), Path::named(&Resource::crds(), "", &resource.to_string()));
        self.resource = Some(resource.clone());
        let failed = |error: Error| {
            Problem::from(error).about(format_args!("cannot make a scratch copy of CRD {}", self.crd.name()))
        };
        let mut live = self.client().overwrite(&path, copy, Detail::Full).await.map_err(failed)?;
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        while health::of(&id, &live) != Health::Ready {
            if started.elapsed() > Duration::from_secs(30) {
                return Err(Problem::waiting(format!(
                    "the scratch copy of CRD {} is not established yet",
                    self.crd.name()
                )));
            }
            tokio::time::sleep(backoff.next(Duration::from_millis(20), Duration::from_secs(1))).await;
            live = self.client().get(&path, Detail::Full).await.map_err(failed)?.unwrap_or_default();
        }
        Ok(resource)
    }

    async fn verdict(&self, resource: &Resource, object: &Value) -> Result<Vec<Cause>> {
        let name = object["metadata"]["name"].text();
        let mut copy = object.clone();
        copy.put(&["apiVersion"], resource.api_version());
        copy.put(&["kind"], self.crd.kind());
        copy.put(&["metadata"], json!({"name": name}));
        let client = self.client().dry_run();
        let (mut backoff, mut attempts) = (Backoff::default(), 0);
        loop {
            // A POST to a new CRD is held for two seconds and an apply is not, but only a POST names wrong types.
            let answer = match client.overwrite(&Path::named(resource, "", name), copy.clone(), Detail::Metadata).await
            {
                Err(error) if error.is_invalid() && error.causes().next().is_none() => {
                    client.create(&Path::all(resource), copy.clone()).await
                }
                answer => answer,
            };
            attempts += 1;
            return match answer {
                Ok(_) => Ok(Vec::new()),
                Err(error) if error.is_invalid() && error.causes().next().is_none() => {
                    Ok(vec![Cause { field: String::new(), reason: String::new(), message: error.to_string() }])
                }
                Err(error) if error.is_invalid() => Ok(error.causes().cloned().collect()),
                // The handler, or another API server, can lag behind Established.
                Err(error) if error.is_missing() && attempts < 10 => {
                    tokio::time::sleep(backoff.next(Duration::from_millis(20), Duration::from_secs(2))).await;
                    continue;
                }
                Err(error) => Err(Problem::from(error).about(format_args!("cannot check {}", self.crd.id_of(object)))),
            };
        }
    }

    pub async fn remove(self) {
        let Some(resource) = &self.resource else { return };
        let (client, path) = (self.client().clone(), Path::named(&Resource::crds(), "", &resource.to_string()));
        if client.delete(&path, DeleteParams::default()).await.is_err() {
            tokio::spawn(async move {
                for _ in 0..100 {
                    tokio::time::sleep(Duration::from_secs(3)).await;
                    if client.delete(&path, DeleteParams::default()).await.is_ok() {
                        break;
                    }
                }
            });
        }
    }
}

/// Deletes the scratch CRDs that a crash has left: those of `actor`'s predecessors, and any that are an hour old.
pub async fn sweep(cluster: &Cluster, actor: &str) -> Result<(), Error> {
    if !cluster.crds.select(|_| true).iter().any(|(name, _)| name.ends_with(names::SCRATCH_GROUP)) {
        return Ok(());
    }
    let client = &cluster.client;
    for crd in client.list(Path::all(&Resource::crds()).with("labelSelector", names::SCRATCH), Detail::Metadata).await?
    {
        let metadata = &crd["metadata"];
        let created = metadata["creationTimestamp"].text().parse::<Timestamp>();
        let abandoned =
            created.is_ok_and(|created| Timestamp::now().duration_since(created) > SignedDuration::from_hours(1));
        if metadata["name"].text().ends_with(names::SCRATCH_GROUP)
            && (abandoned || metadata["labels"][names::SCRATCH] == actor)
        {
            client
                .delete(&Path::named(&Resource::crds(), "", metadata["name"].text()), DeleteParams::default())
                .await?;
        }
    }
    Ok(())
}
