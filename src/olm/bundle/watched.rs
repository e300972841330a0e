//! The namespaces that a bundle's operator watches, which OLM calls its install mode.

use crate::{
    api::InstallationSpec,
    manifest::Json,
    problem::{Problem, Result, some_of},
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub(super) enum Watched<'s> {
    All,
    Only(BTreeSet<&'s str>),
}

impl<'s> Watched<'s> {
    pub fn of(csv: &Value, spec: &'s InstallationSpec) -> Result<Self> {
        let modes = csv["spec"]["installModes"].items().iter().filter(|mode| mode["supported"] == true);
        let supported = Vec::from_iter(modes.map(|mode| mode["type"].text()));
        let (own, wanted) = (&*spec.namespace, BTreeSet::from_iter(spec.watch_namespaces.iter().map(String::as_str)));
        let refusal = |wish: String| {
            let modes = if supported.is_empty() { "none".into() } else { some_of(&supported, 4, ", ") };
            Err(Problem::invalid(format!("{wish}; the install modes that it supports are: {modes}")))
        };
        let needed: &[&str] = match (wanted.len(), wanted.contains(own)) {
            (0, _) if supported.contains(&"AllNamespaces") => return Ok(Self::All),
            (0, _) if supported.contains(&"OwnNamespace") => return Ok(Self::Only([own].into())),
            (0, _) => return refusal("it can watch neither all namespaces nor its own, so set watchNamespaces".into()),
            (1, true) => &["OwnNamespace"],
            (1, false) => &["SingleNamespace"],
            (_, true) => &["MultiNamespace", "OwnNamespace"],
            (_, false) => &["MultiNamespace"],
        };
        match needed.iter().find(|mode| !supported.contains(mode)) {
            Some(mode) => refusal(format!("watchNamespaces needs the install mode {mode}")),
            None => Ok(Self::Only(wanted)),
        }
    }

    /// The value of `olm.targetNamespaces`.
    pub fn annotation(&self) -> String {
        match self {
            Self::All => String::new(),
            Self::Only(names) => Vec::from_iter(names.iter().copied()).join(","),
        }
    }

    /// A webhook's `namespaceSelector`.
    pub fn selector(&self) -> Value {
        match self {
            Self::All => Value::Null,
            Self::Only(names) if names.len() == 1 => json!({"matchLabels": {NAME_LABEL: names.first()}}),
            Self::Only(names) => json!({"matchExpressions": [{"key": NAME_LABEL, "operator": "In", "values": names}]}),
        }
    }
}
