//! A fleet's installations: how each compares with what a release gives it, and what to write to it.
//!
//! They have no ownerReference: after a restore its stale UID would have every one of them uninstalled.

use super::{
    FleetMember, Release, Releases,
    clusters::{Child, ChildSpec, ClusterState, Suspension},
    releases::{release, shared_values::Place},
    rollout::Move,
    waves,
};
use crate::{
    api::{Approval, FleetSpec, InstallationSpec, Outcome, PastRevision, Phase, Reason, names, ready_condition},
    context::{Context, Summary, View},
    install::resolve::versions::path::Upgrade,
    manifest::{Digest, Json},
    problem::{Problem, Result, clip},
    resources::Meta,
    runtime::subscriptions::{Topic, Trigger},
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

/// Of two on one cluster, the one that has begun counts.
pub fn of(context: &Context, fleet: &str) -> Children {
    let mut labelled = context.installations.select(|summary| summary.fleet() == Some(fleet));
    labelled.sort_by_cached_key(|(name, _)| has_begun(context, name));
    labelled.into_iter().filter_map(|(name, summary)| Some((summary.spec.cluster.clone()?, (name, summary)))).collect()
}

pub fn has_begun(context: &Context, name: &str) -> bool {
    context.store.inventory(name).is_ok_and(|known| known.current.is_some())
}

/// The digests of children, by all that they are made from: those of the last pass, and those of this one. A large template is
/// then not hashed at each pass.
pub type Digests = [HashMap<Digest, Result<Given>>; 2];

/// What a release gives one cluster.
#[derive(Clone)]
pub struct Given {
    digest: Digest,
    /// The values that are its own.
    uncopied: Vec<Place>,
}

/// A request that changes the installation of this name.
pub type ChildWrite = (String, ChildRequest);

pub enum ChildRequest {
    Create(Value),
    Apply(Value),
    Merge(Value),
    Patch(Value),
    /// If it has this UID.
    Delete(String),
}

/// A fleet, as one pass knows it.
pub struct Parent<'f> {
    pub context: &'f Arc<Context>,
    pub trigger: &'f Arc<Trigger>,
    pub name: &'f str,
    pub meta: &'f Meta,
    pub spec: &'f FleetSpec,
    pub record: &'f FleetRecord,
    pub releases: Releases,
    pub children: Children,
}

/// Under the fleet's pin, a cluster returns to the very revision that it ran, so that nothing is rendered or waited for.
fn way_back<'s>(fleet: &FleetSpec, release: &Release, child: Option<&'s Summary>) -> Option<&'s String> {
    let child = child.filter(|_| release.id.is_named_by(&fleet.pin_release))?;
    let revision = child.meta.ran.get(&release.id.to_string())?;
    child.status.history.iter().any(|past| past.revision == *revision).then_some(revision)
}

/// The spec that a fleet gives a member's installation for a release. `child` is the one that is there.
pub fn spec_for(
    (name, fleet): (&str, &FleetSpec),
    release: &Release,
    member: &FleetMember,
    child: Option<&Summary>,
) -> Result<InstallationSpec> {
    let mut spec = release.spec_for(name, member, child.and_then(release_name))?;
    if let Some(revision) = way_back(fleet, release, child) {
        spec.pin_revision.clone_from(revision);
        if spec.approval == Approval::Manual {
            spec.approved_revision.clone_from(revision);
        }
    }
    Ok(spec)
}

