//! The connections to one API server.
//!
//! Over HTTP/1.1, each watch takes a connection of its own, with about 80 KiB of buffers. So members are spoken to in HTTP/2,
//! which kube's own client does not offer. One that is behind a proxy gets kube's client all the same.

use super::{
    error::{Error, ErrorKind},
    layers::{Reply, Streamed},
    retry,
};
use crate::{problem::with_causes, telemetry::metrics::METRICS};
use http::{HeaderValue, Request, Response};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::{Body, ConfigExt};
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

/// An API server allows a connection 100 streams. The others are left to requests and lists.
const WATCHES_PER_CONNECTION: usize = 70;
/// A connection that has gone silent is closed before its watches are given up, so that they are opened on a new one.
const PING: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// Past the API server's own limit of a minute, so that its answer comes first.
const TIMEOUT: Duration = Duration::from_secs(65);
/// A watch is answered at once, whatever it then delivers.
const WATCH_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Transport {
    /// The first also carries the requests. Each open watch holds a clone of its own.
    connections: Mutex<Vec<Arc<kube::Client>>>,
    /// To open more connections with, if they are of HTTP/2.
    multiplexed: Option<Box<kube::Config>>,
    is_member: bool,
}

impl Transport {
    pub fn open(mut config: kube::Config, is_member: bool) -> Result<Self, Error> {
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        let agent = HeaderValue::from_static(concat!("windlass/", env!("CARGO_PKG_VERSION")));
        config.headers.push((http::header::USER_AGENT, agent));
        let multiplexed = (is_member && config.proxy_url.is_none()).then(|| Box::new(config.clone()));
        let first = if multiplexed.is_some() { http2(&config) } else { config.try_into().map_err(BoxError::from) };
        let transport = Self { connections: Mutex::default(), multiplexed, is_member };
        let first = first.map_err(|error| transport.unreachable(with_causes(&*error)))?;
        Ok(Self { connections: Mutex::new(vec![Arc::new(first)]), ..transport })
    }

    pub fn unreachable(&self, why: impl std::fmt::Display) -> Error {
        let kind = if self.is_member { ErrorKind::MemberUnreachable } else { ErrorKind::HomeUnreachable };
        Error::new(kind, format!("cannot reach the API server: {why}"))
    }

    /// Makes one attempt, and reads the whole answer unless that is streamed. A watch keeps its response's extensions
    /// for as long as it is open, since they hold its place on a connection.
    pub async fn send(self: Arc<Self>, request: Request<Body>) -> Reply {
        let (method, streamed) = (request.method().clone(), Streamed::of(&request));
        let exchange = async {
            let place = (streamed == Some(Streamed::Watch)).then(|| self.room_for_watch()).transpose()?;
            let connection = place.as_deref().cloned().unwrap_or_else(|| (*self.connections.lock()[0]).clone());
            let sent = connection.send(request).await;
            let status = sent.as_ref().ok().map(Response::status);
            let status = status.as_ref().map_or("error", |status| status.as_str());
            METRICS.api_requests.with_label_values(&[method.as_str(), status]).inc();
            let (mut head, body) = sent?.into_parts();
            if streamed.is_some() && head.status.is_success() {
                head.extensions.insert(place);
                return Ok(Response::from_parts(head, body));
            }
            let body = body.collect_bytes().await?;
            if !head.status.is_success() {
                let pause = retry::pause(&head.headers, jiff::Timestamp::now());
                head.extensions.insert(Error::of(head.status, pause, &body));
            }
            Ok::<_, BoxError>(Response::from_parts(head, body.into()))
        };
        let limit = if streamed == Some(Streamed::Watch) { WATCH_TIMEOUT } else { TIMEOUT };
        let reply = tokio::time::timeout(limit, exchange).await.map_err(|_| self.unreachable("no answer in time"))?;
        reply.map_err(|error| self.unreachable(with_causes(&*error)))
    }

    fn room_for_watch(&self) -> Result<Arc<kube::Client>, BoxError> {
        let mut open = self.connections.lock();
        match (open.iter().find(|client| Arc::strong_count(client) <= WATCHES_PER_CONNECTION), &self.multiplexed) {
            (None, Some(config)) => Ok(open.push_mut(Arc::new(http2(config)?)).clone()),
            (client, _) => Ok(client.unwrap_or(&open[0]).clone()),
        }
    }
}

/// It falls back to HTTP/1.1 if the server offers nothing else.
fn http2(config: &kube::Config) -> Result<kube::Client, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let mut tls = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
    if let Some(name) = &config.tls_server_name {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
    }
    let client = legacy::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(PING)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .build::<_, Body>(tls.enable_all_versions().wrap_connector(tcp));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(client);
    Ok(kube::Client::new(service, &config.default_namespace))
}
