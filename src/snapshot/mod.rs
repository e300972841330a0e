//! Snapshots of an installation's data, and bringing it back.
//!
//! `draft` reads the objects into an `archive`, which goes to a file or onto a cluster's `shelf`. `restore` writes them back.

mod archive;
mod draft;
mod failure;
mod header;
mod managers;
pub mod restore;
pub mod shelf;

pub use archive::{Room, Snapshot};
pub use draft::{Draft, Holdings};
pub use failure::Failure;
pub use header::{Cause, Gap, Header};
