//! Whether each of Windlass's resources has exactly one shard. The leaders' Leases say which shards there are.
//!
//! No shard writes to a resource that is not its own, so this is told in the log and a metric, and by `windlass status`.

use super::leader::is_held;
use crate::{
    api::names,
    cluster::{Client, Detail, Scope, WatchCache},
    manifest::Resource,
    problem::some_of,
    runtime::shard::Shard,
    telemetry::metrics::METRICS,
};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use std::{collections::BTreeMap, time::Duration};

/// Only caches are read, so this asks nothing of the API server.
const INTERVAL: Duration = Duration::from_secs(5);

/// The resources that no running shard takes, and those that several do.
#[derive(Default, PartialEq)]
pub struct Coverage {
    selectors: Vec<String>,
    untaken: Vec<String>,
    contested: Vec<String>,
}

pub type Labels = BTreeMap<String, String>;

impl Coverage {
    /// `visit_all` shows each resource's kind, name and labels to the function that it is given.
    pub fn of<'l>(
        leases: impl Iterator<Item = &'l Lease>,
        visit_all: impl FnOnce(&mut dyn FnMut(&str, &str, &Labels)),
    ) -> Self {
        let held = leases.filter(|lease| is_held(lease, Timestamp::now()));
        let selectors = Vec::from_iter(held.filter_map(|lease| lease.annotations().get(names::SELECTOR).cloned()));
        let shards = Vec::from_iter(selectors.iter().map(|text| Shard::parse(text).unwrap_or_default()));
        let mut found = Self { selectors, ..Self::default() };
        visit_all(&mut |kind, name, labels| match shards.iter().filter(|shard| shard.has(labels)).count() {
            0 if !shards.is_empty() => found.untaken.push(format!("{kind} {name}")),
            2.. => found.contested.push(format!("{kind} {name}")),
            _ => {}
        });
        found
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let named = |text: &String| if text.is_empty() { "everything".into() } else { format!("`{text}`") };
        let selectors = some_of(self.selectors.iter().map(named), 10, ", ");
        let cases = [
            (&self.untaken, "no running shard takes", "start its shard, or change its labels"),
            (
                &self.contested,
                "several shards work against each other on",
                "give them selectors that exclude each other",
            ),
        ];
        cases.into_iter().filter(|(names, ..)| !names.is_empty()).map(move |(names, fault, remedy)| {
            format!("{fault} {}; {remedy}. The shards select {selectors}", some_of(names, 5, ", "))
        })
    }
}

/// This never returns.
pub async fn report(client: &Client, visit_all: impl Fn(&mut dyn FnMut(&str, &str, &Labels))) {
    let scope = Scope { labels: Some(names::SELECTOR.into()), ..Scope::all(Resource::of::<Lease>(), Detail::Full) };
    let leases = WatchCache::start(
        client,
        scope,
        |lease| serde_json::from_value::<Lease>(lease).unwrap_or_default(),
        |_, _, _| {},
    );
    let mut told = Coverage::default();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let found = Coverage::of(leases.select(|_| true).iter().map(|(_, lease)| &**lease), &visit_all);
        for (shards, names) in [("none", &found.untaken), ("several", &found.contested)] {
            METRICS.misplaced.with_label_values(&[shards]).set(names.len() as i64);
        }
        if found != told {
            found.warnings().for_each(|warning| tracing::warn!("{warning}"));
            told = found;
        }
    }
}
