//! The running controller: when to act, and how to report.

pub mod catalog;
pub mod fleet;
mod installation;
mod janitor;
pub mod leader;
pub mod member;
pub mod shards;
mod watches;

use crate::{
    cluster::Fence,
    context::{Context, Settings},
    crd::scratch,
    problem::Result,
    resources::ResourceCache,
    runtime::{shard::Shard, subscriptions::Topic, workers},
};
use fleet::Registers;
use futures::future::OptionFuture;
use std::{sync::Arc, time::Duration};
use tokio::sync::mpsc;
use watches::OwnKinds;

/// Looks after the shard's resources. It only returns if it cannot start.
pub async fn run(
    config: kube::Config,
    settings: Settings,
    shard: Shard,
    election: leader::Election,
    fence: Arc<Fence>,
) -> Result<()> {
    let (waker, wakeups) = mpsc::unbounded_channel();
    let context = Context::start(config, settings, fence, move |name, stale| drop(waker.send((name.into(), stale))))?;
    let (client, subscriptions) = (&context.client, context.subscriptions.clone());
    let (members, member_wakeups) = ResourceCache::start(client, move || subscriptions.publish(&Topic::Members));
    let subscriptions = context.subscriptions.clone();
    let (fleets, fleet_wakeups) = ResourceCache::start(client, move || subscriptions.publish(&Topic::Fleets));
    let (catalogs, catalog_wakeups) = ResourceCache::start(client, || {});
    let listed = || async {
        context.listed().await?;
        members.listed().await?;
        fleets.listed().await?;
        catalogs.listed().await
    };
    while let Err(error) = listed().await {
        tracing::warn!(
            error,
            "waiting for the API server; if Windlass's CRDs are missing, `windlass crds` prints them"
        );
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    while let Err(error) = scratch::sweep(&context.home, &context.settings.actor).await {
        tracing::warn!(%error, "cannot remove leftover scratch CRDs");
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    let is_mine = |name: &str| context.installations.get(name).is_some_and(|summary| shard.has(&summary.meta.labels));
    if let Err(problem) = context.store.sweep(is_mine).await {
        tracing::warn!(%problem, "cannot remove the revisions that a crash has left");
    }
    let connecting = member::start(&context, &members, &shard, member_wakeups);
    let loading = catalog::start(&context, &catalogs, &shard, catalog_wakeups);
    let own_kinds = OwnKinds {
        members: members.monitor().clone(),
        fleets: fleets.monitor().clone(),
        catalogs: catalogs.monitor().clone(),
    };
    let installation =
        |name, trigger| installation::Reconciler::new(context.clone(), own_kinds.clone(), shard.clone(), name, trigger);
    let registers = Registers { fleets: fleets.clone(), members: members.clone() };
    let fleet =
        |name, trigger| fleet::FleetReconciler::new(context.clone(), registers.clone(), shard.clone(), name, trigger);
    let visit_all = |visit: &mut dyn FnMut(&str, &str, &shards::Labels)| {
        for (name, summary) in context.installations.select(|_| true) {
            visit("installation", &name, &summary.meta.labels);
        }
        fleets.visit_labels(|name, labels| visit("fleet", name, labels));
        members.visit_labels(|name, labels| visit("member", name, labels));
        catalogs.visit_labels(|name, labels| visit("catalog", name, labels));
    };
    // A process that takes everything leaves nothing untaken, and any shard beside it tells of the overlap.
    let is_one_of_several = election == leader::Election::ByLease && !shard.0.selects_all();
    tracing::info!("started");
    tokio::join!(
        OptionFuture::from(is_one_of_several.then(|| shards::report(client, visit_all))),
        janitor::run(&context),
        workers::run(wakeups, installation),
        workers::run(fleet_wakeups, fleet),
        connecting,
        loading,
        fleets.report_undecodable(&shard),
        members.report_undecodable(&shard),
        catalogs.report_undecodable(&shard),
    );
    Ok(())
}
