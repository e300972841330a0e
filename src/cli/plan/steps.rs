//! Steps as lines of text.

use super::changes::{self, Length};
use crate::{
    api::StepAction,
    cli::shell::output::{BOLD, GREEN, RED, YELLOW, printable},
    install::{PlannedStep, plan::PlannedSnapshot},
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
    let note = step.note.as_ref().map(|note| format!("  # {note}")).unwrap_or_default();
    let subject = printable(&secrets.hide(&format!("{}{note}", step.id)));
    let changes: String = step.changes.iter().map(|change| changes::lines(change, "        ", length)).collect();
    format!("{style}{sign} {:7}{style:#} {subject}\n{changes}", step.action.to_string())
}

/// Such as "2 to create, 1 to delete". `None` if there are no steps.
pub fn tally(steps: &[PlannedStep]) -> Option<String> {
    use StepAction::*;
    let counts = [Create, Update, Replace, Adopt, Delete, Keep, Hook].into_iter().filter_map(|action| {
        let count = steps.iter().filter(|step| step.action == action).count();
        let verb = if action == Hook { "run as hooks".into() } else { action.to_string().to_lowercase() };
        (count > 0).then(|| format!("{count} to {verb}"))
    });
    counts.reduce(|all, more| format!("{all}, {more}"))
}

/// The line about the snapshot before the steps, if one is due.
pub fn snapshot(planned: Option<&PlannedSnapshot>, secrets: &Secrets) -> String {
    let line = |planned: &PlannedSnapshot| printable(&secrets.hide(&planned.shown.to_string()));
    planned.map(|planned| format!("{BOLD}Snapshot:{BOLD:#} {}.\n", line(planned))).unwrap_or_default()
}
