//! What one installation's plan brings into a cluster, which the others in the same input can count on.

use super::review::Review;
use crate::{
    api::{Reason, StepAction},
    manifest::{Class, ContentDigest, ObjectId, Revision, kinds::crd::Crd},
    problem::Problem,
};
use serde_json::Value;
use std::collections::BTreeMap;

/// The controller assumes nothing, so this is empty but in `windlass plan`.
#[derive(Clone, Default)]
pub struct Assumed {
    /// Each with the installation that creates it, and its content.
    created: BTreeMap<ObjectId, (String, ContentDigest)>,
    /// The CRDs that are created or changed, by name, each with the installation that does so.
    crds: BTreeMap<String, (String, StepAction, Value)>,
    /// By installation, the objects that it declares and that only others own.
    takes: BTreeMap<String, Vec<ObjectId>>,
}

impl Assumed {
    pub fn of(name: &str, revision: &Revision, review: &Review) -> Self {
        let mut assumed = Self { takes: [(name.into(), review.takes.clone())].into(), ..Self::default() };
        for step in review.steps.iter().filter(|step| matches!(step.action, StepAction::Create | StepAction::Update)) {
            let Some(declared) = revision.get(&step.id) else { continue };
            if step.action == StepAction::Create {
                assumed.created.insert(step.id.clone(), (name.into(), declared.digest));
            }
            if step.id.class() == Class::Crd {
                assumed.crds.entry(step.id.name.to_string()).or_insert((name.into(), step.action, declared.body()));
            }
        }
        assumed
    }

    /// Of two that bring the same object, the first creates it.
    pub fn add(&mut self, mut later: Self) {
        later.created.append(&mut self.created);
        later.crds.append(&mut self.crds);
        later.takes.append(&mut self.takes);
        *self = later;
    }

    /// Before an installation is planned again.
    pub fn forget(&mut self, name: &str) {
        self.created.retain(|_, (creator, _)| creator != name);
        self.crds.retain(|_, (writer, ..)| writer != name);
        self.takes.remove(name);
    }

    pub fn takes(&self, name: &str) -> Option<&[ObjectId]> {
        self.takes.get(name).map(Vec::as_slice)
    }

    pub fn creates(&self, id: &ObjectId) -> bool {
        self.created.contains_key(id)
    }

    /// Each with what is done to it.
    pub fn crds(&self) -> impl Iterator<Item = (StepAction, Crd<'_>)> {
        self.crds.values().map(|(_, action, crd)| (*action, Crd(crd)))
    }

    /// Two installations that create the same object share it if they agree, and conflict otherwise.
    pub fn confront(&self, revision: &Revision, review: &mut Review) {
        for step in review.steps.iter_mut().filter(|step| step.action == StepAction::Create) {
            let Some((other, digest)) = self.created.get(&step.id) else { continue };
            let agrees = revision.get(&step.id).is_some_and(|declared| declared.digest == *digest);
            match step.id.class() {
                Class::Crd if !agrees => review.warnings.push(format!(
                    "{}: {other} brings another copy; they conflict unless one covers the other",
                    step.id
                )),
                class if agrees || class == Class::Namespace => {
                    (step.action, step.changes) = (StepAction::Update, Vec::new());
                    step.note = Some(format!("{other} creates it too, and they share it"));
                }
                _ => review.problems.push(Problem::new(
                    Reason::Conflict,
                    format!("{}: installation {other} declares it too, with other content", step.id),
                )),
            }
        }
    }
}
