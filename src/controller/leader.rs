//! Leader election by Lease.
//!
//! Each renewal opens the fence for two thirds of the Lease's duration, and each write checks the fence just before it
//! is sent. A process that was frozen or cut off therefore stops writing before a standby starts. The last third is for
//! requests on their way. A leader that loses the Lease exits with status 1.

use crate::{
    api::{Reason, names},
    cluster::{Error, ErrorKind, Fence},
    problem::{Problem, Result},
    runtime::shard::Shard,
    telemetry::metrics::METRICS,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{Api, ResourceExt, api::PostParams};
use std::time::{Duration, Instant};

/// How long a shutdown waits for writes under way, and then for the release of the Lease.
const GRACE: Duration = Duration::from_secs(5);

/// How far one machine's clock may be from another's.
const SKEW: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Election {
    ByLease,
    /// This is the only process, and needs no Lease.
    Unopposed,
}

pub struct Elector {
    /// On a client of its own, which neither queues behind installations nor is fenced.
    pub leases: Api<Lease>,
    pub lease: String,
    /// The other shards read it from the Lease.
    pub shard: Shard,
    pub identity: String,
    pub duration: Duration,
}

impl Elector {
    /// Waits until this process leads, and does `work` for as long as it does. `on_contact` is called once the API
    /// server answers.
    pub async fn lead(
        &self,
        election: Election,
        fence: &Fence,
        on_contact: impl Fn(),
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        if election == Election::Unopposed {
            self.await_api_server().await;
            on_contact();
            METRICS.leader.set(1);
            return work.await;
        }
        let until = self.acquire(on_contact).await;
        fence.open_until(until);
        tracing::info!(lease = self.lease, identity = self.identity, "leading");
        METRICS.leader.set(1);
        tokio::select! {
            outcome = work => outcome,
            () = self.keep_renewing(fence, until) => {
                Err(Problem::new(Reason::ClusterUnreachable, "the Lease is lost, so this process ends"))
            }
        }
    }

    pub async fn step_down(&self, election: Election, fence: &Fence) {
        METRICS.leader.set(0);
        // If a write is still on its way, the standby must wait for the Lease to expire.
        let drained = tokio::time::timeout(GRACE, fence.close()).await.is_ok();
        if drained
            && election == Election::ByLease
            && !matches!(tokio::time::timeout(GRACE, self.release()).await, Ok(Ok(())))
        {
            tracing::warn!("the Lease could not be released, and is left to expire");
        }
    }

    async fn await_api_server(&self) {
        while let Err(error) = self.leases.clone().into_client().apiserver_version().await.map_err(Error::from) {
            tracing::warn!(%error, "waiting for the API server");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Writes end after two thirds of the Lease. The last third is for those already on their way.
    fn trusted(&self) -> Duration {
        self.duration * 2 / 3
    }

    /// Waits until this process leads, and returns until when it may write. `on_contact` is called whenever the API
    /// server answers.
    async fn acquire(&self, on_contact: impl Fn()) -> Instant {
        // Expiry is timed on this machine's clock, from when the Lease was last seen to change.
        let mut observed = (None, Instant::now());
        let mut complained = false;
        loop {
            let started = Instant::now();
            let attempt = async {
                let lease = self.leases.get_opt(&self.lease).await?;
                on_contact();
                let spec = lease.as_ref().and_then(|lease| lease.spec.clone());
                let seconds = spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0);
                if spec != observed.0 {
                    observed = (spec, Instant::now());
                }
                let expired = observed.1.elapsed() > Duration::from_secs(seconds.unsigned_abs().into());
                let free = ["", &self.identity].contains(&lease.as_ref().map_or("", holder)) || expired;
                if free { self.write(lease, &self.identity).await.map(|_| true) } else { Ok(false) }
            };
            match tokio::time::timeout(self.trusted() / 2, attempt).await {
                Ok(Ok(true)) => return started + self.trusted(),
                Ok(Err(error)) if error.kind() != ErrorKind::Conflict && !std::mem::replace(&mut complained, true) => {
                    tracing::warn!(%error, "cannot take the Lease; retrying")
                }
                _ => {}
            }
            tokio::time::sleep(self.duration / 15).await;
        }
    }

    /// Renews the Lease and keeps the fence open. Returns when this process no longer leads.
    async fn keep_renewing(&self, fence: &Fence, mut until: Instant) {
        let (mut known, mut pause) = (None, self.duration / 5);
        loop {
            let renewal = async {
                tokio::time::sleep(pause).await;
                let started = Instant::now();
                let lease = match known.take() {
                    None => self.leases.get_opt(&self.lease).await?,
                    known => known,
                };
                match lease.filter(|lease| holder(lease) == self.identity) {
                    Some(lease) => Ok::<_, Error>(Some((self.write(Some(lease), &self.identity).await?, started))),
                    None => Ok(None),
                }
            };
            match tokio::time::timeout_at(until.into(), renewal).await {
                Ok(Ok(Some((lease, started)))) if started < until => {
                    (known, until, pause) = (Some(lease), started + self.trusted(), self.duration / 5);
                    fence.open_until(until);
                }
                Ok(Err(error)) => {
                    tracing::warn!(%error, "cannot renew the Lease");
                    pause = self.duration / 30;
                }
                Ok(Ok(_)) | Err(_) => return,
            }
        }
    }

    /// Lets a standby take over at once.
    async fn release(&self) -> Result<(), Error> {
        match self.leases.get_opt(&self.lease).await?.filter(|lease| holder(lease) == self.identity) {
            Some(lease) => self.write(Some(lease), "").await.map(drop),
            None => Ok(()),
        }
    }

    /// Fails if the Lease has changed since it was read.
    async fn write(&self, lease: Option<Lease>, new_holder: &str) -> Result<Lease, Error> {
        let exists = lease.is_some();
        let mut lease = lease.unwrap_or_default();
        lease.metadata.name = Some(self.lease.clone());
        lease.labels_mut().insert(names::SELECTOR.into(), "true".into());
        lease.annotations_mut().insert(names::SELECTOR.into(), self.shard.0.to_string());
        let changes_hands = holder(&lease) != new_holder && !new_holder.is_empty();
        let (spec, now) = (lease.spec.get_or_insert_default(), Some(MicroTime(Timestamp::now())));
        if changes_hands {
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count + 1));
            spec.acquire_time = now.clone();
        }
        spec.holder_identity = Some(new_holder.into());
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        let options = &PostParams::default();
        Ok(match exists {
            true => self.leases.replace(&self.lease, options, &lease).await?,
            false => self.leases.create(options, &lease).await?,
        })
    }
}

/// As far as an onlooker can tell. One whose holder was killed counts as held for a minute more.
pub fn is_held(lease: &Lease, now: Timestamp) -> bool {
    let Some(spec) = &lease.spec else { return false };
    let duration = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or(0).into());
    let is_recent = spec.renew_time.as_ref().is_some_and(|renewed| now.duration_since(renewed.0) <= duration + SKEW);
    !holder(lease).is_empty() && is_recent
}

/// Empty if nobody holds it.
fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}
