//! The revisions that do not run: one that cannot start yet, and one that has been given up.

use super::current::ApprovedPath;
use crate::manifest::{ContentDigest, Digest, ObjectId, Package, RevisionId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// What a revision that cannot start yet asks of other installations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Waiting {
    /// Its content for objects, where that differs from the running revision's.
    pub wants: Vec<(ObjectId, ContentDigest)>,
    /// The objects that it no longer declares, while a conflict holds it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drops: Vec<ObjectId>,
    /// The objects of other installations that it declares. These pass to it if their owners let go of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub takes: Vec<ObjectId>,
    /// The findings that status showed for it before `forceRevision` named it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported: Option<(RevisionId, BTreeSet<Digest>)>,
    /// What its plan destroys, as that was last shown for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown: Option<ShownPlan>,
    /// It is a chart's, and was stored when its plan was shown, so that what is approved is what is applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored: Option<RevisionId>,
    /// The releases of other packages that it was solved with.
    pub solution: Vec<Package>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownPlan {
    pub revision: RevisionId,
    /// The objects that it deletes or replaces, in the order of their ids.
    pub destroys: Vec<ObjectId>,
    /// What an approval of it would cover.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<Box<ApprovedPath>>,
}

/// A revision that has been given up for the last one that was applied in full.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Abandoned {
    pub revision: RevisionId,
    pub cause: String,
    pub kind: FailureKind,
}

/// A failed hook or check is tried again when the spec gives another retry key than the one here.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FailureKind {
    Timeout,
    Hook(Digest),
    /// Its first hooks stopped it before it changed anything, so the way back is no rollback.
    Stopped(Digest),
}

impl Abandoned {
    pub fn is_stopped(&self) -> bool {
        matches!(self.kind, FailureKind::Stopped(_))
    }
}
