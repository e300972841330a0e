//! The drift that repair would undo, in the objects that a revision leaves as they are.

use crate::{
    api::StepAction,
    apply::{self, Change, Entry, Intent, Obstacle, Variant},
    cluster::Detail,
    install::{
        check::{self, Setting},
        installation::Installation,
        object::{declared::Object, seal::Seals, sync},
        plan::{PlannedStep, Review},
        resolve::locate::locate,
        rollout::{
            stages::{relocation_of, variant_of},
            steps::Writes,
        },
    },
    manifest::{Json, Revision, marks::managed_fields},
    problem::Result,
    runtime::concurrently,
    store::Inventory,
};
use std::collections::BTreeSet;

/// A revision that is complete is not checked again, so its review has no steps but repairs.
pub(super) async fn of_current(setting: Setting<'_>, revision: &mut Revision, inventory: &Inventory) -> Review {
    // This only settles which objects are cluster-scoped. A kind that is no longer served fails their repair.
    drop(locate(setting.installation, revision).await);
    Review {
        revision: revision.id,
        version: check::version(setting, revision, inventory),
        entries: inventory.entries.clone(),
        ..Review::default()
    }
}

pub(super) async fn add_to(
    review: &mut Review,
    installation: &Installation,
    revision: &Revision,
    inventory: &Inventory,
) {
    let planned = BTreeSet::from_iter(review.steps.iter().map(|step| &step.id));
    let unchanged = review.entries.iter().filter(|entry| {
        entry.digest().is_some() && entry.applied && Writes::Repair.includes(entry) && !planned.contains(&entry.id)
    });
    for repair in concurrently(unchanged.map(|entry| repair(installation, revision, inventory, entry)).collect()).await
    {
        match repair {
            Ok(step) => review.steps.extend(step),
            Err(problem) => {
                review.warnings.push(format!("cannot tell whether there is drift: {problem}"));
                review.is_partial = true;
            }
        }
    }
    review.put_in_order();
}

async fn repair(
    installation: &Installation,
    revision: &Revision,
    inventory: &Inventory,
    entry: &Entry,
) -> Result<Option<PlannedStep>> {
    let (engine, opened, variant) = (&installation.engine, &BTreeSet::new(), variant_of(entry, Variant::Final));
    let seen = engine.seen(entry).await?;
    let is_settled = Seals { installation, inventory, opened }.is_settled(entry, seen.as_deref(), variant);
    let Some(declared) = revision.get(&entry.id).filter(|_| !is_settled) else { return Ok(None) };
    let (entry, live) = sync::observe(installation, entry, relocation_of(entry, inventory)).await?;
    let (intent, direction) = (Intent::Repair, inventory.direction());
    let object = Object { installation, inventory, declared, variant, intent, direction, opened };
    let (desired, decision) = object.decide(&entry, live.as_ref()).await?;
    let step = |action, note: String| PlannedStep::new(&entry.id, action, Some(note));
    let metadata = live.as_ref().and_then(|live| live.object.as_ref()).map(|object| &object["metadata"]);
    let mut step = match (&decision.change, metadata.and_then(managed_fields::last_editor)) {
        (Change::None | Change::Borrow, _) => return Ok(None),
        (Change::Create(_) | Change::Recreate(_), _) => {
            return Ok(Some(step(StepAction::Create, "it was deleted".into())));
        }
        (Change::Update(update), _) if !update.restores => PlannedStep::new(&entry.id, StepAction::Update, None),
        (_, Some(editor)) => step(StepAction::Update, format!("undoes a change by {}", editor["manager"].text())),
        (_, None) => step(StepAction::Update, "undoes drift".into()),
    };
    let tried = apply::dry_run(engine, &desired, live.as_ref(), decision, Detail::Full).await;
    let preview = tried.map_err(|failure| failure.about(&entry.id))?;
    let refusal = preview.obstacle.map(|obstacle| match obstacle {
        Obstacle::Refused(error) => format!("but that is refused: {error}"),
        Obstacle::Irreplaceable(why) => format!("but {why}"),
    });
    if preview.replaced_for.is_some() {
        step.action = StepAction::Replace;
    }
    step.note = step.note.into_iter().chain(preview.replaced_for).chain(refusal).reduce(|a, b| format!("{a}; {b}"));
    Ok(Some(PlannedStep { changes: preview.changes, ..step }))
}
