//! What is remembered of one object. This is a stored format: add fields, or add a migration.

use super::fields::field::Field;
use crate::{
    api::StepAction,
    cluster::{Path, Purpose},
    manifest::{Class, ContentDigest, Digest, Injection, Name, ObjectId, Resource, Seal, Teardown, marks::data},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{collections::BTreeMap, ops::Not};

/// An object that an installation has, or may have, in the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub id: ObjectId,
    pub version: Name,
    pub plural: Name,
    pub standing: Standing,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub injection: Option<Injection>,
    /// A digest of its metadata when it was last found right. While that holds, it need not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<Seal>,
    /// The installation has written it, so it is the installation's even if its labels are removed.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub applied: bool,
    /// A CRD was seen established, or a Job complete, since it was last written.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub done: bool,
    /// A CRD that this installation created, a role for its users, or its set's shared role. Windlass writes these in its own name.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub privileged: bool,
    /// A chart's Secret or a CRD of which no record tells whether it is data, so it is taken to be.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub untraced: bool,
    /// A CRD that stays as someone else has it, so that the revision's own copy is not in force.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_held_back: bool,
    /// A ClusterRole that Kubernetes fills with the rules of others.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub aggregates: bool,
    /// What hooks have filled in, by the name of the webhook.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ca_bundles: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_up: Option<Box<MadeUpKeys>>,
    /// The declared fields that keep another manager's values.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub yielded: Box<[Yielded]>,
    /// What the plan has found that an apply would leave, until the object is written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leftovers: Option<Box<Leftovers>>,
    /// The kind that a CRD defines, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defines: Option<Name>,
}

/// What the current revision has to do with an object. Each digest is that of the content which it declares.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    /// The rollout has a step for it.
    Planned(ContentDigest, StepAction, Timing),
    /// It is only repaired.
    Settled(ContentDigest),
    /// It is someone else's, and is used as it is: a pull secret, or a scoped account's namespace.
    Borrowed(ContentDigest),
    /// A rollback could not take this CRD or custom resource back without harm.
    LeftBehind(ContentDigest),
    /// A rollback has left it with the content that its other owners run. It goes back once none of them does.
    Outvoted(ContentDigest),
    Dropped(Fate),
}

/// When a rollout takes an object's step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Timing {
    /// A new namespace, CRD or pull secret, which the first hooks may need.
    BeforeHooks,
    InStage,
    /// A CRD whose objects cannot be read or moved until the revision's controller runs.
    AfterWorkloads,
}

/// What becomes of an object that is not declared.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    /// No plan covers it, so only an uninstall deletes it.
    Unplanned,
    Delete,
    /// It is deleted before anything is created, because it holds an address that the revision needs.
    DeleteFirst,
    /// The plan keeps it only because others own it too, so it goes if they leave first.
    DeleteIfLastOwner,
    Keep,
    /// It was to be deleted, but a CRD that has not gone back needs it.
    Postponed,
    /// It has stayed, and stays listed: a CRD that has objects, or what such a CRD needs.
    Kept,
}

/// The made-up keys of a Secret whose live values are not the declared ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MadeUpKeys {
    /// What a person or a hook has set, so that a repair can restore it.
    pub held: BTreeMap<String, String>,
    /// The digests of the values that the plan replaces, until the Secret is written.
    pub replaces: BTreeMap<String, Digest>,
}

impl MadeUpKeys {
    pub fn unless_empty(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

/// A field that keeps another manager's value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Yielded {
    pub field: String,
    pub manager: String,
    /// The digest of the declared value. A revision that declares another has the field written again.
    pub declared: Digest,
}

/// Fields of a live object that a fresh install would not have, and that an apply does not remove.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leftovers {
    pub uid: String,
    pub fields: Vec<Field>,
    pub remedy: Remedy,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Remedy {
    /// They pass to Windlass, so that its apply removes them.
    Clear,
    Replace,
}

impl Entry {
    pub fn new(id: ObjectId, resource: &Resource) -> Self {
        Self {
            id,
            version: resource.version.as_str().into(),
            plural: resource.plural.as_str().into(),
            standing: Standing::Dropped(Fate::Unplanned),
            injection: None,
            seal: None,
            applied: false,
            done: false,
            privileged: false,
            untraced: false,
            is_held_back: false,
            aggregates: false,
            ca_bundles: BTreeMap::new(),
            made_up: None,
            yielded: Box::default(),
            leftovers: None,
            defines: None,
        }
    }

