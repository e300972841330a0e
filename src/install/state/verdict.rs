//! Whether a checked revision may begin: its refusals, its approval and the maintenance windows.

use super::{candidate::Route, windows};
use crate::{
    api::{Approval, InstallationSpec, Reason, StepAction},
    apply::{Entry, Fate, Standing},
    install::plan::Review,
    manifest::RevisionId,
    problem::{Problem, some_of},
    store::{ApprovedPath, Continuity, Inventory},
};
use jiff::Timestamp;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Begin,
    /// It is approved, or needs no approval, but cannot begin.
    Refuse(Problem),
    /// It is not approved, and cannot begin for that or another reason.
    Unapproved(Problem),
    /// Nothing else keeps it from beginning when a window opens at this time.
    Postpone(Problem, Timestamp),
}

impl Verdict {
    /// Why the revision does not begin.
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Begin => None,
            Self::Refuse(problem) | Self::Unapproved(problem) | Self::Postpone(problem, _) => Some(problem),
        }
    }

    pub fn opening(&self) -> Option<Timestamp> {
        if let Self::Postpone(_, opening) = self { Some(*opening) } else { None }
    }
}

pub fn verdict(
    spec: &InstallationSpec,
    inventory: &Inventory,
    route: Route,
    review: &Review,
    now: Timestamp,
) -> Verdict {
    let problem = review.problems.first();
    // With its inventory lost, an installation that would change nothing needs no second approval.
    let restored = inventory.current.is_none() && review.steps.is_empty() && problem.is_none();
    let approver = review.approver.as_ref().filter(|_| is_upgrade(inventory, route, review));
    let is_named = review.revision.is_named_by(&spec.approved_revision);
    let approved = spec.approval == Approval::Automatic && approver.is_none()
        || route == Route::Fallback
        || restored
        || is_on_approved_path(review)
        || is_named;
    if let Continuity::Outrun { void_approval } = inventory.continuity
        && (!is_named || void_approval.is_some_and(|void| void.names(review.revision)))
        && review
            .steps
            .iter()
            .any(|step| matches!(step.action, StepAction::Update | StepAction::Replace | StepAction::Delete))
    {
        let message = format!(
            "the cluster has moved past the restored inventory, so revision {} waits for approval{}; it may be a downgrade",
            review.revision.short(),
            with_version(review)
        );
        return Verdict::Unapproved(problem.cloned().unwrap_or(Problem::new(Reason::ApprovalRequired, message)));
    }
    // Dependencies are only installed after the approval, so waiting for them must not hide that it is due.
    let awaits_dependencies =
        !review.solution.is_empty() && problem.is_some_and(|problem| problem.reason == Reason::RequirementMissing);
    match problem {
        None if approved && is_upgrade(inventory, route, review) => within_windows(spec, review, now),
        None if approved => Verdict::Begin,
        Some(problem) if approved => Verdict::Refuse(problem.clone()),
        Some(problem) if !awaits_dependencies => Verdict::Unapproved(problem.clone()),
        _ => {
            let packages = review.solution.iter().map(|package| format!("{} {}", package.name, package.version));
            let brings = if awaits_dependencies {
                format!(", and brings in {}", some_of(packages, 20, ", "))
            } else {
                approver.map(|name| format!(", since {name} needs it and has approval: Manual")).unwrap_or_default()
            };
            let message =
                format!("revision {} waits for approval{}{brings}", review.revision.short(), with_version(review));
            Verdict::Unapproved(Problem::new(Reason::ApprovalRequired, message))
        }
    }
}

fn with_version(review: &Review) -> String {
    let ahead = review.stops().split_first().map(|(_, ahead)| format!(" and then {}", ahead.join(", ")));
    let named = |version| format!(", with version {version}{}", ahead.unwrap_or_default());
    review.version.as_ref().map(named).unwrap_or_default()
}

fn is_on_approved_path(review: &Review) -> bool {
    review.path.as_ref().zip(review.approved_path.as_ref()).is_some_and(|(path, approved)| {
        path.content == approved.content && path.versions.first().is_some_and(|stop| approved.versions.contains(stop))
    })
}

/// The path that `approvedRevision` covers. It is fixed when that is first seen, so that a later target needs its own.
fn approved_path(spec: &InstallationSpec, inventory: &Inventory, review: &Review) -> Option<Box<ApprovedPath>> {
    let is_approved = |approval: RevisionId| approval.is_named_by(&spec.approved_revision);
    let known = inventory.approved_path.clone().filter(|known| is_approved(known.approval));
    known.or_else(|| shown_path(inventory, review).filter(|path| is_approved(path.approval)))
}

