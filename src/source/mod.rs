//! Fetching what specs name: release files, charts, values, catalogs and members' kubeconfigs.

mod budget;
pub mod copies;
mod files;
mod helm;
mod kustomize;
mod net;
mod oci;
mod origin;
mod signature;

pub use budget::Budget;
pub use files::{
    archive::{gunzip, unpack_all},
    content::{Content, Fetched, no_object},
};
pub use helm::listing::{Listing, Repository};
pub use kustomize::build_folder;
pub use net::{
    login::secret_value,
    mirror::{Mirror, Mirrors},
};
pub use origin::Origin;

use crate::{
    api::{HelmSource, OciSource, Reason, ReleaseRef, SecretKey, Verify},
    cluster::{Client, Detail, Path, kubeconfig},
    manifest::{Json, Resource, files::File},
    memory::CONTENT,
    problem::{Problem, Result, some_of},
    program,
};
use files::{
    archive::{Keep, Tree},
    config_map,
    pick::{self, Picked},
};
use helm::chart::ChartFetch;
use net::url;
use oci::registry::Registry;
use serde_json::Value;
use signature::Keys;
use std::{collections::BTreeSet, sync::Arc, time::Duration};
use tokio::sync::OnceCell;

#[derive(Clone, Debug)]
pub struct Options {
    /// How long a server may stay silent.
    pub timeout: Duration,
    /// How long `helm` or `kustomize` may take.
    pub render_timeout: Duration,
    pub mirrors: Mirrors,
}

impl Default for Options {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), render_timeout: program::TIMEOUT, mirrors: Mirrors::default() }
    }
}

/// Fetches on behalf of Windlass, whose namespace alone holds the ConfigMaps and Secrets that specs name.
#[derive(Clone)]
pub struct Fetcher {
    /// `None` for a command that works without a cluster.
    client: Option<Client>,
    namespace: String,
    pub options: Arc<Options>,
    /// ConfigMaps and Secrets from a command's files, which stand in for those in the cluster.
    local: Arc<[Value]>,
    /// The source's Secret, if this fetcher is for one source.
    login: Option<OnceCell<Value>>,
    /// A fleet's copies, which stand in for the sources and values that they were made of.
    release: Option<Arc<ReleaseRef>>,
}

impl Fetcher {
    pub fn new(client: Client, namespace: String, options: Options) -> Self {
        Self { client: Some(client), namespace, ..Self::offline(&[], options) }
    }

    /// One that knows only the ConfigMaps and Secrets among `objects`.
    pub fn offline(objects: &[Value], options: Options) -> Self {
        Self {
            client: None,
            namespace: String::new(),
            options: options.into(),
            local: objects.into(),
            login: None,
            release: None,
        }
    }

    pub fn has_local(&self, kind: &str, name: &str) -> bool {
        self.local.iter().any(|object| object["kind"] == kind && object["metadata"]["name"] == name)
    }

    pub fn with_local(&self, objects: &[Value]) -> Self {
        Self { local: objects.into(), ..self.clone() }
    }

    /// One that reads a source's Secret only once, so that polling its server asks nothing of the API server.
    pub fn for_one_source(&self) -> Self {
        Self { login: Some(OnceCell::new()), ..self.clone() }
    }

    /// Fetches the sources of one installation. Dropping the future stops that and frees its memory.
    pub async fn fetch(&self, origins: &[Origin]) -> Result<Fetched> {
        self.fetch_within(origins, Keep::All, Budget::INSTALLATION.paid_by(CONTENT.empty())).await
    }

    pub async fn fetch_catalog(&self, origin: Origin) -> Result<Fetched> {
        self.fetch_within(&[origin], Keep::Catalog, Budget::CATALOG.paid_by(CONTENT.empty())).await
    }

    async fn fetch_within(&self, origins: &[Origin], keep: Keep, mut budget: Budget) -> Result<Fetched> {
        loop {
            match self.contents(origins, keep, &mut budget).await {
                Ok((contents, digests)) => return Ok(Fetched { contents, digests, share: budget.into_share() }),
                Err(problem) => budget = budget.renewed().await.ok_or(problem)?,
            }
        }
    }

