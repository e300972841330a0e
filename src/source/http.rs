//! Requests to servers that a spec names, which may be hostile. No body is read without a limit.

use super::Budget;
use crate::problem::{Problem, Result, with_causes};
use reqwest::{ClientBuilder, RequestBuilder, Response};
use sha2::Digest;
use std::time::Duration;

/// `timeout` is how long a server may stay silent.
pub fn client(timeout: Duration) -> ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("windlass/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(timeout)
        .read_timeout(timeout)
        .timeout(timeout * 20)
}

/// Leaves out the address, which may hold a password.
pub fn failed(error: reqwest::Error) -> Problem {
    Problem::unavailable(with_causes(&error.without_url()))
}

pub async fn send(request: RequestBuilder, budget: &mut Budget) -> Result<Response> {
    budget.wait_for(request.send()).await?.map_err(failed)
}

/// Reads a file or layer, showing each chunk to `inspect` as it arrives.
pub async fn download(
    mut response: Response,
    budget: &mut Budget,
    mut inspect: impl FnMut(&[u8]) -> Result<()>,
) -> Result<Vec<u8>> {
    let announced = response.content_length().map_or(0, |length| usize::try_from(length).unwrap_or(usize::MAX));
    budget.check_download(announced)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = budget.wait_for(response.chunk()).await?.map_err(failed)? {
        inspect(&chunk)?;
        budget.receive(&mut bytes, &chunk)?;
    }
    bytes.shrink_to_fit();
    Ok(bytes)
}

/// A running hash of a download.
pub enum Hash {
    Sha256(sha2::Sha256),
    Sha512(sha2::Sha512),
}

impl Hash {
    pub fn sha256() -> Self {
        Self::Sha256(Digest::new())
    }

    /// One that can be compared with `digest`.
    pub fn like(digest: &str) -> Self {
        if digest.starts_with("sha512:") { Self::Sha512(Digest::new()) } else { Self::sha256() }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha256(hash) => hash.update(bytes),
            Self::Sha512(hash) => hash.update(bytes),
        }
    }

    /// The algorithm, a colon, and the hash in hexadecimal.
    pub fn finish(self) -> String {
        match self {
            Self::Sha256(hash) => format!("sha256:{}", hex::encode(hash.finalize())),
            Self::Sha512(hash) => format!("sha512:{}", hex::encode(hash.finalize())),
        }
    }
}
