//! The process's cryptography for TLS.

use rustls::{
    SignatureAlgorithm, SignatureScheme,
    crypto::{CryptoProvider, KeyProvider},
    pki_types::PrivateKeyDer,
    sign::{Signer, SigningKey},
};
use std::sync::Arc;

/// rustls panics unless it is told which provider to use.
pub fn install() {
    let _ = CryptoProvider { key_provider: &OpaqueKeys, ..ring() }.install_default();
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
        Ok(Arc::new(OpaqueKey(ring().key_provider.load_private_key(key)?)))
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
