//! What a revision would do, as data.

mod assumed;
pub mod permissions;
mod review;

pub use assumed::Assumed;
pub use review::{PlannedSnapshot, PlannedStep, Review, Shortcut, UpgradePath};
