//! HTTP servers on loopback: release files, webhooks, and the fronts of a registry and an API server.

use super::*;
use axum::{Router, body::Bytes, serve::Listener};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use std::{net::SocketAddr, sync::Arc};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::task::AbortOnDropHandle;

/// A certificate and its key, in PEM.
pub type Identity = (String, String);

/// The identity of every server at 127.0.0.1.
pub static IDENTITY: LazyLock<Identity> = LazyLock::new(|| identity("127.0.0.1"));

pub fn identity(name: &str) -> Identity {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
}

/// Serves until it is dropped, which also ends its open connections.
pub struct Server {
    pub address: SocketAddr,
    runtime: Option<tokio::runtime::Runtime>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

impl Server {
    pub fn start(routes: Router, identity: Option<&Identity>) -> Self {
        Self::at("127.0.0.1:0", routes, identity)
    }

    pub fn at(address: &str, routes: Router, identity: Option<&Identity>) -> Self {
        Self::open(address, routes, identity, WebPkiClientVerifier::no_client_auth())
    }

    /// Serves only whoever shows this client certificate.
    pub fn for_client(routes: Router, client: &Identity) -> Self {
        LazyLock::force(&RUNTIME);
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(client.0.as_bytes()).unwrap()).unwrap();
        Self::open(
            "127.0.0.1:0",
            routes,
            Some(&IDENTITY),
            WebPkiClientVerifier::builder_with_provider(
                roots.into(),
                rustls::crypto::CryptoProvider::get_default().unwrap().clone(),
            )
            .build()
            .unwrap(),
        )
    }

    fn open(address: &str, routes: Router, identity: Option<&Identity>, clients: Arc<dyn ClientCertVerifier>) -> Self {
        LazyLock::force(&RUNTIME);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind(address)).unwrap();
        let (address, routes) =
            (listener.local_addr().unwrap(), routes.layer(axum::extract::DefaultBodyLimit::disable()));
        let task = match identity {
            Some((certificate, key)) => {
                let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
                let config = rustls::ServerConfig::builder_with_provider(
                    rustls::crypto::CryptoProvider::get_default().unwrap().clone(),
                )
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_client_cert_verifier(clients)
                .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap());
                runtime.spawn(axum::serve(Tls(listener, Arc::new(config.unwrap()).into()), routes).into_future())
            }
            None => runtime.spawn(
                axum::serve(
                    axum::serve::ListenerExt::tap_io(listener, |stream| stream.set_nodelay(true).unwrap()),
                    routes,
                )
                .into_future(),
            ),
        };
        Self { address, runtime: Some(runtime), _task: AbortOnDropHandle::new(task) }
    }

    /// Serves one file at any path.
    pub fn file(content: impl Into<Bytes>, identity: Option<&Identity>) -> Self {
        let content = content.into();
        Self::start(Router::new().fallback(move || async move { content }), identity)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.runtime.take());
    }
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.0).await;
            stream.set_nodelay(true).unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

/// A webhook that answers each admission or conversion request with what `respond` makes of it.
pub fn reviewer(respond: impl Fn(&Value) -> Value + Clone + Send + Sync + 'static) -> Router {
    Router::new().fallback(move |body: Bytes| async move {
        let review: Value = serde_json::from_slice(&body).unwrap();
        let response = with(respond(&review["request"]), json!({"uid": review["request"]["uid"]}));
        (
            [("content-type", "application/json")],
            json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).to_string(),
        )
    })
}

/// Verifies a server's certificate as a client does that trusts `bundle`. Both are in PEM.
pub fn verify(certificate: &str, bundle: &[u8], name: &str) -> Result<(), String> {
    use rustls::{
        client::danger::ServerCertVerifier,
        pki_types::{CertificateDer, UnixTime, pem::PemObject},
    };
    std::sync::LazyLock::force(&RUNTIME);
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).map(Result::unwrap));
    let verifier = rustls::client::WebPkiServerVerifier::builder_with_provider(
        roots.into(),
        rustls::crypto::CryptoProvider::get_default().unwrap().clone(),
    )
    .build()
    .map_err(|error| error.to_string())?;
    let (own, name) = (CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap(), name.try_into().unwrap());
    verifier.verify_server_cert(&own, &[], &name, &[], UnixTime::now()).map(drop).map_err(|error| error.to_string())
}
