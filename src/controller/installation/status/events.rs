//! Events about an installation.

use crate::{
    api::ControllerInstallation,
    cluster::{Client, Error},
    notes::{Level, Note},
    problem::{clip, some_of},
};
use kube::{
    Resource,
    runtime::events::{Event, EventType, Recorder, Reporter},
};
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
    // A Recorder drops the note of an Event whose reason it has seen before, so none is kept from one pass to the next.
    let reporter = Reporter { controller: "windlass.dev/windlass".into(), instance: Some("windlass".into()) };
    let recorder = Recorder::new(client.kube(), reporter);
    let mut regarding = ControllerInstallation::new(name, Default::default()).object_ref(&());
    regarding.uid = Some(uid.into());
    for ((reason, level), messages) in by_reason {
        let type_ = if level == Level::Warning { EventType::Warning } else { EventType::Normal };
        let note = Some(clip(&some_of(messages, 8, "; "), 1000));
        let event = Event { type_, reason: reason.into(), note, action: "Reconcile".into(), secondary: None };
        if let Err(error) = recorder.publish(&event, &regarding).await.map_err(Error::from) {
            tracing::warn!(installation = name, %error, "cannot record an Event");
        }
    }
}
