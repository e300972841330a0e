//! Where release files come from.

use super::schema;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::{ops::Not, time::Duration};

/// Release files. Exactly one key is set.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct Source {
    /// Whole objects.
    #[serde(default)]
    #[schemars(schema_with = "schema::objects")]
    pub inline: Option<Vec<Value>>,
    /// A ConfigMap in Windlass's namespace. Its keys are read in order, as text or, for a binaryData key ending in `.gz`, as gzip.
    pub config_map: Option<Named>,
    /// A Secret in Windlass's namespace, whose keys are read in the same way. It is for release files that hold Secrets.
    pub secret: Option<Named>,
    /// A release file or a tar archive of them, fetched once.
    pub url: Option<UrlSource>,
    /// A Flux or ORAS artifact, or an OLM bundle image.
    pub oci: Option<OciSource>,
    /// A package from a Catalog, kept current along its channel.
    pub package: Option<PackageSource>,
    /// A Helm chart.
    pub helm: Option<HelmSource>,
}

impl Source {
    /// The kind and name of the ConfigMap or Secret that holds its files.
    pub fn object(&self) -> Option<(&'static str, &str)> {
        [("ConfigMap", &self.config_map), ("Secret", &self.secret)]
            .into_iter()
            .find_map(|(kind, named)| Some((kind, &*named.as_ref()?.name)))
    }

    /// The Secret with the credentials for its server.
    pub fn credentials(&self) -> Option<&str> {
        let secrets = [
            self.url.as_ref().map(|url| &url.secret),
            self.oci.as_ref().map(|oci| &oci.secret),
            self.helm.as_ref().map(|helm| &helm.secret),
        ];
        secrets.into_iter().flatten().find_map(Option::as_deref)
    }

