//! The revisions in the history, and what their sources resolved to.

use crate::{
    api::Outcome,
    manifest::{Digest, RevisionId},
    store::history::Authorship,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Past {
    pub revision: RevisionId,
    pub version: Option<String>,
    pub started: Timestamp,
    /// That of its latest rollout.
    pub outcome: Outcome,
    /// Some rollout has applied it in full.
    pub was_applied: bool,
    /// The chart that it was rendered from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<Box<Pin>>,
    /// The revision that it took the place of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<RevisionId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Box<Authorship>>,
}

/// What the sources last resolved to, so that a restart fetches nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resolved {
    /// A digest of all that decides what the sources yield.
    pub inputs: Digest,
    pub revision: RevisionId,
    pub sources: Vec<Pin>,
    /// The values that came from Secrets. Moving a value into one makes no new revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// A digest of the key that a catalog's bundle was verified with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bundle_key: Option<Digest>,
    /// As in the spec.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub rerender: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    /// The digest of the entry in `sources`.
    pub entry: Digest,
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub digest: String,
    /// The stored copy of a chart, or of a URL that has no `sha256`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<RevisionId>,
    /// A digest of the key that a chart's copy was verified with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Digest>,
}

impl Resolved {
    pub fn archive(&self) -> Option<Box<Pin>> {
        self.sources.iter().find(|pin| pin.version.is_some() && pin.copy.is_some()).cloned().map(Box::new)
    }
}
