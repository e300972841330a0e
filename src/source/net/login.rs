//! Credentials in Secrets.

use crate::{
    manifest::{self, Json, text::json_text},
    problem::{Problem, Result},
    tls::Identity,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::{RequestBuilder, header::CONTENT_TYPE};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};

const DOCKER_CONFIG: &str = ".dockerconfigjson";
const KEYS: [&str; 7] = ["username", "password", "token", DOCKER_CONFIG, "ca.crt", "tls.crt", "tls.key"];
/// A login for one of these is for all.
const DOCKER_HUB: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];

/// What a source's `secret` holds for one server.
#[derive(Default)]
pub struct Credentials {
    pub authorization: Authorization,
    /// Trusted beside the system's own.
    pub authorities: Vec<CertificateDer<'static>>,
    pub identity: Option<Identity>,
}

#[derive(Clone, Default, PartialEq, serde::Serialize)]
pub enum Authorization {
    #[default]
    None,
    Basic {
        user: String,
        password: String,
    },
    Bearer(String),
    /// Docker's `identitytoken`, which only a registry's token server takes.
    Refresh(String),
    /// The body of the request that trades such a token.
    Form(String),
}

impl Authorization {
    pub fn sign(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::None | Self::Refresh(_) => request,
            Self::Form(form) => request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.clone()),
            Self::Basic { user, password } => request.basic_auth(user, Some(password)),
            Self::Bearer(token) => request.bearer_auth(token),
        }
    }

    /// What to tell the admin when `host` has not accepted this.
    pub fn refusal(&self, host: &str) -> Problem {
        Problem::unavailable(match self {
            Self::None => format!("{host} wants credentials; name a `secret` that has an entry for it"),
            Self::Basic { .. } => {
                format!("{host} refused the credentials; check the user and password in the `secret`")
            }
            Self::Bearer(_) | Self::Refresh(_) | Self::Form(_) => {
                format!("{host} refused the credentials; check the token in the `secret`")
            }
        })
    }
}

/// The bytes under one key of a Secret. Only one that lies in a file can have `stringData`.
pub fn secret_value(secret: &Value, key: &str) -> Option<Vec<u8>> {
    match secret["stringData"][key].as_str() {
        Some(text) => Some(text.into()),
        None => manifest::encoded_bytes(secret["data"][key].as_str()?),
    }
}

/// What is left of a Secret for another server than its own: the authorities, and the logins that name their registries.
pub fn for_other_servers(secret: &Value) -> Option<Value> {
    let kept = |key: &'static str| Some((key, STANDARD.encode(secret_value(secret, key)?)));
    let data = Value::from_iter([DOCKER_CONFIG, "ca.crt"].into_iter().filter_map(kept));
    data.fields().next()?;
    Some(json!({"metadata": {"name": secret["metadata"]["name"]}, "data": data}))
}

impl Credentials {
    /// `host` is the server, and `path` is the repository on it. Both choose among registry credentials.
    pub fn read(secret: Option<&Value>, host: &str, path: &str) -> Result<Self> {
        let Some(secret) = secret else { return Ok(Self::default()) };
        let unusable = |why: &str| Problem::unavailable(format!("Secret {} {why}", secret["metadata"]["name"].text()));
        // `kubectl create secret --from-file` keeps the line break that an editor adds.
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n']).to_owned();
        let values = KEYS.map(|key| secret_value(secret, key).map(text));
        if values.iter().all(Option::is_none) {
            return Err(unusable(&format!("has none of the keys {}", KEYS.join(", "))));
        }
        let [user, password, token, docker, authorities, certificate, key] = values;
        let authorization = match (user, password, token, docker) {
            (Some(user), Some(password), None, _) => Authorization::Basic { user, password },
            (None, None, Some(token), _) => Authorization::Bearer(token),
            (None, None, None, Some(config)) => {
                let config = json_text::parse(&config).map_err(|_| unusable("has no valid .dockerconfigjson key"))?;
                registry_entry(&config, host, path)
            }
            (None, None, None, None) => Authorization::None,
            _ => return Err(unusable("must have either both username and password, or a token")),
        };
        let certificates = |pem: &str| {
            let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
            found.ok().filter(|found| !found.is_empty())
        };
        let authorities =
            authorities.map(|pem| certificates(&pem).ok_or_else(|| unusable("has no PEM certificate in ca.crt")));
        let identity = (certificate.is_some() || key.is_some()).then(|| {
            let pem = format!("{}\n{}\n", certificate.unwrap_or_default(), key.unwrap_or_default());
            let identity = certificates(&pem).zip(PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok());
            identity.ok_or_else(|| unusable("must have PEM in both tls.crt and tls.key"))
        });
        let authorities = authorities.transpose()?.unwrap_or_default();
        Ok(Self { authorization, authorities, identity: identity.transpose()? })
    }
}

