//! The engine's decisions, as tables.

use super::{
    change::{Precondition, Replacement},
    removal::{self, Removal},
};
use crate::{
    api::{DeletionPolicy, InstallationSpec, StepAction, names},
    apply::*,
    manifest::{ContentDigest, Declared, Json, ObjectId, Resource},
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

static NONE_OPENED: BTreeSet<String> = BTreeSet::new();

fn owner(name: &str, member: Option<&str>) -> Owner {
    Owner::new(name, &InstallationSpec { cluster: member.map(String::from), ..InstallationSpec::default() })
}

fn object(api_version: &str, kind: &str, fields: Value) -> Declared {
    let mut body = json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "a", "name": "x"}});
    json_patch::merge(&mut body, &fields);
    Declared::new(&body, None)
}

fn settings(value: &str) -> Declared {
    object("v1", "ConfigMap", json!({"data": {"key": value}}))
}

/// Each version is its name and its fields. The last one is stored.
fn crd(versions: &[(&str, &[&str])]) -> Declared {
    let last = versions[versions.len() - 1].0;
    let versions = Vec::from_iter(versions.iter().map(|(name, fields)| {
        let properties = Value::from_iter(fields.iter().map(|field| (*field, json!({"type": "string"}))));
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
        json!({"name": name, "served": true, "storage": *name == last, "schema": schema})
    }));
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!({"spec": {"versions": versions}}))
}

fn entry(declared: &Declared) -> Entry {
    let resource = Resource::new(&declared.id.group, &declared.version, "things");
    Entry { standing: Standing::Settled(declared.digest), ..Entry::new(declared.id.clone(), &resource) }
}

fn desired(declared: &Declared, intent: Intent) -> Desired<'_> {
    let (entry, injected) = (entry(declared), Injected::Nothing);
    let (variant, direction, ignored, services) = (Variant::Final, Direction::Forward, Vec::new(), Vec::new());
    Desired {
        declared,
        entry,
        injected,
        variant,
        intent,
        direction,
        ignored,
        opened: &NONE_OPENED,
        services,
        yielded: Vec::new(),
    }
}

fn alone(me: &Owner) -> Owners<'_> {
    Owners { me, voters: Vec::new(), consents: false }
}

fn voter(name: &str, runs: &Declared, wants: &Declared) -> Voter {
    Voter {
        name: name.into(),
        known: true,
        runs: Some(runs.digest),
        wants: Some(wants.digest),
        copy: Some(runs.body()),
    }
}

/// The field set that an apply of `value` holds.
fn field_set(value: &Value) -> Value {
    json!(serde_json::Map::from_iter(value.fields().map(|(key, child)| (format!("f:{key}"), field_set(child)))))
}

/// The object as the API server would have it after `by` has created it.
fn created(declared: &Declared, by: &Owner) -> Value {
    let Change::Create(mut body) = decide(&desired(declared, Intent::Rollout), None, &alone(by)).unwrap().change else {
        panic!("a missing object is not created");
    };
    let managers = json!([{"manager": "windlass", "operation": "Apply", "fieldsV1": field_set(&body)}]);
    body.put(&["metadata", "managedFields"], managers);
    let stored = crate::manifest::kinds::crd::Crd(&body).storage().to_owned();
    with(body, json!({"status": {"storedVersions": [stored]}}))
}

fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

fn joined_by(object: Value, owner: &str) -> Value {
    with(object, json!({"metadata": {"labels": {names::owner_label(owner): "true"}}}))
}

fn decision(desired: &Desired, object: &Value, owners: &Owners) -> crate::problem::Result<Decision> {
    decide(desired, Some(&Live::of(&desired.entry.id, object.clone())), owners)
}

/// The claim and the change, or the reason of the refusal.
fn outcome(desired: &Desired, object: &Value, owners: &Owners) -> String {
    decision(desired, object, owners).map_or_else(
        |problem| problem.reason.to_string(),
        |decision| {
            let change = format!("{:?}", decision.change);
            format!("{:?} {}", decision.claim, change.split('(').next().unwrap())
        },
    )
}

