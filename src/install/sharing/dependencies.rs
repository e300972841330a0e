//! Which installations build on which, as far as the caches tell.

use crate::{
    api::{Approval, Calendar, names},
    apply::Entry,
    context::{Peer, Record},
    install::installation::Installation,
    manifest::{Class, Need, ObjectId, Package},
    olm::format,
    store::Inventory,
    version,
};
use std::{collections::BTreeSet, sync::Arc};

/// The other installations on one cluster.
pub struct Neighbours<'n> {
    pub peers: Vec<Peer>,
    pub sole_owner: SoleOwner<'n>,
}

/// From a CRD's name to its owner, if it has just one.
type SoleOwner<'n> = Box<dyn Fn(&str) -> Option<String> + Send + Sync + 'n>;

impl Neighbours<'_> {
    fn begun(&self) -> impl Iterator<Item = &Peer> {
        self.peers.iter().filter(|peer| peer.summary.meta.finalized())
    }

    /// Whether `peer` has begun, or is solved, on top of `base`.
    pub fn builds_on(&self, peer: &Peer, base: &Peer) -> bool {
        let requires = peer.summary.spec.requires.iter().any(|requirement| {
            requirement.installation.as_deref().is_some_and(|name| is_named(base, name))
                || requirement.crd.as_deref().and_then(&self.sole_owner).is_some_and(|owner| owner == base.name)
        });
        let is_replaced = |need: &Need| {
            let mut staying = self.peers.iter().filter(|other| !other.summary.meta.deleting && other.name != peer.name);
            base.summary.meta.deleting && staying.any(|other| surely_provides(other, need))
        };
        let needs = peer.inventory.needs().iter().any(|need| may_provide(base, peer, need) && !is_replaced(need));
        requires || needs || peer.inventory.waiting.solution.iter().any(|package| base.package() == Some(&package.name))
    }

    /// The names of those that build on `me`, but for those that are leaving in a cycle with it.
    pub fn dependents(&self, me: &Peer) -> Vec<String> {
        let (mut below, mut frontier) = (BTreeSet::new(), vec![me]);
        while let Some(upper) = frontier.pop() {
            let leaving = self.begun().filter(|peer| peer.summary.meta.deleting && self.builds_on(upper, peer));
            frontier.extend(leaving.filter(|peer| below.insert(&peer.name)));
        }
        let holding = self.begun().filter(|peer| !below.contains(&peer.name) && self.builds_on(peer, me));
        holding.map(|peer| peer.name.clone()).collect()
    }

    /// Whether any builds on `me`, or is a package whose needs are unknown because its inventory is lost or unreadable.
    pub fn may_need(&self, me: &Peer) -> bool {
        let is_unknown = |peer: &Peer| match peer.record {
            Record::Stored => false,
            // An automatic dependency has the namespace of the installation that it was made for.
            Record::Missing => peer.summary.spec.namespace == me.summary.spec.namespace,
            Record::Unreadable => true,
        };
        !self.dependents(me).is_empty() || self.begun().any(|peer| peer.package().is_some() && is_unknown(peer))
    }

    /// Those that build on `me`, also through other automatic dependencies.
    fn above<'p>(&'p self, me: &'p Peer) -> Vec<&'p Peer> {
        let (mut above, mut frontier) = (Vec::<&Peer>::new(), vec![me]);
        while let Some(lower) = frontier.pop() {
            for upper in self.begun().filter(|upper| self.builds_on(upper, lower)) {
                if above.iter().all(|known| known.name != upper.name) {
                    above.push(upper);
                    frontier.extend(is_automatic(upper).then_some(upper));
                }
            }
        }
        above
    }

    /// One of those with `approval: Manual`, unless it waits with an approved revision that brings in this very `package`.
    fn approver<'p>(&'p self, me: &'p Peer, package: Option<&Package>) -> Option<&'p Peer> {
        let has_approved =
            |upper: &Peer| package.is_some_and(|package| upper.inventory.waiting.solution.contains(package));
        self.above(me).into_iter().find(|upper| upper.summary.spec.approval == Approval::Manual && !has_approved(upper))
    }

    /// The version ranges that `me`, running `package`, is held to, each with its holder.
    pub fn ranges_on(&self, me: &Peer, package: Option<&str>) -> Vec<(String, String)> {
        let (mut ranges, version) = (Vec::new(), me.inventory.package().map(|package| &*package.version));
        for peer in self.begun() {
            let requirements = peer.summary.spec.requires.iter();
            let by_name = requirements
                .filter(|requirement| requirement.installation.as_ref().is_some_and(|name| is_named(me, name)));
            ranges.extend(by_name.filter_map(|requirement| Some((peer.name.clone(), requirement.version.clone()?))));
            // One that waits for its own upgrade has given up the ranges of its running revision.
            let running = peer.inventory.needs().iter().filter(|_| peer.inventory.waiting.solution.is_empty());
            ranges.extend(running.filter_map(|need| Some((peer.name.clone(), need.range_on(package?, version)?))));
        }
        // A fleet's release also fixes its dependencies, so that a new one of those goes through the waves.
        for release in
            self.above(me).into_iter().filter(|_| is_automatic(me)).filter_map(|upper| upper.summary.release())
        {
            let highest = package.and_then(|package| release.dependencies.get(package));
            let highest = highest
                .and_then(|highest| version.into_iter().chain([&**highest]).max_by_key(|text| version::parse(text)));
            ranges.extend(highest.map(|highest| (release.fleet.clone(), format!("<={highest}"))));
        }
        ranges
    }

    pub fn running(&self, package: &str) -> Option<&Peer> {
        self.peers.iter().filter(|peer| peer.package() == Some(package)).min_by_key(|peer| peer.summary.meta.deleting)
    }
}

