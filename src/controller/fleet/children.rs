//! A fleet's installations: how each compares with what a release gives it, and writing it.
//!
//! They have no ownerReference: after a restore its stale UID would have every one of them uninstalled.

use crate::{
    api::{
        Approval, ControllerInstallation, FleetSpec, InstallationSpec, Outcome, PastRevision, Phase, Reason, names,
        ready_condition,
    },
    cluster::{Detail, Path, with_uid},
    context::{Context, Summary},
    fleet::{
        self, Member, Release,
        rollout::{Child, Given, Move, Suspension},
    },
    manifest::{Digest, Json},
    problem::{Problem, Result, clip},
    resources::Meta,
    store::FleetRecord,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

/// After this long, the command is taken to have been killed.
const UNDELETE_MAY_TAKE: SignedDuration = SignedDuration::from_mins(10);

/// By cluster, each with its name.
pub type Children = BTreeMap<String, (String, Arc<Summary>)>;

pub fn of(context: &Context, fleet: &str) -> Children {
    let labelled = context.installations.select(|summary| summary.fleet() == Some(fleet));
    labelled.into_iter().filter_map(|(name, summary)| Some((summary.spec.cluster.clone()?, (name, summary)))).collect()
}

/// The digests of children, by all that they are made from. A large template is then not hashed at each pass.
pub type Digests = HashMap<Digest, Result<Digest>>;

/// What one pass knows.
pub struct Family<'f> {
    pub context: &'f Context,
    pub name: &'f str,
    pub meta: &'f Meta,
    pub spec: &'f FleetSpec,
    pub record: &'f FleetRecord,
    pub target: Option<&'f Release>,
    /// The last good release, if that is another.
    pub good: Option<&'f Release>,
}

