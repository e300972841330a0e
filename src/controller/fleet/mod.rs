//! Keeping one ControllerInstallation for each cluster that a fleet is placed on.

mod handover;
mod migrate;
mod releaser;
mod status;

use super::watches;
use crate::{
    api::{ControllerInstallation, FleetInstallation, FleetSpec, FleetStatus, MemberCluster},
    cluster::{Detail, Path, with_uid},
    context::{Context, Summary, View},
    fleet::{
        self, FleetMember, FleetStore, Release,
        children::{self, ChildRequest, ChildWrite, Children, Digests, Parent},
        resolve,
        rollout::{self, Move, RolloutMode, RolloutState},
        waves::{self, Clock, WaveState},
    },
    problem::{Problem, Result},
    resources::{self, Cached, Finalizer, Meta, ResourceCache},
    runtime::{
        backoff::Backoff,
        shard::Shard,
        subscriptions::{Topic, Trigger},
        workers::{Next, Worker, timer_towards},
    },
    store::FleetRecord,
};
use futures::{FutureExt, future::BoxFuture};
use handover::Handover;
use jiff::Timestamp;
use releaser::Releaser;
use status::{FleetGauges, FleetReport};
use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

/// Status lists every cluster, so a large fleet's is written less often while its phase stays the same.
const PAUSE_FOR_EACH_CLUSTER: Duration = Duration::from_millis(4);

#[derive(Clone)]
pub struct Registers {
    pub fleets: Arc<ResourceCache<FleetInstallation>>,
    pub members: Arc<ResourceCache<MemberCluster>>,
}

impl Registers {
    fn member(&self, name: &str) -> FleetMember {
        FleetMember { name: name.into(), labels: self.members.get(name).map(|listed| listed.meta.labels.clone()) }
    }

    /// A member that cannot be decoded counts too, or its operator would be uninstalled.
    fn placed(&self, spec: &FleetSpec) -> Result<Vec<FleetMember>> {
        let known = BTreeSet::from_iter(self.members.names(|_| true).chain(spec.placement.clusters.iter().cloned()));
        fleet::placed(spec, known.iter().map(|name| self.member(name)))
    }
}

/// Looks after one FleetInstallation.
pub struct FleetReconciler {
    view: View,
    registers: Registers,
    shard: Shard,
    store: FleetStore,
    releaser: Releaser,
    digests: Digests,
    watched_since: Timestamp,
    retried: Option<String>,
    reported: Option<Instant>,
    backoff: Backoff,
    gauges: FleetGauges,
}

/// The releases that one pass gives out.
struct Releases {
    target: Option<Arc<Release>>,
    /// The last release that passed every wave, if that is another.
    good: Option<Arc<Release>>,
    /// Why the target is not what the spec asks for.
    failure: Option<Problem>,
}

impl Releases {
    fn none(failure: Option<Problem>) -> Self {
        Self { target: None, good: None, failure }
    }
}

impl Worker for FleetReconciler {
    fn pass(&mut self) -> BoxFuture<'_, Next> {
        async {
            let name = self.store.fleet.clone();
            let listed = self.registers.fleets.get(&name).filter(|listed| self.shard.has(&listed.meta.labels));
            let Some(Cached { meta, object: Ok(fleet) }) = listed.as_deref() else {
                return Next::Stop;
            };
            let topics = [Topic::Members, Topic::Fleet(name.clone()), Topic::Secret(FleetRecord::name(&name))];
            topics.into_iter().for_each(|topic| self.view.subscribe(topic));
            match self.reconcile(meta, fleet).await {
                Ok(timer) => {
                    self.backoff.reset();
                    timer.into_iter().chain(self.releaser.retry_in()).min().map_or(Next::Rest, Next::After)
                }
                Err(problem) => {
                    tracing::warn!(fleet = name, %problem);
                    Next::After(self.backoff.next(Duration::from_millis(100), Duration::from_secs(30)))
                }
            }
        }
        .boxed()
    }
}

impl FleetReconciler {
    pub fn new(context: Arc<Context>, registers: Registers, shard: Shard, name: String, trigger: Arc<Trigger>) -> Self {
        Self {
            view: View::new(context.clone(), trigger),
            registers,
            shard,
            store: FleetStore::new(&context, &name),
            releaser: Releaser::default(),
            digests: Default::default(),
            watched_since: Timestamp::now(),
            retried: None,
            reported: None,
            backoff: Backoff::default(),
            gauges: FleetGauges::default(),
        }
    }

