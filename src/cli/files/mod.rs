//! Reading declarations from files, and the commands that need nothing more.

pub mod images;
pub mod input;
pub mod mirrors;
pub mod render;
pub mod values;