    async fn contents(
        &self,
        origins: &[Origin],
        keep: Keep,
        budget: &mut Budget,
    ) -> Result<(Vec<Content>, Vec<String>)> {
        let (mut contents, mut digests) = (Vec::new(), Vec::new());
        for origin in origins {
            let (files, digest) = match self.copied(&copies::key_of(origin), budget).await? {
                Some(copied) => copied,
                None => self.mirrored_files(origin, keep, budget).await?,
            };
            let name = origin.to_string();
            let mut content = budget.unpack(|_| Content::new(name, files)).await?;
            content.is_chart = matches!(origin, Origin::Chart { .. });
            contents.push(content);
            digests.push(digest);
        }
        Ok((contents, digests))
    }

    /// The files of one source, and its digest.
    async fn mirrored_files(&self, origin: &Origin, keep: Keep, budget: &mut Budget) -> Result<(Vec<File>, String)> {
        let mirrored = self.options.mirrors.redirect(origin).map_err(|problem| problem.about(origin))?;
        let fetched = self.files(origin, mirrored.as_ref(), keep, budget).await;
        fetched.map_err(|problem| match (origin, mirrored) {
            (Origin::ConfigMap(_), _) => problem,
            (_, Some(mirrored)) => problem.about(format_args!("{origin}, mirrored as {mirrored}")),
            (_, None) => problem.about(origin),
        })
    }

    async fn files(
        &self,
        origin: &Origin,
        mirrored: Option<&Origin>,
        keep: Keep,
        budget: &mut Budget,
    ) -> Result<(Vec<File>, String)> {
        match mirrored.unwrap_or(origin) {
            Origin::ConfigMap(name) => config_map::unpack(self.read("ConfigMap", name).await?, budget).await,
            Origin::Url(source) => {
                let secret = self.login(source.secret.as_deref()).await?;
                let (tree, digest) = url::fetch(source, secret.as_ref(), self.options.timeout, keep, budget).await?;
                Ok((self.pick(tree, source.path.clone(), budget).await?, digest))
            }
            Origin::Oci { source, pinned } => {
                let (keys, mut registry) = (self.keys(source.verify.as_deref()).await?, self.registry(source).await?);
                let digest = registry.digest(pinned.as_deref(), budget).await?;
                if let Some(keys) = keys {
                    keys.check_tagged(&mut registry, &digest, budget).await?;
                }
                let tree = oci::fetch(&mut registry, &digest, keep, budget).await?;
                Ok((self.pick(tree, source.path.clone(), budget).await?, digest))
            }
            Origin::Chart { source, pinned } => {
                let (secret, keys) =
                    (self.login(source.secret.as_deref()).await?, self.keys(source.verify.as_deref()).await?);
                let name = &origin.chart().unwrap_or(source).chart;
                let wanted = ChartFetch { source, name, secret: secret.as_ref(), keys: keys.as_ref(), fetcher: self };
                let (bytes, digest) = wanted.fetch(pinned.as_deref(), budget).await?;
                Ok((vec![File { name: source.chart.clone(), bytes }], digest))
            }
        }
    }

    async fn pick(&self, tree: Tree, path: Option<String>, budget: &mut Budget) -> Result<Vec<File>> {
        match budget.unpack(move |_| pick::pick(tree, path.as_deref())).await? {
            Picked::Files(files) => Ok(files),
            Picked::Kustomization(project) => Ok(vec![project.build(self.options.render_timeout, budget).await?]),
        }
    }

    /// Where a chart's versions are listed.
    pub fn repository(&self, source: &HelmSource) -> Result<Repository> {
        Ok(Repository::of(self.options.mirrors.chart(source)?.as_ref().unwrap_or(source)))
    }

    /// The versions of some charts. `known` comes back if it has them all, and the server says that nothing has changed.
    pub async fn list(&self, repository: &Repository, charts: &BTreeSet<String>, known: &Listing) -> Result<Listing> {
        let mut budget = Budget::INSTALLATION.paid_by(CONTENT.empty());
        loop {
            let secret = self.login(repository.secret.as_deref()).await?;
            match repository.list(charts, known, secret.as_ref(), self.options.timeout, &mut budget).await {
                Err(problem) => budget = budget.renewed().await.ok_or_else(|| problem.about(repository))?,
                listing => return listing,
            }
        }
    }

