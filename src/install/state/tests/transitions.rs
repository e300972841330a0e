use super::*;
use crate::install::state::verdict::verdict;

#[test]
fn a_revision_begins_only_if_it_passes_its_checks_and_is_approved() {
    let new = revision(2, &[("a", 2)]);
    let refused = |reason| Review { problems: vec![Problem::new(reason, "no")], ..review(&new) };
    let provider = Package { name: "p".into(), version: "1".into(), bundle: "p.v1".into() };
    let dependent = Review { solution: vec![provider], ..refused(Reason::RequirementMissing) };
    let (automatic, manual) = (spec(json!({})), spec(json!({"approval": "Manual"})));
    let closed = spec(json!({"windows": [{"schedule": "0 2 * * *", "duration": "1h"}]}));
    let approving = |number| spec(json!({"approval": "Manual", "approvedRevision": id(number)}));
    let (live, lost, no_steps) = (running(1), Inventory::default(), || Review { steps: Vec::new(), ..review(&new) });
    let (moved, found) = (start_afresh(running(1)), Review { finds_operator: true, ..review(&new) });
    let needed = || Review { approver: Some("top".into()), ..review(&new) };
    for (spec, inventory, route, review, expected) in [
        (&automatic, &live, Route::Forward, review(&new), "Begin"),
        (&automatic, &live, Route::Forward, refused(Reason::Conflict), "Refuse Conflict"),
        (&manual, &live, Route::Forward, review(&new), "Unapproved ApprovalRequired"),
        (&manual, &live, Route::Forward, refused(Reason::Conflict), "Unapproved Conflict"),
        (&manual, &live, Route::Forward, dependent, "Unapproved ApprovalRequired"),
        (&approving(2), &live, Route::Forward, review(&new), "Begin"),
        (&approving(1), &live, Route::Forward, review(&new), "Unapproved ApprovalRequired"),
        (&manual, &live, Route::Pinned, review(&new), "Unapproved ApprovalRequired"),
        (&manual, &live, Route::Fallback, review(&new), "Begin"),
        (&manual, &lost, Route::Forward, no_steps(), "Begin"),
        (&manual, &live, Route::Forward, no_steps(), "Unapproved ApprovalRequired"),
        (&automatic, &live, Route::Forward, needed(), "Unapproved ApprovalRequired"),
        (&automatic, &live, Route::Pinned, needed(), "Begin"),
        (&automatic, &lost, Route::Forward, needed(), "Begin"),
        (&closed, &moved, Route::Forward, review(&new), "Begin"),
        (&closed, &moved, Route::Forward, found, "Postpone"),
        (&closed, &live, Route::Forward, review(&new), "Postpone"),
        (&closed, &live, Route::Forward, refused(Reason::Conflict), "Refuse Conflict"),
        (&closed, &live, Route::Forward, no_steps(), "Begin"),
        (&closed, &live, Route::Pinned, review(&new), "Begin"),
        (&closed, &lost, Route::Forward, review(&new), "Begin"),
        (&closed, &begun(&running(2), &forward(3)), Route::Forward, review(&new), "Begin"),
        (&closed, &begun(&live, &forward(3)), Route::Forward, review(&new), "Postpone"),
    ] {
        let described = match verdict(spec, inventory, route, &review, Timestamp::UNIX_EPOCH) {
            Verdict::Begin => "Begin".into(),
            Verdict::Refuse(problem) => format!("Refuse {}", problem.reason),
            Verdict::Unapproved(problem) => format!("Unapproved {}", problem.reason),
            Verdict::Postpone(..) => "Postpone".into(),
        };
        assert_eq!(described, expected, "{route:?} under {spec:?}");
    }
}

#[test]
fn a_failed_way_back_does_not_erase_that_its_revision_was_applied() {
    let two = complete(&begun(&running(1), &forward(2)));
    let failed = timed_out(&begun(&two, &Candidate { route: Route::Pinned, ..forward(1) }));
    assert_eq!(failed.last_applied, Some(id(2)));
    let back = complete(&begun(&failed, &Candidate { route: Route::Fallback, ..forward(2) }));
    assert_eq!(history(&back), [(id(2), Outcome::Applied), (id(1), Outcome::RolledBack)]);
    assert!(back.history[1].was_applied && back.abandoned.is_some());
    assert_eq!(begun(&back, &forward(3)).abandoned, None);
}

#[test]
fn the_last_applied_revision_outlasts_any_number_of_failures() {
    let inventory = (2..10).fold(running(1), |inventory, number| begun(&inventory, &forward(number)));
    assert_eq!(Vec::from_iter(history(&inventory).into_iter().map(|(id, _)| id)), [9, 8, 7, 6, 1].map(id));
}

