//! What Helm has stored of a release, in Secrets of type `helm.sh/release.v1`.

use crate::{
    blocking::CHARTS,
    cluster::{Client, Detail, Path},
    manifest::{Json, Resource, json_text},
    problem::{Problem, Result},
    source::{Budget, gunzip, secret_value},
    version,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use std::collections::BTreeMap;

/// Where to look for the records. Flux keeps them in the HelmRelease's namespace, wherever the release is.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Namespace,
    Cluster,
}

#[derive(Deserialize)]
pub struct HelmRelease {
    namespace: String,
    /// Its `.Release.Revision`.
    #[serde(rename = "version")]
    pub number: u32,
    info: Info,
    pub chart: StoredChart,
    config: Option<Box<RawValue>>,
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<StoredHook>>,
}

#[derive(Deserialize)]
struct Info {
    status: String,
}

#[derive(Deserialize)]
pub struct StoredChart {
    pub metadata: Metadata,
}

#[derive(Deserialize)]
pub struct Metadata {
    pub name: String,
    pub version: String,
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

#[derive(Deserialize)]
struct StoredHook {
    manifest: String,
}

impl HelmRelease {
    /// The newest record of the release that is installed in `namespace`, unless it has been uninstalled.
    pub async fn find(client: &Client, namespace: &str, name: &str, reach: Reach) -> Result<Option<Self>> {
        let mut found = Self::find_in(client, namespace, namespace, name).await?;
        if found.is_none() && reach == Reach::Cluster {
            found = Self::find_in(client, "", namespace, name).await?;
        }
        Ok(found.filter(|release| release.info.status != "uninstalled"))
    }

    async fn find_in(client: &Client, storage: &str, namespace: &str, name: &str) -> Result<Option<Self>> {
        let secrets = Resource::core("secrets");
        let unreadable = |error| Problem::from(error).about("cannot read Helm's records");
        let path = Path::within(&secrets, storage).with("labelSelector", &format!("owner=helm,name={name}"));
        let path = path.with("fieldSelector", "type=helm.sh/release.v1");
        let mut records = client.list(path, Detail::Metadata).await.map_err(unreadable)?;
        records.sort_by_key(|record| record["metadata"]["labels"]["version"].text().parse::<u64>().ok());
        let places = records.iter().map(|it| (it["metadata"]["namespace"].text(), it["metadata"]["name"].text()));
        // The map keeps the last of each namespace.
        for (storage, record) in BTreeMap::from_iter(places) {
            let path = Path::named(&secrets, storage, record);
            let Some(secret) = client.get(&path, Detail::Full).await.map_err(unreadable)? else { continue };
            let release = CHARTS.run(move |_| Self::decode(&secret)).await?;
            match release.map_err(|problem| problem.about(format_args!("Secret {storage}/{record}"))) {
                Ok(release) if release.namespace == namespace => return Ok(Some(release)),
                Err(problem) if storage == namespace => return Err(problem),
                _ => {}
            }
        }
        Ok(None)
    }

    fn decode(secret: &Value) -> Result<Self> {
        let foreign = || Problem::invalid("this is not a record of Helm 3 or 4");
        let packed = secret_value(secret, "release").and_then(|text| STANDARD.decode(text).ok()).ok_or_else(foreign)?;
        serde_json::from_slice(&gunzip(&packed, &mut { Budget::INSTALLATION })?).map_err(|_| foreign())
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
