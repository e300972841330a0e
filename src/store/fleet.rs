//! What Windlass remembers of a fleet. This is a stored format: add fields, and never change their meaning.

use super::{
    history::{self, Authorship},
    record,
};
use crate::{
    api::{CopyRef, Outcome, names},
    manifest::{Digest, Json, ObjectId, Prefix, version_of},
    problem::{Problem, Result},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

const FLEET_TYPE: &str = "windlass.dev/fleet";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FleetRecord {
    /// The resourceVersion that this was read at, if it is stored.
    #[serde(skip)]
    pub version: Option<u64>,
    pub resolved: Option<Resolution>,
    /// Newest first.
    pub history: Vec<PastRelease>,
    /// Of the newest release.
    pub progress: WaveProgress,
    /// The clusters in `placement.clusters`, and those that were taken out of it and still have an installation.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub named: BTreeSet<String>,
}

/// What the spec last resolved to, so that a restart fetches nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Resolution {
    /// A digest of all that decides what the release is.
    pub inputs: Digest,
    /// The version that was taken for each range of the chart or the package.
    pub versions: BTreeMap<String, String>,
    pub copies: Vec<Copied>,
    /// Some objects by which another fleet can tell that it runs the same operator.
    pub landmarks: Vec<ObjectId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Copied {
    /// Without a content, the source is resolved but not yet copied.
    pub copy: CopyRef,
    /// The source's own digest.
    pub digest: String,
    /// When this changes, the source is read again.
    pub stamp: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastRelease {
    pub id: Digest,
    /// The copy that holds the release itself.
    pub stored: Digest,
    /// The copies of its sources and values.
    pub copies: Vec<String>,
    pub version: Option<String>,
    pub started: Timestamp,
    /// `Applied` once it has passed every wave.
    pub outcome: Outcome,
    /// The release that it took the place of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Box<Authorship>>,
}

impl PastRelease {
    /// One that begins now. `stored` is the copy that holds it.
    pub fn new(id: Digest, stored: Digest) -> Self {
        let (copies, version, follows, author) = Default::default();
        Self { id, stored, copies, version, started: Timestamp::now(), outcome: Outcome::Started, follows, author }
    }

    /// All its copies.
    pub fn contents(&self) -> impl Iterator<Item = String> {
        self.copies.iter().cloned().chain([self.stored.into()])
    }
}

/// How far a release has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WaveProgress {
    /// The waves that have been Ready on it for their soak.
    pub passed: BTreeSet<String>,
    /// Since when the next wave has been Ready on it.
    pub ready_since: Option<Timestamp>,
    /// The clusters that have failed on it, and have not been Ready on it since, whatever they report now.
    pub failed: BTreeSet<String>,
}

impl FleetRecord {
    pub fn name(fleet: &str) -> String {
        format!("windlass.fleet.{fleet}")
    }

    pub fn read(secret: &Value) -> Result<Self> {
        let unreadable = |problem: Problem| {
            let name = secret["metadata"]["name"].text();
            Problem::new(problem.reason, format!("Secret {name}: {problem}; delete it to have the release made anew"))
        };
        Ok(Self { version: Some(version_of(secret)), ..record::decode(&record::payload(secret)).map_err(unreadable)? })
    }

    pub fn secret(&self, fleet: &str) -> Value {
        record::secret(&Self::name(fleet), FLEET_TYPE, json!({names::FLEET: fleet}), &record::encode(self))
    }

    /// The last release that passed every wave.
    pub fn good(&self) -> Option<&PastRelease> {
        self.history.iter().find(|past| past.outcome == Outcome::Applied)
    }

    /// The release to give out: the pinned one, which must have passed every wave, or else the newest.
    pub fn target(&self, pin: Option<Prefix>) -> Option<&PastRelease> {
        self.history.iter().find(|past| pin.is_none_or(|pin| pin.names(past.id) && past.outcome == Outcome::Applied))
    }

    /// Makes a release the newest. One that has come back goes through the waves again, unless it is the last good one.
    pub fn begin(&mut self, mut release: PastRelease) {
        let good = self.good().map(|good| good.id);
        if self.history.first().is_some_and(|newest| newest.id == release.id) {
            release = PastRelease { stored: release.stored, copies: release.copies, ..self.history[0].clone() };
        } else {
            self.progress = WaveProgress::default();
            release.follows = self.history.first().map(|past| past.id);
            release.outcome = if good == Some(release.id) { Outcome::Applied } else { Outcome::Started };
        }
        history::push(&mut self.history, release, |past| past.id, good);
    }

    /// Notes that the newest release has been left for the pinned one, or is to be rolled out anew now that there is no pin.
    pub fn follow_pin(&mut self, pin: Option<Prefix>) {
        let Some(newest) = self.history.first_mut() else { return };
        if pin.is_some_and(|pin| !pin.names(newest.id)) && newest.outcome != Outcome::RolledBack {
            (newest.outcome, self.progress) = (Outcome::RolledBack, WaveProgress::default());
        } else if pin.is_none() && newest.outcome == Outcome::RolledBack {
            (newest.outcome, self.progress) = (Outcome::Started, WaveProgress::default());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(number: u8) -> PastRelease {
        PastRelease { version: Some(number.to_string()), ..PastRelease::new(Digest::of(&number), Digest::of(&number)) }
    }

    #[test]
    fn a_pin_resets_the_rollout_once() {
        let mut record = FleetRecord::default();
        (0..2).for_each(|number| record.begin(release(number)));
        record.follow_pin(release(0).id.short().parse().ok());
        record.progress.failed.insert("a".into());
        let settled = record.clone();
        record.follow_pin(release(0).id.short().parse().ok());
        assert_eq!(record, settled);
        record.follow_pin(None);
        assert_eq!((record.history[0].outcome, record.progress), (Outcome::Started, WaveProgress::default()));
    }

    #[test]
    fn the_last_good_release_outlasts_any_number_of_bad_ones() {
        let mut record = FleetRecord::default();
        record.begin(release(0));
        record.history[0].outcome = Outcome::Applied;
        (1..9).for_each(|number| record.begin(release(number)));
        assert_eq!(String::from_iter(record.history.iter().filter_map(|past| past.version.clone())), "87650");
        record.progress.failed.insert("a".into());
        record.begin(release(8));
        assert!(!record.progress.failed.is_empty(), "the same release stays halted");
        record.begin(release(0));
        assert_eq!((record.history[0].outcome, &record.progress), (Outcome::Applied, &WaveProgress::default()));
        assert_eq!(FleetRecord::read(&record.secret("f")).unwrap().history, record.history);
    }
}
