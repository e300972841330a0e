//! Status as tables for people to read.

use super::view::{phase, ready};
use crate::{
    api::{DATA_LOST, PinStatus, PlanSnapshot, UNGUARDED},
    cli::shell::output::{BOLD, printable, table},
    manifest::Json,
    problem::clip,
};
use serde::Deserialize;
use serde_json::Value;

pub(super) fn overview(installations: &[Value], fleets: &[Value]) -> String {
    let trouble = |view: &Value| match phase(view) {
        "Ready" if let Some(alarm) = alarm(view) => clip(&alarm, 100),
        "Ready" => pin(view).map(|pin| format!("pinned to {pin}")).unwrap_or_default(),
        _ => clip(ready(view)["message"].text(), 100),
    };
    let rows = installations.iter().map(|view| {
        let [name, phase, reason] = [view["name"].text(), phase(view), ready(view)["reason"].text()].map(String::from);
        [name, version(view), phase, reason, fraction(&view["objects"]), trouble(view)]
    });
    let mut text = table(["NAME", "VERSION", "PHASE", "REASON", "READY", "MESSAGE"], rows);
    for fleet in fleets {
        let (name, phase, ready) = (fleet["name"].text(), phase(fleet), fraction(&fleet["counts"]));
        text += &format!("\n{BOLD}Fleet {name}{BOLD:#}: {phase}, {ready} clusters ready\n{}", clusters(fleet));
    }
    text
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

fn alarm(view: &Value) -> Option<String> {
    let condition = view["conditions"]
        .items()
        .iter()
        .find(|condition| [DATA_LOST, UNGUARDED].contains(&condition["type"].text()))?;
    Some(format!("{}: {}", condition["type"].text(), condition["message"].text()))
}

fn pin(view: &Value) -> Option<String> {
    PinStatus::deserialize(&view["pin"]).ok().map(|pin| pin.to_string())
}

fn fraction(counts: &Value) -> String {
    if counts.is_null() { String::new() } else { format!("{}/{}", counts["ready"], counts["total"]) }
}

fn clusters(fleet: &Value) -> String {
    let row = |wave: &Value| [wave["name"].text().into(), wave["state"].text().into(), fraction(&wave["counts"])];
    let waves = Vec::from_iter(fleet["waves"].items().iter().map(row));
    let mut clusters = Vec::from_iter(fleet["clusters"].items());
    clusters.sort_by_key(|cluster| waves.iter().position(|[name, ..]: &[String; 3]| cluster["wave"] == *name));
    let fields = ["name", "phase", "reason", "revision", "version", "wave", "message"];
    let rows = clusters.into_iter().map(|cluster| fields.map(|field| clip(cluster[field].text(), 80)));
    let clusters = table(["CLUSTER", "PHASE", "REASON", "REVISION", "VERSION", "WAVE", "MESSAGE"], rows);
    if waves.is_empty() { clusters } else { format!("{}\n{clusters}", table(["WAVE", "STATE", "READY"], waves)) }
}

/// Each yielded field, with its object's kind and name.
fn yielded(inventory: &Value) -> Value {
    let of_object = |object: &Value| {
        let named = |field: &Value| {
            let mut row = field.clone();
            ["kind", "namespace", "name"].iter().for_each(|key| row[key] = object[key].clone());
            row
        };
        Vec::from_iter(object["yielded"].items().iter().map(named))
    };
    inventory.items().iter().flat_map(of_object).collect()
}

/// The controller's advice, unless it is out of date or there is none.
fn next_step(view: &Value) -> String {
    let (name, advice) = (view["name"].text(), view["advice"]["nextStep"].text());
    match phase(view) {
        "Unknown" => "the controller has not acted on the latest change, so all of the above may be out of date; \
            if that lasts, look at `kubectl get pods -A -l app.kubernetes.io/name=windlass`"
            .into(),
        "Upgrading" if advice.is_empty() && view["history"].items().len() > 1 && view["pin"].is_null() => {
            format!("follow it with `windlass status {name} --wait`; to go back, run `windlass rollback {name}`")
        }
        _ => advice.into(),
    }
}

/// A table, unless the list is empty. `title` heads the first column, and its field's name each other.
pub(super) fn section<const N: usize>(title: &str, list: &Value, fields: [&str; N]) -> String {
    let mut head = fields.map(str::to_uppercase);
    head[0] = title.into();
    let rows = list.items().iter().map(|item| fields.map(|field| item.as_str().unwrap_or(item[field].text()).into()));
    if list.items().is_empty() {
        String::new()
    } else {
        format!("\n{}", table(head.each_ref().map(|word| &**word), rows))
    }
}

/// A line for each that has a value.
pub(super) fn facts(facts: &[(&str, &str)]) -> String {
    let facts = facts.iter().filter(|(_, value)| !value.is_empty());
    facts.map(|(label, value)| format!("{BOLD}{label:9}{BOLD:#} {}\n", printable(value))).collect()
}

pub(super) fn detail(view: &Value) -> String {
    let (condition, plan) = (ready(view), &view["plan"]);
    let message = view["advice"]["cause"].as_str().unwrap_or(condition["message"].text());
    let (step, pinned, version) = (next_step(view), pin(view).unwrap_or_default(), version(view));
    // A fleet's halt and its condition may be about different clusters.
    let repeats = view["phase"] == "Degraded" && view["clusters"].is_null();
    let is_other_trouble = |other: &&Value| other["type"] == "Degraded" && !repeats;
    let degraded = view["conditions"].items().iter().find(is_other_trouble).map_or("", |other| other["message"].text());
    let facts = [
        ("Name", view["name"].text()),
        ("Cluster", view["cluster"].text()),
        ("Phase", phase(view)),
        ("Reason", condition["reason"].text()),
        ("Message", message),
        ("Degraded", degraded),
        ("Version", &version),
        ("Path", &Vec::from_iter(plan["path"].strings()).join(" -> ")),
        ("Available", view["available"].text()),
        ("Revision", view["revision"].text()),
        ("Release", view["release"].text()),
        ("Pinned", &pinned),
        ("Snapshot", view["snapshot"].text()),
        ("Deleted", view["deletionTimestamp"].text()),
        ("Next", plan["revision"].text()),
    ];
    let mut text = self::facts(&facts);
    text += &section("KIND", &view["inventory"], ["kind", "namespace", "name", "health"]);
    text += &section("YIELDED FIELD", &yielded(&view["inventory"]), ["field", "kind", "namespace", "name", "manager"]);
    text += &section("STEP", &plan["steps"], ["action", "kind", "namespace", "name", "state", "note"]);
    if let Ok(snapshot) = PlanSnapshot::deserialize(&plan["snapshot"]) {
        text += &format!("\n{BOLD}Snapshot:{BOLD:#} {}.\n", printable(&snapshot.to_string()));
    }
    text += &section("CHECKS", &plan["checks"], [""]);
    text += &section("RIGHTS GAINED", &plan["permissions"]["added"], [""]);
    text += &section("RIGHTS LOST", &plan["permissions"]["removed"], [""]);
    text += &section("FINDING", &plan["findings"], ["severity", "object", "field", "message"]);
    if !view["clusters"].is_null() {
        text += &format!("\n{}", clusters(view));
    }
    text += &section("EVENT AT", &view["events"], ["time", "type", "reason", "message"]);
    // Last, where it is still on the screen after a long list of objects.
    if !step.is_empty() {
        text += &format!("\n{BOLD}Next step:{BOLD:#} {}\n", printable(&step));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_message_is_never_taken_apart() {
        let conditions = json!([{"type": "Ready", "message": "a pod says. Next: run this"}]);
        let shown = detail(&json!({"phase": "Installing", "conditions": conditions}));
        assert!(shown.contains("a pod says. Next: run this") && !shown.contains("Next step"), "{shown}");
    }

    #[test]
    fn a_status_without_advice_of_its_own_still_ends_with_a_step() {
        let of = |observed| json!({"name": "a", "phase": "Upgrading", "generation": 2, "observedGeneration": observed, "history": [1, 2]});
        assert!(detail(&of(1)).ends_with("app.kubernetes.io/name=windlass`\n"));
        assert!(detail(&of(2)).ends_with("`windlass rollback a`\n"));
    }
}