impl Parent<'_> {
    fn child(&self, member: &FleetMember) -> Option<&Summary> {
        self.children.get(&member.name).map(|(_, summary)| &**summary)
    }

    fn spec_for(&self, release: &Release, member: &FleetMember) -> Result<InstallationSpec> {
        spec_for((self.name, self.spec), release, member, self.child(member))
    }

    fn given(&self, release: &Release, member: &FleetMember, known: &mut Digests) -> Result<Given> {
        let child = self.child(member);
        let own = (child.and_then(release_name), way_back(self.spec, release, child));
        let key = Digest::of(&(release.id, &release.copies, member, &self.meta.labels, own));
        let make = || {
            let spec = self.spec_for(release, member)?;
            Ok(Given {
                digest: super::child(self.name, &self.meta.labels, &spec).1,
                uncopied: release::uncopied(&spec),
            })
        };
        let digest = known[0].remove(&key).unwrap_or_else(make);
        known[1].entry(key).or_insert(digest).clone()
    }

    /// Each cluster that is placed or has an installation, by name.
    pub async fn clusters(&self, placed: &[FleetMember], known: &mut Digests) -> Vec<ClusterState> {
        *known = [std::mem::take(&mut known[1]), HashMap::new()];
        let mut clusters = BTreeMap::new();
        for member in placed {
            let child = self.children.get(&member.name);
            let given = match child {
                Some((_, summary)) if summary.meta.deleting => Ok(self.compare_leaver(summary)),
                _ => self.compare(member, known).await,
            };
            let one = ClusterState {
                cluster: member.name.clone(),
                placed: true,
                dismissed: false,
                wave: waves::index_of(self.spec, member),
                spec_error: given.as_ref().err().map(ToString::to_string),
                other_fleet: None,
                child: child.map(|(name, summary)| self.describe(name, summary, given.unwrap_or(ChildSpec::Other))),
            };
            clusters.insert(&member.name, one);
        }
        for (cluster, (name, summary)) in &self.children {
            if !clusters.contains_key(cluster) {
                let child = Some(self.describe(name, summary, self.compare_leaver(summary)));
                let dismissed = self.meta.deleting || self.record.named.contains(cluster);
                clusters.insert(
                    cluster,
                    ClusterState { cluster: cluster.clone(), dismissed, child, ..ClusterState::default() },
                );
            }
        }
        clusters.into_values().collect()
    }

    /// Fails if the release gives the cluster no spec, or one whose values are missing.
    async fn compare(&self, member: &FleetMember, known: &mut Digests) -> Result<ChildSpec> {
        let given = self.child(member).and_then(|child| child.meta.template);
        let Some(target) = &self.releases.target else { return Ok(ChildSpec::Other) };
        let Given { digest, uncopied } = self.given(target, member, known)?;
        // Only the installation reads them, so only it can tell that a key is missing.
        let is_lacking = |child: &&Summary| {
            child.phase().is_some() && child.reason() == Some(&Reason::SourceUnavailable.to_string())
        };
        if let Some(child) =
            self.child(member).filter(is_lacking).filter(|_| given == Some(digest) && !uncopied.is_empty())
        {
            return Err(Problem::invalid(child.status.advice.as_ref().map_or("", |advice| &advice.cause)));
        }
        // One that returns to a stored revision reads no values.
        for Place { kind, name, .. } in
            uncopied.into_iter().filter(|_| way_back(self.spec, target, self.child(member)).is_none())
        {
            if View::new(self.context.clone(), self.trigger.clone()).version(kind, &name).await?.is_none() {
                let namespace = &self.context.settings.namespace;
                return Err(Problem::invalid(format!(
                    "its values need {kind} {name}; create that in namespace {namespace}"
                )));
            }
        }
        if given == Some(digest) {
            return Ok(ChildSpec::Current);
        }
        let good = self.releases.good.as_ref().filter(|_| given.is_some());
        let is_good = good.is_some_and(|good| self.given(good, member, known).ok().map(|good| good.digest) == given);
        Ok(if is_good { ChildSpec::LastGood } else { ChildSpec::Other })
    }

    /// For one that leaves, only what its uninstall reads counts.
    fn compare_leaver(&self, child: &Summary) -> ChildSpec {
        let is_current = departure(&child.spec, child) == departure(&self.spec.template, child);
        if is_current { ChildSpec::Current } else { ChildSpec::Other }
    }

    fn describe(&self, name: &str, summary: &Summary, spec: ChildSpec) -> Child {
        let (status, ready) = (&summary.status, ready_condition(&summary.status.conditions));
        let (target, good) = (self.releases.target.as_deref(), self.releases.good.as_deref());
        let given_pin =
            target.map(|target| way_back(self.spec, target, Some(summary)).unwrap_or(&target.template.pin_revision));
        let has_own_pin = !summary.spec.pin_revision.is_empty() && Some(&summary.spec.pin_revision) != given_pin;
        let is_outrun =
            self.spec.pin_release.is_empty() && status.pin.as_ref().is_some_and(|pin| pin.holds_back_change);
        let cause = status.advice.as_ref().map(|advice| &advice.cause).or(ready.map(|ready| &ready.message));
        let good_revision = good.and_then(|good| summary.meta.ran.get(&good.id.to_string()));
        // Status tells of a revision only after its first writes.
        let begun =
            self.context.store.inventory(name).ok().and_then(|inventory| inventory.revision()).map(String::from);
        let begun = begun.or_else(|| status.history.first().map(|newest| newest.revision.clone()));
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
            silent: self.is_silent(summary, spec),
            awaits_window: summary.awaits_window(),
            installed: status.revision.is_some(),
            untouched: begun.is_none_or(|begun| Some(&begun) == good_revision),
            stop: self.stop(name, summary),
            ready_since: ready.filter(|ready| ready.status == "True").map(|ready| ready.last_transition_time.0),
            message: cause.map(|cause| clip(cause, 500)).unwrap_or_default(),
        }
    }

    /// One that is Ready on the release takes no place, so its silence does not matter.
    fn is_silent(&self, child: &Summary, spec: ChildSpec) -> bool {
        let is_done = spec == ChildSpec::Current && child.phase() == Some(Phase::Ready);
        let Some(member) = child.spec.cluster.as_ref().filter(|_| !is_done) else { return false };
        for topic in [Topic::Trouble(member.clone()), Topic::Member(member.clone())] {
            self.context.subscriptions.subscribe(topic, self.trigger);
        }
        let is_connecting = self.context.is_connecting(Some(member));
        self.context.cluster(Some(member)).map_or(!is_connecting, |cluster| cluster.is_silent())
    }

    fn stop(&self, name: &str, child: &Summary) -> Option<String> {
        let helm = child.spec.helm().filter(|helm| helm.has_stops() && child.spec.pin_revision.is_empty())?;
        let inventory = self.context.store.inventory(name).ok()?;
        let begun = &inventory.chart_release()?.version;
        // Only the release's own stops are sure to give the same revision again.
        (helm.through.contains(begun) && Upgrade::of(helm, begun, &helm.version).is_some()).then(|| begun.clone())
    }

    /// Without its digest it counts as one that lacks the release.
    fn pause(&self, name: &str, child: &Summary) -> Value {
        let place = child.spec.sources.iter().position(|source| source.helm.is_some()).unwrap_or_default();
        let mut operations = vec![
            json!({"op": "replace", "path": format!("/spec/sources/{place}/helm/version"), "value": self.stop(name, child)}),
            json!({"op": "add", "path": format!("/metadata/annotations/{}", names::DIGEST.replace('/', "~1")), "value": ""}),
        ];
        operations.extend(child.spec.version.as_ref().map(|_| json!({"op": "remove", "path": "/spec/version"})));
        operations.into()
    }

    pub fn write_for(&self, step: Move, member: &FleetMember) -> Result<ChildWrite> {
        let name = name_for(self.context, self.name, &member.name, &self.children);
        let request = match (step, self.child(member)) {
            (Move::Delete, Some(child)) => ChildRequest::Delete(child.meta.uid.clone()),
            (Move::Suspend | Move::Resume, _) => {
                let set = (step == Move::Suspend).then_some(true);
                let annotations = json!({names::SUSPENDED_WITH_FLEET: set.map(|_| self.name)});
                ChildRequest::Merge(json!({"metadata": {"annotations": annotations}, "spec": {"suspend": set}}))
            }
            (Move::SetDeletionPolicy, Some(child)) => ChildRequest::Merge(departure(&self.spec.template, child)),
            (Move::Pause, Some(child)) => ChildRequest::Patch(self.pause(&name, child)),
            (_, Some(_)) => ChildRequest::Apply(self.body(step, &name, member)?),
            // Made from the template, it would lack its pin and whatever else it had.
            (_, None) if self.is_being_undeleted(&name) => {
                return Err(Problem::progressing(format!("`windlass undelete` is bringing {name} back")));
            }
            (_, None) => ChildRequest::Create(self.body(step, &name, member)?),
        };
        Ok((name, request))
    }

    fn body(&self, step: Move, name: &str, member: &FleetMember) -> Result<Value> {
        let release = if step == Move::Revert { &self.releases.good } else { &self.releases.target };
        let release = release.as_ref().ok_or_else(|| Problem::progressing("it has no release yet"))?;
        let mut body = super::child(self.name, &self.meta.labels, &self.spec_for(release, member)?).0;
        body.put(&["metadata", "name"], name);
        if let Some(child) = self.child(member) {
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
        let newest = child
            .status
            .history
            .first()
            .filter(|_| child.spec.pin_revision.is_empty() && child.meta.template.is_some());
        let running = newest.filter(|past| past.outcome == Outcome::Applied).filter(is_of_this_release);
        ran.extend(child.release().zip(running).map(|(release, past)| (release.id.clone(), past.revision.clone())));
        ran.retain(|release, _| self.record.history.iter().any(|past| past.id.to_string() == *release));
        ran
    }

    fn is_being_undeleted(&self, name: &str) -> bool {
        let undeletion = self.context.store.inventory(name).ok().and_then(|inventory| inventory.undeletion.clone());
        undeletion.is_some_and(|undeletion| Timestamp::now().duration_since(undeletion.since) < UNDELETE_MAY_TAKE)
    }
}

pub fn release_name(child: &Summary) -> Option<&str> {
    child.spec.helm()?.release_name.as_deref()
}

/// The name of the cluster's installation, or the one that it is to get.
pub fn name_for(context: &Context, fleet: &str, cluster: &str, children: &Children) -> String {
    if let Some((name, _)) = children.get(cluster) {
        return name.clone();
    }
    let plain = names::fit(&format!("{fleet}-{cluster}"));
    // Fleet a-b on cluster c, and fleet a on cluster b-c, would share a name.
    if context.installations.get(&plain).is_some() { names::fit(&format!("{fleet}/{cluster}")) } else { plain }
}

/// The part of a spec that the uninstall of `child` reads, as a merge patch.
fn departure(spec: &InstallationSpec, child: &Summary) -> Value {
    let policy = if child.meta.has_own_policy { child.spec.deletion_policy } else { spec.deletion_policy };
    json!({"spec": {"deletionPolicy": policy, "disposableCRDs": spec.disposable_crds, "claims": spec.claims}})
}
