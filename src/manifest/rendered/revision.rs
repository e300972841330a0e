//! A revision: the objects that one spec and one content of its sources render to. This is a stored format.

use super::made_up::MadeUp;
use crate::{
    api::Query,
    manifest::{Declared, Hook, Need, ObjectId, RevisionId, kinds::pod},
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Revision {
    pub id: RevisionId,
    /// In the order of their ids.
    pub objects: Vec<Declared>,
    /// In the order in which they run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    /// Those of its checks, each with the check's name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queries: Vec<(String, Query)>,
    /// What its OLM bundle depends on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<Package>,
    /// Its bundle's properties as JSON, which other bundles' constraints are tested on.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub properties: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<Chart>,
    /// What rendering left out, to tell the admin.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Revision {
    /// About how many bytes it takes in memory.
    pub fn size(&self) -> usize {
        self.objects_and_hooks().map(|object| size_of::<Declared>() + object.size()).sum()
    }

    pub fn objects_and_hooks(&self) -> impl Iterator<Item = &Declared> {
        self.objects.iter().chain(self.hooks.iter().map(|hook| &hook.object))
    }

    /// The Secrets, ConfigMaps and accounts that its workloads name.
    pub fn used(&self) -> impl Iterator<Item = ObjectId> {
        let workloads = self.objects.iter().filter(|object| pod::pointer(&object.id).is_some());
        workloads.flat_map(|workload| pod::uses(&workload.id, &workload.body()))
    }

    pub fn made_up(&self) -> Option<&MadeUp> {
        self.chart.as_ref()?.made_up.as_ref()
    }

    /// Whether it tells which values of its Secrets are made up.
    pub fn is_traced(&self) -> bool {
        self.chart.is_none() || self.made_up().is_some()
    }

    pub fn helm_record(&self) -> Option<u32> {
        self.chart.as_ref()?.helm_record
    }

    pub fn chart_release(&self) -> Option<&ChartRelease> {
        self.chart.as_ref()?.release.as_ref()
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Declared> {
        self.objects.binary_search_by(|object| object.id.cmp(id)).ok().map(|index| &self.objects[index])
    }
}

/// What is known of the Helm chart that a revision was rendered from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Chart {
    pub release: Option<ChartRelease>,
    /// The cluster that its `lookup` and `.Capabilities` saw.
    pub cluster_uid: String,
    /// Some revision had been applied when it was rendered.
    pub follows_applied: bool,
    pub notes: String,
    /// Its values for people to compare, with stand-ins for those from Secrets. `None` if an earlier release rendered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<serde_json::Value>,
    /// The names of the CRDs in its `crds` folders.
    pub crds: Vec<String>,
    /// The values that came from Secrets, and the texts that the chart derived from those.
    pub secrets: Vec<String>,
    /// The fields that depend on such a value, or on a made-up one.
    pub secret_fields: SecretFields,
    /// `None` if it could not be found out, or if an earlier release rendered it.
    pub made_up: Option<MadeUp>,
    pub predecessor: Option<Predecessor>,
    /// The number of Helm's record of the release, if the render has found one to take over.
    pub helm_record: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SecretFields {
    /// Which they are could not be found out.
    pub all: bool,
    /// By the kind and name of an object, the paths of its leaves.
    pub paths: BTreeMap<String, BTreeSet<String>>,
}

impl SecretFields {
    pub fn key(id: &ObjectId) -> String {
        format!("{} {}", id.kind, id.name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartRelease {
    pub name: String,
    pub version: String,
    /// Its `.Release.Revision`. One that was stored without has 0, and its objects have no `HelmMarks`.
    #[serde(default)]
    pub number: u32,
}

/// The Helm release that a revision takes over.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Predecessor {
    /// It has the same chart and values, so the revision's objects are those that Helm rendered.
    Same,
    Other,
}

/// The OLM package that a revision is a release of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// The ClusterServiceVersion's name, by which channels refer to it.
    pub bundle: String,
}
