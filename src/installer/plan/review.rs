//! The steps of all objects: CRDs first, since the others' checks depend on them, and deletions last.

use super::{
    object::{Part, own_crd},
    render::Rendered,
    setting::{Facts, Setting},
    tool::Wanted,
};
use crate::{
    api::{Reason, StepAction},
    install::{Review, Shortcut, plan::permissions},
    manifest::{Class, Declared, Hook, Json, ObjectId, Revision, rendered::hook},
    problem::{Problem, Result},
    runtime::concurrently,
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

impl Setting<'_> {
    pub async fn review(&self, rendered: Rendered) -> Result<Review> {
        let (start, Rendered { of_crds_folders, objects, made_up, .. }) = (self.tool.start(), rendered);
        let new = self.wanted(of_crds_folders, objects).await?;
        let seen = BTreeSet::from_iter(new.iter().filter(|one| !is_hook(one)).map(|one| one.id.clone()));
        let old = self.locate(start.objects.clone(), &start.namespace).await?;
        let old = BTreeMap::from_iter(old.into_iter().map(|object| (object.id.clone(), object)));
        self.learn_live_secrets(Vec::from_iter(new.iter().chain(old.values()))).await?;
        let declared = |one: &&Wanted| hook::annotation(&one.body).is_none() && !one.is_in_crds_folder;
        let differs = |new: &&Wanted| old.get(&new.id).is_some_and(|old| old.body != new.body);
        let rewritten = new.iter().filter(differs).map(|new| new.id.clone()).collect();
        let mut facts =
            Facts { old: &old, new: &seen, rewritten: &rewritten, made_up: &made_up, changed_crds: BTreeMap::new() };

        let (crds, others): (Vec<_>, Vec<_>) = new.iter().partition(|one| one.id.class() == Class::Crd);
        let mut parts = concurrently(crds.iter().map(|crd| self.plan(crd, &facts)).collect()).await;
        for (crd, part) in crds.iter().zip(&parts) {
            let is_changed = part.as_ref().is_ok_and(|part| part.review.may_change_something());
            facts.changed_crds.extend(is_changed.then(|| (crd.id.name.to_string(), crd.body.clone())));
        }
        let is_early =
            |name: &str| !start.is_helms || crds.iter().any(|crd| crd.id.name == name && crd.is_in_crds_folder);
        let mut review = Review { problems: Vec::from_iter(start.refusal.clone()), ..Review::default() };
        for object in others.iter().copied().filter(declared).filter(|object| object.resource.is_none()) {
            if own_crd(object, &facts).is_none_or(|crd| !is_early(crd.name())) {
                review.problems.push(unserved(object, "it would fail before any write"));
            }
        }
        let unknown = old.values().filter(|old| old.resource.is_none() && start.is_helms);
        review.problems.extend(unknown.map(|old| unserved(old, "Helm's record has it, so Helm would not start")));
        parts.extend(concurrently(others.iter().map(|object| self.plan(object, &facts)).collect()).await);
        // To Helm, an object that has turned into a hook or has moved into a crds folder has left the release.
        let staying = new.iter().filter(|one| declared(one) || !start.is_helms);
        let staying = BTreeSet::<&ObjectId>::from_iter(staying.map(|one| &one.id));
        let dropped = old.values().filter(|old| !staying.contains(&old.id));
        parts.extend(concurrently(dropped.map(|old| self.plan_removal(old, &facts)).collect()).await);

        joined(review, parts, new.iter().filter(declared))
    }

    /// The objects and hooks of the new release, in Helm's order.
    async fn wanted(&self, of_crds_folders: Vec<Value>, objects: Vec<Value>) -> Result<Vec<Wanted>> {
        let mut new = Vec::new();
        for (bodies, is_in_crds_folder) in [(of_crds_folders, true), (objects, false)] {
            let located = self.locate(bodies, &self.release.namespace).await?;
            new.extend(located.into_iter().map(|object| Wanted { is_in_crds_folder, ..object }));
        }
        // Of two objects with one name, the last wins.
        let mut seen = BTreeSet::new();
        new.reverse();
        new.retain(|one| is_hook(one) || seen.insert(one.id.clone()));
        new.sort_by_cached_key(|one| (Hook::new(Declared::new(&one.body, None)).order(), one.id.clone()));
        Ok(new)
    }
}

fn is_hook(object: &Wanted) -> bool {
    hook::annotation(&object.body).is_some() && !object.is_in_crds_folder
}

/// Adds each object's part to the review, and the rights that all of them change.
fn joined<'w>(
    mut review: Review,
    parts: Vec<Result<Part>>,
    declared: impl Iterator<Item = &'w Wanted>,
) -> Result<Review> {
    let mut granting = BTreeMap::new();
    for part in parts {
        let Part { review: mut more, granting: live } = part?;
        review.steps.append(&mut more.steps);
        review.findings.append(&mut more.findings);
        review.problems.append(&mut more.problems);
        review.unchecked.append(&mut more.unchecked);
        review.is_partial |= more.is_partial;
        granting.extend(live);
    }
    let mut objects = Vec::from_iter(declared.map(|one| Declared::new(&one.body, None)));
    objects.sort_by(|a, b| a.id.cmp(&b.id));
    let revision = Revision { objects, ..Revision::default() };
    let [before, after] = [granting, permissions::rbac_of(&revision)].map(|objects| permissions::grants(&objects));
    review.permissions = permissions::between(&before, &after);
    for step in review.steps.iter_mut().filter(|step| step.action != StepAction::Hook) {
        step.shortcut = revision.get(&step.id).and_then(|declared| Shortcut::of(&revision, declared));
    }
    review.put_in_order();
    Ok(review)
}

fn unserved(object: &Wanted, outcome: &str) -> Problem {
    let (id, api) = (&object.id, object.body["apiVersion"].text());
    Problem::new(Reason::RequirementMissing, format!("{id}: the cluster has no {} in {api}; {outcome}", id.kind))
}