fn is_automatic(peer: &Peer) -> bool {
    peer.summary.meta.labels.contains_key(names::AUTO_INSTALLED)
}

fn may_provide(base: &Peer, peer: &Peer, need: &Need) -> bool {
    match need {
        Need::Package { name, .. } => base.package() == Some(name),
        Need::Kubernetes(_) => false,
        Need::Constraint(constraint) => {
            // Where the properties are unknown, the doubt counts for keeping an automatic dependency.
            base.inventory.lacks_properties() && is_automatic(base)
                || base.inventory.properties().is_some_and(|own| constraint.relies_on(&own))
        }
        Need::Api { group, version, .. } if base.inventory.entry(&ObjectId::api_service(group, version)).is_some() => {
            true
        }
        // Where a record does not name a CRD's kind, the doubt counts for keeping the provider.
        Need::Api { group, kind, .. } => {
            crds_in(base, group).any(|crd| crd.defines.as_deref().is_none_or(|defined| defined == kind))
                && !crds_in(peer, group).any(|crd| crd.digest().is_some() && surely_defines(crd, kind))
        }
    }
}

fn surely_provides(other: &Peer, need: &Need) -> bool {
    let Some(package) = other.inventory.package().filter(|_| other.summary.is_running()) else { return false };
    match need {
        Need::Package { name, range } => package.name == *name && version::satisfies(&package.version, range),
        Need::Api { .. } => other.inventory.properties().is_some_and(|own| own.contains(&format::api_property(need))),
        Need::Constraint(constraint) => other.inventory.properties().is_some_and(|own| constraint.relies_on(&own)),
        Need::Kubernetes(_) => false,
    }
}

/// A fleet's child also answers to the fleet's name.
fn is_named(peer: &Peer, name: &str) -> bool {
    peer.name == name || peer.summary.fleet() == Some(name)
}

fn crds_in<'p>(peer: &'p Peer, group: &'p str) -> impl Iterator<Item = &'p Entry> {
    let in_group = move |entry: &&Entry| entry.id.name.split_once('.').is_some_and(|(_, own)| own == group);
    peer.inventory.entries.iter().filter(|entry| entry.id.class() == Class::Crd).filter(in_group)
}