/// The path that was first shown with a revision. The approver may not have seen the versions that a range has brought since.
pub fn shown_path(inventory: &Inventory, review: &Review) -> Option<Box<ApprovedPath>> {
    let (approval, path) = (review.revision, review.path.clone()?);
    let first = inventory.waiting.shown.as_ref().and_then(|shown| shown.path.clone());
    let first = first.filter(|first| (first.approval, first.content) == (approval, path.content));
    first.or(Some(Box::new(ApprovedPath { approval, content: path.content, versions: path.versions })))
}

/// A first install, a way back and a revision that changes nothing are no upgrades.
fn is_upgrade(inventory: &Inventory, route: Route, review: &Review) -> bool {
    // Losing the inventory of an operator that runs opens no window and gives no approval.
    let carries_on = inventory.continuity != Continuity::StartsOver || review.finds_operator;
    let Some(applied) = inventory.applied().filter(|_| carries_on) else { return false };
    !route.returns() && applied.revision != review.revision && !review.steps.is_empty()
}

/// An automatic dependency also keeps to the windows and freezes of all that need it.
fn within_windows(spec: &InstallationSpec, review: &Review, now: Timestamp) -> Verdict {
    let own = spec.calendar();
    let all = Vec::from_iter(review.calendars.iter().map(|(_, calendar)| calendar).chain([&own]));
    let dependents = Vec::from_iter(review.calendars.iter().map(|(name, _)| name.as_str())).join(" and ");
    let whose = if dependents.is_empty() { String::new() } else { format!(" of {dependents}, which needs it,") };
    match windows::next_common_opening(&all, now) {
        Ok(None) => Verdict::Begin,
        Ok(Some(opening)) => {
            let (when, version) = (opening.strftime("%a %Y-%m-%d %H:%M %Q"), with_version(review));
            let awaited = match all.iter().any(|calendar| calendar.frozen_until(now).is_some()) {
                true => format!("a freeze{whose} to end, and can begin"),
                false => format!("the window{whose} that opens"),
            };
            let message = format!("revision {} waits for {awaited} on {when}{version}", review.revision.short());
            Verdict::Postpone(Problem::new(Reason::OutsideWindow, message), opening.timestamp())
        }
        Err(problem) if dependents.is_empty() => Verdict::Refuse(problem),
        Err(problem) => Verdict::Refuse(problem.about(format_args!("it keeps to the windows of {dependents}"))),
    }
}

pub fn destroys(entry: &Entry) -> bool {
    entry.may_be_pruned() || entry.action() == Some(StepAction::Replace)
}

/// An approval is for the plan that was shown. If the cluster has changed since, the revision destroys no more than that.
///
/// A keep also holds while the revision still waits, since the approver may have read any of its plans.
pub fn bind_to_approval(spec: &InstallationSpec, inventory: &Inventory, review: &mut Review) {
    review.approved_path = approved_path(spec, inventory, review);
    let manual = spec.approval == Approval::Manual || review.approver.is_some();
    let approved = review.revision.is_named_by(&spec.approved_revision);
    let Some(shown) = inventory.waiting.shown.as_ref().filter(|shown| manual && shown.revision == review.revision)
    else {
        return;
    };
    for entry in
        review.entries.iter_mut().filter(|entry| destroys(entry) && shown.destroys.binary_search(&entry.id).is_err())
    {
        let is_needed = entry.digest().is_some() || entry.has_fate(Fate::DeleteFirst);
        if is_needed && !approved {
            continue;
        }
        if is_needed {
            let fate = if entry.digest().is_none() { "deleted" } else { "replaced" };
            let way_out = "remove approvedRevision to see the new plan, and approve that";
            review.problems.push(Problem::invalid(format!(
                "{} must now be {fate}, which the approved plan did not say; {way_out}",
                entry.id
            )));
            continue;
        }
        entry.standing = Standing::Dropped(Fate::Keep);
        if let Some(step) = review.steps.iter_mut().find(|step| step.id == entry.id && step.action != StepAction::Hook)
        {
            (step.action, step.note) =
                (StepAction::Keep, Some("it was kept when this revision first waited for approval".into()));
        }
    }
}
