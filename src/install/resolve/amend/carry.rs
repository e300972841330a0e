//! Reading what a revision's made-up values are carried from.

use crate::{
    api::Reason,
    apply::Entry,
    install::{installation::Installation, resolve::locate::locate, state::Route},
    made_up::{self, Carried, Present},
    manifest::{Chart, Class, Declared, Json, Resource, Revision, kinds::pod},
    problem::Result,
    store::Inventory,
};
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};

/// Gives a revision the made-up values that the cluster has. `None` if neither it nor the one before has a chart's Secret.
pub async fn into(
    revision: &mut Revision,
    installation: &Installation,
    inventory: &Inventory,
    route: Route,
) -> Result<Option<Carried>> {
    let has_secrets = revision.objects_and_hooks().any(|object| object.id.class() == Class::Secret);
    if !has_secrets || revision.chart.is_none() && inventory.chart_release().is_none() {
        return Ok(None);
    }
    let located = locate(installation, revision).await?;
    let previous = previous(installation, inventory).await;
    let (wanted, mut live) = (made_up::objects_to_read(revision), BTreeMap::new());
    let declared = revision.objects_and_hooks().zip(located.objects.iter().chain(&located.hooks));
    let declared = declared.filter(|(object, _)| wanted.contains(&object.id));
    let listed =
        || inventory.entries.iter().chain(&inventory.hook_objects).filter(|old| old.id.class() == Class::Secret);
    let former = previous.iter().flat_map(Revision::objects_and_hooks).filter(|old| old.id.class() == Class::Secret);
    let former = former.map(|old| Entry::new(old.id.clone(), &Resource::core("secrets")));
    let entries = former
        .chain(declared.map(|(object, resource)| Entry::new(object.id.clone(), resource)))
        .chain(listed().cloned());
    for (id, entry) in BTreeMap::from_iter(entries.map(|entry| (entry.id.clone(), entry))) {
        let read = match installation.engine.read(entry.purpose(), &entry).await {
            // The check names this right with all the others that are missing.
            Err(problem) if problem.reason == Reason::Forbidden => continue,
            read => read?,
        };
        // A Secret that has just been deleted is about to be restored.
        let restored = || {
            let mut body =
                previous.as_ref()?.get(&id).filter(|_| inventory.entry(&id).is_some_and(|old| old.applied))?.body();
            entry
                .made_up
                .iter()
                .flat_map(|keys| &keys.held)
                .for_each(|(key, value)| body.put(&["data", key], value.as_str()));
            Some(body)
        };
        live.extend(read.or_else(restored).map(|object| (id.clone(), object)));
    }
    let untraced = BTreeSet::from_iter(listed().filter(|old| old.untraced).map(|old| old.id.clone()));
    let (never, spec) = (BTreeMap::new(), installation.spec());
    let regenerate = if route.returns() { &never } else { &spec.regenerate };
    let present =
        Present { live: &live, untraced: &untraced, previous: previous.as_ref(), regenerate, now: Timestamp::now() };
    made_up::carry(revision, &present).map(Some)
}

/// What matters of the revision that runs: the installation's own, or that of the same release under its former name.
async fn previous(installation: &Installation, inventory: &Inventory) -> Option<Revision> {
    let (name, id) = match inventory.revision().or(inventory.last_applied) {
        Some(id) => (installation.name.to_string(), id),
        None => {
            let mut peers = installation.view.all_on(&installation.engine.cluster).into_iter();
            peers.find_map(|peer| {
                Some((peer.name.clone(), peer.inventory.revision().filter(|_| installation.has_release_of(&peer))?))
            })?
        }
    };
    let excerpt = |whole: &Revision| {
        let matters = |object: &&Declared| object.id.has_keys() || pod::pointer(&object.id).is_some();
        Revision {
            objects: whole.objects.iter().filter(matters).cloned().collect(),
            hooks: whole.hooks.iter().filter(|hook| hook.object.id.has_keys()).cloned().collect(),
            chart: whole.chart.as_ref().map(|chart| Chart { made_up: chart.made_up.clone(), ..Chart::default() }),
            ..Revision::default()
        }
    };
    installation.view.store().inspect(&name, id, excerpt).await.ok()?
}
