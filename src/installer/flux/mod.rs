//! Reading a HelmRelease as Flux does: kustomize-controller's part first, and then helm-controller's.

mod builder;
mod kustomization;
mod source;
mod values;
mod variables;

pub use kustomization::{GROUP as KUSTOMIZE_GROUP, parent_of};

use super::{
    Inputs, Installer, Release, ToolSettings, WantedChart,
    fields::{cannot_follow, given, only_known},
    inputs::{is_of_cluster, namespace_of},
    post_render::PostRender,
    release::{Action, CrdPolicy, HelmSettings},
};
use crate::{
    api::Account,
    chart::record::Place,
    manifest::{Json, ObjectId},
    problem::{Problem, Result, some_of},
};
use builder::Builder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const GROUP: &str = "helm.toolkit.fluxcd.io";
pub const KIND: &str = "HelmRelease";

const FIELDS: &str = "chart chartRef values valuesFrom postRenderers postRenderStrategy commonMetadata releaseName \
    targetNamespace storageNamespace kubeConfig serviceAccountName driftDetection test interval timeout suspend dependsOn \
    maxHistory persistentClient waitStrategy healthCheckExprs install upgrade rollback uninstall";
const ACTION_FIELDS: &str = "crds serverSideApply disableHooks disableTakeOwnership remediation strategy timeout \
    disableWait disableWaitForJobs disableOpenAPIValidation disableSchemaValidation replace createNamespace skipCRDs \
    force preserveValues cleanupOnFail chartNameChangeStrategy";

pub fn is_release(object: &Value) -> bool {
    let id = ObjectId::of(object);
    id.group == GROUP && id.kind == KIND
}

/// Where Helm's records of a HelmRelease are, going by its spec.
pub fn place(object: &Value) -> Place {
    let (spec, own) = (&object["spec"], ObjectId::of(object));
    let target = given(&spec["targetNamespace"]);
    let by_default = || target.map_or_else(|| own.name.to_string(), |target| format!("{target}-{}", own.name));
    let mut name = given(&spec["releaseName"]).map_or_else(by_default, String::from);
    if name.len() > 53 {
        name = format!("{}-{}", &name[..name.floor_char_boundary(40)], hex::encode(&Sha256::digest(&name)[..6]));
    }
    let storage = given(&spec["storageNamespace"]).unwrap_or(&own.namespace).into();
    Place { storage, namespace: target.unwrap_or(&own.namespace).into(), name }
}

/// Where they are, going by what a HelmRelease in the cluster has last installed.
pub fn installed_place(live: &Value) -> Place {
    let (status, by_spec) = (&live["status"], place(live));
    let or = |field: &Value, otherwise: String| given(field).map_or(otherwise, String::from);
    Place {
        storage: or(&status["storageNamespace"], by_spec.storage),
        namespace: or(&status["history"][0]["namespace"], by_spec.namespace),
        name: or(&status["history"][0]["name"], by_spec.name),
    }
}

/// The chart of a HelmRelease in the cluster, without its values.
pub async fn chart_of(inputs: &Inputs<'_>, live: &Value) -> Result<WantedChart> {
    source::chart(&mut Builder::none(inputs), live).await
}

pub async fn read(inputs: &Inputs<'_>, written: &Value) -> Result<Release> {
    let of_input = kustomization::in_input(inputs, written).await;
    let (namespace, live) = locate(inputs, written, of_input).await?;
    let mut builder = Builder::of(inputs, written, live.as_ref(), of_input).await?;
    let mut object = written.clone();
    object.put(&["metadata", "namespace"], namespace);
    let object = builder.build(object).await?;
    let (spec, id, place) = (&object["spec"], ObjectId::of(&object), place(&object));
    only_known(spec, "spec", FIELDS)?;
    if !spec["kubeConfig"].is_null() {
        return Err(cannot_follow("spec.kubeConfig", "the release is in another cluster"));
    }
    if spec["upgrade"]["preserveValues"] == true {
        return Err(cannot_follow("spec.upgrade.preserveValues", "it keeps the defaults of the chart that runs"));
    }
    if spec["postRenderStrategy"] == "nohooks" && !spec["postRenderers"].items().is_empty() {
        return Err(cannot_follow("spec.postRenderStrategy", "Windlass gives the hooks to postRenderers too"));
    }
    let (install, upgrade) = (action(spec, "install")?, action(spec, "upgrade")?);
    let mut chart = source::chart(&mut builder, &object).await?;
    chart.name_release(&place.name)?;
    chart.skips_crds = [install.crds, upgrade.crds] == [CrdPolicy::Skip; 2];
    chart.source.skip_schema_validation =
        spec[if live.is_some() { "upgrade" } else { "install" }]["disableSchemaValidation"] == true;
    chart.is_stamped &= !live.as_ref().is_some_and(leaves_versions_unstamped);
    values::add(&mut builder, &object, &mut chart).await?;
    let Builder { secret_variables, mut warnings, doubts, .. } = builder;
    chart.secret_variables = secret_variables;
    if let Some(live) = &live {
        chart.former_secrets = secret_values_of(inputs, live).await;
    }
    warnings
        .extend((spec["suspend"] == true).then(|| "it is suspended, so nothing happens until it is resumed".into()));
    let origin = json!({format!("{GROUP}/name"): id.name, format!("{GROUP}/namespace"): id.namespace});
    let common_metadata = spec["commonMetadata"].clone();
    let account =
        given(&spec["serviceAccountName"]).map(|name| Account { namespace: id.namespace.into(), name: name.into() });
    Ok(Release {
        installer: Installer::Flux,
        name: id.name.into(),
        namespace: place.namespace.clone(),
        charts: vec![chart],
        manifests: Vec::new(),
        post_render: PostRender { kustomizations: post_renderers(spec)?, common_metadata, origin },
        account,
        settings: ToolSettings::Helm(HelmSettings {
            place,
            former_place: live.as_ref().map(installed_place),
            reinstalls_other_chart: spec["upgrade"]["chartNameChangeStrategy"] != "InPlaceUpdate",
            install,
            upgrade,
        }),
        warnings,
        doubts,
    })
}

