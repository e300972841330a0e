//! The commands that look something up in the cluster.

pub mod owner;
pub mod search;
