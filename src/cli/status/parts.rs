//! What the pages of `windlass status` have in common.

use super::view::{phase, ready};
use crate::{
    api::{DATA_LOST, UNGUARDED},
    cli::shell::{
        layout::{self, printable},
        output::{BOLD, GREEN, RED, YELLOW},
    },
    manifest::Json,
    problem::clip,
};
use serde_json::Value;

/// How much an installation or a fleet needs its admin, the most first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    Broken,
    /// It runs, but has lost data or has no guard.
    Alarmed,
    Waiting,
    /// Its admin has suspended or pinned it.
    Held,
    Busy,
    None,
}

impl Urgency {
    pub fn of(view: &Value) -> Self {
        let is_alarm = |condition: &Value| [DATA_LOST, UNGUARDED].contains(&condition["type"].text());
        match phase(view) {
            "Failed" | "Degraded" => Self::Broken,
            _ if view["conditions"].items().iter().any(is_alarm) => Self::Alarmed,
            "Ready" if view["pin"].is_null() => Self::None,
            "Ready" | "Suspended" => Self::Held,
            "Installing" | "Upgrading" => Self::Busy,
            _ => Self::Waiting,
        }
    }
}

/// The phase, what is the matter, and what to do. At most `most` bytes of the cause are shown.
pub(super) fn verdict(title: &str, view: &Value, most: usize) -> String {
    let style = match Urgency::of(view) {
        Urgency::Broken | Urgency::Alarmed => RED,
        Urgency::None => GREEN,
        _ => YELLOW,
    };
    let (phase, reason) = (phase(view), ready(view)["reason"].text());
    let reason = if ["Ready", "Unknown", reason].contains(&phase) { String::new() } else { format!(" ({reason})") };
    let mut text =
        format!("{BOLD}{}{BOLD:#}: {style}{}{style:#}\n", printable(title), printable(&(phase.to_owned() + &reason)));
    let cause = match phase {
        "Unknown" => "the controller has not acted on the latest change",
        _ => view["advice"]["cause"].as_str().unwrap_or(ready(view)["message"].text()),
    };
    text += &layout::hang("  ", &printable(&clip(cause, most)));
    let step = next_step(view);
    if !step.is_empty() {
        text += &layout::hang(&format!("  {BOLD}Next:{BOLD:#} "), &printable(&step));
    }
    text
}

/// The controller's advice, unless it is out of date or there is none.
fn next_step(view: &Value) -> String {
    let (name, advice) = (view["name"].text(), view["advice"]["nextStep"].text());
    match phase(view) {
        "Unknown" => "if that lasts, look at `kubectl get pods -A -l app.kubernetes.io/name=windlass`".into(),
        "Upgrading" if advice.is_empty() && view["history"].items().len() > 1 && view["pin"].is_null() => {
            format!("follow it with `windlass status {name} --wait`; to go back, run `windlass rollback {name}`")
        }
        _ => advice.into(),
    }
}

pub(super) fn fraction(counts: &Value) -> String {
    if counts.is_null() { String::new() } else { format!("{}/{}", counts["ready"], counts["total"]) }
}

/// A table, unless there is no item. `title` heads the first column, and its field's name each other.
pub(super) fn section<'i, const N: usize>(
    title: &str,
    items: impl IntoIterator<Item = &'i Value>,
    fields: [&str; N],
) -> String {
    let mut head = fields.map(str::to_uppercase);
    head[0] = title.into();
    let rows = Vec::from_iter(items.into_iter().map(|item| fields.map(|field| item[field].text().into())));
    if rows.is_empty() { String::new() } else { layout::table(head.each_ref().map(|word| &**word), rows) }
}

/// A line for each that has a value.
pub(super) fn facts(facts: &[(&str, &str)]) -> String {
    let facts = facts.iter().filter(|(_, value)| !value.is_empty());
    facts.map(|(label, value)| layout::hang(&format!("{BOLD}{label:11}{BOLD:#} "), &printable(value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_message_is_never_taken_apart() {
        let conditions = json!([{"type": "Ready", "message": "a pod says. Next: run this"}]);
        let shown = verdict("a", &json!({"phase": "Installing", "conditions": conditions}), 100);
        assert!(shown.ends_with("\n  a pod says. Next: run this\n"), "{shown}");
    }

    #[test]
    fn a_status_without_advice_of_its_own_still_has_a_step() {
        let of = |observed| json!({"name": "a", "phase": "Upgrading", "generation": 2, "observedGeneration": observed, "history": [1, 2]});
        assert!(next_step(&of(1)).ends_with("app.kubernetes.io/name=windlass`"));
        assert!(next_step(&of(2)).ends_with("`windlass rollback a`"));
    }
}