    pub fn verify(&self) -> Option<&Verify> {
        self.oci.as_ref().map(|oci| &oci.verify).or(self.helm.as_ref().map(|helm| &helm.verify))?.as_deref()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Named {
    /// The object's name.
    #[schemars(length(max = 253), regex(pattern = schema::DNS_NAME))]
    pub name: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("self.address.startsWith('https://') || has(self.sha256)")
    .message("an http:// address needs a sha256"))]
pub struct UrlSource {
    /// An https:// address, or an http:// one together with `sha256`.
    #[schemars(length(max = 2048), regex(pattern = "^https?://"))]
    pub address: String,
    /// A folder or file of the archive, under its one top folder if it has one. A folder with a kustomization is built.
    #[schemars(length(min = 1, max = 1024))]
    pub path: Option<String>,
    /// The SHA-256 of the file, in hexadecimal.
    #[schemars(regex(pattern = "^[0-9a-fA-F]{64}$"))]
    pub sha256: Option<String>,
    /// A Secret in Windlass's namespace, with credentials or certificates for the server.
    #[schemars(length(max = 253), regex(pattern = schema::DNS_NAME))]
    pub secret: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OciSource {
    /// The artifact, by tag or digest. An installation resolves a tag once, when this entry changes.
    #[schemars(length(min = 1, max = 1024))]
    pub reference: String,
    /// A folder or file of the artifact, under its one top folder if it has one. A folder with a kustomization is built.
    #[schemars(length(min = 1, max = 1024))]
    pub path: Option<String>,
    /// A Secret in Windlass's namespace, with credentials or certificates for the registry.
    #[schemars(length(max = 253), regex(pattern = schema::DNS_NAME))]
    pub secret: Option<String>,
    /// Talk to this registry without TLS.
    #[serde(default, rename = "plainHTTP", skip_serializing_if = "Not::not")]
    pub plain_http: bool,
    /// Accept it only if it has a cosign signature.
    pub verify: Option<Box<Verify>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verify {
    /// One or more public keys, of which one must have signed the content.
    pub key: KeySource,
}

/// Exactly one of `configMap` and `secret` is set.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
#[serde(rename_all = "camelCase")]
pub struct KeySource {
    /// A key of a ConfigMap in Windlass's namespace.
    pub config_map: Option<DataKey>,
    /// A key of a Secret there.
    pub secret: Option<DataKey>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DataKey {
    /// The object's name.
    #[schemars(length(max = 253), regex(pattern = schema::DNS_NAME))]
    pub name: String,
    /// The key in it.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

impl Verify {
    /// The kind of the object that holds the public keys, and where in it they are.
    pub fn place(&self) -> Option<(&'static str, &DataKey)> {
        let KeySource { config_map, secret } = &self.key;
        config_map.as_ref().map(|key| ("ConfigMap", key)).or(secret.as_ref().map(|key| ("Secret", key)))
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PackageSource {
    /// The package's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The channel to follow; by default, the package's default channel.
    pub channel: Option<String>,
    /// A version range to stay inside, such as `>=1.2 <2`.
    pub version: Option<String>,
    /// The Catalog to take it from; by default, the one with the highest priority that has it.
    pub catalog: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("!self.repository.startsWith('http://') || has(self.plainHTTP) && self.plainHTTP")
    .message("an http:// repository needs plainHTTP: true"))]
#[serde(rename_all = "camelCase")]
pub struct HelmSource {
    /// The repository, as https://HOST/PATH, or the place in a registry that holds the chart, as oci://HOST/PATH.
    #[schemars(length(max = 2048), regex(pattern = "^(https?|oci)://"))]
    pub repository: String,
    /// The chart's name.
    #[schemars(length(min = 1, max = 253))]
    pub chart: String,
    /// The chart's version, or a range such as `^1.4` of which the highest is taken. It is the default for `spec.version`.
    #[schemars(length(min = 1, max = 128))]
    pub version: String,
    /// Minor or Major: an upgrade goes through the highest version of each minor or major on its way, one revision each.
    #[serde(default)]
    #[schemars(with = "String", extend("enum" = ["Minor", "Major"]))]
    pub steps: Option<Steps>,
    /// Versions that an upgrade goes through if they are on its way. With `steps`, each takes the place of the highest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 128), regex(pattern = schema::VERSION)))]
    pub through: Vec<String>,
    /// How often the repository is asked for new versions. The default is `10m` for a range, and never for one version.
    #[schemars(length(max = 32), regex(pattern = schema::DURATION))]
    pub interval: Option<String>,
    /// The name that the chart's templates see; by default, the installation's or the fleet's.
    #[schemars(length(max = 53), regex(pattern = schema::DNS_NAME))]
    pub release_name: Option<String>,
    /// Values from ConfigMaps and Secrets in Windlass's namespace, merged in order. They are watched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "atomic"))]
    pub values_from: Vec<ValuesSource>,
    /// Values that override those of `valuesFrom` and of the chart.
    #[serde(default)]
    #[schemars(schema_with = "schema::free_map")]
    pub values: Option<Value>,
    /// The paths of values that the chart gets as integers, as from `helm --set`. Any other number is a float, as from a file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 1024)))]
    pub integers: Vec<String>,
    /// The names of hooks that do not run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub skip_hooks: Vec<String>,
    /// Ignore the chart's values.schema.json, as for one that Helm rejects or that refers to other files.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub skip_schema_validation: bool,
    /// A Secret in Windlass's namespace, with credentials or certificates for the repository.
    #[schemars(length(max = 253), regex(pattern = schema::DNS_NAME))]
    pub secret: Option<String>,
    /// Talk to the repository without TLS.
    #[serde(default, rename = "plainHTTP", skip_serializing_if = "Not::not")]
    pub plain_http: bool,
    /// Accept it only if it has a provenance file by a PGP key or, in a registry, a cosign signature.
    pub verify: Option<Box<Verify>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Steps {
    Minor,
    Major,
}

impl HelmSource {
    pub fn has_stops(&self) -> bool {
        self.steps.is_some() || !self.through.is_empty()
    }

    pub fn interval(&self) -> Duration {
        schema::interval(self.interval.as_deref())
    }

    pub fn is_in_registry(&self) -> bool {
        self.repository.starts_with("oci://")
    }
}

/// Exactly one of `configMap` and `secret` is set.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("oneOf" = [{"required": ["configMap"]}, {"required": ["secret"]}]))]
#[serde(rename_all = "camelCase")]
pub struct ValuesSource {
    /// A key of a ConfigMap.
    pub config_map: Option<ValuesKey>,
    /// A key of a Secret. Its values appear in no status, Event, log or plan.
    pub secret: Option<ValuesKey>,
    /// The value to set to the key's text, such as `auth.password`. Without it, the key holds a values file.
    #[schemars(length(min = 1, max = 1024))]
    pub path: Option<String>,
}

impl ValuesSource {
    /// The kind of the object that holds the values, and where in it they are.
    pub fn place(&self) -> Option<(&'static str, &ValuesKey)> {
        match (&self.config_map, &self.secret) {
            (Some(key), None) => Some(("ConfigMap", key)),
            (None, Some(key)) => Some(("Secret", key)),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ValuesKey {
    /// The object's name. In a fleet, it and the key may have `${cluster.name}` and `${cluster.labels.KEY}`.
    #[schemars(length(max = 253), regex(pattern = schema::FILLED_NAME))]
    pub name: String,
    /// The key in it; `values.yaml` by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
}

impl ValuesKey {
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or("values.yaml")
    }

    /// Whether its name or its key has this text.
    pub fn has(&self, text: &str) -> bool {
        self.name.contains(text) || self.key().contains(text)
    }

    pub fn has_placeholder(&self) -> bool {
        self.has("${cluster.")
    }
}
