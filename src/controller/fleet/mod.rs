//! Keeping one ControllerInstallation for each cluster that a fleet is placed on.

pub mod children;
mod handover;
pub mod ledger;
mod releaser;
mod releases;
mod status;

use super::watches;
use crate::{
    api::{FleetInstallation, FleetSpec, FleetStatus, MemberCluster, Outcome},
    context::{Context, View},
    fleet::{
        self, Member, Release, resolve,
        rollout::{self, Given, Move, Pace, Rollout, Slot},
        waves::{self, Clock, Stage},
    },
    problem::Result,
    resources::{self, Cached, Finalizer, Meta, ResourceCache},
    runtime::{
        backoff::Backoff,
        shard::Shard,
        subscriptions::{Topic, Trigger},
        workers::{Next, Worker, timer_towards},
    },
    store::FleetRecord,
};
use children::{Children, Digests, Family};
use futures::{FutureExt, future::BoxFuture};
use handover::Handover;
use jiff::Timestamp;
use ledger::{FleetStore, Ledger};
use releaser::Releaser;
use releases::Releases;
use status::{Gauges, Report};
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
    fn member(&self, name: &str) -> Member {
        Member { name: name.into(), labels: self.members.get(name).map(|listed| listed.meta.labels.clone()) }
    }

    /// A member that cannot be decoded counts too, or its operator would be uninstalled.
    fn placed(&self, spec: &FleetSpec) -> Result<Vec<Member>> {
        let known = BTreeSet::from_iter(self.members.names(|_| true).chain(spec.placement.clusters.iter().cloned()));
        fleet::placed(spec, known.iter().map(|name| self.member(name)))
    }
}

/// Looks after one FleetInstallation.
pub struct Reconciler {
    view: View,
    registers: Registers,
    shard: Shard,
    ledger: Ledger,
    releaser: Releaser,
    /// Those of the last pass, and those of this one.
    digests: [Digests; 2],
    watched_since: Timestamp,
    retried: Option<String>,
    reported: Option<Instant>,
    backoff: Backoff,
    gauges: Gauges,
}

