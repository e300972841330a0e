//! Leader election by Lease.

use crate::{
    cluster::{Client, Detail, Error, ErrorKind, Fence, Path},
    manifest::{Json, Resource},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

pub struct Elector {
    /// A client of its own, which neither queues behind installations nor is fenced.
    pub client: Client,
    pub namespace: String,
    pub lease: String,
    pub identity: String,
    pub duration: Duration,
}

impl Elector {
    fn collection(&self) -> Path {
        Path::within(&Resource::new("coordination.k8s.io", "v1", "leases"), &self.namespace)
    }

    /// Writes end after two thirds of the Lease. The last third is for those already on their way.
    fn trusted(&self) -> Duration {
        self.duration * 2 / 3
    }

    /// Waits until this process leads, and returns until when it may write. `on_contact` is called whenever the API
    /// server answers.
    pub async fn acquire(&self, on_contact: impl Fn()) -> Instant {
        // Expiry is timed on this machine's clock, from when the Lease was last seen to change.
        let mut observed = (Value::Null, Instant::now());
        let mut complained = false;
        loop {
            let started = Instant::now();
            let attempt = async {
                let lease = self.read().await?;
                on_contact();
                let spec = lease.as_ref().map_or(&Value::Null, |lease| &lease["spec"]);
                if *spec != observed.0 {
                    observed = (spec.clone(), Instant::now());
                }
                let expired =
                    observed.1.elapsed() > Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or(0));
                let free = ["", &self.identity].contains(&spec["holderIdentity"].text()) || expired;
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
    pub async fn hold(&self, fence: &Fence, mut until: Instant) {
        let (mut known, mut pause) = (None, self.duration / 5);
        loop {
            let renewal = async {
                tokio::time::sleep(pause).await;
                let started = Instant::now();
                let lease = match known.take() {
                    None => self.read().await?,
                    known => known,
                };
                match lease.filter(|lease: &Value| lease["spec"]["holderIdentity"] == self.identity) {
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
    pub async fn release(&self) -> Result<(), Error> {
        match self.read().await?.filter(|lease| lease["spec"]["holderIdentity"] == self.identity) {
            Some(lease) => self.write(Some(lease), "").await.map(drop),
            None => Ok(()),
        }
    }

    async fn read(&self) -> Result<Option<Value>, Error> {
        self.client.get(&self.collection().then(&self.lease), Detail::Full).await
    }

    /// Fails if the Lease has changed since it was read.
    async fn write(&self, lease: Option<Value>, holder: &str) -> Result<Value, Error> {
        let exists = lease.is_some();
        let mut lease = lease.unwrap_or_else(|| json!({"metadata": {"name": self.lease}}));
        let now = json!(MicroTime(jiff::Timestamp::now()));
        if lease["spec"]["holderIdentity"] != holder && !holder.is_empty() {
            let transitions = lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
            lease.put(&["spec", "leaseTransitions"], transitions);
            lease.put(&["spec", "acquireTime"], now.clone());
        }
        lease.put(&["spec", "holderIdentity"], holder);
        lease.put(&["spec", "renewTime"], now);
        lease.put(&["spec", "leaseDurationSeconds"], self.duration.as_secs_f64().ceil() as u64);
        if exists {
            self.client.replace(&self.collection().then(&self.lease), lease).await
        } else {
            self.client.create(&self.collection(), lease).await
        }
    }
}
