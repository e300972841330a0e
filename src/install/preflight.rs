//! Checking the whole of a revision before its first write.

use super::{Install, concurrently, crds::unsafe_change, dry_run::Outcome, locate::OwnCrds};
use crate::{
    api::{Action, Finding, Reason},
    apply::diff,
    cluster::{Detail, Path},
    manifest::{Class, Declared, Digest, ObjectId, Resource, Revision, crd::Crd},
    problem::{Problem, Result},
    render,
    store::{Entry, Inventory},
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug)]
pub struct PlannedStep {
    pub id: ObjectId,
    pub action: Action,
    pub note: Option<String>,
    /// Only filled in for `windlass plan`.
    pub changes: Vec<diff::Change>,
}

#[derive(Default)]
pub(super) struct Preflight {
    /// The inventory's entries once the revision has begun.
    pub entries: Vec<Entry>,
    pub steps: Vec<PlannedStep>,
    pub findings: Vec<Finding>,
    pub problems: Vec<Problem>,
    /// Some object already carries the owner label, though the inventory does not know it.
    pub unlisted: bool,
}

pub(super) struct Checking<'c> {
    pub revision: &'c Revision,
    pub inventory: &'c Inventory,
    pub returning: bool,
    pub with_diffs: bool,
    own_crds: OwnCrds,
    /// The live namespaces that the changed objects are in; `None` for a missing one.
    pub namespaces: BTreeMap<String, Option<Value>>,
}

impl Install<'_> {
    pub(super) async fn preflight(
        &self,
        revision: &mut Revision,
        inventory: &Inventory,
        returning: bool,
        with_diffs: bool,
    ) -> Result<Preflight> {
        let (resources, own_crds) = self.locate(revision).await?;
        let mut checking =
            Checking { revision, inventory, returning, with_diffs, own_crds, namespaces: BTreeMap::new() };
        let mut result = Preflight::default();
        let mut changed = Vec::new();
        for (declared, resource) in checking.revision.objects.iter().zip(&resources) {
            let entry = next_entry(declared, resource, inventory.entry(&declared.id));
            if self.is_unchanged(&entry, inventory).await? {
                result.entries.push(entry);
            } else {
                changed.push((declared, entry));
            }
        }
        checking.namespaces = self.namespaces_of(&changed, checking.revision).await?;
        // Custom resources wait, since their check depends on whether their CRD changes.
        let (custom, others): (Vec<_>, Vec<_>) =
            changed.into_iter().partition(|(declared, _)| declared.id.class() == Class::Custom);
        let checks = others
            .iter()
            .map(|(declared, entry)| self.check_object(declared, entry.clone(), &checking, None))
            .collect();
        result.absorb(&others, concurrently(checks).await);
        let crd_step = |entry: &Entry| {
            result
                .steps
                .iter()
                .find(|step| step.id.class() == Class::Crd && step.id.name == entry.resource().to_string())
                .map(|step| step.action)
        };
        let crd_steps: Vec<Option<Action>> =
            custom.iter().map(|(_, entry)| crd_step(entry).filter(|action| *action != Action::Keep)).collect();
        let checks = custom
            .iter()
            .zip(&crd_steps)
            .map(|((declared, entry), crd_step)| self.check_object(declared, entry.clone(), &checking, *crd_step))
            .collect();
        result.absorb(&custom, concurrently(checks).await);
        if result.problems.is_empty() {
            let behind_changed_crds =
                custom.iter().zip(&crd_steps).filter(|(_, step)| step.is_some()).map(|((declared, _), _)| *declared);
            result.problems = self.check_custom_resources(behind_changed_crds.collect(), &checking).await?;
        }
        for old in inventory.entries.iter().filter(|old| checking.revision.get(&old.id).is_none() && !old.borrowed) {
            let step = self.plan_removal(old, checking.revision, inventory).await?;
            result.entries.push(Entry {
                digest: None,
                seal: None,
                kept: false,
                action: step.as_ref().map(|step| step.action),
                ..old.clone()
            });
            result.steps.extend(step.filter(|step| !(old.kept && old.digest.is_none() && step.action == Action::Keep)));
        }
        result.entries.sort_by(|a, b| a.id.cmp(&b.id));
        result.findings.sort();
        // A missing right explains most other failures, and comes with all the others that are missing.
        if let Err(problem) = self.check_rights(&result.entries, &result.steps).await {
            result.problems.insert(0, problem);
        }
        result.problems.extend(
            unsafe_change(&result.findings, checking.revision.id)
                .filter(|_| !self.is_forced(checking.revision.id, checking.returning)),
        );
        Ok(result)
    }

    async fn is_unchanged(&self, entry: &Entry, inventory: &Inventory) -> Result<bool> {
        if inventory
            .entry(&entry.id)
            .is_none_or(|old| old.digest != entry.digest || old.kept || !(old.applied || old.borrowed))
        {
            return Ok(false);
        }
        let exists = || async { Ok(self.seen(entry).await?.is_some_and(|seen| seen.owned_by(self.name))) };
        if entry.borrowed || entry.id.is_job() && entry.done { Ok(true) } else { exists().await }
    }

    async fn namespaces_of(
        &self,
        changed: &[(&Declared, Entry)],
        revision: &Revision,
    ) -> Result<BTreeMap<String, Option<Value>>> {
        let names: BTreeSet<&String> = changed
            .iter()
            .map(
                |(object, _)| {
                    if object.id.class() == Class::Namespace { &object.id.name } else { &object.id.namespace }
                },
            )
            .collect();
        let mut namespaces = BTreeMap::new();
        for name in names.into_iter().filter(|name| !name.is_empty()) {
            let id = ObjectId::new("", "Namespace", "", name);
            let live = self.admin.get(&Path::of(&Resource::core("namespaces"), &id), Detail::Full).await?;
            if live.as_ref().is_some_and(|live| !live["metadata"]["deletionTimestamp"].is_null()) {
                return Err(Problem::new(
                    Reason::RequirementMissing,
                    format!("{id} is terminating; the installation carries on once it is gone"),
                ));
            }
            if live.is_none() && revision.get(&id).is_none() {
                return Err(Problem::new(
                    Reason::RequirementMissing,
                    format!("the revision has objects in {id}, which does not exist; create it, or install into it"),
                ));
            }
            namespaces.insert(name.clone(), live);
        }
        Ok(namespaces)
    }

    async fn check_custom_resources(&self, objects: Vec<&Declared>, checking: &Checking<'_>) -> Result<Vec<Problem>> {
        let mut by_version: BTreeMap<(&String, &String, &String), Vec<Value>> = BTreeMap::new();
        for object in objects {
            by_version.entry((&object.id.group, &object.id.kind, &object.version)).or_default().push(object.body());
        }
        let mut problems = Vec::new();
        for ((group, kind, version), objects) in by_version {
            if let Some(crd) = checking.own_crds.get(&(group.clone(), kind.clone())) {
                problems.extend(self.validate_against(Crd(crd), version, objects).await?);
            }
        }
        Ok(problems)
    }
}

