//! The connections to one API server.
//!
//! Over HTTP/1.1, each watch takes a connection of its own, with about 80 KiB of buffers. So members are spoken to in HTTP/2.

use super::{
    connection::{self, Protocol},
    error::{Error, ErrorKind},
    layers::{Reply, Streamed},
    retry,
};
use crate::{problem::with_causes, telemetry::metrics::METRICS};
use http::{HeaderValue, Request, Response, header::AUTHORIZATION};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use std::{sync::Arc, time::Duration};
use tower::BoxError;

/// An API server allows a connection 100 streams. The others are left to requests and lists.
const WATCHES_PER_CONNECTION: usize = 70;
/// How often a request is sent again that the server has turned away unread.
const RESENDS: usize = 5;
/// Past the API server's own limit of a minute, so that its answer comes first.
const TIMEOUT: Duration = Duration::from_secs(65);
/// A watch is answered at once, whatever it then delivers.
const WATCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FAILURE_BYTES: usize = 1 << 20;

pub struct Transport {
    /// The first also carries the requests. Each open watch holds a clone of its own.
    connections: Mutex<Vec<Arc<kube::Client>>>,
    /// Only a member has this, to open more connections with.
    member: Option<Box<kube::Config>>,
    /// A member's token is renewed while its connections and watches stay.
    authorization: Mutex<Option<HeaderValue>>,
}

impl Transport {
    pub fn open(mut config: kube::Config, is_member: bool) -> Result<Self, Error> {
        let agent = HeaderValue::from_static(concat!("windlass/", env!("CARGO_PKG_VERSION")));
        config.headers.push((http::header::USER_AGENT, agent));
        let token = config.auth_info.token.take_if(|_| is_member);
        let first = connection::open(&config, if is_member { Protocol::Http2 } else { Protocol::Http1 });
        let transport = Self {
            connections: Mutex::default(),
            member: is_member.then(|| Box::new(config)),
            authorization: Mutex::default(),
        };
        transport.use_token(token.as_ref())?;
        let first = first.map_err(|error| transport.unreachable(with_causes(&*error)))?;
        Ok(Self { connections: Mutex::new(vec![Arc::new(first)]), ..transport })
    }

    pub fn use_token(&self, token: Option<&SecretString>) -> Result<(), Error> {
        let header = token.map(|token| HeaderValue::try_from(format!("Bearer {}", token.expose_secret())));
        let mut header = header.transpose().map_err(Error::invalid)?;
        header.iter_mut().for_each(|header| header.set_sensitive(true));
        *self.authorization.lock() = header;
        Ok(())
    }

    pub fn unreachable(&self, why: impl std::fmt::Display) -> Error {
        let kind = if self.member.is_some() { ErrorKind::MemberUnreachable } else { ErrorKind::HomeUnreachable };
        Error::new(kind, format!("cannot reach the API server: {why}"))
    }

