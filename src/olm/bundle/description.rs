//! What a bundle is, offers and needs.

use crate::{
    manifest::{Json, Need, Package, Revision, rendered::need::api_need},
    olm::format::{self, api_property, needs_of, package_property},
    problem::{Problem, Result, clip},
    version,
};
use serde_json::{Value, json};

pub(super) fn describe(csv: &Value, revision: &mut Revision) -> Result<()> {
    let (spec, mut properties) = (&csv["spec"], format::declared_properties(csv)?);
    let mut needs = needs_of(&properties).map_err(Problem::invalid)?;
    needs.extend(apis(spec, "required"));
    needs.extend(spec["nativeAPIs"].items().iter().map(|api| api_need(api["group"].text(), api)));
    match (spec["minKubeVersion"].text(), version::parse(spec["minKubeVersion"].text())) {
        ("", _) => {}
        (_, Some(lowest)) => needs.push(Need::Kubernetes(lowest.to_string())),
        (text, None) => revision.warnings.push(format!("minKubeVersion {:?} is no version", clip(text, 100))),
    }
    needs.sort();
    needs.dedup();
    revision.needs = needs;

    let (bundle, version) = (csv["metadata"]["name"].text(), spec["version"].text());
    let declared = properties.iter().find(|property| property["type"] == "olm.package");
    let name = declared.map_or(bundle.split('.').next().unwrap_or(bundle), |it| it["value"]["packageName"].text());
    let package = Package { name: name.into(), version: version.into(), bundle: bundle.into() };
    properties.retain(|property| property["type"] != "olm.package" && !format::is_bulky(property));
    properties.push(package_property(&package.name, version));
    properties.extend(apis(spec, "owned").map(|api| api_property(&api)));
    (revision.package, revision.properties) = (Some(package), json!(properties).to_string());
    Ok(())
}

/// `list` is `owned` or `required`.
fn apis<'s>(spec: &'s Value, list: &str) -> impl Iterator<Item = Need> + use<'s> {
    let of_crd = |crd: &Value| api_need(crd["name"].text().split_once('.').map_or("", |(_, group)| group), crd);
    let of_services = spec["apiservicedefinitions"][list].items().iter().map(|api| api_need(api["group"].text(), api));
    spec["customresourcedefinitions"][list].items().iter().map(of_crd).chain(of_services)
}
