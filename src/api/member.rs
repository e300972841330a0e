//! MemberCluster: another cluster to install into.

use super::schema;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// How to reach the cluster.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1",
    kind = "MemberCluster",
    doc = "Another cluster that Windlass installs operators into.",
    category = "windlass",
    status = "MemberStatus",
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.kubernetesVersion"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Token expires","type":"string","jsonPath":".status.tokenExpiresAt","priority":1}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct MemberSpec {
    /// A kubeconfig in a Secret. Only its inline server, CA and credentials are used.
    pub kubeconfig_secret: SecretKey,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The Secret's name.
    #[schemars(length(max = 253), regex(pattern = schema::DNS_NAME))]
    pub name: String,
    /// Its namespace; Windlass's own by default.
    #[schemars(length(max = 63), regex(pattern = schema::DNS_NAME))]
    pub namespace: Option<String>,
    /// The key that holds the kubeconfig; `value` by default, as Cluster API writes it.
    pub key: Option<String>,
}

impl SecretKey {
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or("value")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberStatus {
    /// The generation of the spec that this status describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// The version that the member's API server last reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// When the token in its kubeconfig ends, if it tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_expires_at: Option<Time>,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