#[test]
fn a_held_revision_records_what_it_changes_and_in_a_conflict_what_it_drops() {
    let (live, new) = (running(1), revision(2, &[("a", 2), ("c", 1)]));
    let [a, b] = ["a", "b"].map(|name| ObjectId::new("", "ConfigMap", "", name));
    for (verdict, drops) in [
        (Verdict::Refuse(Problem::new(Reason::Conflict, "")), vec![b]),
        (Verdict::Unapproved(Problem::new(Reason::ApprovalRequired, "")), vec![]),
    ] {
        let held = record_wants(&spec(json!({})), &live, &forward(2), &new, &review(&new), &verdict);
        assert_eq!(
            held.waiting,
            Waiting { wants: vec![(a.clone(), new.objects[0].digest)], drops, ..Waiting::default() }
        );
        assert_eq!(settle(&held, &spec(json!({})), &forward(1)), live);
    }
}

#[test]
fn an_approval_covers_no_more_destruction_than_its_plan_showed() {
    use StepAction::*;
    let new = revision(2, &[("a", 1)]);
    let planning = |action| {
        let mut review = review(&new);
        review.steps[0].action = action;
        match action {
            Delete => review.entries[0].standing = Standing::Dropped(Fate::Delete),
            Keep => review.entries[0].standing = Standing::Dropped(Fate::Keep),
            _ => review.entries[0].plan(action, Timing::InStage),
        }
        review
    };
    let awaiting = Verdict::Unapproved(Problem::new(Reason::ApprovalRequired, ""));
    for (shown, now, expected) in [
        (Delete, Delete, Some(Delete)),
        (Keep, Delete, Some(Keep)),
        (Replace, Replace, Some(Replace)),
        (Update, Replace, None),
    ] {
        let held = record_wants(
            &spec(json!({})),
            &Inventory { version: 1, ..running(1) },
            &forward(2),
            &new,
            &planning(shown),
            &awaiting,
        );
        let mut review = planning(now);
        bind_to_approval(&spec(json!({"approval": "Manual", "approvedRevision": id(2)})), &held, &mut review);
        assert_eq!(
            review.entries[0].action().filter(|_| review.problems.is_empty()),
            expected,
            "{shown} shown, {now} now"
        );
    }
}

#[test]
fn a_job_that_finishes_during_the_check_is_not_run_again() {
    let (mut live, same) = (running(1), revision(2, &[("a", 1), ("b", 1)]));
    let mut planned = review(&same);
    planned.entries[0].turn(Standing::Settled);
    planned.entries[1].plan(StepAction::Replace, Timing::InStage);
    live.entries.iter_mut().for_each(|entry| entry.done = true);
    let next = begin(&live, &forward(2), &same, &planned, Timestamp::UNIX_EPOCH);
    assert_eq!(Vec::from_iter(next.entries.iter().map(|entry| entry.done)), [true, false]);
}

#[test]
fn a_revision_that_an_uninstall_has_touched_is_begun_anew() {
    let whole = running(1);
    for (inventory, still_current) in
        [(whole.clone(), true), (give_up(&whole, Teardown::Crds), true), (give_up(&whole, Teardown::Rest), false)]
    {
        assert_eq!(reinstate(inventory.clone()).current.is_some(), still_current, "{inventory:?}");
    }
    assert!(!begun(&reinstate(give_up(&whole, Teardown::Rest)), &forward(1)).is_dismantled());
}

#[test]
fn on_another_cluster_only_the_history_still_holds() {
    let afresh = start_afresh(running(1));
    assert_eq!((afresh.revision(), afresh.entries.len()), (None, 0));
    assert_eq!(history(&afresh), [(id(1), Outcome::Applied)]);
}

#[test]
fn a_revision_that_completes_while_its_rollback_is_held_is_no_failure() {
    let done = complete(&timed_out(&begun(&running(1), &forward(2))));
    assert_eq!(done.abandoned, None);
    assert_eq!(history(&done), [(id(2), Outcome::Applied), (id(1), Outcome::Applied)]);
}

#[test]
fn only_the_time_under_attention_counts_and_it_is_stored_four_times() {
    use clock::Attention::*;
    let (mut inventory, timeout) = (begun(&running(1), &forward(2)), std::time::Duration::from_secs(100));
    for (attention, second, left, is_stored) in [
        (Unbroken, 10, 90, false),
        (Unbroken, 30, 70, true),
        (Interrupted, 1000, 70, false),
        (Unbroken, 1069, 1, true),
        (Unbroken, 1070, 0, true),
        (Unbroken, 2000, 0, false),
        (Interrupted, 3000, 0, false),
    ] {
        let now = Timestamp::from_second(second).unwrap();
        let next = clock::tick(&inventory, attention, now).unwrap();
        let outcome =
            (next.time_left(timeout, now).unwrap().as_secs(), clock::is_checkpoint(&inventory, &next, timeout));
        assert_eq!(outcome, (left, is_stored), "at {second}");
        inventory = next;
    }
    assert_eq!(clock::tick(&complete(&inventory), Unbroken, Timestamp::MAX), None);
}

