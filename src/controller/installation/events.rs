//! Events about an installation. kube's Recorder is not used: it folds different notes that share a reason.

use crate::{
    cluster::{Client, Path},
    manifest::Resource,
    notes::{Level, Note},
    problem::{clip, some_of},
};
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use serde_json::json;
use std::collections::BTreeMap;

/// Logs each note, and records one Event for each reason. An Event that fails is not worth a retry.
pub async fn publish(client: &Client, name: &str, uid: &str, notes: Vec<Note>) {
    let mut by_reason: BTreeMap<(&str, Level), Vec<&str>> = BTreeMap::new();
    for Note { level, reason, message } in &notes {
        if *level == Level::Warning {
            tracing::warn!(installation = name, reason, "{message}");
        } else {
            tracing::info!(installation = name, reason, "{message}");
        }
        by_reason.entry((reason, *level)).or_default().push(message);
    }
    for ((reason, level), messages) in by_reason {
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{name}-")), ..ObjectMeta::default() },
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            type_: Some(if level == Level::Warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.into()),
            action: Some("Reconcile".into()),
            note: Some(clip(&some_of(messages, 8, "; "), 1000)),
            regarding: Some(ObjectReference {
                api_version: Some("windlass.dev/v1".into()),
                kind: Some("ControllerInstallation".into()),
                name: Some(name.into()),
                uid: Some(uid.into()),
                ..ObjectReference::default()
            }),
            reporting_controller: Some("windlass.dev/windlass".into()),
            reporting_instance: Some("windlass".into()),
            ..Event::default()
        };
        // Events about cluster-scoped objects belong in this namespace.
        if let Err(error) = client.create(&Path::within(&Resource::of::<Event>(), "default"), json!(event)).await {
            tracing::warn!(installation = name, %error, "cannot record an Event");
        }
    }
}
