//! Whose each CRD is, and what would delete it.
//!
//! An installer's own list or mark counts first. A CRD that has neither goes to the one operator whose roles show that it
//! is the controller of that kind. The rest are grouped by their API groups.

use super::{
    crds::LiveCrd,
    installers::{BY_FLUX, Found, installations_of},
    operator::{CrdCount, Finding, Operator, Origin, Reason},
    releases::{self, BY_HELM},
};
use crate::{
    chart::record::Place,
    installer::{Installer, flux},
    manifest::{
        HelmMarks, Json,
        kinds::crd::Crd,
        marks::{data, managed_fields, tracking},
    },
};
use jiff::Timestamp;
use serde_json::Value;
use std::collections::BTreeSet;

/// An operator by its index, and what would delete the CRD.
type Claim = (usize, Option<String>);

pub(super) fn assign(mut found: Found, crds: Vec<LiveCrd>) -> Vec<Operator> {
    let mut unclaimed = Vec::new();
    for crd in crds {
        match claims(&mut found, Crd(&crd.object)) {
            claims if claims.is_empty() => unclaimed.push(crd),
            claims => claims.into_iter().for_each(|claim| add(&mut found.operators, claim, &crd)),
        }
    }
    let groups = BTreeSet::from_iter(unclaimed.iter().map(|crd| Crd(&crd.object).group().to_owned()));
    for mut crd in unclaimed {
        let claim = guess(&mut found, &mut crd, &groups);
        add(&mut found.operators, claim, &crd);
    }
    found.operators
}

fn add(operators: &mut [Operator], (index, deletion): Claim, crd: &LiveCrd) {
    let (operator, name) = (&mut operators[index], Crd(&crd.object).name());
    operator.crds.push(CrdCount { name: name.into(), objects: crd.objects });
    operator
        .findings
        .extend(crd.findings.iter().map(|one| Finding { reason: one.reason, message: one.message.clone() }));
    operator.unknown.extend(crd.unknown.iter().cloned());
    if let Some((deed, count)) = deletion.zip(crd.objects.filter(|count| *count > 0)) {
        let objects = if count == 1 { "its 1 object".into() } else { format!("its {count} objects") };
        operator.find(Reason::UninstallErasesData, format!("{deed} would delete {name} with {objects}"));
    }
}

/// The operators whose installers list the CRD, or have marked it.
fn claims(found: &mut Found, crd: Crd) -> Vec<Claim> {
    let (metadata, mut claims) = (&crd.0["metadata"], Vec::new());
    let origin = |key: &str| &metadata["labels"][format!("{}/{key}", flux::GROUP)];
    let marks = HelmMarks::on(crd.0);
    // A marked CRD was in the manifest, unless it is kept. With the records out of sight, that is all there is to go by.
    let is_deleted = !found.knows_releases && !data::helm_uninstall_keeps(crd.0);
    for (index, operator) in found.operators.iter().enumerate() {
        let is_marked = marks.as_ref().is_some_and(|marks| operator.is_release(marks));
        let deletion = match (operator.traits.crds.get(crd.name()), &operator.origin) {
            (Some(_), Origin::ArgoCd(_)) => is_pruned_by_argo(metadata).then_some("a prune by Argo CD"),
            (Some(deletion), _) => *deletion,
            (None, Origin::Flux(..)) if is_marked => is_deleted.then_some(BY_FLUX),
            (None, _) if is_marked => is_deleted.then_some(BY_HELM),
            (None, Origin::Flux(_, own))
                if ["name", "namespace"].iter().all(|key| own["metadata"][key] == *origin(key)) =>
            {
                None
            }
            _ if operator.installer == Installer::Windlass
                && installations_of(metadata).any(|name| name == operator.name) =>
            {
                let goes = found.cascading.contains(&operator.name) && installations_of(metadata).count() == 1;
                goes.then_some("with deletionPolicy Cascade, an uninstall")
            }
            _ => continue,
        };
        claims.push((index, deletion.map(String::from)));
    }
    for (index, _) in &claims {
        let operator = &mut found.operators[*index];
        if matches!(operator.origin, Origin::Flux(..))
            && marks.is_none()
            && !operator.traits.crds.contains_key(crd.name())
        {
            operator.traits.unchecked_crds.insert(crd.name().into());
        }
    }
    if let Some(HelmMarks { name, namespace }) = marks.filter(|_| claims.is_empty() && !found.knows_releases) {
        let release = releases::of_place(Place { storage: namespace.clone(), namespace, name });
        found
            .operators
            .push(Operator { unknown: vec!["what it runs: Helm's records cannot be read".into()], ..release });
        claims.push((found.operators.len() - 1, is_deleted.then(|| BY_HELM.into())));
    }
    claims
}

/// Argo CD does not mark a CRD, and so prunes none, unless an earlier version or the manifest has.
fn is_pruned_by_argo(metadata: &Value) -> bool {
    metadata["annotations"].get("argocd.argoproj.io/tracking-id").is_some()
        && !tracking::options(metadata, tracking::ARGO_SYNC_OPTIONS).any(|one| one == "Prune=false")
}

