//! Taking one phase's hooks as far as they can go now.
//!
//! A hook's object carries its run's token, and its result is stored before the object can go. So whichever write a
//! crash follows, the next pass finds the object or the result, and neither skips the hook nor repeats it.

use super::namesake::{self, Treatment};
use crate::{
    api::{DeletionPolicy, EventReason, Reason, names},
    apply::{self, Doomed, Entry, Failure},
    cluster::{Detail, Purpose, unless_missing},
    health::{self, Completion},
    install::{
        installation::Installation,
        ledger::Ledger,
        object::pods,
        resolve::current::CurrentRevision,
        state::hooks::{self, HookStep},
    },
    manifest::{Class, Json, Moment, marks::data, rendered::hook, version_text},
    memory::BODIES,
    problem::{Problem, Result, clip},
    progress::{Progress, done},
    store::{HookRun, HookState, Inventory, PlannedHook},
};
use jiff::Timestamp;
use serde_json::{Value, json};
use std::time::Duration;

/// A Job that its TTL removed before its result was stored would run again, so this is withheld until then.
const TTL: &str = "ttlSecondsAfterFinished";

pub struct HookRunner<'r> {
    pub installation: &'r Installation,
    pub revision: &'r CurrentRevision,
}

impl HookRunner<'_> {
    /// Fails once a hook has failed and the delete policies have been carried out.
    pub async fn advance(&self, ledger: &mut Ledger<'_>, moment: Moment) -> Result<Progress> {
        while let Some(run) = ledger.hook_run(moment) {
            let next = match hooks::next(run) {
                HookStep::Start => {
                    done!(self.await_others(ledger, run).await?);
                    hooks::start(ledger, moment, Timestamp::now())
                }
                HookStep::Run(hook) => done!(self.settle(ledger, run, hook).await?),
                HookStep::CleanUp => {
                    let deleted = done!(self.clean_up(ledger, run).await?);
                    self.installation.memory.forget_verified();
                    hooks::end(ledger, moment, &deleted, Timestamp::now())
                }
                HookStep::Succeeded => break,
                HookStep::Failed(message) => return Err(Problem::new(run.phase.failure_reason(), message)),
            };
            ledger.commit(next).await?;
        }
        Ok(Progress::DONE)
    }

    /// Goes on with the hooks that are running, and returns the wait for a Job or Pod that is at work.
    pub async fn await_work(&self, ledger: &mut Ledger<'_>) -> Option<Problem> {
        let moment = ledger.hooks_under_way()?;
        let Ok(Progress::Waiting(wait)) = self.advance(ledger, moment).await else { return None };
        let HookStep::Run(hook) = hooks::next(ledger.hook_run(moment)?) else { return None };
        let works = is_at_work(self.installation, &hook.entry).await.unwrap_or(true);
        works.then(|| Problem::progressing(format!("{wait}; no other revision begins until it ends or times out")))
    }

    /// A migration that has outlasted its timeout still changes data, so no hook starts beside it.
    async fn await_others(&self, inventory: &Inventory, run: &HookRun) -> Result<Progress> {
        let is_other = |left: &&Entry| run.hooks.iter().all(|hook| hook.entry.id != left.id);
        for left in inventory.hook_objects.iter().filter(is_other) {
            if is_at_work(self.installation, left).await? {
                let (phase, id) = (run.phase, &left.id);
                return Ok(Progress::waiting(format!("the {phase} hooks wait for {id}; let it end, or delete it")));
            }
        }
        Ok(Progress::DONE)
    }

    /// The inventory with the hook's result. As under Helm, a hook that outlasts the timeout has failed.
    async fn settle(&self, inventory: &Inventory, run: &HookRun, hook: &PlannedHook) -> Result<Progress<Inventory>> {
        let (spec, engine) = (self.installation.spec(), &self.installation.engine);
        let (moment, id) = (run.phase.moment(), &hook.entry.id);
        let settled = |state| Ok(Progress::Done(hooks::settle(inventory, moment, hook, state, Timestamp::now())));
        if hook.is_skipped_by(spec) {
            return settled(HookState::Skipped);
        }
        let age = age(run);
        let late = |last: &str| format!("not finished after {}: {last}", humantime::format_duration(spec.timeout()));
        let why = match self.observe(inventory, run, hook).await.map_err(|failure| failure.about(id)) {
            Ok(Progress::Done(Completion::Succeeded)) => {
                if id.class() == Class::Workload {
                    // What it has made may depend on an object that is deleted next.
                    self.installation.memory.engine.censuses.clear();
                    engine.notes.tell(EventReason::HookSucceeded, format!("{} has run", run.describe(hook)));
                }
                return settled(HookState::Succeeded);
            }
            Ok(Progress::Done(Completion::Failed(why))) => self.with_last_words(hook, why).await,
            Ok(Progress::Waiting(wait)) if age > spec.timeout() => {
                late(&self.with_last_words(hook, wait.message).await)
            }
            Ok(Progress::Waiting(wait)) => {
                let asks = age >= pods::POD_INTERVAL;
                let message = if asks { self.with_pods_reason(hook, wait.message).await } else { wait.message };
                return Ok(Progress::waiting(format!("{}: {message}", run.describe(hook))));
            }
            Err(problem) if problem.reason == Reason::InvalidManifest => problem.message,
            Err(problem) if age > spec.timeout() => late(&problem.message),
            Err(problem) => return Err(problem.about(format_args!("the {} hooks", run.phase))),
        };
        Ok(Progress::Done(hooks::fail(inventory, spec, moment, hook, &engine.notes.secrets.hide(&why))))
    }

    /// A check is there to tell what is wrong, so its log is shown. A hook's may hold what it has generated.
    async fn with_last_words(&self, hook: &PlannedHook, message: String) -> String {
        let message = self.with_pods_reason(hook, message).await;
        let is_check = hook.check.is_some() && hook.entry.id.class() == Class::Workload;
        match if is_check { pods::last_lines(self.installation, &hook.entry).await } else { None } {
            Some(lines) => format!("{}; its log ends with: {lines}", clip(&message, 500)),
            None => message,
        }
    }

    async fn with_pods_reason(&self, hook: &PlannedHook, message: String) -> String {
        if hook.entry.id.class() != Class::Workload {
            return message;
        }
        match pods::ask_pods(self.installation, &hook.entry).await {
            Some(reason) => format!("{message}; {reason}"),
            None => message,
        }
    }

    /// Creates the hook's object if this run has not, and tells how it has ended.
    async fn observe(
        &self,
        inventory: &Inventory,
        run: &HookRun,
        hook: &PlannedHook,
    ) -> Result<Progress<Completion>, Failure> {
        let (engine, entry) = (&self.installation.engine, &hook.entry);
        if entry.id.class() == Class::Workload {
            engine.watch(entry);
        }
        let object = match engine.read(Purpose::Observe, entry).await? {
            Some(live) if is_made_by(run, hook, &live) => live,
            Some(live) => match namesake::treatment(self.installation, inventory, hook, &live)? {
                Treatment::Use => return Ok(Progress::Done(Completion::Succeeded)),
                Treatment::Overwrite => done!(self.write(inventory, run, hook, Some(&live)).await?),
                Treatment::Delete => {
                    done!(self.delete(hook, &live).await?);
                    done!(self.write(inventory, run, hook, None).await?)
                }
            },
            None => done!(self.write(inventory, run, hook, None).await?),
        };
        Ok(health::completion(&entry.id, &object).map_or_else(|| Progress::waiting("still running"), Progress::Done))
    }

    async fn write(
        &self,
        inventory: &Inventory,
        run: &HookRun,
        hook: &PlannedHook,
        live: Option<&Value>,
    ) -> Result<Progress<Value>, Failure> {
        let (engine, entry) = (&self.installation.engine, &hook.entry);
        let revision = done!(self.revision.get(self.installation, inventory).await?);
        let lost = || Problem::new(Reason::RepairFailed, format!("the stored revision lacks the hook {}", entry.id));
        let declared = &revision.hooks.get(hook.index).ok_or_else(lost)?.object;
        let _memory = BODIES.take(declared.parsed_size()).await;
        let mut body = declared.body();
        if entry.id.is_job() {
            body.remove_at("/spec", TTL);
        }
        apply::made_up::keep(entry, &mut body, live);
        for live in live.iter().filter(|_| entry.id.has_keys()) {
            for (map, key) in data::keys_of_others(live) {
                if body[map][key] == "" {
                    body.put(&[map, key], live[map][key].clone());
                }
            }
        }
        body.put(&["metadata", "name"], entry.id.name.as_str());
        body.put(&["metadata", "annotations", names::HOOK_RUN], run.token(hook));
        apply::sign(&mut body, &entry.id, declared.digest.to_string(), None, &engine.owner);
        let client = engine.identity.client(Purpose::Manage).await?;
        Ok(Progress::Done(client.apply(&entry.path(), body, live.map(version_text), Detail::Metadata).await?))
    }

    async fn delete(&self, hook: &PlannedHook, live: &Value) -> Result<Progress, Failure> {
        let sparing = self.installation.sparing(DeletionPolicy::IfUnused);
        apply::delete(&self.installation.engine, Doomed::of(&hook.entry, live), sparing).await
    }

    /// Returns the hooks whose objects are gone.
    async fn clean_up(&self, inventory: &Inventory, run: &HookRun) -> Result<Progress<Vec<PlannedHook>>> {
        let (engine, mut deleted) = (&self.installation.engine, Vec::new());
        for hook in hooks::doomed(run) {
            let id = &hook.entry.id;
            match engine.read(Purpose::Observe, &hook.entry).await? {
                Some(live) if !is_made_by(run, hook, &live) || namesake::holds_data(inventory, id, &live) => continue,
                Some(live) => done!(self.delete(hook, &live).await.map_err(|failure| failure.about(id))?),
                None => {}
            }
            deleted.push(hook.clone());
        }
        let stays = |hook: &&PlannedHook| {
            matches!(hook.state, HookState::Succeeded | HookState::Failed) && !deleted.contains(hook)
        };
        for hook in run.hooks.iter().filter(stays).filter(|hook| hook.entry.id.is_job()) {
            done!(self.restore_ttl(inventory, hook).await?);
        }
        Ok(Progress::Done(deleted))
    }

    async fn restore_ttl(&self, inventory: &Inventory, hook: &PlannedHook) -> Result<Progress> {
        // Without the revision, the Job stays until the next run or the uninstall.
        let Ok(revision) = self.revision.get(self.installation, inventory).await else { return Ok(Progress::DONE) };
        let declared =
            done!(revision).hooks.get(hook.index).and_then(|hook| hook.object.body().remove_at("/spec", TTL));
        if let Some(ttl) = declared {
            let client = self.installation.engine.identity.client(Purpose::Manage).await?;
            unless_missing(client.merge(&hook.entry.path(), json!({"spec": {TTL: ttl}}), Detail::Metadata).await)?;
        }
        Ok(Progress::DONE)
    }
}

