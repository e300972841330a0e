//! Prometheus metrics, in the default registry beside the process collector's.

use super::series::Gauge;
use prometheus::{
    Histogram, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, TextEncoder, register_histogram, register_int_counter,
    register_int_counter_vec, register_int_gauge, register_int_gauge_vec,
};
use std::sync::LazyLock;

pub struct Metrics {
    pub phase: Gauge,
    pub degraded: Gauge,
    pub info: Gauge,
    pub pinned: Gauge,
    pub suspended: Gauge,
    pub outside_window: Gauge,
    pub available: Gauge,
    pub fleet_phase: Gauge,
    pub fleet_reason: Gauge,
    pub fleet_clusters: Gauge,
    pub fleet_pinned: Gauge,
    pub member_ready: Gauge,
    pub member_token_expiry: Gauge,
    pub misplaced: IntGaugeVec,
    pub reconciles: IntCounterVec,
    pub reconcile_duration: Histogram,
    pub drift_repairs: IntCounterVec,
    pub api_warnings: IntCounter,
    pub api_requests: IntCounterVec,
    pub leader: IntGauge,
    #[cfg_attr(not(test), expect(dead_code, reason = "it never changes"))]
    build: IntGaugeVec,
}

#[expect(clippy::expect_used, reason = "the names are constants, registered once")]
pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| register().expect("valid metric definitions"));

fn register() -> prometheus::Result<Metrics> {
    let gauges = |name: &str, help: &str, labels: &[&str]| {
        let gauge = Gauge::new(name, help, labels)?;
        prometheus::register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let counters = |name: &str, help: &str, labels: &[&str]| register_int_counter_vec!(name, help, labels);
    let build = register_int_gauge_vec!("windlass_build_info", "The running version.", &["version"])?;
    build.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
    let reconciles = counters(
        "windlass_reconciles_total",
        "Passes over an installation, by their result: success, waiting or error.",
        &["result"],
    )?;
    for result in ["success", "waiting", "error"] {
        start_at_zero(&reconciles, result);
    }
    Ok(Metrics {
        phase: gauges("windlass_installation_phase", "1 for each installation's current phase.", &["name", "phase"])?,
        degraded: gauges(
            "windlass_installation_degraded",
            "1 for each installation whose running revision is in trouble, whatever its phase.",
            &["name"],
        )?,
        info: gauges(
            "windlass_installation_info",
            "1 for each installation, with what it last applied in full.",
            &["name", "version", "revision", "member", "fleet"],
        )?,
        pinned: gauges(
            "windlass_installation_pinned",
            "1 for each installation that is pinned to a revision.",
            &["name", "revision", "holds_back_change"],
        )?,
        suspended: gauges("windlass_installation_suspended", "1 for each installation that is suspended.", &["name"])?,
        outside_window: gauges(
            "windlass_installation_outside_window",
            "1 for each installation whose upgrade waits for a maintenance window.",
            &["name"],
        )?,
        available: gauges(
            "windlass_installation_available",
            "1 for each installation that has a newer version which its spec does not take.",
            &["name", "version"],
        )?,
        fleet_phase: gauges("windlass_fleet_phase", "1 for each fleet's current phase.", &["name", "phase"])?,
        fleet_reason: gauges("windlass_fleet_reason", "1 for the reason of each fleet's phase.", &["name", "reason"])?,
        fleet_clusters: gauges(
            "windlass_fleet_clusters",
            "How many of a fleet's clusters are placed, and how many are ready.",
            &["name", "state"],
        )?,
        fleet_pinned: gauges("windlass_fleet_pinned", "1 for each fleet that is pinned to a release.", &["name"])?,
        member_ready: gauges(
            "windlass_member_ready",
            "1 for each member cluster that can be used, and 0 for the others.",
            &["name"],
        )?,
        member_token_expiry: gauges(
            "windlass_member_token_expiry_timestamp_seconds",
            "When the token for a member cluster ends, in seconds since 1970.",
            &["name"],
        )?,
        misplaced: register_int_gauge_vec!(
            "windlass_resources_without_one_shard",
            "How many of Windlass's resources are taken by none of the running shards, and how many by several.",
            &["shards"]
        )?,
        build,
        reconciles,
        reconcile_duration: register_histogram!(
            "windlass_reconcile_duration_seconds",
            "How long a pass over an installation took.",
            vec![0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0]
        )?,
        drift_repairs: counters("windlass_drift_repairs_total", "Objects restored after drift.", &["kind"])?,
        api_warnings: register_int_counter!(
            "windlass_api_warnings_total",
            "Warnings that API servers gave about applied objects."
        )?,
        api_requests: counters("windlass_api_requests_total", "Requests to API servers.", &["method", "code"])?,
        leader: register_int_gauge!("windlass_leader", "1 while this process leads.")?,
    })
}

/// Prometheus sees no increase in a series that is born with the value 1.
pub fn start_at_zero(counters: &IntCounterVec, label: &str) {
    counters.with_label_values(&[label]);
}

/// Every metric, also those that have no series yet.
#[cfg(test)]
pub fn all() -> [&'static dyn prometheus::core::Collector; 21] {
    #[rustfmt::skip]
    let Metrics {
        phase, degraded, info, pinned, suspended, outside_window, available, fleet_phase, fleet_reason, fleet_clusters,
        fleet_pinned, member_ready, member_token_expiry, misplaced, reconciles, reconcile_duration, drift_repairs,
        api_warnings, api_requests, leader, build,
    } = &*METRICS;
    #[rustfmt::skip]
    return [
        phase, degraded, info, pinned, suspended, outside_window, available, fleet_phase, fleet_reason, fleet_clusters,
        fleet_pinned, member_ready, member_token_expiry, misplaced, reconciles, reconcile_duration, drift_repairs,
        api_warnings, api_requests, leader, build,
    ];
}

pub fn text() -> String {
    LazyLock::force(&METRICS);
    TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default()
}
