//! Finding the revision that the spec asks for, and building it.

use super::{
    basis::Basis,
    bundle, charts,
    origins::{self, Picks},
    read_once::{self, Kept},
    versions::ranges,
};
use crate::{
    api::{HelmSource, InstallationSpec, Source, ValuesSource},
    chart,
    install::{
        installation::Installation,
        plan::UpgradePath,
        state::{self, Candidate, Route, windows},
    },
    manifest::{Digest, Package, Predecessor, Revision, RevisionId},
    memory::Reserved,
    problem::{Problem, Result},
    render,
    runtime::jobs::Activity,
    source::{Origin, copies},
    store::{Inventory, Pin, Resolved},
    version,
};
use serde_json::Value;

/// What `windlass plan` has in its files rather than in the cluster.
pub struct Local<'l> {
    pub spec: &'l InstallationSpec,
    /// ConfigMaps and Secrets.
    pub objects: &'l [Value],
}

/// What the spec asks for, as far as that is known without fetching anything.
#[derive(Clone)]
pub struct Request {
    /// A digest of all that decides what the sources yield.
    pub inputs: Digest,
    /// A stored revision that is returned to.
    pin: Option<(RevisionId, Route)>,
    picks: Picks,
}

pub struct Built {
    pub candidate: Box<Candidate>,
    /// `None` if it is the current revision, which need not be rendered.
    pub revision: Option<Reserved<Revision>>,
}

impl Request {
    pub async fn of(installation: &Installation, inventory: &Inventory) -> Result<Self> {
        match inventory.pinned(&installation.spec().pin_revision) {
            Some(pin) => {
                ranges::unfollow(installation);
                Ok(Self::stored(pin?, Route::Pinned))
            }
            None => Self::unpinned(installation, inventory).await,
        }
    }

    pub fn stored(id: RevisionId, route: Route) -> Self {
        Self { inputs: Digest::of(&id), pin: Some((id, route)), picks: Picks::default() }
    }

    /// What the spec would ask for without `pinRevision`.
    pub async fn unpinned(installation: &Installation, inventory: &Inventory) -> Result<Self> {
        let spec = installation.spec();
        // A mistake in these must not wait for the first upgrade to show.
        windows::next_opening(&spec.windows, jiff::Timestamp::now())?;
        let bundle = match spec.package() {
            Some(wanted) => Some(bundle::choose(installation, wanted, inventory).await?),
            None => None,
        };
        let bundle_key = match bundle.as_ref().map(|choice| choice.image.as_ref().map(|image| &image.verify)) {
            Some(Some(Some(verify))) => Some(Digest::of(&(verify, installation.view.key_version(verify).await?))),
            // No Catalog offers it at present, which is no reason to fetch it again.
            Some(None) => inventory.resolved.as_ref().and_then(|resolved| resolved.bundle_key),
            _ => None,
        };
        let ((from, versions), helm) = (ranges::choose(installation, inventory).await?, spec.helm());
        let is_named =
            |version: &&String| helm.is_some_and(|helm| helm.version == **version && version::is_exact(version));
        let chart_version = versions.first().filter(|version| !is_named(version)).cloned();
        let path = match helm.is_some_and(HelmSource::has_stops) {
            true => Some(UpgradePath { from, versions, content: declared_inputs(installation).await? }),
            false => None,
        };
        let picks = Picks { bundle, bundle_key, chart_version, path };
        Ok(Self { inputs: inputs(installation, &picks).await?, pin: None, picks })
    }

    /// The candidate, if it is pinned or the inputs are those that the inventory last resolved.
    pub fn known(&self, resolved: Option<&Resolved>) -> Option<Box<Candidate>> {
        let same = resolved.filter(|known| known.inputs == self.inputs);
        let (id, route) = self.pin.or(same.map(|known| (known.revision, Route::Forward)))?;
        Some(Box::new(Candidate::new(id, route, resolved.cloned())))
    }

