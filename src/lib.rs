//! Windlass installs, upgrades, repairs and removes Kubernetes operators.
//!
//! The interfaces that Windlass keeps stable are its resources, command line and metrics. This library is the
//! `windlass` binary's body, and offers nothing but its entry point and its grammar.

mod api;
mod apply;
mod blocking;
mod chart;
mod cli;
mod cluster;
mod context;
mod controller;
mod crd;
mod fleet;
mod health;
mod install;
mod installer;
mod made_up;
mod manifest;
mod memory;
mod notes;
mod olm;
mod problem;
mod program;
mod progress;
mod proxy;
#[cfg(test)]
mod reference;
mod render;
mod resources;
mod runtime;
mod secrets;
mod snapshot;
mod source;
mod store;
mod survey;
mod telemetry;
mod tls;
mod unchecked;
mod version;

pub use cli::{grammar, main};
