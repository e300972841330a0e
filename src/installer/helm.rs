//! A `helm upgrade` of a running release, as Helm 4 makes it without further flags.

use super::{
    Installer, Release, ToolSettings, WantedChart,
    release::{Action, CrdPolicy, HelmSettings},
};
use crate::{
    chart::record::{HelmRecord, Place},
    manifest::Json,
    problem::Result,
};

/// `chart` has the values that the command is given. Only if there are none does Helm keep those of the release.
pub fn upgrade(running: &HelmRecord, mut chart: WantedChart) -> Result<Release> {
    let Place { name, namespace, .. } = running.place();
    chart.name_release(&name)?;
    let (former, mut warnings) = (running.values()?, Vec::new());
    if chart.values().fields().next().is_none() {
        chart.merge(former);
    } else if let Some((key, _)) = former.fields().find(|(key, _)| chart.values().get(key).is_none()) {
        warnings.push(format!("with --values or --set, Helm drops the release's other values, such as {key}"));
    }
    let upgrade = Action {
        crds: CrdPolicy::Skip,
        is_server_side: None,
        replaces: false,
        takes_ownership: false,
        runs_hooks: true,
        creates_namespace: false,
    };
    let place = Place { storage: namespace.clone(), namespace: namespace.clone(), name: name.clone() };
    let install = Action { crds: CrdPolicy::Create, ..upgrade };
    let settings = HelmSettings { place, former_place: None, reinstalls_other_chart: false, install, upgrade };
    Ok(Release {
        installer: Installer::Helm,
        name,
        namespace,
        charts: vec![chart],
        manifests: Vec::new(),
        post_render: Default::default(),
        account: None,
        settings: ToolSettings::Helm(settings),
        warnings,
        doubts: Vec::new(),
    })
}
