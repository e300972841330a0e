//! What a plain URL gives: a release file or archive, or the answer of an API.

use super::http::{self, Server};
use crate::{
    api::UrlSource,
    problem::{Problem, Result},
    source::{
        Budget, Fetcher,
        files::archive::{Keep, Packing, Tree},
    },
};
use reqwest::{StatusCode, header::HeaderMap};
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

impl Fetcher {
    /// The answer to a request with one parameter. `secret` names the Secret with the credentials.
    pub async fn ask(
        &self,
        address: &str,
        (key, value): (&str, &str),
        secret: Option<&str>,
    ) -> Result<(StatusCode, Vec<u8>)> {
        let (secret, budget) = (self.login(secret).await?, &mut { Budget::INSTALLATION });
        let server = Server::of_files(address, secret.as_ref(), address.starts_with("http://"), self.options.timeout)?;
        let mut url = server.address().clone();
        url.query_pairs_mut().append_pair(key, value);
        let response = server.ask(url, &HeaderMap::new(), budget).await?;
        Ok((response.status(), http::page(response, budget).await?))
    }
}
