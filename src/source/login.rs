//! Credentials in Secrets.

use crate::{
    manifest::{Json, json_text},
    problem::{Problem, Result},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use oci_client::Reference;
use serde_json::Value;

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

/// The bytes under one key of a Secret.
pub fn secret_value(secret: &Value, key: &str) -> Option<Vec<u8>> {
    STANDARD.decode(secret["data"][key].as_str()?).ok()
}

/// The entry of a Docker configuration that is for this very registry, if it has one.
pub fn credentials(secret: &Value, reference: &Reference) -> Result<Option<Login>> {
    let text = secret_value(secret, ".dockerconfigjson").and_then(|bytes| String::from_utf8(bytes).ok());
    let config = text.and_then(|text| json_text::parse(&text).ok());
    let unusable = || {
        Problem::unavailable(format!("Secret {} has no valid .dockerconfigjson key", secret["metadata"]["name"].text()))
    };
    let config = config.ok_or_else(unusable)?;
    let repository = format!("{}/", reference.repository());
    let fits = |key: &str| {
        let place = key.split_once("://").map_or(key, |(_, place)| place);
        let (host, path) = place.split_once('/').unwrap_or((place, ""));
        let path = path.trim_end_matches('/');
        [reference.registry(), reference.resolve_registry()].contains(&host)
            && (["", "v1", "v2"].contains(&path) || repository.starts_with(&format!("{path}/")))
    };
    let Some((_, entry)) = config["auths"].fields().filter(|(key, _)| fits(key)).max_by_key(|(key, _)| key.len())
    else {
        return Ok(None);
    };
    let joined =
        STANDARD.decode(entry["auth"].text()).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
    let (user, password) = joined.split_once(':').unwrap_or((entry["username"].text(), entry["password"].text()));
    Ok(Some(Login { user: user.into(), password: password.into() }))
}
