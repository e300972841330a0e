//! Choosing bundles from catalogs. Nothing here does I/O.

mod channel;
mod graph;
mod solve;

pub use solve::choose;

use super::{catalog::Index, format};
use crate::{
    api::{OciSource, PackageSource},
    manifest::{Need, Package, Revision},
    problem::{Problem, Result},
};
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// By name. `None` is a Catalog that has not been loaded yet.
pub type Catalogs = BTreeMap<String, Option<Arc<Index>>>;

/// With a catalog missing, a choice could differ from the one that follows a moment later.
fn all_loaded(catalogs: &Catalogs) -> Result<()> {
    match catalogs.iter().find(|(_, index)| index.is_none()) {
        Some((name, _)) => Err(Problem::unavailable(format!("Catalog {name} is not loaded yet; see its status"))),
        None => Ok(()),
    }
}

/// The version that a first install would try first.
pub fn newest(wanted: &PackageSource, catalogs: &Catalogs) -> Result<Option<String>> {
    all_loaded(catalogs)?;
    let request = SolverRequest::alone(wanted, None);
    Ok(graph::Graph::new(&request, catalogs).own_releases()?.into_iter().next().map(|release| release.package.version))
}

/// The packages that a first install would bring into an empty cluster.
pub fn dependencies(wanted: &PackageSource, catalogs: &Catalogs) -> Vec<Package> {
    choose(&SolverRequest::alone(wanted, None), catalogs).0.map(|choice| choice.solution).unwrap_or_default()
}

/// The properties that the catalogs have for a bundle.
pub fn listed_properties(package: &Package, catalogs: &Catalogs) -> Vec<Value> {
    let listed = catalogs.values().flatten().filter_map(|index| index.bundle(package));
    listed.flat_map(|bundle| bundle.properties(&package.name)).collect()
}

/// One installation's wish, and its cluster as far as that bears on the choice.
pub struct SolverRequest<'a> {
    pub wanted: &'a PackageSource,
    pub installed: Option<&'a Package>,
    /// False during a rollout, since a channel is followed one revision at a time.
    pub may_move: bool,
    /// The version ranges that dependents hold it to, each with its holder.
    pub ranges: Vec<(String, String)>,
    pub neighbours: Vec<Neighbour>,
    /// The APIs that the cluster is known to serve.
    pub served: BTreeSet<Need>,
}

impl<'a> SolverRequest<'a> {
    /// In a cluster that holds nothing else.
    fn alone(wanted: &'a PackageSource, installed: Option<&'a Package>) -> Self {
        Self { wanted, installed, may_move: true, ranges: Vec::new(), neighbours: Vec::new(), served: BTreeSet::new() }
    }
}

/// Another installation that runs a package, or is about to.
pub struct Neighbour {
    pub installation: String,
    pub package: String,
    pub installed: Option<Package>,
    /// Those of the installed bundle.
    pub properties: Vec<Value>,
    /// Without one it cannot be moved to another version.
    pub source: Option<PackageSource>,
    pub needs: Vec<Need>,
    pub solution: Vec<Package>,
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub package: Package,
    /// `None` for an installed bundle that no catalog offers any longer.
    pub image: Option<OciSource>,
    pub needs: Vec<Need>,
    /// What its catalog says against the bundle, its channel or its package.
    pub deprecations: Vec<String>,
    /// The other packages that it needs, directly or not, by name.
    pub solution: Vec<Package>,
}

impl Choice {
    /// Adds what the catalogs say of the bundle to the revision that it has rendered to.
    pub fn add_to(&self, revision: &mut Revision, catalogs: &Catalogs) {
        let mut properties = format::stored_properties(&self.package, &revision.properties);
        for listed in listed_properties(&self.package, catalogs) {
            if !properties.contains(&listed) {
                properties.push(listed);
            }
        }
        (revision.package, revision.properties) = (Some(self.package.clone()), Value::from(properties).to_string());
        revision.warnings.extend(self.deprecations.iter().cloned());
        revision.needs.extend(self.needs.iter().cloned());
        revision.needs.sort();
        revision.needs.dedup();
    }
}

#[cfg(test)]
mod published_tests;
#[cfg(test)]
mod tests;
