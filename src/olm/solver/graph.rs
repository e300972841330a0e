//! The releases that a package may be at next, best first.

use super::{
    Catalogs, Neighbour, SolverRequest,
    channel::{self, Offer},
};
use crate::{
    api::{PackageSource, Reason},
    manifest::Package,
    olm::catalog::index::{Bundle, Index, PackageListing},
    problem::{Problem, Result},
    version::{self, Range},
};
use semver::Version;
use std::{cmp::Reverse, collections::HashSet};

/// A release that the solver may pick.
#[derive(Clone)]
pub struct PackageRelease<'a> {
    pub package: Package,
    pub version: Version,
    pub listed: Option<(&'a Index, &'a Bundle)>,
    /// It runs already, so its own needs are not solved again.
    pub installed: bool,
}

impl<'a> PackageRelease<'a> {
    fn of(offer: &Offer<'a>, package: &str) -> Self {
        let Offer { index, bundle, .. } = *offer;
        let (package, version) = (bundle.as_release_of(package), bundle.version.clone());
        Self { package, version, listed: Some((index, bundle)), installed: false }
    }
}

pub struct Graph<'a> {
    pub request: &'a SolverRequest<'a>,
    /// By priority, then by name.
    pub catalogs: Vec<(&'a str, &'a Index)>,
}

impl<'a> Graph<'a> {
    pub fn new(request: &'a SolverRequest<'a>, catalogs: &'a Catalogs) -> Self {
        let mut catalogs: Vec<_> =
            catalogs.iter().filter_map(|(name, index)| Some((name.as_str(), index.as_deref()?))).collect();
        catalogs.sort_by_key(|(_, index)| Reverse(index.priority));
        Self { request, catalogs }
    }

    /// The version that another installation's waiting revision was solved with.
    fn pinned(&self, package: &str) -> Option<(&'a str, Version)> {
        self.request.neighbours.iter().find_map(|neighbour| {
            let solved = neighbour.solution.iter().find(|solved| solved.name == package)?;
            Some((neighbour.installation.as_str(), version::parse(&solved.version)?))
        })
    }

