//! Deleting an object without the dependents that must outlive it. Every DELETE of a user's object is sent from here.
//!
//! A running operator puts an ownerReference back as soon as it is removed. So the owner is deleted first, under a
//! finalizer that keeps the garbage collector waiting, and is let go once a fresh census finds nothing left to detach.
//! That census also settles two owners that go at the same time: the later one sees that the other is being deleted.
//!
//! Kubernetes cannot make a delete depend on other objects, so the census is the last look before it.

use super::dependents::{Fallout, Rule, Sparing, fallout};
use crate::{
    api::{EventReason, names},
    apply::{Engine, Entry, Failure},
    cluster::{Census, Client, Detail, Error, Path, Purpose, unless_missing, with_uid},
    manifest::{Class, Json, ObjectId, Resource, version_text},
    problem::{Problem, some_of},
    progress::{Progress, done},
    runtime::concurrently,
};
use kube::api::{DeleteParams, Preconditions};
use serde_json::{Value, json};
use std::{collections::HashSet, sync::Arc, time::Instant};

/// An object to delete, as it was read.
pub struct Doomed<'d> {
    pub id: &'d ObjectId,
    pub path: Path,
    pub live: &'d Value,
    pub purpose: Purpose<'d>,
    pub read_at: Instant,
}

impl<'d> Doomed<'d> {
    pub fn of(entry: &'d Entry, live: &'d Value) -> Self {
        Self { id: &entry.id, path: entry.path(), live, purpose: entry.purpose(), read_at: Instant::now() }
    }

    fn uid(&self) -> &'d str {
        self.live["metadata"]["uid"].text()
    }

    /// A workload that has no successor goes after its pods, which may need the rights that are removed next.
    fn propagation(&self, sparing: Sparing) -> DeleteParams {
        let waits = self.id.class() == Class::Workload && !matches!(sparing, Sparing::Adoptable(_));
        if waits { DeleteParams::foreground() } else { DeleteParams::background() }
    }

    /// Deletes the object if it is as `known` shows it.
    async fn delete(&self, client: &Client, known: &Value, options: DeleteParams) -> Result<Progress, Failure> {
        let preconditions =
            Preconditions { uid: Some(self.uid().into()), resource_version: Some(version_text(known).into()) };
        let gone = client.delete(&self.path, options.preconditions(preconditions)).await?;
        Ok(if gone { Progress::DONE } else { self.waiting() })
    }

    fn waiting(&self) -> Progress {
        let finalizers = some_of(foreign_finalizers(self.live), 10, ", ");
        let held = if finalizers.is_empty() { String::new() } else { format!(", held by {finalizers}") };
        Progress::waiting(format!("{} is being deleted{held}", self.id))
    }
}

/// Takes the next step in deleting an object. It is done once the object is gone.
pub async fn delete(engine: &Engine, doomed: Doomed<'_>, sparing: Sparing<'_>) -> Result<Progress, Failure> {
    let (client, live) = (engine.identity.client(doomed.purpose).await?, doomed.live);
    let windlass = engine.identity.client(Purpose::SpareDependents).await?;
    if !live["metadata"]["deletionTimestamp"].is_null() {
        if has_finalizer(live) && foreign_finalizers(live).next().is_none() {
            done!(finish_deletion(engine, &doomed, sparing).await?);
        }
        return Ok(doomed.waiting());
    }
    // A crash may have come between adding the finalizer and the deletion.
    let mut known = remove_finalizer(&windlass, &doomed.path, live).await?;
    if is_guarded(doomed.id, live) {
        let annotations = json!({names::CONFIRM_DELETE: "true"});
        let patch = json!({"metadata": {"resourceVersion": version_text(&known), "annotations": annotations}});
        known = engine.identity.client(Purpose::Guard).await?.merge(&doomed.path, patch, Detail::Metadata).await?;
    }
    match sparing {
        Sparing::Nothing => return doomed.delete(&client, &known, doomed.propagation(sparing)).await,
        Sparing::Adoptable(successor) if adopts_all(doomed.id, live, successor) => {
            return doomed.delete(&client, &known, DeleteParams::orphan()).await;
        }
        Sparing::Adoptable(_) | Sparing::Data { .. } => {}
    }
    let rule = Rule { sparing, adoptable: adoptable(&windlass, doomed.id, sparing).await? };
    let census = done!(census_for(engine, &doomed, &rule, None).await?);
    let fallout = fallout(&census, doomed.uid(), &rule);
    if !fallout.exposed {
        return doomed.delete(&client, &known, doomed.propagation(sparing)).await;
    }
    // An account that may not delete it must not leave it with a finalizer.
    drop(doomed.delete(&client.dry_run(), &known, DeleteParams::background()).await?);
    let finalizers = foreign_finalizers(live).chain([names::HOLD_FINALIZER]).collect();
    let held = set_finalizers(&windlass, &doomed.path, &known, finalizers).await?;
    drop(doomed.delete(&client, &held, DeleteParams::background()).await?);
    detach(engine, doomed.id, &fallout, sparing).await?;
    Ok(doomed.waiting())
}

