//! What must happen before a CRD is removed. Deleting it would take its objects with it at once.

use super::{
    occasion::{CrdJobs, Occasion},
    ties::Ties,
    users,
};
use crate::{
    api::{DeletionPolicy, EventReason, Reason, names},
    apply::{self, Doomed, Entry, Failure, removal::Removal},
    cluster::{Detail, Path, Purpose, Seen},
    crd::{migration::Migration, population::Population},
    install::installation::Installation,
    manifest::{Json, ObjectId, Resource, kinds::crd::Crd, version_text},
    problem::{Problem, Result},
    progress::{Progress, done},
    runtime::{concurrently, jobs::Activity},
    store::Inventory,
};
use serde_json::{Value, json};
use std::time::Instant;

pub struct CrdRemoval<'r> {
    pub installation: &'r Installation,
    pub ties: &'r Ties<'r>,
    pub crd_jobs: &'r CrdJobs,
    pub occasion: Occasion,
    pub entry: &'r Entry,
    pub crd: Crd<'r>,
    /// A job on its objects has just ended, and is not started again in the same pass.
    pub after_job: bool,
}

impl CrdRemoval<'_> {
    /// Returns what becomes of the CRD, once it is empty if it goes, or readable without its operator if it stays.
    pub async fn prepare(&self, mut removal: Removal, inventory: &Inventory) -> Result<Progress<Removal>> {
        let deleting = !self.crd.0["metadata"]["deletionTimestamp"].is_null();
        if removal == Removal::Delete && !deleting {
            removal = done!(self.empty().await?);
        }
        if removal == Removal::Delete && !deleting && self.occasion.policy() != DeletionPolicy::Cascade {
            // The look for dependents is slow, and an object that is created meanwhile would go with the CRD.
            done!(apply::census(&self.installation.engine, "").await?);
            removal = done!(self.empty().await?);
        }
        if removal == Removal::Delete {
            return Ok(Progress::Done(removal));
        }
        done!(self.end_holds().await?);
        if self.occasion.policy() != DeletionPolicy::Orphan {
            done!(self.free_from_webhook(removal, inventory).await?);
        }
        Ok(Progress::Done(removal))
    }

    fn is_disposable(&self) -> bool {
        self.installation.spec().disposable_crds.contains(&self.entry.id.name.to_string())
    }

    /// `Delete` once the CRD has no objects, having deleted them if they may go. Only a prune gives up, with `Keep`.
    async fn empty(&self) -> Result<Progress<Removal>> {
        let Self { installation, crd_jobs, occasion, .. } = *self;
        let identity = &installation.engine.identity;
        let (mut blocked, mut due) = (false, false);
        let counted = Population::of(identity, self.entry.counting(), self.crd, |_, object| {
            blocked |= !users::may_go(installation, &self.entry.id.name, occasion.policy(), object);
            due |= is_due(object);
            true
        });
        let population = match counted.await {
            Err(_) if occasion == Occasion::Prune && !self.is_disposable() => return Ok(Progress::Done(Removal::Keep)),
            counted => counted?,
        };
        if population.count == 0 || blocked && occasion == Occasion::Prune {
            return Ok(Progress::Done(if population.count == 0 { Removal::Delete } else { Removal::Keep }));
        }
        if due && !blocked && !self.after_job {
            let (job, crd, policy) = (installation.for_job(), self.crd.0.clone(), occasion.policy());
            let doing = Problem::progressing(format!("deleting {population}"));
            let work = move |_| async move { delete_objects(&job, Crd(&crd), policy).await };
            return crd_jobs
                .start(self.entry.id.clone(), &installation.view.trigger, doing, work)
                .map(Progress::Waiting);
        }
        population.watch(identity, &installation.memory.tripwires).await?;
        Ok(Progress::Waiting(match blocked {
            true => Problem::new(Reason::CustomResourcesRemain, format!("{population} remain")),
            false => Problem::progressing(format!("waiting for the finalizers of {population}")),
        }))
    }

    /// The spec may have changed while the CRD's objects were being deleted. Objects that cannot be listed are left as
    /// they are, which loses nothing, since they must not hold up an `Orphan`.
    async fn end_holds(&self) -> Result<Progress> {
        let Self { installation, occasion, .. } = *self;
        let Some(resource) = self.crd.readable().map(|version| self.crd.resource(version)) else {
            return Ok(Progress::DONE);
        };
        let client = installation.engine.identity.client(Purpose::SpareDependents).await?;
        let (mut pages, mut waits) = (client.pages(Path::all(&resource), Detail::Metadata), Vec::new());
        while let Ok(Some(page)) = pages.next().await {
            let read_at = Instant::now();
            for live in page.iter().filter(|object| apply::has_finalizer(object)) {
                let id = self.crd.id_of(live);
                let doomed = Doomed {
                    id: &id,
                    path: Path::of(&resource, &id),
                    live,
                    purpose: Purpose::SpareDependents,
                    read_at,
                };
                if !users::is_deleted_by_windlass(live) {
                    apply::remove_finalizer(&client, &doomed.path, live).await?;
                    continue;
                }
                let ended =
                    apply::finish_deletion(&installation.engine, &doomed, installation.sparing(occasion.policy()))
                        .await;
                if let Progress::Waiting(wait) = ended.map_err(|failure| failure.about(&self.entry.id))? {
                    waits.push(wait);
                }
            }
        }
        Ok(Progress::after(waits))
    }

    /// Frees a CRD that stays from a conversion webhook that goes.
    async fn free_from_webhook(&self, removal: Removal, inventory: &Inventory) -> Result<Progress> {
        let Self { installation, crd_jobs, occasion, .. } = *self;
        let (engine, id) = (&installation.engine, &self.entry.id);
        let service = self.crd.conversion_service().and_then(|service| inventory.entry(&service));
        let Some(service) = service.filter(|service| service.digest().is_none() || occasion != Occasion::Prune) else {
            return Ok(Progress::DONE);
        };
        let goes = |live: Value| self.ties.removal(service, &live) == Removal::Delete;
        if !engine.read(Purpose::Observe, service).await?.is_some_and(goes) {
            return Ok(Progress::DONE);
        }
        if removal == Removal::Leave {
            let seen = Seen::of(id, self.crd.0);
            return Ok(Progress::Waiting(users::conversion_in_use(
                id,
                &service.id,
                &Vec::from_iter(engine.owner.others(&seen)),
            )));
        }
        // What serves no version converts nothing.
        if self.crd.hides_objects() {
            return Ok(Progress::DONE);
        }
        let doing = Problem::new(Reason::MigratingStorage, format!("{id}: moving its objects"));
        let (job, entry, crd, service) =
            (installation.for_job(), self.entry.clone(), self.crd.0.clone(), service.id.clone());
        let work = |activity| async move { serve_storage_version_alone(&job, &entry, crd, &service, &activity).await };
        crd_jobs.start(id.clone(), &installation.view.trigger, doing, work).map(Progress::Waiting)
    }
}

