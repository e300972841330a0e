//! The commands that steer an installation, a fleet or a member.

pub mod approve;
pub mod eject;
pub mod join;
pub mod rollback;
pub mod switches;
pub mod undelete;
pub mod uninstall;
