//! Requests to servers that a spec names, which may be hostile. No body is read without a limit.

use super::{
    login::{Authorization, Credentials},
    throttle::Throttle,
};
use crate::{
    problem::{Problem, Result, with_causes},
    proxy,
    source::Budget,
    tls,
};
use jiff::Timestamp;
use reqwest::{
    Client, Method, Proxy, RequestBuilder, Response, StatusCode, Url,
    header::{self, HeaderMap},
    redirect::Policy,
};
use serde_json::Value;
use sha2::{Sha256, Sha512, digest::DynDigest};
use std::time::Duration;

const MAX_REDIRECTS: usize = 10;
const MAX_METADATA_BYTES: usize = 1 << 20;
/// The same as Helm's.
const MAX_PAGE_BYTES: usize = 4 << 20;
/// The pauses before a request is repeated that a busy server has turned away.
const PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_millis(500), Duration::from_secs(1)];
/// A fetch sleeps through a `Retry-After` up to this long. For a longer one it fails, so that status can say so.
const LONGEST_SLEEP: Duration = Duration::from_secs(15);

/// A file's bytes, and their digest.
pub type Download = (Vec<u8>, String);

/// A client for one server. Redirects are followed here, because reqwest would show a client certificate to any host.
pub struct Server {
    address: Url,
    /// Whether a request may go, or be redirected, to an address without HTTPS.
    plain_http: bool,
    /// What the source's `secret` holds.
    pub login: Authorization,
    /// How long one request may take in all.
    pub patience: Duration,
    client: Client,
    /// The same without the client certificate, for other hosts.
    anonymous: Client,
}

