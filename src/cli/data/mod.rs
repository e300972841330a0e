//! The commands that save an installation's data, and bring it back.

pub mod list;
pub mod restore;
pub mod snapshot;
