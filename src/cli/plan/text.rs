//! A plan for people to read.

use super::{
    brief,
    changes::{self, Length},
    fold,
    planner::Planned,
    steps,
};
use crate::{
    api::Severity,
    cli::shell::output::{BOLD, GREEN, RED, YELLOW, printable, remark},
    install::{Grant, PermissionChanges, Restraint, Review},
    manifest::RevisionId,
    problem::{Problem, clip},
    secrets::Secrets,
};
use serde::Serialize;

pub fn plan(planned: &Planned, length: Length) -> String {
    let Planned { name, behaviour, preview, secrets, .. } = planned;
    let review = &preview.review;
    let from = preview.current.as_ref().filter(|past| past.revision != review.revision);
    let from = from.map(|past| labelled(past.revision, &past.version) + " -> ").unwrap_or_default();
    let title = match review.revision == RevisionId::default() {
        true => format!("{BOLD}{name}{BOLD:#}: no revision\n"),
        false => format!("{BOLD}{name}{BOLD:#}: revision {from}{}\n", labelled(review.revision, &review.version)),
    };
    let mut parts = vec![title];
    if let Some((first, _)) = review.stops().split_first() {
        let path = printable(&review.stops().join(" -> "));
        parts.push(format!(
            "{BOLD}Path:{BOLD:#} {path}, one revision each. This is the plan for {}.\n",
            printable(first)
        ));
    }
    parts.push(notices(planned).iter().map(|notice| remark(&notice.message)).collect());
    parts.push(titled("Spec", behaviour.iter().map(|change| changes::lines(change, "  ", length)).collect()));
    parts.extend(body(review, secrets, length));
    parts.push(steps::snapshot(review.snapshot.as_ref(), secrets));
    parts.push(conclusion(review, planned.edits_spec));
    if let Some(held_back) = preview.held_back.as_ref().filter(|_| length == Length::Whole) {
        parts.push(format!("{BOLD}Held back:{BOLD:#} revision {}\n", labelled(held_back.revision, &held_back.version)));
        parts.extend(body(held_back, secrets, length));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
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

pub fn notices(Planned { name, preview, secrets, .. }: &Planned) -> Vec<Notice> {
    let mut held_back = preview.held_back.as_ref().map(|review| {
        let tally = steps::tally(&review.steps).map(|tally| format!(": {tally}")).unwrap_or_default();
        format!(" Held back is revision {}{tally}.", labelled(review.revision, &review.version))
    });
    let mut until = |command| format!("until `windlass {command} {name}`.{}", held_back.take().unwrap_or_default());
    let notice = |restraint: &Restraint| {
        let (reason, message) = match restraint {
            Restraint::Deletion(waits) => {
                let waits: String = waits.iter().map(|wait| format!(" It waits: {wait}.")).collect();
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

fn labelled(revision: RevisionId, version: &Option<String>) -> String {
    version.as_ref().map_or_else(|| revision.to_string(), |version| format!("{revision} ({})", printable(version)))
}

fn titled(title: &str, lines: String) -> String {
    if lines.is_empty() { lines } else { format!("{BOLD}{title}:{BOLD:#}\n{lines}") }
}

pub fn body(review: &Review, secrets: &Secrets, length: Length) -> Vec<String> {
    let PermissionChanges { added, removed } = &review.permissions;
    let has_rights = !added.is_empty() || !removed.is_empty();
    let rights = |grants: &[Grant]| match length {
        Length::Short => brief::rights(grants),
        Length::Whole => grants.iter().map(ToString::to_string).collect(),
    };
    let (steps, repeats) = match length {
        Length::Short => fold::fold(&Vec::from_iter(review.steps.iter().map(|step| brief::step(step, has_rights)))),
        Length::Whole => (review.steps.clone(), Vec::new()),
    };
    let mut listed: String = steps.iter().map(|step| steps::lines(step, secrets, length)).collect();
    for repeat in repeats {
        listed += &format!("{YELLOW}  ~ On each{YELLOW:#} of {}\n", printable(&secrets.hide(&repeat.subject)));
        listed.extend(repeat.changes.iter().map(|change| changes::lines(change, "        ", length)));
    }
    let mut parts = vec![listed];
    let findings = |severity: Severity| {
        review.findings.iter().filter(|finding| finding.severity == severity).map(ToString::to_string).collect()
    };
    let packages = review.solution.iter().map(|package| format!("{} {}", package.name, package.version));
    let sections: [(&str, _, &str, Vec<String>); 8] = [
        ("Checks", BOLD, ">", review.checks.iter().flat_map(|run| run.lines()).collect()),
        ("Packages it needs", GREEN, "+", packages.collect()),
        ("Rights gained", GREEN, "+", rights(added)),
        ("Rights lost", RED, "-", rights(removed)),
        ("Findings", RED, "!", findings(Severity::Error)),
        ("Warnings", YELLOW, "!", findings(Severity::Warning)),
        ("Not checked", YELLOW, "?", review.unchecked.clone()),
        ("Further refusals", RED, "!", review.problems.iter().skip(1).map(ToString::to_string).collect()),
    ];
    for (title, style, sign, lines) in sections {
        let lines = lines.iter().map(|line| format!("  {style}{sign}{style:#} {}\n", printable(&secrets.hide(line))));
        parts.push(titled(title, lines.collect()));
    }
    parts
}