    /// Makes one attempt, and reads the whole answer unless that is streamed. A watch keeps its response's extensions
    /// for as long as it is open, since they hold its place on a connection.
    pub async fn send(self: Arc<Self>, mut request: Request<Body>) -> Reply {
        request.headers_mut().extend(self.authorization.lock().clone().map(|header| (AUTHORIZATION, header)));
        let (method, streamed) = (request.method().clone(), Streamed::of(&request));
        let exchange = async {
            let place = (streamed == Some(Streamed::Watch)).then(|| self.room_for_watch()).transpose()?;
            let connection = place.as_deref().cloned().unwrap_or_else(|| (*self.connections.lock()[0]).clone());
            let sent = deliver(&connection, request).await;
            let status = sent.as_ref().ok().map(Response::status);
            let status = status.as_ref().map_or("error", |status| status.as_str());
            METRICS.api_requests.with_label_values(&[method.as_str(), status]).inc();
            let (mut head, body) = sent?.into_parts();
            if streamed.is_some() && head.status.is_success() {
                head.extensions.insert(place);
                return Ok(Response::from_parts(head, body));
            }
            // Through the service proxy, any server can send this.
            let most = if streamed.is_some() { MAX_FAILURE_BYTES } else { usize::MAX };
            let body = Limited::new(body, most).collect().await?.to_bytes();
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

    /// The cheapest sign of life. It waits for nothing on this side.
    pub async fn ask_version(self: Arc<Self>) -> Reply {
        self.send(Request::get("/version").body(Body::empty()).map_err(Error::invalid)?).await
    }

    fn room_for_watch(&self) -> Result<Arc<kube::Client>, BoxError> {
        let mut open = self.connections.lock();
        match (open.iter().find(|client| Arc::strong_count(client) <= WATCHES_PER_CONNECTION), &self.member) {
            (None, Some(config)) => Ok(open.push_mut(Arc::new(connection::open(config, Protocol::Http2)?)).clone()),
            (client, _) => Ok(client.unwrap_or(&open[0]).clone()),
        }
    }
}

/// A server that closes an HTTP/2 connection names the requests that it has not read. Even a write among those is safe to repeat.
async fn deliver(connection: &kube::Client, request: Request<Body>) -> kube::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let (body, mut resends) = (body.collect_bytes().await?, 0..RESENDS);
    loop {
        match connection.send(Request::from_parts(head.clone(), body.clone().into())).await {
            Err(error) if was_not_read(&error) && resends.next().is_some() => {}
            sent => return sent,
        }
    }
}

fn was_not_read(error: &(dyn std::error::Error + 'static)) -> bool {
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    causes.find_map(|cause| cause.downcast_ref::<h2::Error>()).is_some_and(|error| {
        error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustls::pki_types::PrivateKeyDer;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    /// Answers the first request of each connection with one of these frames.
    async fn serve(listener: TcpListener, acceptor: tokio_rustls::TlsAcceptor, frames: Vec<&[u8]>) {
        const SETTINGS: &[u8] = &[0, 0, 0, 4, 0, 0, 0, 0, 0];
        let mut open = Vec::new();
        for frame in frames {
            let mut stream = acceptor.accept(listener.accept().await.unwrap().0).await.unwrap();
            stream.read_exact(&mut [0; 24]).await.unwrap();
            stream.write_all(SETTINGS).await.unwrap();
            let mut head = [0; 9];
            while head[3] != 1 {
                stream.read_exact(&mut head).await.unwrap();
                stream.read_exact(&mut vec![0; u16::from_be_bytes([head[1], head[2]]).into()]).await.unwrap();
            }
            stream.write_all(frame).await.unwrap();
            open.push(stream);
        }
        std::future::pending().await
    }

    #[tokio::test]
    async fn a_write_is_sent_again_if_a_goaway_says_that_it_was_not_read() {
        const GOAWAY: &[u8] = &[0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        const STATUS_200: &[u8] = &[0, 0, 1, 1, 5, 0, 0, 0, 1, 0x88];
        const INTERNAL_ERROR: &[u8] = &[0, 0, 4, 3, 0, 0, 0, 0, 1, 0, 0, 0, 2];
        crate::tls::install();
        for (frames, arrives) in [(vec![GOAWAY, GOAWAY, STATUS_200], true), (vec![INTERNAL_ERROR, STATUS_200], false)] {
            let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
            let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
            let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
            let tls =
                rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
            let mut tls = tls.with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key).unwrap();
            tls.alpn_protocols = vec![b"h2".into()];
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let mut config = kube::Config::new(format!("https://{}", listener.local_addr().unwrap()).parse().unwrap());
            config.root_cert = Some(vec![made.cert.der().to_vec()]);
            tokio::spawn(serve(listener, Arc::new(tls).into(), frames));
            let request = Request::post("/").body(b"{}".to_vec().into()).unwrap();
            let reply = Arc::new(Transport::open(config, true).unwrap()).send(request).await;
            assert_eq!(reply.is_ok(), arrives, "{:?}", reply.err());
        }
    }
}
