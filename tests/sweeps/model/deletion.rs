//! What a prune or an uninstall takes with it, by the real controller and the real garbage collector.
//!
//! A seed gives many forests, each below an installation of its own, and all are removed at once. One neighbouring
//! installation stays, and co-owns the CRDs so that they do too.

use super::{
    forest::{Forest, Kind, Node, Origin, Removal},
    objects::*,
    seeds,
};
use crate::support::*;
use std::collections::BTreeSet;

const SEEDS: [u64; 1] = [1];
const FORESTS: usize = 40;
const NEIGHBOUR: &str = "$-neighbour";

#[test]
fn a_removal_spares_what_is_precious_and_collects_the_rest() {
    seeds::for_each(&SEEDS, |seed| {
        let lab = Lab::new(&format!("forest{seed}"));
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut cases: Vec<Case> = (0..FORESTS)
            .map(|number| Case { name: format!("$-{number}"), forest: Forest::random(&mut dice), before: Vec::new() })
            .collect();

        let neighbours = cases.iter().flat_map(|case| case.manifests(&[Origin::CoOwned, Origin::Neighbour]));
        lab.install(NEIGHBOUR, spec(neighbours));
        for case in &cases {
            lab.declare(&case.name, case.spec(&[Origin::Declared, Origin::StillDeclared, Origin::CoOwned]));
        }
        until("pods are admitted", || lab.exists("sa $/default"));
        for case in &mut cases {
            case.plant(&lab);
        }
        await_garbage_collector(&lab);

        for case in &cases {
            case.remove(&lab);
        }
        for case in &cases {
            case.await_removal(&lab);
        }
        let failures: Vec<String> = cases.iter().filter_map(|case| case.check_survivors(&lab).err()).collect();
        assert!(failures.is_empty(), "{} of {FORESTS} forests are wrong:\n\n{}", failures.len(), failures.join("\n"));
    });
}

fn spec(objects: impl IntoIterator<Item = Value>) -> Value {
    let all = [crd("Widget"), crd("Scrap")].into_iter().chain(objects);
    with(inline(all), json!({"disposableCRDs": ["scraps.$.test"]}))
}

/// The garbage collector looks for new kinds every 30 seconds, and until then collects none of their objects.
fn await_garbage_collector(lab: &Lab) {
    let owner = lab.apply(config_map("$/probe", json!({})));
    let below = json!({"metadata": {"ownerReferences": [reference_to(&owner)]}});
    let probes = ["Widget", "Scrap"].map(|kind| lab.apply(with(custom_resource(kind, "$/probe", 1), below.clone())));
    lab.delete("cm $/probe");
    for probe in probes {
        lab.await_gone(&reference(&probe));
    }
}

/// Like `reference`, which has no short name for a PersistentVolume.
fn locate(object: &Value) -> String {
    reference(object).replace("persistentvolumes.v1", "persistentvolumes/v1")
}

struct Case {
    /// The installation's.
    name: String,
    forest: Forest,
    /// Each node's object before the removal.
    before: Vec<Value>,
}

impl Case {
    fn manifest(&self, index: usize) -> Value {
        let Node { kind, keep, .. } = self.forest.nodes[index];
        let bare = format!("{}-{index}", self.name);
        let name = if kind.is_cluster_scoped() { bare.clone() } else { format!("$/{bare}") };
        let manifest = match kind {
            Kind::ConfigMap => config_map(&name, json!({"name": name})),
            Kind::Secret => plain_secret(&name),
            Kind::Claim => claim(&name),
            Kind::Widget => custom_resource("Widget", &name, index),
            Kind::Scrap => custom_resource("Scrap", &name, index),
            Kind::Deployment => deployment(&name, "app:1"),
            Kind::ReplicaSet => with(deployment(&name, "app:1"), json!({"kind": "ReplicaSet"})),
            Kind::Pod => with(object("v1", "Pod", &name), pod_template(&bare, "app:1")),
            Kind::ClusterRole => role(&name, json!([rule("$.test", &["widgets"], &["get"])])),
            Kind::Volume => {
                let source = json!({"driver": "none.test", "volumeHandle": name});
                let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": source});
                with(object("v1", "PersistentVolume", &name), json!({"spec": spec}))
            }
            Kind::Namespace => object("v1", "Namespace", &name),
            Kind::Crd => crd(&bare.replace("$-", "Leaf").replace('-', "x")),
        };
        match keep {
            Some(value) => annotated(manifest, KEEP, value),
            None => manifest,
        }
    }

    fn manifests(&self, origins: &[Origin]) -> Vec<Value> {
        let nodes = self.forest.nodes.iter().enumerate();
        nodes.filter(|(_, node)| origins.contains(&node.origin)).map(|(index, _)| self.manifest(index)).collect()
    }

