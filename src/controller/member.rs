//! Keeping a connection to each MemberCluster. Nothing is polled: a failed watch or request prompts a probe.

use super::watches;
use crate::{
    api::{MemberCluster, MemberSpec, MemberStatus, Reason, SecretKey},
    cluster::{Client, Cluster, WatchCache},
    context::{Context, MemberState},
    crd::scratch,
    manifest::Digest,
    problem::{Problem, Result, some_of},
    resources::{self, Cached, Finalizer, KStatus, Meta, ResourceCache},
    runtime::{
        backoff::Backoff,
        shard::Shard,
        subscriptions::{Topic, Trigger},
        workers::{self, Next, Wakeups, Worker},
    },
    telemetry::{Series, metrics::METRICS},
};
use futures::{FutureExt, future::BoxFuture};
use std::{sync::Arc, time::Duration};
use tokio::time::timeout;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Connects to a member.
pub async fn connect(context: &Context, name: &str, spec: &MemberSpec) -> Result<Link> {
    let config = context.fetcher.kubeconfig(&spec.kubeconfig_secret).await?;
    let (subscriptions, trouble) = (context.subscriptions.clone(), Topic::Trouble(name.into()));
    let client = Client::new(config, context.fence.clone(), Some(Arc::new(move || subscriptions.publish(&trouble))));
    let secret = &spec.kubeconfig_secret.name;
    let client =
        client.map_err(|error| Problem::new(Reason::InvalidKubeconfig, format!("Secret {secret}: {error}")))?;
    let version = probe(&client).await?;
    let cluster = Cluster::connect(name, client.clone(), context.subscriptions.clone()).await;
    let cluster = Arc::new(cluster.map_err(unreachable)?);
    let listed = timeout(6 * PROBE_TIMEOUT, cluster.crds.listed()).await;
    listed.unwrap_or(Err("listing CRDs timed out".into())).map_err(unreachable)?;
    Ok(Link { inputs: Digest::default(), client, cluster, version })
}

fn unreachable(why: impl ToString) -> Problem {
    Problem::new(Reason::ClusterUnreachable, why.to_string())
}

/// After trouble, the same address may lead to a cluster that has been built anew.
async fn probe_again(link: Link) -> Result<Link> {
    let version = probe(&link.client).await?;
    match link.cluster.is_unchanged().await.map_err(unreachable)? {
        true => Ok(Link { version, ..link }),
        false => Err(unreachable("its address now leads to another cluster; connecting anew")),
    }
}

async fn probe(client: &Client) -> Result<String> {
    let answer = timeout(PROBE_TIMEOUT, client.probe()).await;
    answer.map_err(|_| unreachable("its API server does not answer"))?.map_err(unreachable)
}

/// Tells installations at once which members to wait for, before the first of them reports one missing.
pub fn start(
    context: &Arc<Context>,
    members: &Arc<ResourceCache<MemberCluster>>,
    shard: &Shard,
    wakeups: Wakeups,
) -> impl Future {
    members.names(|_| true).for_each(|name| context.set_member(&name, Some(MemberState::Connecting)));
    workers::run(wakeups, |name, trigger| Connector {
        context: context.clone(),
        members: members.clone(),
        shard: shard.clone(),
        name,
        trigger,
        link: None,
        secrets: None,
        backoff: Backoff::default(),
        ready: Series::default(),
    })
}

/// Keeps one member connected.
struct Connector {
    context: Arc<Context>,
    members: Arc<ResourceCache<MemberCluster>>,
    shard: Shard,
    name: String,
    trigger: Arc<Trigger>,
    link: Option<Link>,
    /// Of the kubeconfig's namespace, unless that is Windlass's own.
    secrets: Option<Arc<WatchCache<u64>>>,
    backoff: Backoff,
    ready: Series,
}

pub struct Link {
    /// The spec and Secret that it was made from.
    inputs: Digest,
    client: Client,
    pub cluster: Arc<Cluster>,
    version: String,
}

impl Worker for Connector {
    fn pass(&mut self) -> BoxFuture<'_, Next> {
        self.reconcile().boxed()
    }
}

impl Connector {
    async fn reconcile(&mut self) -> Next {
        let cached = self.members.get(&self.name);
        let Some(Cached { meta, object: Ok(member) }) = cached.as_deref() else {
            let unreadable = Problem::invalid("it cannot be read; its status says why");
            self.context.set_member(&self.name, cached.map(|_| MemberState::Unreachable(unreadable)));
            return Next::Stop;
        };
        let connected = self.keep_link(&member.spec).await;
        let reported = if self.shard.has(&meta.labels) { self.report(meta, member, &connected).await } else { Ok(()) };
        // Only a new Secret mends a bad one, and that is watched.
        let lasting = connected.as_ref().is_err_and(|problem| {
            problem.reason == Reason::InvalidKubeconfig
                || self.secrets().get(&member.spec.kubeconfig_secret.name).is_none()
        });
        if reported.is_ok() && (connected.is_ok() || lasting) {
            self.backoff.reset();
            return Next::Rest;
        }
        Next::After(self.backoff.next(Duration::from_millis(250), Duration::from_secs(10)))
    }

