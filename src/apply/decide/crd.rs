//! The decision about a CRD that exists. It keeps the versions that the old controller and the stored objects need,
//! until those have moved on.

use super::{
    body::finish,
    change::{converge, outline, update, use_as_it_is},
    ownership,
};
use crate::{
    apply::{Change, Claim, Decision, Desired, Direction, Live, Owners, Variant},
    crd::transition,
    manifest::crd::Crd,
    problem::Result,
};
use serde_json::Value;

pub fn change(desired: &Desired, live: &Live, object: &Value, claim: Claim, owners: &Owners) -> Result<Decision> {
    let (body, me) = (desired.body(), owners.me);
    let (own, now) = (Crd(&body), Crd(object));
    if desired.entry.is_left_behind()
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
