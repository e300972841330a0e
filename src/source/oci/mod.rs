//! Flux and ORAS artifacts, Helm charts, and OLM's bundle and catalog images.

pub mod registry;
mod stream;

use self::registry::Registry;
use super::{
    Budget,
    files::archive::{Keep, Packing, Tree},
};
use crate::{
    manifest::text::files::is_manifest,
    problem::{Problem, Result, clip},
};
use oci_client::{
    client::current_platform_resolver,
    manifest::{ImageIndexEntry, OciDescriptor},
};
use serde::Deserialize;

/// An image's manifest, or an index of manifests.
#[derive(Deserialize)]
pub struct Manifest {
    pub config: Option<OciDescriptor>,
    #[serde(default)]
    pub layers: Vec<OciDescriptor>,
    pub manifests: Option<Vec<ImageIndexEntry>>,
}

/// The one label that is read from an image's configuration. All else is skipped unparsed.
#[derive(Default, Deserialize)]
struct ImageConfig {
    config: ContainerConfig,
}

#[derive(Default, Deserialize)]
struct ContainerConfig {
    #[serde(rename = "Labels")]
    labels: Labels,
}

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "operators.operatorframework.io.index.configs.v1")]
    catalog_root: String,
}

/// A layer that may hold manifests.
struct Layer {
    digest: String,
    name: String,
    packing: Packing,
}

pub async fn fetch(registry: &mut Registry, digest: &str, keep: Keep, budget: &mut Budget) -> Result<Tree> {
    let (config, layers) = describe(registry, digest, keep, budget).await?;
    let mut tree = Tree::new(keep);
    if let Some(config) = config {
        let config: ImageConfig =
            serde_json::from_slice(&registry.small_blob(&config, budget).await?).unwrap_or_default();
        tree.root = config.config.labels.catalog_root.trim_matches('/').to_owned();
    }
    if keep == Keep::Catalog {
        // A fetch that had to wait for this halfway would start again.
        budget.take_large_tier()?;
    }
    for Layer { digest, name, packing } in layers {
        tree = if is_streamed(keep, packing) {
            stream::extract(tree, registry.open_layer(&digest, budget).await?, digest, packing, budget).await?
        } else {
            tree.with(name, registry.layer(&digest, budget).await?, packing, budget).await?
        };
    }
    // opm puts a catalog there, so anything else in an image without the label is its base system.
    let is_config = |name: &String| name.starts_with("configs/");
    if keep == Keep::Catalog && tree.root.is_empty() && tree.files.keys().any(is_config) {
        tree.files.retain(|name, _| is_config(name));
    }
    Ok(tree)
}

fn is_streamed(keep: Keep, packing: Packing) -> bool {
    keep == Keep::Catalog && packing.is_archive()
}

/// The digest of the configuration, if the artifact is an image, and the layers.
async fn describe(
    registry: &mut Registry,
    digest: &str,
    keep: Keep,
    budget: &mut Budget,
) -> Result<(Option<String>, Vec<Layer>)> {
    let mut manifest = decode(&registry.manifest(digest, budget).await?)?;
    if let Some(entries) = manifest.manifests {
        // The manifests are the same on every platform.
        let chosen = current_platform_resolver(&entries).or_else(|| Some(entries.first()?.digest.clone()));
        let chosen = chosen.ok_or_else(|| Problem::unavailable("its index lists no image"))?;
        drop((entries, manifest.config, manifest.layers));
        manifest = decode(&registry.manifest(&chosen, budget).await?)?;
    }
    let config = manifest.config.ok_or_else(|| Problem::unavailable("its manifest is not that of an image"))?;
    let mut layers = Vec::new();
    for layer in &manifest.layers {
        if let Some((name, packing)) = packing_of(layer)? {
            let size = usize::try_from(layer.size).unwrap_or(usize::MAX);
            if is_streamed(keep, packing) { stream::check_size(size) } else { budget.check_download(size) }?;
            budget.spend(size_of::<Layer>() + layer.digest.len() + name.len())?;
            layers.push(Layer { digest: layer.digest.clone(), name: name.into(), packing });
        }
    }
    Ok((config.media_type.contains("image").then_some(config.digest), layers))
}

pub fn decode(bytes: &[u8]) -> Result<Manifest> {
    let invalid = |error: serde_json::Error| format!("its manifest is not valid: {}", clip(&error.to_string(), 200));
    serde_json::from_slice(bytes).map_err(|error| Problem::unavailable(invalid(error)))
}

/// `None` for a layer that holds no manifests, such as a README.
fn packing_of(layer: &OciDescriptor) -> Result<Option<(&str, Packing)>> {
    let annotation = |name: &str| layer.annotations.as_ref()?.get(name).map(String::as_str);
    // ORAS labels every file a tar layer, and marks the folders that really are.
    let is_folder = annotation("io.deis.oras.content.unpack").is_some();
    if let Some(title) = annotation("org.opencontainers.image.title").filter(|_| !is_folder) {
        let packing = Packing::by_name(title);
        return Ok((packing != Packing::Plain || is_manifest(title)).then_some((title, packing)));
    }
    match layer.media_type.as_str() {
        media if media.contains("helm.chart") => Err(Problem::invalid("this is a Helm chart; use a `helm` source")),
        media if media.ends_with("gzip") => Ok(Some(("", Packing::TarGzip))),
        media if media.ends_with("zstd") => Ok(Some(("", Packing::TarZstd))),
        media if media.ends_with("tar") => Ok(Some(("", Packing::Tar))),
        media if media.ends_with("yaml") => Ok(Some((&layer.digest, Packing::Plain))),
        media => Err(Problem::invalid(format!("layers of type {media} are not supported"))),
    }
}