    /// Returns when to look again, if no change comes first.
    async fn reconcile(&mut self, meta: &Meta, fleet: &FleetInstallation) -> Result<Option<Duration>> {
        let (context, name) = (&self.store.context.clone(), &self.store.fleet.clone());
        let is_empty = meta.deleting && children::of(context, name).is_empty();
        let has_ended =
            is_empty || meta.deleting && resources::is_leaving::<FleetInstallation>(&context.client).await?;
        if let Some(finalizer) = finalizer_change(meta, has_ended) {
            if is_empty {
                self.store.clear().await?;
            }
            resources::set_finalizer::<FleetInstallation>(&context.client, name, meta, finalizer).await?;
        }
        if has_ended || !meta.deleting && !meta.finalized() {
            return Ok(None);
        }
        match self.releases(meta, &fleet.spec).await {
            Ok(None) => Ok(Some(Duration::ZERO)),
            Ok(Some(releases)) => self.roll_out(meta, fleet, releases).await,
            Err(problem) => self.roll_out(meta, fleet, Releases::none(Some(problem.clone()))).await.and(Err(problem)),
        }
    }

    /// `None` if a new release has just been stored, and the pass is to start again.
    async fn releases(&mut self, meta: &Meta, spec: &FleetSpec) -> Result<Option<Releases>> {
        if std::mem::replace(&mut self.retried, meta.retry.clone()) != meta.retry {
            self.releaser.hurry();
        }
        self.store.open().await?;
        let (pin, mut failure) = (spec.pin_release.parse().ok(), None);
        if pin.is_some() || meta.deleting || spec.suspend {
            self.releaser = Releaser::default();
        } else {
            migrate::run(&mut self.store, &self.registers, meta, spec).await?;
            match self.releaser.poll(&self.view, spec, &self.store).await {
                Ok(Some(record)) => {
                    self.store.commit(record).await?;
                    return self.store.prune().await.map(|()| None);
                }
                waiting => failure = waiting.err(),
            }
        }
        let record = self.store.record.clone();
        let Some(target) = record.target(pin) else {
            let unknown =
                |pin| format!("release {pin} is not stored, or has not passed every wave; see `windlass history`");
            return Ok(Some(Releases::none(failure.or(pin.map(unknown).map(Problem::invalid)))));
        };
        let good = match record.good().filter(|good| pin.is_none() && good.id != target.id) {
            Some(good) => self.store.release(good).await.ok(),
            None => None,
        };
        Ok(Some(Releases { target: Some(self.store.release(target).await?), good, failure }))
    }

