//! What Windlass remembers of an installation. This is a stored format: add fields, or add a migration.

mod certificates;
mod current;
mod held;
mod past;

pub use certificates::*;
pub use current::*;
pub use held::*;
pub use past::*;

use super::{CheckRun, CheckStage, HookFailure, HookRun, ReadySet};
use crate::{
    api::{DeletionPolicy, Reason, Requirement},
    apply::{Direction, Entry},
    manifest::{ChartRelease, Class, Digest, HookPhase, Moment, Need, ObjectId, Package, Prefix, RevisionId},
    olm::format,
    problem::{Problem, Result},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inventory {
    /// The resourceVersion that this was read at; 0 if it was never stored.
    #[serde(skip)]
    pub version: u64,
    /// From an annotation of the inventory's Secret.
    #[serde(skip)]
    pub undeletion: Option<Box<Undeletion>>,
    /// The last request to try again that has been acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried: Option<String>,
    /// The member that the objects are on.
    pub cluster: Option<String>,
    /// The UID of that cluster's `kube-system`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<String>,
    pub continuity: Continuity,
    /// The objects that carry this installation's `wants` annotation, each with the digest in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub announced: Vec<Entry>,
    /// The revision that repair restores, from its first write on.
    pub current: Option<Current>,
    /// The last revision that was applied in full.
    pub last_applied: Option<RevisionId>,
    /// Newest first, starting with the current one.
    pub history: Vec<Past>,
    /// The highest `.Release.Revision` that has begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub highest_number: Option<u32>,
    pub resolved: Option<Resolved>,
    pub waiting: Waiting,
    pub abandoned: Option<Abandoned>,
    /// The revision that has used up the `forceRevision` in the spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forced: Option<RevisionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_path: Option<Box<ApprovedPath>>,
    /// What was Ready before an upgrade that has been gone back from. It may have been harmed for good.
    #[serde(skip_serializing_if = "ReadySet::is_empty")]
    pub once_ready: ReadySet,
    /// The step of an uninstall that has had its snapshot, or has gone ahead without, and when.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshotted: Option<(Digest, Timestamp)>,
    pub certificates: Option<Certificates>,
    /// The current revision's hooks: those of its rollout until that is complete, and its delete hooks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hook_runs: Vec<HookRun>,
    /// The objects that hooks may have left, which go with the installation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hook_objects: Vec<Entry>,
    /// The hooks whose objects the installer before Windlass may have left. A hook may replace these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub adopted_hooks: Vec<ObjectId>,
    /// The values that the current revision has from Secrets, so that they stay hidden after a restart.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// Those of the revisions before, until the current one is complete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_secrets: Vec<String>,
    /// In the order of their ids.
    pub entries: Vec<Entry>,
}

/// `windlass undelete` is making the installation anew. Its uninstall stands still, and it keeps its hold on others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undeletion {
    /// That of the installation which is being deleted.
    pub uid: String,
    pub requires: Vec<Requirement>,
    pub since: Timestamp,
}

/// Whether the history tells what is in the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Continuity {
    #[default]
    Intact,
    /// An uninstall has begun to take the current revision apart.
    Dismantled,
    /// It is from another cluster, from before an uninstall or from status, and no revision has been applied since.
    StartsOver,
    /// It is from a backup, and the cluster has moved past it. An approval from that backup is void.
    Outrun { void_approval: Option<Prefix> },
}

impl Inventory {
    pub fn rollout(&self) -> Option<&Rollout> {
        self.current.as_ref()?.rollout.as_deref()
    }

    /// When the complete revision has a made-up certificate to renew.
    pub fn renew_at(&self) -> Option<Timestamp> {
        self.current.as_ref().filter(|_| self.is_complete())?.renew_at
    }

    pub fn is_dismantled(&self) -> bool {
        self.continuity == Continuity::Dismantled
    }

    /// The current revision, while its rollout is under way.
    pub fn unfinished(&self) -> Option<&Current> {
        self.current.as_ref().filter(|current| current.rollout.is_some())
    }

    pub fn direction(&self) -> Direction {
        self.unfinished().map_or(Direction::Forward, |current| current.direction)
    }

    /// How long an unfinished rollout has until its timeout.
    pub fn time_left(&self, timeout: Duration, now: Timestamp) -> Option<Duration> {
        self.unfinished().map(|current| timeout.saturating_sub(current.age(now)))
    }

    pub fn is_overdue(&self, timeout: Duration, now: Timestamp) -> bool {
        self.time_left(timeout, now).is_some_and(|left| left.is_zero())
    }

    pub fn entry(&self, id: &ObjectId) -> Option<&Entry> {
        self.entries.binary_search_by(|entry| entry.id.cmp(id)).ok().map(|index| &self.entries[index])
    }

    /// The CRD of a custom resource, if that is the installation's too.
    pub fn crd_of(&self, entry: &Entry) -> Option<&Entry> {
        (entry.id.class() == Class::Custom).then(|| self.entry(&ObjectId::crd(&entry.resource().to_string())))?
    }