/// A Docker configuration with nothing but its login for this very server, if it has one.
pub fn narrowed(config: &Value, server: &str, repository: &str) -> Option<Value> {
    entry_for(config, server, repository).map(|(key, entry)| json!({"auths": {key: entry}}))
}

fn registry_entry(config: &Value, server: &str, repository: &str) -> Authorization {
    entry_for(config, server, repository).and_then(|(_, entry)| login_in(entry)).unwrap_or_default()
}

fn entry_for<'c>(config: &'c Value, server: &str, repository: &str) -> Option<(&'c String, &'c Value)> {
    let repository = format!("{}/", repository.trim_matches('/'));
    let fits = |key: &str| {
        let place = key.split_once("://").map_or(key, |(_, place)| place);
        let (host, path) = place.split_once('/').unwrap_or((place, ""));
        let path = path.trim_end_matches('/');
        let is_server =
            host.eq_ignore_ascii_case(server) || [host, server].iter().all(|host| DOCKER_HUB.contains(host));
        is_server && (["", "v1", "v2"].contains(&path) || repository.starts_with(&format!("{path}/")))
    };
    let entries = config["auths"].fields().filter(|(key, entry)| fits(key) && login_in(entry).is_some());
    entries.max_by_key(|(key, _)| key.len())
}

/// `None` for the empty entry that Docker leaves beside a credential store.
fn login_in(entry: &Value) -> Option<Authorization> {
    let given = |key: &str| entry[key].as_str().filter(|text| !text.is_empty()).map(String::from);
    let joined =
        STANDARD.decode(entry["auth"].text()).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
    let (user, password) = joined.split_once(':').unwrap_or((entry["username"].text(), entry["password"].text()));
    let basic =
        ((user, password) != ("", "")).then(|| Authorization::Basic { user: user.into(), password: password.into() });
    given("registrytoken").map(Authorization::Bearer).or(given("identitytoken").map(Authorization::Refresh)).or(basic)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrowed_configuration_has_no_other_servers_login() {
        let config = json!({"auths": {"a.test": {"auth": "YTpi"}, "b.test": {"auth": "Yjpj"}}});
        assert_eq!(narrowed(&config, "a.test", "x"), Some(json!({"auths": {"a.test": {"auth": "YTpi"}}})));
        assert_eq!(narrowed(&config, "public.test", "x"), None);
    }

    fn read(keys: Value) -> Result<Credentials> {
        Credentials::read(Some(&json!({"metadata": {"name": "login"}, "stringData": keys})), "a.test", "/charts")
    }

    #[test]
    fn each_form_of_secret_gives_its_authorization() {
        let basic = || Authorization::Basic { user: "u".into(), password: "p ".into() };
        let docker = |host: &str| json!({"auths": {host: {"username": "u", "password": "p "}}}).to_string();
        for (keys, expected) in [
            (json!({"username": "u\n", "password": "p \r\n"}), basic()),
            (json!({"token": "t\n"}), Authorization::Bearer("t".into())),
            (json!({DOCKER_CONFIG: docker("a.test/charts")}), basic()),
            (json!({DOCKER_CONFIG: docker("b.test")}), Authorization::None),
        ] {
            assert!(read(keys.clone()).unwrap().authorization == expected, "{keys}");
        }
    }

    #[test]
    fn a_login_for_docker_hub_fits_each_of_its_names() {
        for key in ["https://index.docker.io/v1/", "docker.io", "registry-1.docker.io"] {
            let config = json!({"auths": {key: {"registrytoken": "t"}, "https://docker.io/library/": {}}});
            for server in DOCKER_HUB {
                assert!(registry_entry(&config, server, "library/a") == Authorization::Bearer("t".into()), "{key}");
            }
            assert!(registry_entry(&config, "docker.io.test", "library/a") == Authorization::None);
        }
    }

    #[test]
    fn an_ambiguous_or_broken_secret_is_named() {
        for (keys, cause) in [
            (json!({"user": "u"}), "none of the keys"),
            (json!({"username": "u"}), "both username and password"),
            (json!({"username": "u", "password": "p", "token": "t"}), "or a token"),
            (json!({"ca.crt": "not PEM"}), "ca.crt"),
            (json!({"tls.key": "alone"}), "both tls.crt and tls.key"),
        ] {
            let message = read(keys).err().unwrap().message;
            assert!(message.starts_with("Secret login") && message.contains(cause), "{message}");
        }
    }
}
