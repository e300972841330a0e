//! Which revision runs, what holds the next one back, and when that is decided anew.

use super::status::Report;
use crate::{
    api::{ControllerInstallation, Plan, Reason},
    cluster::{Path, with_uid},
    install::Install,
    manifest::Injection,
    problem::{Problem, Result, some_of},
    runtime::backoff::Backoff,
    store::{Inventory, Resolved},
};
use std::time::{Duration, Instant};

#[derive(Default)]
pub(super) struct Decision {
    /// The generation whose revision has been found, and begun or held. `None` has that decided anew.
    pub decided: Option<i64>,
    pub held: Option<Held>,
    overdue: bool,
    hold_backoff: Backoff,
    /// For the running revision.
    pub backoff: Backoff,
}

/// A refusal, kept so that a repair does not repeat the checks behind it.
pub(super) struct Held {
    problem: Problem,
    plan: Option<Plan>,
    resolved: Option<Resolved>,
    since: Instant,
    pub retry_at: Option<Instant>,
}

impl Decision {
    /// Begins the spec's revision if it may, and converges on whichever revision is then current.
    pub async fn keep(&mut self, install: &Install<'_>, inventory: &mut Inventory) -> Result<Option<Report>> {
        let (summary, timeout) = (install.summary, install.summary.spec.timeout());
        let due = self.held.as_ref().and_then(|held| held.retry_at).is_some_and(|at| at <= Instant::now());
        if self.decided != Some(summary.meta.generation) || due {
            if install.is_unneeded() {
                let options = with_uid(&summary.meta.uid);
                install.context.home.client.delete(&Path::own::<ControllerInstallation>(install.name), options).await?;
                return Ok(None);
            }
            self.decide(install, inventory).await;
        }
        if inventory.current.is_some() {
            install.protect().await?;
        }
        let was_complete = inventory.is_complete();
        let progress = if inventory.current.is_some() { Some(install.converge(inventory).await) } else { None };
        let objects = progress.as_ref().map(|progress| progress.objects);
        let mut trouble = progress.and_then(|progress| progress.problem);
        let overdue = inventory.time_left(timeout).is_some_and(|left| left.is_zero());
        // A release that came out during a rollout may be taken once that has timed out.
        if std::mem::replace(&mut self.overdue, overdue) != overdue && overdue {
            install.memory.trigger.invalidate();
        }
        if let Some(problem) = trouble.as_mut().filter(|problem| overdue && is_retried_in_time(problem.reason)) {
            if install.abandon(inventory, problem).await? {
                install.memory.trigger.invalidate();
            }
            *problem = timed_out(problem, timeout);
        }
        // The next step along a channel, or the report of a rollback, waits for this revision to be complete.
        if !was_complete
            && inventory.is_complete()
            && (inventory.rolled_back.is_some() || summary.spec.package().is_some())
        {
            self.decide(install, inventory).await;
            if !inventory.is_complete() {
                install.memory.trigger.wake();
                trouble = Some(Problem::waiting("moving on to the next release"));
            }
        }
        let renewal = inventory
            .certificates
            .as_ref()
            .filter(|_| inventory.declared().any(|entry| entry.injection == Some(Injection::Serves)));
        let wake_at = renewal.map(|certificates| certificates.renew_at);
        Ok(Some(match &self.held {
            Some(held) => Report {
                state: if held.since.elapsed() > timeout && is_retried_in_time(held.problem.reason) {
                    timed_out(&held.problem, timeout)
                } else {
                    held.problem.clone()
                },
                about_current: false,
                underneath: trouble.map(|problem| problem.reason),
                plan: held.plan.clone(),
                resolved: held.resolved.clone(),
                objects,
                wake_at,
            },
            None => Report {
                about_current: true,
                objects,
                wake_at,
                ..trouble.unwrap_or_else(|| installed(inventory)).into()
            },
        }))
    }

    async fn decide(&mut self, install: &Install<'_>, inventory: &mut Inventory) {
        let (generation, running) = (install.summary.meta.generation, inventory.revision());
        let previous = self.held.take();
        let outcome = install.advance(inventory).await;
        self.decided = Some(generation);
        if inventory.revision() != running {
            self.backoff.reset();
        }
        let Err(hold) = outcome else { return self.hold_backoff.reset() };
        let previous = previous.filter(|previous| {
            previous.problem.reason == hold.problem.reason && install.summary.status.observed_generation == generation
        });
        if previous.is_none() {
            self.hold_backoff.reset();
        }
        let since = previous.map_or_else(Instant::now, |previous| previous.since);
        let retry = retry_class(hold.problem.reason).map(|(first, most)| self.hold_backoff.next(first, most));
        let deadline = install
            .summary
            .spec
            .timeout()
            .checked_sub(since.elapsed())
            .filter(|_| is_retried_in_time(hold.problem.reason));
        self.held = Some(Held {
            plan: hold.review.map(|review| review.plan().abridged()),
            retry_at: retry.into_iter().chain(deadline).min().map(|delay| Instant::now() + delay),
            problem: hold.problem,
            resolved: hold.resolved,
            since,
        });
    }
}

/// The first and the longest delay before another try. `None` is for causes whose end a watch reports.
pub(super) fn retry_class(reason: Reason) -> Option<(Duration, Duration)> {
    use Reason::*;
    let (first, most) = match reason {
        Installed | Suspended | ApprovalRequired | RolledBack | RequirementCycle | Unresolvable | DependentsRemain => {
            return None;
        }
        Loaded | Connected | InvalidKubeconfig | RolloutHalted => return None,
        Progressing | MigratingStorage => (25, 5_000),
        ApplyFailed | RepairFailed => (100, 20_000),
        WorkloadUnavailable | Contested | ClusterUnreachable => (1_000, 15_000),
        Forbidden | SourceUnavailable | RequirementMissing | Conflict | TimedOut => (1_000, 30_000),
        // These take a person, and checking again is costly. The stored objects are watched meanwhile.
        InvalidManifest | UnsafeCRDChange | CustomResourcesRemain => (15_000, 300_000),
    };
    Some((Duration::from_millis(first), Duration::from_millis(most)))
}

/// Whether `timeout` applies. A refusal or a missing requirement says more than "timed out" would.
fn is_retried_in_time(reason: Reason) -> bool {
    matches!(reason, Reason::Progressing | Reason::ApplyFailed | Reason::Forbidden)
}

fn timed_out(last: &Problem, timeout: Duration) -> Problem {
    Problem::new(
        Reason::TimedOut,
        format!("not finished after {}, and still retrying: {last}", humantime::format_duration(timeout)),
    )
}

fn installed(inventory: &Inventory) -> Problem {
    let mut message = format!("{} objects are in place", inventory.declared().count());
    let kept = |declared: bool| {
        some_of(
            inventory
                .entries
                .iter()
                .filter(|entry| entry.kept && entry.digest.is_some() == declared)
                .map(|entry| &entry.id),
            10,
            ", ",
        )
    };
    for (names, why) in [
        (kept(false), "no longer declared, but kept for their objects"),
        (kept(true), "kept as they were, since they cannot go back"),
    ] {
        message.extend((!names.is_empty()).then(|| format!("; {why}: {names}")));
    }
    Problem::new(Reason::Installed, message)
}
