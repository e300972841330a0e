//! The checks that a plan lacks the rights for. It lists them and goes on. The controller has no such excuse.

use crate::{
    api::Reason,
    cluster::{Error, tells_of_rights},
    problem::{Problem, some_of},
};
use derive_more::Display;
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    sync::Arc,
};

/// What a plan could not find out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Question {
    #[display("whether stored objects are harmed, which takes the right to list them")]
    StoredObjects,
    #[display("whether objects are valid under a new schema, which takes the right to create a scratch CRD")]
    Validity,
    #[display("whether the API server accepts a write, whose dry run takes the right to make it")]
    Write,
    #[display("what changes in an object, which takes the right to read it")]
    Content,
    #[display("what is deleted, which takes the right to read Helm's record in a Secret")]
    Record,
    #[display("what the chart's `lookup` finds, which takes the right to read that")]
    Lookup,
    #[display("what an account may do, which takes the right to impersonate it")]
    Account,
}

type Subjects = BTreeMap<Question, BTreeSet<String>>;

/// By default it excuses nothing.
#[derive(Clone, Default)]
pub struct Unchecked(Option<Arc<Mutex<Subjects>>>);

impl Unchecked {
    pub fn of_plan() -> Self {
        Self(Some(Arc::default()))
    }

    /// Returns whether this is a plan's, which then lists it.
    pub fn add(&self, question: Question, subject: impl Display) -> bool {
        let Some(all) = &self.0 else { return false };
        all.lock().entry(question).or_default().insert(subject.to_string());
        true
    }

    pub fn excuses(&self, error: &Error, question: Question, subject: impl Display) -> bool {
        error.is_about_rights() && self.add(question, subject)
    }

    pub fn excuses_problem(&self, problem: &Problem, question: Question, subject: impl Display) -> bool {
        problem.reason == Reason::Forbidden && tells_of_rights(&problem.message) && self.add(question, subject)
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |(question, subjects): (&Question, &BTreeSet<String>)| {
            format!("{question}: {}", some_of(subjects, 3, ", "))
        };
        self.0.iter().flat_map(|all| Vec::from_iter(all.lock().iter().map(line))).collect()
    }
}
