//! Running Helm's hooks. `state::hooks` has the states of a run.
//!
//! A hook's object carries a token of its run, and its result is stored before anything deletes it. After a crash, the
//! next pass therefore finds either the object or the result.

pub mod namesake;
mod run;

pub use run::{HookRunner, at_work};
