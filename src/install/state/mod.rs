//! The life cycle: an inventory's states, and the changes between them. Nothing here does I/O.
//!
//! Two candidates can be on their way at once: the one that the spec asks for, and the last revision that was applied
//! in full, once another has been abandoned. Each is built, checked and held by itself, so a refused spec does not bar
//! a rollback.

mod action;
mod candidate;
pub mod checks;
pub mod clock;
pub mod consent;
pub mod deferral;
mod facts;
pub mod hooks;
mod operation;
pub mod recall;
pub mod retry;
mod transitions;
mod verdict;
pub mod windows;

pub use action::*;
pub use candidate::{Candidate, Route};
pub use facts::*;
pub use operation::{Operation, operation};
pub use transitions::*;
pub use verdict::{Verdict, bind_to_approval};

#[cfg(test)]
pub(super) mod tests;