impl Family<'_> {
    /// Under the fleet's pin, a cluster returns to the very revision that it ran, so that nothing is rendered or waited for.
    fn way_back<'s>(&self, release: &Release, child: Option<&'s Summary>) -> Option<&'s String> {
        let child = child.filter(|_| self.spec.pin_release == release.id.to_string())?;
        let revision = child.meta.ran.get(&self.spec.pin_release)?;
        child.status.history.iter().any(|past| past.revision == *revision).then_some(revision)
    }

    fn spec_for(&self, release: &Release, member: &Member, child: Option<&Summary>) -> Result<InstallationSpec> {
        let mut spec = release.spec_for(self.name, member, child.and_then(release_name))?;
        if let Some(revision) = self.way_back(release, child) {
            spec.pin_revision.clone_from(revision);
            if spec.approval == Approval::Manual {
                spec.approved_revision.clone_from(revision);
            }
        }
        Ok(spec)
    }

    fn digest(
        &self,
        release: &Release,
        member: &Member,
        child: Option<&Summary>,
        known: &mut [Digests; 2],
    ) -> Result<Digest> {
        let own = (child.and_then(release_name), self.way_back(release, child));
        let key = Digest::of(&(release.id, &release.copies, member, &self.meta.labels, own));
        let make = || Ok(fleet::child(self.name, &self.meta.labels, &self.spec_for(release, member, child)?).1);
        let digest = known[0].remove(&key).unwrap_or_else(make);
        known[1].entry(key).or_insert(digest).clone()
    }

    /// Fails if the release gives the cluster no spec. `known` has the digests of the last pass, and those of this one.
    pub fn compare(&self, member: &Member, child: Option<&Summary>, known: &mut [Digests; 2]) -> Result<Given> {
        let given = child.and_then(|child| child.meta.template);
        if child.is_some_and(|child| child.release().is_none()) {
            let (template, overrides) = self
                .target
                .map_or((&self.spec.template, &self.spec.overrides), |target| (&target.template, &target.overrides));
            let unbound = fleet::child(self.name, &self.meta.labels, &fleet::fitted(template, overrides, member)?).1;
            return Ok(if given == Some(unbound) { Given::Unbound } else { Given::Other });
        }
        let Some(target) = self.target else { return Ok(Given::Other) };
        if given == Some(self.digest(target, member, child, known)?) {
            return Ok(Given::Current);
        }
        let is_good =
            self.good.is_some_and(|good| given.is_some() && self.digest(good, member, child, known).ok() == given);
        Ok(if is_good { Given::Good } else { Given::Other })
    }

    /// For one that leaves, only what its uninstall reads counts.
    pub fn compare_leaver(&self, child: &Summary) -> Given {
        if departure(&child.spec, child) == departure(&self.spec.template, child) {
            Given::Current
        } else {
            Given::Other
        }
    }

    pub fn describe(&self, name: &str, summary: &Summary, spec: Given) -> Child {
        let (status, ready) = (&summary.status, ready_condition(&summary.status.conditions));
        let given_pin =
            self.target.map(|target| self.way_back(target, Some(summary)).unwrap_or(&target.template.pin_revision));
        let has_own_pin = !summary.spec.pin_revision.is_empty() && Some(&summary.spec.pin_revision) != given_pin;
        let is_outrun =
            self.spec.pin_release.is_empty() && status.pin.as_ref().is_some_and(|pin| pin.holds_back_change);
        let cause = status.advice.as_ref().map(|advice| &advice.cause).or(ready.map(|ready| &ready.message));
        let good_revision = self.good.and_then(|good| summary.meta.ran.get(&good.id.to_string()));
        Child {
            name: name.into(),
            suspension: match (summary.spec.suspend, summary.meta.suspended_with_fleet) {
                (false, _) => Suspension::None,
                (true, false) => Suspension::Own,
                (true, true) => Suspension::WithFleet,
            },
            spec,
            deleting: summary.meta.deleting,
            phase: summary.phase(),
            resuming: summary.phase().is_none() && status.phase == Some(Phase::Suspended),
            held_back: has_own_pin || is_outrun && summary.phase().is_some(),
            unreachable: summary.phase().is_some() && summary.reason() == Some(&Reason::ClusterUnreachable.to_string()),
            awaits_window: summary.awaits_window(),
            installed: status.revision.is_some(),
            untouched: status.history.first().is_none_or(|newest| Some(&newest.revision) == good_revision),
            ready_since: ready.filter(|ready| ready.status == "True").map(|ready| ready.last_transition_time.0),
            message: cause.map(|cause| clip(cause, 500)).unwrap_or_default(),
        }
    }

    pub async fn carry_out(&self, step: Move, member: &Member, child: Option<&(String, Arc<Summary>)>) -> Result<()> {
        let client = &self.context.client;
        let name = child.map_or_else(|| name_for(self.context, self.name, &member.name), |(name, _)| name.clone());
        let (path, child) = (Path::own::<ControllerInstallation>(&name), child.map(|(_, summary)| &**summary));
        let failed = |error| Problem::from(error).about(format_args!("installation {name}"));
        let release = if step == Move::Retreat { self.good } else { self.target };
        let written = match (step, child, release) {
            (Move::Delete, Some(child), _) => {
                return client.delete(&path, with_uid(&child.meta.uid)).await.map(drop).map_err(failed);
            }
            (Move::Suspend | Move::Resume, ..) => {
                let set = (step == Move::Suspend).then_some(true);
                let annotations = json!({names::SUSPENDED_WITH_FLEET: set.map(|_| self.name)});
                let patch = json!({"metadata": {"annotations": annotations}, "spec": {"suspend": set}});
                client.merge(&path, patch, Detail::Full).await
            }
            (Move::Brief, Some(child), _) => {
                client.merge(&path, departure(&self.spec.template, child), Detail::Full).await
            }
            (_, Some(_), Some(release)) => {
                client.overwrite(&path, self.body(release, &name, member, child)?, Detail::Full).await
            }
            // Made from the template, it would lack its pin and whatever else it had.
            (_, None, _) if self.is_being_undeleted(&name) => {
                return Err(Problem::progressing(format!("`windlass undelete` is bringing {name} back")));
            }
            (_, None, Some(release)) => {
                client.apply(&path, self.body(release, &name, member, None)?, None, Detail::Full).await
            }
            (.., None) => return Ok(()),
        };
        // Recorded at once, so that the next pass counts it among those under way.
        self.context.installations.learn(&name, Summary::of(written.map_err(failed)?));
        Ok(())
    }

    fn body(&self, release: &Release, name: &str, member: &Member, child: Option<&Summary>) -> Result<Value> {
        let mut body = fleet::child(self.name, &self.meta.labels, &self.spec_for(release, member, child)?).0;
        body.put(&["metadata", "name"], name);
        if let Some(child) = child {
            body.put(&["metadata", "uid"], child.meta.uid.clone());
            body.put(&["metadata", "annotations", names::RAN], json!(self.ran(child)).to_string());
            if child.meta.has_own_policy {
                body["spec"]["deletionPolicy"] = json!(child.spec.deletion_policy);
            }
        }
        Ok(body)
    }

    /// The revision that it ran under each stored release, with the one that it is about to leave.
    fn ran(&self, child: &Summary) -> BTreeMap<String, String> {
        let mut ran = child.meta.ran.clone();
        let is_of_this_release = |past: &&PastRevision| match child.phase() {
            Some(Phase::Ready | Phase::Degraded) => true,
            // It may have been given releases that it never began.
            Some(Phase::Suspended) => !ran.values().any(|revision| *revision == past.revision),
            _ => false,
        };
        let running = child
            .status
            .history
            .first()
            .filter(|past| past.outcome == Outcome::Applied && child.spec.pin_revision.is_empty());
        let running = running.filter(is_of_this_release);
        ran.extend(child.release().zip(running).map(|(release, past)| (release.id.clone(), past.revision.clone())));
        ran.retain(|release, _| self.record.history.iter().any(|past| past.id.to_string() == *release));
        ran
    }

    fn is_being_undeleted(&self, name: &str) -> bool {
        let reprieve = self.context.store.inventory(name).ok().and_then(|inventory| inventory.reprieve.clone());
        reprieve.is_some_and(|reprieve| Timestamp::now().duration_since(reprieve.since) < UNDELETE_MAY_TAKE)
    }
}

pub fn release_name(child: &Summary) -> Option<&str> {
    child.spec.helm()?.release_name.as_deref()
}

pub fn name_for(context: &Context, fleet: &str, cluster: &str) -> String {
    let plain = names::fit(&format!("{fleet}-{cluster}"));
    // Fleet a-b on cluster c, and fleet a on cluster b-c, would share a name.
    if context.installations.get(&plain).is_some() { names::fit(&format!("{fleet}/{cluster}")) } else { plain }
}

/// The part of a spec that the uninstall of `child` reads, as a merge patch.
fn departure(spec: &InstallationSpec, child: &Summary) -> Value {
    let policy = if child.meta.has_own_policy { child.spec.deletion_policy } else { spec.deletion_policy };
    json!({"spec": {"deletionPolicy": policy, "disposableCRDs": spec.disposable_crds}})
}
