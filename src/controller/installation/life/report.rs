//! What a pass has to say once it rests. The spec's revision comes first, and the current one's trouble beside it.

use super::{attempt::Attempt, hold::Hold};
use crate::{
    api::{Counts, InstallationSpec, Phase, Reason},
    apply::{Entry, Standing},
    controller::installation::status::build::{Report, ReportSubject},
    install::{
        Installation, claims, ranges,
        state::{self, Facts},
    },
    manifest::{Class, Injection},
    problem::{Problem, some_of},
    runtime::workers::timer_towards,
    store::{Abandoned, Inventory},
};
use jiff::Timestamp;
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

/// How long a job that says what it is doing may run before status shows that.
const REPORT_ACTIVITY: Duration = Duration::from_secs(1);
/// The same for a job that does not. Most checks end sooner, and cost no status write of their own.
const REPORT_ANY_JOB: Duration = Duration::from_secs(10);

pub(super) fn build(
    installation: &Installation,
    inventory: &Inventory,
    facts: &Facts,
    [wanted, fallback]: &[Attempt; 2],
) -> Report {
    let (spec, timeout, now) = (installation.spec(), installation.spec().timeout(), Timestamp::now());
    let goes_back = state::fallback(spec, inventory, facts, now).is_some();
    let barred = fallback.hold.as_deref().filter(|_| goes_back);
    let trouble = trouble(spec, inventory, facts, barred);
    let serves = inventory.declared().any(|entry| entry.injection == Some(Injection::Serves));
    let certificates = inventory.certificates.as_ref().filter(|_| serves);
    let renewals = certificates.map(|issued| issued.renew_at).into_iter().chain(inventory.renew_at());
    let renewal = renewals.filter(|due| *due > now).min().map(|due| timer_towards(due, now));
    let deadline = inventory.time_left(timeout, now).filter(|left| !left.is_zero());
    let holds = wanted.hold.as_deref().into_iter().chain(barred);
    let mut report = Report {
        retry: trouble.as_ref().map(|trouble| trouble.reason),
        timers: renewal.into_iter().chain(deadline).chain(holds.flat_map(Hold::timers)).collect(),
        inventory: Some(inventory.clone()),
        news: ranges::news(installation, inventory),
        degradation: trouble.clone().filter(|_| inventory.is_complete()),
        ..Report::default()
    };
    let given_up = facts.wanted.settled().and_then(|id| state::abandonment(inventory, spec, id));
    let failed = given_up.and_then(|failed| inventory.history.iter().find(|past| past.revision == failed.revision));
    report.attempted =
        wanted.hold.as_ref().map_or(failed.map(|past| &past.version), |hold| Some(&hold.version)).cloned().flatten();
    if let Some(hold) = wanted.hold.as_deref().or(barred) {
        (report.plan, report.resolved) = (hold.plan.clone(), hold.resolved.clone());
        if let Some(lapse) = lapse_of_repair(inventory) {
            (report.objects, report.degradation) = (Some(Counts::default()), Some(lapse));
        }
    }
    let besides = |first: Problem| match (&trouble, inventory.revision()) {
        (Some(trouble), Some(current)) => {
            Problem::new(first.reason, format!("{first}; meanwhile, revision {}: {trouble}", current.short()))
        }
        _ => first,
    };
    let within = |since: Instant, problem: Problem| besides(overdue(problem, timeout, since.elapsed() > timeout));
    let job = wanted.job().or(fallback.job().filter(|_| goes_back && trouble.is_none()));
    report.state = match (&wanted.hold, job, given_up.filter(|_| inventory.is_complete() && !goes_back)) {
        (Some(hold), ..) => Some(within(hold.since, hold.problem.clone())),
        (_, Some((doing, since)), _) => {
            report.subject = ReportSubject::Work;
            report.timers.push(REPORT_ACTIVITY);
            activity(installation, doing, since).map(|doing| within(since, doing))
        }
        (.., Some(failed)) => Some(besides(rolled_back(inventory, failed))),
        _ => {
            report.subject = ReportSubject::Current;
            Some(trouble.unwrap_or_else(|| installed(installation, inventory)))
        }
    };
    report
}

