//! A made-up certificate stays, is renewed in time, and is always trusted by its webhook.

use super::*;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

fn serving(repository: &Repository, lab: &Lab, version: &str, more_keys: &str) -> Value {
    let hook = webhook("$", "none.test", &["nothings"]).to_string();
    let hook = hook.replace(r#""clientConfig":{"#, r#""clientConfig":{"caBundle": "{{ b64enc $$ca.Cert }}", "#);
    let template = format!(
        r#"{{{{ $$ca := genCA "app-ca" 365 }}}}
{{{{ $$own := genSignedCert "app" nil (list (.Values.name | default "hook.test")) 365 $$ca }}}}
apiVersion: v1
kind: Secret
metadata: {{name: db}}
data:
  tls.crt: {{{{ b64enc $$own.Cert }}}}
  tls.key: {{{{ b64enc $$own.Key }}}}
{more_keys}
---
{hook}{APP}"#
    );
    chart(repository, lab, version, &template)
}

/// Returns the certificate.
#[track_caller]
fn assert_trusted(lab: &Lab, name: &str) -> String {
    let (certificate, hook) = (value_of(lab, "db", "tls.crt"), lab.get("hook $"));
    assert_eq!(verify(&certificate, &unbase64(&hook["webhooks"][0]["clientConfig"]["caBundle"]), name), Ok(()));
    certificate
}

fn a_certificate_stays_until_its_names_change(id: &str, more_keys: &str) {
    let (lab, repository) = (Lab::new(id), Repository::start());
    lab.install("$", serving(&repository, &lab, "1.0.0", more_keys));
    let (first, key) = (assert_trusted(&lab, "hook.test"), value_of(&lab, "db", "tls.key"));
    let second = serving(&repository, &lab, "2.0.0", more_keys);
    lab.install("$", second.clone());
    assert_eq!(assert_trusted(&lab, "hook.test"), first);
    lab.uninstall("$");
    lab.install("$", second.clone());
    assert_eq!(assert_trusted(&lab, "hook.test"), first);

    let generation = || lab.get("deploy $/app")["metadata"]["generation"].take();
    let (before, renamed) = (generation(), valued(&second, json!({"name": "other.test"})));
    lab.install("$", renamed.clone());
    let renewed = assert_trusted(&lab, "other.test");
    assert!(generation() != before && value_of(&lab, "db", "tls.key") == key);
    let bundle = unbase64(&lab.get("hook $")["webhooks"][0]["clientConfig"]["caBundle"]);
    assert_eq!(verify(&first, &bundle, "hook.test"), Ok(()), "the old pods serve until they are replaced");
    lab.install("$", with(renamed.clone(), json!({"rerender": "1"})));
    assert_eq!(assert_trusted(&lab, "other.test"), renewed);
    lab.install("$", with(renamed, json!({"regenerate": {"db": "1"}})));
    assert!(assert_trusted(&lab, "other.test") != renewed && value_of(&lab, "db", "tls.key") != key);
}

#[test]
fn a_certificate_whose_authority_is_in_no_secret_stays_until_its_names_change() {
    a_certificate_stays_until_its_names_change("looseca", "");
}

#[test]
fn a_certificate_whose_authority_has_its_key_stays_until_its_names_change() {
    a_certificate_stays_until_its_names_change(
        "keptca",
        "  ca.crt: {{ b64enc $$ca.Cert }}\n  ca.key: {{ b64enc $$ca.Key }}",
    );
}

/// An authority and a certificate with the chart's names, and a key, of whose life a third is left in a few seconds.
fn aged() -> [String; 3] {
    let (now, hour) = (time::OffsetDateTime::now_utc() + time::Duration::seconds(8), time::Duration::hours(1));
    let parameters = |subject: &str, names: &[String]| {
        let mut parameters = CertificateParams::new(names).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, subject);
        (parameters.not_before, parameters.not_after) = (now - hour * 2, now + hour);
        parameters
    };
    let (mut authority, signer, key) =
        (parameters("app-ca", &[]), KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let own = parameters("app", &["hook.test".into()]).signed_by(&key, &Issuer::from_params(&authority, &signer));
    [authority.self_signed(&signer).unwrap().pem(), own.unwrap().pem(), key.serialize_pem()]
}

#[test]
fn a_certificate_is_renewed_at_rest_when_a_third_of_its_life_is_left() {
    let (lab, repository) = (Lab::new("agedcert"), Repository::start());
    let [authority, certificate, key] = aged();
    lab.apply(object("v1", "Namespace", "$"));
    lab.apply(secret("$/db", json!({"ca.crt": authority, "tls.crt": certificate, "tls.key": key})));
    let spec = serving(&repository, &lab, "1.0.0", "  ca.crt: {{ b64enc $$ca.Cert }}");
    let revision = lab.install("$", with(spec, json!({"adopt": true})))["revision"].take();
    repository.files.lock().clear();
    until("it is renewed, and the pods restart", || {
        let marks = lab.get("deploy $/app")["spec"]["template"]["metadata"]["annotations"].take();
        marks["windlass.dev/renewed"].is_string() && lab.get("cinst $")["status"]["phase"] == "Ready"
    });
    lab.await_passes("deploy $/app");
    assert_ne!(assert_trusted(&lab, "hook.test"), certificate);
    assert_eq!((&lab.ready("$")["revision"], value_of(&lab, "db", "tls.key")), (&revision, key));
}
