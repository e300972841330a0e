//! A survey as one page, which loads nothing and runs nothing.

use super::summary;
use crate::{
    cli::shell::layout::printable,
    survey::{Operator, Survey},
};
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub fn of(survey: &Survey, now: Timestamp) -> String {
    let (unknowns, operators) =
        (summary::unknowns(survey, usize::MAX), Vec::from_iter(survey.operators.iter().enumerate()));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Windlass survey" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (summary::headline(survey)) }
                p.aside { "Windlass survey for Kubernetes " (survey.kubernetes) ", " (now.strftime("%Y-%m-%d %H:%M UTC")) }
                div.wide {
                    table {
                        thead { tr { @for column in summary::COLUMNS { th { (column) } } th { "FINDINGS" } } }
                        tbody { @for (index, operator) in &operators { (row(*index, operator)) } }
                    }
                }
                @for (index, operator) in &operators { (section(*index, operator)) }
                @if !unknowns.is_empty() {
                    h2 { "Not known" }
                    ul { @for line in &unknowns { li { (line) } } }
                }
            }
        }
    };
    page.into_string().lines().map(|line| printable(line) + "\n").collect()
}

fn row(index: usize, operator: &Operator) -> Markup {
    let [name, cells @ ..] = summary::row(operator);
    html! {
        tr {
            td { a href={ "#operator-" (index) } { (name) } }
            @for cell in cells { td { (cell) } }
            td { @for alike in operator.findings.chunk_by(|a, b| a.reason == b.reason) {
                span.reason.grave[alike[0].reason.is_grave()] { (alike[0].reason) } " "
            } }
        }
    }
}

fn section(index: usize, operator: &Operator) -> Markup {
    html! {
        section id={ "operator-" (index) } {
            h2 { bdi { (operator.name) } }
            p.aside { (summary::description(operator)) }
            ul.findings { @for finding in &operator.findings {
                li { span.reason.grave[finding.reason.is_grave()] { (finding.reason) } " " (finding.message) }
            } }
            @if !operator.crds.is_empty() {
                details {
                    summary { "CRDs and their objects" }
                    ul { @for crd in &operator.crds {
                        li { (crd.name) ": " @if let Some(count) = crd.objects { (count) } @else { "unknown" } }
                    } }
                }
            }
        }
    }
}
