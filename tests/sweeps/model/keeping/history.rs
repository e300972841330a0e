//! The steps of a history. Each seed has every step, in an order of its own.

use fastrand::Rng;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Upgrade,
    /// The text around the password changes.
    MoveHost,
    Rerender,
    /// The values get another token from their Secret.
    RotateToken,
    /// The release drops the objects that have foreign values, or declares them again.
    ToggleExtras,
    SetPasswordByHand,
    Regenerate,
    RollBack,
    Reinstall,
    Rename(Order),
    /// Moves the web server to an installation of its own, or back.
    Split(Order),
    BackUp,
    Restore(Age, Place),
    /// Takes the selected label off a member, or puts it back.
    Relabel(usize),
    MisspellSelector,
}

/// Which half of a commit reaches the cluster first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    NewFirst,
    OldFirst,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Age {
    New,
    Old,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    SameCluster,
    NewCluster,
}

#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub step: Step,
    /// Whether the controller is killed once the step's commit is applied.
    pub kills: bool,
}

pub fn of(seed: u64) -> Vec<Turn> {
    use Step::*;
    let mut steps = vec![Upgrade, Upgrade, MoveHost, Rerender, RotateToken, ToggleExtras, ToggleExtras];
    steps.extend([SetPasswordByHand, Regenerate, RollBack, Reinstall, BackUp]);
    steps.extend([Relabel(0), Relabel(0), Relabel(1), MisspellSelector]);
    for order in [Order::NewFirst, Order::OldFirst] {
        steps.extend([Rename(order), Split(order)]);
    }
    for age in [Age::New, Age::Old] {
        steps.extend([Restore(age, Place::SameCluster), Restore(age, Place::NewCluster)]);
    }
    let mut dice = Rng::with_seed(seed);
    dice.shuffle(&mut steps);
    steps.into_iter().map(|step| Turn { step, kills: dice.usize(0..3) == 0 }).collect()
}
