//! When work runs: a task for each resource, what wakes it, and how long it waits after a failure.

pub mod backoff;
pub mod shard;
pub mod subscriptions;
pub mod workers;
