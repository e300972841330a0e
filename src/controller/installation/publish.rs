//! Telling the world how an installation stands: its status, the Event of a new phase, and the phase's metric.

use super::status::{self, Report};
use crate::{
    api::{ControllerInstallation, InstallationStatus, Phase, Reason},
    cluster::Detail,
    context::{Context, Summary},
    install::{Install, Note},
    problem::{Problem, Result},
    resources::{self, Meta},
    runtime::backoff::Backoff,
    telemetry::metrics::METRICS,
};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

/// How long a change of status that may well pass by itself is kept back.
const GRACE: Duration = Duration::from_secs(1);
/// How often a long check or migration reports what it is doing.
const ACTIVITY_INTERVAL: Duration = Duration::from_secs(2);

/// The metric goes when this is dropped.
#[derive(Default)]
pub struct Publisher {
    /// The installation and phase that the metric shows.
    shown: Option<[String; 2]>,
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
        notes: &mut Vec<Note>,
    ) -> Option<Duration> {
        let (latest, status) = describe(context, name, report, summary)?;
        let (old, reason) = (&latest.status, report.state.reason);
        // What follows a repair is often over at once: a rollout, or a CRD's establishment. So is one step of progress.
        let dips = (latest.phase(), status.phase) == (Some(Phase::Ready), Some(Phase::Degraded))
            && matches!(reason, Reason::WorkloadUnavailable | Reason::Progressing);
        let progresses = (status.phase, status.observed_generation) == (old.phase, old.observed_generation)
            && reason == Reason::Progressing
            && latest.reason() == Some("Progressing");
        let since = self.withheld.take().unwrap_or_else(Instant::now);
        let grace = GRACE.checked_sub(since.elapsed()).filter(|_| dips || progresses && status != *old);
        if grace.is_some() {
            self.withheld = Some(since);
            return grace;
        }
        self.show(status.phase.map(|phase| [name.to_owned(), phase.to_string()]));
        if status == *old {
            return None;
        }
        let event = phase_event(old, &status, &report.state);
        if let Err(problem) = write_status(context, name, &latest, status).await {
            tracing::debug!(installation = name, %problem);
            return Some(self.backoff.next(Duration::from_millis(200), Duration::from_secs(10)));
        }
        self.backoff.reset();
        notes.extend(event);
        None
    }

    fn show(&mut self, labels: Option<[String; 2]>) {
        let old = std::mem::replace(&mut self.shown, labels);
        if old != self.shown {
            self.shown.iter().for_each(|labels| METRICS.phase.with_label_values(labels).set(1));
            old.iter().for_each(|labels| drop(METRICS.phase.remove_label_values(labels)));
        }
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.show(None);
    }
}

/// Shows in status what a long check or migration is doing.
pub async fn relay_activity(install: &Install<'_>) -> std::convert::Infallible {
    let mut activity = install.activity.subscribe();
    loop {
        tokio::time::sleep(ACTIVITY_INTERVAL).await;
        let doing = activity.borrow_and_update().clone();
        let described = doing.and_then(|doing| describe(install.context, install.name, &doing.into(), install.summary));
        // A refusal that is being checked again stands until the check ends.
        if let Some((latest, status)) = described
            && status != latest.status
            && !matches!(latest.phase(), Some(Phase::Failed | Phase::Degraded))
        {
            let _ = write_status(install.context, install.name, &latest, status).await;
        }
    }
}

/// The installation as it is now, and a status that describes the spec that this pass saw and continues the conditions
/// that were last written.
fn describe(
    context: &Context,
    name: &str,
    report: &Report,
    summary: &Summary,
) -> Option<(Arc<Summary>, InstallationStatus)> {
    let latest = context.installations.get(name).filter(|latest| latest.meta.uid == summary.meta.uid)?;
    let described = Summary { meta: summary.meta.clone(), ..(*latest).clone() };
    Some((latest, status::build(report, &described, &context.store.inventory(name).unwrap_or_default())))
}

fn phase_event(old: &InstallationStatus, new: &InstallationStatus, state: &Problem) -> Option<Note> {
    let phase = new
        .phase
        .filter(|phase| old.phase != Some(*phase) || *phase == Phase::Ready && old.revision != new.revision)?;
    let warning = matches!(phase, Phase::Failed | Phase::Degraded);
    Some(Note { reason: phase.to_string(), warning, message: format!("{}: {state}", state.reason) })
}

async fn write_status(context: &Context, name: &str, latest: &Summary, status: InstallationStatus) -> Result<()> {
    let meta = Meta::of(
        &resources::set_status::<ControllerInstallation>(
            &context.home.client,
            name,
            &latest.meta,
            &status,
            Detail::Metadata,
        )
        .await?,
    );
    // If the spec has moved on meanwhile, only the watch can tell how.
    if meta.generation == latest.meta.generation {
        context.update(name, Summary { meta, status, ..latest.clone() });
    }
    Ok(())
}
