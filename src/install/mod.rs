//! Looking after one installation, for the controller and for the commands that preview it.
//!
//! Imports point one way. From the top: `preview`, `check`, `uninstall`, `rollout`, `proof`, `hooks`, `removal`, `object`,
//! `inject`, `resolve`, `sharing`, the files of this folder, `state` and `plan`. Whatever is slow runs as a job.

mod access;

pub mod author;
pub mod check;
pub mod claims;
pub mod guard;
mod hooks;
mod inject;
mod installation;
mod ledger;
pub mod losses;
mod object;
pub mod plan;
mod preview;
mod proof;
pub mod rebuild;
mod removal;
pub mod resolve;
pub mod rollout;
pub mod sharing;
pub mod snapshots;
pub mod state;
pub mod uninstall;

pub use installation::{Installation, Memory};
pub use ledger::Ledger;
pub use plan::{
    Assumed, PlannedStep, Review, Shortcut,
    permissions::{Grant, PermissionChanges},
};
pub use preview::{Preview, Restraint, forecast, preview};
pub use resolve::{request::Local, versions::ranges};
