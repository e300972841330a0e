//! Registries and indexes as they are found in the wild. Helm must take each, and then Windlass must too.

use super::*;
use axum::{
    body::Bytes,
    http::{HeaderMap, Method},
    response::{IntoResponse, Redirect, Response},
};
use parking_lot::Mutex;

struct Request {
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
}

impl Request {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// A registry with versions 1.0.0 and 1.1.0 of `charts/widgets`.
struct Published {
    lab: Lab,
    registry: Registry,
}

impl Published {
    fn new(id: &str) -> Self {
        let (lab, registry) = (Lab::stopped(Plane::main(), id), Registry::start());
        for version in ["1.0.0", "1.1.0"] {
            let chart = archive(&lab, version, &[("templates/seen.yaml", &probe(&[("version", ".Chart.Version")]))]);
            lab.write(&format!("{version}.tgz"), chart);
            helm(&lab, &format!("push {version}.tgz oci://{}/charts --plain-http", registry.host)).ok();
        }
        Self { lab, registry }
    }

    /// The registry, but for the requests that `answer` has an answer to.
    fn behind(&self, answer: impl Fn(&Request) -> Option<Response> + Clone + Send + Sync + 'static) -> Server {
        let (http, upstream) =
            (reqwest::Client::builder().no_proxy().build().unwrap(), format!("http://{}", self.registry.host));
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let request = Request { method, uri, headers, body: String::from_utf8_lossy(&body).into() };
            match answer(&request) {
                Some(response) => response,
                None => forward(&http, &upstream, request.method, &request.uri, request.headers, body).await,
            }
        };
        Server::start(Router::new().fallback(handler), None)
    }

    fn by_helm(&self, repository: &str, version: &str, keys: &Value) -> String {
        self.lab.write("docker.json", keys[".dockerconfigjson"].as_str().unwrap_or("{}"));
        let chart = if repository.starts_with("oci") {
            format!("{repository}/widgets")
        } else {
            format!("widgets --repo {repository}")
        };
        let trust = keys["ca.crt"]
            .as_str()
            .map_or("--plain-http".into(), |pem| format!("--ca-file {}", self.lab.write("ca.crt", pem)));
        version_in(
            &helm(&self.lab, &format!("template a {chart} --version {version} --registry-config docker.json {trust}"))
                .ok(),
        )
    }

    fn by_windlass(&self, repository: &str, version: &str, keys: &Value) -> Ran {
        let name = keys.is_object().then_some("login");
        let source = json!({"repository": repository, "chart": "widgets", "version": version, "plainHTTP": true, "secret": name});
        let installation = self.lab.manifest("$", json!({"sources": [{"helm": source}]}));
        self.lab
            .cli("render -f -", &stream([installation].into_iter().chain(name.map(|name| secret(name, keys.clone())))))
    }

    #[track_caller]
    fn both_take(&self, repository: &str, version: &str, keys: Value, expected: &str) {
        assert_eq!(self.by_helm(repository, version, &keys), expected, "Helm");
        assert_eq!(version_in(&self.by_windlass(repository, version, &keys).ok()), expected);
    }

    /// A repository whose index has this text for its entries.
    fn index(&self, entries: &str, identity: Option<&Identity>) -> Server {
        let archive = std::fs::read(self.lab.folder.path().join("1.0.0.tgz")).unwrap();
        let index = format!("apiVersion: v1\nentries:\n{entries}");
        let files = [("index.yaml".to_owned(), index.into()), ("a.tgz".into(), archive.into())];
        Server::start(serving(&Arc::new(Mutex::new(files.into()))), identity)
    }
}

fn version_in(rendered: &str) -> String {
    let seen = documents(rendered).into_iter().find(|object| object["kind"] == "ConfigMap").unwrap();
    text(&seen["data"]["version"]).into()
}

fn charts_at(server: &Server) -> String {
    format!("oci://{}/charts", server.address)
}

fn docker(server: &Server, entry: Value) -> Value {
    json!({".dockerconfigjson": json!({"auths": {server.address.to_string(): entry}}).to_string()})
}

