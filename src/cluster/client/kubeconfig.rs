//! Kubeconfigs, read as kubectl reads them. A member's is data from a Secret, and must not run programs or read files.
//!
//! kube's own loader is not used, since it has other rules for proxies, and refuses some files that kubectl takes.

use crate::{
    manifest::{Json, text::yaml},
    proxy,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::{AuthInfo, Cluster, ExecAuthCluster};
use reqwest::Url;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const CLUSTER_FIELDS: [&str; 5] =
    ["server", "certificate-authority-data", "tls-server-name", "insecure-skip-tls-verify", "proxy-url"];
const USER_FIELDS: [&str; 5] = ["token", "client-certificate-data", "client-key-data", "username", "password"];
const RUNS_PROGRAM: [&str; 2] = ["exec", "auth-provider"];
const READS_FILE: [&str; 4] = ["tokenFile", "client-certificate", "client-key", "certificate-authority"];
const IMPERSONATES: [&str; 4] = ["as", "as-uid", "as-groups", "as-user-extra"];

/// Builds a member's configuration from the current context's inline fields alone. No error quotes the input.
pub fn load(bytes: &[u8]) -> Result<kube::Config, String> {
    let mut given = Value::Null;
    let read = yaml::each("the kubeconfig", bytes, |document| {
        given = document.value;
        Ok(())
    });
    read.map_err(|problem| problem.message)?;
    let (cluster, user) = sections(&given, None)?;
    configure(inline(&cluster, &CLUSTER_FIELDS)?, inline(&user, &USER_FIELDS)?)
}

/// Builds a configuration from the user's own kubeconfig, which may name programs and files.
pub fn load_trusted(kubeconfig: &Value, context: Option<&str>) -> Result<kube::Config, String> {
    let (cluster, user) = sections(kubeconfig, context)?;
    configure(cluster, user)
}

/// The cluster and the user of a context.
fn sections(given: &Value, context: Option<&str>) -> Result<(Value, Value), String> {
    let named = |list: &str, name: &str, field: &str| {
        let entry = given[list].items().iter().find(|entry| entry["name"] == name);
        entry.map(|entry| entry[field].clone()).ok_or_else(|| format!("the kubeconfig has no {field} named {name:?}"))
    };
    let name = match (context.unwrap_or(given["current-context"].text()), given["contexts"].items()) {
        ("", [only]) => only["name"].text(),
        ("", _) => return Err("the kubeconfig has no current-context".into()),
        (name, _) => name,
    };
    let context = named("contexts", name, "context")?;
    // kubectl goes on without credentials if there is no such user.
    let user = named("users", context["user"].text(), "user").unwrap_or_default();
    Ok((named("clusters", context["cluster"].text(), "cluster")?, user))
}

fn configure(cluster: Value, user: Value) -> Result<kube::Config, String> {
    // kube panics at a token that no header can hold.
    if !user["token"]
        .text()
        .trim_end_matches(['\r', '\n'])
        .chars()
        .all(|letter| letter.is_ascii_graphic() || letter == ' ')
    {
        return Err("the kubeconfig's token has a line break or another character that no token has".into());
    }
    let (mut cluster, mut user): (Cluster, AuthInfo) = (typed(&cluster)?, typed(&user)?);
    let authority = authority(&cluster)?;
    let is_insecure = cluster.insecure_skip_tls_verify == Some(true);
    let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let server = cluster.server.take().ok_or("the kubeconfig's cluster has no server")?;
    let scheme = if authority.is_some() || is_insecure || has_certificate { "https" } else { "http" };
    let server = if server.contains("://") { server } else { format!("{scheme}://{server}") };
    let address = Url::parse(&server).map_err(|error| format!("the kubeconfig's server is not an address: {error}"))?;
    let proxy = cluster.proxy_url.clone().or_else(|| proxy::for_address(&address).map(String::from));
    let mut config = kube::Config::new(server.parse().map_err(|_| "the kubeconfig's server is not an address")?);
    config.proxy_url = proxy.map(|proxy| proxy.parse()).transpose().map_err(|_| "the proxy is not an address")?;
    // kube's own complaint would quote the address, and so its password.
    if config
        .proxy_url
        .as_ref()
        .is_some_and(|proxy| !matches!(proxy.scheme_str(), Some("http" | "https" | "socks5" | "socks5h")))
    {
        return Err("the proxy's address must start with http://, https:// or socks5://".into());
    }
    cluster.server = Some(server);
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(ExecAuthCluster::try_from(&cluster).map_err(|error| error.to_string())?);
    }
    (config.root_cert, config.accept_invalid_certs, config.auth_info) = (authority, is_insecure, user);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name;
    Ok(config)
}

