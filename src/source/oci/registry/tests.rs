use super::*;
use crate::source::oci;
use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, Uri},
    response::{IntoResponse, Redirect},
    routing::get,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;
use std::collections::BTreeMap;
use tokio::net::TcpListener;

/// Serves on loopback until the test ends, and returns the host. `routes` is given that host too.
async fn serve(routes: impl FnOnce(String) -> Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, routes(host.clone())).into_future());
    host
}

fn digest(content: &str) -> String {
    Hash::sha256().of(content.as_bytes())
}

/// An index, its image, and the image's one layer, by digest. The index is also `latest`.
fn artifact() -> BTreeMap<String, String> {
    let described = |media: &str, content: &str| json!({"mediaType": media, "digest": digest(content), "size": 1});
    let image = json!({"config": described("empty", ""), "layers": [described("text/yaml", "a: 1")]}).to_string();
    let index = json!({"manifests": [described(manifest::OCI_IMAGE_MEDIA_TYPE, &image)]}).to_string();
    let by_digest = [&index, &image, "a: 1"].map(|content| (digest(content), content.to_owned()));
    by_digest.into_iter().chain([("latest".into(), index)]).collect()
}

fn open(content: BTreeMap<String, String>) -> Router {
    let named = |Path((_, name)): Path<(String, String)>| async move { content[&name].clone() };
    Router::new().route("/v2/app/{folder}/{name}", get(named))
}

fn challenge(host: &str) -> axum::response::Response {
    let value = format!(r#"Bearer realm="http://{host}/token",service="test""#);
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, value)]).into_response()
}

/// Answers `/token` with `token`, and redirects whoever shows the token `open-sesame` to `storage`.
fn guarded(host: String, storage: String, token: Router) -> Router {
    token.fallback(|uri: Uri, headers: HeaderMap| async move {
        if headers.get(header::AUTHORIZATION).is_none_or(|value| value != "Bearer open-sesame") {
            return challenge(&host);
        }
        Redirect::temporary(&format!("http://{storage}{uri}")).into_response()
    })
}

fn token_for_password() -> Router {
    let issue = |uri: Uri, headers: HeaderMap| async move {
        assert_eq!(uri.query(), Some("service=test&scope=repository%3Aapp%3Apull"));
        let expected = format!("Basic {}", STANDARD.encode("user:right"));
        let right = headers.get(header::AUTHORIZATION).is_some_and(|value| *value == *expected);
        right.then_some(r#"{"access_token": "open-sesame"}"#).ok_or(StatusCode::UNAUTHORIZED)
    };
    Router::new().route("/token", get(issue))
}

/// The first file and the digest, or the problem's message.
async fn pull(host: &str, password: &str) -> Result<(Vec<u8>, String), String> {
    crate::tls::install();
    let config = json!({"auths": {host: {"username": "user", "password": password}}});
    let secret = json!({"data": {".dockerconfigjson": STANDARD.encode(config.to_string())}});
    let source = OciSource { reference: format!("{host}/app"), plain_http: true, ..OciSource::default() };
    let mut registry = Registry::new(&source, Some(&secret), Duration::from_secs(60)).unwrap();
    let mut budget = Budget::INSTALLATION;
    let digest = registry.digest(None, &mut budget).await.map_err(|problem| problem.message)?;
    let tree = oci::fetch(&mut registry, &digest, crate::source::Keep::All, &mut budget).await;
    tree.map(|mut tree| (tree.files.pop_first().unwrap().1, digest)).map_err(|problem| problem.message)
}

#[tokio::test]
async fn a_password_buys_a_token_that_follows_no_redirect() {
    let unsigned = |request: axum::extract::Request| async {
        if request.headers().contains_key(header::AUTHORIZATION) { Err(StatusCode::BAD_REQUEST) } else { Ok(request) }
    };
    let storage = serve(|_| open(artifact()).layer(axum::middleware::map_request(unsigned))).await;
    let host = serve(|host| guarded(host, storage, token_for_password())).await;
    assert_eq!(pull(&host, "right").await, Ok((b"a: 1".into(), digest(&artifact()["latest"]))));
    assert!(pull(&host, "wrong").await.unwrap_err().contains("refused the credentials"));
}

#[tokio::test]
async fn a_server_behind_a_redirect_is_not_asked_for_a_token() {
    let teapot = Router::new().route("/token", get(|| async { StatusCode::IM_A_TEAPOT }));
    let storage = serve(|host| guarded(host.clone(), host, teapot)).await;
    let redirect = |uri: Uri| async move { Redirect::temporary(&format!("http://{storage}{uri}")) };
    let host = serve(|_| Router::new().fallback(redirect)).await;
    let refusal = format!("{host} refused the credentials; check the user and password in the `secret`");
    assert_eq!(pull(&host, "right").await, Err(refusal));
}

#[tokio::test]
async fn a_bad_answer_is_named() {
    let replaced = |name: String, content: String| open(artifact().into_iter().chain([(name, content)]).collect());
    let token = |answer| Router::new().route("/token", answer);
    let (huge, limit) = ("x".repeat(2 << 20), "more than 1 MiB, the limit");
    let (as_error, as_token) = ((StatusCode::NOT_FOUND, huge.clone()), huge.clone());
    for (routes, cause) in [
        (replaced(digest("a: 1"), "a: 2".into()), "when asked for sha256:"),
        (replaced(digest(&artifact()["latest"]), "{}".into()), "when asked for sha256:"),
        (replaced("latest".into(), huge), limit),
        (Router::new().fallback(|| async { as_error }), limit),
        (Router::new(), "404"),
    ] {
        let message = pull(&serve(|_| routes).await, "").await.unwrap_err();
        assert!(message.contains(cause), "{cause}: {message}");
    }
    for (routes, cause) in [
        (token(get(|| async { as_token })), limit),
        (token(get(|| async { StatusCode::BAD_GATEWAY })), "token server answered 502"),
    ] {
        let message = pull(&serve(|host| guarded(host.clone(), host, routes)).await, "").await.unwrap_err();
        assert!(message.contains(cause), "{cause}: {message}");
    }
}
