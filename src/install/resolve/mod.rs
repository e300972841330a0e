//! From a spec to its revision, and from a stored revision to its objects.

pub mod basis;
mod bundle;
pub mod carry;
pub mod charts;
pub mod current;
pub mod locate;
mod origins;
pub mod ranges;
pub mod request;
pub mod unknown_fields;
pub mod used;
