//! The steps of a history. They are drawn from the seed alone, so a seed always gives the same ones.

use super::release::{EDITIONS, Edition, INSTALLATIONS, Release, SETS, Shared};
use crate::seeds::pick;
use fastrand::Rng;
use std::collections::BTreeSet;

const STEPS_IN_A_ROUND: usize = 18;

/// The name of an installation.
pub type Name = &'static str;

#[derive(Clone, Debug)]
pub enum Step {
    /// Creates the installation, or replaces its release. It first sees an uninstall of that name to its end.
    Declare(Name, Release),
    Edit(Name, Edit),
    Delete(Name, Policy),
    /// Pins an earlier revision that was seen Ready.
    RollBack(Name),
    Unpin(Name),
    Suspend(Name),
    Resume(Name),
    Drift(Target, Drift),
    /// A user makes a custom resource of this CRD.
    Use(Shared),
    /// A user makes an object that has an ownerReference to the target.
    Attach(Dependent, Target),
    /// A SIGKILL. The controller stays down until a step waits for it.
    Kill,
    /// A SIGKILL right after this many more writes.
    KillAfterWrites(usize),
    /// Waits until the controller has reported on every spec, so that the next step meets work under way.
    AwaitReports,
}

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    Image(usize),
    Set(&'static str),
    Put(Shared, Edition),
    Drop(Shared),
}

/// `Cascade` asks for data to be lost, so it is left to the test on deletion.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    IfUnused,
    KeepCRDs,
    Orphan,
}

/// A managed object. It is never a CRD, since whoever deletes a CRD loses its objects by their own act.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    Shared(Shared),
    Deployment(Name),
    MemberRole(Name),
    SetRole(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub enum Drift {
    Edit,
    Delete,
}

#[derive(Clone, Copy, Debug)]
pub enum Dependent {
    KeptConfigMap,
    Secret,
    Claim,
}

pub struct History {
    dice: Rng,
    deleted: BTreeSet<Name>,
}

impl History {
    pub fn new(seed: u64) -> Self {
        Self { dice: Rng::with_seed(seed), deleted: BTreeSet::new() }
    }

    /// All installations arrive together.
    pub fn opening(&mut self) -> Vec<Step> {
        let mut steps = vec![Step::KillAfterWrites(self.dice.usize(1..60))];
        steps.extend(INSTALLATIONS.map(|name| Step::Declare(name, release(&mut self.dice))));
        steps
    }

    /// Users come first, while the cluster is at rest and their steps are least likely to be skipped.
    pub fn round(&mut self) -> Vec<Step> {
        let dice = &mut self.dice;
        let mut steps = vec![Step::Use(pick(dice, &Shared::CRDS)), attach(dice), attach(dice)];
        steps.extend((0..STEPS_IN_A_ROUND).map(|_| self.next()));
        steps
    }

    /// All installations leave together.
    pub fn closing(&mut self) -> Vec<Step> {
        let mut steps = vec![Step::KillAfterWrites(self.dice.usize(1..40))];
        let remaining = INSTALLATIONS.into_iter().filter(|name| !self.deleted.contains(name));
        steps.extend(remaining.map(|name| Step::Delete(name, Policy::IfUnused)));
        steps
    }

    /// A deleted installation is created again when its turn comes.
    fn next(&mut self) -> Step {
        let name = pick(&mut self.dice, &INSTALLATIONS);
        if self.deleted.remove(name) {
            return Step::Declare(name, release(&mut self.dice));
        }
        let step = Step::random(&mut self.dice, name);
        if let Step::Delete(..) = step {
            self.deleted.insert(name);
        }
        step
    }
}

impl Step {
    fn random(dice: &mut Rng, name: Name) -> Self {
        match dice.usize(0..100) {
            0..8 => Self::Declare(name, release(dice)),
            8..12 => Self::Edit(name, Edit::Image(dice.usize(0..4))),
            12..17 => Self::Edit(name, Edit::Set(pick(dice, &SETS))),
            17..27 => Self::Edit(name, Edit::Put(pick(dice, &Shared::ALL), dice.usize(0..EDITIONS))),
            27..34 => Self::Edit(name, Edit::Drop(pick(dice, &Shared::ALL))),
            34..42 => {
                Self::Delete(name, pick(dice, &[Policy::IfUnused, Policy::IfUnused, Policy::KeepCRDs, Policy::Orphan]))
            }
            42..49 => Self::RollBack(name),
            49..51 => Self::Unpin(name),
            51..54 => Self::Suspend(name),
            54..57 => Self::Resume(name),
            57..70 => Self::Drift(target(dice), pick(dice, &[Drift::Edit, Drift::Delete])),
            70..73 => Self::Use(pick(dice, &Shared::CRDS)),
            73..75 => attach(dice),
            75..78 => Self::Kill,
            78..86 => Self::KillAfterWrites(dice.usize(1..15)),
            _ => Self::AwaitReports,
        }
    }
}

impl Target {
    pub fn reference(self) -> String {
        match self {
            Self::Shared(object) => object.reference(),
            Self::Deployment(name) => format!("deploy $/{name}"),
            Self::MemberRole(name) => format!("cr windlass:{name}"),
            Self::SetRole(set) => format!("cr {set}"),
        }
    }
}

/// Edition 1 is the likeliest, or nearly every two releases would conflict.
fn release(dice: &mut Rng) -> Release {
    let mut release = Release { image: dice.usize(0..4), set: pick(dice, &SETS), shared: Default::default() };
    for object in Shared::ALL {
        release.put(object, pick(dice, &[None, None, None, None, Some(0), Some(1), Some(1), Some(1), Some(2)]));
    }
    release
}

fn target(dice: &mut Rng) -> Target {
    match dice.usize(0..8) {
        0..4 => Target::Shared(pick(dice, &[Shared::Settings, Shared::Limits, Shared::Service, Shared::Widget])),
        4..6 => Target::Deployment(pick(dice, &INSTALLATIONS)),
        6 => Target::MemberRole(pick(dice, &INSTALLATIONS)),
        _ => Target::SetRole(pick(dice, &SETS)),
    }
}

fn attach(dice: &mut Rng) -> Step {
    Step::Attach(pick(dice, &[Dependent::KeptConfigMap, Dependent::Secret, Dependent::Claim]), target(dice))
}
