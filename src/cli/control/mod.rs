//! The commands that steer an installation, a fleet or a member.

pub mod eject;
pub mod join;
pub mod revisions;
pub mod subject;
pub mod switches;
pub mod undelete;
pub mod uninstall;
