//! All that is particular to the Operator Lifecycle Manager. Nothing here does I/O.

pub mod bundle;
pub mod catalog;
pub mod format;
pub mod solver;
