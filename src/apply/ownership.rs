//! Whether an installation may write an object that it declares.

use crate::{
    api::{Action, Reason},
    cluster::Seen,
    manifest::{Class, Digest, ObjectId},
    problem::{Problem, Result},
};

/// Another owner of an object. One that is leaving has no vote and is not listed.
#[derive(Clone, Debug)]
pub struct Voter {
    pub name: String,
    /// The content in its running revision.
    pub runs: Digest,
    /// The content that its spec now renders to.
    pub wants: Digest,
}

pub struct Claimant<'a> {
    pub name: &'a str,
    pub adopt: bool,
    /// It has applied this object before, so missing labels are drift.
    pub applied_before: bool,
    /// It is restoring a revision rather than bringing one in.
    pub repairing: bool,
    /// It is leaving, or its waiting revision wants the live content.
    pub consents: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    Create,
    Adopt,
    /// The content is right and only the owner label is missing.
    Join,
    /// The content was last applied from this very declaration.
    Hold,
    Change,
    /// Another owner has moved the object on, with this one's consent.
    Yield,
}

impl Claim {
    pub fn action(self) -> Option<Action> {
        match self {
            Self::Create => Some(Action::Create),
            Self::Adopt => Some(Action::Adopt),
            Self::Join | Self::Change => Some(Action::Update),
            Self::Hold | Self::Yield => None,
        }
    }
}

/// `voters` is only called when the content would change, since an object may have a thousand owners.
pub fn claim(
    id: &ObjectId,
    digest: Digest,
    live: Option<&Seen>,
    me: &Claimant,
    voters: impl FnOnce() -> Vec<Voter>,
) -> Result<Claim> {
    let Some(live) = live else { return Ok(Claim::Create) };
    let as_it_is = if live.owned_by(me.name) { Claim::Hold } else { Claim::Join };
    if id.class() == Class::Namespace {
        return Ok(as_it_is);
    }
    if live.owners.is_empty() {
        return match (me.applied_before || live.remnant, me.adopt) {
            (true, _) => Ok(Claim::Change),
            (false, true) => Ok(Claim::Adopt),
            (false, false) => Err(Problem::new(
                Reason::Conflict,
                format!("{id} exists and no installation owns it; set adopt: true to take it over, or delete it"),
            )),
        };
    }
    if live.digest == Some(digest) {
        return Ok(as_it_is);
    }
    // Owners may disagree on a CRD; its versions and fields settle that.
    if id.class() == Class::Crd {
        return Ok(Claim::Change);
    }
    let voters = voters();
    let opposes = |voter: &&Voter| if me.repairing { Some(voter.runs) == live.digest } else { voter.wants != digest };
    match voters.iter().find(opposes) {
        Some(_) if me.repairing && me.consents => Ok(Claim::Yield),
        None => Ok(Claim::Change),
        Some(Voter { name, .. }) => Err(Problem::new(
            Reason::Conflict,
            format!(
                "{id} is also declared by installation {name}, with different content; make the two agree, or drop it from one"
            ),
        )),
    }
}
