//! What a command gets from its surroundings: the kubeconfig, the terminal and the shell.

pub mod access;
pub mod completion;
pub mod layout;
pub mod output;
pub mod progress;

pub use access::{Access, Connection};
pub use output::Format;
