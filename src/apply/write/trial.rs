//! Finding, by dry runs, what it takes for a changed object to end up as a fresh creation would.
//!
//! An apply leaves the defaults that the API server derived from the old content. Without them, it fills in those for
//! the new content. A field that differs between the two is a leftover, if the old content still gives its value: if not,
//! admission set it at creation, and it stays.

use crate::{
    apply::{
        Entry,
        entry::{Leftovers, Remedy},
        fields::{
            addresses::{self, Address},
            field::Field,
            undeclared::{self, FieldOrigin, Undeclared, as_written, content},
        },
    },
    cluster::{Client, Detail, Error, ErrorKind},
    manifest::{Class, Json},
    problem::{clip, some_of},
};
use serde_json::Value;
use std::{collections::BTreeSet, fmt};

/// Each field of another manager takes a dry run to tell whether it is in the way.
const MOST_FOREIGN_FIELDS: usize = 50;

/// How an object gets to its new content.
pub enum Way {
    Update {
        /// The fields that must go in the same write.
        cleared: Vec<Field>,
        /// The managers that lose some of those.
        displaced: Vec<String>,
        result: Value,
    },
    /// No update gets it there. Only a dry run of its creation can tell that a replacement would.
    Replace(Fixed),
}

/// What stands in the way of every update.
pub enum Fixed {
    /// The API server accepts the update, and keeps these fields as they are.
    Retained(Vec<Field>),
    /// It refuses, either for the change or for the content itself.
    Refused(Error),
}

impl Fixed {
    /// With the API server's own words, if it has any.
    pub fn in_full(&self) -> String {
        match self {
            Self::Retained(_) => self.to_string(),
            Self::Refused(error) => {
                format!("{self} ({})", clip(&some_of(error.causes().map(|cause| &cause.message), 3, "; "), 600))
            }
        }
    }
}

impl fmt::Display for Fixed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = match self {
            Self::Retained(fields) => some_of(fields, 10, ", "),
            Self::Refused(error) => some_of(BTreeSet::from_iter(error.causes().map(|cause| &cause.field)), 10, ", "),
        };
        write!(f, "{fields} is immutable")
    }
}

impl Way {
    fn update(cleared: Vec<Field>, result: Value) -> Self {
        Self::Update { cleared, displaced: Vec::new(), result }
    }

    /// What the rollout must know of it.
    pub fn leftovers(&self, live: &Value) -> Option<Leftovers> {
        let (fields, remedy) = match self {
            Self::Update { cleared, .. } if !cleared.is_empty() => (cleared, Remedy::Clear),
            Self::Replace(Fixed::Retained(fields)) => (fields, Remedy::Replace),
            _ => return None,
        };
        Some(Leftovers { uid: live["metadata"]["uid"].text().into(), fields: fields.clone(), remedy })
    }
}

pub struct Trial<'t> {
    client: Client,
    entry: &'t Entry,
    live: &'t Value,
    body: &'t Value,
    undeclared: Vec<Undeclared>,
    /// Fields pass to Windlass before the apply, which the dry run of that apply knows nothing of.
    takes_over: bool,
}

impl<'t> Trial<'t> {
    /// `takeover` is the patch that would precede the apply.
    pub fn new(client: &Client, entry: &'t Entry, live: &'t Value, body: &'t Value, takeover: Option<&Value>) -> Self {
        let taken = takeover.and_then(|patch| patch["metadata"].get("managedFields"));
        let undeclared = undeclared::find(&entry.id, live, taken.unwrap_or(&live["metadata"]["managedFields"]), body);
        Self { client: client.dry_run(), entry, live, body, undeclared, takes_over: taken.is_some() }
    }

    /// `detail` is how much of the result the caller needs.
    pub async fn run(&self, detail: Detail) -> Result<Way, Error> {
        let detail = if self.has_suspects() { Detail::Full } else { detail };
        match self.client.overwrite(&self.entry.path(), self.body.clone(), detail).await {
            Ok(applied) => self.after_acceptance(applied).await,
            Err(refusal) if refusal.fails_validation() => self.after_refusal(refusal).await,
            Err(error) => Err(error),
        }
    }

