//! What other installations need of this one.

use super::Install;
use crate::{
    api::{ControllerInstallation, Reason, names},
    cluster::{Detail, Path, unless_missing},
    context::{Peer, Summary},
    manifest::{Class, Need, Revision},
    problem::{Problem, Result},
    runtime::subscriptions::Topic,
    store::Inventory,
    version,
};
use serde_json::json;
use std::collections::BTreeSet;

impl Install<'_> {
    /// Whether `peer` has begun, or is solved, on top of `base`.
    pub(super) fn builds_on(&self, peer: &Peer, base: &Peer) -> bool {
        let sole_owner =
            |crd: &str| self.cluster.crds.get(crd).is_some_and(|crd| crd.owned_by(&base.name) && crd.owners.len() == 1);
        let requires = peer.summary.spec.requires.iter().any(|requirement| {
            let by_name = |name: &str| name == base.name || base.summary.fleet() == Some(name);
            requirement.installation.as_deref().is_some_and(by_name)
                || requirement.crd.as_deref().is_some_and(sole_owner)
        });
        // An inventory has no CRD's kind, so an API counts as provided by whoever has CRDs in its group.
        let in_group = |owner: &Peer, group: &str| {
            let mut crds = owner.inventory.entries.iter().filter(|entry| entry.id.class() == Class::Crd);
            crds.any(|entry| entry.id.name.split_once('.').is_some_and(|(_, own)| own == group))
        };
        let needs = peer.inventory.needs().iter().any(|need| match need {
            Need::Package { name, .. } => base.package() == Some(name),
            Need::Api { group, .. } => in_group(base, group) && !in_group(peer, group),
        });
        requires || needs || peer.inventory.waiting.solution.iter().any(|package| base.package() == Some(&package.name))
    }

    /// The installations that build on this one, but for those that are leaving in a cycle with it.
    pub(super) fn dependents(&self) -> Vec<String> {
        self.follow(Topic::Dependencies);
        let Some(me) = self.context.peer(self.name, &self.spec.cluster) else { return Vec::new() };
        let begun = self.context.peers(self.name, &self.spec.cluster, |summary| summary.meta.finalized());
        let (mut below, mut frontier) = (BTreeSet::new(), vec![&me]);
        while let Some(upper) = frontier.pop() {
            let leaving = begun.iter().filter(|peer| peer.summary.meta.deleting && self.builds_on(upper, peer));
            frontier.extend(leaving.filter(|peer| below.insert(&peer.name)));
        }
        let holding = begun.iter().filter(|peer| !below.contains(&peer.name) && self.builds_on(peer, &me));
        holding.map(|peer| peer.name.clone()).collect()
    }

    /// Makes ordinary installations of the automatic ones that an orphaned operator goes on using.
    pub(super) async fn retain_dependencies(&self) -> Result<()> {
        let Some(me) = self.context.peer(self.name, &self.spec.cluster) else { return Ok(()) };
        let automatic = self
            .context
            .peers(self.name, &self.spec.cluster, |summary| summary.meta.labels.contains_key(names::AUTO_INSTALLED));
        for peer in automatic.iter().filter(|peer| self.builds_on(&me, peer)) {
            let patch = json!({"metadata": {"labels": {names::AUTO_INSTALLED: null}}});
            let patched = self
                .context
                .home
                .client
                .merge(&Path::own::<ControllerInstallation>(&peer.name), patch, Detail::Full)
                .await;
            unless_missing(patched)?
                .into_iter()
                .for_each(|patched| self.context.update(&peer.name, Summary::of(patched)));
        }
        Ok(())
    }

    /// The ranges that other installations hold this one to, each with its holder.
    pub(super) fn ranges_on_me(&self, package: Option<&str>) -> Vec<(String, String)> {
        self.follow(Topic::Dependencies);
        let mut ranges = Vec::new();
        for peer in self.context.peers(self.name, &self.spec.cluster, |summary| summary.meta.finalized()) {
            let by_name = peer
                .summary
                .spec
                .requires
                .iter()
                .filter(|requirement| requirement.installation.as_ref().is_some_and(|name| self.is_named(name)));
            ranges.extend(by_name.filter_map(|requirement| Some((peer.name.clone(), requirement.version.clone()?))));
            // One that waits for its own upgrade has given up the ranges of its running revision.
            let running = peer.inventory.needs().iter().filter(|_| peer.inventory.waiting.solution.is_empty());
            ranges.extend(running.filter_map(|need| match need {
                Need::Package { name, range } if Some(&**name) == package => Some((peer.name.clone(), range.clone())),
                _ => None,
            }));
        }
        ranges
    }

    /// Refuses a version that would take a dependent's requirement from it.
    pub(super) fn check_dependents(&self, new: Option<&str>, revision: &Revision, inventory: &Inventory) -> Result<()> {
        let old = inventory.applied().and_then(|past| past.version.as_deref());
        let Some((old, new)) = old.zip(new).filter(|(old, new)| old != new) else { return Ok(()) };
        let ranges = self.ranges_on_me(revision.package.as_ref().map(|package| &*package.name));
        match ranges.iter().find(|(_, range)| version::satisfies(old, range) && !version::satisfies(new, range)) {
            Some((name, range)) => Err(Problem::new(
                Reason::Unresolvable,
                format!("installation {name} requires {range}, which version {new} is outside; change that first"),
            )),
            None => Ok(()),
        }
    }

    /// Whether this is an automatic dependency that nothing needs any longer.
    pub fn is_unneeded(&self) -> bool {
        // After a restore, what an installation needs is unknown until its inventory is rebuilt.
        let unknown = |peer: &Peer| {
            let could_be_parent = peer.package().is_some() && peer.summary.spec.namespace == self.spec.namespace;
            could_be_parent && peer.summary.meta.finalized() && peer.inventory.version == 0
        };
        self.summary.meta.labels.contains_key(names::AUTO_INSTALLED)
            && self.dependents().is_empty()
            && !self.neighbours().iter().any(unknown)
    }
}
