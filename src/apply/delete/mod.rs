//! Deleting a user's object without losing its dependents.

pub mod censuses;
pub mod dependents;
pub mod object;
