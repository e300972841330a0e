//! What the garbage collector would take with an object, and which of that must stay.

use crate::{
    cluster::{Census, Dependent},
    manifest::{Class, ObjectId},
};
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};

/// Which dependents outlive the object.
#[derive(Clone, Copy)]
pub enum Sparing<'s> {
    Nothing,
    /// Those that may hold data. The objects of the `disposable` CRDs hold none.
    Data {
        disposable: &'s [String],
    },
    /// All but the pods and revisions that this successor cannot adopt.
    Adoptable(&'s Value),
}

pub struct Rule<'r> {
    pub sparing: Sparing<'r>,
    /// The UIDs of the pods and revisions that a successor's selector matches.
    pub adoptable: HashSet<String>,
}

pub struct Fallout<'c> {
    /// Something that must stay is below the object, if only through an owner that has other owners too.
    pub exposed: bool,
    /// One of those other owners is not in the census.
    pub uncertain: bool,
    /// The UIDs of the object and of the dependents that go with it.
    pub doomed: HashSet<&'c str>,
    /// The dependents that must stay and have a doomed owner.
    pub spared: Vec<&'c Dependent>,
    /// The doomed owners of spared objects whose controllers would attach those again.
    pub controllers: Vec<&'c Dependent>,
    /// The dependents whose deletion Windlass holds.
    pub held: Vec<&'c Dependent>,
}

type ByUid<'c> = BTreeMap<&'c str, &'c Dependent>;

pub fn fallout<'c>(census: &'c Census, root: &'c str, rule: &Rule) -> Fallout<'c> {
    let (reached, spared) = below(census, root, rule);
    let stays = |dependent: &Dependent| {
        let uid = dependent.uid.as_str();
        spared.contains_key(uid) || !reached.contains_key(uid) && rule.spares(dependent, Position::Indirect)
    };
    let mut doomed = collected(census, &[root], stays);
    doomed.retain(|uid| *uid == root || reached.contains_key(uid));
    let owns_spared =
        |owner: &Dependent| census.dependents_of(&owner.uid).any(|below| spared.contains_key(below.uid.as_str()));
    let reattaches = |id: &ObjectId| id.class() == Class::Custom || id.kind == "StatefulSet";
    let is_controller =
        |owner: &&Dependent| doomed.contains(owner.uid.as_str()) && reattaches(&owner.id) && owns_spared(owner);
    let is_at_risk = |dependent: &&Dependent| dependent.owners.iter().any(|owner| doomed.contains(owner.as_str()));
    let is_unknown = |uid: &String| uid != root && !reached.contains_key(uid.as_str()) && !census.is_living(uid);
    Fallout {
        exposed: !spared.is_empty(),
        uncertain: reached.values().any(|dependent| dependent.owners.iter().any(is_unknown)),
        spared: spared.values().copied().filter(is_at_risk).collect(),
        controllers: reached.values().copied().filter(is_controller).collect(),
        held: reached.values().copied().filter(|dependent| dependent.held).collect(),
        doomed,
    }
}

/// Whether a volume, a Secret or a marked object hangs below an object, other than through a controller's pod.
pub fn owns_data(census: &Census, root: &str) -> bool {
    let (mut frontier, mut visited) = (vec![root], HashSet::new());
    while let Some(owner) = frontier.pop() {
        for dependent in census.dependents_of(owner).filter(|dependent| !is_replica(dependent)) {
            if dependent.marked || matches!(dependent.id.class(), Class::Volume | Class::Secret) {
                return true;
            }
            frontier.extend(visited.insert(&dependent.uid).then_some(dependent.uid.as_str()));
        }
    }
    false
}

/// What becomes of the dependents of objects that are deleted together.
#[derive(Debug, Default, PartialEq)]
pub struct Collateral {
    /// The garbage collector takes these.
    pub taken: Vec<ObjectId>,
    /// These lose their ownerReferences, and stay.
    pub spared: Vec<ObjectId>,
}

/// `roots` are UIDs.
pub fn collateral(census: &Census, roots: &[&str], sparing: Sparing) -> Collateral {
    let rule = Rule::of(sparing);
    let (mut reached, mut spared) = (ByUid::new(), ByUid::new());
    for root in roots {
        let (going, staying) = below(census, root, &rule);
        reached.extend(going);
        spared.extend(staying);
    }
    for root in roots {
        reached.remove(root);
        spared.remove(root);
    }
    let gone = collected(census, roots, |dependent| spared.contains_key(dependent.uid.as_str()));
    let ids = |dependents: &ByUid, keep: &dyn Fn(&Dependent) -> bool| {
        let mut ids = Vec::from_iter(dependents.values().filter(|one| keep(one)).map(|one| one.id.clone()));
        ids.sort();
        ids
    };
    Collateral {
        taken: ids(&reached, &|dependent| gone.contains(dependent.uid.as_str())),
        spared: ids(&spared, &|dependent| dependent.owners.iter().any(|owner| gone.contains(owner.as_str()))),
    }
}