    /// The entries of the source's channel in its best catalog. With `anywhere`, the others follow. Deprecated ones come last.
    fn offers(&self, source: &PackageSource, anywhere: bool) -> Vec<Offer<'a>> {
        let named =
            self.catalogs.iter().filter(|(name, _)| source.catalog.as_deref().is_none_or(|wanted| wanted == *name));
        let has_channel = |listing: &&PackageListing| {
            source.channel.as_ref().is_none_or(|channel| listing.channels.contains_key(channel))
        };
        let listings =
            named.filter_map(|(_, index)| Some((*index, index.packages.get(&source.name).filter(has_channel)?)));
        let mut offers = Vec::new();
        for (index, listing) in listings.take(if anywhere { usize::MAX } else { 1 }) {
            let first = source.channel.as_ref().unwrap_or(&listing.default_channel);
            let others =
                listing.channels.keys().filter(|channel| anywhere && source.channel.is_none() && *channel != first);
            for channel in [first].into_iter().chain(others) {
                let edges = listing.channels.get(channel).into_iter().flatten();
                let mut found: Vec<Offer> =
                    edges.filter_map(|edge| Some(Offer::new(index, edge, listing.bundle(&edge.bundle)?))).collect();
                found.sort_by(|a, b| b.bundle.version.cmp(&a.bundle.version));
                offers.extend(found);
            }
        }
        offers.sort_by_key(|offer| offer.bundle.is_deprecated);
        offers
    }

    /// What the asking installation may run next: a first release, or one step along its channel, or what it has.
    pub fn own_releases(&self) -> Result<Vec<PackageRelease<'a>>> {
        let SolverRequest { wanted, installed, may_move, ranges, .. } = self.request;
        let range = Range::parse(wanted.version.as_deref().unwrap_or("*"))
            .map_err(|error| Problem::invalid(format!("package {}: {error}", wanted.name)))?;
        let pinned = self.pinned(&wanted.name).filter(|(_, version)| range.contains(version));
        let is_goal =
            |version: &Version| range.contains(version) && pinned.as_ref().is_none_or(|(_, pinned)| pinned == version);
        let allowed = |offer: &Offer| {
            ranges.iter().all(|(_, range)| Range::parse(range).is_ok_and(|range| range.contains(&offer.bundle.version)))
        };
        let offers = self.offers(wanted, pinned.is_some());
        let (next, running): (Vec<&Offer>, _) = match installed.map(|package| self.installed(package)) {
            None => (offers.iter().filter(|offer| is_goal(&offer.bundle.version)).collect(), None),
            Some(running) if !may_move || offers.is_empty() => return Ok(vec![running]),
            Some(running) => {
                let (name, stays) = (&running.package.bundle, range.contains(&running.version));
                let is_deprecated = running.listed.is_some_and(|(_, bundle)| bundle.is_deprecated);
                let mut steps = channel::steps(&offers, name, &running.version, is_goal);
                // Only a range that rules out the running version, and all that it leads to, asks for a lower one.
                let must_descend = !stays && steps.is_empty();
                steps.retain(|(_, goal)| !goal.bundle.is_deprecated || is_deprecated || !stays || pinned.is_some());
                let down = offers.iter().filter(|offer| {
                    must_descend && is_goal(&offer.bundle.version) && offer.follows(name, &running.version)
                });
                (steps.into_iter().map(|(step, _)| step).chain(down).collect(), stays.then_some(running))
            }
        };
        let next = next.into_iter().filter(|offer| allowed(offer)).map(|offer| PackageRelease::of(offer, &wanted.name));
        let releases = distinct(next.chain(running));
        if releases.is_empty() { Err(Problem::new(Reason::Unresolvable, self.dead_end(&offers))) } else { Ok(releases) }
    }

    fn dead_end(&self, offers: &[Offer]) -> String {
        let SolverRequest { wanted, installed, ranges, .. } = self.request;
        let mut what = format!("package {}", wanted.name);
        what.extend(wanted.channel.iter().map(|channel| format!(" in channel {channel}")));
        let Some(head) = offers.first() else {
            let named = wanted.catalog.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
            return format!("no Catalog{named} has {what}; `windlass search` lists what they have");
        };
        let pinned = self.pinned(&wanted.name);
        let mut wishes = format!("is inside {}", wanted.version.as_deref().unwrap_or("*"));
        wishes.extend(ranges.iter().map(|(holder, range)| format!(" and inside {range}, as {holder} requires")));
        wishes.extend(pinned.map(|(holder, version)| format!(" and is {version}, as {holder} requires")));
        wishes.extend(installed.map(|package| format!(" and can be reached from the installed {}", package.version)));
        format!("no release of {what} {wishes}; the newest is {}", head.bundle.version)
    }

    fn installed(&self, package: &Package) -> PackageRelease<'a> {
        let mut indexes = self.catalogs.iter().map(|(_, index)| *index);
        let listed = indexes.find_map(|index| Some((index, index.bundle(package)?)));
        let version = version::parse(&package.version).unwrap_or(Version::new(0, 0, 0));
        PackageRelease { package: package.clone(), version, listed, installed: true }
    }

    pub fn neighbour(&self, package: &str) -> Option<&'a Neighbour> {
        self.request.neighbours.iter().find(|neighbour| neighbour.package == package)
    }

    /// What another package may be at: as it runs, or as far as its own installation may be upgraded.
    pub fn releases(&self, package: &str) -> Vec<PackageRelease<'a>> {
        let neighbour = self.neighbour(package);
        let unbound = PackageSource { name: package.into(), ..PackageSource::default() };
        let source = neighbour.map_or(Some(&unbound), |neighbour| neighbour.source.as_ref());
        let running =
            neighbour.and_then(|neighbour| neighbour.installed.as_ref()).map(|package| self.installed(package));
        let mut offers = source.map(|source| self.offers(source, true)).unwrap_or_default();
        if let Some(running) = &running {
            let mut reached = channel::reachable(&offers, &running.package.bundle, &running.version).into_iter();
            offers.retain(|_| reached.next() == Some(true));
        }
        let settled = self.request.neighbours.iter().filter(|neighbour| neighbour.solution.is_empty());
        let version = running.as_ref().map(|running| &*running.package.version);
        let held_to = settled.flat_map(|neighbour| &neighbour.needs).filter_map(|need| need.range_on(package, version));
        let ranges = held_to.chain(source.and_then(|source| source.version.clone()));
        let ranges = Vec::from_iter(ranges.filter_map(|range| Range::parse(&range).ok()));
        offers.retain(|offer| ranges.iter().all(|range| range.contains(&offer.bundle.version)));
        if let Some((_, pinned)) = self.pinned(package) {
            offers.retain(|offer| offer.bundle.version == pinned);
        }
        distinct(running.into_iter().chain(offers.iter().map(|offer| PackageRelease::of(offer, package))))
    }
}

/// Keeps the first of each bundle, which is the one from the best catalog.
fn distinct<'a>(releases: impl Iterator<Item = PackageRelease<'a>>) -> Vec<PackageRelease<'a>> {
    let mut names = HashSet::new();
    releases.filter(|release| names.insert(release.package.bundle.clone())).collect()
}
