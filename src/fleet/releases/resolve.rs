//! Making a release: choosing versions, and copying each source and each value once for all clusters.

use super::{
    release::{DEPENDENCY, STOPS, set_version, wanted_version},
    shared_values::{self, Place},
    stops,
};
use crate::{
    api::{CopyRef, FleetSpec, InstallationSpec, Override, ReleaseRef, Verify},
    blocking::Threads,
    context::{Follower, View},
    fleet::{FleetMember, FleetStore, Release},
    install::ranges,
    manifest::{Class, Digest, ObjectId},
    olm::solver,
    problem::Result,
    render,
    source::{
        self, Fetcher, Origin,
        copies::{self, Copy},
    },
    store::{Copied, Resolution},
    version,
};
use std::{collections::BTreeMap, sync::Arc};

const MAX_LANDMARKS: usize = 50;

static PACKING: Threads = Threads::new(1);

/// What the spec asks for, as far as that is known without fetching anything.
pub struct ReleaseRequest {
    /// A digest of all that decides what the release is.
    pub inputs: Digest,
    template: InstallationSpec,
    overrides: Vec<Override>,
    /// For each range, the key of its choice and the version that was taken.
    choices: BTreeMap<String, (String, String)>,
    /// By key.
    wanted: BTreeMap<String, CopyRequest>,
}

struct CopyRequest {
    place: CopyOrigin,
    /// The resourceVersion of a ConfigMap or a Secret.
    version: Option<u64>,
    stamp: Digest,
    /// Without it, only the clusters that read it are left out.
    is_optional: bool,
}

enum CopyOrigin {
    Source(Box<Origin>),
    Value(Place),
}

/// Follows the chart's repository, if the template or an override has a range, or the chart has steps. `known` is the follower so far.
pub fn follow(view: &View, spec: &FleetSpec, known: Option<Arc<Follower>>) -> Result<Option<Arc<Follower>>> {
    let has_range =
        spec.overrides.iter().filter_map(|entry| entry.version.as_deref()).any(|text| !version::is_exact(text));
    let Some(helm) = spec.template.helm().filter(|helm| has_range || ranges::is_followed(helm) || helm.steps.is_some())
    else {
        return Ok(None);
    };
    let wish = view.wish_for(helm)?;
    Ok(Some(known.filter(|follower| follower.wish == wish).unwrap_or_else(|| view.follow(wish))))
}

/// A digest of the spec's content, and of the ConfigMaps and Secrets that it names.
pub async fn declared(view: &View, spec: &FleetSpec) -> Result<Digest> {
    let mut stamps = Vec::from_iter(sources_of(view, &spec.template).await?.iter().map(|wanted| wanted.stamp));
    for place in shared_values::named(spec) {
        stamps.push(CopyRequest::of_value(view, place).await?.stamp);
    }
    Ok(Digest::of(&(&spec.template, &spec.overrides, stamps)))
}

impl ReleaseRequest {
    pub async fn of(
        view: &View,
        spec: &FleetSpec,
        placed: impl Iterator<Item = FleetMember>,
        follower: Option<&Follower>,
        store: &FleetStore,
    ) -> Result<Self> {
        let record = &store.record;
        let (mut choices, mut wanted) = (BTreeMap::new(), BTreeMap::new());
        let named = shared_values::named(spec).map(|place| (place, true));
        let by_label = shared_values::by_label(spec, placed).into_iter().map(|place| (place, false));
        for (place, is_required) in Vec::from_iter(named.chain(by_label)) {
            let one = CopyRequest { is_optional: !is_required, ..CopyRequest::of_value(view, place).await? };
            if is_required || one.version.is_some() || one.is_local(&store.fetcher()) {
                wanted.entry(one.key()).or_insert(one);
            }
        }
        for mut variant in variants(spec)? {
            let range = wanted_version(&variant).unwrap_or_default().to_owned();
            let key = choice_key(&variant);
            let last = record.resolved.as_ref().and_then(|resolved| resolved.versions.get(&key));
            if let Some(taken) = choose(view, &variant, follower, last.map(String::as_str))? {
                variant.set_chart_version(&taken);
                choices.insert(range.clone(), (key, taken));
            }
            if let Some(package) = variant.package() {
                let known = record.resolved.iter().flat_map(|resolved| resolved.versions.clone());
                let found = solver::dependencies(package, &view.catalogs()).into_iter();
                let found = found.map(|package| (format!("{DEPENDENCY}{}", package.name), package.version));
                for (key, highest) in known.filter(|(key, _)| key.starts_with(DEPENDENCY)).chain(found) {
                    let taken = &mut choices.entry(key.clone()).or_insert((key, highest.clone())).1;
                    *taken = std::cmp::max_by_key(highest, taken.clone(), |text| version::parse(text));
                }
            }
            let mut versions = Vec::new();
            if let Some(helm) = variant.helm().filter(|helm| helm.has_stops()) {
                let key = stops::key(helm);
                let known = record.resolved.as_ref().and_then(|resolved| resolved.versions.get(&key));
                versions = stops::choose(store, helm, &range, follower, known)?;
                choices.extend(
                    (!versions.is_empty()).then(|| (format!("{STOPS}{}", helm.version), (key, versions.join(" ")))),
                );
            }
            wanted.extend(sources_of(view, &variant).await?.into_iter().map(|one| (one.key(), one)));
            for stop in versions {
                variant.set_chart_version(&stop);
                wanted.extend(sources_of(view, &variant).await?.into_iter().map(|one| (one.key(), one)));
            }
        }
        let stamps = Vec::from_iter(wanted.iter().map(|(key, one)| (key, one.stamp)));
        let inputs = Digest::of(&(&spec.template, &spec.overrides, &choices, stamps));
        Ok(Self { inputs, template: spec.template.clone(), overrides: spec.overrides.clone(), choices, wanted })
    }

