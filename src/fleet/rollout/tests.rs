use super::*;
use crate::{
    fleet::waves::{self, Clock},
    store::Advance,
};
use std::time::Duration;

/// `NAME WAVE STATE`. A state that starts with `+` has the release.
fn slot(text: &str) -> Slot {
    let [cluster, wave, state] = Vec::from_iter(text.split(' '))[..] else { panic!("{text}") };
    let spec = if state.starts_with('+') { Given::Current } else { Given::Good };
    let ready = Child { spec, phase: Some(Phase::Ready), installed: true, ..Child::default() };
    let child = match state.trim_start_matches('+') {
        "new" => None,
        "flawed" => Some(Child { spec: Given::Other, ..ready }),
        "ready" => Some(ready),
        "busy" => Some(Child { phase: Some(Phase::Upgrading), ..ready }),
        "failed" => Some(Child { phase: Some(Phase::Failed), ..ready }),
        "pinned" => Some(Child { held_back: true, ..ready }),
        "resuming" => Some(Child { phase: None, resuming: true, ..ready }),
        "away" => Some(Child { phase: Some(Phase::Pending), unreachable: true, ..ready }),
        "window" => Some(Child { phase: Some(Phase::Pending), untouched: true, ..ready }),
        "superseded" => Some(Child { spec: Given::Other, phase: Some(Phase::Pending), untouched: true, ..ready }),
        "unbound" => Some(Child { spec: Given::Unbound, ..ready }),
        other => panic!("{other}"),
    };
    let flaw = (state == "flawed").then(String::new);
    Slot { cluster: cluster.into(), placed: true, wave: wave.parse().unwrap(), flaw, child, ..Slot::default() }
}

fn wave(name: &str, max_concurrent: usize, soak: u64) -> Wave {
    Wave { name: name.into(), max_concurrent, soak: Duration::from_secs(soak), is_approved: true }
}

/// The clusters that move at this second, with `-` before those that get the last good release.
fn moved(waves: &[Wave], slots: &str, advance: &mut Advance, pace: Pace, second: i64) -> String {
    let slots = Vec::from_iter(slots.split(", ").map(slot));
    let clock = Clock { now: Timestamp::from_second(second).unwrap(), watched_since: Timestamp::UNIX_EPOCH };
    let stages = waves::survey(waves, &slots, advance, pace == Pace::Proven, clock);
    let rollout = Rollout {
        slots: &slots,
        waves,
        stages: &stages,
        failed: &advance.failed,
        pace,
        has_retreat: matches!(pace, Pace::Staged | Pace::Stopped),
    };
    let named = |(cluster, step)| format!("{}{cluster}", if step == Move::Retreat { "-" } else { "" });
    Vec::from_iter(rollout.moves().into_iter().map(named)).join(" ")
}

#[test]
fn without_waves_a_release_spreads_as_far_as_there_are_places() {
    for (first, max, pace, expected) in [
        ("a 0 ready", 2, Pace::Staged, "a b"),
        ("a 0 +busy", 1, Pace::Staged, ""),
        ("a 0 +busy", 2, Pace::Staged, "b"),
        ("a 0 +ready", 1, Pace::Staged, "b"),
        ("a 0 +failed", 3, Pace::Staged, ""),
        ("a 0 +pinned", 3, Pace::Staged, ""),
        ("a 0 +resuming", 3, Pace::Staged, ""),
        ("a 0 +away", 1, Pace::Staged, "b"),
        ("a 0 away", 1, Pace::Staged, "b"),
        ("a 0 +ready, z 0 failed", 1, Pace::Staged, "z"),
        ("a 0 +busy, n 0 new", 1, Pace::Staged, "-n"),
        ("a 0 +failed, n 0 new", 3, Pace::Staged, "-n"),
        ("a 0 +failed, w 0 +window", 3, Pace::Staged, "-w"),
        ("a 0 +busy, n 0 new", 1, Pace::First, "n"),
        ("a 0 +failed, n 0 new, u 0 unbound", 1, Pace::First, "u"),
        ("a 0 +failed, n 0 new", 1, Pace::Proven, "n"),
        ("a 0 away", 1, Pace::Pinned, "a b c"),
        ("n 0 new", 1, Pace::Stopped, ""),
        ("a 0 +failed, w 0 +window", 3, Pace::Stopped, "-w"),
        ("a 0 +busy, w 0 superseded", 1, Pace::Staged, "-w"),
    ] {
        let slots = format!("{first}, b 0 ready, c 0 ready");
        assert_eq!(moved(&[wave("rest", max, 0)], &slots, &mut Advance::default(), pace, 0), expected, "{first}");
    }
}