/// Without the kind on record, the plural must be the kind's regular one.
fn surely_defines(crd: &Entry, kind: &str) -> bool {
    let regular = |singular: String| {
        let plurals =
            [format!("{singular}s"), format!("{singular}es"), format!("{}ies", singular.trim_end_matches('y'))];
        plurals.iter().any(|plural| crd.id.name.split('.').next() == Some(plural))
    };
    crd.defines.as_deref().map_or_else(|| regular(kind.to_lowercase()), |defined| defined == kind)
}

impl Installation {
    pub fn as_peer(&self, inventory: &Inventory) -> Peer {
        Peer {
            name: self.name.to_string(),
            summary: self.summary.clone(),
            inventory: Arc::new(inventory.clone()),
            record: Record::Stored,
        }
    }

    /// The other installations on the same cluster.
    pub fn neighbours(&self) -> Neighbours<'_> {
        let mut peers = self.view.installations_on(&self.engine.cluster);
        peers.retain(|peer| peer.name != *self.name);
        let sole_owner = |crd: &str| match &self.view.crd(&self.engine.cluster, crd)?.owners[..] {
            [only] => Some(only.to_string()),
            _ => None,
        };
        Neighbours { peers, sole_owner: Box::new(sole_owner) }
    }

    /// The automatic dependencies that this installation builds on.
    pub fn dependencies(&self, inventory: &Inventory) -> Vec<Peer> {
        let (neighbours, me) = (self.neighbours(), self.as_peer(inventory));
        let is_used = |peer: &&Peer| is_automatic(peer) && neighbours.builds_on(&me, peer);
        neighbours.peers.iter().filter(is_used).cloned().collect()
    }

    /// The installation whose manual approval an upgrade of this automatic dependency to `package` must obey.
    pub fn approver(&self, inventory: &Inventory, package: Option<&Package>) -> Option<String> {
        let me = self.summary.meta.labels.contains_key(names::AUTO_INSTALLED).then(|| self.as_peer(inventory))?;
        let name = self.neighbours().approver(&me, package)?.name.clone();
        // Looking it up by name has this task woken when its approval changes.
        self.view.named(&name, &self.engine.cluster).map(|peer| peer.name)
    }

    /// The windows and freezes that an upgrade of this automatic dependency must keep to, each with its installation.
    pub fn calendars_of_dependents(&self, inventory: &Inventory) -> Vec<(String, Calendar)> {
        let Some(me) = Some(self.as_peer(inventory)).filter(is_automatic) else { return Vec::new() };
        let neighbours = self.neighbours();
        let all = neighbours.above(&me).into_iter().map(|upper| (upper.name.clone(), upper.summary.spec.calendar()));
        all.filter(|(_, calendar)| *calendar != Calendar::default()).collect()
    }

    /// Whether this is an automatic dependency that nothing needs any longer.
    pub fn is_unneeded(&self, inventory: &Inventory) -> bool {
        self.summary.meta.labels.contains_key(names::AUTO_INSTALLED)
            && !self.neighbours().may_need(&self.as_peer(inventory))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{context::Summary, manifest::Resource, store::Inventory};
    use serde_json::{Value, json};
    use std::sync::Arc;

    /// An installation that has begun, with CRDs in group `a.test` as plural and recorded kind.
    fn peer(name: &str, spec: Value, crds: &[(&str, Option<&str>)], needs: Value) -> Peer {
        let mut object = json!({"metadata": {"finalizers": [names::FINALIZER]}, "spec": {"namespace": "a"}});
        json_patch::merge(&mut object, &spec);
        let current = json!({
            "revision": "0".repeat(32), "started": "2026-01-01T00:00:00Z", "direction": "Forward", "needs": needs,
        });
        let entry = |(plural, kind): &(&str, Option<&str>)| Entry {
            standing: crate::apply::Standing::Settled(Default::default()),
            defines: kind.map(Into::into),
            ..Entry::new(ObjectId::crd(&format!("{plural}.a.test")), &Resource::crds())
        };
        let (current, entries) = (serde_json::from_value(current).unwrap(), crds.iter().map(entry).collect());
        let inventory = Inventory { version: 1, current, entries, ..Inventory::default() };
        Peer {
            name: name.into(),
            summary: Arc::new(Summary::of(object)),
            inventory: Arc::new(inventory),
            record: Record::Stored,
        }
    }

    fn among(peers: Vec<Peer>) -> Neighbours<'static> {
        Neighbours { peers, sole_owner: Box::new(|crd| (crd == "widgets.a.test").then(|| "base".into())) }
    }

    #[test]
    fn an_api_is_provided_by_whoever_has_its_kind() {
        let need = json!([{"api": {"group": "a.test", "version": "v1", "kind": "Widget"}}]);
        let (widgets, gadgets) = (("widgets", Some("Widget")), ("gadgets", Some("Gadget")));
        for (base, own, expected) in [
            (widgets, None, true),
            (widgets, Some(gadgets), true),
            (widgets, Some(widgets), false),
            (gadgets, None, false),
            (("widgets", None), Some(("gadgets", None)), true),
            (("widgets", None), Some(("widgets", None)), false),
        ] {
            let (user, provider) =
                (peer("user", json!({}), own.as_slice(), need.clone()), peer("base", json!({}), &[base], json!([])));
            assert_eq!(among(vec![]).builds_on(&user, &provider), expected, "{base:?} for {own:?}");
        }
    }

    #[test]
    fn only_those_that_leave_in_a_cycle_do_not_hold_each_other() {
        let requiring = |name: &str, requirement: Value, deleted: Option<&str>| {
            let object = json!({"metadata": {"deletionTimestamp": deleted}, "spec": {"requires": [requirement]}});
            peer(name, object, &[], json!([]))
        };
        let base = requiring("base", json!({"installation": "cycle"}), Some("now"));
        let neighbours = among(vec![
            requiring("by-name", json!({"installation": "base"}), Some("now")),
            requiring("by-crd", json!({"crd": "widgets.a.test"}), None),
            requiring("cycle", json!({"installation": "base"}), Some("now")),
            requiring("unrelated", json!({"crd": "gadgets.a.test"}), None),
        ]);
        assert_eq!(neighbours.dependents(&base), ["by-name", "by-crd"]);
    }

    #[test]
    fn a_dependency_obeys_manual_approval_through_other_dependencies_alone() {
        let on = |name: &str, base: &str, approval: &str, label: &str| {
            let spec = json!({"requires": [{"installation": base}], "approval": approval});
            peer(name, json!({"metadata": {"labels": {label: "true"}}, "spec": spec}), &[], json!([]))
        };
        let (base, package) = (
            peer("base", json!({}), &[], json!([])),
            Package { name: "base".into(), version: "2".into(), bundle: "base.v2".into() },
        );
        let mut approved = on("top", "base", "Manual", "own");
        Arc::make_mut(&mut approved.inventory).waiting.solution.push(package.clone());
        for (peers, expected) in [
            (vec![on("top", "base", "Automatic", "own")], false),
            (vec![on("top", "base", "Manual", "own")], true),
            (
                vec![on("top", "middle", "Manual", "own"), on("middle", "base", "Automatic", names::AUTO_INSTALLED)],
                true,
            ),
            (vec![on("top", "middle", "Manual", "own"), on("middle", "base", "Automatic", "own")], false),
            (vec![approved], false),
        ] {
            assert_eq!(among(peers).approver(&base, Some(&package)).is_some(), expected);
        }
    }

    #[test]
    fn a_package_without_a_readable_inventory_may_need_anything() {
        let base = peer("base", json!({}), &[], json!([]));
        let package = peer("user", json!({"spec": {"sources": [{"package": {"name": "p"}}]}}), &[], json!([]));
        for (record, expected) in [(Record::Stored, false), (Record::Missing, true), (Record::Unreadable, true)] {
            assert_eq!(among(vec![Peer { record, ..package.clone() }]).may_need(&base), expected, "{record:?}");
        }
    }
}
