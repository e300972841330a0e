//! Whether an installation may write an object that it declares.

use crate::{
    api::{Reason, StepAction, names},
    apply::{Desired, Direction, Intent, Owner, Standing},
    cluster::Seen,
    crd::{
        age,
        transition::{disagreement, first_uncovered},
    },
    manifest::{Class, ContentDigest, ObjectId, kinds::crd::Crd},
    problem::{Problem, Result},
};
use serde_json::Value;
use std::cmp::Ordering;

/// Who has a say in an object.
pub struct Owners<'o> {
    pub me: &'o Owner,
    /// The other owners, but for those that are leaving. They only matter if the content differs.
    pub voters: Vec<Voter>,
    /// This owner is leaving, or its waiting revision wants the live content.
    pub consents: bool,
}

#[derive(Clone, Debug)]
pub struct Voter {
    pub name: String,
    /// This Windlass has its inventory. Any other owner is taken to run the live content.
    pub known: bool,
    /// The content in its running revision.
    pub runs: Option<ContentDigest>,
    /// The content that its spec now renders to.
    pub wants: Option<ContentDigest>,
    /// Its copy of a CRD, if that can be read.
    pub copy: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    Create,
    Adopt,
    /// The content is right and only the owner label is missing.
    Join,
    /// The content was last applied from this very declaration.
    Own,
    Change,
    /// The object is used as another owner, or an earlier revision, has left it.
    Yield,
    /// A way back leaves it as its other owners have it.
    Outvoted,
}

impl Claim {
    pub fn action(self) -> Option<StepAction> {
        match self {
            Self::Create => Some(StepAction::Create),
            Self::Adopt => Some(StepAction::Adopt),
            Self::Join | Self::Change => Some(StepAction::Update),
            Self::Own | Self::Yield | Self::Outvoted => None,
        }
    }

    /// Whether Windlass may still write a privileged object in its own name.
    pub(in crate::apply) fn keeps_privilege(self, id: &ObjectId, seen: &Seen, me: &Owner) -> bool {
        match self {
            Self::Create => true,
            Self::Adopt => false,
            Self::Join => id.class() != Class::Crd,
            // Once others rely on it, it is no longer the installation's own.
            Self::Change if me.shares(seen) => false,
            Self::Own | Self::Change | Self::Yield | Self::Outvoted => me.owns(seen) || seen.owners.is_empty(),
        }
    }
}

/// The claim on an object that exists. For a CRD, `Change` is subject to `defers_to_live`.
pub fn claim(desired: &Desired, live: &Seen, owners: &Owners) -> Result<Claim> {
    let (entry, digest, me) = (&desired.entry, Some(desired.declared.digest), owners.me);
    let as_it_is = if me.owns(live) { Claim::Own } else { Claim::Join };
    // A digest covers the object's name, so a copy under another name never has the right one.
    if entry.id.class() == Class::Namespace || live.digest == digest && !live.owners.is_empty() {
        return Ok(as_it_is);
    }
    let proven = live.authentic || entry.applied || owners.voters.iter().any(|voter| voter.known);
    if live.owners.is_empty() || !proven {
        let holds_data = matches!(entry.id.class(), Class::Crd | Class::Volume | Class::Secret | Class::Custom);
        let or_else = if holds_data { "" } else { ", or delete it" };
        let message =
            format!("{} exists and no installation owns it; set adopt: true to take it over{or_else}", entry.id);
        return match entry.applied || live.remnant || me.has_released(live) {
            true => Ok(Claim::Change),
            false if me.adopts => Ok(Claim::Adopt),
            false => Err(Problem::new(Reason::Conflict, message)),
        };
    }
    if entry.id.class() == Class::Crd {
        return Ok(Claim::Change);
    }
    let goes_back = desired.direction == Direction::Back || matches!(entry.standing, Standing::Outvoted(_));
    let opposes = |voter: &&Voter| match desired.intent {
        Intent::Rollout if goes_back => voter.wants != digest && voter.runs != digest,
        Intent::Rollout => voter.wants != digest,
        Intent::Repair => live.digest.is_some() && voter.runs == live.digest,
    };
    match owners.voters.iter().find(opposes) {
        None => Ok(Claim::Change),
        Some(_) if goes_back => Ok(Claim::Outvoted),
        Some(_) if desired.intent == Intent::Repair && owners.consents => Ok(Claim::Yield),
        Some(voter) => Err(conflict(
            format!("{} is also declared by installation {}, with different content", entry.id, voter.name),
            "make the two agree, or drop it from one",
            voter,
        )),
    }
}

/// Owners may disagree on a CRD. Returns whether the live one is used as it is, and fails if changing it would take
/// something from another owner.
pub fn defers_to_live(desired: &Desired, own: Crd, live: Crd, seen: &Seen, owners: &Owners) -> Result<bool> {
    let (id, digest) = (&desired.entry.id, Some(desired.declared.digest));
    let dissenters: Vec<&Voter> = owners.voters.iter().filter(|voter| voter.wants != digest).collect();
    let repairing = desired.intent == Intent::Repair && seen.digest.is_some();
    // A CRD that a former owner left wider stays so until a revision says otherwise. Its storage was agreed then.
    let agrees = repairing && owners.me.owns(seen) || disagreement(own, live).is_none();
    let covers = agrees && first_uncovered(live, own).is_none();
    let stands_in = match age::by_release(live, own) {
        // This owner is about to let go of it.
        _ if repairing && owners.consents && owners.me.shares(seen) => true,
        Some(Ordering::Greater) => covers || owners.me.shares(seen),
        Some(_) => covers && first_uncovered(own, live).is_some(),
        None => covers,
    };
    if seen.digest != digest && (repairing || !dissenters.is_empty()) && stands_in {
        return Ok(true);
    }
    for voter in dissenters.into_iter().filter(|_| seen.digest != digest) {
        let theirs = voter.copy.as_ref().map_or(live, Crd);
        let lacked = first_uncovered(own, theirs).map(|lost| format!("{lost}, which this revision lacks"));
        if let Some(difference) = lacked.or_else(|| disagreement(own, theirs)) {
            let problem = format!("{id}: installation {} declares {difference}", voter.name);
            return Err(conflict(problem, "upgrade that installation too", voter));
        }
    }
    Ok(false)
}

fn conflict(problem: String, way_out: &str, voter: &Voter) -> Problem {
    let mut message = format!("{problem}; {way_out}");
    if !voter.known {
        let label = names::owner_label(&voter.name);
        message += &format!(
            ". That installation belongs to another Windlass, knows this cluster under another name, or has no readable inventory. If it is gone, remove the label {label}"
        );
    }
    Problem::new(Reason::Conflict, message)
}
