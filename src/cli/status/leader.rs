//! Whether a controller is there to keep status true.

use crate::{
    api::{Catalog, ControllerInstallation, FleetInstallation, MemberCluster, names},
    cluster::{Client, Detail, Path},
    controller::{leader::is_held, shards::Coverage},
    manifest::{Json, Resource},
    resources::Meta,
};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt, api::ListParams};

/// A warning if Windlass has Leases and holds none. A user who may not list them hears nothing.
pub(super) async fn absence(client: &Client, namespace: &str) -> Option<String> {
    let leases = client.api::<Lease>().constrain(namespace).list(&Default::default()).await.ok()?.items;
    are_abandoned(&leases, Timestamp::now()).then(|| {
        format!("no controller holds a Lease in namespace {namespace}, so this status may be out of date; is Windlass running?")
    })
}

/// Warnings about the resources that have no shard, or several. Shards may keep their Leases in several namespaces.
pub(super) async fn misplaced(client: &Client, namespace: &str) -> Option<Vec<String>> {
    let list = async |api: Api<Lease>| Some(api.list(&ListParams::default().labels(names::SELECTOR)).await.ok()?.items);
    let own = list(client.api().constrain(namespace)).await.filter(|leases| !leases.is_empty())?;
    let leases = list(client.api()).await.unwrap_or(own);
    let (kinds, mut all) = (
        [
            ("installation", Resource::of::<ControllerInstallation>()),
            ("fleet", Resource::of::<FleetInstallation>()),
            ("member", Resource::of::<MemberCluster>()),
            ("catalog", Resource::of::<Catalog>()),
        ],
        Vec::new(),
    );
    let is_sharded = leases.len() > 1
        || leases.iter().any(|lease| lease.annotations().get(names::SELECTOR).is_some_and(|text| !text.is_empty()));
    for (kind, resource) in kinds.iter().filter(|_| is_sharded) {
        let listed = client.list(Path::all(resource), Detail::Metadata).await.unwrap_or_default();
        all.extend(listed.into_iter().map(|object| (kind, object)));
    }
    let coverage = Coverage::of(leases.iter(), |visit| {
        all.iter().for_each(|(kind, object)| visit(kind, object["metadata"]["name"].text(), &Meta::of(object).labels))
    });
    Some(coverage.warnings().collect())
}

fn are_abandoned(leases: &[Lease], now: Timestamp) -> bool {
    let is_own = |lease: &&Lease| lease.name_any().split('-').next() == Some("windlass");
    let mut own = leases.iter().filter(is_own).peekable();
    own.peek().is_some() && !own.any(|lease| is_held(lease, now))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn leases_are_abandoned_once_each_is_released_or_has_expired() {
        let lease = |name: &str, holder: &str, time: &str| {
            let renewed = format!("2026-01-01T{time}.000000Z");
            let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed});
            serde_json::from_value::<Lease>(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
        };
        for (leases, expected) in [
            (vec![], false),
            (vec![lease("windlass", "a", "11:59:00")], false),
            (vec![lease("windlass", "a", "11:58:00")], true),
            (vec![lease("windlass", "", "12:00:00"), lease("other", "a", "12:00:00")], true),
            (vec![lease("windlass", "", "11:00:00"), lease("windlass-0a1b", "a", "12:00:00")], false),
        ] {
            assert_eq!(are_abandoned(&leases, "2026-01-01T12:00:00Z".parse().unwrap()), expected, "{leases:?}");
        }
    }
}
