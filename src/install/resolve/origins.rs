//! From the entries of `spec.sources` to what is fetched, as far as the installation's account may read it.

use super::versions::ranges;
use crate::{
    api::{OciSource, Source, Verify},
    install::{access, installation::Installation, plan::UpgradePath},
    manifest::Digest,
    olm::solver::Choice,
    problem::{Problem, Result},
    source::Origin,
    store::{Pin, Resolved},
};

/// What Windlass has chosen where the spec leaves it a choice.
#[derive(Clone, Default)]
pub struct Picks {
    pub bundle: Option<Choice>,
    /// The chart's version, if the spec does not name that very one.
    pub chart_version: Option<String>,
    pub path: Option<UpgradePath>,
    /// A digest of the key that the bundle's Catalog has for it.
    pub bundle_key: Option<Digest>,
}

/// Where each source's files come from, with the digest of its entry. Fails if the account may not read one.
pub async fn of(
    installation: &Installation,
    picks: &Picks,
    resolved: Option<&Resolved>,
) -> Result<(Vec<Digest>, Vec<Origin>)> {
    let (mut entries, mut origins) = (Vec::new(), Vec::new());
    let choice = picks.bundle.as_ref();
    for mut source in installation.spec().sources.iter().cloned() {
        if let (Some(helm), Some(version)) = (&mut source.helm, &picks.chart_version) {
            helm.version = version.clone();
        }
        let bundle = choice.filter(|_| source.package.is_some()).map(|choice| &choice.package.bundle);
        // A new key is tried on the content that runs, not on whatever its tag points at by now.
        let oci = source.oci.clone().map(|oci| OciSource { verify: None, ..oci });
        let entry = match &source.helm {
            Some(helm) => ranges::entry(helm, &helm.version),
            None => Digest::of(&(Source { oci, ..source.clone() }, bundle)),
        };
        let pinned = resolved.and_then(|resolved| resolved.sources.iter().find(|pin| pin.entry == entry));
        origins.push(origin(installation, choice, &source, pinned).await?);
        entries.push(entry);
    }
    Ok((entries, origins))
}

async fn origin(
    installation: &Installation,
    choice: Option<&Choice>,
    source: &Source,
    pinned: Option<&Pin>,
) -> Result<Origin> {
    if let Some(secret) = source.credentials() {
        // A fetch that fails is tried again as soon as the credentials change.
        installation.view.secret_version(secret);
        access::demand_read(installation, "secrets", secret).await?;
    }
    if let Some((kind, place)) = source.verify().and_then(Verify::place) {
        access::demand_read(installation, &format!("{}s", kind.to_lowercase()), &place.name).await?;
    }
    if let Some((kind, name)) = source.object() {
        access::demand_read(installation, &format!("{}s", kind.to_lowercase()), name).await?;
    }
    for from in source.helm.iter().flat_map(|helm| &helm.values_from) {
        for (plural, key) in [("configmaps", &from.config_map), ("secrets", &from.secret)] {
            if let Some(key) = key {
                access::demand_read(installation, plural, &key.name).await?;
            }
        }
    }
    if let Some(origin) = Origin::of(source, pinned.map(|pin| pin.digest.clone())) {
        return Ok(origin);
    }
    let image = choice.and_then(|choice| choice.image.as_ref());
    let withdrawn = "no Catalog offers the installed bundle any longer, so the spec cannot be rendered anew";
    let image = image.ok_or_else(|| Problem::unavailable(withdrawn))?;
    // A Catalog's Secret takes no right, since it is the choice of the admin who made the Catalog.
    if let Some(secret) = &image.secret {
        installation.view.secret_version(secret);
    }
    Ok(Origin::Oci { source: image.clone(), pinned: pinned.map(|pin| pin.digest.clone()) })
}
