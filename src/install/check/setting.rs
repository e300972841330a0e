//! What all the checks of one revision go by.

use super::{rules::addresses::Addresses, stake::Stake};
use crate::{
    api::StepAction,
    cluster::{Detail, Tripwires, admission::Clearance},
    install::{
        installation::Installation,
        removal::ties::Ties,
        state::{Route, consent},
    },
    manifest::{ObjectId, Revision},
    runtime::jobs::Activity,
    snapshot::Draft,
    store::Inventory,
};
use parking_lot::Mutex;
use serde_json::Value;
use std::{collections::BTreeMap, sync::Arc};

/// The circumstances of one review.
#[derive(Clone, Copy)]
pub struct Setting<'s> {
    pub installation: &'s Installation,
    pub route: Route,
    /// `Full` adds field diffs to the steps.
    pub detail: Detail,
    pub activity: &'s Activity,
    /// Gets a tripwire on whatever refuses the revision, where that can be watched.
    pub tripwires: &'s Tripwires,
}

/// Validation is the same in every namespace, and this one always exists.
pub(super) const STAND_IN_NAMESPACE: &str = "default";

pub(super) struct Preflight<'p> {
    pub setting: Setting<'p>,
    pub installation: &'p Installation,
    pub revision: &'p Revision,
    pub inventory: &'p Inventory,
    /// Of the objects that the revision drops.
    pub ties: &'p Ties<'p>,
    /// The live namespaces that the changed objects and the hooks are in; `None` for a missing one.
    pub namespaces: BTreeMap<String, Option<Value>>,
    pub addresses: Addresses,
    /// Stands in for the dry runs of routine objects.
    pub clearance: Option<Arc<Clearance>>,
    /// Gets the objects that the data checks list.
    pub draft: Option<&'p Draft>,
    /// Of the live objects that the revision writes or deletes.
    pub stakes: Mutex<Vec<(ObjectId, StepAction, Stake)>>,
}

impl Preflight<'_> {
    pub fn is_forced(&self) -> bool {
        // On a way back, the objects may have changed since it was set.
        !self.setting.route.returns() && consent::is_forced(self.installation.spec(), self.revision.id)
    }

    pub fn is_cleared(&self, id: &ObjectId) -> bool {
        self.clearance.as_ref().is_some_and(|clearance| clearance.covers(id))
            && self.revision.get(id).is_some_and(|declared| declared.routine)
    }

    pub fn lacks_namespace(&self, id: &ObjectId) -> bool {
        self.namespaces.get(id.namespace.as_str()).is_some_and(Option::is_none)
    }
}