    /// Copies what is new. Nothing but copies is stored.
    pub async fn resolve(self, store: &mut FleetStore) -> Result<(Release, Resolution)> {
        let (mut copied, fetcher) = (Vec::new(), store.fetcher());
        let resolved = store.record.resolved.clone().unwrap_or_default();
        for (key, wanted) in &self.wanted {
            let known = resolved.copies.iter().find(|known| known.copy.key == *key);
            let is_current = |known: &&Copied| known.stamp == wanted.stamp && !wanted.is_local(&fetcher);
            copied.push(match known.filter(is_current).filter(|known| store.has(&known.copy.content)) {
                Some(known) => known.clone(),
                None if wanted.is_optional && !wanted.exists(&fetcher).await? => continue,
                None => wanted.copy(known, &fetcher, store).await?,
            });
        }
        let Self { inputs, template, overrides, choices, .. } = self;
        let mut versions =
            BTreeMap::from_iter(choices.iter().map(|(range, (_, taken))| (range.clone(), taken.clone())));
        let contents = Vec::from_iter(copied.iter().map(|one| (&one.copy.key, &one.copy.content)));
        let id_with = |versions: &BTreeMap<String, String>| Digest::of(&(&template, &overrides, versions, &contents));
        // A stored release that names no dependencies keeps its id until one of them has a new version.
        let (mut unnamed, newest) = (versions.clone(), store.record.history.first().map(|newest| newest.id));
        unnamed.retain(|key, _| !key.starts_with(DEPENDENCY));
        let has_risen =
            |(key, known): (&String, &String)| key.starts_with(DEPENDENCY) && versions.get(key) != Some(known);
        if newest == Some(id_with(&unnamed)) && !resolved.versions.iter().any(has_risen) {
            versions = unnamed;
        }
        let (id, copies) = (id_with(&versions), copied.iter().map(|one| one.copy.clone()).collect());
        let mut release = Release { id, template, overrides, versions, copies };
        // Clusters come and go, and with them the values that their labels lead to. That makes no new release.
        for past in Vec::from_iter(store.record.history.first().into_iter().chain(store.record.good()).cloned()) {
            if let Some(known) = store.release(&past).await.ok().filter(|known| release.agrees_with(known)) {
                let is_unused =
                    |old: &&CopyRef| release.copies.iter().all(|new| new.key != old.key) && store.has(&old.content);
                let unused = Vec::from_iter(known.copies.iter().filter(is_unused).cloned());
                release.copies.extend(unused);
                release.id = known.id;
                break;
            }
        }
        let landmarks = landmarks(&store.fleet, &release, &store.fetcher()).await?;
        Ok((release, Resolution { inputs, versions: choices.into_values().collect(), copies: copied, landmarks }))
    }
}

/// The template's sources with its own version, and with each override's.
fn variants(spec: &FleetSpec) -> Result<Vec<InstallationSpec>> {
    let InstallationSpec { sources, rerender, .. } = &spec.template;
    let sources = sources.iter().filter(|source| source.inline.is_none()).cloned().collect();
    let plain = InstallationSpec { sources, rerender: rerender.clone(), ..InstallationSpec::default() };
    let mut all = BTreeMap::from([(wanted_version(&plain).unwrap_or_default(), plain.clone())]);
    for (index, entry) in spec.overrides.iter().enumerate() {
        let Some(version) = &entry.version else { continue };
        let variant = all.entry(version.as_str()).or_insert_with(|| plain.clone());
        set_version(variant, version).map_err(|problem| problem.about(format_args!("overrides[{index}]")))?;
    }
    Ok(all.into_values().collect())
}

/// A choice holds for one range of one chart or channel.
fn choice_key(spec: &InstallationSpec) -> String {
    let chart = spec.helm().map(|helm| (&helm.repository, &helm.chart));
    let package = spec.package().map(|package| (&package.name, &package.channel));
    Digest::of(&(chart, package, wanted_version(spec))).into()
}

