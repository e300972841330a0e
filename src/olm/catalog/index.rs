//! A catalog, reduced to what resolution needs.

use super::ignored::without_ignored;
use crate::{
    api::{BundleAccess, OciSource},
    manifest::{
        Json, Need, Package,
        rendered::need::api_need,
        text::{files::File, limits::Meter, yaml},
    },
    olm::format::{self, catalog::UNREADABLE, needs_of},
    problem::{Problem, Result, clip},
    version,
};
use semver::Version;
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// An index stays in memory, and an entry can take far more there than in its file.
const MAX_ENTRIES: usize = 500_000;

#[derive(Clone, Debug, Default)]
pub struct Index {
    pub priority: i32,
    pub access: BundleAccess,
    pub digest: String,
    pub packages: Arc<BTreeMap<String, PackageListing>>,
}

/// One package in one catalog.
#[derive(Debug, Default)]
pub struct PackageListing {
    pub default_channel: String,
    pub channels: BTreeMap<String, Vec<Edge>>,
    /// By name.
    bundles: Vec<Bundle>,
    /// By the schema and the name of what they are about. The package's own has no name.
    notices: BTreeMap<(String, String), String>,
}

/// A channel's entry: a bundle, and the bundles that may be upgraded to it.
#[derive(Debug)]
pub struct Edge {
    pub bundle: Box<str>,
    /// Its `replaces` and `skips`.
    pub from: Box<[Box<str>]>,
    pub skip_range: Option<Box<str>>,
}

#[derive(Debug)]
pub struct Bundle {
    pub name: Box<str>,
    pub version: Version,
    image: Box<str>,
    /// Shared between bundles, since most of a package's say the same.
    pub provides: Arc<[Need]>,
    pub needs: Result<Arc<[Need]>, String>,
    /// Its other properties, as JSON.
    others: Arc<str>,
    pub is_deprecated: bool,
}

impl Bundle {
    pub fn as_release_of(&self, package: &str) -> Package {
        Package { name: package.into(), version: self.version.to_string(), bundle: self.name.to_string() }
    }

    /// Whether it provides an API, or passes a constraint.
    pub fn meets(&self, package: &str, need: &Need) -> bool {
        let Need::Constraint(constraint) = need else { return self.provides.contains(need) };
        constraint.accepts(&self.properties(package))
    }

    pub fn properties(&self, package: &str) -> Vec<Value> {
        let mut properties: Vec<Value> = serde_json::from_str(&self.others).unwrap_or_default();
        properties.push(format::package_property(package, &self.version.to_string()));
        properties.extend(self.provides.iter().map(format::api_property));
        properties
    }
}

impl PackageListing {
    pub fn bundle(&self, name: &str) -> Option<&Bundle> {
        self.bundles.binary_search_by(|bundle| (*bundle.name).cmp(name)).ok().map(|index| &self.bundles[index])
    }

    pub fn meets(&self, package: &str, need: &Need) -> bool {
        self.bundles.iter().any(|bundle| bundle.meets(package, need))
    }

    /// The notices that bear on a bundle that is taken from this channel.
    pub fn deprecations(&self, package: &str, channel: Option<&str>, bundle: &str) -> Vec<String> {
        let channel = channel.unwrap_or(&self.default_channel);
        let subjects = [("package", package, ""), ("channel", channel, channel), ("bundle", bundle, bundle)];
        let notices = subjects.into_iter().filter_map(|(kind, name, key)| {
            Some(format!("{kind} {name} is deprecated: {}", self.notices.get(&(format!("olm.{kind}"), key.into()))?))
        });
        notices.collect()
    }

    /// The first notice on a subject counts.
    fn add_notice(&mut self, entry: &Value) {
        let schema = entry["reference"]["schema"].text();
        let name = if schema == "olm.package" { "" } else { entry["reference"]["name"].text() };
        self.notices.entry((schema.into(), name.into())).or_insert(clip(entry["message"].text().trim(), 500));
    }

    /// Sorts the bundles, and checks that nothing is named that is not there.
    fn finish(&mut self, name: &str) -> Result<()> {
        self.bundles.sort_by(|a, b| a.name.cmp(&b.name));
        self.bundles.dedup_by(|a, b| a.name == b.name);
        self.bundles.shrink_to_fit();
        for bundle in &mut self.bundles {
            bundle.is_deprecated |= self.notices.contains_key(&("olm.bundle".into(), bundle.name.to_string()));
        }
        if !self.channels.contains_key(&self.default_channel) {
            return Err(Problem::invalid(format!(
                "package {name} has no olm.package with a defaultChannel among its channels"
            )));
        }
        let mut listed = self.channels.values().flatten().map(|edge| &edge.bundle);
        let Some(bundle) = listed.find(|bundle| self.bundle(bundle).is_none()) else { return Ok(()) };
        Err(Problem::invalid(format!("a channel of package {name} lists {bundle}, which has no olm.bundle")))
    }
}

