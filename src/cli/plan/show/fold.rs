//! Showing in one place what would take many lines: a change that repeats on many objects, and what a hook runs with.

use crate::{
    api::StepAction,
    apply::diff::FieldChange,
    install::PlannedStep,
    manifest::{Class, ObjectId},
    problem::some_of,
};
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
    format!("{} objects ({})", objects.len(), counts(objects.iter().copied()).join(", "))
}

/// Such as `2 Role`.
fn counts<'o>(objects: impl Iterator<Item = &'o ObjectId>) -> Vec<String> {
    let mut kinds = BTreeMap::<&str, usize>::new();
    objects.for_each(|id| *kinds.entry(&id.kind).or_default() += 1);
    kinds.iter().map(|(kind, count)| format!("{count} {kind}")).collect()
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

/// The accounts, roles and the like of one phase of hooks leave the steps, and the note of its first Job or Pod counts them.
pub fn plumbing(steps: &[PlannedStep]) -> Vec<PlannedStep> {
    let is_plumbing = |step: &PlannedStep| {
        let is_setting = ["ConfigMap", "NetworkPolicy"].contains(&&*step.id.kind);
        matches!(step.id.class(), Class::Account | Class::Role | Class::Binding) || is_setting
    };
    let phases = steps.chunk_by(|a, b| a.action == StepAction::Hook && (a.action, &a.note) == (b.action, &b.note));
    let fold = |phase: &[PlannedStep]| {
        let (folded, mut rest): (Vec<_>, Vec<_>) = phase.iter().cloned().partition(is_plumbing);
        let Some(first) = rest.iter_mut().find(|step| step.id.class() == Class::Workload && folded.len() > 1) else {
            return phase.to_vec();
        };
        let kinds = some_of(counts(folded.iter().map(|step| &step.id)), usize::MAX, ", ");
        *first.note.get_or_insert_default() += &format!(", with {kinds}");
        rest
    };
    phases.flat_map(fold).collect()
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

    #[test]
    fn only_what_a_hooks_job_runs_with_is_folded() {
        let hook = |group, kind, note: &str| {
            PlannedStep::new(&ObjectId::new(group, kind, "n", "a"), StepAction::Hook, Some(note.into()))
        };
        let support = |note| [hook("", "ServiceAccount", note), hook("rbac.authorization.k8s.io", "Role", note)];
        let others = [hook("", "Secret", "pre"), hook("batch", "Job", "pre")];
        let folded = plumbing(&[support("pre"), others, support("post")].concat());
        let rest = [hook("", "Secret", "pre"), hook("batch", "Job", "pre, with 1 Role, 1 ServiceAccount")];
        assert_eq!(folded, [rest, support("post")].concat());
    }
}
