//! In whose name a request for an installation is made.
//!
//! Windlass's own client for a cluster is private to `cluster`, and `actor` is the one match that grants it.

use super::{Client, Detail, Path, Warnings};
use crate::{
    api::{Account, Reason, names},
    cluster::{Cluster, Monitor},
    manifest::{Class, ObjectId, Resource},
    problem::{Problem, Result},
};
use std::sync::Arc;
use tokio::sync::{OnceCell, Semaphore};

/// How many of a cluster's request slots the passes of one installation may take, and how many its jobs.
const SLOTS: usize = 8;

/// Why a request is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose<'a> {
    /// Reading what decides the next step, such as discovery, health and ownership. No content reaches the author.
    Observe,
    /// Reading, writing or deleting an object that the installation declares.
    Manage,
    /// The same, for a set's shared role, or for a CRD that the installation made and no one else relies on, or its users' roles.
    ManagePrivileged(&'a ObjectId),
    /// Reading, rewriting or deleting the stored objects of a CRD.
    Instances,
    /// Counting the stored objects of a CRD that the installation made, from their metadata.
    CountInstances(&'a ObjectId),
    /// Making, using and deleting a scratch CRD.
    Scratch,
    /// Keeping the garbage collector from an object's dependents.
    SpareDependents,
    /// Putting the installation's own CRDs and namespace under the guard, or lifting it from them.
    Guard,
    /// Removing Windlass's labels from an object that stays.
    Orphan,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Actor {
    Windlass,
    /// Windlass, but only for as long as the account exists.
    WindlassForAccount,
    Account,
}

fn actor(purpose: Purpose) -> Actor {
    match purpose {
        // These gain the author no right, and must stay possible once the account is gone.
        Purpose::Observe | Purpose::Scratch | Purpose::SpareDependents | Purpose::Guard | Purpose::Orphan => {
            Actor::Windlass
        }
        Purpose::ManagePrivileged(id) if id.class() == Class::Role => Actor::WindlassForAccount,
        Purpose::ManagePrivileged(id) | Purpose::CountInstances(id) if may_be_privileged(id) => {
            Actor::WindlassForAccount
        }
        Purpose::Manage | Purpose::ManagePrivileged(_) | Purpose::Instances | Purpose::CountInstances(_) => {
            Actor::Account
        }
    }
}

/// Whether Windlass would make this CRD for a scoped account. One in Kubernetes' groups can pose as a built-in kind.
pub fn may_be_privileged(crd: &ObjectId) -> bool {
    let reserved = [".k8s.io", ".kubernetes.io", names::SCRATCH_GROUP].iter().any(|suffix| crd.name.ends_with(suffix));
    crd.class() == Class::Crd && !reserved && crd.name.split_once('.').is_some_and(|(_, group)| group != "windlass.dev")
}

/// One installation's share of a cluster's request slots.
#[derive(Clone)]
pub struct Slots(Arc<Semaphore>);

impl Default for Slots {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(SLOTS)))
    }
}

/// The clients of one installation, for the length of one pass or job.
#[derive(Clone)]
pub struct Identity {
    windlass: Client,
    account: Option<Account>,
    account_exists: Arc<OnceCell<Result<()>>>,
    /// The one watch that every cluster has.
    crds: Monitor,
}

impl Identity {
    /// Without an account, every request is made in Windlass's name.
    pub fn new(cluster: &Cluster, account: Option<Account>, slots: &Slots, warnings: Warnings) -> Self {
        let windlass = cluster.client.noting(warnings).limited(slots.0.clone());
        Self { windlass, account, account_exists: Arc::default(), crds: cluster.crds.monitor().clone() }
    }

    /// A client for work that is no installation's.
    pub fn of_windlass(cluster: &Cluster) -> Client {
        cluster.client.limited(Slots::default().0)
    }

    pub fn account(&self) -> Option<&Account> {
        self.account.as_ref()
    }

    /// Changes whenever the cluster's etcd may have been restored, so that its resourceVersions may have gone back.
    pub fn epoch(&self) -> u64 {
        self.crds.epoch()
    }

    /// Whether `client` acts in Windlass's own name for this purpose.
    pub fn is_windlass(&self, purpose: Purpose) -> bool {
        self.account.is_none() || actor(purpose) != Actor::Account
    }

    pub async fn client(&self, purpose: Purpose<'_>) -> Result<Client> {
        let Some(account) = self.account.as_ref().filter(|_| actor(purpose) != Actor::Windlass) else {
            return Ok(self.windlass.clone());
        };
        self.account_exists.get_or_init(|| self.look_up(account)).await.clone()?;
        Ok(if self.is_windlass(purpose) { self.windlass.clone() } else { self.windlass.acting_as(account) })
    }

    /// The API server lets a deleted account be impersonated, with whatever is still bound to its name.
    async fn look_up(&self, Account { namespace, name }: &Account) -> Result<()> {
        let path = Path::named(&Resource::core("serviceaccounts"), namespace, name);
        let missing =
            format!("ServiceAccount {namespace}/{name} does not exist; create it, or change spec.serviceAccount");
        self.windlass.get(&path, Detail::Metadata).await?.map(drop).ok_or(Problem::new(Reason::Forbidden, missing))
    }
}

#[cfg(test)]
mod tests {
    use super::{Actor::*, Purpose::*, *};

    #[test]
    fn windlass_lends_its_name_only_for_shared_roles_and_an_installations_own_crds() {
        let role = ObjectId::new("rbac.authorization.k8s.io", "ClusterRole", "", "windlass-common");
        let secret = ObjectId::new("", "Secret", "a", "b");
        let [own, sig, built_in, ours] = [
            "widgets.example.com",
            "machines.cluster.x-k8s.io",
            "ingresses.networking.k8s.io",
            "catalogs.windlass.dev",
        ]
        .map(ObjectId::crd);
        for (purpose, expected) in [
            (Manage, Account),
            (Instances, Account),
            (ManagePrivileged(&role), WindlassForAccount),
            (ManagePrivileged(&own), WindlassForAccount),
            (ManagePrivileged(&sig), WindlassForAccount),
            (ManagePrivileged(&built_in), Account),
            (ManagePrivileged(&ours), Account),
            (ManagePrivileged(&secret), Account),
            (CountInstances(&own), WindlassForAccount),
            (CountInstances(&built_in), Account),
            (CountInstances(&role), Account),
            (Observe, Windlass),
            (Orphan, Windlass),
        ] {
            assert_eq!(actor(purpose), expected, "{purpose:?}");
        }
    }
}