/// The version to take, if the spec leaves a choice. It never goes below `last`, which also stands while nothing can be listed.
fn choose(
    view: &View,
    spec: &InstallationSpec,
    follower: Option<&Follower>,
    last: Option<&str>,
) -> Result<Option<String>> {
    if let Some(package) = spec.package() {
        let newest = solver::newest(package, &view.catalogs()).or_else(|problem| last.map(|_| None).ok_or(problem))?;
        return Ok(newest.into_iter().chain(last.map(String::from)).max_by_key(|text| version::parse(text)));
    }
    let (Some(helm), Some(follower)) = (spec.helm(), follower) else { return Ok(None) };
    let Some(range) = ranges::range_of(helm)? else { return Ok(None) };
    match (follower.versions(), last) {
        (Some(listed), _) => ranges::pick(helm, &range, &listed, last).map(Some),
        (None, Some(last)) => Ok(Some(last.into())),
        (None, None) => Err(follower.lack()),
    }
}

async fn sources_of(view: &View, spec: &InstallationSpec) -> Result<Vec<CopyRequest>> {
    let mut all = Vec::new();
    for source in &spec.sources {
        let Some(origin) = Origin::of(source, None) else { continue };
        let version = match source.object() {
            Some((kind, name)) => view.version(kind, name).await?,
            None => None,
        };
        let key = match source.verify().and_then(Verify::place) {
            Some((kind, place)) => Some((kind, place, view.version(kind, &place.name).await?)),
            None => None,
        };
        let stamp = Digest::of(&(version, key, source.url.as_ref().map(|_| &spec.rerender)));
        all.push(CopyRequest { place: CopyOrigin::Source(origin.into()), version, stamp, is_optional: false });
    }
    Ok(all)
}

impl CopyRequest {
    async fn of_value(view: &View, place: Place) -> Result<Self> {
        let version = view.version(place.kind, &place.name).await?;
        Ok(Self { place: CopyOrigin::Value(place), version, stamp: Digest::of(&version), is_optional: false })
    }

    fn key(&self) -> String {
        match &self.place {
            CopyOrigin::Source(origin) => copies::key_of(origin),
            CopyOrigin::Value(place) => place.copy_key(),
        }
    }

    async fn exists(&self, fetcher: &Fetcher) -> Result<bool> {
        let CopyOrigin::Value(Place { kind, name, key }) = &self.place else { return Ok(true) };
        Ok(source::value_in(&fetcher.read(kind, name).await?, key).is_some())
    }

    /// Whether a command has it in its files.
    fn is_local(&self, fetcher: &Fetcher) -> bool {
        match &self.place {
            CopyOrigin::Value(Place { kind, name, .. }) => fetcher.local(kind, name).is_some(),
            CopyOrigin::Source(origin) => {
                origin.object().is_some_and(|(kind, name)| fetcher.local(kind, name).is_some())
            }
        }
    }

    async fn copy(&self, known: Option<&Copied>, fetcher: &Fetcher, store: &mut FleetStore) -> Result<Copied> {
        let (copy, digest, is_remote) = match &self.place {
            CopyOrigin::Value(Place { kind, name, key }) => {
                (Copy::of_bytes(fetcher.value(kind, name, key).await?), String::new(), false)
            }
            CopyOrigin::Source(origin) => {
                let fetched = fetcher.fetch(&[origin.pinned_to(known.map(|known| known.digest.clone()))]).await?;
                let digest = fetched.digests[0].clone();
                let copy = PACKING.run(move |_| Copy::of(&fetched[0].files, &fetched.digests[0])).await?;
                (copy, digest, origin.object().is_none())
            }
        };
        store.put(&copy).await?;
        let content = copy.content.to_string();
        let version = match known.filter(|known| known.copy.content == content || known.copy.content.is_empty()) {
            Some(known) => known.copy.version,
            None if !is_remote && !self.is_local(fetcher) => self.version.and_then(|version| version.try_into().ok()),
            None => i64::from_str_radix(&content[..12], 16).ok(),
        };
        Ok(Copied { copy: CopyRef { key: self.key(), content, version }, digest, stamp: self.stamp })
    }
}

/// The workloads of release files, or whatever else they have. A chart and a package are known by their names.
async fn landmarks(fleet: &str, release: &Release, fetcher: &Fetcher) -> Result<Vec<ObjectId>> {
    let template = &release.template;
    if wanted_version(template).is_some() {
        return Ok(Vec::new());
    }
    let copies = ReleaseRef { fleet: fleet.into(), copies: release.copies.clone(), ..ReleaseRef::default() };
    let origins = Vec::from_iter(template.sources.iter().filter_map(|source| Origin::of(source, None)));
    let fetched = fetcher.with_release(Some(&copies)).fetch(&origins).await?;
    // An override may mend what is wrong with the template. If none does, each installation says so.
    let Ok(revision) = render::render_fetched(fleet, template.clone(), fetched).await else { return Ok(Vec::new()) };
    let ids = || revision.objects.iter().map(|object| &object.id).filter(|id| id.class() != Class::Namespace);
    let has_workloads = ids().any(|id| id.class() == Class::Workload);
    Ok(ids().filter(|id| !has_workloads || id.class() == Class::Workload).take(MAX_LANDMARKS).cloned().collect())
}
