//! Planning what a revision must prove once its workloads run.

use crate::{
    api::{Outcome, StepAction},
    apply::Entry,
    install::{
        check::setting::Preflight,
        claims,
        plan::Review,
        proof::{resources, vetting},
        state::Operation,
    },
    manifest::{Class, Moment},
    problem::Result,
    store::{CheckRun, ReadySet},
};

/// A way back proves nothing: it must not fail for what the revision that it leaves has broken.
pub async fn add_to(review: &mut Review, preflight: &Preflight<'_>, operation: Operation) -> Result<()> {
    if !operation.is_checked() {
        return Ok(());
    }
    for query in &preflight.revision.queries {
        if review.problems.is_empty() {
            review.problems.extend(vetting::vet(preflight.installation, query).await.err());
        }
    }
    let ready = match operation == Operation::Upgrade && review.problems.is_empty() {
        true => ready_before(review, preflight).await?,
        false => ReadySet::default(),
    };
    let (queries, spec) = (preflight.revision.queries.clone(), preflight.installation.spec());
    let jobs = review.hook_runs.iter().find(|run| run.phase.moment() == Moment::Check);
    let is_idle =
        |name: &&String| jobs.is_none_or(|run| run.hooks.iter().all(|hook| hook.check.as_ref() != Some(name)));
    let tests = spec.checks.iter().filter(|check| check.helm_tests).map(|check| &check.name);
    let idle =
        tests.filter(is_idle).map(|name| format!("the check {name} runs nothing, since the chart renders no test"));
    review.skipped_checks.extend(Vec::from_iter(idle));
    let has_any = jobs.is_some() || !ready.is_empty() || !queries.is_empty();
    review.checks = has_any.then(|| CheckRun { ready, queries, ..CheckRun::default() });
    Ok(())
}

/// What an unfinished upgrade has broken was Ready before it, so the next one must mend that, also after a rollback.
async fn ready_before(review: &mut Review, preflight: &Preflight<'_>) -> Result<ReadySet> {
    let Preflight { installation, inventory, .. } = *preflight;
    let earlier = inventory.unconfirmed().clone();
    let runs_hooks = review.hook_runs.iter().any(|run| run.phase.is_of_rollout());
    let was_unfinished = inventory.history.first().is_some_and(|last| last.outcome == Outcome::Started);
    let is_lost = inventory.current.is_none() && was_unfinished && inventory.follows_applied();
    if installation.spec().resources().is_off() || review.steps.is_empty() && !runs_hooks && !is_lost {
        return Ok(earlier);
    }
    let exists = |entry: &&Entry| {
        entry.id.class() == Class::Crd && entry.digest().is_some() && entry.action() != Some(StepAction::Create)
    };
    let mut crds = Vec::from_iter(review.entries.iter().filter(exists).cloned());
    crds.extend(claims::beside(installation, &crds).await?);
    let (ready, unread) = resources::ready_now(installation, &crds, (!is_lost).then_some(&earlier)).await?;
    review.skipped_checks.extend(unread);
    Ok(ready)
}
