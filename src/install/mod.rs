//! Looking after one installation, for the controller and for `windlass plan`.
//!
//! - `state` is the revision's state machine, and `ledger` stores its result.
//! - `admission` finds the revision that the spec asks for, has it checked (`review`), and begins or holds it.
//! - `steps` lists what a rollout, a repair and an uninstall consist of, and `runner` takes those steps.
//! - `preview` and `forecast` tell the command line what a spec or an uninstall would come to.
//!
//! Each call does what can be done now and returns. Whatever is slow runs as a job.

mod addresses;
mod admission;
mod announcements;
mod candidate;
mod certificates;
mod charts;
mod companions;
mod crd_check;
mod crd_guard;
mod crd_removal;
mod current;
mod dependencies;
mod forecast;
mod gates;
mod hooks;
mod injection;
mod ledger;
mod locate;
mod lockout;
mod object;
mod object_check;
mod origins;
mod package;
mod permissions;
mod preflight;
mod preview;
mod quotas;
pub mod ranges;
mod readiness;
mod rebuild;
mod requirements;
mod retreat;
pub mod retry;
mod review;
mod rights;
mod runner;
mod seal;
mod stages;
pub mod state;
pub mod steps;
mod sync;
mod teardown;
mod user_roles;
mod voters;
mod webhooks;
mod windows;

pub use admission::{Admission, Hold, Outcome, Work};
pub use candidate::{Local, declared_inputs};
pub use forecast::{Forecast, forecast};
pub use gates::count;
pub use ledger::Ledger;
pub use permissions::{Grant, PermissionChanges};
pub use preview::{Assumed, Preview, Restraint, preview};
pub use rebuild::catch_up;
pub use review::{PlannedStep, Review, Shortcut};
pub use runner::Runner;

use crate::{
    api::{InstallationSpec, names},
    apply::{self, Engine, Owner},
    cluster::{Client, Cluster, Identity, Purpose, Slots, Tripwires},
    context::{Follower, Peer, Record, Summary, View},
    crd::data_check::Passed,
    notes::Notes,
    problem::Result,
    runtime::subscriptions::Trigger,
    store::Inventory,
};
use parking_lot::Mutex;
use std::sync::Arc;

/// One installation as a pass or a job sees it. It holds no decision, and is cheap to clone.
#[derive(Clone)]
pub struct Installation {
    pub name: Arc<str>,
    pub summary: Arc<Summary>,
    pub view: View,
    pub engine: Engine,
    pub assumed: Arc<Assumed>,
    memory: Arc<Memory>,
}

/// What an installation's passes and jobs share. All of it can be learned again after a restart.
pub struct Memory {
    engine: Arc<apply::Memory>,
    verified: seal::Verified,
    answers: readiness::Answers,
    passed: Passed,
    /// For what holds back the current revision or the uninstall.
    tripwires: Tripwires,
    /// Of the chart, if that is asked for new versions.
    repository: Mutex<Option<Arc<Follower>>>,
    pass_slots: Slots,
    job_slots: Slots,
}

impl Memory {
    pub fn new(trigger: Arc<Trigger>) -> Arc<Self> {
        Arc::new(Self {
            engine: Arc::default(),
            verified: Default::default(),
            answers: Default::default(),
            passed: Passed::default(),
            tripwires: Tripwires::new(trigger),
            repository: Mutex::default(),
            pass_slots: Slots::default(),
            job_slots: Slots::default(),
        })
    }
}

impl Installation {
    pub fn new(
        name: &str,
        summary: Arc<Summary>,
        view: View,
        cluster: Arc<Cluster>,
        notes: Notes,
        memory: Arc<Memory>,
    ) -> Self {
        let account = summary.spec.service_account.clone();
        let identity = Identity::new(&cluster, account, &memory.pass_slots, notes.api_warnings.clone());
        let engine = Engine::new(cluster, identity, Owner::new(name, &summary.spec), notes, memory.engine.clone());
        Self { name: name.into(), summary, view, engine, assumed: Arc::default(), memory }
    }

    /// A copy whose requests take none of the slots that repair needs.
    fn for_job(&self) -> Self {
        let Engine { cluster, identity, notes, .. } = &self.engine;
        let identity =
            Identity::new(cluster, identity.account().cloned(), &self.memory.job_slots, notes.api_warnings.clone());
        Self { engine: self.engine.for_job(identity), ..self.clone() }
    }

    pub fn spec(&self) -> &InstallationSpec {
        &self.summary.spec
    }

    async fn observer(&self) -> Result<Client> {
        self.engine.identity.client(Purpose::Observe).await
    }

    fn as_peer(&self, inventory: &Inventory) -> Peer {
        Peer {
            name: self.name.to_string(),
            summary: self.summary.clone(),
            inventory: Arc::new(inventory.clone()),
            record: Record::Stored,
        }
    }

    /// The other installations on the same cluster.
    fn neighbours(&self) -> dependencies::Neighbours<'_> {
        let mut peers = self.view.installations_on(&self.engine.cluster);
        peers.retain(|peer| peer.name != *self.name);
        let sole_owner = |crd: &str| match &self.view.crd(&self.engine.cluster, crd)?.owners[..] {
            [only] => Some(only.to_string()),
            _ => None,
        };
        dependencies::Neighbours { peers, sole_owner: Box::new(sole_owner) }
    }

    /// Lets go of all that a complete revision does not need.
    pub fn rest(&self, inventory: &Inventory) {
        self.engine.watch_only(&inventory.declared().map(apply::Entry::resource).collect());
        self.memory.passed.clear();
    }

    /// Whether this is an automatic dependency that nothing needs any longer.
    pub fn is_unneeded(&self, inventory: &Inventory) -> bool {
        self.summary.meta.labels.contains_key(names::AUTO_INSTALLED)
            && !self.neighbours().may_need(&self.as_peer(inventory))
    }
}
