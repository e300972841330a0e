//! The running controller: when to act, and how to report.

mod decision;
mod events;
pub mod leader;
mod publish;
mod reconcile;
mod status;

use crate::{
    catalog::{self, Loader},
    cluster::Fence,
    fleet::{self, Connector, Parent},
    install::scratch,
    own::Roster,
    problem::Result,
    shard::Shard,
    signal::Topic,
    workers,
    world::{Settings, World},
};
use reconcile::Reconciler;
use std::{sync::Arc, time::Duration};
use tokio::sync::mpsc;

/// Looks after the shard's resources. It only returns if it cannot start.
pub async fn run(config: kube::Config, settings: Settings, shard: Shard, fence: Arc<Fence>) -> Result<()> {
    let (doorbell, rings) = mpsc::unbounded_channel();
    let world =
        Arc::new(World::start(config, settings, fence, move |name, stale| drop(doorbell.send((name.into(), stale))))?);
    let (client, hub) = (&world.home.client, world.hub.clone());
    let (members, member_rings) = Roster::start(client, move || hub.publish(&Topic::Members));
    let (fleets, fleet_rings) = Roster::start(client, || {});
    let (catalogs, catalog_rings) = Roster::start(client, || {});
    let listed = || async {
        world.listed().await?;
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
    while let Err(error) = scratch::sweep(&world.home, &world.settings.actor).await {
        tracing::warn!(%error, "cannot remove leftover scratch CRDs");
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    fleet::announce(&world, &members);
    catalog::announce(&world, &catalogs);
    tracing::info!("started");
    tokio::join!(
        workers::run(rings, |name, signal| Reconciler::new(world.clone(), shard.clone(), name, signal)),
        workers::run(fleet_rings, |name, signal| Parent::new(
            world.clone(),
            fleets.clone(),
            members.clone(),
            shard.clone(),
            name,
            signal
        )),
        workers::run(member_rings, |name, signal| Connector::new(
            world.clone(),
            members.clone(),
            shard.clone(),
            name,
            signal
        )),
        workers::run(catalog_rings, |name, signal| Loader::new(
            world.clone(),
            catalogs.clone(),
            shard.clone(),
            name,
            signal
        )),
    );
    Ok(())
}