    fn spec(&self, origins: &[Origin]) -> Value {
        let (Removal::Prune(policy) | Removal::Uninstall(policy)) = self.forest.removal;
        with(spec(self.manifests(origins)), json!({"deletionPolicy": policy}))
    }

    /// Makes the objects that no installation declares, and sets all ownerReferences.
    fn plant(&mut self, lab: &Lab) {
        lab.ready(&self.name);
        for (index, node) in self.forest.nodes.iter().enumerate() {
            let flags = json!({"controller": node.origin == Origin::Controller, "blockOwnerDeletion": node.blocks_owner_deletion});
            let owners = node.owners.iter().map(|owner| with(reference_to(&self.before[*owner]), flags.clone()));
            let below = json!({"metadata": {"ownerReferences": Vec::from_iter(owners)}});
            let manifest = self.manifest(index);
            let live = match node.origin {
                Origin::Declared | Origin::StillDeclared | Origin::CoOwned => lab.get(&reference(&manifest)),
                // Not as kubectl, whose additions a repair removes.
                Origin::Neighbour => lab.merge_as("operator", &reference(&manifest), below),
                Origin::User | Origin::Controller => {
                    let place = locate(&manifest);
                    lab.send("PATCH", &place, "?fieldManager=test", "apply-patch+yaml", &with(manifest, below)).unwrap()
                }
            };
            self.before.push(live);
        }
    }

    fn remove(&self, lab: &Lab) {
        match self.forest.removal {
            Removal::Prune(_) => lab.declare(&self.name, self.spec(&[Origin::StillDeclared])),
            Removal::Uninstall(_) => lab.delete(&format!("cinst {}", self.name)),
        }
    }

    /// Waits until Windlass has finished, and all that should go is gone.
    fn await_removal(&self, lab: &Lab) {
        match self.forest.removal {
            Removal::Prune(_) => drop(lab.ready(&self.name)),
            Removal::Uninstall(_) => lab.await_gone(&format!("cinst {}", self.name)),
        }
        for (index, before) in self.before.iter().enumerate().filter(|(index, _)| self.forest.goes(*index)) {
            eventually(|| {
                let live = lab.get(&locate(before));
                // The neighbour restores its object under a new UID, and nothing here removes a volume's finalizer.
                let is_gone = live["metadata"]["uid"] != before["metadata"]["uid"]
                    || self.forest.nodes[index].kind == Kind::Volume && is_terminating(&live);
                is_gone.then_some(()).ok_or_else(|| self.report(&[format!("{index} remains: {}", live["metadata"])]))
            });
        }
    }

    fn check_survivors(&self, lab: &Lab) -> Result<(), String> {
        let survivors = (0..self.before.len()).filter(|index| !self.forest.goes(*index));
        let complaints: Vec<String> = survivors
            .filter_map(|index| self.check_survivor(lab, index).err().map(|why| format!("{index} {why}")))
            .collect();
        if complaints.is_empty() { Ok(()) } else { Err(self.report(&complaints)) }
    }

    fn check_survivor(&self, lab: &Lab, index: usize) -> Result<(), String> {
        let (node, before) = (&self.forest.nodes[index], &self.before[index]);
        let live = lab.get(&locate(before));
        if live["metadata"]["uid"] != before["metadata"]["uid"] || is_terminating(&live) {
            return Err("is lost".into());
        }
        if substance(&live) != substance(before) {
            return Err(format!("was {}, and is {}", substance(before), substance(&live)));
        }

        // This tells without waiting whether the garbage collector is yet to take it.
        let references = owner_uids(&live);
        if self.forest.loses_all_owners(index) && !references.is_empty() {
            return Err("still refers to owners that are all gone, and will be collected".into());
        }
        let mut living_owners = node.owners.iter().filter(|owner| !self.forest.goes(**owner));
        if let Some(cut) =
            living_owners.find(|owner| !references.contains(text(&self.before[**owner]["metadata"]["uid"])))
        {
            return Err(format!("no longer refers to {cut}, which stays"));
        }

        let installation = match (node.origin, self.forest.removal) {
            (Origin::CoOwned | Origin::Neighbour, _) => Some(lab.fill(NEIGHBOUR)),
            (Origin::StillDeclared, Removal::Prune(_)) => Some(lab.fill(&self.name)),
            _ => None,
        };
        let marks = Vec::from_iter(marks(&live));
        let is_signed = node.is_declared() && node.kind != Kind::Namespace;
        let is_marked_right = match &installation {
            Some(name) => installations_of(&live) == BTreeSet::from([name.clone()]),
            None if is_signed => marks == [SIGNATURE],
            None => marks.is_empty(),
        };
        if is_marked_right { Ok(()) } else { Err(format!("belongs to {installation:?}, but has {marks:?}")) }
    }

    fn report(&self, complaints: &[String]) -> String {
        format!("{}: {}\n{}", self.name, complaints.join("; "), self.forest)
    }
}
