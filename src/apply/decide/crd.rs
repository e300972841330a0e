//! The decision about a CRD that exists. It keeps the versions that the old controller and the stored objects need,
//! until those have moved on.

use super::{
    body::finish,
    change::{converge, outline, update, use_as_it_is},
    ownership,
};
use crate::{
    apply::{Change, Claim, Decision, Desired, Direction, Live, Owner, Owners, Variant},
    crd::{age, transition},
    manifest::{
        Class,
        kinds::crd::Crd,
        marks::managed_fields::{self, is_installer, is_kubectl, is_windlass},
    },
    problem::Result,
};
use serde_json::Value;

pub fn change(desired: &Desired, live: &Live, object: &Value, claim: Claim, owners: &Owners) -> Result<Decision> {
    let (body, me) = (desired.body(), owners.me);
    let (own, now) = (Crd(&body), Crd(object));
    if desired.entry.is_left_behind()
        || has_moved_on(own, now)
        || claim == Claim::Change && ownership::defers_to_live(desired, own, now, &live.seen, owners)?
    {
        return Ok(use_as_it_is(desired, live, object, me));
    }
    if desired.is_provisional() {
        return Ok(converge(desired, (transition::provisional(now, own), Variant::Interim), live, object, claim, me));
    }
    // On the way back nothing is kept for the controller that is left, and least of all its webhook.
    let leaves_webhook = desired.direction == Direction::Back && transition::drops_webhook(now, own);
    let variant = if leaves_webhook { Variant::Final } else { desired.variant };
    let interim = transition::interim(now, own);
    // The owner that changed the storage version is the one to migrate.
    let in_transit = interim.is_some() || claim != Claim::Join && transition::needs_migration(now, own);
    let migrates_now = variant == Variant::Final || transition::must_migrate_first(now, own);
    if in_transit && migrates_now && !live.migrated {
        let bridge = (now.storage() != own.storage()).then_some(interim.unwrap_or(body));
        let bridge =
            bridge.map(|bridge| update(desired, finish(desired, bridge, Some(live), me), live, object, claim, me));
        return Ok(outline(Change::Migrate(bridge), claim));
    }
    let shaped = match variant {
        Variant::Interim if in_transit => (interim.unwrap_or(body), Variant::Interim),
        _ => (body, Variant::Final),
    };
    Ok(converge(desired, shaped, live, object, claim, me))
}

/// Whether a CRD that no installation owns is used as it is: it is newer, or has been used so and still serves.
pub fn is_borrowed(desired: &Desired, live: &Live, me: &Owner) -> bool {
    let is_others = live.seen.owners.is_empty() && !desired.entry.applied && !me.has_released(&live.seen);
    live.object.as_ref().filter(|_| is_others && desired.entry.id.class() == Class::Crd).is_some_and(|object| {
        let (body, now) = (desired.body(), Crd(object));
        let still_serves = || transition::first_uncovered(now, Crd(&body)).is_none() && !age::is_newer(Crd(&body), now);
        age::is_newer(now, Crd(&body)) || desired.entry.is_borrowed() && still_serves()
    })
}

/// Whether someone else has installed a newer copy over Windlass's. An edit by hand is only drift.
fn has_moved_on(own: Crd, live: Crd) -> bool {
    let holds_versions = |entry: &&Value| entry["fieldsV1"]["f:spec"].get("f:versions").is_some();
    let holders = || managed_fields::entries(&live.0["metadata"]).filter(holds_versions);
    // A chart's hook often applies its CRDs with kubectl, and so holds Windlass's own copy with it.
    let is_own_copy = holders().any(is_windlass);
    let mut others = holders().filter(|entry| !(is_windlass(entry) || is_own_copy && is_kubectl(entry)));
    others.any(|entry| is_installer(entry) || age::by_release(live, own).is_some()) && age::is_newer(live, own)
}
