//! Moving a CRD's objects to its storage version. Every step can be repeated, so it may be killed anywhere.
//!
//! A version that a revision drops stays served until the rollout is over, for the old controller. Then the objects are
//! checked again and rewritten, their `managedFields` are pointed at a served version, and `status.storedVersions` is
//! trimmed. If the revision removes the conversion webhook, the objects move before the rollout, while the old
//! controller still serves it.

use super::Instances;
use crate::{
    api::{EventReason, Reason},
    cluster::{Detail, Error, ErrorKind, Identity, Path, Purpose},
    manifest::{Json, ObjectId, Resource, kinds::crd::Crd, version_of, version_text},
    notes::Notes,
    problem::{Problem, Result},
    runtime::{concurrently, jobs::Activity},
};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// For a moment after the storage version changes, a rewrite succeeds and still stores the old one.
const SETTLE: Duration = Duration::from_secs(1);

/// The writes of so long, and of at least a page, are each proved by a second one.
const EARLY: Duration = Duration::from_secs(2);

/// How often all objects are rewritten before the migration gives up for now.
const MAX_PASSES: usize = 3;

pub struct Migration<'m> {
    pub identity: &'m Identity,
    /// The purpose under which the CRD is written, and the one under which its objects are counted.
    pub managing: Purpose<'m>,
    pub counting: Purpose<'m>,
    /// The CRD as it will be afterwards.
    pub desired: Crd<'m>,
    pub notes: &'m Notes,
    pub activity: &'m Activity,
}

#[derive(Clone, Copy)]
enum Rewrite<'r> {
    All,
    /// All but the objects that are still as one of this pass's later writes has left them.
    After(&'r Pass),
    /// The objects are stored at the right version, so only those whose managedFields name another are touched.
    StaleManagers,
}

#[derive(Default)]
struct Pass {
    /// The resourceVersions that it has given to objects, sorted.
    early: Vec<u64>,
    later: Vec<u64>,
    /// It has met an object as an early write of the pass before had left it.
    has_met_early: bool,
}

impl Rewrite<'_> {
    fn is_due(self, object: &Value) -> bool {
        match self {
            Self::All => true,
            Self::After(before) => before.later.binary_search(&version_of(object)).is_err(),
            Self::StaleManagers => false,
        }
    }
}

