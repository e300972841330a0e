use super::*;
use crate::{fleet::waves::FailureLimit, store::WaveProgress};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use std::time::Duration;

/// `NAME WAVE STATE`. A state that starts with `+` has the release.
fn cluster(text: &str) -> ClusterState {
    let [cluster, wave, state] = Vec::from_iter(text.split(' '))[..] else { panic!("{text}") };
    let spec = if state.starts_with('+') { ChildSpec::Current } else { ChildSpec::LastGood };
    let ready = Child { spec, phase: Some(Phase::Ready), installed: true, ..Child::default() };
    let child = match state.trim_start_matches('+') {
        "new" => None,
        "flawed" => Some(Child { spec: ChildSpec::Other, ..ready }),
        "ready" => Some(ready),
        "busy" => Some(Child { phase: Some(Phase::Upgrading), ..ready }),
        "failed" => Some(Child { phase: Some(Phase::Failed), ..ready }),
        "pinned" => Some(Child { held_back: true, ..ready }),
        "resuming" => Some(Child { phase: None, resuming: true, ..ready }),
        "away" => Some(Child { phase: Some(Phase::Pending), unreachable: true, ..ready }),
        "silent" => Some(Child { phase: Some(Phase::Upgrading), silent: true, untouched: true, ..ready }),
        "cut" => Some(Child { phase: Some(Phase::Upgrading), silent: true, ..ready }),
        "window" => Some(Child { phase: Some(Phase::Pending), untouched: true, ..ready }),
        "superseded" => Some(Child { spec: ChildSpec::Other, phase: Some(Phase::Pending), untouched: true, ..ready }),
        other => panic!("{other}"),
    };
    let spec_error = (state == "flawed").then(String::new);
    let (cluster, wave) = (cluster.into(), wave.parse().unwrap());
    ClusterState { cluster, placed: true, dismissed: false, wave, spec_error, other_fleet: None, child }
}

fn wave(name: &str, max_concurrent: usize, soak: u64) -> WaveRules {
    WaveRules {
        name: name.into(),
        max_concurrent,
        max_failures: FailureLimit::None,
        soak: Duration::from_secs(soak),
        is_manual: false,
        is_approved: true,
    }
}

/// The clusters that move at this second, with `-` before those that get the last good release.
fn moved(waves: &[WaveRules], clusters: &str, progress: &mut WaveProgress, mode: RolloutMode, second: i64) -> String {
    let clusters = Vec::from_iter(clusters.split(", ").map(cluster));
    let clock = Clock { now: Timestamp::from_second(second).unwrap(), watched_since: Timestamp::UNIX_EPOCH };
    let states = waves::evaluate(waves, &clusters, progress, mode == RolloutMode::Proven, clock);
    let can_revert = matches!(mode, RolloutMode::Staged | RolloutMode::Stopped);
    let (failed, is_halted) = (progress.failed.clone(), waves::is_halted(waves, &clusters, &progress.failed));
    let rollout = RolloutState { clusters, waves: waves.into(), states, failed, is_halted, mode, can_revert };
    let named = |(cluster, step)| format!("{}{cluster}", if step == Move::Revert { "-" } else { "" });
    Vec::from_iter(rollout.moves().into_iter().map(named)).join(" ")
}

#[test]
fn without_waves_a_release_spreads_as_far_as_there_are_places() {
    for (first, max, mode, expected) in [
        ("a 0 ready", 2, RolloutMode::Staged, "a b"),
        ("a 0 +busy", 1, RolloutMode::Staged, ""),
        ("a 0 +busy", 2, RolloutMode::Staged, "b"),
        ("a 0 +ready", 1, RolloutMode::Staged, "b"),
        ("a 0 +failed", 3, RolloutMode::Staged, ""),
        ("a 0 +pinned", 3, RolloutMode::Staged, ""),
        ("a 0 +resuming", 3, RolloutMode::Staged, ""),
        ("a 0 +away", 1, RolloutMode::Staged, "b"),
        ("a 0 away", 1, RolloutMode::Staged, "b"),
        ("a 0 +silent", 1, RolloutMode::Staged, "-a"),
        ("a 0 silent", 1, RolloutMode::Staged, "b"),
        ("a 0 +cut", 1, RolloutMode::Staged, ""),
        ("a 0 +ready, z 0 failed", 1, RolloutMode::Staged, "z"),
        ("a 0 +busy, n 0 new", 1, RolloutMode::Staged, "-n"),
        ("a 0 +failed, n 0 new", 3, RolloutMode::Staged, "-n"),
        ("a 0 +failed, w 0 +window", 3, RolloutMode::Staged, "-w"),
        ("a 0 +busy, n 0 new", 1, RolloutMode::First, "n"),
        ("a 0 +failed, n 0 new", 1, RolloutMode::First, ""),
        ("a 0 +failed, n 0 new", 1, RolloutMode::Proven, "n"),
        ("a 0 away", 1, RolloutMode::Pinned, "a b c"),
        ("n 0 new", 1, RolloutMode::Stopped, ""),
        ("a 0 +failed, w 0 +window", 3, RolloutMode::Stopped, "-w"),
        ("a 0 +busy, w 0 superseded", 1, RolloutMode::Staged, "-w"),
    ] {
        let clusters = format!("{first}, b 0 ready, c 0 ready");
        let moved = moved(&[wave("rest", max, 0)], &clusters, &mut WaveProgress::default(), mode, 0);
        assert_eq!(moved, expected, "{first}");
    }
}

