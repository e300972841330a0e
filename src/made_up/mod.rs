//! Values that a chart makes up, such as passwords and certificates, and keeping them. Nothing here does I/O.
//!
//! - `trace` compares two renders. It finds the values, and describes each place that has some with a `pattern`.
//! - `carry` reads the live values out of the cluster's Secrets, and writes them into every place of a revision.
//! - `certificates` renews those that are due on the way.

mod carry;
mod certificates;
mod pattern;
mod recover;
#[cfg(test)]
mod tests;
pub mod trace;
mod x509;

pub use carry::{Carried, Present, carry, objects_to_read};
