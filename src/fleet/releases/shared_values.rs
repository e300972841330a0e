//! Which of the ConfigMaps and Secrets in `valuesFrom` a release copies.
//!
//! What several clusters may read is copied, so a change to it goes through the waves. What is one cluster's own is not: its
//! installation reads it, so a change reaches that cluster alone and at once, and no record of the fleet holds it.

use super::placeholders;
use crate::{
    api::{FleetSpec, Override, ValuesSource},
    fleet::FleetMember,
    source::copies,
};
use std::collections::BTreeSet;

/// The kind and name of an object, and a key in it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub kind: &'static str,
    pub name: String,
    pub key: String,
}

impl Place {
    pub fn of(source: &ValuesSource) -> Option<Self> {
        source.place().map(|(kind, place)| Self { kind, name: place.name.clone(), key: place.key().into() })
    }

    pub fn copy_key(&self) -> String {
        copies::key_of_value(self.kind, &self.name, &self.key)
    }
}

/// Those that the spec names in full. The release cannot be made without them.
pub fn named(spec: &FleetSpec) -> impl Iterator<Item = Place> {
    sources(spec).filter(|(_, source)| !has(source, "${cluster.")).filter_map(|(_, source)| Place::of(source))
}

/// Those that the labels of the placed clusters lead to. If one is missing, only its clusters go without.
pub fn by_label(spec: &FleetSpec, placed: impl Iterator<Item = FleetMember>) -> BTreeSet<Place> {
    let is_by_label = |source: &ValuesSource| has(source, "${cluster.labels.") && !has(source, "${cluster.name}");
    let sources = Vec::from_iter(sources(spec).filter(|(_, source)| is_by_label(source)));
    let mut places = BTreeSet::new();
    for member in placed.take_while(|_| !sources.is_empty()) {
        for (entry, source) in &sources {
            let mut source = (*source).clone();
            let is_meant = entry.is_none_or(|entry| member.is_meant_by(entry) == Ok(true));
            if is_meant && placeholders::fill_source(&mut source, &member).is_ok() {
                places.extend(Place::of(&source));
            }
        }
    }
    places
}

/// Those of the template, and of the overrides that do not name one cluster.
fn sources(spec: &FleetSpec) -> impl Iterator<Item = (Option<&Override>, &ValuesSource)> {
    let of_template = spec.template.helm().into_iter().flat_map(|helm| &helm.values_from).map(|source| (None, source));
    let selecting = spec.overrides.iter().filter(|entry| entry.cluster.is_none());
    of_template.chain(selecting.flat_map(|entry| entry.values_from.iter().map(move |source| (Some(entry), source))))
}

fn has(source: &ValuesSource, text: &str) -> bool {
    source.place().is_some_and(|(_, place)| place.has(text))
}
