//! Reading certificates, and issuing them anew for the keys that they have.

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, DnValue, Error, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyIdMethod, KeyUsagePurpose, PublicKeyData, SignatureAlgorithm, SigningKey,
};
use rustls::{
    SignatureScheme,
    pki_types::{PrivateKeyDer, pem::PemObject},
    sign::Signer,
};
use std::{collections::BTreeSet, net::IpAddr};
use time::{Duration, OffsetDateTime};
use x509_parser::{
    certificate::X509Certificate,
    extensions::{GeneralName, ParsedExtension},
    pem::Pem,
    x509::X509Name,
};

/// What Windlass goes by in the first certificate of a text.
pub struct Certificate {
    pub subject: String,
    pub issuer: String,
    pub names: BTreeSet<String>,
    pub is_authority: bool,
    /// In seconds.
    pub life: i64,
    pub expires: i64,
    public_key_info: Vec<u8>,
    public_key: Vec<u8>,
    key_id: Option<Vec<u8>>,
}

fn with_first<T>(pem: &str, look: impl FnOnce(&X509Certificate) -> T) -> Option<T> {
    let block = pem
        .trim_start()
        .starts_with("-----BEGIN CERTIFICATE")
        .then(|| Pem::iter_from_buffer(pem.as_bytes()).next())??;
    Some(look(&block.ok()?.parse_x509().ok()?))
}

/// Each certificate of a bundle, as a text of its own.
pub fn split(bundle: &str) -> impl Iterator<Item = String> {
    bundle
        .split_inclusive("-----END CERTIFICATE-----")
        .map(|block| format!("{}\n", block.trim()))
        .filter(|block| block.len() > 1)
}

/// Whether some certificate of `bundle` has signed the first one of `pem`.
pub fn is_signed_by(pem: &str, bundle: &str) -> bool {
    let signs = |leaf: &X509Certificate, authority: &X509Certificate| {
        leaf.issuer() == authority.subject() && leaf.verify_signature(Some(authority.public_key())).is_ok()
    };
    with_first(pem, |leaf| {
        split(bundle).any(|block| with_first(&block, |authority| signs(leaf, authority)) == Some(true))
    }) == Some(true)
}

impl Certificate {
    pub fn parse(pem: &str) -> Option<Self> {
        let common = |name: &X509Name| {
            name.iter_common_name().find_map(|part| part.as_str().ok()).unwrap_or_default().to_owned()
        };
        let text = |name: &GeneralName| match *name {
            GeneralName::DNSName(name) => Some(name.to_owned()),
            GeneralName::IPAddress(bytes) => {
                let address =
                    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
                Some(address.ok()?.to_string())
            }
            _ => None,
        };
        with_first(pem, |parsed| {
            let (validity, alternatives) = (parsed.validity(), parsed.subject_alternative_name().unwrap_or_default());
            Self {
                subject: common(parsed.subject()),
                issuer: common(parsed.issuer()),
                names: alternatives.iter().flat_map(|names| &names.value.general_names).filter_map(text).collect(),
                is_authority: parsed.is_ca(),
                life: validity.not_after.timestamp() - validity.not_before.timestamp(),
                expires: validity.not_after.timestamp(),
                public_key_info: parsed.public_key().raw.into(),
                public_key: parsed.public_key().subject_public_key.data.to_vec(),
                key_id: parsed.iter_extensions().find_map(|extension| match extension.parsed_extension() {
                    ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
                    _ => None,
                }),
            }
        })
    }

    /// When a third of its life is left.
    pub fn due(&self) -> Timestamp {
        Timestamp::from_second(self.expires - self.life / 3).unwrap_or(Timestamp::MAX)
    }

    /// The private key in `pem`, if it is this certificate's.
    pub fn key(&self, pem: &str) -> Option<Key> {
        let key = crate::tls::signing_key(PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?)?;
        let algorithms = [
            (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
            (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
            (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
            (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
        ];
        let (signer, algorithm) =
            algorithms.into_iter().find_map(|(scheme, algorithm)| Some((key.choose_scheme(&[scheme])?, algorithm)))?;
        (*key.public_key()? == *self.public_key_info).then(|| Key {
            signer,
            algorithm,
            public: self.public_key.clone(),
            id: self.key_id.clone(),
        })
    }

    /// A certificate with this one's names and length of life, and with the uses that Helm gives each.
    fn parameters(&self, now: Timestamp) -> Result<CertificateParams, Error> {
        let mut parameters = CertificateParams::new(Vec::from_iter(self.names.iter().cloned()))?;
        parameters.not_before = OffsetDateTime::UNIX_EPOCH + Duration::seconds(now.as_second() - 60);
        parameters.not_after = parameters.not_before + Duration::seconds(self.life);
        parameters.serial_number = Some(fastrand::u64(1..).into());
        // Names are compared byte by byte, and Go writes each that it can as a PrintableString.
        let name =
            self.subject.as_str().try_into().map_or_else(|_| self.subject.as_str().into(), DnValue::PrintableString);
        parameters.distinguished_name = DistinguishedName::new();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        if self.is_authority {
            parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            parameters.key_usages.push(KeyUsagePurpose::KeyCertSign);
        }
        Ok(parameters)
    }

    pub fn self_signed(&self, key: &impl SigningKey, id: Option<Vec<u8>>, now: Timestamp) -> Result<String, Error> {
        let mut parameters = self.parameters(now)?;
        parameters.key_identifier_method = id.map_or(KeyIdMethod::Sha256, KeyIdMethod::PreSpecified);
        Ok(parameters.self_signed(key)?.pem())
    }

    pub fn signed(
        &self,
        key: &Key,
        authority: &str,
        its_key: &impl SigningKey,
        now: Timestamp,
    ) -> Result<String, Error> {
        let mut parameters = self.parameters(now)?;
        parameters.use_authority_key_identifier_extension = true;
        Ok(parameters.signed_by(key, &Issuer::from_ca_cert_pem(authority, its_key)?)?.pem())
    }
}

/// Helm's keys are in forms that rcgen does not read.
pub struct Key {
    signer: Box<dyn Signer>,
    algorithm: &'static SignatureAlgorithm,
    public: Vec<u8>,
    /// What its certificate calls it.
    pub id: Option<Vec<u8>>,
}

impl PublicKeyData for Key {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl SigningKey for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.signer.sign(message).map_err(|_| Error::RemoteKeyError)
    }
}
