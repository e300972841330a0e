//! A chart's archive, from a Helm repository or a registry.

use super::{
    index::{self, IndexEntry},
    listing::Repository,
};
use crate::{
    api::{HelmSource, OciSource},
    manifest::{Json, text::json_text},
    problem::{Problem, Result, clip},
    source::{
        Budget, Fetcher,
        net::{
            http::shown_address,
            http::{self, Download, Hash, Server},
            login,
        },
        oci::{self, registry::Registry},
        signature::{self, Keys},
    },
    version,
};
use reqwest::{StatusCode, Url, header::HeaderMap};
use serde_json::Value;

/// The second is from before Helm 3.7.
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const PROVENANCE_LAYER: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";

/// One version of a chart.
pub struct ChartFetch<'w> {
    pub source: &'w HelmSource,
    /// The chart's name in the spec, which a mirror may have changed in `source`.
    pub name: &'w str,
    pub keys: Option<Keys>,
    pub fetcher: &'w Fetcher,
}

impl ChartFetch<'_> {
    /// `pinned` is the digest that a registry's tag was resolved to before.
    pub async fn fetch(&self, secret: Option<&Value>, pinned: Option<&str>, budget: &mut Budget) -> Result<Download> {
        let (repository, timeout) = (Repository::of(self.source), self.fetcher.options.timeout);
        let version = &self.source.version;
        match repository.artifact(&as_tag(version)) {
            Some(artifact) => self.pull(Registry::new(&artifact, secret, timeout)?, version, pinned, budget).await,
            None => self.look_up(&repository.server(secret, timeout)?, secret, budget).await,
        }
    }

    async fn pull(
        &self,
        mut registry: Registry,
        version: &str,
        pinned: Option<&str>,
        budget: &mut Budget,
    ) -> Result<Download> {
        let digest = registry.digest(pinned, budget).await?;
        let oci::Manifest { config, layers, .. } = oci::decode(&registry.manifest(&digest, budget).await?)?;
        let layer = |types: &[&str]| layers.iter().find(|layer| types.contains(&layer.media_type.as_str()));
        let archive = layer(&CHART_LAYERS).ok_or_else(|| {
            Problem::invalid("this artifact is not a Helm chart; for release files, use an `oci` source")
        })?;
        if let Some(keys) = self.keys.as_ref().filter(|keys| !keys.is_pgp()) {
            keys.check_artifact(&mut registry, &digest, budget).await?;
            self.check_identity(&registry.small_blob(&config.unwrap_or_default().digest, budget).await?)?;
        }
        let bytes = keep(registry.layer(&archive.digest, budget).await?, budget)?;
        if let Some(keys) = self.keys.as_ref().filter(|keys| keys.is_pgp()) {
            let provenance = match layer(&[PROVENANCE_LAYER]) {
                Some(layer) => Some(registry.small_blob(&layer.digest, budget).await?),
                None => None,
            };
            self.verify(keys, version, &bytes, provenance).await?;
        }
        Ok((bytes, digest))
    }

    /// cosign does not sign tags, so one could be moved to another chart or version that is signed too.
    fn check_identity(&self, config: &[u8]) -> Result<()> {
        let config = json_text::parse(&String::from_utf8_lossy(config))?;
        let (name, signed) = (config["name"].text(), config["version"].text());
        if name.eq_ignore_ascii_case(self.name) && version::names(&self.source.version, signed) {
            return Ok(());
        }
        Err(signature::refusal(format!("its tag points at the signed chart {} {}", clip(name, 253), clip(signed, 128))))
    }

    /// Fetches the chart from where the repository's index lists it.
    async fn look_up(&self, server: &Server, secret: Option<&Value>, budget: &mut Budget) -> Result<Download> {
        let (HelmSource { chart, version, .. }, address) = (self.source, index::address(server));
        let find = async { index::find(server.get(address.clone(), budget).await?, chart, version, budget).await };
        let release = find.await.map_err(|problem| problem.about("index.yaml"))?;
        let listed = release.urls.iter().flatten().next().and_then(|listed| address.join(listed).ok());
        let url = listed.ok_or_else(|| Problem::unavailable("index.yaml has no address for it"))?;
        if url.scheme() != "oci" {
            return self.download(server, url, &release, budget).await;
        }
        let (shown, registry) =
            (shown_address(url.as_str()), self.registry_at(&url, &release.version, server, secret).await?);
        let pulled = self.pull(registry, &release.version, None, budget).await;
        let (bytes, of_manifest) = pulled.map_err(|problem| problem.about(&shown))?;
        let digest = Hash::sha256().of(&bytes);
        // Publishers list either.
        check_listed(&release, &shown, &digest)
            .or_else(|problem| check_listed(&release, &shown, &of_manifest).or(Err(problem)))?;
        Ok((bytes, digest))
    }

    /// For a chart that the index lists in a registry. The repository's own login goes to no other host.
    async fn registry_at(&self, url: &Url, version: &str, server: &Server, secret: Option<&Value>) -> Result<Registry> {
        let (host, options) = (http::host_of(url), &self.fetcher.options);
        let tag = if url.path().contains(':') { String::new() } else { format!(":{version}") };
        let reference = as_tag(&format!("{host}{}{tag}", url.path()));
        // A repository without TLS must have `plainHTTP`, which then says nothing about other hosts.
        let is_plain = server.address().scheme() == "http";
        let plain_http = self.source.plain_http && (!is_plain || url.host_str() == server.address().host_str());
        let artifact = OciSource { reference, plain_http, ..OciSource::default() };
        if let Some(mirrored) = options.mirrors.artifact(&artifact)? {
            return self.fetcher.registry(&mirrored).await;
        }
        let is_own = host == http::host_of(server.address()) && plain_http == is_plain;
        let secret = if is_own { secret.cloned() } else { secret.and_then(login::for_other_servers) };
        Registry::new(&artifact, secret.as_ref(), options.timeout)
    }

    async fn download(
        &self,
        server: &Server,
        mut url: Url,
        release: &IndexEntry,
        budget: &mut Budget,
    ) -> Result<Download> {
        let mirror = if server.is_at(&url) { None } else { self.mirror_of(&url).await? };
        if let Some(mirror) = &mirror {
            url = mirror.address().clone();
        }
        // As with Helm, a signed query holds for all of a repository's files.
        if server.is_at(&url) && url.query().is_none() {
            url.set_query(server.address().query());
        }
        let (server, shown) = (mirror.as_ref().unwrap_or(server), shown_address(url.as_str()));
        let (bytes, digest) = server.download(url.clone(), budget).await.map_err(|problem| problem.about(&shown))?;
        check_listed(release, &shown, &digest)?;
        let bytes = keep(bytes, budget)?;
        if let Some(keys) = &self.keys {
            self.verify(keys, &release.version, &bytes, provenance(server, url, budget).await?).await?;
        }
        Ok((bytes, digest))
    }

    /// For an archive that the index lists on another host.
    async fn mirror_of(&self, url: &Url) -> Result<Option<Server>> {
        let options = &self.fetcher.options;
        let Some(address) = options.mirrors.file(url)? else { return Ok(None) };
        let secret = self.fetcher.login(options.mirrors.secret.as_deref()).await?;
        Server::of_files(address.as_str(), secret.as_ref(), address.scheme() == "http", options.timeout).map(Some)
    }

    /// `signed` is the chart's provenance file, if it has one.
    async fn verify(&self, keys: &Keys, version: &str, archive: &[u8], signed: Option<Vec<u8>>) -> Result<()> {
        let packaged_as = format!("{}-{version}.tgz", self.name);
        keys.check_chart(&packaged_as, archive, signed.as_deref(), self.fetcher.options.render_timeout).await
    }
}

