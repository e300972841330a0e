//! Finding each operator once: Flux keeps a Helm release, and one that Windlass has taken over may still have its records.

use super::{
    Surveyor,
    operator::{Operator, Origin, Reason},
};
use crate::{
    api::{DeletionPolicy, InstallationSpec, names},
    installer::{Installer, WantedChart, argocd, flux},
    manifest::{HelmMarks, Json, ObjectId},
    resources::LAST_APPLIED,
};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

const OLM_GROUP: &str = "operators.coreos.com";

pub(super) struct Found {
    pub operators: Vec<Operator>,
    /// Flux's Kustomizations, each with whether it prunes.
    pub kustomizations: BTreeMap<ObjectId, bool>,
    /// The installations whose uninstall takes users' objects.
    pub cascading: BTreeSet<String>,
    pub knows_releases: bool,
    /// Every installer's objects could be listed.
    pub is_complete: bool,
}

impl Surveyor<'_> {
    pub(super) async fn installers(&self) -> Found {
        let lean = |mut object: Value| {
            object.remove_at("/metadata/annotations", LAST_APPLIED);
            object
        };
        let is_here = |object: &Value| object["spec"]["kubeConfig"].is_null() && object["spec"]["cluster"].is_null();
        let (releases, of_flux, kustomizations, applications, subscriptions, versions, installations) = tokio::join!(
            self.releases(),
            self.list((flux::GROUP, flux::KIND), "", |object| Some(lean(object)).filter(is_here)),
            self.list((flux::KUSTOMIZE_GROUP, "Kustomization"), "", |object| {
                let spec = &object["spec"];
                Some((ObjectId::of(&object), spec["prune"] == true || spec["deletionPolicy"] == "Delete"))
            }),
            self.list((argocd::GROUP, "Application"), "", |object| of_application(lean(object))),
            self.list((OLM_GROUP, "Subscription"), "", Some),
            // OLM copies each into every namespace that it watches.
            self.list((OLM_GROUP, "ClusterServiceVersion"), "!olm.copiedFrom", |object| Some(of_bundle(&object))),
            self.list(("windlass.dev", "ControllerInstallation"), "", |object| {
                let id = ObjectId::of(&object).to_string();
                is_here(&object).then(|| self.read(&id, of_installation(object)))?
            }),
        );
        let knows_releases = releases.is_some();
        let are_listed = [of_flux.is_some(), kustomizations.is_some(), applications.is_some(), versions.is_some()];
        let is_complete = knows_releases && installations.is_some() && !are_listed.contains(&false);
        let (mut operators, mut cascading) = (releases.unwrap_or_default(), BTreeSet::new());
        of_flux.into_iter().flatten().for_each(|object| add_helm_release(&mut operators, object, knows_releases));
        operators.extend(applications.into_iter().flatten());
        operators.extend(of_olm(subscriptions.unwrap_or_default(), versions.unwrap_or_default()));
        for (operator, spec, has_applied) in installations.into_iter().flatten() {
            if let Some(name) = spec.release_name(&operator.name) {
                let marks = HelmMarks { name: name.into(), namespace: spec.namespace.clone() };
                let is_former = |one: &Operator| one.is_release(&marks) || is_application_of(one, &marks);
                operators.retain(|one| !has_applied || !is_former(one));
                for former in operators.iter_mut().filter(|one| is_former(one)) {
                    former.unknown.push(format!("whose it is: installation {} is taking it over", operator.name));
                    former.heir = Some(operator.name.clone());
                }
            }
            cascading.extend((spec.deletion_policy == DeletionPolicy::Cascade).then(|| operator.name.clone()));
            operators.push(operator);
        }
        let kustomizations = kustomizations.into_iter().flatten().collect();
        Found { operators, kustomizations, cascading, knows_releases, is_complete }
    }
}

fn add_helm_release(operators: &mut Vec<Operator>, object: Value, knows_releases: bool) {
    let (place, name) = (flux::installed_place(&object), object["metadata"]["name"].text());
    let is_it =
        |one: &Operator| one.place().is_some_and(|own| (&own.storage, &own.name) == (&place.storage, &place.name));
    let mut operator =
        operators.iter().position(is_it).map(|index| operators.swap_remove(index)).unwrap_or_else(|| {
            let last = |key: &str| object["status"]["history"][0][key].as_str().map(String::from);
            let why = if knows_releases { "Flux has not installed it" } else { "Helm's records cannot be read" };
            let unknown = vec![format!("what it runs: {why}")];
            Operator { chart: last("chartName"), version: last("chartVersion"), unknown, ..Operator::default() }
        });
    let deletions = operator.traits.crds.values_mut().flatten();
    deletions.for_each(|deletion| *deletion = BY_FLUX);
    let (name, namespace) = (name.to_owned(), Some(place.namespace.clone()));
    operators.push(Operator {
        name,
        namespace,
        installer: Installer::Flux,
        origin: Origin::Flux(place, object),
        ..operator
    });
}

