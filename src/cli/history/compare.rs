//! `windlass history --diff`: two stored revisions side by side. The cluster's objects have no part in it.

use super::stored;
use crate::{
    api::{PastRevision, StepAction},
    apply::diff,
    chart::values::value_changes,
    cli::{
        plan::{
            Length,
            show::{json, text},
        },
        shell::{
            Format,
            output::{self, BOLD},
            progress,
        },
        subject::Subject,
    },
    install::{PlannedStep, Review, Shortcut, plan::permissions},
    manifest::{Declared, ObjectId, Revision},
    problem::{Problem, Result},
    secrets::Secrets,
};
use serde_json::json;
use std::collections::BTreeMap;

pub async fn show(
    subject: &Subject,
    namespace: &str,
    from: &PastRevision,
    format: Format,
    length: Length,
) -> Result<()> {
    if subject.is_fleet() {
        return Err(subject.not_for_fleets("each cluster has its own objects").await);
    }
    let history = subject.history()?;
    let running = history.iter().find(|past| subject.object["status"]["revision"] == *past.revision);
    let to = running.ok_or_else(|| subject.lacks("revision that was applied in full"))?;
    let reading = stored::revisions(subject, namespace, [&*from.revision, &*to.revision].into_iter());
    let (revisions, secrets) = progress::during("reading the revisions", reading).await?;
    let [old, new] = [from, to].map(|past| {
        let gone = || Problem::invalid(format!("revision {:.10} is no longer stored", past.revision));
        revisions.get(&*past.revision).ok_or_else(gone)
    });
    let (old, new) = (old?, new?);
    let review = between(old, new, &secrets);
    if format == Format::Json {
        let shown = json::review(&review, &secrets);
        let [values, steps, permissions] = ["values", "steps", "permissions"].map(|field| &shown[field]);
        return output::json(
            &json!({"from": old.id, "to": new.id, "values": values, "steps": steps, "permissions": permissions}),
        );
    }
    let (name, from, to) = (&subject.name, text::labelled(old.id, &from.version), text::labelled(new.id, &to.version));
    let mut parts = text::body(&review, &secrets, length);
    parts.retain(|part| !part.is_empty());
    parts.extend(parts.is_empty().then(|| "No differences.\n".into()));
    output::show(&format!("{BOLD}{name}{BOLD:#}: from revision {from} to the running {to}\n\n{}", parts.join("\n")))
}

fn between(old: &Revision, new: &Revision, secrets: &Secrets) -> Review {
    let mut pairs = BTreeMap::<&ObjectId, [Option<&Declared>; 2]>::new();
    for (side, revision) in [old, new].into_iter().enumerate() {
        revision.objects_and_hooks().for_each(|object| pairs.entry(&object.id).or_default()[side] = Some(object));
    }
    let step = |(id, pair): (&ObjectId, [Option<&Declared>; 2])| {
        let (action, changes) = match pair.map(|side| side.map(Declared::body)) {
            [Some(old), Some(new)] => {
                (StepAction::Update, Some(diff::between(id, &old, &new, secrets)).filter(|all| !all.is_empty())?)
            }
            [None, Some(new)] => (StepAction::Create, diff::created(id, &new, secrets)),
            _ => (StepAction::Delete, Vec::new()),
        };
        let shortcut = new.get(id).and_then(|declared| Shortcut::of(new, declared));
        let note = (old.get(id).is_none() && new.get(id).is_none()).then(|| "a hook".into());
        Some(PlannedStep { changes, shortcut, ..PlannedStep::new(id, action, note) })
    };
    let [before, after] = [old, new].map(|revision| permissions::grants(&permissions::rbac_of(revision)));
    Review {
        values: value_changes::of_revisions(old, new, secrets),
        steps: pairs.into_iter().filter_map(step).collect(),
        permissions: permissions::between(&before, &after),
        ..Review::default()
    }
}
