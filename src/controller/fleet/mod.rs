//! Keeping one ControllerInstallation for each cluster that a fleet is placed on.

mod decision;
mod handover;
mod migrate;
mod packs;
mod registers;
mod releaser;
mod status;

pub use registers::Registers;

use super::watches;
use crate::{
    api::{ControllerInstallation, FleetInstallation, FleetSpec, FleetStatus},
    cluster::{Detail, Path, with_uid},
    context::{Context, Summary, View},
    fleet::{
        FleetMember, FleetStore, Release, Releases,
        children::{self, ChildRequest, ChildWrite, Digests, Parent},
        releases::resolve,
        unmatched::Unmatched,
        waves::Clock,
    },
    manifest::Digest,
    problem::{Problem, Result},
    resources::{self, Cached, Finalizer, Meta},
    runtime::{
        backoff::Backoff,
        concurrently,
        shard::Shard,
        subscriptions::{Topic, Trigger},
        workers::{Next, Worker, timer_towards},
    },
    store::FleetRecord,
};
use decision::FleetDecision;
use futures::{FutureExt, future::BoxFuture};
use handover::Handover;
use jiff::Timestamp;
use releaser::Releaser;
use status::FleetGauges;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

/// Status lists every cluster, so a large fleet's is written less often while its phase stays the same.
const PAUSE_FOR_EACH_CLUSTER: Duration = Duration::from_millis(10);
/// A pass looks at every cluster, and each cluster's changes ask for several. So a large fleet lets them gather.
const GATHERING_FOR_EACH_CLUSTER: Duration = Duration::from_micros(200);

/// Looks after one FleetInstallation.
pub struct FleetReconciler {
    view: View,
    registers: Registers,
    shard: Shard,
    store: FleetStore,
    releaser: Releaser,
    packs: packs::PackSweeper,
    digests: Digests,
    unmatched: Unmatched,
    watched_since: Timestamp,
    /// The release for which the clusters were last sounded.
    sounded: Option<Digest>,
    retried: Option<String>,
    reported: Option<Instant>,
    backoff: Backoff,
    gauges: FleetGauges,
}

