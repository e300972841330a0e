//! Checking a revision's objects against the cluster, and listing those that it drops.

use super::{
    object::ObjectCheck,
    report::{ObjectReport, ownership_fingerprint},
    rules::{addresses::Addresses, carried, crds, hooks, proof, quotas, risks, user_roles},
    setting::{Preflight, Setting},
    stake::Stake,
};
use crate::{
    api::{Reason, StepAction},
    apply::{Entry, Fate, Standing, removal::Removal},
    cluster::{Detail, Purpose, may_be_privileged},
    crd::data_check,
    install::{
        access,
        plan::{PlannedStep, Review},
        removal::{
            ties::{Leaving, Ties},
            users,
        },
        resolve::locate::{Located, OwnCrds, locate},
        snapshots::Due,
        state::{self, consent},
    },
    made_up::Carried,
    manifest::{Class, ContentDigest, Declared, ObjectId, Resource, Revision, kinds::crd::Crd},
    olm::bundle,
    problem::{Problem, Result},
    render,
    runtime::concurrently,
    snapshot::{Draft, Room},
    store::{Accepted, Inventory},
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

type Changed<'r> = Vec<(&'r Declared, Entry)>;

pub(super) async fn preflight(
    setting: Setting<'_>,
    revision: &mut Revision,
    inventory: &Inventory,
    carried: Option<&Carried>,
) -> Result<Review> {
    let installation = setting.installation;
    let Located { objects: resources, hooks: hook_resources, own_crds } = locate(installation, revision).await?;
    let revision = &*revision;
    let (namespaces, addresses, stakes) = Default::default();
    let dropped = inventory.entries.iter().filter(|old| revision.get(&old.id).is_none() && !old.is_borrowed());
    let job = &installation.for_job();
    let ties = Ties::gather(job, inventory, Leaving::Before(revision), dropped.clone()).await?.into_result()?;
    // A rollout that is under way has had its snapshot.
    let has_begun = inventory.unfinished().is_some_and(|current| current.revision == revision.id);
    let draft = (installation.spec().takes_snapshots() && !has_begun).then(|| Draft::new(Room::InCluster));
    let is_routine = inventory.current.is_none()
        && setting.detail == Detail::Metadata
        && !installation.engine.owner.scoped
        && revision.objects.iter().any(|object| object.routine);
    let clearance = match is_routine {
        true => installation.engine.cluster.admission.clearance(&installation.observer().await?).await,
        false => None,
    };
    let mut preflight = Preflight {
        clearance,
        setting,
        installation,
        revision,
        inventory,
        ties: &ties,
        namespaces,
        addresses,
        draft: draft.as_ref(),
        stakes,
    };
    user_roles::refuse_orphans(&preflight)?;
    let (mut review, mut changed) = (Review::default(), Vec::new());
    for (declared, resource) in preflight.revision.objects.iter().zip(&resources) {
        let of_hook = || inventory.hook_objects.iter().find(|left| left.id == declared.id);
        let mut entry =
            next_entry(declared, resource, inventory.entry(&declared.id).or_else(of_hook), revision.is_traced());
        if let Some(carried) = carried.filter(|carried| carried.replaces.contains_key(&entry.id)) {
            entry.made_up = carried::keys_of(carried, &entry.id);
        }
        if preflight.is_unchanged(&entry).await? { review.entries.push(entry) } else { changed.push((declared, entry)) }
    }
    preflight.namespaces = preflight.namespaces_of(&changed).await?;
    preflight.addresses = Addresses::wanted_by(changed.iter().map(|(declared, _)| *declared));
    for old in dropped {
        // An object that has become a hook stays as Helm would leave it. It may hold a password that was generated once.
        if revision.hooks.iter().any(|hook| hook.object.id == old.id && !hook.deletion.on_success) {
            let Entry { applied, untraced, .. } = *old;
            review.hook_objects.push(Entry { applied, untraced, ..Entry::new(old.id.clone(), &old.resource()) });
        } else {
            preflight.plan_removal(old, &mut review).await?;
        }
    }
    // Custom resources and the roles for their users come second, since their check depends on that of their CRD.
    let (mut second, first): (Changed, Changed) = changed.into_iter().partition(|(declared, _)| {
        declared.id.class() == Class::Custom || bundle::crd_of_user_role(declared).is_some()
    });
    preflight.check_objects(first, &mut review).await;
    user_roles::grant(&preflight, &mut second, &review).await?;
    let unchecked = preflight.check_objects(second, &mut review).await;
    if review.problems.is_empty() {
        review.problems = preflight.check_against_own_crds(unchecked, &own_crds).await?;
    }
    if review.problems.is_empty() {
        review.problems.extend(quotas::check(&preflight, &review).await.err());
    }
    review.entries.sort_by(|a, b| a.id.cmp(&b.id));
    let is_hooks = |entry: &Entry| {
        entry.digest().is_none() && (entry.id.is_job() || revision.hooks.iter().any(|hook| hook.object.id == entry.id))
    };
    review.finds_operator = inventory.current.is_none()
        && review.entries.iter().any(|entry| entry.is_past_first_hooks() && !is_hooks(entry));
    let operation = state::operation(inventory, setting.route, revision, &review);
    hooks::add_to(&mut review, &preflight, operation, &hook_resources).await;
    // A missing right explains most other failures, and comes with all the others that are missing.
    if let Err(problem) = access::demand_for(installation, &review, revision, operation).await {
        review.problems.insert(0, problem);
    }
    carried.inspect(|carried| carried::add_to(&mut review, carried, installation));
    preflight.judge_findings(&mut review, carried).await?;
    proof::add_to(&mut review, &preflight, operation).await?;
    if let Some(draft) = draft.filter(|_| review.problems.is_empty())
        && let Some(due) = Due::before_revision(job, inventory, revision.id, &review)
    {
        match due.prepare(draft, setting.activity).await {
            Ok(planned) => review.snapshot = planned,
            Err(problem) => review.problems.push(problem),
        }
    }
    Ok(review)
}