    /// Whether an apply that is accepted may leave anything. These kinds have no default that depends on another field.
    fn has_suspects(&self) -> bool {
        !matches!(self.entry.id.class(), Class::Crd | Class::Custom | Class::Volume)
            && self.undeclared.iter().any(|found| matches!(found.origin, FieldOrigin::Server | FieldOrigin::Dropped))
    }

    /// `applied` is the answer to the dry run of the apply.
    async fn after_acceptance(&self, applied: Value) -> Result<Way, Error> {
        let remaining =
            |origin| Vec::from_iter(self.fields(origin).into_iter().filter(|field| field.get(&applied).is_some()));
        let (defaults, dropped) = (remaining(FieldOrigin::Server), remaining(FieldOrigin::Dropped));
        let spec_of = |object: &Value| without(&content(object), &[Field::default().then("f:metadata")]);
        let changes_nothing = dropped.iter().all(|field| field.members()[0] == "f:metadata")
            && (defaults.is_empty() || spec_of(self.body) == spec_of(&as_written(self.live)));
        if !self.has_suspects() || changes_nothing {
            return Ok(Way::update(Vec::new(), applied));
        }
        let suspects = [&defaults[..], &dropped].concat();
        // A pod has values from admission that no update may remove.
        let is_pod = self.entry.id.kind == "Pod";
        if !is_pod && let Some(renewed) = unless_refused(self.update_to(&self.renewing(&applied, &suspects)).await)? {
            return self.settle(&applied, renewed, Unproven::Stays).await;
        }
        let applied = match self.takes_over {
            false => applied,
            true => match self.update_to(&without(&applied, &dropped)).await {
                Err(refusal) if refusal.fails_validation() => return self.after_refusal(refusal).await,
                answer => answer?,
            },
        };
        let stale = self.unlike_a_creation(&applied, suspects).await?;
        if stale.is_empty() {
            return Ok(Way::update(Vec::new(), applied));
        }
        match self.update_to(&without(&applied, &stale)).await {
            Ok(result) if stale.iter().all(|field| field.get(&result) != field.get(&applied)) => {
                Ok(Way::update(stale, result))
            }
            Err(error) if !error.fails_validation() => Err(error),
            _ => Ok(Way::Replace(Fixed::Retained(stale))),
        }
    }

    /// `refusal` says that the result of the apply is invalid.
    pub async fn after_refusal(&self, refusal: Error) -> Result<Way, Error> {
        let mut wanted = self.with_allocated(content(self.body));
        let foreign = Vec::from_iter(self.undeclared.iter().filter_map(|found| match &found.origin {
            FieldOrigin::Manager(manager) => Some((found, manager)),
            _ => None,
        }));
        let unproven = if self.holds_data() { Unproven::Stays } else { Unproven::Goes };
        if self.takes_over || !self.fields(FieldOrigin::Server).is_empty() {
            let with_foreign = foreign.iter().fold(wanted.clone(), |object, (found, _)| with(&object, found));
            if let Some(renewed) = unless_invalid(self.update_to(&with_foreign).await)? {
                return match self.settle(self.live, renewed, unproven).await? {
                    Way::Update { cleared, .. } if cleared.is_empty() && !self.takes_over => Err(refusal),
                    way => Ok(way),
                };
            }
        }
        let alone = if foreign.is_empty() { None } else { unless_invalid(self.update_to(&wanted).await)? };
        let Some(mut renewed) = alone else { return Ok(Way::Replace(Fixed::Refused(refusal))) };
        if foreign.len() > MOST_FOREIGN_FIELDS {
            return Err(refusal);
        }
        let mut clashing = Vec::new();
        for (found, manager) in foreign {
            let widened = with(&wanted, found);
            match unless_invalid(self.update_to(&widened).await)? {
                Some(answer) => (wanted, renewed) = (widened, answer),
                None => clashing.push((&found.field, manager)),
            }
        }

        if self.holds_data() {
            let held =
                some_of(clashing.iter().map(|(field, manager)| format!("{field}, which {manager} set")), 5, "; ");
            return Err(refusal.adding(format!("remove {held}")));
        }
        let mut way = self.settle(self.live, renewed, unproven).await?;
        if let Way::Update { cleared, displaced, .. } = &mut way {
            cleared.extend(clashing.iter().map(|(field, _)| Field::clone(field)));
            displaced.extend(clashing.iter().map(|(field, manager)| format!("{field} of {manager}")));
        }
        Ok(way)
    }

