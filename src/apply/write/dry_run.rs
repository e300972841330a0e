//! Asking the API server whether it would accept a `Decision`, changing nothing.

use super::trial::{Fixed, Trial, Way};
use crate::{
    apply::{
        Change, Claim, Decision, Desired, Engine, Entry, Failure, Live,
        decide::{
            body::{Marks, check_marks},
            change::{Replacement, Update},
            patches::conversion_patch,
        },
        diff::{self, FieldChange},
        entry::Leftovers,
        fields::takeover,
    },
    cluster::{Client, Detail, Error, ErrorKind, Seen},
    crd::transition,
    manifest::{Class, Json, kinds::crd::Crd},
    problem::some_of,
    unchecked::Question,
};
use serde_json::{Value, json};

/// What a change would come to.
#[derive(Default)]
pub struct DryRun {
    /// Why the object is replaced, if it is.
    pub replaced_for: Option<String>,
    /// What is taken from other managers and owners.
    pub notes: Vec<String>,
    pub leftovers: Option<Leftovers>,
    /// Only with `Detail::Full`.
    pub changes: Vec<FieldChange>,
    /// The changes are then those of the declared fields.
    pub obstacle: Option<Obstacle>,
}

pub enum Obstacle {
    Refused(Error),
    /// No update can make the change, for this reason, and the object is never replaced.
    Irreplaceable(String),
}

/// `Failure::Raced` means that an object which would be created exists.
pub async fn dry_run(
    engine: &Engine,
    desired: &Desired<'_>,
    live: Option<&Live>,
    decision: Decision,
    detail: Detail,
) -> Result<DryRun, Failure> {
    let entry = Entry { privileged: decision.privileged, ..desired.entry.clone() };
    let mut tried = try_change(engine, &entry, desired, live, decision, detail).await?;
    // A refusal of the installation's account is an answer. One of the person who asks for a plan is none.
    tried.obstacle.take_if(|obstacle| {
        matches!(obstacle, Obstacle::Refused(error) if engine.identity.is_windlass(entry.purpose())
            && engine.notes.unchecked.excuses(error, Question::Write, &desired.declared.id))
    });
    Ok(tried)
}

async fn try_change(
    engine: &Engine,
    entry: &Entry,
    desired: &Desired<'_>,
    live: Option<&Live>,
    decision: Decision,
    detail: Detail,
) -> Result<DryRun, Failure> {
    let client = engine.identity.client(entry.purpose()).await?.dry_run();
    let object = live.and_then(|live| live.object.as_ref()).unwrap_or(&Value::Null);
    let outcome = match decision.change {
        Change::Create(body) => match client.apply(&entry.path(), body, None, Detail::Metadata).await {
            Ok(created) => Ok(check_marks(&entry.id, &Seen::of(&entry.id, &created), &engine.owner, Marks::All)?),
            Err(error) => Err(error),
        },
        Change::Recreate(body) => Trial::new(&client, entry, object, &body, None).creation().await,
        Change::Update(update) | Change::Migrate(Some(update)) => {
            let taken_from = (decision.claim == Claim::Adopt).then(|| former_holders(object, &update.body)).flatten();
            let mut preview = try_update(engine, &client, desired, object, update, detail).await;
            preview.notes.extend(taken_from);
            return Ok(preview);
        }
        Change::Migrate(None) if detail == Detail::Full => {
            return Ok(DryRun { changes: untried_changes(engine, desired, object), ..DryRun::default() });
        }
        Change::Label(patch) if detail == Detail::Full => {
            let mut after = object.clone();
            json_patch::merge(&mut after, &patch);
            let changes = diff::between(&entry.id, object, &after, &engine.notes.secrets);
            return Ok(DryRun { changes, ..DryRun::default() });
        }
        Change::None | Change::Borrow | Change::Join | Change::Label(_) | Change::Migrate(None) => Ok(()),
    };
    match outcome {
        Err(error) if error.kind() == ErrorKind::Conflict => Err(Failure::Raced(error)),
        outcome => Ok(DryRun { obstacle: outcome.err().map(Obstacle::Refused), ..DryRun::default() }),
    }
}

