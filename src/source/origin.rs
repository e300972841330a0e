//! One source, as far as fetching it goes.

use super::net::http;
use crate::api::{HelmSource, OciSource, Source, UrlSource};
use derive_more::Display;

/// Where files come from.
#[derive(Clone, Debug, Display)]
pub enum Origin {
    /// The name of a ConfigMap in Windlass's namespace.
    #[display("configMap {_0}")]
    ConfigMap(String),
    #[display("secret {_0}")]
    Secret(String),
    #[display("{}", http::shown_address(&_0.address))]
    Url(UrlSource),
    #[display("{}", source.reference)]
    Oci {
        source: OciSource,
        /// The digest that its tag was resolved to before.
        pinned: Option<String>,
    },
    #[display("chart {} {} from {}", source.chart, source.version, http::shown_address(&source.repository))]
    Chart {
        source: HelmSource,
        /// The same, for a chart in a registry.
        pinned: Option<String>,
    },
}

impl Origin {
    /// `None` for inline objects and for a package. `pinned` is the digest that a tag was resolved to before.
    pub fn of(source: &Source, pinned: Option<String>) -> Option<Self> {
        match source {
            Source { config_map: Some(named), .. } => Some(Self::ConfigMap(named.name.clone())),
            Source { secret: Some(named), .. } => Some(Self::Secret(named.name.clone())),
            Source { url: Some(source), .. } => Some(Self::Url(source.clone())),
            Source { oci: Some(source), .. } => Some(Self::Oci { source: source.clone(), pinned }),
            Source { helm: Some(source), .. } => Some(Self::Chart { source: source.clone(), pinned }),
            _ => None,
        }
    }

    /// The kind and name of the object that holds its files, unless they come from a server.
    pub fn object(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::ConfigMap(name) => Some(("ConfigMap", name)),
            Self::Secret(name) => Some(("Secret", name)),
            _ => None,
        }
    }

    pub fn pinned_to(&self, digest: Option<String>) -> Self {
        let mut origin = self.clone();
        if let Self::Oci { pinned, .. } | Self::Chart { pinned, .. } = &mut origin {
            *pinned = digest;
        }
        origin
    }

    pub fn chart(&self) -> Option<&HelmSource> {
        if let Self::Chart { source, .. } = self { Some(source) } else { None }
    }

    pub fn version(&self) -> Option<String> {
        self.chart().map(|source| source.version.clone())
    }
}
