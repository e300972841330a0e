//! Why a snapshot cannot be taken.

use crate::{
    api::Reason,
    cluster::{Error, ErrorKind},
    problem::Problem,
};
use std::fmt::Display;

/// Of a snapshot in the cluster, compressed.
pub(super) const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("it takes more than {} MiB, the limit for a snapshot in the cluster", MAX_BYTES >> 20)]
    TooLarge,
    /// The next try would most likely fail too.
    #[error("{0}")]
    Lasting(Problem),
    #[error("{0}")]
    Passing(Problem),
}

impl Failure {
    pub(super) fn lasting(why: impl Display) -> Self {
        Self::Lasting(Problem::new(Reason::ApplyFailed, why.to_string()))
    }

    /// For a list. One that the API server fails every time must not hold up the upgrade that cures it.
    pub(super) fn of_read(error: Error) -> Self {
        if error.kind() == ErrorKind::Internal { Self::Lasting(error.into()) } else { error.into() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let may_pass = error.is_transient()
            || error.is_throttled()
            || matches!(error.kind(), ErrorKind::Fenced | ErrorKind::Conflict | ErrorKind::Expired);
        if may_pass { Self::Passing(error.into()) } else { Self::Lasting(error.into()) }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::lasting(format!("cannot use a temporary file: {error}"))
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::TooLarge => Self::new(Reason::SnapshotTooLarge, failure.to_string()),
            Failure::Lasting(problem) | Failure::Passing(problem) => problem,
        }
    }
}