/// The wait for the rollout's hook that is at work, until it ends or times out.
pub async fn at_work(installation: &Installation, inventory: &Inventory) -> Result<Option<Problem>> {
    let Some(run) = inventory.hooks_under_way().and_then(|moment| inventory.hook_run(moment)) else { return Ok(None) };
    let HookStep::Run(hook) = hooks::next(run) else { return Ok(None) };
    let works = age(run) <= installation.spec().timeout() && is_at_work(installation, &hook.entry).await?;
    let (phase, id) = (run.phase, &hook.entry.id);
    Ok(works.then(|| Problem::progressing(format!("the {phase} hook {id} is at work; let it end, or delete it"))))
}

/// A Job or Pod in trouble does not count, since whatever comes next may be its cure. Nor does a test.
async fn is_at_work(installation: &Installation, entry: &Entry) -> Result<bool> {
    if !entry.id.is_job() && entry.id.kind != "Pod" {
        return Ok(false);
    }
    installation.engine.watch(entry);
    let runs = |live: Value| {
        let is_only_test = hook::is_test(&live) && hook::phases(&live).is_empty();
        live["metadata"]["deletionTimestamp"].is_null()
            && health::completion(&entry.id, &live).is_none()
            && !is_only_test
    };
    let runs = installation.engine.read(Purpose::Observe, entry).await?.is_some_and(runs);
    Ok(runs && pods::ask_pods(installation, entry).await.is_none())
}

fn is_made_by(run: &HookRun, hook: &PlannedHook, live: &Value) -> bool {
    live["metadata"]["annotations"][names::HOOK_RUN] == run.token(hook)
}

fn age(run: &HookRun) -> Duration {
    run.advanced.and_then(|since| Timestamp::now().duration_since(since).try_into().ok()).unwrap_or_default()
}
