//! What a survey's text and its page both say.

use crate::{
    cli::shell::output::grouped,
    problem::some_of,
    survey::{Operator, Survey},
};

pub const COLUMNS: [&str; 7] = ["OPERATOR", "NAMESPACE", "INSTALLER", "VERSION", "LATEST", "CRDS", "OBJECTS"];

pub fn headline(Survey { operators, unread, .. }: &Survey) -> String {
    let (total, with_findings) = (operators.len(), operators.iter().filter(|one| !one.findings.is_empty()).count());
    let is_partial = !unread.is_empty() || operators.iter().any(|one| !one.unknown.is_empty());
    let of_all = if total == 1 { "1 operator".into() } else { format!("{total} operators") };
    match with_findings {
        0 if is_partial => format!("No findings in what could be read of {of_all}."),
        0 => format!("No findings in {of_all}."),
        1 => format!("1 of {of_all} has findings."),
        _ => format!("{with_findings} of {of_all} have findings."),
    }
}

/// Such as `Helm, namespace keda, chart keda 2.17.0`.
pub fn description(Operator { installer, namespace, chart, version, .. }: &Operator) -> String {
    let release = match (chart, version) {
        (Some(chart), Some(version)) => Some(format!("chart {chart} {version}")),
        (_, version) => version.clone(),
    };
    let parts =
        [Some(installer.to_string()), namespace.as_ref().map(|namespace| format!("namespace {namespace}")), release];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

pub fn row(operator: &Operator) -> [String; 7] {
    let known = |value: Option<String>| value.unwrap_or("unknown".into());
    [
        operator.name.clone(),
        operator.namespace.clone().unwrap_or("-".into()),
        operator.installer.to_string(),
        known(operator.version.clone()),
        known(operator.latest.clone()),
        operator.crds.len().to_string(),
        known(operator.objects().map(|count| count.to_string())),
    ]
}

/// What is not known. A cause that many operators share is given once, with at most `named` of them.
pub fn unknowns(survey: &Survey, named: usize) -> Vec<String> {
    let pairs = survey.operators.iter().flat_map(|one| one.unknown.iter().map(|unknown| (unknown, &one.name)));
    let shared = grouped(pairs).into_iter().map(|(unknown, mut names)| {
        names.dedup();
        format!("of {}, {unknown}", some_of(names, named, ", "))
    });
    survey.unread.iter().cloned().chain(shared).collect()
}
