//! The readiness that the watch cache cannot tell: by a rule of `spec.health`, or by a DaemonSet's pods.
//!
//! The watch still shows when such an object changes, so it is read only then.

use crate::{
    apply::Entry,
    cluster::{Detail, Path, Purpose, Seen},
    health::{self, Health, Rules},
    install::{installation::Installation, state::deferral},
    manifest::{Digest, ObjectId, Resource},
    problem::{Problem, Result},
    progress::Progress,
    runtime::concurrently,
    store::Inventory,
};
use parking_lot::Mutex;
use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};
use tokio_util::task::AbortOnDropHandle;

/// An object whose status keeps changing is read no more often than this.
const INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    Rules,
    Stragglers,
}

#[derive(Default)]
pub struct Answers(Mutex<HashMap<(ObjectId, Question), Answer>>);

struct Answer {
    /// The object's identity and spec, and the rules.
    subject: Digest,
    version: u64,
    at: Instant,
    health: Health,
    /// Wakes the task once a change that came too soon may be read.
    reminder: Option<AbortOnDropHandle<()>>,
}

impl Answers {
    /// Whether an object was ready when it was last looked at. Nothing is read.
    pub fn is_ready(&self, rules: &Rules, id: &ObjectId, seen: &Seen) -> bool {
        let answers = self.0.lock();
        let passed = |question| answers.get(&(id.clone(), question)).is_some_and(|known| known.health == Health::Ready);
        let straggles = matches!(seen.health, Some(Health::Straggling(_)));
        let rolled_out = seen.is_ready() || straggles && passed(Question::Stragglers);
        rules.skips() || rolled_out && (!rules.apply() || passed(Question::Rules))
    }

    async fn answer(
        &self,
        installation: &Installation,
        entry: &Entry,
        seen: &Seen,
        question: Question,
        ask: impl Future<Output = Result<Health>>,
    ) -> Result<Health> {
        let (answers, key) = (&self.0, (entry.id.clone(), question));
        let subject = Digest::of(&(seen.uid, seen.generation, seen.digest, &installation.spec().health));
        // That an object was ready says nothing about its next spec. That it was not is a safe guess for a moment.
        let may_stand = |known: &&mut Answer| known.subject == subject || known.health != Health::Ready;
        if let Some(known) = answers.lock().get_mut(&key).filter(may_stand) {
            if (known.subject, known.version) == (subject, seen.version) {
                return Ok(known.health.clone());
            }
            if let Some(pause) = INTERVAL.checked_sub(known.at.elapsed()) {
                known.reminder = Some(installation.view.trigger.wake_after(pause));
                return Ok(known.health.clone());
            }
        }
        let health = ask.await?;
        let known =
            Answer { subject, version: seen.version, at: Instant::now(), health: health.clone(), reminder: None };
        answers.lock().insert(key, known);
        Ok(health)
    }

    /// Waits for the objects that `spec.health` has rules for.
    pub async fn await_rules(&self, installation: &Installation, inventory: &Inventory) -> Result<Progress> {
        let ruled = |entry: &&Entry| {
            !entry.is_borrowed()
                && !entry.is_finished_job()
                && Rules::of(&entry.id, &installation.spec().health).apply()
        };
        // An object whose CRD has not gone back may be unreadable, and must not hold up a rollback.
        let entries: Vec<&Entry> =
            inventory.declared().filter(ruled).filter(|entry| !deferral::may_stay(entry, inventory)).collect();
        let healths = concurrently(entries.iter().map(|entry| self.by_rules(installation, entry)).collect()).await;
        let mut waits = Vec::new();
        for (entry, health) in entries.into_iter().zip(healths) {
            waits.extend(health?.why().map(|why| Problem::progressing(format!("{}: {why}", entry.id))));
        }
        Ok(Progress::after(waits))
    }

    async fn by_rules(&self, installation: &Installation, entry: &Entry) -> Result<Health> {
        let (engine, missing) = (&installation.engine, || Health::Waiting("it does not exist".into()));
        let Some(seen) = engine.seen(entry).await? else { return Ok(missing()) };
        let ask = async {
            // As the account, since the message quotes the object.
            let object = engine.read(entry.purpose(), entry).await?;
            Ok(object.map_or_else(missing, |object| Rules::of(&entry.id, &installation.spec().health).judge(&object)))
        };
        self.answer(installation, entry, &seen, Question::Rules, ask).await
    }

    /// A workload's or an APIService's own health. A straggling DaemonSet is ready if none of its old pods still serves.
    pub async fn of_workload(&self, installation: &Installation, entry: &Entry, seen: &Seen) -> Result<Option<Health>> {
        let Some(Health::Straggling(why)) = &seen.health else { return Ok(seen.health.clone()) };
        let ask = async {
            let workload = installation.engine.read(Purpose::Observe, entry).await?.unwrap_or_default();
            let mut revisions = BTreeSet::new();
            if let Some(path) = Path::within(&Resource::core("pods"), &entry.id.namespace).selected_by(&workload) {
                let mut pages = installation.observer().await?.pages(path, Detail::Full);
                while revisions.len() < 2
                    && let Some(page) = pages.next().await?
                {
                    revisions.extend(health::serving_revisions(&page));
                }
            }
            Ok(if revisions.len() < 2 { Health::Ready } else { Health::Waiting(why.clone()) })
        };
        self.answer(installation, entry, seen, Question::Stragglers, ask).await.map(Some)
    }
}
