//! Moving a CRD's objects to its storage version. Every step can be repeated, so it may be killed anywhere.

use super::{Install, concurrently, path_of};
use crate::{
    api::Reason,
    cluster::{Client, Detail, Error, ErrorKind, Path, unless_missing},
    manifest::{Json, Resource, crd::Crd, version_text},
    problem::{Problem, Result},
    store::Entry,
};
use serde_json::{Value, json};
use std::time::Duration;

/// For a moment after the storage version changes, a rewrite succeeds and still stores the old one.
const SETTLE: Duration = Duration::from_secs(1);

impl Install<'_> {
    /// Rewrites every object, points its managedFields at versions that `desired` serves, and trims `storedVersions`.
    /// Returns the CRD as that leaves it.
    pub(super) async fn migrate(&self, client: &Client, entry: &Entry, desired: Crd<'_>) -> Result<Value> {
        let gone = || Problem::waiting(format!("{} has just been deleted", entry.id));
        let live = self.read(client, entry).await?.ok_or_else(gone)?;
        let crd = Crd(&live);
        let failed = |error: Error| {
            Problem::new(
                Reason::ApplyFailed,
                format!("{}: cannot move its objects to {}: {error}", entry.id, crd.storage()),
            )
        };
        let unserved = || {
            Problem::new(
                Reason::UnsafeCRDChange,
                format!("{} serves no version, so its objects cannot be moved", entry.id),
            )
        };
        let resource = crd.resource(crd.readable().ok_or_else(unserved)?);
        let moves = crd.stored().any(|stored| stored != crd.storage());
        if moves {
            tokio::time::sleep(SETTLE).await;
        }
        // Only a pass that changes nothing proves that the ones before it were complete.
        let mut passes = 1;
        while self.rewrite_all(client, entry, &resource, desired, moves).await.map_err(failed)? > 0 && moves {
            passes += 1;
            if passes > 4 {
                return Err(Problem::new(
                    Reason::MigratingStorage,
                    format!(
                        "{}: its objects change at every rewrite, so the move to {} is repeated",
                        entry.id,
                        crd.storage()
                    ),
                ));
            }
        }
        let now = self.read(client, entry).await?.ok_or_else(gone)?;
        if !moves {
            return Ok(now);
        }
        if Crd(&now).storage() != crd.storage() {
            return Err(Problem::waiting(format!("the storage version of {} changed during its migration", entry.id)));
        }
        let trimmed =
            json!({"metadata": {"resourceVersion": version_text(&now)}, "status": {"storedVersions": [crd.storage()]}});
        let trimmed = client.merge(&path_of(entry).then("status"), trimmed, Detail::Full).await.map_err(failed)?;
        self.note("StorageMigrated", format!("the objects of {} are now stored at {}", entry.id, crd.storage()));
        Ok(trimmed)
    }

    /// Returns how many objects it changed.
    async fn rewrite_all(
        &self,
        client: &Client,
        entry: &Entry,
        resource: &Resource,
        desired: Crd<'_>,
        moves: bool,
    ) -> Result<usize, Error> {
        // The objects' own warnings, such as about a deprecated version, are not the revision's.
        let client = client.noting(Default::default());
        let mut pages = client.pages(Path::all(resource), Detail::Metadata);
        let (mut seen, mut changed) = (0, 0);
        while let Some(page) = pages.next().await? {
            let rewrites =
                page.iter().map(|object| rewrite(&client, resource, desired, object.clone(), moves)).collect();
            for outcome in concurrently(rewrites).await {
                changed += usize::from(outcome?);
            }
            seen += page.len();
            let doing = if changed > 0 { "moved" } else { "verified" };
            self.activity.send_replace(Some(Problem::new(
                Reason::MigratingStorage,
                format!("{}: {doing} {seen} objects", entry.id),
            )));
        }
        Ok(changed)
    }
}

/// Returns whether the stored object changed. Even an empty patch stores it at the storage version.
async fn rewrite(
    client: &Client,
    resource: &Resource,
    desired: Crd<'_>,
    mut object: Value,
    moves: bool,
) -> Result<bool, Error> {
    let path = Path::of(resource, &desired.id_of(&object));
    let mut attempts = 0;
    loop {
        let mut patch = json!({"metadata": {"resourceVersion": version_text(&object)}});
        match repaired_managers(&object, desired, resource) {
            Some(managers) => patch["metadata"]["managedFields"] = managers,
            None if moves => {}
            None => return Ok(false),
        }
        attempts += 1;
        match unless_missing(client.merge(&path, patch, Detail::Metadata).await) {
            Ok(patched) => return Ok(patched.is_some_and(|patched| version_text(&patched) != version_text(&object))),
            Err(error) if error.kind() == ErrorKind::Conflict && attempts < 10 => {
                match client.get(&path, Detail::Metadata).await? {
                    Some(newer) => object = newer,
                    None => return Ok(false),
                }
            }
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
