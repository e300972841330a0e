//! The pull side of the OCI distribution API.
//!
//! oci-client has one too, but it reads manifests, tokens and errors whole, so a registry could fill the memory.

mod lists;
mod token;

use crate::{
    api::OciSource,
    problem::{Problem, Result, clip},
    source::{
        Budget,
        net::{
            http::{self, Hash, Server, check_digest, metadata},
            login::{Authorization, Credentials},
        },
    },
};
use oci_client::{Reference, manifest};
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{self, HeaderMap, HeaderValue},
};
use serde_json::Value;
use std::time::Duration;

const MANIFEST_TYPES: [&str; 4] = [
    manifest::IMAGE_MANIFEST_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    manifest::OCI_IMAGE_MEDIA_TYPE,
    manifest::OCI_IMAGE_INDEX_MEDIA_TYPE,
];

/// A client for one artifact. None is shared, so credentials reach no other registry.
pub struct Registry {
    /// Its address is that of the repository.
    server: Server,
    reference: Reference,
    /// What the registry last asked for.
    pub authorization: Authorization,
}

impl Registry {
    pub fn new(source: &OciSource, secret: Option<&Value>, timeout: Duration) -> Result<Self> {
        let malformed = |error: &dyn std::fmt::Display| Problem::invalid(format!("not an OCI reference: {error}"));
        let reference = source.reference.trim_start_matches("oci://").parse::<Reference>();
        let reference = reference.map_err(|error| malformed(&error))?;
        let scheme = if source.plain_http { "http" } else { "https" };
        let base = format!("{scheme}://{}/v2/{}/", reference.resolve_registry(), reference.repository());
        let base = Url::parse(&base).map_err(|error| malformed(&error))?;
        let credentials = Credentials::read(secret, reference.registry(), reference.repository())?;
        let server = Server::new(base, credentials, true, timeout)?;
        Ok(Self { server, reference, authorization: Authorization::None })
    }

    /// The digest that the reference names, or that its tag points at, unless that was `pinned` before.
    pub async fn digest(&mut self, pinned: Option<&str>, budget: &mut Budget) -> Result<String> {
        if let Some(digest) = pinned.or(self.reference.digest()) {
            return Ok(digest.into());
        }
        let path = format!("manifests/{}", self.reference.tag().unwrap_or("latest"));
        // A HEAD does not count towards Docker Hub's rate limit. If it fails, the GET tells why.
        let head = self.request(Method::HEAD, self.address(&path), HeaderMap::new(), budget).await?;
        if head.status() == StatusCode::TOO_MANY_REQUESTS {
            return Err(Problem::unavailable(format!("the registry answered {} for {path}", head.status())));
        }
        let named = head.headers().get("docker-content-digest").and_then(|value| value.to_str().ok());
        if let Some(digest) = named.filter(|digest| head.status().is_success() && is_digest(digest)) {
            return Ok(digest.into());
        }
        Ok(Hash::sha256().of(&metadata(self.get(&path, budget).await?, budget).await?))
    }

    pub async fn manifest(&mut self, digest: &str, budget: &mut Budget) -> Result<Vec<u8>> {
        self.verified_metadata("manifests", digest, budget).await
    }

    pub async fn small_blob(&mut self, digest: &str, budget: &mut Budget) -> Result<Vec<u8>> {
        self.verified_metadata("blobs", digest, budget).await
    }

    /// By digest alone: a descriptor's `urls` would send the request elsewhere.
    pub async fn layer(&mut self, digest: &str, budget: &mut Budget) -> Result<Vec<u8>> {
        let response = self.get(&path("blobs", digest)?, budget).await?;
        let (bytes, sent) = http::download(response, Hash::like(digest), budget).await?;
        check_digest(&sent, digest).map(|()| bytes)
    }

    /// A layer whose body is unread and unverified. Gigabytes may take ten times as long as anything else.
    pub async fn open_layer(&mut self, digest: &str, budget: &mut Budget) -> Result<Response> {
        let usual = self.server.patience;
        self.server.patience = usual * 10;
        let response = self.get(&path("blobs", digest)?, budget).await;
        self.server.patience = usual;
        response
    }

    async fn verified_metadata(&mut self, folder: &str, digest: &str, budget: &mut Budget) -> Result<Vec<u8>> {
        let bytes = metadata(self.get(&path(folder, digest)?, budget).await?, budget).await?;
        check_digest(&Hash::like(digest).of(&bytes), digest).map(|()| bytes)
    }

    async fn get(&mut self, path: &str, budget: &mut Budget) -> Result<Response> {
        let response = self.request(Method::GET, self.address(path), HeaderMap::new(), budget).await?;
        success(response, path, budget).await
    }

    fn address(&self, path: &str) -> Url {
        let mut address = self.server.address().clone();
        address.set_path(&format!("{}{path}", address.path()));
        address
    }

    /// Logs in if the registry asks for that, as it also does when a token has expired.
    async fn request(
        &mut self,
        method: Method,
        address: Url,
        mut headers: HeaderMap,
        budget: &mut Budget,
    ) -> Result<Response> {
        headers.extend(HeaderValue::from_str(&MANIFEST_TYPES.join(", ")).map(|types| (header::ACCEPT, types)));
        let is_own = self.server.is_at(&address);
        let known = if is_own { &self.authorization } else { &Authorization::None };
        let mut response = self.server.send(method.clone(), address.clone(), &headers, known, budget).await?;
        // A server that a redirect led to must not choose where the credentials go.
        if response.status() == StatusCode::UNAUTHORIZED && is_own && self.server.is_at(response.url()) {
            self.authorization = self.log_in(&response, budget).await?;
            response = self.server.send(method, address, &headers, &self.authorization, budget).await?;
        }
        if response.status() == StatusCode::UNAUTHORIZED { Err(self.refused()) } else { Ok(response) }
    }

    fn refused(&self) -> Problem {
        self.server.login.refusal(self.reference.registry())
    }
}

async fn success(response: Response, path: &str, budget: &mut Budget) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let why = clip(String::from_utf8_lossy(&metadata(response, budget).await?).trim(), 300);
    Err(Problem::unavailable(format!("the registry answered {status} for {path}: {why}")))
}

fn is_digest(text: &str) -> bool {
    let hash = text.strip_prefix("sha256:").or(text.strip_prefix("sha512:"));
    hash.is_some_and(|hash| matches!(hash.len(), 64 | 128) && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// A digest comes from the registry, and must not lead out of its folder.
fn path(folder: &str, digest: &str) -> Result<String> {
    let unknown = || Problem::unavailable(format!("{} is not a SHA-256 or SHA-512 digest", clip(digest, 200)));
    is_digest(digest).then(|| format!("{folder}/{digest}")).ok_or_else(unknown)
}

#[cfg(test)]
mod tests;
