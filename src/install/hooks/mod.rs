//! Running Helm's hooks. `state::hooks` has the states of a run.

pub mod namesake;
mod run;

pub use run::{HookRunner, at_work};
