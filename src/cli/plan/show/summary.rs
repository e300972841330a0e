//! The line with which each plan is summed up, beside its text.

use super::{changes::Length, steps, text};
use crate::{
    cli::{
        plan::{
            planner::{Planned, Unplanned},
            releases,
        },
        shell::{
            layout,
            output::{GREEN, RED, YELLOW},
        },
    },
    crd::data_check::has_errors,
    install::{Restraint, Review},
    installer::plan::ReleasePlan,
};
use anstyle::Style;

/// What an apply does to one installation, fleet or release, the gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Refused,
    Harm,
    Uninstall,
    Change,
    Install,
    Nothing,
}

impl Effect {
    pub fn sign(self) -> (Style, char) {
        match self {
            Self::Refused | Self::Harm => (RED, '!'),
            Self::Uninstall => (RED, '-'),
            Self::Change => (YELLOW, '~'),
            Self::Install => (GREEN, '+'),
            Self::Nothing => (Style::new(), '='),
        }
    }
}

pub struct Section {
    pub effect: Effect,
    pub name: String,
    /// Such as `1.0.0 -> 2.0.0`.
    pub versions: String,
    /// In Windlass's own words, with none of a user's.
    pub outcome: String,
    /// Empty if the line says all.
    pub text: String,
}

impl Section {
    pub fn of_installation(planned: &Planned, length: Length) -> Self {
        let (review, restraints, current) =
            (&planned.preview.review, &planned.preview.restraints, &planned.preview.current);
        let effect = match () {
            () if !review.problems.is_empty() => Effect::Refused,
            () if restraints.iter().any(|restraint| matches!(restraint, Restraint::Deletion(_))) => Effect::Uninstall,
            () if is_forced(review) => Effect::Harm,
            () if !planned.changes_something() => Effect::Nothing,
            () if current.is_none() => Effect::Install,
            () => Effect::Change,
        };
        let remarks = restraints.iter().filter_map(remark).map(|remark| format!("; {remark}"));
        let has_more = effect != Effect::Nothing || !restraints.is_empty() || has_lines(review);
        Self {
            effect,
            name: planned.name.clone(),
            versions: versions(current.as_ref().and_then(|past| past.version.as_deref()), review.version.as_deref()),
            outcome: outcome(review, "Refused", effect) + &String::from_iter(remarks),
            text: if has_more { text::plan(planned, length) } else { String::new() },
        }
    }

    pub fn of_release(plan: &ReleasePlan, length: Length) -> Self {
        let effect = match () {
            () if !plan.review.problems.is_empty() => Effect::Refused,
            () if !plan.review.may_change_something() => Effect::Nothing,
            () if plan.running.is_none() => Effect::Install,
            () => Effect::Change,
        };
        let has_more = effect != Effect::Nothing || has_lines(&plan.review);
        Self {
            effect,
            name: plan.name.clone(),
            versions: versions(plan.running.as_deref(), plan.review.version.as_deref()),
            outcome: outcome(&plan.review, &format!("Not safe with {}", plan.installer), effect),
            text: if has_more { releases::text(plan, length) } else { String::new() },
        }
    }

    pub fn of_unplanned(Unplanned { name, reason, .. }: &Unplanned) -> Self {
        let (outcome, versions, text) = (format!("No plan: {reason}"), String::new(), String::new());
        Self { effect: Effect::Refused, name: name.clone(), versions, outcome, text }
    }
}

/// A finding that is an error refuses the plan, unless `forceRevision` has accepted it.
pub fn is_forced(review: &Review) -> bool {
    review.problems.is_empty() && has_errors(&review.findings)
}

fn has_lines(review: &Review) -> bool {
    !(review.steps.is_empty() && review.values.is_empty() && review.findings.is_empty() && review.unchecked.is_empty())
}

pub fn versions(old: Option<&str>, new: Option<&str>) -> String {
    match (old, new) {
        (Some(old), Some(new)) if old != new => format!("{old} -> {new}"),
        _ => new.or(old).unwrap_or_default().into(),
    }
}

fn outcome(review: &Review, refused: &str, effect: Effect) -> String {
    if let Some(problem) = review.problems.first() {
        return format!("{refused}: {}", problem.reason);
    }
    let tally = steps::tally(&review.steps);
    let said = match effect {
        Effect::Uninstall => format!("Uninstall: {}", tally.unwrap_or("no object is touched".into())),
        Effect::Harm => format!("Harms data by force: {}", tally.unwrap_or_default()),
        Effect::Nothing => tally.unwrap_or("No changes".into()),
        _ => tally.unwrap_or(if review.is_partial { "It may change" } else { "No object changes" }.into()),
    };
    said + if review.unchecked.is_empty() { "" } else { "; not all is checked" }
}

fn remark(restraint: &Restraint) -> Option<&'static str> {
    Some(match restraint {
        Restraint::Deletion(waits) => waits.first().map(|_| "it waits")?,
        Restraint::Pin => "pinned",
        Restraint::Abandoned(_) => "rolled back",
        Restraint::Failure(_) => "waits for a retry",
        Restraint::Suspension => "suspended",
        Restraint::Approval => "waits for approval",
        Restraint::Window(_) => "waits for its window",
        Restraint::Retry => "tried again",
    })
}

/// A line for each section, and then their texts.
pub fn text(sections: &[Section]) -> String {
    let has_versions = sections.iter().any(|section| !section.versions.is_empty());
    let rows = sections.iter().map(|Section { effect, name, versions, outcome, .. }| {
        let versions = has_versions.then(|| versions.clone());
        [format!("{} {name}", effect.sign().1)].into_iter().chain(versions).chain([outcome.clone()]).collect()
    });
    let lines = layout::columns(layout::width(), rows).into_iter().zip(sections).map(|(line, section)| {
        let style = section.effect.sign().0;
        format!("{style}{}{style:#}\n", line.trim_end())
    });
    let texts = sections.iter().filter(|section| !section.text.is_empty());
    lines.chain(texts.map(|section| format!("\n{}", section.text))).collect()
}
