//! A bundle's owned APIServices, and the rights that an aggregated API server needs.

use super::{
    BundleContents,
    permissions::{account_of, subject},
    serving::Servers,
};
use crate::{
    manifest::{Injection, Json, kinds::rbac::binding, rendered::draft::Draft},
    problem::{Problem, Result},
};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

pub(super) fn render<'a>(bundle: &BundleContents<'a>, servers: &mut Servers<'a>) -> Result<Vec<Draft>> {
    // The bundle has an entry for each kind, and the cluster one APIService for each version of a group.
    let (mut services, mut accounts) = (BTreeMap::new(), BTreeSet::new());
    for owned in bundle.csv["spec"]["apiservicedefinitions"]["owned"].items() {
        let [group, version] = ["group", "version"].map(|field| owned[field].text());
        if group.is_empty() || version.is_empty() {
            return Err(Problem::invalid("an entry of apiservicedefinitions.owned has no group or no version"));
        }
        let (name, service) = (format!("{version}.{group}"), servers.add(owned, bundle.namespace));
        let spec = json!({"group": group, "version": version, "groupPriorityMinimum": 2000, "versionPriority": 15, "service": service});
        let body = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": name}, "spec": spec});
        services.insert(name, Draft { body, injection: Some(Injection::CaBundle) });
        let deployments = bundle.strategy("deployments").iter().filter(|it| it["name"] == owned["deploymentName"]);
        accounts.extend(deployments.map(|deployment| account_of(&deployment["spec"]["template"]["spec"])));
    }
    let bindings = accounts.into_iter().flat_map(|account| delegation(bundle, account)).map(Draft::from);
    Ok(services.into_values().chain(bindings).collect())
}

/// Lets an account ask the API server who a caller is, and what that caller may do.
fn delegation(bundle: &BundleContents, account: &str) -> [Value; 2] {
    let (name, subject) = (format!("windlass:{}:{account}", bundle.installation), subject(account, bundle.namespace));
    let mut reader =
        binding("Role", &format!("{name}:auth-reader"), "extension-apiserver-authentication-reader", &subject);
    reader["metadata"]["namespace"] = "kube-system".into();
    [binding("ClusterRole", &format!("{name}:auth-delegator"), "system:auth-delegator", &subject), reader]
}
