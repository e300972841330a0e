//! What Windlass must know of some kinds of object, and of some kinds of field.

pub mod ca_bundle;
pub mod crd;
pub mod image;
pub mod pod;
pub mod quantity;
pub mod rbac;
pub mod selector;
