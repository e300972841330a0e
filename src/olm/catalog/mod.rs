//! OLM's file-based catalogs, as an index of their packages.

mod ignored;
pub mod index;

pub use index::Index;
