//! Credentials in Secrets.

use crate::{
    manifest::{Json, json_text},
    problem::{Problem, Result},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::{Certificate, Identity, RequestBuilder};
use serde_json::Value;

const DOCKER_CONFIG: &str = ".dockerconfigjson";
const KEYS: [&str; 7] = ["username", "password", "token", DOCKER_CONFIG, "ca.crt", "tls.crt", "tls.key"];

/// What a source's `secret` holds for one server.
#[derive(Default)]
pub struct Credentials {
    pub authorization: Authorization,
    /// Trusted beside the system's own.
    pub authorities: Vec<Certificate>,
    pub identity: Option<Identity>,
}

#[derive(Clone, Default, PartialEq)]
pub enum Authorization {
    #[default]
    None,
    Basic {
        user: String,
        password: String,
    },
    Bearer(String),
}

impl Authorization {
    pub fn sign(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::None => request,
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
            Self::Bearer(_) => format!("{host} refused the credentials; check the token in the `secret`"),
        })
    }
}

/// The bytes under one key of a Secret. Only one that lies in a file can have `stringData`.
pub fn secret_value(secret: &Value, key: &str) -> Option<Vec<u8>> {
    match secret["stringData"][key].as_str() {
        Some(text) => Some(text.into()),
        None => STANDARD.decode(secret["data"][key].as_str()?).ok(),
    }
}

impl Credentials {
    /// `hosts` are the names of the server, and `path` is the repository on it. Both choose among registry credentials.
    pub fn read(secret: Option<&Value>, hosts: &[&str], path: &str) -> Result<Self> {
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
                registry_entry(&config, hosts, path)
            }
            (None, None, None, None) => Authorization::None,
            _ => return Err(unusable("must have either both username and password, or a token")),
        };
        let authorities = authorities.map(|pem| {
            let found = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|found| !found.is_empty());
            found.ok_or_else(|| unusable("has no PEM certificate in ca.crt"))
        });
        let identity = (certificate.is_some() || key.is_some()).then(|| {
            let pem = format!("{}\n{}\n", certificate.unwrap_or_default(), key.unwrap_or_default());
            Identity::from_pem(pem.as_bytes()).map_err(|_| unusable("must have PEM in both tls.crt and tls.key"))
        });
        let authorities = authorities.transpose()?.unwrap_or_default();
        Ok(Self { authorization, authorities, identity: identity.transpose()? })
    }
}

/// The entry of a Docker configuration that is for this very server, if it has one.
fn registry_entry(config: &Value, hosts: &[&str], repository: &str) -> Authorization {
    let repository = format!("{}/", repository.trim_matches('/'));
    let fits = |key: &str| {
        let place = key.split_once("://").map_or(key, |(_, place)| place);
        let (host, path) = place.split_once('/').unwrap_or((place, ""));
        let path = path.trim_end_matches('/');
        hosts.contains(&host) && (["", "v1", "v2"].contains(&path) || repository.starts_with(&format!("{path}/")))
    };
    let best = config["auths"].fields().filter(|(key, _)| fits(key)).max_by_key(|(key, _)| key.len());
    let Some((_, entry)) = best else { return Authorization::None };
    let joined =
        STANDARD.decode(entry["auth"].text()).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
    let (user, password) = joined.split_once(':').unwrap_or((entry["username"].text(), entry["password"].text()));
    Authorization::Basic { user: user.into(), password: password.into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn read(keys: Value) -> Result<Credentials> {
        Credentials::read(Some(&json!({"metadata": {"name": "login"}, "stringData": keys})), &["a.test"], "/charts")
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
