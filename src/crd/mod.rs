//! Changing a CRD without harming its stored objects.

pub mod schema;
pub mod transition;
