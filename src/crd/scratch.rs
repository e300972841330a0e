//! Asking the API server what it would make of objects under a schema that it does not have yet.
//!
//! A dry-run update of an invalid object passes, because of ratcheting. A dry-run creation under a short-lived copy
//! of the CRD gives the server's own verdict, CEL rules and pruning included.

use super::schema;
use crate::{
    api::names,
    cluster::{Cause, Client, Cluster, Detail, Error, ErrorKind, Identity, Path},
    health::{self, Health},
    manifest::{Digest, Json, ObjectId, Resource, kinds::crd::Crd, marks::tracking},
    problem::{Problem, Result},
    runtime::{backoff::doubling, concurrently},
    unchecked::{Question, Unchecked},
};
use backon::{BackoffBuilder, ConstantBuilder, Retryable};
use jiff::{SignedDuration, Timestamp};
use kube::api::DeleteParams;
use serde_json::{Value, json};
use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    time::{Duration, Instant},
};

/// How the actor of a `windlass plan` begins.
pub const PLAN_ACTOR: &str = "plan-";
/// The controller deletes the copy of a plan after this long, since the plan may have been killed.
pub const PLAN_LIFE: Duration = Duration::from_secs(90);
/// So a plan that is still at work makes a new one after this long.
const PLAN_RENEWAL: Duration = Duration::from_secs(30);

/// Whether a CRD is a plan's copy. Its name tells, so that the controller need not read it.
pub fn is_of_plan(name: &str) -> bool {
    name.starts_with("copies.p") && name.ends_with(names::SCRATCH_GROUP)
}

/// An object as it would be stored, or why it would be refused.
pub type Validation = Result<Value, Vec<Cause>>;

/// What a copy's schema enforces.
#[derive(Clone, Copy)]
pub enum SchemaRules {
    All,
    /// Only which fields are kept.
    Shape,
    /// All, for each object in a list. Only for a schema that `schema::of_batch` takes.
    Batch,
}

/// Who makes copies.
#[derive(Clone, Copy)]
pub struct Maker<'m> {
    /// The label value by which the next process knows a copy that a crash has left.
    pub actor: &'m str,
    pub unchecked: &'m Unchecked,
}

/// A copy of one version of a CRD. It is made when it is first needed, and deleted when this is dropped.
pub struct Scratch<'s> {
    client: Client,
    maker: Maker<'s>,
    crd: Crd<'s>,
    version: &'s str,
    rules: SchemaRules,
    /// Set once the copy may exist.
    resource: Option<Resource>,
    made: Instant,
    /// An apply has failed without naming a field, and the next most likely would too.
    needs_post: AtomicBool,
}

impl<'s> Scratch<'s> {
    pub fn new(client: &Client, maker: Maker<'s>, crd: Crd<'s>, version: &'s str, rules: SchemaRules) -> Self {
        let (client, needs_post) = (client.noting(Default::default()), AtomicBool::new(false));
        Self { client, maker, crd, version, rules, resource: None, made: Instant::now(), needs_post }
    }

    pub async fn judge(&mut self, objects: &[&Value]) -> Result<Vec<Validation>> {
        if objects.is_empty() {
            return Ok(Vec::new());
        }
        if self.maker.actor.starts_with(PLAN_ACTOR) && self.made.elapsed() > PLAN_RENEWAL {
            self.remove().await;
            self.resource = None;
        }
        let resource = match self.resource.clone() {
            Some(resource) => resource,
            None => match self.create().await {
                Err(problem) if self.maker.unchecked.excuses_problem(&problem, Question::Validity, self.crd.name()) => {
                    self.resource = None;
                    return Ok(objects.iter().map(|object| Ok(self.pruned(object))).collect());
                }
                made => made?,
            },
        };
        let verdicts = objects.iter().map(|object| self.verdict(&resource, object)).collect();
        concurrently(verdicts).await.into_iter().collect()
    }

