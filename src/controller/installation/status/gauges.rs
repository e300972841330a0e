//! The metrics of one installation. They go when this is dropped.

use crate::{
    api::{InstallationStatus, Reason, is_degraded, ready_condition},
    context::Summary,
    telemetry::{Series, metrics::METRICS},
};

#[derive(Default)]
pub struct Gauges([Series; 7]);

impl Gauges {
    pub fn show(&mut self, name: &str, summary: &Summary, status: &InstallationStatus) {
        let [phase, info, degraded, pinned, suspended, outside_window, available] = &mut self.0;
        let phase_name = status.phase.map(|phase| phase.to_string()).unwrap_or_default();
        phase.show_if(status.phase.is_some(), &METRICS.phase, &[name, &phase_name]);
        let [version, revision, member] = [&status.version, &status.revision, &summary.spec.cluster]
            .map(|label| label.as_deref().unwrap_or_default());
        info.show(&METRICS.info, &[name, version, revision, member, summary.fleet().unwrap_or_default()], 1);
        degraded.show_if(is_degraded(status), &METRICS.degraded, &[name]);
        let holds_back = status.pin.as_ref().is_some_and(|pin| pin.holds_back_change).to_string();
        pinned.show_if(status.pin.is_some(), &METRICS.pinned, &[name, &summary.spec.pin_revision, &holds_back]);
        suspended.show_if(summary.spec.suspend, &METRICS.suspended, &[name]);
        let reason = ready_condition(&status.conditions).map(|ready| ready.reason.as_str());
        outside_window.show_if(reason == Some(&Reason::OutsideWindow.to_string()), &METRICS.outside_window, &[name]);
        let newer = status.available.as_deref();
        available.show_if(newer.is_some(), &METRICS.available, &[name, newer.unwrap_or_default()]);
    }
}
