//! Taking the steps of the current revision.

mod gates;
mod left_behind;
mod readiness;
pub mod retry;
mod runner;
pub mod stages;
pub mod steps;
mod unready;
pub mod webhooks;

pub use runner::Runner;