impl Server {
    /// `timeout` is how long a server may stay silent.
    pub fn new(address: Url, credentials: Credentials, plain_http: bool, timeout: Duration) -> Result<Self> {
        let Credentials { authorization: login, authorities, identity } = credentials;
        let unusable = |error: rustls::Error| Problem::unavailable(format!("cannot set up TLS: {error}"));
        let trust = tls::Trust::system_and(authorities).map_err(unusable)?;
        let build = |identity| {
            Client::builder()
                .user_agent(concat!("windlass/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(timeout)
                .read_timeout(timeout)
                .redirect(Policy::none())
                .proxy(Proxy::custom(proxy::for_address))
                .tls_backend_preconfigured(tls::client_config(trust.clone(), identity).map_err(unusable)?)
                .build()
                .map_err(failed)
        };
        let anonymous = build(None)?;
        let client = if identity.is_some() { build(identity)? } else { anonymous.clone() };
        Ok(Self { address, plain_http, login, patience: timeout * 20, client, anonymous })
    }

    /// A server of files, with the credentials that `secret` has for it.
    pub fn of_files(address: &str, secret: Option<&Value>, plain_http: bool, timeout: Duration) -> Result<Self> {
        let address = Url::parse(address).map_err(|error| Problem::invalid(format!("not a valid address: {error}")))?;
        let credentials = Credentials::read(secret, &host_of(&address), address.path())?;
        Self::new(address, credentials, plain_http, timeout)
    }

    pub fn address(&self) -> &Url {
        &self.address
    }

    pub fn is_at(&self, url: &Url) -> bool {
        url.origin() == self.address.origin()
    }

    /// Asks for a file, with the credentials if it is on this server. Any answer but a success is an error.
    pub async fn get(&self, url: Url, budget: &mut Budget) -> Result<Response> {
        self.ask(url, &HeaderMap::new(), budget).await?.error_for_status().map_err(failed)
    }

    /// A whole file, with its SHA-256 digest.
    pub async fn download(&self, url: Url, budget: &mut Budget) -> Result<Download> {
        download(self.get(url, budget).await?, Hash::sha256(), budget).await
    }

    /// As `get`, but only a refusal of the credentials is an error.
    pub async fn ask(&self, url: Url, headers: &HeaderMap, budget: &mut Budget) -> Result<Response> {
        let login = if self.is_at(&url) { &self.login } else { &Authorization::None };
        let response = self.send(Method::GET, url, headers, login, budget).await?;
        match response.status() {
            StatusCode::UNAUTHORIZED if self.is_at(response.url()) => Err(login.refusal(&host_of(&self.address))),
            StatusCode::UNAUTHORIZED => Err(Problem::unavailable(format!(
                "{} wants credentials, which are sent to {} alone",
                host_of(response.url()),
                host_of(&self.address)
            ))),
            _ => Ok(response),
        }
    }

    /// `authorization` goes to the host of `url`, and to no other that it redirects to.
    pub async fn send(
        &self,
        method: Method,
        mut url: Url,
        headers: &HeaderMap,
        authorization: &Authorization,
        budget: &mut Budget,
    ) -> Result<Response> {
        let origin = url.origin();
        for _ in 0..=MAX_REDIRECTS {
            if !self.plain_http && url.scheme() != "https" {
                return Err(Problem::unavailable(format!("it leads to {} without HTTPS", host_of(&url))));
            }
            let client = if self.is_at(&url) { &self.client } else { &self.anonymous };
            let signature = if url.origin() == origin { authorization } else { &Authorization::None };
            let request = || {
                signature
                    .sign(client.request(method.clone(), url.clone()).headers(headers.clone()).timeout(self.patience))
            };
            let response = self.send_patiently(&url, request, budget).await?;
            let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
            match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Problem::unavailable(format!("more than {MAX_REDIRECTS} redirects, the limit")))
    }

    /// Repeats a request that a busy server turns away, and never comes earlier than the server has asked.
    async fn send_patiently(
        &self,
        url: &Url,
        request: impl Fn() -> RequestBuilder,
        budget: &mut Budget,
    ) -> Result<Response> {
        let (throttle, mut pauses) = (Throttle::of(url, &self.login), PAUSES.into_iter());
        loop {
            while let Some(until) = throttle.paused_until() {
                let left = until.duration_since(Timestamp::now()).unsigned_abs();
                if left > LONGEST_SLEEP {
                    return Err(Problem::unavailable(format!(
                        "{} is busy, and asks for a pause until {until:.0}",
                        host_of(url)
                    )));
                }
                budget.wait_for(tokio::time::sleep(left)).await?;
            }
            let response = budget.wait_for(request().send()).await?.map_err(failed)?;
            match throttle.note(&response).then(|| pauses.next()).flatten() {
                Some(pause) => budget.wait_for(tokio::time::sleep(pause)).await?,
                None => return Ok(response),
            }
        }
    }
}

pub fn host_of(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}{port}", url.host_str().unwrap_or_default())
}

/// Leaves out the address, which may hold a password.
pub fn failed(error: reqwest::Error) -> Problem {
    Problem::unavailable(with_causes(&error.without_url()))
}

/// Reads a file or layer.
pub async fn download(response: Response, mut hash: Hash, budget: &mut Budget) -> Result<Download> {
    let bytes = read(response, usize::MAX, |chunk| hash.update(chunk), budget).await?;
    Ok((bytes, hash.finish()))
}

/// Reads an answer that is no content, such as a manifest, a token or a signature.
pub async fn metadata(response: Response, budget: &mut Budget) -> Result<Vec<u8>> {
    read(response, MAX_METADATA_BYTES, |_| {}, budget).await
}

/// Reads one page of a list.
pub async fn page(response: Response, budget: &mut Budget) -> Result<Vec<u8>> {
    read(response, MAX_PAGE_BYTES, |_| {}, budget).await
}

async fn read(mut response: Response, most: usize, mut see: impl FnMut(&[u8]), budget: &mut Budget) -> Result<Vec<u8>> {
    let announced = response.content_length().map_or(0, |length| usize::try_from(length).unwrap_or(usize::MAX));
    budget.check_download(announced)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = budget.wait_for(response.chunk()).await?.map_err(failed)? {
        if bytes.len() + chunk.len() > most {
            let excess = format!("more than {} MiB, the limit for an answer that is not a layer", most >> 20);
            return Err(Problem::invalid(excess));
        }
        see(&chunk);
        budget.receive(&mut bytes, &chunk)?;
    }
    bytes.shrink_to_fit();
    Ok(bytes)
}

/// The headers with which the same request is answered with 304 for as long as nothing changes.
pub fn conditions(response: &Response) -> HeaderMap {
    let pairs = [(header::ETAG, header::IF_NONE_MATCH), (header::LAST_MODIFIED, header::IF_MODIFIED_SINCE)];
    // A header of the answer would keep its whole buffer alive.
    let copy = |name| header::HeaderValue::from_bytes(response.headers().get(name)?.as_bytes()).ok();
    pairs.into_iter().find_map(|(given, condition)| Some((condition, copy(given)?))).into_iter().collect()
}

/// A running hash of a download.
pub struct Hash {
    algorithm: &'static str,
    state: Box<dyn DynDigest + Send>,
}

impl Hash {
    pub fn sha256() -> Self {
        Self { algorithm: "sha256", state: Box::new(Sha256::default()) }
    }

    /// One that can be compared with `digest`.
    pub fn like(digest: &str) -> Self {
        let sha512 = || Self { algorithm: "sha512", state: Box::new(Sha512::default()) };
        if digest.starts_with("sha512:") { sha512() } else { Self::sha256() }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.state.update(bytes);
    }

    pub fn of(mut self, bytes: &[u8]) -> String {
        self.update(bytes);
        self.finish()
    }

    /// The algorithm, a colon, and the hash in hexadecimal.
    pub fn finish(self) -> String {
        format!("{}:{}", self.algorithm, hex::encode(self.state.finalize()))
    }
}

pub fn check_digest(sent: &str, expected: &str) -> Result<()> {
    if sent != expected {
        return Err(Problem::unavailable(format!("the registry sent {sent} when asked for {expected}")));
    }
    Ok(())
}

/// An address without the password or signed query that it may hold.
pub fn shown_address(address: &str) -> String {
    let Ok(mut url) = reqwest::Url::parse(address) else { return "the url".into() };
    url.set_query(None);
    let _ = (url.set_username(""), url.set_password(None));
    url.into()
}