pub(super) const BY_FLUX: &str = "deleting or pruning the HelmRelease";

/// An Application counts if it has a chart or CRDs.
fn of_application(mut object: Value) -> Option<Operator> {
    let resources = object.remove_at("/status", "resources").unwrap_or_default();
    let (name, namespace) = (object["metadata"]["name"].text(), object["spec"]["destination"]["namespace"].text());
    let mut operator = Operator::new(Installer::ArgoCd, name, namespace);
    for listed in resources.items() {
        let api = [listed["group"].text(), listed["version"].text()].join("/");
        operator.traits.apis.insert((listed["kind"].text().into(), api));
        if listed["kind"] == "CustomResourceDefinition" {
            operator.traits.crds.insert(listed["name"].text().into(), None);
        }
    }
    let counts = argocd::is_local(&object) && (argocd::has_chart(&object) || !operator.traits.crds.is_empty());
    operator.version = argocd::synced_version(&object).map(String::from);
    for (map, bulky) in [("/status", "operationState"), ("/status", "summary"), ("/status/sync", "comparedTo")] {
        object.remove_at(map, bulky);
    }
    counts.then_some(Operator { origin: Origin::ArgoCd(object), ..operator })
}

fn is_application_of(operator: &Operator, marks: &HelmMarks) -> bool {
    let Origin::ArgoCd(application) = &operator.origin else { return false };
    operator.namespace.as_ref() == Some(&marks.namespace) && argocd::release_name(application) == Some(&marks.name)
}

/// With the name of its ClusterServiceVersion.
fn of_bundle(version: &Value) -> Operator {
    let (id, spec) = (ObjectId::of(version), &version["spec"]);
    let mut operator = Operator::new(Installer::Olm, &id.name, &id.namespace);
    operator.version = spec["version"].as_str().map(String::from);
    let owned = spec["customresourcedefinitions"]["owned"].items().iter();
    operator.traits.crds = owned.map(|crd| (crd["name"].text().into(), None)).collect();
    operator.traits.kubernetes =
        Some(spec["minKubeVersion"].as_str().map(|least| format!(">={least}")).unwrap_or_default());
    operator
}

/// OLM's own resolver has found what is next in the channel.
fn of_olm(subscriptions: Vec<Value>, mut bundles: Vec<Operator>) -> Vec<Operator> {
    let mut operators = Vec::new();
    for subscription in subscriptions {
        let (namespace, status) = (subscription["metadata"]["namespace"].text(), &subscription["status"]);
        let (installed, next) = (status["installedCSV"].text(), status["currentCSV"].text());
        let is_its =
            |one: &mut Operator| one.namespace.as_deref() == Some(namespace) && [installed, next].contains(&&*one.name);
        let mut own = Vec::from_iter(bundles.extract_if(.., is_its));
        own.sort_by_key(|bundle| bundle.name == installed);
        let missing = || Operator {
            unknown: vec!["what it runs: no ClusterServiceVersion was found".into()],
            ..Operator::new(Installer::Olm, "", namespace)
        };
        let mut operator =
            Operator { name: subscription["spec"]["name"].text().into(), ..own.pop().unwrap_or_else(missing) };
        if !installed.is_empty() && !next.is_empty() && installed != next {
            operator.find(Reason::Outdated, format!("its channel has {next}, and {installed} runs"));
        }
        operator.latest = operator.version.clone().filter(|_| status["state"] == "AtLatestKnown");
        operators.push(operator);
    }
    // OLM's own server is a ClusterServiceVersion too.
    operators.extend(bundles.into_iter().filter(|bundle| bundle.name != "packageserver"));
    operators
}

/// With whether it has applied a revision, and so has taken over from any former installer.
fn of_installation(mut object: Value) -> serde_json::Result<(Operator, InstallationSpec, bool)> {
    let spec: InstallationSpec = serde_json::from_value(object["spec"].take())?;
    let mut operator = Operator::new(Installer::Windlass, object["metadata"]["name"].text(), &spec.namespace);
    let of_chart = object["status"]["sources"].items().iter().find_map(|source| source["version"].as_str());
    operator.version = of_chart.or(object["status"]["version"].as_str()).map(String::from);
    operator.chart = spec.helm().map(|helm| helm.chart.clone());
    operator.source = spec.helm().map(|helm| WantedChart {
        source: crate::api::HelmSource { values: None, ..helm.clone() },
        ..WantedChart::default()
    });
    Ok((operator, spec, object["status"]["revision"].is_string()))
}

/// The installations whose owner label a CRD has.
pub(super) fn installations_of(metadata: &Value) -> impl Iterator<Item = &str> {
    metadata["labels"].fields().filter_map(|(key, _)| key.strip_prefix(names::OWNER_PREFIX))
}
