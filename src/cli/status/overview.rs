//! Many installations and fleets: first those that need attention, and then a table of all.

use super::{
    parts::{Urgency, fraction, verdict},
    view::phase,
};
use crate::{cli::shell::layout, manifest::Json};
use serde_json::Value;

/// So many are explained, each with so many bytes of its cause.
const EXPLAINED: usize = 5;
const CAUSE: usize = 280;

/// A fleet stands for its installations, except for an alarm, which its own status lacks.
pub(super) fn text(installations: &[Value], fleets: &[Value]) -> String {
    let is_of_fleet = |view: &Value| fleets.iter().any(|fleet| fleet["name"] == view["fleet"]);
    let single = installations.iter().filter(|view| !is_of_fleet(view) || Urgency::of(view) == Urgency::Alarmed);
    let mut all = Vec::from_iter(single.map(|view| (view["name"].text().to_owned(), view)));
    all.extend(fleets.iter().map(|view| (format!("fleet/{}", view["name"].text()), view)));
    all.sort_by_key(|(_, view)| Urgency::of(view));
    let notable = &all[..all.partition_point(|(_, view)| Urgency::of(view) != Urgency::None)];
    let mut parts = Vec::from_iter(notable.iter().take(EXPLAINED).map(|(name, view)| verdict(name, view, CAUSE)));
    if notable.len() > EXPLAINED {
        parts.push(format!("For the other {}, run `windlass status NAME`.\n", notable.len() - EXPLAINED));
    }
    let rows = all.iter().map(|(name, view)| {
        let ready = match &view["counts"] {
            Value::Null => fraction(&view["objects"]),
            counts => format!("{} clusters", fraction(counts)),
        };
        let [cluster, chart] = ["cluster", "chart"].map(|field| view[field].text().to_owned());
        [name.clone(), cluster, chart, version(view), phase(view).into(), ready]
    });
    parts.push(layout::table(["NAME", "CLUSTER", "CHART", "VERSION", "PHASE", "READY"], rows));
    parts.join("\n")
}

/// The version that runs, and beside it the one that the phase is about.
fn version(view: &Value) -> String {
    let running = view["version"].text();
    let Some(attempted) = view["attemptedVersion"].as_str().filter(|attempted| *attempted != running) else {
        return running.into();
    };
    let fate = match view["phase"].text() {
        "Failed" => "fails",
        "Installing" | "Upgrading" => "is under way",
        _ => "waits",
    };
    if running.is_empty() { format!("{attempted} {fate}") } else { format!("{running} ({attempted} {fate})") }
}