#[test]
fn a_wave_starts_once_the_one_before_has_been_ready_for_its_soak() {
    let (waves, mut advance) =
        ([wave("canary", 1, 100), wave("empty", 1, 100), wave("rest", 2, 0)], Advance::default());
    for (second, canaries, expected) in [
        (0, "a 0 ready, b 0 away", "a"),
        (1, "a 0 +away, b 0 ready", ""),
        (500, "a 0 +ready, b 0 away", ""),
        (1000, "a 0 +ready, b 0 ready", "b"),
        (1001, "a 0 +ready, b 0 +ready", ""),
        (1100, "a 0 +failed, b 0 +ready", ""),
        (1300, "a 0 +away, b 0 +ready", ""),
        (1400, "a 0 +ready, b 0 +ready", ""),
        (1499, "a 0 +ready, b 0 +ready", ""),
        (1500, "a 0 +ready, b 0 +ready", "x y"),
        (1501, "a 0 +ready, b 0 +ready, n 0 new", "n"),
        (1502, "a 0 +ready, b 0 +ready, n 0 +ready", "x y"),
        (1503, "a 0 +failed, b 0 +ready", ""),
        (1504, "a 0 +away, b 0 +ready", ""),
        (1505, "b 0 +ready", "x y"),
    ] {
        let slots = format!("{canaries}, x 2 ready, y 2 ready, z 2 ready");
        assert_eq!(moved(&waves, &slots, &mut advance, Pace::Staged, second), expected, "at {second}");
    }
}

#[test]
fn a_wave_that_is_not_approved_gets_only_the_last_good_release() {
    let waves = [wave("canary", 1, 0), Wave { is_approved: false, ..wave("prod", 9, 0) }, wave("rest", 1, 0)];
    let slots = "a 0 +ready, b 1 ready, n 1 new, z 2 ready";
    assert_eq!(moved(&waves, slots, &mut Advance::default(), Pace::Staged, 0), "-n");
    assert_eq!(moved(&waves, slots, &mut Advance::default(), Pace::Proven, 0), "b n");
}

#[test]
fn no_cluster_enters_a_wave_that_is_not_approved_whatever_the_wave_held_before() {
    let waves = [wave("canary", 1, 0), Wave { is_approved: false, ..wave("prod", 9, 0) }, wave("rest", 1, 0)];
    // One with the release in that wave has come from the canaries, by a change of its labels.
    for before in ["b 1 flawed", "b 1 flawed, c 1 +ready", "b 1 away", "b 2 away, c 1 +ready, z 2 +busy"] {
        let mut advance = Advance::default();
        moved(&waves, &format!("a 0 +ready, {before}"), &mut advance, Pace::Staged, 0);
        assert!(advance.passed.len() == 1 || before.contains("b 2"), "{before}: {advance:?}");
        assert_eq!(moved(&waves, "a 0 +ready, b 1 ready", &mut advance, Pace::Staged, 1), "", "{before}");
    }
}

#[test]
fn a_last_wave_of_which_no_cluster_has_a_spec_does_not_pass() {
    let (waves, mut advance) = ([wave("canary", 1, 0), wave("rest", 1, 0)], Advance::default());
    moved(&waves, "a 0 +ready, z 1 flawed", &mut advance, Pace::Staged, 0);
    assert_eq!(Vec::from_iter(advance.passed), ["canary"]);
}

#[test]
fn a_release_is_good_though_the_last_wave_is_away() {
    let (waves, mut advance) = ([wave("canary", 1, 0), wave("rest", 1, 0)], Advance::default());
    moved(&waves, "a 0 +ready, z 1 away", &mut advance, Pace::Staged, 0);
    assert_eq!(advance.passed.len(), 2);
}

#[test]
fn one_that_leaves_is_not_resumed() {
    let mut slot = slot("a 0 +ready");
    slot.child.as_mut().unwrap().suspension = Suspension::WithFleet;
    for (placed, expected) in [(true, Move::Resume), (false, Move::Delete)] {
        let (slots, failed) = ([Slot { placed, ..slot.clone() }], &BTreeSet::new());
        let rollout =
            Rollout { slots: &slots, waves: &[], stages: &[], failed, pace: Pace::Stopped, has_retreat: false };
        assert_eq!(rollout.moves(), [("a", expected)]);
    }
}
