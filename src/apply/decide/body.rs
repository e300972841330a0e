//! From a declared object to the body of an apply.

use super::{made_up, volumes};
use crate::{
    api::{Reason, names},
    apply::{Entry, Live, Owner, Timing, Yielded, fields::drift},
    cluster::{Seen, applied_by},
    manifest::{
        Class, ContentDigest, Declared, HelmMarks, Injection, Json, ObjectId,
        kinds::ca_bundle,
        marks::{managed_fields, tracking},
    },
    problem::{Problem, Result},
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// All that decides what an object should be.
pub struct Desired<'d> {
    pub declared: &'d Declared,
    pub entry: Entry,
    pub injected: Injected,
    pub variant: Variant,
    pub intent: Intent,
    pub direction: Direction,
    /// JSON pointers to the fields that keep their live values.
    pub ignored: Vec<String>,
    /// The installation's own webhooks that fail open because they block its fix.
    pub opened: &'d BTreeSet<String>,
    /// For a webhook configuration, the installation's Services.
    pub services: Vec<ObjectId>,
    /// For a CRD, the fields that keep its operator's values, each with its JSON pointer.
    pub yielded: Vec<(Yielded, String, Value)>,
}

/// CRDs, webhook configurations and Jobs have an interim variant until the workloads are available. Seals hold the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub enum Variant {
    Interim,
    Final,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intent {
    /// Bringing a revision in.
    Rollout,
    /// Restoring what a revision has brought in.
    Repair,
}

/// Whether the revision is a new one, or one that ran before.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Direction {
    Forward,
    Back,
}

/// The content for a declared object's `Injection`.
#[derive(Default)]
pub enum Injected {
    #[default]
    Nothing,
    PullSecrets(BTreeSet<String>),
    /// Fields of a Secret, such as `data`.
    Secret(Value),
    /// Names the serving certificate, so that the pods restart when it changes.
    CertificateId(String),
    CaBundle(String),
    /// The platform chooses the user and the group of the pods.
    AssignedUser,
    /// By the name of their webhook. One that has none fails open.
    FilledCaBundles(BTreeMap<String, String>),
}

impl Desired<'_> {
    /// Whether it is a CRD that gets no more than the controller needs in order to start.
    pub fn is_provisional(&self) -> bool {
        self.entry.is_due(Timing::AfterWorkloads) && self.variant == Variant::Interim
    }

    /// The declared object with its injected content.
    pub fn body(&self) -> Value {
        let mut body = self.declared.body();
        // Or one owner's release could turn the guard off for the others.
        body.remove_at("/metadata/annotations", names::CONFIRM_DELETE);
        body.remove_at("/metadata/annotations", names::DATA_LOST);
        match &self.injected {
            Injected::PullSecrets(names) if !names.is_empty() => {
                body["imagePullSecrets"] = names.iter().map(|name| json!({"name": name})).collect();
            }
            Injected::Secret(fields) => fields.fields().for_each(|(key, value)| body[key] = value.clone()),
            Injected::CertificateId(id) => {
                body.put(&["spec", "template", "metadata", "annotations", names::CERTIFICATE], id.as_str());
            }
            Injected::CaBundle(bundle) => {
                for holder in ca_bundle::holders(&body) {
                    put_at(&mut body, &holder.pointer, "caBundle", bundle);
                }
            }
            Injected::FilledCaBundles(bundles) => {
                for holder in ca_bundle::unfilled(&body) {
                    match (bundles.get(&holder.name), holder.webhook()) {
                        (Some(bundle), _) => put_at(&mut body, &holder.pointer, "caBundle", bundle),
                        (None, Some(webhook)) => put_at(&mut body, webhook, "failurePolicy", "Ignore"),
                        (None, None) => {}
                    }
                }
            }
            Injected::AssignedUser => {
                for key in ["runAsUser", "runAsGroup"] {
                    body.remove_at("/spec/template/spec/securityContext", key);
                }
            }
            Injected::PullSecrets(_) | Injected::Nothing => {}
        }
        for (_, pointer, value) in &self.yielded {
            body.pointer_mut(pointer).into_iter().for_each(|field| field.clone_from(value));
        }
        body
    }
}

fn put_at(body: &mut Value, pointer: &str, key: &str, text: &str) {
    if let Some(map) = body.pointer_mut(pointer) {
        map.put(&[key], text);
    }
}

/// The body in the variant that is asked for. It is `Final` if the two do not differ.
pub fn in_variant(desired: &Desired, live: Option<&Value>) -> (Value, Variant) {
    let (id, mut body) = (&desired.entry.id, desired.body());
    let differs = desired.variant == Variant::Interim
        && match id.class() {
            Class::Webhook => fail_open(&mut body, live, desired.opened) || !desired.opened.is_empty(),
            // A Job that is cleaned up before its result is recorded would run again.
            _ => id.is_job() && body.remove_at("/spec", "ttlSecondsAfterFinished").is_some(),
        };
    (body, if differs { Variant::Interim } else { Variant::Final })
}

