//! Deleting the snapshots that have expired, and the scratch CRDs of a `windlass plan` that was killed. Watches show both
//! and timers do the rest, so nothing is polled.

use crate::{
    context::Context,
    crd::scratch::{self, PLAN_LIFE},
    runtime::{
        subscriptions::{Topic, Trigger},
        workers::timer_towards,
    },
    snapshot::shelf::Shelf,
};
use jiff::Timestamp;
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

const AFTER_FAILURE: Duration = Duration::from_secs(30);

pub async fn run(context: &Context) {
    let (trigger, mut deadlines) = (Arc::<Trigger>::default(), HashMap::new());
    loop {
        context.subscriptions.subscribe(Topic::Leftovers, &trigger);
        let timers = [remove_scratch(context, &mut deadlines).await, expire_snapshots(context).await];
        match timers.into_iter().flatten().min() {
            Some(next) => drop(tokio::time::timeout(next, trigger.woken()).await),
            None => trigger.woken().await,
        }
    }
}

/// `deadlines` are by this process's own clock, which need not agree with that of a cluster.
async fn remove_scratch(context: &Context, deadlines: &mut HashMap<String, Instant>) -> Option<Duration> {
    let mut known = std::mem::take(deadlines);
    for cluster in context.clusters() {
        for (name, _) in cluster.crds.select(|_| true).into_iter().filter(|(name, _)| scratch::is_of_plan(name)) {
            let deadline = known.remove(&name);
            let is_due = deadline.is_some_and(|deadline| deadline <= Instant::now());
            if is_due && let Err(problem) = scratch::delete(&cluster, &name).await {
                tracing::warn!(%problem, "cannot delete the scratch CRD of a plan");
            }
            deadlines.insert(name, deadline.filter(|_| !is_due).unwrap_or_else(|| Instant::now() + PLAN_LIFE));
        }
    }
    deadlines.values().min().map(|next| next.saturating_duration_since(Instant::now()))
}

async fn expire_snapshots(context: &Context) -> Option<Duration> {
    let mut timers = Vec::new();
    for cluster in context.clusters() {
        let (watch, mut by_installation) = (context.shelf(&cluster), BTreeMap::<_, Vec<_>>::new());
        let all = watch.select(|_| true);
        if all.is_empty() {
            continue;
        }
        let losses = cluster.losses();
        for stored in all.iter().flat_map(|(_, stored)| &**stored) {
            by_installation.entry(&stored.header.installation).or_default().push(stored);
        }
        for stored in by_installation.values().flatten() {
            let name = &stored.header.installation;
            let expiry = stored.expiry(&by_installation[name], losses.get(&name.as_str().into()).copied());
            if expiry > Timestamp::now() {
                timers.push(timer_towards(expiry, Timestamp::now()));
            } else if let Err(error) = Shelf::of(&cluster, &context.settings.namespace).delete(stored).await {
                tracing::warn!(%error, snapshot = stored.id(), "cannot delete a snapshot that has expired");
                timers.push(AFTER_FAILURE);
                break;
            }
        }
    }
    timers.into_iter().min()
}
