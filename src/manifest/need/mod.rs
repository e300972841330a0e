//! What a bundle needs of its cluster. This is a stored format.

mod constraint;
pub mod rule;

pub use constraint::Constraint;

use super::Json;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;

/// Something that must be in the cluster before a bundle can run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Need {
    Package {
        name: String,
        range: String,
    },
    Api {
        group: String,
        version: String,
        kind: String,
    },
    Constraint(Box<Constraint>),
    /// The lowest version of Kubernetes.
    Kubernetes(String),
}

impl Need {
    /// The range of versions that it holds a package to, which runs at this version if at all.
    pub fn range_on(&self, package: &str, running: Option<&str>) -> Option<String> {
        match self {
            Self::Package { name, range } if name == package => Some(range.clone()),
            Self::Constraint(constraint) => constraint.range_on(package, running?),
            _ => None,
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Package { name, range } => write!(f, "package {name} {range}"),
            Self::Api { group, version, kind } => write!(f, "API {kind} {group}/{version}"),
            Self::Constraint(constraint) => constraint.fmt(f),
            Self::Kubernetes(version) => write!(f, "Kubernetes {version} or later"),
        }
    }
}

pub fn api_need(group: &str, api: &Value) -> Need {
    Need::Api { group: group.into(), version: api["version"].text().into(), kind: api["kind"].text().into() }
}
