//! Carrying out a `Decision`.
//!
//! An apply carries the resourceVersion that was read, and is decided anew if the object has changed since. Two writes
//! go without:
//!
//! - The repair of a workload that has one owner, no `ignore` paths, no autoscaled `replicas` and nothing added by
//!   kubectl. Its controller writes status right after any edit, so the first try would nearly always fail. If an
//!   autoscaler first scales it just then, the repair resets `replicas`, and the autoscaler sets them again.
//! - A new owner's label on a shared object. Owners that arrive together share one patch.

use super::{
    contest::Rival,
    trial::{Fixed, Trial, Way},
};
use crate::{
    api::{EventReason, StepAction, names},
    apply::{
        Change, Claim, Decision, Desired, Doomed, Engine, Entry, Failure, Intent, Live, MadeUpKeys, Sparing, Standing,
        Trust, Variant,
        decide::{
            body::{Marks, check_marks},
            change::{Precondition, Replacement, Update},
            patches::conversion_patch,
        },
        delete, diff,
        entry::{Leftovers, Remedy},
        fields::{field::Field, takeover},
        has_finalizer, made_up,
    },
    cluster::{Client, Detail, Error, Seen, detail_for},
    crd::migration::Migration,
    manifest::{Class, Json, kinds::crd::Crd, marks::managed_fields, version_text},
    problem::{Problem, Result},
    progress::Progress,
    runtime::jobs::Activity,
    telemetry::metrics::METRICS,
};
use serde_json::{Value, json};
use std::{sync::Arc, time::Instant};

pub enum Executed {
    Applied(Applied),
    Waiting(Problem),
    /// The CRD as its migration has left it, to be decided on again.
    Migrated(Live),
}

pub struct Applied {
    pub entry: Entry,
    /// The object afterwards, unless it is borrowed.
    pub seen: Option<Seen>,
    pub variant: Variant,
    pub trust: Trust,
    /// Admission has removed one of Windlass's marks from what was written.
    pub unmarked: Option<Problem>,
}

/// `live` is what the decision was made from. `Failure::Raced` means that it is out of date.
pub async fn execute(
    engine: &Engine,
    desired: &Desired<'_>,
    live: Option<&Live>,
    decision: Decision,
    activity: &Activity,
) -> Result<Executed, Failure> {
    let Decision { change, claim, variant, trust, privileged, overruled, yielded, .. } = decision;
    let mut entry = Entry { privileged, yielded: yielded.into(), leftovers: None, ..desired.entry.clone() };
    if let Some(object) = live.and_then(|live| live.object.as_ref()).filter(|_| entry.id.class() == Class::Secret) {
        let held = made_up::held(&entry, &desired.body(), Some(object));
        entry.made_up = MadeUpKeys { held, ..MadeUpKeys::default() }.unless_empty();
    }
    entry.is_held_back = claim == Claim::Yield && entry.id.class() == Class::Crd && !entry.is_left_behind();
    match (claim, entry.standing) {
        (Claim::Outvoted, _) => entry.turn(Standing::Outvoted),
        (_, Standing::Outvoted(_)) => entry.turn(Standing::Settled),
        _ => {}
    }
    if !overruled.is_empty() && entry.seal.is_none() {
        let message = format!("{} keeps {}, though the revision declares otherwise", entry.id, overruled.join(", "));
        engine.notes.warn(EventReason::NamespaceLabelKept, message);
    }
    let client = engine.identity.client(entry.purpose()).await?;
    let object = live.and_then(|live| live.object.as_ref()).unwrap_or(&Value::Null);
    let write = Write { engine, client, intent: desired.intent, entry, variant, trust, object };
    match change {
        Change::None => Ok(write.applied(object, Marks::Labels)),
        Change::Borrow => {
            let mut entry = write.entry;
            entry.turn(Standing::Borrowed);
            Ok(Executed::Applied(Applied { entry, seen: None, variant, trust: Trust::None, unmarked: None }))
        }
        Change::Create(body) => write.create(body).await,
        Change::Recreate(body) => write.await_deletion(body).await,
        Change::Join => write.join(live.map(|live| &live.seen)).await,
        Change::Label(patch) => write.label(patch).await,
        Change::Update(update) => {
            let leftovers = desired.entry.leftovers.as_deref();
            write.update(update, leftovers.filter(|left| object["metadata"]["uid"] == left.uid)).await
        }
        Change::Migrate(bridge) => write.migrate(bridge, Crd(&desired.body()), activity).await,
    }
}

