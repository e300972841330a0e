//! Issuing and renewing the serving certificate of a bundle's webhooks.

use crate::{
    api::{Reason, StepAction},
    install::{installation::Installation, ledger::Ledger},
    manifest::Injection,
    problem::{Problem, Result},
    source::secret_value,
    store::{Certificates, Inventory, KeyPair},
};
use jiff::Timestamp;
use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose};
use std::time::Duration;
use time::OffsetDateTime;

/// OLM renews a certificate a day before it expires.
const OLM_CERTIFICATE_USE: Duration = Duration::from_secs(12 * 3600);

/// Stores new certificates, if any are due, before anything is told of them.
pub async fn renew(ledger: &mut Ledger<'_>) -> Result<()> {
    let installation = ledger.installation;
    let declared = ledger.declared().filter_map(|entry| match &entry.injection {
        Some(Injection::Certificate(names)) => Some(names),
        _ => None,
    });
    let names: Vec<String> = declared.flatten().cloned().collect();
    let period = installation.view.settings().certificate_period;
    let renewed = match of_olm(installation, ledger).await? {
        Some((authority, serving)) => carry_on(authority, serving, names, period, Timestamp::now()).map(Some),
        None => next(ledger.certificates.as_ref(), names, period, Timestamp::now()),
    };
    let renewed =
        renewed.map_err(|error| Problem::new(Reason::ApplyFailed, format!("cannot issue a certificate: {error}")))?;
    if let Some(renewed) = renewed {
        ledger.commit(Inventory { certificates: Some(renewed), ..ledger.clone() }).await?;
    }
    Ok(())
}

/// The authority and the certificate that OLM has issued to an operator that is being adopted.
async fn of_olm(installation: &Installation, inventory: &Inventory) -> Result<Option<(String, KeyPair)>> {
    let secrets = inventory.declared().filter(|entry| matches!(entry.injection, Some(Injection::Certificate(_))));
    // An installation has one certificate, and OLM one for each Deployment.
    let [entry] = Vec::from_iter(secrets)[..] else { return Ok(None) };
    if inventory.certificates.is_some() || entry.action() != Some(StepAction::Adopt) {
        return Ok(None);
    }
    let secret = installation.engine.read(entry.purpose(), entry).await?.unwrap_or_default();
    let pems = ["olmCAKey", "tls.crt", "tls.key"].map(|key| String::from_utf8(secret_value(&secret, key)?).ok());
    let [Some(authority), Some(certificate), Some(key)] = pems else { return Ok(None) };
    Ok(Some((authority, KeyPair { certificate, key })))
}

/// OLM's certificate serves on for a while, since OLM's webhook configurations trust no other until they are deleted.
fn carry_on(
    authority: String,
    serving: KeyPair,
    names: Vec<String>,
    period: Duration,
    now: Timestamp,
) -> Result<Certificates, rcgen::Error> {
    let (next, renew_at) = (issue(&names, period, now)?, now + period.min(OLM_CERTIFICATE_USE));
    Ok(Certificates { previous: authority, serving, next, renew_at, names })
}

fn next(
    old: Option<&Certificates>,
    names: Vec<String>,
    period: Duration,
    now: Timestamp,
) -> Result<Option<Certificates>, rcgen::Error> {
    let covering = old.filter(|old| names.iter().all(|name| old.names.contains(name)));
    if names.is_empty() || covering.is_some_and(|old| now < old.renew_at) {
        return Ok(None);
    }
    // After a long outage the prepared certificate may not last its period.
    let prepared = covering.filter(|old| now < old.renew_at + period);
    Ok(Some(Certificates {
        previous: old.map(|old| old.serving.certificate.clone()).unwrap_or_default(),
        serving: prepared.map_or_else(|| issue(&names, period, now), |old| Ok(old.next.clone()))?,
        next: issue(&names, period, now)?,
        renew_at: now + period,
        names,
    }))
}

/// Self-signed, so there is no authority's key to keep. It lasts four periods: one prepared, one serving, two spare.
fn issue(names: &[String], period: Duration, now: Timestamp) -> Result<KeyPair, rcgen::Error> {
    let key = rcgen::KeyPair::generate()?;
    let qualified = names.iter().flat_map(|name| [name.clone(), format!("{name}.cluster.local")]);
    let mut parameters = CertificateParams::new(qualified.collect::<Vec<_>>())?;
    let now = OffsetDateTime::UNIX_EPOCH + Duration::from_secs(now.as_second().unsigned_abs());
    parameters.not_before = now - Duration::from_secs(3600);
    parameters.not_after = now + (period * 4).max(Duration::from_secs(3600));
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, "windlass-webhook");
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Ok(KeyPair { certificate: parameters.self_signed(&key)?.pem(), key: key.serialize_pem() })
}
