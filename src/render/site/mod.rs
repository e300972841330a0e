//! The spec's own changes to a release: `pods`, `patches` and `images`.

pub mod images;
pub mod merge;
pub mod patch;
pub mod pods;
