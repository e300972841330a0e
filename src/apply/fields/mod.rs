//! Who holds which of an object's fields, and which of them have drifted, are yielded or would be left over.

pub mod addresses;
pub mod drift;
pub mod field;
pub mod takeover;
pub mod undeclared;
pub mod yielding;
