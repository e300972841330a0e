//! What a bundle needs of its cluster. This is a stored format.

mod constraint;
pub mod rule;

pub use constraint::Constraint;

use crate::manifest::Json;
use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Something that must be in the cluster before a bundle can run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "camelCase")]
pub enum Need {
    #[display("package {name} {range}")]
    Package {
        name: String,
        range: String,
    },
    #[display("API {kind} {group}/{version}")]
    Api {
        group: String,
        version: String,
        kind: String,
    },
    Constraint(Box<Constraint>),
    /// The lowest version of Kubernetes.
    #[display("Kubernetes {_0} or later")]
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

pub fn api_need(group: &str, api: &Value) -> Need {
    Need::Api { group: group.into(), version: api["version"].text().into(), kind: api["kind"].text().into() }
}
