//! The apply engine: bringing one object to its declared state, or deleting it. It knows no installation.
//!
//! A caller observes the object, has `decide` turn that into a `Change`, and gives the same value to `dry_run` or to
//! `execute`. So a plan and a rollout cannot come to different conclusions from the same facts.

mod autoscalers;
mod decide;
mod delete;
pub mod diff;
mod entry;
mod failure;
mod fields;
mod observe;
mod owner;
mod write;

pub use decide::body::{Desired, Direction, Injected, Intent, Variant, sign};
pub use decide::change::{Change, Decision, Trust, Update};
pub use decide::ownership::{Claim, Owners, Voter};
pub use decide::{borrows, decide, made_up, removal};
pub use delete::dependents::{Collateral, Sparing, collateral, owns_data};
pub use delete::object::{Doomed, census, delete, finish_deletion, has_finalizer, remove_finalizer};
pub use entry::{Entry, Fate, MadeUpKeys, Standing, Timing, Yielded};
pub use failure::Failure;
pub use fields::{addresses, yielding};
pub use observe::Live;
pub use owner::Owner;
pub use write::dry_run::{DryRun, Obstacle, dry_run, try_strict_creation, untried_changes};
pub use write::execute::{Applied, Executed, execute};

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
    memory: Arc<EngineMemory>,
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
pub struct EngineMemory {
    /// Holding a watch keeps it running. They are few, and a map would cost each installation a kilobyte more.
    watches: Mutex<Vec<Watch>>,
    /// Whose fields a repair has taken, until its apply succeeds. By then `managedFields` no longer says.
    displaced: Mutex<HashMap<ObjectId, String>>,
    pub autoscalers: autoscalers::Autoscalers,
    pub contests: write::contest::Contests,
    pub censuses: delete::censuses::Censuses,
}

impl Engine {
    pub fn new(
        cluster: Arc<Cluster>,
        identity: Identity,
        owner: Owner,
        notes: Notes,
        memory: Arc<EngineMemory>,
    ) -> Self {
        Self { cluster, identity, owner: Arc::new(owner), notes, memory, pace: Pace::Pass }
    }

    pub fn for_job(&self, identity: Identity) -> Self {
        Self { identity, pace: Pace::Job, ..self.clone() }
    }
}
