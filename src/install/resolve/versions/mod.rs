//! Choosing the version of a chart that an installation goes to next.

pub mod path;
pub mod ranges;
pub mod start;
