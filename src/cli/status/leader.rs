//! Whether a controller is there to keep status true.

use crate::{cluster::Client, controller::leader::holder};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;

/// How far this machine's clock may be from the controller's.
const SKEW: SignedDuration = SignedDuration::from_mins(1);

/// A warning if Windlass has Leases and holds none. A user who may not list them hears nothing.
pub(super) async fn absence(client: &Client, namespace: &str) -> Option<String> {
    let leases = client.api::<Lease>().constrain(namespace).list(&Default::default()).await.ok()?.items;
    are_abandoned(&leases, Timestamp::now()).then(|| {
        format!("no controller holds a Lease in namespace {namespace}, so this status may be out of date; is Windlass running?")
    })
}

fn are_abandoned(leases: &[Lease], now: Timestamp) -> bool {
    let is_own = |lease: &&Lease| lease.name_any().split('-').next() == Some("windlass");
    let is_held = |lease: &Lease| {
        let Some(spec) = &lease.spec else { return false };
        let duration = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or(0).into());
        let is_recent =
            spec.renew_time.as_ref().is_some_and(|renewed| now.duration_since(renewed.0) <= duration + SKEW);
        !holder(lease).is_empty() && is_recent
    };
    let mut own = leases.iter().filter(is_own).peekable();
    own.peek().is_some() && !own.any(is_held)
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
