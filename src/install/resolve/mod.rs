//! From a spec to its revision, and from a stored revision to its objects.

pub mod amend;
pub mod basis;
mod bundle;
pub mod charts;
pub mod current;
pub mod locate;
mod origins;
mod read_once;
pub mod request;
pub mod running_chart;
pub mod unknown_fields;
pub mod versions;
