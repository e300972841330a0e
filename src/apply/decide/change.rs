//! The change that an object needs, once its owner's claim on it is settled.

use super::{body::finish, patches::namespace_patch};
use crate::{
    api::{StepAction, names},
    apply::{
        Claim, Desired, Entry, Intent, Live, Owner, Variant, Yielded,
        fields::{
            drift::{self, Match},
            takeover::{self, TakenFrom},
            yielding,
        },
        write::contest::Rival,
    },
    cluster::Seen,
    manifest::{
        Class, HelmMarks, Injection, Json,
        marks::{data, managed_fields, tracking},
        version_text,
    },
    olm::format,
};
use serde_json::{Value, json};

/// Ends the digest annotation between a takeover and the apply that follows it.
const TAKEN: &str = ".taken";

#[derive(Debug)]
pub struct Decision {
    pub change: Change,
    pub claim: Claim,
    /// The variant that the object has afterwards.
    pub variant: Variant,
    pub trust: Trust,
    /// Whether Windlass writes it in its own name.
    pub privileged: bool,
    /// The declared labels of a namespace that someone has set otherwise, and that stay so.
    pub overruled: Vec<String>,
    /// The declared fields that keep another manager's values.
    pub yielded: Vec<Yielded>,
}

#[derive(Debug)]
pub enum Change {
    None,
    /// The object is someone else's, and is used as it is.
    Borrow,
    Create(Value),
    /// The object is being deleted, and is created once it is gone.
    Recreate(Value),
    /// The content is right, and only the owner label is added.
    Join,
    /// A merge patch of labels and annotations.
    Label(Value),
    Update(Update),
    /// A CRD's objects are rewritten, after an update that changes its storage version. Then it is decided anew.
    Migrate(Option<Update>),
}

#[derive(Debug)]
pub struct Update {
    pub body: Value,
    /// The merge patch that first takes fields, labels and ownerReferences from others.
    pub takeover: Option<Value>,
    pub precondition: Precondition,
    pub replacement: Replacement,
    /// It undoes someone's change, rather than bringing a new one.
    pub restores: bool,
    /// Who made that change. A person with kubectl is no rival, and is always undone.
    pub rival: Option<Rival>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precondition {
    /// The apply fails if the object has changed since it was read.
    Version,
    /// It only fails if the object has been deleted, so the answer may hold changes that no one has looked at.
    Uid,
}

/// What happens if an immutable field would change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Replacement {
    Allowed,
    /// The rollout's plan has another step for the object.
    Unplanned,
    /// It holds data.
    Never,
}

/// For how long the object may be taken to be right without reading it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trust {
    /// Until its metadata shows drift. This is stored.
    Sealed,
    /// Until it changes in any way. This is kept in memory.
    UntilChanged,
    None,
}

impl Decision {
    /// Whether it changes a CRD that exists, which the stored objects must be checked for.
    pub fn alters_crd(&self, entry: &Entry) -> bool {
        entry.id.class() == Class::Crd && matches!(self.change, Change::Update(_) | Change::Migrate(_))
    }
}

pub fn outline(change: Change, claim: Claim) -> Decision {
    let (overruled, yielded) = Default::default();
    Decision { change, claim, variant: Variant::Final, trust: Trust::Sealed, privileged: false, overruled, yielded }
}

/// At rest nothing is written, not even a new seal.
fn trust_without_write(desired: &Desired) -> Trust {
    if desired.intent == Intent::Repair && desired.entry.seal.is_some() { Trust::UntilChanged } else { Trust::Sealed }
}

/// A namespace is patched and never applied, since it may be anyone's.
pub fn label_namespace(desired: &Desired, live: &Live, object: &Value, claim: Claim, me: &Owner) -> Decision {
    let mut body = desired.body();
    tracking::shield(&mut body, &object["metadata"], me.instance.as_deref());
    let (patch, overruled) = namespace_patch(me.name_on(Some(&live.seen)), &body, object);
    match patch == json!({}) {
        false => Decision { overruled, ..outline(Change::Label(patch), claim) },
        true => Decision { overruled, trust: trust_without_write(desired), ..outline(Change::None, claim) },
    }
}