    /// The version that it asks for, as far as that is known before a build.
    pub fn version(&self, spec: &InstallationSpec) -> Option<String> {
        let package = self.picks.bundle.as_ref().map(|choice| &choice.package);
        state::release_version(spec, package, self.picks.chart_version.as_deref()).filter(|_| self.pin.is_none())
    }

    pub fn path(&self) -> Option<UpgradePath> {
        self.picks.path.clone()
    }

    pub fn is_pinned(&self) -> bool {
        self.pin.is_some()
    }

    /// The other packages that the chosen bundle was solved with.
    pub fn solution(&self) -> Vec<Package> {
        self.picks.bundle.as_ref().map(|choice| choice.solution.clone()).unwrap_or_default()
    }

    /// Loads a stored revision, or fetches the sources and renders them, unless they turn out to give the revision that `basis` skips.
    pub async fn build(
        &self,
        installation: &Installation,
        basis: &Basis,
        local: Option<&Local<'_>>,
        activity: &Activity,
    ) -> Result<Built> {
        let known = self.known(basis.resolved.as_ref());
        if let Some(candidate) = known.clone().filter(|known| known.route.returns()) {
            return Ok(Built { revision: Some(load(installation, candidate.id).await?), candidate });
        }
        if let Some(excess) = &installation.summary.excess {
            return Err(Problem::invalid(format!("spec: {excess}")));
        }
        let (entries, origins) = self.origins(installation, basis.resolved.as_ref()).await?;
        if let Some(candidate) = known.filter(|_| local.is_none() && installation.spec().helm().is_some())
            && let Some(revision) = charts::stored(installation, basis, candidate.id).await?
        {
            return Ok(Built { candidate, revision: Some(revision) });
        }
        if let Some(remote) = origins.iter().find(|origin| origin.object().is_none()) {
            activity.set(Problem::progressing(format!("fetching {remote}")));
        }
        let fetcher = installation
            .view
            .fetcher()
            .with_local(local.map_or(&[], |local| local.objects))
            .with_release(installation.summary.release());
        let (mut fetched, copies) = read_once::fetch(installation, &fetcher, &entries, &origins, basis).await?;
        fetched.make_room(installation.summary.parsed_size).await;
        let mut spec = match local {
            Some(local) => local.spec.clone(),
            None => installation.view.installations().whole_spec(&installation.name, &installation.summary).await?,
        };
        if let Some(version) = &self.picks.chart_version {
            spec.set_chart_version(version);
        }
        let chart = chart::Inputs::gather(&installation.name, &spec, &fetcher, &mut fetched).await?;
        let secrets = chart.as_ref().map(|inputs| inputs.values.secrets.clone()).unwrap_or_default();
        installation.engine.notes.secrets.learn(&secrets);
        let id = render::revision_id(&spec, &fetched);
        let sources = pins(entries, &origins, &fetched.digests, &copies);
        let resolved = Resolved {
            inputs: self.inputs,
            revision: id,
            sources,
            secrets,
            bundle_key: self.picks.bundle_key,
            rerender: spec.rerender.clone(),
        };
        let mut candidate = Box::new(Candidate::new(id, Route::Forward, Some(resolved)));
        let keep_copies =
            async || if local.is_none() { read_once::keep(installation, &copies, basis).await } else { Ok(()) };
        if basis.skip == Some(id) {
            keep_copies().await?;
            return Ok(Built { candidate, revision: None });
        }
        let unknown = local.and(chart.as_ref()).map(|inputs| inputs.unknown_values(&mut fetched));
        let mut revision = match &chart {
            None => render::render_fetched(&installation.name, spec, fetched).await?,
            Some(inputs) => match charts::stored(installation, basis, id).await? {
                Some(revision) => revision,
                None => {
                    candidate.unmet = charts::unmet_requirement(installation).await;
                    // What it requires may be waiting to take over a CRD that it drops.
                    if let Some(unmet) = candidate.unmet.clone().filter(|_| !basis.has_crds) {
                        return Err(unmet);
                    }
                    activity.set(Problem::progressing("rendering the chart"));
                    let rendered = charts::render(installation, inputs, spec, fetched, basis, id).await;
                    let rendered = rendered.map_err(|problem| candidate.unmet.clone().unwrap_or(problem))?;
                    if basis.may_have_run && !basis.has_run && charts::runs_already(installation, &rendered).await? {
                        drop(rendered);
                        let basis = Basis { has_run: true, number: basis.number.max(2), ..basis.clone() };
                        let mut built = Box::pin(self.build(installation, &basis, local, activity)).await?;
                        for chart in built.revision.iter_mut().filter_map(|revision| revision.chart.as_mut()) {
                            chart.predecessor.get_or_insert(Predecessor::Other);
                        }
                        return Ok(built);
                    }
                    rendered
                }
            },
        };
        revision.warnings.extend(unknown.into_iter().flatten());
        if let Some(choice) = &self.picks.bundle {
            choice.add_to(&mut revision, &installation.view.catalogs());
        }
        keep_copies().await?;
        Ok(Built { candidate, revision: Some(revision) })
    }