fn update_of(decision: Decision) -> Update {
    let Change::Update(update) = decision.change else { panic!("{decision:?} is no update") };
    update
}

#[test]
fn an_object_is_only_written_by_an_owner_that_can_prove_it() {
    let (me, new, old) = (owner("me", None), settings("new"), settings("old"));
    let elsewhere = object("v1", "ConfigMap", json!({"metadata": {"name": "original"}}));
    let copy = with(created(&elsewhere, &me), json!({"metadata": {"name": "x"}}));
    let drifted = with(created(&new, &me), json!({"data": {"key": "edited"}, "metadata": {"managedFields": []}}));
    let deleting = with(created(&new, &me), json!({"metadata": {"deletionTimestamp": "now"}}));
    let released = |by: &Owner, to: &Owner| {
        let live = created(&old, by);
        let patch = removal::unlabelling(by, to, &entry(&old), &live, Removal::Release(""));
        with(live, patch)
    };
    for (live, adopts, applied, expected) in [
        (created(&new, &me), false, true, "Own None"),
        (drifted, false, true, "Own Update"),
        (created(&old, &me), false, true, "Change Update"),
        (created(&old, &me), false, false, "Change Update"),
        (created(&new, &owner("other", None)), false, false, "Join Join"),
        (deleting, false, true, "Create Recreate"),
        (released(&me, &me), false, false, "Change Update"),
        (released(&owner("other", None), &me), false, false, "Change Update"),
        (released(&me, &owner("other", None)), false, false, "Conflict"),
        (old.body(), false, false, "Conflict"),
        (old.body(), true, false, "Adopt Update"),
        (old.body(), false, true, "Change Update"),
        (copy.clone(), false, false, "Conflict"),
        (copy, true, false, "Adopt Update"),
    ] {
        let (mut desired, me) = (desired(&new, Intent::Rollout), Owner { adopts, ..me.clone() });
        desired.entry.applied = applied;
        assert_eq!(outcome(&desired, &live, &alone(&me)), expected, "{live}");
    }
}

#[test]
fn a_shared_object_changes_only_if_its_other_owners_agree() {
    let (me, new, old) = (owner("me", None), settings("new"), settings("old"));
    let live = joined_by(created(&old, &owner("other", None)), "me");
    let stranger = |wants: &Declared| Voter { known: false, copy: None, ..voter("other", &old, wants) };
    for (intent, other, consents, expected) in [
        (Intent::Rollout, Some(voter("other", &old, &old)), false, "Conflict"),
        (Intent::Rollout, Some(voter("other", &old, &new)), false, "Change Update"),
        (Intent::Rollout, Some(stranger(&old)), false, "Conflict"),
        (Intent::Rollout, Some(stranger(&new)), false, "Change Update"),
        (Intent::Rollout, None, false, "Change Update"),
        (Intent::Repair, Some(voter("other", &old, &new)), false, "Conflict"),
        (Intent::Repair, Some(stranger(&old)), false, "Conflict"),
        (Intent::Repair, Some(voter("other", &old, &old)), true, "Yield None"),
        (Intent::Repair, Some(voter("other", &new, &new)), false, "Change Update"),
    ] {
        let owners = Owners { me: &me, voters: Vec::from_iter(other), consents };
        assert_eq!(outcome(&desired(&new, intent), &live, &owners), expected, "{intent:?} against {:?}", owners.voters);
    }
}

#[test]
fn a_namesake_under_another_windlass_is_another_owner() {
    let (local, remote, declared) = (owner("me", None), owner("me", Some("edge")), settings("a"));
    let live = created(&declared, &local);
    assert_eq!(outcome(&desired(&declared, Intent::Rollout), &live, &alone(&remote)), "Join Join");
    assert_eq!(
        removal::decide(&remote, &entry(&declared), &live, DeletionPolicy::IfUnused, removal::Tie::None),
        Removal::Forget
    );
    let shared = joined_by(live, &remote.alias);
    for me in [&local, &remote] {
        assert_eq!(outcome(&desired(&declared, Intent::Repair), &shared, &alone(me)), "Own None");
        assert_eq!(
            removal::decide(me, &entry(&declared), &shared, DeletionPolicy::IfUnused, removal::Tie::None),
            Removal::Leave
        );
    }
}

