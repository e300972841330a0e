//! One installation or fleet: what is the matter and what to do, what runs, and then whatever bears on that.

use super::parts::{facts, fraction, section, verdict};
use crate::{
    api::{DEGRADED, EventReason, Phase, PinStatus, Plan, Severity, StepState},
    cli::{
        plan::{
            Length,
            show::{steps, text},
        },
        shell::{
            layout,
            output::{BOLD, GREEN, RED, YELLOW},
        },
    },
    install::PlannedStep,
    manifest::{Json, ObjectId},
    secrets::Secrets,
};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeSet;

/// A short page has so many clusters and Events. A message names as many findings.
const CLUSTERS: usize = 20;
const FEW: usize = 5;

pub(super) fn text(view: &Value, length: Length) -> String {
    let (plan, is_whole) = (Plan::deserialize(&view["plan"]).unwrap_or_default(), length == Length::Whole);
    let objects = view["inventory"].items().iter();
    let is_well = |object: &&Value| ["Ready", "Completed", "Not checked"].contains(&object["health"].text());
    let (well, unwell): (Vec<_>, Vec<_>) = objects.partition(is_well);
    let objects = unwell.into_iter().chain(well.into_iter().filter(|_| is_whole));
    let mut parts = vec![
        verdict(view["name"].text(), view, usize::MAX),
        summary(view, &plan),
        section("KIND", objects, ["kind", "namespace", "name", "health"]),
    ];
    parts.extend(of_plan(&plan, is_whole || view["phase"] == "AwaitingApproval"));
    if view["phase"] == "AwaitingApproval" {
        let kind = if view["release"].is_null() { "cinst" } else { "fleetinstallation" };
        let command = format!("kubectl get {kind} {} -o yaml | windlass plan -f -", view["name"].text());
        parts.push(format!("To see each changed value and field, run `{command}`.\n"));
    }
    parts.extend(of_fleet(view, if is_whole { usize::MAX } else { CLUSTERS }));
    parts.push(section("YIELDED FIELD", &yielded(view), ["field", "kind", "name", "manager"]));
    // The lines above say what these do.
    let is_routine = |reason: &Value| {
        let is_phase = Phase::deserialize(reason).ok() != Some(Phase::Unknown);
        is_phase
            || [EventReason::HookSucceeded, EventReason::SnapshotTaken].iter().any(|own| *reason == own.to_string())
    };
    let is_news = |event: &&Value| is_whole || !is_routine(&event["reason"]);
    let mut events = Vec::from_iter(view["events"].items().iter().filter(is_news).rev());
    let mut told = BTreeSet::new();
    events.retain(|event| is_whole || told.insert(event["message"].text()));
    events.reverse();
    let recent = &events[if is_whole { 0 } else { events.len().saturating_sub(FEW) }..];
    parts.push(section("EVENT AT", recent.iter().copied(), ["time", "reason", "message"]));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn summary(view: &Value, plan: &Plan) -> String {
    let labelled = |version: &Value, noun: &str, digest: &str| match (version.text(), digest) {
        (version, "") => version.into(),
        ("", _) => format!("{noun} {digest:.10}"),
        (version, _) => format!("{version} ({noun} {digest:.10})"),
    };
    let attempt = match view["phase"].text() {
        "Failed" => "Failing",
        "Installing" | "Upgrading" => "Rolling out",
        _ => "Waiting",
    };
    let attempted = if view["revision"] == plan.revision { "" } else { &plan.revision };
    let running = match view["release"].as_str() {
        Some(release) => ("Target", labelled(&view["version"], "release", release)),
        None => ("Running", labelled(&view["version"], "revision", view["revision"].text())),
    };
    // A fleet's halt and its condition may be about different clusters.
    let repeats = view["phase"] == DEGRADED && view["clusters"].is_null();
    let degraded = view["conditions"].items().iter().find(|other| other["type"] == DEGRADED && !repeats);
    let count = |counts: &Value| if counts.is_null() { String::new() } else { fraction(counts) + " ready" };
    facts(&[
        ("Degraded", degraded.map_or("", |condition| condition["message"].text())),
        ("Cluster", view["cluster"].text()),
        ("Fleet", view["fleet"].text()),
        ("Chart", view["chart"].text()),
        ("Repository", view["repository"].text()),
        (running.0, &running.1),
        (attempt, &labelled(&view["attemptedVersion"], "revision", attempted)),
        ("Path", &plan.path.join(" -> ")),
        ("Pinned to", &PinStatus::deserialize(&view["pin"]).map(|pin| pin.to_string()).unwrap_or_default()),
        ("Available", view["available"].text()),
        ("Objects", &count(&view["objects"])),
        ("Clusters", &count(&view["counts"])),
        ("Snapshot", view["snapshot"].text()),
        ("Deleted", view["deletionTimestamp"].text()),
    ])
}

/// Whoever is to approve a plan needs the whole of it, and others only its size.
fn of_plan(plan: &Plan, is_whole: bool) -> Vec<String> {
    let (secrets, of) =
        (&Secrets::default(), |severity| plan.findings.iter().filter(move |one| one.severity == severity));
    let errors = Vec::from_iter(of(Severity::Error).map(ToString::to_string));
    let errors = if is_whole || errors.len() > FEW { &errors[..] } else { &[] };
    let warnings = Vec::from_iter(of(Severity::Warning).map(ToString::to_string));
    let mut parts = vec![
        text::list("Findings", (RED, '!'), errors, secrets),
        text::list("Warnings", (YELLOW, '!'), &warnings, secrets),
    ];
    let due = plan.steps.iter().filter(|step| step.state == StepState::Pending).map(|step| {
        let id = ObjectId::new(&step.group, &step.kind, &step.namespace, &step.name);
        PlannedStep::new(&id, step.action, step.note.clone())
    });
    let due = Vec::from_iter(due);
    if is_whole {
        parts.extend([
            due.iter().map(|step| steps::lines(step, secrets, Length::Whole)).collect(),
            text::list("Checks", (BOLD, '>'), &plan.checks, secrets),
            text::list("Rights gained", (GREEN, '+'), &plan.permissions.added, secrets),
            text::list("Rights lost", (RED, '-'), &plan.permissions.removed, secrets),
            steps::snapshot(plan.snapshot.as_ref(), secrets),
        ]);
    }
    let omitted = plan.omitted.map(|count| format!(" Status leaves out {count} lines, which `windlass plan` shows."));
    parts.extend(
        steps::tally(&due).map(|tally| format!("{BOLD}Plan:{BOLD:#} {tally}.{}\n", omitted.unwrap_or_default())),
    );
    parts
}

/// The waves, and then the clusters: first those that are not Ready on the release.
fn of_fleet(fleet: &Value, most: usize) -> Vec<String> {
    let waves = fleet["waves"].items();
    let mut clusters = Vec::from_iter(fleet["clusters"].items());
    clusters.sort_by_key(|cluster| {
        let is_well = !["Failed", "Degraded"].contains(&cluster["phase"].text());
        (is_well, cluster["message"].is_null(), waves.iter().position(|wave| wave["name"] == cluster["wave"]))
    });
    let mut listed =
        section("CLUSTER", clusters.iter().copied().take(most), ["name", "wave", "version", "phase", "message"]);
    if clusters.len() > most {
        listed += &format!("... and {} more, which --verbose shows\n", clusters.len() - most);
    }
    let row = |wave: &Value| [wave["name"].text().into(), wave["state"].text().into(), fraction(&wave["counts"])];
    let waves = (!waves.is_empty()).then(|| layout::table(["WAVE", "STATE", "READY"], waves.iter().map(row)));
    waves.into_iter().chain([listed]).collect()
}

/// Each yielded field, with its object's kind and name.
fn yielded(view: &Value) -> Vec<Value> {
    let of_object = |object: &Value| {
        let named = |field: &Value| {
            let mut row = field.clone();
            ["kind", "name"].iter().for_each(|key| row[key] = object[key].clone());
            row
        };
        Vec::from_iter(object["yielded"].items().iter().map(named))
    };
    view["inventory"].items().iter().flat_map(of_object).collect()
}