impl Migration<'_> {
    /// Rewrites every object, points its managedFields at versions that stay served, and trims `storedVersions`.
    /// Returns the CRD as that leaves it.
    pub async fn run(&self) -> Result<Value> {
        let (id, client) = (self.id(), self.identity.client(self.managing).await?);
        let path = Path::of(&Resource::crds(), &id);
        let read = || async {
            let live = client.get(&path, Detail::Full).await?;
            live.ok_or_else(|| Problem::progressing(format!("{id} has just been deleted")))
        };
        let live = read().await?;
        let crd = Crd(&live);
        let unserved =
            || Problem::new(Reason::UnsafeCRDChange, format!("{id} serves no version, so its objects cannot be moved"));
        let resource = crd.resource(crd.readable().ok_or_else(unserved)?);
        self.report("moving its");
        if crd.stored().all(|stored| stored == crd.storage()) {
            self.pass(&resource, &[], Rewrite::StaleManagers).await?;
            return read().await;
        }
        // A webhook converts without loss, so a write through another stored version is as good.
        let is_other = |stored: &&str| crd.converts_by_webhook() && crd.serves(stored) && *stored != resource.version;
        let others = Vec::from_iter(crd.stored().filter(is_other).map(|stored| crd.resource(stored)));
        tokio::time::sleep(SETTLE).await;
        let mut passes = 1;
        while !self.move_all(&resource, &others).await? {
            passes += 1;
            if passes > MAX_PASSES {
                let message =
                    format!("{id}: its objects change at every rewrite, so the move to {} is repeated", crd.storage());
                return Err(Problem::new(Reason::MigratingStorage, message));
            }
        }
        let now = read().await?;
        if Crd(&now).storage() != crd.storage() {
            return Err(Problem::progressing(format!("the storage version of {id} changed during its migration")));
        }
        let trim =
            json!({"metadata": {"resourceVersion": version_text(&now)}, "status": {"storedVersions": [crd.storage()]}});
        let trimmed =
            client.merge(&path.then("status"), trim, Detail::Full).await.map_err(|error| self.failed(error))?;
        self.notes
            .tell(EventReason::StorageMigrated, format!("the objects of {id} are now stored at {}", crd.storage()));
        Ok(trimmed)
    }

    /// Returns whether all objects are proved to be at the storage version. Only a second rewrite that changes nothing
    /// proves a first. But an API server that has turned to the new version stays there, so early writes vouch for later ones.
    async fn move_all(&self, resource: &Resource, others: &[Resource]) -> Result<bool> {
        let first = self.pass(resource, others, Rewrite::All).await?;
        if first.early.is_empty() {
            return Ok(true);
        }
        let second = self.pass(resource, others, Rewrite::After(&first)).await?;
        Ok(second.early.is_empty() && (second.has_met_early || first.later.is_empty()))
    }

    async fn pass(&self, resource: &Resource, others: &[Resource], which: Rewrite<'_>) -> Result<Pass> {
        let instances = Instances::open(self.identity, self.counting, resource.clone()).await?;
        let (mut pages, mut pass, mut seen, started) =
            (instances.pages(Detail::Metadata), Pass::default(), 0, Instant::now());
        while let Some(page) = pages.next().await.map_err(|error| self.failed(error))? {
            seen += page.len();
            if let Rewrite::After(before) = which {
                pass.has_met_early |= page.iter().any(|object| before.early.binary_search(&version_of(object)).is_ok());
            }
            let is_early = pass.early.is_empty() || started.elapsed() < EARLY;
            let rewrites =
                page.into_iter().map(|object| rewrite(&instances, others, self.desired, object, which)).collect();
            for outcome in concurrently(rewrites).await {
                let version = outcome.map_err(|error| self.failed(error))?;
                if is_early { pass.early.extend(version) } else { pass.later.extend(version) }
            }
            self.report(&format!("{} {seen}", if pass.early.is_empty() { "verified" } else { "moved" }));
        }
        pass.early.sort_unstable();
        pass.later.sort_unstable();
        Ok(pass)
    }

    fn id(&self) -> ObjectId {
        ObjectId::crd(self.desired.name())
    }

    fn report(&self, doing: &str) {
        self.activity.set(Problem::new(Reason::MigratingStorage, format!("{}: {doing} objects", self.id())));
    }

    fn failed(&self, error: Error) -> Problem {
        let reason = if error.kind() == ErrorKind::Forbidden { Reason::Forbidden } else { Reason::ApplyFailed };
        Problem::new(reason, format!("{}: cannot move its objects to {}: {error}", self.id(), self.desired.storage()))
    }
}

/// Returns the new resourceVersion if the stored object changed. Even an empty patch stores it at the storage version.
///
/// A version may have a rule that fails for every update of some object, which is then written through one of `others`.
async fn rewrite(
    instances: &Instances,
    others: &[Resource],
    desired: Crd<'_>,
    mut object: Value,
    which: Rewrite<'_>,
) -> Result<Option<u64>, Error> {
    let Instances { client, resource, .. } = instances;
    let (id, mut others) = (desired.id_of(&object), others.iter());
    let mut path = Path::of(resource, &id);
    let mut attempts = 0;
    loop {
        let mut patch = json!({"metadata": {"resourceVersion": version_text(&object)}});
        match repaired_managers(&object, desired, resource) {
            Some(managers) => patch["metadata"]["managedFields"] = managers,
            None if which.is_due(&object) => {}
            None => return Ok(None),
        }
        attempts += 1;
        match client.merge(&path, patch, Detail::Metadata).await {
            Ok(patched) => return Ok(Some(version_of(&patched)).filter(|new| *new != version_of(&object))),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) if error.kind() == ErrorKind::Conflict && attempts < 10 => {
                let Some(newer) = client.get(&path, Detail::Metadata).await? else { return Ok(None) };
                object = newer;
            }
            Err(error) if error.has_faulty_rule() => path = Path::of(others.next().ok_or(error)?, &id),
            Err(error) => return Err(error),
        }
    }
}

/// An entry that names a version which is gone makes every later apply to the object fail.
fn repaired_managers(object: &Value, desired: Crd, resource: &Resource) -> Option<Value> {
    let mut managers = object["metadata"]["managedFields"].clone();
    let target =
        desired.readable().map_or_else(|| resource.api_version(), |version| desired.resource(version).api_version());
    let mut any = false;
    for manager in managers.items_mut("") {
        if !desired.serves(manager["apiVersion"].text().rsplit('/').next().unwrap_or_default())
            && manager["apiVersion"] != target
        {
            manager.put(&["apiVersion"], target.clone());
            any = true;
        }
    }
    any.then_some(managers)
}
