//! Checking the whole of a revision before its first write.

mod addresses;
mod carried;
mod crds;
mod granted;
mod hooks;
mod lockout;
mod object;
mod preflight;
mod proof;
mod quotas;
mod report;
mod revision;
mod risks;
mod setting;
mod stake;
mod user_roles;

pub use revision::{review, secrets_of, version};
pub use setting::Setting;