/// Wants a token, and gives one out if `grants` accepts the request for it.
fn with_tokens(request: &Request, scope: &str, grants: impl Fn(&Request) -> bool) -> Option<Response> {
    if request.uri.path() == "/token" {
        return Some(
            grants(request).then_some(r#"{"access_token": "sesame"}"#).ok_or(StatusCode::UNAUTHORIZED).into_response(),
        );
    }
    let challenge = format!(r#"Bearer realm="http://{}/token",service="test",scope="{scope}""#, request.header("host"));
    (request.header("authorization") != "Bearer sesame")
        .then(|| (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response())
}

const SCOPE: &str = "repository:charts/widgets:pull";

#[test]
fn an_index_may_point_into_a_registry_which_gets_no_password_of_the_repository() {
    let (published, shown) = (Published::new("indexoci"), Arc::<Mutex<Vec<String>>>::default());
    let noted = shown.clone();
    let front = published.behind(move |request| {
        with_tokens(request, SCOPE, |request| {
            noted.lock().push(request.header("authorization").into());
            true
        })
    });
    let entry = |version: &str, tag: &str, digest: &str| {
        format!(
            "  - {{name: widgets, version: {version}, digest: '{digest}', urls: ['{}/widgets{tag}']}}\n",
            charts_at(&front)
        )
    };
    let digest = sha256(&std::fs::read(published.lab.folder.path().join("1.1.0.tgz")).unwrap());
    let index =
        published.index(&["  widgets:\n", &entry("1.1.0", ":1.1.0", &digest), &entry("1.0.0", "", "")].concat(), None);
    let repository = format!("http://{}", index.address);
    published.both_take(&repository, "1.1.0", json!({"username": "user", "password": "private"}), "1.1.0");
    published.both_take(&repository, "1.0.0", Value::Null, "1.0.0");
    assert!(!shown.lock().is_empty() && shown.lock().iter().all(String::is_empty), "{shown:?}");

    let forged = published.index(&["  widgets:\n", &entry("1.0.0", ":1.0.0", &digest)].concat(), None);
    published.by_windlass(&format!("http://{}", forged.address), "1.0.0", &Value::Null).fails("but index.yaml lists");
}

#[test]
fn an_index_may_have_fields_that_pass_for_numbers_and_a_certificate_that_is_its_own_authority() {
    let published = Published::new("indexodd");
    let openssl = "req -x509 -config /dev/null -newkey rsa:2048 -noenc -keyout own.key -subj /CN=own -addext basicConstraints=critical,CA:TRUE -addext subjectAltName=IP:127.0.0.1";
    let certificate = run(tool("openssl").args(openssl.split(' ')).current_dir(&published.lab.folder), "").ok();
    let own = (certificate, std::fs::read_to_string(published.lab.folder.path().join("own.key")).unwrap());
    let entry =
        |name: &str| format!("  {name}:\n  - {{name: {name}, version: 1.0.0, appVersion: 48e9317, urls: [a.tgz]}}\n");
    let index = published.index(&[entry("other"), entry("widgets")].concat(), Some(&own));
    let repository = format!("https://{}", index.address);
    published.both_take(&repository, "^1", json!({"ca.crt": own.0}), "1.0.0");
    published.by_windlass(&repository, "1.0.0", &Value::Null).fails("certificate");
}

#[test]
fn a_version_with_other_build_metadata_is_not_taken_for_the_one_that_is_named() {
    let published = Published::new("indexbuild");
    let index = published.index("  widgets:\n  - {name: widgets, version: 1.0.0+other, urls: [a.tgz]}\n", None);
    let repository = format!("http://{}", index.address);
    published.both_take(&repository, "1.0.0", Value::Null, "1.0.0");
    published.by_windlass(&repository, "1.0.0+absent", &Value::Null).fails("no such version; it lists 1.0.0+other");
}

#[test]
fn a_registry_may_be_busy_for_a_moment() {
    let published = Published::new("regbusy");
    for (status, pause) in
        [(StatusCode::TOO_MANY_REQUESTS, Some([("retry-after", "1")])), (StatusCode::BAD_GATEWAY, None)]
    {
        let turned_away = Arc::<Mutex<std::collections::BTreeSet<String>>>::default();
        let front = published.behind(move |request| {
            turned_away.lock().insert(request.header("user-agent").into()).then(|| (status, pause, "").into_response())
        });
        published.both_take(&charts_at(&front), "1.0.0", Value::Null, "1.0.0");
    }
}

#[test]
fn a_token_is_asked_for_as_the_registry_and_the_docker_configuration_say() {
    let published = Published::new("regtokens");
    let rewriting = published.behind(|request| {
        let names_it = |request: &Request| request.uri.query().unwrap_or_default().contains("upstream%2Fcharts");
        with_tokens(request, "repository:upstream/charts/widgets:pull", names_it)
    });
    published.both_take(&charts_at(&rewriting), "1.0.0", Value::Null, "1.0.0");

    let trading = published.behind(|request| {
        let fields = ["grant_type=refresh_token", "refresh_token=a%26b", "service=test", "scope=repository"];
        with_tokens(request, SCOPE, |request| {
            request.method == Method::POST && fields.iter().all(|field| request.body.contains(field))
        })
    });
    let entry = |token: &str| docker(&trading, json!({"auth": base64("user:"), "identitytoken": token}));
    published.both_take(&charts_at(&trading), "1.0.0", entry("a&b"), "1.0.0");
    published.by_windlass(&charts_at(&trading), "1.0.0", &entry("stale")).fails("check the token");

    let public =
        published.behind(|request| with_tokens(request, SCOPE, |request| request.header("authorization").is_empty()));
    published.both_take(&charts_at(&public), "1.0.0", docker(&public, json!({})), "1.0.0");
}

#[test]
fn tags_may_come_in_pages_from_another_server_or_all_at_once() {
    let published = Published::new("regtags");
    let pages = published.behind(|request| {
        assert_eq!(request.header("authorization"), "");
        Some(match request.uri.path() {
            "/second" => r#"{"tags": ["1.1.0"]}"#.into_response(),
            _ => ([("link", r#"</second>; rel="next""#)], r#"{"tags": ["1.0.0"]}"#).into_response(),
        })
    });
    let first = format!("http://{}/first", pages.address);
    let front = published.behind(move |request| {
        request.uri.path().ends_with("/tags/list").then(|| Redirect::temporary(&first).into_response())
    });
    published.both_take(&charts_at(&front), "^1", Value::Null, "1.1.0");

    let signatures = (0..16_000).map(|index| format!("sha256-{index:064x}.sig"));
    let all = json!({"tags": Vec::from_iter(signatures.chain(["1.1.0".into()]))}).to_string();
    let front = published
        .behind(move |request| request.uri.path().ends_with("/tags/list").then(|| all.clone().into_response()));
    published.both_take(&charts_at(&front), "^1", Value::Null, "1.1.0");
}