    /// Its content in the current revision.
    pub fn digest(&self) -> Option<ContentDigest> {
        use Standing::*;
        match self.standing {
            Planned(digest, ..) | Settled(digest) | Borrowed(digest) | LeftBehind(digest) | Outvoted(digest) => {
                Some(digest)
            }
            Dropped(_) => None,
        }
    }

    /// Why the live object is data, if it is.
    pub fn why_data(&self, live: &Value) -> Option<&'static str> {
        data::why(&self.id, live).or(self.why_data_by_record())
    }

    /// What only the inventory can tell.
    pub fn why_data_by_record(&self) -> Option<&'static str> {
        match self.id.class() {
            Class::Crd if self.untraced => Some("Windlass may not have created it"),
            Class::Secret if self.untraced => Some("the chart may have made its values up"),
            Class::Secret if self.injection == Some(Injection::Retained) => Some("no source declares its values"),
            _ => None,
        }
    }

    pub fn replaces_values(&self) -> bool {
        self.made_up.as_ref().is_some_and(|keys| !keys.replaces.is_empty())
    }

    /// Whether it is listed only because a workload uses it.
    pub fn is_only_used(&self) -> bool {
        matches!(self.injection, Some(Injection::Retained | Injection::MadeByHook))
    }

    /// The step that the rollout has for it.
    pub fn action(&self) -> Option<StepAction> {
        match self.standing {
            Standing::Planned(_, action, _) => Some(action),
            Standing::Dropped(Fate::Delete | Fate::DeleteFirst) => Some(StepAction::Delete),
            Standing::Dropped(Fate::Keep | Fate::DeleteIfLastOwner) => Some(StepAction::Keep),
            _ => None,
        }
    }

    /// Gives a declared object another standing, with the same content.
    pub fn turn(&mut self, standing: impl FnOnce(ContentDigest) -> Standing) {
        self.standing = self.digest().map_or(self.standing, standing);
    }

    pub fn plan(&mut self, action: StepAction, timing: Timing) {
        self.turn(|digest| Standing::Planned(digest, action, timing));
    }

    pub fn is_due(&self, timing: Timing) -> bool {
        matches!(self.standing, Standing::Planned(.., due) if due == timing)
    }

    pub fn has_fate(&self, fate: Fate) -> bool {
        self.standing == Standing::Dropped(fate)
    }

    /// Whether the plan allows its deletion.
    pub fn may_be_pruned(&self) -> bool {
        matches!(self.standing, Standing::Dropped(Fate::Delete | Fate::DeleteFirst | Fate::DeleteIfLastOwner))
    }

    pub fn is_borrowed(&self) -> bool {
        matches!(self.standing, Standing::Borrowed(_))
    }

    pub fn is_left_behind(&self) -> bool {
        matches!(self.standing, Standing::LeftBehind(_))
    }

    /// Whether it stays as it is, although the revision would have it otherwise.
    pub fn is_kept(&self) -> bool {
        use Standing::*;
        matches!(self.standing, LeftBehind(_) | Outvoted(_) | Dropped(Fate::Postponed | Fate::Kept))
    }

    /// Whether it has been written, and is none of the objects that may come before a revision's first hooks.
    pub fn is_past_first_hooks(&self) -> bool {
        self.applied
            && !matches!(self.id.class(), Class::Namespace | Class::Crd)
            && !matches!(self.injection, Some(Injection::CopiedSecret | Injection::MadeByHook))
    }

    pub fn is_shared_role(&self) -> bool {
        self.privileged && self.aggregates
    }

    pub fn teardown(&self) -> Teardown {
        if self.aggregates { Teardown::AggregatedRoles } else { Teardown::of(self.id.class()) }
    }

    pub fn resource(&self) -> Resource {
        Resource::new(&self.id.group, &self.version, &self.plural)
    }

    pub fn path(&self) -> Path {
        Path::of(&self.resource(), &self.id)
    }

    pub(super) fn collection(&self) -> Path {
        Path::within(&self.resource(), &self.id.namespace)
    }

    /// The purpose under which the object is read and written.
    pub fn purpose(&self) -> Purpose<'_> {
        if self.privileged { Purpose::ManagePrivileged(&self.id) } else { Purpose::Manage }
    }

    /// The purpose under which the objects of this CRD are counted.
    pub fn counting(&self) -> Purpose<'_> {
        if self.privileged { Purpose::CountInstances(&self.id) } else { Purpose::Instances }
    }

    pub fn is_finished_job(&self) -> bool {
        self.id.is_job() && self.done
    }
}
