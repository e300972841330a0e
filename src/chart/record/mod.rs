//! What Helm has stored of a release, in Secrets of type `helm.sh/release.v1`.

use super::archive::{self, is_crd_file};
use crate::{
    api::Reason,
    blocking::CHARTS,
    cluster::{Client, Detail, Error, Path},
    manifest::{
        Json, Resource,
        text::{files, json_text, yaml},
    },
    problem::{Problem, Result},
    source::{Budget, gunzip, secret_value},
    version,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

pub const TYPE: &str = "helm.sh/release.v1";

/// Where to look for the records. Flux keeps them in the HelmRelease's namespace, wherever the release is.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Namespace,
    Cluster,
}

/// Which release is meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The namespace of its records.
    pub storage: String,
    pub namespace: String,
    pub name: String,
}

impl Place {
    pub fn missing(&self) -> Problem {
        let Self { name, namespace, .. } = self;
        Problem::invalid(format!(
            "Helm has no release {name} in namespace {namespace}; `helm list --all-namespaces` shows its releases"
        ))
    }
}

/// A record, as far as the metadata of its Secret tells.
pub struct Listed {
    pub storage: String,
    pub secret: String,
    pub name: String,
    pub number: u32,
    pub status: String,
}

impl Listed {
    /// The records in one namespace, or in all if that is empty. Those of each release come together, the newest last.
    pub async fn all(client: &Client, storage: &str, name: Option<&str>) -> Result<Vec<Self>> {
        let selector = name.map_or("owner=helm".into(), |name| format!("owner=helm,name={name}"));
        let path = Path::within(&Resource::core("secrets"), storage).with("labelSelector", &selector);
        let mut pages = client.pages(path.with("fieldSelector", &format!("type={TYPE}")), Detail::Metadata);
        let mut all = Vec::new();
        while let Some(page) = pages.next().await.map_err(unreadable)? {
            all.extend(page.iter().map(|secret| Self::of(&secret["metadata"])));
        }
        all.sort_by(|a, b| (&a.storage, &a.name, a.number).cmp(&(&b.storage, &b.name, b.number)));
        Ok(all)
    }

    fn of(metadata: &Value) -> Self {
        let label = |key: &str| metadata["labels"][key].text().to_owned();
        let (storage, secret) = (metadata["namespace"].text().into(), metadata["name"].text().into());
        Self {
            storage,
            secret,
            name: label("name"),
            number: label("version").parse().unwrap_or(0),
            status: label("status"),
        }
    }

    pub fn by_release(all: &[Self]) -> impl Iterator<Item = &[Self]> {
        all.chunk_by(|a, b| (&a.storage, &a.name) == (&b.storage, &b.name))
    }

    /// `None` if it has just been deleted.
    pub async fn read(&self, client: &Client) -> Result<Option<HelmRecord>> {
        let path = Path::named(&Resource::core("secrets"), &self.storage, &self.secret);
        let Some(secret) = client.get(&path, Detail::Full).await.map_err(unreadable)? else { return Ok(None) };
        let record = CHARTS.run(move |_| HelmRecord::decode(&secret)).await?;
        record.map(Some).map_err(|problem| problem.about(format_args!("Secret {}/{}", self.storage, self.secret)))
    }
}

fn unreadable(error: Error) -> Problem {
    Problem::from(error).about("cannot read Helm's records")
}

#[derive(Deserialize)]
pub struct HelmRecord {
    #[serde(skip)]
    storage: String,
    /// That of its Secret.
    #[serde(skip)]
    pub uid: String,
    namespace: String,
    name: String,
    apply_method: Option<String>,
    /// Its `.Release.Revision`.
    #[serde(rename = "version")]
    pub number: u32,
    pub info: Info,
    pub chart: StoredChart,
    config: Option<Box<RawValue>>,
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<StoredHook>>,
}

#[derive(Deserialize)]
pub struct Info {
    pub status: String,
    pub first_deployed: Option<String>,
    pub last_deployed: Option<String>,
}

/// It lacks the subcharts.
#[derive(Deserialize)]
pub struct StoredChart {
    pub metadata: Metadata,
    files: Option<Vec<StoredFile>>,
}

#[derive(Deserialize)]
struct StoredFile {
    name: String,
    data: Option<String>,
}

