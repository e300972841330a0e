//! cosign's signatures by a key pair, in its old format and as Sigstore bundles.

use crate::{
    manifest::{Json, text::json_text},
    problem::Result,
    source::{
        Budget,
        oci::{self, registry::Registry},
    },
};
use base64::{Engine, engine::general_purpose::STANDARD};
use oci_client::manifest::OciDescriptor;
use rustls::{crypto::CryptoProvider, pki_types::SubjectPublicKeyInfoDer};
use serde_json::Value;
use webpki::RawPublicKeyEntity;

const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const IN_TOTO: &str = "application/vnd.in-toto+json";
/// A statement with any other predicate attests something about the artifact, and does not approve it.
const SIGNS: &str = "https://sigstore.dev/cosign/sign/v1";
/// Of signatures, and of the manifests that may hold them.
const MOST: usize = 100;

/// From the worst to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signing {
    Unsigned,
    OtherKey,
    OtherContent,
    Signed,
}

pub type PublicKey = SubjectPublicKeyInfoDer<'static>;

pub async fn check(keys: &[PublicKey], registry: &mut Registry, digest: &str, budget: &mut Budget) -> Result<Signing> {
    let mut search = SignatureSearch { keys, digest, best: Signing::Unsigned, left: MOST };
    if let Some(manifest) = registry.tagged(&format!("{}.sig", digest.replace(':', "-")), budget).await? {
        search.look_at(&manifest, registry, budget).await?;
    }
    if search.best != Signing::Signed {
        // The type that an index gives a referrer is often wrong, so each is read.
        for referrer in registry.referrers(digest, MOST, budget).await? {
            if search.best != Signing::Signed {
                search.look_at(&registry.manifest(&referrer, budget).await?, registry, budget).await?;
            }
        }
    }
    Ok(search.best)
}

struct SignatureSearch<'s> {
    keys: &'s [PublicKey],
    digest: &'s str,
    best: Signing,
    left: usize,
}

impl SignatureSearch<'_> {
    async fn look_at(&mut self, manifest: &[u8], registry: &mut Registry, budget: &mut Budget) -> Result<()> {
        for OciDescriptor { digest, media_type, annotations, .. } in oci::decode(manifest)?.layers {
            let signature = annotations.as_ref().and_then(|annotations| annotations.get(SIGNATURE));
            let is_signature = signature.is_some() || media_type.starts_with(BUNDLE);
            if self.best == Signing::Signed || self.left == 0 || !is_signature {
                continue;
            }
            self.left -= 1;
            let blob = registry.small_blob(&digest, budget).await?;
            let found =
                signature.map_or_else(|| self.judge_bundle(&blob), |signature| self.judge_payload(&blob, signature));
            self.best = self.best.max(found);
        }
        Ok(())
    }

    fn judge_payload(&self, payload: &[u8], signature: &str) -> Signing {
        if !self.verifies(payload, signature) {
            return Signing::OtherKey;
        }
        let is_this = parse(payload)["critical"]["image"]["docker-manifest-digest"] == self.digest;
        if is_this { Signing::Signed } else { Signing::OtherContent }
    }

    fn judge_bundle(&self, bundle: &[u8]) -> Signing {
        let envelope = &parse(bundle)["dsseEnvelope"];
        let payload = STANDARD.decode(envelope["payload"].text()).unwrap_or_default();
        let statement = parse(&payload);
        if envelope["payloadType"] != IN_TOTO || statement["predicateType"] != SIGNS {
            return Signing::Unsigned;
        }
        let signed = [format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len()).as_bytes(), &payload].concat();
        // A bundle has exactly one signature.
        if !self.verifies(&signed, envelope["signatures"][0]["sig"].text()) {
            return Signing::OtherKey;
        }
        let (algorithm, hash) = self.digest.split_once(':').unwrap_or_default();
        let is_this = statement["subject"].items().iter().any(|subject| subject["digest"][algorithm] == hash);
        if is_this { Signing::Signed } else { Signing::OtherContent }
    }

    /// An algorithm that does not fit the key's type fails at once.
    fn verifies(&self, message: &[u8], signature: &str) -> bool {
        let algorithms =
            CryptoProvider::get_default().map_or(&[][..], |provider| provider.signature_verification_algorithms.all);
        let signature = STANDARD.decode(signature).unwrap_or_default();
        let mut keys = self.keys.iter().filter_map(|key| RawPublicKeyEntity::try_from(key).ok());
        keys.any(|key| algorithms.iter().any(|algorithm| key.verify_signature(*algorithm, message, &signature).is_ok()))
    }
}

fn parse(bytes: &[u8]) -> Value {
    json_text::parse(&String::from_utf8_lossy(bytes)).unwrap_or_default()
}
