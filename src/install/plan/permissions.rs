//! The rights that a revision gives and takes.

use crate::{
    api::{Permissions, names},
    manifest::{Class, Declared, Json, ObjectId, Revision},
};
use derive_more::Display;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

const AGGREGATE_TO: &str = "rbac.authorization.k8s.io/aggregate-to-";

/// Roles and bindings.
pub type RbacObjects = BTreeMap<ObjectId, Value>;

/// Verbs by who holds them on what.
pub type Grants = BTreeMap<(String, String), BTreeSet<String>>;

/// What one holder may do to one thing.
#[derive(Clone, Debug, Display)]
#[display("{holder}: {} {thing}", verbs.join(", "))]
pub struct Grant {
    pub holder: String,
    pub verbs: Vec<String>,
    pub thing: String,
}

#[derive(Clone, Debug, Default)]
pub struct PermissionChanges {
    pub added: Vec<Grant>,
    pub removed: Vec<Grant>,
}

impl PermissionChanges {
    pub fn lines(&self) -> Permissions {
        let [added, removed] = [&self.added, &self.removed].map(|all| all.iter().map(ToString::to_string).collect());
        Permissions { added, removed }
    }
}

pub fn between(old: &Grants, new: &Grants) -> PermissionChanges {
    let mut removed = beyond(old, new);
    for grant in removed.iter_mut().filter(|grant| grant.verbs.iter().any(|verb| verb == "*")) {
        if let Some(kept) = new.get(&(grant.holder.clone(), grant.thing.clone())).filter(|kept| !kept.is_empty()) {
            grant.verbs = vec![format!("* (but keeps {})", Vec::from_iter(kept.iter().cloned()).join(", "))];
        }
    }
    PermissionChanges { added: beyond(new, old), removed }
}

fn beyond(these: &Grants, those: &Grants) -> Vec<Grant> {
    let grant = |(key, verbs): (&(String, String), &BTreeSet<String>)| {
        let held = |verb: &str| those.get(key).is_some_and(|held| held.contains(verb) || held.contains("*"));
        let (verbs, (holder, thing)) = (verbs.iter().filter(|verb| !held(verb)).cloned().collect(), key.clone());
        Grant { holder, verbs, thing }
    };
    these.iter().map(grant).filter(|grant| !grant.verbs.is_empty()).collect()
}

pub fn is_rbac(id: &ObjectId) -> bool {
    matches!(id.class(), Class::Role | Class::Binding)
}

pub fn rbac_of(revision: &Revision) -> RbacObjects {
    let objects = revision.objects_and_hooks().filter(|object| is_rbac(&object.id));
    objects.map(|object| (object.id.clone(), object.body())).collect()
}

pub fn grants(objects: &RbacObjects) -> Grants {
    let of_class = |class: Class| objects.iter().filter(move |(id, _)| id.class() == class);
    let roles = || of_class(Class::Role).map(|(_, role)| role);
    let mut grants = Grants::new();
    for (id, binding) in of_class(Class::Binding) {
        let role_id = role_of(id, binding);
        let role = objects.get(&role_id);
        let place = if id.namespace.is_empty() { String::new() } else { format!(" in {}", id.namespace) };
        for subject in binding["subjects"].items() {
            let home = if subject["kind"] == "ServiceAccount" { &id.namespace } else { "" };
            let namespace = subject["namespace"].as_str().unwrap_or(home);
            let holder = ObjectId::new("", subject["kind"].text(), namespace, subject["name"].text()).to_string();
            match role {
                Some(role) if role.get("aggregationRule").is_none() => add(&mut grants, &holder, role, &place),
                // What such a role holds is not this revision's to say.
                _ => {
                    let thing = format!("of {} {}{place}", role_id.kind, role_id.name);
                    grants.entry((holder.clone(), thing)).or_default().insert("all rights".into());
                }
            }
            let selectors = role.map_or(&[][..], |role| role["aggregationRule"]["clusterRoleSelectors"].items());
            let selected = |member: &&Value| {
                selectors.iter().any(|selector| {
                    selector["matchLabels"].fields().all(|(key, value)| member["metadata"]["labels"][key] == *value)
                })
            };
            roles().filter(selected).for_each(|member| add(&mut grants, &holder, member, &place));
        }
    }
    for role in roles() {
        // These reach whoever holds the built-in role, with no binding in the revision.
        let targets = role["metadata"]["labels"].fields().filter_map(|(key, _)| key.strip_prefix(AGGREGATE_TO));
        targets.for_each(|target| add(&mut grants, &format!("ClusterRole {target}"), role, ""));
    }
    grants
}

/// The role that a binding refers to.
pub fn role_of(id: &ObjectId, binding: &Value) -> ObjectId {
    let (kind, name) = (binding["roleRef"]["kind"].text(), binding["roleRef"]["name"].text());
    ObjectId::new(&id.group, kind, if kind == "Role" { &id.namespace } else { "" }, name)
}

/// Whether a role's rules are among the revision's grants.
pub fn is_granted(revision: &Revision, role: &Declared) -> bool {
    let aggregates = |(key, _): (&String, &Value)| key.starts_with(AGGREGATE_TO) || key == names::MEMBER_OF;
    let binds = |binding: &Declared| {
        let body = binding.body();
        role_of(&binding.id, &body) == role.id && !body["subjects"].items().is_empty()
    };
    role.body()["metadata"]["labels"].fields().any(aggregates)
        || revision.objects.iter().filter(|object| object.id.class() == Class::Binding).any(binds)
}

fn add(grants: &mut Grants, holder: &str, role: &Value, place: &str) {
    for rule in role["rules"].items() {
        let mut things: Vec<String> = rule["nonResourceURLs"].strings().map(String::from).collect();
        for group in rule["apiGroups"].strings() {
            for resource in rule["resources"].strings() {
                let (plural, subresource) = resource.split_at(resource.find('/').unwrap_or(resource.len()));
                let thing =
                    if group.is_empty() { resource.to_owned() } else { format!("{plural}.{group}{subresource}") };
                match rule["resourceNames"].items() {
                    [] => things.push(thing),
                    names => things.extend(names.iter().map(|name| format!("{thing} named {}", name.text()))),
                }
            }
        }
        for thing in things {
            let verbs = grants.entry((holder.to_owned(), thing + place)).or_default();
            verbs.extend(rule["verbs"].strings().map(String::from));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_that_narrows_names_what_stays() {
        let of = |verbs: &[&str]| {
            [(("a".into(), "pods".into()), verbs.iter().map(|verb| verb.to_string()).collect())].into()
        };
        let changes = between(&of(&["*"]), &of(&["get", "list"])).lines();
        assert_eq!((changes.added, changes.removed), (vec![], vec!["a: * (but keeps get, list) pods".into()]));
    }
}
