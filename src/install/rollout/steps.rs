//! What a rollout, a repair and an uninstall consist of. Every step can be repeated, and a pass starts from the first.

use crate::{
    api::DeletionPolicy,
    apply::{Direction, Entry, Timing, Variant},
    manifest::{Class, Moment, Stage, Teardown},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Stores new webhook certificates, if any are due.
    RenewCertificates,
    /// Puts the CRDs back under the guard whose deletion was given up.
    RestoreGuard,
    Apply(Stage, Variant, Writes),
    /// Applies other operators' custom resources early, and goes on whatever comes of it.
    TryForeignResources,
    Await(Gate),
    /// Goes on with the hooks that are running. It comes first, since any other step could undo what they do.
    ResumeHooks,
    Hooks(Moment),
    /// Runs the last hooks before the workloads are ready, if those seem to wait for them. Helm runs them at once.
    OverdueHooks,
    /// Users' resources, and `spec.checks`.
    Check,
    /// Stores the CA bundles that hooks have filled in.
    RecordCaBundles,
    GiveUpHookObjects,
    /// Keeps the Services that a CRD which has not gone back still converts through.
    KeepConversionServices,
    /// Removes the dropped Services whose addresses the revision needs.
    MakeWay,
    /// Removes what the current revision has dropped.
    Prune(Teardown),
    /// Lets the webhooks that were made to fail open have their declared policy again.
    CloseWebhooks,
    /// In a rollout that goes this way, treats the CRDs that had to wait for the controller like any other from now on.
    EndDeferral(Direction),

    /// Takes the entries up to this phase out of repair.
    GiveUp(Teardown),
    Remove(Teardown, DeletionPolicy),
    /// Deletes the webhook configurations that the operator made itself.
    RemoveRegisteredWebhooks(DeletionPolicy),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    /// Each CRD is established, or only lacks the `caBundle` that its operator will inject.
    CrdsAccepted,
    /// The same, for those that are created before the hooks.
    CrdsOfHooks,
    CrdsEstablished,
    /// The shared role holds this installation's rules, so that its controller starts with its rights.
    Aggregation,
    /// Rollouts, Jobs and APIServices are ready.
    Workloads,
    /// The rules in `spec.health` hold.
    Health,
    /// The objects of the CRDs that a rollback has left behind can be read.
    Readable,
}

/// Which objects of a stage are written, and to what end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writes {
    Rollout,
    /// The part of a rollout that its first hooks may need.
    BeforeHooks,
    /// The part that goes on beside hooks which have started early. It undoes nothing that they do to a workload.
    BesideHooks,
    Repair,
    /// A repair of those that the rollout leaves as they are, or has written already.
    RepairSoFar,
}

impl Writes {
    pub fn includes(self, entry: &Entry) -> bool {
        let due = match self {
            Self::Rollout | Self::Repair => true,
            Self::BeforeHooks => entry.is_due(Timing::BeforeHooks),
            Self::BesideHooks => entry.seal.is_none() || matches!(entry.id.class(), Class::Webhook | Class::Crd),
            Self::RepairSoFar => entry.action().is_none() || entry.seal.is_some(),
        };
        let is_left_behind = entry.is_left_behind() && entry.id.class() == Class::Custom;
        due && !entry.is_borrowed() && !is_left_behind
    }
}

/// Whether some of the installation's own webhooks fail open, because they block its fix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Webhooks {
    AsDeclared,
    Opened,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Checks {
    /// There are none, or they have passed.
    Clear,
    Due,
}

const STAGES: [Stage; 7] = [
    Stage::Foundations,
    Stage::Roles,
    Stage::Configuration,
    Stage::Workloads,
    Stage::Registrations,
    Stage::ForeignResources,
    Stage::CustomResources,
];

/// These are taken in order, up to the first that waits or fails.
pub fn rollout(webhooks: Webhooks, checks: Checks) -> Vec<Step> {
    use Stage::*;
    use Step::*;
    use Variant::*;
    let apply = |stage, variant| Apply(stage, variant, Writes::Rollout);
    let prune = || [KeepConversionServices].into_iter().chain(Teardown::ALL.map(Prune));
    let mut steps = vec![
        ResumeHooks,
        RestoreGuard,
        Apply(Foundations, Interim, Writes::BeforeHooks),
        Apply(Configuration, Interim, Writes::BeforeHooks),
        Await(Gate::CrdsOfHooks),
        Hooks(Moment::BeforeRollout),
        RenewCertificates,
    ];
    if webhooks == Webhooks::Opened {
        steps.extend([Prune(Teardown::Registrations), apply(Registrations, Interim)]);
    }
    steps.extend([
        apply(Foundations, Interim),
        apply(Roles, Interim),
        MakeWay,
        apply(Configuration, Interim),
        // A pod may mount what another operator makes of these, such as a Certificate's Secret.
        TryForeignResources,
        // By now the API server has usually got there, so one read is enough for each.
        Await(Gate::CrdsAccepted),
        Await(Gate::Aggregation),
        apply(Workloads, Interim),
        apply(Registrations, Interim),
        OverdueHooks,
        Await(Gate::Workloads),
        EndDeferral(Direction::Forward),
        Await(Gate::CrdsEstablished),
        // The new workloads no longer serve the webhooks that the revision drops.
        Prune(Teardown::Registrations),
    ]);
    if webhooks == Webhooks::Opened {
        // It may be the prune that they were opened for.
        steps.extend(prune().filter(|_| checks == Checks::Clear).chain([CloseWebhooks]));
    }
    // Webhooks get their declared policy first, so that it holds for the revision's own objects.
    steps.extend(
        [Registrations, Roles, Configuration, Workloads, ForeignResources, CustomResources]
            .map(|stage| apply(stage, Final)),
    );
    steps.push(Await(Gate::Health));
    let last_hooks = [Hooks(Moment::AfterRollout), RecordCaBundles];
    // Helm runs these after its prune. But until the checks have passed, a rollback must find all that it needs.
    if checks == Checks::Due {
        steps.extend(last_hooks.into_iter().chain([Check]));
    }
    // A CRD gets its final variant after its objects have moved to the storage version.
    steps.extend(prune().chain([
        apply(Foundations, Final),
        EndDeferral(Direction::Back),
        Await(Gate::CrdsEstablished),
    ]));
    steps.extend(last_hooks);
    steps
}

