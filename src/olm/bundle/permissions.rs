//! The accounts of a bundle's operator, and their rights.

use super::{BundleContents, Watched};
use crate::{
    manifest::{
        Class, Json, ObjectId,
        kinds::rbac::{binding, role, rule},
        rendered::draft::{Drafts, PackedDraft},
        text::limits::Size,
    },
    olm::format::strays,
    problem::Result,
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// The account of a pod or of a list of permissions.
pub(super) fn account_of(holder: &Value) -> &str {
    let names = [&holder["serviceAccountName"], &holder["serviceAccount"]].map(Json::text);
    names.into_iter().find(|name| !name.is_empty()).unwrap_or("default")
}

pub(super) fn subject(account: &str, namespace: &str) -> Value {
    json!({"kind": "ServiceAccount", "name": account, "namespace": namespace})
}

fn account_names<'a>(bundle: &BundleContents<'a>) -> BTreeSet<&'a str> {
    let granted = bundle.strategy("permissions").iter().chain(bundle.strategy("clusterPermissions"));
    let running = bundle.strategy("deployments").iter().map(|deployment| &deployment["spec"]["template"]["spec"]);
    granted.chain(running).map(account_of).collect()
}

pub(super) fn accounts<'a>(bundle: &BundleContents<'a>) -> impl Iterator<Item = Value> + use<'a> {
    let names = account_names(bundle).into_iter().filter(|name| *name != "default");
    names.map(|name| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}))
}

/// `permissions` hold in the operator's own namespace and in those that it watches.
pub(super) fn grant(bundle: &BundleContents, drafts: &mut Drafts<'_>, warnings: &mut Vec<String>) -> Result<()> {
    let (local, mut global) = (rules(bundle, "permissions"), rules(bundle, "clusterPermissions"));
    let mut namespaces = BTreeSet::from([bundle.namespace]);
    match &bundle.watched {
        Watched::Only(watched) => namespaces.extend(watched),
        Watched::All => {
            for (account, rules) in &local {
                let find_namespaces = rule("", &["namespaces"], &["get", "list", "watch"]);
                global.entry(account).or_default().extend(rules.iter().cloned().chain([find_namespaces]));
            }
        }
    }
    for (kind, places, granted) in [("Role", namespaces, local), ("ClusterRole", [""].into(), global)] {
        for (account, rules) in granted {
            let name = format!("windlass:{}:{account}", bundle.installation);
            let mut role = role(kind, &name, rules.into());
            warnings.extend(strays::remove(&mut role));
            let binding = binding(kind, &name, &name, &subject(account, bundle.namespace));
            for (object, place) in places.iter().flat_map(|place| [(&role, place), (&binding, place)]) {
                drafts.meter.count_values(Size::of(object).steps())?;
                let mut object = object.clone();
                object.put(&["metadata", "namespace"], *place);
                drafts.push(PackedDraft::new(object.into())?)?;
            }
        }
    }
    Ok(())
}

fn rules<'a>(bundle: &BundleContents<'a>, list: &str) -> BTreeMap<&'a str, Vec<Value>> {
    let mut rules: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for permission in bundle.strategy(list) {
        rules.entry(account_of(permission)).or_default().extend_from_slice(permission["rules"].items());
    }
    rules
}

/// A bundle cannot know its namespace, so its bindings to its own accounts name the one that its author used.
pub(super) fn move_bindings(bundle: &BundleContents, drafts: &mut Drafts<'_>) -> Result<()> {
    let declared = drafts.iter().map(|packed| &packed.id).filter(|id| id.class() == Class::Account);
    let (own, elsewhere): (BTreeSet<ObjectId>, BTreeSet<ObjectId>) =
        declared.cloned().partition(|id| id.namespace.is_empty() || id.namespace == bundle.namespace);
    let mut names = account_names(bundle);
    names.extend(own.iter().map(|id| id.name.as_str()));
    let named = |subject: &Value| {
        ObjectId::new("", subject["kind"].text(), subject["namespace"].text(), subject["name"].text())
    };
    drafts.edit(
        |packed| packed.id.class() == Class::Binding,
        |binding| {
            let subjects = binding.body.items_mut("/subjects");
            let reached = BTreeSet::from_iter(subjects.iter().map(named));
            for subject in subjects.iter_mut().filter(|subject| subject["kind"] == "ServiceAccount") {
                let account = named(subject);
                // A binding that reaches the bundle's account already means its namesake elsewhere.
                let is_meant = elsewhere.contains(&account)
                    || reached.contains(&ObjectId { namespace: bundle.namespace.into(), ..account.clone() });
                if account.namespace.is_empty() || names.contains(&*account.name) && !is_meant {
                    subject.put(&["namespace"], bundle.namespace);
                }
            }
            Ok(())
        },
    )
}