impl Preflight {
    fn absorb(&mut self, objects: &[(&Declared, Entry)], outcomes: Vec<Result<Outcome>>) {
        for ((_, entry), outcome) in objects.iter().zip(outcomes) {
            match outcome {
                Ok(outcome) => {
                    self.entries.push(outcome.entry);
                    self.steps.extend(outcome.step);
                    self.findings.extend(outcome.findings);
                    self.unlisted |= outcome.unlisted;
                }
                Err(problem) => {
                    let action = if entry.applied { Action::Update } else { Action::Create };
                    self.entries.push(entry.clone());
                    self.steps.push(PlannedStep {
                        id: entry.id.clone(),
                        action,
                        note: Some(format!("refused: {}", problem.reason)),
                        changes: Vec::new(),
                    });
                    self.problems.push(problem);
                }
            }
        }
    }
}

/// An object's entry under a new revision, keeping what still holds of its old one.
fn next_entry(declared: &Declared, resource: &Resource, old: Option<&Entry>) -> Entry {
    let id = &declared.id;
    let same = old.filter(|old| old.digest == Some(declared.digest) && !old.kept);
    // By content, so that no patch can smuggle rules into a role that Windlass writes in its own name.
    let is_shared_role = id.class() == Class::Role && declared.digest == Digest::of(&render::shared_role(&id.name));
    Entry {
        digest: Some(declared.digest),
        injection: declared.injection.clone(),
        seal: same.and_then(|old| old.seal),
        applied: old.is_some_and(|old| old.applied),
        done: same.is_some_and(|old| old.done),
        borrowed: same.is_some_and(|old| old.borrowed),
        privileged: is_shared_role || id.class() == Class::Crd && old.is_none_or(|old| old.privileged),
        aggregates: id.class() == Class::Role && declared.body().get("aggregationRule").is_some(),
        ..Entry::new(id.clone(), resource)
    }
}
