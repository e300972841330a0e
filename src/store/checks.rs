//! How far a rollout's checks have come. This is a stored format: add fields, or add a migration.

use super::HookFailure;
use crate::{
    api::{Query, Reason},
    manifest::{Digest, Resource},
    problem::clip,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, sync::Arc};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CheckRun {
    pub ready: ReadySet,
    /// Each with the name of its check.
    pub queries: Vec<(String, Query)>,
    pub stage: CheckStage,
    /// That of a Job or a test is in its `HookRun`.
    pub failure: Option<HookFailure>,
}

/// In the order in which they are taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum CheckStage {
    #[default]
    Due,
    /// Users' resources have been left to settle since then.
    Resources(Timestamp),
    Jobs,
    Queries,
    Passed,
}

impl CheckRun {
    /// What a plan says of it.
    pub fn lines(&self) -> Vec<String> {
        let count = self.ready.len();
        let resources = (count > 0).then(|| format!("users' resources that are Ready must stay so: {count}"));
        let queries = self.queries.iter().map(|(name, query)| {
            let period = query.period.as_ref().map(|period| format!(" for {period}")).unwrap_or_default();
            format!("{name}: `{}` must return a sample{period}", clip(&query.query, 300))
        });
        resources.into_iter().chain(queries).collect()
    }

    pub fn reason(&self) -> Reason {
        if matches!(self.stage, CheckStage::Resources(_)) { Reason::ResourcesRegressed } else { Reason::CheckFailed }
    }
}

/// The users' resources that were Ready before an upgrade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadySet {
    /// The collections that had any, at the version at which they were read.
    pub kinds: Vec<Resource>,
    marks: Marks,
}

/// The start of a digest of an object's UID. Among 65,536, another object has one of these once in 17 million.
type Mark = [u8; 5];

/// Sorted, and shared, since an inventory is cloned at each change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct Marks(Arc<[Mark]>);

impl From<Marks> for String {
    fn from(marks: Marks) -> Self {
        STANDARD.encode(marks.0.as_flattened())
    }
}

impl TryFrom<String> for Marks {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(STANDARD.decode(text)?.as_chunks().0.into()))
    }
}

impl ReadySet {
    pub fn len(&self) -> usize {
        self.marks.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.marks.0.is_empty()
    }

    pub fn has(&self, uid: &str) -> bool {
        self.marks.0.binary_search(&mark(uid)).is_ok()
    }

    pub fn extended(&self) -> ReadySetBuilder {
        ReadySetBuilder { kinds: self.kinds.clone(), marks: self.marks.0.iter().copied().collect() }
    }
}

pub struct ReadySetBuilder {
    kinds: Vec<Resource>,
    marks: BTreeSet<Mark>,
}

impl ReadySetBuilder {
    /// These take a third of an inventory's Secret. Of more objects, the lowest marks are a fair sample.
    const MOST: usize = 1 << 16;

    pub fn add(&mut self, kind: &Resource, uid: &str) {
        if self.kinds.iter().all(|known| (&known.group, &known.plural) != (&kind.group, &kind.plural)) {
            self.kinds.push(kind.clone());
        }
        self.marks.insert(mark(uid));
        if self.marks.len() > Self::MOST {
            self.marks.pop_last();
        }
    }

    pub fn finish(self) -> ReadySet {
        ReadySet { kinds: self.kinds, marks: Marks(self.marks.into_iter().collect()) }
    }
}

fn mark(uid: &str) -> Mark {
    Digest::of_bytes(uid.as_bytes()).head()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::record;

    fn of(count: usize) -> ReadySet {
        let (mut set, kind) = (ReadySet::default().extended(), Resource::new("a.test", "v1", "widgets"));
        (0..count).for_each(|number| set.add(&kind, &number.to_string()));
        set.finish()
    }

    #[test]
    fn fifty_thousand_are_each_remembered_through_storage() {
        let set: ReadySet = record::decode(&record::encode(&of(50_000))).unwrap();
        assert!((0..100_000).all(|number| set.has(&number.to_string()) == (number < 50_000)));
        assert_eq!(set.kinds.len(), 1);
    }

    #[test]
    fn any_more_are_sampled_evenly_and_still_fit_an_inventory() {
        let set = of(200_000);
        assert_eq!(set.len(), ReadySetBuilder::MOST);
        assert!(record::encode(&set).len() < 350 << 10);
        let of_last_tenth = (180_000..200_000).filter(|number| set.has(&number.to_string())).count();
        assert!((6_200..6_900).contains(&of_last_tenth), "{of_last_tenth}");
    }
}
