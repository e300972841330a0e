//! Making the plan for a revision: its requirements, its objects, its hooks and the rights that it changes.

use super::{lockout, preflight::preflight, setting::Setting, used};
use crate::{
    install::{
        plan::{Review, permissions},
        rebuild::rebuild,
        resolve::unknown_fields,
        sharing::requirements,
        state,
    },
    manifest::{Class, Package, Revision},
    problem::Result,
    store::Inventory,
};

pub async fn review(
    setting: Setting<'_>,
    revision: &mut Revision,
    mut inventory: Inventory,
    solution: Vec<Package>,
) -> Review {
    let installation = setting.installation;
    installation.engine.notes.secrets.learn(revision.chart.iter().flat_map(|chart| &chart.secrets));
    let version = version(setting, revision, &inventory);
    let checked = check(setting, revision, &mut inventory, version.as_deref()).await;
    let mut review = checked.unwrap_or_else(|problem| Review { problems: vec![problem], ..Review::default() });

    review.add_hooks(&review.hook_runs.clone(), installation.spec());
    if review.entries.is_empty()
        || review.steps.iter().any(|step| matches!(step.id.class(), Class::Role | Class::Binding))
    {
        let old = match inventory.revision() {
            Some(current) => installation.view.store().inspect(&installation.name, current, permissions::grants).await,
            None => Ok(None),
        };
        review.permissions =
            permissions::between(&old.unwrap_or_default().unwrap_or_default(), &permissions::grants(revision));
    }
    review.warnings.extend(revision.warnings.iter().cloned());
    let approver = installation.approver(&inventory, revision.package.as_ref());
    let mut review = Review { revision: revision.id, version, solution, approver, ..review };
    state::bind_to_approval(installation.spec(), &inventory, &mut review);
    review
}

pub fn version(setting: Setting<'_>, revision: &Revision, inventory: &Inventory) -> Option<String> {
    match inventory.history.iter().find(|past| past.revision == revision.id && setting.route.returns()) {
        Some(stored) => stored.version.clone(),
        None => {
            state::release_version(setting.installation.spec(), revision.package.as_ref(), revision.chart_release())
        }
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
    let is_amended = used::add_to(revision, setting.installation, inventory).await?;
    let mut checked = preflight(setting, revision, inventory).await?;
    if checked.unlisted && inventory.current.is_none() && inventory.entries.is_empty() {
        rebuild(setting.installation, inventory).await?;
        used::add_to(revision, setting.installation, inventory).await?;
        checked = preflight(setting, revision, inventory).await?;
        checked.hook_objects.extend(inventory.hook_objects.iter().cloned());
    }
    Ok(Review { is_amended, ..checked })
}