    /// Looks at the installations, has `fleet` decide, and then writes the record, the installations and status.
    async fn roll_out(
        &mut self,
        meta: &Meta,
        fleet: &FleetInstallation,
        releases: Releases,
    ) -> Result<Option<Duration>> {
        let (context, name, spec) = (&self.store.context.clone(), &self.store.fleet.clone(), &fleet.spec);
        let (target, good, stored) = (releases.target.as_deref(), releases.good.as_deref(), self.store.record.clone());
        let placed = if meta.deleting { Ok(Vec::new()) } else { self.registers.placed(spec) };
        let waves = waves::of(spec, &target.map(|release| release.id.to_string()).unwrap_or_default());
        let invalid = placed.as_ref().err().or(waves.as_ref().err().filter(|_| !meta.deleting)).cloned();
        let (may_act, placed, waves) = (placed.is_ok(), placed.unwrap_or_default(), waves.unwrap_or_default());
        let (parent, children) =
            (Parent { context, name, meta, spec, record: &stored, target, good }, children::of(context, name));
        let (mut clusters, is_suspended) =
            (parent.clusters(&placed, &children, &mut self.digests), spec.suspend && !meta.deleting);
        let handover = Handover { context, registers: &self.registers, trigger: &self.view.trigger, fleet: name };
        let transfers =
            if may_act && !is_suspended { handover.plan(spec, &children, &mut clusters).await? } else { Vec::new() };

        let (mut record, is_due) = (stored.clone(), target.is_some() && releases.failure.is_none());
        if is_due {
            record.follow_pin(spec.pin_release.parse().ok());
        }
        let mode = RolloutMode::of(spec, &record, is_due && invalid.is_none());
        let clock = Clock { now: Timestamp::now(), watched_since: self.watched_since };
        let states = waves::update_record(&mut record, &waves, &clusters, mode, clock);
        let (failed, can_revert) = (&record.progress.failed, good.is_some());
        let rollout = RolloutState { clusters: &clusters, waves: &waves, states: &states, failed, mode, can_revert };
        let mut moves = if is_suspended { rollout::suspensions(&clusters) } else { rollout.moves() };
        moves.retain(|_| may_act);

        let outcome = self.perform(&record, &parent, &children, &moves, transfers).await;
        let has_moved = moves.iter().any(|(_, step)| *step != Move::Delete);
        if outcome.is_ok() && (has_moved || record.history != stored.history) {
            // What was looked at is out of date.
            return Ok(Some(Duration::ZERO));
        }

        let monitor = context.config_map_monitor().filter(|_| spec.template.reads_config_maps());
        let watch = watches::failure(monitor, &self.view.trigger);
        let failure = outcome.as_ref().err().or(invalid.as_ref()).or(releases.failure.as_ref()).or(watch.as_ref());
        let remarks = fleet::idle_rules(spec, &placed).into_iter().filter(|_| may_act && !meta.deleting);
        let remarks = remarks.chain(self.releaser.repository_failure()).collect();
        let available = self.releaser.available(target.and_then(Release::version).as_deref());
        let content = if spec.pin_release.is_empty() { None } else { resolve::declared(&self.view, spec).await.ok() };
        let (old, parent, rollout, children) = (fleet.status.clone().unwrap_or_default(), &parent, &rollout, &children);
        let status = FleetReport { parent, rollout, children, failure, remarks, content, available }.status(&old);
        let pause = self.pause(&status, &old);
        self.gauges.show(name, &status);
        if status != old && pause.is_none() {
            self.registers.fleets.set_status(name, meta, &status).await?;
            self.reported = Some(Instant::now());
        }
        let soak = states.iter().find_map(|state| if let WaveState::Soaking(end) = state { Some(*end) } else { None });
        outcome.map(|()| pause.into_iter().chain(soak.map(|end| timer_towards(end, Timestamp::now()))).min())
    }

    /// The record goes first, so that nothing can hide a failure. After that, one refused write stops no other.
    async fn perform(
        &mut self,
        record: &FleetRecord,
        parent: &Parent<'_>,
        children: &Children,
        moves: &[(&str, Move)],
        transfers: Vec<ChildWrite>,
    ) -> Result<()> {
        self.store.commit(record.clone()).await?;
        let mut outcome = Ok(());
        for (cluster, step) in moves {
            let planned = parent.write_for(*step, &self.registers.member(cluster), children.get(*cluster));
            outcome = outcome.and(async { write(parent.context, planned?).await }.await);
        }
        for transfer in transfers {
            outcome = outcome.and(write(parent.context, transfer).await);
        }
        outcome
    }

    /// How long a change of status is put off, if it is.
    fn pause(&self, status: &FleetStatus, old: &FleetStatus) -> Option<Duration> {
        let is_minor =
            status != old && (status.observed_generation, status.phase) == (old.observed_generation, old.phase);
        let pause = PAUSE_FOR_EACH_CLUSTER * status.clusters.len() as u32;
        pause.checked_sub(self.reported.filter(|_| is_minor)?.elapsed())
    }
}

fn finalizer_change(meta: &Meta, has_ended: bool) -> Option<Finalizer> {
    match meta.finalized() {
        true => has_ended.then_some(Finalizer::Absent),
        false => (!meta.deleting).then_some(Finalizer::Present),
    }
}

async fn write(context: &Context, (name, request): ChildWrite) -> Result<()> {
    let (client, path) = (&context.client, Path::own::<ControllerInstallation>(&name));
    let failed = |error| Problem::from(error).about(format_args!("installation {name}"));
    let written = match request {
        ChildRequest::Create(body) => client.apply(&path, body, None, Detail::Full).await,
        ChildRequest::Apply(body) => client.overwrite(&path, body, Detail::Full).await,
        ChildRequest::Merge(patch) => client.merge(&path, patch, Detail::Full).await,
        ChildRequest::Delete(uid) => return client.delete(&path, with_uid(&uid)).await.map(drop).map_err(failed),
    };
    // Recorded at once, so that the next pass counts it among those under way.
    context.installations.learn(&name, Summary::of(written.map_err(failed)?));
    Ok(())
}
