//! One pass over one installation: decide, converge, report.

mod decision;
mod events;
mod publish;
mod status;

use crate::{
    api::{ControllerInstallation, DeletionPolicy, Reason},
    cluster::Cluster,
    context::{Context, Summary},
    install::{Install, Memory, Note},
    problem::{Problem, Result, some_of},
    resources::{self, Meta},
    runtime::{
        shard::Shard,
        subscriptions::{Topic, Trigger},
        workers::{Next, Worker},
    },
    store::Inventory,
    telemetry::metrics::METRICS,
};
use decision::{Decision, retry_class};
use futures::{FutureExt, future::BoxFuture};
use publish::{Publisher, relay_activity};
use status::Report;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub struct Reconciler {
    context: Arc<Context>,
    shard: Shard,
    name: String,
    memory: Memory,
    state: State,
}

#[derive(Default)]
struct State {
    uid: String,
    cluster: std::sync::Weak<Cluster>,
    decision: Decision,
    publisher: Publisher,
}

impl Worker for Reconciler {
    fn pass(&mut self) -> BoxFuture<'_, Next> {
        self.reconcile().boxed()
    }
}

impl Reconciler {
    pub fn new(context: Arc<Context>, shard: Shard, name: String, trigger: Arc<Trigger>) -> Self {
        Self { context, shard, name, memory: Memory::new(trigger), state: State::default() }
    }

    async fn reconcile(&mut self) -> Next {
        let (context, started) = (self.context.clone(), Instant::now());
        let summary = context.installations.get(&self.name).filter(|summary| self.shard.has(&summary.meta.labels));
        if summary.as_ref().is_none_or(|summary| summary.meta.uid != self.state.uid) {
            self.start_over(summary.as_ref().map_or("", |summary| &summary.meta.uid));
        }
        let Some(summary) = summary else {
            context.subscriptions.sweep();
            return Next::Stop;
        };
        if self.memory.trigger.take_stale() {
            self.state.decision.decided = None;
        }
        let topics = [Topic::Objects(self.name.clone()), Topic::Inventory(self.name.clone())];
        topics
            .into_iter()
            .chain(summary.spec.cluster.clone().map(Topic::Member))
            .for_each(|topic| context.subscriptions.subscribe(topic, &self.memory.trigger));
        let mut notes = Vec::new();
        let outcome = self.attend(&summary, &mut notes).await.unwrap_or_else(|problem| Some(problem.into()));
        let mut delay = outcome.as_ref().and_then(|report| self.next_look(report, &summary));
        if let Some(report) = &outcome {
            let again = self.state.publisher.publish(&context, &self.name, report, &summary, &mut notes).await;
            delay = delay.into_iter().chain(again).min();
        }
        events::publish(&context.home.client, &self.name, &summary.meta.uid, notes).await;
        let result = match outcome.map(|report| report.state.reason) {
            None | Some(Reason::Installed | Reason::Suspended) => "success",
            Some(
                Reason::Progressing | Reason::MigratingStorage | Reason::ApprovalRequired | Reason::RequirementMissing,
            ) => "waiting",
            Some(Reason::CustomResourcesRemain | Reason::DependentsRemain) => "waiting",
            Some(_) => "error",
        };
        METRICS.reconciles.with_label_values(&[result]).inc();
        METRICS.reconcile_duration.observe(started.elapsed().as_secs_f64());
        delay.map_or(Next::Rest, Next::After)
    }

    fn start_over(&mut self, uid: &str) {
        self.memory.clear();
        self.state = State { uid: uid.into(), ..State::default() };
    }

