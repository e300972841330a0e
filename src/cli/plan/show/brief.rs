//! Saying the same in fewer lines, for a short plan. What takes something away is always spelled out.

use super::changes::{WIDTH, paired};
use crate::{
    api::StepAction,
    apply::diff::{self, FieldChange, FieldPath, Segment},
    cli::shell::output::grouped,
    install::{Grant, PlannedStep, Shortcut},
    manifest::Class,
};

/// `has_rights` says whether the plan lists any that are gained or lost.
pub fn step(step: &PlannedStep, has_rights: bool) -> PlannedStep {
    let mut step = step.clone();
    if step.action == StepAction::Create {
        step.changes.retain(is_notable);
        return step;
    }
    step.changes = step.changes.iter().flat_map(with_what_is_cut).collect();
    match step.shortcut {
        Some(Shortcut::RulesAreRights) if has_rights => refer_to_rights(&mut step.changes),
        Some(Shortcut::SoleContainer) => step.changes.iter_mut().for_each(drop_container_name),
        _ if step.id.class() == Class::Crd => count_schema_changes(&mut step),
        _ => {}
    }
    step.changes = paired(&step.changes);
    step
}

/// What a pod runs, and what lets it reach its node.
fn is_notable(FieldChange { path, new, .. }: &FieldChange) -> bool {
    let is_image = path.ends_with(&["image"]) && matches!(path.0[..], [.., Segment::Named(_), _]);
    let is_switch = ["privileged", "hostNetwork", "hostPID", "hostIPC"].iter().any(|key| path.ends_with(&[key]));
    is_image
        || path.ends_with(&["hostPath", "path"])
        || path.ends_with(&["capabilities", "add"])
        || is_switch && new.as_deref() == Some("true")
}

/// A long addition, such as a sidecar, is cut short. What is notable in it follows it.
fn with_what_is_cut(change: &FieldChange) -> Vec<FieldChange> {
    let added = change.new.as_deref().filter(|new| change.old.is_none() && new.len() > WIDTH);
    let parts = added.and_then(|json| serde_json::from_str(json).ok()).map(|value| diff::leaves(&change.path, &value));
    let notable = parts.into_iter().flatten().filter(|part| is_notable(part) && part.path != change.path);
    std::iter::once(change.clone()).chain(notable).collect()
}

fn refer_to_rights(changes: &mut Vec<FieldChange>) {
    let path = FieldPath::of_keys(&["rules"]);
    if changes.extract_if(.., |change| change.path == path.join(Segment::Item)).count() > 0 {
        changes.push(FieldChange { path, old: None, new: None });
    }
}

fn drop_container_name(FieldChange { path, .. }: &mut FieldChange) {
    if path.starts_with(&["spec", "template", "spec", "containers"])
        && let [_, _, _, _, Segment::Named(name), _, ..] = &mut path.0[..]
    {
        *name = "0".into();
    }
}

/// The data check has judged what the new rules mean for the stored objects.
fn count_schema_changes(step: &mut PlannedStep) {
    let (mut counted, fields) = (Vec::new(), |count: &usize| if *count == 1 { "field" } else { "fields" });
    step.changes.retain(|FieldChange { path, old, .. }| {
        let [Segment::Version(version), what, ..] = &path.0[..] else { return true };
        let words = match what {
            Segment::Fields(count) if old.is_none() => format!("{count} new {}", fields(count)),
            Segment::ChangedRules(count) => format!("new rules for {count} {}", fields(count)),
            Segment::RulesOf(_) => return false,
            Segment::Key(key) if key == "additionalPrinterColumns" => "other printer columns".into(),
            Segment::Key(key) if key == "selectableFields" && old.is_none() => "selectable fields".into(),
            _ => return true,
        };
        counted.extend(Some((version.clone(), words)).filter(|said| !counted.contains(said)));
        false
    });
    let versions = counted.chunk_by(|a, b| a.0 == b.0).map(|said| {
        format!("{} has {}", said[0].0, Vec::from_iter(said.iter().map(|(_, words)| words.as_str())).join(", "))
    });
    step.note = step.note.take().into_iter().chain(versions).reduce(|note, more| format!("{note}; {more}"));
}

/// Joins the rights that have the same holder and verbs, and then the holders that have the same rights.
pub fn rights(grants: &[Grant]) -> Vec<String> {
    let by_verbs = grouped(grants.iter().map(|grant| ((&*grant.holder, &grant.verbs), &*grant.thing)));
    let by_rights = grouped(by_verbs.into_iter().map(|((holder, verbs), things)| ((verbs, things), holder)));
    let line = |((verbs, things), holders): ((&Vec<String>, Vec<&str>), Vec<&str>)| {
        format!("{}: {} {}", holders.join(", "), verbs.join(", "), things.join("; "))
    };
    by_rights.into_iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::ObjectId;
    use serde_json::{Value, json};

    #[test]
    fn rights_are_joined_only_where_all_else_is_equal() {
        let grants = [
            ("A a", "get list", "pods"),
            ("A a", "get", "secrets in x"),
            ("A a", "get list", "nodes"),
            ("B: b", "get", "secrets in x"),
        ];
        let grants = grants.map(|(holder, verbs, thing)| Grant {
            holder: holder.into(),
            verbs: verbs.split(' ').map(String::from).collect(),
            thing: thing.into(),
        });
        assert_eq!(rights(&grants), ["A a: get, list pods; nodes", "A a, B: b: get secrets in x"]);
    }

    #[test]
    fn what_a_new_pod_or_a_long_sidecar_may_do_is_never_left_out() {
        let id = ObjectId::new("apps", "Deployment", "a", "b");
        let sidecar =
            json!({"name": "s", "args": ["x".repeat(200)], "image": "i", "securityContext": {"privileged": true}});
        let pod = json!({"spec": {"containers": [sidecar], "hostPID": false, "volumes": [{"name": "v", "hostPath": {"path": "/"}}]}});
        let shown = |action, changes| {
            let short = step(&PlannedStep { changes, ..PlannedStep::new(&id, action, None) }, false);
            Vec::from_iter(short.changes.into_iter().map(|change| change.path.to_string()))
        };
        let notable = [
            "spec.containers[s].image",
            "spec.containers[s].securityContext.privileged",
            "spec.volumes[v].hostPath.path",
        ];
        assert_eq!(shown(StepAction::Create, diff::created(&id, &pod, &Default::default())), notable);
        assert_eq!(shown(StepAction::Update, diff::of_values(&json!({}), &pod))[1..], notable);
    }

    #[test]
    fn a_crd_counts_what_it_gains_and_spells_out_what_it_loses() {
        let version = |name: &str, fields: &[&str]| {
            let properties = Value::from_iter(fields.iter().map(|field| (*field, json!({"type": "string"}))));
            json!({"name": name, "served": true, "schema": {"openAPIV3Schema": {"properties": properties}}})
        };
        let old = json!({"spec": {"versions": [version("v1", &["c"]), version("v1beta1", &[])]}});
        let (new, id) = (json!({"spec": {"versions": [version("v1", &["a", "b, too"])]}}), ObjectId::crd("a"));
        let changes = diff::between(&id, &old, &new, &Default::default());
        let short = step(&PlannedStep { changes, ..PlannedStep::new(&id, StepAction::Update, None) }, false);
        let lost = json!([{"path": "version v1 fields", "old": "c"}, {"path": "version v1beta1", "old": "served"}]);
        assert_eq!((short.note.as_deref(), json!(short.changes)), (Some("v1 has 2 new fields"), lost));
    }
}
