//! What the labels, annotations and field managers of an object say about who looks after it.

pub mod data;
pub mod helm_marks;
pub mod managed_fields;
pub mod tracking;
