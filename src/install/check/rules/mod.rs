//! One file for each thing that a revision is checked for.

pub mod addresses;
pub mod carried;
pub mod crds;
pub mod granted;
pub mod hooks;
pub mod lockout;
pub mod proof;
pub mod quotas;
pub mod risks;
pub mod user_roles;
