//! The installation that a release gives one cluster.

use super::{placeholders, shared_values::Place};
use crate::{
    api::{CopyRef, FleetSpec, HelmSource, InstallationSpec, Override, ReleaseRef, names},
    chart::values,
    fleet::{FleetMember, waves},
    manifest::{Digest, Json},
    problem::{Problem, Result},
    source::{Origin, copies},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// Starts the key of a dependency's version among those that were taken for ranges.
pub const DEPENDENCY: &str = "dependency ";
/// Likewise, that of the stops on the way to a version. They are joined by spaces.
pub const STOPS: &str = "stops ";

/// This is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub id: Digest,
    pub template: InstallationSpec,
    pub overrides: Vec<Override>,
    /// The version that was taken for each range of the chart or the package.
    pub versions: BTreeMap<String, String>,
    pub copies: Vec<CopyRef>,
}

impl Release {
    /// The template's version, for people.
    pub fn version(&self) -> Option<String> {
        let wanted = wanted_version(&self.template);
        let taken = wanted.map(|wanted| self.versions.get(wanted).map_or(wanted, String::as_str).to_owned());
        self.template.version.clone().or(taken)
    }

    /// Whether the two are the same, but for copies that only one of them has.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let outline = |release: &Self| Digest::of(&(&release.template, &release.overrides, &release.versions));
        let differs =
            |mine: &CopyRef| other.copies.iter().any(|copy| copy.key == mine.key && copy.content != mine.content);
        outline(self) == outline(other) && !self.copies.iter().any(differs)
    }

    /// `release_name` is the one that a chart runs under there already, which it keeps unless the template names one.
    pub fn spec_for(&self, fleet: &str, member: &FleetMember, release_name: Option<&str>) -> Result<InstallationSpec> {
        let mut spec = template_for(&self.template, &self.overrides, member)?;
        let taken = wanted_version(&spec).and_then(|wanted| self.versions.get(wanted)).cloned();
        if let Some(helm) = spec.helm_mut() {
            // A child's own name differs from cluster to cluster.
            helm.release_name.get_or_insert_with(|| release_name.unwrap_or(fleet).into());
            (helm.version, helm.interval) = (taken.clone().unwrap_or(helm.version.clone()), None);
            let stops =
                self.versions.get(&format!("{STOPS}{}", helm.version)).into_iter().flat_map(|stops| stops.split(' '));
            let further = Vec::from_iter(stops.map(String::from).filter(|stop| !helm.through.contains(stop)));
            helm.through.extend(further);
        }
        let used = used_keys(&spec);
        spec.release = Some(Box::new(ReleaseRef {
            fleet: fleet.into(),
            id: self.id.into(),
            copies: self.copies.iter().filter(|copy| used.contains(&copy.key)).cloned().collect(),
            highest: taken.filter(|_| spec.helm().is_none()),
            dependencies: self
                .versions
                .iter()
                .filter_map(|(key, highest)| Some((key.strip_prefix(DEPENDENCY)?.into(), highest.clone())))
                .collect(),
        }));
        Ok(spec)
    }
}

/// The version or range that a spec asks of its chart or package.
pub fn wanted_version(spec: &InstallationSpec) -> Option<&str> {
    let of_package = || spec.package().map(|package| package.version.as_deref().unwrap_or("*"));
    spec.helm().map(|helm| &*helm.version).or_else(of_package)
}

pub fn set_version(spec: &mut InstallationSpec, version: &str) -> Result<()> {
    if let Some(package) = spec.sources.iter_mut().find_map(|source| source.package.as_mut()) {
        package.version = Some(version.into());
        return Ok(());
    }
    spec.helm_mut().ok_or_else(|| Problem::invalid("version needs a chart or a package"))?.version = version.into();
    Ok(())
}

fn used_keys(spec: &InstallationSpec) -> Vec<String> {
    let origins = spec.sources.iter().filter_map(|source| Origin::of(source, None));
    let at = |helm: &HelmSource, stop: &String| Origin::Chart {
        source: HelmSource { version: stop.clone(), ..helm.clone() },
        pinned: None,
    };
    let origins =
        origins.chain(spec.helm().into_iter().flat_map(|helm| helm.through.iter().map(|stop| at(helm, stop))));
    origins.map(|origin| copies::key_of(&origin)).chain(places(spec).map(|place| place.copy_key())).collect()
}

fn places(spec: &InstallationSpec) -> impl Iterator<Item = Place> {
    spec.helm().into_iter().flat_map(|helm| &helm.values_from).filter_map(Place::of)
}

