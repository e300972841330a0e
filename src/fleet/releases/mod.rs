//! Making a fleet's release, storing it, and giving each cluster its spec from it.

pub mod placeholders;
pub mod release;
pub mod resolve;
pub mod shared_values;
pub mod stops;
pub mod store;