impl Index {
    pub fn read(files: &[File], meter: &Meter) -> Result<Self> {
        let mut builder = IndexBuilder::default();
        for file in without_ignored(files)? {
            // A file of an archive has been reduced, so its lines are not the author's.
            let mut refusal = None;
            let outcome = yaml::each_within(meter, &file.name, &file.bytes, |document| {
                builder.add(&file.name, &document.value).inspect_err(|problem| refusal = Some(problem.clone()))
            });
            outcome.map_err(|stop| refusal.unwrap_or(stop.problem))?;
        }
        let mut packages = builder.packages;
        if packages.is_empty() {
            return Err(Problem::invalid("it holds no olm.package; only file-based catalogs are supported"));
        }
        packages.iter_mut().try_for_each(|(name, listing)| listing.finish(name))?;
        Ok(Self { packages: packages.into(), ..Self::default() })
    }

    pub fn bundle(&self, release: &Package) -> Option<&Bundle> {
        self.packages.get(&release.name)?.bundle(&release.bundle)
    }

    pub fn image(&self, bundle: &Bundle) -> OciSource {
        let BundleAccess { secret, plain_http, verify } = self.access.clone();
        OciSource { reference: bundle.image.to_string(), secret, plain_http, verify, path: None }
    }
}

#[derive(Default)]
struct IndexBuilder {
    packages: BTreeMap<String, PackageListing>,
    entries: usize,
    needs: BTreeSet<Arc<[Need]>>,
    texts: BTreeSet<Arc<str>>,
}

impl IndexBuilder {
    fn add(&mut self, file: &str, blob: &Value) -> Result<()> {
        self.entries += entries_in(blob);
        if self.entries > MAX_ENTRIES {
            return Err(Problem::invalid(format!("{file}: more than {MAX_ENTRIES} entries, the limit for a catalog")));
        }
        let (name, package, entries) = (blob["name"].text(), blob["package"].text(), blob["entries"].items().iter());
        match blob["schema"].text() {
            "olm.package" => self.listing(name).default_channel = blob["defaultChannel"].text().into(),
            "olm.channel" => drop(self.listing(package).channels.insert(name.into(), entries.map(edge).collect())),
            "olm.bundle" => {
                let bundle = self.bundle(blob).map_err(|problem| problem.about(file))?;
                self.listing(package).bundles.push(bundle);
            }
            "olm.deprecations" => {
                let listing = self.listing(package);
                entries.for_each(|entry| listing.add_notice(entry));
            }
            UNREADABLE => return Err(Problem::invalid(blob["message"].text())),
            _ => {}
        }
        Ok(())
    }

    fn listing(&mut self, package: &str) -> &mut PackageListing {
        self.packages.entry(package.into()).or_default()
    }

    fn bundle(&mut self, blob: &Value) -> Result<Bundle> {
        let (name, properties) = (blob["name"].text(), blob["properties"].items());
        let of_type =
            |kind: &'static str| properties.iter().filter(move |it| it["type"] == kind).map(|it| &it["value"]);
        let version = of_type("olm.package").next().and_then(|value| version::parse(value["version"].text()));
        let provides = Vec::from_iter(of_type("olm.gvk").map(|api| api_need(api["group"].text(), api)));
        let is_other = |it: &&Value| !["olm.package", "olm.gvk"].contains(&it["type"].text()) && !format::is_bulky(it);
        let others = json!(Vec::from_iter(properties.iter().filter(is_other))).to_string();
        Ok(Bundle {
            name: name.into(),
            version: version
                .ok_or_else(|| Problem::invalid(format!("bundle {name} has no olm.package property with a version")))?,
            image: blob["image"].text().into(),
            provides: share(&mut self.needs, provides.into()),
            needs: needs_of(properties).map(|needs| share(&mut self.needs, needs.into())),
            others: share(&mut self.texts, others.into()),
            is_deprecated: of_type("olm.deprecated").next().is_some(),
        })
    }
}

fn share<T: Ord + ?Sized>(known: &mut BTreeSet<Arc<T>>, value: Arc<T>) -> Arc<T> {
    let shared = known.get(&value).cloned().unwrap_or(value);
    known.insert(shared.clone());
    shared
}

fn edge(entry: &Value) -> Edge {
    Edge {
        bundle: entry["name"].text().into(),
        from: entry["replaces"].as_str().into_iter().chain(entry["skips"].strings()).map(Box::from).collect(),
        skip_range: entry["skipRange"].as_str().filter(|range| !range.is_empty()).map(Box::from),
    }
}

/// The blob itself, its properties, its channel entries and the bundles that they skip.
fn entries_in(blob: &Value) -> usize {
    let edges: usize = blob["entries"].items().iter().map(|entry| 1 + entry["skips"].items().len()).sum();
    1 + blob["properties"].items().len() + edges
}