/// Makes the webhooks fail open that are new, or that block the installation's own fix. Returns whether any do.
fn fail_open(body: &mut Value, live: Option<&Value>, opened: &BTreeSet<String>) -> bool {
    let mut any = false;
    for hook in body.items_mut("/webhooks").iter_mut().filter(|hook| hook["failurePolicy"] != "Ignore") {
        let running = live.and_then(|live| live["webhooks"].items().iter().find(|twin| twin["name"] == hook["name"]));
        if running.is_none_or(|running| running["failurePolicy"] == "Ignore") || opened.contains(hook["name"].text()) {
            hook.put(&["failurePolicy"], "Ignore");
            any = true;
        }
    }
    any
}

/// Gives the fields that are left to others their live values, records what the body was made from, and labels it.
pub fn finish(desired: &Desired, mut body: Value, live: Option<&Live>, me: &Owner) -> Value {
    let (id, declared) = (&desired.entry.id, desired.declared);
    let (seen, object) = (live.map(|live| &live.seen), live.and_then(|live| live.object.as_ref()));
    let mut made_from = ContentDigest::of(&body);
    // `kubectl scale` to 0 leaves no trace in managedFields unless it takes the field from someone.
    let scales = id.group == "apps" && ["Deployment", "StatefulSet"].contains(&id.kind.as_str());
    let scaled = object.is_some_and(|object| managed_fields::is_scaled_by_controller(&object["metadata"]));
    if scales && body["spec"]["replicas"].is_null() && !scaled {
        body.put(&["spec", "replicas"], 1);
    }
    // Only a list that Windlass holds shows when someone adds to it.
    match id.class() {
        Class::Role if body.get("aggregationRule").is_none() && body["rules"].is_null() => {
            body.put(&["rules"], json!([]))
        }
        Class::Binding if body["subjects"].is_null() => body.put(&["subjects"], json!([])),
        _ => {}
    }
    made_up::keep(&desired.entry, &mut body, object);
    // An object that others own too keeps the marks that it has, or they would take turns.
    let kept = object.filter(|_| seen.is_some_and(|seen| me.shares(seen))).and_then(HelmMarks::on);
    kept.as_ref().or(declared.marks.as_deref()).inspect(|marks| marks.put_on(&mut body));
    if let Some(object) = object {
        if let Some(time) = object["metadata"]["annotations"].get(names::DATA_LOST) {
            body.put(&["metadata", "annotations", names::DATA_LOST], time.clone());
        }
        desired.ignored.iter().for_each(|pointer| drift::leave_alone(&mut body, object, pointer));
        // Other owners trust the annotation, so `ignore` must not let a CRD pass for the declared one.
        if id.class() == Class::Crd && !desired.ignored.is_empty() {
            made_from = ContentDigest::of(&body);
        }
        volumes::keep_granted(&mut body, object);
        if declared.injection != Some(Injection::CaBundle) {
            drift::keep_injected_ca(&mut body, object);
        }
    }
    tracking::shield(&mut body, object.map_or(&Value::Null, |object| &object["metadata"]), me.instance.as_deref());
    // All owners share one field manager, so leaving out another's label would remove it.
    for owner in seen.into_iter().flat_map(|seen| &seen.owners) {
        body.put(&["metadata", "labels", &names::owner_label(owner)], "true");
    }
    let exact = made_from == declared.digest;
    let digest = if exact { made_from.to_string() } else { format!("{}.{}", declared.digest, made_from.short()) };
    body.put(&["apiVersion"], desired.entry.resource().api_version());
    sign(&mut body, id, digest, seen, me);
    body
}

/// Marks a body as this owner's. `seen` is the object that it is applied over.
pub fn sign(body: &mut Value, id: &ObjectId, digest: String, seen: Option<&Seen>, me: &Owner) {
    body.put(&["metadata", "annotations", names::DIGEST], digest);
    body.put(&["metadata", "annotations", names::APPLIED_BY], applied_by(&me.signature_on(seen), id));
    body.put(&["metadata", "labels", names::MANAGED], "true");
    body.put(&["metadata", "labels", &me.label_on(seen)], "true");
}

/// Fails if the answer to a write lacks one of the marks without which the object cannot be watched or told to be current.
pub fn check_marks(id: &ObjectId, seen: &Seen, me: &Owner, written: Marks) -> Result<()> {
    let lost = match written {
        _ if !seen.managed => format!("label {}", names::MANAGED),
        _ if !me.owns(seen) => format!("label {}", me.label_on(Some(seen))),
        Marks::All if seen.digest.is_none() => format!("annotation {}", names::DIGEST),
        Marks::All | Marks::Labels => return Ok(()),
    };
    let message = format!(
        "{id}: an admission webhook or policy removes the {lost}, without which Windlass cannot look after the object; have it keep all keys under windlass.dev"
    );
    Err(Problem::new(Reason::ApplyFailed, message))
}

/// Which of Windlass's marks a write has set.
#[derive(Clone, Copy)]
pub enum Marks {
    Labels,
    All,
}
