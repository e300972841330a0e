//! Keys on the curve P-521, which Go's TLS takes and ring lacks.

use p521::{
    SecretKey,
    ecdsa::{
        Signature, VerifyingKey,
        signature::{Signer as _, hazmat::PrehashVerifier},
    },
    pkcs8::DecodePrivateKey,
};
use rustls::{
    SignatureAlgorithm, SignatureScheme,
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, alg_id},
    sign::{Signer, SigningKey},
};
use sha2::{Digest, Sha256, Sha384, Sha512};
use std::sync::Arc;

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

/// `None` for any other kind of key.
pub fn key(der: &PrivateKeyDer) -> Option<Arc<dyn SigningKey>> {
    let secret = match der {
        PrivateKeyDer::Sec1(der) => SecretKey::from_sec1_der(der.secret_sec1_der()).ok()?,
        other => SecretKey::from_pkcs8_der(other.secret_der()).ok()?,
    };
    Some(Arc::new(Key(secret.into())))
}

#[derive(Clone, Debug)]
struct Key(p521::ecdsa::SigningKey);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&SCHEME).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: Signature =
            self.0.try_sign(message).map_err(|error| rustls::Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().into())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}

/// A signature's algorithm, and its hash.
#[derive(Debug)]
struct Verification(AlgorithmIdentifier, fn(&[u8]) -> Vec<u8>);

/// A handshake uses the first. A certificate may be signed with any.
static VERIFICATIONS: [&dyn SignatureVerificationAlgorithm; 3] = [
    &Verification(alg_id::ECDSA_SHA512, |message| Sha512::digest(message).to_vec()),
    &Verification(alg_id::ECDSA_SHA384, |message| Sha384::digest(message).to_vec()),
    &Verification(alg_id::ECDSA_SHA256, |message| Sha256::digest(message).to_vec()),
];

/// What it returns is never freed.
pub fn add_to(others: WebPkiSupportedAlgorithms) -> WebPkiSupportedAlgorithms {
    WebPkiSupportedAlgorithms {
        all: [others.all, &VERIFICATIONS].concat().leak(),
        mapping: [others.mapping, &[(SCHEME, &VERIFICATIONS[..1])]].concat().leak(),
    }
}

impl SignatureVerificationAlgorithm for Verification {
    fn verify_signature(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let check = || {
            VerifyingKey::from_sec1_bytes(public_key)?
                .verify_prehash(&self.1(message), &Signature::from_der(signature)?)
        };
        check().map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handshakes_signature_is_accepted_for_its_own_message_alone() {
        let key = Key(SecretKey::from_slice(&[1; 66]).unwrap().into());
        let (public, signature) = (key.0.verifying_key().to_sec1_bytes(), key.sign(b"hello").unwrap());
        let verify = |message| VERIFICATIONS[0].verify_signature(&public, message, &signature).is_ok();
        assert!(verify(b"hello") && !verify(b"other"));
    }
}