pub fn use_as_it_is(desired: &Desired, live: &Live, object: &Value, me: &Owner) -> Decision {
    let labels = json!({names::MANAGED: "true", me.label_on(Some(&live.seen)): "true"});
    let mut patch = json!({"metadata": {"resourceVersion": version_text(object), "labels": labels}});
    let shield = tracking::lacking_shield(&object["metadata"], me.instance.as_deref());
    let is_marked = live.seen.managed && me.owns(&live.seen) && shield.is_empty();
    shield.into_iter().for_each(|(key, value)| patch.put(&["metadata", "annotations", &key], value));
    let change = if is_marked { Change::None } else { Change::Label(patch) };
    // Any other object is written once the other owner has gone.
    let is_final = desired.entry.id.class() == Class::Crd || desired.entry.is_only_used();
    let trust = if is_final { Trust::Sealed } else { Trust::UntilChanged };
    Decision { trust, ..outline(change, Claim::Yield) }
}

pub fn converge(
    desired: &Desired,
    shaped: (Value, Variant),
    live: &Live,
    object: &Value,
    claim: Claim,
    me: &Owner,
) -> Decision {
    let (mut body, variant) = (finish(desired, shaped.0, Some(live), me), shaped.1);
    let rewritten = yielding::find(desired, live, object, claim);
    for field in &rewritten {
        if let Some(value) = body.pointer_mut(&field.place.pointer) {
            value.clone_from(field.live);
        }
    }
    // Windlass holds an autoscaler's number once an upgrade has carried it, and still does when that autoscaler has gone.
    let replicas = &body["spec"]["replicas"];
    let comparable = digest_annotation(&body) == digest_annotation(object)
        && live.seen.managed
        && live.seen.authentic
        && (!replicas.is_i64() || *replicas == object["spec"]["replicas"])
        && !takeover::has_strays(object, &body);
    let excused = Vec::from_iter(rewritten.iter().map(|field| &field.place.members));
    let fit = if comparable { drift::compare(&body, object, &excused) } else { Match::Drifted };
    let (change, trust) = match (claim, fit) {
        (Claim::Join, Match::Owned | Match::Equal) => (Change::Join, Trust::Sealed),
        (Claim::Own, Match::Owned) => (Change::None, trust_without_write(desired)),
        (Claim::Own, Match::Equal) => (Change::None, Trust::UntilChanged),
        _ => {
            let update = update(desired, body, live, object, claim, me);
            let precondition = if rewritten.is_empty() { update.precondition } else { Precondition::Version };
            (Change::Update(Update { precondition, ..update }), Trust::Sealed)
        }
    };
    let of_crd = desired.yielded.iter().map(|(record, ..)| record.clone());
    let yielded = rewritten.into_iter().map(|field| field.record).chain(of_crd).collect();
    Decision { variant, trust, yielded, ..outline(change, claim) }
}

fn digest_annotation(object: &Value) -> &str {
    object["metadata"]["annotations"][names::DIGEST].text()
}

