//! The versions that a Helm repository or a registry has of some charts.

use super::index::{self, Versions};
use crate::{
    api::{HelmSource, OciSource},
    problem::Result,
    source::{
        Budget,
        net::{
            http::shown_address,
            http::{self, Server},
            login::Authorization,
        },
        oci::registry::Registry,
    },
};
use derive_more::Display;
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

/// What one request lists: all charts of a Helm repository, or one chart in a registry.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Display)]
#[display("{}", shown_address(address))]
pub struct Repository {
    address: String,
    pub secret: Option<String>,
    plain_http: bool,
}

#[derive(Clone, Default)]
pub struct Listing {
    /// Each chart that was asked for has an entry.
    pub charts: BTreeMap<String, Arc<[Box<str>]>>,
    conditions: HeaderMap,
    /// What a registry last accepted, which saves the request that only learns this.
    authorization: Authorization,
}

impl Repository {
    pub(in crate::source) fn of(source: &HelmSource) -> Self {
        let place = source.repository.trim_end_matches('/');
        let address = if source.is_in_registry() { format!("{place}/{}", source.chart) } else { place.into() };
        Self { address, secret: source.secret.clone(), plain_http: source.plain_http }
    }

    /// `None` unless it is in a registry.
    pub(in crate::source) fn artifact(&self, tag: &str) -> Option<OciSource> {
        let reference = format!("{}:{tag}", self.address.strip_prefix("oci://")?);
        Some(OciSource { reference, plain_http: self.plain_http, ..OciSource::default() })
    }

    pub(in crate::source) fn server(&self, secret: Option<&Value>, timeout: Duration) -> Result<Server> {
        Server::of_files(&self.address, secret, self.plain_http, timeout)
    }

    pub(in crate::source) async fn list(
        &self,
        charts: &BTreeSet<String>,
        known: &Listing,
        secret: Option<&Value>,
        timeout: Duration,
        budget: &mut Budget,
    ) -> Result<Listing> {
        let has_all = charts.iter().all(|chart| known.charts.contains_key(chart));
        let conditions = if has_all { known.conditions.clone() } else { HeaderMap::new() };
        if let Some(artifact) = self.artifact("latest") {
            let (mut registry, mut versions) = (Registry::new(&artifact, secret, timeout)?, Versions::default());
            registry.authorization = known.authorization.clone();
            // A tag without a dot is more likely a commit or a date than a version.
            let visit = |tag: &str| if tag.contains('.') { versions.add("", &tag.replace('_', "+")) } else { Ok(()) };
            let Some(conditions) = registry.tags(&conditions, visit, budget).await? else {
                return Ok(Listing { authorization: registry.authorization, ..known.clone() });
            };
            let versions = versions.take("");
            let charts = charts.iter().map(|chart| (chart.clone(), versions.clone())).collect();
            return Ok(Listing { charts, conditions, authorization: registry.authorization });
        }
        let server = self.server(secret, timeout)?;
        let response = server.ask(index::address(&server), &conditions, budget).await?;
        if response.status() == StatusCode::NOT_MODIFIED {
            return Ok(known.clone());
        }
        let (conditions, response) = (http::conditions(&response), response.error_for_status().map_err(http::failed)?);
        let mut versions = index::versions(response, charts.clone(), budget).await?;
        let charts = charts.iter().map(|chart| (chart.clone(), versions.take(chart))).collect();
        Ok(Listing { charts, conditions, ..Listing::default() })
    }
}
