//! Asking a workload's pods why it is not ready.

use crate::{
    apply::Entry,
    cluster::{Detail, Path, Purpose},
    health,
    install::installation::Installation,
    manifest::Resource,
};
use serde_json::Value;
use std::time::Duration;

/// Pods are not watched. They are asked for their reasons this often, and only while a workload is not ready.
pub const POD_INTERVAL: Duration = Duration::from_secs(2);

pub async fn ask_pods(installation: &Installation, entry: &Entry) -> Option<String> {
    list(installation, entry).await?.iter().find_map(health::pod_trouble)
}

/// The first page of a workload's pods, without those that are leaving. `None` if they cannot be read.
pub async fn list(installation: &Installation, entry: &Entry) -> Option<Vec<Value>> {
    let workload = installation.engine.read(Purpose::Observe, entry).await.ok()??;
    if entry.id.kind == "Pod" {
        return Some(vec![workload]);
    }
    let path = Path::within(&Resource::core("pods"), &entry.id.namespace).selected_by(&workload)?;
    let mut pods = installation.observer().await.ok()?.pages(path, Detail::Full).next().await.ok()??;
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    Some(pods)
}
