//! Keeping a connection to each MemberCluster. Nothing is polled: a failed watch or request prompts a probe.

use crate::{
    api::{MemberCluster, MemberSpec, MemberStatus, Reason},
    backoff::Backoff,
    cluster::{Client, Cluster, Detail, Path},
    install::scratch,
    manifest::{Digest, Json},
    own::{self, Listed, Meta, Roster, Standing},
    problem::{Problem, Result, some_of},
    shard::Shard,
    signal::{Signal, Topic},
    workers::{Next, Worker},
    world::World,
};
use futures::{FutureExt, future::BoxFuture};
use std::{sync::Arc, time::Duration};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Connects to a member, and returns it with its Kubernetes version.
pub async fn connect(world: &World, name: &str, spec: &MemberSpec) -> Result<(Arc<Cluster>, String)> {
    let config = world.fetcher.kubeconfig(&spec.kubeconfig_secret).await?;
    let (hub, trouble) = (world.hub.clone(), Topic::Trouble(name.into()));
    let client = Client::for_member(config, world.fence.clone(), move || hub.publish(&trouble)).map_err(|error| {
        Problem::new(Reason::InvalidKubeconfig, format!("Secret {}: {error}", spec.kubeconfig_secret.name))
    })?;
    let version = probe(&client).await?;
    let cluster = Arc::new(Cluster::new(Some(name.into()), client, world.hub.clone()));
    let listed = tokio::time::timeout(6 * PROBE_TIMEOUT, cluster.crds.listed())
        .await
        .unwrap_or(Err("listing CRDs timed out".into()));
    listed.map_err(|error| Problem::new(Reason::ClusterUnreachable, error))?;
    Ok((cluster, version))
}

async fn probe(client: &Client) -> Result<String> {
    let answer = tokio::time::timeout(PROBE_TIMEOUT, client.get(&Path::fixed("/version"), Detail::Full)).await;
    let unreachable = |why: String| Problem::new(Reason::ClusterUnreachable, why);
    let version = answer
        .map_err(|_| unreachable("its API server does not answer".into()))?
        .map_err(|error| unreachable(error.to_string()))?;
    Ok(version.unwrap_or_default()["gitVersion"].text().to_owned())
}

/// Tells installations which members to wait for, before the first of them reports one missing.
pub fn announce(world: &World, roster: &Roster<MemberCluster>) {
    roster.names(|_| true).for_each(|name| world.set_member(&name, Some(Err(Problem::waiting("connecting")))));
}

/// Keeps one member connected.
pub struct Connector {
    world: Arc<World>,
    roster: Arc<Roster<MemberCluster>>,
    shard: Shard,
    name: String,
    signal: Arc<Signal>,
    link: Option<Link>,
    backoff: Backoff,
}

struct Link {
    /// The spec and Secret that it was made from.
    inputs: Digest,
    cluster: Arc<Cluster>,
    version: String,
}

impl Worker for Connector {
    fn pass(&mut self) -> BoxFuture<'_, Next> {
        self.reconcile().boxed()
    }
}

impl Connector {
    pub fn new(
        world: Arc<World>,
        roster: Arc<Roster<MemberCluster>>,
        shard: Shard,
        name: String,
        signal: Arc<Signal>,
    ) -> Self {
        Self { world, roster, shard, name, signal, link: None, backoff: Backoff::default() }
    }

    async fn reconcile(&mut self) -> Next {
        let listed = self.roster.get(&self.name);
        let Some(Listed { meta, object: Some(member) }) = listed.as_deref() else {
            self.world.set_member(&self.name, None);
            return Next::Stop;
        };
        let connected = self.keep_link(&member.spec).await;
        let reported = if self.shard.has(&meta.labels) { self.report(meta, member, &connected).await } else { Ok(()) };
        // Only a new Secret mends a bad one, and that is watched.
        let lasting = connected.as_ref().is_err_and(|problem| {
            problem.reason == Reason::InvalidKubeconfig
                || self.world.secrets.get(&member.spec.kubeconfig_secret.name).is_none()
        });
        if reported.is_ok() && (connected.is_ok() || lasting) {
            self.backoff.reset();
            return Next::Rest;
        }
        Next::After(self.backoff.next(Duration::from_millis(250), Duration::from_secs(10)))
    }

    async fn keep_link(&mut self, spec: &MemberSpec) -> Result<String> {
        let world = &self.world;
        world.hub.follow(Topic::Secret(spec.kubeconfig_secret.name.clone()), &self.signal);
        let troubled = self.signal.take_stale();
        let inputs = Digest::of(&(spec, world.secrets.get(&spec.kubeconfig_secret.name)));
        let outcome = match self.link.take().filter(|link| link.inputs == inputs) {
            Some(link) if troubled => probe(&link.cluster.client).await.map(|version| Link { version, ..link }),
            Some(link) => Ok(link),
            None => match connect(world, &self.name, spec).await {
                Ok((cluster, version)) => {
                    let _ = scratch::sweep(&cluster, &world.settings.actor).await;
                    world.set_member(&self.name, Some(Ok(cluster.clone())));
                    Ok(Link { inputs, cluster, version })
                }
                Err(problem) => Err(problem),
            },
        };
        let link = outcome.inspect_err(|problem| world.set_member(&self.name, Some(Err(problem.clone()))))?;
        // Only now, or each failed probe would prompt the next at once.
        world.hub.follow(Topic::Trouble(self.name.clone()), &self.signal);
        Ok(self.link.insert(link).version.clone())
    }

    async fn report(&self, meta: &Meta, member: &MemberCluster, connected: &Result<String>) -> Result<()> {
        let client = &self.world.home.client;
        let (mut standing, mut state) = match connected {
            Ok(_) => (Standing::Ready, Problem::new(Reason::Connected, "its API server answers")),
            Err(problem) if problem.reason == Reason::InvalidKubeconfig => (Standing::Stalled, problem.clone()),
            Err(problem) => (Standing::Reconciling, problem.clone()),
        };
        if meta.deleting {
            self.world.hub.follow(Topic::Dependencies, &self.signal);
            let users = self.world.installations.select(|summary| summary.spec.cluster.as_ref() == Some(&self.name));
            if users.is_empty() || own::is_being_removed::<MemberCluster>(client).await? {
                return if meta.finalized() {
                    own::set_finalizer::<MemberCluster>(client, &self.name, meta, false).await.map(drop)
                } else {
                    Ok(())
                };
            }
            let names = some_of(users.iter().map(|(name, _)| name), 10, ", ");
            (standing, state) = (
                Standing::Reconciling,
                Problem::new(Reason::DependentsRemain, format!("waiting for its installations to be deleted: {names}")),
            );
        } else if !meta.finalized() {
            own::set_finalizer::<MemberCluster>(client, &self.name, meta, true).await?;
        }
        let old = member.status.clone().unwrap_or_default();
        let status = MemberStatus {
            observed_generation: meta.generation,
            kubernetes_version: connected.clone().ok().or(old.kubernetes_version.clone()),
            conditions: own::conditions(standing, &state, meta.generation, &old.conditions),
        };
        if status != old {
            self.roster.set_status(&self.name, meta, &status).await?;
        }
        Ok(())
    }
}
