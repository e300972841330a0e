//! Bringing one object to its declared state.

use super::{
    Install,
    body::Variant,
    claim::is_privileged,
    crds::Verdict,
    failure::Failure,
    path_of,
    update::{Precondition, TAKEN},
};
use crate::{
    api::names,
    apply::{
        drift::{self, Match},
        ownership::Claim,
        patches::namespace_patch,
        takeover,
    },
    cluster::{Client, Detail, Seen, detail_for},
    manifest::{Class, Declared, Injection, Json, version_text},
    problem::{Problem, Result},
    store::{Entry, Inventory},
    telemetry::metrics::METRICS,
};
use serde_json::{Value, json};
use std::sync::Arc;

/// One object's part in a pass.
pub(super) struct Task<'t> {
    pub declared: &'t Declared,
    pub inventory: &'t Inventory,
    pub form: Variant,
    /// The revision has been applied in full, or is no longer being rolled out.
    pub repairing: bool,
}

/// What there is of an object before it is written.
pub(super) enum Found {
    Missing,
    /// Other installations hold it with this very content.
    Shared,
    Live(Value),
}

impl Install<'_> {
    /// Reads the object, unless the watch says enough.
    pub(super) async fn look(&self, entry: &Entry) -> Result<Found> {
        let is_namespace = entry.id.class() == Class::Namespace;
        let Some(seen) = self.seen(entry).await?.filter(|seen| seen.managed) else {
            let may_exist = entry.applied
                || is_namespace && entry.action.is_none()
                || entry.injection == Some(Injection::CopiedSecret);
            // A planned creation skips the read: the apply itself fails if the object exists.
            return if may_exist { self.find(entry).await } else { Ok(Found::Missing) };
        };
        let others_hold_it = seen.digest == entry.digest && !seen.owned_by(self.name) && !seen.deleting;
        if others_hold_it && entry.injection.is_none() && !is_namespace {
            Ok(Found::Shared)
        } else {
            self.find(entry).await
        }
    }

    async fn find(&self, entry: &Entry) -> Result<Found> {
        let reader = self.actor_for(entry.privileged || entry.id.class() == Class::Namespace).await?;
        Ok(self.read(reader, entry).await?.map_or(Found::Missing, Found::Live))
    }

    /// Returns the entry as it stands afterwards.
    pub(super) async fn sync(&self, entry: &Entry, task: Task<'_>, mut found: Found) -> Result<Entry, Failure> {
        for _ in 0..8 {
            match self.try_sync(entry.clone(), &task, found).await {
                Err(Failure::Raced(_)) => found = self.find(entry).await?,
                outcome => return outcome,
            }
        }
        self.try_sync(entry.clone(), &task, found).await
    }

    async fn try_sync(&self, mut entry: Entry, task: &Task<'_>, found: Found) -> Result<Entry, Failure> {
        let Task { declared, inventory, repairing, .. } = *task;
        let live = match found {
            Found::Shared => return self.join(entry, task).await,
            Found::Missing => None,
            Found::Live(live) => Some(live),
        };
        let seen = live.as_ref().map(|live| Seen::of(&entry.id, live));
        if seen.as_ref().is_some_and(|seen| seen.deleting) {
            return Err(Problem::waiting(format!(
                "{} is being deleted; it is created again once it is gone",
                entry.id
            ))
            .into());
        }
        entry.borrowed = seen.as_ref().is_some_and(|seen| self.borrows(&entry, declared, seen));
        if entry.borrowed {
            return Ok(entry);
        }
        let claim = self.claim(&entry, declared.digest, seen.as_ref(), repairing)?;
        entry.privileged &= is_privileged(&entry, claim, seen.as_ref(), self.name);
        let client = self.actor_for(entry.privileged).await?;
        let mut form = task.form;
        let mut body = self.filled(declared, seen.as_ref(), inventory).await?;
        let (Some(mut live), Some(seen)) = (live, seen) else {
            form = self.shape(&entry, &mut body, None, form);
            let created = client
                .apply(&path_of(&entry), self.finish(declared, body, None).await?, None, detail_for(&entry.id))
                .await?;
            self.count_repair(&entry, task, "was deleted");
            entry.done = false;
            self.expect_establishment(&entry, &created, "not established yet");
            return Ok(self.sealed(entry, &created, form, inventory));
        };
        match (entry.id.class(), claim) {
            (Class::Namespace, _) => return self.label_namespace(entry, task, &live).await,
            (_, Claim::Yield) => return self.accept(entry, task, &live, client).await,
            (Class::Crd, _) => match self.change_crd(&entry, task, &mut body, &mut live, claim).await? {
                Verdict::UseLive => return self.accept(entry, task, &live, client).await,
                Verdict::Apply(applied) => form = applied,
            },
            _ => form = self.shape(&entry, &mut body, Some(&live), form),
        }
        let body = self.finish(declared, body, Some(&live)).await?;
        let annotated = |object: &Value| object["metadata"]["annotations"][names::DIGEST].clone();
        let up_to_date = annotated(&body) == annotated(&live);
        let strays = takeover::has_strays(&live, &body);
        let matched = if up_to_date && !strays && seen.managed { drift::compare(&body, &live) } else { Match::Drifted };
        if matched != Match::Drifted && claim == Claim::Join {
            return self.join(entry, task).await;
        }
        if matched != Match::Drifted && claim == Claim::Hold {
            // At rest nothing is written, not even a new seal.
            let lasting = matched == Match::Held && (!repairing || entry.seal.is_none());
            return Ok(if lasting {
                self.sealed(entry, &live, form, inventory)
            } else {
                self.verified(entry, &live, form, inventory)
            });
        }
        let drifted =
            up_to_date || annotated(&live).text().ends_with(TAKEN) || repairing && seen.digest != entry.digest;
        if drifted {
            self.check_contest(&entry.id, &live)?;
        }
        let unguarded =
            repairing && claim == Claim::Hold && !strays && self.needs_no_guard(&entry, declared, &body, &live);
        let (manner, unchecked) =
            if unguarded { (Precondition::Unguarded, Some(body.clone())) } else { (Precondition::of(claim), None) };
        let applied = self.update(client, &entry, body, &live, manner).await?;
        if drifted && version_text(&applied) != version_text(&live) {
            self.count_repair(&entry, task, "had changed");
        }
        entry.done &= entry.id.is_job() && applied["metadata"]["uid"] == live["metadata"]["uid"];
        // What kubectl added since the read must not be sealed in.
        if unchecked.is_some_and(|body| takeover::has_strays(&applied, &body)) {
            self.record(&entry, &applied);
            self.memory.trigger.wake();
            return Ok(entry);
        }
        Ok(self.sealed(entry, &applied, form, inventory))
    }

    fn labelling(&self) -> Value {
        json!({"metadata": {"labels": {names::MANAGED: "true", names::owner_label(self.name): "true"}}})
    }

    /// Adds the owner label to an object whose content is already right.
    async fn join(&self, mut entry: Entry, task: &Task<'_>) -> Result<Entry, Failure> {
        entry.privileged &= entry.id.class() != Class::Crd;
        let labels = self.labelling();
        let (client, path, detail) = (self.actor_for(entry.privileged).await?, path_of(&entry), detail_for(&entry.id));
        let joined = if entry.privileged || self.spec.service_account.is_none() {
            self.cluster.coalescer.merge(client, &path, labels, detail).await
        } else {
            client.merge(&path, labels, detail).await.map(Arc::new)
        };
        let joined = match joined {
            // Its last owner has just removed it.
            Err(error) if error.is_missing() => return Err(Failure::Raced(error)),
            joined => joined?,
        };
        self.count_repair(&entry, task, "had lost its owner label");
        let seen = self.record(&entry, &joined);
        entry.applied = true;
        // An interim form, or a change that came between, is left unsealed for the next pass to read.
        if seen.digest == entry.digest
            && (entry.injection.is_some() || !joined["metadata"]["annotations"][names::DIGEST].text().contains('.'))
        {
            entry.seal = Some(self.seal(&entry, &seen, Variant::Final, task.inventory));
        }
        Ok(entry)
    }

    /// Uses an object as another owner, or an earlier revision, has left it.
    async fn accept(&self, entry: Entry, task: &Task<'_>, live: &Value, client: &Client) -> Result<Entry, Failure> {
        let seen = Seen::of(&entry.id, live);
        let mut labels = self.labelling();
        labels.put(&["metadata", "resourceVersion"], version_text(live));
        let labelled = if seen.managed && seen.owned_by(self.name) {
            None
        } else {
            Some(client.merge(&path_of(&entry), labels, detail_for(&entry.id)).await?)
        };
        let live = labelled.as_ref().unwrap_or(live);
        // Only a CRD stays as it is once the other owner has gone.
        Ok(match entry.id.class() {
            Class::Crd => self.sealed(entry, live, Variant::Final, task.inventory),
            _ => self.verified(entry, live, Variant::Final, task.inventory),
        })
    }

    async fn label_namespace(&self, entry: Entry, task: &Task<'_>, live: &Value) -> Result<Entry, Failure> {
        let (patch, overruled) = namespace_patch(self.name, &task.declared.body(), live);
        if !overruled.is_empty() && entry.seal.is_none() {
            self.warn(
                "NamespaceLabelKept",
                format!("{} keeps {}, though the revision declares otherwise", entry.id, overruled.join(", ")),
            );
        }
        if patch.fields().next().is_none() {
            let at_rest = task.repairing && entry.seal.is_some();
            return Ok(if at_rest {
                self.verified(entry, live, Variant::Final, task.inventory)
            } else {
                self.sealed(entry, live, Variant::Final, task.inventory)
            });
        }
        let patched = self.actor().await?.merge(&path_of(&entry), patch, Detail::Metadata).await?;
        self.count_repair(&entry, task, "had lost a label");
        Ok(self.sealed(entry, &patched, Variant::Final, task.inventory))
    }

    fn count_repair(&self, entry: &Entry, task: &Task, what: &str) {
        if entry.applied && (task.repairing || entry.seal.is_some()) {
            METRICS.drift_repairs.with_label_values(&[&entry.id.kind]).inc();
            self.note("DriftRepaired", format!("{} {what}, and was restored", entry.id));
        }
    }
}
