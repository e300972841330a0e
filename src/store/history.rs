//! The history of an installation's revisions, or of a fleet's releases: newest first, and short.

use crate::manifest::Digest;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub const KEPT: usize = 5;

/// Who brought a revision or a release about. This is a stored format.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Authorship {
    /// The field manager, if the edit has left a trace of one.
    pub manager: Option<String>,
    /// What it came through, unless that was an edit of the spec.
    pub via: Option<String>,
    /// Who has set the `forceRevision` that accepted harm to data.
    pub forced_by: Option<String>,
    pub baseline: Baseline,
}

impl Authorship {
    /// That of an entry which began at `started`. If it has no baseline, only a later edit can be behind the next one.
    pub fn of(recorded: Option<&Self>, started: Timestamp) -> Self {
        let mut author = recorded.cloned().unwrap_or_default();
        if author.baseline == Baseline::default() {
            author.baseline.time = started.checked_add(jiff::SignedDuration::from_secs(1)).unwrap_or(started);
        }
        author
    }
}

/// The inputs as they were at the last change, to tell which of them the next one comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// A digest of the spec's content.
    pub content: Digest,
    /// The highest resourceVersion among the ConfigMaps and Secrets that the spec names.
    pub newest: u64,
    pub time: Timestamp,
}

/// Puts `newest` at the head, in place of any entry with its id. `fallback` is the way back, so it never falls off the end.
pub fn push<T, K: PartialEq>(history: &mut Vec<T>, newest: T, id: impl Fn(&T) -> K, fallback: Option<K>) {
    history.retain(|old| id(old) != id(&newest));
    history.insert(0, newest);
    if history.len() > KEPT
        && let Some(oldest) = history.iter().rposition(|old| Some(id(old)) != fallback)
    {
        history.remove(oldest);
    }
}
