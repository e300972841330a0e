//! Decisions about one object: from what is declared and what is observed to what must be done.

pub mod diff;
pub mod drift;
pub mod ownership;
pub mod patches;
pub mod removal;
pub mod takeover;

#[cfg(test)]
mod properties;
