//! Asking a workload's pods why it is not ready.

use crate::{
    apply::Entry,
    cluster::{Detail, Path, Purpose},
    health,
    install::installation::Installation,
    manifest::{Json, Resource},
};
use serde_json::Value;
use std::time::Duration;

/// Pods are not watched. They are asked for their reasons this often, and only while a workload is not ready.
pub const POD_INTERVAL: Duration = Duration::from_secs(2);

pub async fn ask_pods(installation: &Installation, entry: &Entry) -> Option<String> {
    list(installation, entry).await?.iter().find_map(health::pod_trouble)
}

/// The end of the log of the newest pod, from the container that has failed. It is read as the installation's account.
pub async fn last_lines(installation: &Installation, entry: &Entry) -> Option<String> {
    const LINES: &str = "10";
    const READ_BYTES: usize = 64 << 10;
    const SHOWN_BYTES: usize = 650;
    let pods = list(installation, entry).await?;
    let pod = pods.iter().max_by_key(|pod| pod["metadata"]["creationTimestamp"].text())?;
    let container = health::crashed_container(pod).unwrap_or(pod["spec"]["containers"][0]["name"].text());
    let path = Path::named(&Resource::core("pods"), &entry.id.namespace, pod["metadata"]["name"].text()).then("log");
    let path = path.with("container", container).with("tailLines", LINES).with("limitBytes", &READ_BYTES.to_string());
    let client = installation.engine.identity.client(Purpose::Manage).await.ok()?;
    let read = async {
        let response = client.stream(&path).await.ok().filter(|response| response.status().is_success())?;
        response.into_body().collect_bytes().await.ok()
    };
    let log = tokio::time::timeout(Duration::from_secs(10), read).await.ok()??;
    let log = installation.engine.notes.secrets.hide(&String::from_utf8_lossy(&log));
    let lines = Vec::from_iter(log.lines().map(str::trim).filter(|line| !line.is_empty())).join(" | ");
    Some(lines[lines.ceil_char_boundary(lines.len().saturating_sub(SHOWN_BYTES))..].to_owned())
        .filter(|end| !end.is_empty())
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
