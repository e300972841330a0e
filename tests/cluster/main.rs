//! The main path of each feature, against real API servers. One binary, so that its tests share control planes.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

mod accounts;
mod adoption;
mod bundles;
mod catalogs;
mod charts;
mod checks;
mod cli;
mod commands;
mod crd_changes;
mod deploy;
mod drift;
mod failures;
mod faults;
mod fields;
mod fleets;
mod guard;
mod health;
mod inputs;
mod install;
mod installers;
mod leadership;
mod life_cycle;
mod losses;
mod manual;
mod migration;
mod quiet;
mod recovery;
mod requires;
mod safety;
mod sharing;
mod site;
mod snapshots;
mod sources;

#[path = "../support/mod.rs"]
pub mod support;
mod text;
mod uninstall;
mod upgrades;
mod yielding;
