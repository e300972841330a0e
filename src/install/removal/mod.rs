//! Taking objects out, for a prune or an uninstall.

mod crds;
pub mod drivers;
pub mod heirs;
pub mod objects;
pub mod occasion;
pub mod registered;
pub mod ties;
pub mod users;
