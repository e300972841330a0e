//! What a revision is made of.

pub mod declared;
pub mod draft;
pub mod hook;
pub mod made_up;
pub mod need;
pub mod revision;
pub mod stage;