    fn secrets(&self) -> &WatchCache<u64> {
        self.secrets.as_deref().unwrap_or(&self.context.secrets)
    }

    async fn keep_link(&mut self, spec: &MemberSpec) -> Result<String> {
        let (context, SecretKey { name, namespace, .. }) = (&self.context, &spec.kubeconfig_secret);
        let namespace = namespace.as_deref().filter(|namespace| *namespace != context.settings.namespace);
        let topic = Topic::Secret(namespace.map_or(name.clone(), |namespace| format!("{namespace}/{name}")));
        self.secrets = namespace.map(|namespace| context.secrets_in(namespace));
        self.secrets().listed().await.map_err(Problem::unavailable)?;
        context.subscriptions.subscribe(topic, &self.trigger);
        let troubled = self.trigger.take_stale();
        let inputs = Digest::of(&(spec, self.secrets().get(name)));
        let outcome = match self.link.take().filter(|link| link.inputs == inputs) {
            Some(link) if troubled => probe_again(link).await,
            Some(link) => Ok(link),
            None => match connect(context, &self.name, spec).await {
                Ok(link) => {
                    if let Err(problem) = scratch::sweep(&link.cluster, &context.settings.actor).await {
                        tracing::warn!(member = self.name, %problem, "cannot remove leftover scratch CRDs");
                    }
                    context.set_member(&self.name, Some(MemberState::Connected(link.cluster.clone())));
                    Ok(Link { inputs, ..link })
                }
                Err(problem) => Err(problem),
            },
        };
        let link = outcome
            .inspect_err(|problem| context.set_member(&self.name, Some(MemberState::Unreachable(problem.clone()))))?;
        // Only now, or each failed probe would prompt the next at once.
        context.subscriptions.subscribe(Topic::Trouble(self.name.clone()), &self.trigger);
        Ok(self.link.insert(link).version.clone())
    }

    async fn report(&mut self, meta: &Meta, member: &MemberCluster, connected: &Result<String>) -> Result<()> {
        let client = &self.context.client;
        let crds = self.link.as_ref().map(|link| link.cluster.crds.monitor());
        let secrets = self.secrets().monitor().clone();
        let monitors = [self.members.monitor(), &secrets].into_iter().chain(crds);
        let (mut standing, mut state) = match connected {
            Ok(_) => match watches::failure(monitors, &self.trigger) {
                Some(failure) => (KStatus::Reconciling, Problem::new(Reason::ClusterUnreachable, failure.message)),
                None => (KStatus::Ready, Problem::new(Reason::Connected, "its API server answers")),
            },
            Err(problem) if problem.reason == Reason::InvalidKubeconfig => (KStatus::Stalled, problem.clone()),
            Err(problem) => (KStatus::Reconciling, problem.clone()),
        };
        self.ready.show(&METRICS.member_ready, &[&self.name], (standing == KStatus::Ready).into());
        if meta.deleting {
            self.context.subscriptions.subscribe(Topic::Dependencies, &self.trigger);
            let users = self.context.installations.select(|summary| summary.spec.cluster.as_ref() == Some(&self.name));
            if users.is_empty() || resources::is_being_removed::<MemberCluster>(client).await? {
                if meta.finalized() {
                    resources::set_finalizer::<MemberCluster>(client, &self.name, meta, Finalizer::Absent).await?;
                }
                return Ok(());
            }
            let names = some_of(users.iter().map(|(name, _)| name), 10, ", ");
            standing = KStatus::Reconciling;
            state =
                Problem::new(Reason::DependentsRemain, format!("waiting for its installations to be deleted: {names}"));
        } else if !meta.finalized() {
            resources::set_finalizer::<MemberCluster>(client, &self.name, meta, Finalizer::Present).await?;
        }
        let old = member.status.clone().unwrap_or_default();
        let status = MemberStatus {
            observed_generation: meta.generation,
            kubernetes_version: connected.clone().ok().or(old.kubernetes_version.clone()),
            conditions: resources::conditions(standing, &state, meta.generation, &old.conditions),
        };
        if status != old {
            self.members.set_status(&self.name, meta, &status).await?;
        }
        Ok(())
    }
}
