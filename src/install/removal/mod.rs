//! Taking objects out, for a prune or an uninstall.

mod crds;
pub mod objects;
pub mod occasion;
pub mod registered;
pub mod users;
