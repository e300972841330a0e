//! The upgrade graph among the bundles that a source offers.
//!
//! Published graphs have edges that lead down, such as an open-ended `skipRange` on an old bundle. Following those would
//! go down and up for ever, so an upgrade takes none, and every chain of upgrades ends.

use crate::{
    olm::catalog::index::{Bundle, Edge, Index},
    version::Range,
};
use semver::Version;
use std::cmp::Ordering;

/// One entry of a channel.
#[derive(Clone)]
pub struct Offer<'a> {
    pub index: &'a Index,
    pub bundle: &'a Bundle,
    edge: &'a Edge,
    skip_range: Option<Range>,
}

impl<'a> Offer<'a> {
    pub fn new(index: &'a Index, edge: &'a Edge, bundle: &'a Bundle) -> Self {
        Self { index, edge, bundle, skip_range: edge.skip_range.as_deref().and_then(|range| Range::parse(range).ok()) }
    }

    fn names(&self, name: &str) -> bool {
        self.edge.from.iter().any(|from| **from == *name)
    }

    /// Whether an edge leads here from that bundle, up or down.
    pub fn follows(&self, name: &str, version: &Version) -> bool {
        *self.bundle.name != *name && (self.names(name) || self.skip_range.iter().any(|range| range.contains(version)))
    }

    fn is_upgrade_of(&self, name: &str, version: &Version) -> bool {
        match self.bundle.version.cmp_precedence(version) {
            Ordering::Less => false,
            // A rebuild differs from its original in build metadata, or not at all.
            Ordering::Equal if self.bundle.version <= *version => *self.bundle.name != *name && self.names(name),
            _ => self.follows(name, version),
        }
    }
}

/// For each offer, whether some chain of upgrades leads to it.
pub fn reachable(offers: &[Offer], name: &str, version: &Version) -> Vec<bool> {
    let mut reached: Vec<bool> = offers.iter().map(|offer| offer.is_upgrade_of(name, version)).collect();
    let first = (0..offers.len()).filter(|place| reached[*place]).collect();
    spread(offers, first, &mut reached, |from, to| to.is_upgrade_of(&from.bundle.name, &from.bundle.version));
    reached
}

/// Marks each offer that a chain of `links` leads to from the places in `frontier`, passing none that is marked.
fn spread(offers: &[Offer], mut frontier: Vec<usize>, marked: &mut [bool], links: fn(&Offer, &Offer) -> bool) {
    while let Some(from) = frontier.pop() {
        for (place, offer) in offers.iter().enumerate() {
            if !marked[place] && links(&offers[from], offer) {
                marked[place] = true;
                frontier.push(place);
            }
        }
    }
}

/// The single upgrades from a bundle that can end at a goal, each with the best goal that it can end at.
///
/// `offers` are best first. The steps are ordered by their goals, since the longest step may lead to a dead end.
pub fn steps<'o, 'a>(
    offers: &'o [Offer<'a>],
    name: &str,
    version: &Version,
    is_goal: impl Fn(&Version) -> bool,
) -> Vec<(&'o Offer<'a>, &'o Offer<'a>)> {
    let leads_back = |offer: &Offer| {
        let onward = || offers.iter().zip(reachable(offers, &offer.bundle.name, &offer.bundle.version));
        offer.bundle.version.cmp_precedence(version).is_eq()
            && onward().any(|(later, reached)| reached && *later.bundle.name == *name)
    };
    let is_step = |offer: &Offer| offer.is_upgrade_of(name, version) && !leads_back(offer);
    let mut open = Vec::from_iter((0..offers.len()).filter(|place| is_step(&offers[*place])));
    let (mut steps, mut claimed) = (Vec::new(), vec![false; offers.len()]);
    for goal in (0..offers.len()).filter(|place| is_goal(&offers[*place].bundle.version)) {
        if open.is_empty() {
            break;
        }
        // What leads to this goal, and to no better one.
        let last = Vec::from_iter((!claimed[goal]).then_some(goal));
        claimed[goal] = true;
        spread(offers, last, &mut claimed, |to, from| to.is_upgrade_of(&from.bundle.name, &from.bundle.version));
        steps.extend(open.extract_if(.., |place| claimed[*place]).map(|place| (&offers[place], &offers[goal])));
    }
    steps
}