#[test]
fn a_shared_crd_is_used_or_widened_but_never_narrowed_or_stored_otherwise() {
    let me = owner("me", None);
    let theirs = crd(&[("v1", &["a", "b"])]);
    let live = created(&theirs, &owner("other", None));
    for (mine, expected) in [
        (crd(&[("v1", &["a"])]), "Yield Label"),
        (crd(&[("v1", &["a", "b", "c"])]), "Change Update"),
        (crd(&[("v1", &["a", "c"])]), "Conflict"),
        (crd(&[("v1", &["a", "b"]), ("v2", &["a", "b"])]), "Conflict"),
    ] {
        let owners = Owners { me: &me, voters: vec![voter("other", &theirs, &theirs)], consents: false };
        assert_eq!(outcome(&desired(&mine, Intent::Rollout), &live, &owners), expected, "{}", mine.body());
    }
}

#[test]
fn a_crd_loses_a_stored_version_only_after_its_objects_have_moved() {
    let (me, new) = (owner("me", None), crd(&[("v2", &["a"])]));
    let object = created(&crd(&[("v1", &["a"])]), &me);
    let mut desired = desired(&new, Intent::Rollout);
    assert_eq!(outcome(&desired, &object, &alone(&me)), "Change Migrate");
    let versions = |desired: &Desired, migrated| {
        let live = Live { migrated, ..Live::of(&new.id, object.clone()) };
        update_of(decide(desired, Some(&live), &alone(&me)).unwrap()).body["spec"]["versions"].items().len()
    };
    assert_eq!(versions(&desired, true), 1);
    desired.variant = Variant::Interim;
    assert_eq!(versions(&desired, false), 2);
}

#[test]
fn only_a_planned_step_or_a_repair_may_replace_and_never_what_holds_data() {
    let (me, kept) = (owner("me", None), json!({"metadata": {"annotations": {names::KEEP: "true"}}}));
    for (api_version, kind, marks, action, expected) in [
        ("apps/v1", "Deployment", json!({}), Some(StepAction::Replace), Replacement::Allowed),
        ("apps/v1", "Deployment", json!({}), None, Replacement::Allowed),
        ("apps/v1", "Deployment", json!({}), Some(StepAction::Update), Replacement::Unplanned),
        ("apps/v1", "Deployment", kept, Some(StepAction::Replace), Replacement::Never),
        ("v1", "PersistentVolumeClaim", json!({}), None, Replacement::Never),
        ("a.test/v1", "Widget", json!({}), None, Replacement::Never),
    ] {
        let [old, new] = [1, 2].map(|size| object(api_version, kind, json!({"spec": {"size": size}})));
        let mut desired = desired(&new, Intent::Rollout);
        action.into_iter().for_each(|action| desired.entry.plan(action, Timing::InStage));
        let update = update_of(decision(&desired, &with(created(&old, &me), marks), &alone(&me)).unwrap());
        assert_eq!(
            (update.replacement, update.precondition),
            (expected, Precondition::Version),
            "{kind} as {action:?}"
        );
    }
}

#[test]
fn an_adoption_drops_former_owners_and_copied_labels() {
    let (me, declared) = (Owner { adopts: true, ..owner("me", None) }, settings("a"));
    let live = joined_by(with(declared.body(), json!({"metadata": {"ownerReferences": [{"uid": "1"}]}})), "other");
    let update = update_of(decision(&desired(&declared, Intent::Rollout), &live, &alone(&me)).unwrap());
    let adopted = with(with(live, update.takeover.unwrap()), update.body);
    assert_eq!(adopted["metadata"].get("ownerReferences"), None);
    assert_eq!(*Live::of(&declared.id, adopted).seen.owners, ["me"]);
}