impl<'p> Preflight<'p> {
    /// Refuses the revision for the findings that are not accepted.
    async fn judge_findings(&self, review: &mut Review, carried: Option<&Carried>) -> Result<()> {
        let (spec, id, stakes) = (self.installation.spec(), self.revision.id, std::mem::take(&mut *self.stakes.lock()));
        let mut risks = carried.map(|carried| carried.risks.clone()).unwrap_or_default();
        // What an unfinished rollout has brought in was never in service, so the way back from it stays open.
        let returns = self.setting.route.returns();
        if !returns || self.inventory.is_complete() {
            risks.extend(risks::find(self, &stakes).await?);
        }
        review.is_forced = self.is_forced();
        let accepted = match self.inventory.revision() == Some(id) {
            true => consent::during_the_rollout(spec, self.inventory),
            false => consent::before_the_revision(spec, self.inventory, id),
        };
        let of_stored_objects = if returns { Accepted::default() } else { accepted.clone() };
        review.findings.sort();
        review.problems.extend(consent::refusal(
            Reason::UnsafeCRDChange,
            &review.findings,
            &of_stored_objects,
            spec,
            id,
        ));
        review.problems.extend(consent::refusal(Reason::DataAtRisk, &risks, &accepted, spec, id));
        review.findings.extend(risks);
        Ok(())
    }

    async fn is_unchanged(&self, entry: &Entry) -> Result<bool> {
        // A rollout that is superseded may not have come to the object.
        let written = |old: &Entry| old.is_borrowed() || old.applied && (old.action().is_none() || old.seal.is_some());
        let as_before = |old: &Entry| old.digest() == entry.digest() && !old.is_kept() && written(old);
        // Whoever owns a borrowed CRD may have changed or deleted it.
        if !self.inventory.entry(&entry.id).is_some_and(as_before)
            || entry.is_borrowed() && entry.id.class() == Class::Crd
        {
            return Ok(false);
        }
        let engine = &self.installation.engine;
        if entry.is_borrowed() || entry.is_finished_job() {
            return Ok(true);
        }
        match engine.seen(entry).await {
            Err(problem) if crds::may_wait_for_controller(self, entry, &problem) => Ok(true),
            seen => Ok(seen?.is_some_and(|seen| engine.owner.owns(&seen))),
        }
    }