fn is_guarded(id: &ObjectId, live: &Value) -> bool {
    matches!(id.class(), Class::Crd | Class::Namespace)
        && live["metadata"]["annotations"][names::CONFIRM_DELETE] != "true"
}

/// Takes the next step for an object that is being deleted under Windlass's finalizer. It is done once that is removed.
pub async fn finish_deletion(engine: &Engine, doomed: &Doomed<'_>, sparing: Sparing<'_>) -> Result<Progress, Failure> {
    let (windlass, censuses) = (engine.identity.client(Purpose::SpareDependents).await?, &engine.memory.censuses);
    let rule = Rule { sparing, adoptable: adoptable(&windlass, doomed.id, sparing).await? };
    let since = censuses.first_read(doomed.uid(), doomed.read_at);
    let census = done!(census_for(engine, doomed, &rule, Some(since)).await?);
    censuses.forget(doomed.uid());
    let fallout = fallout(&census, doomed.uid(), &rule);
    if fallout.spared.is_empty() {
        return finish(&windlass, doomed, &fallout, sparing).await.map(Progress::Done);
    }
    stop_controllers(&windlass, &fallout).await?;
    detach(engine, doomed.id, &fallout, sparing).await?;
    Ok(doomed.waiting())
}

/// The census that the deletions in a namespace go by. An empty name stands for the whole cluster.
pub async fn census(engine: &Engine, namespace: &str) -> Result<Progress<Arc<Census>>, Problem> {
    engine.memory.censuses.get(engine, namespace, None).await
}

async fn census_for(
    engine: &Engine,
    doomed: &Doomed<'_>,
    rule: &Rule<'_>,
    since: Option<Instant>,
) -> Result<Progress<Arc<Census>>, Problem> {
    let census = done!(engine.memory.censuses.get(engine, &doomed.id.namespace, since).await?);
    // An owner that a namespace lacks may be cluster-scoped.
    if matches!(fallout(&census, doomed.uid(), rule), Fallout { exposed: true, uncertain: true, .. }) {
        return engine.memory.censuses.get(engine, "", since).await;
    }
    Ok(Progress::Done(census))
}

pub fn has_finalizer(object: &Value) -> bool {
    object["metadata"]["finalizers"].strings().any(|finalizer| finalizer == names::HOLD_FINALIZER)
}

fn foreign_finalizers(object: &Value) -> impl Iterator<Item = &str> {
    object["metadata"]["finalizers"].strings().filter(|finalizer| *finalizer != names::HOLD_FINALIZER)
}

async fn set_finalizers(client: &Client, path: &Path, object: &Value, finalizers: Vec<&str>) -> Result<Value, Error> {
    let patch = json!({"metadata": {"resourceVersion": version_text(object), "finalizers": finalizers}});
    client.merge(path, patch, Detail::Metadata).await
}

async fn add_finalizer(client: &Client, path: &Path, object: &Value) -> Result<Value, Error> {
    set_finalizers(client, path, object, foreign_finalizers(object).chain([names::HOLD_FINALIZER]).collect()).await
}

/// Removes Windlass's finalizer, if the object has it. Returns the object's metadata as that leaves it.
pub async fn remove_finalizer(client: &Client, path: &Path, object: &Value) -> Result<Value, Error> {
    if !has_finalizer(object) {
        return Ok(json!({"metadata": {"resourceVersion": version_text(object)}}));
    }
    set_finalizers(client, path, object, foreign_finalizers(object).collect()).await
}

