//! The finalizer's work, from the inventory alone.

use super::Install;
use crate::{
    api::{DeletionPolicy, Reason, names},
    apply::removal::{self, Removal},
    cluster::{Detail, Path},
    manifest::{
        Class, Json, ObjectId, Resource, Teardown,
        crd::{Crd, service_of},
    },
    problem::{Problem, Result, some_of},
    store::Inventory,
};
use serde_json::Value;

impl Install<'_> {
    /// Succeeds once nothing of the installation is left in its cluster.
    pub async fn uninstall(
        &self,
        inventory: &mut Inventory,
        policy: DeletionPolicy,
        wait_for_dependents: bool,
    ) -> Result<()> {
        self.remembered().tripwires.clear();
        if inventory.version == 0 {
            let mut rebuilt = Inventory {
                entries: self.rebuild().await?,
                cluster: self.spec.cluster.clone(),
                ..Inventory::default()
            };
            if rebuilt.entries.is_empty() {
                return Ok(());
            }
            self.context.store.save(self.name, &mut rebuilt).await?;
            *inventory = rebuilt;
        }
        let outcome = self.take_apart(inventory, policy, wait_for_dependents).await;
        if outcome.is_err() {
            self.context.store.stash(self.name, inventory);
            // What is still declared stays under repair: finalizers need their controller.
            if inventory.current.is_some() && inventory.declared().next().is_some() && !self.spec.suspend {
                self.converge(inventory).await;
            }
        }
        outcome
    }

    async fn take_apart(
        &self,
        inventory: &mut Inventory,
        policy: DeletionPolicy,
        wait_for_dependents: bool,
    ) -> Result<()> {
        let dependents = if wait_for_dependents { self.dependents() } else { Vec::new() };
        if !dependents.is_empty() {
            return Err(Problem::new(
                Reason::DependentsRemain,
                format!("required by {}; uninstall those first", some_of(dependents, 10, ", ")),
            ));
        }
        match policy {
            DeletionPolicy::IfUnused => self.check_unused(inventory).await?,
            DeletionPolicy::Orphan => self.retain_dependencies().await?,
            DeletionPolicy::Cascade | DeletionPolicy::KeepCRDs => {}
        }
        self.give_up(inventory, |phase| phase <= Teardown::Crds).await?;
        self.remove_all(inventory, Teardown::CustomResources, policy).await?;
        self.remove_all(inventory, Teardown::Crds, policy).await?;
        self.give_up(inventory, |_| true).await?;
        self.remove_all(inventory, Teardown::Registrations, policy).await?;
        let workloads = self.remove_all(inventory, Teardown::Workloads, policy).await;
        // Also before the workloads are gone, since a dead webhook could block the last steps of their deletion.
        if policy != DeletionPolicy::Orphan {
            self.remove_registered_webhooks(inventory).await?;
        }
        workloads?;
        self.remove_all(inventory, Teardown::AggregatedRoles, policy).await?;
        self.remove_all(inventory, Teardown::Rest, policy).await
    }

    /// Takes entries out of repair, for good, before the first of them is deleted.
    async fn give_up(&self, inventory: &mut Inventory, in_phase: impl Fn(Teardown) -> bool) -> Result<()> {
        let mut next = inventory.clone();
        for entry in next.entries.iter_mut().filter(|entry| in_phase(entry.teardown())) {
            (entry.digest, entry.kept) = (None, false);
        }
        if next != *inventory {
            self.context.store.save(self.name, &mut next).await?;
            *inventory = next;
        }
        Ok(())
    }

    /// Fails while a CRD that would be deleted has objects beyond the installation's own and the disposable.
    async fn check_unused(&self, inventory: &Inventory) -> Result<()> {
        let mut remaining = Vec::new();
        for entry in inventory
            .entries
            .iter()
            .filter(|entry| entry.id.class() == Class::Crd && !self.spec.disposable_crds.contains(&entry.id.name))
        {
            let Some(live) = self.read(&self.admin, entry).await? else { continue };
            let would_go =
                removal::decide(self.name, &entry.id, &live, DeletionPolicy::IfUnused, false) == Removal::Delete;
            if would_go && live["metadata"]["deletionTimestamp"].is_null() {
                let population =
                    self.population(entry, Crd(&live), |id, object| self.goes_with_me(id, object, inventory)).await?;
                if population.count > 0 {
                    remaining.push(self.await_population(&entry.id.name, population));
                }
            }
        }
        if remaining.is_empty() {
            return Ok(());
        }
        let message = format!(
            "{} remain; delete them, or set deletionPolicy to Cascade, KeepCRDs or Orphan",
            some_of(remaining, 10, ", ")
        );
        Err(Problem::new(Reason::CustomResourcesRemain, message))
    }

    /// Deletes the webhook configurations that the operator made itself, and that would point at nothing.
    async fn remove_registered_webhooks(&self, inventory: &Inventory) -> Result<()> {
        let mut going: Vec<&ObjectId> = Vec::new();
        for entry in inventory.entries.iter().filter(|entry| entry.id.class() == Class::Service) {
            if self.seen(entry).await?.is_some_and(|seen| seen.owned_by(self.name) && seen.owners.len() == 1) {
                going.push(&entry.id);
            }
        }
        let points_at_going =
            |hook: &Value| service_of(&hook["clientConfig"]).is_some_and(|service| going.contains(&&service));
        for plural in ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"]
            .into_iter()
            .filter(|_| !going.is_empty())
        {
            let resource = Resource::new("admissionregistration.k8s.io", "v1", plural);
            for configuration in self.admin.list(Path::all(&resource), Detail::Full).await? {
                let (metadata, hooks) = (&configuration["metadata"], configuration["webhooks"].items());
                let kept = removal::precious(&ObjectId::of(&configuration), &configuration).is_some();
                if !hooks.is_empty()
                    && hooks.iter().all(points_at_going)
                    && metadata["labels"].get(names::MANAGED).is_none()
                    && !kept
                {
                    let path = Path::named(&resource, "", metadata["name"].text());
                    self.actor().await?.delete(&path, crate::cluster::with_uid(metadata["uid"].text())).await?;
                }
            }
        }
        Ok(())
    }
}
