//! Asking the API server, before any write, whether a scoped account may do what a revision needs.

use super::{
    installation::Installation,
    plan::{PlannedStep, Review},
    state::Operation,
};
use crate::{
    api::{Reason, StepAction},
    cluster::Purpose,
    manifest::{ObjectId, Resource, Revision},
    problem::{Problem, Result, some_of},
    runtime::concurrently,
    store::{Inventory, PlannedHook},
};
use std::collections::BTreeSet;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    resource: Resource,
    namespace: String,
    name: String,
    verb: &'static str,
}

impl Right {
    fn on(verb: &'static str, resource: Resource, id: &ObjectId) -> Self {
        Self { resource, namespace: id.namespace.to_string(), name: id.name.to_string(), verb }
    }

    /// A generated name is not known yet.
    fn of_hook(hook: &PlannedHook) -> [Self; 3] {
        let name = if hook.prefix.is_some() { "" } else { hook.name() };
        let id = ObjectId { name: name.into(), ..hook.entry.id.clone() };
        ["create", "patch", "delete"].map(|verb| Self::on(verb, hook.entry.resource(), &id))
    }
}

/// Whoever can name a ConfigMap or Secret could otherwise have it copied to where they can read it.
pub async fn demand_read(installation: &Installation, plural: &str, name: &str) -> Result<()> {
    // The account of an installation on a member lives there, and only a cluster admin may write one.
    if installation.spec().cluster.is_some() {
        return Ok(());
    }
    let id = ObjectId::new("", "", &installation.view.settings().namespace, name);
    demand(installation, BTreeSet::from([Right::on("get", Resource::core(plural), &id)])).await
}

pub async fn demand_for(
    installation: &Installation,
    review: &Review,
    revision: &Revision,
    operation: Operation,
) -> Result<()> {
    let Review { entries, steps, hook_runs, .. } = review;
    if installation.spec().service_account.is_none() {
        return Ok(());
    }
    let mut rights = BTreeSet::new();
    for step in steps {
        let place = entries.binary_search_by(|entry| entry.id.cmp(&step.id)).ok();
        let Some(entry) = place.map(|place| &entries[place]).filter(|entry| !entry.privileged) else { continue };
        let verbs: &[&'static str] = match step.action {
            StepAction::Create => &["get", "create", "patch"],
            StepAction::Update | StepAction::Adopt => &["get", "patch"],
            StepAction::Replace | StepAction::Hook => &["get", "create", "patch", "delete"],
            StepAction::Delete => &["get", "delete"],
            StepAction::Keep => &["get"],
        };
        rights.extend(verbs.iter().map(|verb| Right::on(verb, entry.resource(), &entry.id)));
    }
    // The delete hooks count too, or an uninstall could not finish.
    let hooks = hook_runs.iter().flat_map(|run| &run.hooks);
    rights.extend(hooks.filter(|hook| !hook.is_skipped_by(installation.spec())).flat_map(Right::of_hook));
    for (name, query) in revision.queries.iter().filter(|_| operation.is_checked()) {
        let no_service =
            || Problem::invalid(format!("with a serviceAccount, the check {name} needs prometheus.service"));
        let service = query.service.as_ref().ok_or_else(no_service)?;
        let id = ObjectId::new("", "Service", &service.namespace, &service.proxy_name());
        rights.insert(Right::on("get", Resource::core("services/proxy"), &id));
    }
    // The escalation check passes a binding to an empty role, and a set's role grows with its members.
    let sets = entries.iter().filter(|entry| entry.digest().is_some() && entry.is_shared_role());
    rights.extend(sets.map(|set| Right::on("bind", set.resource(), &set.id)));
    demand(installation, rights).await
}

/// An uninstall reads in Windlass's name, and takes its labels off what stays in the account's.
pub async fn demand_for_uninstall(
    installation: &Installation,
    inventory: &Inventory,
    steps: &[PlannedStep],
) -> Result<()> {
    let mut rights = BTreeSet::new();
    for PlannedStep { id, action, moment, .. } in steps {
        if let Some(run) = moment.and_then(|moment| inventory.hook_run(moment)) {
            rights.extend(run.hooks.iter().filter(|hook| hook.entry.id == *id).flat_map(Right::of_hook));
        } else if let Some(entry) =
            inventory.entries.iter().chain(&inventory.hook_objects).find(|entry| entry.id == *id)
        {
            let verb = if *action == StepAction::Delete { "delete" } else { "patch" };
            rights.extend((!entry.privileged).then(|| Right::on(verb, entry.resource(), id)));
        }
    }
    demand(installation, rights).await
}

async fn demand(installation: &Installation, rights: BTreeSet<Right>) -> Result<()> {
    let Some(account) = installation.spec().service_account.as_ref().filter(|_| !rights.is_empty()) else {
        return Ok(());
    };
    let actor = installation.engine.identity.client(Purpose::Manage).await?;
    let reviews =
        rights.iter().map(|right| actor.may(right.verb, &right.resource, &right.namespace, &right.name)).collect();
    let mut missing = Vec::new();
    for (right, allowed) in rights.iter().zip(concurrently(reviews).await) {
        if !allowed? {
            let place =
                if right.namespace.is_empty() { String::new() } else { format!(" in namespace {}", right.namespace) };
            missing.push(format!("{} {} {:?}{place}", right.verb, right.resource, right.name));
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    let message = format!(
        "ServiceAccount {}/{} cannot {}; grant it that",
        account.namespace,
        account.name,
        some_of(missing, 20, ", ")
    );
    Err(Problem::new(Reason::Forbidden, message))
}
