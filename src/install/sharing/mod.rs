//! What installations on one cluster have to do with each other: requirements, dependencies and shared objects.

pub mod announcements;
pub mod dependencies;
pub mod packages;
pub mod requirements;
pub mod voters;