    /// Returns `None` if there is nothing to report.
    async fn attend(&mut self, summary: &Summary, notes: &mut Vec<Note>) -> Result<Option<Report>> {
        let context = &*self.context;
        if summary.meta.deleting && !summary.meta.finalized() {
            return Ok(None);
        }
        // After a restart, status stays as it is until the member has had its chance to answer.
        if context.is_connecting(&summary.spec.cluster) {
            return Ok(None);
        }
        let removing_windlass = summary.meta.deleting
            && resources::is_being_removed::<ControllerInstallation>(&context.home.client).await?;
        let policy = if removing_windlass { DeletionPolicy::Orphan } else { summary.spec.deletion_policy };
        let cluster = match &summary.undecodable {
            Some(error) => Err(Problem::invalid(format!("the spec cannot be decoded: {error}"))),
            None => context.cluster(summary.spec.cluster.as_deref()),
        };
        if !cluster.as_ref().is_ok_and(|cluster| Arc::as_ptr(cluster) == self.state.cluster.as_ptr()) {
            self.memory.clear();
            self.state.decision.decided = None;
        }
        let cluster = match cluster {
            Err(_) if summary.meta.deleting && policy == DeletionPolicy::Orphan => {
                return self.remove_finalizer().await;
            }
            cluster => cluster?,
        };
        self.state.cluster = Arc::downgrade(&cluster);
        let mut inventory = Inventory::clone(&*context.store.inventory(&self.name)?);
        if inventory.version > 0 && inventory.cluster != summary.spec.cluster {
            let message = format!(
                "the stored inventory of an earlier {0} is for another cluster; delete Secret windlass.inventory.{0} to start afresh",
                self.name
            );
            return Err(Problem::new(Reason::Conflict, message));
        }
        let install = Install::new(context, cluster, &self.name, summary, &self.memory);
        let work = async {
            match summary.meta.deleting {
                true => install.uninstall(&mut inventory, policy, !removing_windlass).await.map(|()| None),
                false if summary.spec.suspend => {
                    self.memory.clear();
                    Err(Problem::new(Reason::Suspended, "spec.suspend is set, so nothing is upgraded or repaired"))
                }
                false => self.state.decision.keep(&install, &mut inventory).await,
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            never = relay_activity(&install) => match never {},
        };
        notes.append(&mut install.notes.lock());
        let warnings = std::mem::take(&mut *install.warnings.lock());
        if !warnings.is_empty() {
            notes.push(Note {
                reason: "AppliedWithWarnings".into(),
                warning: true,
                message: some_of(warnings, 8, "; "),
            });
        }
        match outcome {
            Ok(None) if summary.meta.deleting => self.remove_finalizer().await,
            outcome => outcome,
        }
    }

    /// The last step of an uninstall.
    async fn remove_finalizer(&self) -> Result<Option<Report>> {
        self.context.store.forget(&self.name).await?;
        self.memory.clear();
        if let Some(latest) =
            self.context.installations.get(&self.name).filter(|latest| latest.meta.uid == self.state.uid)
        {
            let meta = resources::set_finalizer::<ControllerInstallation>(
                &self.context.home.client,
                &self.name,
                &latest.meta,
                false,
            )
            .await?;
            self.context.update(
                &self.name,
                Summary {
                    meta: Meta { finalizers: Vec::new(), version: meta.version, ..latest.meta.clone() },
                    ..(*latest).clone()
                },
            );
        }
        tracing::info!(installation = self.name, "uninstalled");
        Ok(None)
    }

    /// When to look again if nothing wakes the task first.
    fn next_look(&mut self, report: &Report, summary: &Summary) -> Option<Duration> {
        let state = &mut self.state.decision;
        let own_timer =
            state.held.as_ref().filter(|_| state.decided.is_some() && !summary.meta.deleting && !summary.spec.suspend);
        let retry = own_timer.and_then(|held| held.retry_at).map(|at| at.saturating_duration_since(Instant::now()));
        let reason =
            if report.about_current || own_timer.is_none() { Some(report.state.reason) } else { report.underneath };
        let delay = reason.and_then(retry_class).map(|(first, most)| state.backoff.next(first, most));
        if delay.is_none() {
            state.backoff.reset();
        }
        let inventory = self.context.store.inventory(&self.name).unwrap_or_default();
        let deadline = inventory.time_left(summary.spec.timeout()).filter(|left| !left.is_zero() && delay.is_some());
        let renewal = report.wake_at.and_then(|at| at.duration_since(jiff::Timestamp::now()).try_into().ok());
        [retry, delay, deadline, renewal].into_iter().flatten().min()
    }
}
