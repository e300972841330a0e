//! What is remembered of an installation while it is looked after on one connection to its cluster.

use super::{keeper::Keeper, status::Report};
use crate::{
    cluster::Cluster,
    install::{
        self, Installation, Ledger, Memory, rebuild,
        rollout::retry,
        state::{Departure, recall},
    },
    problem::Result,
    progress::Progress,
    resources::State,
    runtime::subscriptions::Trigger,
};
use std::sync::{Arc, Weak};

/// Dropping it cancels the jobs and ends the watches.
pub(super) struct Engagement {
    cluster: Weak<Cluster>,
    pub memory: Arc<Memory>,
    keeper: Keeper,
    /// The inventory's resourceVersion at the end of the last pass.
    inventory_version: Option<u64>,
    /// The last retry that the keeper has started over for.
    retried: Option<String>,
}

impl Engagement {
    pub fn new(cluster: &Arc<Cluster>, trigger: Arc<Trigger>) -> Box<Self> {
        let (cluster, memory) = (Arc::downgrade(cluster), Memory::new(trigger));
        Box::new(Self { cluster, memory, keeper: Keeper::default(), inventory_version: None, retried: None })
    }

    pub fn is_on(&self, cluster: &Arc<Cluster>) -> bool {
        self.cluster.as_ptr() == Arc::as_ptr(cluster)
    }

    pub fn interrupt(&mut self) {
        self.keeper.interrupt();
    }

    /// One pass. `None` means that the installation is uninstalled.
    pub async fn work(&mut self, installation: &Installation, departure: Option<Departure>) -> Result<Option<Report>> {
        let mut ledger = Ledger::open(installation).await?;
        if self.may_be_restored(installation, &ledger) {
            rebuild::catch_up(installation, &mut ledger).await?;
        }
        if retry::is_due(installation, &ledger) {
            let progress = retry::carry_out(installation, &mut ledger).await?;
            self.inventory_version = Some(ledger.version);
            if let Progress::Waiting(wait) = progress {
                return Ok(Some(State::from(wait).into()));
            }
            if self.retried != ledger.retried {
                (self.keeper, self.retried) = (Keeper::default(), ledger.retried.clone());
                install::ranges::hurry(installation);
                installation.engine.notes.tell("Retrying", "asked to try again, with a fresh timeout".into());
            }
        }
        let outcome = match departure {
            None => self.keeper.keep(installation, &mut ledger).await.map(Some),
            Some(departure) => {
                self.keeper.uninstall(installation, &mut ledger, departure).await.map(|progress| match progress {
                    Progress::Done(()) => None,
                    Progress::Waiting(wait) => Some(State::from(wait).into()),
                })
            }
        };
        self.inventory_version = Some(ledger.version);
        outcome
    }

    /// Whether the inventory may be from a backup: someone else has written it, or status cannot confirm it.
    fn may_be_restored(&self, installation: &Installation, ledger: &Ledger) -> bool {
        let status = &installation.summary.status;
        ledger.current.is_some()
            && match self.inventory_version {
                Some(version) => version != ledger.version,
                None => status.history.is_empty() || recall::lags_behind(ledger, status),
            }
    }
}
