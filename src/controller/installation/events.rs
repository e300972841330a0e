//! Events about an installation. kube's Recorder is not used: it folds different notes that share a reason.

use crate::{
    cluster::{Client, Path},
    install::Note,
    manifest::Resource,
    problem::{clip, some_of},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::json;
use std::collections::BTreeMap;

/// Logs each note, and records one Event for each reason. An Event that fails is not worth a retry.
pub async fn publish(client: &Client, name: &str, uid: &str, notes: Vec<Note>) {
    let mut by_reason: BTreeMap<(&str, bool), Vec<&str>> = BTreeMap::new();
    for Note { reason, warning, message } in &notes {
        if *warning {
            tracing::warn!(installation = name, reason, "{message}");
        } else {
            tracing::info!(installation = name, reason, "{message}");
        }
        by_reason.entry((reason, *warning)).or_default().push(message);
    }
    for ((reason, warning), messages) in by_reason {
        let event = json!({
            "metadata": {"generateName": format!("{name}-")},
            "eventTime": MicroTime(jiff::Timestamp::now()),
            "type": if warning { "Warning" } else { "Normal" },
            "reason": reason,
            "action": "Reconcile",
            "note": clip(&some_of(messages, 8, "; "), 1000),
            "regarding": {"apiVersion": "windlass.dev/v1", "kind": "ControllerInstallation", "name": name, "uid": uid},
            "reportingController": "windlass.dev/windlass",
            "reportingInstance": "windlass",
        });
        // Events about cluster-scoped objects belong in this namespace.
        if let Err(error) =
            client.create(&Path::within(&Resource::new("events.k8s.io", "v1", "events"), "default"), event).await
        {
            tracing::debug!(installation = name, %error, "cannot record an Event");
        }
    }
}
