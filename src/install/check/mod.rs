//! Checking the whole of a revision before its first write.

mod object;
mod preflight;
mod report;
mod revision;
mod rules;
mod setting;
mod stake;

pub use revision::{review, secrets_of, version};
pub use setting::Setting;
