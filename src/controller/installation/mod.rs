//! One installation's task: find its cluster, have `life` make a pass, and report.

mod life;
mod schedule;
mod status;

use super::watches::{self, OwnKinds};
use crate::{
    api::{ControllerInstallation, DeletionPolicy, Reason},
    cluster::Monitor,
    context::{Context, Summary, View},
    install::{Installation, state::Departure},
    notes::Notes,
    problem::{Problem, Result},
    resources,
    runtime::{
        shard::Shard,
        subscriptions::{Topic, Trigger},
        workers::{Next, Worker},
    },
    telemetry::metrics::METRICS,
};
use futures::{FutureExt, future::BoxFuture};
use life::{Ending, Life};
use status::{build::Report, events, publish::Publisher, watch_failure};
use std::{sync::Arc, time::Instant};
use tracing::Instrument;

pub struct Reconciler {
    context: Arc<Context>,
    own_kinds: OwnKinds,
    shard: Shard,
    name: String,
    trigger: Arc<Trigger>,
    /// The UID of the installation that the rest is about.
    uid: String,
    notes: Notes,
    publisher: Publisher,
    schedule: schedule::Schedule,
    life: Option<Box<Life>>,
}

impl Worker for Reconciler {
    fn pass(&mut self) -> BoxFuture<'_, Next> {
        let span = tracing::info_span!("pass", installation = self.name);
        self.reconcile().instrument(span).boxed()
    }
}

impl Reconciler {
    pub fn new(context: Arc<Context>, own_kinds: OwnKinds, shard: Shard, name: String, trigger: Arc<Trigger>) -> Self {
        let (uid, notes, publisher, schedule) = Default::default();
        Self { context, own_kinds, shard, name, trigger, uid, notes, publisher, schedule, life: None }
    }

    async fn reconcile(&mut self) -> Next {
        let (context, started) = (self.context.clone(), Instant::now());
        let Some(summary) =
            context.installations.get(&self.name).filter(|summary| self.shard.has(&summary.meta.labels))
        else {
            context.subscriptions.sweep();
            return Next::Stop;
        };
        if summary.meta.uid != self.uid {
            (self.notes, self.publisher, self.schedule, self.life) = Default::default();
            self.uid = summary.meta.uid.clone();
        }
        let report = self.attend_if_current(&summary).await;
        let again = self.publisher.publish(&context, &self.name, &report, &summary, &self.notes).await;
        events::publish(&context.client, &self.name, &summary.meta.uid, self.notes.take()).await;
        METRICS.reconciles.with_label_values(&[schedule::result_label(&report)]).inc();
        METRICS.reconcile_duration.observe(started.elapsed().as_secs_f64());
        self.schedule.next_look(&report).into_iter().chain(again).min().map_or(Next::Rest, Next::After)
    }

    /// No pass acts on a spec or an inventory that may be out of date, and no failing watch goes unreported.
    async fn attend_if_current(&mut self, summary: &Arc<Summary>) -> Report {
        let context = self.context.clone();
        let failure = watches::failure(context.essential_monitors(), &self.trigger);
        if failure.is_some() || !context.essential_monitors().into_iter().all(Monitor::is_current) {
            if let Some(life) = &mut self.life {
                life.interrupt();
            }
            return failure.map(|failure| watch_failure::halted(failure, summary)).unwrap_or_default();
        }
        let mut monitors = Vec::new();
        let report = self.attend(summary, &mut monitors).await.unwrap_or_else(Report::from);
        monitors.extend(self.own_kinds.inputs_of(&context, summary));
        match watches::failure(&monitors, &self.trigger) {
            Some(failure) => watch_failure::impaired(report, failure),
            None => report,
        }
    }

    /// Adds the watches that the installation holds in its cluster to `monitors`.
    async fn attend(&mut self, summary: &Arc<Summary>, monitors: &mut Vec<Monitor>) -> Result<Report> {
        let (context, spec) = (self.context.clone(), &summary.spec);
        let view = View::new(context.clone(), self.trigger.clone());
        view.subscribe(Topic::Inventory(self.name.clone()));
        if let Some(member) = &spec.cluster {
            view.subscribe(Topic::Member(member.clone()));
        }
        // After a restart, status stays as it is until the member has had its chance to answer.
        if summary.meta.deleting && !summary.meta.finalized() || context.is_connecting(spec.cluster.as_deref()) {
            self.life = None;
            return Ok(Report::default());
        }
        let departure = self.settle_departure(summary).await?;
        let cluster = match &summary.undecodable {
            Some(error) => Err(Problem::invalid(format!("the spec cannot be decoded: {error}"))),
            None => context.cluster(spec.cluster.as_deref()),
        };
        let life = self.life.take();
        let cluster = match (cluster, departure) {
            (Err(_), Some(Departure::WithWindlass | Departure::Uninstall(DeletionPolicy::Orphan))) => {
                return self.finish_uninstall(summary).await;
            }
            (cluster, _) => cluster?,
        };
        let life =
            life.filter(|life| life.is_on(&cluster)).unwrap_or_else(|| Life::new(&cluster, self.trigger.clone()));
        let life = self.life.insert(life);
        let installation =
            Installation::new(&self.name, summary.clone(), view, cluster, self.notes.clone(), life.memory.clone());
        for owner in [&installation.engine.owner.name, &installation.engine.owner.alias] {
            installation.view.subscribe(Topic::Objects(owner.clone()));
        }
        let ending = life.pass(&installation, departure).await;
        if !matches!(ending, Ok(Ending::Suspended)) {
            monitors.extend(installation.engine.monitors());
        }
        match ending? {
            Ending::Report(report) => Ok(*report),
            Ending::Uninstalled => self.finish_uninstall(summary).await,
            Ending::Suspended => {
                self.life = None;
                Ok(Problem::new(Reason::Suspended, "spec.suspend is set, so nothing is upgraded or repaired").into())
            }
        }
    }

    /// How the installation goes, which is written into its spec if that says otherwise. `None` unless it is being deleted.
    async fn settle_departure(&self, summary: &Summary) -> Result<Option<Departure>> {
        if !summary.meta.deleting {
            return Ok(None);
        }
        let with_windlass = resources::is_being_removed::<ControllerInstallation>(&self.context.client).await?;
        if with_windlass {
            return Ok(Some(Departure::WithWindlass));
        }
        let asked = summary.spec.deletion_policy;
        let policy = self.context.store.inventory(&self.name).unwrap_or_default().deletion_policy(asked);
        // The spec must say so, since the inventory loses its entries on the way.
        if policy != asked {
            self.context.installations.set_deletion_policy(&self.name, policy).await?;
        }
        Ok(Some(Departure::Uninstall(policy)))
    }

    async fn finish_uninstall(&mut self, summary: &Summary) -> Result<Report> {
        self.life = None;
        self.context.store.forget(&self.name).await?;
        self.context.installations.remove_finalizer(&self.name, &summary.meta).await?;
        tracing::info!(installation = self.name, "uninstalled");
        Ok(Report::default())
    }
}
