//! A survey for a terminal.

use super::summary;
use crate::{
    cli::shell::output::{self, BOLD, RED, YELLOW, printable},
    survey::{Finding, Operator, Survey},
};
use anstyle::Style;

/// So many findings of one reason are shown for each operator.
const ALIKE: usize = 3;

pub fn of(survey: &Survey, width: usize) -> String {
    let mut parts = vec![format!("{BOLD}{}{BOLD:#}\n", summary::headline(survey))];
    parts.extend(survey.operators.iter().filter(|one| !one.findings.is_empty()).map(|one| findings(one, width)));
    if !survey.operators.is_empty() {
        parts.push(output::table_within(width, summary::COLUMNS, survey.operators.iter().map(summary::row)));
    }
    let unknowns = String::from_iter(summary::unknowns(survey, 5).iter().map(|line| wrapped(line, "  ? ", width)));
    parts.extend((!unknowns.is_empty()).then(|| format!("{BOLD}Not known:{BOLD:#}\n{unknowns}")));
    parts.join("\n")
}

fn findings(operator: &Operator, width: usize) -> String {
    let title = wrapped(&format!("{} ({})", operator.name, summary::description(operator)), "", width);
    let mut text = styled(BOLD, &title);
    for alike in operator.findings.chunk_by(|a, b| a.reason == b.reason) {
        let reason = alike[0].reason;
        text += &styled(if reason.is_grave() { RED } else { YELLOW }, &format!("  {reason}"));
        text.extend(alike.iter().take(ALIKE).map(|Finding { message, .. }| wrapped(message, "    - ", width)));
        if alike.len() > ALIKE {
            text +=
                &wrapped(&format!("and {} more, which -o json and -o html list", alike.len() - ALIKE), "    - ", width);
        }
    }
    text
}

fn styled(style: Style, lines: &str) -> String {
    format!("{style}{}{style:#}\n", lines.trim_end())
}

fn wrapped(text: &str, lead: &str, width: usize) -> String {
    let indent = " ".repeat(lead.len());
    let options = textwrap::Options::new(width).initial_indent(lead).subsequent_indent(&indent);
    textwrap::fill(&printable(text), options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
}
