//! The process's cryptography for TLS.

mod p521;
mod trust;

pub use trust::Trust;

use rustls::{
    ClientConfig, SignatureAlgorithm, SignatureScheme,
    crypto::{CryptoProvider, KeyProvider},
    pki_types::{CertificateDer, PrivateKeyDer},
    sign::{Signer, SigningKey},
};
use std::sync::{Arc, LazyLock};

/// A client's certificate with its chain, and its key.
pub type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let signature_verification_algorithms = p521::add_to(ring().signature_verification_algorithms);
    Arc::new(CryptoProvider { key_provider: &OpaqueKeys, signature_verification_algorithms, ..ring() })
});

/// rustls panics unless it is told which provider to use.
pub fn install() {
    let _ = CryptoProvider::clone(&PROVIDER).install_default();
}

pub fn client_config(trust: Arc<Trust>, identity: Option<Identity>) -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(trust);
    match identity {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key),
        None => Ok(builder.with_no_client_auth()),
    }
}

/// A key that shows its public half.
pub fn signing_key(key: PrivateKeyDer<'static>) -> Option<Arc<dyn SigningKey>> {
    ring().key_provider.load_private_key(key).ok()
}

#[expect(deprecated, reason = "ring is kube's default provider, and builds with a C compiler alone")]
fn ring() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Loads keys that do not show their public half, so that rustls passes a client certificate on unread.
///
/// It would parse the certificate only to compare the two, and it cannot parse X.509 version 1, which MicroK8s issues.
/// The server makes the same comparison.
#[derive(Debug)]
struct OpaqueKeys;

#[derive(Debug)]
struct OpaqueKey(Arc<dyn SigningKey>);

impl KeyProvider for OpaqueKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(OpaqueKey(p521::key(&key).map_or_else(|| ring().key_provider.load_private_key(key), Ok)?)))
    }
}

impl SigningKey for OpaqueKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
