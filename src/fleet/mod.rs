//! Many clusters. These controllers only connect to members, and create and edit installations.

mod children;
mod members;
mod rollout;

pub use children::Parent;
pub use members::{Connector, announce, connect};