/// Where a dependent hangs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Position {
    Direct,
    Indirect,
    /// Below a pod or ReplicaSet that a controller made, where it would be lost at any restart.
    Ephemeral,
}

impl<'r> Rule<'r> {
    fn of(sparing: Sparing<'r>) -> Self {
        Self { sparing, adoptable: HashSet::new() }
    }

    fn spares(&self, dependent: &Dependent, position: Position) -> bool {
        let by_kind = match (self.sparing, position) {
            (Sparing::Nothing, _) => return false,
            (_, Position::Ephemeral) => false,
            (Sparing::Adoptable(_), Position::Direct) => {
                !is_replica(dependent) || self.adoptable.contains(&dependent.uid)
            }
            (Sparing::Adoptable(_), Position::Indirect) => may_hold_data(dependent, &[]),
            (Sparing::Data { disposable }, _) => may_hold_data(dependent, disposable),
        };
        by_kind || dependent.marked || dependent.managed
    }
}

/// All that hangs below `root`, down to the first object on each path that must stay: those that need not, and those.
fn below<'c>(census: &'c Census, root: &'c str, rule: &Rule) -> (ByUid<'c>, ByUid<'c>) {
    let (mut reached, mut spared) = (ByUid::new(), ByUid::new());
    let (mut frontier, mut visited) = (vec![(root, Position::Direct)], HashSet::new());
    while let Some((owner, position)) = frontier.pop() {
        for dependent in census.dependents_of(owner).filter(|dependent| dependent.uid != root) {
            let ephemeral = position == Position::Ephemeral || is_replica(dependent);
            let next = (dependent.uid.as_str(), if ephemeral { Position::Ephemeral } else { Position::Indirect });
            if rule.spares(dependent, position) {
                spared.insert(next.0, dependent);
            } else if visited.insert(next) {
                reached.insert(next.0, dependent);
                frontier.push(next);
            }
        }
    }
    reached.retain(|uid, _| !spared.contains_key(uid));
    (reached, spared)
}

