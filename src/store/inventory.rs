//! What Windlass remembers of an installation. This is a stored format: add fields, and never change their meaning.

use crate::{
    api::{Action, Outcome, Permissions},
    manifest::{Class, Digest, Injection, Need, ObjectId, Package, Resource, Teardown},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{ops::Not, time::Duration};

const HISTORY: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inventory {
    /// The resourceVersion that this was read at; 0 if it was never stored.
    #[serde(skip)]
    pub version: u64,
    /// The member that the objects are on.
    pub cluster: Option<String>,
    /// The revision that repair restores, from its first write on.
    pub current: Option<Rollout>,
    /// Newest first, starting with the current one.
    pub history: Vec<Past>,
    pub resolved: Option<Resolved>,
    pub waiting: Waiting,
    pub rolled_back: Option<RolledBack>,
    pub certificates: Option<Certificates>,
    /// In the order of their ids.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub revision: Digest,
    pub started: Timestamp,
    pub complete: bool,
    /// It is a stored revision that was returned to.
    pub returning: bool,
    pub needs: Vec<Need>,
    pub package: Option<Package>,
    /// For status, until it is complete.
    pub permissions: Permissions,
    /// How many more rights there are than `permissions` holds.
    #[serde(default)]
    pub omitted_rights: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Past {
    pub revision: Digest,
    pub version: Option<String>,
    pub started: Timestamp,
    pub outcome: Outcome,
}

/// What the sources last resolved to, so that a restart fetches nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resolved {
    /// A digest of all that decides what the sources yield.
    pub inputs: Digest,
    pub revision: Digest,
    pub sources: Vec<Pin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    /// The digest of the entry in `sources`.
    pub entry: Digest,
    pub source: String,
    pub digest: String,
}

/// What a revision that cannot start yet asks of other installations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Waiting {
    /// Its content for shared objects, where that differs from the running revision's.
    pub wants: Vec<(ObjectId, Digest)>,
    /// The releases of other packages that it was solved with.
    pub solution: Vec<Package>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RolledBack {
    pub revision: Digest,
    pub cause: String,
}

/// Webhook certificates. All three are trusted, so each is trusted for a whole period before and after it serves.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Certificates {
    pub names: Vec<String>,
    pub renew_at: Timestamp,
    pub previous: String,
    pub serving: KeyPair,
    pub next: KeyPair,
}

impl std::fmt::Debug for Certificates {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Certificates").field("names", &self.names).finish_non_exhaustive()
    }
}

/// In PEM.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyPair {
    pub certificate: String,
    pub key: String,
}

/// An object that the installation has, or may have, in the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub id: ObjectId,
    pub version: String,
    pub plural: String,
    /// Its content in the current revision. Without one, it is on its way out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    #[serde(default, rename = "late", skip_serializing_if = "Option::is_none")]
    pub injection: Option<Injection>,
    /// The current revision's step for it, until that revision is complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    /// A digest of its metadata when it was last found right. While that holds, it need not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<Digest>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub applied: bool,
    /// A CRD was seen established, or a Job complete, since it was last written.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub done: bool,
    /// It is someone else's, and is used as it is: a pull secret, or a scoped account's namespace.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub borrowed: bool,
    /// A CRD that this installation created, or its set's shared role. Windlass writes these in its own name.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub privileged: bool,
    /// A ClusterRole that Kubernetes fills with the rules of others.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub aggregates: bool,
    /// A CRD that stays as it is: one that cannot go back, or one that was dropped while in use.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub kept: bool,
}

impl Entry {
    pub fn new(id: ObjectId, resource: &Resource) -> Self {
        Self {
            id,
            version: resource.version.clone(),
            plural: resource.plural.clone(),
            digest: None,
            injection: None,
            action: None,
            seal: None,
            applied: false,
            done: false,
            borrowed: false,
            privileged: false,
            aggregates: false,
            kept: false,
        }
    }

    pub fn is_shared_role(&self) -> bool {
        self.privileged && self.id.class() == Class::Role
    }

    pub fn teardown(&self) -> Teardown {
        if self.aggregates { Teardown::AggregatedRoles } else { Teardown::of(self.id.class()) }
    }

    pub fn resource(&self) -> Resource {
        Resource::new(&self.id.group, &self.version, &self.plural)
    }
}

impl Rollout {
    pub fn age(&self) -> Duration {
        Timestamp::now().duration_since(self.started).try_into().unwrap_or_default()
    }
}

impl Inventory {
    /// How long an unfinished rollout has until its timeout.
    pub fn time_left(&self, timeout: Duration) -> Option<Duration> {
        self.current.as_ref().filter(|current| !current.complete).map(|current| timeout.saturating_sub(current.age()))
    }

    pub fn entry(&self, id: &ObjectId) -> Option<&Entry> {
        self.entries.binary_search_by(|entry| entry.id.cmp(id)).ok().map(|index| &self.entries[index])
    }

    pub fn declared(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.digest.is_some())
    }

    pub fn revision(&self) -> Option<Digest> {
        self.current.as_ref().map(|current| current.revision)
    }

    pub fn is_complete(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.complete)
    }

    pub fn package(&self) -> Option<&Package> {
        self.current.as_ref()?.package.as_ref()
    }

    pub fn needs(&self) -> &[Need] {
        self.current.as_ref().map_or(&[], |current| &current.needs)
    }

    /// The last revision that was applied in full.
    pub fn applied(&self) -> Option<&Past> {
        self.history.iter().find(|past| past.outcome == Outcome::Applied)
    }

    /// Puts a revision at the head of the history. Returns whether another fell off its end.
    ///
    /// The last one applied in full never does, however many have failed since.
    pub fn remember(&mut self, past: Past) -> bool {
        let fallback = self.applied().map(|applied| applied.revision);
        self.history.retain(|old| old.revision != past.revision);
        let outcome = if fallback == Some(past.revision) { Outcome::Applied } else { past.outcome };
        self.history.insert(0, Past { outcome, ..past });
        let oldest = self
            .history
            .iter()
            .rposition(|old| Some(old.revision) != fallback)
            .filter(|_| self.history.len() > HISTORY);
        oldest.map(|index| self.history.remove(index)).is_some()
    }
}
