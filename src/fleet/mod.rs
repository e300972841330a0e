//! A fleet's releases, and the order in which clusters get them.
//!
//! A **release** is the template and the overrides, with every source and value fixed as it was at one moment. `releases`
//! makes and keeps one, and gives each cluster's spec from it. `children` compares the installations with those,
//! which gives the states in `clusters`. From these, `waves` and `rollout` decide who gets the release when.

pub mod children;
pub mod clusters;
mod member;
pub mod readiness;
pub mod releases;
pub mod rollout;
pub mod tokens;
pub mod unmatched;
pub mod waves;

pub use member::{FleetMember, placed};
pub use releases::release::{Release, child, each_override, idle_rules, template_for};
pub use releases::store::{FleetStore, Releases};
