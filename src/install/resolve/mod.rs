//! From a spec to its revision, and from a stored revision to its objects.

pub mod amend;
pub mod basis;
mod bundle;
mod carry;
pub mod charts;
pub mod current;
mod exemption;
pub mod locate;
mod origins;
pub mod path;
pub mod ranges;
mod read_once;
pub mod request;
pub mod running_chart;
pub mod start;
pub mod unknown_fields;
mod used;
