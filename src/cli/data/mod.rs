//! The commands that save an installation's data, and bring it back.

pub mod list;
pub mod restore;
pub mod snapshot;

/// Such as "1 object" or "2 objects".
fn objects(count: usize) -> String {
    format!("{count} object{}", if count == 1 { "" } else { "s" })
}