/// What the garbage collector takes once `roots`, and all that is being deleted already, are gone.
fn collected<'c>(census: &'c Census, roots: &[&'c str], stays: impl Fn(&Dependent) -> bool) -> HashSet<&'c str> {
    let mut frontier: Vec<&str> =
        census.owners().filter(|owner| !census.is_living(owner)).chain(roots.iter().copied()).collect();
    let mut gone: HashSet<&str> = frontier.iter().copied().collect();
    while let Some(owner) = frontier.pop() {
        for dependent in census.dependents_of(owner) {
            let orphaned = dependent.owners.iter().all(|owner| gone.contains(owner.as_str()));
            if orphaned && !stays(dependent) && gone.insert(&dependent.uid) {
                frontier.push(&dependent.uid);
            }
        }
    }
    gone
}

fn is_replica(dependent: &Dependent) -> bool {
    let kind = (dependent.id.group.as_str(), dependent.id.kind.as_str());
    dependent.controlled && matches!(kind, ("", "Pod") | ("apps", "ReplicaSet" | "ControllerRevision"))
}

fn may_hold_data(dependent: &Dependent, disposable: &[String]) -> bool {
    match dependent.id.class() {
        Class::Volume | Class::Secret | Class::Crd | Class::Namespace => true,
        Class::Custom => !disposable.contains(&dependent.resource.to_string()),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::{Digest, Resource};
    use proptest::prelude::*;
    use std::collections::HashMap;

    const KINDS: [(&str, &str); 8] = [
        ("", "ConfigMap"),
        ("", "Secret"),
        ("", "PersistentVolumeClaim"),
        ("", "Pod"),
        ("apps", "ReplicaSet"),
        ("apps", "StatefulSet"),
        ("a.test", "Widget"),
        ("a.test", "Cache"),
    ];

    /// A name is also the UID. Pods and ReplicaSets are controlled, and a name that ends in `!` is annotated to be kept.
    fn dependent(kind: &str, name: &str, owners: &[&str]) -> Dependent {
        let (group, _) = KINDS.iter().find(|known| known.1 == kind).unwrap();
        Dependent {
            id: ObjectId::new(group, kind, "a", name),
            resource: Resource::new(group, "v1", &format!("{}s", kind.to_lowercase())),
            uid: name.into(),
            owners: owners.iter().map(|owner| owner.to_string()).collect(),
            controlled: true,
            marked: name.ends_with('!'),
            managed: false,
            held: false,
        }
    }

    /// Of the owners that are no dependents themselves, only the one named `living` exists.
    fn census(dependents: Vec<Dependent>) -> Census {
        let uids = dependents.iter().map(|dependent| dependent.uid.as_str()).chain(["living"]);
        let living = uids.map(|uid| Digest::of(&uid)).collect();
        Census::of(dependents, living)
    }

    fn names(dependents: &[&Dependent]) -> Vec<String> {
        dependents.iter().map(|dependent| dependent.uid.clone()).collect()
    }

    #[test]
    fn data_is_spared_at_any_depth_but_not_below_a_pod() {
        let census = census(vec![
            dependent("ConfigMap", "plain", &["root"]),
            dependent("ConfigMap", "kept!", &["plain"]),
            dependent("StatefulSet", "set", &["root"]),
            dependent("PersistentVolumeClaim", "claim", &["set"]),
            dependent("Pod", "pod", &["set"]),
            dependent("PersistentVolumeClaim", "ephemeral", &["pod"]),
            dependent("Secret", "token!", &["pod"]),
            dependent("Cache", "cache", &["root", "deleted"]),
            dependent("ConfigMap", "shared", &["root", "living"]),
            dependent("Secret", "safe", &["shared"]),
            dependent("Widget", "widget", &["cache"]),
            dependent("Secret", "below-spared", &["widget"]),
        ]);
        let fallout = fallout(&census, "root", &Rule::of(Sparing::Data { disposable: &["caches.a.test".into()] }));
        assert_eq!(names(&fallout.spared), ["claim", "kept!", "token!", "widget"]);
        assert_eq!(names(&fallout.controllers), ["cache", "set"]);
    }

    #[test]
    fn a_successor_inherits_all_but_the_replicas_that_it_cannot_adopt() {
        let census = census(vec![
            dependent("ConfigMap", "plain", &["root"]),
            dependent("ReplicaSet", "matching", &["root"]),
            dependent("ReplicaSet", "other", &["root"]),
            dependent("Pod", "pod", &["other"]),
        ]);
        let rule = Rule { sparing: Sparing::Adoptable(&Value::Null), adoptable: ["matching".into()].into() };
        let fallout = fallout(&census, "root", &rule);
        assert_eq!(names(&fallout.spared), ["matching", "plain"]);
    }

    #[test]
    fn a_dependent_goes_only_when_all_of_its_owners_do() {
        let census = census(vec![
            dependent("ConfigMap", "one", &["living"]),
            dependent("ConfigMap", "two", &["living"]),
            dependent("ConfigMap", "of-both", &["one", "two"]),
            dependent("ConfigMap", "shared", &["one", "living"]),
            dependent("Secret", "data", &["of-both"]),
        ]);
        for (roots, sparing, taken, spared) in [
            (&["one"][..], Sparing::Data { disposable: &[] }, "", ""),
            (&["one", "two"], Sparing::Data { disposable: &[] }, "of-both", "data"),
            (&["one", "two"], Sparing::Nothing, "of-both data", ""),
        ] {
            let found = collateral(&census, roots, sparing);
            let named = [found.taken, found.spared]
                .map(|ids| Vec::from_iter(ids.into_iter().map(|id| id.name.to_string())).join(" "));
            assert_eq!(named, [taken, spared], "{roots:?}");
        }
    }

    proptest! {
        /// Plays the garbage collector on any graph of owners, cycles included.
        #[test]
        fn after_detaching_the_collector_takes_nothing_precious(
            nodes in prop::collection::vec((0..KINDS.len(), any::<bool>(), prop::collection::vec(0..10usize, 1..3)), 9),
        ) {
            let name = |index: usize| format!("{index}{}", if index > 0 && nodes[index - 1].1 { "!" } else { "" });
            let mut all = Vec::from_iter(nodes.iter().enumerate().map(|(index, (kind, _, owners))| {
                let owners = Vec::from_iter(owners.iter().map(|owner| name(*owner)));
                dependent(KINDS[*kind].1, &name(index + 1), &Vec::from_iter(owners.iter().map(String::as_str)))
            }));
            let census = census(all.clone());
            let fallout = fallout(&census, "0", &Rule::of(Sparing::Data { disposable: &[] }));
            for dependent in all.iter_mut().filter(|dependent| names(&fallout.spared).contains(&dependent.uid)) {
                dependent.owners.retain(|owner| !fallout.doomed.contains(owner.as_str()));
            }
            // Each object that has gone, and whether it went with a controller's pod.
            let mut gone = HashMap::from([("0".to_owned(), false)]);
            let is_due = |dependent: &Dependent, gone: &HashMap<String, bool>| {
                let orphaned = dependent.owners.iter().all(|owner| gone.contains_key(owner));
                !dependent.owners.is_empty() && orphaned && !gone.contains_key(&dependent.uid)
            };
            while let Some(next) = all.iter().find(|dependent| is_due(dependent, &gone)) {
                let ephemeral = next.owners.iter().all(|owner| gone[owner]);
                prop_assert!(!next.marked && (ephemeral || !may_hold_data(next, &[])), "{} is lost", next.id);
                gone.insert(next.uid.clone(), ephemeral || is_replica(next));
            }
        }
    }
}
