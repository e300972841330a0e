//! Helm repositories, and charts in registries.

pub mod chart;
pub mod index;
pub mod listing;