    async fn namespaces_of(&self, changed: &Changed<'_>) -> Result<BTreeMap<String, Option<Value>>> {
        let hooks = self.revision.hooks.iter().filter(|hook| hook.phases.iter().any(|phase| phase.is_of_rollout()));
        let objects = changed.iter().map(|(declared, _)| *declared).chain(hooks.map(|hook| &hook.object));
        let ids = objects.map(|declared| &declared.id);
        let names: BTreeSet<String> =
            ids.map(|id| if id.class() == Class::Namespace { &id.name } else { &id.namespace }.to_string()).collect();
        let (client, mut namespaces) = (self.installation.observer().await?, BTreeMap::new());
        for name in names.iter().filter(|name| !name.is_empty()) {
            let id = ObjectId::new("", "Namespace", "", name);
            let entry = Entry::new(id.clone(), &Resource::core("namespaces"));
            let is_missing = self.is_cleared(&id) && self.installation.engine.seen(&entry).await?.is_none();
            let live = if is_missing { None } else { client.get(&entry.path(), Detail::Full).await? };
            let lack = match &live {
                Some(live) if !live["metadata"]["deletionTimestamp"].is_null() => {
                    format!("{id} is terminating; the installation carries on once it is gone")
                }
                None if self.revision.get(&id).is_none() && !self.installation.assumed.creates(&id) => {
                    let is_watched = self.installation.spec().watch_namespaces.contains(name);
                    let other_way = if is_watched { "take it out of watchNamespaces" } else { "install into it" };
                    format!("the revision has objects in {id}, which does not exist; create it, or {other_way}")
                }
                _ => {
                    namespaces.insert(name.clone(), live);
                    continue;
                }
            };
            return Err(Problem::new(Reason::RequirementMissing, lack));
        }
        Ok(namespaces)
    }

