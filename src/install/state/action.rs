//! What comes next for an installation.

use crate::api::DeletionPolicy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departure {
    Uninstall(DeletionPolicy),
    /// Windlass itself is being removed, so everything is orphaned and nothing is waited for.
    WithWindlass,
}

impl Departure {
    pub fn policy(self) -> DeletionPolicy {
        if let Self::Uninstall(policy) = self { policy } else { DeletionPolicy::Orphan }
    }
}
