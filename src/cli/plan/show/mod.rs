//! From a plan to its text, its Markdown and its JSON.

pub mod brief;
pub mod changes;
pub mod fold;
pub mod json;
pub mod markdown;
pub mod steps;
pub mod summary;
pub mod text;
