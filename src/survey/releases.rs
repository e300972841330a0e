//! The operators that Helm has records of.

use super::{
    Surveyor,
    operator::{Operator, Origin},
};
use crate::{
    blocking::CHARTS,
    chart::record::{self, HelmRecord, Listed, Place},
    installer::Installer,
    manifest::{Class, Json, ObjectId, kinds::crd::Crd, marks::data},
    problem::Result,
};

pub(super) const BY_HELM: &str = "`helm uninstall`";

impl Surveyor<'_> {
    /// `None` if the records cannot be listed.
    pub(super) async fn releases(&self) -> Option<Vec<Operator>> {
        let all = self.read("Helm's releases", Listed::all(self.client, "", None).await)?;
        let newest = Listed::by_release(&all).filter_map(<[Listed]>::split_last);
        let newest = newest.filter(|(newest, _)| newest.status != "uninstalled");
        let read = async |(listed, older): (&Listed, &[Listed])| {
            let deployed = older.iter().rfind(|older| older.status == "deployed" && listed.status != "deployed");
            self.release(listed, deployed).await.unwrap_or_else(|problem| {
                let place = Place {
                    storage: listed.storage.clone(),
                    namespace: listed.storage.clone(),
                    name: listed.name.clone(),
                };
                Some(Operator { unknown: vec![format!("all that its record holds: {problem}")], ..of_place(place) })
            })
        };
        Some(self.each("Reading Helm's releases", newest.map(read).collect()).await.into_iter().flatten().collect())
    }

    /// An uninstall goes by the newest record. But if that has failed, what runs is the `deployed` one.
    async fn release(&self, newest: &Listed, deployed: Option<&Listed>) -> Result<Option<Operator>> {
        let describe = async |listed: &Listed| match listed.read(self.client).await? {
            Some(record) => CHARTS.run(move |_| described(&record)).await?.map(Some),
            None => Ok(None),
        };
        let Some((mut operator, mut copies)) = describe(newest).await? else { return Ok(None) };
        if let Some(deployed) = deployed
            && let Some((running, its_copies)) = describe(deployed).await?
        {
            (operator.chart, operator.version, copies) = (running.chart, running.version, its_copies);
            operator.traits.kubernetes = running.traits.kubernetes;
        }
        self.compare_crds(&mut operator, copies).await;
        Ok(Some(operator))
    }
}

pub(super) fn of_place(place: Place) -> Operator {
    let operator = Operator::new(Installer::Helm, &place.name, &place.namespace);
    Operator { origin: Origin::Helm(place), ..operator }
}

/// Also returns the CRDs of the chart's `crds` folder, as JSON.
fn described(record: &HelmRecord) -> Result<(Operator, Vec<String>)> {
    let (mut operator, metadata) = (of_place(record.place()), &record.chart.metadata);
    (operator.chart, operator.version) = (Some(metadata.name.clone()), Some(metadata.unstamped_version().into()));
    let (traits, time) = (&mut operator.traits, |text: &Option<String>| text.as_ref()?.parse().ok());
    traits.kubernetes = Some(metadata.kube_version.clone().unwrap_or_default());
    traits.has_subcharts = metadata.dependencies.as_ref().is_some_and(|all| !all.is_empty());
    traits.installed = time(&record.info.first_deployed);
    traits.upgraded = time(&record.info.last_deployed).filter(|_| record.number > 1);
    // An anchor that a later field refers to may have gone with the rest.
    for object in record::objects_in(&without_bulk(record.manifest())).or_else(|_| record.objects())? {
        let id = ObjectId::of(&object);
        traits.apis.insert((id.kind.to_string(), object["apiVersion"].text().into()));
        match id.class() {
            Class::Crd => {
                _ = traits.crds.insert(id.name.into(), (!data::helm_uninstall_keeps(&object)).then_some(BY_HELM))
            }
            // What is aggregated into a built-in role is for users.
            Class::Role
                if !object["metadata"]["labels"]
                    .fields()
                    .any(|(key, _)| key.ends_with("aggregate-to-admin") || key.ends_with("aggregate-to-edit")) =>
            {
                let is_of_extension = |group: &str| group.contains('.') && group != "rbac.authorization.k8s.io";
                let rules =
                    object["rules"].items().iter().filter(|rule| rule["apiGroups"].strings().any(is_of_extension));
                traits.rules.extend(rules.cloned())
            }
            _ => {}
        }
    }
    let mut copies = Vec::new();
    record.chart.each_crd(|copy| {
        if ObjectId::of(&copy).class() == Class::Crd {
            traits.crds.entry(Crd(&copy).name().into()).or_default();
            copies.push(copy.to_string());
        }
    });
    Ok((operator, copies))
}

/// The documents without their `spec` and `data`. Parsing those would take most of a survey's time and memory.
fn without_bulk(manifest: &str) -> String {
    let mut is_skipped = false;
    let kept = manifest.split_inclusive('\n').filter(|line| {
        if !line.starts_with([' ', '\t', '#', '\r', '\n']) {
            is_skipped = ["spec:", "data:"].contains(&line.trim_end());
        }
        !is_skipped
    });
    kept.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bulk_of_a_manifest_is_left_out() {
        let manifest = "kind: A\nspec:\r\n  a: |\n    kind: x\n\n# note\n  b: 1\nrules:\n- x\n---\ndata:\n  a: b\n---\n{spec: 1}\n";
        assert_eq!(without_bulk(manifest), "kind: A\nrules:\n- x\n---\n---\n{spec: 1}\n");
    }
}
