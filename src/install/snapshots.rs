//! Which steps a snapshot comes before, and what happens when it cannot be had.

use super::{
    claims,
    installation::Installation,
    plan::{PlannedSnapshot, Review},
};
use crate::{
    api::{EventReason, PlanSnapshot, Reason, StepAction},
    apply::Entry,
    crd::{data_check::has_errors, scratch::PLAN_ACTOR},
    manifest::{Class, Digest, ObjectId, RevisionId},
    problem::{Problem, Result},
    runtime::jobs::Activity,
    snapshot::{
        Cause, Draft, Failure, Gap, Header, Holdings, Room, Snapshot,
        shelf::{Listing, Shelf, Stored},
    },
    store::Inventory,
};
use jiff::{SignedDuration, Timestamp};

/// For how long a snapshot in a file stands in for one that the cluster cannot hold.
const FILE_COUNTS_FOR: SignedDuration = SignedDuration::from_hours(24);

/// A step that is held up after its snapshot takes another once that is this old.
const RECENT: SignedDuration = SignedDuration::from_mins(10);

pub fn is_recent(time: Timestamp) -> bool {
    Timestamp::now().duration_since(time) < RECENT
}

/// A snapshot that is due.
pub struct Due {
    installation: Installation,
    /// The objects whose data it holds.
    pub entries: Vec<Entry>,
    pub header: Header,
    /// The step erases data, and so waits if there is no snapshot. Any other goes ahead without.
    pub erases: bool,
    /// The CRDs whose objects the step deletes, in whatever namespace.
    pub emptied: Vec<String>,
    /// The step may have erased something already, so its first snapshot is the best however old it is.
    is_under_way: bool,
}

impl Due {
    /// `step` tells the step from any other of this installation.
    pub fn new(installation: &Installation, inventory: &Inventory, cause: Cause, step: Option<Digest>) -> Self {
        let version = inventory.applied().and_then(|past| past.version.clone());
        let step = step.map(|step| Digest::of(&(&installation.summary.meta.uid, step)));
        Self {
            installation: installation.clone(),
            entries: inventory.entries.iter().chain(&inventory.hook_objects).cloned().collect(),
            header: Header::new(&installation.name, cause, version, step),
            erases: false,
            emptied: Vec::new(),
            is_under_way: false,
        }
    }

    /// For a revision that changes or drops a CRD, or whose findings have been accepted. A new operator may change a claimed CRD.
    pub fn before_revision(
        installation: &Installation,
        inventory: &Inventory,
        id: RevisionId,
        review: &Review,
    ) -> Option<Self> {
        let erases = has_errors(&review.findings);
        // Others run this very content, so the installation only adds its label.
        let only_joins = |id: &ObjectId| {
            let declared = review.entries.iter().find(|entry| entry.id == *id).and_then(Entry::digest);
            let live = installation.engine.cluster.crds.get(&id.name).filter(|_| id.class() == Class::Crd);
            inventory.entry(id).is_none() && live.is_some_and(|live| !live.owners.is_empty() && live.digest == declared)
        };
        let alters = |class| {
            review
                .steps
                .iter()
                .any(|step| step.id.class() == class && step.action != StepAction::Create && !only_joins(&step.id))
        };
        if !(erases || alters(Class::Crd) || alters(Class::Workload) && !installation.spec().claims.is_empty()) {
            return None;
        }
        let ran_before = inventory.history.iter().any(|past| past.revision == id && past.was_applied);
        let step = Digest::of(&(id, inventory.history.first().map(|past| past.started), erases));
        let mut due = Self::new(
            installation,
            inventory,
            if ran_before && !erases { Cause::Rollback } else { Cause::Upgrade },
            Some(step),
        );
        let is_new =
            |entry: &&Entry| inventory.entry(&entry.id).is_none() && entry.action() != Some(StepAction::Create);
        due.entries.extend(review.entries.iter().filter(is_new).cloned());
        Some(Self { erases, ..due })
    }

    /// For a rollout that erases data long after its first snapshot, or by findings that are newer than that.
    pub fn before_late_findings(installation: &Installation, inventory: &Inventory) -> Self {
        let step = Digest::of(&inventory.history.first().map(|past| (past.revision, past.started)));
        Self { erases: true, is_under_way: true, ..Self::new(installation, inventory, Cause::Upgrade, Some(step)) }
    }

    pub async fn read(&self, draft: Draft, activity: &Activity) -> Result<Snapshot, Failure> {
        let claimed = claims::beside(&self.installation, &self.entries).await.map_err(Failure::Passing)?;
        let entries = [&self.entries[..], &claimed].concat();
        let holdings = Holdings { identity: &self.installation.engine.identity, entries: &entries, activity };
        draft.finish(&holdings, self.header.clone()).await
    }

