//! The rounds of a history. They are drawn from the seed alone.

use crate::seeds::pick;
use fastrand::Rng;

const ROUNDS: usize = 20;

/// Each hook is a Job that is named for its phase.
pub const PHASES: [&str; 8] = [
    "pre-install",
    "post-install",
    "pre-upgrade",
    "post-upgrade",
    "pre-rollback",
    "post-rollback",
    "pre-delete",
    "post-delete",
];

/// One version of the chart.
#[derive(Clone, Debug)]
pub struct Release {
    /// The edition of each object that it has.
    pub editions: [Option<usize>; 8],
    pub hooks: Vec<&'static str>,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// The API server refuses one of its objects.
    Invalid,
    /// Its Deployment never becomes ready.
    Image,
    Hook(&'static str),
}

/// What is done while the controller is down.
#[derive(Clone, Debug)]
pub enum Step {
    Publish(Release),
    /// The spec names the release before the one that it names now.
    Revert,
    Manual(bool),
    RollBackOnFailure(bool),
    Adopt(bool),
    /// The spec has a maintenance window that is closed, or none.
    Closed(bool),
    /// A command of `windlass` that takes the installation's name.
    Command(&'static str),
    EditObject(&'static str),
    DeleteObject(&'static str),
    /// A user makes an object of the chart's CRD.
    Use,
    LoseInventory,
    RebuildMember,
}

impl Step {
    pub fn may_change_the_revision(&self) -> bool {
        matches!(self, Self::Publish(_) | Self::Revert | Self::Command("rollback" | "unpin" | "retry"))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Act {
    /// Applies the spec. `approves` gives any approval that it waits for, and `times_out` has a stalled rollout fail.
    Apply {
        approves: bool,
        times_out: bool,
    },
    Uninstall(&'static str),
}

#[derive(Clone, Debug)]
pub struct Round {
    pub steps: Vec<Step>,
    pub act: Act,
    /// The controller is killed after so many writes to its own cluster, if it gets that far.
    pub kill: Option<usize>,
}

/// It opens with two sound releases, so that there is something to go back to, and closes with an uninstall.
pub fn history(seed: u64) -> Vec<Round> {
    let (dice, mut editions) = (&mut Rng::with_seed(seed), [None; 8]);
    let plain = |steps, act| Round { steps, act, kill: None };
    let mut rounds = Vec::new();
    for _ in 0..2 {
        let sound = Release { flaw: None, ..release(dice, &mut editions) };
        rounds.push(plain(vec![Step::Publish(sound)], Act::Apply { approves: true, times_out: false }));
    }
    for _ in 0..ROUNDS {
        let mut steps = Vec::from_iter((0..dice.usize(1..3)).map(|_| step(dice)));
        if dice.usize(0..5) < 2 {
            steps.push(Step::Publish(release(dice, &mut editions)));
        }
        let act = match dice.usize(0..12) {
            0 => uninstall(dice),
            _ => Act::Apply { approves: dice.usize(0..3) > 0, times_out: dice.bool() },
        };
        rounds.push(Round { steps, act, kill: (dice.usize(0..4) == 0).then(|| dice.usize(2..9)) });
    }
    rounds.push(plain(Vec::new(), uninstall(dice)));
    rounds
}

/// What the dice rarely reach: a rollout fails at its last hook, and its rollback comes due behind each kind of hold.
pub fn behind_holds() -> Vec<Round> {
    use Step::*;
    let apply = |steps, approves| Round { steps, act: Act::Apply { approves, times_out: false }, kill: None };
    let publish = |edition, flaw| Publish(Release { editions: [Some(edition); 8], hooks: PHASES.into(), flaw });
    let mut rounds = vec![apply(vec![publish(0, None)], true)];
    for hold in [
        vec![publish(2, Some(Flaw::Invalid))],
        vec![Manual(true), publish(2, None)],
        vec![Closed(true), publish(2, None)],
    ] {
        let failing = publish(1, Some(Flaw::Hook("post-upgrade")));
        rounds.push(apply(vec![RollBackOnFailure(false), Manual(false), Closed(false), failing], true));
        rounds.push(apply([vec![RollBackOnFailure(true)], hold].concat(), false));
    }
    rounds.extend([apply(vec![publish(1, None)], true), apply(vec![Closed(false)], true)]);
    rounds
}

fn release(dice: &mut Rng, editions: &mut [Option<usize>; 8]) -> Release {
    for edition in editions.iter_mut() {
        *edition = if dice.bool() { *edition } else { pick(dice, &[None, Some(0), Some(1), Some(2)]) };
    }
    let flaw = match dice.usize(0..10) {
        0 => Some(Flaw::Invalid),
        1..3 => Some(Flaw::Image),
        3..5 => Some(Flaw::Hook(pick(dice, &PHASES[2..4]))),
        5 => Some(Flaw::Hook(pick(dice, &PHASES[..6]))),
        _ => None,
    };
    let hooks = PHASES.into_iter().filter(|phase| dice.usize(0..3) > 0 || flaw == Some(Flaw::Hook(phase)));
    Release { editions: *editions, hooks: hooks.collect(), flaw }
}

fn step(dice: &mut Rng) -> Step {
    let drifting = pick(dice, &["settings", "login", "app", "reader"]);
    match dice.usize(0..100) {
        0..7 => Step::Revert,
        7..17 => Step::Manual(dice.bool()),
        17..30 => Step::RollBackOnFailure(dice.usize(0..3) > 0),
        30..34 => Step::Adopt(dice.usize(0..3) > 0),
        34..44 => Step::Command("rollback"),
        44..60 => Step::Command("unpin"),
        60..67 => Step::Command("retry"),
        67..69 => Step::Command("suspend"),
        69..75 => Step::EditObject(drifting),
        75..81 => Step::DeleteObject(drifting),
        81..85 => Step::Use,
        85..94 => Step::LoseInventory,
        _ => Step::RebuildMember,
    }
}

fn uninstall(dice: &mut Rng) -> Act {
    Act::Uninstall(pick(dice, &["IfUnused", "IfUnused", "Cascade", "Cascade", "KeepCRDs", "Orphan"]))
}