/// What the cluster's copy takes from Secrets, as far as they can be read.
async fn secret_values_of(inputs: &Inputs<'_>, live: &Value) -> Vec<String> {
    let inputs = &Inputs { objects: &[], ..*inputs };
    let mut builder = Builder::of(inputs, live, Some(live), None).await.unwrap_or_else(|_| Builder::none(inputs));
    let mut chart = WantedChart::default();
    drop(builder.build(live.clone()).await);
    drop(values::add(&mut builder, live, &mut chart).await);
    chart.secret_variables = builder.secret_variables;
    chart.secret_values().into_iter().chain(chart.secret_texts).collect()
}

/// A HelmRelease's namespace, and its copy in the cluster.
async fn locate(inputs: &Inputs<'_>, written: &Value, parent: Option<&Value>) -> Result<(String, Option<Value>)> {
    let target = parent.filter(|_| !is_of_cluster(written)).and_then(|one| given(&one["spec"]["targetNamespace"]));
    let namespace = target.or(namespace_of(written)).filter(|namespace| !namespace.contains('$'));
    let id = ObjectId { namespace: namespace.unwrap_or_default().into(), ..ObjectId::of(written) };
    let mut found = inputs.all_named(&id).await?;
    let namespaces = Vec::from_iter(found.iter().filter_map(namespace_of).map(String::from));
    match (namespace, &namespaces[..]) {
        (Some(namespace), _) => Ok((namespace.into(), found.pop())),
        (None, [only]) => Ok((only.clone(), found.pop())),
        (None, all) => {
            let cluster = if all.is_empty() { "none".into() } else { format!("one in {}", some_of(all, 5, ", ")) };
            let way = "build its kustomization with -k, or add its Flux Kustomization with -f";
            Err(Problem::invalid(format!("it has no metadata.namespace, and the cluster has {cluster}; {way}")))
        }
    }
}

/// Whether helm-controller runs with `DisableChartDigestTracking`.
fn leaves_versions_unstamped(live: &Value) -> bool {
    let version = given(&live["status"]["history"][0]["chartVersion"]);
    live["spec"]["chartRef"]["kind"] == "OCIRepository" && version.is_some_and(|version| !version.contains('+'))
}

fn action(spec: &Value, name: &str) -> Result<Action> {
    let (fields, at) = (&spec[name], format!("spec.{name}"));
    only_known(fields, &at, ACTION_FIELDS)?;
    // The API's own description says that an upgrade skips them, but the controller has one default for both.
    let crds = match given(&fields["crds"]) {
        Some("Skip") => CrdPolicy::Skip,
        Some("Create") | None => CrdPolicy::Create,
        Some("CreateReplace") => CrdPolicy::CreateReplace,
        Some(_) => return Err(cannot_follow(&format!("{at}.crds"), "it is not Skip, Create or CreateReplace")),
    };
    let is_server_side = match &fields["serverSideApply"] {
        Value::String(word) if word != "auto" => Some(word == "enabled"),
        other => other.as_bool(),
    };
    Ok(Action {
        crds,
        is_server_side,
        replaces: fields["force"] == true,
        takes_ownership: fields["disableTakeOwnership"] != true,
        runs_hooks: fields["disableHooks"] != true,
        creates_namespace: fields["createNamespace"] == true,
    })
}

/// As kustomizations. The two older kinds of patch, which v2beta1 and v2beta2 have, come after `patches`.
fn post_renderers(spec: &Value) -> Result<Vec<Value>> {
    let kustomization = |(index, renderer): (usize, &Value)| {
        let (at, fields) = (format!("spec.postRenderers[{index}]"), &renderer["kustomize"]);
        only_known(renderer, &at, "kustomize")?;
        only_known(fields, &format!("{at}.kustomize"), "patches images patchesStrategicMerge patchesJson6902")?;
        let patch = |content: &Value, target: &Value| json!({"patch": content.to_string(), "target": target});
        let merges = fields["patchesStrategicMerge"].items().iter().map(|one| patch(one, &Value::Null));
        let edits = fields["patchesJson6902"].items().iter().map(|one| patch(&one["patch"], &one["target"]));
        let patches = Vec::from_iter(fields["patches"].items().iter().cloned().chain(merges).chain(edits));
        Ok(json!({"patches": patches, "images": fields["images"].items()}))
    };
    spec["postRenderers"].items().iter().enumerate().map(kustomization).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::text::yaml;

    #[test]
    fn a_release_is_named_and_stored_as_helm_controller_has_it() {
        let long = "monitoring-and-alerting-for-the-payments-team-in-europe-west";
        for (name, spec, expected) in [
            ("web", "{}", "flux flux web"),
            ("web", "{targetNamespace: apps}", "flux apps apps-web"),
            ("web", "{targetNamespace: apps, storageNamespace: apps, releaseName: site}", "apps apps site"),
            (long, "{}", "flux flux monitoring-and-alerting-for-the-payments-0952df532204"),
        ] {
            let found = place(&json!({"metadata": {"namespace": "flux", "name": name}, "spec": yaml::value(spec)}));
            assert_eq!(format!("{} {} {}", found.storage, found.namespace, found.name), expected);
        }
    }
}
