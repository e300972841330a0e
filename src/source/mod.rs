//! Fetching what specs name: release files, catalogs and members' kubeconfigs.

mod archive;
mod oci;
mod url;

pub use archive::gunzip;

use crate::{
    api::{OciSource, Reason, SecretKey, UrlSource},
    cluster::{Client, Detail, Path, kubeconfig},
    manifest::{Json, MAX_BYTES, Resource, files::File},
    problem::{Problem, Result},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::time::Duration;
use tokio::sync::OnceCell;

/// The files of one source.
pub struct Content {
    pub files: Vec<File>,
    /// `sha256:` and the hash of the content, or of the OCI manifest.
    pub digest: String,
}

/// How many more bytes may be unpacked.
#[derive(Clone, Copy)]
pub struct Budget {
    left: usize,
    limit: usize,
}

impl Budget {
    pub const INSTALLATION: Self = Self { left: MAX_BYTES, limit: MAX_BYTES };
    /// Catalog images also carry a server binary and its cache.
    pub const CATALOG: Self = Self { left: 512 << 20, limit: 512 << 20 };

    pub fn left(&self) -> usize {
        self.left
    }

    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        let exceeded =
            || Problem::invalid(format!("the content is larger than {} MiB unpacked, the limit", self.limit >> 20));
        self.left = self.left.checked_sub(bytes).ok_or_else(exceeded)?;
        Ok(())
    }
}

/// Fetches on behalf of Windlass, whose namespace alone holds the ConfigMaps and Secrets that specs name.
#[derive(Clone)]
pub struct Fetcher {
    pub client: Client,
    pub namespace: String,
    /// How long a server may stay silent.
    pub timeout: Duration,
    /// The registry Secret, if this fetcher is for one source.
    login: Option<OnceCell<Value>>,
}

impl Fetcher {
    /// For the commands that have no `--source-timeout`.
    pub const TIMEOUT: Duration = Duration::from_secs(30);

    pub fn new(client: Client, namespace: String, timeout: Duration) -> Self {
        Self { client, namespace, timeout, login: None }
    }

    /// One that reads a registry Secret only once, so that polling a registry asks nothing of the API server.
    pub fn for_one_source(&self) -> Self {
        Self { login: Some(OnceCell::new()), ..self.clone() }
    }

    pub async fn config_map(&self, name: &str, budget: &mut Budget) -> Result<Content> {
        config_map(&self.read("ConfigMap", "configmaps", name).await?, budget)
    }

    pub async fn url(&self, source: &UrlSource, budget: &mut Budget) -> Result<Content> {
        url::fetch(source, self.timeout, budget).await.map_err(|problem| problem.about(shown_address(&source.address)))
    }

    /// Pulls the artifact, at `pinned` if its tag has been resolved before.
    pub async fn oci(&self, source: &OciSource, pinned: Option<&str>, budget: &mut Budget) -> Result<Content> {
        let pull = async { self.registry(source).await?.pull(pinned, budget).await };
        pull.await.map_err(|problem| problem.about(&source.reference))
    }

    pub async fn oci_digest(&self, source: &OciSource) -> Result<String> {
        let resolve = async { self.registry(source).await?.digest().await };
        resolve.await.map_err(|problem| problem.about(&source.reference))
    }

    async fn registry(&self, source: &OciSource) -> Result<oci::Registry> {
        let Some(name) = &source.secret else { return oci::Registry::new(source, None, self.timeout) };
        let unkept = OnceCell::new();
        let secret = self.login.as_ref().unwrap_or(&unkept).get_or_try_init(|| self.read("Secret", "secrets", name));
        oci::Registry::new(source, Some(secret.await?), self.timeout)
    }

    pub async fn kubeconfig(&self, named: &SecretKey) -> Result<kube::Config> {
        let (secret, key) = (&named.name, named.key());
        let invalid = |message: String| Problem::new(Reason::InvalidKubeconfig, message);
        let bytes = secret_value(&self.read("Secret", "secrets", secret).await?, key)
            .ok_or_else(|| invalid(format!("Secret {secret} has no key {key:?}")))?;
        kubeconfig::load(&bytes).await.map_err(|error| invalid(format!("Secret {secret}: {error}")))
    }

    async fn read(&self, kind: &str, plural: &str, name: &str) -> Result<Value> {
        let subject = format!("{kind} {}/{name}", self.namespace);
        match self.client.get(&Path::named(&Resource::core(plural), &self.namespace, name), Detail::Full).await {
            Ok(Some(object)) => Ok(object),
            Ok(None) => Err(Problem::unavailable(format!("{subject} does not exist; create it in that namespace"))),
            Err(error) => Err(Problem::unavailable(format!("{subject}: {error}"))),
        }
    }
}

/// A ConfigMap's keys as files, in order.
pub fn config_map(object: &Value, budget: &mut Budget) -> Result<Content> {
    let name_of = |key: &str| format!("ConfigMap {}/{key}", object["metadata"]["name"].text());
    let mut files = Vec::new();
    for (key, text) in object["data"].fields() {
        budget.spend(text.text().len())?;
        files.push(File { name: name_of(key), bytes: text.text().into() });
    }
    for (key, encoded) in object["binaryData"].fields() {
        let bytes =
            STANDARD.decode(encoded.text()).map_err(|_| Problem::invalid(format!("{}: not base64", name_of(key))))?;
        files.push(match key.strip_suffix(".gz") {
            Some(key) => File {
                name: name_of(key),
                bytes: gunzip(&bytes, budget).map_err(|problem| problem.about(name_of(key) + ".gz"))?,
            },
            None => budget.spend(bytes.len()).map(|()| File { name: name_of(key), bytes })?,
        });
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    let digest = sha256(files.iter().map(|file| &file.bytes[..]));
    Ok(Content { files, digest })
}

/// The bytes under one key of a Secret.
pub fn secret_value(secret: &Value, key: &str) -> Option<Vec<u8>> {
    STANDARD.decode(secret["data"][key].as_str()?).ok()
}

/// An address without the password or signed query that it may hold.
pub fn shown_address(address: &str) -> String {
    let Ok(mut url) = reqwest::Url::parse(address) else { return "the url".into() };
    url.set_query(None);
    let _ = (url.set_username(""), url.set_password(None));
    url.into()
}

fn sha256<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    format!("sha256:{}", hex::encode(parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize()))
}
