//! A random forest of ownerReferences below an installation's objects, and the rule for what goes with them.

use crate::seeds::pick;
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    ConfigMap,
    Secret,
    Claim,
    /// A custom resource.
    Widget,
    /// A custom resource whose CRD is in `disposableCRDs`.
    Scrap,
    Deployment,
    ReplicaSet,
    Pod,
    ClusterRole,
    Volume,
    Namespace,
    Crd,
}

impl Kind {
    pub fn is_cluster_scoped(self) -> bool {
        matches!(self, Self::ClusterRole | Self::Volume | Self::Namespace | Self::Crd)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// The installation declares it, and a prune drops it.
    Declared,
    /// The installation declares it, also after a prune.
    StillDeclared,
    /// Like `Declared`, and the neighbouring installation declares it too.
    CoOwned,
    /// Only the neighbouring installation declares it.
    Neighbour,
    User,
    /// A ReplicaSet or a Pod, made by Kubernetes.
    Controller,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removal {
    /// A prune, under a `deletionPolicy` that must make no difference.
    Prune(&'static str),
    Uninstall(&'static str),
}

#[derive(Debug)]
pub struct Node {
    pub kind: Kind,
    pub origin: Origin,
    /// The value of `windlass.dev/keep`.
    pub keep: Option<&'static str>,
    /// Indices of earlier nodes.
    pub owners: Vec<usize>,
    pub blocks_owner_deletion: bool,
}

#[derive(Debug)]
pub struct Forest {
    pub removal: Removal,
    pub nodes: Vec<Node>,
}

impl Node {
    pub fn is_declared(&self) -> bool {
        matches!(self.origin, Origin::Declared | Origin::StillDeclared | Origin::CoOwned)
    }

    fn is_kept(&self) -> bool {
        self.keep.is_some_and(|value| value != "false")
    }
}

impl Forest {
    /// The oracle: whether a node must be gone after the removal. If not, it must survive.
    pub fn goes(&self, index: usize) -> bool {
        let node = &self.nodes[index];
        let cascades = self.removal == Removal::Uninstall("Cascade");
        if !node.is_declared() {
            return self.loses_all_owners(index) && (cascades || !self.is_spared(node));
        }
        let is_removed = match (self.removal, node.origin) {
            (Removal::Uninstall("Orphan"), _) | (_, Origin::CoOwned) => false,
            (Removal::Prune(_), origin) => origin == Origin::Declared,
            (Removal::Uninstall(_), _) => true,
        };
        let is_data = node.is_kept() || node.kind == Kind::Claim || node.kind == Kind::Widget && self.owns_data(index);
        let stays_with_crd = node.kind == Kind::Widget && self.removal == Removal::Uninstall("KeepCRDs");
        is_removed && (cascades || !is_data && !stays_with_crd)
    }

    fn owns_data(&self, owner: usize) -> bool {
        self.nodes.iter().enumerate().filter(|(_, node)| node.owners.contains(&owner)).any(|(index, node)| {
            node.is_kept() || matches!(node.kind, Kind::Claim | Kind::Volume | Kind::Secret) || self.owns_data(index)
        })
    }

    /// Whether the garbage collector would take a node if nothing were done for it.
    pub fn loses_all_owners(&self, index: usize) -> bool {
        let owners = &self.nodes[index].owners;
        !owners.is_empty() && owners.iter().all(|owner| self.goes(*owner))
    }

    fn is_spared(&self, dependent: &Node) -> bool {
        let holds_data = match dependent.kind {
            Kind::Claim | Kind::Volume | Kind::Secret | Kind::Crd | Kind::Namespace => true,
            Kind::Widget => !dependent.owners.iter().any(|owner| self.nodes[*owner].origin == Origin::Controller),
            _ => false,
        };
        holds_data || dependent.is_kept() || dependent.origin == Origin::Neighbour
    }

    pub fn random(dice: &mut Rng) -> Self {
        let removal = match dice.usize(0..5) {
            0..2 => Removal::Prune(pick(dice, &["IfUnused", "Cascade", "KeepCRDs", "Orphan"])),
            _ => Removal::Uninstall(pick(dice, &["IfUnused", "IfUnused", "KeepCRDs", "Cascade", "Cascade", "Orphan"])),
        };
        let mut forest = Self { removal, nodes: Vec::new() };
        for _ in 0..dice.usize(1..=3) {
            forest.add_declared(dice);
        }
        if dice.usize(0..3) == 0 {
            forest.add(dice, Kind::ConfigMap, Origin::User, Vec::new());
        }
        for _ in 0..dice.usize(3..=8) {
            forest.add_dependent(dice);
        }
        // These come last, so that nothing else is attached below them.
        if let Some(deployment) = forest.nodes.iter().position(|node| node.kind == Kind::Deployment) {
            let replica_set = forest.add(dice, Kind::ReplicaSet, Origin::Controller, vec![deployment]);
            let pod = forest.add(dice, Kind::Pod, Origin::Controller, vec![replica_set]);
            let owner = pick(dice, &[replica_set, pod]);
            forest.add(dice, Kind::Widget, Origin::User, vec![owner]);
        }
        forest
    }

    fn add_declared(&mut self, dice: &mut Rng) {
        use Kind::*;
        let kind =
            pick(dice, &[ConfigMap, ConfigMap, Secret, Claim, Widget, Widget, Deployment, ClusterRole, ClusterRole]);
        let origin = match dice.usize(0..8) {
            0 => Origin::StillDeclared,
            1 => Origin::CoOwned,
            _ => Origin::Declared,
        };
        self.add(dice, kind, origin, Vec::new());
    }

    fn add_dependent(&mut self, dice: &mut Rng) {
        use Kind::*;
        // Nothing removes a volume's finalizer on this control plane, so its dependents would never be collected.
        let candidates = (0..self.nodes.len()).filter(|index| self.nodes[*index].kind != Volume);
        let count = pick(dice, &[1, 1, 2, 2, 3]);
        let owners = dice.choose_multiple(candidates, count);
        // A cluster-scoped object can only have cluster-scoped owners.
        if owners.iter().all(|owner| self.nodes[*owner].kind.is_cluster_scoped()) && dice.usize(0..3) > 0 {
            let kind = pick(dice, &[ClusterRole, Volume, Namespace, Crd]);
            self.add(dice, kind, Origin::User, owners);
        } else {
            let kind = pick(dice, &[ConfigMap, ConfigMap, ConfigMap, Scrap, Scrap, Secret, Claim, Widget]);
            let origin = if dice.usize(0..7) == 0 { Origin::Neighbour } else { Origin::User };
            self.add(dice, kind, origin, owners);
        }
    }

    /// Returns the new node's index.
    fn add(&mut self, dice: &mut Rng, kind: Kind, origin: Origin, owners: Vec<usize>) -> usize {
        let keep = match dice.usize(0..14) {
            _ if origin == Origin::Controller => None,
            0..2 => Some("true"),
            2 => Some("false"),
            _ => None,
        };
        self.nodes.push(Node { kind, origin, keep, owners, blocks_owner_deletion: dice.bool() });
        self.nodes.len() - 1
    }
}

impl std::fmt::Display for Forest {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(out, "{:?} of:", self.removal)?;
        for (index, node) in self.nodes.iter().enumerate() {
            writeln!(out, "  {index} {}: {node:?}", if self.goes(index) { "goes " } else { "stays" })?;
        }
        Ok(())
    }
}