/// These are all taken: one object that cannot be restored holds up no other.
///
/// An uninstall that has cut a rollout short asks for the interim variant, and so neither migrates nor closes webhooks.
pub fn repair(variant: Variant, webhooks: Webhooks) -> Vec<Step> {
    let variant_in =
        |stage| if (stage, webhooks) == (Stage::Registrations, Webhooks::Opened) { Variant::Interim } else { variant };
    let applies = STAGES.map(|stage| Step::Apply(stage, variant_in(stage), Writes::Repair));
    let gates = [Gate::CrdsEstablished, Gate::Readable].map(Step::Await);
    [Step::RestoreGuard, Step::RenewCertificates].into_iter().chain(applies).chain(gates).collect()
}

/// The repair that goes on while a rollout waits, fails or is paused.
pub fn repair_so_far() -> Vec<Step> {
    STAGES.map(|stage| Step::Apply(stage, Variant::Interim, Writes::RepairSoFar)).into()
}

/// These are taken in order, once the uninstall's plan has nothing to wait for.
pub fn uninstall(policy: DeletionPolicy) -> Vec<Step> {
    use Step::*;
    use Teardown::*;
    let remove = |phase| Remove(phase, policy);
    // Before the workloads go, since a dead webhook could block their deletion, and again in case they have come back.
    let registered = (policy != DeletionPolicy::Orphan).then_some(RemoveRegisteredWebhooks(policy));
    let mut steps = vec![Hooks(Moment::BeforeUninstall)];
    // Custom resources go while their controller still runs, and is still repaired.
    steps.extend([GiveUp(Crds), remove(CustomResources), remove(Crds), GiveUp(Rest), remove(Registrations)]);
    steps.extend(registered.into_iter().chain([remove(Workloads)]).chain(registered));
    steps.extend([remove(AggregatedRoles), remove(Rest), Hooks(Moment::AfterUninstall), GiveUpHookObjects]);
    steps.extend(Teardown::ALL.map(remove));
    steps
}

#[cfg(test)]
mod tests {
    use super::{Step::*, Variant::*, *};

    #[track_caller]
    fn assert_order(steps: &[Step], expected: &[Step]) {
        let first = |step: &Step| steps.iter().position(|taken| taken == step).unwrap_or_else(|| panic!("no {step:?}"));
        assert!(expected.iter().map(first).is_sorted(), "{expected:?} in {steps:?}");
    }

    #[test]
    fn a_rollout_destroys_nothing_before_the_new_workloads_are_ready() {
        let apply = |stage, variant| Apply(stage, variant, Writes::Rollout);
        assert_order(
            &rollout(Webhooks::AsDeclared, Checks::Clear),
            &[
                ResumeHooks,
                Hooks(Moment::BeforeRollout),
                RenewCertificates,
                apply(Stage::Foundations, Interim),
                Await(Gate::CrdsAccepted),
                Await(Gate::Aggregation),
                apply(Stage::Workloads, Interim),
                Await(Gate::Workloads),
                Prune(Teardown::Registrations),
                apply(Stage::Registrations, Final),
                apply(Stage::CustomResources, Final),
                Await(Gate::Health),
                KeepConversionServices,
                Prune(Teardown::CustomResources),
                Prune(Teardown::Rest),
                apply(Stage::Foundations, Final),
                Hooks(Moment::AfterRollout),
            ],
        );
        assert_order(
            &rollout(Webhooks::Opened, Checks::Clear),
            &[
                apply(Stage::Registrations, Interim),
                apply(Stage::Workloads, Interim),
                Await(Gate::Workloads),
                Prune(Teardown::Rest),
                CloseWebhooks,
                apply(Stage::Registrations, Final),
            ],
        );
    }

    #[test]
    fn checks_follow_the_last_hooks_and_come_before_any_prune_or_migration() {
        let migration = Apply(Stage::Foundations, Final, Writes::Rollout);
        let order =
            [Await(Gate::Health), Hooks(Moment::AfterRollout), Check, Prune(Teardown::CustomResources), migration];
        for webhooks in [Webhooks::AsDeclared, Webhooks::Opened] {
            assert_order(&rollout(webhooks, Checks::Due), &order);
        }
    }

    #[test]
    fn a_repair_only_writes() {
        for step in repair(Final, Webhooks::Opened).into_iter().chain(repair_so_far()) {
            let writes = matches!(step, Apply(_, _, Writes::Repair | Writes::RepairSoFar));
            assert!(writes || matches!(step, RestoreGuard | RenewCertificates | Await(_)), "{step:?}");
        }
        assert!(repair(Final, Webhooks::Opened).contains(&Apply(Stage::Registrations, Interim, Writes::Repair)));
    }

    #[test]
    fn an_uninstall_removes_crds_while_their_controller_runs() {
        use DeletionPolicy::*;
        let order = [
            Hooks(Moment::BeforeUninstall),
            GiveUp(Teardown::Crds),
            Remove(Teardown::Crds, Cascade),
            GiveUp(Teardown::Rest),
            Remove(Teardown::Workloads, Cascade),
            Hooks(Moment::AfterUninstall),
        ];
        assert_order(&uninstall(Cascade), &order);
    }
}
