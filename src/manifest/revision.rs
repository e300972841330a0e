//! A revision: the objects that one spec and one content of its sources render to. This is a stored format.

use super::{ContentDigest, Hook, ObjectId, RevisionId, json_text, need::Need};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Revision {
    pub id: RevisionId,
    /// In the order of their ids.
    pub objects: Vec<Declared>,
    /// In the order in which they run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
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

    pub fn chart_release(&self) -> Option<&ChartRelease> {
        self.chart.as_ref()?.release.as_ref()
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Declared> {
        self.objects.binary_search_by(|object| object.id.cmp(id)).ok().map(|index| &self.objects[index])
    }
}

/// One object of a revision. Its body stays text until it is needed: parsed, it takes ten times the memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Declared {
    pub id: ObjectId,
    pub version: String,
    pub digest: ContentDigest,
    #[serde(default, rename = "late", skip_serializing_if = "Option::is_none")]
    pub injection: Option<Injection>,
    /// Windlass made it, in a shape that no input can make invalid.
    #[serde(skip)]
    pub routine: bool,
    body: Box<RawValue>,
}

impl Declared {
    pub fn new(body: &Value, injection: Option<Injection>) -> Self {
        let raw = serde_json::value::to_raw_value(body).unwrap_or_default();
        let api_version = body["apiVersion"].as_str().unwrap_or_default();
        Self {
            id: ObjectId::of(body),
            version: api_version.rsplit('/').next().unwrap_or_default().to_owned(),
            digest: ContentDigest::of_bytes(raw.get().as_bytes()),
            injection,
            routine: false,
            body: raw,
        }
    }

    pub fn body(&self) -> Value {
        serde_json::from_str(self.body.get()).unwrap_or_default()
    }

    pub fn size(&self) -> usize {
        self.body.get().len()
    }

    /// About how many bytes its body takes once it is parsed.
    pub fn parsed_size(&self) -> usize {
        json_text::parsed_size(self.body.get())
    }
}

/// Content that is filled in when an object is applied, and so is outside the revision's digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Injection {
    /// A set's account gets the pull secrets of all its owners. These are this owner's.
    PullSecrets(Vec<String>),
    /// The namespace's own Secret is used if it has one; otherwise Windlass's is copied.
    CopiedSecret,
    /// A Secret that holds the issued certificate for these DNS names.
    Certificate(Vec<String>),
    /// A webhook configuration, CRD or APIService that trusts the issued certificate.
    CaBundle,
    /// A Deployment that serves the issued certificate.
    Serves,
    /// A webhook configuration, CRD or APIService whose `caBundle` is left to a hook.
    FilledCaBundles,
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
    /// The names of the CRDs in its `crds` folders.
    pub crds: Vec<String>,
    /// The values that came from Secrets.
    pub secrets: Vec<String>,
    pub predecessor: Option<Predecessor>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartRelease {
    pub name: String,
    pub version: String,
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
