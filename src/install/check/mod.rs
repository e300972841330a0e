//! Checking the whole of a revision before its first write.

mod addresses;
mod crds;
mod hooks;
mod lockout;
mod object;
mod preflight;
mod quotas;
mod report;
mod revision;
mod setting;
mod used;
mod user_roles;

pub use revision::{review, version};
pub use setting::Setting;
