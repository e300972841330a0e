//! What a snapshot says about itself. This is a stored format.

use crate::manifest::{Digest, text::limits::MAX_STORED_DEPTH};
use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

pub(super) const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub format: u32,
    pub installation: String,
    pub time: Timestamp,
    pub cause: Cause,
    /// The operator's version at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub objects: usize,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub gaps: BTreeSet<Gap>,
    /// A digest of the step that it was taken for, so that a step which is repeated after a crash takes no second one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display)]
pub enum Cause {
    Upgrade,
    Rollback,
    Uninstall,
    Manual,
}

/// Objects that a snapshot lacks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
pub enum Gap {
    /// With the name of the collection.
    #[display("the {_0} that the installation's account may not read")]
    Forbidden(String),
    #[display("the objects that are nested more than {MAX_STORED_DEPTH} levels deep")]
    TooDeep,
    #[display("any {_0}, since their CRD serves no version")]
    Unserved(String),
}

impl Header {
    /// That of a snapshot which is taken now. Its counts are filled in as it is written.
    pub fn new(installation: &str, cause: Cause, version: Option<String>, step: Option<Digest>) -> Self {
        let time = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        Self {
            format: FORMAT,
            installation: installation.into(),
            time,
            cause,
            version,
            objects: 0,
            gaps: BTreeSet::new(),
            step,
        }
    }
}
