//! What an uninstall waits for, deletes and releases. The controller performs this plan, and the commands print it.

use crate::{
    api::{DeletionPolicy, InstallationSpec, Reason, StepAction},
    apply::removal::Removal,
    install::{
        plan::{PlannedSnapshot, PlannedStep},
        removal::users,
        state::{Departure, hooks},
    },
    manifest::{Class, Moment, ObjectId},
    problem::{Problem, some_of},
    store::{HookRun, Inventory},
};

/// What has been read of the cluster.
#[derive(Default)]
pub struct UninstallFacts {
    /// `windlass undelete` is making the installation anew.
    pub is_undeleting: bool,
    /// The installations that build on this one.
    pub dependents: Vec<String>,
    /// The wait for a hook of the rollout that is at work.
    pub working_hook: Option<Problem>,
    /// In the order of their removal.
    pub objects: Vec<Remains>,
    /// The webhook configurations that the operator made itself, each with its UID.
    pub registered: Vec<(ObjectId, String)>,
    /// The automatic dependencies that nothing else needs.
    pub unneeded: Vec<String>,
}

/// An object of the installation that exists.
pub struct Remains {
    pub id: ObjectId,
    pub uid: String,
    pub removal: Removal,
    /// A hook has left it, and no revision declares it.
    pub is_hook: bool,
    /// Those that own it too, or its heir.
    pub other_owners: Vec<String>,
    /// It is a CRD, and one of those may have a controller for it.
    pub is_served_by_others: bool,
    /// Those of others.
    pub finalizers: Vec<String>,
    /// The Service of a CRD's conversion webhook, and its storage version.
    pub conversion: Option<(ObjectId, String)>,
    /// Says which objects of users a CRD or a driver has, if that matters and it may have any.
    pub in_use: Option<String>,
    /// It is a CRD that serves no version. No operator can be at work on its objects, but they may exist.
    pub hides_objects: bool,
    /// The objects that go with a CRD, each with its UID.
    pub instances: Vec<(ObjectId, String)>,
}

#[derive(Default)]
pub struct UninstallPlan {
    pub policy: DeletionPolicy,
    /// No step is taken while there is one. The first is the reason.
    pub waits: Vec<Problem>,
    pub runs_hooks: bool,
    /// In the order in which they are taken.
    pub steps: Vec<PlannedStep>,
    /// The UIDs of what the steps delete.
    pub deleted: Vec<String>,
    pub warnings: Vec<String>,
    /// Only a command finds this out beforehand.
    pub snapshot: Option<PlannedSnapshot>,
}

pub fn plan(
    spec: &InstallationSpec,
    inventory: &Inventory,
    departure: Departure,
    facts: &UninstallFacts,
) -> UninstallPlan {
    let policy = inventory.deletion_policy(departure.policy());
    let may_run_hooks = may_run_hooks(spec, inventory, policy);
    let stays = facts.objects.iter().find_map(Remains::outlives).filter(|_| may_run_hooks);
    let runs_hooks = may_run_hooks && stays.is_none();
    let inventory = &hooks::for_uninstall(inventory, spec, runs_hooks);
    let hook_steps =
        |moment| inventory.hook_run(moment).into_iter().flat_map(|run| PlannedStep::pending_hooks(run, spec));
    // Otherwise it has no finalizer that could wait.
    let has_begun = inventory.version > 0 || !inventory.entries.is_empty();
    let mut plan = UninstallPlan {
        policy,
        waits: if has_begun { waits(inventory, departure, policy, facts) } else { Vec::new() },
        runs_hooks,
        steps: hook_steps(Moment::BeforeUninstall).collect(),
        deleted: Vec::new(),
        snapshot: None,
        warnings: Vec::from_iter(stays.map(|stays| format!("the delete hooks do not run, because {stays}"))),
    };
    for object in &facts.objects {
        for (id, uid) in object.instances.iter().filter(|(id, _)| !facts.deletes(id)) {
            plan.delete(id, uid, Some("it goes with its CRD".into()));
        }
        plan.add(object, facts);
    }
    for (id, uid) in &facts.registered {
        plan.delete(id, uid, Some("the operator registered it".into()));
    }
    for name in &facts.unneeded {
        let id = ObjectId::new("windlass.dev", "ControllerInstallation", "", name);
        let see = format!("`windlass uninstall {name} --dry-run` lists what goes with it");
        plan.steps.push(PlannedStep::new(
            &id,
            StepAction::Delete,
            Some(format!("nothing else needs this dependency; {see}")),
        ));
    }
    plan.steps.extend(hook_steps(Moment::AfterUninstall));
    plan
}