    pub fn declared(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.digest().is_some())
    }

    pub fn revision(&self) -> Option<RevisionId> {
        self.current.as_ref().map(|current| current.revision)
    }

    pub fn is_complete(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.rollout.is_none())
    }

    pub fn package(&self) -> Option<&Package> {
        self.current.as_ref()?.package.as_ref()
    }

    /// The properties of the bundle that it runs.
    pub fn properties(&self) -> Option<Vec<serde_json::Value>> {
        Some(format::stored_properties(self.package()?, &self.current.as_ref()?.properties))
    }

    /// Whether it is the installation of this very Windlass.
    pub fn is_windlass_itself(&self) -> bool {
        self.cluster.is_none() && self.entry(&ObjectId::crd("controllerinstallations.windlass.dev")).is_some()
    }

    /// The policy that an uninstall follows. Windlass could not finish its own, and `Cascade` would delete every other
    /// installation.
    pub fn deletion_policy(&self, asked: DeletionPolicy) -> DeletionPolicy {
        if self.is_windlass_itself() { DeletionPolicy::Orphan } else { asked }
    }

    pub fn lacks_properties(&self) -> bool {
        self.current.as_ref().is_some_and(|current| current.package.is_some() && current.properties.is_empty())
    }

    pub fn chart_release(&self) -> Option<&ChartRelease> {
        self.current.as_ref()?.chart.as_deref()
    }

    /// The version of the chart that was last applied in full. The history may have `spec.version` in its place.
    pub fn applied_chart_version(&self) -> Option<&str> {
        let current = &self.chart_release()?.version;
        let Some(rollout) = self.rollout().filter(|_| self.last_applied != self.revision()) else {
            return Some(current);
        };
        rollout.applied_chart.as_deref().or(self.applied()?.version.as_deref())
    }

    /// The last `.Release.Revision` that has been used, as far as the history tells if that was not stored.
    pub fn release_number(&self) -> u32 {
        self.highest_number.unwrap_or_default().max(self.history.len() as u32)
    }

    /// The charts of the current revision, and of the last that was applied in full.
    pub fn archives(&self) -> impl Iterator<Item = &Pin> {
        self.history.first().into_iter().chain(self.applied()).filter_map(|past| past.archive.as_deref())
    }

    pub fn needs(&self) -> &[Need] {
        self.current.as_ref().map_or(&[], |current| &current.needs)
    }

    /// The revisions, and the copies of sources, that must stay stored.
    pub fn stored_revisions(&self) -> Vec<RevisionId> {
        let pins = self.resolved.iter().flat_map(|resolved| &resolved.sources).chain(self.archives());
        let copies = pins.filter_map(|pin| pin.copy);
        self.history.iter().map(|past| past.revision).chain(self.waiting.stored).chain(copies).collect()
    }

    /// All values from Secrets that the objects may hold.
    pub fn all_secrets(&self) -> impl Iterator<Item = &String> {
        self.resolved.iter().flat_map(|resolved| &resolved.secrets).chain(&self.secrets).chain(&self.former_secrets)
    }

    pub fn hook_run(&self, moment: Moment) -> Option<&HookRun> {
        self.hook_runs.iter().find(|run| run.phase.moment() == moment)
    }

    /// The phase of the hooks that follow the rollout, until they start.
    pub fn post_hooks_due(&self) -> Option<HookPhase> {
        self.hook_run(Moment::AfterRollout).filter(|run| run.started.is_none()).map(|run| run.phase)
    }

    pub fn check_run(&self) -> Option<&CheckRun> {
        self.rollout()?.checks.as_ref()
    }

    /// The users' resources that have yet to be seen Ready after an upgrade.
    pub fn unconfirmed(&self) -> &ReadySet {
        self.check_run().filter(|run| run.stage < CheckStage::Jobs).map_or(&self.once_ready, |run| &run.ready)
    }

    pub fn check_run_mut(&mut self) -> Option<&mut CheckRun> {
        self.current.as_mut()?.rollout.as_mut()?.checks.as_mut()
    }

    /// The hook or the check at which the rollout stands.
    pub fn rollout_failure(&self) -> Option<(Reason, &HookFailure)> {
        let mut runs = self.hook_runs.iter().filter(|run| run.phase.is_of_rollout());
        let of_hook = runs.find_map(|run| Some((run.phase.failure_reason(), run.final_failure()?)));
        of_hook.or_else(|| self.check_run().and_then(|run| Some((run.reason(), run.failure.as_ref()?))))
    }

    /// The phase of the rollout whose hooks are running. A check changes nothing, so nothing waits for its Job.
    pub fn hooks_under_way(&self) -> Option<Moment> {
        let moments = [Moment::BeforeRollout, Moment::AfterRollout];
        moments.into_iter().find(|moment| self.hook_run(*moment).is_some_and(HookRun::is_under_way))
    }

    /// Whether the rollout has yet to get past its first hooks.
    pub fn awaits_first_hooks(&self) -> bool {
        self.hook_run(Moment::BeforeRollout).is_some_and(|run| !run.has_succeeded())
    }

    /// Whether anything has been written but what comes before the first hooks.
    pub fn has_objects(&self) -> bool {
        self.entries.iter().any(Entry::is_past_first_hooks)
    }

    /// Whether some revision has been applied in full on this cluster.
    pub fn has_run(&self) -> bool {
        self.current.is_some() && self.applied().is_some() && self.continuity != Continuity::StartsOver
    }

    /// Whether a revision before the current one has been applied in full.
    pub fn follows_applied(&self) -> bool {
        self.history.iter().skip(1).any(|past| past.was_applied)
    }

    /// The revision that `pinRevision` names, if it is set.
    pub fn pinned(&self, typed: &str) -> Option<Result<RevisionId>> {
        let found = typed.parse::<Prefix>().ok()?.among(self.history.iter().map(|past| past.revision));
        Some(
            found
                .ok_or_else(|| Problem::unavailable(format!("revision {typed} is not stored; see `windlass history`"))),
        )
    }

    /// The last revision that was applied in full.
    pub fn applied(&self) -> Option<&Past> {
        self.history.iter().find(|past| Some(past.revision) == self.last_applied)
    }
}
