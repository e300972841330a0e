//! From bytes to objects and back, within the limits.

pub mod document;
pub mod files;
pub mod json_text;
pub mod limits;
pub mod yaml;
pub mod yaml_text;