    /// Without a copy, only the fields that an object would lose can be told.
    fn pruned(&self, object: &Value) -> Value {
        let (mut pruned, of_batch) = (object.clone(), matches!(self.rules, SchemaRules::Batch).then(|| self.schema()));
        let schema = of_batch.as_ref().unwrap_or(self.crd.schema(self.version));
        schema::remove_unknown(&mut pruned, schema, "", &mut Vec::new());
        pruned
    }

    fn schema(&self) -> Value {
        let schema = self.crd.schema(self.version);
        if let SchemaRules::Batch = self.rules {
            return schema::of_batch(schema).unwrap_or_default();
        }
        if let SchemaRules::All = self.rules {
            let mut whole = schema::essence(schema);
            // Some schemas admit only their own group here, and the copy has another.
            if let Some(api_version) = whole.pointer_mut("/properties/apiVersion") {
                *api_version = json!({"type": "string"});
            }
            return whole;
        }
        let mut shape = schema::shape(schema);
        shape.remove_at("", "nullable");
        for field in schema::IDENTITY {
            shape.remove_at("/properties", field);
        }
        shape
    }

    async fn create(&mut self) -> Result<Resource> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let unique = Digest::of(&(self.maker.actor, MADE.fetch_add(1, Ordering::Relaxed), Timestamp::now()));
        let maker = if self.maker.actor.starts_with(PLAN_ACTOR) { 'p' } else { 'x' };
        let group = format!("{maker}{}{}", unique.short(), names::SCRATCH_GROUP);
        let resource = Resource::new(&group, self.version, "copies");
        let copy = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": resource.to_string(), "labels": {names::SCRATCH: self.maker.actor}},
            "spec": {
                "group": resource.group,
                "scope": "Cluster",
                "names": {"kind": self.crd.kind(), "plural": "copies"},
                "versions": [{"name": self.version, "served": true, "storage": true, "schema": {"openAPIV3Schema": self.schema()}}],
            },
        });
        let (id, path) = (ObjectId::of(&copy), path_of(&resource));
        (self.resource, self.made) = (Some(resource.clone()), Instant::now());
        let subject = format!("cannot make a scratch copy of CRD {}", self.crd.name());
        let failed = |error: Error| Problem::from(error).about(&subject);
        // Controllers pick CRDs by label, so the copy only gets those of its CRD if admission refuses it without.
        let made = match self.client.overwrite(&path, copy.clone(), Detail::Full).await {
            Err(error) if error.kind() == ErrorKind::Denied => {
                self.client.overwrite(&path, self.labelled(copy), Detail::Full).await
            }
            made => made,
        };
        let mut live = made.map_err(|error| match error.kind() {
            ErrorKind::Denied => {
                let Problem { reason, message } = failed(error);
                Problem::new(reason, format!("{message}; have that policy admit the CRDs of *{}", names::SCRATCH_GROUP))
            }
            _ => failed(error),
        })?;
        let mut delays = doubling(Duration::from_millis(20), Duration::from_secs(1)).with_max_times(35).build();
        while health::of(&id, &live) != Health::Ready {
            let delay =
                delays.next().ok_or_else(|| Problem::progressing(format!("{subject}: it is not established yet")))?;
            tokio::time::sleep(delay).await;
            live = self.client.get(&path, Detail::Full).await.map_err(failed)?.unwrap_or_default();
        }
        Ok(resource)
    }

    /// The copy with the labels and annotations of its CRD, but for Windlass's own.
    fn labelled(&self, mut copy: Value) -> Value {
        let metadata = &self.crd.0["metadata"];
        for map in ["labels", "annotations"] {
            for (key, value) in metadata[map].fields().filter(|(key, _)| !key.contains("windlass.dev/")) {
                copy.put(&["metadata", map, key], value.clone());
            }
        }
        tracking::shield(&mut copy, &Value::Null, metadata["labels"][tracking::INSTANCE].as_str());
        copy
    }

    async fn verdict(&self, resource: &Resource, object: &Value) -> Result<Validation> {
        let name = object["metadata"]["name"].text();
        let mut copy = object.clone();
        copy.put(&["apiVersion"], resource.api_version());
        copy.put(&["kind"], self.crd.kind());
        copy.put(&["metadata"], json!({"name": name}));
        let client = self.client.dry_run();
        // A POST to a new CRD is held for two seconds and an apply is not. But only a POST prunes unknown fields, and
        // names those of the wrong type.
        let ask = || async {
            if !self.needs_post.load(Ordering::Relaxed) {
                match client.overwrite(&Path::named(resource, "", name), copy.clone(), Detail::Full).await {
                    Err(error) if error.is_invalid() && error.causes().next().is_none() => {
                        self.needs_post.store(true, Ordering::Relaxed)
                    }
                    answer => return answer,
                }
            }
            client.create(&Path::all(resource), copy.clone()).await
        };
        // The handler, or another API server, can lag behind Established.
        let delays = doubling(Duration::from_millis(20), Duration::from_secs(2)).with_max_times(9);
        match ask.retry(delays).when(Error::is_missing).await {
            Ok(stored) => Ok(Ok(stored)),
            Err(error) if error.is_invalid() => {
                let mut causes: Vec<Cause> = error.causes().cloned().collect();
                if causes.is_empty() {
                    causes.push(Cause { field: String::new(), reason: String::new(), message: error.to_string() });
                }
                Ok(Err(causes))
            }
            Err(error) => Err(Problem::from(error).about(format_args!("cannot check {}", self.crd.id_of(object)))),
        }
    }

    /// Deletes the copy now, which a command must do before it exits.
    pub async fn remove(&mut self) {
        if let Some(resource) = &self.resource
            && self.client.delete(&path_of(resource), DeleteParams::default()).await.is_ok()
        {
            self.resource = None;
        }
    }
}