impl StoredChart {
    /// Shows `visit` each object of its own `crds` folder.
    pub fn each_crd(&self, mut visit: impl FnMut(Value)) {
        for file in self.files.iter().flatten().filter(|file| is_crd_file(&file.name)) {
            archive::each_crd(
                &STANDARD.decode(file.data.as_deref().unwrap_or_default()).unwrap_or_default(),
                &mut visit,
            );
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub version: String,
    pub kube_version: Option<String>,
    pub dependencies: Option<Vec<IgnoredAny>>,
}

impl Metadata {
    /// The version without the start of a digest, which Flux records in place of the chart's build metadata.
    pub fn unstamped_version(&self) -> &str {
        without_stamp(&self.version).unwrap_or(&self.version)
    }

    /// Whether this is what Helm or Flux records for an archive of that version.
    pub fn has_version(&self, packaged: &str) -> bool {
        self.version == packaged
            || without_stamp(packaged).is_none()
                && without_stamp(&self.version).is_some_and(|bare| version::names(bare, packaged))
    }
}

fn without_stamp(version: &str) -> Option<&str> {
    let (bare, build) = version.split_once('+')?;
    (build.len() == 12 && build.bytes().all(|letter| letter.is_ascii_hexdigit())).then_some(bare)
}

pub fn objects_in(manifest: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    let mut add = |object| {
        objects.push(object);
        Ok(())
    };
    yaml::each("Helm's record of the release", manifest.as_bytes(), |document| {
        files::flatten(document.value, &mut add)
    })?;
    Ok(objects)
}

#[derive(Deserialize)]
struct StoredHook {
    #[serde(default)]
    name: String,
    events: Option<Vec<String>>,
    manifest: String,
}

impl HelmRecord {
    /// The newest record of the release that is installed in `namespace`, unless it has been uninstalled.
    pub async fn find(client: &Client, namespace: &str, name: &str, reach: Reach) -> Result<Option<Self>> {
        let mut found = Self::find_in(client, namespace, namespace, name).await?;
        if found.is_none() && reach == Reach::Cluster {
            found = Self::find_in(client, "", namespace, name).await?;
        }
        Ok(found.filter(|release| release.info.status != "uninstalled"))
    }

    async fn find_in(client: &Client, storage: &str, namespace: &str, name: &str) -> Result<Option<Self>> {
        let all = Listed::all(client, storage, Some(name)).await?;
        for newest in Listed::by_release(&all).filter_map(<[Listed]>::last) {
            match newest.read(client).await {
                Ok(Some(record)) if record.namespace == namespace => return Ok(Some(record)),
                Err(problem) if newest.storage == namespace || problem.reason != Reason::InvalidManifest => {
                    return Err(problem);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// The newest record. If that is not the one which an upgrade starts from, also that one.
    pub async fn before_upgrade(client: &Client, place: &Place) -> Result<Option<(Self, Option<Self>)>> {
        let all = Listed::all(client, &place.storage, Some(&place.name)).await?;
        let Some(newest) = all.last().filter(|newest| newest.status != "uninstalled") else { return Ok(None) };
        let deployed = match all.iter().rfind(|listed| listed.status == "deployed") {
            Some(deployed) if deployed.number != newest.number => deployed.read(client).await?,
            _ => None,
        };
        Ok(newest.read(client).await?.map(|newest| (newest, deployed)))
    }

    fn decode(secret: &Value) -> Result<Self> {
        let foreign = || Problem::invalid("this is not a record of Helm 3 or 4");
        let packed = secret_value(secret, "release").and_then(|text| STANDARD.decode(text).ok()).ok_or_else(foreign)?;
        let record = serde_json::from_slice(&gunzip(&packed, &mut { Budget::INSTALLATION })?).map_err(|_| foreign())?;
        let [storage, uid] = ["namespace", "uid"].map(|key| secret["metadata"][key].text().into());
        Ok(Self { storage, uid, ..record })
    }

    pub fn place(&self) -> Place {
        Place { storage: self.storage.clone(), namespace: self.namespace.clone(), name: self.name.clone() }
    }

    pub fn is_server_side(&self) -> bool {
        self.apply_method.as_deref() == Some("ssa")
    }

    pub fn is_pending(&self) -> bool {
        self.info.status.starts_with("pending")
    }

    /// Whether Flux has made it, and so has applied its post-renderers.
    pub fn is_of_flux(&self) -> bool {
        self.manifest.contains("helm.toolkit.fluxcd.io/name")
    }

    pub fn hooks_of_uninstall(&self) -> impl Iterator<Item = &str> {
        let is_due = |hook: &&StoredHook| hook.events.iter().flatten().any(|event| event.ends_with("-delete"));
        self.hooks.iter().flatten().filter(is_due).map(|hook| &*hook.name)
    }

    /// Its objects as text, without the hooks.
    pub fn manifest(&self) -> &str {
        &self.manifest
    }

    pub fn objects(&self) -> Result<Vec<Value>> {
        objects_in(&self.manifest)
    }

    /// Whether its last install, upgrade or rollback has succeeded.
    pub fn is_deployed(&self) -> bool {
        self.info.status == "deployed"
    }

    /// The values that it was given, without the chart's own.
    pub fn values(&self) -> Result<Value> {
        self.config.as_ref().map_or(Ok(json!({})), |config| json_text::parse(config.get()))
    }

    /// Its objects and hooks as Helm rendered them, with the values that it generated.
    pub fn into_manifest(self) -> String {
        self.hooks.into_iter().flatten().fold(self.manifest, |text, hook| text + "\n---\n" + &hook.manifest)
    }
}
pub mod new_record;
