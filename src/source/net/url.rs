//! A release file or archive over HTTP.

use super::http::Server;
use crate::{
    api::UrlSource,
    problem::{Problem, Result},
    source::{
        Budget,
        files::archive::{Keep, Packing, Tree},
    },
};
use serde_json::Value;
use std::time::Duration;

/// The files, and the digest of the download.
pub async fn fetch(
    source: &UrlSource,
    secret: Option<&Value>,
    timeout: Duration,
    keep: Keep,
    budget: &mut Budget,
) -> Result<(Tree, String)> {
    let server = Server::of_files(&source.address, secret, source.sha256.is_some(), timeout)?;
    let name = server.address().path().rsplit('/').next().unwrap_or_default().to_owned();
    if name.ends_with(".zip") {
        return Err(Problem::invalid("zip archives are not read; Git hosts offer the same as .tar.gz"));
    }
    let (bytes, digest) = server.download(server.address().clone(), budget).await?;
    if let Some(expected) = source.sha256.as_ref().filter(|expected| !digest.ends_with(&expected.to_lowercase())) {
        return Err(Problem::unavailable(format!("its digest is {digest}, but the spec expects sha256:{expected}")));
    }
    // The APIs of Git hosts give an archive no name, as in `/tarball/v1.4.0`.
    let packing = match Packing::by_name(&name) {
        Packing::Plain if source.path.is_some() => Packing::TarGzip,
        packing => packing,
    };
    Ok((Tree::new(keep).with(name, bytes, packing, budget).await?, digest))
}

/// An address without the password or signed query that it may hold.
pub fn shown_address(address: &str) -> String {
    let Ok(mut url) = reqwest::Url::parse(address) else { return "the url".into() };
    url.set_query(None);
    let _ = (url.set_username(""), url.set_password(None));
    url.into()
}
