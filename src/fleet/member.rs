//! A cluster, as placement, overrides and waves see it.

use crate::{
    api::{FleetSpec, Override, selects},
    manifest::Json,
    problem::{Problem, Result},
    resources::Meta,
};
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Serialize)]
pub struct FleetMember {
    pub name: String,
    /// `None` if it is not registered.
    pub labels: Option<BTreeMap<String, String>>,
}

impl FleetMember {
    /// From a MemberCluster.
    pub fn of(object: &Value) -> Self {
        Self { name: object["metadata"]["name"].text().into(), labels: Some(Meta::of(object).labels) }
    }

    fn labels(&self) -> Result<&BTreeMap<String, String>> {
        let unknown = || format!("MemberCluster {} does not exist; register it with `windlass join`", self.name);
        self.labels.as_ref().ok_or_else(|| Problem::invalid(unknown()))
    }

    pub(super) fn label(&self, key: &str) -> Result<&str> {
        let missing =
            || Problem::invalid(format!("MemberCluster {} has no label {key:?}, which the values use", self.name));
        self.labels()?.get(key).map(String::as_str).ok_or_else(missing)
    }

    pub(super) fn is_meant_by(&self, entry: &Override) -> Result<bool> {
        match &entry.selector {
            Some(selector) => selects(Some(selector), Some(self.labels()?)).map_err(Problem::invalid),
            None => Ok(entry.cluster.as_ref() == Some(&self.name)),
        }
    }
}

/// The clusters that a fleet is placed on, by name. Of two `registered` ones with the same name, the later counts.
pub fn placed(spec: &FleetSpec, registered: impl IntoIterator<Item = FleetMember>) -> Result<Vec<FleetMember>> {
    // A faulty selector is refused even if there is no cluster to try it on.
    spec.placement.has("", None).map_err(Problem::invalid)?;
    let mut known = BTreeMap::from_iter(spec.placement.clusters.iter().map(|name| (name.clone(), None)));
    known.extend(registered.into_iter().map(|member| (member.name, member.labels)));
    known.retain(|name, labels| spec.placement.has(name, labels.as_ref()) == Ok(true));
    Ok(known.into_iter().map(|(name, labels)| FleetMember { name, labels }).collect())
}
