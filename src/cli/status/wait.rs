//! `--wait`: following installations and fleets until they settle.

use super::view::{phase, ready, view};
use crate::{
    api::{ControllerInstallation, FleetInstallation},
    cli::{
        shell::{layout, output, progress},
        subject::Subject,
    },
    cluster::{Client, Detail, Scope, WatchCache, field_is},
    manifest::{Json, Resource},
    problem::{Problem, Result},
};
use serde_json::Value;
use std::{collections::BTreeSet, sync::Arc, time::Duration};
use tokio::sync::Notify;

/// What becomes of the last status of a wait.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Told,
    ShownLater,
}

/// Follows one installation or fleet, or all. Returns whether anything is left to show.
pub(super) async fn wait(client: &Client, subject: Option<&Subject>, timeout: Duration, end: End) -> Result<bool> {
    let both = || vec![Resource::of::<ControllerInstallation>(), Resource::of::<FleetInstallation>()];
    let resources = subject.map_or_else(both, |subject| vec![subject.resource()]);
    let changed = Arc::new(Notify::new());
    let watch_cache = |resource: &Resource| {
        let scope = Scope {
            fields: subject.map(|subject| field_is("metadata.name", &subject.name)),
            ..Scope::all(resource.clone(), Detail::Full)
        };
        let changed = changed.clone();
        WatchCache::start(client, scope, view, move |_, _, _| changed.notify_one())
    };
    let caches: Vec<WatchCache<Value>> = resources.iter().map(watch_cache).collect();
    let mut told = BTreeSet::new();
    let settle = async {
        for cache in &caches {
            cache.listed().await.map_err(Problem::unavailable)?;
        }
        loop {
            let views: Vec<_> = caches.iter().flat_map(|cache| cache.select(|_| true)).collect();
            let has_ended = views.iter().all(|(_, view)| is_settled(view));
            let seen =
                views.iter().filter(|(_, view)| phase(view) != "Unknown" && !(has_ended && end == End::ShownLater));
            let lines = Vec::from_iter(seen.map(|(name, view)| {
                let [reason, message] = ["reason", "message"].map(|field| ready(view)[field].text());
                format!("{name}: {} ({reason}): {message}", phase(view))
            }));
            lines.iter().filter(|line| !told.contains(*line)).for_each(|line| output::tell(&layout::printable(line)));
            told = lines.into_iter().collect();
            if has_ended {
                return views.iter().find_map(|(name, view)| complaint(name, view)).map_or(Ok(!views.is_empty()), Err);
            }
            changed.notified().await;
        }
    };
    let late = || {
        let is_unseen = |cache: &WatchCache<Value>| !cache.select(|view| phase(view) == "Unknown").is_empty();
        let hint = if caches.iter().any(is_unseen) { "; is the controller running?" } else { "" };
        Problem::invalid(format!("not settled after {}{hint}", humantime::format_duration(timeout)))
    };
    let doing = subject.map_or("waiting".into(), |subject| format!("waiting for {}", subject.name));
    tokio::time::timeout(timeout, progress::during(doing, settle)).await.map_err(|_| late())?
}

/// Waits until status describes the spec, and says that it goes no further by itself, for whatever reason.
pub async fn await_verdict(subject: &Subject, timeout: Duration) {
    drop(wait(&subject.client, Some(subject), timeout, End::Told).await);
}

/// Follows an uninstall to its end.
pub async fn await_end(subject: &Subject, timeout: Duration) -> Result<()> {
    match wait(&subject.client, Some(subject), timeout, End::Told).await {
        Ok(false) => Ok(()),
        Ok(true) => Err(Problem::invalid(format!("{} has been created again", subject.name))),
        Err(problem) => Err(problem.about("the uninstall has not ended")),
    }
}

fn complaint(name: &str, view: &Value) -> Option<Problem> {
    match phase(view) {
        "Ready" if view["pin"]["holdsBackChange"] == true => Some(Problem::invalid(format!(
            "{name} is pinned, and its spec has changed since to no effect; run `windlass unpin {name}`"
        ))),
        "Ready" => None,
        phase => Some(Problem::invalid(format!("{name} is {phase}"))),
    }
}

/// An uninstall whose hook has failed goes no further by itself either, and a window may be days away.
fn is_settled(view: &Value) -> bool {
    ["Ready", "Failed", "AwaitingApproval", "Suspended"].contains(&phase(view))
        || phase(view) == "Terminating" && ready(view)["reason"] == "HookFailed"
        || phase(view) == "Pending" && ready(view)["reason"] == "OutsideWindow"
        || ready(view)["reason"] == "SnapshotTooLarge" && phase(view) != "Unknown"
}
