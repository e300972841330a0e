//! The apply engine: bringing one object to its declared state, or deleting it. It knows no installation.
//!
//! A caller observes the object, has `decide` turn that into a `Change`, and gives the same value to `dry_run` or to
//! `execute`. So a plan and a rollout cannot come to different conclusions from the same facts.

pub mod addresses;
mod body;
mod censuses;
mod claims;
mod contest;
mod crd;
mod decide;
mod delete;
mod dependents;
pub mod diff;
mod drift;
mod dry_run;
mod entry;
mod execute;
mod failure;
mod field;
mod observe;
mod owner;
mod ownership;
mod patches;
pub mod removal;
mod takeover;
mod trial;
mod undeclared;
mod yielding;

pub use body::{Desired, Direction, Injected, Intent, Variant, sign};
pub use decide::{Change, Decision, Trust, Update, borrows, decide};
pub use delete::{Doomed, Sparing, await_census, delete, finish_deletion, has_finalizer, remove_finalizer};
pub use dependents::{Collateral, collateral};
pub use dry_run::{Obstacle, Preview, dry_run, try_strict_creation, untried_changes};
pub use entry::{Entry, Fate, Standing, Timing};
pub use execute::{Applied, Executed, execute};
pub use failure::Failure;
pub use observe::Live;
pub use owner::Owner;
pub use ownership::{Claim, Owners, Voter};
pub use yielding::Yielded;

use crate::{
    cluster::{Cluster, Identity, Watch},
    manifest::ObjectId,
    notes::Notes,
};
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc};

/// The engine as one owner uses it on one cluster, for the length of a pass or a job.
#[derive(Clone)]
pub struct Engine {
    pub cluster: Arc<Cluster>,
    pub identity: Identity,
    pub owner: Arc<Owner>,
    pub notes: Notes,
    memory: Arc<Memory>,
    pub pace: Pace,
}

/// A pass must not wait long for anything. A job may.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Pass,
    Job,
}

/// What the engine remembers between passes. All of it can be learned again after a restart.
#[derive(Default)]
pub struct Memory {
    /// Holding a watch keeps it running. They are few, and a map would cost each installation a kilobyte more.
    watches: Mutex<Vec<Watch>>,
    /// Whose fields a repair has taken, until its apply succeeds. By then `managedFields` no longer says.
    displaced: Mutex<HashMap<ObjectId, String>>,
    pub contests: contest::Contests,
    pub censuses: censuses::Censuses,
}

impl Engine {
    pub fn new(cluster: Arc<Cluster>, identity: Identity, owner: Owner, notes: Notes, memory: Arc<Memory>) -> Self {
        Self { cluster, identity, owner: Arc::new(owner), notes, memory, pace: Pace::Pass }
    }

    pub fn for_job(&self, identity: Identity) -> Self {
        Self { identity, pace: Pace::Job, ..self.clone() }
    }
}

#[cfg(test)]
mod tests;
