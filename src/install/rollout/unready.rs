//! What the pods of a rollout's unready workloads show: why they are not ready, and whether they may wait for a hook.

use crate::{
    apply::Entry,
    health,
    install::{installation::Installation, object::pods},
    manifest::{Class, HookPhase, Json, ObjectId},
};
use serde_json::Value;
use std::time::{Duration, Instant};
use tokio_util::task::AbortOnDropHandle;

/// With the time that it takes to notice the pods, that is at most a minute.
const HOOKS_PATIENCE: Duration = Duration::from_secs(50);

pub struct Unready {
    asked: Instant,
    /// The first reason that a pod gives.
    pub trouble: Option<(ObjectId, String)>,
    /// With the time since which it has lasted.
    stall: Option<(Stall, Instant)>,
    /// Wakes the task when the hooks are overdue.
    alarm: Option<AbortOnDropHandle<()>>,
}

/// How a workload may be waiting for the hooks that wait for it.
#[derive(Debug, PartialEq)]
enum Stall {
    /// The name of the pod, so that a slow rollout of one pod after another is none.
    Running(String),
    /// Its pods crash, or lack their configuration, or it has none.
    Failing,
    /// A pod may lack a Secret to mount, or may only be pulling its image.
    Creating,
}

/// The pods are in a state in which no hook may run for their sake.
#[derive(Debug, PartialEq)]
struct Veto;

impl Unready {
    pub fn new() -> Self {
        Self { asked: Instant::now(), trouble: None, stall: None, alarm: None }
    }

    /// `due` is the phase of the hooks that follow the rollout, if they have not started. A rollout that is quick never asks.
    pub async fn ask(&mut self, installation: &Installation, waiting: &[&Entry], due: Option<HookPhase>) {
        if self.asked.elapsed() < pods::POD_INTERVAL {
            return;
        }
        let (workloads, mut stalls) = (waiting.iter().filter(|entry| entry.id.class() == Class::Workload), Vec::new());
        self.trouble = None;
        for entry in workloads.take(5) {
            let pods = pods::list(installation, entry).await;
            stalls.extend(due.map(|phase| pods.as_ref().map_or(Err(Veto), |pods| stall_of(phase, pods))));
            let trouble = || Some((entry.id.clone(), pods.as_ref()?.iter().find_map(health::pod_trouble)?));
            self.trouble = self.trouble.take().or_else(trouble);
            if self.trouble.is_some() && (due.is_none() || stalls.contains(&Err(Veto))) {
                break;
            }
        }
        // An APIService may lack the `caBundle` that a hook fills in.
        stalls.extend(due.filter(|_| stalls.is_empty()).map(|phase| stall_of(phase, &[])));
        let stalls: Vec<Option<Stall>> = stalls.into_iter().collect::<Result<_, _>>().unwrap_or_default();
        let (stall, before) = (stalls.into_iter().flatten().next(), self.stall.take());
        self.stall = stall.map(|stall| before.filter(|(known, _)| *known == stall).unwrap_or((stall, Instant::now())));
        let left = self.time_left(installation.spec().timeout()).filter(|left| !left.is_zero());
        (self.asked, self.alarm) = (Instant::now(), left.map(|left| installation.view.trigger.wake_after(left)));
    }

    /// Whether the hooks that follow the rollout have waited long enough for its workloads.
    pub fn are_hooks_overdue(&self, timeout: Duration) -> bool {
        self.time_left(timeout).is_some_and(|left| left.is_zero())
    }

    fn time_left(&self, timeout: Duration) -> Option<Duration> {
        let (stall, since) = self.stall.as_ref()?;
        let patience = if *stall == Stall::Creating { timeout / 2 } else { HOOKS_PATIENCE.min(timeout / 2) };
        Some(patience.saturating_sub(since.elapsed()))
    }
}

/// An install has nothing to lose. An upgrade whose pods fail is more likely a bad one, and a migration could bar the way back.
fn stall_of(phase: HookPhase, pods: &[Value]) -> Result<Option<Stall>, Veto> {
    let is_install = phase == HookPhase::PostInstall;
    let troubled = Vec::from_iter(pods.iter().filter(|pod| health::pod_trouble(pod).is_some()));
    if troubled.iter().any(|pod| !is_install || health::cannot_start(pod)) {
        return Err(Veto);
    }
    Ok(match troubled.first() {
        Some(pod) if health::is_being_created(pod) => Some(Stall::Creating),
        Some(_) => Some(Stall::Failing),
        None if is_install && pods.iter().any(health::is_being_created) => Some(Stall::Creating),
        None if pods.is_empty() => is_install.then_some(Stall::Failing),
        None => pods
            .iter()
            .find(|pod| health::runs_unready(pod))
            .map(|pod| Stall::Running(pod["metadata"]["name"].text().into())),
    })
}

#[cfg(test)]
mod tests {
    use super::{HookPhase::*, *};
    use serde_json::json;

    #[test]
    fn an_upgrades_hook_runs_early_only_for_pods_that_run() {
        let pod = |state: Value, ready: &str| {
            let status =
                json!({"conditions": [{"type": "Ready", "status": ready}], "containerStatuses": [{"state": state}]});
            json!({"metadata": {"name": "p"}, "status": status})
        };
        let waiting = |reason: &str| pod(json!({"waiting": {"reason": reason}}), "False");
        let (unready, running) = (pod(json!({"running": {}}), "False"), || Ok(Some(Stall::Running("p".into()))));
        for (pods, on_install, on_upgrade) in [
            (vec![unready.clone()], running(), running()),
            (vec![pod(json!({"running": {}}), "True")], Ok(None), Ok(None)),
            (vec![], Ok(Some(Stall::Failing)), Ok(None)),
            (vec![unready.clone(), waiting("CrashLoopBackOff")], Ok(Some(Stall::Failing)), Err(Veto)),
            (vec![waiting("ContainerCreating")], Ok(Some(Stall::Creating)), Err(Veto)),
            (vec![waiting("PodInitializing")], Ok(Some(Stall::Creating)), Ok(None)),
            (vec![unready, waiting("ImagePullBackOff")], Err(Veto), Err(Veto)),
        ] {
            assert_eq!(
                [PostInstall, PostUpgrade].map(|phase| stall_of(phase, &pods)),
                [on_install, on_upgrade],
                "{pods:?}"
            );
        }
    }
}
