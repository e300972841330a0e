//! Telling how an installation stands: in its status, in Events and in metrics.

mod advice;
pub mod build;
pub mod events;
mod gauges;
pub mod publish;
pub mod watch_failure;
