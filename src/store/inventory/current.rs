//! The revision that runs or is being rolled out.

use crate::{
    api::Permissions,
    apply::Direction,
    manifest::{ChartRelease, Digest, Need, Package, RevisionId},
    store::CheckRun,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, time::Duration};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Current {
    pub revision: RevisionId,
    /// What `timeout` is counted from. It moves on by any time in which Windlass could not work on the rollout, and lies
    /// ahead while a check waits as the spec asks.
    pub started: Timestamp,
    pub direction: Direction,
    /// `None` once it is complete.
    pub rollout: Option<Box<Rollout>>,
    pub needs: Vec<Need>,
    pub package: Option<Package>,
    /// As in its revision. Empty for a bundle whose properties are unknown.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub properties: Box<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<Box<ChartRelease>>,
    /// When a certificate that its chart made up is due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renew_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Rollout {
    /// When Windlass last worked on it.
    pub attended: Timestamp,
    /// The revision before it was complete when it began.
    pub follows_complete: bool,
    /// For status.
    pub permissions: Permissions,
    /// How many more rights there are than `permissions` holds.
    pub omitted_rights: usize,
    pub accepted: Accepted,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<CheckRun>,
    /// For status: the versions of a stepped upgrade, from this one on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    /// The version of the chart that ran before, as far as that was applied in full.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied_chart: Option<String>,
}

/// The stops that were shown with a revision. Its approval covers them, while the spec stays as it was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovedPath {
    pub approval: RevisionId,
    /// A digest of the spec's content.
    pub content: Digest,
    pub versions: Vec<String>,
}

/// The findings that `forceRevision` has accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Accepted {
    Only(BTreeSet<Digest>),
    All,
}

impl Default for Accepted {
    fn default() -> Self {
        Self::Only(BTreeSet::new())
    }
}

impl Current {
    pub fn age(&self, now: Timestamp) -> Duration {
        now.duration_since(self.started).try_into().unwrap_or_default()
    }
}
