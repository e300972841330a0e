//! Fetching what specs name: release files, charts, values, catalogs and members' kubeconfigs.

mod budget;
mod copied;
pub mod copies;
mod downloads;
mod fetcher;
mod files;
mod helm;
mod kustomize;
mod net;
mod oci;
mod origin;
mod signature;

pub use budget::Budget;
pub use downloads::Downloads;
pub use fetcher::{Fetcher, Options};
pub use files::{
    archive::{gunzip, unpack_all},
    content::{Content, Fetched, no_object},
};
pub use helm::listing::{Listing, Repository};
pub use kustomize::{NAMES as KUSTOMIZATIONS, build_folder, build_objects};
pub use net::http::shown_address;
pub use net::{
    login::{narrowed, secret_value},
    mirror::{Mirror, Mirrors},
};
pub use origin::Origin;

use crate::{
    api::{HelmSource, OciSource, Verify},
    manifest::{Json, text::files::File},
    memory::CONTENT,
    problem::{Problem, Result, some_of},
};
use files::{
    archive::{Keep, Tree},
    config_map,
    pick::{self, Picked},
};
use helm::chart::ChartFetch;
use net::url;
use oci::registry::Registry;
use signature::Keys;
use std::{collections::BTreeSet, sync::Arc};

impl Fetcher {
    /// Fetches the sources of one installation. Dropping the future stops that and frees its memory.
    pub async fn fetch(&self, origins: &[Origin]) -> Result<Fetched> {
        self.fetch_within(origins, Keep::All, Budget::INSTALLATION).await
    }

    pub async fn fetch_catalog(&self, origin: Origin) -> Result<Fetched> {
        self.fetch_within(&[origin], Keep::Catalog, Budget::CATALOG).await
    }

    async fn fetch_within(&self, origins: &[Origin], keep: Keep, budget: Budget) -> Result<Fetched> {
        let (mut budget, mut done) = (budget.paid_by(CONTENT.empty()), Vec::new());
        while let Some(origin) = origins.get(done.len()) {
            match self.content(origin, keep, &mut budget).await {
                Ok(content) => done.push(content),
                Err(problem) => {
                    // The budget gives its memory back before it waits for more.
                    done.clear();
                    budget = budget.renewed().await.ok_or(problem)?;
                }
            }
        }
        let (contents, digests) = done.into_iter().unzip();
        Ok(Fetched { contents, digests, share: budget.into_share() })
    }

    /// One source and its digest, from a copy if there is one.
    async fn content(&self, origin: &Origin, keep: Keep, budget: &mut Budget) -> Result<(Content, String)> {
        let key = copies::key_of(origin);
        let copied = match self.copied(&key, budget).await? {
            None => self.own_copy(&key, budget).await?,
            of_fleet => of_fleet,
        };
        let ((files, digest), is_copy) = match copied {
            Some(copied) => (copied, true),
            None => (self.download(origin, keep, budget).await?, false),
        };
        let name = origin.to_string();
        let content = budget.unpack(|_| Content::new(name, files)).await?;
        Ok((Content { is_chart: origin.chart().is_some(), is_copy, ..content }, digest))
    }

    /// From an earlier try, a mirror, or where the spec says.
    async fn download(&self, origin: &Origin, keep: Keep, budget: &mut Budget) -> Result<(Vec<File>, String)> {
        if let Some(downloads) = &self.downloads
            && let Some(known) = downloads.get(origin, budget)?
        {
            return Ok(known);
        }
        let mirrored = self.options.mirrors.redirect(origin).map_err(|problem| problem.about(origin))?;
        let fetched = self.files(origin, mirrored.as_ref(), keep, budget).await;
        let (files, digest) = fetched.map_err(|problem| match (origin, mirrored) {
            (Origin::ConfigMap(_) | Origin::Secret(_), _) => problem,
            (_, Some(mirrored)) => problem.about(format_args!("{origin}, mirrored as {mirrored}")),
            (_, None) => problem.about(origin),
        })?;
        self.downloads.iter().for_each(|downloads| downloads.offer(origin, &files, &digest));
        Ok((files, digest))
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
            Origin::Secret(name) => config_map::unpack(self.read("Secret", name).await?, budget).await,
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
                let secret = self.login(source.secret.as_deref()).await?;
                let keys = self.keys(source.verify.as_deref()).await?;
                let wanted = ChartFetch { source, name: &origin.chart().unwrap_or(source).chart, keys, fetcher: self };
                let (bytes, digest) = wanted.fetch(secret.as_ref(), pinned.as_deref(), budget).await?;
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

    /// The versions of one chart, for a caller that asks once.
    pub async fn versions(&self, source: &HelmSource) -> Result<Arc<[Box<str>]>> {
        let listing = self.list(&self.repository(source)?, &[source.chart.clone()].into(), &Listing::default()).await?;
        Ok(listing.charts[&source.chart].clone())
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

    /// The bytes under one key of a ConfigMap or a Secret.
    pub async fn value(&self, kind: &str, name: &str, key: &str) -> Result<Vec<u8>> {
        let copied = self.copied(&copies::key_of_value(kind, name, key), &mut { Budget::INSTALLATION }).await?;
        if let Some(file) = copied.and_then(|(mut files, _)| files.pop()) {
            return Ok(file.bytes);
        }
        let object = self.read(kind, name).await?;
        value_in(&object, key).ok_or_else(|| {
            let keys =
                ["data", "stringData", "binaryData"].iter().flat_map(|map| object[*map].fields()).map(|(key, _)| key);
            Problem::unavailable(format!("{kind} {name} has no key {key:?}; its keys are: {}", some_of(keys, 10, ", ")))
        })
    }
}

/// The bytes under one key of a ConfigMap or a Secret.
pub fn value_in(object: &serde_json::Value, key: &str) -> Option<Vec<u8>> {
    if object["kind"] == "Secret" { secret_value(object, key) } else { config_map::value(object, key) }
}
