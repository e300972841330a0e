//! What a revision must prove before it is Ready: `spec.resources` and `spec.checks`.

use super::schema;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::{ops::Not, time::Duration};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// How many may turn unready, as a percentage or a number. The default is `10%`, and `100%` turns the check off.
    #[serde(default)]
    #[schemars(schema_with = "schema::share")]
    pub tolerate: Option<IntOrString>,
    /// How long after the workloads have rolled out they are looked at. The default is `30s`.
    #[schemars(length(max = 32), regex(pattern = schema::DURATION))]
    pub settle: Option<String>,
}

impl Resources {
    /// How many of `total` may turn unready.
    pub fn tolerated(&self, total: usize) -> usize {
        self.tolerate.as_ref().map_or(total / 10, |share| schema::share_of(share, total))
    }

    pub fn settle(&self) -> Duration {
        schema::duration(self.settle.as_deref()).unwrap_or(Duration::from_secs(30))
    }

    pub fn is_off(&self) -> bool {
        matches!(&self.tolerate, Some(IntOrString::String(share)) if share == "100%")
    }
}

/// Exactly one of `helmTests`, `job` and `prometheus` is set.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("(has(self.helmTests) && self.helmTests ? 1 : 0) + (has(self.job) ? 1 : 0) + (has(self.prometheus) ? 1 : 0) == 1")
    .message("set exactly one of helmTests: true, job and prometheus"))]
#[serde(rename_all = "camelCase")]
pub struct Check {
    /// What messages and plans call it.
    #[schemars(length(max = 63), regex(pattern = schema::DNS_LABEL))]
    pub name: String,
    /// Run the chart's tests, as `helm test` does.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub helm_tests: bool,
    /// The spec of a Job that must complete. Unless it says otherwise, a pod that fails is not tried again.
    #[serde(default)]
    #[schemars(schema_with = "schema::job")]
    pub job: Option<Value>,
    /// A query that must return a sample.
    pub prometheus: Option<Query>,
}

/// Exactly one of `service` and `url` is set. Revisions and inventories store it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.service) != has(self.url)").message("set exactly one of service and url"))]
#[x_kube(validation = Rule::new("!has(self.secret) || has(self.url)").message("secret goes with url"))]
pub struct Query {
    /// Prometheus's Service in the installation's cluster. It is reached through the API server.
    pub service: Option<ServicePort>,
    /// Prometheus's address, up to `/api/v1`, as Windlass itself reaches it.
    #[schemars(length(max = 2048), regex(pattern = r"^https?://[^\s/?#@]+(/[^\s?#]*)?$"))]
    pub url: Option<String>,
    /// A Secret in Windlass's namespace, with credentials or certificates for `url`.
    #[schemars(length(max = 253), regex(pattern = schema::DNS_NAME))]
    pub secret: Option<String>,
    /// The query, in PromQL.
    #[schemars(length(max = 4096), regex(pattern = r"\S"))]
    pub query: String,
    /// How long it must go on returning one, such as `5m`. By default, once is enough.
    #[serde(rename = "for")]
    #[schemars(length(max = 32), regex(pattern = schema::DURATION))]
    pub period: Option<String>,
}

impl Query {
    pub fn period(&self) -> Duration {
        schema::duration(self.period.as_deref()).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServicePort {
    /// The Service's namespace.
    #[schemars(length(max = 63), regex(pattern = schema::DNS_LABEL))]
    pub namespace: String,
    /// The Service's name.
    #[schemars(length(max = 63), regex(pattern = schema::DNS_LABEL))]
    pub name: String,
    /// The number or the name of its port.
    #[schemars(schema_with = "schema::port")]
    pub port: IntOrString,
}

impl ServicePort {
    /// The name that the API server's proxy, and a role, know it by.
    pub fn proxy_name(&self) -> String {
        match &self.port {
            IntOrString::Int(port) => format!("{}:{port}", self.name),
            IntOrString::String(port) => format!("{}:{port}", self.name),
        }
    }
}