    pub async fn origins(
        &self,
        installation: &Installation,
        resolved: Option<&Resolved>,
    ) -> Result<(Vec<Digest>, Vec<Origin>)> {
        origins::of(installation, &self.picks, resolved).await
    }
}

/// A digest of what the spec and the objects that it names say about the content.
pub async fn declared_inputs(installation: &Installation) -> Result<Digest> {
    inputs(installation, &Picks::default()).await
}

/// A digest of all that decides what the sources yield.
async fn inputs(installation: &Installation, picks: &Picks) -> Result<Digest> {
    let (spec, view, mut versions) = (installation.spec(), &installation.view, Vec::new());
    let copied = |key: String| {
        let copy = installation.summary.release()?.copies.iter().find(|copy| copy.key == key)?;
        Some(copy.version.map(i64::unsigned_abs))
    };
    for origin in spec.sources.iter().filter_map(|source| Origin::of(source, None)) {
        match (copied(copies::key_of(&origin)), origin.object()) {
            (Some(version), Some(_)) => versions.push(version),
            (None, Some((kind, name))) => versions.push(view.version(kind, name).await?),
            (version, _) => versions.extend(version.filter(Option::is_some)),
        }
    }
    if let Some(helm) = spec.helm() {
        for (kind, place) in helm.values_from.iter().filter_map(ValuesSource::place) {
            versions.push(match copied(copies::key_of_value(kind, &place.name, place.key())) {
                Some(version) => version,
                None => view.version(kind, &place.name).await?,
            });
        }
        // A release that is taken over is not rendered as a new one is.
        versions.push(Some(spec.adopt.into()));
    }
    for verify in spec.sources.iter().filter_map(Source::verify) {
        versions.push(installation.view.key_version(verify).await?);
    }
    let bundle = picks.bundle.as_ref().map(|choice| &choice.package.bundle);
    let inputs = Digest::of(&(installation.summary.shape, &spec.sources, versions, bundle));
    // The digest is stored, so a spec without these must keep it, or its sources would be fetched again.
    let added = (&picks.chart_version, picks.bundle_key);
    Ok(if added == (&None, None) { inputs } else { Digest::of(&(inputs, added)) })
}

/// What each entry of `sources` has resolved to.
fn pins(entries: Vec<Digest>, origins: &[Origin], digests: &[String], copies: &[Option<Kept>]) -> Vec<Pin> {
    let pin = |(index, (entry, origin)): (usize, (Digest, &Origin))| Pin {
        entry,
        source: origin.to_string(),
        version: origin.version(),
        digest: digests[index].clone(),
        copy: copies[index].as_ref().map(|kept| kept.id),
        key: copies[index].as_ref().and_then(|kept| kept.key),
    };
    entries.into_iter().zip(origins).enumerate().map(pin).collect()
}

pub async fn load(installation: &Installation, id: RevisionId) -> Result<Reserved<Revision>> {
    let name = &installation.name;
    let unknown = || {
        Problem::unavailable(format!(
            "revision {} is not stored; `windlass history {name}` lists those that are",
            id.short()
        ))
    };
    installation.stored_revision(id).await?.ok_or_else(unknown)
}
