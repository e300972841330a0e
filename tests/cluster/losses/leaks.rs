//! A credential goes only where it was meant to, and a release's secrets stay in Secrets.

use super::*;
use axum::{
    Router,
    http::{HeaderMap, StatusCode},
};
use parking_lot::Mutex;
use std::sync::Arc;

/// A plain server that answers anything with `body`, and notes the credentials of each request.
fn listener(body: String) -> (Server, Arc<Mutex<Vec<bool>>>) {
    let heard = Arc::<Mutex<Vec<bool>>>::default();
    let noted = heard.clone();
    let answer = move |headers: HeaderMap| {
        noted.lock().push(headers.contains_key("authorization"));
        std::future::ready(body.clone())
    };
    (Server::start(Router::new().fallback(answer), None), heard)
}

fn login() -> Value {
    secret("$-sys/login", json!({"username": "user", "password": "upstream"}))
}

#[test]
fn a_mirror_does_not_get_the_credentials_of_its_upstream() {
    let (lab, file) = (Lab::stopped(Plane::main(), "mirrored"), stream([blank("one")]));
    let (mirror, heard) = listener(file.clone());
    let source =
        json!({"address": "https://127.0.0.1:1/all.yaml", "secret": "login", "sha256": sha256(file.as_bytes())});
    let input = stream([lab.manifest("$", json!({"sources": [{"url": source}]})), login()]);
    lab.cli(&format!("render -f - --mirror https://127.0.0.1:1=http://{}", mirror.address), &input).ok();
    assert_eq!(*heard.lock(), [false]);
}

#[test]
fn a_registry_with_tls_cannot_send_the_password_to_a_server_without() {
    let (lab, (tokens, heard)) = (Lab::stopped(Plane::main(), "realm"), listener("{}".into()));
    let challenge = [("www-authenticate", format!("Bearer realm=\"http://{}/token\"", tokens.address))];
    let registry =
        Server::start(Router::new().fallback(|| async { (StatusCode::UNAUTHORIZED, challenge) }), Some(&IDENTITY));
    let source = json!({"reference": format!("{}/app:1", registry.address), "secret": "login"});
    let input = stream([lab.manifest("$", json!({"sources": [{"oci": source}]})), login()]);
    lab.cli("render -f -", &input).fails("has no HTTPS");
    assert!(heard.lock().is_empty());
}

#[test]
fn the_password_of_a_proxy_that_cannot_be_used_is_not_reported() {
    let lab = Lab::new("proxyword");
    lab.apply(lab.resource("MemberCluster", "$", json!({"kubeconfigSecret": {"name": "member", "key": "kubeconfig"}})));
    for scheme in ["", "gopher://"] {
        let mut kubeconfig = lab.plane.kubeconfig.clone();
        kubeconfig["clusters"][0]["cluster"]["proxy-url"] = format!("{scheme}user:Wq72pLm4@127.0.0.1:1").into();
        lab.apply(secret("$-sys/member", json!({"kubeconfig": kubeconfig.to_string()})));
        let status = lab.reaches("member $", "InvalidKubeconfig", &["proxy"]);
        assert!(!format!("{status}{}", lab.running().log()).contains("Wq72pLm4"));
    }
}

/// Applies what an import printed. Only its Secrets may have `word`.
#[track_caller]
fn apply_import(lab: &Lab, printed: &str, word: &str) {
    let (secrets, others): (Vec<_>, Vec<_>) =
        documents(printed).into_iter().partition(|object| object["kind"] == "Secret");
    assert!(stream(secrets).contains(word) && !stream(others).contains(word), "{printed}");
    lab.kubectl("apply -f -", printed).ok();
    lab.kubectl("label cinst $ lab=$", "").ok();
    lab.ready("$");
    assert_eq!(value_of(lab, "db", "word"), word);
}

#[test]
fn an_import_puts_a_releases_secrets_into_a_secret() {
    let lab = Lab::new("importword");
    let release = |word: &str| stream([secret("db", json!({"word": word})), blank("plain")]);
    let printed = lab.cli("import $ -f - -n $", &release("Kd83nVq1")).ok();
    apply_import(&lab, &printed, "Kd83nVq1");
    let file = lab.write("installation.yaml", printed);
    lab.cli(&format!("import $ -f - --update {file}"), &release("Rt59xBw7")).ok();
    let updated = std::fs::read_to_string(file).unwrap();
    assert!(!updated.contains("Kd83nVq1"));
    apply_import(&lab, &updated, "Rt59xBw7");
    assert_eq!(lab.cli("prune $ --yes", "").ok().matches("secret/").count(), 1);
}

#[test]
fn an_import_puts_the_values_that_end_up_in_a_secret_into_one() {
    let (lab, repository) = (Lab::new("importvalue"), Repository::start());
    let template =
        stream([secret("db", json!({"word": "{{ .Values.db.word }}"})), setting("plain", "{{ .Values.db.host }}")]);
    chart(&repository, &lab, "1.0.0", &template);
    let (address, values) = (repository.address(), "--set db.word=Kd83nVq1,db.host=here");
    helm(&lab, &format!("install $ 1.0.0.tgz --create-namespace {values}")).ok();
    for origin in ["--from-helm $".into(), format!("--chart widgets --version 1.0.0 --adopt {values}")] {
        let printed = lab.cli(&format!("import $ -n $ --repository {address} {origin}"), "").ok();
        assert_has(&printed, &["host: here"]);
        apply_import(&lab, &printed, "Kd83nVq1");
    }
}
