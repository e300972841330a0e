//! Each state of an installation, and the action that it leads to.

use super::{Action::*, Candidacy::*, Track::*, *};
use crate::api::DeletionPolicy;

/// The facts of a pass that has found the spec to ask for this revision, and has taken no step yet.
fn asking(number: u8) -> Facts {
    Facts { record: RecordState::Sound, wanted: Settled(id(number)), ..Facts::default() }
}

fn wanting(wanted: Candidacy) -> Facts {
    Facts { wanted, ..asking(0) }
}

fn known(number: u8) -> Box<Candidate> {
    Box::new(forward(number))
}

fn checked(route: Route, number: u8, problems: Vec<Problem>) -> Candidacy {
    let review = Review { problems, ..review(&revision(number, &[("a", 2)])) };
    Checked(Box::new(Candidate { route, ..forward(number) }), Box::new(review))
}

/// The same once the steps have stopped for this reason, and the repair is over.
fn stopped(facts: Facts, reason: Reason) -> Facts {
    Facts { steps: Try::Stopped(Problem::new(reason, "no")), repair: Try::Done, ..facts }
}

fn in_hook(inventory: &Inventory, phase: HookPhase) -> Inventory {
    let planned = Inventory { hook_runs: vec![hook_run(phase)], ..inventory.clone() };
    hooks::start(&planned, phase.moment(), Timestamp::UNIX_EPOCH)
}

#[track_caller]
fn assert_actions<const N: usize>(rows: [(&InstallationSpec, &Inventory, Facts, Action); N]) {
    for (row, (spec, inventory, facts, expected)) in rows.into_iter().enumerate() {
        assert_eq!(next_action(spec, inventory, &facts, Timestamp::UNIX_EPOCH), expected, "row {row}");
    }
}

#[test]
fn suspension_the_record_a_retry_and_a_delete_come_first() {
    let (plain, suspended, live) = (&spec(json!({})), &spec(json!({"suspend": true})), &running(1));
    let departure = Departure::Uninstall(DeletionPolicy::IfUnused);
    let leaving = || Facts { departure: Some(departure), ..asking(1) };
    let waiting = |reason| Facts { repair: Try::Untried, ..stopped(leaving(), reason) };
    let retried = &Inventory { retried: Some("1".into()), ..running(1) };
    let unhooked = &in_hook(&begun(live, &forward(2)), HookPhase::PreUpgrade);
    assert_actions([
        (suspended, live, Facts::default(), Suspend),
        (plain, live, Facts::default(), Open),
        (plain, live, Facts { record: RecordState::Suspect, ..leaving() }, Recover),
        (plain, live, Facts { retry: Some("1".into()), ..leaving() }, Retry),
        (plain, retried, Facts { retry: Some("1".into()), ..asking(1) }, Repair(Extent::Whole)),
        (suspended, live, leaving(), Uninstall(departure)),
        (plain, live, waiting(Reason::CustomResourcesRemain), Repair(Extent::Whole)),
        (plain, unhooked, waiting(Reason::CustomResourcesRemain), Repair(Extent::Written)),
        (suspended, live, waiting(Reason::CustomResourcesRemain), Rest),
        (plain, &in_hook(live, HookPhase::PreDelete), waiting(Reason::Progressing), Rest),
        (plain, &give_up(live, Teardown::Rest), waiting(Reason::Progressing), Rest),
        (plain, live, Facts { steps: Try::Done, ..leaving() }, Rest),
    ]);
}

