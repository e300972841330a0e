//! One line of a survey.

use crate::{
    chart::record::Place,
    installer::{Installer, WantedChart},
    manifest::{HelmMarks, Json},
};
use derive_more::Display;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

#[derive(Default, Serialize)]
pub struct Operator {
    pub name: String,
    pub namespace: Option<String>,
    pub installer: Installer,
    pub chart: Option<String>,
    pub version: Option<String>,
    /// The highest version that its repository has, pre-releases aside.
    pub latest: Option<String>,
    pub crds: Vec<CrdCount>,
    pub findings: Vec<Finding>,
    /// What could not be found out, and why.
    pub unknown: Vec<String>,
    #[serde(skip)]
    pub origin: Origin,
    /// The installation that has begun to take it over.
    #[serde(skip)]
    pub heir: Option<String>,
    /// Its chart at the version that runs, without values, if the repository is known.
    #[serde(skip)]
    pub source: Option<WantedChart>,
    #[serde(skip)]
    pub(super) traits: Traits,
}

#[derive(Serialize)]
pub struct CrdCount {
    pub name: String,
    pub objects: Option<usize>,
}

/// What its installer keeps of it.
#[derive(Default)]
pub enum Origin {
    Helm(Place),
    /// A HelmRelease.
    Flux(Place, Value),
    /// An Application.
    ArgoCd(Value),
    #[default]
    Other,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub reason: Reason,
    pub message: String,
}

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
pub enum Reason {
    ConversionDown,
    UninstallErasesData,
    KubernetesUnsupported,
    StaleCRD,
    OldStoredVersion,
    OldVersionWritten,
    OrphanedCRD,
    Outdated,
}

impl Reason {
    /// Whether data is out of reach, or one command away from being lost.
    pub fn is_grave(self) -> bool {
        self <= Self::KubernetesUnsupported
    }
}

/// What tells which CRDs are its own, and which Kubernetes it runs on.
#[derive(Default)]
pub(super) struct Traits {
    /// The CRDs that its installer lists, each with what would delete it.
    pub crds: BTreeMap<String, Option<&'static str>>,
    /// Those of its CRDs that may be from a `crds` folder which Helm's record lacks.
    pub unchecked_crds: BTreeSet<String>,
    /// The rules of its roles.
    pub rules: Vec<Value>,
    pub has_subcharts: bool,
    pub installed: Option<Timestamp>,
    /// When it was last upgraded, if it has been.
    pub upgraded: Option<Timestamp>,
    /// The Kubernetes versions that it takes. `None` while that is not known.
    pub kubernetes: Option<String>,
    /// Each kind that it uses, with its API version.
    pub apis: BTreeSet<(String, String)>,
}

impl Operator {
    pub(super) fn new(installer: Installer, name: &str, namespace: &str) -> Self {
        let namespace = Some(namespace.to_owned()).filter(|namespace| !namespace.is_empty());
        Self { name: name.into(), namespace, installer, ..Self::default() }
    }

    pub(super) fn find(&mut self, reason: Reason, message: String) {
        self.findings.push(Finding { reason, message });
    }

    /// `None` unless all its CRDs' objects could be counted.
    pub fn objects(&self) -> Option<usize> {
        self.crds.iter().map(|crd| crd.objects).sum()
    }

    pub fn place(&self) -> Option<&Place> {
        match &self.origin {
            Origin::Helm(place) | Origin::Flux(place, _) => Some(place),
            Origin::ArgoCd(_) | Origin::Other => None,
        }
    }

    pub(super) fn is_release(&self, marks: &HelmMarks) -> bool {
        self.place().is_some_and(|place| (&place.name, &place.namespace) == (&marks.name, &marks.namespace))
    }

    /// Whether one of its roles grants a verb on a resource, by the name of the resource's group.
    pub(super) fn may(&self, verbs: &[&str], group: &str, resource: &str) -> bool {
        self.traits.rules.iter().any(|rule| {
            rule["apiGroups"].strings().any(|named| named == group)
                && rule["resources"].strings().any(|named| named == resource || named == "*")
                && rule["verbs"].strings().any(|verb| verb == "*" || verbs.contains(&verb))
        })
    }

    pub(super) fn rank(&self) -> impl Ord + use<> {
        let worst = self.findings.first().map(|finding| finding.reason);
        let at_stake = Reverse(self.objects().filter(|_| worst.is_some()));
        (worst.is_none(), worst, at_stake, self.name.clone(), self.namespace.clone())
    }
}
