//! One installation, as a pass, a job or a command sees it.

use super::plan::Assumed;
use crate::{
    api::{DeletionPolicy, InstallationSpec},
    apply::{self, Engine, Owner, Pace, Sparing},
    cluster::{Client, Cluster, Identity, Purpose, Slots, Tripwires},
    context::{Follower, Peer, Summary, View},
    crd::{data_check::Passed, scratch::Maker},
    manifest::{Digest, ObjectId, Revision, RevisionId, marks::tracking},
    memory::{RENDERED, Reserved, STORED},
    notes::Notes,
    problem::Result,
    runtime::subscriptions::Trigger,
    store::Inventory,
};
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};
use tokio_util::task::AbortOnDropHandle;

/// One installation as a pass or a job sees it. It holds no decision, and is cheap to clone.
#[derive(Clone)]
pub struct Installation {
    pub name: Arc<str>,
    pub summary: Arc<Summary>,
    pub view: View,
    pub engine: Engine,
    pub assumed: Arc<Assumed>,
    pub memory: Arc<Memory>,
}

/// What an installation's passes and jobs share. All of it can be learned again after a restart.
pub struct Memory {
    pub engine: Arc<apply::EngineMemory>,
    /// The objects that were read and found right, each with a digest that any edit changes.
    pub verified: Mutex<HashMap<ObjectId, Digest>>,
    pub passed: Passed,
    /// For what holds back the current revision or the uninstall.
    pub tripwires: Tripwires,
    /// Of the chart, if that is asked for new versions.
    pub repository: Mutex<Option<Arc<Follower>>>,
    /// When this process first saw that the installation is being deleted.
    pub leaving_since: OnceLock<Instant>,
    /// The attempt at a step for which a snapshot was too large, so that a wait does not read the data again and again.
    pub too_large: Mutex<Option<Digest>>,
    /// The UIDs of the CRDs whose loss has had its Event.
    pub told_losses: Mutex<Vec<Digest>>,
    pub snapshot_turn: tokio::sync::Mutex<()>,
    /// A digest of the objects in a borrowed namespace, as they were when that was last found guarded.
    pub guarded_with: Mutex<Option<Digest>>,
    alarm: Mutex<Option<AbortOnDropHandle<()>>>,
    pass_slots: Slots,
    job_slots: Slots,
}

impl Memory {
    pub fn new(trigger: Arc<Trigger>) -> Arc<Self> {
        Arc::new(Self {
            engine: Arc::default(),
            verified: Default::default(),
            passed: Passed::default(),
            tripwires: Tripwires::new(trigger),
            repository: Mutex::default(),
            leaving_since: OnceLock::new(),
            too_large: Mutex::default(),
            told_losses: Mutex::default(),
            snapshot_turn: Default::default(),
            guarded_with: Mutex::default(),
            alarm: Mutex::default(),
            pass_slots: Slots::default(),
            job_slots: Slots::default(),
        })
    }

    /// Asks for a pass at the end of a wait, in place of any that was asked for before.
    pub fn wake_after(&self, trigger: &Arc<Trigger>, delay: Duration) {
        *self.alarm.lock() = Some(trigger.wake_after(delay));
    }

    /// Has each object that no seal covers read again.
    pub fn forget_verified(&self) {
        *self.verified.lock() = HashMap::new();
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
        let mut owner = Owner::new(name, &summary.spec);
        owner.instance = summary.meta.labels.get(tracking::INSTANCE).cloned();
        let engine = Engine::new(cluster, identity, owner, notes, memory.engine.clone());
        Self { name: name.into(), summary, view, engine, assumed: Arc::default(), memory }
    }

    /// A copy whose requests take none of the slots that repair needs.
    pub fn for_job(&self) -> Self {
        let Engine { cluster, identity, notes, .. } = &self.engine;
        let identity =
            Identity::new(cluster, identity.account().cloned(), &self.memory.job_slots, notes.api_warnings.clone());
        Self { engine: self.engine.for_job(identity), ..self.clone() }
    }

    pub fn spec(&self) -> &InstallationSpec {
        &self.summary.spec
    }

    /// Whether another installation is of the same Helm release, as it is after a rename.
    pub fn has_release_of(&self, peer: &Peer) -> bool {
        let (mine, theirs) = (self.spec(), &peer.summary.spec);
        let release = mine.release_name(&self.name);
        mine.namespace == theirs.namespace && release.is_some() && release == theirs.release_name(&peer.name)
    }

    pub fn scratch_maker(&self) -> Maker<'_> {
        Maker { actor: &self.view.settings().actor, unchecked: &self.engine.notes.unchecked }
    }

    pub async fn observer(&self) -> Result<Client> {
        self.engine.identity.client(Purpose::Observe).await
    }

    /// `None` if it is not stored. A job's result waits for a pass, so the two must never wait for the same memory.
    pub async fn stored_revision(&self, id: RevisionId) -> Result<Option<Reserved<Revision>>> {
        let pool = if self.engine.pace == Pace::Job { &RENDERED } else { &STORED };
        self.view.store().revision(&self.name, id, pool).await
    }

    /// The dependents that a deletion under this policy leaves.
    pub fn sparing(&self, policy: DeletionPolicy) -> Sparing<'_> {
        match policy {
            DeletionPolicy::Cascade => Sparing::Nothing,
            _ => Sparing::Data { disposable: &self.spec().disposable_crds },
        }
    }

    /// Lets go of all that a complete revision does not need.
    pub fn rest(&self, inventory: &Inventory) {
        self.engine.watch_only(&inventory.declared().map(apply::Entry::resource).collect());
        self.memory.engine.autoscalers.watch_only(|id| inventory.entry(id).is_some());
        self.memory.passed.clear();
    }
}
