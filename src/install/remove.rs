//! Taking objects out, for a prune or an uninstall.

use super::{Install, concurrently, failure::Failure, path_of, webhooks::is_own_webhook};
use crate::{
    api::{DeletionPolicy, Reason, names},
    apply::removal::{self, Removal},
    cluster::{Client, Detail, Error, Path, Seen, unless_missing},
    manifest::{Class, Json, Resource, Teardown, crd::Crd, version_text},
    problem::{Problem, Result, some_of},
    store::{Entry, Inventory},
};
use kube::api::DeleteParams;
use serde_json::{Value, json};
use std::time::Duration;

const AGGREGATION_LAG: Duration = Duration::from_millis(100);

enum Fate {
    Gone,
    Kept,
}

impl Install<'_> {
    /// Removes the entries of one phase that are on their way out, and fails with `Progressing` until they are gone.
    pub(super) async fn remove_all(
        &self,
        inventory: &mut Inventory,
        phase: Teardown,
        policy: DeletionPolicy,
    ) -> Result<()> {
        let leaving: Vec<Entry> = inventory
            .entries
            .iter()
            .filter(|entry| entry.digest.is_none() && !entry.kept && entry.teardown() == phase)
            .cloned()
            .collect();
        let outcomes = concurrently(leaving.iter().map(|entry| self.remove(entry, policy, inventory)).collect()).await;
        let mut problems = Vec::new();
        for (entry, outcome) in leaving.iter().zip(outcomes) {
            let Ok(index) = inventory.entries.binary_search_by(|listed| listed.id.cmp(&entry.id)) else { continue };
            match outcome {
                Ok(Fate::Gone) => drop(inventory.entries.remove(index)),
                Ok(Fate::Kept) => inventory.entries[index].kept = true,
                Err(problem) => problems.push(problem),
            }
        }
        match problems.iter().find(|problem| problem.reason != Reason::Progressing) {
            Some(problem) => Err(problem.clone()),
            None if problems.is_empty() => Ok(()),
            None => Err(Problem::waiting(some_of(problems, 3, "; "))),
        }
    }

    async fn remove(&self, entry: &Entry, policy: DeletionPolicy, inventory: &Inventory) -> Result<Fate> {
        let Some(entry) = self.served_entry(entry).await?.filter(|entry| !entry.borrowed) else {
            return Ok(Fate::Gone);
        };
        let mut attempts = 0;
        loop {
            attempts += 1;
            match self.try_remove(&entry, policy, inventory).await {
                Err(Failure::Raced(_)) if attempts < 10 => {}
                Err(Failure::Refused(error))
                    if is_own_webhook(&error, inventory.entries.iter().map(|entry| &entry.id)) =>
                {
                    self.open_webhook(&error, &entry.id);
                    return Err(Failure::Refused(error).about(&entry.id));
                }
                outcome => return outcome.map_err(|failure| failure.about(&entry.id)),
            }
        }
    }

    async fn try_remove(&self, entry: &Entry, policy: DeletionPolicy, inventory: &Inventory) -> Result<Fate, Failure> {
        let id = &entry.id;
        if id.class() != Class::Custom {
            // The watch tells when an object that is being deleted has gone.
            self.watch(entry);
        }
        let Some(live) = self.read(&self.admin, entry).await? else { return Ok(Fate::Gone) };
        let mut decision = removal::decide(self.name, id, &live, policy, false);
        if decision == Removal::Forget {
            return Ok(Fate::Gone);
        }
        // Letting go gains no right, and must stay possible once the account is gone.
        let client =
            if policy == DeletionPolicy::Orphan { &self.admin } else { self.actor_for(entry.privileged).await? };
        let deleting = Seen::of(id, &live).deleting;
        if id.class() == Class::Crd
            && decision == Removal::Delete
            && !deleting
            && !self.empty_crd(entry, Crd(&live), policy).await?
        {
            decision = Removal::Keep;
        }
        let live = match decision {
            Removal::Delete | Removal::Forget => live,
            _ if id.class() == Class::Crd && policy != DeletionPolicy::Orphan => {
                self.keep_readable(client, entry, live, decision, inventory).await?
            }
            _ => live,
        };
        let mut patch = json!({"metadata": {"resourceVersion": version_text(&live), "labels": {names::owner_label(self.name): null}}});
        match decision {
            Removal::Forget => return Ok(Fate::Gone),
            Removal::Keep => {
                self.warn("CRDKept", format!("{id} is no longer declared but still has objects, so it stays"));
                return Ok(Fate::Kept);
            }
            Removal::Delete => {
                let propagation =
                    if id.class() == Class::Workload { DeleteParams::foreground() } else { DeleteParams::background() };
                if !deleting
                    && self.delete(client, entry, &live, propagation, policy != DeletionPolicy::Cascade).await?
                {
                    if live.get("aggregationRule").is_none() {
                        return Ok(Fate::Gone);
                    }
                    // The next pass looks for a remnant, once an aggregation that was under way has landed.
                    tokio::time::sleep(AGGREGATION_LAG).await;
                }
                let finalizers = live["metadata"]["finalizers"].strings().collect::<Vec<_>>().join(", ");
                let held = if finalizers.is_empty() { String::new() } else { format!(", held by {finalizers}") };
                return Err(Problem::waiting(format!("{id} is being deleted{held}")).into());
            }
            Removal::Leave => {}
            Removal::Release(why) => {
                patch["metadata"]["labels"][names::MANAGED] = Value::Null;
                patch["metadata"]["annotations"] = json!({names::DIGEST: null});
                if policy != DeletionPolicy::Orphan && id.class() != Class::Namespace {
                    self.note("Released", format!("{id} stays, because {why}"));
                }
            }
        }
        unless_missing(client.merge(&path_of(entry), patch, Detail::Metadata).await)?;
        Ok(Fate::Gone)
    }

    /// Frees a CRD that stays from a conversion webhook that goes. Returns the CRD as that leaves it.
    async fn keep_readable(
        &self,
        client: &Client,
        entry: &Entry,
        live: Value,
        decision: Removal,
        inventory: &Inventory,
    ) -> Result<Value, Failure> {
        let crd = Crd(&live);
        let leaving = crd
            .conversion_service()
            .and_then(|id| inventory.entry(&id))
            .filter(|service| service.digest.is_none() || self.summary.meta.deleting);
        let Some(service) = leaving else { return Ok(live) };
        let goes = |object: Value| {
            removal::decide(self.name, &service.id, &object, DeletionPolicy::IfUnused, false) == Removal::Delete
        };
        if !self.read(&self.admin, service).await?.is_some_and(goes) {
            return Ok(live);
        }
        if decision == Removal::Leave {
            let others = Seen::of(&entry.id, &live).other_owners(self.name).collect::<Vec<_>>().join(", ");
            let message = format!(
                "{} converts through {}, and {others} still uses it; uninstall that first, or set deletionPolicy: Orphan",
                entry.id, service.id
            );
            return Err(Problem::new(Reason::DependentsRemain, message).into());
        }
        let mut alone = live.clone();
        alone.items_mut("/spec/versions").iter_mut().for_each(|version| version["served"] = version["storage"].clone());
        let migrated = self.migrate(client, entry, Crd(&alone)).await?;
        let patch = json!({
            "metadata": {"resourceVersion": version_text(&migrated), "annotations": {names::DIGEST: null}},
            "spec": {"versions": alone["spec"]["versions"], "conversion": {"strategy": "None", "webhook": null}},
        });
        let detached = client.merge(&path_of(entry), patch, Detail::Full).await?;
        self.warn(
            "ConversionRemoved",
            format!("{} stays but {} goes, so it now serves {} alone", entry.id, service.id, crd.storage()),
        );
        Ok(detached)
    }

    /// Deletes the very object that was read. Returns whether it is gone.
    pub(super) async fn delete(
        &self,
        client: &Client,
        entry: &Entry,
        live: &Value,
        propagation: DeleteParams,
        spare_claims: bool,
    ) -> Result<bool, Failure> {
        let spared = if spare_claims && entry.id.kind == "StatefulSet" {
            self.spare_claims(client, entry, live).await?
        } else {
            None
        };
        let preconditions = kube::api::Preconditions {
            uid: Some(live["metadata"]["uid"].text().into()),
            resource_version: Some(version_text(spared.as_ref().unwrap_or(live)).into()),
        };
        Ok(client.delete(&path_of(entry), propagation.preconditions(preconditions)).await?)
    }

    /// Under `whenDeleted: Delete` a StatefulSet owns its claims, and the garbage collector would take them with it.
    /// Returns the StatefulSet if it had to be changed.
    async fn spare_claims(&self, client: &Client, entry: &Entry, live: &Value) -> Result<Option<Value>, Error> {
        let mut changed = None;
        if live["spec"]["volumeClaimTemplates"].items().is_empty() {
            return Ok(changed);
        }
        if live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete" {
            let spec = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}});
            let patch = json!({"metadata": {"resourceVersion": version_text(live)}, "spec": spec});
            changed = Some(client.merge(&path_of(entry), patch, Detail::Metadata).await?);
        }
        let claims = Resource::core("persistentvolumeclaims");
        for claim in self.admin.list(Path::within(&claims, &entry.id.namespace), Detail::Metadata).await? {
            let owners = claim["metadata"]["ownerReferences"].items();
            let others: Vec<&Value> = owners.iter().filter(|owner| owner["uid"] != live["metadata"]["uid"]).collect();
            if others.len() < owners.len() {
                let patch = json!({"metadata": {"resourceVersion": version_text(&claim), "ownerReferences": others}});
                client
                    .merge(
                        &Path::named(&claims, &entry.id.namespace, claim["metadata"]["name"].text()),
                        patch,
                        Detail::Metadata,
                    )
                    .await?;
            }
        }
        Ok(changed)
    }
}
