//! Keeping a connection to each MemberCluster. Nothing is polled: a failed watch or request prompts a probe.

mod credentials;
mod link;

pub use link::connect;

use super::watches;
use crate::{
    api::{MemberCluster, MemberSpec, MemberStatus, Reason, SecretKey},
    cluster::WatchCache,
    context::{Context, MemberState},
    crd::scratch,
    fleet::tokens,
    manifest::Digest,
    problem::{Problem, Result, some_of},
    resources::{self, Cached, Finalizer, KStatus, Meta, ResourceCache},
    runtime::{
        backoff::Backoff,
        shard::Shard,
        subscriptions::{Topic, Trigger},
        workers::{self, Next, Wakeups, Worker, timer_towards},
    },
    telemetry::{Series, metrics::METRICS},
};
use credentials::{Credentials, Token};
use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use link::{Break, Link};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

/// The least time between two tries to renew a token that fail, and between two uses of its spare. A second hub that was
/// restored from this one's backup would otherwise take turns with it at revoking the other's token, as fast as they can.
const TOKEN_PAUSE: Duration = Duration::from_secs(60);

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
        inputs: Digest::default(),
        link: None,
        token: Token::default(),
        revoked_before: None,
        token_trouble: None,
        recovered: None,
        secrets: None,
        backoff: Backoff::default(),
        ready: Series::default(),
        expiry: Series::default(),
    })
}