/// For a check that is cancelled, or that could not delete its copy.
impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        let Some(resource) = &self.resource else { return };
        let (client, path) = (self.client.clone(), path_of(resource));
        tokio::spawn(async move {
            // The request that creates the copy may still be on its way.
            tokio::time::sleep(Duration::from_secs(1)).await;
            let delete = || client.delete(&path, DeleteParams::default());
            if let Err(error) = delete.retry(ConstantBuilder::new().with_max_times(300)).await {
                tracing::warn!(%error, "cannot delete a scratch CRD; the next start removes it");
            }
        });
    }
}

fn path_of(copy: &Resource) -> Path {
    Path::named(&Resource::crds(), "", &copy.to_string())
}

/// Deletes the scratch CRDs that a crash has left: those of `actor`'s predecessors, and any that are an hour old.
pub async fn sweep(cluster: &Cluster, actor: &str) -> Result<()> {
    if !cluster.crds.select(|_| true).iter().any(|(name, _)| name.ends_with(names::SCRATCH_GROUP)) {
        return Ok(());
    }
    let copies = Path::all(&Resource::crds()).with("labelSelector", names::SCRATCH);
    for crd in Identity::of_windlass(cluster).list(copies, Detail::Metadata).await? {
        let (metadata, name) = (&crd["metadata"], crd["metadata"]["name"].text());
        let created = metadata["creationTimestamp"].text().parse::<Timestamp>();
        let abandoned =
            created.is_ok_and(|created| Timestamp::now().duration_since(created) > SignedDuration::from_hours(1));
        if name.ends_with(names::SCRATCH_GROUP) && (abandoned || metadata["labels"][names::SCRATCH] == actor) {
            delete(cluster, name).await?;
        }
    }
    Ok(())
}

pub async fn delete(cluster: &Cluster, name: &str) -> Result<()> {
    Identity::of_windlass(cluster).delete(&Path::named(&Resource::crds(), "", name), DeleteParams::default()).await?;
    Ok(())
}
