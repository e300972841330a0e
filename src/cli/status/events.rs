//! An installation's latest Events.

use crate::{cli::subject::Subject, cluster::field_is, problem::Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};

const SHOWN: usize = 10;

/// The oldest first. They are found by name, so that those from before an `undelete` count too.
pub(super) async fn recent(Subject { client, name, .. }: &Subject) -> Result<Vec<Value>> {
    let selector = format!("involvedObject.kind=ControllerInstallation,{}", field_is("involvedObject.name", name));
    let mut events =
        client.api::<Event>().constrain("default").list(&ListParams::default().fields(&selector)).await?.items;
    let time = |event: &Event| {
        let given = event.event_time.as_ref().map(|time| time.0);
        given.or(event.creation_timestamp().map(|time| time.0)).unwrap_or_default()
    };
    events.sort_by_key(time);
    let shown = |event: &Event| {
        let second = Timestamp::from_second(time(event).as_second()).unwrap_or_default();
        json!({"time": second, "type": event.type_, "reason": event.reason, "message": event.message})
    };
    Ok(events[events.len().saturating_sub(SHOWN)..].iter().map(shown).collect())
}