impl Worker for FleetReconciler {
    fn pass(&mut self) -> BoxFuture<'_, Next> {
        async {
            let (name, gathering) =
                (self.store.fleet.clone(), GATHERING_FOR_EACH_CLUSTER * self.digests[1].len() as u32);
            if gathering > Duration::from_millis(5) {
                tokio::time::sleep(gathering).await;
            }
            let listed = self.registers.fleets.get(&name).filter(|listed| self.shard.has(&listed.meta.labels));
            let Some(Cached { meta, object: Ok(fleet) }) = listed.as_deref() else { return Next::Stop };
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
            packs: Default::default(),
            digests: Default::default(),
            unmatched: Unmatched::default(),
            watched_since: Timestamp::now(),
            sounded: None,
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
                packs::sweep(context, &self.registers, name).await?;
            }
            resources::set_finalizer::<FleetInstallation>(&context.client, name, meta, finalizer).await?;
        }
        if has_ended || !meta.deleting && !meta.finalized() {
            return Ok(None);
        }
        let loaded = match self.renew_release(meta, &fleet.spec).await {
            Ok(failure) => Releases::read(&mut self.store, fleet.spec.pin_release.parse().ok(), failure).await,
            Err(problem) => Err(problem),
        };
        let releases =
            loaded.clone().unwrap_or_else(|problem| Releases { failure: Some(problem), ..Default::default() });
        let (record, trigger) = (&self.store.record.clone(), &self.view.trigger.clone());
        let parent = Parent {
            context,
            trigger,
            name,
            meta,
            spec: &fleet.spec,
            record,
            releases,
            children: children::of(context, name),
        };
        let handover = Handover { parent: &parent, registers: &self.registers };
        let clock = Clock { now: Timestamp::now(), watched_since: self.watched_since };
        let mut decision =
            FleetDecision::make(&parent, &handover, (&mut self.digests, &mut self.unmatched), clock).await?;

        self.sound_clusters(&decision);
        let outcome = self.perform(&mut decision).await;
        if outcome.is_ok() && decision.outdates_itself() {
            return loaded.map(|_| Some(Duration::ZERO));
        }
        decision.failure = outcome.clone().err().or(decision.failure);
        let timer = self.report(decision, &fleet.status.clone().unwrap_or_default()).await?;
        let sweep = self.packs.follow(context, &self.registers, name, &parent.children).await?;
        outcome.and(loaded).map(|_| timer.into_iter().chain(sweep).min())
    }

    /// Brings the record's newest release up to date with the spec, or returns why it is not yet.
    async fn renew_release(&mut self, meta: &Meta, spec: &FleetSpec) -> Result<Option<Problem>> {
        if std::mem::replace(&mut self.retried, meta.retry.clone()) != meta.retry {
            self.releaser.hurry();
        }
        self.store.open().await?;
        if !spec.pin_release.is_empty() || meta.deleting || spec.suspend {
            self.releaser = Releaser::default();
            return Ok(None);
        }
        if let Some(record) = migrate::first_record(&self.store) {
            self.store.commit(record).await?;
        }
        let is_placed = |member: &FleetMember| spec.placement.has(&member.name, member.labels.as_ref()) == Ok(true);
        let placed = self.registers.all_members().filter(is_placed);
        match self.releaser.poll(&self.view, (meta, spec), placed, &self.store).await {
            Ok(Some(record)) => self.store.commit(record).await?,
            waiting => return Ok(waiting.err()),
        }
        self.store.prune().await.map(|()| None)
    }

    /// Asks all that lack a new release at once, so that the silent ones are not found out one by one, each in a place of
    /// `maxConcurrent`.
    fn sound_clusters(&mut self, FleetDecision { parent, rollout, .. }: &FleetDecision) {
        let release = parent.releases.target.as_ref().map(|release| release.id);
        if std::mem::replace(&mut self.sounded, release) != release {
            let waiting = rollout.clusters.iter().filter(|one| one.placed && one.current().is_none());
            waiting
                .filter_map(|one| parent.context.cluster(Some(&one.cluster)).ok())
                .for_each(|cluster| cluster.sound());
        }
    }

    /// The record goes first, so that nothing can hide a failure. After that, one refused write stops no other.
    async fn perform(&mut self, decision: &mut FleetDecision<'_>) -> Result<()> {
        let FleetDecision { parent, record, moves, transfers, .. } = decision;
        self.store.commit(record.clone()).await?;
        let planned = moves.iter().map(|(cluster, step)| async {
            write(parent.context, parent.write_for(*step, &self.registers.member(cluster))?).await
        });
        let mut outcome = concurrently(planned.collect()).await.into_iter().collect::<Result<()>>();
        for transfer in transfers.drain(..) {
            outcome = outcome.and(write(parent.context, transfer).await);
        }
        outcome
    }

    /// Writes status, and returns when a soak ends or a change of status that was put off is due.
    async fn report(&mut self, mut decision: FleetDecision<'_>, old: &FleetStatus) -> Result<Option<Duration>> {
        let Parent { context, name, meta, spec, releases, .. } = decision.parent;
        let monitor = context.config_map_monitor().filter(|_| spec.reads_config_maps());
        decision.failure = decision.failure.or(watches::failure(monitor, &self.view.trigger));
        decision.remarks.extend(self.releaser.repository_failure());
        let available = self.releaser.available(releases.target.as_deref().and_then(Release::version).as_deref());
        let content = if spec.pin_release.is_empty() { None } else { resolve::declared(&self.view, spec).await.ok() };
        let status = decision.status(old, content, available.unwrap_or(old.available.clone()));
        let pause = self.pause(&status, old);
        self.gauges.show(name, &status);
        if status != *old && pause.is_none() {
            self.registers.fleets.set_status(name, meta, &status).await?;
            self.reported = Some(Instant::now());
        }
        let soaks = decision.rollout.states.iter().filter_map(|state| state.soaks_until());
        Ok(soaks.chain(decision.next_look).map(|end| timer_towards(end, Timestamp::now())).chain(pause).min())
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
        ChildRequest::Patch(operations) => client.patch(&path, operations, Detail::Full).await,
        ChildRequest::Delete(uid) => return client.delete(&path, with_uid(&uid)).await.map(drop).map_err(failed),
    };
    // Recorded at once, so that the next pass counts it among those under way.
    context.installations.learn(&name, Summary::of(written.map_err(failed)?));
    Ok(())
}
