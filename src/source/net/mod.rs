//! Talking to the servers that a spec names.

pub mod http;
pub mod login;
pub mod mirror;
pub mod pace;
mod throttle;
pub mod url;