impl Worker for Reconciler {
    fn pass(&mut self) -> BoxFuture<'_, Next> {
        async {
            let name = self.ledger.store.fleet.clone();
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

impl Reconciler {
    pub fn new(context: Arc<Context>, registers: Registers, shard: Shard, name: String, trigger: Arc<Trigger>) -> Self {
        Self {
            view: View::new(context.clone(), trigger),
            registers,
            shard,
            ledger: Ledger::new(FleetStore { context, fleet: name }),
            releaser: Releaser::default(),
            digests: Default::default(),
            watched_since: Timestamp::now(),
            retried: None,
            reported: None,
            backoff: Backoff::default(),
            gauges: Gauges::default(),
        }
    }

    /// Returns when to look again, if no change comes first.
    async fn reconcile(
        &mut self,
        meta: &Meta,
        FleetInstallation { spec, status, .. }: &FleetInstallation,
    ) -> Result<Option<Duration>> {
        let FleetStore { context, fleet: name } = &self.ledger.store.clone();
        if self.settle_finalizer(meta).await? {
            return Ok(None);
        }
        let mut releases = self.releases(meta, spec).await.unwrap_or_else(Releases::none);
        let placed = if meta.deleting { Ok(Vec::new()) } else { self.registers.placed(spec) };
        let waves =
            waves::of(spec, &releases.target.as_ref().map(|release| release.id.to_string()).unwrap_or_default());
        releases.failure =
            placed.as_ref().err().or(waves.as_ref().err().filter(|_| !meta.deleting)).cloned().or(releases.failure);
        let (may_act, placed, waves) = (placed.is_ok(), placed.unwrap_or_default(), waves.unwrap_or_default());
        let (mut record, pace) = (self.ledger.record.clone(), releases.pace(spec, &self.ledger.record));
        let (target, good) = (releases.target.as_deref(), releases.good.as_deref());
        let family = Family { context, name, meta, spec, record: &record.clone(), target, good };

        let (children, mut slots) = self.slots(&family, &placed);
        if may_act && (meta.deleting || !spec.suspend) {
            self.hand_over(&family, &children, &mut slots).await?;
        }
        let stages = self.survey(&mut record, &waves, &slots, pace);
        // A failure must be on record before anything else can hide it.
        let mut outcome = self.ledger.commit(record.clone()).await;
        let (failed, has_retreat) = (&record.progress.failed, good.is_some());
        let rollout = Rollout { slots: &slots, waves: &waves, stages: &stages, failed, pace, has_retreat };
        let moves = if spec.suspend && !meta.deleting { rollout::suspensions(&slots) } else { rollout.moves() };
        let moves = if may_act && outcome.is_ok() { moves } else { Vec::new() };
        for (cluster, step) in &moves {
            outcome =
                outcome.and(family.carry_out(*step, &self.registers.member(cluster), children.get(*cluster)).await);
        }
        if outcome.is_ok()
            && (moves.iter().any(|(_, step)| *step != Move::Delete) || record.history != family.record.history)
        {
            // What was surveyed is out of date.
            return Ok(Some(Duration::ZERO));
        }

        let old = status.clone().unwrap_or_default();
        let watch = watches::failure(
            context.config_map_monitor().filter(|_| spec.template.reads_config_maps()),
            &self.view.trigger,
        );
        let failure = outcome.as_ref().err().or(releases.failure.as_ref()).or(watch.as_ref());
        let remarks = fleet::idle_rules(spec, &placed).into_iter().filter(|_| may_act && !meta.deleting);
        let remarks = remarks.chain(self.releaser.repository_failure()).collect();
        let available = self.releaser.available(target.and_then(Release::version).as_deref());
        let content = if spec.pin_release.is_empty() { None } else { resolve::declared(&self.view, spec).await.ok() };
        let report =
            Report { family: &family, rollout: &rollout, children: &children, failure, remarks, content, available };
        let pause = self.report(meta, report.status(&old), &old).await?;
        let soak = stages.iter().find_map(|stage| if let Stage::Soaking(end) = stage { Some(*end) } else { None });
        let soak = soak.map(|end| timer_towards(end, Timestamp::now()));
        outcome.map(|()| pause.into_iter().chain(soak).min())
    }

    /// Adds the finalizer, or removes it once no installation is left. Returns whether that ends the pass.
    async fn settle_finalizer(&self, meta: &Meta) -> Result<bool> {
        if meta.finalized() && !meta.deleting {
            return Ok(false);
        }
        let FleetStore { context, fleet: name } = &self.ledger.store;
        let is_empty = children::of(context, name).is_empty();
        let finished =
            meta.deleting && (is_empty || resources::is_leaving::<FleetInstallation>(&context.client).await?);
        if meta.deleting && !finished {
            return Ok(false);
        }
        if meta.finalized() == finished {
            if finished && is_empty {
                self.ledger.store.clear().await?;
            }
            let wanted = if finished { Finalizer::Absent } else { Finalizer::Present };
            resources::set_finalizer::<FleetInstallation>(&context.client, name, meta, wanted).await?;
        }
        Ok(true)
    }

    /// Brings the record up to date with the spec, and picks the releases to give out.
    async fn releases(&mut self, meta: &Meta, spec: &FleetSpec) -> Result<Releases> {
        if std::mem::replace(&mut self.retried, meta.retry.clone()) != meta.retry {
            self.releaser.hurry();
        }
        self.ledger.open().await?;
        let pin = spec.pin_release.parse().ok();
        let failure = if pin.is_some() || meta.deleting || spec.suspend {
            self.releaser = Releaser::default();
            None
        } else {
            self.releaser.keep(&self.view, spec, &mut self.ledger).await.err()
        };
        Releases::pick(&mut self.ledger, pin, failure).await
    }

    fn slots(&mut self, family: &Family, placed: &[Member]) -> (Children, Vec<Slot>) {
        let children = children::of(family.context, family.name);
        self.digests = [std::mem::take(&mut self.digests[1]), Digests::new()];
        let mut slots = Vec::new();
        for member in placed {
            let child = children.get(&member.name);
            let given = match child {
                Some((_, summary)) if summary.meta.deleting => Ok(family.compare_leaver(summary)),
                _ => family.compare(member, child.map(|(_, summary)| &**summary), &mut self.digests),
            };
            slots.push(Slot {
                cluster: member.name.clone(),
                placed: true,
                wave: waves::place_of(family.spec, member),
                flaw: given.as_ref().err().map(ToString::to_string),
                partner: None,
                child: child.map(|(name, summary)| family.describe(name, summary, given.unwrap_or(Given::Other))),
            });
        }
        for (cluster, (name, summary)) in
            children.iter().filter(|(cluster, _)| placed.iter().all(|member| member.name != **cluster))
        {
            let child = Some(family.describe(name, summary, family.compare_leaver(summary)));
            slots.push(Slot { cluster: cluster.clone(), child, ..Slot::default() });
        }
        slots.sort_by(|a, b| a.cluster.cmp(&b.cluster));
        (children, slots)
    }

    /// Marks the clusters that are moving from or to another fleet.
    async fn hand_over(&self, family: &Family<'_>, children: &Children, slots: &mut [Slot]) -> Result<()> {
        let context = &self.ledger.store.context;
        let handover =
            Handover { context, registers: &self.registers, trigger: &self.view.trigger, fleet: family.name };
        let has_gap = slots.iter().any(|slot| slot.child.is_none());
        let arrivals = if has_gap { handover.arrivals(&family.spec.template) } else { Vec::new() };
        for slot in slots {
            slot.partner = match children.get(&slot.cluster) {
                None => arrivals.iter().find(|(cluster, _)| *cluster == slot.cluster).map(|(_, fleet)| fleet.clone()),
                Some((name, child)) if !slot.placed && !child.meta.deleting => {
                    handover.offer(name, child, &self.registers.member(&slot.cluster)).await?
                }
                Some(_) => None,
            };
        }
        Ok(())
    }

    /// Only a release that is being rolled out advances.
    fn survey(&self, record: &mut FleetRecord, waves: &[waves::Wave], slots: &[Slot], pace: Pace) -> Vec<Stage> {
        let clock = Clock { now: Timestamp::now(), watched_since: self.watched_since };
        let is_good =
            pace == Pace::Pinned || record.history.first().is_some_and(|past| past.outcome == Outcome::Applied);
        let mut advance = record.progress.clone();
        let stages = waves::survey(waves, slots, &mut advance, is_good, clock);
        match pace {
            Pace::Stopped => record.progress.failed.extend(advance.failed),
            Pace::Pinned => record.progress.failed = advance.failed,
            _ => {
                if waves::is_through(waves, &stages, &advance) {
                    record.history[0].outcome = Outcome::Applied;
                }
                record.progress = advance;
            }
        }
        stages
    }

    /// Returns how long the write is put off, if it is.
    async fn report(&mut self, meta: &Meta, status: FleetStatus, old: &FleetStatus) -> Result<Option<Duration>> {
        let name = &self.ledger.store.fleet;
        self.gauges.show(name, &status);
        let is_same_spec = old.observed_generation == meta.generation;
        if status == *old {
            return Ok(None);
        }
        let pause = PAUSE_FOR_EACH_CLUSTER * status.clusters.len() as u32;
        let left = self.reported.and_then(|at| pause.checked_sub(at.elapsed()));
        if left.is_some() && is_same_spec && status.phase == old.phase {
            return Ok(left);
        }
        self.registers.fleets.set_status(name, meta, &status).await?;
        self.reported = Some(Instant::now());
        Ok(None)
    }
}