/// Why the current revision is not, or no longer, Ready. `barred` holds the way back from one that was given up.
fn trouble(spec: &InstallationSpec, inventory: &Inventory, facts: &Facts, barred: Option<&Hold>) -> Option<Problem> {
    let is_current = |failed: &&Abandoned| {
        inventory.revision() == Some(failed.revision) && state::abandonment(inventory, spec, failed.revision).is_some()
    };
    if let Some(wait) = facts.hooks.problem() {
        return Some(wait.clone());
    }
    if let Some(Hold { problem, .. }) =
        barred.filter(|_| inventory.is_complete() && inventory.revision() == inventory.last_applied)
    {
        return Some(Problem::new(Reason::RepairFailed, format!("its certificates cannot be renewed: {problem}")));
    }
    if let (Some(Abandoned { revision, cause, .. }), Some(Hold { problem, .. })) = (&inventory.abandoned, barred) {
        return Some(Problem::new(
            problem.reason,
            format!("revision {} cannot be rolled back: {problem}; meanwhile it fails with: {cause}", revision.short()),
        ));
    }
    match inventory.abandoned.as_ref().filter(is_current) {
        Some(failed) if failed.is_stopped() => Some(Problem::new(Reason::HookFailed, &failed.cause)),
        // Whoever waits for the outcome must not take the failure for the last word.
        Some(failed) => {
            Some(Problem::progressing(format!("rolling back revision {}: {}", failed.revision.short(), failed.cause)))
        }
        None => {
            let problem = facts.steps.problem().or(facts.repair.problem())?.clone();
            Some(overdue(problem, spec.timeout(), inventory.is_overdue(spec.timeout(), Timestamp::now())))
        }
    }
}

/// What status says while a revision is built and checked. `None` leaves it as it is.
fn activity(installation: &Installation, doing: Option<Problem>, since: Instant) -> Option<Problem> {
    // After a restart, a refusal of this very spec stands until the check ends.
    let refused =
        matches!(installation.summary.phase(), Some(Phase::Failed | Phase::Pending | Phase::AwaitingApproval));
    let doing = doing.filter(|_| since.elapsed() >= REPORT_ACTIVITY);
    let checking = || (since.elapsed() >= REPORT_ANY_JOB).then(|| Problem::progressing("checking the new revision"));
    doing.or_else(checking).filter(|_| !refused)
}

/// After its inventory was lost or restored, an installation repairs nothing until some revision begins.
fn lapse_of_repair(inventory: &Inventory) -> Option<Problem> {
    let last = inventory.history.first().filter(|_| inventory.current.is_none())?.revision.short();
    let message =
        format!("revision {last} is not repaired, since its inventory is lost, out of date or for another cluster");
    Some(Problem::new(Reason::RepairFailed, message))
}

fn overdue(last: Problem, timeout: Duration, is_overdue: bool) -> Problem {
    if !is_overdue || !last.reason.times_out() {
        return last;
    }
    Problem::new(
        Reason::TimedOut,
        format!("not finished after {}, and still retrying: {last}", humantime::format_duration(timeout)),
    )
}

fn rolled_back(inventory: &Inventory, failed: &Abandoned) -> Problem {
    let (revision, cause) = (failed.revision.short(), &failed.cause);
    let current = inventory.revision().unwrap_or_default().short();
    let kept = remarks_on_kept(inventory);
    match failed.is_stopped() {
        true => Problem::new(
            Reason::HookFailed,
            format!("revision {revision} is stopped and {current} runs on{kept}: {cause}"),
        ),
        false => Problem::new(
            Reason::RolledBack,
            format!("revision {revision} failed and {current} runs again{kept}. It failed with: {cause}"),
        ),
    }
}

fn installed(installation: &Installation, inventory: &Inventory) -> Problem {
    let mut message = format!("{} objects are in place{}", inventory.declared().count(), remarks_on_kept(inventory));
    for (index, rule) in installation.spec().health.iter().enumerate() {
        let is_meant =
            |entry: &Entry| entry.id.matches(&rule.target) || entry.defines.as_deref() == Some(&rule.target.kind);
        // The kinds of claimed CRDs are not known.
        if !inventory.declared().any(is_meant) && installation.spec().claims.is_empty() {
            message += &format!("; health[{index}] matches no object");
        }
    }
    message.extend(claims::idle(installation).iter().map(|claim| format!("; the claim {claim} matches no CRD")));
    Problem::new(Reason::Installed, message)
}

/// The objects that stay although the revision would have them otherwise, as the end of a message.
fn remarks_on_kept(inventory: &Inventory) -> String {
    let mut kept = BTreeMap::<_, Vec<_>>::new();
    let is_others = |entry: &Entry| entry.is_held_back || entry.is_borrowed() && entry.id.class() == Class::Crd;
    for entry in inventory.entries.iter().filter(|entry| entry.is_kept() || is_others(entry)) {
        let why = match entry.standing {
            _ if is_others(entry) => "used as others have them, so this release's copies are held back",
            Standing::LeftBehind(_) => "left as they are now, since they or their objects cannot go back",
            Standing::Outvoted(_) => "kept as their other owners have them",
            _ if entry.id.class() == Class::Crd => "no longer declared, but kept for their objects",
            _ => "no longer declared, but kept for such a CRD",
        };
        kept.entry(why).or_default().push(&entry.id);
    }
    kept.into_iter().map(|(why, ids)| format!("; {why}: {}", some_of(ids, 10, ", "))).collect()
}