#[test]
fn ignored_fields_keep_a_crd_from_passing_for_the_declared_one() {
    let (me, declared) = (owner("me", None), crd(&[("v1", &["a"])]));
    let live = with(created(&crd(&[("v1", &[])]), &me), json!({"spec": {"conversion": {"strategy": "None"}}}));
    let desired = Desired { ignored: vec!["/spec/conversion".into()], ..desired(&declared, Intent::Rollout) };
    let body = update_of(decision(&desired, &live, &alone(&me)).unwrap()).body;
    assert!(body["metadata"]["annotations"][names::DIGEST].text().parse::<ContentDigest>().is_err());
}

#[test]
fn a_removal_deletes_only_what_is_provably_the_installations_alone_and_holds_no_data() {
    use DeletionPolicy::*;
    use Removal::*;
    let me = owner("me", None);
    let own = |kind: &str| created(&object("v1", kind, json!({})), &me);
    let kept = with(own("ConfigMap"), json!({"metadata": {"annotations": {names::KEEP: "true"}}}));
    for (live, policy, expected) in [
        (own("ConfigMap"), IfUnused, Delete),
        (own("ConfigMap"), Orphan, Release("")),
        (with(own("ConfigMap"), json!({"metadata": {"name": "copy"}})), Cascade, Forget),
        (created(&settings("a"), &owner("other", None)), Cascade, Forget),
        (joined_by(own("ConfigMap"), "other"), Cascade, Leave),
        (kept.clone(), IfUnused, Release("")),
        (kept, Cascade, Delete),
        (own("PersistentVolumeClaim"), KeepCRDs, Release("")),
        (own("Secret"), IfUnused, Delete),
        (with(own("Secret"), json!({"data": {"theirs": "YQ=="}})), IfUnused, Release("")),
        (with(own("ConfigMap"), json!({"binaryData": {"theirs": "YQ=="}})), IfUnused, Release("")),
        (own("Namespace"), Cascade, Release("")),
        (created(&crd(&[("v1", &[])]), &me), KeepCRDs, Release("")),
    ] {
        let entry = Entry::new(ObjectId::of(&live), &Resource::core("things"));
        let removal = match removal::decide(&me, &entry, &live, policy, removal::Tie::None) {
            Release(_) => Release(""),
            removal => removal,
        };
        assert_eq!(removal, expected, "{policy:?}: {live}");
    }
}

#[test]
fn a_prune_deletes_only_what_its_plan_did() {
    for (declared, fate, expected) in [
        (settings("a"), Fate::Delete, Removal::Delete),
        (settings("a"), Fate::DeleteIfLastOwner, Removal::Delete),
        (settings("a"), Fate::Keep, Removal::Release("the plan did not delete it")),
        (settings("a"), Fate::Unplanned, Removal::Release("the plan did not delete it")),
        (crd(&[("v1", &[])]), Fate::Keep, Removal::Keep),
    ] {
        let entry = Entry { standing: Standing::Dropped(fate), ..entry(&declared) };
        assert_eq!(removal::within_plan(Removal::Delete, &entry), expected, "{fate:?}");
    }
}

#[test]
fn a_way_back_leaves_a_shared_object_to_owners_that_have_moved_on() {
    let (me, new, old) = (owner("me", None), settings("new"), settings("old"));
    let live = joined_by(created(&new, &owner("other", None)), "me");
    let back = Desired { direction: Direction::Back, ..desired(&old, Intent::Rollout) };
    let mut later = desired(&old, Intent::Repair);
    later.entry.turn(Standing::Outvoted);
    for (desired, other, expected) in [
        (&back, voter("other", &new, &new), "Outvoted None"),
        (&back, voter("other", &old, &new), "Change Update"),
        (&later, voter("other", &new, &new), "Outvoted None"),
        (&later, voter("other", &old, &old), "Change Update"),
    ] {
        assert_eq!(outcome(desired, &live, &Owners { voters: vec![other], ..alone(&me) }), expected);
    }
}
