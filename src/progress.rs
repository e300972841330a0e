//! Waiting as a value. A step that waits has not failed: it is taken again in a later pass.

use crate::{
    api::Reason,
    problem::{Problem, some_of},
};
use std::collections::HashSet;

#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub enum Progress<T = ()> {
    Done(T),
    Waiting(Problem),
}

impl<T> Progress<T> {
    pub fn waiting(message: impl Into<String>) -> Self {
        Self::Waiting(Problem::progressing(message))
    }

    /// For a caller that reports a wait as it does a failure.
    pub fn into_result(self) -> Result<T, Problem> {
        match self {
            Self::Done(value) => Ok(value),
            Self::Waiting(wait) => Err(wait),
        }
    }
}

impl Progress {
    pub const DONE: Self = Self::Done(());

    /// Gives a wait another reason.
    pub fn because(self, reason: Reason) -> Self {
        match self {
            Self::Waiting(wait) => Self::Waiting(Problem { reason, ..wait }),
            done => done,
        }
    }

    /// Done if there are no waits. A wait that needs a person is reported alone, and the others together.
    pub fn after(waits: Vec<Problem>) -> Self {
        match waits.iter().find(|wait| wait.reason != Reason::Progressing) {
            Some(wait) => Self::Waiting(wait.clone()),
            None if waits.is_empty() => Self::DONE,
            None => {
                let mut told = HashSet::new();
                let messages = waits.iter().map(|wait| &wait.message).filter(|message| told.insert(*message));
                Self::waiting(some_of(messages, 3, "; "))
            }
        }
    }
}

/// Like `?` for a `Progress`: gives the value of `Done`, or returns the wait from the function.
macro_rules! done {
    ($progress:expr) => {
        match $progress {
            $crate::progress::Progress::Done(value) => value,
            $crate::progress::Progress::Waiting(wait) => return Ok($crate::progress::Progress::Waiting(wait)),
        }
    };
}
pub(crate) use done;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_several_objects_share_is_told_once() {
        let waits = ["b", "a", "b"].map(Problem::progressing);
        assert_eq!(Progress::after(waits.into()), Progress::waiting("b; a"));
    }
}
