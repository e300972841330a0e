//! From what a pass found to an installation's status.

use crate::{
    api::{Counts, InstallationStatus, PastRevision, Phase, Plan, Reason, ResolvedSource, StepState},
    context::Summary,
    problem::{Problem, clip},
    resources::{self, Standing},
    store::{Inventory, Resolved},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

const MAX_SOURCES: usize = 200;

/// What a pass has to say.
pub struct Report {
    pub state: Problem,
    /// The state is that of the running revision, rather than of one that is held back.
    pub about_current: bool,
    /// What is wrong with the running revision, while the state is about one that is held back.
    pub underneath: Option<Reason>,
    /// When certificates are due.
    pub wake_at: Option<jiff::Timestamp>,
    pub objects: Option<Counts>,
    pub plan: Option<Plan>,
    pub resolved: Option<Resolved>,
}

impl From<Problem> for Report {
    fn from(state: Problem) -> Self {
        Self { state, about_current: false, underneath: None, wake_at: None, objects: None, plan: None, resolved: None }
    }
}

pub fn build(report: &Report, summary: &Summary, inventory: &Inventory) -> InstallationStatus {
    let degraded = report.about_current && inventory.is_complete();
    let (phase, state) = classify(&report.state, summary.meta.deleting, degraded, inventory.applied().is_some());
    let sources =
        report.resolved.as_ref().or(inventory.resolved.as_ref()).into_iter().flat_map(|resolved| &resolved.sources);
    let history = inventory.history.iter().map(|past| PastRevision {
        revision: past.revision.to_string(),
        version: past.version.clone(),
        started_at: Time(jiff::Timestamp::from_second(past.started.as_second()).unwrap_or_default()),
        outcome: past.outcome,
    });
    InstallationStatus {
        observed_generation: summary.meta.generation,
        phase: Some(phase),
        version: inventory.applied().and_then(|past| past.version.clone()),
        revision: inventory.applied().map(|past| past.revision.to_string()),
        sources: sources
            .take(MAX_SOURCES)
            .map(|pin| ResolvedSource { source: clip(&pin.source, 300), digest: pin.digest.clone() })
            .collect(),
        conditions: resources::conditions(
            Standing::of(phase),
            &state,
            summary.meta.generation,
            &summary.status.conditions,
        ),
        objects: report.objects.or(summary.status.objects),
        plan: report.plan.clone().or_else(|| under_way(inventory).filter(|_| !summary.meta.deleting)),
        history: history.collect(),
    }
}

/// The one place where a reason becomes a phase. `degraded` says that it is about a revision that was once Ready.
fn classify(state: &Problem, deleting: bool, degraded: bool, upgrading: bool) -> (Phase, Problem) {
    use Reason::*;
    let renamed = |reason: Reason| Problem::new(reason, &state.message);
    let busy = if upgrading { Phase::Upgrading } else { Phase::Installing };
    let phase = match state.reason {
        CustomResourcesRemain | DependentsRemain | Forbidden | ClusterUnreachable if deleting => Phase::Terminating,
        _ if deleting => return (Phase::Terminating, renamed(Progressing)),
        Installed | Loaded | Connected => Phase::Ready,
        Suspended => Phase::Suspended,
        ClusterUnreachable | InvalidKubeconfig => Phase::Pending,
        WorkloadUnavailable | Contested | RepairFailed => Phase::Degraded,
        _ if degraded => return (Phase::Degraded, renamed(RepairFailed)),
        SourceUnavailable | RequirementMissing => Phase::Pending,
        ApprovalRequired => Phase::AwaitingApproval,
        Progressing | MigratingStorage | ApplyFailed | Forbidden | CustomResourcesRemain | DependentsRemain => busy,
        InvalidManifest | Conflict | UnsafeCRDChange | RequirementCycle | Unresolvable | TimedOut | RolledBack
        | RolloutHalted => Phase::Failed,
    };
    (phase, state.clone())
}

fn under_way(inventory: &Inventory) -> Option<Plan> {
    let current = inventory.current.as_ref().filter(|current| !current.complete)?;
    let steps = inventory.entries.iter().filter_map(|entry| {
        let done = entry.seal.is_some() || entry.kept || entry.borrowed;
        Some(entry.id.step(entry.action?, if done { StepState::Done } else { StepState::Pending }, None))
    });
    let plan = Plan {
        revision: current.revision.to_string(),
        steps: steps.collect(),
        permissions: current.permissions.clone(),
        findings: Vec::new(),
        omitted: Some(current.omitted_rights as i64),
    };
    Some(plan.abridged())
}
