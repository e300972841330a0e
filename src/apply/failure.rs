//! Why one object could not be written, kept apart from a `Problem` for as long as a retry or an excuse depends on it.

use crate::{
    cluster::{Error, ErrorKind},
    manifest::ObjectId,
    problem::Problem,
};

pub enum Failure {
    /// The object changed between the read and the write.
    Raced(Error),
    Refused(Error),
    Other(Problem),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::Conflict { Self::Raced(error) } else { Self::Refused(error) }
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}

impl Failure {
    pub fn about(self, id: &ObjectId) -> Problem {
        match self {
            Self::Raced(error) | Self::Refused(error) => Problem::from(error).about(id),
            Self::Other(problem) => problem,
        }
    }
}
