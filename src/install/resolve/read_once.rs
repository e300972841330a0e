//! A chart, or a URL without `sha256`, is read once, until its entry or `rerender` changes. Later revisions are made from a copy.

use super::basis::Basis;
use crate::{
    api::{HelmSource, UrlSource},
    install::installation::Installation,
    manifest::{Digest, RevisionId},
    problem::{Problem, Result},
    source::{
        Fetched, Fetcher, Origin,
        copies::{self, Copy, OwnCopy},
    },
    store::Pin,
    version,
};

pub struct Kept {
    /// It is stored, and pruned, as a revision of this id would be.
    pub id: RevisionId,
    /// A digest of the key that it was verified with.
    pub key: Option<Digest>,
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
    basis: &Basis,
) -> Result<(Fetched, Vec<Option<Kept>>)> {
    // A fleet has copies of its own.
    let is_copied = |origin: &Origin| {
        matches!(origin, Origin::Chart { .. } | Origin::Url(UrlSource { sha256: None, .. }))
            && installation.summary.release().is_none()
    };
    let key = match installation.spec().helm().and_then(|helm| helm.verify.as_ref()?.place()) {
        Some((kind, place)) => Some(Digest::of_bytes(&fetcher.value(kind, &place.name, &place.key).await?)),
        None => None,
    };
    let is_reread = basis.resolved.as_ref().is_some_and(|resolved| resolved.rerender != installation.spec().rerender);
    let mut pins: Vec<Option<&Pin>> = Vec::new();
    for (entry, origin) in entries.iter().zip(origins) {
        let known = basis.resolved.iter().flat_map(|resolved| &resolved.sources).chain(&basis.archives);
        let mut known = known.filter(|pin| pin.entry == *entry && is_copied(origin));
        pins.push(match origin.chart() {
            None => known.next().filter(|_| !is_reread),
            Some(chart) => match known.find(|pin| pin.copy.is_some() && pin.key == key) {
                Some(_) if is_reread && may_be_published_anew(fetcher, chart).await? => None,
                pin => pin,
            },
        });
    }
    let own_copy = |(pin, origin): (&Option<&Pin>, &Origin)| {
        let content = (*pin)?.copy?.to_string();
        Some(OwnCopy { key: copies::key_of(origin), holder: holder(installation), content })
    };
    let own_copies = pins.iter().zip(origins).filter_map(own_copy).collect();
    let fetched = fetcher.with_known(own_copies, basis.downloads.clone()).fetch(origins).await?;
    let mut kept = Vec::new();
    for (index, (origin, pin)) in origins.iter().zip(pins).enumerate() {
        if pin.is_some_and(|pin| pin.digest != fetched.digests[index]) {
            let message = format!(
                "{origin} has changed since it was read, and no copy is left; to take the new content, change spec.rerender"
            );
            return Err(Problem::unavailable(message));
        }
        let key = key.filter(|_| origin.chart().is_some());
        kept.push(is_copied(origin).then(|| match pin.and_then(|pin| pin.copy).filter(|_| fetched[index].is_copy) {
            Some(id) => Kept { id, key, new: None },
            None => {
                let copy = tokio::task::block_in_place(|| Copy::of(&fetched[index].files, &fetched.digests[index]));
                Kept { id: RevisionId::of(&copy.content), key, new: Some(copy) }
            }
        }));
    }
    Ok((fetched, kept))
}

/// A registry's tag is not resolved anew, and a version that the index has dropped lives on in its copy.
async fn may_be_published_anew(fetcher: &Fetcher, chart: &HelmSource) -> Result<bool> {
    if chart.is_in_registry() {
        return Ok(false);
    }
    Ok(fetcher.versions(chart).await?.iter().any(|listed| version::names(&chart.version, listed)))
}

pub async fn keep(installation: &Installation, copies: &[Option<Kept>], basis: &Basis) -> Result<()> {
    let Installation { name, summary, view, .. } = installation;
    for (id, copy) in copies.iter().flatten().filter_map(|kept| Some((kept.id, kept.new.as_ref()?))) {
        if basis.downloads.as_ref().is_some_and(|downloads| downloads.is_stored(id)) {
            continue;
        }
        view.installations().add_finalizer(name, &summary.meta).await?;
        view.store().save_parts(name, id, copies::parts(&holder(installation), &id.to_string()), &copy.packed).await?;
        basis.downloads.iter().for_each(|downloads| downloads.note_stored(id));
    }
    Ok(())
}
