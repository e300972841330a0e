//! The terminal and the shell.

pub mod completion;
pub mod output;
