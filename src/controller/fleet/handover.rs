//! Moving a cluster between two fleets of one operator.
//!
//! The old fleet gives its installation to the new one, by its label, instead of uninstalling it. To the new fleet it is then an
//! installation that is due for an upgrade.

use super::registers::Registers;
use crate::{
    api::{FleetInstallation, FleetSpec, names},
    context::Summary,
    fleet::{
        FleetMember, FleetStore,
        children::{self, ChildRequest, ChildWrite, Parent},
        clusters::ClusterState,
    },
    problem::Result,
    runtime::subscriptions::Topic,
    store::{FleetRecord, Inventory},
};
use serde_json::json;

pub struct Handover<'h> {
    pub parent: &'h Parent<'h>,
    pub registers: &'h Registers,
}

impl Handover<'_> {
    /// Marks the clusters that are moving from or to another fleet, and returns what to write for those that leave.
    pub async fn plan(&self, clusters: &mut [ClusterState]) -> Result<Vec<ChildWrite>> {
        let has_gap = clusters.iter().any(|one| one.child.is_none());
        let (arrivals, mut writes) = (if has_gap { self.arrivals().await? } else { Vec::new() }, self.delete_twins());
        for one in clusters {
            match self.parent.children.get(&one.cluster) {
                None => {
                    one.other_fleet =
                        arrivals.iter().find(|(cluster, _)| *cluster == one.cluster).map(|(_, fleet)| fleet.clone())
                }
                Some((_, child)) if !one.placed && !child.meta.deleting => {
                    self.find_successor(one, &mut writes).await?
                }
                Some(_) => {}
            }
        }
        Ok(writes)
    }

    /// Fleets work side by side, so this one may have created an installation while another was being handed to it.
    fn delete_twins(&self) -> Vec<ChildWrite> {
        let Parent { context, name: fleet, children, .. } = self.parent;
        let mut twins =
            context.installations.select(|summary| summary.fleet() == Some(fleet) && !summary.meta.deleting);
        twins.retain(|(name, summary)| {
            let counted = summary.spec.cluster.as_ref().and_then(|cluster| children.get(cluster));
            counted.is_some_and(|(counted, _)| counted != name && children::has_begun(context, counted))
                && context.store.inventory(name).is_ok_and(|known| known.current.is_none())
        });
        twins.into_iter().map(|(name, twin)| (name, ChildRequest::Delete(twin.meta.uid.clone()))).collect()
    }

    fn places(&self, fleet: &str, member: &FleetMember) -> Option<bool> {
        let listed = self.registers.fleets.get(fleet)?;
        let placed = listed.object.as_ref().ok()?.spec.placement.has(&member.name, member.labels.as_ref());
        Some(!listed.meta.deleting && placed != Ok(false))
    }

    fn wait_for(&self, fleet: &str) {
        for topic in [Topic::Fleets, Topic::Fleet(fleet.into()), Topic::Secret(FleetRecord::name(fleet))] {
            self.parent.context.subscriptions.subscribe(topic, self.parent.trigger);
        }
    }

    /// The installations that other fleets have yet to hand over or delete, as each one's cluster and fleet.
    ///
    /// A second release of a chart may install beside the first without a conflict, so one of those is waited for even while its
    /// fleet still has the cluster.
    async fn arrivals(&self) -> Result<Vec<(String, String)>> {
        let template = &self.parent.spec.template;
        let is_same_chart = |summary: &Summary| {
            let both = template.helm().zip(summary.spec.helm());
            both.is_some_and(|(mine, theirs)| {
                mine.chart == theirs.chart && (mine.release_name.is_none() || mine.release_name == theirs.release_name)
            })
        };
        self.parent.context.subscriptions.subscribe(Topic::Fleets, self.parent.trigger);
        let others = self.parent.context.installations.select(|summary| {
            let is_missing =
                summary.spec.cluster.as_ref().is_some_and(|cluster| !self.parent.children.contains_key(cluster));
            summary.spec.namespace == template.namespace && !summary.meta.deleting && is_missing
        });
        let mut arrivals = Vec::new();
        for (name, summary) in others {
            let Some((cluster, fleet)) = summary.spec.cluster.clone().zip(summary.fleet()) else { continue };
            self.wait_for(fleet);
            let inventory = self.parent.context.store.inventory(&name).unwrap_or_default();
            let is_awaited = match self.places(fleet, &self.registers.member(&cluster)) {
                None => false,
                // It has been handed over since this pass began.
                _ if fleet == self.parent.name => true,
                _ if is_same_chart(&summary) => true,
                Some(true) => false,
                Some(false) => self.runs_the_same(self.parent.name, self.parent.spec, &inventory).await? != Some(false),
            };
            arrivals.extend(is_awaited.then(|| (cluster, fleet.to_owned())));
        }
        Ok(arrivals)
    }

    /// Notes the fleet that takes over an installation which leaves this one, or may yet. Adds to `writes` the next step.
    async fn find_successor(&self, one: &mut ClusterState, writes: &mut Vec<ChildWrite>) -> Result<()> {
        let cluster = one.cluster.as_str();
        let Parent { context, name: fleet, children, .. } = self.parent;
        let ((name, child), member) = (&children[cluster], &self.registers.member(cluster));
        let inventory = context.store.inventory(name).unwrap_or_default();
        for (other, listed) in self.registers.fleets.select(|_| inventory.current.is_some()) {
            let Ok(FleetInstallation { spec, .. }) = &listed.object else { continue };
            let is_there = spec.template.namespace == child.spec.namespace && self.places(&other, member) == Some(true);
            if other == *fleet || !is_there {
                continue;
            }
            self.wait_for(&other);
            let rival = children::of(context, &other).remove(cluster);
            match (self.runs_the_same(&other, spec, &inventory).await?, rival) {
                (Some(false), _) => continue,
                // One that has begun owns the objects too, so the uninstall leaves them.
                (is_same, Some((name, _))) if children::has_begun(context, &name) => {
                    one.dismissed |= is_same.is_some();
                    continue;
                }
                (None, _) => {}
                (Some(true), Some((name, rival))) => writes.push((name, ChildRequest::Delete(rival.meta.uid.clone()))),
                (Some(true), None) => {
                    let patch = json!({"metadata": {"uid": child.meta.uid, "labels": {names::FLEET: other}}});
                    writes.push((name.into(), ChildRequest::Merge(patch)));
                }
            }
            one.other_fleet = Some(other);
            break;
        }
        Ok(())
    }

    /// `None` until the other fleet has a release to tell by.
    async fn runs_the_same(&self, other: &str, spec: &FleetSpec, inventory: &Inventory) -> Result<Option<bool>> {
        if let Some(helm) = spec.template.helm() {
            return Ok(Some(inventory.chart_release().is_some_and(|chart| chart.name == helm.chart)));
        }
        if let Some(wanted) = spec.template.package() {
            return Ok(Some(inventory.package().is_some_and(|package| package.name == wanted.name)));
        }
        let mut store = FleetStore::new(self.parent.context, other);
        let FleetRecord { resolved, history, .. } = store.open().await?;
        let resolved = resolved.as_ref().filter(|_| !history.is_empty());
        Ok(resolved.map(|resolved| resolved.landmarks.iter().any(|id| inventory.entry(id).is_some())))
    }
}
