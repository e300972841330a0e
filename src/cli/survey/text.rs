//! A survey for a terminal.

use super::summary;
use crate::{
    cli::shell::{
        layout::{self, printable},
        output::{BOLD, RED, YELLOW},
    },
    survey::{Finding, Operator, Survey},
};
use anstyle::Style;

/// So many findings of one reason are shown for each operator.
const ALIKE: usize = 3;

pub fn of(survey: &Survey) -> String {
    let mut parts = vec![format!("{BOLD}{}{BOLD:#}\n", summary::headline(survey))];
    parts.extend(survey.operators.iter().filter(|one| !one.findings.is_empty()).map(findings));
    if !survey.operators.is_empty() {
        parts.push(layout::table(summary::COLUMNS, survey.operators.iter().map(summary::row)));
    }
    let unknowns =
        String::from_iter(summary::unknowns(survey, 5).iter().map(|line| layout::hang("  ? ", &printable(line))));
    parts.extend((!unknowns.is_empty()).then(|| format!("{BOLD}Not known:{BOLD:#}\n{unknowns}")));
    parts.join("\n")
}

fn findings(operator: &Operator) -> String {
    let title = layout::hang("", &printable(&format!("{} ({})", operator.name, summary::description(operator))));
    let mut text = styled(BOLD, &title);
    for alike in operator.findings.chunk_by(|a, b| a.reason == b.reason) {
        let reason = alike[0].reason;
        text += &styled(if reason.is_grave() { RED } else { YELLOW }, &format!("  {reason}"));
        text.extend(
            alike.iter().take(ALIKE).map(|Finding { message, .. }| layout::hang("    - ", &printable(message))),
        );
        if alike.len() > ALIKE {
            text += &layout::hang(
                "    - ",
                &printable(&format!("and {} more, which -o json and -o html list", alike.len() - ALIKE)),
            );
        }
    }
    text
}

fn styled(style: Style, lines: &str) -> String {
    format!("{style}{}{style:#}\n", lines.trim_end())
}
