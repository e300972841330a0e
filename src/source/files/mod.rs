//! From what was fetched to files.

pub mod archive;
pub mod config_map;
pub mod content;
pub mod pick;