#[test]
fn status_tells_what_a_lost_or_restored_inventory_has_missed() {
    let status = |history: &[(u8, &str)]| {
        let past = |(number, outcome): &(u8, &str)| json!({"revision": id(*number), "outcome": outcome, "startedAt": "1970-01-01T00:00:00Z"});
        serde_json::from_value(json!({"observedGeneration": 1, "history": Vec::from_iter(history.iter().map(past))}))
            .unwrap()
    };
    let rolls_back = spec(json!({"onFailure": "Rollback"}));
    for (shown, runs, lags) in [
        (&[(1, "Applied")][..], 2, false),
        (&[(2, "Applied"), (1, "Applied")], 2, true),
        (&[(2, "RolledBack"), (1, "Applied")], 1, true),
        (&[(1, "Applied"), (2, "RolledBack")], 1, true),
        (&[(3, "Applied"), (1, "Applied"), (2, "RolledBack")], 2, true),
    ] {
        let recalled = recall::recall(Inventory::default(), &rolls_back, &status(shown));
        let facts = Facts { wanted: Candidacy::Settled(id(2)), ..Facts::default() };
        assert_eq!(
            fallback(&rolls_back, &recalled, &facts, Timestamp::UNIX_EPOCH).unwrap_or(id(2)),
            id(runs),
            "{shown:?}"
        );
        assert_eq!(recall::lags_behind(&running(1), &status(shown)), lags, "{shown:?}");
    }
}

#[test]
fn a_retry_takes_a_kept_crd_back_unless_the_spec_asks_for_the_revision_that_failed() {
    for (asked, pin, goes_back) in [(2, None, false), (1, None, true), (2, Some(id(1)), true)] {
        let mut inventory = running(1);
        inventory.entries[0].turn(Standing::LeftBehind);
        inventory.abandoned = Some(Abandoned { revision: id(2), cause: "no".into(), kind: FailureKind::Timeout });
        let resolved = json!({"inputs": id(0), "revision": id(asked), "sources": []});
        inventory.resolved = serde_json::from_value(resolved).unwrap();
        let next = retry::retry(&inventory, &spec(json!({"pinRevision": pin})), None, Timestamp::UNIX_EPOCH);
        assert_eq!((next.entries[0].is_kept(), next.is_complete()), (!goes_back, !goes_back), "{asked}, {pin:?}");
    }
}

#[test]
fn hooks_are_left_out_only_for_a_revision_that_is_known_to_run() {
    use Operation::*;
    let written = |mut inventory: Inventory| {
        inventory.entries.iter_mut().for_each(|entry| entry.applied = true);
        inventory
    };
    let lost = |inventory: &Inventory| Inventory { current: None, ..inventory.clone() };
    let (installing, running) = (written(begun(&Inventory::default(), &forward(1))), written(running(1)));
    let upgrading = begun(&running, &forward(2));
    let recalled = Inventory { continuity: Continuity::StartsOver, ..lost(&upgrading) };
    let found = Review { finds_operator: true, ..Review::default() };
    let resumed = begin(&recalled, &forward(2), &revision(2, &[]), &found, Timestamp::UNIX_EPOCH);
    let kind = FailureKind::Stopped(Default::default());
    let stopped = abandon(&upgrading, Abandoned { revision: id(2), cause: "no".into(), kind });
    for (inventory, route, number, writes, expected) in [
        (&Inventory::default(), Route::Forward, 1, true, Install),
        (&installing, Route::Forward, 2, true, MendInstall),
        (&running, Route::Forward, 2, false, Upgrade),
        (&upgrading, Route::Fallback, 1, true, Rollback),
        (&stopped, Route::Fallback, 1, false, Nothing),
        (&start_afresh(stopped.clone()), Route::Fallback, 1, true, Install),
        (&lost(&running), Route::Forward, 1, false, Nothing),
        (&lost(&running), Route::Forward, 2, false, Upgrade),
        (&lost(&upgrading), Route::Forward, 2, false, Upgrade),
        (&lost(&upgrading), Route::Pinned, 1, true, Rollback),
        (&lost(&installing), Route::Forward, 1, false, MendInstall),
        (&lost(&installing), Route::Forward, 1, true, Install),
        (&resumed, Route::Forward, 3, true, Upgrade),
    ] {
        let new = revision(number, if writes { &[("a", 2)] } else { &[] });
        let review = Review { finds_operator: inventory.current.is_none() && !writes, ..review(&new) };
        assert_eq!(operation(inventory, route, &new, &review), expected, "{route:?} to {number} from {inventory:?}");
    }
}

#[test]
fn a_retry_goes_on_with_a_way_back_whose_hook_has_failed_unless_the_failed_revision_is_pinned() {
    let failed = timed_out(&begun(&running(1), &forward(2)));
    let mut back = begun(&failed, &Candidate { route: Route::Fallback, ..forward(1) });
    back.hook_runs.push(hook_run(HookPhase::PreRollback));
    let started = hooks::start(&back, Moment::BeforeRollout, Timestamp::UNIX_EPOCH);
    for (hook_fails, pin, stays_given_up) in [(true, None, true), (true, Some(id(2)), false), (false, None, false)] {
        let spec = spec(json!({"pinRevision": pin}));
        let ended = end_hook(&started, &spec, Moment::BeforeRollout, hook_fails);
        let next = retry::retry(&ended, &spec, None, Timestamp::UNIX_EPOCH);
        assert_eq!(next.abandoned.is_some(), stays_given_up, "{hook_fails}, {pin:?}");
    }
}
