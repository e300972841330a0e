use super::plan::*;
use crate::{
    api::{
        DeletionPolicy::{self, *},
        InstallationSpec,
        Reason::*,
    },
    apply::{Entry, removal::Removal},
    install::state::{
        Departure, hooks,
        tests::{end_hook, hook_run, spec},
    },
    manifest::{HookPhase, Moment, ObjectId, Resource},
    store::Inventory,
};
use jiff::Timestamp;
use serde_json::json;

fn named(kind: &str) -> ObjectId {
    match kind {
        "Crd" => ObjectId::crd("as.a.test"),
        kind => ObjectId::new(if kind == "Deployment" { "apps" } else { "" }, kind, "a", "b"),
    }
}

fn remains(kind: &str, removal: Removal) -> Remains {
    let (uid, other_owners, finalizers, conversion, in_use, instances) = Default::default();
    let (id, [is_hook, is_served_by_others, hides_objects]) = (named(kind), [false; 3]);
    Remains {
        id,
        uid,
        removal,
        is_hook,
        other_owners,
        is_served_by_others,
        finalizers,
        conversion,
        in_use,
        hides_objects,
        instances,
    }
}

fn used_crd(removal: Removal) -> Remains {
    Remains { in_use: Some("1 as.a.test".into()), ..remains("Crd", removal) }
}

fn having<const N: usize>(objects: [Remains; N]) -> UninstallFacts {
    UninstallFacts { objects: objects.into(), ..UninstallFacts::default() }
}

/// It has a Deployment and a pre-delete hook.
fn installed() -> Inventory {
    let entries = vec![Entry { applied: true, ..Entry::new(named("Deployment"), &Resource::core("any")) }];
    Inventory { version: 1, entries, hook_runs: vec![hook_run(HookPhase::PreDelete)], ..Inventory::default() }
}

fn hooked() -> InstallationSpec {
    spec(json!({"hooks": "Run"}))
}

fn planned(inventory: &Inventory, policy: DeletionPolicy, facts: &UninstallFacts) -> UninstallPlan {
    plan(&hooked(), inventory, Departure::Uninstall(policy), facts)
}

#[test]
fn an_uninstall_waits_for_what_its_policy_protects() {
    let needed =
        UninstallFacts { is_undeleting: true, dependents: vec!["b".into()], ..having([used_crd(Removal::Delete)]) };
    let converting = |crd, service| {
        having([
            Remains { conversion: Some((named("Service"), "v1".into())), ..remains("Crd", crd) },
            remains("Service", service),
        ])
    };
    let operator = |removal| remains("Deployment", removal);
    let served_by_others = Remains { is_served_by_others: true, ..used_crd(Removal::Leave) };
    let started = hooks::start(&installed(), Moment::BeforeUninstall, Timestamp::UNIX_EPOCH);
    let failed = end_hook(&started, &hooked(), Moment::BeforeUninstall, true);
    for (inventory, policy, facts, expected) in [
        (&installed(), IfUnused, &needed, &[Undeleting, DependentsRemain, CustomResourcesRemain][..]),
        (&installed(), Cascade, &needed, &[Undeleting, DependentsRemain]),
        (&installed(), Orphan, &needed, &[Undeleting]),
        (&Inventory::default(), IfUnused, &needed, &[]),
        (&installed(), IfUnused, &having([used_crd(Removal::Leave)]), &[]),
        (
            &installed(),
            IfUnused,
            &having([used_crd(Removal::Release("")), operator(Removal::Delete)]),
            &[CustomResourcesRemain],
        ),
        (&installed(), IfUnused, &having([used_crd(Removal::Release("")), operator(Removal::HandOver)]), &[]),
        (&installed(), IfUnused, &having([served_by_others, operator(Removal::Delete)]), &[]),
        (&installed(), Cascade, &converting(Removal::Leave, Removal::Delete), &[DependentsRemain]),
        (&installed(), Cascade, &converting(Removal::Leave, Removal::Leave), &[]),
        (&installed(), KeepCRDs, &converting(Removal::Release(""), Removal::Delete), &[]),
        (&failed, IfUnused, &having([]), &[HookFailed]),
        (&failed, KeepCRDs, &having([]), &[]),
    ] {
        let waits = planned(inventory, policy, facts).waits;
        assert_eq!(Vec::from_iter(waits.iter().map(|wait| wait.reason)), expected, "{policy:?}: {waits:?}");
    }
    assert_eq!(plan(&hooked(), &installed(), Departure::WithWindlass, &needed).waits, []);
}

#[test]
fn delete_hooks_run_only_if_the_operator_and_its_data_go() {
    let filled = Remains { instances: vec![(named("A"), "1".into())], ..remains("Crd", Removal::Delete) };
    for (policy, object, expected) in [
        (IfUnused, remains("Deployment", Removal::Delete), "Hook Delete"),
        (IfUnused, remains("Deployment", Removal::Leave), "Keep"),
        (IfUnused, remains("PersistentVolumeClaim", Removal::Release("")), "Keep"),
        (IfUnused, remains("ConfigMap", Removal::Release("")), "Hook Keep"),
        (IfUnused, remains("Crd", Removal::Leave), "Hook Keep"),
        (IfUnused, used_crd(Removal::Leave), "Keep"),
        (Cascade, filled, "Hook Delete Delete"),
        (KeepCRDs, remains("Deployment", Removal::Delete), "Delete"),
        (Orphan, remains("ConfigMap", Removal::Forget), ""),
    ] {
        let plan = planned(&installed(), policy, &having([object]));
        let actions = Vec::from_iter(plan.steps.iter().map(|step| step.action.to_string())).join(" ");
        assert_eq!((&*actions, plan.runs_hooks), (expected, expected.starts_with("Hook")), "{policy:?}");
    }
}
