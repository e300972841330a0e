//! Showing once a change that repeats on many objects, such as a version label.

use crate::{api::StepAction, apply::diff::FieldChange, install::PlannedStep, manifest::ObjectId, problem::some_of};
use std::collections::BTreeMap;

/// A change is folded if this many objects have it.
const MANY: usize = 3;
/// Up to this many objects are named, and more are counted by kind.
const NAMED: usize = 5;

/// The changes that exactly some objects have.
pub struct Repeat {
    /// Those objects.
    pub subject: String,
    pub changes: Vec<FieldChange>,
}

fn subject(objects: &[&ObjectId]) -> String {
    if objects.len() <= NAMED {
        return some_of(objects, NAMED, ", ");
    }
    let mut kinds = BTreeMap::<&str, usize>::new();
    objects.iter().for_each(|id| *kinds.entry(&id.kind).or_default() += 1);
    let kinds = Vec::from_iter(kinds.iter().map(|(kind, count)| format!("{count} {kind}")));
    format!("{} objects ({})", objects.len(), kinds.join(", "))
}

/// The steps lose the repeated changes, and a plain update that has no other leaves them.
pub fn fold(steps: &[PlannedStep]) -> (Vec<PlannedStep>, Vec<Repeat>) {
    let mut holders = BTreeMap::<&FieldChange, Vec<&ObjectId>>::new();
    for step in steps {
        for change in &step.changes {
            let ids = holders.entry(change).or_default();
            ids.extend(Some(&step.id).filter(|id| ids.last() != Some(id)));
        }
    }
    holders.retain(|_, ids| ids.len() >= MANY);
    let own = |step: &PlannedStep| {
        let changes = Vec::from_iter(step.changes.iter().filter(|change| !holders.contains_key(change)).cloned());
        let says_more = step.action != StepAction::Update || step.note.is_some() || step.changes.is_empty();
        (says_more || !changes.is_empty()).then(|| PlannedStep { changes, ..step.clone() })
    };
    let mut by_objects = BTreeMap::<&[&ObjectId], Vec<FieldChange>>::new();
    holders.iter().for_each(|(change, ids)| by_objects.entry(ids).or_default().push((*change).clone()));
    let mut groups = Vec::from_iter(by_objects);
    groups.sort_by_key(|(ids, _)| ids.len());
    let repeats = groups.into_iter().map(|(ids, changes)| Repeat { subject: subject(ids), changes });
    (steps.iter().filter_map(own).collect(), repeats.collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apply::diff::FieldPath;

    #[test]
    fn only_an_update_with_nothing_of_its_own_leaves_the_list() {
        let change = |path: &&str| FieldChange { path: FieldPath::of_keys(&[path]), old: None, new: None };
        let step = |name: &str, action, paths: &[&str]| PlannedStep {
            changes: paths.iter().map(change).collect(),
            ..PlannedStep::new(&ObjectId::new("", "Service", "", name), action, None)
        };
        let (steps, repeats) = fold(&[
            step("a", StepAction::Update, &["label"]),
            step("b", StepAction::Update, &["label", "port"]),
            step("c", StepAction::Replace, &["label"]),
            step("d", StepAction::Update, &["port", "port"]),
        ]);
        let rest = [step("b", StepAction::Update, &["port"]), step("c", StepAction::Replace, &[])];
        assert_eq!((&steps[..2], steps.len()), (&rest[..], 3));
        assert_eq!(Vec::from_iter(repeats.iter().map(|repeat| &repeat.subject)), ["Service a, Service b, Service c"]);
    }
}
