//! Decisions: from what is declared and what is observed to what must be done. Nothing here does I/O.

pub mod crd;
pub mod diff;
pub mod drift;
pub mod managed_fields;
pub mod ownership;
pub mod patches;
pub mod permissions;
pub mod removal;
pub mod schema;
mod seen;
mod stage;

pub use seen::Seen;
pub use stage::{Stage, Teardown};

#[cfg(test)]
mod properties;