/// Keeps one member connected.
struct Connector {
    context: Arc<Context>,
    members: Arc<ResourceCache<MemberCluster>>,
    shard: Shard,
    name: String,
    trigger: Arc<Trigger>,
    /// The spec and the version of the Secret that `link` and `token` are from.
    inputs: Digest,
    link: Option<Link>,
    token: Token,
    /// The anchor of the token whose forerunners are known to be revoked.
    revoked_before: Option<String>,
    /// Why the token could not be renewed, or an old one revoked, and when.
    token_trouble: Option<(Problem, Instant)>,
    /// When the spare was last used.
    recovered: Option<Instant>,
    /// Of the kubeconfig's namespace, unless that is Windlass's own.
    secrets: Option<Arc<WatchCache<u64>>>,
    backoff: Backoff,
    ready: Series,
    expiry: Series,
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
        let is_mine = self.shard.has(&meta.labels);
        let connected = self.keep_link(&member.spec, is_mine).await;
        let token_timer = if is_mine { self.keep_token(&member.spec).await } else { None };
        let reported = if is_mine { self.report(meta, member, &connected).await } else { Ok(()) };
        // Only a new Secret mends a bad one, and that is watched.
        let lasting = connected.as_ref().is_err_and(|problem| {
            problem.reason == Reason::InvalidKubeconfig
                || self.secrets().get(&member.spec.kubeconfig_secret.name).is_none()
        });
        if reported.is_ok() && (connected.is_ok() || lasting) {
            self.backoff.reset();
            return token_timer.map_or(Next::Rest, Next::After);
        }
        Next::After(self.backoff.next(Duration::from_millis(250), Duration::from_secs(10)))
    }

    fn secrets(&self) -> &WatchCache<u64> {
        self.secrets.as_deref().unwrap_or(&self.context.secrets)
    }

    async fn keep_link(&mut self, spec: &MemberSpec, is_mine: bool) -> Result<String> {
        let (context, SecretKey { name, namespace, .. }) = (&self.context.clone(), &spec.kubeconfig_secret);
        let namespace = namespace.as_deref().filter(|namespace| *namespace != context.settings.namespace);
        let topic = Topic::Secret(namespace.map_or(name.clone(), |namespace| format!("{namespace}/{name}")));
        self.secrets = namespace.map(|namespace| context.secrets_in(namespace));
        self.secrets().listed().await.map_err(Problem::unavailable)?;
        context.subscriptions.subscribe(topic, &self.trigger);
        let (troubled, inputs) = (self.trigger.take_stale(), Digest::of(&(spec, self.secrets().get(name))));
        let is_same = std::mem::replace(&mut self.inputs, inputs) == inputs;
        let outcome = match self.link.take() {
            Some(link) if is_same && !troubled => Ok(link),
            // Its Secret is only read again if the member refuses the token.
            Some(link) if is_same => match link.probe_again().await {
                Ok(link) => Ok(link),
                Err(Break::Other(problem)) => Err(problem),
                Err(Break::Unauthorized) => self.relink(spec, None, is_mine).await,
            },
            link => self.relink(spec, link, is_mine).await,
        };
        let link = outcome
            .inspect_err(|problem| context.set_member(&self.name, Some(MemberState::Unreachable(problem.clone()))))?;
        // Only now, or each failed probe would prompt the next at once.
        context.subscriptions.subscribe(Topic::Trouble(self.name.clone()), &self.trigger);
        Ok(self.link.insert(link).version.clone())
    }

    /// Reads the Secret, and goes on with `link` if that still fits.
    async fn relink(&mut self, spec: &MemberSpec, link: Option<Link>, is_mine: bool) -> Result<Link> {
        let (context, name) = (&self.context, &self.name);
        let credentials = Credentials::read(context, name, spec).await;
        (self.token, self.token_trouble) = (credentials.as_ref().map(Credentials::token).unwrap_or_default(), None);
        let credentials = credentials?;
        let opened = match link.and_then(|link| link.take_over(&credentials)) {
            Some(link) => link.probe_again().await,
            None => {
                let opened = Link::open(context, name, &credentials).await;
                if let Ok(link) = &opened {
                    if let Err(problem) = scratch::sweep(&link.cluster, &context.settings.actor).await {
                        tracing::warn!(member = name, %problem, "cannot remove leftover scratch CRDs");
                    }
                    context.set_member(name, Some(MemberState::Connected(link.cluster.clone())));
                }
                opened
            }
        };
        let has_spare = is_mine && self.token.renew_at.is_some() && self.token.spare.anchor.is_some();
        match opened {
            Ok(link) => Ok(link),
            Err(Break::Other(problem)) => Err(problem),
            Err(Break::Unauthorized) if has_spare && self.recovered.is_none_or(|last| last.elapsed() > TOKEN_PAUSE) => {
                let failed = |problem| {
                    Problem::new(
                        Reason::ClusterUnreachable,
                        format!("its token is refused, and cannot be renewed: {problem}"),
                    )
                };
                if !credentials.recover().await.map_err(failed)? {
                    return Err(credentials.refusal());
                }
                tracing::warn!(member = name, "its token had been revoked, so the spare was used");
                self.recovered = Some(Instant::now());
                Err(Problem::new(Reason::ClusterUnreachable, "its token had been revoked; connecting with a new one"))
            }
            Err(Break::Unauthorized) => Err(credentials.refusal()),
        }
    }

    /// Renews the token when that is due, and revokes the ones before it. Returns when to look again.
    async fn keep_token(&mut self, spec: &MemberSpec) -> Option<Duration> {
        let (Token { claims, spare, renew_at }, client) = (&self.token, &self.link.as_ref()?.client);
        let (renew_at, now) = ((*renew_at)?, Timestamp::now());
        if let Some(pause) = self.token_trouble.as_ref().and_then(|(_, since)| TOKEN_PAUSE.checked_sub(since.elapsed()))
        {
            return Some(pause);
        }
        // A token that cannot be revoked must not keep the next from being issued.
        let mut revoked = Ok(());
        if claims.anchor.is_some() && self.revoked_before != claims.anchor {
            let outcome = tokens::revoke_older(client, &self.name, claims, spare).await;
            revoked = outcome.map_err(|error| Problem::from(error).about("its former token cannot be revoked"));
            self.revoked_before = claims.anchor.clone().filter(|_| revoked.is_ok());
        }
        let renewed = async {
            if renew_at > now {
                return Ok(());
            }
            let credentials = Credentials::read(&self.context, &self.name, spec).await?;
            // The watch may have yet to tell of the last renewal.
            if credentials.token().renew_at.is_some_and(|due| due <= now) {
                credentials.renew(client).await.map_err(|problem| problem.about("its token cannot be renewed"))?;
            }
            Ok::<_, Problem>(())
        };
        let failure = renewed.await.and(revoked).err().inspect(|problem| tracing::warn!(member = self.name, %problem));
        self.token_trouble = failure.map(|problem| (problem, Instant::now()));
        Some(if renew_at > now && self.token_trouble.is_none() { timer_towards(renew_at, now) } else { TOKEN_PAUSE })
    }

    async fn report(&mut self, meta: &Meta, member: &MemberCluster, connected: &Result<String>) -> Result<()> {
        let client = &self.context.client;
        let crds = self.link.as_ref().map(|link| link.cluster.crds.monitor());
        let secrets = self.secrets().monitor().clone();
        let monitors = [self.members.monitor(), &secrets].into_iter().chain(crds);
        let (mut standing, mut state) = match connected {
            Ok(_) => match watches::failure(monitors, &self.trigger) {
                Some(failure) => (KStatus::Reconciling, Problem::new(Reason::ClusterUnreachable, failure.message)),
                None => {
                    let trouble =
                        self.token_trouble.as_ref().map(|(problem, _)| format!("; {problem}")).unwrap_or_default();
                    (KStatus::Ready, Problem::new(Reason::Connected, format!("its API server answers{trouble}")))
                }
            },
            Err(problem) if problem.reason == Reason::InvalidKubeconfig => (KStatus::Stalled, problem.clone()),
            Err(problem) => (KStatus::Reconciling, problem.clone()),
        };
        self.ready.show(&METRICS.member_ready, &[&self.name], (standing == KStatus::Ready).into());
        match self.token.claims.expires {
            Some(end) => self.expiry.show(&METRICS.member_token_expiry, &[&self.name], end.as_second()),
            None => self.expiry = Series::default(),
        }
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
            token_expires_at: self.token.claims.expires.map(Time),
            conditions: resources::conditions(standing, &state, meta.generation, &old.conditions),
        };
        if status != old {
            self.members.set_status(&self.name, meta, &status).await?;
        }
        Ok(())
    }
}
