//! Asking a workload's pods why it is not ready.

use crate::{
    apply::Entry,
    cluster::{Detail, Path, Purpose},
    health,
    install::installation::Installation,
    manifest::Resource,
};
use derive_more::Display;
use serde_json::Value;
use std::time::Duration;

/// Pods are not watched. They are asked for their reasons this often, and only while a workload is not ready.
pub const POD_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Display)]
#[display("{reason}")]
pub struct Trouble {
    reason: String,
    pub cannot_start: bool,
}

pub async fn ask_pods(installation: &Installation, entry: &Entry) -> Option<Trouble> {
    let trouble =
        |pod: &Value| Some(Trouble { reason: health::pod_trouble(pod)?, cannot_start: health::cannot_start(pod) });
    let workload = installation.engine.read(Purpose::Observe, entry).await.ok()??;
    if entry.id.kind == "Pod" {
        return trouble(&workload);
    }
    let path = Path::within(&Resource::core("pods"), &entry.id.namespace).selected_by(&workload)?;
    let pods = installation.observer().await.ok()?.pages(path, Detail::Full).next().await.ok()??;
    pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).find_map(trouble)
}
