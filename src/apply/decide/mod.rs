//! What an object needs, from what is declared and what is live. Nothing here does I/O.

pub mod body;
pub mod change;
pub mod crd;
pub mod made_up;
pub mod ownership;
pub mod patches;
pub mod removal;
#[cfg(test)]
mod tests;
pub mod volumes;

use crate::{
    apply::{Claim, Desired, Entry, Live, Owner, Owners},
    cluster::Seen,
    manifest::{Class, Declared, Injection, Json},
    problem::Result,
};
use body::{finish, in_variant};
use change::{Change, Decision, Trust, converge, label_namespace, outline, use_as_it_is};

pub fn decide(desired: &Desired, live: Option<&Live>, owners: &Owners) -> Result<Decision> {
    let (entry, me) = (&desired.entry, owners.me);
    let Some(live) = live.filter(|live| !live.seen.deleting) else {
        let (body, variant) = in_variant(desired, None);
        let body = finish(desired, body, None, me);
        let change = if live.is_some() { Change::Recreate(body) } else { Change::Create(body) };
        return Ok(Decision { variant, privileged: entry.privileged, ..outline(change, Claim::Create) });
    };
    if borrows(entry, desired.declared, &live.seen, me) || crd::is_borrowed(desired, live, me) {
        return Ok(outline(Change::Borrow, Claim::Yield));
    }
    if let Some(object) = live.object.as_ref().filter(|_| entry.is_only_used() && !entry.replaces_values()) {
        return Ok(Decision { claim: Claim::Own, ..use_as_it_is(desired, live, object, me) });
    }
    let claim = ownership::claim(desired, &live.seen, owners)?;
    let decision = match (&live.object, entry.id.class(), claim) {
        (None, _, Claim::Join) => Decision { yielded: entry.yielded.to_vec(), ..outline(Change::Join, claim) },
        (None, ..) => Decision { trust: Trust::None, yielded: entry.yielded.to_vec(), ..outline(Change::None, claim) },
        (Some(object), Class::Namespace, _) => label_namespace(desired, live, object, claim, me),
        (Some(object), _, Claim::Yield | Claim::Outvoted) => {
            Decision { claim, ..use_as_it_is(desired, live, object, me) }
        }
        (Some(object), Class::Crd, _) => crd::change(desired, live, object, claim, owners)?,
        (Some(object), ..) => converge(desired, in_variant(desired, Some(object)), live, object, claim, me),
    };
    Ok(Decision { privileged: entry.privileged && claim.keeps_privilege(&entry.id, &live.seen, me), ..decision })
}

/// Whether an object that exists is used without becoming the installation's.
pub fn borrows(entry: &Entry, declared: &Declared, seen: &Seen, me: &Owner) -> bool {
    match entry.id.class() {
        // Someone has put an object of their own in its place.
        _ if entry.is_only_used() => seen.owners.is_empty() && !me.has_released(seen) && !me.adopts,
        Class::Secret => {
            let was_ours = entry.applied && seen.digest.is_some();
            // Another installation's copy has the same digest, and is shared.
            let is_anothers =
                if seen.owners.is_empty() { !was_ours } else { !me.owns(seen) && seen.digest != entry.digest() };
            entry.injection == Some(Injection::CopiedSecret) && is_anothers
        }
        // An account that is confined to a namespace has no right to label it.
        Class::Namespace => {
            me.scoped && !me.owns(seen) && declared.body()["metadata"].fields().all(|(key, _)| key == "name")
        }
        _ => false,
    }
}