fn guess(found: &mut Found, live: &mut LiveCrd, groups: &BTreeSet<String>) -> Claim {
    let (crd, metadata) = (Crd(&live.object), &live.object["metadata"]);
    let is_by_helm =
        managed_fields::entries(metadata).any(|entry| entry["manager"] == "helm") && HelmMarks::on(crd.0).is_none();
    if let Some(index) = parent_chart(&found.operators, crd).filter(|_| is_by_helm) {
        found.operators[index].traits.unchecked_crds.insert(crd.name().into());
        return (index, None);
    }
    let controller = controller(&found.operators, crd);
    if let Some((id, prunes)) = flux::parent_of(crd.0).and_then(|id| found.kustomizations.get_key_value(&id)) {
        let is_exempt = ["labels", "annotations"].iter().any(|map| metadata[map][tracking::FLUX_PRUNE] == "disabled");
        let (id, deletion) = (id.clone(), (*prunes && !is_exempt).then(|| format!("a prune by {id}")));
        return (
            controller.unwrap_or_else(|| line(found, Operator::new(Installer::Flux, &id.name, &id.namespace))),
            deletion,
        );
    }
    match lack_of_owner(found, crd, controller, is_by_helm) {
        Ok(finding) => live.findings.extend(finding),
        Err(why) => live.unknown.push(format!("who has installed its CRDs: {why}")),
    }
    let above =
        groups.iter().filter(|group| crd.group().ends_with(&format!(".{group}"))).min_by_key(|group| group.len());
    let group = above.map_or(crd.group(), String::as_str);
    (controller.unwrap_or_else(|| line(found, Operator::new(Installer::Unknown, group, ""))), None)
}

/// The finding for a CRD that no installer lists, unless something else looks after it. An error if that cannot be told.
fn lack_of_owner(
    found: &Found,
    crd: Crd,
    controller: Option<usize>,
    is_by_helm: bool,
) -> Result<Option<Finding>, &'static str> {
    let metadata = &crd.0["metadata"];
    let installs_it = |index: usize| {
        found.operators[index].may(&["create"], "apiextensions.k8s.io", "customresourcedefinitions")
            && !managed_fields::entries(metadata).any(managed_fields::is_installer)
    };
    let has_other_owner = !metadata["ownerReferences"].items().is_empty()
        || ["addonmanager.kubernetes.io/mode", "olm.operatorframework.io/owner-name"]
            .iter()
            .any(|key| metadata["labels"].get(key).is_some());
    // Each upgrade of Windlass applies its own.
    if has_other_owner || crd.group() == "windlass.dev" || controller.is_some_and(installs_it) {
        return Ok(None);
    }
    let is_unreadable = |operator: &Operator| operator.place().is_some() && operator.traits.kubernetes.is_none();
    if !found.is_complete || is_by_helm && found.operators.iter().any(is_unreadable) {
        return Err("not all installers could be read");
    }
    let managers = Vec::from_iter(managed_fields::entries(metadata).map(|entry| entry["manager"].text()));
    let is_of_gitops = |manager: &&str| tracking::ARGO_MANAGERS.contains(manager) || *manager == "helm-controller";
    if managers.iter().any(is_of_gitops) || !tracking::marks(metadata).is_empty() {
        return Err("Flux or Argo CD has written them, and may do so from another cluster");
    }
    let trace = match HelmMarks::on(crd.0) {
        Some(HelmMarks { name, namespace }) => format!("Helm's release {namespace}/{name} has left it"),
        None => format!("it was written by {}", managers.first().unwrap_or(&"an unknown tool")),
    };
    let message = format!("no installer claims {}, so none upgrades it; {trace}", crd.name());
    Ok(Some(Finding { reason: Reason::OrphanedCRD, message }))
}

/// The index of an operator that is only known by its CRDs.
fn line(found: &mut Found, new: Operator) -> usize {
    let is_it = |one: &Operator| {
        (one.installer, &one.name, &one.namespace) == (new.installer, &new.name, &new.namespace)
            && one.place().is_none()
    };
    found.operators.iter().position(is_it).unwrap_or_else(|| {
        found.operators.push(new);
        found.operators.len() - 1
    })
}

/// The release that was installed as the CRD was created, if a subchart of it may have brought that. Helm records no subchart.
fn parent_chart(operators: &[Operator], crd: Crd) -> Option<usize> {
    let created: Timestamp = crd.0["metadata"]["creationTimestamp"].text().parse().ok()?;
    let distance = |(index, operator): (usize, &Operator)| {
        let seconds =
            operator.traits.installed.filter(|_| operator.traits.has_subcharts)?.duration_since(created).as_secs();
        let uses = operator.may(&["get", "list", "watch", "update", "patch"], crd.group(), crd.plural());
        // Helm creates the CRDs, waits for them, and then stores the release.
        (uses || (0..=30).contains(&seconds)).then_some((!uses, seconds.abs(), index))
    };
    operators.iter().enumerate().filter_map(distance).min().map(|(.., index)| index)
}

/// The one operator that may write the status of the CRD's objects.
fn controller(operators: &[Operator], crd: Crd) -> Option<usize> {
    let status = format!("{}/status", crd.plural());
    let mut controllers =
        operators.iter().enumerate().filter(|(_, one)| one.may(&["update", "patch"], crd.group(), &status));
    controllers.next().filter(|_| controllers.next().is_none()).map(|(index, _)| index)
}
