//! A fleet's releases, and the order in which clusters get them.
//!
//! A **release** is the template and the overrides, with every source and value fixed as it was at one moment. `resolve` makes
//! one, `store` keeps it, and `release` gives each cluster's spec from it. `children` compares the installations with those,
//! which gives the states in `clusters`. From these, `waves` and `rollout` decide who gets the release when.

pub mod children;
pub mod clusters;
mod member;
mod placeholders;
pub mod readiness;
mod release;
pub mod resolve;
pub mod rollout;
mod shared_values;
mod stops;
mod store;
pub mod tokens;
pub mod unmatched;
pub mod waves;

pub use member::{FleetMember, placed};
pub use release::{Release, child, each_override, idle_rules, template_for};
pub use store::{FleetStore, Releases};
