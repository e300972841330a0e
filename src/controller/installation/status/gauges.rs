//! The metrics of one installation. They go when this is dropped.

use crate::{
    api::{InstallationStatus, Reason, is_degraded, ready_condition},
    context::Summary,
    telemetry::{Series, metrics::METRICS},
};

#[derive(Default)]
pub struct Gauges {
    phase: Series,
    info: Series,
    degraded: Series,
    pinned: Series,
    suspended: Series,
    outside_window: Series,
    available: Series,
}

impl Gauges {
    pub fn show(&mut self, name: &str, summary: &Summary, status: &InstallationStatus) {
        let phase = status.phase.map(|phase| phase.to_string()).unwrap_or_default();
        self.phase.show_if(status.phase.is_some(), &METRICS.phase, &[name, &phase]);
        let [version, revision, member] = [&status.version, &status.revision, &summary.spec.cluster]
            .map(|label| label.as_deref().unwrap_or_default());
        self.info.show(&METRICS.info, &[name, version, revision, member, summary.fleet().unwrap_or_default()], 1);
        self.degraded.show_if(is_degraded(status), &METRICS.degraded, &[name]);
        let holds_back = status.pin.as_ref().is_some_and(|pin| pin.holds_back_change).to_string();
        self.pinned.show_if(status.pin.is_some(), &METRICS.pinned, &[name, &summary.spec.pin_revision, &holds_back]);
        self.suspended.show_if(summary.spec.suspend, &METRICS.suspended, &[name]);
        let reason = ready_condition(&status.conditions).map(|ready| ready.reason.as_str());
        self.outside_window.show_if(
            reason == Some(&Reason::OutsideWindow.to_string()),
            &METRICS.outside_window,
            &[name],
        );
        let available = status.available.as_deref();
        self.available.show_if(available.is_some(), &METRICS.available, &[name, available.unwrap_or_default()]);
    }
}
