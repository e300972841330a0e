//! Bringing one object to its declared state: observe, decide, execute, and again if someone else was quicker.

use super::{declared::Object, seal::Seals, stored};
use crate::{
    apply::{self, Applied, Change, Decision, Desired, Entry, Executed, Failure, Intent, Live, Pace},
    cluster::Purpose,
    crd::transition,
    install::{inject::ca_bundles, installation::Installation},
    manifest::{Class, Injection, Resource, kinds::crd::Crd},
    problem::{Problem, Result},
    runtime::jobs::Activity,
};

/// How often a write is decided anew because the object has changed since it was read.
const ATTEMPTS: usize = 9;

pub enum Synced {
    Done {
        entry: Entry,
        created: Option<NewCrd>,
    },
    /// It is written, but admission has removed one of Windlass's marks.
    Unmarked(Entry, Problem),
    Waiting(Problem),
    /// The change takes a look at a CRD's stored objects, or moves them, which a pass leaves to a job.
    Slow,
}

/// A CRD that has just been created.
pub struct NewCrd {
    pub version: u64,
    /// Where its objects will be. `None` if it may wait for a `caBundle`, which only its status tells.
    pub resource: Option<Resource>,
}

/// An entry, at the API version at which it is written, and what there is of its object.
pub type Found = (Entry, Option<Live>);

/// Reads the object, unless the watch says enough.
pub async fn observe(installation: &Installation, entry: &Entry, relocation: Relocation) -> Result<Found> {
    let engine = &installation.engine;
    let is_namespace = entry.id.class() == Class::Namespace;
    let may_exist =
        entry.applied || is_namespace && entry.action().is_none() || entry.injection == Some(Injection::CopiedSecret);
    match engine.seen(entry).await?.filter(|seen| seen.managed) {
        // A planned creation skips the read: the apply itself fails if the object exists.
        None if !may_exist => return Ok((entry.clone(), None)),
        Some(seen) if !engine.owner.owns(&seen) && entry.injection.is_none() => {
            if let Some(shared) = Live::unread(entry, &seen) {
                return Ok((entry.clone(), Some(shared)));
            }
        }
        _ => {}
    }
    read(installation, entry, relocation).await
}

/// What becomes of an entry whose API version is not served.
#[derive(Clone, Copy, PartialEq)]
pub enum Relocation {
    /// It moves to a version that is, as after an upgrade of the cluster or of another operator.
    Follow,
    /// It stays, because the revision's own CRD is about to serve that version.
    Stay,
}

async fn read(installation: &Installation, entry: &Entry, relocation: Relocation) -> Result<Found> {
    let purpose = if entry.id.class() == Class::Namespace { Purpose::Observe } else { entry.purpose() };
    let (located, object) = installation.engine.locate(purpose, entry).await?;
    let entry = if relocation == Relocation::Follow { located } else { entry.clone() };
    let live = object.map(|object| Live::of(&entry.id, object));
    Ok((entry, live))
}

pub async fn sync(object: Object<'_>, (entry, mut live): Found, activity: &Activity) -> Result<Synced, Failure> {
    let Object { installation, inventory, opened, .. } = object;
    let mut attempts = 0;
    loop {
        let (desired, decision) = object.decide(&entry, live.as_ref()).await?;
        if let Some(crd) = live.as_ref().and_then(|live| live.object.as_ref()).filter(|_| decision.alters_crd(&entry)) {
            if installation.engine.pace == Pace::Pass && is_slow(&desired, &decision, Crd(crd)) {
                return Ok(Synced::Slow);
            }
            stored::check_before_write(&object, &desired, Crd(crd), activity).await?;
        }
        attempts += 1;
        live = match apply::execute(&installation.engine, &desired, live.as_ref(), decision, activity).await {
            Ok(Executed::Applied(Applied { entry, unmarked: Some(problem), .. })) => {
                return Ok(Synced::Unmarked(entry, problem));
            }
            Ok(Executed::Applied(mut applied)) => {
                if object.intent == Intent::Repair {
                    ca_bundles::remember(&mut applied.entry, live.as_ref());
                }
                let created =
                    applied.seen.as_ref().filter(|_| live.is_none() && entry.id.class() == Class::Crd).map(|seen| {
                        let body = desired.body();
                        NewCrd {
                            version: seen.version,
                            resource: Crd(&body)
                                .readable()
                                .filter(|_| !Crd(&body).converts_by_webhook())
                                .map(|version| Crd(&body).resource(version)),
                        }
                    });
                if applied.trust == apply::Trust::None
                    && object.intent == Intent::Repair
                    && !applied.entry.is_borrowed()
                {
                    installation.view.trigger.wake();
                }
                return Ok(Synced::Done { entry: Seals { installation, inventory, opened }.affix(applied), created });
            }
            Ok(Executed::Waiting(wait)) => return Ok(Synced::Waiting(wait)),
            Ok(Executed::Migrated(migrated)) => Some(migrated),
            Err(Failure::Raced(_)) if attempts < ATTEMPTS => read(installation, &entry, Relocation::Stay).await?.1,
            Err(failure) => return Err(failure),
        };
    }
}

fn is_slow(desired: &Desired, decision: &Decision, live: Crd) -> bool {
    let needs_no_check = || transition::needs_no_check(live, Crd(&desired.body()));
    matches!(decision.change, Change::Migrate(_)) || !desired.is_provisional() && !needs_no_check()
}
