//! A URL without `sha256` is read once, until its entry or `rerender` changes. Later revisions are made from a copy.

use crate::{
    api::{CopyRef, ReleaseRef},
    install::installation::Installation,
    manifest::{Digest, RevisionId},
    problem::{Problem, Result},
    source::{
        Fetched, Fetcher, Origin,
        copies::{self, Copy},
    },
    store::{Pin, Resolved},
};

pub struct Kept {
    /// It is stored, and pruned, as a revision of this id would be.
    pub id: RevisionId,
    /// `None` if it is stored already.
    new: Option<Copy>,
}

/// What the copies are named after. No fleet can have this name, and share a copy's Secrets by chance.
fn holder(installation: &Installation) -> String {
    format!("{}.{}", installation.name, Digest::of(&installation.name))
}

/// The sources, with the copy of each that has one. `entries` are the digests of their entries in the spec.
pub async fn fetch(
    installation: &Installation,
    fetcher: &Fetcher,
    entries: &[Digest],
    origins: &[Origin],
    resolved: Option<&Resolved>,
) -> Result<(Fetched, Vec<Option<Kept>>)> {
    // A fleet has copies of its own.
    let may_change = |origin: &Origin| {
        matches!(origin, Origin::Url(url) if url.sha256.is_none()) && installation.summary.release().is_none()
    };
    let known = resolved.filter(|resolved| resolved.rerender == installation.spec().rerender);
    let pin_of = |(entry, origin): (&Digest, &Origin)| {
        known?.sources.iter().find(|pin| pin.entry == *entry && may_change(origin))
    };
    let pins: Vec<Option<&Pin>> = entries.iter().zip(origins).map(pin_of).collect();
    let reference = |(pin, origin): (&Option<&Pin>, &Origin)| {
        Some(CopyRef { key: copies::key_of(origin), content: (*pin)?.copy?.to_string(), version: None })
    };
    let stored = ReleaseRef {
        fleet: holder(installation),
        copies: pins.iter().zip(origins).filter_map(reference).collect(),
        ..ReleaseRef::default()
    };
    let from_copies = match stored.copies.is_empty() {
        true => None,
        false => fetcher.with_release(Some(&stored)).fetch(origins).await.ok(),
    };
    let has_copies = from_copies.is_some();
    let fetched = match from_copies {
        Some(fetched) => fetched,
        None => fetcher.fetch(origins).await?,
    };
    let mut kept = Vec::new();
    for (index, (origin, pin)) in origins.iter().zip(pins).enumerate() {
        if pin.is_some_and(|pin| pin.digest != fetched.digests[index]) {
            let message = format!(
                "{origin} has changed since it was read, and no copy is left; to take the new content, change spec.rerender"
            );
            return Err(Problem::unavailable(message));
        }
        kept.push(may_change(origin).then(|| match pin.and_then(|pin| pin.copy).filter(|_| has_copies) {
            Some(id) => Kept { id, new: None },
            None => {
                let copy = tokio::task::block_in_place(|| Copy::of(&fetched[index].files, &fetched.digests[index]));
                Kept { id: RevisionId::of(&copy.content), new: Some(copy) }
            }
        }));
    }
    Ok((fetched, kept))
}

pub async fn keep(installation: &Installation, copies: &[Option<Kept>]) -> Result<()> {
    let Installation { name, summary, view, .. } = installation;
    for (id, copy) in copies.iter().flatten().filter_map(|kept| Some((kept.id, kept.new.as_ref()?))) {
        view.installations().add_finalizer(name, &summary.meta).await?;
        view.store().save_parts(name, id, copies::parts(&holder(installation), &id.to_string()), &copy.packed).await?;
    }
    Ok(())
}