/// Whether there is a step to take in deleting an object, rather than someone else's finalizer to wait for.
fn is_due(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_null()
        || object["metadata"]["finalizers"] == json!([names::HOLD_FINALIZER])
}

async fn delete_objects(installation: &Installation, crd: Crd<'_>, policy: DeletionPolicy) -> Result<()> {
    let Some(resource) = crd.readable().map(|version| crd.resource(version)) else { return Ok(()) };
    let mut pages = installation.observer().await?.pages(Path::all(&resource), Detail::Metadata);
    while let Some(page) = pages.next().await? {
        let read_at = Instant::now();
        let deletions =
            page.into_iter().map(|object| delete_object(installation, crd, &resource, (object, read_at), policy));
        concurrently(deletions.collect()).await.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

async fn delete_object(
    installation: &Installation,
    crd: Crd<'_>,
    resource: &Resource,
    (mut live, mut read_at): (Value, Instant),
    policy: DeletionPolicy,
) -> Result<()> {
    let (id, sparing) = (crd.id_of(&live), installation.sparing(policy));
    let path = Path::of(resource, &id);
    for _ in 0..5 {
        if !is_due(&live) || !users::may_go(installation, crd.name(), policy, &live) {
            break;
        }
        let doomed = Doomed { id: &id, path: path.clone(), live: &live, purpose: Purpose::Instances, read_at };
        match apply::delete(&installation.engine, doomed, sparing).await {
            Ok(_) => break,
            Err(Failure::Raced(_)) => match installation.observer().await?.get(&path, Detail::Metadata).await? {
                Some(newer) => (live, read_at) = (newer, Instant::now()),
                None => break,
            },
            // The API server's message would name an object that a scoped account may not see.
            Err(Failure::Refused(error))
                if installation.engine.owner.scoped && id.namespace != installation.spec().namespace =>
            {
                let message =
                    format!("the account cannot delete {} everywhere that they exist; grant it that", crd.name());
                return Err(Problem::new(Problem::from(error).reason, message));
            }
            Err(failure) => return Err(failure.about(&ObjectId::crd(crd.name()))),
        }
    }
    Ok(())
}

async fn serve_storage_version_alone(
    installation: &Installation,
    entry: &Entry,
    mut crd: Value,
    service: &ObjectId,
    activity: &Activity,
) -> Result<()> {
    let (identity, notes) = (&installation.engine.identity, &installation.engine.notes);
    crd.items_mut("/spec/versions").iter_mut().for_each(|version| version["served"] = version["storage"].clone());
    let (managing, counting) = (entry.purpose(), entry.counting());
    let migrated = Migration { identity, managing, counting, desired: Crd(&crd), notes, activity }.run().await?;
    let patch = json!({
        "metadata": {"resourceVersion": version_text(&migrated), "annotations": {names::DIGEST: null}},
        "spec": {"versions": crd["spec"]["versions"], "conversion": {"strategy": "None", "webhook": null}},
    });
    identity.client(managing).await?.merge(&entry.path(), patch, Detail::Metadata).await?;
    let message = format!("{} stays but {service} goes, so it now serves {} alone", entry.id, Crd(&crd).storage());
    notes.warn(EventReason::ConversionRemoved, message);
    Ok(())
}
