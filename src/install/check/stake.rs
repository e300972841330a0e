//! What an object is worth to its users as it is now.

use crate::manifest::{Class, Json, ObjectId, kinds::pod};
use serde_json::Value;
use std::collections::BTreeSet;

#[derive(Default)]
pub(super) struct Stake {
    /// The address of a load balancer.
    pub address: Option<String>,
    /// The claims that a workload's pods mount, each with its path.
    pub claims: BTreeSet<(String, String)>,
}

impl Stake {
    pub fn of(id: &ObjectId, live: &Value) -> Self {
        let ingress = &live["status"]["loadBalancer"]["ingress"][0];
        let address = ingress["ip"].as_str().or(ingress["hostname"].as_str());
        let claims = mounts(id, live).into_iter().filter_map(|(path, claim)| Some((path, claim?)));
        Self {
            address: address
                .filter(|_| id.class() == Class::Service && live["spec"]["type"] == "LoadBalancer")
                .map(String::from),
            claims: claims.collect(),
        }
    }
}

/// The paths at which a workload's pods store data, each with its claim. A StatefulSet's first pod stands for all.
pub(super) fn mounts(id: &ObjectId, workload: &Value) -> Vec<(String, Option<String>)> {
    let Some(pod) = pod::pointer(id).and_then(|template| workload.pointer(template)) else { return Vec::new() };
    let source = |name: &Value| {
        let first = workload["spec"]["ordinals"]["start"].as_i64().unwrap_or(0);
        if workload["spec"]["volumeClaimTemplates"].items().iter().any(|claim| claim["metadata"]["name"] == *name) {
            return Some(Some(format!("{}-{}-{first}", name.text(), id.name)));
        }
        let volume = pod["spec"]["volumes"].items().iter().find(|volume| volume["name"] == *name)?;
        let is_scratch = volume.get("emptyDir").or(volume.get("ephemeral")).is_some() || volume.fields().count() == 1;
        let claim = volume["persistentVolumeClaim"]["claimName"].as_str().map(String::from);
        (is_scratch || claim.is_some()).then_some(claim)
    };
    let mounts = pod["spec"]["containers"].items().iter().flat_map(|container| container["volumeMounts"].items());
    mounts
        .filter_map(|mount| Some((mount["mountPath"].text().trim_end_matches('/').into(), source(&mount["name"])?)))
        .collect()
}
