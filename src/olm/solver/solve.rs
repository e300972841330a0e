//! Dependencies across catalogs, solved with PubGrub.
//!
//! A "version" here is a place in a list of choices, best first. The choices for an API or a constraint are the packages that
//! meet it.

use super::{
    Catalogs, Choice, SolverRequest, all_loaded,
    graph::{Graph, PackageRelease},
};
use crate::{
    api::Reason,
    manifest::Need,
    olm::{catalog::index::Bundle, format},
    problem::{Problem, Result, some_of},
    version::Range,
};
use derive_more::Display;
use pubgrub::{
    Dependencies, DependencyProvider, DerivationTree, External, PackageResolutionStatistics, PubGrubError, Ranges,
};
use std::{
    cell::RefCell,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    rc::Rc,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
enum Node {
    #[display("the installation")]
    Root,
    Package(String),
    /// An API or a constraint.
    Need(Need),
}

type Places = Ranges<usize>;
type Clash = DerivationTree<Node, Places, String>;

/// The bundle to run, and the APIs whose absence from the cluster the answer assumes.
pub fn choose(request: &SolverRequest, catalogs: &Catalogs) -> (Result<Choice>, BTreeSet<Need>) {
    if let Err(problem) = all_loaded(catalogs) {
        let Some(package) = request.installed else { return (Err(problem), BTreeSet::new()) };
        let (image, needs, deprecations, solution) = Default::default();
        return (Ok(Choice { package: package.clone(), image, needs, deprecations, solution }), BTreeSet::new());
    }
    let (releases, providers, sought) = Default::default();
    let solver = Solver { graph: Graph::new(request, catalogs), releases, providers, sought };
    (solver.solve(), solver.sought.take())
}

struct Solver<'a> {
    graph: Graph<'a>,
    releases: RefCell<BTreeMap<String, Rc<[PackageRelease<'a>]>>>,
    providers: RefCell<BTreeMap<Need, Rc<[String]>>>,
    /// The APIs that it has looked for.
    sought: RefCell<BTreeSet<Need>>,
}

impl<'a> Solver<'a> {
    fn name(&self) -> &'a str {
        &self.graph.request.wanted.name
    }

    fn solve(&self) -> Result<Choice> {
        self.releases.borrow_mut().insert(self.name().into(), self.graph.own_releases()?.into());
        let unresolvable = |message: String| Problem::new(Reason::Unresolvable, message);
        let selected = pubgrub::resolve(self, Node::Root, 0usize).map_err(|PubGrubError::NoSolution(tree)| {
            let mut facts = Vec::new();
            self.explain(&tree, &mut facts, &mut BTreeSet::new());
            unresolvable(format!("package {} cannot be installed: {}", self.name(), some_of(facts, 12, "; ")))
        })?;
        let mut picked: BTreeMap<&str, PackageRelease> = BTreeMap::new();
        for (node, place) in selected.iter() {
            if let Node::Package(name) = node {
                picked.insert(name, self.releases_of(name)[*place].clone());
            }
        }
        let own = picked.remove(self.name());
        let own = own.ok_or_else(|| unresolvable("the solution lacks the package itself".into()))?;
        let listing = own.listed.and_then(|(index, _)| index.packages.get(self.name()));
        let channel = self.graph.request.wanted.channel.as_deref();
        Ok(Choice {
            deprecations: listing.map_or(Vec::new(), |it| it.deprecations(self.name(), channel, &own.package.bundle)),
            image: own.listed.map(|(index, bundle)| index.image(bundle)),
            needs: own.listed.and_then(|(_, bundle)| bundle.needs.as_deref().ok()).unwrap_or_default().to_vec(),
            package: own.package,
            solution: picked.into_values().map(|release| release.package).collect(),
        })
    }

    fn releases_of(&self, package: &str) -> Rc<[PackageRelease<'a>]> {
        self.releases.borrow_mut().entry(package.into()).or_insert_with(|| self.graph.releases(package).into()).clone()
    }

    /// A package that the cluster already has comes first, then the catalogs' in their order.
    fn providers_of(&self, need: &Need) -> Rc<[String]> {
        let find = || {
            let listings = self.graph.catalogs.iter().flat_map(|(_, index)| index.packages.iter());
            let mut seen = BTreeSet::new();
            let mut names: Vec<String> = listings
                .filter(|(name, _)| matches!(need, Need::Api { .. }) || *name != self.name())
                .filter(|(name, listing)| listing.meets(name, need) && seen.insert(*name))
                .map(|(name, _)| name.clone())
                .collect();
            names.sort_by_key(|name| self.graph.neighbour(name).is_none());
            names.into()
        };
        self.providers.borrow_mut().entry(need.clone()).or_insert_with(find).clone()
    }

    fn count(&self, node: &Node) -> usize {
        match node {
            Node::Root => 1,
            Node::Package(name) => self.releases_of(name).len(),
            Node::Need(need) => self.providers_of(need).len(),
        }
    }

    fn places(&self, package: &str, fits: impl Fn(&PackageRelease) -> bool) -> Places {
        let releases = self.releases_of(package);
        let fitting = releases.iter().enumerate().filter(|(_, release)| fits(release));
        fitting.fold(Places::empty(), |places, (place, _)| places.union(&Places::between(place, place + 1)))
    }

    fn needs(&self, release: &PackageRelease) -> Result<BTreeMap<Node, Places>, String> {
        let Some((_, bundle)) = release.listed.filter(|_| !release.installed) else { return Ok(BTreeMap::new()) };
        let (mut constraints, mut lacking) = (BTreeMap::new(), Vec::new());
        let needs = bundle.needs.clone()?;
        let is_ruled_out = |other: &PackageRelease| {
            let mut exclusions = needs.iter().filter(|need| matches!(need, Need::Constraint(it) if it.is_exclusion()));
            exclusions.any(|need| other.listed.is_some_and(|(_, listed)| !listed.meets(&other.package.name, need)))
        };
        for need in needs.iter() {
            let (node, places) = match need {
                Need::Package { name, range } => {
                    let range = Range::parse(range)?;
                    let places = self.places(name, |other| range.contains(&other.version) && !is_ruled_out(other));
                    (Node::Package(name.clone()), places)
                }
                _ if self.is_met(need, bundle) => continue,
                Need::Constraint(constraint) if constraint.is_exclusion() => {
                    return Err(format!("it requires {need}, but the cluster has one"));
                }
                _ => (Node::Need(need.clone()), Places::strictly_lower_than(self.providers_of(need).len())),
            };
            if !(0..self.count(&node)).any(|place| places.contains(&place)) {
                lacking.push(self.lack(need));
            }
            let known = constraints.entry(node).or_insert_with(Places::full);
            *known = known.intersection(&places);
        }
        if lacking.is_empty() { Ok(constraints) } else { Err(format!("it requires {}", lacking.join(", and "))) }
    }

    /// Whether the cluster, or for an API the bundle itself, meets a need already.
    fn is_met(&self, need: &Need, bundle: &Bundle) -> bool {
        let SolverRequest { neighbours, served, .. } = self.graph.request;
        let Need::Constraint(constraint) = need else {
            let is_met = served.contains(need) || bundle.provides.contains(need);
            self.sought.borrow_mut().extend((!is_met).then(|| need.clone()));
            return is_met;
        };
        self.sought.borrow_mut().extend(constraint.apis().into_iter().cloned());
        let served = Vec::from_iter(served.iter().map(format::api_property));
        constraint.holds_among(neighbours.iter().map(|neighbour| &neighbour.properties).chain([&served]))
    }

    fn lack(&self, need: &Need) -> String {
        let Need::Package { name, .. } = need else {
            return format!("{need}, which neither the cluster nor a Catalog provides");
        };
        let available = self.versions(name, &Places::full());
        match self.graph.neighbour(name) {
            Some(other) => format!("{need}, but installation {} can only be at {available}", other.installation),
            None if available.is_empty() => format!("{need}, which no Catalog has"),
            None => format!("{need}, but only {available} can be had"),
        }
    }

    fn versions(&self, package: &str, places: &Places) -> String {
        let releases = self.releases_of(package);
        let among = releases.iter().enumerate().filter(|(place, _)| places.contains(place));
        some_of(among.map(|(_, release)| &release.version), 4, ", ")
    }

    /// The facts that the clash follows from, in the catalogs' own terms.
    fn explain(&self, tree: &Clash, facts: &mut Vec<String>, visited: &mut BTreeSet<usize>) {
        let described = |node: &Node, places: &Places| match node {
            Node::Package(name) => format!("{name} {}", self.versions(name, places)),
            _ => node.to_string(),
        };
        let fact = match tree {
            Clash::Derived(derived) if derived.shared_id.is_none_or(|id| visited.insert(id)) => {
                self.explain(&derived.cause2, facts, visited);
                return self.explain(&derived.cause1, facts, visited);
            }
            Clash::External(External::Custom(node, places, why)) => format!("{}: {why}", described(node, places)),
            Clash::External(External::FromDependencyOf(node, places, needed, among)) if *node != Node::Root => {
                format!("{} requires {}", described(node, places), described(needed, among))
            }
            _ => return,
        };
        if !facts.contains(&fact) {
            facts.push(fact);
        }
    }
}