/// The write of one object.
struct Write<'w> {
    engine: &'w Engine,
    client: Client,
    intent: Intent,
    entry: Entry,
    variant: Variant,
    trust: Trust,
    /// The live object as it was read; null if it was not.
    object: &'w Value,
}

impl Write<'_> {
    fn applied(self, object: &Value, written: Marks) -> Executed {
        let seen = self.engine.record(&self.entry, object);
        let unmarked = check_marks(&self.entry.id, &seen, &self.engine.owner, written).err();
        let trust = if unmarked.is_some() { Trust::None } else { self.trust };
        let entry = Entry { applied: true, ..self.entry };
        Executed::Applied(Applied { entry, seen: Some(seen), variant: self.variant, trust, unmarked })
    }

    fn is_repair(&self) -> bool {
        self.entry.applied && (self.intent == Intent::Repair || self.entry.seal.is_some())
    }

    /// `restored` is the whole object afterwards, if there are fields to name.
    fn count_repair(&self, what: &str, restored: Option<&Value>) {
        if self.is_repair() {
            let Self { engine, entry: Entry { id, .. }, object, .. } = self;
            METRICS.drift_repairs.with_label_values(&[id.kind.as_str()]).inc();
            let displaced = engine.memory.displaced.lock().remove(id);
            let details = restored.map(|restored| diff::undone(id, object, restored, displaced)).unwrap_or_default();
            engine.notes.tell(EventReason::DriftRepaired, format!("{id} {what}, and was restored{details}"));
        }
    }

    fn admit(&self, rival: Option<&Rival>) -> Result<(), Problem> {
        rival.map_or(Ok(()), |rival| self.engine.memory.contests.admit(&self.entry.id, rival, Instant::now()))
    }

    fn count_round(&self, rival: Option<&Rival>) {
        if let Some(rival) = rival {
            self.engine.memory.contests.count(&self.entry.id, rival, Instant::now());
        }
    }

    async fn create(mut self, mut body: Value) -> Result<Executed, Failure> {
        // On the CRD itself, so that no crash comes between the two, and all of its owners learn of it.
        if self.entry.applied && self.entry.id.class() == Class::Crd {
            body.put(&["metadata", "annotations", names::DATA_LOST], format!("{:.0}", jiff::Timestamp::now()));
        }
        let rival = (self.is_repair() && self.object.is_null()).then_some(&Rival::Deleter);
        self.admit(rival)?;
        let created = self.client.apply(&self.entry.path(), body, None, detail_for(&self.entry.id)).await?;
        self.count_round(rival);
        if self.entry.action() == Some(StepAction::Replace) && self.entry.seal.is_none() {
            let message = format!("{} was replaced, because an immutable field changed", self.entry.id);
            self.engine.notes.tell(EventReason::Replaced, message);
        }
        self.count_repair("was deleted", None);
        self.entry.done = false;
        Ok(self.applied(&created, Marks::All))
    }

    /// A deletion that Windlass holds for the sake of dependents is its own to finish.
    async fn await_deletion(self, body: Value) -> Result<Executed, Failure> {
        if has_finalizer(self.object) {
            drop(self.delete_for(&body).await?);
        }
        let message = format!("{} is being deleted; it is created again once it is gone", self.entry.id);
        Ok(Executed::Waiting(Problem::progressing(message)))
    }

    async fn delete_for(&self, successor: &Value) -> Result<Progress, Failure> {
        delete(self.engine, Doomed::of(&self.entry, self.object), Sparing::Adoptable(successor)).await
    }

    async fn join(mut self, seen: Option<&Seen>) -> Result<Executed, Failure> {
        let labels =
            json!({"metadata": {"labels": {names::MANAGED: "true", self.engine.owner.label_on(seen): "true"}}});
        let (path, detail) = (self.entry.path(), detail_for(&self.entry.id));
        let rival = self.is_repair().then_some(&Rival::Remover);
        self.admit(rival)?;
        let joined = if self.engine.identity.is_windlass(self.entry.purpose()) {
            self.engine.cluster.shared_merge(&self.client, &path, labels, detail).await
        } else {
            self.client.merge(&path, labels, detail).await.map(Arc::new)
        };
        // If it is missing, its last owner has just removed it.
        let joined = joined.map_err(|error| if error.is_missing() { Failure::Raced(error) } else { error.into() })?;
        self.count_round(rival);
        self.count_repair("had lost its owner label", None);
        // An interim variant, or a change that came between, is left for the next pass to read.
        let annotation = joined["metadata"]["annotations"][names::DIGEST].text();
        let (digest, variant) = annotation.split_once('.').unwrap_or((annotation, ""));
        let as_declared =
            digest.parse().ok() == self.entry.digest() && (variant.is_empty() || self.entry.injection.is_some());
        if !as_declared {
            self.trust = Trust::None;
        }
        Ok(self.applied(&joined, Marks::Labels))
    }

    async fn label(self, patch: Value) -> Result<Executed, Failure> {
        let rival = self.is_repair().then_some(&Rival::Remover);
        self.admit(rival)?;
        let labelled = self.client.merge(&self.entry.path(), patch, detail_for(&self.entry.id)).await?;
        if version_text(&labelled) != version_text(self.object) {
            self.count_round(rival);
            self.count_repair("had lost a label", None);
        }
        Ok(self.applied(&labelled, Marks::Labels))
    }

    async fn update(mut self, mut update: Update, leftovers: Option<&Leftovers>) -> Result<Executed, Failure> {
        let Update { restores, replacement, precondition, .. } = update;
        let rival = update.rival.clone();
        self.admit(rival.as_ref())?;
        match leftovers {
            Some(Leftovers { fields, remedy: Remedy::Replace, .. }) => {
                return self.replace(update.body, replacement, Fixed::Retained(fields.clone())).await;
            }
            Some(Leftovers { fields, .. }) => update.takeover = Some(self.clearing(fields, update.takeover)),
            None => {}
        }
        let takes_over = update.takeover.is_some();
        if let Some(editor) =
            managed_fields::last_editor(&self.object["metadata"]).filter(|_| takes_over && self.is_repair())
        {
            self.engine.memory.displaced.lock().insert(self.entry.id.clone(), editor["manager"].text().into());
        }
        let body = (replacement != Replacement::Never).then(|| update.body.clone());
        let applied = match (self.apply(update).await, &body) {
            (Err(refusal), Some(body)) if refusal.fails_validation() => {
                return self.get_past(refusal, body.clone(), replacement, takes_over).await;
            }
            (outcome, _) => outcome?,
        };
        if restores && version_text(&applied) != version_text(self.object) {
            self.count_round(rival.as_ref());
            self.count_repair("had changed", Some(&applied));
        }
        self.entry.done &= self.entry.id.is_job();
        // What kubectl has added since the read must not be sealed in.
        if precondition == Precondition::Uid && body.is_none_or(|body| takeover::has_strays(&applied, &body)) {
            self.trust = Trust::None;
        }
        Ok(self.applied(&applied, Marks::All))
    }

    /// A takeover that also gives Windlass these fields, so that its next apply removes them.
    fn clearing(&self, fields: &[Field], takeover: Option<Value>) -> Value {
        let mut patch = takeover.unwrap_or_default();
        let managed = patch["metadata"].get("managedFields").unwrap_or(&self.object["metadata"]["managedFields"]);
        let claimed = takeover::claim(managed, fields, self.object);
        patch.put(&["metadata", "managedFields"], claimed);
        patch
    }

    /// After an apply that validation has refused: clears the way for the next attempt, or replaces the object.
    async fn get_past(
        self,
        refusal: Error,
        body: Value,
        replacement: Replacement,
        took_over: bool,
    ) -> Result<Executed, Failure> {
        let path = self.entry.path();
        let live = if took_over { &self.client.read(&path, Detail::Full).await? } else { self.object };
        match Trial::new(&self.client, &self.entry, live, &body, None).after_refusal(refusal.clone()).await? {
            Way::Replace(fixed) => self.replace(body, replacement, fixed).await,
            Way::Update { cleared, .. } => {
                let claimed = takeover::claim(&live["metadata"]["managedFields"], &cleared, live);
                let patch = json!({"metadata": {"resourceVersion": version_text(live), "managedFields": claimed}});
                self.client.merge(&path, patch, Detail::Metadata).await?;
                Err(Failure::Raced(refusal))
            }
        }
    }

    async fn apply(&self, update: Update) -> Result<Value, Error> {
        let Update { mut body, takeover, precondition, restores, .. } = update;
        let (path, live) = (self.entry.path(), self.object);
        let mut version = version_text(live).to_owned();
        for mut patch in takeover.into_iter().chain(conversion_patch(&body, live)) {
            patch.put(&["metadata", "resourceVersion"], version);
            version = version_text(&self.client.merge(&path, patch, Detail::Metadata).await?).to_owned();
        }
        // Without the UID, an apply would create an object that was deleted since it was read.
        body.put(&["metadata", "uid"], live["metadata"]["uid"].clone());
        let only_status_moved = || {
            let stamp = Seen::of(&self.entry.id, live).stamp();
            self.engine.cached(&self.entry).is_some_and(|watched| watched.stamp() == stamp)
        };
        if precondition == Precondition::Version || version != version_text(live) || !only_status_moved() {
            body.put(&["metadata", "resourceVersion"], version);
        }
        self.client.overwrite(&path, body, if restores { Detail::Full } else { detail_for(&self.entry.id) }).await
    }

    async fn replace(self, mut body: Value, replacement: Replacement, fixed: Fixed) -> Result<Executed, Failure> {
        let id = &self.entry.id;
        // Admission may have changed since the plan was made.
        Trial::new(&self.client, &self.entry, self.object, &body, None).successor(&fixed).await?;
        if replacement != Replacement::Allowed {
            let message = format!(
                "{id}: {fixed}, and the plan does not replace this object; delete it yourself to have it created anew"
            );
            return Err(Problem::invalid(message).into());
        }
        // An owner that leaves between the delete and the create would find nothing to take its label off. The others join again.
        for owner in self.engine.owner.others(&Seen::of(id, self.object)) {
            body.remove_at("/metadata/labels", &names::owner_label(owner));
        }
        match self.delete_for(&body).await? {
            Progress::Done(()) => self.create(body).await,
            Progress::Waiting(_) => Ok(Executed::Waiting(Problem::progressing(format!("{id} is being replaced")))),
        }
    }

    async fn migrate(self, bridge: Option<Update>, desired: Crd<'_>, activity: &Activity) -> Result<Executed, Failure> {
        if let Some(bridge) = bridge {
            self.apply(bridge).await?;
        }
        let Engine { identity, notes, .. } = self.engine;
        let (managing, counting) = (self.entry.purpose(), self.entry.counting());
        let migrated = Migration { identity, managing, counting, desired, notes, activity }.run().await?;
        Ok(Executed::Migrated(Live { migrated: true, ..Live::of(&self.entry.id, migrated) }))
    }
}
