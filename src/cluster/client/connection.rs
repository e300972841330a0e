//! Making kube's client from its parts. Its own builder offers no HTTP/2, trusts fewer certificates than kubectl does, and
//! runs a credential plugin three times.

use crate::tls::Trust;
use base64::{Engine, engine::general_purpose::STANDARD};
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::{
        self,
        connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::client::{Body, ConfigExt};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use std::time::Duration;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};
use tower_http::decompression::DecompressionLayer;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that has gone silent is closed before its watches are given up, so that they are opened on a new one.
const PING: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// An idle connection keeps its buffer at the largest size that it has had.
const MAX_BUFFER_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http1,
    /// It falls back to HTTP/1.1 if the server offers nothing else.
    Http2,
}

type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

pub fn open(config: &kube::Config, protocol: Protocol) -> Result<kube::Client, BoxError> {
    let (token, mut for_tls) = (config.auth_layer()?, config.clone());
    // A plugin that has given a token has no certificate to give.
    for_tls.auth_info.exec.take_if(|_| token.is_some());
    let tls = tls_config(&for_tls)?;
    let dialer = dialer(config.proxy_url.as_ref(), &tls)?;
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = &config.tls_server_name {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
    }
    let connector = match protocol {
        Protocol::Http1 => https.enable_http1().wrap_connector(dialer),
        Protocol::Http2 => https.enable_all_versions().wrap_connector(dialer),
    };
    let client = legacy::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(MAX_BUFFER_BYTES)
        .http2_keep_alive_interval(PING)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(token)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(client);
    Ok(kube::Client::new(service, &config.default_namespace))
}

fn tls_config(config: &kube::Config) -> Result<ClientConfig, BoxError> {
    let mut tls = config.rustls_client_config()?;
    // kube reads a pod's own authority again when that changes.
    let is_fixed = config.root_cert_file.is_none() && !config.accept_invalid_certs;
    if let Some(given) = config.root_cert.clone().filter(|_| is_fixed) {
        tls.dangerous().set_certificate_verifier(Trust::only(given.into_iter().map(Into::into).collect())?);
    }
    Ok(tls)
}

fn dialer(proxy: Option<&Uri>, tls: &ClientConfig) -> Result<Dialer, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let Some(proxy) = proxy else {
        return Ok(Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(Into::into)));
    };
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = proxy.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
    let login = login.map(|(login, _)| login.split_once(':').unwrap_or((login, "")));
    let login = login.map(|(user, password)| (decoded(user), decoded(password)));
    if matches!(proxy.scheme_str(), Some("socks5" | "socks5h")) {
        let mut socks = SocksV5::new(proxy.clone(), tcp);
        if let Some((user, password)) = login {
            socks = socks.with_auth(user, password);
        }
        return Ok(Dialer::new(socks.map_response(MaybeHttpsStream::Http).map_err(Into::into)));
    }
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
    let mut tunnel = Tunnel::new(proxy.clone(), to_proxy.wrap_connector(tcp));
    if let Some((user, password)) = login {
        tunnel = tunnel.with_auth(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).try_into()?);
    }
    Ok(Dialer::new(tunnel.map_err(Into::into)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    #[tokio::test]
    async fn a_socks_proxy_gets_its_password_and_the_servers_name() {
        crate::tls::install();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = format!("socks5://u:p%40@{}", listener.local_addr().unwrap()).parse().unwrap();
        let mut config = kube::Config::new("https://a.test".parse().unwrap());
        config.accept_invalid_certs = true;
        let dialed =
            dialer(Some(&proxy), &tls_config(&config).unwrap()).unwrap().oneshot("https://a.test:1".parse().unwrap());
        let serve = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            let exchange: [(&[u8], &[u8]); 3] = [
                (&[5, 1, 2], &[5, 2]),
                (b"\x01\x01u\x02p@", &[1, 0]),
                (b"\x05\x01\x00\x03\x06a.test\x00\x01", &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]),
            ];
            for (expected, answer) in exchange {
                let mut heard = vec![0; expected.len()];
                stream.read_exact(&mut heard).await.unwrap();
                assert_eq!(heard, expected);
                stream.write_all(answer).await.unwrap();
            }
            stream
        };
        assert!(tokio::join!(dialed, serve).0.is_ok());
    }
}