impl DependencyProvider for Solver<'_> {
    type P = Node;
    type V = usize;
    type VS = Places;
    type Priority = (bool, Reverse<Node>);
    type M = String;
    type Err = Infallible;

    /// A total order, so that the same inputs give the same answer. The asking package picks first.
    fn prioritize(&self, node: &Node, _: &Places, _: &PackageResolutionStatistics) -> Self::Priority {
        (matches!(node, Node::Package(name) if name == self.name()), Reverse(node.clone()))
    }

    fn choose_version(&self, node: &Node, places: &Places) -> Result<Option<usize>, Infallible> {
        Ok((0..self.count(node)).find(|place| places.contains(place)))
    }

    fn get_dependencies(&self, node: &Node, place: &usize) -> Result<Dependencies<Node, Places, String>, Infallible> {
        let constraints = match node {
            Node::Root => Ok([(Node::Package(self.name().into()), Places::full())].into()),
            Node::Package(name) => self.needs(&self.releases_of(name)[*place]),
            Node::Need(need) => {
                let provider = &self.providers_of(need)[*place];
                let meets =
                    |release: &PackageRelease| release.listed.is_some_and(|(_, bundle)| bundle.meets(provider, need));
                Ok([(Node::Package(provider.clone()), self.places(provider, meets))].into())
            }
        };
        Ok(constraints.map_or_else(Dependencies::Unavailable, |all| Dependencies::Available(all.into_iter().collect())))
    }
}
