//! When an installation is looked at again if nothing wakes it first.

use super::status::build::{Report, ReportSubject};
use crate::{api::Reason, manifest::RevisionId, runtime::backoff::Backoff};
use std::time::Duration;

#[derive(Default)]
pub(super) struct Schedule {
    backoff: Backoff,
    /// The revision that the backoff is for.
    revision: Option<RevisionId>,
}

impl Schedule {
    pub fn next_look(&mut self, report: &Report) -> Option<Duration> {
        let revision = report.inventory.as_ref().map_or(self.revision, |inventory| inventory.revision());
        let bounds = report.retry.and_then(delays);
        if std::mem::replace(&mut self.revision, revision) != revision || bounds.is_none() {
            self.backoff.reset();
        }
        let retry = bounds.map(|(first, most)| self.backoff.next(first, most));
        report.timers.iter().copied().chain(retry).min()
    }
}

/// The first and the longest delay before another try. `None` is for causes whose end a watch reports.
pub(super) fn delays(reason: Reason) -> Option<(Duration, Duration)> {
    use Reason::*;
    let (first, most) = match reason {
        Installed | Suspended | ApprovalRequired | RolledBack | RequirementCycle | Unresolvable | DependentsRemain => {
            return None;
        }
        Loaded | Connected | InvalidKubeconfig | RolloutHalted | ClustersFailed | HookFailed | Unhealthy
        | Undeleting => return None,
        CheckFailed | ResourcesRegressed => return None,
        // The snapshot command annotates the installation.
        SnapshotTooLarge => return None,
        // Its hold knows when the window opens.
        OutsideWindow => return None,
        // A signature may be pushed a little after its content.
        VerificationFailed => (5_000, 300_000),
        Progressing => (25, 5_000),
        // The job wakes its worker when it ends. These passes only report its progress.
        MigratingStorage => (1_000, 2_000),
        ApplyFailed | ConversionFailed | RepairFailed => (100, 20_000),
        WorkloadUnavailable | Contested | ClusterUnreachable => (1_000, 15_000),
        Forbidden | SourceUnavailable | RequirementMissing | Conflict | TimedOut => (1_000, 30_000),
        // These take a person, and checking again is costly. The stored objects are watched meanwhile.
        InvalidManifest | UnsafeCRDChange | DataAtRisk | CustomResourcesRemain => (15_000, 300_000),
    };
    Some((Duration::from_millis(first), Duration::from_millis(most)))
}

/// The `result` of a pass in the metrics.
pub(super) fn result_label(report: &Report) -> &'static str {
    use Reason::*;
    match report.state.as_ref().map(|state| state.reason) {
        None if report.subject == ReportSubject::Work => "waiting",
        None | Some(Installed | Suspended) => "success",
        Some(
            Progressing
            | MigratingStorage
            | ApprovalRequired
            | OutsideWindow
            | RequirementMissing
            | CustomResourcesRemain
            | DependentsRemain
            | Undeleting
            | SnapshotTooLarge,
        ) => "waiting",
        Some(_) => "error",
    }
}
