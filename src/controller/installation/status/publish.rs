//! Reporting how an installation stands: its status, the Event of a new phase, and its metrics.

use super::{
    build::{self, Report, ReportSubject},
    gauges::Gauges,
};
use crate::{
    api::{DEGRADED, EventReason, InstallationStatus, Phase, Reason, is_degraded},
    context::{Context, Summary},
    notes::{Level, Notes},
    problem::Problem,
    runtime::backoff::Backoff,
};
use std::time::{Duration, Instant};

/// How long a change of status that may well pass by itself is kept back.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Publisher {
    gauges: Gauges,
    /// Since when a change of status has been kept back.
    withheld: Option<Instant>,
    backoff: Backoff,
}

impl Publisher {
    /// Writes status if it has changed. Returns when to try again, if that failed or has to wait.
    pub async fn publish(
        &mut self,
        context: &Context,
        name: &str,
        report: &Report,
        summary: &Summary,
        notes: &Notes,
    ) -> Option<Duration> {
        let (state, latest) = (report.state.as_ref()?, context.installations.latest(name, &summary.meta)?);
        // Status describes the spec that this pass saw, and continues the conditions that were last written.
        let described = Summary { meta: summary.meta.clone(), ..(*latest).clone() };
        let stored = context.store.inventory(name).unwrap_or_default();
        let state = &Problem::new(state.reason, notes.secrets.hide(&state.message));
        let mut status = build::build(name, state, report, &described, report.inventory.as_ref().unwrap_or(&stored));
        if let Some(plan) = &mut status.plan {
            notes.secrets.hide_in(plan);
        }
        for condition in status.conditions.iter_mut().filter(|condition| condition.type_ == DEGRADED) {
            condition.message = notes.secrets.hide(&condition.message);
        }
        let (old, reason) = (&latest.status, state.reason);
        // What follows a repair is often over at once: a rollout, or a CRD's establishment. So is one step of progress.
        let may_pass = |trouble: &Problem| {
            matches!(trouble.reason, Reason::WorkloadUnavailable | Reason::Unhealthy | Reason::Progressing)
        };
        let only_degrades = latest.phase() == status.phase
            || latest.phase() == Some(Phase::Ready) && status.phase == Some(Phase::Degraded);
        let dips = only_degrades && !is_degraded(old) && report.degradation.as_ref().is_some_and(may_pass);
        let progresses = (status.phase, status.observed_generation) == (old.phase, old.observed_generation)
            && matches!(reason, Reason::Progressing | Reason::MigratingStorage)
            && matches!(latest.reason(), Some("Progressing" | "MigratingStorage"));
        // Meanwhile the old status is plainly about an older spec.
        let begins = status.observed_generation != old.observed_generation
            && matches!((old.phase, reason), (None | Some(Phase::Ready), Reason::Progressing))
            && matches!(status.phase, Some(Phase::Installing | Phase::Upgrading))
            && report.subject == ReportSubject::Current;
        let since = self.withheld.take().unwrap_or_else(Instant::now);
        let grace = GRACE.checked_sub(since.elapsed()).filter(|_| dips || begins || progresses && status != *old);
        if grace.is_some() {
            self.withheld = Some(since);
            return grace;
        }
        self.gauges.show(name, summary, &status);
        if status == *old {
            return None;
        }
        let event = phase_event(old, &status, state);
        if let Err(problem) = context.installations.set_status(name, &latest, status).await {
            tracing::warn!(%problem);
            return Some(self.backoff.next(Duration::from_millis(200), Duration::from_secs(10)));
        }
        self.backoff.reset();
        if let Some((level, phase, message)) = event {
            notes.add(level, EventReason::Entered(phase), message);
        }
        None
    }
}

fn phase_event(old: &InstallationStatus, new: &InstallationStatus, state: &Problem) -> Option<(Level, Phase, String)> {
    let is_news = |phase: &Phase| old.phase != Some(*phase) || *phase == Phase::Ready && old.revision != new.revision;
    let phase = new.phase.filter(is_news)?;
    let level = if matches!(phase, Phase::Failed | Phase::Degraded) { Level::Warning } else { Level::Normal };
    Some((level, phase, format!("{}: {}", state.reason, state.message)))
}
