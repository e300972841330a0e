//! The states of a rollout's checks: users' resources, then Jobs and tests, then queries. Nothing here does I/O.

use super::hooks::retry_key;
use crate::{
    api::InstallationSpec,
    manifest::Moment,
    problem::clip,
    store::{CheckStage, HookFailure, Inventory},
};
use jiff::Timestamp;

/// Goes on to the next stage that has anything to check. Like a hook, each has the whole timeout, and so has what follows.
pub fn advance(inventory: &Inventory, spec: &InstallationSpec, now: Timestamp) -> Inventory {
    let mut next = inventory.clone();
    if let Some(run) = next.check_run_mut() {
        let stages = [
            (
                CheckStage::Resources(now),
                run.stage == CheckStage::Due && !run.ready.is_empty() && !spec.resources().is_off(),
            ),
            (CheckStage::Jobs, inventory.hook_run(Moment::Check).is_some()),
            (CheckStage::Queries, !run.queries.is_empty()),
        ];
        let due = stages.into_iter().find(|(stage, has_work)| *has_work && *stage > run.stage);
        run.stage = due.map_or(CheckStage::Passed, |(stage, _)| stage);
    }
    next.current.iter_mut().for_each(|current| current.started = now);
    next
}

/// A wait that the spec asks for does not count towards the timeout.
pub fn allow_until(inventory: &Inventory, end: Timestamp) -> Inventory {
    let mut next = inventory.clone();
    next.current.iter_mut().for_each(|current| current.started = current.started.max(end));
    next
}

pub fn fail(inventory: &Inventory, spec: &InstallationSpec, message: &str) -> Inventory {
    let mut next = inventory.clone();
    if let Some(run) = next.check_run_mut() {
        run.failure = Some(HookFailure { message: clip(message, 1800), retry_key: retry_key(spec) });
    }
    next
}

#[cfg(test)]
mod tests {
    use super::{super::hooks, *};
    use crate::{
        api::{Query, Reason},
        install::state::tests::{rolling_out, spec},
        manifest::{HookPhase, Resource},
        store::{CheckRun, HookRun, ReadySet},
    };
    use serde_json::json;
    use std::time::Duration;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn with_checks(has_resources: bool, has_jobs: bool, has_queries: bool) -> Inventory {
        let (mut inventory, mut ready) = (rolling_out(), ReadySet::default().extended());
        has_resources.then(|| ready.add(&Resource::core("any"), "uid"));
        let queries = Vec::from_iter(has_queries.then(|| ("q".into(), Query::default())));
        let run = CheckRun { ready: ready.finish(), queries, ..CheckRun::default() };
        inventory.current.as_mut().unwrap().rollout.as_mut().unwrap().checks = Some(run);
        inventory.hook_runs.extend(has_jobs.then(|| HookRun::new(HookPhase::Test, Vec::new())));
        inventory
    }

    #[test]
    fn only_the_stages_that_have_work_are_taken() {
        use CheckStage::*;
        let (on, off) = (spec(json!({})), spec(json!({"resources": {"tolerate": "100%"}})));
        for (mut inventory, spec, expected) in [
            (with_checks(true, true, true), &on, &[Resources(at(1)), Jobs, Queries, Passed][..]),
            (with_checks(true, false, true), &off, &[Queries, Passed]),
            (with_checks(false, true, false), &on, &[Jobs, Passed]),
        ] {
            for (second, stage) in (1..).zip(expected) {
                inventory = advance(&inventory, spec, at(second));
                assert_eq!(inventory.check_run().unwrap().stage, *stage);
            }
        }
    }

    #[test]
    fn a_wait_that_is_longer_than_the_timeout_does_not_time_out() {
        let (timeout, begun) =
            (Duration::from_secs(60), advance(&with_checks(true, false, false), &spec(json!({})), at(0)));
        let waiting = allow_until(&begun, at(900));
        let restarted = crate::install::state::clock::tick(&waiting, Default::default(), at(10)).unwrap();
        assert_eq!([959, 960].map(|second| waiting.is_overdue(timeout, at(second))), [false, true]);
        assert!(!restarted.is_overdue(timeout, at(959)));
    }

    #[test]
    fn a_failure_stands_until_resources_changes_or_a_retry_and_then_all_run_again() {
        let plain = spec(json!({}));
        let settling = advance(&with_checks(true, false, true), &plain, at(1));
        let querying = advance(&settling, &plain, at(2));
        for (inventory, reason) in [(settling, Reason::ResourcesRegressed), (querying, Reason::CheckFailed)] {
            let failed = fail(&inventory, &plain, "no");
            assert_eq!(failed.rollout_failure().map(|(reason, _)| reason), Some(reason));
            assert_eq!(hooks::retry(&failed, &spec(json!({"timeout": "1h"}))), failed);
            let lenient = spec(json!({"resources": {"settle": "5m"}}));
            for again in [hooks::retry(&failed, &lenient), hooks::restart_failed(&failed, |_| true)] {
                assert_eq!((again.rollout_failure(), again.check_run().unwrap().stage), (None, CheckStage::Due));
            }
        }
    }
}