/// The metadata of the object at `path`, if it still has this UID.
async fn reread(client: &Client, path: &Path, uid: &str) -> Result<Option<Value>, Error> {
    Ok(client.get(path, Detail::Metadata).await?.filter(|object| object["metadata"]["uid"] == uid))
}

/// Deletes, under the finalizer, the owners in between that have put their ownerReferences back.
async fn stop_controllers(client: &Client, fallout: &Fallout<'_>) -> Result<(), Error> {
    for owner in &fallout.controllers {
        let path = Path::of(&owner.resource, &owner.id);
        let live = reread(client, &path, &owner.uid).await?;
        if let Some(live) = live.filter(|live| live["metadata"]["deletionTimestamp"].is_null()) {
            add_finalizer(client, &path, &live).await?;
            client.delete(&path, with_uid(&owner.uid)).await?;
        }
    }
    Ok(())
}

async fn detach(engine: &Engine, root: &ObjectId, fallout: &Fallout<'_>, sparing: Sparing<'_>) -> Result<(), Failure> {
    let client = &engine.identity.client(Purpose::SpareDependents).await?;
    let detachments = fallout.spared.iter().map(|dependent| async move {
        let path = Path::of(&dependent.resource, &dependent.id);
        let Some(live) = reread(client, &path, &dependent.uid).await? else { return Ok(None) };
        let references = live["metadata"]["ownerReferences"].items();
        let others: Vec<&Value> =
            references.iter().filter(|owner| !fallout.doomed.contains(owner["uid"].text())).collect();
        if others.len() == references.len() {
            return Ok(None);
        }
        let patch = json!({"metadata": {"resourceVersion": version_text(&live), "ownerReferences": others}});
        Ok(unless_missing(client.merge(&path, patch, Detail::Metadata).await)?.map(|_| &dependent.id))
    });
    let outcomes: Vec<Result<Option<&ObjectId>, Error>> = concurrently(detachments.collect()).await;
    let detached: Vec<&ObjectId> = outcomes.iter().flatten().flatten().copied().collect();
    if !detached.is_empty() && matches!(sparing, Sparing::Data { .. }) {
        // A scoped account's author may not learn the names of objects elsewhere.
        let named = !engine.owner.scoped || !root.namespace.is_empty();
        let which = if named { some_of(&detached, 5, ", ") } else { format!("{} objects", detached.len()) };
        engine
            .notes
            .tell(EventReason::DependentKept, format!("{root} goes, but not what it owns that may hold data: {which}"));
    }
    Ok(outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?)
}

/// Lets the garbage collector have what is left.
async fn finish(
    client: &Client,
    doomed: &Doomed<'_>,
    fallout: &Fallout<'_>,
    sparing: Sparing<'_>,
) -> Result<(), Failure> {
    for owner in &fallout.held {
        let path = Path::of(&owner.resource, &owner.id);
        if let Some(live) = reread(client, &path, &owner.uid).await? {
            remove_finalizer(client, &path, &live).await?;
        }
    }
    drop(doomed.delete(client, doomed.live, doomed.propagation(sparing)).await?);
    if let Some(live) = reread(client, &doomed.path, doomed.uid()).await? {
        remove_finalizer(client, &doomed.path, &live).await?;
    }
    Ok(())
}

/// Whether the successor takes over all of the old object's pods, if there are any. A Job's selector is generated.
fn adopts_all(id: &ObjectId, live: &Value, successor: &Value) -> bool {
    id.class() != Class::Workload || !id.is_job() && live["spec"]["selector"] == successor["spec"]["selector"]
}

/// The UIDs of the pods and revisions that a successor's selector matches.
async fn adoptable(client: &Client, id: &ObjectId, sparing: Sparing<'_>) -> Result<HashSet<String>, Error> {
    let (Sparing::Adoptable(successor), Class::Workload) = (sparing, id.class()) else { return Ok(HashSet::new()) };
    let apps = |plural| Resource::new("apps", "v1", plural);
    let mut uids = HashSet::new();
    for resource in [Resource::core("pods"), apps("replicasets"), apps("controllerrevisions")] {
        let Some(path) = Path::within(&resource, &id.namespace).selected_by(successor) else { break };
        let matched = client.list(path, Detail::Metadata).await?;
        uids.extend(matched.iter().map(|object| object["metadata"]["uid"].text().to_owned()));
    }
    Ok(uids)
}