    /// Whether the object could be replaced. If not, and its content is not at fault, the error also says why it would be.
    pub async fn successor(&self, fixed: &Fixed) -> Result<(), Error> {
        self.creation().await.map_err(|error| match error.is_invalid() {
            true => error,
            false => error.adding(format_args!("it would have to be replaced: {}", fixed.in_full())),
        })
    }

    /// Whether the body could be created if the live object were gone. Validation and admission come before the API
    /// server finds that the name is taken, so that answer is a pass.
    pub async fn creation(&self) -> Result<(), Error> {
        let mut body = self.body.clone();
        if self.entry.id.class() == Class::Service {
            addresses::leave_out(&mut body, &Address::of(self.live));
        }
        match self.client.create(&self.entry.collection(), body).await {
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(()),
            // A quota still counts the object that goes, which frees what its successor needs if they take the same.
            Err(error) if error.is_at_quota() && footprint(self.body) == footprint(self.live) => Ok(()),
            answer => answer.map(drop),
        }
    }

    /// Compares `before` with the result of an update that had the API server fill in all its defaults anew.
    async fn settle(&self, before: &Value, mut renewed: Value, unproven: Unproven) -> Result<Way, Error> {
        let stays = |field: &Field| field.get(&renewed).is_some_and(|value| field.get(self.live) == Some(value));
        let dropped_in_vain = self.fields(FieldOrigin::Dropped).into_iter().filter(stays).collect();
        let retained = self.unlike_a_creation(&renewed, dropped_in_vain).await?;
        if !retained.is_empty() {
            return Ok(Way::Replace(Fixed::Retained(retained)));
        }
        let mut differing = self.fields(FieldOrigin::Server);
        differing.retain(|field| field.get(before).is_some_and(|value| field.get(&renewed) != Some(value)));
        if differing.is_empty() {
            return Ok(Way::update(Vec::new(), renewed));
        }
        let former = unless_refused(self.update_to(&self.with_allocated(as_written(self.live))).await)?;
        let (stale, admitted): (Vec<Field>, _) = differing.into_iter().partition(|field| {
            former.as_ref().map_or(unproven == Unproven::Goes, |former| field.get(former) == field.get(before))
        });
        for field in admitted {
            field.put(&mut renewed, field.get(before).cloned().unwrap_or_default());
        }
        Ok(Way::update(stale, renewed))
    }

    /// The suspects in `result` that a creation gives the old content, and does not give the new.
    async fn unlike_a_creation(&self, result: &Value, mut suspects: Vec<Field>) -> Result<Vec<Field>, Error> {
        let is_headless = |field: &&Field| field.members() == ["f:spec", "f:clusterIP"];
        // This much is known without the right, or the quota, to create anything.
        if let Some(field) = suspects.iter().find(is_headless) {
            return Ok(vec![field.clone()]);
        }
        for (written, should_give) in [(content(self.body), false), (as_written(self.live), true)] {
            if !suspects.is_empty() {
                let Some(created) = unless_refused(self.create_like(written).await)? else { return Ok(Vec::new()) };
                suspects.retain(|field| (field.get(&created) == field.get(result)) == should_give);
            }
        }
        Ok(suspects)
    }