/// As in Go, an empty field is unset, and base64 may have line breaks. A text may end in one, as after `token: |`.
fn typed<T: DeserializeOwned>(section: &Value) -> Result<T, String> {
    let set = section.fields().filter(|(_, value)| !value.is_null() && *value != "");
    let tidy = set.map(|(key, value)| match value.as_str() {
        Some(text) if key.ends_with("-data") => (key.clone(), text.replace(['\r', '\n'], "").into()),
        Some(text) => (key.clone(), text.trim_end_matches(['\r', '\n']).into()),
        None => (key.clone(), value.clone()),
    });
    serde_json::from_value(Value::Object(tidy.collect()))
        .map_err(|_| "a field of the kubeconfig has the wrong type".into())
}

/// The certificates that the server's must lead to, unless those are the system's.
fn authority(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>, String> {
    let pem = match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
        (Some(data), _) => {
            STANDARD.decode(data).map_err(|_| "the kubeconfig's certificate-authority-data is not base64")?
        }
        (None, Some(file)) => std::fs::read(file).map_err(|error| format!("cannot read {file}: {error}"))?,
        (None, None) => return Ok(None),
    };
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().map(|der| der.to_vec()).collect();
    if certificates.is_empty() {
        return Err("the kubeconfig's certificate authority holds no certificate in PEM format".into());
    }
    Ok(Some(certificates))
}

/// A kubeconfig with one context.
pub fn single(cluster: Value, user: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "member",
        "contexts": [{"name": "member", "context": {"cluster": "member", "user": "windlass"}}],
        "clusters": [{"name": "member", "cluster": cluster}],
        "users": [{"name": "windlass", "user": user}],
    })
}

fn inline(section: &Value, allowed: &[&str]) -> Result<Value, String> {
    let dangers =
        [(&RUNS_PROGRAM[..], "run a program"), (&READS_FILE, "read a file"), (&IMPERSONATES, "act as another user")];
    for (fields, danger) in dangers {
        if let Some(field) = fields.iter().find(|field| !section[**field].is_null() && section[**field] != "") {
            return Err(format!(
                "the kubeconfig's `{field}` would {danger}; give an inline token or certificate, as `windlass join` does"
            ));
        }
    }
    Ok(allowed.iter().map(|key| (*key, section[key].clone())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loaded(cluster: Value, user: Value) -> Result<kube::Config, String> {
        load(single(cluster, user).to_string().as_bytes())
    }

    #[test]
    fn what_kubectl_takes_is_taken() {
        let pem = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
        let wrapped = STANDARD.encode(pem).replacen('J', "J\r\n", 1);
        let cluster = json!({"server": "localhost:6443", "certificate-authority-data": wrapped, "proxy-url": ""});
        let config = loaded(cluster, Value::Null).unwrap();
        assert_eq!(config.cluster_url, "https://localhost:6443/");
        assert_eq!((config.root_cert.unwrap().len(), config.proxy_url), (1, None));
        let config =
            loaded(json!({"server": "localhost:8080", "proxy-url": "socks5://p:1"}), json!({"token": ""})).unwrap();
        assert_eq!(config.cluster_url, "http://localhost:8080/");
        assert_eq!(config.proxy_url.unwrap(), "socks5://p:1/");
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (cluster, user, cause) in [
            (json!({}), json!({}), "has no server"),
            (json!({"server": "https://a", "certificate-authority-data": "!"}), json!({}), "is not base64"),
            (json!({"server": "https://a", "certificate-authority-data": "YQ=="}), json!({}), "no certificate"),
            (json!({"server": "https://a"}), json!({"token": "a\nb"}), "token has a line break"),
            (json!({"server": "https://a"}), json!({"token": "\u{feff}a"}), "character that no token has"),
            (json!({"server": "https://a"}), json!({"as": "alice"}), "`as` would act as another user"),
        ] {
            assert!(loaded(cluster, user).unwrap_err().contains(cause), "{cause}");
        }
    }
}