    /// Reads the data, and stores nothing. `None` if there is no data.
    pub async fn prepare(&self, draft: Draft, activity: &Activity) -> Result<Option<PlannedSnapshot>> {
        let Installation { summary, memory, view, .. } = &self.installation;
        let is_preview = view.settings().actor.starts_with(PLAN_ACTOR);
        let planned = |shown, content| Some(PlannedSnapshot { shown, content, is_needed: self.erases });
        let attempt = Digest::of(&(self.header.step, summary.meta.generation, &summary.meta.retry));
        let read = async {
            let Listing { stored, next_id } =
                shelf(&self.installation).of_installation(&self.installation.name).await?;
            let serves = |stored: &&Stored| {
                stored.header.step == self.header.step && (self.is_under_way || is_recent(stored.header.time))
            };
            if let Some(taken) = stored.iter().find(serves) {
                return Ok(planned(PlanSnapshot { id: Some(taken.id()), ..PlanSnapshot::default() }, None));
            }
            let id = Some(next_id);
            if *memory.too_large.lock() == Some(attempt) {
                return Err(Failure::TooLarge);
            }
            let snapshot = match self.read(draft, activity).await {
                // Whoever plans may have fewer rights than the controller.
                Err(Failure::Lasting(Problem { reason: Reason::Forbidden, .. })) if is_preview => {
                    return Ok(planned(PlanSnapshot { id, ..PlanSnapshot::default() }, None));
                }
                read => read?,
            };
            let gaps = &snapshot.header.gaps;
            if let Some(crd) = self.emptied.iter().find(|crd| gaps.contains(&Gap::Forbidden(crd.to_string()))) {
                let message = format!(
                    "the account cannot delete {crd} that it cannot list; grant it both everywhere that they exist"
                );
                return Err(Failure::Passing(Problem::new(Reason::Forbidden, message)));
            }
            let lacks = gaps.iter().map(Gap::to_string).reduce(|all, more| format!("{all}, and {more}"));
            let (objects, content) = (snapshot.header.objects as i64, (!is_preview).then_some(snapshot));
            Ok(planned(PlanSnapshot { id, objects: Some(objects), lacks, skipped: None }, content)
                .filter(|_| objects > 0))
        };
        read.await.or_else(|failure| {
            *memory.too_large.lock() = (failure == Failure::TooLarge).then_some(attempt);
            let skipped = Some(do_without(&self.installation, failure, self.erases)?);
            Ok(planned(PlanSnapshot { skipped, ..PlanSnapshot::default() }, None))
        })
    }

    pub async fn take(&self, activity: &Activity) -> Result<()> {
        if !self.installation.spec().takes_snapshots() {
            return Ok(());
        }
        // Each CRD of a rollout asks, and none may be written while the others are read.
        let _turn = self.installation.memory.snapshot_turn.lock().await;
        let planned = self.prepare(Draft::new(Room::InCluster), activity).await?;
        store(&self.installation, planned.as_ref()).await
    }
}

pub fn shelf(installation: &Installation) -> Shelf {
    Shelf::of(&installation.engine.cluster, &installation.view.settings().namespace)
}

/// The step may begin once this has succeeded.
pub async fn store(installation: &Installation, planned: Option<&PlannedSnapshot>) -> Result<()> {
    let (notes, Some(PlannedSnapshot { shown, content, is_needed })) = (&installation.engine.notes, planned) else {
        return Ok(());
    };
    let mut skipped = shown.skipped.clone();
    if let Some(snapshot @ Snapshot { header: Header { objects, cause, gaps, .. }, .. }) = content {
        match shelf(installation).store(snapshot).await {
            Ok(stored) => {
                let gaps: String = gaps.iter().map(|gap| format!(", and lacks {gap}")).collect();
                let noun = if *objects == 1 { "object" } else { "objects" };
                notes.tell(
                    EventReason::SnapshotTaken,
                    format!("snapshot {} ({cause}) holds {objects} {noun}{gaps}", stored.id()),
                );
                installation.view.learn_snapshot(&installation.engine.cluster, stored);
            }
            Err(failure) => skipped = Some(do_without(installation, failure, *is_needed)?),
        }
    }
    skipped
        .into_iter()
        .for_each(|why| notes.warn(EventReason::SnapshotSkipped, format!("no snapshot is taken, because {why}")));
    Ok(())
}

/// Says why a step goes ahead with no snapshot, or fails if it has to wait.
fn do_without(installation: &Installation, failure: Failure, erases: bool) -> Result<String> {
    let saved = installation.summary.meta.snapshot_saved;
    let saved = saved.filter(|saved| Timestamp::now().duration_since(*saved).abs() < FILE_COUNTS_FOR);
    let name = &installation.name;
    match (failure, saved) {
        (Failure::Passing(problem), _) => {
            Err(Problem::new(problem.reason, format!("cannot take a snapshot yet: {problem}")))
        }
        (failure, Some(saved)) => Ok(format!("{failure}; one was written to a file at {saved}")),
        (failure, None) if !erases => Ok(failure.to_string()),
        (failure, None) => {
            let reason = if failure == Failure::TooLarge { Reason::SnapshotTooLarge } else { Reason::ApplyFailed };
            let way_out = format!(
                "write one to a file with `windlass snapshot {name} --file FILE`, or set spec.snapshots to false"
            );
            Err(Problem::new(
                reason,
                format!("data would be erased and no snapshot can be kept, because {failure}; {way_out}"),
            ))
        }
    }
}