/// A tag cannot have a plus sign, so Helm pushes it as an underscore.
fn as_tag(version: &str) -> String {
    version.replace('+', "_")
}

fn check_listed(release: &IndexEntry, shown: &str, digest: &str) -> Result<()> {
    let listed = release.digest.as_deref().unwrap_or_default().trim_start_matches("sha256:").to_lowercase();
    if listed.is_empty() || digest == format!("sha256:{listed}") {
        return Ok(());
    }
    let listed = clip(&listed, 100);
    Err(Problem::unavailable(format!("{shown} has the digest {digest}, but index.yaml lists sha256:{listed}")))
}

fn keep(archive: Vec<u8>, budget: &mut Budget) -> Result<Vec<u8>> {
    budget.hold_download(0)?;
    budget.spend(archive.len()).map(|()| archive)
}

async fn provenance(server: &Server, mut archive: Url, budget: &mut Budget) -> Result<Option<Vec<u8>>> {
    archive.set_path(&format!("{}.prov", archive.path()));
    let response = server.ask(archive, &HeaderMap::new(), budget).await?;
    // Buckets say "forbidden" for a file that they lack.
    if [StatusCode::NOT_FOUND, StatusCode::FORBIDDEN].contains(&response.status()) {
        return Ok(None);
    }
    http::metadata(response.error_for_status().map_err(http::failed)?, budget).await.map(Some)
}