fn waits(inventory: &Inventory, departure: Departure, policy: DeletionPolicy, facts: &UninstallFacts) -> Vec<Problem> {
    let mut waits = Vec::new();
    if facts.is_undeleting && departure != Departure::WithWindlass {
        waits.push(Problem::new(Reason::Undeleting, "`windlass undelete` has stopped the uninstall"));
    }
    // An orphaned operator keeps running, so its dependents lose nothing.
    if !facts.dependents.is_empty() && policy != DeletionPolicy::Orphan {
        let message = format!("required by {}; uninstall those first", some_of(&facts.dependents, 10, ", "));
        waits.push(Problem::new(Reason::DependentsRemain, message));
    }
    let in_use = some_of(facts.blocking_objects(), 10, ", ");
    if !in_use.is_empty() && policy == DeletionPolicy::IfUnused {
        let message = format!("{in_use} remain; delete them, or set deletionPolicy to Cascade, KeepCRDs or Orphan");
        waits.push(Problem::new(Reason::CustomResourcesRemain, message));
    }
    waits.extend(facts.working_hook.clone());
    for crd in facts.objects.iter().filter(|object| object.removal == Removal::Leave) {
        let service = crd.conversion.as_ref().map(|(service, _)| service).filter(|service| facts.deletes(service));
        waits.extend(service.map(|service| users::conversion_in_use(&crd.id, service, &crd.other_owners)));
    }
    let failures =
        inventory.hook_runs.iter().filter(|run| !run.phase.is_of_rollout()).filter_map(HookRun::final_failure);
    waits.extend(failures.map(|failure| Problem::new(Reason::HookFailed, &failure.message)));
    waits
}

/// Delete hooks may wipe data, so even then they run only if the operator and its data go.
pub(super) fn may_run_hooks(spec: &InstallationSpec, inventory: &Inventory, policy: DeletionPolicy) -> bool {
    matches!(policy, DeletionPolicy::IfUnused | DeletionPolicy::Cascade)
        && spec.runs_hooks()
        && inventory.hook_runs.iter().any(|run| !run.phase.is_of_rollout())
        && (inventory.has_objects() || inventory.is_complete() || inventory.is_dismantled())
}

impl UninstallFacts {
    fn deletes(&self, id: &ObjectId) -> bool {
        self.objects.iter().any(|object| object.id == *id && object.removal == Removal::Delete)
    }

    /// The objects of users that would go with their CRD, or be left without their operator.
    pub(super) fn blocking_objects(&self) -> impl Iterator<Item = &String> {
        let goes = |object: &Remains| object.removal == Removal::Delete;
        let operator_goes =
            self.objects.iter().any(|one| one.id.class() == Class::Workload && !one.is_hook && goes(one));
        let blocks = move |object: &&Remains| goes(object) || operator_goes && !object.is_served_by_others;
        self.objects.iter().filter(blocks).filter_map(|object| object.in_use.as_ref())
    }
}

impl Remains {
    /// Says so if it is a workload that keeps running, or a volume or users' objects that stay.
    fn outlives(&self) -> Option<String> {
        match (self.removal, self.id.class(), &self.in_use) {
            (Removal::Delete | Removal::Forget, ..) => None,
            (_, Class::Crd, Some(objects)) => Some(format!("{} stays, with {objects}", self.id)),
            _ if self.hides_objects => Some(format!("{} stays, and may have objects", self.id)),
            (_, Class::Workload | Class::Volume | Class::Custom, _) if !self.is_hook => {
                Some(format!("{} stays", self.id))
            }
            _ => None,
        }
    }
}

impl UninstallPlan {
    fn delete(&mut self, id: &ObjectId, uid: &str, note: Option<String>) {
        self.steps.push(PlannedStep::new(id, StepAction::Delete, note));
        self.deleted.push(uid.into());
    }

    fn add(&mut self, object: &Remains, facts: &UninstallFacts) {
        let mut note = match object.removal {
            Removal::Forget | Removal::Keep => return,
            Removal::Delete => {
                let held = object.finalizers.iter().map(|name| format!("it waits for the finalizer {name}"));
                return self.delete(&object.id, &object.uid, held.reduce(|first, next| format!("{first}; {next}")));
            }
            Removal::Release(why) => why.to_owned(),
            Removal::HandOver => format!("it passes to {}", some_of(&object.other_owners, 1, "")),
            Removal::Leave => format!("it also belongs to {}", some_of(&object.other_owners, 5, ", ")),
        };
        let conversion =
            object.conversion.as_ref().filter(|_| object.removal != Removal::Leave && !object.hides_objects);
        if let Some((_, storage)) = conversion.filter(|(service, _)| facts.deletes(service)) {
            note += &format!("; its conversion webhook goes, so it then serves {storage} alone");
        }
        self.steps.push(PlannedStep::new(&object.id, StepAction::Keep, Some(note)));
    }
}