    /// `applied` without the suspects. One of them may have overruled a declared field beside it, as an old
    /// `serviceAccountName` does a new `serviceAccount`.
    fn renewing(&self, applied: &Value, suspects: &[Field]) -> Value {
        let mut object = without(applied, suspects);
        for parent in suspects.iter().map(|field| field.parent()) {
            let declared = parent.get(self.body).into_iter().flat_map(Json::fields);
            for (key, value) in declared.filter(|(_, value)| value.is_string()) {
                parent.then(&format!("f:{key}")).put(&mut object, value.clone());
            }
        }
        object
    }

    fn fields(&self, origin: FieldOrigin) -> Vec<Field> {
        self.undeclared.iter().filter(|found| found.origin == origin).map(|found| found.field.clone()).collect()
    }

    fn with_allocated(&self, object: Value) -> Value {
        let allocated = self.undeclared.iter().filter(|found| found.origin == FieldOrigin::Allocated);
        allocated.fold(object, |object, found| with(&object, found))
    }

    /// What others have put into such an object is never removed to make way.
    fn holds_data(&self) -> bool {
        let id = &self.entry.id;
        matches!(id.class(), Class::Crd | Class::Custom) || id.has_keys() || self.entry.why_data(self.live).is_some()
    }

    /// A patch can remove any field, and takes no right that an apply does not.
    async fn update_to(&self, wanted: &Value) -> Result<Value, Error> {
        self.client.merge(&self.entry.path(), merge_patch(&content(self.live), &content(wanted)), Detail::Full).await
    }

    /// The API server only shows what it would create if the name is free.
    async fn create_like(&self, mut written: Value) -> Result<Value, Error> {
        addresses::leave_out(&mut written, &Address::of(self.live));
        written.put(&["metadata", "generateName"], "trial-");
        self.client.create(&self.entry.collection(), written).await
    }
}

/// What becomes of a field if the API server will not say whether it is a default of the old content.
#[derive(Clone, Copy, PartialEq)]
enum Unproven {
    Stays,
    Goes,
}

/// What a quota counts of an object, beyond that it exists.
fn footprint(object: &Value) -> (Vec<&Value>, Option<(&str, usize)>) {
    let spec = &object["spec"];
    let containers = spec["initContainers"].items().iter().chain(spec["containers"].items());
    let resources =
        containers.flat_map(|container| [&container["resources"]["requests"], &container["resources"]["limits"]]);
    let exposure = Some(spec["type"].text()).filter(|kind| ["NodePort", "LoadBalancer"].contains(kind));
    (resources.collect(), exposure.map(|kind| (kind, spec["ports"].items().len())))
}

fn unless_refused(answer: Result<Value, Error>) -> Result<Option<Value>, Error> {
    answer.map(Some).or_else(|error| if error.is_transient() { Err(error) } else { Ok(None) })
}

fn unless_invalid(answer: Result<Value, Error>) -> Result<Option<Value>, Error> {
    answer.map(Some).or_else(|error| if error.fails_validation() { Ok(None) } else { Err(error) })
}

fn with(object: &Value, found: &Undeclared) -> Value {
    let mut object = object.clone();
    found.field.put(&mut object, found.value.clone());
    object
}

fn without(object: &Value, fields: &[Field]) -> Value {
    let mut object = object.clone();
    fields.iter().for_each(|field| field.remove(&mut object));
    object
}

/// The merge patch that makes `new` of `old`.
fn merge_patch(old: &Value, new: &Value) -> Value {
    if !old.is_object() || !new.is_object() {
        return new.clone();
    }
    let removed = old.fields().filter(|(key, _)| new.get(key).is_none()).map(|(key, _)| (key.clone(), Value::Null));
    let changed = new.fields().filter(|(key, value)| old.get(key) != Some(value));
    removed.chain(changed.map(|(key, value)| (key.clone(), merge_patch(&old[key], value)))).collect()
}
