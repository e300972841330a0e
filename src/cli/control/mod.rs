//! The commands that steer one installation or fleet.

pub mod revisions;
pub mod subject;
pub mod switches;