async fn try_update(
    engine: &Engine,
    client: &Client,
    desired: &Desired<'_>,
    live: &Value,
    update: Update,
    detail: Detail,
) -> DryRun {
    let (entry, Update { mut body, replacement, takeover, .. }) = (&desired.entry, update);
    // This change takes a patch of its own, which a dry run cannot precede the apply with.
    if conversion_patch(&body, live).is_some() {
        body.put(&["spec", "conversion"], live["spec"]["conversion"].clone());
    }
    let trial = Trial::new(client, entry, live, &body, takeover.as_ref());
    let way = trial.run(detail).await;
    let mut preview = DryRun { leftovers: way.as_ref().ok().and_then(|way| way.leftovers(live)), ..DryRun::default() };
    let mut result = None;
    match way {
        Ok(Way::Update { displaced, result: updated, .. }) => {
            preview.notes.extend((!displaced.is_empty()).then(|| format!("removes {}", some_of(displaced, 5, ", "))));
            result = Some(updated);
        }
        Ok(Way::Replace(fixed)) if replacement == Replacement::Never => {
            preview.obstacle = Some(match (&fixed, trial.creation().await) {
                (Fixed::Refused(refusal), Err(_)) => Obstacle::Refused(refusal.clone()),
                _ => Obstacle::Irreplaceable(fixed.in_full()),
            });
        }
        Ok(Way::Replace(fixed)) => match trial.successor(&fixed).await {
            Ok(()) => preview.replaced_for = Some(fixed.to_string()),
            Err(error) => preview.obstacle = Some(Obstacle::Refused(error)),
        },
        Err(error) => preview.obstacle = Some(Obstacle::Refused(error)),
    }
    if entry.id.class() == Class::Crd && transition::drops_webhook(Crd(live), Crd(&desired.body())) {
        preview.notes.push("its conversion webhook is removed".into());
    }
    if detail == Detail::Full {
        preview.changes = changes(engine, desired, live, result.unwrap_or_else(|| diff::overlaid(live, &body)));
    }
    preview
}

/// The changes of the declared fields, where no dry run can give the result.
pub fn untried_changes(engine: &Engine, desired: &Desired, live: &Value) -> Vec<FieldChange> {
    changes(engine, desired, live, diff::overlaid(live, &desired.body()))
}

fn changes(engine: &Engine, desired: &Desired, live: &Value, mut after: Value) -> Vec<FieldChange> {
    // A CRD is tried in its interim variant, and shown in its final one.
    if desired.entry.id.class() == Class::Crd {
        let mut body = desired.body();
        match (Crd(&body).converts_by_webhook(), Crd(&after).converts_by_webhook()) {
            (true, true) => {}
            (true, false) => after["spec"]["conversion"] = body["spec"]["conversion"].take(),
            (false, _) => after["spec"]["conversion"] = json!({"strategy": "None"}),
        }
        after["spec"]["versions"] = body["spec"]["versions"].take();
    }
    diff::between(&desired.entry.id, live, &after, &engine.notes.secrets)
}

/// Whether `body` could be created if its name were free. Like an apply, it refuses unknown fields.
pub async fn try_strict_creation(client: &Client, entry: &Entry, body: Value) -> Result<(), Error> {
    let collection = entry.collection().with("fieldValidation", "Strict");
    match client.dry_run().create(&collection, body).await {
        Err(error) if error.kind() == ErrorKind::Conflict => Ok(()),
        answer => answer.map(drop),
    }
}

fn former_holders(live: &Value, body: &Value) -> Option<String> {
    let managers = takeover::former_installers(live, body);
    let owners = live["metadata"]["ownerReferences"].items();
    let owners = owners.iter().map(|owner| format!("{} {}", owner["kind"].text(), owner["name"].text()));
    let parts = [
        ("takes the fields of", some_of(managers, 5, ", ")),
        ("drops the ownerReference to", some_of(owners, 5, ", ")),
        ("drops OLM's labels of", live["metadata"]["labels"]["olm.owner"].text().into()),
    ];
    let parts = parts.iter().filter(|(_, names)| !names.is_empty()).map(|(what, names)| format!("{what} {names}"));
    Some(some_of(parts, 3, "; ")).filter(|text| !text.is_empty())
}
