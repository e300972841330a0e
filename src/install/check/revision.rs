//! Making the plan for a revision: its requirements, its objects, its hooks and the rights that it changes.

use super::{
    preflight::preflight,
    rules::{granted, lockout},
    setting::Setting,
};
use crate::{
    install::{
        installation::Installation,
        plan::{Review, permissions},
        rebuild::rebuild,
        resolve::{
            amend::{Amendments, amend},
            request::Request,
            unknown_fields,
        },
        sharing::requirements,
        state,
    },
    made_up::Carried,
    manifest::{Class, Declared, Json, ObjectId, Revision, rendered::made_up::decoded},
    problem::Result,
    store::Inventory,
};
use std::collections::BTreeSet;

pub async fn review(
    setting: Setting<'_>,
    revision: &mut Revision,
    mut inventory: Inventory,
    request: Option<&Request>,
) -> Review {
    let installation = setting.installation;
    revision.chart.iter().for_each(|chart| installation.engine.notes.secrets.learn_from(chart));
    let version = version(setting, revision, &inventory);
    let checked = check(setting, revision, &mut inventory, version.as_deref()).await;
    let mut review = checked.unwrap_or_else(|problem| Review {
        problems: vec![problem],
        takes: of_others(installation, revision),
        ..Review::default()
    });

    review.add_hooks(&review.hook_runs.clone(), installation.spec());
    if review.entries.is_empty() || review.steps.iter().any(|step| permissions::is_rbac(&step.id)) {
        review.permissions = granted::changes(installation, &inventory, revision, &review).await;
    }
    review.warnings.extend(revision.warnings.iter().cloned());
    let approver = installation.approver(&inventory, revision.package.as_ref());
    let calendars = installation.calendars_of_dependents(&inventory);
    let (solution, path) = request.map(|request| (request.solution(), request.path())).unwrap_or_default();
    let mut review = Review { revision: revision.id, version, path, solution, approver, calendars, ..review };
    state::bind_to_approval(installation.spec(), &inventory, &mut review);
    review
}

/// The objects that a revision would take from other installations. A scoped account must first be shown to have the rights.
fn of_others(installation: &Installation, revision: &Revision) -> Vec<ObjectId> {
    let mut peers = installation.view.all_on(&installation.engine.cluster);
    peers.retain(|peer| peer.name != *installation.name && !installation.engine.owner.scoped);
    let ids = revision.objects.iter().map(|object| &object.id);
    ids.filter(|id| peers.iter().any(|peer| peer.inventory.entry(id).is_some())).cloned().collect()
}

pub fn version(setting: Setting<'_>, revision: &Revision, inventory: &Inventory) -> Option<String> {
    match inventory.history.iter().find(|past| past.revision == revision.id && setting.route.returns()) {
        Some(stored) => stored.version.clone(),
        None => state::release_version(
            setting.installation.spec(),
            revision.package.as_ref(),
            revision.chart_release().map(|chart| &*chart.version),
        ),
    }
}

async fn check(
    setting: Setting<'_>,
    revision: &mut Revision,
    inventory: &mut Inventory,
    version: Option<&str>,
) -> Result<Review> {
    // The way back to what ran before is never barred by what the new spec requires.
    if !setting.route.returns() && inventory.revision() != Some(revision.id) {
        if inventory.is_windlass_itself() {
            lockout::check(revision, &setting.installation.summary.meta.labels)?;
        }
        requirements::check(setting.installation, inventory, revision, version).await?;
        unknown_fields::drop_unknown_fields(setting.installation, revision).await?;
    }
    let installation = setting.installation;
    let mut checked = check_against(setting, revision, inventory).await?;
    if checked.unlisted && inventory.current.is_none() && inventory.entries.is_empty() {
        rebuild(installation, inventory).await?;
        checked = check_against(setting, revision, inventory).await?;
        checked.hook_objects.extend(inventory.hook_objects.iter().cloned());
    }
    Ok(checked)
}

async fn check_against(setting: Setting<'_>, revision: &mut Revision, inventory: &Inventory) -> Result<Review> {
    let Setting { installation, route, .. } = setting;
    // A plan shows a rollout that is under way as it was begun.
    if inventory.unfinished().is_some_and(|current| current.revision == revision.id) {
        return preflight(setting, revision, inventory, None).await;
    }
    let Amendments { any: is_amended, carried } = amend(revision, installation, inventory, route).await?;
    let secrets = secrets_of(revision, carried.as_ref());
    installation.engine.notes.secrets.learn(&secrets);
    Ok(Review { is_amended, secrets, ..preflight(setting, revision, inventory, carried.as_ref()).await? })
}

/// The texts that a revision has from Secrets, has made up, or puts into Secrets.
pub fn secrets_of(revision: &Revision, carried: Option<&Carried>) -> Vec<String> {
    let bodies = revision.objects_and_hooks().filter(|object| object.id.class() == Class::Secret).map(Declared::body);
    let mut values = Vec::new();
    for body in bodies {
        values.extend(body["data"].fields().filter_map(|(_, value)| decoded(value.text())));
    }
    // A Secret also holds names and settings, which would be missed in every message.
    let is_name = |value: &str| revision.objects.iter().any(|object| object.id.to_string().contains(value));
    values.retain(|value| value.len() >= 8 && !is_name(value));
    values.extend(carried.iter().flat_map(|carried| &carried.values).cloned());
    values.retain(|value| value.len() <= 512 && !value.trim().contains('\n'));
    values.truncate(256);
    values.extend(revision.chart.iter().flat_map(|chart| &chart.secrets).cloned());
    BTreeSet::from_iter(values).into_iter().collect()
}
