//! Why objects are taken out.

use crate::{api::DeletionPolicy, manifest::ObjectId, runtime::jobs::Jobs};

/// The work on a CRD's objects that must come before its removal.
pub type CrdJobs = Jobs<ObjectId, ()>;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Prune,
    Uninstall(DeletionPolicy),
}

impl Occasion {
    pub fn policy(self) -> DeletionPolicy {
        match self {
            Self::Prune => DeletionPolicy::IfUnused,
            Self::Uninstall(policy) => policy,
        }
    }
}