    pub async fn oci_digest(&self, source: &OciSource) -> Result<String> {
        let resolve = async { self.mirrored_registry(source).await?.digest(None, &mut { Budget::CATALOG }).await };
        resolve.await.map_err(|problem| problem.about(&source.reference))
    }

    /// Checks the signature of content that has been fetched before, if the source asks for one.
    pub async fn verify(&self, source: &OciSource, digest: &str) -> Result<()> {
        let Some(keys) = self.keys(source.verify.as_deref()).await? else { return Ok(()) };
        keys.check_artifact(&mut self.mirrored_registry(source).await?, digest, &mut { Budget::CATALOG }).await
    }

    async fn keys(&self, verify: Option<&Verify>) -> Result<Option<Keys>> {
        let Some(verify) = verify else { return Ok(None) };
        let (kind, place) =
            verify.place().ok_or_else(|| Problem::invalid("verify.key names no configMap or secret"))?;
        let bytes = self.value(kind, &place.name, &place.key).await?;
        Keys::read(format!("{kind} {}/{}", place.name, place.key), &bytes).map(Some)
    }

    async fn mirrored_registry(&self, source: &OciSource) -> Result<Registry> {
        self.registry(self.options.mirrors.artifact(source)?.as_ref().unwrap_or(source)).await
    }

    async fn registry(&self, source: &OciSource) -> Result<Registry> {
        Registry::new(source, self.login(source.secret.as_deref()).await?.as_ref(), self.options.timeout)
    }

    async fn login(&self, name: Option<&str>) -> Result<Option<Value>> {
        let Some(name) = name else { return Ok(None) };
        let unkept = OnceCell::new();
        let secret = self.login.as_ref().unwrap_or(&unkept).get_or_try_init(|| self.read("Secret", name));
        Ok(Some(secret.await?.clone()))
    }

    /// The bytes under one key of a ConfigMap or a Secret.
    pub async fn value(&self, kind: &str, name: &str, key: &str) -> Result<Vec<u8>> {
        let copied = self.copied(&copies::key_of_value(kind, name, key), &mut { Budget::INSTALLATION }).await?;
        if let Some(file) = copied.and_then(|(mut files, _)| files.pop()) {
            return Ok(file.bytes);
        }
        let object = self.read(kind, name).await?;
        let value = if kind == "Secret" { secret_value(&object, key) } else { config_map::value(&object, key) };
        value.ok_or_else(|| {
            let keys =
                ["data", "stringData", "binaryData"].iter().flat_map(|map| object[*map].fields()).map(|(key, _)| key);
            Problem::unavailable(format!("{kind} {name} has no key {key:?}; its keys are: {}", some_of(keys, 10, ", ")))
        })
    }

    pub async fn kubeconfig(&self, named: &SecretKey) -> Result<kube::Config> {
        let (secret, key) = (&named.name, named.key());
        let invalid = |message: String| Problem::new(Reason::InvalidKubeconfig, message);
        let there = Self { namespace: named.namespace.clone().unwrap_or(self.namespace.clone()), ..self.clone() };
        let bytes = secret_value(&there.read("Secret", secret).await?, key)
            .ok_or_else(|| invalid(format!("Secret {secret} has no key {key:?}")))?;
        kubeconfig::load(&bytes).map_err(|error| invalid(format!("Secret {secret}: {error}")))
    }

    async fn read(&self, kind: &str, name: &str) -> Result<Value> {
        if let Some(local) =
            self.local.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
        {
            return Ok(local.clone());
        }
        let missing = || Problem::invalid(format!("{kind} {name} is not in the input; add its file with -f"));
        let (client, subject) =
            (self.client.as_ref().ok_or_else(missing)?, format!("{kind} {}/{name}", self.namespace));
        match client
            .get(
                &Path::named(&Resource::core(&format!("{}s", kind.to_lowercase())), &self.namespace, name),
                Detail::Full,
            )
            .await
        {
            Ok(Some(object)) => Ok(object),
            Ok(None) => Err(Problem::unavailable(format!("{subject} does not exist; create it in that namespace"))),
            Err(error) => Err(Problem::unavailable(format!("{subject}: {error}"))),
        }
    }
}
