//! The planner's decisions, played against a model of a cluster.

use super::{
    ownership::{Claim, Claimant, Voter, claim},
    removal::{Removal, decide, replaceable},
};
use crate::{
    api::{Action, DeletionPolicy, names},
    cluster::Seen,
    manifest::{Class, Digest, Json, ObjectId},
};
use proptest::prelude::*;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const OWNERS: [&str; 3] = ["a", "b", "c"];
const KINDS: [(&str, &str); 6] = [
    ("", "ConfigMap"),
    ("", "Secret"),
    ("", "PersistentVolumeClaim"),
    ("", "Namespace"),
    ("apps", "Deployment"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
];

type Declaration = BTreeMap<ObjectId, Digest>;

/// What has happened to an object behind the installations' backs.
#[derive(Clone, Copy, Debug)]
struct Past {
    exists: bool,
    kept: bool,
    /// A Secret has a key of the user's, or a CRD has objects.
    holds_data: bool,
}

#[derive(Default)]
struct Model {
    live: BTreeMap<ObjectId, Value>,
    running: BTreeMap<&'static str, Declaration>,
}

enum Step {
    Write(Claim),
    Remove(Removal),
}

fn id(index: usize) -> ObjectId {
    ObjectId::new(KINDS[index % 6].0, KINDS[index % 6].1, "", &index.to_string())
}

fn past_of(id: &ObjectId, pasts: &[Past]) -> Past {
    pasts[id.name.parse::<usize>().unwrap()]
}

fn fresh(past: Past) -> Value {
    let mut object =
        json!({"metadata": {"labels": {}}, "data": if past.holds_data { json!({"theirs": "a"}) } else { json!({}) }});
    if past.kept {
        object.put(&["metadata", "annotations", names::KEEP], "true");
    }
    object
}

impl Model {
    fn plan(
        &self,
        name: &str,
        wanted: &Declaration,
        policy: DeletionPolicy,
        pasts: &[Past],
    ) -> Option<Vec<(ObjectId, Step)>> {
        let mut steps = Vec::new();
        for (id, digest) in wanted {
            let others = self.running.iter().filter(|(owner, _)| **owner != name);
            let voters = || {
                Vec::from_iter(others.filter_map(|(owner, runs)| {
                    Some(Voter { name: owner.to_string(), runs: *runs.get(id)?, wants: *runs.get(id)? })
                }))
            };
            let me = Claimant { name, adopt: true, applied_before: false, repairing: false, consents: false };
            let claim =
                claim(id, *digest, self.live.get(id).map(|live| Seen::of(id, live)).as_ref(), &me, voters).ok()?;
            steps.extend(claim.action().map(|_: Action| (id.clone(), Step::Write(claim))));
        }
        for (id, live) in self.live.iter().filter(|(id, _)| !wanted.contains_key(id)) {
            let removal = decide(name, id, live, policy, past_of(id, pasts).holds_data);
            steps.extend(
                (!matches!(removal, Removal::Forget | Removal::Keep)).then(|| (id.clone(), Step::Remove(removal))),
            );
        }
        Some(steps)
    }

    fn apply(&mut self, name: &'static str, wanted: &Declaration, steps: &[(ObjectId, Step)], pasts: &[Past]) {
        for (id, step) in steps {
            let live = self.live.entry(id.clone()).or_insert_with(|| fresh(past_of(id, pasts)));
            match step {
                Step::Write(claim) => {
                    live.put(&["metadata", "labels", &names::owner_label(name)], "true");
                    if *claim != Claim::Join {
                        live.put(&["metadata", "annotations", names::DIGEST], wanted[id].to_string());
                    }
                }
                Step::Remove(Removal::Delete) => drop(self.live.remove(id)),
                Step::Remove(_) => drop(live.remove_at("/metadata/labels", &names::owner_label(name))),
            }
        }
        self.running.insert(name, wanted.clone());
    }
}

fn pasts() -> impl Strategy<Value = Vec<Past>> {
    prop::collection::vec(
        any::<[bool; 3]>().prop_map(|[exists, kept, holds_data]| Past { exists, kept, holds_data }),
        12,
    )
}

fn changes() -> impl Strategy<Value = Vec<(&'static str, Declaration, DeletionPolicy)>> {
    let declaration =
        prop::collection::btree_map((0..12usize).prop_map(id), (0..2u8).prop_map(|content| Digest::of(&content)), 0..8);
    let policy = prop::sample::select(vec![DeletionPolicy::IfUnused, DeletionPolicy::KeepCRDs, DeletionPolicy::Orphan]);
    prop::collection::vec((prop::sample::select(OWNERS.to_vec()), declaration, policy), 1..12)
}

proptest! {
    #[test]
    fn an_applied_plan_leaves_no_steps_and_deletes_no_data(pasts in pasts(), changes in changes()) {
        let mut model = Model::default();
        model.live.extend(pasts.iter().enumerate().filter(|(_, past)| past.exists).map(|(index, past)| (id(index), fresh(*past))));
        for (name, wanted, policy) in changes {
            let Some(steps) = model.plan(name, &wanted, policy, &pasts) else { continue };
            for (id, step) in &steps {
                let past = past_of(id, &pasts);
                let has_data = past.kept || matches!(id.class(), Class::Volume | Class::Namespace) || past.holds_data && matches!(id.class(), Class::Secret | Class::Crd);
                let needed = model.running.iter().any(|(owner, runs)| *owner != name && runs.contains_key(id));
                prop_assert!(!(matches!(step, Step::Remove(Removal::Delete)) && (has_data || needed)), "{id} is deleted");
                prop_assert!(!(has_data && model.live.get(id).is_some_and(|live| replaceable(id, live))), "{id} may be replaced");
            }
            model.apply(name, &wanted, &steps, &pasts);
            prop_assert_eq!(model.plan(name, &wanted, policy, &pasts).map(|steps| steps.len()), Some(0));
        }
    }
}
