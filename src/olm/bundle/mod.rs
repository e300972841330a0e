//! An OLM `registry+v1` bundle as plain objects, with what OLM would add to them.

mod api_services;
mod description;
mod permissions;
mod serving;
#[cfg(test)]
mod tests;
mod user_roles;
mod watched;
mod webhooks;

pub use user_roles::crd_of_user_role;

use super::format::{self, strays};
use crate::{
    api::InstallationSpec,
    manifest::{
        Json, ObjectId, Revision,
        rendered::draft::{Draft, Drafts, PackedDraft},
        text::limits::Size,
    },
    problem::{Problem, Result},
};
use serde_json::{Value, json};
use serving::Servers;
use std::collections::BTreeSet;
use watched::Watched;

/// Each entry of a ClusterServiceVersion grows into much more, and all of that is parsed at once.
const MAX_ENTRIES: usize = 1000;

pub fn is_csv(draft: &PackedDraft) -> bool {
    draft.id.kind == "ClusterServiceVersion" && draft.open().is_ok_and(|draft| format::is_csv(&draft.body))
}

/// Replaces the ClusterServiceVersion among `drafts`, if there is one, by what it describes.
pub fn expand(
    installation: &str,
    spec: &InstallationSpec,
    drafts: &mut Drafts<'_>,
    revision: &mut Revision,
) -> Result<()> {
    let csv = match &drafts.remove(is_csv)[..] {
        [] if spec.watch_namespaces.is_empty() => return Ok(()),
        [] => return Err(Problem::invalid("watchNamespaces is only for OLM bundles, and the sources hold none")),
        [csv] => csv.open()?.body,
        [first, second, ..] => {
            let names = format!("{} and {}", first.id.name, second.id.name);
            return Err(Problem::invalid(format!("an installation holds one bundle, but here are {names}")));
        }
    };
    let about = |problem: Problem| problem.about(format_args!("bundle {}", csv["metadata"]["name"].text()));
    let watched = check_entries(&csv).and_then(|()| Watched::of(&csv, spec)).map_err(about)?;
    let bundle = BundleContents { csv: &csv, installation, namespace: &spec.namespace, watched };
    bundle.expand(drafts, revision).map_err(about)
}

fn check_entries(csv: &Value) -> Result<()> {
    let (spec, strategy) = (&csv["spec"], &csv["spec"]["install"]["spec"]);
    let pods = strategy["deployments"].items().iter().map(|deployment| &deployment["spec"]["template"]["spec"]);
    let lists = pods
        .flat_map(|pod| [&pod["containers"], &pod["volumes"]])
        .chain(["deployments", "permissions", "clusterPermissions"].map(|list| &strategy[list]))
        .chain([&spec["webhookdefinitions"], &spec["apiservicedefinitions"]["owned"]]);
    if lists.map(|list| list.items().len()).sum::<usize>() > MAX_ENTRIES {
        return Err(Problem::invalid(format!(
            "more than {MAX_ENTRIES} deployments, containers, volumes, permissions, webhooks and APIServices, the limit"
        )));
    }
    Ok(())
}

struct BundleContents<'a> {
    csv: &'a Value,
    installation: &'a str,
    namespace: &'a str,
    watched: Watched<'a>,
}

impl<'a> BundleContents<'a> {
    fn expand(&self, drafts: &mut Drafts<'_>, revision: &mut Revision) -> Result<()> {
        self.refuse_unsupported(drafts, &revision.warnings)?;
        description::describe(self.csv, revision)?;
        let (mut deployments, mut servers) = (self.deployments(&mut revision.warnings), Servers::default());
        let mut made = webhooks::render(self, &mut servers, drafts)?;
        made.extend(api_services::render(self, &mut servers)?);
        made.extend(servers.render(self.namespace, &mut deployments)?);
        // As in OLM, a generated Service or Secret replaces the bundle's placeholder, and the bundle's own account stays.
        let key = |id: &ObjectId| (id.kind.clone(), id.name.clone());
        let generated = made.iter().chain(&deployments).map(|draft| key(&ObjectId::of(&draft.body)));
        let generated = BTreeSet::from_iter(generated);
        drafts.remove(|packed| generated.contains(&key(&packed.id)));
        permissions::move_bindings(self, drafts)?;
        let shipped: BTreeSet<_> = drafts.iter().map(|packed| key(&packed.id)).collect();
        let defaults = permissions::accounts(self).chain(user_roles::render(self.csv));
        for object in defaults.filter(|object| !shipped.contains(&key(&ObjectId::of(object)))) {
            drafts.push(PackedDraft::new(object.into())?)?;
        }
        permissions::grant(self, drafts, &mut revision.warnings)?;
        let annotations = self.pod_annotations(&revision.properties);
        for mut deployment in deployments {
            drafts.meter.count_values(Size::of(&annotations).steps())?;
            for (key, value) in annotations.fields() {
                deployment.body.put(&["spec", "template", "metadata", "annotations", key], value.clone());
            }
            drafts.push(PackedDraft::new(deployment)?)?;
        }
        drafts.extend(made)
    }

    fn refuse_unsupported(&self, drafts: &Drafts<'_>, warnings: &[String]) -> Result<()> {
        let (spec, strategy) = (&self.csv["spec"], &self.csv["spec"]["install"]["strategy"]);
        if strategy != "deployment" {
            return Err(Problem::invalid(format!("the install strategy {strategy} is not supported")));
        }
        let shipped: BTreeSet<&str> = drafts.iter().map(|packed| packed.id.name.as_str()).collect();
        let mut owned = spec["customresourcedefinitions"]["owned"].items().iter().map(|owned| owned["name"].text());
        let Some(missing) = owned.find(|name| !shipped.contains(name)) else { return Ok(()) };
        // Its file may have been skipped.
        let causes = String::from_iter(warnings.iter().take(5).map(|warning| format!("; {warning}")));
        Err(Problem::invalid(format!("it owns the CRD {missing} but does not ship it{causes}")))
    }

    fn strategy(&self, list: &str) -> &'a [Value] {
        self.csv["spec"]["install"]["spec"][list].items()
    }

    fn deployments(&self, warnings: &mut Vec<String>) -> Vec<Draft> {
        let deployment = |described: &Value| {
            let metadata = json!({"name": described["name"], "labels": described["label"]});
            let mut body =
                json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": described["spec"]});
            warnings.extend(strays::remove(&mut body));
            body.put(&["spec", "revisionHistoryLimit"], 1);
            Draft::from(body)
        };
        self.strategy("deployments").iter().map(deployment).collect()
    }

    /// Operators read these through the downward API.
    fn pod_annotations(&self, properties: &str) -> Value {
        let left_out = [format::PROPERTIES, "kubectl.kubernetes.io/last-applied-configuration"];
        let own = self.csv["metadata"]["annotations"].fields().filter(|(key, _)| !left_out.contains(&key.as_str()));
        let as_text = |value: &Value| match value {
            Value::Null | Value::String(_) => value.text().to_owned(),
            other => other.to_string(),
        };
        let mut annotations = Value::from_iter(own.map(|(key, value)| (key, as_text(value))));
        annotations["olm.targetNamespaces"] = self.watched.annotation().into();
        annotations["olm.operatorNamespace"] = self.namespace.into();
        annotations["operatorframework.io/properties"] = format!(r#"{{"properties":{properties}}}"#).into();
        annotations
    }
}
