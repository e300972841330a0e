mod actions;
mod transitions;
mod way_out;

use super::*;
use crate::{
    api::{InstallationSpec, Outcome, Reason, StepAction},
    apply::{Entry, Fate, Standing, Timing},
    install::plan::{PlannedStep, Review},
    manifest::{Declared, Deletion, HookPhase, Moment, ObjectId, Package, Resource, Revision, RevisionId, Teardown},
    problem::Problem,
    store::{Abandoned, Continuity, FailureKind, HookRun, HookState, Inventory, PlannedHook, Waiting},
};
use jiff::Timestamp;
use serde_json::{Value, json};

pub fn spec(fields: Value) -> InstallationSpec {
    let mut spec = json!({"namespace": "a"});
    json_patch::merge(&mut spec, &fields);
    serde_json::from_value(spec).unwrap()
}

fn id(number: u8) -> RevisionId {
    RevisionId::of(&number)
}

fn forward(number: u8) -> Candidate {
    Candidate::new(id(number), Route::Forward, None)
}

/// Revision `number`, with a ConfigMap for each name and content.
fn revision(number: u8, objects: &[(&str, u8)]) -> Revision {
    let declare = |(name, content): &(&str, u8)| {
        Declared::new(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": content}),
            None,
        )
    };
    let objects = objects.iter().map(declare).collect();
    Revision { id: id(number), objects, ..Revision::default() }
}

fn review(revision: &Revision) -> Review {
    let entry = |declared: &Declared| Entry {
        standing: Standing::Planned(declared.digest, StepAction::Create, Timing::InStage),
        ..Entry::new(declared.id.clone(), &Resource::core("configmaps"))
    };
    let steps =
        revision.objects.iter().map(|declared| PlannedStep::new(&declared.id, StepAction::Create, None)).collect();
    Review { revision: revision.id, steps, entries: revision.objects.iter().map(entry).collect(), ..Review::default() }
}

fn begun(inventory: &Inventory, candidate: &Candidate) -> Inventory {
    let revision = Revision { id: candidate.id, ..revision(0, &[("a", 1), ("b", 1)]) };
    begin(inventory, candidate, &revision, &review(&revision), Timestamp::UNIX_EPOCH)
}

fn running(number: u8) -> Inventory {
    complete(&begun(&Inventory::default(), &forward(number)))
}

pub fn rolling_out() -> Inventory {
    begun(&running(1), &forward(2))
}

fn history(inventory: &Inventory) -> Vec<(RevisionId, Outcome)> {
    inventory.history.iter().map(|past| (past.revision, past.outcome)).collect()
}

fn timed_out(inventory: &Inventory) -> Inventory {
    abandon(
        inventory,
        Abandoned { revision: inventory.revision().unwrap(), cause: "slow".into(), kind: FailureKind::Timeout },
    )
}

pub fn hook_run(phase: HookPhase) -> HookRun {
    let entry = Entry::new(ObjectId::new("batch", "Job", "a", "hook"), &Resource::core("any"));
    let hook = PlannedHook {
        index: 0,
        entry,
        prefix: None,
        deletion: Deletion::default(),
        state: HookState::Pending,
        check: None,
    };
    HookRun::new(phase, vec![hook])
}

/// Takes the hook of a run that has started to its end.
pub fn end_hook(inventory: &Inventory, spec: &InstallationSpec, moment: Moment, fails: bool) -> Inventory {
    let (hook, now) = (&inventory.hook_run(moment).unwrap().hooks[0], Timestamp::UNIX_EPOCH);
    let settled = if fails {
        hooks::fail(inventory, spec, moment, hook, "no")
    } else {
        hooks::settle(inventory, moment, hook, HookState::Succeeded, now)
    };
    hooks::end(&settled, moment, &[], now)
}
