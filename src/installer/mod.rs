//! What Helm, Flux and Argo CD are asked to install, and what each would do about it.
//!
//! `helm`, `flux` and `argocd` read each tool's own input into a `Release`. `plan` foresees that release's upgrade, with
//! the renderer, the diff and the data check that an installation gets. Nothing here needs Windlass in the cluster.

pub mod argocd;
mod chart;
mod fields;
pub mod flux;
pub mod helm;
mod inputs;
pub mod plan;
mod post_render;
mod release;
pub mod repositories;

pub use chart::WantedChart;
pub use fields::cannot_follow;
pub use inputs::Inputs;
pub use release::{Installer, Release, ToolSettings};

use crate::{manifest::ObjectId, problem::Result};
use serde_json::Value;

/// Whether an object is a HelmRelease, or an Application that has a chart.
pub fn is_release(object: &Value) -> bool {
    flux::is_release(object) || argocd::has_chart(object)
}

/// What an object for which `is_release` holds asks for.
pub async fn read(inputs: &Inputs<'_>, object: &Value) -> Result<Release> {
    let release = match flux::is_release(object) {
        true => flux::read(inputs, object).await,
        false => argocd::read(inputs, object).await,
    };
    release.map_err(|problem| problem.about(ObjectId::of(object)))
}

/// Whether an object may tell something about a release: it is one, or a source, a Kustomization or a holder of values.
pub fn is_read(object: &Value) -> bool {
    let id = ObjectId::of(object);
    is_release(object) || id.has_keys() || id.group.ends_with(".toolkit.fluxcd.io")
}