pub fn update(desired: &Desired, mut body: Value, live: &Live, object: &Value, claim: Claim, me: &Owner) -> Update {
    let (entry, seen, annotated) = (&desired.entry, &live.seen, digest_annotation(object));
    let takeover = match claim {
        Claim::Adopt => Some(adoption(&mut body, seen, object, me)),
        // Its fields went to Helm when it was released.
        _ if seen.owners.is_empty() && me.has_released(seen) && HelmMarks::on(object).is_some() => {
            takeover::taken_back_from_helm(object).map(|entries| json!({"metadata": {"managedFields": entries}}))
        }
        _ => takeover::takeover(object, &body, TakenFrom::Kubectl).filter(|takeover| takeover.strays).map(|takeover| {
            let mut patch = json!({"metadata": {"managedFields": takeover.managed_fields}});
            // If the apply then fails, the strays look like Windlass's own fields, and only this says that one is due.
            if let Some(digest) = seen.digest {
                patch.put(&["metadata", "annotations", names::DIGEST], format!("{digest}{TAKEN}"));
            }
            patch
        }),
    };
    // A shield and Helm's marks are outside the digest, and an object may come by either later.
    let gains = |has: fn(&Value) -> bool| has(&body) && !has(object);
    let gains_marks = gains(|one| one["metadata"]["annotations"].get(names::SHIELD).is_some())
        || gains(|one| HelmMarks::on(one).is_some());
    let restores = annotated == digest_annotation(&body) && !gains_marks
        || annotated.ends_with(TAKEN)
        || desired.intent == Intent::Repair
            && (seen.digest != entry.digest() || is_peers_work(entry, seen, object, me));
    let rival = match restores {
        true if is_peers_work(entry, seen, object, me) => Some(Rival::Manager("another installation".into())),
        true => match managed_fields::last_editor(&object["metadata"]) {
            Some(editor) if managed_fields::is_kubectl(editor) => None,
            Some(editor) => Some(Rival::Manager(editor["manager"].text().into())),
            None => Some(Rival::Remover),
        },
        false => None,
    };
    let replacement = match (entry.id.class(), entry.action()) {
        (Class::Crd | Class::Custom | Class::Namespace, _) => Replacement::Never,
        _ if data::why_irreplaceable(&entry.id, object).or(entry.why_data_by_record()).is_some() => Replacement::Never,
        (_, None | Some(StepAction::Replace)) => Replacement::Allowed,
        _ => Replacement::Unplanned,
    };
    // A workload's controller answers an edit by writing status, which would fail nearly every repair that insists on
    // the version. But the version is needed wherever the body carries values of the live object.
    let by_uid = desired.intent == Intent::Repair
        && (entry.id.class(), claim) == (Class::Workload, Claim::Own)
        && takeover.is_none()
        && desired.ignored.is_empty()
        && !me.shares(seen)
        && !managed_fields::is_scaled_by_controller(&object["metadata"]);
    let precondition = if by_uid { Precondition::Uid } else { Precondition::Version };
    Update { body, takeover, precondition, replacement, restores, rival }
}

/// Whether some Windlass has applied other content than this owner's, which no vote can always prevent: two hubs may use
/// the same names, and each owner issues its own certificates.
fn is_peers_work(entry: &Entry, seen: &Seen, object: &Value, me: &Owner) -> bool {
    let annotations = managed_fields::ours(&object["metadata"]).map(|ours| &ours["f:metadata"]["f:annotations"]);
    let applied_by_windlass = annotations.is_some_and(|held| held.get(format!("f:{}", names::DIGEST)).is_some());
    let own_injection = !matches!(entry.injection, None | Some(Injection::PullSecrets(_)));
    let signed_by_peer = seen.signature.is_some() && !me.has_signed(seen);
    applied_by_windlass && (seen.digest != entry.digest() || own_injection && signed_by_peer)
}

/// Frees an object from its former installers: their fields, their ownerReferences, their tracking marks, and copied owner labels.
fn adoption(body: &mut Value, seen: &Seen, object: &Value, me: &Owner) -> Value {
    let mut patch = json!({"metadata": {"ownerReferences": null}});
    if object["kind"] == "CustomResourceDefinition" {
        patch.put(&["metadata", "annotations", names::ADOPTED], "true");
    }
    if let Some(takeover) = takeover::takeover(object, body, TakenFrom::FormerInstallers) {
        patch.put(&["metadata", "managedFields"], takeover.managed_fields);
    }
    for label in me.others(seen).map(names::owner_label) {
        body.remove_at("/metadata/labels", &label);
        patch.put(&["metadata", "labels", &label], Value::Null);
    }
    let labels = object["metadata"]["labels"].fields().map(|(label, _)| ("labels", label.as_str()));
    let mut marks = Vec::from_iter(labels.filter(|(_, label)| format::is_owner_label(label)));
    marks.append(&mut tracking::marks(&object["metadata"]));
    for (map, key) in marks.into_iter().filter(|(map, key)| body["metadata"][map].get(key).is_none()) {
        patch.put(&["metadata", map, key], Value::Null);
    }
    patch
}
