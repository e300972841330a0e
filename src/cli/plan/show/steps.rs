//! Steps as lines of text.

use super::changes::{self, Length};
use crate::{
    api::{PlanSnapshot, StepAction},
    cli::shell::{
        layout::{self, printable},
        output::{BOLD, GREEN, RED, YELLOW},
    },
    install::PlannedStep,
    secrets::Secrets,
};

pub fn lines(step: &PlannedStep, secrets: &Secrets, length: Length) -> String {
    let (style, sign) = match step.action {
        StepAction::Create => (GREEN, "  +"),
        StepAction::Update | StepAction::Adopt => (YELLOW, "  ~"),
        StepAction::Replace => (RED, "-/+"),
        StepAction::Delete => (RED, "  -"),
        StepAction::Keep => (BOLD, "  ="),
        StepAction::Hook => (BOLD, "  >"),
    };
    let lead = format!("{style}{sign} {:7}{style:#} ", step.action.to_string());
    let shown = |text: String| layout::hang(&lead, &printable(&secrets.hide(&text)));
    let mut text = shown(step.id.to_string());
    if let Some(note) = &step.note {
        text = Some(shown(format!("{}  # {note}", step.id)))
            .filter(|line| line.lines().count() == 1)
            .unwrap_or_else(|| text + &layout::hang("            # ", &printable(&secrets.hide(note))));
    }
    text + &String::from_iter(step.changes.iter().map(|change| changes::lines(change, "        ", length)))
}

/// Such as "2 to create, 1 to delete". `None` if there are no steps.
pub fn tally(steps: &[PlannedStep]) -> Option<String> {
    use StepAction::*;
    let counts = [Create, Update, Replace, Adopt, Delete, Keep, Hook].into_iter().filter_map(|action| {
        let count = steps.iter().filter(|step| step.action == action).count();
        let verb = if action == Hook {
            if count == 1 { "run as a hook" } else { "run as hooks" }.into()
        } else {
            action.to_string().to_lowercase()
        };
        (count > 0).then(|| format!("{count} to {verb}"))
    });
    counts.reduce(|all, more| format!("{all}, {more}"))
}

/// The line about the snapshot before the steps, if one is due.
pub fn snapshot(planned: Option<&PlanSnapshot>, secrets: &Secrets) -> String {
    let line = |planned: &PlanSnapshot| printable(&secrets.hide(&planned.to_string()));
    planned.map(|planned| format!("{BOLD}Snapshot:{BOLD:#} {}.\n", line(planned))).unwrap_or_default()
}
