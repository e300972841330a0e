//! Changing and removing a CRD without harming its stored objects, which are called instances here.
//!
//! `schema` and `transition` decide, and do no I/O. The rest asks the API server.

pub mod age;
mod conversion;
pub mod data_check;
mod instances;
mod judge;
pub mod migration;
pub mod population;
pub mod schema;
pub mod scratch;
pub mod transition;

pub use instances::Instances;
