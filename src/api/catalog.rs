//! Catalog: an OLM file-based catalog to take packages from.

use super::{Named, OciSource, UrlSource, Verify, schema};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::time::Duration;

/// Where the catalog is and how much it counts.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1",
    kind = "Catalog",
    doc = "An OLM file-based catalog that `package` sources are resolved against.",
    category = "windlass",
    status = "CatalogStatus",
    printcolumn = r#"{"name":"Priority","type":"integer","jsonPath":".spec.priority"}"#,
    printcolumn = r#"{"name":"Packages","type":"integer","jsonPath":".status.packages"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct CatalogSpec {
    /// The catalog's files. Exactly one key is set.
    pub source: CatalogSource,
    /// Among catalogs that have a package, the highest priority wins, then the first name.
    #[serde(default)]
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub priority: i32,
    /// How often a URL or registry is asked for changes. The default is `10m`.
    #[schemars(length(max = 32), regex(pattern = schema::DURATION))]
    pub interval: Option<String>,
    /// How bundle images are pulled. By default, as the catalog's own `oci` source is.
    pub bundles: Option<BundleAccess>,
}

impl CatalogSpec {
    pub fn interval(&self) -> Duration {
        schema::interval(self.interval.as_deref())
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct CatalogSource {
    /// A ConfigMap in Windlass's namespace.
    pub config_map: Option<Named>,
    /// A catalog file or a tar archive of them.
    pub url: Option<UrlSource>,
    /// A catalog image or artifact.
    pub oci: Option<OciSource>,
}

impl CatalogSource {
    pub fn secret(&self) -> Option<&str> {
        let of_url = self.url.as_ref().and_then(|url| url.secret.as_deref());
        of_url.or(self.oci.as_ref().and_then(|oci| oci.secret.as_deref()))
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BundleAccess {
    /// A `kubernetes.io/dockerconfigjson` Secret in Windlass's namespace.
    #[schemars(length(max = 253), regex(pattern = schema::DNS_NAME))]
    pub secret: Option<String>,
    /// Talk to the bundles' registries without TLS.
    #[serde(default, rename = "plainHTTP")]
    pub plain_http: bool,
    /// Accept a bundle only if it has a cosign signature.
    pub verify: Option<Box<Verify>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CatalogStatus {
    /// The generation of the spec that this status describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// The digest of the content in use.
    pub digest: Option<String>,
    /// How many packages it has.
    pub packages: Option<i64>,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