    /// Returns the custom resources that no dry run can judge, because the revision changes their CRD.
    async fn check_objects(&self, objects: Changed<'p>, review: &mut Review) -> Vec<&'p Declared> {
        let own = review.steps.iter().filter(|step| step.id.class() == Class::Crd && step.action != StepAction::Keep);
        let assumed = self.installation.assumed.crds().map(|(action, crd)| (crd.name().to_owned(), action));
        let crd_steps = BTreeMap::from_iter(assumed.chain(own.map(|step| (step.id.name.to_string(), step.action))));
        let check = |(declared, entry): (&'p Declared, Entry)| {
            let crd_step = crd_steps.get(&entry.resource().to_string()).filter(|_| entry.id.class() == Class::Custom);
            ObjectCheck { preflight: self, declared, entry, crd_step: crd_step.copied(), memory: Default::default() }
        };
        let checks = Vec::from_iter(objects.into_iter().map(check));
        let unchecked = checks.iter().filter(|check| check.crd_step.is_some()).map(|check| check.declared).collect();
        for checked in concurrently(checks.into_iter().map(ObjectCheck::run).collect()).await {
            self.absorb(checked, review).await;
        }
        unchecked
    }

    async fn absorb(&self, checked: ObjectReport, review: &mut Review) {
        let ObjectReport { entry, step, findings, problem, conflict, has_stranger, unlisted, is_others, stake } =
            checked;
        // The revision can only go ahead once the first conflict has ended, so that one is enough to watch.
        if let Some(known) = conflict.filter(|_| review.problems.is_empty())
            && let Ok(client) = self.installation.observer().await
        {
            self.setting.tripwires.on_object(&client, entry.resource(), &entry.id, ownership_fingerprint, known);
        }
        review.contested.extend(has_stranger.then(|| entry.clone()));
        let action = entry.action().filter(|action| *action != StepAction::Keep && problem.is_none());
        self.stakes.lock().extend(action.map(|action| (entry.id.clone(), action, stake)));
        review.takes.extend(is_others.then(|| entry.id.clone()));
        review.entries.push(entry);
        review.steps.extend(step);
        review.findings.extend(findings);
        review.problems.extend(problem);
        review.unlisted |= unlisted;
    }

    async fn check_against_own_crds(&self, objects: Vec<&Declared>, own_crds: &OwnCrds) -> Result<Vec<Problem>> {
        let mut by_version: BTreeMap<(&str, &str, &str), Vec<&Declared>> = BTreeMap::new();
        for object in objects {
            by_version.entry((&object.id.group, &object.id.kind, &object.version)).or_default().push(object);
        }
        let (installation, mut problems) = (self.installation, Vec::new());
        for ((group, kind, version), objects) in by_version {
            if let Some(crd) = own_crds.get(&(group.into(), kind.into())) {
                let (identity, maker) = (&installation.engine.identity, installation.scratch_maker());
                problems.extend(data_check::validate_declared(identity, maker, Crd(crd), version, &objects).await?);
            }
        }
        Ok(problems)
    }

    /// Lists an object that the revision drops, with a step unless it is gone already.
    async fn plan_removal(&mut self, old: &Entry, review: &mut Review) -> Result<()> {
        let installation = self.installation;
        let (located, live) = match installation.engine.locate(Purpose::Observe, old).await {
            // The prune looks at it again, and lets it stay if it is data or another's.
            Err(problem) if crds::may_wait_for_controller(self, old, &problem) => {
                review.entries.push(Entry { standing: Standing::Dropped(Fate::Delete), seal: None, ..old.clone() });
                review.steps.push(PlannedStep::new(&old.id, StepAction::Delete, Some(crds::CHECKED_LATER.into())));
                return Ok(());
            }
            found => found?,
        };
        let mut removal = live.as_ref().map_or(Removal::Forget, |live| self.ties.removal(old, live));
        if let (Some(crd), Class::Crd, Removal::Delete) = (&live, old.id.class(), removal) {
            let goes_too = |id: &ObjectId, live: &Value| self.revision.get(id).is_none() && self.ties.deletes(id, live);
            let users = users::count(installation, old, Crd(crd), goes_too).await;
            if !users.is_ok_and(|users| users.count == 0) {
                removal = Removal::Keep;
            }
        }
        let (fate, note) = match removal {
            Removal::Forget => (Fate::Unplanned, None),
            Removal::Leave => {
                (Fate::DeleteIfLastOwner, Some("another installation owns it; it goes with its last owner"))
            }
            Removal::HandOver => (Fate::DeleteIfLastOwner, Some("it passes to another installation that declares it")),
            Removal::Release(why) => (Fate::Keep, Some(why)),
            Removal::Keep => (Fate::Keep, Some("it still has objects")),
            Removal::Delete => (Fate::Delete, None),
        };
        let stake = live.as_ref().filter(|_| removal == Removal::Delete).map(|live| Stake::of(&old.id, live));
        self.stakes.lock().extend(stake.map(|stake| (old.id.clone(), StepAction::Delete, stake)));
        let service = live.as_ref().filter(|_| old.id.class() == Class::Service);
        let frees = service.and_then(|service| self.addresses.note_dropped(service, removal));
        let standing = Standing::Dropped(if frees.is_some() { Fate::DeleteFirst } else { fate });
        let entry = Entry { standing, seal: None, ..located };
        // A CRD that an earlier revision dropped and kept is no news.
        if let Some(action) = entry.action().filter(|action| !old.has_fate(Fate::Kept) || *action != StepAction::Keep) {
            let note = frees.map(|address| format!("it goes first, to free {address}")).or(note.map(String::from));
            review.steps.push(PlannedStep::new(&old.id, action, note));
        }
        review.entries.push(entry);
        Ok(())
    }
}

/// An object's entry under a new revision, keeping what still holds of its old one.
fn next_entry(declared: &Declared, resource: &Resource, old: Option<&Entry>, is_traced: bool) -> Entry {
    let (id, class) = (&declared.id, declared.id.class());
    let same = old.filter(|old| old.digest() == Some(declared.digest) && !old.is_kept());
    // By content, so that no patch can smuggle rules into a role that Windlass writes in its own name.
    let is_shared_role = class == Class::Role && declared.digest == ContentDigest::of(&render::shared_role(&id.name));
    let injected_alike = old.filter(|old| old.injection == declared.injection);
    let kind = || same.and_then(|old| old.defines.clone()).unwrap_or_else(|| Crd(&declared.body()).kind().into());
    Entry {
        standing: match if class == Class::Crd { old } else { same } {
            Some(old) if old.is_borrowed() => Standing::Borrowed(declared.digest),
            _ => Standing::Settled(declared.digest),
        },
        is_held_back: same.is_some_and(|old| old.is_held_back),
        injection: declared.injection.clone(),
        seal: same.and_then(|old| old.seal),
        applied: old.is_some_and(|old| old.applied),
        done: same.is_some_and(|old| old.done),
        // A new revision tells which of the Secrets that it writes are data, but never where a CRD came from.
        untraced: match (class, &declared.injection) {
            (Class::Secret, None) => !is_traced,
            _ => old.is_some_and(|old| old.untraced),
        },
        made_up: same.and_then(|old| old.made_up.clone()),
        privileged: is_shared_role
            || class == Class::Role && same.is_some_and(|old| old.privileged)
            || may_be_privileged(id) && old.is_none_or(|old| old.privileged),
        aggregates: class == Class::Role && declared.body().get("aggregationRule").is_some(),
        ca_bundles: injected_alike.map(|old| old.ca_bundles.clone()).unwrap_or_default(),
        yielded: old.map(|old| old.yielded.clone()).unwrap_or_default(),
        defines: (class == Class::Crd).then(kind),
        ..Entry::new(id.clone(), resource)
    }
}
