//! Content that is filled in when an object is applied, outside the revision.

pub mod ca_bundles;
pub mod certificates;
pub mod content;
