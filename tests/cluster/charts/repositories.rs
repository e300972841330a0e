//! Fetching charts from repositories and registries.

use super::*;
use axum::{
    extract::Request,
    middleware::map_request,
    response::{IntoResponse, Redirect},
};

fn release(image: &str) -> String {
    stream([deployment("app", image)])
}

/// Refuses a request unless its Authorization header is `expected`.
fn demanding(routes: Router, expected: Option<String>) -> Router {
    routes.layer(map_request(move |request: Request| {
        let given = request.headers().get("authorization").map(|value| value.to_str().unwrap().to_owned());
        std::future::ready(if given == expected { Ok(request) } else { Err(StatusCode::UNAUTHORIZED) })
    }))
}

#[test]
fn a_private_repository_takes_a_ca_and_a_password_that_follows_no_redirect() {
    let (lab, repository, private) = (Lab::new("private"), Repository::start(), identity("127.0.0.1"));
    let spec = repository.publish(&lab, "1.0.0", &[("templates/all.yaml", &release("a:1"))]);
    let storage = Server::start(demanding(serving(&repository.files), None), Some(&private));
    let elsewhere = storage.address;
    let redirect = move |uri: Uri| async move {
        Redirect::temporary(&format!("https://{elsewhere}{}", uri.path().trim_start_matches("/stable"))).into_response()
    };
    let front = Server::start(
        demanding(Router::new().fallback(redirect), Some(format!("Basic {}", base64("user:right")))),
        Some(&private),
    );
    let spec = helm_with(&spec, json!({"repository": format!("https://{}/stable/", front.address)}));
    lab.declare("$", spec.clone());
    lab.reaches("$", "Pending SourceUnavailable", &["certificate"]);
    lab.declare("$", helm_with(&spec, json!({"secret": "login"})));
    for (keys, cause) in [
        (json!({}), "wants credentials"),
        (json!({"username": "user", "password": "wrong"}), "refused the credentials"),
    ] {
        lab.apply(secret("$-sys/login", with(keys, json!({"ca.crt": private.0}))));
        lab.reaches("$", "Pending SourceUnavailable", &[cause]);
    }
    lab.apply(secret("$-sys/login", json!({"username": "user", "password": "right\n", "ca.crt": private.0})));
    let digest = sha256(&repository.files.lock()["widgets-1.0.0.tgz"]);
    assert_eq!(lab.ready("$")["sources"][0]["digest"], format!("sha256:{digest}"));
}

#[test]
fn a_url_takes_a_token_and_a_client_certificate_that_follows_no_redirect() {
    let (lab, client) = (Lab::new("mutual"), identity("client.test"));
    let file = || demanding(Router::new().fallback(|| async { release("a:1") }), Some("Bearer sesame".into()));
    let guarded = Server::for_client(file(), &client);
    let elsewhere = Server::for_client(Router::new().fallback(|| async { release("a:2") }), &client);
    let target = format!("https://{}/all.yaml", elsewhere.address);
    let redirecting =
        Server::for_client(Router::new().fallback(move || async move { Redirect::temporary(&target) }), &client);
    lab.apply(secret("$-sys/login", json!({"token": "sesame", "tls.crt": client.0, "tls.key": client.1})));
    let from = |server: &Server| json!({"sources": [{"url": {"address": format!("https://{}/all.yaml", server.address), "secret": "login"}}]});
    lab.install("$", from(&guarded));
    lab.declare("$", from(&redirecting));
    lab.reaches("$", "Pending SourceUnavailable", &[]);
    lab.install("$", from(&elsewhere));
    assert_eq!(lab.image("$/app"), "a:2");
}

#[test]
fn a_chart_that_helm_has_pushed_installs_from_a_private_registry() {
    let (lab, registry, private) = (Lab::new("pushed"), Registry::start(), identity("127.0.0.1"));
    let front = registry.front(Some(&private), Some("right"));
    let push = |image: &str| {
        lab.write("chart.tgz", archive(&lab, "1.0.0+build", &[("templates/all.yaml", &release(image))]));
        helm(&lab, &format!("push chart.tgz oci://{}/charts --plain-http", registry.host)).ok();
    };
    push("a:1");
    lab.apply(secret("$-sys/login", json!({"username": "user", "password": "right", "ca.crt": private.0})));
    let source = json!({"repository": format!("oci://{}/charts", front.host), "chart": "widgets", "version": "1.0.0+build", "secret": "login"});
    let spec = json!({"sources": [{"helm": source}]});
    let sources = lab.install("$", spec.clone())["sources"].clone();
    push("a:moved");
    assert_eq!(lab.install("$", helm_with(&spec, json!({"values": {"a": 1}})))["sources"], sources);
    assert_eq!(lab.image("$/app"), "a:1", "new values do not follow a tag that has moved");
}

#[test]
fn a_chart_that_differs_from_the_index_or_is_not_in_it_is_named() {
    let (lab, repository) = (Lab::new("mismatch"), Repository::start());
    let spec = repository.publish(&lab, "1.0.0", &[("templates/all.yaml", &release("a:1"))]);
    let forged = archive(&lab, "1.0.0", &[("templates/all.yaml", &release("evil:1"))]);
    repository.files.lock().insert("widgets-1.0.0.tgz".into(), forged.into());
    for (fields, state, cause) in [
        (json!({}), "Pending SourceUnavailable", "but index.yaml lists sha256:"),
        (json!({"version": "1.1.0"}), "Pending SourceUnavailable", "no such version; it lists 1.0.0"),
        (json!({"chart": "gadgets"}), "Pending SourceUnavailable", "no chart of this name"),
        (json!({"version": ">=2"}), "Pending SourceUnavailable", "has no version in \">=2\"; it has 1.0.0"),
        (json!({"version": "newest"}), "Failed InvalidManifest", "nor one version"),
    ] {
        lab.declare("$", helm_with(&spec, fields));
        lab.reaches("$", state, &[cause]);
    }
    assert!(!lab.exists("deploy $/app"));
    let twice = json!({"sources": [spec["sources"][0], spec["sources"][0]]});
    for (bad, cause) in [
        (twice, "at most one source may be a chart"),
        (helm_with(&spec, json!({"repository": "http://a.test"})), "plainHTTP"),
        (helm_with(&spec, json!({"valuesFrom": [{"path": "a"}]})), "valuesFrom"),
    ] {
        assert_has(&lab.try_apply(&lab.manifest("$", bad)).unwrap_err(), &[cause]);
    }
}