#[test]
fn the_specs_revision_is_built_checked_and_begun_or_held_while_the_current_one_is_kept() {
    let (plain, live, rolling) = (&spec(json!({})), &running(1), &begun(&running(1), &forward(2)));
    let (hooked, refusal) = (&in_hook(rolling, HookPhase::PreUpgrade), Problem::invalid("no"));
    let refused = || Hold(Wanted, Verdict::Refuse(refusal.clone()));
    let waiting = || Facts { repair: Try::Untried, ..stopped(asking(2), Reason::Progressing) };
    assert_actions([
        (plain, live, wanting(Unknown), Resolve),
        (plain, live, Facts { is_stale: true, ..wanting(Held) }, Resolve),
        (plain, live, wanting(Unneeded), Retire),
        (plain, live, wanting(Unbuilt(None)), Build(Wanted)),
        (plain, live, wanting(Unbuilt(Some(known(2)))), Build(Wanted)),
        (plain, live, wanting(Unbuilt(Some(known(1)))), Settle),
        (plain, live, wanting(Built(known(1))), Settle),
        (plain, live, wanting(Built(known(2))), Check(Wanted)),
        (plain, live, wanting(checked(Route::Forward, 2, vec![])), Begin(Wanted)),
        (plain, live, wanting(checked(Route::Forward, 2, vec![refusal.clone()])), refused()),
        (plain, live, wanting(Failed(refusal.clone())), refused()),
        (plain, live, wanting(Checking), Repair(Extent::Whole)),
        (plain, live, Facts { repair: Try::Done, ..wanting(Held) }, Rest),
        (plain, live, Facts { steps: Try::Done, ..asking(1) }, Rest),
        (plain, &Inventory::default(), wanting(Held), Rest),
        (plain, rolling, wanting(Building), Continue),
        (plain, rolling, wanting(Held), Continue),
        (plain, rolling, wanting(Checking), Repair(Extent::Written)),
        (plain, rolling, waiting(), Repair(Extent::Written)),
        (plain, hooked, waiting(), Rest),
        (plain, hooked, asking(2), Continue),
        (plain, hooked, wanting(Built(known(3))), FinishHooks),
        (plain, hooked, Facts { hooks: Try::Stopped(refusal.clone()), ..wanting(Unknown) }, Rest),
        (plain, hooked, Facts { hooks: Try::Done, ..wanting(Unknown) }, Resolve),
    ]);
}

#[test]
fn a_revision_is_given_up_if_the_spec_asks_for_that_or_its_first_hooks_stop_it() {
    let (stays, back) = (&spec(json!({})), &spec(json!({"onFailure": "Rollback"})));
    let overdue = |mut inventory: Inventory| {
        inventory.current.as_mut().unwrap().started = Timestamp::MIN;
        inventory
    };
    let rolling = &begun(&running(1), &forward(2));
    let (late, late_first) = (&overdue(rolling.clone()), &overdue(begun(&Inventory::default(), &forward(2))));
    let failed = |phase: HookPhase| end_hook(&in_hook(rolling, phase), stays, phase.moment(), true);
    let (before, after, key) =
        (&failed(HookPhase::PreUpgrade), &failed(HookPhase::PostUpgrade), hooks::retry_key(stays));
    let given_up = |kind| Abandon(Abandoned { revision: id(2), cause: "no".into(), kind });
    let hook_failed = || stopped(asking(2), Reason::HookFailed);
    assert_actions([
        (back, rolling, stopped(asking(2), Reason::Progressing), Rest),
        (back, after, hook_failed(), given_up(FailureKind::Hook(key))),
        (stays, before, hook_failed(), given_up(FailureKind::Stopped(key))),
        (stays, after, hook_failed(), Rest),
        (&spec(json!({"rerender": "1"})), before, stopped(wanting(Building), Reason::HookFailed), Rest),
        (back, late, stopped(asking(2), Reason::Progressing), given_up(FailureKind::Timeout)),
        (back, late, stopped(wanting(Held), Reason::UnsafeCRDChange), given_up(FailureKind::Timeout)),
        (back, late, stopped(asking(2), Reason::MigratingStorage), Rest),
        (back, late_first, stopped(asking(2), Reason::Progressing), Rest),
        (stays, late, stopped(asking(2), Reason::Progressing), Rest),
    ]);
}

#[test]
fn the_way_back_is_taken_whatever_holds_the_specs_revision() {
    let (stays, back) = (&spec(json!({})), &spec(json!({"onFailure": "Rollback"})));
    let failed = &timed_out(&begun(&running(1), &forward(2)));
    let returned = &complete(&begun(failed, &Candidate { route: Route::Fallback, ..forward(1) }));
    let going = |fallback| Facts { fallback, ..wanting(Held) };
    assert_actions([
        (back, failed, asking(2), RollBack(id(1))),
        (back, failed, wanting(Held), RollBack(id(1))),
        (back, failed, wanting(Building), RollBack(id(1))),
        (back, &start_afresh(returned.clone()), asking(2), RollBack(id(1))),
        (back, failed, going(Unbuilt(None)), Build(Fallback)),
        (back, failed, going(Built(known(1))), Check(Fallback)),
        (back, failed, going(Checking), Repair(Extent::Written)),
        (back, failed, going(checked(Route::Fallback, 1, vec![])), Begin(Fallback)),
        (back, failed, going(Held), Continue),
        (back, failed, wanting(checked(Route::Forward, 3, vec![])), Begin(Wanted)),
        (stays, failed, asking(2), Continue),
        (back, returned, wanting(Built(known(2))), Settle),
        (back, returned, asking(2), Repair(Extent::Whole)),
        (stays, returned, wanting(Built(known(2))), Check(Wanted)),
    ]);
}
