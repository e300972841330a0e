//! Looking at and writing one declared object. A plan, a rollout and a repair all come through here.

pub mod declared;
pub mod pods;
pub mod seal;
pub mod stored;
pub mod sync;
