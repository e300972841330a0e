//! Which servers' certificates are accepted.

use super::PROVIDER;
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use std::sync::Arc;

/// Accepts a certificate that a trusted one has issued and, as Helm and kubectl do, one that is itself trusted.
#[derive(Debug)]
pub struct Trust {
    given: Vec<CertificateDer<'static>>,
    has_system: bool,
    chains: Arc<dyn ServerCertVerifier>,
}

impl Trust {
    pub fn only(given: Vec<CertificateDer<'static>>) -> Result<Arc<Self>, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(given.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), PROVIDER.clone()).build();
        let chains = chains.map_err(|error| Error::General(error.to_string()))?;
        Ok(Arc::new(Self { given, has_system: false, chains }))
    }

    pub fn system_and(given: Vec<CertificateDer<'static>>) -> Result<Arc<Self>, Error> {
        let chains = rustls_platform_verifier::Verifier::new_with_extra_roots(given.clone(), PROVIDER.clone())?;
        Ok(Arc::new(Self { given, has_system: true, chains: Arc::new(chains) }))
    }

    fn lists(&self, certificate: &CertificateDer) -> bool {
        self.given.contains(certificate)
            || self.has_system && rustls_native_certs::load_native_certs().certs.contains(certificate)
    }
}

fn check_alone(certificate: &CertificateDer, name: &ServerName, now: UnixTime) -> Result<ServerCertVerified, Error> {
    verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    match (parsed.validity(), now.as_secs().cast_signed()) {
        (validity, now) if now < validity.not_before.timestamp() => Err(CertificateError::NotValidYet.into()),
        (validity, now) if now > validity.not_after.timestamp() => Err(CertificateError::Expired.into()),
        _ => Ok(ServerCertVerified::assertion()),
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let by_chain = self.chains.verify_server_cert(own, intermediates, name, ocsp, now);
        by_chain.or_else(|error| if self.lists(own) { check_alone(own, name, now) } else { Err(error) })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_certificate_that_is_itself_trusted_still_needs_its_name_and_its_dates() {
        let make = || {
            let mut params = rcgen::CertificateParams::new(["a.test".into()]).unwrap();
            params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
            (params.not_before, params.not_after) =
                (rcgen::date_time_ymd(2000, 1, 1), rcgen::date_time_ymd(2030, 1, 1));
            params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().der().clone()
        };
        let (own, other) = (make(), make());
        let trust = Trust::only(vec![own.clone()]).unwrap();
        for (shown, name, year, expected) in [
            (&own, "a.test", 2020, true),
            (&other, "a.test", 2020, false),
            (&own, "b.test", 2020, false),
            (&own, "a.test", 1990, false),
            (&own, "a.test", 2040, false),
        ] {
            let now = UnixTime::since_unix_epoch(Duration::from_hours((year - 1970) * 365 * 24));
            let verdict = trust.verify_server_cert(shown, &[], &name.try_into().unwrap(), &[], now);
            assert_eq!(verdict.is_ok(), expected, "{name} in {year}");
        }
    }
}
