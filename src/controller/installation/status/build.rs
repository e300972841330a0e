//! From what a pass found to an installation's status.

use super::advice::Case;
use crate::{
    api::{
        Counts, DEGRADED, InstallationSpec, InstallationStatus, Outcome, PastRevision, Phase, PinStatus, Plan, Reason,
        ResolvedSource, StepAction, StepState,
    },
    context::Summary,
    install::{plan::PlannedStep, ranges::News, state::recall},
    manifest::{Digest, Moment},
    problem::{Problem, clip},
    resources::{self, KStatus},
    store::{Inventory, Resolved},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use std::time::Duration;

const MAX_SOURCES: usize = 200;

/// What a pass has to say.
#[derive(Default)]
pub struct Report {
    /// `None` leaves status as it is.
    pub state: Option<Problem>,
    pub subject: ReportSubject,
    /// Further conditions that are true, by their types. The Ready message has them too.
    pub alarms: Vec<(&'static str, String)>,
    /// What is wrong with a revision that was once Ready, whatever `state` is about.
    pub degradation: Option<Problem>,
    pub objects: Option<Counts>,
    /// The version of the spec's revision, if that is held or was given up.
    pub attempted: Option<String>,
    pub plan: Option<Plan>,
    pub resolved: Option<Resolved>,
    /// The inventory as it holds for this cluster, if the pass got as far as opening it.
    pub inventory: Option<Inventory>,
    /// `None` leaves `available` as it is.
    pub news: Option<News>,
    /// The newest one, if there is any. `None` leaves status as it is.
    pub snapshot: Option<Option<String>>,
    /// Under a pin, a digest of the content that the spec has.
    pub pinned_content: Option<Digest>,
    /// What the next pass tries again, which decides how soon it comes.
    pub retry: Option<Reason>,
    /// Delays after which something is due, such as a timeout or a certificate.
    pub timers: Vec<Duration>,
}

/// What a report's state is about.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ReportSubject {
    /// The spec, or the installation as a whole.
    #[default]
    Spec,
    /// The job that builds or checks the spec's revision.
    Work,
    /// The revision that runs or is being rolled out.
    Current,
}

impl From<Problem> for Report {
    fn from(state: Problem) -> Self {
        Self { retry: Some(state.reason), state: Some(state), ..Self::default() }
    }
}

/// Where an installation is in its life.
#[derive(Clone, Copy, Debug, PartialEq)]
enum LifeStage {
    Installing,
    Upgrading,
    /// The state is about a revision that was once Ready.
    Running,
    Leaving,
}

pub fn build(
    name: &str,
    state: &Problem,
    report: &Report,
    summary: &Summary,
    inventory: &Inventory,
) -> InstallationStatus {
    // A history without a current revision is that of another cluster, or of an earlier namesake.
    let applied = inventory.current.as_ref().and(inventory.applied());
    let life = match applied {
        _ if summary.meta.deleting => LifeStage::Leaving,
        _ if report.subject == ReportSubject::Current && inventory.is_complete() => LifeStage::Running,
        Some(_) => LifeStage::Upgrading,
        None => LifeStage::Installing,
    };
    let (phase, reason) = classify(state.reason, life);
    let resumable = summary.fleet().filter(|_| summary.meta.suspended_with_fleet).map_or(name, |fleet| fleet);
    let case = Case { name, spec: &summary.spec, inventory, resumable };
    let content = report.pinned_content.map(|digest| digest.short());
    let pin = PinStatus::of(&summary.spec.pin_revision, content, summary.status.pin.as_ref());
    let remark = match pin.as_ref().filter(|_| life != LifeStage::Leaving) {
        Some(pin) => format!("; pinned to revision {pin}"),
        None => match report.news.as_ref().and_then(|news| news.failure.as_ref()).filter(|_| phase == Phase::Ready) {
            Some(failure) => format!("; new versions cannot be looked for: {failure}"),
            None => String::new(),
        },
    };
    let remark = report.alarms.iter().fold(remark, |all, (name, message)| format!("{all}; {name}: {message}"));
    let (state, advice) =
        Problem::new(reason, format!("{}{remark}", state.message)).advising(case.next_step(phase, reason));
    let sources =
        report.resolved.as_ref().or(inventory.resolved.as_ref()).into_iter().flat_map(|resolved| &resolved.sources);
    let history = inventory.history.iter().map(|past| PastRevision {
        revision: past.revision.to_string(),
        version: past.version.clone(),
        started_at: Time(jiff::Timestamp::from_second(past.started.as_second()).unwrap_or_default()),
        outcome: past.outcome,
        applied_before: past.was_applied && past.outcome != Outcome::Applied,
        follows: past.follows.map(String::from),
        changed_by: past.author.as_ref().and_then(|author| author.manager.clone()),
        forced_by: past.author.as_ref().and_then(|author| author.forced_by.clone()),
        via: past.author.as_ref().and_then(|author| author.via.clone()),
    });
    let (generation, old) = (summary.meta.generation, &summary.status);
    let mut conditions = resources::conditions(KStatus::of(phase), &state, generation, &old.conditions);
    let degradation = report.degradation.as_ref().map(|trouble| {
        let reason = classify(trouble.reason, LifeStage::Running).1;
        Problem::new(reason, &trouble.message).advising(case.next_step(Phase::Degraded, reason)).0
    });
    let degradation = if phase == Phase::Degraded { Some(state) } else { degradation };
    conditions
        .extend(degradation.map(|trouble| resources::condition(DEGRADED, true, &trouble, generation, &old.conditions)));
    conditions.extend(report.alarms.iter().map(|(name, message)| {
        let condition = resources::condition(name, true, &Problem::new(reason, message), generation, &old.conditions);
        Condition { reason: name.to_string(), ..condition }
    }));
    // Until a pass has caught up with it, this history is all that tells of what a restored inventory lacks.
    let keeps_history = report.inventory.is_none() && (old.history.is_empty() || recall::lags_behind(inventory, old));
    InstallationStatus {
        observed_generation: summary.meta.generation,
        phase: Some(phase),
        version: applied.and_then(|past| past.version.clone()),
        revision: applied.map(|past| past.revision.to_string()),
        attempted_version: report.attempted.clone().or_else(|| {
            inventory.unfinished().and(inventory.history.first()).filter(|past| Some(*past) != applied)?.version.clone()
        }),
        available: report.news.as_ref().map_or(&old.available, |news| &news.available).clone(),
        sources: sources
            .take(MAX_SOURCES)
            .map(|pin| ResolvedSource {
                source: clip(&pin.source, 300),
                version: pin.version.clone(),
                digest: pin.digest.clone(),
            })
            .collect(),
        conditions,
        advice,
        objects: report.objects.or(summary.status.objects),
        plan: report.plan.clone().or_else(|| under_way(inventory, &summary.spec).filter(|_| !summary.meta.deleting)),
        history: if keeps_history { old.history.clone() } else { history.collect() },
        snapshot: report.snapshot.as_ref().unwrap_or(&old.snapshot).clone(),
        pin,
        observed_retry: summary.meta.retry.clone(),
    }
}

/// The one place where a reason becomes a phase. Some phases allow few reasons, so the reason may change too.
fn classify(reason: Reason, life: LifeStage) -> (Phase, Reason) {
    use Reason::*;
    let (deleting, degraded) = (life == LifeStage::Leaving, life == LifeStage::Running);
    let busy = if life == LifeStage::Upgrading { Phase::Upgrading } else { Phase::Installing };
    let phase = match reason {
        CustomResourcesRemain
        | DependentsRemain
        | Forbidden
        | ClusterUnreachable
        | HookFailed
        | Undeleting
        | SnapshotTooLarge
            if deleting =>
        {
            Phase::Terminating
        }
        _ if deleting => return (Phase::Terminating, Progressing),
        Installed | Loaded | Connected => Phase::Ready,
        Suspended => Phase::Suspended,
        ClusterUnreachable | InvalidKubeconfig => Phase::Pending,
        WorkloadUnavailable | Unhealthy | Contested | RepairFailed => Phase::Degraded,
        _ if degraded => return (Phase::Degraded, RepairFailed),
        SourceUnavailable | RequirementMissing | OutsideWindow | SnapshotTooLarge => Phase::Pending,
        ApprovalRequired => Phase::AwaitingApproval,
        Progressing
        | MigratingStorage
        | ApplyFailed
        | ConversionFailed
        | Forbidden
        | CustomResourcesRemain
        | DependentsRemain
        | Undeleting => busy,
        InvalidManifest | Conflict | UnsafeCRDChange | DataAtRisk | RequirementCycle | Unresolvable | TimedOut
        | RolledBack | RolloutHalted | ClustersFailed | HookFailed | CheckFailed | ResourcesRegressed
        | VerificationFailed => Phase::Failed,
    };
    (phase, reason)
}

fn under_way(inventory: &Inventory, spec: &InstallationSpec) -> Option<Plan> {
    let (revision, rollout) = inventory.revision().zip(inventory.rollout())?;
    let steps = inventory.entries.iter().filter_map(|entry| {
        let action = entry.action().or(entry.is_kept().then_some(StepAction::Keep))?;
        let state = if entry.seal.is_some() || entry.is_kept() { StepState::Done } else { StepState::Pending };
        Some(entry.id.step(action, state, None))
    });
    let hooks = |moment| {
        let steps = inventory.hook_run(moment).into_iter().flat_map(|run| PlannedStep::hooks(run, spec));
        steps.map(|(step, state)| step.shown(state))
    };
    let plan = Plan {
        revision: revision.to_string(),
        path: rollout.path.clone(),
        steps: hooks(Moment::BeforeRollout)
            .chain(steps)
            .chain([Moment::AfterRollout, Moment::Check].into_iter().flat_map(hooks))
            .collect(),
        permissions: rollout.permissions.clone(),
        findings: Vec::new(),
        checks: rollout.checks.iter().flat_map(|run| run.lines()).collect(),
        snapshot: None,
        omitted: Some(rollout.omitted_rights as i64),
    };
    Some(plan.abridged())
}

#[cfg(test)]
mod tests {
    use super::{LifeStage::*, Reason::*, *};

    #[test]
    fn the_same_reason_means_another_phase_at_another_time() {
        for (reason, life, expected) in [
            (ApplyFailed, Installing, (Phase::Installing, ApplyFailed)),
            (ApplyFailed, Upgrading, (Phase::Upgrading, ApplyFailed)),
            (ApplyFailed, Running, (Phase::Degraded, RepairFailed)),
            (ApplyFailed, Leaving, (Phase::Terminating, Progressing)),
            (Conflict, Upgrading, (Phase::Failed, Conflict)),
            (Conflict, Running, (Phase::Degraded, RepairFailed)),
            (ClusterUnreachable, Running, (Phase::Pending, ClusterUnreachable)),
            (Forbidden, Leaving, (Phase::Terminating, Forbidden)),
            (HookFailed, Upgrading, (Phase::Failed, HookFailed)),
            (HookFailed, Leaving, (Phase::Terminating, HookFailed)),
            (Installed, Running, (Phase::Ready, Installed)),
        ] {
            assert_eq!(classify(reason, life), expected, "{reason} while {life:?}");
        }
    }
}
