//! A release as another tool is asked to make it.

use super::{WantedChart, post_render::PostRender};
use crate::{api::Account, chart::record::Place};
use derive_more::Display;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
pub enum Installer {
    Helm,
    Flux,
    #[serde(rename = "ArgoCD")]
    #[display("Argo CD")]
    ArgoCd,
    #[serde(rename = "OLM")]
    #[display("OLM")]
    Olm,
    Windlass,
    #[default]
    Unknown,
}

pub struct Release {
    pub installer: Installer,
    /// That of the Helm release, the HelmRelease or the Application.
    pub name: String,
    /// Where objects go that name no namespace.
    pub namespace: String,
    /// Only an Application can have several.
    pub charts: Vec<WantedChart>,
    /// What an Application's other sources hold.
    pub manifests: Vec<Value>,
    pub post_render: PostRender,
    /// The account that the tool acts as.
    pub account: Option<Account>,
    pub settings: ToolSettings,
    pub warnings: Vec<String>,
    /// Why it may differ from what the tool goes by. Each starts with "whether".
    pub doubts: Vec<String>,
}

pub enum ToolSettings {
    /// Flux runs Helm too.
    Helm(HelmSettings),
    ArgoCd(SyncSettings),
}

impl ToolSettings {
    pub fn place(&self) -> Option<&Place> {
        if let Self::Helm(settings) = self { Some(&settings.place) } else { None }
    }

    pub fn runs_hooks(&self) -> bool {
        !matches!(self, Self::Helm(settings) if !settings.upgrade.runs_hooks)
    }
}

#[derive(Clone)]
pub struct HelmSettings {
    pub place: Place,
    /// Where Flux has installed it before. If that is elsewhere, it is uninstalled there.
    pub former_place: Option<Place>,
    /// A release of a chart with another name is uninstalled first.
    pub reinstalls_other_chart: bool,
    pub install: Action,
    pub upgrade: Action,
}

/// How Helm is told to install or to upgrade.
#[derive(Clone, Copy)]
pub struct Action {
    pub crds: CrdPolicy,
    /// `None` follows the last record, and is true for an install.
    pub is_server_side: Option<bool>,
    /// Objects are replaced whole, unless they are applied server-side.
    pub replaces: bool,
    pub takes_ownership: bool,
    pub runs_hooks: bool,
    pub creates_namespace: bool,
}

/// What is done with `crds` folders, in Flux's words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CrdPolicy {
    Skip,
    Create,
    CreateReplace,
}

#[derive(Clone, Default)]
pub struct SyncSettings {
    /// The Application's own.
    pub namespace: String,
    /// Such as `ServerSideApply=true`.
    pub options: Vec<String>,
    pub prunes: bool,
    /// The entries of `ignoreDifferences`, if a sync respects them.
    pub ignored: Vec<Value>,
}
