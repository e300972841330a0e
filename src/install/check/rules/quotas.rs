//! Adding up a revision's new objects, since a dry run weighs each against a ResourceQuota as if it came alone.

use crate::{
    api::{Reason, StepAction},
    apply::Entry,
    cluster::{Detail, ErrorKind, Path},
    install::{check::setting::Preflight, plan::Review},
    manifest::{Json, ObjectId, Resource, kinds::quantity},
    problem::{Problem, Result, some_of},
};
use serde_json::Value;
use std::collections::BTreeMap;

/// Amounts, by the names that a quota has for them.
type Usage = BTreeMap<String, u64>;

/// The core resources that a quota also counts under their bare names.
const COUNTED_BY_NAME: [&str; 7] =
    ["configmaps", "persistentvolumeclaims", "pods", "replicationcontrollers", "resourcequotas", "secrets", "services"];

/// What the revision drops frees nothing, since it goes last, but for a Service that makes way for another.
pub async fn check(preflight: &Preflight<'_>, review: &Review) -> Result<()> {
    let mut by_namespace: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
    for entry in review.entries.iter().filter(|entry| entry.action() == Some(StepAction::Create)) {
        by_namespace.entry(&entry.id.namespace).or_default().push(entry);
    }
    by_namespace.retain(|name, new| new.len() > 1 && preflight.namespaces.get(*name).is_some_and(Option::is_some));
    for (namespace, new) in by_namespace {
        let path = Path::within(&Resource::core("resourcequotas"), namespace);
        let quotas = match preflight.installation.observer().await?.list(path, Detail::Full).await {
            Err(error) if error.kind() == ErrorKind::Forbidden => continue,
            quotas => quotas?,
        };
        if quotas.is_empty() {
            continue;
        }
        let declared = |id: &ObjectId| preflight.revision.get(id).map(|object| object.body()).unwrap_or_default();
        let added = sum(new.iter().map(|entry| usage(&entry.resource(), &declared(&entry.id))));
        let leaving =
            preflight.addresses.going_first.iter().filter(|service| service["metadata"]["namespace"] == namespace);
        let freed = sum(leaving.map(|service| usage(&Resource::core("services"), service)));
        for quota in quotas {
            let id = ObjectId::new("", "ResourceQuota", namespace, quota["metadata"]["name"].text());
            let excesses = excesses(&quota, &declared(&id), &added, &freed);
            if !excesses.is_empty() {
                let excesses = some_of(excesses, 10, "; ");
                let message = format!("the revision's new objects together exceed {id}: {excesses}; raise the quota");
                return Err(Problem::new(Reason::Forbidden, message));
            }
        }
    }
    Ok(())
}

fn sum(usages: impl Iterator<Item = Usage>) -> Usage {
    let mut total = Usage::new();
    for (name, amount) in usages.flatten() {
        let so_far = total.entry(name).or_default();
        *so_far = so_far.saturating_add(amount);
    }
    total
}

fn usage(resource: &Resource, object: &Value) -> Usage {
    let (plural, spec) = (resource.plural.as_str(), &object["spec"]);
    let mut usage = Usage::from([(format!("count/{resource}"), 1)]);
    if !resource.group.is_empty() {
        return usage;
    }
    usage.extend(COUNTED_BY_NAME.contains(&plural).then(|| (plural.to_owned(), 1)));
    match (plural, spec["type"].text()) {
        ("services", kind @ ("NodePort" | "LoadBalancer")) => {
            let allocates = kind == "NodePort" || spec["allocateLoadBalancerNodePorts"] != false;
            let ports = spec["ports"].items().iter().filter(|port| allocates || port["nodePort"].as_u64() > Some(0));
            usage.insert("services.nodeports".into(), ports.count() as u64);
            usage.extend((kind == "LoadBalancer").then(|| ("services.loadbalancers".into(), 1)));
        }
        ("persistentvolumeclaims", _) => {
            let size = quantity::parse(&spec["resources"]["requests"]["storage"]).unwrap_or(0);
            usage.insert("requests.storage".into(), size);
            if let Some(class) = spec["storageClassName"].as_str() {
                let of_class = |name| format!("{class}.storageclass.storage.k8s.io/{name}");
                usage.extend([(of_class("requests.storage"), size), (of_class(plural), 1)]);
            }
        }
        _ => {}
    }
    usage
}

/// `declared` is the revision's own copy of the quota, which may raise it, or null.
fn excesses(quota: &Value, declared: &Value, added: &Usage, freed: &Usage) -> Vec<String> {
    // Whether a pod or a claim is in scope can depend on admission.
    if !quota["spec"]["scopes"].items().is_empty() || !quota["spec"]["scopeSelector"].is_null() {
        return Vec::new();
    }
    let excess = |(name, amount): (&String, &u64)| {
        let mut limit = quantity::parse(&quota["status"]["hard"][name])?;
        if !declared.is_null() {
            limit = limit.max(quantity::parse(&declared["spec"]["hard"][name])?);
        }
        let used = quantity::parse(&quota["status"]["used"][name])?.saturating_sub(*freed.get(name).unwrap_or(&0));
        let show =
            |amount| if name.ends_with("requests.storage") { quantity::show(amount) } else { amount.to_string() };
        (*amount > 0 && used.saturating_add(*amount) > limit)
            .then(|| format!("{name} needs {} more, with {} of {} used", show(*amount), show(used), show(limit)))
    };
    added.iter().filter_map(excess).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_quota_is_exceeded_by_the_sum_of_what_it_counts() {
        let (services, claims) = (Resource::core("services"), Resource::core("persistentvolumeclaims"));
        let claim = json!({"spec": {"storageClassName": "fast", "resources": {"requests": {"storage": "1Gi"}}}});
        let balancer =
            json!({"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": [{}, {"nodePort": 1}]});
        let objects = [
            (&services, json!({"spec": {"type": "NodePort", "ports": [{}, {}]}})),
            (&services, json!({"spec": balancer})),
            (&claims, claim.clone()),
            (&claims, claim),
            (&Resource::new("apps", "v1", "deployments"), json!({})),
        ];
        let added = sum(objects.iter().map(|(resource, object)| usage(resource, object)));
        for (name, fits, too_little) in [
            ("services", "3", "2"),
            ("count/services", "3", "2"),
            ("services.nodeports", "4", "3"),
            ("services.loadbalancers", "2", "1"),
            ("count/deployments.apps", "2", "1"),
            ("requests.storage", "3Gi", "2Gi"),
            ("fast.storageclass.storage.k8s.io/requests.storage", "3Gi", "2Gi"),
            ("fast.storageclass.storage.k8s.io/persistentvolumeclaims", "3", "2"),
        ] {
            let quota =
                |spec: Value, hard| json!({"spec": spec, "status": {"hard": {name: hard}, "used": {name: "1"}}});
            let (none, one) = (Usage::new(), Usage::from([(name.to_owned(), 1)]));
            for (quota, declared, freed, expected) in [
                (quota(json!({}), fits), json!(null), &none, 0),
                (quota(json!({}), too_little), json!(null), &none, 1),
                (quota(json!({}), too_little), json!(null), &one, 0),
                (quota(json!({}), too_little), json!({"spec": {"hard": {name: fits}}}), &none, 0),
                (quota(json!({"scopes": ["Terminating"]}), too_little), json!(null), &none, 0),
            ] {
                assert_eq!(excesses(&quota, &declared, &added, freed).len(), expected, "{quota} {declared}");
            }
        }
    }
}