/// The values that an installation with this spec reads itself.
pub fn uncopied(spec: &InstallationSpec) -> Vec<Place> {
    let is_copied = |key: String| spec.release.iter().flat_map(|release| &release.copies).any(|copy| copy.key == key);
    places(spec).filter(|place| !is_copied(place.copy_key())).collect()
}

/// The template with one cluster's overrides and placeholders.
pub fn template_for(
    template: &InstallationSpec,
    overrides: &[Override],
    member: &FleetMember,
) -> Result<InstallationSpec> {
    let mut spec = InstallationSpec { cluster: Some(member.name.clone()), ..template.clone() };
    for (index, entry) in overrides.iter().enumerate() {
        let about = |problem: Problem| problem.about(format_args!("overrides[{index}]"));
        if member.is_meant_by(entry).map_err(about)? {
            apply(&mut spec, entry).map_err(about)?;
        }
    }
    if let Some(helm) = spec.helm_mut() {
        helm.values.iter_mut().try_for_each(|values| placeholders::fill(values, member))?;
        helm.values_from.iter_mut().try_for_each(|source| placeholders::fill_source(source, member))?;
    }
    for query in spec.checks.iter_mut().filter_map(|check| check.prometheus.as_mut()) {
        query.query = placeholders::filled(&query.query, member)?;
    }
    Ok(spec)
}

/// The template with each override on its own.
pub fn each_override(spec: &FleetSpec) -> Result<Vec<InstallationSpec>> {
    let overridden = |entry| {
        let mut spec = spec.template.clone();
        apply(&mut spec, entry).map(|()| spec)
    };
    spec.overrides.iter().map(overridden).collect()
}

fn apply(spec: &mut InstallationSpec, entry: &Override) -> Result<()> {
    if let Some(version) = &entry.version {
        set_version(spec, version)?;
        // The template's would be shown for a version that it does not describe.
        spec.version = None;
    }
    if let Some(over) = entry.values.clone() {
        let helm = spec.helm_mut().ok_or_else(|| Problem::invalid("values need a chart"))?;
        values::merge(helm.values.get_or_insert(json!({})), over);
    }
    if !entry.values_from.is_empty() {
        let helm = spec.helm_mut().ok_or_else(|| Problem::invalid("valuesFrom needs a chart"))?;
        helm.values_from.extend(entry.values_from.iter().cloned());
    }
    if let Some(windows) = &entry.windows {
        spec.windows.clone_from(windows);
    }
    spec.patches.extend(entry.patches.iter().cloned());
    Ok(())
}

/// The installation with this spec, without its name, and its digest.
pub fn child(fleet: &str, labels: &BTreeMap<String, String>, spec: &InstallationSpec) -> (Value, Digest) {
    let mut labels = names::inheritable(labels);
    labels.insert(names::FLEET.into(), fleet.into());
    let metadata = json!({"labels": labels});
    let mut child =
        json!({"apiVersion": "windlass.dev/v1", "kind": "ControllerInstallation", "metadata": metadata, "spec": spec});
    let digest = Digest::of(&child);
    child.put(&["metadata", "annotations", names::DIGEST], digest.to_string());
    (child, digest)
}

/// A remark for each name and selector in the spec that matches nothing, which is most often a typo.
pub fn idle_rules(spec: &FleetSpec, placed: &[FleetMember]) -> Vec<String> {
    if placed.is_empty() {
        return vec!["its placement matches no member".into()];
    }
    let overrides = spec.overrides.iter().enumerate();
    let names = BTreeSet::from_iter(placed.iter().map(|member| &member.name));
    let idle = overrides.filter(|(_, entry)| match &entry.cluster {
        Some(cluster) => !names.contains(cluster),
        None => !placed.iter().any(|member| member.is_meant_by(entry) == Ok(true)),
    });
    let overrides = idle.map(|(index, entry)| match &entry.cluster {
        Some(cluster) => format!("overrides[{index}] names {cluster}, which is not placed"),
        None => format!("overrides[{index}] matches no placed cluster"),
    });
    let used = Vec::from_iter(placed.iter().map(|member| waves::index_of(spec, member)));
    let waves = spec.waves().iter().enumerate().filter(|(index, _)| !used.contains(index));
    let is_unknown = !spec.approved_wave.is_empty() && spec.waves().iter().all(|wave| wave.name != spec.approved_wave);
    let approval = is_unknown.then(|| format!("approvedWave names {}, which is no wave", spec.approved_wave));
    overrides.chain(waves.map(|(_, wave)| format!("wave {} has no cluster", wave.name))).chain(approval).collect()
}
