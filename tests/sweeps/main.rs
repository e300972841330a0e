//! The long tests: every case of a kind, real releases, large input, and minutes on the clock.
//!
//! Plain `cargo test` leaves them out. `cargo sweeps` runs them.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod argocd;
mod catalog_images;
mod compat;
mod corpus;
mod differential;
mod faults;
mod fields;
mod killed_plan;
mod lasting;
mod limits;
mod mirrored_images;
mod model;
mod names;
mod published;
mod real_charts;
mod responsiveness;
mod rollback;
mod scale;
mod seeds;
mod stale;
#[path = "../support/mod.rs"]
pub mod support;
mod windows;