#[test]
fn a_wave_starts_once_the_one_before_has_been_ready_for_its_soak() {
    let (waves, mut progress) =
        ([wave("canary", 1, 100), wave("empty", 1, 100), wave("rest", 2, 0)], WaveProgress::default());
    for (second, canaries, expected) in [
        (0, "a 0 ready, b 0 away", "a"),
        (1, "a 0 +away, b 0 ready", ""),
        (2, "a 0 +silent, b 0 ready", "-a"),
        (3, "a 0 silent, b 0 ready", "b"),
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
        let clusters = format!("{canaries}, x 2 ready, y 2 ready, z 2 ready");
        assert_eq!(moved(&waves, &clusters, &mut progress, RolloutMode::Staged, second), expected, "at {second}");
    }
}

#[test]
fn a_wave_that_is_not_approved_gets_only_the_last_good_release() {
    let waves = [wave("canary", 1, 0), WaveRules { is_approved: false, ..wave("prod", 9, 0) }, wave("rest", 1, 0)];
    let clusters = "a 0 +ready, b 1 ready, n 1 new, z 2 ready";
    assert_eq!(moved(&waves, clusters, &mut WaveProgress::default(), RolloutMode::Staged, 0), "-n");
    assert_eq!(moved(&waves, clusters, &mut WaveProgress::default(), RolloutMode::Proven, 0), "b n");
}

#[test]
fn no_cluster_enters_a_wave_that_is_not_approved_whatever_the_wave_held_before() {
    let waves = [wave("canary", 1, 0), WaveRules { is_approved: false, ..wave("prod", 9, 0) }, wave("rest", 1, 0)];
    // One with the release in that wave has come from the canaries, by a change of its labels.
    for before in ["b 1 flawed", "b 1 flawed, c 1 +ready", "b 1 away", "b 2 away, c 1 +ready, z 2 +busy"] {
        let mut progress = WaveProgress::default();
        moved(&waves, &format!("a 0 +ready, {before}"), &mut progress, RolloutMode::Staged, 0);
        assert!(progress.passed.len() == 1 || before.contains("b 2"), "{before}: {progress:?}");
        assert_eq!(moved(&waves, "a 0 +ready, b 1 ready", &mut progress, RolloutMode::Staged, 1), "", "{before}");
    }
}

#[test]
fn a_last_wave_passes_if_it_is_away_but_not_if_none_of_its_clusters_has_a_spec() {
    for (clusters, passed) in [("a 0 +ready, z 1 away", "canary rest"), ("a 0 +ready, z 1 flawed", "canary")] {
        let (waves, mut progress) = ([wave("canary", 1, 0), wave("rest", 1, 0)], WaveProgress::default());
        moved(&waves, clusters, &mut progress, RolloutMode::Staged, 0);
        assert_eq!(Vec::from_iter(progress.passed).join(" "), passed, "{clusters}");
    }
}

#[test]
fn one_that_leaves_is_not_resumed() {
    let mut one = cluster("a 0 +ready");
    one.child.as_mut().unwrap().suspension = Suspension::WithFleet;
    for (placed, dismissed, expected) in
        [(true, false, Move::Resume), (false, false, Move::Resume), (false, true, Move::Delete)]
    {
        let clusters = vec![ClusterState { placed, dismissed, ..one.clone() }];
        assert_eq!(RolloutState { clusters, ..RolloutState::default() }.moves(), [("a".into(), expected)]);
    }
}

#[test]
fn a_rollout_goes_on_past_as_many_failures_as_it_allows() {
    use FailureLimit::{Own, Shared};
    let (number, percent) = (IntOrString::Int, |text: &str| IntOrString::String(text.into()));
    let rules = |limits: &[FailureLimit]| {
        let limited = |(index, limit): (usize, &FailureLimit)| WaveRules {
            max_failures: limit.clone(),
            ..wave(&index.to_string(), 1, 0)
        };
        Vec::from_iter(limits.iter().enumerate().map(limited))
    };
    let (one, three) = (Shared(number(1)), [Shared(number(1)), Shared(number(1)), Shared(number(1))]);
    let with_own = |limit| [one.clone(), Own(limit), one.clone()];
    for (limits, clusters, expected) in [
        (&three[..1], "a 0 +failed, b 0 ready, c 0 ready", "b"),
        (&three[..1], "a 0 +failed, b 0 +pinned, c 0 ready", ""),
        (&[Shared(percent("49%"))], "a 0 +failed, b 0 ready", ""),
        (&[Shared(percent("50%"))], "a 0 +failed, b 0 ready", "b"),
        (&three, "a 0 +failed, b 0 ready, z 1 ready", ""),
        (&three, "a 1 +failed, b 1 ready, z 2 ready", ""),
        (&three, "a 0 +ready, b 1 +failed, c 1 +ready, z 2 ready", "z"),
        (&three, "a 0 +ready, b 1 +failed, z 2 ready", ""),
        (&three, "a 0 +ready, b 1 +failed, c 1 flawed, n 0 new", "-n"),
        (&three, "a 0 +ready, w 0 +ready, y 2 +failed, z 2 away, n 0 new", "-n"),
        (&three, "a 0 +ready, b 1 +failed, c 1 +ready, y 2 +failed, z 2 ready", ""),
        (&with_own(percent("50%")), "a 0 +ready, b 1 +failed, c 1 +ready, y 2 +failed, z 2 ready", "z"),
        (&with_own(number(0)), "a 0 +ready, b 1 +failed, c 1 ready", ""),
    ] {
        let moved = moved(&rules(limits), clusters, &mut WaveProgress::default(), RolloutMode::Staged, 0);
        assert_eq!(moved, expected, "{clusters}");
    }
}
