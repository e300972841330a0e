//! A plan for people to read.

use super::{
    brief,
    changes::{self, Length},
    fold, steps,
};
use crate::{
    api::Severity,
    apply::diff::FieldChange,
    cli::{
        plan::planner::Planned,
        shell::{
            layout::{self, printable},
            output::{BOLD, GREEN, RED, YELLOW, remark},
        },
    },
    install::{Grant, PermissionChanges, Restraint, Review},
    manifest::RevisionId,
    problem::{Problem, clip},
    secrets::Secrets,
};
use anstyle::Style;
use serde::Serialize;

pub fn plan(planned: &Planned, length: Length) -> String {
    let Planned { name, behaviour, preview, secrets, .. } = planned;
    let review = &preview.review;
    let from = preview.current.as_ref().filter(|past| past.revision != review.revision);
    let from = from.map(|past| labelled(past.revision, &past.version) + " -> ").unwrap_or_default();
    let title = match review.revision == RevisionId::default() {
        _ if planned.is_pruned => format!("{BOLD}{name}{BOLD:#}: uninstall\n"),
        true => format!("{BOLD}{name}{BOLD:#}: no revision\n"),
        false => format!("{BOLD}{name}{BOLD:#}: revision {from}{}\n", labelled(review.revision, &review.version)),
    };
    let mut parts = vec![title];
    parts.extend(concerns(review, secrets));
    if let Some((first, _)) = review.stops().split_first() {
        let path = printable(&review.stops().join(" -> "));
        parts.push(format!(
            "{BOLD}Path:{BOLD:#} {path}, one revision each. This is the plan for {}.\n",
            printable(first)
        ));
    }
    parts.push(notices(planned).iter().map(|notice| remark(&notice.message)).collect());
    parts.push(titled(
        "Spec",
        behaviour.iter().map(|change| changes::lines(&with_short_digests(change), "  ", length)).collect(),
    ));
    parts.extend(body(review, secrets, length));
    parts.push(steps::snapshot(review.snapshot.as_ref().map(|planned| &planned.shown), secrets));
    parts.push(conclusion(review, planned.edits_spec));
    if let Some(held_back) = preview.held_back.as_ref().filter(|_| length == Length::Whole) {
        parts.push(format!("{BOLD}Held back:{BOLD:#} revision {}\n", labelled(held_back.revision, &held_back.version)));
        parts.extend(concerns(held_back, secrets));
        parts.extend(body(held_back, secrets, length));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn with_short_digests(change: &FieldChange) -> FieldChange {
    let names_one =
        ["approvedRevision", "forceRevision", "pinRevision"].iter().any(|field| change.path.starts_with(&[field]));
    let shown = |json: &Option<String>| match json {
        Some(json) if names_one => Some(format!("\"{:.10}\"", json.trim_matches('"'))),
        other => other.clone(),
    };
    FieldChange { path: change.path.clone(), old: shown(&change.old), new: shown(&change.new) }
}

pub fn conclusion(review: &Review, edits_spec: bool) -> String {
    let tally = match (steps::tally(&review.steps), review.problems.is_empty()) {
        (Some(tally), _) => format!("{BOLD}Plan:{BOLD:#} {tally}.\n"),
        (None, false) => String::new(),
        (None, true) if review.is_partial => "Some objects could not be checked, and may change.\n".into(),
        (None, true) if edits_spec => "The spec changes, and no object does.\n".into(),
        (None, true) => "No changes.\n".into(),
    };
    let is_open = !review.unchecked.is_empty() && review.problems.is_empty();
    tally
        + if is_open {
            "Some checks could not be made, so this plan does not show that the change is safe.\n"
        } else {
            ""
        }
}

/// Something that keeps a spec from simply taking effect.
#[derive(Serialize)]
pub struct Notice {
    /// For programs to go by.
    pub reason: String,
    pub message: String,
}

pub fn notices(Planned { name, preview, secrets, is_pruned, .. }: &Planned) -> Vec<Notice> {
    let mut held_back = preview.held_back.as_ref().map(|review| {
        let tally = steps::tally(&review.steps).map(|tally| format!(": {tally}")).unwrap_or_default();
        format!(" Held back is revision {}{tally}.", labelled(review.revision, &review.version))
    });
    let mut until = |command| format!("until `windlass {command} {name}`.{}", held_back.take().unwrap_or_default());
    let awaited = |waits: &[String]| String::from_iter(waits.iter().map(|wait| format!(" It waits: {wait}.")));
    let notice = |restraint: &Restraint| {
        let (reason, message) = match restraint {
            Restraint::Deletion(waits) if *is_pruned => {
                ("Pruned", format!("The input lacks it, so it is uninstalled.{}", awaited(waits)))
            }
            Restraint::Deletion(waits) => {
                let waits = awaited(waits);
                let undo = format!("While nothing is deleted, `windlass undelete {name}` brings it back.");
                ("Terminating", format!("It is being uninstalled, and an apply does not stop that.{waits} {undo}"))
            }
            Restraint::Pin => ("Pinned", format!("It is pinned, so no other release is installed {}", until("unpin"))),
            Restraint::Abandoned(cause) => {
                let failed = format!("This release has failed, and is not tried again {}", until("retry"));
                ("RolledBack", format!("{failed} It failed with: {}", clip(cause, 300)))
            }
            Restraint::Failure(Problem { reason, message }) => {
                let message = format!("No step is taken until `windlass retry {name}`, since {}", clip(message, 300));
                return Notice { reason: reason.to_string(), message: secrets.hide(&message) };
            }
            Restraint::Suspension => {
                ("Suspended", format!("It is suspended, so no object is written {}", until("resume")))
            }
            Restraint::Window(wait) => ("OutsideWindow", format!("The steps do not begin yet: {wait}.")),
            Restraint::Retry => ("Retrying", "A retry is due, so failed Jobs, hooks and checks run again too.".into()),
            Restraint::Approval => {
                ("ApprovalRequired", format!("The revision waits for approval: `windlass approve {name}`."))
            }
        };
        Notice { reason: reason.into(), message: secrets.hide(&message) }
    };
    preview.restraints.iter().map(notice).collect()
}

pub fn labelled(revision: RevisionId, version: &Option<String>) -> String {
    version
        .as_ref()
        .map_or_else(|| revision.short(), |version| format!("{} ({})", revision.short(), printable(version)))
}

fn titled(title: &str, lines: String) -> String {
    if lines.is_empty() { lines } else { format!("{BOLD}{title}:{BOLD:#}\n{lines}") }
}

/// Lines under a title, each after a sign. Empty if there are none.
pub fn list(title: &str, (style, sign): (Style, char), lines: &[String], secrets: &Secrets) -> String {
    let lead = format!("  {style}{sign}{style:#} ");
    titled(title, lines.iter().map(|line| layout::hang(&lead, &printable(&secrets.hide(line)))).collect())
}

/// What the reader must not miss, which comes before the changes. The first refusal is the command's error.
pub fn concerns(review: &Review, secrets: &Secrets) -> [String; 4] {
    let findings = |severity: Severity| {
        Vec::from_iter(review.findings.iter().filter(|finding| finding.severity == severity).map(ToString::to_string))
    };
    let refusals = Vec::from_iter(review.problems.iter().skip(1).map(ToString::to_string));
    [
        list("Findings", (RED, '!'), &findings(Severity::Error), secrets),
        list("Further refusals", (RED, '!'), &refusals, secrets),
        list("Warnings", (YELLOW, '!'), &findings(Severity::Warning), secrets),
        list("Not checked", (YELLOW, '?'), &review.unchecked, secrets),
    ]
}

/// What changes.
pub fn body(review: &Review, secrets: &Secrets, length: Length) -> Vec<String> {
    let PermissionChanges { added, removed } = &review.permissions;
    let has_rights = !added.is_empty() || !removed.is_empty();
    let rights = |grants: &[Grant]| -> Vec<String> {
        match length {
            Length::Short => brief::rights(grants),
            Length::Whole => grants.iter().map(ToString::to_string).collect(),
        }
    };
    let (steps, repeats) = match length {
        Length::Short => {
            fold::fold(&Vec::from_iter(fold::plumbing(&review.steps).iter().map(|step| brief::step(step, has_rights))))
        }
        Length::Whole => (review.steps.clone(), Vec::new()),
    };
    let mut listed: String = steps.iter().map(|step| steps::lines(step, secrets, length)).collect();
    for repeat in repeats {
        let (note, shown) = match &repeat.changes[..] {
            [FieldChange { path, old: None, new: None }] => (format!("  # {path}: see the rights below"), &[][..]),
            all => (String::new(), all),
        };
        listed += &layout::hang(
            &format!("{YELLOW}  ~ On each{YELLOW:#} "),
            &printable(&secrets.hide(&format!("of {}{note}", repeat.subject))),
        );
        listed.extend(shown.iter().map(|change| changes::lines(change, "        ", length)));
    }
    let packages =
        Vec::from_iter(review.solution.iter().map(|package| format!("{} {}", package.name, package.version)));
    vec![
        titled("Values", changes::of_values(&review.values, length).concat()),
        listed,
        list("Checks", (BOLD, '>'), &Vec::from_iter(review.checks.iter().flat_map(|run| run.lines())), secrets),
        list("Packages it needs", (GREEN, '+'), &packages, secrets),
        list("Rights gained", (GREEN, '+'), &rights(added), secrets)
            + &list("Rights lost", (RED, '-'), &rights(removed), secrets),
    ]
}
